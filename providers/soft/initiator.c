/* SPDX-License-Identifier: BSD-2-Clause */
/* The initiator: requests start in posting order and complete in it. */
#include "providers/soft/engine.h"

void soft_post(struct adapl_conn *base, struct adapl_wr *wr)
{
	struct soft_conn *conn = soft_conn_of(base);

	wr->scratch[SOFT_STATE] = SOFT_QUEUED;
	if (adapl_unlikely(wr->op == ADAPL_OP_BIND))
		wr->rkey = soft_next_key(wr->bind.mw);
	if (!conn->next)
		conn->next = wr;
	conn->ops->post(conn, wr);
}

/*
 * A fence waits for all earlier reads and atomics. A read or an atomic waits while the ORD is full.
 */
static bool must_wait(const struct soft_conn *conn, const struct adapl_wr *wr)
{
	return conn->reads &&
	       (wr->flags & ADAPL_WR_FENCE ||
		(conn->reads >= conn->ord && adapl_op_has(wr->op, ADAPL_OP_HAS_RESPONSE)));
}

struct adapl_wr *soft_next_request(struct soft_conn *conn)
{
	struct adapl_wr *wr;

	while ((wr = conn->next) && !conn->halted && !must_wait(conn, wr)) {
		if (wr->op != ADAPL_OP_BIND) {
			if (soft_segments_live(conn, wr, conn->self.pd))
				return wr;
			soft_fail(conn, wr, DAT_DTO_ERR_LOCAL_PROTECTION);
		} else if (wr != conn->qp->sq.head) {
			/*
			 * A bind that has taken effect must not be flushed with earlier requests.
			 */
			break;
		} else if (soft_bind(conn, wr)) {
			conn->next = wr->next;
			adapl_complete(conn->qp, wr, DAT_DTO_SUCCESS);
		} else {
			soft_fail(conn, wr, DAT_RMR_OPERATION_FAILED);
		}
	}
	return NULL;
}

struct adapl_wr *soft_oldest_read(struct soft_conn *conn)
{
	struct adapl_wr *wr = conn->reads ? conn->qp->sq.head : NULL;

	while (wr && soft_state(wr) != SOFT_AWAITING_RESPONSE)
		wr = soft_state(wr) < SOFT_FAILED ? wr->next : NULL;
	if (!wr || soft_segments_live(conn, wr, conn->self.pd))
		return wr;
	soft_fail(conn, wr, DAT_DTO_ERR_LOCAL_PROTECTION);
	return NULL;
}

enum soft_step soft_take_response(struct soft_conn *conn, const void *data, uint32_t length)
{
	struct adapl_wr *wr = soft_oldest_read(conn);
	uint32_t offset = conn->read_offset;
	bool last;

	if (!wr && conn->halted)
		return SOFT_BLOCKED;
	if (!wr || length > wr->length - offset)
		return SOFT_DECLINED;
	last = offset + length == wr->length;
	soft_scatter((struct soft_cursor){ wr->sge, offset }, data, length, last);
	conn->read_offset = last ? 0 : offset + length;
	if (last) {
		wr->scratch[SOFT_STATE] = SOFT_DONE;
		conn->reads--;
	}
	return SOFT_FINISHED;
}

void soft_remote_fault(struct soft_conn *conn, uint32_t fault)
{
	DAT_DTO_COMPLETION_STATUS status = soft_fault_status(fault);
	uint32_t delivered = conn->ops->tx->sequence(conn).delivered;
	struct adapl_wr *wr = conn->qp->sq.head;

	/* A send that had a credit has completed already. */
	if (!status || !soft_reached(delivered, conn->retired))
		return;
	while (wr && soft_state(wr) != SOFT_QUEUED &&
	       soft_reached(delivered, wr->scratch[SOFT_END]))
		wr = wr->next;
	if (wr && soft_state(wr) < SOFT_FAILED)
		soft_fail(conn, wr, status);
}

void soft_remote_error(struct soft_conn *conn, struct adapl_wr *wr,
		       DAT_DTO_COMPLETION_STATUS status)
{
	conn->next = NULL;
	conn->failed = true;
	adapl_complete(conn->qp, wr, status);
}

static const char *cause_of(DAT_DTO_COMPLETION_STATUS status)
{
	switch (status) {
	case DAT_DTO_ERR_LOCAL_PROTECTION:
		return "a request's memory was freed before it had completed";
	case DAT_DTO_ERR_REMOTE_ACCESS:
		return "the peer's key does not allow a request's range or access";
	case DAT_DTO_ERR_REMOTE_RESPONDER:
		return "the peer's receive could not take a message";
	case DAT_RMR_OPERATION_FAILED:
		return "an RMR was freed before it was bound";
	default:
		return "a request failed";
	}
}

void soft_retire_failed(struct soft_conn *conn)
{
	struct adapl_wr *wr = conn->qp->sq.head;
	DAT_DTO_COMPLETION_STATUS status = soft_state(wr) - SOFT_FAILED;

	soft_remote_error(conn, wr, status);
	soft_break(conn, cause_of(status));
}
