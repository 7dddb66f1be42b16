/* SPDX-License-Identifier: BSD-2-Clause */
/* The target: where an arriving message goes, and what it completes. */
#include "providers/soft/engine.h"

enum {
	/* Pieces of one response that a call may send. */
	MAX_PIECES = 32
};

static bool refuse_recv(struct soft_conn *conn, DAT_DTO_COMPLETION_STATUS status,
			enum soft_fault fault)
{
	adapl_received(conn->qp, status, 0, 0, 0);
	soft_refuse(conn, fault);
	return false;
}

/* Why the key does not allow it. */
static ADAPL_COLD enum soft_fault diagnose(const struct soft_conn *conn, DAT_RMR_TRIPLET range,
					   uint32_t access)
{
	uint32_t key = range.rmr_context;
	uint64_t start = soft_key_entry(conn->keys, key)->addr;

	if (!soft_key_live(conn->keys, key))
		return SOFT_FAULT_KEY;
	if (!soft_key_allows(conn->keys, key, conn->self, 0, start, 0, NULL))
		return SOFT_FAULT_DOMAIN;
	if (!soft_key_allows(conn->keys, key, conn->self, access, start, 0, NULL))
		return SOFT_FAULT_RIGHTS;
	return range.virtual_address > UINT64_MAX - range.segment_length ? SOFT_FAULT_WRAP :
									   SOFT_FAULT_BOUNDS;
}

enum soft_fault soft_check_key(struct soft_conn *conn, DAT_RMR_TRIPLET range, uint32_t access)
{
	_Atomic uint32_t *use = conn->set->window_use;

	/* A transfer of nothing needs no key. */
	if (!range.segment_length)
		return SOFT_FAULT_NONE;
	if (!soft_key_allows(conn->keys, range.rmr_context, conn->self, access,
			     range.virtual_address, range.segment_length, NULL))
		return diagnose(conn, range, access);
	/* Pairs with withdraw(): it sees the odd count, or we see below that the key has gone. */
	if (soft_key_entry(conn->keys, range.rmr_context)->access & SOFT_ACCESS_WINDOW)
		atomic_fetch_or(use, 1);
	if (adapl_likely(soft_key_live(conn->keys, range.rmr_context)))
		return SOFT_FAULT_NONE;
	soft_release_key(conn);
	return SOFT_FAULT_KEY;
}

static bool check_or_refuse(struct soft_conn *conn, const struct soft_fragment *fragment,
			    uint32_t access)
{
	const DAT_RMR_TRIPLET range = { fragment->addr, fragment->total, fragment->key };
	enum soft_fault fault = soft_check_key(conn, range, access);

	/* A consumer polls for a write with immediate data, so that causes no back-off. */
	if (!adapl_op_has(fragment->op, ADAPL_OP_TAKES_RECV))
		adapl_count_rdma(soft_worker(conn));
	return !fault || soft_refuse(conn, fault);
}

static bool open_region(struct soft_conn *conn, const struct soft_fragment *fragment,
			struct soft_sink *sink)
{
	sink->region = (DAT_LMR_TRIPLET){ fragment->addr, fragment->total, fragment->key };
	sink->at = (struct soft_cursor){ &sink->region, fragment->offset };
	/* If nothing is left to place, the key was checked by whoever placed it. */
	if (fragment->offset < fragment->total &&
	    !check_or_refuse(conn, fragment, DAT_MEM_PRIV_REMOTE_WRITE_FLAG))
		return false;
	if (!adapl_op_has(fragment->op, ADAPL_OP_TAKES_RECV) || !soft_is_last(fragment) ||
	    soft_find_recv(conn))
		return true;
	soft_release_key(conn);
	return false;
}

bool soft_open_sink(struct soft_conn *conn, const struct soft_fragment *fragment,
		    struct soft_sink *sink)
{
	const struct adapl_wr *recv;

	adapl_assert(soft_is_valid(fragment) && adapl_op_has(fragment->op, ADAPL_OP_HAS_PAYLOAD));
	if (adapl_op_has(fragment->op, ADAPL_OP_WRITES))
		return open_region(conn, fragment, sink);
	recv = soft_find_recv(conn);
	if (!recv)
		return false;
	if (fragment->total > recv->length)
		return refuse_recv(conn, DAT_DTO_ERR_LOCAL_LENGTH, SOFT_FAULT_TOO_LONG);
	if (fragment->total && !soft_segments_live(conn, recv, conn->recv_pd))
		return refuse_recv(conn, DAT_DTO_ERR_LOCAL_PROTECTION, SOFT_FAULT_RECV_FREED);
	sink->at = (struct soft_cursor){ recv->sge, fragment->offset };
	return true;
}

