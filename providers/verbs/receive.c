/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns the core's receives into the device's, as it has room for them. */
#include <stdlib.h>

#include "providers/verbs/verbs.h"

static inline struct ibv_recv_wr receive_of(const struct vrb_device *dev, struct adapl_wr *wr)
{
	struct ibv_recv_wr recv = {
		.wr_id = (uintptr_t)wr | VRB_ID_RECV_TAG,
		.sg_list = (struct ibv_sge *)wr->sge,
		.num_sge = wr->num_sge,
	};

	if (adapl_unlikely(!wr->num_sge))
		recv.num_sge = vrb_empty_list(dev, &recv.sg_list);
	return recv;
}

static inline int post_recv(struct vrb_conn *conn, struct adapl_wr *wr)
{
	struct ibv_recv_wr *bad, recv = receive_of(conn->dev, wr);

	return ibv_post_recv(conn->qp.ibv, &recv, &bad);
}

static ADAPL_COLD void add_to_backlog(struct vrb_conn *conn, struct adapl_wr *wr, int err)
{
	vrb_backlog_add(&conn->qp.recvs, wr);
	if (err)
		vrb_post_failed(conn, err);
}

void vrb_post_recv(struct adapl_conn *base, struct adapl_wr *wr)
{
	struct vrb_conn *conn = vrb_conn(base);
	int err;

	vrb_assert_worker_locked(conn->set);
	/* Each completion posts from the backlog, so there is none until the queue is full. */
	if (adapl_unlikely(conn->queues->rq.count > conn->qp.recv_capacity)) {
		add_to_backlog(conn, wr, 0);
		return;
	}
	err = post_recv(conn, wr);
	if (adapl_unlikely(err))
		add_to_backlog(conn, wr, err);
}

void vrb_post_recv_backlog(struct vrb_conn *conn)
{
	struct vrb_qp *qp = &conn->qp;

	while (qp->recvs.head && conn->queues->rq.count - qp->recvs.count < qp->recv_capacity) {
		int err = post_recv(conn, qp->recvs.head);

		if (err)
			vrb_post_failed(conn, err);
		else
			vrb_backlog_pop(&qp->recvs);
	}
}

static int post_shared(struct vrb_srq *srq, struct adapl_wr *wr)
{
	struct ibv_recv_wr *bad, recv = receive_of(vrb_device(srq->base.pd->dev), wr);
	/* Some drivers negate the error. */
	int err = abs(ibv_post_srq_recv(srq->ibv, &recv, &bad));

	srq->posted += !err;
	return err;
}

int vrb_post_srq(struct adapl_srq *base, struct adapl_wr *wr)
{
	struct vrb_srq *srq = vrb_srq(base);

	if (!srq->backlog.head && srq->posted < srq->depth)
		return post_shared(srq, wr);
	vrb_backlog_add(&srq->backlog, wr);
	return 0;
}

void vrb_srq_consumed(struct vrb_srq *srq)
{
	struct vrb_device *dev = vrb_device(srq->base.pd->dev);
	int err;

	adapl_assert(srq->posted);
	srq->posted--;
	if (adapl_likely(!srq->backlog.head))
		return;
	err = post_shared(srq, srq->backlog.head);
	if (err) {
		vrb_failed(dev, "post a shared receive", err);
		vrb_backlog_clear(&srq->backlog);
		vrb_fail_srq(dev, srq);
	} else {
		vrb_backlog_pop(&srq->backlog);
	}
}
