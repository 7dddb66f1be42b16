/* SPDX-License-Identifier: BSD-2-Clause */
/* The slow paths of the adapter's lock. */
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "dapl/object/ia.h"

enum {
	SPINS = 200,
	YIELDS = 20,
};

void adapl_short_sleep(void)
{
	static const struct timespec nap = { .tv_nsec = 20000 };

	syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &nap, NULL);
}

bool adapl_lock_contended(struct adapl_ia *ia)
{
	struct adapl_lock *lock = &ia->lock;

	if (lock->forked)
		return false;
	atomic_fetch_add_explicit(&lock->contenders, 1, memory_order_relaxed);
	for (uint64_t tries = 0;; tries++) {
		/* Pairs with the release in adapl_unlock(). */
		if (!atomic_load_explicit(&lock->held, memory_order_relaxed) &&
		    !atomic_exchange_explicit(&lock->held, true, memory_order_acquire))
			break;
		if (tries < SPINS)
			adapl_cpu_relax();
		else if (tries < SPINS + YIELDS)
			sched_yield();
		else /* The holder may have a lower priority. */
			adapl_short_sleep();
	}
	atomic_fetch_sub_explicit(&lock->contenders, 1, memory_order_relaxed);
	return true;
}

void adapl_post_cancelled(struct adapl_ia *ia)
{
	adapl_unlock(ia);
}

void *adapl_ia_enter_nocancel(DAT_HANDLE handle, enum adapl_kind kind)
{
	struct adapl_ia *ia = adapl_is_pointer(handle) ? adapl_worker_enter(handle, kind) : NULL;

	if (!ia)
		return NULL;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &ia->cancel_state);
	return handle;
}

DAT_RETURN adapl_ia_leave_nocancel(struct adapl_ia *ia, DAT_RETURN ret)
{
	int state = ia->cancel_state;

	adapl_unlock(ia);
	adapl_reclaim();
	pthread_setcancelstate(state, NULL);
	return ret;
}
