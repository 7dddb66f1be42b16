/* SPDX-License-Identifier: BSD-2-Clause */
/* What arrives in the two rings: the peer's requests, and the responses to ours. */
#include <sys/param.h>

#include "providers/shm/ring.h"

enum {
	/* New credits are published when they double the peer's, or come to this many. */
	CREDIT_STEP = 16,
	/* How far ahead of a stream its slots are fetched. */
	READ_AHEAD = 4,
	/* The budget of one poll of one connection, besides SHM_BUDGET_SLOTS. */
	BUDGET_BYTES = 256 << 10,
};

void shm_protocol_error(struct shm_conn *conn)
{
	soft_break(&conn->soft, "the peer violated the shared-memory protocol");
}

static void publish_credits(struct shm_conn *conn)
{
	uint32_t queued = conn->soft.qp->rq.count;

	atomic_store_explicit(&conn->local->credits, soft_credits(&conn->soft),
			      memory_order_relaxed);
	conn->soft.base.post_recv_threshold = queued + MIN(queued, CREDIT_STEP);
	if (adapl_unlikely(conn->publishes))
		shm_publish_recvs(conn);
}

static void publish_taken(struct shm_conn *conn, enum shm_ring_id id)
{
	publish_credits(conn);
	/* Pairs with the acquire in shm_refresh(). */
	atomic_store_explicit(&conn->local->taken[id], conn->in[id].position, memory_order_release);
	if (adapl_likely(!shm_remote_armed(conn)))
		return;
	/* Pairs with the fence in shm_update_stalled(). */
	atomic_thread_fence(memory_order_seq_cst);
	if (atomic_load_explicit(&conn->remote->stalled, memory_order_relaxed))
		shm_ring_doorbell(conn);
}

static inline struct shm_head read_head(const struct shm_slot *slot)
{
	struct shm_head head = slot->head;

	/* Keeps the compiler from reading the slot again in place of the copy. */
	atomic_signal_fence(memory_order_seq_cst);
	return head;
}

/* Takes the position and credits that are piggybacked on a slot. */
static inline void take_counts(struct shm_conn *conn, struct shm_head head)
{
	struct shm_writer *ring = &conn->out[SHM_REQUESTS];
	uint16_t gain = head.taken - (uint16_t)ring->taken;

	/* Counts wrap, so those in an old slot could look recent. */
	if (adapl_unlikely(ring->position - conn->position_when_empty > INT16_MAX))
		return;
	if (gain <= ring->position - ring->taken)
		ring->taken += gain;
	soft_take_credits(&conn->soft, head.credits);
}

static struct shm_detail read_detail(const struct shm_slot *slot)
{
	struct shm_detail detail = slot->detail;

	/* As in read_head(). */
	atomic_signal_fence(memory_order_seq_cst);
	return detail;
}

static inline DAT_RMR_TRIPLET read_range(const struct shm_slot *slot, uint32_t length)
{
	DAT_RMR_TRIPLET range = { slot->write.addr, length, slot->write.key };

	/* As in read_head(). */
	atomic_signal_fence(memory_order_seq_cst);
	return range;
}

/* A piece of a response. */
static bool send_response(struct soft_conn *soft, struct soft_cursor from, uint32_t left,
			  uint32_t *length)
{
	struct shm_conn *conn = shm_conn_of(soft);
	struct shm_writer *ring = &conn->out[SHM_RESPONSES];
	struct shm_head head = { .op = SHM_OP_RESPONSE };
	struct shm_slot *slot = shm_claim(conn, ring);

	if (!slot || !shm_copy_payload(conn, ring, slot, &head, from, left))
		return false;
	shm_publish(conn, ring, slot, head);
	shm_notify(conn);
	*length = head.length;
	return true;
}

/* The request stays at the head of its ring until its response is out, so nothing passes it. */
static enum soft_step respond(struct shm_conn *conn, const struct soft_fragment *fragment)
{
	enum soft_step step = soft_respond(&conn->soft, fragment, send_response);

	conn->responding = step != SOFT_FINISHED;
	return step;
}

