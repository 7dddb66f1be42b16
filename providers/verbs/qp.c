/* SPDX-License-Identifier: BSD-2-Clause */
/* Creating and destroying the device's queue pairs. Each serves one connection. */
#include <errno.h>
#include <stdlib.h>

#include "providers/verbs/verbs.h"

enum {
	/* The most requests in a row that go without a completion. */
	MAX_UNSIGNALED = 64,
	/* Programs ask for 50,000 and use few, and the device's queues take locked memory. */
	MAX_QP_DEPTH = 4095,
};

static void release_completions(struct vrb_conn *conn)
{
	struct vrb_qp *qp = &conn->qp;

	vrb_cq_release(qp->send_cq, qp->send_reserved);
	vrb_cq_release(qp->recv_cq, qp->recv_reserved);
	qp->send_reserved = qp->recv_reserved = 0;
}

static int reserve_completions(struct vrb_conn *conn, const struct ibv_qp_cap *cap)
{
	struct vrb_qp *qp = &conn->qp;
	int err = vrb_cq_reserve(conn->set, cap->max_send_wr, &qp->send_cq);

	if (err)
		return err;
	qp->send_reserved = cap->max_send_wr;
	if (qp->srq) {
		qp->recv_cq = qp->srq->cq;
		return 0;
	}
	err = vrb_cq_reserve(conn->set, cap->max_recv_wr, &qp->recv_cq);
	if (!err)
		qp->recv_reserved = cap->max_recv_wr;
	return err;
}

static void set_inline_limits(struct vrb_conn *conn, uint32_t granted)
{
	const struct vrb_device *dev = conn->dev;
	uint32_t most = vrb_min(granted, dev->settings.max_inline);

	if (dev->driver->max_inline)
		most = vrb_min(most, dev->driver->max_inline);
	for (enum adapl_op op = 0; op < ADAPL_OPS; op++)
		conn->qp.inline_limit[op] = adapl_op_has(op, ADAPL_OP_HAS_PAYLOAD) ? most + 1 : 0;
}

/* A driver may grant less inline data than was asked for, and still succeed. */
static int try_create(struct vrb_conn *conn, struct ibv_qp_init_attr init)
{
	const uint32_t asked = init.cap.max_inline_data;
	struct vrb_qp *qp = &conn->qp;
	int err = reserve_completions(conn, &init.cap);

	if (!err) {
		init.send_cq = qp->send_cq->ibv;
		init.recv_cq = qp->recv_cq->ibv;
		errno = 0;
		qp->ibv = ibv_create_qp(qp->pd->ibv, &init);
		err = qp->ibv ? 0 : vrb_errno();
	}
	if (err) {
		struct adapl_worker *worker = vrb_lock(conn);

		release_completions(conn);
		vrb_unlock(worker);
		return err;
	}
	set_inline_limits(conn, vrb_min(asked, init.cap.max_inline_data));
	return 0;
}

/* iWARP's sends do not wait for a receive, so there the receive queue is halved last. */
static bool halve_a_queue(const struct vrb_device *dev, struct ibv_qp_cap *cap)
{
	bool send = dev->iwarp ? cap->max_send_wr > VRB_MIN_DEPTH :
				 cap->max_send_wr >= cap->max_recv_wr;
	uint32_t *depth = send ? &cap->max_send_wr : &cap->max_recv_wr;

	if (*depth <= VRB_MIN_DEPTH)
		return false;
	*depth /= 2;
	return true;
}

/*
 * No query reports how much can be inline, the stated depth holds only for the smallest requests,
 * and errno does not say what was too much. The depth is reduced first, since the backlog holds the
 * rest.
 */
static int create_largest(struct vrb_conn *conn, const struct ibv_qp_init_attr *wanted)
{
	struct vrb_device *dev = conn->dev;
	/* Only an emulated immediate has to be inline. */
	const uint32_t least = dev->base.caps.immed_size ? 0 : VRB_MIN_INLINE;

	for (uint32_t room = dev->max_inline_data;;
	     room = room / 2 < VRB_MIN_INLINE ? least : room / 2) {
		struct ibv_qp_init_attr init = *wanted;
		int err;

		init.cap.max_inline_data = room;
		do
			err = try_create(conn, init);
		while (err && halve_a_queue(dev, &init.cap));
		if (!err)
			dev->max_inline_data = room;
		if (!err || room == least)
			return err;
	}
}

