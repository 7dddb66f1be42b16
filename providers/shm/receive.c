/* SPDX-License-Identifier: BSD-2-Clause */
/* What arrives in the two lanes: the peer's requests, and the responses to ours. */
#include <sys/param.h>

#include "providers/shm/ring.h"

enum {
	/* New credits are published when they double the peer's, or come to this many. */
	CREDIT_STEP = 16,
	/* How far ahead of a stream its slots are fetched. */
	READ_AHEAD = 4,
	/* What one connection gets before the others, and the consumer, have their turn. */
	BUDGET_SLOTS = SHM_REQUEST_SLOTS / 8,
	BUDGET_BYTES = 256 << 10,
};

void shm_protocol_error(struct shm_conn *conn)
{
	soft_break(&conn->soft, DAT_DTO_SUCCESS, "the peer broke the rules of the shared segment");
}

static void publish_credits(struct shm_conn *conn)
{
	uint32_t queued = conn->soft.qp->rq.count;

	atomic_store_explicit(&conn->own->credits, shm_credits(conn), memory_order_relaxed);
	conn->soft.conn.post_recv_threshold = queued + MIN(queued, CREDIT_STEP);
}

static void publish_taken(struct shm_conn *conn, enum shm_ring_id id)
{
	publish_credits(conn);
	/* Pairs with the acquire in shm_refresh(). */
	atomic_store_explicit(&conn->own->taken[id], conn->in[id].position, memory_order_release);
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

/* The counts that ride along in a slot. */
static inline void take_counts(struct shm_conn *conn, struct shm_head head)
{
	struct shm_writer *ring = &conn->out[SHM_REQUESTS];
	uint16_t gain = head.taken - (uint16_t)ring->taken;

	/* Counts wrap, so those of a slot that has lain for long could pass for recent ones. */
	if (adapl_unlikely(ring->position - conn->position_when_empty > INT16_MAX))
		return;
	if (gain <= ring->position - ring->taken)
		ring->taken += gain;
	if (shm_reached(head.credits, conn->remote_credits))
		conn->remote_credits = head.credits;
}

static struct shm_detail read_detail(const struct shm_slot *slot)
{
	struct shm_detail detail = slot->detail;

	/* As in read_head(). */
	atomic_signal_fence(memory_order_seq_cst);
	return detail;
}

/* Sends what fits of a response, from where the last call stopped. */
static enum shm_step respond(struct shm_conn *conn, const DAT_LMR_TRIPLET *source)
{
	struct shm_writer *ring = &conn->out[SHM_RESPONSES];
	enum shm_step step = SHM_BLOCKED;

	for (unsigned int i = 0; i < SHM_RESPONSE_SLOTS; i++) {
		struct soft_cursor at = { source, conn->response_offset };
		struct shm_head head = { .op = SHM_OP_RESPONSE };
		struct shm_slot *slot = shm_claim(conn, ring);

		if (!slot || !shm_copy_payload(conn, ring, slot, &head, at,
					       source->segment_length - at.offset))
			break;
		shm_publish(conn, ring, slot, head);
		shm_notify(conn);
		conn->response_offset += head.length;
		step = SHM_MOVED;
		if (conn->response_offset == source->segment_length) {
			conn->response_offset = 0;
			return SHM_FINISHED;
		}
	}
	return step;
}

/* The request stays at the head of its lane until its response is out, so nothing passes it. */
static enum shm_step serve(struct shm_conn *conn, const struct soft_fragment *fragment)
{
	DAT_LMR_TRIPLET source = { fragment->addr, fragment->total, fragment->key };
	enum shm_step step = SHM_BLOCKED;
	uint64_t old;

	if (fragment->op == ADAPL_OP_READ) {
		if (conn->response_offset > fragment->total)
			return SHM_DECLINED;
		if (soft_may_read(&conn->soft, fragment))
			step = respond(conn, &source);
	} else if (conn->response_offset) {
		return SHM_DECLINED;
	} else if (shm_claim(conn, &conn->out[SHM_RESPONSES]) &&
		   soft_do_atomic(&conn->soft, fragment, &old)) {
		step = respond(conn, &(DAT_LMR_TRIPLET){ (uintptr_t)&old, sizeof(old), 0 });
	}
	conn->responding = step != SHM_FINISHED;
	return step;
}

/* A trusted peer may have placed the bytes in between by itself. A stranger cannot have. */
static bool leaves_no_gap(const struct shm_conn *conn, const struct soft_fragment *next)
{
	const struct soft_fragment *latest = &conn->latest;

	return !next->offset ||
	       (next->offset == latest->offset + latest->length && next->op == latest->op &&
		next->total == latest->total && next->key == latest->key &&
		next->addr == latest->addr && conn->received == conn->latest_received);
}

/* SHM_DECLINED means that the slot makes no sense. */
static ADAPL_NOINLINE enum shm_step take_slowly(struct shm_conn *conn, const struct shm_slot *slot,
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

	if (head->op == SHM_OP_SHORT_SEND) {
		fragment.op = ADAPL_OP_SEND;
		fragment.total = head->length;
		fragment.offset = 0;
		data = head->length <= sizeof(slot->bytes) ? slot->bytes : NULL;
	} else if (head->op > ADAPL_OP_CMP_SWAP || head->op == ADAPL_OP_SEND_DATAGRAM ||
		   fragment.offset > fragment.total ||
		   fragment.length > fragment.total - fragment.offset) {
		return SHM_DECLINED;
	} else if (head->op >= ADAPL_OP_READ || head->flags & SHM_BY_REFERENCE) {
		/* Neither these nor anything behind them has completed at the peer. */
		if (conn->ending)
			return SHM_BLOCKED;
		if (head->op >= ADAPL_OP_READ)
			return serve(conn, &fragment);
		return shm_pull(conn, &fragment, detail.reference, detail.source);
	}
	/* A write that claims to be in place already has had its key checked by the peer alone. */
	if (!data || (!fragment.length && fragment.total && !conn->trusted))
		return SHM_DECLINED;
	if (!conn->trusted && !leaves_no_gap(conn, &fragment))
		return SHM_DECLINED;
	if (!soft_deliver(&conn->soft, &fragment, data))
		return SHM_BLOCKED;
	if (!conn->trusted) {
		conn->latest = fragment;
		conn->latest_received = conn->received;
	}
	conn->received += soft_is_last(&fragment) && fragment.op != ADAPL_OP_WRITE;
	return SHM_FINISHED;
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

ADAPL_INLINE bool take_quickly(struct shm_conn *conn, const struct shm_slot *slot,
			       const struct shm_head *head)
{
	const void *data = whole_send(conn, slot, head);

	if (adapl_unlikely(!data || !soft_deliver_fast(&conn->soft, data, head->length,
						       head->flags & SHM_SOLICITED)))
		return false;
	conn->received++;
	return true;
}

bool shm_take_first(struct shm_conn *conn, const struct shm_slot *slot)
{
	struct shm_writer *out = &conn->out[SHM_REQUESTS];
	struct shm_head head;

	/* An answer is likely, and its line takes longer to get here than it takes to write. */
	shm_prefetch_for_write(&out->slots[out->position % SHM_REQUEST_SLOTS]);
	head = read_head(slot);
	take_counts(conn, head);
	if (!take_quickly(conn, slot, &head)) {
		enum shm_step step = take_slowly(conn, slot, &head);

		if (step == SHM_DECLINED)
			shm_protocol_error(conn);
		if (step != SHM_FINISHED || !conn->up)
			return step == SHM_MOVED || !conn->up;
	}
	conn->in[SHM_REQUESTS].position++;
	publish_taken(conn, SHM_REQUESTS);
	return true;
}

/* A stream of small sends, with nothing in the loop that can wait until its end. */
static ADAPL_NOINLINE void take_small_sends(struct shm_conn *conn)
{
	struct shm_reader *ring = &conn->in[SHM_REQUESTS];
	const struct shm_slot *slots = ring->slots;
	uint32_t at = ring->position, end = at + BUDGET_SLOTS - 1;

	for (; at != end && shm_is_ready(&slots[at % SHM_REQUEST_SLOTS], at); at++) {
		const struct shm_slot *slot = &slots[at % SHM_REQUEST_SLOTS];
		struct shm_head head = read_head(slot);

		__builtin_prefetch(&slots[(at + READ_AHEAD) % SHM_REQUEST_SLOTS]);
		if (head.length >= SHM_PIECE / 4 || !take_quickly(conn, slot, &head))
			break;
	}
	if (at != ring->position)
		take_counts(conn, read_head(&slots[(at - 1) % SHM_REQUEST_SLOTS]));
	ring->position = at;
}

bool shm_take_requests(struct shm_conn *conn)
{
	struct shm_reader *ring = &conn->in[SHM_REQUESTS];
	enum shm_step step = SHM_FINISHED;
	uint32_t start = ring->position;
	const struct shm_slot *slot;
	uint64_t bytes = 0;

	conn->soft.starved = false;
	take_small_sends(conn);
	while (step == SHM_FINISHED && (slot = shm_peek(ring))) {
		struct shm_head head = read_head(slot);

		take_counts(conn, head);
		if (!take_quickly(conn, slot, &head)) {
			step = take_slowly(conn, slot, &head);
			if (step != SHM_FINISHED)
				break;
		}
		ring->position++;
		/* The writer can go on with the next piece, or complete the request, meanwhile. */
		if (head.length >= SHM_PIECE / 4)
			publish_taken(conn, SHM_REQUESTS);
		bytes += head.length;
		if (!conn->ending &&
		    (ring->position - start == BUDGET_SLOTS || bytes >= BUDGET_BYTES) &&
		    shm_peek(ring))
			step = SHM_MOVED;
		/* At the end all is taken, but not what a peer goes on adding. */
		if (ring->position - start == SHM_REQUEST_SLOTS)
			step = SHM_MOVED;
	}
	if (step == SHM_FINISHED)
		conn->position_when_empty = conn->out[SHM_REQUESTS].position;
	if (step == SHM_DECLINED)
		shm_protocol_error(conn);
	if (!conn->up)
		return true;
	if (ring->position != start)
		publish_taken(conn, SHM_REQUESTS);
	if (step == SHM_MOVED)
		shm_poll_again(conn);
	return ring->position != start || step == SHM_MOVED;
}

void shm_post_recv(struct soft_conn *soft)
{
	struct shm_conn *conn = shm_conn_of(&soft->conn);

	if (!conn->up)
		return;
	if (adapl_unlikely(soft->starved)) {
		shm_take_requests(conn);
		shm_update_stalled(conn);
	} else {
		publish_credits(conn);
	}
}

static bool take_response(struct shm_conn *conn, const struct shm_head *head, const void *data)
{
	struct adapl_wr *wr;

	if (data && head->op == SHM_OP_FETCHED)
		return conn->ending || shm_take_fetched(conn, data, head->length);
	wr = soft_oldest_read(&conn->soft);
	if (!wr && conn->soft.halted)
		return false;
	if (!wr || !data || head->op != SHM_OP_RESPONSE ||
	    head->length > wr->length - conn->answer_offset) {
		shm_protocol_error(conn);
		return false;
	}
	soft_place_response(&conn->soft, wr, conn->answer_offset, data, head->length);
	conn->answer_offset = *soft_state(wr) == SOFT_DONE ? 0 : conn->answer_offset + head->length;
	return true;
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
