/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The initiator: requests start in posting order, and complete in that order once they are
 * delivered. An unsignaled request completes the same way, and the core drops its event. The loop
 * is inline, so that a link which passes a constant table gets direct calls.
 */
#ifndef SOFT_INITIATOR_H
#define SOFT_INITIATOR_H

#include <anydapl/soft/conn.h>

enum {
	/* About the most bytes that one call transmits, so that the lock is soon released. */
	SOFT_BUDGET = 4 << 20,
	/* What each fragment counts against that, besides its payload. */
	SOFT_FRAGMENT_COST = 64,
	/* Bytes that a link may send beyond its credits, which the target has to buffer. */
	SOFT_UNCREDITED_BYTES = 128 << 10,
};

/* A request's scratch words. */
enum {
	SOFT_STATE,
	SOFT_END,    /* the sequence number after its last fragment */
	SOFT_CREDIT, /* the credit that completes it if it is SOFT_COPIED, and else the link's */
};

enum soft_state {
	SOFT_QUEUED,
	SOFT_COPIED, /* a send that cannot be lost, but may have no credit yet */
	SOFT_SENT,   /* the peer has yet to acknowledge it */
	SOFT_AWAITING_RESPONSE,
	SOFT_DONE,
	SOFT_FAILED, /* plus its status */
};

/* Sequence numbers, which count a connection's requests in a unit of the link's choice. */
struct soft_sequence {
	uint32_t sent, delivered;
};

struct soft_tx_ops {
	/*
	 * Transmits some of `wr` from `offset`, and calls soft_sent() after the last. False: none.
	 */
	bool (*send)(struct soft_conn *conn, struct adapl_wr *wr);
	struct soft_sequence (*sequence)(const struct soft_conn *conn);
	/* The rest are optional. */
	/* Optional step after each run of `send`, even an empty one: sends the batch. */
	void (*flush)(struct soft_conn *conn);
	/* Fetches a later sequence number and credits, where that is costly. */
	void (*refresh)(struct soft_conn *conn);
	/* Needed for SOFT_COPIED: whether the peer will take all that has been sent. */
	bool (*is_open)(const struct soft_conn *conn);
};

static inline enum soft_state soft_state(const struct adapl_wr *wr)
{
	return wr->scratch[SOFT_STATE];
}

static inline bool soft_is_delivered(struct soft_sequence sequence, uint32_t end)
{
	return sequence.sent - end >= sequence.sent - sequence.delivered;
}

/* Whether the peer has a receive for each message so far, and for `more`. */
static inline bool soft_has_credits(const struct soft_conn *conn, uint32_t more)
{
	return soft_reached(conn->remote_credits, conn->credits_used + more);
}

/* Records the peer's count of credits, unless a later one has arrived already. */
static inline void soft_take_credits(struct soft_conn *conn, uint32_t credits)
{
	if (soft_reached(credits, conn->remote_credits))
		conn->remote_credits = credits;
}

/* The link has sent all of the request that it was given, up to the sequence number `end`. */
static inline void soft_sent(struct soft_conn *conn, enum soft_state state, uint32_t end)
{
	struct adapl_wr *wr = conn->next;

	adapl_assert(soft_state(wr) == SOFT_QUEUED);
	wr->scratch[SOFT_STATE] = state;
	wr->scratch[SOFT_END] = end;
	conn->credits_used += adapl_op_has(wr->op, ADAPL_OP_TAKES_RECV);
	if (state == SOFT_COPIED)
		wr->scratch[SOFT_CREDIT] = conn->credits_used;
	conn->reads += state == SOFT_AWAITING_RESPONSE;
	conn->offset = 0;
	conn->next = wr->next;
}

/* The same for a send that had a credit, and that completes within `inject_send`. */
static inline void soft_injected(struct soft_conn *conn, uint32_t end)
{
	conn->credits_used++;
	conn->retired = end;
}

/* `wr` will complete with `status` after the requests before it, and break the connection. */
static inline void soft_fail(struct soft_conn *conn, struct adapl_wr *wr,
			     DAT_DTO_COMPLETION_STATUS status)
{
	wr->scratch[SOFT_STATE] = SOFT_FAILED + status;
	conn->halted = true;
}

