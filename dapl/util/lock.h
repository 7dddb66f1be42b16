/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A worker's lock. It is no pthread mutex, whose unlock would cost each post a second atomic
 * operation. So a plain unlock wakes nobody, and a thread that sleeps on the lock has a time-out.
 */
#ifndef ADAPL_LOCK_H
#define ADAPL_LOCK_H

#include <stdatomic.h>

#include <anydapl/services.h>

struct adapl_lock {
	atomic_uint held; /* a futex */
	atomic_uint contenders, sleepers;
	bool forked;		 /* in a forked child: never released */
	_Atomic pthread_t owner; /* kept only with ADAPL_DEBUG */
};

ADAPL_COLD bool adapl_lock_contended(struct adapl_lock *lock);
/* Both follow an unlock. The second also lets a contender run. */
void adapl_lock_wake(struct adapl_lock *lock);
ADAPL_COLD void adapl_lock_yield(struct adapl_lock *lock);

static inline void adapl_lock_set_owner(struct adapl_lock *lock, bool self)
{
#ifdef ADAPL_DEBUG
	atomic_store_explicit(&lock->owner, self ? pthread_self() : 0, memory_order_relaxed);
#else
	(void)lock, (void)self;
#endif
}

static inline bool adapl_lock_is_ours(const struct adapl_lock *lock)
{
#ifdef ADAPL_DEBUG
	return atomic_load_explicit(&lock->owner, memory_order_relaxed) == pthread_self();
#else
	return atomic_load_explicit(&lock->held, memory_order_relaxed);
#endif
}

static inline bool adapl_try_lock(struct adapl_lock *lock)
{
	/* Pairs with the release in adapl_unlock(). */
	if (adapl_unlikely(atomic_exchange_explicit(&lock->held, 1, memory_order_acquire)))
		return false;
	adapl_lock_set_owner(lock, true);
	return true;
}

/* Fails only in a forked child. */
static inline bool adapl_lock(struct adapl_lock *lock)
{
	return adapl_try_lock(lock) || adapl_lock_contended(lock);
}

static inline void adapl_unlock(struct adapl_lock *lock)
{
	adapl_assert(adapl_lock_is_ours(lock));
	adapl_lock_set_owner(lock, false);
	atomic_store_explicit(&lock->held, 0, memory_order_release);
}

#endif
