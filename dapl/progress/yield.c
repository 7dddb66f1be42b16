/* SPDX-License-Identifier: BSD-2-Clause */
/* The busy-poll threshold, which follows how long the thread's yields have taken. */
#include <sched.h>
#include <sys/param.h>

#include "dapl/progress/yield.h"

/* Times are in nanoseconds. */
enum {
	/* Polls that are further apart than this, on average, have computing between them. */
	MAX_POLL_INTERVAL = 2000,
	/* A yield that is shorter than this ran no other thread. */
	MIN_SWITCH = 2000,
	MIN_THRESHOLD = 250,
	MAX_THRESHOLD = ADAPL_MS,
	/*
	 * The threshold is the last yield's duration divided by this. Among fewer busy-pollers on a
	 * processor it falls to the least. Beside a thread that uses whole time slices it stays
	 * high.
	 */
	SHARE = 8,
};

_Thread_local struct adapl_busy_poll adapl_busy_poll __attribute__((tls_model("initial-exec")));

static bool is_due(struct adapl_busy_poll *state, uint64_t now)
{
	bool is_first = state->polls == ADAPL_POLLS_PER_CHECK;

	if (is_first || now - state->checked > (uint64_t)ADAPL_POLLS_PER_CHECK * MAX_POLL_INTERVAL)
		state->began = now;
	state->checked = now;
	return now - state->began >= MAX(state->threshold, MIN_THRESHOLD);
}

static void adjust_threshold(struct adapl_busy_poll *state, uint64_t duration)
{
	uint64_t next =
		duration < MIN_SWITCH ? 2 * MAX(state->threshold, MIN_THRESHOLD) : duration / SHARE;

	state->threshold = MIN(next, MAX_THRESHOLD);
	state->polls = 0;
}

void adapl_yield_if_due(void)
{
	uint64_t now = adapl_now();

	if (!is_due(&adapl_busy_poll, now))
		return;
	sched_yield();
	adjust_threshold(&adapl_busy_poll, adapl_now() - now);
}
