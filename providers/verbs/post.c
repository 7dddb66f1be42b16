/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns the core's work requests into the device's. */
#include <assert.h>
#include <errno.h>
#include <stdlib.h>

#include "providers/verbs/verbs.h"

static_assert(sizeof(DAT_LMR_TRIPLET) == sizeof(struct ibv_sge) &&
		      offsetof(DAT_LMR_TRIPLET, virtual_address) ==
			      offsetof(struct ibv_sge, addr) &&
		      offsetof(DAT_LMR_TRIPLET, segment_length) ==
			      offsetof(struct ibv_sge, length) &&
		      offsetof(DAT_LMR_TRIPLET, lmr_context) == offsetof(struct ibv_sge, lkey),
	      "segments go to the device as they are");

/* Soft-iWARP refuses a receive that has no segment, and takes a stale one for such a read. */
static struct ibv_sge empty_segment;

static __attribute__((cold, noinline)) void refused(struct vrb_conn *conn, int err)
{
	/* Soft-iWARP's answer while its peer closes, which the connection manager reports. */
	if (err == ENOTCONN)
		return;
	vrb_failed(conn->dev, "post a work request", abs(err));
	vrb_break(conn);
}

/* Software devices ring their doorbell with write(). */
static inline int post_send(struct vrb_conn *conn, struct ibv_send_wr *send)
{
	int cancel = vrb_cancel_off();
	struct ibv_send_wr *bad;
	int err = ibv_post_send(conn->qp.ibv, send, &bad);

	vrb_cancel_restore(cancel);
	return err;
}

/* An empty write: it needs no key, the peer sees nothing of it, and it completes in its turn. */
int vrb_post_nothing(struct vrb_conn *conn, uint64_t wr_id, unsigned int flags)
{
	struct ibv_send_wr send = {
		.wr_id = wr_id,
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = flags | IBV_SEND_SIGNALED,
	};

	return post_send(conn, &send);
}

static inline void set_operation(struct ibv_send_wr *send, const struct adapl_wr *wr)
{
	switch (wr->op) {
	case ADAPL_OP_SEND:
		send->opcode = IBV_WR_SEND;
		return;
	case ADAPL_OP_SEND_INVALIDATE:
		send->opcode = IBV_WR_SEND_WITH_INV;
		send->invalidate_rkey = wr->rkey;
		return;
	case ADAPL_OP_SEND_DATAGRAM:
		send->opcode = IBV_WR_SEND;
		send->wr.ud.ah = vrb_ah(wr->ah)->ibv;
		send->wr.ud.remote_qpn = wr->ah->qpn;
		send->wr.ud.remote_qkey = RDMA_UDP_QKEY;
		return;
	case ADAPL_OP_FETCH_ADD:
		send->opcode = IBV_WR_ATOMIC_FETCH_AND_ADD;
		send->wr.atomic.remote_addr = wr->remote_addr;
		send->wr.atomic.compare_add = wr->value;
		send->wr.atomic.swap = 0;
		send->wr.atomic.rkey = wr->rkey;
		return;
	case ADAPL_OP_CMP_SWAP:
		send->opcode = IBV_WR_ATOMIC_CMP_AND_SWP;
		send->wr.atomic.remote_addr = wr->remote_addr;
		send->wr.atomic.compare_add = wr->compare;
		send->wr.atomic.swap = wr->value;
		send->wr.atomic.rkey = wr->rkey;
		return;
	case ADAPL_OP_WRITE_IMMED:
		send->opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
		send->imm_data = (uint32_t)wr->value;
		break;
	case ADAPL_OP_WRITE:
		send->opcode = IBV_WR_RDMA_WRITE;
		break;
	default:
		send->opcode = IBV_WR_RDMA_READ;
	}
	send->wr.rdma.remote_addr = wr->remote_addr;
	send->wr.rdma.rkey = wr->rkey;
}

