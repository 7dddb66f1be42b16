/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Closing descriptors that another user may have sent. Whoever drops the last reference to one can
 * be blocked for as long as the sender likes, for example by SO_LINGER.
 */
#ifndef SHM_DISCARD_H
#define SHM_DISCARD_H

#include <pthread.h>

#include <anydapl/services.h>

/* A new thread drops the next message of `fd`, if any, and closes it. Returns 0 or an errno. */
int shm_start_discard(int fd, pthread_t *thread);
/* The same, waiting up to `seconds`. If no thread can be started, the caller does the work. */
void shm_discard_within(int fd, time_t seconds);

static inline void shm_discard(int fd)
{
	shm_discard_within(fd, 0);
}

/* Whether so many of those threads are blocked that no more untrusted peers should be accepted. */
bool shm_discards_are_stuck(void);

#endif
