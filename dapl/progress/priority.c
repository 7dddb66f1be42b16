/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Scheduling our threads. One often wakes on a processor where a consumer spins on memory
 * that the thread has to fill, and so must be able to preempt that consumer.
 */
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "dapl/progress/loop.h"

/* The kernel's struct sched_attr, whose header clashes with the C library's. */
struct scheduling {
	uint32_t size, policy;
	uint64_t flags;
	int32_t nice;
	uint32_t priority;
	uint64_t runtime, deadline, period;
};

/* With a shorter slice the thread preempts at once, and gets no greater share. Needs Linux 6.12. */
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
 * A real-time thread yields only to a higher priority. Without one, ours needs another processor.
 */
static void raise_above(struct adapl_loop *loop, int priority)
{
	int seen = loop->consumer_priority;

	while (priority > seen &&
	       !atomic_compare_exchange_weak(&loop->consumer_priority, &seen, priority))
		;
	if (priority <= seen)
		return;
	/* Once it has begun, it no longer sets its own policy. */
	adapl_loop_thread_id(loop);
	/* Two workers can get here for the adapter's thread, and the higher priority must stay. */
	do {
		priority = loop->consumer_priority;
		if (pthread_setschedparam(loop->thread, SCHED_FIFO,
					  &(struct sched_param){ .sched_priority = priority + 1 }))
			unpin(loop->thread);
	} while (priority != loop->consumer_priority);
}

void adapl_preempt_caller(struct adapl_worker *worker)
{
	struct adapl_loop *own = &worker->ia->loop;
	struct sched_param param;

	/* A proxy agent calls from the adapter's thread. */
	if (sched_getparam(0, &param) || pthread_equal(pthread_self(), own->thread))
		return;
	raise_above(&worker->loop, param.sched_priority);
	raise_above(own, param.sched_priority);
}
