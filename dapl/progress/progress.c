/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Which thread polls a worker. While a consumer polls or waits, that consumer does, and peers need
 * wake nobody. Otherwise the worker's thread does. A consumer never says that it has stopped
 * polling, so in polling mode the thread samples the count of polls.
 */
#include <sys/param.h>

#include "dapl/progress/progress.h"

/* Polls needed to enter polling mode. The number rises each time that work was left pending. */
enum {
	MIN_POLL_THRESHOLD = 8,
	MAX_POLL_THRESHOLD = 1 << 16,
	/* The factor if the consumer stopped at once, as one does that mostly spins. */
	STEEP_RISE = 16,
};

/* A sample preempts a polling thread, so a steady poller is sampled less often. */
static const uint64_t min_sample_period = ADAPL_MS, max_sample_period = 4 * ADAPL_MS;

/*
 * A consumer that has left RDMA pending may be spinning on its target. Its peer would poll through
 * that delay, enter polling mode and cause the next. So polling mode is not entered for some time.
 */
static const uint64_t min_backoff = 4 * ADAPL_MS, max_backoff = 128 * ADAPL_MS;

/*
 * A transport's own poll time-out is this much shorter than a sample period, and so is its
 * back-off.
 */
enum {
	TIMEOUT_RATIO = 32
};

/* RDMA requests whose polling saves about as much time as a sample period can lose. */
enum {
	BREAK_EVEN = 4096
};

/* A consumer that polls this soon after the thread served it was spinning, not computing. */
static const uint64_t spin_end_time = ADAPL_MS / 10;

void adapl_progress_init(struct adapl_progress *progress)
{
	progress->poll_threshold = MIN_POLL_THRESHOLD;
	adapl_list_init(&progress->waiters);
}

static bool poll_transport(struct adapl_worker *worker)
{
	return worker->ia->ops->poll(worker->pollset);
}

/* Whether anything needs the thread to poll. */
static bool needs_thread(const struct adapl_worker *worker)
{
	const struct adapl_ia *ia = worker->ia;

	return !ia->dev->caps.offload || worker->progress.interest || ia->interest;
}

static enum adapl_sleeper sleeper(const struct adapl_worker *worker)
{
	const struct adapl_progress *progress = &worker->progress;

	if (progress->leader)
		return ADAPL_WAKE_WAITER;
	if (progress->polled || progress->serving)
		return ADAPL_WAKE_NOBODY;
	return needs_thread(worker) ? ADAPL_WAKE_THREAD : ADAPL_WAKE_NOBODY;
}

bool adapl_arm(struct adapl_worker *worker)
{
	enum adapl_sleeper whom = sleeper(worker);

	adapl_assert(adapl_worker_is_locked(worker));
	worker->progress.armed = whom;
	worker->progress.unarmed = worker->progress.polled && whom == ADAPL_WAKE_NOBODY;
	atomic_store_explicit(&worker->progress.defers, false, memory_order_relaxed);
	worker->ia->ops->arm(worker->pollset, whom);
	return whom != ADAPL_WAKE_NOBODY && poll_transport(worker);
}

bool adapl_is_polled(const struct adapl_worker *worker)
{
	return worker->progress.unarmed;
}

/* Whether something other than a consumer's poll needs completions. */
static bool is_awaited(const struct adapl_worker *worker)
{
	return worker->progress.leader || worker->progress.interest || worker->ia->interest;
}

bool adapl_expects_poll(const struct adapl_worker *worker)
{
	return worker->progress.unarmed || (worker->progress.sampling && !is_awaited(worker));
}

void adapl_count_rdma(struct adapl_worker *worker)
{
	worker->progress.rdma_ops++;
}

bool adapl_defer_completions(struct adapl_worker *worker)
{
	/* Pairs with adapl_ia_interest_add(): it sees the flag, or we see its count. */
	atomic_store(&worker->progress.defers, !is_awaited(worker));
	return worker->progress.defers && !is_awaited(worker);
}

void adapl_poll_again(struct adapl_worker *worker)
{
	adapl_assert(adapl_worker_is_locked(worker));
	worker->progress.again = true;
	if (worker->progress.armed == ADAPL_WAKE_WAITER)
		worker->ia->ops->wake(worker->pollset);
	else if (worker->progress.armed == ADAPL_WAKE_THREAD)
		adapl_loop_wake(&worker->loop);
}

void adapl_poll_once(struct adapl_worker *root)
{
	for (struct adapl_worker *worker = root; worker && worker->pollset;
	     worker = worker->next_merged)
		poll_transport(worker);
}

void adapl_interest_add(struct adapl_worker *worker)
{
	adapl_assert(adapl_worker_is_locked(worker));
	worker->progress.interest++;
	if (sleeper(worker) != worker->progress.armed || worker->progress.defers)
		adapl_loop_wake(&worker->loop);
	adapl_start_sampling(worker);
}

void adapl_interest_drop(struct adapl_worker *worker)
{
	adapl_assert(worker->progress.interest);
	worker->progress.interest--;
}

void adapl_ia_interest_add(struct adapl_ia *ia)
{
	if (ia->interest++)
		return;
	for (unsigned int i = 1; i < ia->num_workers; i++)
		if (ia->dev->caps.offload || ia->workers[i]->progress.defers)
			adapl_eventfd_raise(ia->workers[i]->loop.wakeup.fd);
}

