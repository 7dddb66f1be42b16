/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * When a thread that busy-polls yields its processor. With more ranks than processors, the peer
 * that it waits for may need that processor, and would otherwise get it only at the end of a time
 * slice.
 */
#ifndef ADAPL_YIELD_H
#define ADAPL_YIELD_H

#include <anydapl/services.h>

enum {
	/* Empty polls between two readings of the clock. */
	ADAPL_POLLS_PER_CHECK = 32,
};

/* Times are in nanoseconds. It starts zeroed. */
struct adapl_busy_poll {
	unsigned int polls; /* in a row that were empty */
	uint64_t began, checked;
	uint64_t threshold; /* how long to busy-poll before a yield */
};

extern _Thread_local struct adapl_busy_poll adapl_busy_poll
	__attribute__((tls_model("initial-exec")));

/* Follows every ADAPL_POLLS_PER_CHECK empty polls. */
ADAPL_COLD void adapl_yield_if_due(void);

static inline void adapl_poll_found_work(void)
{
	adapl_busy_poll.polls = 0;
}

/* The caller holds no lock. */
static inline void adapl_poll_found_nothing(void)
{
	if (adapl_unlikely(!(++adapl_busy_poll.polls % ADAPL_POLLS_PER_CHECK)))
		adapl_yield_if_due();
}

#endif