static inline unsigned int send_flags(struct vrb_qp *qp, const struct adapl_wr *wr)
{
	unsigned int flags = 0;

	if ((wr->flags & ADAPL_WR_QUIET) && qp->quiet < qp->max_quiet) {
		qp->quiet++;
	} else {
		qp->quiet = 0;
		flags = IBV_SEND_SIGNALED;
	}
	if (wr->op < ADAPL_OP_READ && wr->length <= qp->max_inline)
		flags |= IBV_SEND_INLINE;
	if (adapl_unlikely(wr->flags & (ADAPL_WR_SOLICITED | ADAPL_WR_FENCE | ADAPL_WR_INLINE)))
		flags |= (wr->flags & ADAPL_WR_SOLICITED ? IBV_SEND_SOLICITED : 0) |
			 (wr->flags & ADAPL_WR_FENCE ? IBV_SEND_FENCE : 0) |
			 (wr->flags & ADAPL_WR_INLINE ? IBV_SEND_INLINE : 0);
	return flags;
}

/*
 * Soft-iWARP completes a send or a write ahead of an earlier read unless it is fenced. It refuses
 * to fence a read, but keeps reads in order anyway.
 */
static inline void adapt_to_siw(struct ibv_send_wr *send)
{
	if (send->opcode == IBV_WR_RDMA_READ)
		send->send_flags &= ~IBV_SEND_FENCE;
	else
		send->send_flags |= IBV_SEND_FENCE;
	if (!send->num_sge) {
		send->sg_list = &empty_segment;
		send->num_sge = 1;
	}
}

static inline int post_transfer(struct vrb_conn *conn, struct adapl_wr *wr)
{
	struct ibv_send_wr send;

	send.wr_id = (uintptr_t)wr;
	send.next = NULL;
	send.sg_list = (struct ibv_sge *)wr->sge;
	send.num_sge = wr->num_sge;
	send.send_flags = send_flags(&conn->qp, wr);
	set_operation(&send, wr);
	if (conn->dev->siw)
		adapt_to_siw(&send);
	return post_send(conn, &send);
}

static __attribute__((noinline)) int post_bind(struct vrb_conn *conn, struct adapl_wr *wr)
{
	int cancel = vrb_cancel_off();
	int err = vrb_post_bind(conn, wr);

	conn->qp.quiet = 0;
	vrb_cancel_restore(cancel);
	return err;
}

void vrb_post(struct adapl_conn *base, struct adapl_wr *wr)
{
	struct vrb_conn *conn = vrb_conn(base);
	int err = 0;

	if (adapl_unlikely(wr->op == ADAPL_OP_BIND))
		err = post_bind(conn, wr);
	else if (adapl_likely(!conn->qp.unposted))
		err = post_transfer(conn, wr);
	if (adapl_unlikely(err)) {
		conn->qp.unposted = wr;
		refused(conn, err);
	}
}

void vrb_signal(struct adapl_conn *base)
{
	struct vrb_conn *conn = vrb_conn(base);
	struct vrb_qp *qp = &conn->qp;
	int err;

	qp->mark_again = qp->quiet && qp->marked;
	if (!qp->quiet || qp->marked || qp->unposted || qp->sq_stopped)
		return;
	err = vrb_post_nothing(conn, VRB_ID_SIGNAL, 0);
	if (err) {
		refused(conn, err);
		return;
	}
	qp->marked = adapl_container_of(conn->queues->sq.tail, struct adapl_wr, next);
	qp->quiet = 0;
}

static inline struct ibv_recv_wr receive_of(const struct vrb_device *dev, struct adapl_wr *wr)
{
	struct ibv_recv_wr recv = {
		.wr_id = (uintptr_t)wr | VRB_ID_RECV_TAG,
		.sg_list = (struct ibv_sge *)wr->sge,
		.num_sge = wr->num_sge,
	};

	if (adapl_unlikely(!wr->num_sge) && dev->siw) {
		recv.sg_list = &empty_segment;
		recv.num_sge = 1;
	}
	return recv;
}

void vrb_post_recv(struct adapl_conn *base, struct adapl_wr *wr)
{
	struct vrb_conn *conn = vrb_conn(base);
	struct ibv_recv_wr *bad, recv = receive_of(conn->dev, wr);
	int err = ibv_post_recv(conn->qp.ibv, &recv, &bad);

	if (adapl_unlikely(err))
		refused(conn, err);
}

int vrb_post_srq(struct adapl_srq *base, struct adapl_wr *wr)
{
	struct ibv_recv_wr *bad, recv = receive_of(vrb_device(base->pd->dev), wr);

	/* Some drivers negate the error. */
	return abs(ibv_post_srq_recv(vrb_srq(base)->ibv, &recv, &bad));
}
