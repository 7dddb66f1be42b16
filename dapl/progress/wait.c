/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A waiting thread. It spins for a moment and then sleeps. One waiter at a time, the leader, sleeps
 * in the transport, where peers wake it directly; the others sleep until their event is there.
 */
#include <errno.h>
#include <linux/futex.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "dapl/progress/cancel.h"
#include "dat/unwound.h"

enum {
	/* Nanoseconds: longer than it takes a peer to wake up and answer. */
	MAX_SPIN = 64000,
	MIN_SPIN = 4000,
	/*
	 * Any work prolongs a spin, up to this limit, since only a sleeping thread can be
	 * cancelled.
	 */
	MAX_BUSY_SPIN = 10000000,
	/*
	 * After spinning has failed, as on a single processor, it is retried once in this many
	 * sleeps.
	 */
	SLEEPS_PER_TRIAL = 256,
	POLLS_PER_CLOCK = 32,
	/* After a sleep this long, one more system call costs under a hundredth of it. */
	LONG_SLEEP = 100000,
};

static struct timespec to_timespec(uint64_t ns)
{
	return (struct timespec){ (time_t)(ns / (1000 * ADAPL_MS)),
				  (long)(ns % (1000 * ADAPL_MS)) };
}

/* Whether the waiter polls its worker while it waits. */
static bool can_poll(const struct adapl_waiter *waiter)
{
	return waiter->wants_completions && waiter->worker->pollset;
}

/* The waiter may be moved to another worker until we have the lock. */
static void relock(struct adapl_waiter *waiter)
{
	for (;;) {
		struct adapl_worker *worker = waiter->worker, *root = adapl_worker_acquire(worker);

		if (adapl_likely(waiter->worker == worker))
			return;
		adapl_worker_release(root);
	}
}