static int create(struct vrb_conn *conn, enum ibv_qp_type type)
{
	const struct adapl_qp *queues = conn->queues;
	/* All the work of a queue must fit one completion queue. */
	const uint32_t most = vrb_min(conn->dev->limits.max_qp_wr, conn->dev->limits.max_cqe);
	const uint32_t useful = vrb_min(most, MAX_QP_DEPTH);
	/* Where a send does not wait, it must find its receive in the device. */
	const uint32_t most_recvs =
		type == IBV_QPT_RC && conn->dev->base.caps.send_waits ? useful : most;
	struct ibv_qp_init_attr init = {
		.qp_context = conn,
		.qp_type = type,
		.cap = { .max_send_wr = vrb_min(queues->sq_depth + VRB_SPARE_SLOTS, useful),
			 .max_send_sge = vrb_max(queues->sq_sge, 1) },
	};
	struct vrb_qp *qp = &conn->qp;
	int err;

	if (queues->srq) {
		err = vrb_srq_attach(vrb_srq(queues->srq), conn->set);
		if (err)
			return err;
		qp->srq = vrb_srq(queues->srq);
		init.srq = qp->srq->ibv;
	} else {
		init.cap.max_recv_wr = vrb_min(vrb_max(queues->rq_depth, 1), most_recvs);
		init.cap.max_recv_sge = vrb_max(queues->rq_sge, 1);
	}
	err = create_largest(conn, &init);
	if (err)
		return err;

	/* Unsignaled requests need markers, which a datagram queue pair cannot post. */
	if (type == IBV_QPT_RC && conn->dev->driver->exact_errors)
		qp->max_unsignaled =
			vrb_min((qp->send_reserved - VRB_SPARE_SLOTS) / 2, MAX_UNSIGNALED);
	conn->qpn = qp->ibv->qp_num;
	return 0;
}

static void add_to_pollset(struct vrb_conn *conn)
{
	struct vrb_conn **bucket = &conn->set->by_qpn[conn->qpn % VRB_QP_BUCKETS];

	conn->next_by_qpn = *bucket;
	*bucket = conn;
}

/*
 * Needs the adapter's lock. The worker cannot see the queue pair until the system calls are over.
 * Whether this succeeds or not, vrb_qp_destroy() undoes it.
 */
int vrb_qp_create(struct vrb_conn *conn, enum ibv_qp_type type)
{
	struct adapl_qp *queues = conn->queues;
	struct vrb_qp *qp = &conn->qp;
	struct adapl_worker *worker;
	int err;

	if (conn->dev->gone)
		return vrb_failed(conn->dev, "create a queue pair", EIO);
	conn->set = vrb_pollset(queues->pollset);
	qp->requests.worker = qp->recvs.worker = queues->pollset->worker;
	qp->pd = vrb_get_pd(queues->pd);
	qp->pd->queue_pairs++;
	err = create(conn, type);
	if (err)
		return vrb_pin_failed(conn->dev, "create a queue pair", err);
	err = vrb_qp_init(conn);

	worker = vrb_lock(conn);
	add_to_pollset(conn);
	if (!err)
		vrb_qp_start_posting(conn);
	if (!err && !conn->datagram)
		adapl_qp_attach(queues, &conn->base);
	vrb_unlock(worker);
	return err;
}

static int start_datagrams(struct vrb_conn *conn)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTR };
	int err = ibv_modify_qp(conn->qp.ibv, &attr, IBV_QP_STATE);

	attr.qp_state = IBV_QPS_RTS;
	if (!err)
		err = ibv_modify_qp(conn->qp.ibv, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN);
	conn->qp.live = !err;
	return err ? vrb_failed(conn->dev, "start a datagram queue pair", err) : 0;
}

/* Takes a new or reset queue pair to INIT, and one for datagrams on to RTS. */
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
	int err;

	if (dev->base.caps.atomics && !dev->iwarp)
		attr.qp_access_flags |= IBV_ACCESS_REMOTE_ATOMIC;
	err = ibv_modify_qp(conn->qp.ibv, &attr, mask);
	if (err)
		return vrb_failed(dev, "initialise a queue pair", err);
	return conn->datagram ? start_datagrams(conn) : 0;
}

/* After vrb_qp_init(). Posts the receives that the core has queued. */
void vrb_qp_start_posting(struct vrb_conn *conn)
{
	struct vrb_qp *qp = &conn->qp;

	vrb_assert_worker_locked(conn->set);
	qp->post_error = 0;
	qp->send_capacity = qp->send_reserved - VRB_SPARE_SLOTS;
	qp->recv_capacity = qp->recv_reserved;
	for (struct adapl_wr *wr = conn->queues->rq.head; wr; wr = wr->next)
		vrb_backlog_add(&qp->recvs, wr);
	vrb_post_recv_backlog(conn);
}

static void destroy_queue_pair(struct vrb_conn *conn)
{
	struct vrb_conn **link = &conn->set->by_qpn[conn->qpn % VRB_QP_BUCKETS];
	int err = ibv_destroy_qp(conn->qp.ibv);

	vrb_assert_worker_locked(conn->set);
	vrb_check_destroy(conn->dev, "destroy a queue pair", err);
	/* The device is gone, and no event may be read that names a freed connection. */
	if (err == EIO)
		vrb_fault(conn->dev, ADAPL_FAULT_FATAL);
	/* Software devices keep its flushes, which the next queue pair of that number would get. */
	vrb_reap(conn);
	while (*link != conn)
		link = &(*link)->next_by_qpn;
	*link = conn->next_by_qpn;
	vrb_cancel_async(conn->dev, &conn->async_node);
}

void vrb_qp_destroy(struct vrb_conn *conn)
{
	struct vrb_qp *qp = &conn->qp;

	if (qp->ibv)
		destroy_queue_pair(conn);
	release_completions(conn);
	if (qp->srq)
		vrb_srq_detach(qp->srq);
	if (qp->pd) {
		qp->pd->queue_pairs--;
		vrb_free_pd(&qp->pd->base);
	}
	*qp = (struct vrb_qp){ .ibv = NULL };
}
