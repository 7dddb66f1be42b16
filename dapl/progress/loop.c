/* SPDX-License-Identifier: BSD-2-Clause */
/* Event loops: a thread, with the descriptors that it watches. */
#include <limits.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "dapl/progress/progress.h"

struct adapl_loop *adapl_ia_loop(struct adapl_ia *ia)
{
	return &ia->loop;
}

struct adapl_loop *adapl_worker_loop(struct adapl_worker *worker)
{
	return &worker->loop;
}

static void lock(struct adapl_loop *loop)
{
	if (loop->worker)
		adapl_worker_acquire(loop->worker);
	else
		adapl_ia_lock(loop->ia);
}

/* A thread that goes on to sleep need not yield to a contender. */
static void unlock(struct adapl_loop *loop, bool sleeps)
{
	struct adapl_worker *root = loop->worker ? loop->worker->root : NULL;

	if (!root) {
		adapl_ia_unlock(loop->ia);
	} else if (sleeps) {
		adapl_worker_release(root);
		adapl_lock_wake(&root->lock);
	} else {
		adapl_worker_release_fairly(root);
	}
	adapl_reclaim();
}

void adapl_loop_wake(struct adapl_loop *loop)
{
	adapl_assert(adapl_loop_is_locked(loop));
	if (loop->wakes_at)
		adapl_eventfd_raise(loop->wakeup.fd);
	loop->wakes_at = 0;
	loop->woken = true;
}

static int control(const struct adapl_loop *loop, int op, struct adapl_watch *watch,
		   uint32_t events)
{
	struct epoll_event event = { .events = events, .data.ptr = watch };

	adapl_assert(adapl_loop_is_locked(loop));
	return epoll_ctl(loop->epoll_fd, op, watch->fd, &event) ? errno : 0;
}

static void link_watch(struct adapl_loop *loop, struct adapl_watch *watch, uint32_t events)
{
	watch->loop = loop;
	watch->events = events;
	adapl_list_add(&loop->watches, &watch->node);
}

int adapl_watch_add(struct adapl_loop *loop, struct adapl_watch *watch, uint32_t events)
{
	int err = control(loop, EPOLL_CTL_ADD, watch, events);

	if (!err)
		link_watch(loop, watch, events);
	return err;
}

void adapl_watch_modify(struct adapl_watch *watch, uint32_t events)
{
	if (events == watch->events)
		return;
	watch->events = events;
	control(watch->loop, EPOLL_CTL_MOD, watch, events);
}

void adapl_watch_remove(struct adapl_watch *watch)
{
	struct adapl_loop *loop = watch->loop;

	control(loop, EPOLL_CTL_DEL, watch, 0);
	adapl_list_del(&watch->node);
	loop->removals++;
	for (int i = 0; i < loop->batch_size; i++)
		if (loop->batch[i].data.ptr == watch)
			loop->batch[i].data.ptr = NULL;
}

int adapl_watch_move(struct adapl_loop *loop, struct adapl_watch *watch, uint32_t events)
{
	int err = control(loop, EPOLL_CTL_ADD, watch, events);

	if (err)
		return err;
	adapl_watch_remove(watch);
	link_watch(loop, watch, events);
	return 0;
}

static int wait_until(struct adapl_loop *loop, uint64_t due)
{
	uint64_t now = adapl_now();
	uint64_t ms = due > now ? (due - now - 1) / ADAPL_MS + 1 : 0;

	return epoll_wait(loop->epoll_fd, loop->batch, ADAPL_WATCH_BATCH,
			  ms > INT_MAX ? -1 : (int)ms);
}

/* While the consumer keeps polling, samples are taken here, without the worker's lock. */
static int wait_unlocked(struct adapl_loop *loop, uint64_t due, bool sampling)
{
	while (sampling && loop->worker->progress.sample_due < due) {
		int count = wait_until(loop, loop->worker->progress.sample_due);

		if (count || !adapl_take_sample(loop->worker, adapl_now()))
			return count;
		adapl_reclaim();
	}
	return wait_until(loop, due);
}

/* The watch may have changed since epoll reported it, and its event now belong to a waiter. */
static void run_watch(struct adapl_watch *watch, uint32_t events)
{
	events &= watch->events | EPOLLERR | EPOLLHUP;
	if (events && watch->ready)
		watch->ready(watch, events);
}

