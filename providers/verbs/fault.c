/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Asynchronous events and other faults. Reporting one makes the core call back, which must not
 * happen amid a batch of completions or another disconnect, so faults are noted first.
 */
#include <stdlib.h>

#include "providers/verbs/verbs.h"

enum {
	WATCHDOG_MS = 500,
	/* How long the report of a peer's close may follow a post that was refused for it. */
	CLOSE_LIMIT_MS = 500,
};

static void schedule_report(struct vrb_device *dev)
{
	dev->faults_pending = true;
	adapl_poll_again(dev->base.ia);
}

void vrb_break(struct vrb_conn *conn)
{
	if (conn->state == VRB_CLOSED || adapl_list_linked(&conn->node))
		return;
	adapl_list_add(&conn->dev->failed_conns, &conn->node);
	schedule_report(conn->dev);
}

/* An iWARP driver may refuse posts as soon as the peer closes, and report the close only later. */
void vrb_post_refused(struct vrb_conn *conn, int err)
{
	struct vrb_qp *qp = &conn->qp;

	/* Some drivers negate the error. */
	qp->refusal = abs(err);
	qp->send_room = qp->recv_room = qp->plain_ops = 0;
	if (conn->dev->iwarp && conn->state == VRB_ESTABLISHED) {
		adapl_timer_start(conn->dev->base.ia, &conn->grace, CLOSE_LIMIT_MS * ADAPL_MS);
	} else {
		vrb_failed(conn->dev, "post a work request", qp->refusal);
		vrb_break(conn);
	}
}

static void break_all(struct vrb_device *dev)
{
	for (size_t i = 0; i < VRB_QP_BUCKETS; i++)
		for (struct vrb_conn *conn = dev->by_qpn[i]; conn; conn = conn->next_by_qpn)
			if (!conn->datagram || conn->queues->sq.head || conn->queues->rq.head)
				vrb_break(conn);
}

void vrb_fault(struct vrb_device *dev, enum adapl_fault fault)
{
	if (dev->gone)
		return;
	if (fault == ADAPL_FAULT_FATAL) {
		vrb_log(dev, ERROR, "%s has failed or was removed", dev->context->device->name);
		dev->gone = true;
		/* They would be ready for ever. */
		vrb_unwatch(dev, &dev->async_watch);
		vrb_unwatch(dev, &dev->channel_watch);
		break_all(dev);
		vrb_start_watchdog(dev);
	}
	dev->faults |= 1U << fault;
	schedule_report(dev);
}

void vrb_fail_srq(struct vrb_device *dev, struct vrb_srq *srq)
{
	if (!adapl_list_linked(&srq->node))
		adapl_list_add(&dev->failed_srqs, &srq->node);
	schedule_report(dev);
}

static void note_event(struct vrb_device *dev, const struct ibv_async_event *event)
{
	const char *name = ibv_event_type_str(event->event_type);
	struct vrb_conn *conn;

	switch (event->event_type) {
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
		conn = event->element.qp->qp_context;
		vrb_log(dev, DTO_ERROR, "queue pair %u: %s", conn->qpn, name);
		if (!vrb_siw_defer_event(conn, event->event_type))
			vrb_break(conn);
		break;
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		conn = event->element.qp->qp_context;
		conn->qp.srq_released = true;
		if (!dev->iwarp)
			vrb_break(conn);
		break;
	case IBV_EVENT_COMM_EST:
		conn = event->element.qp->qp_context;
		if (conn->state == VRB_ACCEPTING && dev->cm->data_arrived)
			dev->cm->data_arrived(conn);
		break;
	case IBV_EVENT_SRQ_ERR:
		vrb_log(dev, ERROR, "%s", name);
		vrb_fail_srq(dev, event->element.srq->srq_context);
		break;
	case IBV_EVENT_CQ_ERR:
		vrb_log(dev, ERROR, "%s", name);
		vrb_fault(dev, ADAPL_FAULT_INTERNAL);
		/* The queue can never be used again, and connections share it. */
		vrb_fault(dev, ADAPL_FAULT_FATAL);
		break;
	case IBV_EVENT_PORT_ERR:
		if (event->element.port_num != dev->port)
			break;
		vrb_log(dev, WARN, "port %u of %s went down", dev->port,
			dev->context->device->name);
		vrb_fault(dev, ADAPL_FAULT_PORT);
		break;
	case IBV_EVENT_DEVICE_FATAL:
		vrb_fault(dev, ADAPL_FAULT_FATAL);
		break;
	default:
		vrb_log(dev, UTIL, "device event: %s", name);
	}
}

void vrb_read_async(struct vrb_device *dev)
{
	struct ibv_async_event event;

	/* A device that is gone may refuse to destroy a queue pair, whose context is freed. */
	while (!dev->gone && !ibv_get_async_event(dev->context, &event)) {
		note_event(dev, &event);
		ibv_ack_async_event(&event);
	}
	if (errno == EIO)
		vrb_fault(dev, ADAPL_FAULT_FATAL);
}

void vrb_async_ready(struct adapl_watch *watch, uint32_t events)
{
	struct vrb_device *dev = adapl_container_of(watch, struct vrb_device, async_watch);

	(void)events;
	vrb_read_async(dev);
	vrb_report_faults(dev);
}

/*
 * Soft-RoCE tells the target nothing when it refuses a request. The target hears of it only from
 * the initiator's disconnect, so the initiator must find the failure even if nobody polls there.
 * And a device that is gone completes nothing, though its datagram endpoints still take posts.
 */
void vrb_start_watchdog(struct vrb_device *dev)
{
	if ((dev->driver->silent_target || dev->gone) && !adapl_list_linked(&dev->watchdog.node))
		adapl_timer_start(dev->base.ia, &dev->watchdog, WATCHDOG_MS * ADAPL_MS);
}

void vrb_watchdog(struct adapl_timer *timer)
{
	struct vrb_device *dev = adapl_container_of(timer, struct vrb_device, watchdog);

	if (dev->gone)
		break_all(dev);
	vrb_poll(&dev->base);
	for (const struct vrb_cq *cq = dev->cqs; cq; cq = cq->next)
		if (cq->reserved)
			vrb_start_watchdog(dev);
}

static void report_conn(struct vrb_conn *conn)
{
	if (conn->datagram) {
		/* It stays listed meanwhile, so that its own flushes do not list it again. */
		vrb_restart_datagram(conn);
		adapl_list_del(&conn->node);
	} else {
		adapl_list_del(&conn->node);
		vrb_end(conn, ADAPL_END_BROKEN);
	}
}

void vrb_report_faults(struct vrb_device *dev)
{
	int cancel = adapl_cancel_off();

	dev->faults_pending = false;
	while (!adapl_list_empty(&dev->failed_conns))
		report_conn(adapl_container_of(dev->failed_conns.next, struct vrb_conn, node));
	while (!adapl_list_empty(&dev->failed_srqs)) {
		struct vrb_srq *srq =
			adapl_container_of(dev->failed_srqs.next, struct vrb_srq, node);

		adapl_list_del(&srq->node);
		adapl_srq_fault(&srq->base);
	}
	while (dev->faults) {
		enum adapl_fault fault = __builtin_ctz(dev->faults);

		dev->faults &= ~(1U << fault);
		adapl_device_fault(&dev->base, fault);
	}
	adapl_cancel_restore(cancel);
}