bool soft_deliver(struct soft_conn *conn, const struct soft_fragment *fragment, const void *data)
{
	unsigned int flags = fragment->solicited ? ADAPL_RECV_SOLICITED : 0;
	bool last = soft_is_last(fragment);
	uint64_t value = 0;
	struct soft_sink sink;

	if (!soft_open_sink(conn, fragment, &sink))
		return false;
	if (last && fragment->op == ADAPL_OP_SEND_INVALIDATE) {
		if (!soft_invalidate(conn, fragment->key))
			return soft_refuse(conn, SOFT_FAULT_INVALIDATE);
		flags |= ADAPL_RECV_INVALIDATED;
		value = fragment->key;
	} else if (fragment->op == ADAPL_OP_WRITE_IMMED) {
		flags |= ADAPL_RECV_IMMED;
		value = fragment->value;
	}
	soft_scatter(sink.at, data, fragment->length, last);
	soft_release_key(conn);
	if (last && adapl_op_has(fragment->op, ADAPL_OP_TAKES_RECV)) {
		conn->received++;
		adapl_received(conn->qp, DAT_DTO_SUCCESS, fragment->total, flags, value);
	}
	return true;
}

/* The receive's region was registered when the bytes landed, and need not be now. */
bool soft_deliver_placed(struct soft_conn *conn, uint32_t length, bool solicited)
{
	const struct adapl_wr *recv = conn->qp->rq.head;

	if (!recv || length > recv->length)
		return false;
	conn->received++;
	adapl_received(conn->qp, DAT_DTO_SUCCESS, length, solicited ? ADAPL_RECV_SOLICITED : 0, 0);
	return true;
}

/* What an atomic makes of `old`. A bit of `carry_mask` drops the carry out of that position. */
static uint64_t combine(const struct soft_fragment *atomic, uint64_t old)
{
	const uint64_t value = atomic->value, carry = atomic->carry_mask, keep = atomic->keep_mask;

	if (atomic->op == ADAPL_OP_FETCH_ADD)
		return ((old & ~carry) + (value & ~carry)) ^ ((old ^ value) & carry);
	if ((old ^ atomic->compare) & ~atomic->ignore_mask)
		return old;
	return (old & keep) | (value & ~keep);
}

bool soft_do_atomic(struct soft_conn *conn, const struct soft_fragment *fragment, uint64_t *old)
{
	_Atomic uint64_t *word = (_Atomic uint64_t *)soft_pointer(fragment->addr);

	if (fragment->total != sizeof(*old) || fragment->addr % sizeof(*old))
		return soft_refuse(conn, SOFT_FAULT_MISALIGNED);
	if (!check_or_refuse(conn, fragment, DAT_IB_MEM_PRIV_REMOTE_ATOMIC))
		return false;
	*old = atomic_load(word);
	while (!atomic_compare_exchange_weak(word, old, combine(fragment, *old)))
		;
	soft_release_key(conn);
	return true;
}

/* Sends what fits of a response, from where the last call stopped. */
static enum soft_step send_response(struct soft_conn *conn, const DAT_LMR_TRIPLET *source,
				    soft_response_sender *send)
{
	enum soft_step step = SOFT_BLOCKED;
	uint32_t length;

	for (unsigned int i = 0; i < MAX_PIECES; i++) {
		struct soft_cursor at = { source, conn->response_offset };

		if (!send(conn, at, source->segment_length - at.offset, &length))
			break;
		conn->response_offset += length;
		step = SOFT_MOVED;
		if (conn->response_offset == source->segment_length) {
			conn->response_offset = 0;
			return SOFT_FINISHED;
		}
	}
	return step;
}

static enum soft_step respond_to_atomic(struct soft_conn *conn,
					const struct soft_fragment *fragment,
					soft_response_sender *send)
{
	const DAT_LMR_TRIPLET result = { (uintptr_t)&conn->result, sizeof(conn->result), 0 };
	enum soft_step step;

	if (conn->response_offset)
		return SOFT_DECLINED;
	if (!conn->has_result && !soft_do_atomic(conn, fragment, &conn->result))
		return SOFT_BLOCKED;
	step = send_response(conn, &result, send);
	conn->has_result = step != SOFT_FINISHED;
	return step;
}

enum soft_step soft_respond(struct soft_conn *conn, const struct soft_fragment *fragment,
			    soft_response_sender *send)
{
	const DAT_LMR_TRIPLET source = { fragment->addr, fragment->total, fragment->key };
	enum soft_step step;

	if (adapl_op_has(fragment->op, ADAPL_OP_IS_ATOMIC))
		return respond_to_atomic(conn, fragment, send);
	if (conn->has_result || conn->response_offset > fragment->total)
		return SOFT_DECLINED;
	if (!check_or_refuse(conn, fragment, DAT_MEM_PRIV_REMOTE_READ_FLAG))
		return SOFT_BLOCKED;
	step = send_response(conn, &source, send);
	soft_release_key(conn);
	return step;
}
