/* SPDX-License-Identifier: BSD-2-Clause */
/* Polling and waiting, and the workers that they act on. */
#ifndef ADAPL_PROGRESS_H
#define ADAPL_PROGRESS_H

#include "dapl/progress/loop.h"

/* A thread in dat_evd_wait() or dat_cno_wait(); it lives on that thread's stack. */
struct adapl_waiter {
	struct adapl_worker *_Atomic worker;
	struct adapl_object *object; /* the EVD or the CNO */
	bool wants_completions;
	/* Removes the waiter from its EVD or CNO, if it is still there. */
	void (*withdraw)(struct adapl_waiter *waiter);
	DAT_EVD_HANDLE trigger; /* on a CNO: the EVD that released it */
	struct adapl_list cno_node;
	bool released;
	DAT_RETURN result;
	enum {
		ADAPL_AWAKE,
		ADAPL_LEADER,
		ADAPL_FOLLOWER
	} sleep;
	bool blocked;	   /* it has slept */
	bool interested;   /* it counts in the adapter's `interest` */
	atomic_uint woken; /* the futex on which a follower sleeps */
	struct adapl_list node;
};

/* worker.c: these need the adapter's lock, and no worker's. */
int adapl_base_worker_init(struct adapl_ia *ia);
/* Adds a worker, once the adapter has its device and its thread. A failure is logged. */
int adapl_worker_start(struct adapl_ia *ia);
/* Chooses the worker for a new group of endpoints. */
struct adapl_worker *adapl_worker_choose(struct adapl_ia *ia);
/* Gives two roots one lock, and returns the one that stays a root. */
struct adapl_worker *adapl_worker_merge(struct adapl_worker *a, struct adapl_worker *b);
/* Ends every thread of the adapter. It releases the adapter's lock meanwhile. */
void adapl_stop_threads(struct adapl_ia *ia);
/* All but the base worker. */
void adapl_workers_destroy(struct adapl_ia *ia);

/* progress.c */
void adapl_progress_init(struct adapl_progress *progress);
void adapl_enter_polling_mode(struct adapl_worker *worker);
/* The consumer is about to sleep on `root`, and so stops polling those merged into it. */
void adapl_stop_polling_merged(struct adapl_worker *root);
/* Tells the transport whom to wake, and polls. Returns whether there was work. */
bool adapl_arm(struct adapl_worker *worker);
void adapl_start_sampling(struct adapl_worker *worker);
/* Polls for a caller that may not poll again, so it does not count towards polling mode. */
void adapl_poll_once(struct adapl_worker *root);
/* Only the worker's thread calls these two. The first needs no lock. */
bool adapl_take_sample(struct adapl_worker *worker, uint64_t now);
bool adapl_serve(struct adapl_loop *loop);

/* A consumer's poll, which counts towards polling mode. */
static inline bool adapl_poll(struct adapl_worker *worker)
{
	struct adapl_progress *progress = &worker->progress;
	unsigned int polls = atomic_load_explicit(&progress->polls, memory_order_relaxed) + 1;

	atomic_store_explicit(&progress->polls, polls, memory_order_relaxed);
	if (adapl_unlikely(!progress->polled) &&
	    polls - progress->polls_at_reset >= progress->poll_threshold)
		adapl_enter_polling_mode(worker);
	return worker->poll(worker->pollset);
}

/* wait.c */
/*
 * Enters and returns with the lock of the waiter's worker, which may be another by then. A thread
 * that is cancelled inside leaves it unlocked.
 */
DAT_RETURN adapl_wait(struct adapl_waiter *waiter, DAT_TIMEOUT timeout);
void adapl_waiter_release(struct adapl_waiter *waiter, DAT_RETURN result);
/* Moves an object from the base worker, with its waiters. Needs both locks. */
void adapl_move_with_waiters(struct adapl_object *obj, struct adapl_worker *root);

static inline struct adapl_worker *adapl_waiter_root(const struct adapl_waiter *waiter)
{
	return waiter->worker->root;
}

#endif