/* The peer has stopped with `fault` at the first request that is not delivered. */
ADAPL_API void soft_remote_fault(struct soft_conn *conn, uint32_t fault);
/* The peer has refused `wr`, and taken all before it. The link goes on to break the connection. */
ADAPL_API void soft_remote_error(struct soft_conn *conn, struct adapl_wr *wr,
				 DAT_DTO_COMPLETION_STATUS status);

/* The oldest request that awaits a response, if any; NULL too if it has just failed. */
ADAPL_API struct adapl_wr *soft_oldest_read(struct soft_conn *conn);
/*
 * Places the next bytes of the oldest response. The last ones include all of its tail.
 * SOFT_BLOCKED: a request has failed. SOFT_DECLINED: no request asked for them.
 */
ADAPL_API enum soft_step soft_take_response(struct soft_conn *conn, const void *data,
					    uint32_t length);

/* The steps of soft_advance(). */

/* Returns the request to transmit or continue, or NULL. Fences, the ORD and binds act here. */
ADAPL_API struct adapl_wr *soft_next_request(struct soft_conn *conn);
/* Completes the oldest request, which has failed. */
ADAPL_API void soft_retire_failed(struct soft_conn *conn);

static inline bool soft_awaits_ack(const struct adapl_wr *wr)
{
	return soft_state(wr) == SOFT_COPIED || soft_state(wr) == SOFT_SENT;
}

/* Success means delivered: the bytes are placed, or the send has a receive and cannot be lost. */
ADAPL_INLINE bool soft_is_complete(const struct soft_conn *conn, const struct soft_tx_ops *tx,
				   const struct adapl_wr *wr)
{
	if (!soft_awaits_ack(wr))
		return soft_state(wr) == SOFT_DONE;
	if (soft_is_delivered(tx->sequence(conn), wr->scratch[SOFT_END]))
		return true;
	/* A credit does not guarantee delivery once the peer has closed. */
	return tx->is_open && soft_state(wr) == SOFT_COPIED && !conn->peer_closed &&
	       soft_reached(conn->remote_credits, wr->scratch[SOFT_CREDIT]) && tx->is_open(conn);
}

/* Completes the finished requests, and returns whether there were any. May end the connection. */
ADAPL_INLINE bool soft_retire(struct soft_conn *conn, const struct soft_tx_ops *tx, bool refresh)
{
	struct adapl_wr *wr = conn->qp->sq.head, *last = NULL;

	for (; wr; last = wr, wr = wr->next) {
		if (tx->refresh && refresh && soft_awaits_ack(wr) &&
		    !soft_is_complete(conn, tx, wr)) {
			tx->refresh(conn);
			refresh = false;
		}
		if (!soft_is_complete(conn, tx, wr))
			break;
	}
	if (last) {
		conn->retired = last->scratch[SOFT_END];
		adapl_complete(conn->qp, last, DAT_DTO_SUCCESS);
	}
	if (!wr || soft_state(wr) < SOFT_FAILED)
		return last;
	soft_retire_failed(conn);
	return true;
}

/* Returns how much of the budget is spent now. */
ADAPL_INLINE uint64_t soft_transmit(struct soft_conn *conn, const struct soft_tx_ops *tx,
				    uint64_t spent)
{
	struct adapl_wr *wr;

	while (spent < SOFT_BUDGET && conn->next && (wr = soft_next_request(conn))) {
		uint32_t start = conn->offset;

		if (!tx->send(conn, wr))
			break;
		spent +=
			SOFT_FRAGMENT_COST + (conn->next == wr ? conn->offset : wr->length) - start;
	}
	if (tx->flush)
		tx->flush(conn);
	return spent;
}

/*
 * Transmits and completes what it can. SOFT_BLOCKED: there was nothing. SOFT_MOVED: the budget is
 * spent, and the link has to call again.
 */
ADAPL_INLINE enum soft_step soft_advance(struct soft_conn *conn, const struct soft_tx_ops *tx,
					 bool refresh)
{
	bool worked = false, retired;
	uint64_t spent = 0;

	adapl_assert(adapl_worker_is_locked(soft_worker(conn)));
	/* A bind starts only when everything before it has completed. */
	do {
		spent = soft_transmit(conn, tx, spent);
		retired = conn->up && soft_retire(conn, tx, refresh);
		worked |= retired;
	} while (retired && conn->next && spent < SOFT_BUDGET);
	if (spent >= SOFT_BUDGET && conn->next)
		return SOFT_MOVED;
	return worked || spent ? SOFT_FINISHED : SOFT_BLOCKED;
}

#endif
