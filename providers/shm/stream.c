/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Reading a stream of short sends. A reader that has caught up takes each line from the writer
 * while that still needs it, which slows both. So it waits for a batch to build up. Only a long run
 * of sends that we do not answer counts as a stream, since its writer waits for none of them.
 */
#include "providers/shm/ring.h"

enum {
	/* Nanoseconds for a fast writer to get ahead. */
	BATCH_DELAY = 1000,
	/* Requests that are taken without waiting, after a wait that brought no full batch. */
	BACKOFF = 1024,
	/* A longer send takes the reader as much time as the writer. */
	MAX_PACED = 256,
};

static bool is_paced(const struct shm_head *head)
{
	return head->op == SHM_OP_SHORT_SEND ||
	       (head->op == ADAPL_OP_SEND && head->length <= MAX_PACED);
}

/* Returns whether it had to wait. */
static bool await_batch(const struct shm_reader *ring)
{
	uint32_t last = ring->position + SHM_BUDGET_SLOTS - 1;

	if (shm_is_ready(&ring->slots[last % SHM_REQUEST_SLOTS], last))
		return false;
	for (uint64_t deadline = adapl_now() + BATCH_DELAY; adapl_now() < deadline;)
		adapl_cpu_relax();
	return true;
}

bool shm_take_batch(struct shm_conn *conn, const struct shm_slot *first)
{
	const struct shm_reader *ring = &conn->in[SHM_REQUESTS];
	struct shm_stream *stream = &conn->stream;
	bool waited = stream->active && is_paced(&first->head) && await_batch(ring);
	uint32_t start = ring->position, answers = conn->out[SHM_REQUESTS].position;
	bool worked = shm_take_requests(conn);
	uint32_t batch = ring->position - start;

	if (answers != stream->answers)
		stream->to_go = SHM_BUDGET_SLOTS;
	else if (waited && batch < SHM_BUDGET_SLOTS)
		stream->to_go = BACKOFF;
	else
		stream->to_go -= MIN(stream->to_go, batch);
	stream->answers = answers;
	stream->active = batch > 1 && !stream->to_go;
	return worked;
}
