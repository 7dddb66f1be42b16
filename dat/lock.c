/* SPDX-License-Identifier: BSD-2-Clause */
/* The registry's two locks, kept usable across fork() and thread cancellation. */
#include <pthread.h>

#include "dat/registry.h"

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t loading_lock = PTHREAD_MUTEX_INITIALIZER;
static int loader_cancel_state;

void datr_lock(void)
{
	pthread_mutex_lock(&table_lock);
}

void datr_unlock(void)
{
	pthread_mutex_unlock(&table_lock);
}

void datr_lock_loading(void)
{
	pthread_mutex_lock(&loading_lock);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &loader_cancel_state);
}

void datr_unlock_loading(void)
{
	int state = loader_cancel_state;

	pthread_mutex_unlock(&loading_lock);
	pthread_setcancelstate(state, NULL);
}

/*
 * fork() does not wait for the loading lock. A provider's own fork handler runs before ours and may
 * hold a lock that its init function is waiting for. The tables are consistent whenever table_lock
 * is free, so the child needs only a fresh lock.
 */
static void resume_child(void)
{
	pthread_mutex_init(&loading_lock, NULL);
	datr_unlock();
}

__attribute__((constructor)) static void watch_fork(void)
{
	pthread_atfork(datr_lock, datr_unlock, resume_child);
}
