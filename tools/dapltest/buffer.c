/* SPDX-License-Identifier: BSD-2-Clause */
/* An operation's buffer: posting it, filling it and checking it. */
#include "tools/dapltest/session.h"

/*
 * Local segments are laid out in reverse order, to catch an adapter that treats them as contiguous.
 * The target of an RDMA operation has to be contiguous.
 */
static size_t segment_offset(const struct dt_session *session, uint32_t index, uint32_t segment)
{
	const struct dt_op *op = &session->plan.ops[index];

	if (op->transfer == DT_SEND || dt_initiates(session, op))
		segment = op->segments - 1 - segment;
	return session->offsets[index] + (size_t)segment * op->segment_size;
}

bool dt_post(struct dt_session *session, const struct dt_endpoint *endpoint, uint32_t index)
{
	const struct dt_op *op = &session->plan.ops[index];
	const DAT_COMPLETION_FLAGS flags = DAT_COMPLETION_DEFAULT_FLAG;
	DAT_RMR_TRIPLET remote = { endpoint->peer_address + session->offsets[index],
				   dt_op_bytes(op), endpoint->peer_context };
	DAT_COUNT count = op->segment_size ? (DAT_COUNT)op->segments : 0;
	DAT_DTO_COOKIE cookie = dt_cookie(endpoint->number, index);
	struct dt_status *status = session->status;
	DAT_LMR_TRIPLET local[DT_MAX_SEGMENTS];

	for (uint32_t i = 0; i < op->segments; i++)
		local[i] = dt_segment(&endpoint->memory, segment_offset(session, index, i),
				      op->segment_size);
	if (op->transfer == DT_READ)
		return dt_call(status, dat_ep_post_rdma_read, endpoint->ep, count, local, cookie,
			       &remote, flags);
	if (op->transfer == DT_WRITE)
		return dt_call(status, dat_ep_post_rdma_write, endpoint->ep, count, local, cookie,
			       &remote, flags);
	if (dt_initiates(session, op))
		return dt_call(status, dat_ep_post_send, endpoint->ep, count, local, cookie, flags);
	return dt_call(status, dat_ep_post_recv, endpoint->ep, count, local, cookie, flags);
}

/* Where a buffer starts in the pattern: each endpoint and operation has its own place. */
static uint32_t origin(const struct dt_endpoint *endpoint, uint32_t index)
{
	return (endpoint->number * (DT_MAX_OPS + DT_SYNC_OPS) + index) * 0x85ebca6bU;
}

/* No short period, and every byte changes from one iteration to the next. */
static uint8_t pattern(uint32_t place, uint32_t iteration)
{
	uint32_t mixed = place * 0x9e3779b1U;

	return (uint8_t)(((mixed ^ mixed >> 15) * 0xc2b2ae35U >> 24) + iteration);
}

/* Some adapters need dat_lmr_sync_*() between the CPU's and a peer's accesses to memory. */
static bool sync_buffer(struct dt_session *session, const struct dt_endpoint *endpoint,
			uint32_t index, enum dt_transfer transfer)
{
	const struct dt_adapter *adapter = session->scope.adapter;
	const struct dt_op *op = &session->plan.ops[index];
	DAT_LMR_TRIPLET whole =
		dt_segment(&endpoint->memory, session->offsets[index], dt_op_bytes(op));

	if (!adapter->needs_sync || op->transfer != transfer || dt_initiates(session, op))
		return true;
	if (transfer == DT_READ)
		return dt_call(session->status, dat_lmr_sync_rdma_read, adapter->ia, &whole, 1);
	return dt_call(session->status, dat_lmr_sync_rdma_write, adapter->ia, &whole, 1);
}

bool dt_fill(struct dt_session *session, const struct dt_endpoint *endpoint, uint32_t index,
	     uint32_t iteration)
{
	const struct dt_op op = session->plan.ops[index];
	uint32_t place = origin(endpoint, index);

	for (uint32_t segment = 0; segment < op.segments; segment++) {
		uint8_t *bytes = endpoint->memory.start + segment_offset(session, index, segment);

		for (uint32_t i = 0; i < op.segment_size; i++)
			bytes[i] = pattern(place++, iteration);
	}
	return sync_buffer(session, endpoint, index, DT_READ);
}

bool dt_verify(struct dt_session *session, const struct dt_endpoint *endpoint, uint32_t index,
	       uint32_t iteration)
{
	const struct dt_op op = session->plan.ops[index];
	uint32_t place = origin(endpoint, index);

	if (!sync_buffer(session, endpoint, index, DT_WRITE))
		return false;
	for (uint32_t segment = 0; segment < op.segments; segment++) {
		const uint8_t *bytes =
			endpoint->memory.start + segment_offset(session, index, segment);

		for (uint32_t i = 0; i < op.segment_size; i++, place++)
			if (bytes[i] != pattern(place, iteration))
				return dt_fail(session->status,
					       "wrong data in operation %u (%s), iteration %u, "
					       "endpoint %u: byte %u is 0x%02x, not 0x%02x",
					       index + 1, dt_op_name(&op).text, iteration + 1,
					       endpoint->number + 1, segment * op.segment_size + i,
					       bytes[i], pattern(place, iteration));
	}
	return true;
}
