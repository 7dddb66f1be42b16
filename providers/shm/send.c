/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Requests on their way into the ring. The ring outlives its writer, so a send that has been copied
 * there cannot be lost, and completes as soon as it has a credit.
 */
#include <sys/param.h>

#include "providers/shm/ring.h"

enum {
	/* From this length on, a contiguous run is copied once by the two ends together. */
	MIN_REFERENCE = 48 << 10,
	/* Writes that are posted between two reads of the peer's position. */
	REFRESH_STEP = 16,
};

/* The request being transmitted has been published in full. */
static void finish(struct shm_conn *conn, enum soft_state state)
{
	soft_sent(&conn->soft, conn->referenced ? SOFT_SENT : state,
		  conn->out[SHM_REQUESTS].position);
	conn->referenced = false;
}

static inline void publish_short_send(struct shm_conn *conn, struct shm_slot *slot, uint32_t length,
				      uint8_t flags)
{
	shm_publish(conn, &conn->out[SHM_REQUESTS], slot,
		    (struct shm_head){ .length = length, .op = SHM_OP_SHORT_SEND, .flags = flags });
}

static bool is_short_send(const struct adapl_wr *wr)
{
	return wr->op == ADAPL_OP_SEND && wr->length <= SHM_SHORT;
}

static bool is_short_write(const struct adapl_wr *wr)
{
	return wr->op == ADAPL_OP_WRITE && wr->num_sge == 1 && wr->length <= SHM_SHORT_WRITE;
}

static inline void put_short_write(struct shm_conn *conn, struct shm_slot *slot,
				   const struct adapl_wr *wr)
{
	slot->write.addr = wr->remote_addr;
	slot->write.key = wr->rkey;
	soft_copy_short((char *)slot->write.bytes, soft_pointer(wr->sge->virtual_address),
			wr->length);
	shm_publish(conn, &conn->out[SHM_REQUESTS], slot,
		    (struct shm_head){ .length = wr->length, .op = SHM_OP_SHORT_WRITE });
	finish(conn, SOFT_SENT);
}

/*
 * An adapter reads a write's source at once, and MVAPICH2 can reuse it before the completion. So a
 * write that fits the ring is copied, rather than left until the target runs.
 */
static bool may_refer(const struct shm_conn *conn, const struct adapl_wr *wr)
{
	return conn->single_copy && !conn->remote->cannot_pull &&
	       (wr->op != ADAPL_OP_WRITE || wr->length >= SHM_BULK_SIZE);
}

/* Describes the next fragment by reference or loads it. The tail always travels in the ring. */
static bool put_payload(struct shm_conn *conn, struct shm_slot *slot, struct shm_head *head,
			const struct adapl_wr *wr)
{
	struct shm_writer *ring = &conn->out[SHM_REQUESTS];
	struct soft_cursor at = { wr->sge, conn->soft.offset };
	uint32_t left = wr->length - conn->soft.offset;

	if (left >= MIN_REFERENCE && may_refer(conn, wr)) {
		DAT_LMR_TRIPLET run = soft_span(&at);

		if (run.segment_length >= MIN_REFERENCE) {
			head->length = MIN(run.segment_length, left - SOFT_TAIL);
			head->flags |= SHM_BY_REFERENCE;
			slot->detail.reference = run.virtual_address;
			slot->detail.source = run.lmr_context;
			if (!conn->referenced)
				shm_count(&conn->referred, wr->length);
			conn->referenced = true;
			conn->referring = true;
			conn->references_end = ring->position + 1;
			shm_poll_set_add(conn);
			return true;
		}
	}
	return shm_copy_payload(conn, ring, slot, head, at, left);
}