/* SOFT_DECLINED means that the slot is malformed. */
static ADAPL_NOINLINE enum soft_step take_slowly(struct shm_conn *conn, const struct shm_slot *slot,
						 const struct shm_head *head)
{
	const struct shm_detail detail = read_detail(slot);
	struct soft_fragment fragment = {
		.op = head->op,
		.solicited = head->flags & SHM_SOLICITED,
		.total = detail.total,
		.offset = detail.offset,
		.length = head->length,
		.key = detail.key,
		.addr = detail.addr,
		.value = detail.value,
		.compare = detail.compare,
	};
	const void *data = shm_payload(&conn->in[SHM_REQUESTS], head, &detail);

	if (head->op == SHM_OP_PLACED_SEND)
		return shm_take_placed(conn, *head) ? SOFT_FINISHED : SOFT_DECLINED;
	if (head->op == SHM_OP_SHORT_SEND) {
		fragment.op = ADAPL_OP_SEND;
		fragment.total = head->length;
		fragment.offset = 0;
		data = head->length <= sizeof(slot->bytes) ? slot->bytes : NULL;
	} else if (head->op == SHM_OP_SHORT_WRITE) {
		DAT_RMR_TRIPLET range = read_range(slot, head->length);

		fragment = (struct soft_fragment){ .op = ADAPL_OP_WRITE,
						   .total = head->length,
						   .length = head->length,
						   .key = range.rmr_context,
						   .addr = range.virtual_address };
		data = head->length <= SHM_SHORT_WRITE ? slot->write.bytes : NULL;
	} else if (!soft_is_valid(&fragment)) {
		return SOFT_DECLINED;
	} else if (adapl_op_has(fragment.op, ADAPL_OP_HAS_RESPONSE) ||
		   head->flags & SHM_BY_REFERENCE) {
		/* Neither these nor anything behind them has completed at the peer. */
		if (conn->soft.ending)
			return SOFT_BLOCKED;
		if (adapl_op_has(fragment.op, ADAPL_OP_HAS_RESPONSE))
			return respond(conn, &fragment);
		return shm_pull(conn, &fragment, detail.reference, detail.source);
	}
	/* A write that claims to be in place already has had its key checked by the peer alone. */
	if (!data || (!fragment.length && fragment.total && !conn->trusted))
		return SOFT_DECLINED;
	/* Only a trusted peer may have placed the bytes in between by itself. */
	if (!conn->trusted && (!soft_follows(&conn->latest, &fragment) ||
			       (fragment.offset && conn->soft.received != conn->latest_received)))
		return SOFT_DECLINED;
	if (!soft_deliver(&conn->soft, &fragment, data))
		return SOFT_BLOCKED;
	if (!conn->trusted) {
		conn->latest = fragment;
		conn->latest_received = conn->soft.received;
	}

	return SOFT_FINISHED;
}

/* The payload of a plain send that is all in this slot or its piece, else NULL. */
ADAPL_INLINE const void *whole_send(const struct shm_conn *conn, const struct shm_slot *slot,
				    const struct shm_head *head)
{
	struct shm_detail detail;

	if (adapl_likely(head->op == SHM_OP_SHORT_SEND))
		return head->length <= SHM_SHORT ? slot->bytes : NULL;
	if (head->op != ADAPL_OP_SEND || (head->flags & ~SHM_SOLICITED) != SHM_IN_BULK)
		return NULL;
	detail = read_detail(slot);
	if (detail.offset || detail.total != head->length)
		return NULL;
	return shm_bulk_payload(&conn->in[SHM_REQUESTS], detail.source, head->length);
}

ADAPL_INLINE bool take_fast(struct shm_conn *conn, const struct shm_slot *slot,
			    const struct shm_head *head)
{
	const void *data = whole_send(conn, slot, head);

	if (adapl_likely(data))
		return soft_deliver_fast(&conn->soft, data, head->length,
					 head->flags & SHM_SOLICITED);
	return head->op == SHM_OP_SHORT_WRITE && head->length <= SHM_SHORT_WRITE &&
	       soft_write_fast(&conn->soft, read_range(slot, head->length), slot->write.bytes);
}

static void expect_payload(struct shm_conn *conn, uint32_t source, uint32_t length)
{
	uint32_t next = (source + roundup(length, 64)) % SHM_BULK_SIZE;

	conn->next_payload = length < SHM_LONG ? conn->in[SHM_REQUESTS].bulk + next : NULL;
}

bool shm_take_first(struct shm_conn *conn, const struct shm_slot *slot)
{
	struct shm_writer *out = &conn->out[SHM_REQUESTS];
	struct shm_head head;

	/* A reply is likely, and fetching its slot takes longer than writing it. */
	shm_prefetch_for_write(&out->slots[out->position % SHM_REQUEST_SLOTS]);
	head = read_head(slot);
	take_counts(conn, head);
	if (head.flags & SHM_IN_BULK)
		expect_payload(conn, slot->detail.source, head.length);
	if (!take_fast(conn, slot, &head)) {
		enum soft_step step = take_slowly(conn, slot, &head);

		if (step == SOFT_DECLINED)
			shm_protocol_error(conn);
		if (step != SOFT_FINISHED || !conn->soft.up)
			return step == SOFT_MOVED || !conn->soft.up;
	}
	conn->in[SHM_REQUESTS].position++;
	publish_taken(conn, SHM_REQUESTS);
	return true;
}

