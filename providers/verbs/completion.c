/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns work completions into the core's. */
#include <stdlib.h>

#include "providers/verbs/verbs.h"

enum {
	BATCH = 16
};

static DAT_DTO_COMPLETION_STATUS dat_status(enum ibv_wc_status status)
{
	switch (status) {
	case IBV_WC_SUCCESS:
		return DAT_DTO_SUCCESS;
	case IBV_WC_LOC_LEN_ERR:
		return DAT_DTO_ERR_LOCAL_LENGTH;
	case IBV_WC_LOC_QP_OP_ERR:
		return DAT_DTO_ERR_LOCAL_EP;
	case IBV_WC_LOC_PROT_ERR:
	case IBV_WC_LOC_ACCESS_ERR:
		return DAT_DTO_ERR_LOCAL_PROTECTION;
	case IBV_WC_MW_BIND_ERR:
		return DAT_RMR_OPERATION_FAILED;
	case IBV_WC_BAD_RESP_ERR:
		return DAT_DTO_ERR_BAD_RESPONSE;
	case IBV_WC_REM_ACCESS_ERR:
		return DAT_DTO_ERR_REMOTE_ACCESS;
	case IBV_WC_REM_INV_REQ_ERR:
	case IBV_WC_REM_OP_ERR:
		return DAT_DTO_ERR_REMOTE_RESPONDER;
	case IBV_WC_RNR_RETRY_EXC_ERR:
		return DAT_DTO_ERR_RECEIVER_NOT_READY;
	default:
		return DAT_DTO_ERR_TRANSPORT;
	}
}

static struct adapl_wr *request_of(const struct ibv_wc *wc)
{
	return (struct adapl_wr *)(uintptr_t)wc->wr_id;
}

static struct adapl_wr *recv_of(const struct ibv_wc *wc)
{
	return (struct adapl_wr *)(uintptr_t)(wc->wr_id - VRB_ID_RECV_TAG);
}

static void record_failure(struct vrb_conn *conn, const struct ibv_wc *wc)
{
	bool flushed = wc->status == IBV_WC_WR_FLUSH_ERR;

	if (!flushed)
		vrb_log(conn->dev, DTO_ERROR, "queue pair %u: %s (vendor code %#x)", wc->qp_num,
			ibv_wc_status_str(wc->status), wc->vendor_err);
	/* On iWARP an orderly close flushes too, and the connection manager reports it. */
	if (!flushed || !conn->dev->iwarp)
		vrb_break(conn);
}

/* Only work that had not finished is flushed, so the unsignaled requests before `wr` succeeded. */
static void complete_before(struct vrb_conn *conn, const struct adapl_wr *wr)
{
	struct adapl_wr *last = NULL;

	for (struct adapl_wr *next = conn->queues->sq.head; next != wr; next = next->next)
		last = next;
	if (last)
		adapl_complete(conn->queues, last, DAT_DTO_SUCCESS);
}

static void marker_done(struct vrb_conn *conn, const struct ibv_wc *wc)
{
	struct vrb_qp *qp = &conn->qp;

	if (wc->wr_id == VRB_ID_DRAIN) {
		complete_before(conn, qp->requests.head);
		return;
	}
	adapl_complete(conn->queues, qp->before_marker, DAT_DTO_SUCCESS);
	qp->before_marker = NULL;
	if (qp->signal_again && wc->status == IBV_WC_SUCCESS && conn->state != VRB_CLOSED)
		vrb_signal(&conn->base);
}