/* Returns false if the ring is full, or the peer has closed. */
static bool put_fragment(struct shm_conn *conn, struct adapl_wr *wr)
{
	struct shm_head head = { .op = wr->op, .flags = shm_slot_flags(wr) };
	struct shm_writer *ring = &conn->out[SHM_REQUESTS];
	struct shm_slot *slot = shm_claim(conn, ring);

	if (!slot || shm_remote_closed(conn))
		return false;
	if (is_short_send(wr)) {
		soft_gather(slot->bytes, (struct soft_cursor){ wr->sge, 0 }, wr->length);
		publish_short_send(conn, slot, wr->length, shm_slot_flags(wr));
		finish(conn, SOFT_COPIED);
		return true;
	}
	if (is_short_write(wr)) {
		put_short_write(conn, slot, wr);
		return true;
	}
	if (adapl_op_has(wr->op, ADAPL_OP_HAS_RESPONSE))
		slot->detail.compare = adapl_op_has(wr->op, ADAPL_OP_IS_ATOMIC) ? wr->compare : 0;
	else if (!put_payload(conn, slot, &head, wr))
		return false;
	/* Unused fields of `wr` hold stale data, which must not reach the peer. */
	slot->detail.addr = adapl_op_has(wr->op, ADAPL_OP_IS_RDMA) ? wr->remote_addr : 0;
	slot->detail.key = adapl_op_has(wr->op, ADAPL_OP_HAS_KEY) ? wr->rkey : 0;
	slot->detail.value = adapl_op_has(wr->op, ADAPL_OP_HAS_VALUE) ? wr->value : 0;
	slot->detail.total = wr->length;
	slot->detail.offset = conn->soft.offset;
	shm_publish(conn, ring, slot, head);
	if (head.flags & SHM_IN_BULK)
		shm_prepare_bulk(ring, head.length);
	conn->soft.offset += head.length;
	if (adapl_op_has(wr->op, ADAPL_OP_HAS_RESPONSE))
		finish(conn, SOFT_AWAITING_RESPONSE);
	else if (conn->soft.offset == wr->length)
		finish(conn, adapl_op_has(wr->op, ADAPL_OP_SENDS) ? SOFT_COPIED : SOFT_SENT);
	return true;
}

static inline bool prefers_placing(const struct shm_conn *conn)
{
	return atomic_load_explicit(&conn->remote->doorbell, memory_order_relaxed) != SHM_POLLED &&
	       conn->peer && shm_target_defers(conn);
}

static inline bool transmit(struct soft_conn *soft, struct adapl_wr *wr)
{
	struct shm_conn *conn = shm_conn_of(soft);
	enum soft_step step = SOFT_DECLINED;

	if (wr->op == ADAPL_OP_SEND && !soft->offset && prefers_placing(conn) &&
	    shm_place_send(conn, wr)) {
		finish(conn, SOFT_COPIED);
		return true;
	}
	if (adapl_op_has(wr->op, ADAPL_OP_IS_RDMA) && conn->peer && conn->soft.offset < wr->length)
		step = shm_try_direct(conn, wr);
	if (step == SOFT_FINISHED && !adapl_op_has(wr->op, ADAPL_OP_TAKES_RECV)) {
		finish(conn, SOFT_DONE);
		return true;
	}
	if (step == SOFT_MOVED)
		return true;
	if (step == SOFT_BLOCKED || !put_fragment(conn, wr))
		return false;
	shm_notify(conn);
	return true;
}

static inline struct soft_sequence sequence(const struct soft_conn *soft)
{
	const struct shm_writer *ring = &shm_conn_of(soft)->out[SHM_REQUESTS];

	return (struct soft_sequence){ ring->position, ring->taken };
}

static inline void refresh_requests(struct soft_conn *soft)
{
	shm_refresh(shm_conn_of(soft), &shm_conn_of(soft)->out[SHM_REQUESTS]);
}

/* This load follows the slot's publication, and pairs with stop() in conn.c. */
static inline bool is_open(const struct soft_conn *soft)
{
	return !shm_remote_closed(shm_conn_of(soft));
}

const struct soft_tx_ops shm_tx = {
	.send = transmit,
	.sequence = sequence,
	.refresh = refresh_requests,
	.is_open = is_open,
};

static void restart_timeout(struct shm_conn *conn)
{
	conn->waiting_since = 0;
	if (!adapl_list_linked(&conn->waiting_node) && conn->soft.up && conn->soft.qp->sq.head)
		adapl_list_add(&shm_set(conn)->waiting, &conn->waiting_node);
}

/*
 * Without `refresh` it leaves the peer's cache line alone, and uses the counts that slots brought.
 */
static bool advance(struct shm_conn *conn, bool refresh)
{
	bool worked = conn->soft.reads && shm_take_responses(conn);
	enum soft_step step;

	if (conn->soft.up && conn->referring)
		worked |= shm_serve_rendezvous(conn);
	step = soft_advance(&conn->soft, &shm_tx, refresh);
	if (step == SOFT_MOVED)
		shm_poll_again(conn);
	if (!worked && step == SOFT_BLOCKED)
		return false;
	restart_timeout(conn);
	return true;
}

