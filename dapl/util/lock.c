/* SPDX-License-Identifier: BSD-2-Clause */
/* The slow paths of a worker's lock. */
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "dapl/util/lock.h"

enum {
	SPINS = 200,
	YIELDS = 20,
	/* Enough for a contender that spins on another processor to take the lock. */
	HANDOFF_SPINS = 40,
	/* Nanoseconds. The time-out doubles from the first to the last. */
	FIRST_SLEEP = 25000,
	LAST_SLEEP = 200000,
};

static bool is_free(const struct adapl_lock *lock)
{
	return !atomic_load_explicit(&lock->held, memory_order_relaxed);
}

static bool spin(struct adapl_lock *lock, unsigned int yields)
{
	for (unsigned int tries = 0; tries < SPINS + yields; tries++) {
		if (is_free(lock) && adapl_try_lock(lock))
			return true;
		if (tries < SPINS)
			adapl_cpu_relax();
		else
			sched_yield();
	}
	return false;
}

bool adapl_lock_contended(struct adapl_lock *lock)
{
	struct timespec timeout = { .tv_nsec = FIRST_SLEEP };

	if (lock->forked)
		return false;
#ifdef ADAPL_DEBUG
	adapl_assert(!adapl_lock_is_ours(lock));
#endif
	atomic_fetch_add_explicit(&lock->contenders, 1, memory_order_relaxed);
	/* The holder may have a lower priority, and then runs only while we sleep. */
	for (unsigned int yields = YIELDS; !spin(lock, yields); yields = 0) {
		lock->sleepers++;
		syscall(SYS_futex, &lock->held, FUTEX_WAIT_PRIVATE, 1, &timeout, NULL, 0);
		lock->sleepers--;
		if (timeout.tv_nsec < LAST_SLEEP)
			timeout.tv_nsec *= 2;
	}
	atomic_fetch_sub_explicit(&lock->contenders, 1, memory_order_relaxed);
	return true;
}

void adapl_lock_wake(struct adapl_lock *lock)
{
	if (atomic_load_explicit(&lock->sleepers, memory_order_relaxed))
		syscall(SYS_futex, &lock->held, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

/* A yield can lose the processor for a whole time slice, to a program that spins. */
void adapl_lock_yield(struct adapl_lock *lock)
{
	adapl_lock_wake(lock);
	for (unsigned int tries = 0; tries < HANDOFF_SPINS; tries++) {
		if (!is_free(lock) ||
		    !atomic_load_explicit(&lock->contenders, memory_order_relaxed))
			return;
		adapl_cpu_relax();
	}
	sched_yield();
}
