/* SPDX-License-Identifier: BSD-2-Clause */
/* The initiator: requests start in posting order and complete in it. */
#include "providers/soft/place.h"
#include "providers/soft/request.h"

struct adapl_wr *soft_next_request(struct soft_conn *conn)
{
	struct adapl_wr *wr;

	while ((wr = conn->next) && !conn->halted) {
		if (wr->flags & ADAPL_WR_FENCE && conn->reads)
			break;
		if (wr->op != ADAPL_OP_BIND) {
			if (soft_segments_live(conn->dev, wr, conn->self.pd))
				return wr;
			soft_fail(conn, wr, DAT_DTO_ERR_LOCAL_PROTECTION);
		} else if (wr != conn->qp->sq.head) {
			/* A bind that has taken effect must not be flushed with what precedes it.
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

	while (wr && *soft_state(wr) != SOFT_AWAITING_RESPONSE)
		wr = *soft_state(wr) < SOFT_FAILED ? wr->next : NULL;
	if (!wr || soft_segments_live(conn->dev, wr, conn->self.pd))
		return wr;
	soft_fail(conn, wr, DAT_DTO_ERR_LOCAL_PROTECTION);
	return NULL;
}

void soft_place_response(struct soft_conn *conn, struct adapl_wr *wr, uint32_t offset,
			 const void *data, uint32_t length)
{
	bool last = offset + length == wr->length;

	soft_scatter((struct soft_cursor){ wr->sge, offset }, data, length, last);
	if (last) {
		*soft_state(wr) = SOFT_DONE;
		conn->reads--;
	}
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
	DAT_DTO_COMPLETION_STATUS status = *soft_state(wr) - SOFT_FAILED;

	conn->next = NULL;
	conn->failed = true;
	adapl_complete(conn->qp, wr, status);
	soft_break(conn, DAT_DTO_SUCCESS, cause_of(status));
}