/* For a driver that `completes_unordered`. Every request is signaled. */
void vrb_complete_in_order(struct vrb_conn *conn, const struct ibv_wc *wc)
{
	struct vrb_qp *qp = &conn->qp;
	struct adapl_wr *wr;

	if (wc->wr_id == VRB_ID_SIGNAL) {
		conn->siw.write_posted = false;
		return;
	}
	if (qp->max_reads && request_of(wc)->op == ADAPL_OP_READ) {
		qp->reads--;
		qp->peer_responded |= wc->status == IBV_WC_SUCCESS;
	}
	request_of(wc)->scratch[VRB_STATUS_SLOT] = wc->status;
	while (!qp->sq_stopped && (wr = conn->queues->sq.head) != qp->requests.head &&
	       wr->scratch[VRB_STATUS_SLOT] != VRB_STATUS_PENDING) {
		enum ibv_wc_status status = wr->scratch[VRB_STATUS_SLOT];

		qp->sq_stopped = status != IBV_WC_SUCCESS;
		if (status != IBV_WC_WR_FLUSH_ERR)
			adapl_complete(conn->queues, wr, dat_status(status));
	}
	if (wc->status != IBV_WC_SUCCESS)
		record_failure(conn, wc);
}

static void complete_request(struct vrb_conn *conn, const struct ibv_wc *wc)
{
	bool succeeded = wc->status == IBV_WC_SUCCESS;
	struct adapl_wr *wr = request_of(wc);

	if (wc->wr_id <= VRB_ID_DRAIN) {
		marker_done(conn, wc);
	} else if (wc->status == IBV_WC_WR_FLUSH_ERR) {
		if (conn->qp.max_unsignaled)
			complete_before(conn, wr);
	} else {
		if (wr->op == ADAPL_OP_BIND)
			vrb_bind_done(conn, wr, succeeded);
		adapl_complete(conn->queues, wr, dat_status(wc->status));
	}
	if (!succeeded) {
		conn->qp.sq_stopped = true;
		record_failure(conn, wc);
	}
}

/* For markers, binds, failures, and everything on a queue pair that has no fast path. */
static ADAPL_NOINLINE void request_done_slow(struct vrb_conn *conn, const struct ibv_wc *wc)
{
	if (vrb_siw_defer_completion(conn, wc))
		return;
	if (conn->dev->driver->completes_unordered)
		vrb_complete_in_order(conn, wc);
	else
		complete_request(conn, wc);
	if (conn->qp.requests.head)
		vrb_post_backlog(conn);
}

static inline void request_done(struct vrb_conn *conn, const struct ibv_wc *wc)
{
	if (adapl_unlikely(conn->qp.sq_stopped))
		return;
	if (adapl_unlikely(!conn->qp.fast_ops || wc->status != IBV_WC_SUCCESS ||
			   wc->wr_id <= VRB_ID_DRAIN || request_of(wc)->op == ADAPL_OP_BIND))
		request_done_slow(conn, wc);
	else
		adapl_complete(conn->queues, request_of(wc), DAT_DTO_SUCCESS);
}

static void receive_failed(struct vrb_conn *conn, const struct ibv_wc *wc)
{
	if (wc->status != IBV_WC_WR_FLUSH_ERR)
		adapl_received(conn->queues, dat_status(wc->status), 0, 0, 0);
	conn->qp.rq_stopped = true;
	conn->qp.recv_capacity = 0;
	record_failure(conn, wc);
}

static void take_from_srq(struct vrb_conn *conn, const struct ibv_wc *wc)
{
	vrb_srq_consumed(conn->qp.srq);
	/* A connection that lingers no longer has the core's queues. */
	if (conn->queues && !adapl_srq_take(conn->queues, recv_of(wc)))
		conn->qp.rq_stopped = true;
}

static inline void complete_recv(struct vrb_conn *conn, const struct ibv_wc *wc)
{
	unsigned int flags = 0;

	if (conn->qp.srq)
		take_from_srq(conn, wc);
	if (adapl_unlikely(conn->qp.rq_stopped))
		return;
	if (adapl_unlikely(wc->status != IBV_WC_SUCCESS)) {
		receive_failed(conn, wc);
		return;
	}
	conn->qp.peer_responded = true;
	if (wc->wc_flags & IBV_WC_WITH_IMM)
		flags = ADAPL_RECV_IMMED;
	else if (wc->wc_flags & conn->dev->invalidated_flag)
		flags = ADAPL_RECV_INVALIDATED;
	/* The key shares its place with the immediate, which uDAPL has never byte-swapped. */
	adapl_received(conn->queues, DAT_DTO_SUCCESS, wc->byte_len, flags, wc->invalidated_rkey);
	if (adapl_unlikely(conn->qp.recvs.head))
		vrb_post_recv_backlog(conn);
}

