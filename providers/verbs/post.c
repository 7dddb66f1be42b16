/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns the core's requests into the device's, as it has room for them. */
#include <assert.h>

#include "providers/verbs/verbs.h"

static_assert(sizeof(DAT_LMR_TRIPLET) == sizeof(struct ibv_sge) &&
		      offsetof(DAT_LMR_TRIPLET, virtual_address) ==
			      offsetof(struct ibv_sge, addr) &&
		      offsetof(DAT_LMR_TRIPLET, segment_length) ==
			      offsetof(struct ibv_sge, length) &&
		      offsetof(DAT_LMR_TRIPLET, lmr_context) == offsetof(struct ibv_sge, lkey),
	      "segments go to the device as they are");

enum {
	FAST_OPS = 1 << ADAPL_OP_SEND | 1 << ADAPL_OP_WRITE | 1 << ADAPL_OP_READ,
	/* For a transfer of no bytes. Verbs checks no key then, but iWARP reserves key 0. */
	UNCHECKED_KEY = 1,
};

/* Returns the count. Some drivers read the first segment even if that is 0. */
int vrb_empty_list(const struct vrb_device *dev, struct ibv_sge **list)
{
	static struct ibv_sge empty_segment;

	*list = &empty_segment;
	return dev->driver->needs_a_segment;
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
int vrb_post_empty_write(struct vrb_conn *conn, uint64_t wr_id, unsigned int flags)
{
	struct ibv_send_wr send = {
		.wr_id = wr_id,
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = flags | IBV_SEND_SIGNALED,
		.wr.rdma.rkey = UNCHECKED_KEY,
	};

	send.num_sge = vrb_empty_list(conn->dev, &send.sg_list);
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

/* All that a send, write or read on the fast path needs. A send ignores the remote address. */
static inline void build_send_wr(struct vrb_qp *qp, const struct adapl_wr *wr,
				 struct ibv_send_wr *send)
{
	unsigned int flags = IBV_SEND_SIGNALED;

	if (wr->length < qp->inline_limit[wr->op])
		flags |= IBV_SEND_INLINE;
	if ((wr->flags & ADAPL_WR_UNSIGNALED) && qp->unsignaled < qp->max_unsignaled) {
		qp->unsignaled++;
		flags &= ~IBV_SEND_SIGNALED;
	} else {
		qp->unsignaled = 0;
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

static int post_without_sigpipe(struct vrb_conn *conn, struct ibv_send_wr *send)
{
	int cancel = adapl_cancel_off();
	bool sigpipe = vrb_sigpipe_off(conn->dev);
	struct ibv_send_wr *bad;
	int err = ibv_post_send(conn->qp.ibv, send, &bad);

	vrb_sigpipe_restore(sigpipe);
	adapl_cancel_restore(cancel);
	/* -1: the request is queued but the doorbell failed, as the connection is ending. */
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
}

static void choose_fast_ops(struct vrb_conn *conn)
{
	struct vrb_qp *qp = &conn->qp;
	bool fast = conn->dev->driver->cancel_safe_posts && !qp->fenced && !qp->requests.head &&
		    !qp->post_error;

	qp->fast_ops = fast ? FAST_OPS : 0;
}

/* `late`: the consumer may have freed its memory since, which only the device can find out. */
static int post_transfer(struct vrb_conn *conn, struct adapl_wr *wr, bool late)
{
	const struct vrb_device *dev = conn->dev;
	struct ibv_send_wr send;

	build_send_wr(&conn->qp, wr, &send);
	if (!wr->num_sge) {
		send.num_sge = vrb_empty_list(dev, &send.sg_list);
		send.wr.rdma.rkey = wr->rkey ? wr->rkey : UNCHECKED_KEY;
	}
	add_operands(dev, wr, &send);
	/* DAT allows these two flags on any request; verbs only on those that they apply to. */
	if (wr->flags & ADAPL_WR_SOLICITED && adapl_op_has(wr->op, ADAPL_OP_TAKES_RECV) &&
	    !dev->driver->fails_on_solicited)
		send.send_flags |= IBV_SEND_SOLICITED;
	if (wr->flags & ADAPL_WR_FENCE && !conn->datagram && !dev->iwarp)
		send.send_flags |= IBV_SEND_FENCE;
	if (conn->qp.fenced || late)
		send.send_flags &= ~IBV_SEND_INLINE;
	if (wr->flags & ADAPL_WR_INLINE)
		send.send_flags |= IBV_SEND_INLINE;
	wr->scratch[VRB_STATUS_SLOT] = VRB_STATUS_PENDING;
	conn->qp.reads += conn->qp.max_reads && wr->op == ADAPL_OP_READ;
	if (conn->siw.awaits_request)
		vrb_siw_first_request(conn);
	return dev->driver->raises_sigpipe ? post_without_sigpipe(conn, &send) :
					     post_send(conn, &send);
}

static int post_request(struct vrb_conn *conn, struct adapl_wr *wr, bool late)
{
	int cancel, err;

	track_fence(conn, wr);
	if (wr->op != ADAPL_OP_BIND)
		return post_transfer(conn, wr, late);
	cancel = adapl_cancel_off();
	err = vrb_post_bind(conn, wr);
	conn->qp.unsignaled = 0;
	adapl_cancel_restore(cancel);
	return err;
}

/* iWARP drivers refuse or ignore a fence on most operations, so there the request waits here. */
static bool must_wait(const struct vrb_conn *conn, const struct adapl_wr *wr, uint32_t ahead)
{
	const struct vrb_qp *qp = &conn->qp;

	return ahead >= qp->send_capacity ||
	       (ahead && wr->flags & ADAPL_WR_FENCE && conn->dev->iwarp) ||
	       (qp->reads && qp->reads == qp->max_reads && wr->op == ADAPL_OP_READ);
}

void vrb_post_backlog(struct vrb_conn *conn)
{
	struct vrb_qp *qp = &conn->qp;
	struct adapl_wr *wr;

	while ((wr = qp->requests.head) && !qp->sq_stopped &&
	       !must_wait(conn, wr, conn->queues->sq.count - qp->requests.count)) {
		int err;

		/* The last is signaled, in place of any marker that vrb_signal() could not post. */
		if (!wr->next)
			qp->unsignaled = qp->max_unsignaled;
		err = post_request(conn, wr, true);
		if (err)
			vrb_post_failed(conn, err);
		else
			vrb_backlog_pop(&qp->requests);
	}
	choose_fast_ops(conn);
}

static ADAPL_COLD void add_to_backlog(struct vrb_conn *conn, struct adapl_wr *wr, int err)
{
	vrb_backlog_add(&conn->qp.requests, wr);
	conn->qp.fast_ops = 0;
	if (err)
		vrb_post_failed(conn, err);
}

static ADAPL_NOINLINE void post_slow(struct vrb_conn *conn, struct adapl_wr *wr)
{
	/* A bind's call to the core has turned cancellation off. */
	int err = wr->op == ADAPL_OP_BIND ? vrb_prepare_bind(conn, wr) : 0;

	if (err || conn->qp.requests.head || must_wait(conn, wr, conn->queues->sq.count - 1)) {
		add_to_backlog(conn, wr, err);
		return;
	}
	err = post_request(conn, wr, false);
	if (err)
		add_to_backlog(conn, wr, err);
	choose_fast_ops(conn);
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
	adapl_post_cancelled(conn->set->base.worker);
}

ADAPL_INLINE bool takes_fast_path(const struct vrb_conn *conn, const struct adapl_wr *wr)
{
	return conn->qp.fast_ops >> wr->op & 1 && wr->num_sge &&
	       conn->queues->sq.count <= conn->qp.send_capacity &&
	       !(wr->flags & (ADAPL_WR_SOLICITED | ADAPL_WR_FENCE | ADAPL_WR_INLINE));
}

void vrb_post(struct adapl_conn *base, struct adapl_wr *wr)
{
	struct vrb_conn *conn = vrb_conn(base);
	struct ibv_send_wr *bad, send;
	int err;

	vrb_assert_worker_locked(conn->set);
	if (adapl_unlikely(!takes_fast_path(conn, wr))) {
		post_slow(conn, wr);
		return;
	}
	build_send_wr(&conn->qp, wr, &send);
	/* With -fexceptions this costs nothing, unlike turning cancellation off. */
	pthread_cleanup_push(post_cancelled, conn);
	err = ibv_post_send(conn->qp.ibv, &send, &bad);
	pthread_cleanup_pop(0);
	if (adapl_unlikely(err))
		add_to_backlog(conn, wr, err);
}

void vrb_signal(struct adapl_conn *base)
{
	struct vrb_conn *conn = vrb_conn(base);
	struct vrb_qp *qp = &conn->qp;
	int err;

	qp->signal_again = qp->unsignaled && qp->before_marker;
	if (!qp->unsignaled || qp->before_marker || qp->requests.head || qp->sq_stopped)
		return;
	err = vrb_post_empty_write(conn, VRB_ID_SIGNAL, 0);
	if (err) {
		vrb_post_failed(conn, err);
		return;
	}
	qp->before_marker = adapl_container_of(conn->queues->sq.tail, struct adapl_wr, next);
	qp->unsignaled = 0;
}
