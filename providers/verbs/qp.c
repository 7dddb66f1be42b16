/* SPDX-License-Identifier: BSD-2-Clause */
/* The life of a hardware queue pair, which is that of one connection. */
#include <errno.h>
#include <sched.h>
#include <stdlib.h>

#include "providers/verbs/verbs.h"

enum {
	/* The most requests in a row that go without a completion. */
	MAX_QUIET = 64,
	/* How long a device may take to flush. Only a broken one comes near it. */
	FLUSH_LIMIT_MS = 2000,
};

static int reserve_completions(struct vrb_conn *conn, const struct ibv_qp_cap *cap)
{
	struct vrb_qp *qp = &conn->qp;
	int err = vrb_cq_reserve(conn->dev, cap->max_send_wr, &qp->send_cq);

	if (err)
		return err;
	qp->send_room = cap->max_send_wr;
	if (qp->srq) {
		qp->recv_cq = qp->srq->cq;
		return 0;
	}
	err = vrb_cq_reserve(conn->dev, cap->max_recv_wr, &qp->recv_cq);
	if (!err)
		qp->recv_room = cap->max_recv_wr;
	return err;
}

/* No query tells how much a device can send inline, so ask for less until it agrees. */
static struct ibv_qp *create_with_inline(struct vrb_conn *conn, const struct ibv_qp_init_attr *want)
{
	for (uint32_t room = conn->dev->inline_room;; room = vrb_max(room / 2, VRB_MIN_INLINE)) {
		struct ibv_qp_init_attr init = *want;
		struct ibv_qp *qp;

		init.cap.max_inline_data = room;
		errno = 0;
		qp = ibv_create_qp(conn->qp.pd->ibv, &init);
		if (qp) {
			conn->qp.max_inline = vrb_min(room, conn->dev->settings.max_inline);
			return qp;
		}
		if (errno != EINVAL || room == VRB_MIN_INLINE)
			return NULL;
	}
}

/* Whether this succeeds or not, vrb_qp_destroy() undoes it. */
int vrb_qp_create(struct vrb_conn *conn, enum ibv_qp_type type)
{
	const struct adapl_qp *queues = conn->queues;
	struct ibv_qp_init_attr init = {
		.qp_context = conn,
		.qp_type = type,
		.cap = { .max_send_wr = queues->sq_depth + VRB_SPARE_SLOTS,
			 .max_send_sge = vrb_max(queues->sq_sge, 1) },
	};
	struct vrb_qp *qp = &conn->qp;
	struct vrb_conn **bucket;
	int err;

	if (conn->dev->gone)
		return vrb_failed(conn->dev, "create a queue pair", EIO);
	qp->pd = vrb_hold_pd(queues->pd);
	qp->pd->queue_pairs++;
	if (queues->srq) {
		qp->srq = vrb_srq(queues->srq);
		qp->srq->refs++;
		init.srq = qp->srq->ibv;
	} else {
		init.cap.max_recv_wr = vrb_max(queues->rq_depth, 1);
		init.cap.max_recv_sge = vrb_max(queues->rq_sge, 1);
	}
	err = reserve_completions(conn, &init.cap);
	if (err)
		return err;
	init.send_cq = qp->send_cq->ibv;
	init.recv_cq = qp->recv_cq->ibv;
	qp->ibv = create_with_inline(conn, &init);
	if (!qp->ibv)
		return vrb_pin_failed(conn->dev, "create a queue pair", vrb_errno());

	/* Only a marker can tell how quiet requests ended, and these two cannot carry one. */
	if (type == IBV_QPT_RC && !conn->dev->siw)
		qp->max_quiet = vrb_min(queues->sq_depth / 2, MAX_QUIET);
	conn->qpn = qp->ibv->qp_num;
	bucket = &conn->dev->by_qpn[conn->qpn % VRB_QP_BUCKETS];
	conn->next_by_qpn = *bucket;
	*bucket = conn;
	return vrb_qp_init(conn);
}

