/* SPDX-License-Identifier: BSD-2-Clause */
/* The adapter's thread, with the descriptors that it watches. */
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "dapl/event/evd.h"

uint64_t adapl_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000 * ADAPL_MS + (uint64_t)now.tv_nsec;
}

void adapl_eventfd_raise(int fd)
{
	static const uint64_t one = 1;

	syscall(SYS_write, fd, &one, sizeof(one));
}

void adapl_eventfd_clear(int fd)
{
	uint64_t count;

	syscall(SYS_read, fd, &count, sizeof(count));
}

int adapl_sleep_on(int fd, int wake_fd, const struct timespec *timeout, bool *readable)
{
	struct pollfd fds[] = { { fd, POLLIN, 0 }, { wake_fd, POLLIN, 0 } };
	int err;

	/* ppoll() is a cancellation point, and also waits for a cancellation that is on its way. */
	pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, NULL);
	err = ppoll(fds, 2, timeout, NULL) < 0 && errno == EINTR ? EINTR : 0;
	if (fds[1].revents)
		adapl_eventfd_clear(wake_fd);
	if (readable)
		*readable = fds[0].revents;
	return err;
}

void adapl_loop_wake(struct adapl_ia *ia)
{
	if (ia->loop.wakes_at)
		adapl_eventfd_raise(ia->loop.wakeup.fd);
	ia->loop.wakes_at = 0;
	ia->loop.woken = true;
}

int adapl_watch_add(struct adapl_ia *ia, struct adapl_watch *watch, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.ptr = watch };

	if (epoll_ctl(ia->loop.epoll_fd, EPOLL_CTL_ADD, watch->fd, &event))
		return errno;
	watch->events = events;
	adapl_list_add(&ia->loop.watches, &watch->node);
	return 0;
}

void adapl_watch_modify(struct adapl_ia *ia, struct adapl_watch *watch, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.ptr = watch };

	if (events == watch->events)
		return;
	watch->events = events;
	epoll_ctl(ia->loop.epoll_fd, EPOLL_CTL_MOD, watch->fd, &event);
}

void adapl_watch_remove(struct adapl_ia *ia, struct adapl_watch *watch)
{
	struct adapl_loop *loop = &ia->loop;

	epoll_ctl(loop->epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
	adapl_list_del(&watch->node);
	loop->removals++;
	for (int i = 0; i < loop->batch_size; i++)
		if (loop->batch[i].data.ptr == watch)
			loop->batch[i].data.ptr = NULL;
}

static int wait_until(struct adapl_loop *loop, uint64_t due)
{
	uint64_t now = adapl_now();
	uint64_t ms = due > now ? (due - now - 1) / ADAPL_MS + 1 : 0;

	return epoll_wait(loop->epoll_fd, loop->batch, ADAPL_WATCH_BATCH,
			  ms > INT_MAX ? -1 : (int)ms);
}

/* Samples that show a consumer still polling are taken here, without disturbing it by locking. */
static int wait_unlocked(struct adapl_ia *ia, uint64_t due, bool sampling)
{
	while (sampling && ia->progress.sample_due < due) {
		int count = wait_until(&ia->loop, ia->progress.sample_due);

		if (count || !adapl_take_sample(ia, adapl_now()))
			return count;
		adapl_reclaim();
	}
	return wait_until(&ia->loop, due);
}

/* The watch may have changed since epoll reported it, and its event be a waiter's wake-up now. */
static void run_watch(struct adapl_watch *watch, uint32_t events)
{
	events &= watch->events | EPOLLERR | EPOLLHUP;
	if (events)
		watch->ready(watch, events);
}

static void run_watches(struct adapl_ia *ia, uint64_t due)
{
	struct adapl_loop *loop = &ia->loop;
	unsigned int removals = loop->removals;
	bool sampling = ia->progress.sampling;
	int count;

	loop->wakes_at = due;
	adapl_unlock_fairly(ia);
	count = wait_unlocked(ia, due, sampling);
	adapl_lock(ia);
	loop->wakes_at = 0;
	loop->woken = false;
	/* A watch in the batch may have been freed before we had the lock again. */
	if (count > 0 && removals != loop->removals)
		count = wait_until(loop, 0);

	loop->batch_size = count;
	for (int i = 0; i < count; i++)
		if (loop->batch[i].data.ptr)
			run_watch(loop->batch[i].data.ptr, loop->batch[i].events);
	loop->batch_size = 0;
}

static void *run(void *arg)
{
	struct adapl_ia *ia = arg;
	struct adapl_loop *loop = &ia->loop;

	adapl_ask_for_short_slices();
	ia->loop.thread_id = (pid_t)syscall(SYS_gettid);
	adapl_lock(ia);
	while (!loop->stopping) {
		bool busy;

		adapl_timers_run(&loop->timers);
		busy = adapl_serve(ia);
		adapl_outbox_deliver(ia);
		run_watches(ia, busy || loop->woken ? 0 : adapl_timers_next(&loop->timers));
	}
	adapl_outbox_deliver(ia);
	adapl_unlock(ia);
	return NULL;
}

static void wakeup_ready(struct adapl_watch *watch, uint32_t events)
{
	(void)events;
	adapl_eventfd_clear(watch->fd);
}

int adapl_loop_init(struct adapl_ia *ia)
{
	struct adapl_loop *loop = &ia->loop;
	int err;

	adapl_list_init(&loop->watches);
	adapl_timers_init(&loop->timers);
	loop->thread_id = 0;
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
	err = adapl_watch_add(ia, &loop->wakeup, EPOLLIN);
	if (err)
		adapl_loop_destroy(ia);
	return err;
}

int adapl_start_thread(pthread_t *thread, void *(*body)(void *), void *argument)
{
	sigset_t all, saved;
	int err;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	err = pthread_create(thread, NULL, body, argument);
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	return err;
}

int adapl_loop_start(struct adapl_ia *ia)
{
	int err = adapl_start_thread(&ia->loop.thread, run, ia);

	if (err)
		return err;
	pthread_setname_np(ia->loop.thread, "anydapl");
	adapl_preempt_caller(ia);
	return 0;
}

pid_t adapl_thread_id(const struct adapl_ia *ia)
{
	while (!ia->loop.thread_id)
		adapl_short_sleep();
	return ia->loop.thread_id;
}

void adapl_loop_stop(struct adapl_ia *ia)
{
	ia->loop.stopping = true;
	adapl_loop_wake(ia);
	adapl_unlock(ia);
	pthread_join(ia->loop.thread, NULL);
	adapl_lock(ia);
}

void adapl_loop_destroy(struct adapl_ia *ia)
{
	close(ia->loop.wakeup.fd);
	close(ia->loop.epoll_fd);
}