void adapl_ia_interest_drop(struct adapl_ia *ia)
{
	adapl_assert(ia->interest);
	ia->interest--;
}

void adapl_start_sampling(struct adapl_worker *worker)
{
	struct adapl_progress *progress = &worker->progress;

	if (progress->sampling || !progress->polled || progress->leader || !needs_thread(worker))
		return;
	progress->sampling = true;
	adapl_loop_wake(&worker->loop);
}

static void back_off(struct adapl_progress *progress, unsigned int ratio)
{
	uint64_t now = adapl_now(), least = min_backoff / ratio, most = max_backoff / ratio;
	bool again = now < progress->backoff_until + most;

	progress->backoff = again ? MIN(MAX(2 * progress->backoff, least), most) : least;
	progress->backoff_until = now + progress->backoff;
}

static bool may_enter_polling_mode(struct adapl_progress *progress)
{
	uint64_t now = adapl_now(), served_at = progress->served_at;

	progress->served_at = 0;
	if (served_at && now - served_at < spin_end_time)
		back_off(progress, 1);
	return !served_at && now >= progress->backoff_until;
}

void adapl_enter_polling_mode(struct adapl_worker *worker)
{
	struct adapl_progress *progress = &worker->progress;

	if (!may_enter_polling_mode(progress)) {
		progress->polls_at_reset = progress->polls;
		return;
	}
	progress->polled = true;
	progress->rdma_ops_at_entry = progress->rdma_ops;
	if (progress->leader)
		return;
	adapl_arm(worker);
	adapl_start_sampling(worker);
	if (!worker->ia->dev->caps.offload)
		adapl_preempt_caller(worker);
}

static void reset_polling(struct adapl_progress *progress)
{
	progress->unarmed = progress->polled = false;
	progress->polls_at_reset = progress->polls;
}

void adapl_stop_polling_merged(struct adapl_worker *root)
{
	for (struct adapl_worker *worker = root->next_merged; worker;
	     worker = worker->next_merged) {
		if (!worker->progress.polled || worker->progress.leader)
			continue;
		reset_polling(&worker->progress);
		if (adapl_arm(worker))
			adapl_poll_again(worker);
	}
}

/* Only the thread touches `sampled` and `sample_due`. */
bool adapl_take_sample(struct adapl_worker *worker, uint64_t now)
{
	struct adapl_progress *progress = &worker->progress;
	unsigned int polls = atomic_load_explicit(&progress->polls, memory_order_relaxed);

	if (progress->sample_due && polls == progress->sampled)
		return false;
	progress->sampled = polls;
	progress->sample_due = now + (progress->sample_due ? max_sample_period : min_sample_period);
	return true;
}

/* The limits are divided by `ratio`. */
static void leave_polling_mode(struct adapl_worker *worker, unsigned int ratio,
			       unsigned int break_even)
{
	struct adapl_progress *progress = &worker->progress;
	unsigned int rdma_ops = progress->rdma_ops, threshold = progress->poll_threshold;
	unsigned int most = MAX_POLL_THRESHOLD / ratio;
	bool at_once = progress->polls - progress->polls_at_reset < threshold + MIN_POLL_THRESHOLD;

	if (!progress->polled || progress->leader)
		return;
	reset_polling(progress);
	if (!poll_transport(worker) || rdma_ops - progress->rdma_ops_at_entry >= break_even) {
		progress->poll_threshold = MAX(threshold / 2, MIN_POLL_THRESHOLD);
		return;
	}
	if (threshold < most)
		progress->poll_threshold = MIN(threshold * (at_once ? STEEP_RISE : 2), most);
	if (progress->rdma_ops != rdma_ops) {
		back_off(progress, ratio);
	} else if (ratio == 1) {
		progress->served_at = adapl_now();
		/* The next poll reaches may_enter_polling_mode(). */
		progress->polls_at_reset -= progress->poll_threshold;
	}
}

/*
 * Sampling goes on. To restart it would wake this thread, which preempts the consumer for long
 * enough to cause the next time-out.
 */
void adapl_poll_timed_out(struct adapl_worker *worker, unsigned int break_even)
{
	leave_polling_mode(worker, TIMEOUT_RATIO, break_even);
}

bool adapl_serve(struct adapl_loop *loop)
{
	struct adapl_worker *worker = loop->worker;
	struct adapl_progress *progress = &worker->progress;
	bool worked, was_busy = progress->busy;

	/* The adapter's `interest` may have risen. */
	adapl_start_sampling(worker);
	if (progress->sampling) {
		uint64_t now = adapl_now();

		if (now >= progress->sample_due && !adapl_take_sample(worker, now)) {
			progress->sampling = false;
			progress->sample_due = 0;
			leave_polling_mode(worker, 1, BREAK_EVEN);
		}
	}
	progress->busy = progress->serving = false;
	/* A poll here could consume what is about to wake the waiter. */
	if (progress->leader)
		return false;
	progress->again = false;
	worked = poll_transport(worker) || progress->again;
	/* Disarming can take system calls, which delay a consumer that spins for one message. */
	progress->serving = worked && was_busy && !progress->polled;
	worked = adapl_arm(worker) || progress->serving;
	progress->busy = !progress->polled && (worked || progress->again);
	return progress->busy;
}
