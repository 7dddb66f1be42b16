/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Requests on their way into the ring, and their completion. A write completes when its bytes are
 * in place. A send that has a credit completes at once, since the ring outlives its writer; one
 * without waits until the peer has a receive for it.
 */
#include <sys/param.h>

#include "providers/shm/ring.h"

enum {
	/* From this length on, a contiguous run is copied once by the two ends together. */
	MIN_REFERENCE = 96 << 10,
	/* Writes that are posted between two looks at how many the peer has taken. */
	REFRESH_STEP = 16,
	/* In a request's scratch words. */
	END = 1,    /* the position after its last slot */
	CREDIT = 2, /* the count of credits that completes it, if it is a copy */
};

static bool takes_receive(const struct adapl_wr *wr)
{
	return wr->op == ADAPL_OP_SEND || wr->op == ADAPL_OP_SEND_INVALIDATE ||
	       wr->op == ADAPL_OP_WRITE_IMMED;
}

static uint8_t slot_flags(const struct adapl_wr *wr)
{
	return wr->flags & ADAPL_WR_SOLICITED ? SHM_SOLICITED : 0;
}

/* The request being transmitted is all on its way. */
static void finish(struct shm_conn *conn, struct adapl_wr *wr, enum soft_state state)
{
	wr->scratch[END] = conn->out[SHM_REQUESTS].position;
	if (takes_receive(wr))
		wr->scratch[CREDIT] = ++conn->credits_used;
	if (conn->referenced)
		state = SOFT_SENT;
	conn->offset = 0;
	conn->referenced = false;
	soft_sent(&conn->soft, state);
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

/* Describes the next fragment by reference or loads it. The tail always travels in the ring. */
static bool put_payload(struct shm_conn *conn, struct shm_slot *slot, struct shm_head *head,
			const struct adapl_wr *wr)
{
	struct shm_writer *ring = &conn->out[SHM_REQUESTS];
	struct soft_cursor at = { wr->sge, conn->offset };
	uint32_t left = wr->length - conn->offset;

	if (left >= MIN_REFERENCE && conn->single_copy && !conn->remote->cannot_pull) {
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
	struct shm_head head = { .op = wr->op, .flags = slot_flags(wr) };
	struct shm_writer *ring = &conn->out[SHM_REQUESTS];
	struct shm_slot *slot = shm_claim(conn, ring);

	if (!slot || shm_remote_closed(conn))
		return false;
	if (is_short_send(wr)) {
		soft_gather(slot->bytes, (struct soft_cursor){ wr->sge, 0 }, wr->length);
		publish_short_send(conn, slot, wr->length, slot_flags(wr));
		finish(conn, wr, SOFT_COPIED);
		return true;
	}
	if (soft_has_response(wr))
		slot->detail.compare = wr->op == ADAPL_OP_READ ? 0 : wr->compare;
	else if (!put_payload(conn, slot, &head, wr))
		return false;
	/*
	 * What an operation does not use is left over from other work, and not the peer's to
	 * see.
	 */
	slot->detail.addr = wr->op >= ADAPL_OP_WRITE ? wr->remote_addr : 0;
	slot->detail.key = wr->op != ADAPL_OP_SEND ? wr->rkey : 0;
	slot->detail.value =
		wr->op >= ADAPL_OP_WRITE_IMMED && wr->op != ADAPL_OP_READ ? wr->value : 0;
	slot->detail.total = wr->length;
	slot->detail.offset = conn->offset;
	shm_publish(conn, ring, slot, head);
	if (head.flags & SHM_IN_BULK)
		shm_prepare_bulk(ring, head.length);
	conn->offset += head.length;
	if (soft_has_response(wr))
		finish(conn, wr, SOFT_AWAITING_RESPONSE);
	else if (conn->offset == wr->length)
		finish(conn, wr, wr->op < ADAPL_OP_WRITE ? SOFT_COPIED : SOFT_SENT);
	return true;
}

/* Returns whether it got anywhere. */
static bool transmit(struct shm_conn *conn, struct adapl_wr *wr)
{
	enum shm_step step = SHM_DECLINED;

	if (wr->op >= ADAPL_OP_WRITE && conn->peer && conn->offset < wr->length)
		step = shm_try_direct(conn, wr);
	if (step == SHM_FINISHED && wr->op != ADAPL_OP_WRITE_IMMED) {
		finish(conn, wr, SOFT_DONE);
		return true;
	}
	if (step == SHM_MOVED)
		return true;
	if (step == SHM_BLOCKED || !put_fragment(conn, wr))
		return false;
	shm_notify(conn);
	return true;
}

static bool awaits_peer(struct adapl_wr *wr)
{
	return *soft_state(wr) == SOFT_COPIED || *soft_state(wr) == SOFT_SENT;
}

static bool is_taken(const struct shm_conn *conn, const struct adapl_wr *wr)
{
	return shm_reached(conn->out[SHM_REQUESTS].taken, wr->scratch[END]);
}

/* The looks at `closed` follow the slot's publication, and pair with close_segment(). */
static bool is_finished(const struct shm_conn *conn, struct adapl_wr *wr)
{
	if (!awaits_peer(wr))
		return *soft_state(wr) == SOFT_DONE;
	if (is_taken(conn, wr))
		return true;
	/* A credit promises nothing once the peer has gone. */
	return *soft_state(wr) == SOFT_COPIED && !conn->hung_up &&
	       shm_reached(conn->remote_credits, wr->scratch[CREDIT]) && !shm_remote_closed(conn);
}

/* Without `refresh` it leaves the peer's cache line alone, and goes by what it has been told. */
static bool retire(struct shm_conn *conn, bool refresh)
{
	struct adapl_qp *qp = conn->soft.qp;
	struct adapl_wr *wr = qp->sq.head, *last = NULL;

	for (; wr; last = wr, wr = wr->next) {
		if (refresh && awaits_peer(wr) && !is_finished(conn, wr)) {
			shm_refresh(conn, &conn->out[SHM_REQUESTS]);
			refresh = false;
		}
		if (!is_finished(conn, wr))
			break;
	}
	if (last) {
		conn->retired_end = last->scratch[END];
		adapl_complete(qp, last, DAT_DTO_SUCCESS);
	}
	if (!wr || *soft_state(wr) < SOFT_FAILED)
		return last;
	soft_retire_failed(&conn->soft);
	return true;
}

/* Transmits until it is blocked or the turn is spent, and returns how much of that now is. */
static uint64_t transmit_some(struct shm_conn *conn, uint64_t spent)
{
	struct adapl_wr *wr;

	while (spent < SHM_BUDGET && conn->up && (wr = soft_next_request(&conn->soft))) {
		uint32_t start = conn->offset;

		if (!transmit(conn, wr))
			break;
		spent += sizeof(struct shm_slot) +
			 (conn->soft.next == wr ? conn->offset : wr->length) - start;
	}
	return spent;
}

static void restart_timeout(struct shm_conn *conn)
{
	conn->waiting_since = 0;
	if (!adapl_list_linked(&conn->waiting_node) && conn->up && conn->soft.qp->sq.head)
		adapl_list_add(&shm_dev(conn)->waiting, &conn->waiting_node);
}

static bool advance(struct shm_conn *conn, bool refresh)
{
	bool worked = conn->soft.reads && shm_take_responses(conn), retired;
	uint64_t spent = 0;

	if (conn->up && conn->referring)
		worked |= shm_serve_rendezvous(conn);
	/* A bind starts only when everything before it has completed. */
	do {
		spent = transmit_some(conn, spent);
		retired = conn->up && retire(conn, refresh);
		worked |= retired;
	} while (retired && conn->soft.next && spent < SHM_BUDGET);
	if (spent >= SHM_BUDGET && conn->soft.next)
		shm_poll_again(conn);
	if (worked || spent)
		restart_timeout(conn);
	return worked || spent;
}

bool shm_advance(struct shm_conn *conn)
{
	return advance(conn, true);
}

void shm_post(struct soft_conn *soft, struct adapl_wr *wr)
{
	struct shm_conn *conn = shm_conn_of(&soft->conn);
	bool signaled = !(wr->flags & ADAPL_WR_UNSIGNALED);

	soft_enqueue(soft, wr);
	/* A stream that has run out of credits is worth its own path. */
	if (is_short_send(wr) && soft->next == wr && !soft->halted && !soft->reads &&
	    put_fragment(conn, wr)) {
		shm_notify(conn);
		retire(conn, true);
		restart_timeout(conn);
	} else {
		/* The peer cannot have taken a write that is only now being published. */
		advance(conn, wr->op != ADAPL_OP_WRITE || soft->qp->sq.count % REFRESH_STEP == 0);
	}
	shm_update_stalled(conn);
	if (signaled && shm_dev(conn)->sleeper != ADAPL_WAKE_NOBODY)
		shm_check_targets(shm_dev(conn));
}

static inline bool can_send_at_once(const struct shm_conn *conn)
{
	return shm_reached(conn->remote_credits, conn->credits_used + 1) &&
	       !shm_is_full(&conn->out[SHM_REQUESTS]);
}

/* Whether the peer took the last request before it closed, or closed for a fault in that one. */
static ADAPL_COLD bool last_was_seen(struct shm_conn *conn)
{
	struct shm_writer *ring = &conn->out[SHM_REQUESTS];

	shm_refresh(conn, ring);
	return ring->position - ring->taken <= (conn->remote->remote_status != DAT_DTO_SUCCESS);
}

/* If the peer has closed without it, the ordinary post sends nothing more, and is flushed. */
static inline bool sent_at_once(struct shm_conn *conn)
{
	conn->credits_used++;
	conn->retired_end = conn->out[SHM_REQUESTS].position;
	shm_notify(conn);
	return adapl_likely(!shm_remote_closed(conn)) || last_was_seen(conn);
}

static inline bool send_short(struct shm_conn *conn, const DAT_LMR_TRIPLET *local)
{
	struct shm_slot *slot = shm_next_slot(&conn->out[SHM_REQUESTS]);
	uint32_t length = local->segment_length;

	soft_copy_short((char *)slot->bytes, soft_pointer(local->virtual_address), length);
	publish_short_send(conn, slot, length, 0);
	return sent_at_once(conn);
}

static ADAPL_NOINLINE bool send_piece(struct shm_conn *conn, const DAT_LMR_TRIPLET *local)
{
	struct shm_writer *ring = &conn->out[SHM_REQUESTS];
	uint32_t length = local->segment_length;
	struct shm_slot *slot;
	char *bulk;

	if (length > SHM_PIECE)
		return false;
	if (!can_send_at_once(conn))
		shm_refresh(conn, ring);
	if (!can_send_at_once(conn))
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
	return sent_at_once(conn);
}

/* A send that has a credit, and fits one piece. */
bool shm_inject_send(struct adapl_conn *base, const DAT_LMR_TRIPLET *local)
{
	struct shm_conn *conn = shm_conn_of(base);

	if (adapl_likely(local->segment_length <= SHM_SHORT && can_send_at_once(conn)))
		return send_short(conn, local);
	return send_piece(conn, local);
}

/* The peer has stopped at a request of ours. It gets the status, unless it has completed. */
static void take_blame(struct shm_conn *conn, DAT_DTO_COMPLETION_STATUS status)
{
	uint32_t taken = conn->out[SHM_REQUESTS].taken;
	struct adapl_wr *wr = conn->soft.qp->sq.head;

	if (!shm_reached(taken, conn->retired_end))
		return;
	while (wr && *soft_state(wr) != SOFT_QUEUED && shm_reached(taken, wr->scratch[END]))
		wr = wr->next;
	if (wr && *soft_state(wr) < SOFT_FAILED)
		soft_fail(&conn->soft, wr, status);
}

void shm_settle_requests(struct shm_conn *conn)
{
	uint32_t remote_status =
		shm_remote_closed(conn) ? conn->remote->remote_status : DAT_DTO_SUCCESS;

	if (conn->soft.failed)
		return;
	shm_take_responses(conn);
	if (!conn->up)
		return;
	shm_refresh(conn, &conn->out[SHM_REQUESTS]);
	if (remote_status == DAT_DTO_ERR_REMOTE_ACCESS ||
	    remote_status == DAT_DTO_ERR_REMOTE_RESPONDER ||
	    remote_status == DAT_DTO_ERR_LOCAL_PROTECTION)
		take_blame(conn, remote_status);
	retire(conn, true);
}
