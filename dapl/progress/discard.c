/* SPDX-License-Identifier: BSD-2-Clause */
/* The threads that close strangers' descriptors. */
#include <stdatomic.h>
#include <sys/socket.h>
#include <unistd.h>

#include "dapl/progress/discard.h"
#include "dapl/object/ia.h"

enum {
	MAX_WAITING = 64
};

static atomic_uint waiting;

static void let_go(int fd)
{
	recv(fd, NULL, 0, MSG_DONTWAIT);
	close(fd);
}

static void *run(void *fd)
{
	let_go((int)(intptr_t)fd);
	waiting--;
	return NULL;
}

int adapl_start_discard(int fd, pthread_t *thread)
{
	int err;

	waiting++;
	err = adapl_start_thread(thread, run, (void *)(intptr_t)fd);
	if (err)
		waiting--;
	return err;
}

void adapl_discard_within(int fd, time_t seconds)
{
	struct timespec deadline;
	pthread_t thread;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += seconds;
	if (adapl_start_discard(fd, &thread))
		let_go(fd);
	else if (!seconds || pthread_timedjoin_np(thread, NULL, &deadline))
		pthread_detach(thread);
}

bool adapl_discards_are_stuck(void)
{
	return waiting >= MAX_WAITING;
}

void adapl_forget_discards(void)
{
	waiting = 0;
}
