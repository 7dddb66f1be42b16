/* SPDX-License-Identifier: BSD-2-Clause */
/* The initiator: requests start in posting order and complete in it. */
#ifndef SOFT_REQUEST_H
#define SOFT_REQUEST_H

#include "providers/soft/soft.h"

/* In scratch[0]; the other words are the link's. */
enum soft_state {
	SOFT_QUEUED,
	SOFT_COPIED,		/* a send that cannot be lost, but that may have no receive yet */
	SOFT_SENT,		/* the peer has yet to acknowledge it */
	SOFT_AWAITING_RESPONSE, /* it awaits its response */
	SOFT_DONE,
	SOFT_FAILED, /* plus its status */
};

static inline uint32_t *soft_state(struct adapl_wr *wr)
{
	return &wr->scratch[0];
}

static inline bool soft_has_response(const struct adapl_wr *wr)
{
	return wr->op >= ADAPL_OP_READ && wr->op <= ADAPL_OP_CMP_SWAP;
}

static inline void soft_enqueue(struct soft_conn *conn, struct adapl_wr *wr)
{
	*soft_state(wr) = SOFT_QUEUED;
	if (adapl_unlikely(wr->op == ADAPL_OP_BIND))
		wr->rkey = soft_next_key(wr->bind.mw);
	if (!conn->next)
		conn->next = wr;
}

/* `wr` will complete with `status` in its turn, and that will break the connection. */
static inline void soft_fail(struct soft_conn *conn, struct adapl_wr *wr,
			     DAT_DTO_COMPLETION_STATUS status)
{
	*soft_state(wr) = SOFT_FAILED + status;
	conn->halted = true;
}

/* The link has sent all of the request that soft_next_request() gave it. */
static inline void soft_sent(struct soft_conn *conn, enum soft_state state)
{
	*soft_state(conn->next) = state;
	conn->reads += state == SOFT_AWAITING_RESPONSE;
	conn->next = conn->next->next;
}

/* The request to transmit, or to go on with, if one may. Binds happen here. */
struct adapl_wr *soft_next_request(struct soft_conn *conn);
/* The oldest request that awaits a response, if any; NULL too if it has just failed. */
struct adapl_wr *soft_oldest_read(struct soft_conn *conn);
/* Places part of its response, which the link has checked to lie within it. */
void soft_place_response(struct soft_conn *conn, struct adapl_wr *wr, uint32_t offset,
			 const void *data, uint32_t length);
/* Completes the oldest request, which has failed. */
void soft_retire_failed(struct soft_conn *conn);

#endif
