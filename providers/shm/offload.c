/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A stream of short writes to a target that does not poll. Each costs the initiator a system call,
 * and the target's thread would take them from the ring several times faster. But that thread may
 * have to compete for a processor, or be woken for every write. So the ring is tried once a stream
 * has lasted, and kept only while it is never far behind the system calls.
 */
#include <sys/param.h>

#include "providers/shm/offload.h"

enum {
	/* The pushes that make a stream. */
	STREAM_LENGTH = 256,
	/* The back-off, as a multiple of the delay that ended the last attempt. */
	BACKOFF_FACTOR = 32,
};

/* Enough to wake a thread on an idle processor, and less than a time slice. */
static const uint64_t max_lag = ADAPL_MS / 4;
static const uint64_t max_backoff = 100 * ADAPL_MS;

uint64_t shm_time_push(struct shm_offload *offload)
{
	return offload->pushes++ % STREAM_LENGTH ? 0 : adapl_now();
}

void shm_consider_offload(struct shm_offload *offload, uint64_t push_began, uint32_t position)
{
	uint64_t now = adapl_now(), period = (push_began - offload->sampled_at) / STREAM_LENGTH;
	/* The lesser of two, since an interrupt can spoil one. */
	uint64_t cost = MIN(now - push_began, offload->push_cost);

	offload->push_cost = now - push_began;
	offload->sampled_at = push_began;
	/* The first push after an attempt shows how long the ring has held the stream up. */
	if (offload->due) {
		offload->retry_at = now + MIN((now - offload->due) * BACKOFF_FACTOR, max_backoff);
		offload->due = 0;
	}
	/* An initiator that does much else, or waits for answers, has little to gain. */
	if (2 * period > 3 * cost || now < offload->retry_at)
		return;
	offload->active = true;
	offload->period = period;
	offload->due = now;
	offload->position = position;
}

bool shm_keep_offloading(struct shm_offload *offload, uint32_t position)
{
	uint64_t now = adapl_now();

	offload->due = MIN(offload->due + (position - offload->position) * offload->period, now);
	offload->position = position;
	offload->active = now - offload->due < max_lag;
	/* The next push is timed. */
	offload->pushes = 0;
	return offload->active;
}
