/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Connections that fail. Reporting one makes the core call back, which must not happen during a
 * batch of completions or another disconnect, so failures are recorded first.
 */
#include <stdlib.h>

#include "providers/verbs/verbs.h"

enum {
	WATCHDOG_MS = 500,
	/* How long the report of a peer's close may follow a post that was refused for it. */
	CLOSE_LIMIT_MS = 500,
};

void vrb_break(struct vrb_conn *conn)
{
	struct vrb_pollset *set = conn->set;

	vrb_assert_worker_locked(set);
	if (conn->state == VRB_CLOSED || adapl_list_linked(&conn->node))
		return;
	conn->broken = true;
	if (conn->state != VRB_ESTABLISHED) {
		vrb_defer_to_adapter(conn);
		return;
	}
	adapl_list_add(&set->failed, &conn->node);
	set->failures_pending = true;
	adapl_poll_again(set->base.worker);
}

/* An iWARP driver may refuse posts as soon as the peer closes, and report the close only later. */
void vrb_post_failed(struct vrb_conn *conn, int err)
{
	struct vrb_qp *qp = &conn->qp;

	/* Some drivers negate the error. */
	qp->post_error = abs(err);
	qp->send_capacity = qp->recv_capacity = qp->fast_ops = 0;
	if (conn->dev->iwarp && conn->state == VRB_ESTABLISHED) {
		adapl_timer_start(vrb_worker_loop(conn->set), &conn->grace,
				  CLOSE_LIMIT_MS * ADAPL_MS);
	} else {
		vrb_failed(conn->dev, "post a work request", qp->post_error);
		vrb_break(conn);
	}
}

void vrb_break_all(struct vrb_pollset *set)
{
	for (size_t i = 0; i < VRB_QP_BUCKETS; i++)
		for (struct vrb_conn *conn = set->by_qpn[i]; conn; conn = conn->next_by_qpn)
			if (!conn->datagram || conn->queues->sq.head || conn->queues->rq.head)
				vrb_break(conn);
}

/*
 * Soft-RoCE raises no event at the target when it refuses a request. The target learns of it only
 * from the initiator's disconnect, so the initiator must find the failure even if nobody polls
 * there. A device that is gone completes nothing, though its datagram endpoints still take posts.
 */
void vrb_start_watchdog(struct vrb_pollset *set)
{
	const struct vrb_device *dev = set->dev;

	if ((dev->driver->no_target_events || dev->gone) && !adapl_list_linked(&set->watchdog.node))
		adapl_timer_start(vrb_worker_loop(set), &set->watchdog, WATCHDOG_MS * ADAPL_MS);
}

void vrb_watchdog(struct adapl_timer *timer)
{
	struct vrb_pollset *set = adapl_container_of(timer, struct vrb_pollset, watchdog);

	if (set->dev->gone)
		vrb_break_all(set);
	vrb_poll(&set->base);
	for (const struct vrb_cq *cq = set->cqs; cq; cq = cq->next)
		if (cq->reserved)
			vrb_start_watchdog(set);
}

static void report_conn(struct vrb_conn *conn)
{
	adapl_assert(conn->state == VRB_ESTABLISHED);
	if (conn->datagram) {
		/* It stays listed meanwhile, so that its own flushes do not list it again. */
		vrb_restart_datagram(conn);
		adapl_list_del(&conn->node);
		conn->broken = false;
	} else {
		adapl_list_del(&conn->node);
		vrb_end(conn, ADAPL_END_BROKEN);
	}
}

/* Returns whether it had work. */
bool vrb_report_failures(struct vrb_pollset *set)
{
	const bool pending = set->failures_pending;
	int cancel = adapl_cancel_off();

	vrb_assert_worker_locked(set);
	while (!adapl_list_empty(&set->failed))
		report_conn(adapl_container_of(set->failed.next, struct vrb_conn, node));
	set->failures_pending = false;
	adapl_cancel_restore(cancel);
	return pending;
}
