/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns the core's work requests into the device's. */
#include <assert.h>
#include <stdlib.h>

#include "providers/verbs/verbs.h"

static_assert(sizeof(DAT_LMR_TRIPLET) == sizeof(struct ibv_sge) &&
		      offsetof(DAT_LMR_TRIPLET, virtual_address) ==
			      offsetof(struct ibv_sge, addr) &&
		      offsetof(DAT_LMR_TRIPLET, segment_length) ==
			      offsetof(struct ibv_sge, length) &&
		      offsetof(DAT_LMR_TRIPLET, lmr_context) == offsetof(struct ibv_sge, lkey),
	      "segments go to the device as they are");

enum {
	PLAIN_OPS = 1 << ADAPL_OP_SEND | 1 << ADAPL_OP_WRITE | 1 << ADAPL_OP_READ
};

/* Soft-iWARP refuses a receive that has no segment, and takes a stale one for such a read. */
static struct ibv_sge empty_segment;

static __attribute__((cold, noinline)) void refused(struct vrb_conn *conn, int err)
{
	vrb_failed(conn->dev, "post a work request", abs(err));
	vrb_break(conn);
}

/* Software devices ring their doorbell with write(). */
static inline int post_send(struct vrb_conn *conn, struct ibv_send_wr *send)
{
	struct ibv_send_wr *bad;
	int cancel, err;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	err = ibv_post_send(conn->qp.ibv, send, &bad);
	pthread_setcancelstate(cancel, NULL);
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

static const uint8_t opcodes[] = {
	[ADAPL_OP_SEND] = IBV_WR_SEND,
	[ADAPL_OP_SEND_INVALIDATE] = IBV_WR_SEND_WITH_INV,
	[ADAPL_OP_SEND_DATAGRAM] = IBV_WR_SEND,
	[ADAPL_OP_WRITE] = IBV_WR_RDMA_WRITE,
	[ADAPL_OP_WRITE_IMMED] = IBV_WR_RDMA_WRITE_WITH_IMM,
	[ADAPL_OP_READ] = IBV_WR_RDMA_READ,
	[ADAPL_OP_FETCH_ADD] = IBV_WR_ATOMIC_FETCH_AND_ADD,
	[ADAPL_OP_CMP_SWAP] = IBV_WR_ATOMIC_CMP_AND_SWP,
};

/* All that a plain send, write or read needs. A send ignores the remote address. */
static inline void describe(struct vrb_qp *qp, const struct adapl_wr *wr, struct ibv_send_wr *send)
{
	unsigned int flags = IBV_SEND_SIGNALED;

	if (wr->op < ADAPL_OP_READ && wr->length <= qp->max_inline)
		flags |= IBV_SEND_INLINE;
	if ((wr->flags & ADAPL_WR_QUIET) && qp->quiet < qp->max_quiet) {
		qp->quiet++;
		flags &= ~IBV_SEND_SIGNALED;
	} else {
		qp->quiet = 0;
	}
	send->wr_id = (uintptr_t)wr;
	send->next = NULL;
	send->sg_list = (struct ibv_sge *)wr->sge;
	send->num_sge = wr->num_sge;
	send->opcode = opcodes[wr->op];
	send->send_flags = flags;
	send->wr.rdma.remote_addr = wr->remote_addr;
	send->wr.rdma.rkey = wr->rkey;
}

static void add_operands(const struct vrb_device *dev, const struct adapl_wr *wr,
			 struct ibv_send_wr *send)
{
	switch (wr->op) {
	case ADAPL_OP_SEND_INVALIDATE:
		send->invalidate_rkey = wr->rkey;
		break;
	case ADAPL_OP_SEND_DATAGRAM:
		send->wr.ud.ah = vrb_ah(wr->ah)->ibv;
		send->wr.ud.remote_qpn = wr->ah->qpn;
		send->wr.ud.remote_qkey = dev->cm->qkey;
		break;
	case ADAPL_OP_WRITE_IMMED:
		send->imm_data = (uint32_t)wr->value;
		break;
	case ADAPL_OP_FETCH_ADD:
	case ADAPL_OP_CMP_SWAP:
		send->wr.atomic.compare_add = wr->op == ADAPL_OP_CMP_SWAP ? wr->compare : wr->value;
		send->wr.atomic.swap = wr->op == ADAPL_OP_CMP_SWAP ? wr->value : 0;
		send->wr.atomic.rkey = wr->rkey;
		break;
	default:
		break;
	}
}

static int post_to_siw(struct vrb_conn *conn, struct adapl_wr *wr, struct ibv_send_wr *send)
{
	int cancel = adapl_cancel_off();
	bool sigpipe = vrb_sigpipe_off(conn->dev);
	struct ibv_send_wr *bad;
	int err;

	wr->scratch[VRB_SIW_STATUS] = VRB_SIW_PENDING;
	/* It refuses to fence a read, but keeps reads in order anyway. */
	if (send->opcode == IBV_WR_RDMA_READ)
		send->send_flags &= ~IBV_SEND_FENCE;
	if (!send->num_sge) {
		send->sg_list = &empty_segment;
		send->num_sge = 1;
	}
	err = ibv_post_send(conn->qp.ibv, send, &bad);
	vrb_sigpipe_restore(sigpipe);
	adapl_cancel_restore(cancel);
	/* The request is queued but the doorbell failed: the connection's end is on its way. */
	return err == -1 ? 0 : err;
}

/*
 * A request behind a fence cannot be inline, since the reads that it waits for may be what fills
 * its buffer. That holds until the queue has been empty.
 */
static void track_fence(struct vrb_conn *conn, const struct adapl_wr *wr)
{
	struct vrb_qp *qp = &conn->qp;

	qp->fenced = conn->queues->sq.head != wr && (qp->fenced || wr->flags & ADAPL_WR_FENCE);
	qp->plain_ops = qp->fenced || qp->unposted || !conn->dev->plain_posts ? 0 : PLAIN_OPS;
}

static int post_transfer(struct vrb_conn *conn, struct adapl_wr *wr)
{
	struct ibv_send_wr send;

	describe(&conn->qp, wr, &send);
	add_operands(conn->dev, wr, &send);
	/* DAT allows these two on any request; verbs only where they mean something. */
	if (wr->flags & ADAPL_WR_SOLICITED && wr->op < ADAPL_OP_READ && wr->op != ADAPL_OP_WRITE)
		send.send_flags |= IBV_SEND_SOLICITED;
	if (wr->flags & ADAPL_WR_FENCE && !conn->datagram)
		send.send_flags |= IBV_SEND_FENCE;
	if (conn->qp.fenced)
		send.send_flags &= ~IBV_SEND_INLINE;
	if (wr->flags & ADAPL_WR_INLINE)
		send.send_flags |= IBV_SEND_INLINE;
	return conn->dev->siw ? post_to_siw(conn, wr, &send) : post_send(conn, &send);
}

static __attribute__((cold, noinline)) void request_refused(struct vrb_conn *conn,
							    struct adapl_wr *wr, int err)
{
	conn->qp.unposted = wr;
	conn->qp.plain_ops = 0;
	refused(conn, err);
}

static __attribute__((noinline)) void post_any(struct vrb_conn *conn, struct adapl_wr *wr)
{
	int err = 0;

	track_fence(conn, wr);
	if (wr->op == ADAPL_OP_BIND) {
		int cancel = adapl_cancel_off();

		err = vrb_post_bind(conn, wr);
		conn->qp.quiet = 0;
		adapl_cancel_restore(cancel);
	} else if (!conn->qp.unposted) {
		err = post_transfer(conn, wr);
	}
	if (err)
		request_refused(conn, wr, err);
}

/*
 * Soft-RoCE has queued the request and dropped its own lock, but may not have rung its doorbell.
 * It rings even for a request that it refuses, which unlike any other needs no slot.
 */
static void post_cancelled(void *arg)
{
	struct ibv_sge too_long = { .length = INT32_MAX };
	struct ibv_send_wr *bad, refused_send = {
		.sg_list = &too_long,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_INLINE,
	};
	struct vrb_conn *conn = arg;

	ibv_post_send(conn->qp.ibv, &refused_send, &bad);
	adapl_post_cancelled(conn->dev->base.ia);
}

void vrb_post(struct adapl_conn *base, struct adapl_wr *wr)
{
	struct vrb_conn *conn = vrb_conn(base);
	struct ibv_send_wr *bad, send;
	int err;

	if (adapl_unlikely(!(conn->qp.plain_ops >> wr->op & 1) || !wr->num_sge ||
			   wr->flags & (ADAPL_WR_SOLICITED | ADAPL_WR_FENCE | ADAPL_WR_INLINE))) {
		post_any(conn, wr);
		return;
	}
	describe(&conn->qp, wr, &send);
	/* With -fexceptions this costs nothing, unlike turning cancellation off. */
	pthread_cleanup_push(post_cancelled, conn);
	err = ibv_post_send(conn->qp.ibv, &send, &bad);
	pthread_cleanup_pop(0);
	if (adapl_unlikely(err))
		request_refused(conn, wr, err);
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
