/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Scheduling the adapter's thread. It often wakes on a processor where a consumer spins on memory
 * that the thread has to fill, and so must be able to preempt that consumer.
 */
#include <sys/syscall.h>
#include <unistd.h>

#include "dapl/object/ia.h"

/* The kernel's struct sched_attr, whose header clashes with the C library's. */
struct scheduling {
	uint32_t size, policy;
	uint64_t flags;
	int32_t nice;
	uint32_t priority;
	uint64_t runtime, deadline, period;
};

/* With a shorter slice it runs at once, and gets no greater share. Linux 6.12 is needed. */
void adapl_ask_for_short_slices(void)
{
	struct scheduling attr = { 0 };

	if (syscall(SYS_sched_getattr, 0, &attr, sizeof(attr), 0) || attr.policy != SCHED_OTHER)
		return;
	attr.runtime = ADAPL_MS / 10;
	syscall(SYS_sched_setattr, 0, &attr, 0);
}

/* The kernel keeps it within the process's cpuset. */
static void unpin(pthread_t thread)
{
	cpu_set_t all;

	memset(&all, 0xff, sizeof(all));
	pthread_setaffinity_np(thread, sizeof(all), &all);
}

/*
 * A real-time thread yields only to a higher priority. Without one, ours needs another
 * processor.
 */
void adapl_preempt_caller(struct adapl_ia *ia)
{
	struct adapl_loop *loop = &ia->loop;
	struct sched_param param;

	if (sched_getparam(0, &param) || param.sched_priority <= loop->consumer_priority ||
	    pthread_equal(pthread_self(), loop->thread))
		return;
	/* Once it has begun, it no longer sets its own policy. */
	adapl_thread_id(ia);
	loop->consumer_priority = param.sched_priority++;
	if (pthread_setschedparam(loop->thread, SCHED_FIFO, &param))
		unpin(loop->thread);
}