static void run_batch(struct adapl_loop *loop, int count)
{
	loop->batch_size = count;
	for (int i = 0; i < count; i++)
		if (loop->batch[i].data.ptr)
			run_watch(loop->batch[i].data.ptr, loop->batch[i].events);
	loop->batch_size = 0;
}

void adapl_loop_run_ready(struct adapl_loop *loop, unsigned int most)
{
	int count = ADAPL_WATCH_BATCH;

	for (unsigned int seen = 0; seen <= most && count == ADAPL_WATCH_BATCH; seen += count) {
		count = wait_until(loop, 0);
		run_batch(loop, count);
	}
}

static void run_watches(struct adapl_loop *loop, uint64_t due)
{
	bool sampling = loop->worker && loop->worker->progress.sampling;
	unsigned int removals = loop->removals;
	int count;

	loop->wakes_at = due;
	unlock(loop, due != 0);
	count = wait_unlocked(loop, due, sampling);
	lock(loop);
	loop->wakes_at = 0;
	loop->woken = false;
	/* A watch in the batch may have been freed before we had the lock again. */
	if (count > 0 && removals != loop->removals)
		count = wait_until(loop, 0);
	run_batch(loop, count);
}

static void *run(void *arg)
{
	struct adapl_loop *loop = arg;

	adapl_ask_for_short_slices();
	loop->thread_id = (pid_t)syscall(SYS_gettid);
	lock(loop);
	while (!loop->stopping) {
		bool busy;

		adapl_timers_run(&loop->timers);
		busy = loop->serve(loop);
		run_watches(loop, busy || loop->woken ? 0 : adapl_timers_next(&loop->timers));
	}
	/* Closing the adapter may have left calls of proxy agents. */
	loop->serve(loop);
	unlock(loop, true);
	return NULL;
}

static void wakeup_ready(struct adapl_watch *watch, uint32_t events)
{
	(void)events;
	adapl_eventfd_clear(watch->fd);
}

static int open_descriptors(struct adapl_loop *loop)
{
	int err;

	loop->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (loop->epoll_fd < 0)
		return errno;
	loop->wakeup.ready = wakeup_ready;
	loop->wakeup.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (loop->wakeup.fd < 0) {
		err = errno;
		close(loop->epoll_fd);
		return err;
	}
	err = adapl_watch_add(loop, &loop->wakeup, EPOLLIN);
	if (err)
		adapl_loop_destroy(loop);
	return err;
}

int adapl_loop_init(struct adapl_loop *loop, struct adapl_ia *ia, struct adapl_worker *worker)
{
	int err;

	loop->ia = ia;
	loop->worker = worker;
	adapl_list_init(&loop->watches);
	adapl_timers_init(&loop->timers);
	err = open_descriptors(loop);
	if (err)
		adapl_log(ia, ADAPL_LOG_ERROR, "no descriptors for the adapter: %s", strerror(err));
	return err;
}

int adapl_loop_start(struct adapl_loop *loop, bool (*serve)(struct adapl_loop *loop))
{
	int err;

	loop->serve = serve;
	err = adapl_start_thread(&loop->thread, run, loop);
	if (err) {
		loop->serve = NULL;
		adapl_log(loop->ia, ADAPL_LOG_ERROR, "no thread for the adapter: %s",
			  strerror(err));
		return err;
	}
	pthread_setname_np(loop->thread, loop->worker ? "anydapl" : "anydapl-cm");
	return 0;
}

pid_t adapl_loop_thread_id(const struct adapl_loop *loop)
{
	while (!loop->thread_id)
		adapl_short_sleep();
	return loop->thread_id;
}

pid_t adapl_thread_id(const struct adapl_ia *ia)
{
	return adapl_loop_thread_id(&ia->loop);
}

void adapl_loop_stop(struct adapl_loop *loop)
{
	if (!loop->serve)
		return;
	lock(loop);
	loop->stopping = true;
	adapl_loop_wake(loop);
	unlock(loop, true);
	pthread_join(loop->thread, NULL);
}

void adapl_loop_destroy(struct adapl_loop *loop)
{
	close(loop->wakeup.fd);
	close(loop->epoll_fd);
}
