/* SPDX-License-Identifier: BSD-2-Clause */
/* Hands requests to the fabric, each once it has room and nothing holds the request back. */
#include "providers/ofi/fab.h"

enum {
	WAIT = -1
};

struct fab_op *fab_next_op(struct fab_conn *conn, struct fab_ring *ring, uint32_t spare)
{
	struct fab_op *op = fab_op_at(ring, ring->posted);

	if (fab_pending(ring) + spare >= ring->size)
		return NULL;
	*op = (struct fab_op){ .conn = conn, .is_receive = ring == &conn->rx };
	return op;
}

bool fab_started(struct fab_conn *conn, struct fab_ring *ring, ssize_t ret)
{
	if (adapl_likely(!ret)) {
		ring->posted++;
		return true;
	}
	if (ret != -FI_EAGAIN) {
		/* Most likely the peer has left, and its reason is on the way. */
		fab_log(conn->dev, DTO_ERROR, "cannot post: %s", fab_lib.strerror((int)-ret));
		conn->stopped = true;
	}
	fab_stir(conn);
	return false;
}

/* set_features() says on which fabrics these mean that the request has been delivered. */
static uint64_t completion_flags(const struct fab_conn *conn)
{
	return FI_COMPLETION | (conn->notes ? FI_DELIVERY_COMPLETE : FI_TRANSMIT_COMPLETE);
}

static bool start_send(struct fab_conn *conn, struct adapl_wr *wr, struct fab_segments *from)
{
	struct fab_op *op = fab_next_op(conn, &conn->tx, 1);
	struct fi_msg msg = { from->iov, from->desc, from->count, 0, op, 0 };
	uint64_t flags = completion_flags(conn) | (wr->flags & ADAPL_WR_INLINE ? FI_INJECT : 0);

	if (!op)
		return false;
	op->wr = wr;
	if (wr->op == ADAPL_OP_WRITE_IMMED) {
		msg.iov_count = 0;
		msg.data = wr->value;
		flags |= FI_REMOTE_CQ_DATA;
	}
	if (!fab_started(conn, &conn->tx, fi_sendmsg(conn->ep, &msg, flags)))
		return false;
	if (conn->notes)
		conn->notes->spent++;
	return true;
}

static struct fab_known_key *known_key(const struct fab_conn *conn, const struct adapl_wr *wr)
{
	return &conn->notes->known[wr->rkey % FAB_KNOWN_KEYS];
}

static bool start_rma(struct fab_conn *conn, struct adapl_wr *wr, struct fab_segments *local)
{
	struct fab_op *op = fab_next_op(conn, &conn->tx, 1);
	struct fi_rma_iov remote = { wr->remote_addr, wr->length, wr->rkey };
	struct fi_msg_rma msg = { local->iov, local->desc, local->count, 0, &remote, 1, op, 0 };
	uint64_t flags = completion_flags(conn);

	if (!op)
		return false;
	op->wr = wr;
	op->partial = conn->notes && wr->op == ADAPL_OP_WRITE_IMMED;
	if (!fab_has_mr_mode(conn->dev, FI_MR_VIRT_ADDR))
		remote.addr -= known_key(conn, wr)->grant.addr;
	if (wr->op == ADAPL_OP_READ) {
		if (!fab_started(conn, &conn->tx, fi_readmsg(conn->ep, &msg, FI_COMPLETION)))
			return false;
		conn->reads += wr->length != 0;
		return true;
	}
	if (conn->notes || wr->op == ADAPL_OP_WRITE_IMMED) {
		msg.data =
			conn->notes ? fab_note_data(conn, FAB_NOTE_WRITTEN, wr->length) : wr->value;
		flags |= FI_REMOTE_CQ_DATA;
	}
	return fab_started(conn, &conn->tx, fi_writemsg(conn->ep, &msg, flags));
}

/* Up to three operations: the announcement, the transfer, and a send that spends a receive. */
static bool start_noted_rma(struct fab_conn *conn, struct adapl_wr *wr, struct fab_segments *local)
{
	enum fab_note announcement = wr->op == ADAPL_OP_READ ? FAB_NOTE_READING : FAB_NOTE_WRITING;
	bool immediate = wr->op == ADAPL_OP_WRITE_IMMED;

	/* An empty transfer needs no key in DAT, but would in libfabric. */
	if (!wr->length && !immediate)
		return fab_note(conn, FAB_NOTE_NOTHING, 0, wr);
	if (conn->step == 0)
		conn->step += !wr->length || fab_note(conn, announcement, wr->rkey, NULL);
	if (conn->step == 1)
		conn->step += wr->length ? start_rma(conn, wr, local) :
					   fab_note(conn, FAB_NOTE_WRITTEN, 0, NULL);
	if (conn->step < 2 || !immediate)
		return conn->step == 2;
	return start_send(conn, wr, local);
}

