/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Who does an adapter's work. A consumer that polls or waits does it, and then peers need wake
 * nobody. When there is none, the adapter's thread does. A consumer never says that it has stopped
 * polling, so while one is believed to poll the thread samples the count of polls.
 */
#include <sys/param.h>

#include "dapl/progress/progress.h"

/* Polls that it takes to be believed. Each time that work was left lying, it takes more. */
enum {
	MIN_POLL_THRESHOLD = 8,
	MAX_POLL_THRESHOLD = 1 << 16,
};

/* A sample takes a processor from the pollers, so a steady one is sampled less often. */
static const uint64_t min_sample_period = ADAPL_MS, max_sample_period = 4 * ADAPL_MS;

/*
 * A consumer that has left RDMA lying may be spinning on its target. Its peer would poll through
 * that delay, be believed and cause the next, so for some time no count of polls is enough.
 */
static const uint64_t min_backoff = 4 * ADAPL_MS, max_backoff = 128 * ADAPL_MS;

/* A transport's own time-out delays work this much less than a sample, so it backs off less. */
enum {
	TIMEOUT_RATIO = 32
};

void adapl_progress_init(struct adapl_ia *ia)
{
	ia->progress.poll_threshold = MIN_POLL_THRESHOLD;
	adapl_list_init(&ia->progress.waiters);
}

static enum adapl_sleeper sleeper(const struct adapl_ia *ia)
{
	const struct adapl_progress *progress = &ia->progress;

	if (progress->leader)
		return ADAPL_WAKE_WAITER;
	if (progress->polled || progress->serving)
		return ADAPL_WAKE_NOBODY;
	return ia->dev->caps.offload && !progress->interest ? ADAPL_WAKE_NOBODY : ADAPL_WAKE_THREAD;
}

bool adapl_arm(struct adapl_ia *ia)
{
	enum adapl_sleeper whom = sleeper(ia);

	ia->progress.armed = whom;
	ia->dev->polled = ia->progress.polled && whom == ADAPL_WAKE_NOBODY;
	ia->ops->arm(ia->dev, whom);
	return whom != ADAPL_WAKE_NOBODY && ia->ops->poll(ia->dev);
}

void adapl_poll_again(struct adapl_ia *ia)
{
	ia->progress.again = true;
	if (ia->progress.armed == ADAPL_WAKE_WAITER)
		ia->ops->wake(ia->dev);
	else if (ia->progress.armed == ADAPL_WAKE_THREAD)
		adapl_loop_wake(ia);
}

void adapl_interest_add(struct adapl_ia *ia)
{
	ia->progress.interest++;
	if (sleeper(ia) != ia->progress.armed)
		adapl_loop_wake(ia);
	adapl_start_sampling(ia);
}

void adapl_interest_drop(struct adapl_ia *ia)
{
	ia->progress.interest--;
}

void adapl_start_sampling(struct adapl_ia *ia)
{
	struct adapl_progress *progress = &ia->progress;

	if (progress->sampling || !progress->polled || progress->leader)
		return;
	if (ia->dev->caps.offload && !progress->interest)
		return;
	progress->sampling = true;
	adapl_loop_wake(ia);
}

void adapl_enter_polling_mode(struct adapl_ia *ia)
{
	struct adapl_progress *progress = &ia->progress;

	if (adapl_now() < progress->backoff_until) {
		progress->polls_at_reset = progress->polls;
		return;
	}
	progress->polled = true;
	if (progress->leader)
		return;
	adapl_arm(ia);
	adapl_start_sampling(ia);
	if (!ia->dev->caps.offload)
		adapl_preempt_caller(ia);
}

/* Only the thread touches `sampled` and `sample_due`. */
bool adapl_take_sample(struct adapl_ia *ia, uint64_t now)
{
	struct adapl_progress *progress = &ia->progress;
	unsigned int polls = atomic_load_explicit(&progress->polls, memory_order_relaxed);

	if (progress->sample_due && polls == progress->sampled)
		return false;
	progress->sampled = polls;
	progress->sample_due = now + (progress->sample_due ? max_sample_period : min_sample_period);
	return true;
}

static void backoff(struct adapl_progress *progress, unsigned int ratio)
{
	uint64_t now = adapl_now(), least = min_backoff / ratio, most = max_backoff / ratio;
	bool again = now < progress->backoff_until + most;

	progress->backoff = again ? MIN(MAX(2 * progress->backoff, least), most) : least;
	progress->backoff_until = now + progress->backoff;
}

/* Leaves polling mode. The limits of the back-off are divided by `ratio`. */
static void leave_polling_mode(struct adapl_ia *ia, unsigned int ratio)
{
	struct adapl_progress *progress = &ia->progress;
	unsigned int rdma_ops = ia->dev->rdma_ops;

	progress->sampling = false;
	progress->sample_due = 0;
	if (progress->leader)
		return;
	ia->dev->polled = progress->polled = false;
	progress->polls_at_reset = progress->polls;
	if (ia->ops->poll(ia->dev)) {
		if (progress->poll_threshold < MAX_POLL_THRESHOLD / ratio)
			progress->poll_threshold *= 2;
	} else if (progress->poll_threshold > MIN_POLL_THRESHOLD) {
		progress->poll_threshold /= 2;
	}
	if (ia->dev->rdma_ops != rdma_ops)
		backoff(progress, ratio);
}

void adapl_poll_timed_out(struct adapl_ia *ia)
{
	if (ia->progress.polled)
		leave_polling_mode(ia, TIMEOUT_RATIO);
}

/* Returns whether the thread should come back at once. */
bool adapl_serve(struct adapl_ia *ia)
{
	struct adapl_progress *progress = &ia->progress;
	bool worked;

	if (progress->sampling) {
		uint64_t now = adapl_now();

		if (now >= progress->sample_due && !adapl_take_sample(ia, now))
			leave_polling_mode(ia, 1);
	}
	progress->serving = false;
	/* A waiter that was woken has to find its wake-up still standing. */
	if (progress->leader)
		return false;
	progress->again = false;
	worked = ia->ops->poll(ia->dev) || progress->again;
	progress->serving = worked && !progress->polled;
	worked = adapl_arm(ia) || progress->serving;
	return !progress->polled && (worked || progress->again);
}
