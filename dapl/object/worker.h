/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Workers. Endpoints that share a DTO EVD, a CNO or an SRQ form one, with its own lock, poll set,
 * thread and pool of work. An adapter's other objects are on its base worker, which has only a
 * lock.
 *
 * The order of locks is: the adapter's, workers', the base worker's, and then those that cover one
 * structure. Only a holder of the adapter's lock takes more than one worker's besides the base.
 */
#ifndef ADAPL_WORKER_H
#define ADAPL_WORKER_H

#include <sys/epoll.h>

#include "dapl/object/keymap.h"
#include "dapl/object/object.h"
#include "dapl/util/lock.h"

enum {
	ADAPL_WATCH_BATCH = 64,
	ADAPL_TIMER_BUCKETS = 64,
};

struct adapl_timer_bucket {
	struct adapl_list timers;
	uint64_t earliest; /* may be that of a timer that was stopped */
};

struct adapl_timers {
	uint64_t base; /* in the past, and no timer is due before it */
	uint64_t used; /* a bit for each bucket that may hold timers */
	struct adapl_timer_bucket buckets[ADAPL_TIMER_BUCKETS];
};

struct adapl_loop {
	struct adapl_ia *ia;
	struct adapl_worker *worker; /* NULL for the adapter's own */
	/* Follows the timers in each round. Returns whether the thread should come back at once. */
	bool (*serve)(struct adapl_loop *loop);
	pthread_t thread;
	_Atomic pid_t thread_id;      /* 0 until it has begun */
	atomic_int consumer_priority; /* the highest real-time priority seen, or 0 */
	int epoll_fd;
	struct adapl_watch wakeup; /* an eventfd, which may be raised under any lock */
	struct adapl_list watches;
	uint64_t wakes_at; /* 0 while the thread is awake or has been woken */
	unsigned int removals;
	struct epoll_event batch[ADAPL_WATCH_BATCH];
	int batch_size;
	bool woken;
	bool stopping;
	struct adapl_timers timers;
};

/* Which thread polls a worker; see progress.c. */
struct adapl_progress {
	atomic_uint polls; /* written under the lock, and sampled without it */
	bool polled;	   /* in polling mode */
	bool unarmed;	   /* in polling mode with no waiter asleep */
	bool busy;	   /* the thread has not slept since its last poll */
	bool serving;	   /* it is busy, and peers need not wake it */
	bool again;
	enum adapl_sleeper armed;
	unsigned int polls_at_reset, poll_threshold;
	unsigned int rdma_ops;		/* see adapl_count_rdma() */
	unsigned int rdma_ops_at_entry; /* to polling mode */
	uint64_t backoff, backoff_until;
	uint64_t served_at; /* when a sample found sends pending; 0 after the next poll */
	unsigned int sampled;
	bool sampling;
	uint64_t sample_due;
	unsigned int interest; /* reasons to collect completions that nobody polls for */
	atomic_bool defers;    /* see adapl_defer_completions() */
	struct adapl_waiter *leader;
	struct adapl_list waiters;
	uint64_t spin;
	unsigned int sleeps;
};

/* A worker is never freed, since a stale handle still leads to its lock. */
struct adapl_worker {
	struct adapl_lock lock;
	/* From here on it is zeroed when the memory is reused. */
	struct adapl_wr *free_work;    /* most recent first */
	struct adapl_pollset *pollset; /* NULL on the base worker */
	/* Copies of the adapter's, so that a post or a poll reads nothing else. */
	struct adapl_keytable lmrs;
	uint32_t max_message;
	bool (*poll)(struct adapl_pollset *set); /* also polls the workers merged into this one */
	void (*post)(struct adapl_conn *conn, struct adapl_wr *wr);
	void (*post_recv)(struct adapl_conn *conn, struct adapl_wr *wr);
	bool (*inject_send)(struct adapl_conn *conn, const DAT_LMR_TRIPLET *local);
	bool (*inject_write)(struct adapl_conn *conn, const DAT_LMR_TRIPLET *local,
			     const DAT_RMR_TRIPLET *remote);
	struct adapl_progress progress;

	struct adapl_ia *ia;
	unsigned int index;
	/*
	 * This worker, or the one that it was merged into and whose lock it now uses. A merge moves
	 * objects to the root; connections, the poll set and the thread stay.
	 */
	struct adapl_worker *_Atomic root;
	struct adapl_worker *next_merged; /* a list that starts at the root */
	/* Under the adapter's lock. */
	unsigned int objects;
	unsigned int depth; /* of adapl_worker_lock() */
	struct adapl_loop loop;
};

/* reclaim.c */
extern _Atomic(struct adapl_deferred *) adapl_deferred;
void adapl_reclaim_all(void);

/* Frees what adapl_free() has deferred. The thread must hold no lock. */
static inline void adapl_reclaim(void)
{
	if (adapl_unlikely(atomic_load_explicit(&adapl_deferred, memory_order_relaxed)))
		adapl_reclaim_all();
}

/* locking.c */
/* Locks the worker's root, and returns the root. Not recursive. */
struct adapl_worker *adapl_worker_acquire(struct adapl_worker *worker);

static inline void adapl_worker_release(struct adapl_worker *root)
{
	adapl_unlock(&root->lock);
}

/* Called after an unlock by a thread that will relock at once, so that it starves no other. */
static inline void adapl_yield_if_contended(struct adapl_worker *root)
{
	if (adapl_unlikely(atomic_load_explicit(&root->lock.contenders, memory_order_relaxed)))
		adapl_lock_yield(&root->lock);
	adapl_reclaim();
}

static inline void adapl_worker_release_fairly(struct adapl_worker *root)
{
	adapl_worker_release(root);
	adapl_yield_if_contended(root);
}

/* Whether `obj` is a live `kind` on that locked worker. */
static inline bool adapl_worker_has(const struct adapl_worker *root, const struct adapl_object *obj,
				    enum adapl_kind kind)
{
	return obj->kind == kind && obj->worker == root;
}

/* Fails if the lock is contended. It calls nothing, so a fast path need not save registers. */
static inline struct adapl_worker *adapl_worker_try_enter(DAT_HANDLE handle, enum adapl_kind kind)
{
	struct adapl_object *obj = handle;
	/* Pairs with the store in adapl_object_move(). */
	struct adapl_worker *worker = atomic_load_explicit(&obj->worker, memory_order_acquire);

	if (!adapl_try_lock(&worker->lock))
		return NULL;
	if (adapl_likely(adapl_worker_has(worker, obj, kind)))
		return worker;
	adapl_worker_release(worker);
	return NULL;
}

ADAPL_COLD struct adapl_worker *adapl_worker_enter_slowly(DAT_HANDLE handle, enum adapl_kind kind);

/*
 * Locks the worker of a call's first handle and returns it, if that is a live `kind`. Cancellation
 * stays as it is, so the call must reach no cancellation point.
 */
static inline struct adapl_worker *adapl_worker_enter(DAT_HANDLE handle, enum adapl_kind kind)
{
	struct adapl_worker *worker = adapl_worker_try_enter(handle, kind);

	return adapl_likely(worker) ? worker : adapl_worker_enter_slowly(handle, kind);
}

static inline DAT_RETURN adapl_worker_leave(struct adapl_worker *worker, DAT_RETURN ret)
{
	adapl_worker_release(worker);
	return ret;
}

#endif
