/* SPDX-License-Identifier: BSD-2-Clause */
/* Event loops: a thread, with the descriptors that it watches and its timers. */
#ifndef ADAPL_LOOP_H
#define ADAPL_LOOP_H

#include "dapl/object/ia.h"

/* timer.c */
void adapl_timers_init(struct adapl_timers *timers);
/* No timer is due before this. */
uint64_t adapl_timers_next(struct adapl_timers *timers);
void adapl_timers_run(struct adapl_timers *timers);

/* priority.c */
void adapl_ask_for_short_slices(void);
/* Lets the worker's and the adapter's threads preempt the calling thread, which may spin. */
void adapl_preempt_caller(struct adapl_worker *worker);

/* loop.c */
/* `worker` is NULL for the adapter's own loop. These two log a failure. */
int adapl_loop_init(struct adapl_loop *loop, struct adapl_ia *ia, struct adapl_worker *worker);
int adapl_loop_start(struct adapl_loop *loop, bool (*serve)(struct adapl_loop *loop));
pid_t adapl_loop_thread_id(const struct adapl_loop *loop);
void adapl_loop_wake(struct adapl_loop *loop);
/* For a loop's `serve`: runs the watches that are ready, up to about `most`. */
void adapl_loop_run_ready(struct adapl_loop *loop, unsigned int most);
/* The caller must hold no lock. */
void adapl_loop_stop(struct adapl_loop *loop);
void adapl_loop_destroy(struct adapl_loop *loop);

static inline bool adapl_loop_is_locked(const struct adapl_loop *loop)
{
	return loop->worker ? adapl_worker_is_locked(loop->worker) : adapl_ia_is_locked(loop->ia);
}

#endif