/* The fast path for a stream of small sends. Counts are taken once, after the loop. */
static ADAPL_NOINLINE void take_small_sends(struct shm_conn *conn)
{
	struct shm_reader *ring = &conn->in[SHM_REQUESTS];
	const struct shm_slot *slots = ring->slots;
	uint32_t at = ring->position, end = at + SHM_BUDGET_SLOTS - 1;

	for (; at != end && shm_is_ready(&slots[at % SHM_REQUEST_SLOTS], at); at++) {
		const struct shm_slot *slot = &slots[at % SHM_REQUEST_SLOTS];
		struct shm_head head = read_head(slot);

		__builtin_prefetch(&slots[(at + READ_AHEAD) % SHM_REQUEST_SLOTS]);
		if (head.length >= SHM_PIECE / 4 || !take_fast(conn, slot, &head))
			break;
	}
	if (at != ring->position)
		take_counts(conn, read_head(&slots[(at - 1) % SHM_REQUEST_SLOTS]));
	ring->position = at;
}

bool shm_take_requests(struct shm_conn *conn)
{
	struct shm_reader *ring = &conn->in[SHM_REQUESTS];
	enum soft_step step = SOFT_FINISHED;
	uint32_t start = ring->position;
	const struct shm_slot *slot;
	uint64_t bytes = 0;

	conn->soft.starved = false;
	take_small_sends(conn);
	while (step == SOFT_FINISHED && (slot = shm_peek(ring))) {
		struct shm_head head = read_head(slot);

		take_counts(conn, head);
		if (!take_fast(conn, slot, &head)) {
			step = take_slowly(conn, slot, &head);
			if (step != SOFT_FINISHED)
				break;
		}
		ring->position++;
		/* The writer can go on with the next piece, or complete the request, meanwhile. */
		if (head.length >= SHM_PIECE / 4)
			publish_taken(conn, SHM_REQUESTS);
		bytes += head.length;
		if (!conn->soft.ending &&
		    (ring->position - start == SHM_BUDGET_SLOTS || bytes >= BUDGET_BYTES) &&
		    shm_peek(ring))
			step = SOFT_MOVED;
		/* When draining, stop after one full ring, even if the peer keeps adding. */
		if (ring->position - start == SHM_REQUEST_SLOTS)
			step = SOFT_MOVED;
	}
	if (step == SOFT_FINISHED)
		conn->position_when_empty = conn->out[SHM_REQUESTS].position;
	if (step == SOFT_DECLINED)
		shm_protocol_error(conn);
	if (!conn->soft.up)
		return true;
	if (ring->position != start)
		publish_taken(conn, SHM_REQUESTS);
	if (step == SOFT_MOVED)
		shm_poll_again(conn);
	return ring->position != start || step == SOFT_MOVED;
}

void shm_post_recv(struct soft_conn *soft)
{
	struct shm_conn *conn = shm_conn_of(soft);

	if (adapl_unlikely(soft->starved)) {
		shm_take_requests(conn);
		shm_update_stalled(conn);
	} else {
		publish_credits(conn);
	}
}

static bool take_response(struct shm_conn *conn, const struct shm_head *head, const void *data)
{
	enum soft_step step = SOFT_DECLINED;

	if (data && head->op == SHM_OP_FETCHED)
		return conn->soft.ending || shm_take_fetched(conn, data, head->length);
	if (data && head->op == SHM_OP_RESPONSE)
		step = soft_take_response(&conn->soft, data, head->length);
	if (step == SOFT_DECLINED)
		shm_protocol_error(conn);
	return step == SOFT_FINISHED;
}

bool shm_take_responses(struct shm_conn *conn)
{
	struct shm_reader *ring = &conn->in[SHM_RESPONSES];
	uint32_t start = ring->position;
	const struct shm_slot *slot;

	while (!conn->soft.broken && (slot = shm_peek(ring))) {
		struct shm_head head = slot->head;
		struct shm_detail detail = read_detail(slot);

		if (!take_response(conn, &head, shm_payload(ring, &head, &detail)))
			break;
		ring->position++;
		publish_taken(conn, SHM_RESPONSES);
		if (ring->position - start == SHM_RESPONSE_SLOTS) {
			shm_poll_again(conn);
			break;
		}
	}
	return ring->position != start;
}
