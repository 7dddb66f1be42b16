/* SPDX-License-Identifier: BSD-2-Clause */
/* The threads that close untrusted peers' descriptors. */
#include <stdatomic.h>
#include <sys/socket.h>
#include <unistd.h>

#include "providers/shm/discard.h"

enum {
	MAX_WAITING = 64
};

static atomic_uint waiting;
static _Atomic pid_t process; /* whose threads those are */

/* A forked child has none of them. */
static void forget_parent(void)
{
	pid_t self = getpid();

	if (atomic_exchange(&process, self) != self)
		waiting = 0;
}

static void drop_and_close(int fd)
{
	recv(fd, NULL, 0, MSG_DONTWAIT);
	close(fd);
}

static void *run(void *fd)
{
	drop_and_close((int)(intptr_t)fd);
	waiting--;
	return NULL;
}

int shm_start_discard(int fd, pthread_t *thread)
{
	int err;

	forget_parent();
	waiting++;
	err = adapl_start_thread(thread, run, (void *)(intptr_t)fd);
	if (err)
		waiting--;
	return err;
}

void shm_discard_within(int fd, time_t seconds)
{
	struct timespec deadline;
	pthread_t thread;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += seconds;
	if (shm_start_discard(fd, &thread))
		drop_and_close(fd);
	else if (!seconds || pthread_timedjoin_np(thread, NULL, &deadline))
		pthread_detach(thread);
}

bool shm_discards_are_stuck(void)
{
	return waiting >= MAX_WAITING && process == getpid();
}