static void wake_waiter(struct adapl_waiter *waiter)
{
	struct adapl_worker *worker = waiter->worker;

	if (waiter->sleep == ADAPL_LEADER)
		worker->ia->ops->wake(worker->pollset);
	else if (waiter->sleep == ADAPL_FOLLOWER && !atomic_exchange(&waiter->woken, 1))
		syscall(SYS_futex, &waiter->woken, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

/* Those that can lead come first, so that the search for one passes no others. */
static void link_waiter(struct adapl_waiter *waiter)
{
	struct adapl_list *waiters = &waiter->worker->progress.waiters;

	adapl_list_add(can_poll(waiter) ? waiters->next : waiters, &waiter->node);
}

void adapl_move_with_waiters(struct adapl_object *obj, struct adapl_worker *root)
{
	adapl_assert(!obj->worker->pollset);
	adapl_list_for_each(node, &obj->worker->progress.waiters) {
		struct adapl_waiter *waiter = adapl_container_of(node, struct adapl_waiter, node);

		if (waiter->object != obj)
			continue;
		adapl_list_del(node);
		waiter->worker = root;
		link_waiter(waiter);
		wake_waiter(waiter);
	}
	adapl_object_move(obj, root);
}

void adapl_waiter_release(struct adapl_waiter *waiter, DAT_RETURN result)
{
	waiter->released = true;
	waiter->result = result;
	wake_waiter(waiter);
}

static void spin(struct adapl_waiter *waiter, uint64_t deadline)
{
	struct adapl_worker *worker = waiter->worker;
	struct adapl_progress *progress = &worker->progress;
	uint64_t budget = progress->spin, until = 0;
	bool worked = true;

	if (!budget && progress->sleeps++ % SLEEPS_PER_TRIAL)
		return;
	for (unsigned int polls = 1; !waiter->released; polls++) {
		if (polls % POLLS_PER_CLOCK == 0) {
			uint64_t now = adapl_now();

			if (!until)
				deadline = MIN(deadline, now + MAX_BUSY_SPIN);
			if (worked)
				until = now + (budget ? budget : MAX_SPIN);
			worked = false;
			if (now >= deadline)
				return;
			if (now >= until) {
				progress->spin = budget > MIN_SPIN ? budget / 2 : 0;
				return;
			}
		}
		adapl_worker_release_fairly(worker->root);
		adapl_worker_acquire(worker);
		worked |= !waiter->released && adapl_poll(worker);
	}
	progress->spin = MAX_SPIN;
}

static void wake_up(struct adapl_waiter *waiter)
{
	struct adapl_worker *worker = waiter->worker;

	waiter->sleep = ADAPL_AWAKE;
	if (waiter->interested)
		adapl_ia_interest_drop(worker->ia);
	waiter->interested = false;
	if (worker->progress.leader != waiter)
		return;
	worker->progress.leader = NULL;
	if (adapl_arm(worker))
		adapl_poll_again(worker);
	adapl_start_sampling(worker);
}

static void leave(struct adapl_waiter *waiter)
{
	struct adapl_progress *progress = &waiter->worker->progress;

	waiter->withdraw(waiter);
	adapl_list_del(&waiter->node);
	if (!can_poll(waiter) || progress->leader)
		return;
	adapl_list_for_each(node, &progress->waiters) {
		struct adapl_waiter *next_leader =
			adapl_container_of(node, struct adapl_waiter, node);

		if (!can_poll(next_leader))
			return;
		if (!next_leader->released) {
			wake_waiter(next_leader);
			return;
		}
	}
}

static void cancelled(void *arg)
{
	struct adapl_waiter *waiter = arg;

	forget_unwound_frames();
	relock(waiter);
	waiter->result = ADAPL_WAIT_CANCELLED;
	wake_up(waiter);
	leave(waiter);
	adapl_worker_release(adapl_waiter_root(waiter));
}

/* A cancellable system call waits for a pending cancellation signal before it returns. */
void adapl_cancel_drain(void)
{
	static const struct timespec at_once;

	ppoll(NULL, 0, &at_once, NULL);
}

static int sleep_in_role(struct adapl_waiter *waiter, const struct timespec *timeout)
{
	long ret;

	if (waiter->sleep == ADAPL_LEADER)
		return waiter->worker->ia->ops->sleep(waiter->worker->pollset, timeout);
	ret = syscall(SYS_futex, &waiter->woken, FUTEX_WAIT_PRIVATE, 0, timeout, NULL, 0);
	return ret && errno == EINTR ? EINTR : 0;
}

static int sleep_cancellably(struct adapl_waiter *waiter, uint64_t deadline, bool asynchronous)
{
	uint64_t now = adapl_now();
	struct timespec timeout = to_timespec(deadline > now ? deadline - now : 0);
	int err;

	/* A futex is no cancellation point. NOLINTNEXTLINE(cert-pos47-c) */
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
	err = sleep_in_role(waiter, deadline == ADAPL_NEVER ? NULL : &timeout);
	pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, NULL);
	if (asynchronous || adapl_now() - now >= LONG_SLEEP)
		adapl_cancel_drain();
	return err;
}

static int sleep_as_set(struct adapl_waiter *waiter, uint64_t deadline, bool asynchronous)
{
	if (waiter->sleep != ADAPL_AWAKE)
		return sleep_cancellably(waiter, deadline, asynchronous);
	pthread_testcancel();
	return 0;
}

static int sleep_unlocked(struct adapl_waiter *waiter, uint64_t deadline, bool asynchronous)
{
	int err;

	pthread_cleanup_push(cancelled, waiter);
	err = sleep_as_set(waiter, deadline, asynchronous);
	pthread_cleanup_pop(0);
	return err;
}

static void choose_role(struct adapl_waiter *waiter)
{
	struct adapl_worker *worker = waiter->worker;

	if (can_poll(waiter) && !worker->progress.leader) {
		if (adapl_unlikely(worker->next_merged) && worker == worker->root)
			adapl_stop_polling_merged(worker);
		worker->progress.leader = waiter;
		if (!adapl_arm(worker))
			waiter->sleep = ADAPL_LEADER;
	} else {
		waiter->sleep = ADAPL_FOLLOWER;
		/* The worker's lock orders this with the exchange in wake_waiter(). */
		atomic_store_explicit(&waiter->woken, 0, memory_order_relaxed);
	}
	/* Its event may follow from a completion on a worker that no waiter polls. */
	waiter->interested = !can_poll(waiter) || worker->root->next_merged;
	if (waiter->interested)
		adapl_ia_interest_add(worker->ia);
}

static int sleep_once(struct adapl_waiter *waiter, uint64_t deadline, bool asynchronous)
{
	int err = 0;

	choose_role(waiter);
	if (!waiter->released) {
		waiter->blocked |= waiter->sleep != ADAPL_AWAKE;
		adapl_worker_release(adapl_waiter_root(waiter));
		err = sleep_unlocked(waiter, deadline, asynchronous);
		relock(waiter);
	}
	wake_up(waiter);
	return err;
}

static DAT_RETURN await(struct adapl_waiter *waiter, uint64_t deadline, bool asynchronous)
{
	if (can_poll(waiter))
		spin(waiter, deadline);
	while (!waiter->released) {
		int err;

		if (deadline != ADAPL_NEVER && adapl_now() >= deadline)
			return adapl_error(DAT_TIMEOUT_EXPIRED, DAT_NO_SUBTYPE);
		err = sleep_once(waiter, deadline, asynchronous);
		if (can_poll(waiter) && !waiter->released && adapl_poll(waiter->worker) &&
		    !waiter->released)
			spin(waiter, deadline);
		if (err == EINTR && !waiter->released)
			return adapl_error(DAT_INTERRUPTED_CALL, DAT_NO_SUBTYPE);
	}
	return waiter->result;
}

static DAT_RETURN wait_for(struct adapl_waiter *waiter, DAT_TIMEOUT timeout, bool asynchronous)
{
	uint64_t deadline = ADAPL_NEVER;
	DAT_RETURN ret;

	if (timeout != DAT_TIMEOUT_INFINITE)
		deadline = adapl_now() + (uint64_t)timeout * 1000;
	link_waiter(waiter);
	ret = await(waiter, deadline, asynchronous);
	leave(waiter);
	return ret;
}

DAT_RETURN adapl_wait(struct adapl_waiter *waiter, DAT_TIMEOUT timeout)
{
	return wait_for(waiter, timeout, false);
}

static void cancelled_after_waiting(void *arg)
{
	struct adapl_waiter *waiter = arg;

	forget_unwound_frames();
	waiter->result = ADAPL_WAIT_CANCELLED;
	waiter->withdraw(waiter);
	adapl_worker_release(adapl_waiter_root(waiter));
}

/* Without this the thread would take its event, and end before it could use it. */
static void test_cancel(struct adapl_waiter *waiter)
{
	pthread_cleanup_push(cancelled_after_waiting, waiter);
	pthread_testcancel();
	pthread_cleanup_pop(0);
}

DAT_RETURN adapl_wait_asynchronous(struct adapl_waiter *waiter, DAT_TIMEOUT timeout)
{
	DAT_RETURN ret = wait_for(waiter, timeout, true);

	test_cancel(waiter);
	return ret;
}
