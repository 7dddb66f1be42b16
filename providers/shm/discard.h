/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Letting go of descriptors that another user has sent, or may have. Whoever drops the last
 * reference to one can be kept waiting for as long as the sender likes, as by SO_LINGER.
 */
#ifndef SHM_DISCARD_H
#define SHM_DISCARD_H

#include <pthread.h>

#include <anydapl/services.h>

/* A new thread drops the next message of `fd`, if any, and closes it. Returns 0 or an errno. */
int shm_start_discard(int fd, pthread_t *thread);
/* The same, awaited that long. Where no thread can be had, the caller does the work. */
void shm_discard_within(int fd, time_t seconds);

static inline void shm_discard(int fd)
{
	shm_discard_within(fd, 0);
}

/* So many of those threads are waiting that nothing more should be taken from strangers. */
bool shm_discards_are_stuck(void);

#endif
