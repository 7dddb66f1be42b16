/* SPDX-License-Identifier: BSD-2-Clause */
/* Polling and waiting. */
#ifndef ADAPL_PROGRESS_H
#define ADAPL_PROGRESS_H

#include "dapl/object/ia.h"

/* A thread in dat_evd_wait() or dat_cno_wait(); it lives on that thread's stack. */
struct adapl_waiter {
	struct adapl_ia *ia;
	bool can_poll; /* it waits for completions, so it does the adapter's work meanwhile */
	/* Takes it off its EVD or CNO, if it is still there. */
	void (*withdraw)(struct adapl_waiter *waiter);
	DAT_HANDLE handle; /* what it waits on; from a CNO, then the EVD that released it */
	struct adapl_list cno_node;

	bool released;
	DAT_RETURN result;
	enum {
		ADAPL_AWAKE,
		ADAPL_LEADER,
		ADAPL_FOLLOWER
	} sleep;
	bool blocked;	   /* it has slept */
	atomic_uint woken; /* the futex on which a follower sleeps */
	struct adapl_list node;
};

/* progress.c */
void adapl_progress_init(struct adapl_ia *ia);
void adapl_enter_polling_mode(struct adapl_ia *ia);
/* Brings the transport in line with who is there. Returns whether that turned up work. */
bool adapl_arm(struct adapl_ia *ia);
void adapl_start_sampling(struct adapl_ia *ia);
/* These two are the thread's. The first needs no lock. */
bool adapl_take_sample(struct adapl_ia *ia, uint64_t now);
bool adapl_serve(struct adapl_ia *ia);

/* A consumer's turn at the adapter's work. */
static inline bool adapl_poll(struct adapl_ia *ia)
{
	struct adapl_progress *progress = &ia->progress;
	unsigned int polls = atomic_load_explicit(&progress->polls, memory_order_relaxed) + 1;

	atomic_store_explicit(&progress->polls, polls, memory_order_relaxed);
	if (adapl_unlikely(!progress->polled) &&
	    polls - progress->polls_at_reset >= progress->poll_threshold)
		adapl_enter_polling_mode(ia);
	return ia->ops->poll(ia->dev);
}

/* wait.c */
/* Enters and returns locked; a thread that is cancelled inside leaves the adapter unlocked. */
DAT_RETURN adapl_wait(struct adapl_waiter *waiter, DAT_TIMEOUT timeout);
void adapl_waiter_release(struct adapl_waiter *waiter, DAT_RETURN result);

#endif
