/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The end of one of the core's queues that the device has not been given. Completions make room for
 * it, so while there is any the core collects them even if the consumer does not ask.
 */
#ifndef VRB_BACKLOG_H
#define VRB_BACKLOG_H

#include <anydapl/transport.h>

struct vrb_backlog {
	struct adapl_wr *head;
	uint32_t count;
};

/* `wr` follows the last in the core's queue. */
static inline void vrb_backlog_add(struct adapl_ia *ia, struct vrb_backlog *backlog,
				   struct adapl_wr *wr)
{
	if (backlog->count++)
		return;
	backlog->head = wr;
	adapl_interest_add(ia);
}

static inline void vrb_backlog_clear(struct adapl_ia *ia, struct vrb_backlog *backlog)
{
	if (backlog->head)
		adapl_interest_drop(ia);
	*backlog = (struct vrb_backlog){ .head = NULL };
}

static inline void vrb_backlog_pop(struct adapl_ia *ia, struct vrb_backlog *backlog)
{
	if (--backlog->count)
		backlog->head = backlog->head->next;
	else
		vrb_backlog_clear(ia, backlog);
}

#endif