/* Takes a new or reset queue pair to where it accepts receives, and posts those that wait. */
int vrb_qp_init(struct vrb_conn *conn)
{
	const struct vrb_device *dev = conn->dev;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = dev->port,
		.pkey_index = dev->pkey_index,
		.qkey = dev->cm->qkey,
		.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
	};
	int mask = IBV_QP_STATE | IBV_QP_PORT | (dev->iwarp ? 0 : IBV_QP_PKEY_INDEX) |
		   (conn->datagram ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
	int err = ibv_modify_qp(conn->qp.ibv, &attr, mask);

	if (err)
		return vrb_failed(dev, "initialise a queue pair", err);
	for (struct adapl_wr *wr = conn->queues->rq.head; wr; wr = wr->next)
		vrb_post_recv(&conn->base, wr);
	return 0;
}

bool vrb_qp_in_error(struct vrb_conn *conn)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	return ibv_query_qp(conn->qp.ibv, &attr, IBV_QP_STATE, &init) ||
	       attr.qp_state == IBV_QPS_ERR;
}

static bool requests_ended(const struct vrb_conn *conn)
{
	return conn->qp.sq_stopped || conn->queues->sq.head == conn->qp.unposted;
}

/* Completions come in order, so a queue's first flush follows its last success. */
static bool is_flushed(const struct vrb_conn *conn)
{
	const struct vrb_qp *qp = &conn->qp;

	if (!requests_ended(conn))
		return false;
	if (qp->srq)
		return qp->srq_released || conn->dev->iwarp;
	return qp->rq_stopped || !conn->queues->rq.head;
}

static void reap_until(struct vrb_conn *conn, bool (*done)(const struct vrb_conn *))
{
	uint64_t deadline = adapl_now() + FLUSH_LIMIT_MS * ADAPL_MS;
	struct vrb_device *dev = conn->dev;

	for (vrb_reap(conn); !done(conn) && !dev->gone; vrb_reap(conn)) {
		if (adapl_now() > deadline) {
			vrb_log(dev, WARN, "queue pair %u did not end its work", conn->qpn);
			return;
		}
		if (conn->qp.srq)
			vrb_read_async(dev);
		sched_yield();
	}
}

static void await_flush(struct vrb_conn *conn)
{
	if (conn->qp.quiet && !conn->qp.sq_stopped && vrb_post_nothing(conn, VRB_ID_DRAIN, 0))
		return;
	reap_until(conn, is_flushed);
}

/* Ends all transfers, and completes those that had finished. */
void vrb_qp_stop(struct vrb_conn *conn)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };

	/* Programs count on a posted datagram having left. It waits for no peer, so let it. */
	if (conn->datagram && conn->qp.live)
		reap_until(conn, requests_ended);
	/* Soft-iWARP has flushed all that it ever will by the time the call returns. */
	if (!ibv_modify_qp(conn->qp.ibv, &attr, IBV_QP_STATE) && conn->qp.live && !conn->dev->siw)
		await_flush(conn);
	vrb_reap(conn);
	vrb_release_windows(conn);
}

static void destroy_queue_pair(struct vrb_conn *conn)
{
	struct vrb_conn **link = &conn->dev->by_qpn[conn->qpn % VRB_QP_BUCKETS];

	vrb_released(conn->dev, "destroy a queue pair", ibv_destroy_qp(conn->qp.ibv));
	/* Software devices leave its flushes behind, where its number's next owner would get them.
	 */
	vrb_reap(conn);
	while (*link != conn)
		link = &(*link)->next_by_qpn;
	*link = conn->next_by_qpn;
}

void vrb_qp_destroy(struct vrb_conn *conn)
{
	struct vrb_qp *qp = &conn->qp;

	if (qp->ibv)
		destroy_queue_pair(conn);
	if (qp->send_room)
		qp->send_cq->reserved -= qp->send_room;
	if (qp->recv_room)
		qp->recv_cq->reserved -= qp->recv_room;
	if (qp->srq)
		vrb_destroy_srq(&qp->srq->base);
	if (qp->pd) {
		qp->pd->queue_pairs--;
		vrb_free_pd(&qp->pd->base);
	}
	*qp = (struct vrb_qp){ .ibv = NULL };
}