bool shm_advance(struct shm_conn *conn)
{
	return advance(conn, true);
}

/* Whether `wr` is short and can go straight into a slot, with nothing to hold it back. */
static inline bool takes_fast_path(const struct shm_conn *conn, const struct adapl_wr *wr)
{
	if (conn->soft.next != wr || conn->soft.halted || conn->soft.reads)
		return false;
	if (is_short_send(wr))
		return !prefers_placing(conn);
	return is_short_write(wr) && conn->peer && shm_target_polls(conn);
}

void shm_post(struct soft_conn *soft, struct adapl_wr *wr)
{
	struct shm_conn *conn = shm_conn_of(soft);
	bool signaled = !(wr->flags & ADAPL_WR_UNSIGNALED);
	/* The peer cannot have taken a write that is only now being published. */
	bool refresh = wr->op != ADAPL_OP_WRITE || soft->qp->sq.count % REFRESH_STEP == 0;

	if (takes_fast_path(conn, wr) && put_fragment(conn, wr)) {
		shm_notify(conn);
		soft_retire(soft, &shm_tx, refresh);
		restart_timeout(conn);
	} else {
		advance(conn, refresh);
	}
	if (conn->soft.up && shm_has_unpolled(conn))
		shm_take_requests(conn);
	shm_update_stalled(conn);
	if (signaled && !shm_expects_poll(shm_set(conn)))
		shm_check_after_post(conn);
}

static inline bool can_inject(const struct shm_conn *conn)
{
	return soft_has_credits(&conn->soft, 1) && !shm_is_full(&conn->out[SHM_REQUESTS]);
}

/* Whether the peer took the last request before it closed, or closed for a fault in that one. */
static ADAPL_COLD bool last_was_taken(struct shm_conn *conn)
{
	struct shm_writer *ring = &conn->out[SHM_REQUESTS];

	shm_refresh(conn, ring);
	return ring->position - ring->taken <= (conn->remote->fault != SOFT_FAULT_NONE);
}

/* If the peer closed without taking the send, the ordinary post sends nothing, and is flushed. */
static inline bool finish_inject(struct shm_conn *conn)
{
	soft_injected(&conn->soft, conn->out[SHM_REQUESTS].position);
	shm_notify(conn);
	return adapl_likely(!shm_remote_closed(conn)) || last_was_taken(conn);
}

static inline bool send_short(struct shm_conn *conn, const DAT_LMR_TRIPLET *local)
{
	struct shm_slot *slot = shm_next_slot(&conn->out[SHM_REQUESTS]);
	uint32_t length = local->segment_length;

	soft_copy_short((char *)slot->bytes, soft_pointer(local->virtual_address), length);
	publish_short_send(conn, slot, length, 0);
	return finish_inject(conn);
}

static ADAPL_NOINLINE bool send_piece(struct shm_conn *conn, const DAT_LMR_TRIPLET *local)
{
	struct shm_writer *ring = &conn->out[SHM_REQUESTS];
	uint32_t length = local->segment_length;
	struct shm_slot *slot;
	char *bulk;

	if (length > SHM_PIECE || prefers_placing(conn))
		return false;
	if (!can_inject(conn))
		shm_refresh(conn, ring);
	if (!can_inject(conn))
		return false;
	if (length <= SHM_SHORT)
		return send_short(conn, local);
	slot = shm_next_slot(ring);
	bulk = shm_claim_bulk(conn, ring, length);
	if (!bulk)
		return false;
	shm_copy_run(ring, bulk, soft_pointer(local->virtual_address), length);
	slot->detail = (struct shm_detail){ .total = length, .source = bulk - ring->bulk };
	shm_publish(
		conn, ring, slot,
		(struct shm_head){ .length = length, .op = ADAPL_OP_SEND, .flags = SHM_IN_BULK });
	shm_prepare_bulk(ring, length);
	return finish_inject(conn);
}

/* A send that has a credit, and fits one piece. */
bool shm_inject_send(struct adapl_conn *base, const DAT_LMR_TRIPLET *local)
{
	struct shm_conn *conn = shm_conn_of(soft_conn_of(base));

	if (adapl_likely(local->segment_length <= SHM_SHORT && can_inject(conn) &&
			 !prefers_placing(conn)))
		return send_short(conn, local);
	return send_piece(conn, local);
}
