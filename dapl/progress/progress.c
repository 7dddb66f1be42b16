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
	MIN_PATIENCE = 8,
	MAX_PATIENCE = 1 << 16,
};

/* A sample takes a processor from the pollers, so a steady one is sampled less often. */
static const uint64_t min_tick = ADAPL_MS, max_tick = 4 * ADAPL_MS;

/*
 * A consumer that has left RDMA lying may be spinning on its target. Its peer would poll through
 * that delay, be believed and cause the next, so for some time no count of polls is enough.
 */
static const uint64_t min_distrust = 4 * ADAPL_MS, max_distrust = 128 * ADAPL_MS;

/* A transport's own time-out delays work this much less than a sample, so it backs off less. */
enum {
	TIMEOUT_RATIO = 32
};

void adapl_progress_init(struct adapl_ia *ia)
{
	ia->progress.patience = MIN_PATIENCE;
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
		adapl_loop_ring(ia);
}

void adapl_interest_add(struct adapl_ia *ia)
{
	ia->progress.interest++;
	if (sleeper(ia) != ia->progress.armed)
		adapl_loop_ring(ia);
	adapl_tick_start(ia);
}

void adapl_interest_drop(struct adapl_ia *ia)
{
	ia->progress.interest--;
}

void adapl_tick_start(struct adapl_ia *ia)
{
	struct adapl_progress *progress = &ia->progress;

	if (progress->ticking || !progress->polled || progress->leader)
		return;
	if (ia->dev->caps.offload && !progress->interest)
		return;
	progress->ticking = true;
	adapl_loop_ring(ia);
}

void adapl_attend(struct adapl_ia *ia)
{
	struct adapl_progress *progress = &ia->progress;

	if (adapl_now() < progress->distrusted_until) {
		progress->caught_at = progress->polls;
		return;
	}
	progress->polled = true;
	if (progress->leader)
		return;
	adapl_arm(ia);
	adapl_tick_start(ia);
	if (!ia->dev->caps.offload)
		adapl_preempt_caller(ia);
}

/* Only the thread touches `sampled` and `tick_due`. */
bool adapl_tick_passes(struct adapl_ia *ia, uint64_t now)
{
	struct adapl_progress *progress = &ia->progress;
	unsigned int polls = atomic_load_explicit(&progress->polls, memory_order_relaxed);

	if (progress->tick_due && polls == progress->sampled)
		return false;
	progress->sampled = polls;
	progress->tick_due = now + (progress->tick_due ? max_tick : min_tick);
	return true;
}

static void distrust(struct adapl_progress *progress, unsigned int ratio)
{
	uint64_t now = adapl_now(), least = min_distrust / ratio, most = max_distrust / ratio;
	bool again = now < progress->distrusted_until + most;

	progress->distrust = again ? MIN(MAX(2 * progress->distrust, least), most) : least;
	progress->distrusted_until = now + progress->distrust;
}

/* Leaves polling mode. The limits of the back-off are divided by `ratio`. */
static void lapse(struct adapl_ia *ia, unsigned int ratio)
{
	struct adapl_progress *progress = &ia->progress;
	unsigned int one_sided = ia->dev->one_sided;

	progress->ticking = false;
	progress->tick_due = 0;
	if (progress->leader)
		return;
	ia->dev->polled = progress->polled = false;
	progress->caught_at = progress->polls;
	if (ia->ops->poll(ia->dev)) {
		if (progress->patience < MAX_PATIENCE / ratio)
			progress->patience *= 2;
	} else if (progress->patience > MIN_PATIENCE) {
		progress->patience /= 2;
	}
	if (ia->dev->one_sided != one_sided)
		distrust(progress, ratio);
}

void adapl_poll_timed_out(struct adapl_ia *ia)
{
	if (ia->progress.polled)
		lapse(ia, TIMEOUT_RATIO);
}

/* Returns whether the thread should come back at once. */
bool adapl_serve(struct adapl_ia *ia)
{
	struct adapl_progress *progress = &ia->progress;
	bool worked;

	if (progress->ticking) {
		uint64_t now = adapl_now();

		if (now >= progress->tick_due && !adapl_tick_passes(ia, now))
			lapse(ia, 1);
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
