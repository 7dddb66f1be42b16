/* SPDX-License-Identifier: BSD-2-Clause */
/* Stopping a queue pair, and finding out which of its work had finished. */
#include <sched.h>

#include "providers/verbs/verbs.h"

enum {
	/* For a driver that `always_flushes`. Only a faulty device takes that long. */
	FLUSH_LIMIT_MS = 2000,
	/* Other drivers have reported all successes once they stop, and may flush nothing. */
	BRIEF_FLUSH_LIMIT_MS = 5,
	/* For an iWARP peer to answer a close. */
	CLOSE_LIMIT_MS = 200,
};

/* If the driver has no such query, the queue pair counts as working. */
bool vrb_qp_in_error(struct vrb_conn *conn)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;
	int err = ibv_query_qp(conn->qp.ibv, &attr, IBV_QP_STATE, &init);

	return err ? err != EOPNOTSUPP : attr.qp_state == IBV_QPS_ERR;
}

static bool requests_ended(const struct vrb_conn *conn)
{
	return conn->qp.sq_stopped || conn->queues->sq.head == conn->qp.requests.head;
}

/* Completions come in order, so a queue's first flush follows its last success. */
static bool is_flushed(const struct vrb_conn *conn)
{
	const struct vrb_qp *qp = &conn->qp;

	if (!requests_ended(conn))
		return false;
	if (qp->srq)
		return qp->last_wqe_reached || conn->dev->iwarp;
	return qp->rq_stopped || conn->queues->rq.head == qp->recvs.head;
}

static bool reap_until(struct vrb_conn *conn, bool (*done)(const struct vrb_conn *),
		       unsigned int limit_ms)
{
	uint64_t deadline = adapl_now() + limit_ms * ADAPL_MS;
	struct vrb_device *dev = conn->dev;

	for (vrb_reap(conn); !done(conn) && !dev->gone; vrb_reap(conn)) {
		if (adapl_now() > deadline)
			return false;
		if (conn->qp.srq)
			vrb_poll_async(conn);
		sched_yield();
	}
	return true;
}

static void await_flush(struct vrb_conn *conn)
{
	struct vrb_qp *qp = &conn->qp;

	if (qp->unsignaled && !qp->sq_stopped && vrb_post_empty_write(conn, VRB_ID_DRAIN, 0))
		qp->sq_stopped = true;
	if (!conn->dev->driver->always_flushes)
		reap_until(conn, is_flushed, BRIEF_FLUSH_LIMIT_MS);
	else if (!reap_until(conn, is_flushed, FLUSH_LIMIT_MS))
		vrb_log(conn->dev, WARN, "queue pair %u did not flush its work requests",
			conn->qpn);
}

static void force_flush(struct vrb_conn *conn)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };

	/* ionic turns completions that have not been polled into flushes. */
	vrb_reap(conn);
	if (!ibv_modify_qp(conn->qp.ibv, &attr, IBV_QP_STATE) && conn->qp.live &&
	    !conn->dev->driver->closes_at_once)
		await_flush(conn);
	vrb_reap(conn);
}

static bool datagrams_sent(const struct vrb_conn *conn)
{
	const struct vrb_qp *qp = &conn->qp;

	return requests_ended(conn) && (!qp->requests.head || qp->sq_stopped || qp->post_error);
}

/* Ends all transfers, and completes those that had finished. */
void vrb_qp_stop(struct vrb_conn *conn)
{
	struct vrb_qp *qp = &conn->qp;

	/* Programs expect a posted datagram to be sent. That needs no peer, so wait for it. */
	if (conn->datagram && qp->live)
		reap_until(conn, datagrams_sent, FLUSH_LIMIT_MS);
	qp->send_capacity = qp->recv_capacity = 0;
	/* On iWARP the error state would turn a close into a reset. */
	if (!qp->closing || !reap_until(conn, is_flushed, CLOSE_LIMIT_MS))
		force_flush(conn);
	vrb_release_windows(conn);
	vrb_backlog_clear(&qp->requests);
	vrb_backlog_clear(&qp->recvs);
}
