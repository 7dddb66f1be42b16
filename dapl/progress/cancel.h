/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Cancellation of a waiting thread. A wait defers it, so that it acts only where a handler can
 * restore the worker's state. An event is then either still on its EVD or stored for the caller.
 */
#ifndef ADAPL_CANCEL_H
#define ADAPL_CANCEL_H

#include "dapl/progress/progress.h"

/*
 * The `result` of a cancelled waiter, whose `withdraw` must pass on any notification that it
 * got.
 */
#define ADAPL_WAIT_CANCELLED DAT_INTERRUPTED_CALL

/* wait.c */
/*
 * A cancellation point, for a thread whose type has been asynchronous and is now deferred. The
 * signal of a cancellation may still be on its way. The C library would act on it within the next
 * system call that can be cancelled, even with cancellation disabled and a lock held.
 */
void adapl_cancel_drain(void);
/*
 * adapl_wait() for a thread whose type was asynchronous. If that is cancelled, it does not
 * return.
 */
DAT_RETURN adapl_wait_asynchronous(struct adapl_waiter *waiter, DAT_TIMEOUT timeout);

/* Returns whether the thread's type was asynchronous. If not, it costs no atomic operation. */
static inline bool adapl_cancel_defer(void)
{
	int type;

	pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, &type);
	if (adapl_likely(type == PTHREAD_CANCEL_DEFERRED))
		return false;
	adapl_cancel_drain();
	return true;
}

static inline void adapl_cancel_undefer(bool asynchronous)
{
	if (adapl_unlikely(asynchronous)) /* NOLINTNEXTLINE(cert-pos47-c): the caller's choice */
		pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
}

#endif
