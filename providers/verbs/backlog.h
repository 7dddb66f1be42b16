/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The work at the tail of a core's queue that has not been posted to the device. Completions make
 * room for it, so while there is any the core polls even if the consumer does not.
 */
#ifndef VRB_BACKLOG_H
#define VRB_BACKLOG_H

#include <anydapl/transport.h>

struct vrb_backlog {
	struct adapl_wr *head;
	uint32_t count;
	struct adapl_ia *ia;
	struct adapl_worker *worker; /* NULL for a shared queue, which may have none yet */
};

/* `wr` follows the last in the core's queue. */
static inline void vrb_backlog_add(struct vrb_backlog *backlog, struct adapl_wr *wr)
{
	if (backlog->count++)
		return;
	backlog->head = wr;
	if (backlog->worker)
		adapl_interest_add(backlog->worker);
	else
		adapl_ia_interest_add(backlog->ia);
}

static inline void vrb_backlog_clear(struct vrb_backlog *backlog)
{
	if (!backlog->head)
		return;
	backlog->head = NULL;
	backlog->count = 0;
	if (backlog->worker)
		adapl_interest_drop(backlog->worker);
	else
		adapl_ia_interest_drop(backlog->ia);
}

static inline void vrb_backlog_pop(struct vrb_backlog *backlog)
{
	adapl_assert(backlog->count);
	if (--backlog->count)
		backlog->head = backlog->head->next;
	else
		vrb_backlog_clear(backlog);
}

#endif