/* Data can arrive before the handshake ends, and the core must be told of that end first. */
static ADAPL_NOINLINE void save_early(struct vrb_conn *conn, const struct ibv_wc *wc)
{
	struct vrb_qp *qp = &conn->qp;
	struct ibv_wc *early = qp->early;
	size_t count = qp->num_early;

	/* It is full at each power of two. */
	if (!(count & (count - 1)))
		early = adapl_grow(early, count * sizeof(*early),
				   vrb_max(2 * count, 1) * sizeof(*early));
	if (!early) {
		qp->rq_stopped = true;
		complete_recv(conn, wc);
		vrb_break(conn);
		return;
	}
	qp->early = early;
	early[qp->num_early++] = *wc;
}

void vrb_replay_early(struct vrb_conn *conn)
{
	struct vrb_qp *qp = &conn->qp;

	for (size_t i = 0; i < qp->num_early; i++)
		complete_recv(conn, &qp->early[i]);
	adapl_free(qp->early);
	qp->early = NULL;
	qp->num_early = 0;
}

ADAPL_INLINE void dispatch(struct vrb_pollset *set, const struct ibv_wc *wc)
{
	struct vrb_conn *conn = set->by_qpn[wc->qp_num % VRB_QP_BUCKETS];

	while (conn && conn->qpn != wc->qp_num)
		conn = conn->next_by_qpn;
	if (adapl_unlikely(!conn))
		return;
	if (!(wc->wr_id & VRB_ID_RECV_TAG))
		request_done(conn, wc);
	else if (adapl_likely(conn->state >= VRB_ESTABLISHED))
		complete_recv(conn, wc);
	else
		save_early(conn, wc);
}

ADAPL_INLINE int poll_batch(struct vrb_pollset *set, struct vrb_cq *cq)
{
	struct ibv_wc batch[BATCH];
	int count = ibv_poll_cq(cq->ibv, BATCH, batch);

	if (adapl_likely(count > 0)) {
		const struct ibv_wc *wc = batch, *end = batch + count;

		do
			dispatch(set, wc);
		while (++wc < end);
	} else if (adapl_unlikely(count)) {
		vrb_fault(set->dev, ADAPL_FAULT_FATAL);
		return 0;
	}
	return count;
}

static ADAPL_NOINLINE bool poll_all(struct vrb_pollset *set)
{
	bool worked = false;

	for (struct vrb_cq *cq = set->cqs; cq; cq = cq->next)
		worked |= cq->reserved && poll_batch(set, cq);
	return worked;
}

bool vrb_poll(struct adapl_pollset *base)
{
	struct vrb_pollset *set = vrb_pollset(base);
	bool worked;

	vrb_assert_worker_locked(set);
	worked = adapl_likely(set->only_cq) ? poll_batch(set, set->only_cq) : poll_all(set);
	if (adapl_unlikely(set->failures_pending))
		return vrb_report_failures(set);
	return worked;
}

/* Other connections may keep adding to a queue, so stop after as many as it holds. */
static void reap_cq(struct vrb_pollset *set, struct vrb_cq *cq)
{
	for (int left = (int)cq->size; left >= 0 && poll_batch(set, cq) == BATCH;)
		left -= BATCH;
}

/* Handles every completion that `conn` has so far. */
void vrb_reap(struct vrb_conn *conn)
{
	vrb_assert_worker_locked(conn->set);
	reap_cq(conn->set, conn->qp.recv_cq);
	if (conn->qp.send_cq != conn->qp.recv_cq)
		reap_cq(conn->set, conn->qp.send_cq);
}