static int check_receive(struct fab_conn *conn, const struct adapl_wr *wr)
{
	struct fab_notes *notes = conn->notes;

	if (notes->spent == notes->credits) {
		if (notes->peer.shares_receives && !notes->wanting)
			notes->wanting = fab_note(conn, FAB_NOTE_WANT, 0, NULL);
		return WAIT;
	}
	if (wr->op == ADAPL_OP_SEND && wr->length > notes->peer_sizes[notes->spent % FAB_MAX_RECVS])
		return DAT_DTO_ERR_REMOTE_RESPONDER;
	return DAT_DTO_SUCCESS;
}

static int check_key(struct fab_conn *conn, const struct adapl_wr *wr)
{
	const struct fab_known_key *known = known_key(conn, wr);
	uint64_t offset = wr->remote_addr - known->grant.addr;
	uint64_t right = wr->op == ADAPL_OP_READ ? DAT_MEM_PRIV_REMOTE_READ_FLAG :
						   DAT_MEM_PRIV_REMOTE_WRITE_FLAG;

	if (!known->valid || known->key != wr->rkey) {
		if (!conn->notes->asking) {
			conn->notes->asked_for = wr->rkey;
			conn->notes->asking = fab_note(conn, FAB_NOTE_ASK, wr->rkey, NULL);
		}
		return WAIT;
	}
	if (!(known->grant.rights & right) || offset > known->grant.length ||
	    wr->length > known->grant.length - offset)
		return DAT_DTO_ERR_REMOTE_ACCESS;
	return DAT_DTO_SUCCESS;
}

/* WAIT, or the status that the request is bound to have. */
static int check(struct fab_conn *conn, const struct adapl_wr *wr)
{
	uint32_t max_reads = MAX(conn->qp->reads_out, 1);
	int status = DAT_DTO_SUCCESS;

	if (conn->reads >= (wr->flags & ADAPL_WR_FENCE ? 1 :
			    wr->op == ADAPL_OP_READ    ? max_reads :
							 UINT32_MAX))
		return WAIT;
	if (!conn->notes || conn->step)
		return status;
	if (wr->op != ADAPL_OP_SEND && wr->length)
		status = check_key(conn, wr);
	if (!status && (wr->op == ADAPL_OP_SEND || wr->op == ADAPL_OP_WRITE_IMMED))
		status = check_receive(conn, wr);
	return status;
}

/* For what ends here, without the fabric. */
static bool finish(struct fab_conn *conn, struct adapl_wr *wr, DAT_DTO_COMPLETION_STATUS status)
{
	adapl_complete(conn->qp, wr, status);
	if (!status)
		return true;
	if (status == DAT_DTO_ERR_REMOTE_RESPONDER)
		conn->goodbye = FAB_BYE_TOO_LONG;
	fab_end(conn, ADAPL_END_BROKEN);
	return true;
}

/* Says whether the request is out of the way. */
static bool start(struct fab_conn *conn, struct adapl_wr *wr)
{
	bool oldest = wr == conn->qp->sq.head;
	struct fab_segments local;
	int status;

	if (wr->op == ADAPL_OP_BIND)
		return oldest &&
		       finish(conn, wr,
			      fab_bind(conn, wr) ? DAT_DTO_SUCCESS : DAT_RMR_OPERATION_FAILED);
	status = fab_gather(conn->dev, wr, &local) ? check(conn, wr) : DAT_DTO_ERR_LOCAL_PROTECTION;
	if (status)
		return status != WAIT && oldest && finish(conn, wr, status);
	if (wr->op == ADAPL_OP_SEND)
		return start_send(conn, wr, &local);
	return conn->notes ? start_noted_rma(conn, wr, &local) : start_rma(conn, wr, &local);
}

void fab_transmit(struct fab_conn *conn)
{
	if (conn->notes && !fab_send_notes(conn))
		return;
	while (conn->next_request && fab_running(conn)) {
		struct adapl_wr *next = conn->next_request->next;

		if (!start(conn, conn->next_request))
			return;
		conn->next_request = next;
		conn->step = 0;
	}
}

void fab_post(struct adapl_conn *base, struct adapl_wr *wr)
{
	struct fab_conn *conn = fab_conn(base);
	int cancel = adapl_cancel_off();

	if (wr->op == ADAPL_OP_BIND)
		fab_prepare_bind(wr);
	if (!conn->next_request) {
		conn->next_request = wr;
		fab_transmit(conn);
	}
	fab_settle_soon(conn->dev);
	adapl_cancel_restore(cancel);
}
