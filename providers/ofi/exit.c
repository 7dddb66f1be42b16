/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A program may exit with adapters open. libfabric's destructor then unloads its providers, so no
 * other thread may be calling them by that time. The exiting thread still can, from its handlers.
 */
#include "providers/ofi/fab.h"

enum {
	COUNTERS = 64,
	MAX_WAIT = 1000 * ADAPL_MS,
};

/* Endpoints take them in turn, so that workers write different cache lines. */
static struct {
	_Alignas(64) atomic_uint calls;
} counters[COUNTERS];

static _Atomic pthread_t exiting_thread;

atomic_uint *fab_next_call_counter(void)
{
	static atomic_uint next;

	return &counters[next++ % COUNTERS].calls;
}

bool fab_is_exiting(void)
{
	return exiting_thread;
}

bool fab_begin_call(struct fab_endpoint *endpoint, int *cancel)
{
	pthread_t exiting;

	*cancel = adapl_cancel_off();
	/* Pairs with fab_stop_calls(): it sees the count, or we see its thread. */
	(*endpoint->calls)++;
	exiting = exiting_thread;
	if (adapl_unlikely(exiting) && exiting != pthread_self()) {
		fab_end_call(endpoint, *cancel);
		return false;
	}
	return true;
}

void fab_stop_calls(void)
{
	uint64_t deadline = adapl_now() + MAX_WAIT;

	exiting_thread = pthread_self();
	for (unsigned int i = 0; i < COUNTERS; i++)
		while (counters[i].calls && adapl_now() < deadline)
			adapl_short_sleep();
}
