/* SPDX-License-Identifier: BSD-2-Clause */
/* The connection manager's events. */
#include "providers/verbs/rdmacm/rdmacm.h"

enum {
	/* Events handled in one call, so that many of them do not hold the lock for long. */
	EVENT_BATCH = 32,
};

/*
 * A copy of an event that has been acknowledged, so that its identifier can be destroyed. A worker
 * may do that to an established connection's at any time, so this has what is needed of it.
 */
struct event {
	struct rdma_cm_event cm;
	void *context;
	bool on_device; /* the identifier is bound to the adapter's device */
	uint8_t data[UINT8_MAX];
};

static void peer_disconnected(struct vrb_conn *conn, const struct rdma_cm_event *event)
{
	if (conn->dev->iwarp && event->status)
		vrb_break(conn);
	vrb_peer_disconnected(conn);
}

/* The initiator's disconnect has arrived before its RTU. */
static void establish_and_end(struct vrb_conn *conn, const struct rdma_cm_event *event)
{
	struct adapl_worker *worker = vrb_lock(conn);

	vrb_established(conn, adapl_no_data);
	if (conn->state == VRB_ESTABLISHED)
		peer_disconnected(conn, event);
	vrb_unlock(worker);
}

static void accept_event(struct vrb_conn *conn, const struct rdma_cm_event *event)
{
	switch (event->event) {
	case RDMA_CM_EVENT_ESTABLISHED:
		vrb_established(conn, adapl_no_data);
		break;
	case RDMA_CM_EVENT_DISCONNECTED:
		establish_and_end(conn, event);
		break;
	default:
		vrb_end_attempt(conn, ADAPL_END_REFUSED);
	}
}

static bool is_final(enum rdma_cm_event_type type)
{
	return type == RDMA_CM_EVENT_DISCONNECTED || type == RDMA_CM_EVENT_REJECTED ||
	       type == RDMA_CM_EVENT_UNREACHABLE || type == RDMA_CM_EVENT_CONNECT_ERROR;
}

static void conn_event(struct vrb_conn *conn, const struct rdma_cm_event *event)
{
	struct adapl_worker *worker = vrb_lock(conn);
	enum vrb_state state = conn->state;

	conn->peer_left |= is_final(event->event);
	/* cma_iw_handler() puts the ORD there, and such a driver reports the local one. */
	if (event->event == RDMA_CM_EVENT_ESTABLISHED && conn->dev->driver->read_blocks_queue)
		conn->qp.max_reads = event->param.conn.responder_resources;
	if (state == VRB_ESTABLISHED && conn->peer_left)
		peer_disconnected(conn, event);
	vrb_unlock(worker);
	/* No other state changes without the adapter's lock. */
	switch (state) {
	case VRB_RESOLVING:
	case VRB_CONNECTING:
		vrb_rdmacm_connect_event(conn, event);
		break;
	case VRB_AWAITING_REQUEST:
	case VRB_REQUESTED:
	case VRB_ESTABLISHED:
		break;
	case VRB_ACCEPTING:
		accept_event(conn, event);
		break;
	case VRB_CLOSED:
		vrb_rdmacm_stop_lingering(conn);
	}
}

/* Each identifier gets this event, and must then be destroyed. It may be on another device. */
static void device_removed(struct vrb_device *dev, const struct event *event)
{
	struct vrb_conn *conn = event->context;
	struct adapl_worker *worker;
	enum vrb_state state;

	if (event->on_device)
		vrb_fault(dev, ADAPL_FAULT_FATAL);
	if (event->cm.id == dev->rdmacm.removal_id) {
		rdma_destroy_id(dev->rdmacm.removal_id);
		dev->rdmacm.removal_id = NULL;
		return;
	}
	if (vrb_rdmacm_drop_listening_id(dev, event->cm.id, event->context))
		return;
	worker = vrb_lock(conn);
	state = conn->state;
	conn->peer_left = true;
	/* A request keeps its identifier until it is answered. */
	if (state != VRB_CLOSED && state != VRB_REQUESTED)
		adapl_conn_ended(&conn->base, ADAPL_END_BROKEN, adapl_no_data);
	vrb_unlock(worker);
	if (state == VRB_CLOSED)
		vrb_rdmacm_stop_lingering(conn);
}

static void handle_event(struct vrb_device *dev, const struct event *event)
{
	vrb_log(dev, CM, "%s, status %d", rdma_event_str(event->cm.event), event->cm.status);
	switch (event->cm.event) {
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		vrb_rdmacm_request_event(dev, &event->cm);
		break;
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		device_removed(dev, event);
		break;
	case RDMA_CM_EVENT_ADDR_CHANGE:
		if (event->cm.id != dev->rdmacm.removal_id)
			break;
		vrb_log(dev, WARN, "%s has moved to another port",
			adapl_addr_text(&dev->base.addr).text);
		vrb_fault(dev, ADAPL_FAULT_PORT);
		break;
	case RDMA_CM_EVENT_TIMEWAIT_EXIT:
		break;
	default:
		conn_event(event->context, &event->cm);
	}
}

bool vrb_rdmacm_next_event(struct vrb_device *dev)
{
	struct rdma_cm_event *original;
	struct rdma_conn_param *param;
	struct event event;

	vrb_assert_adapter_locked(dev);
	if (rdma_get_cm_event(dev->rdmacm.channel, &original))
		return false;
	event.cm = *original;
	event.context = original->id->context;
	event.on_device = vrb_owns(dev, original->id);
	/* Both kinds of parameters start with the private data. */
	param = &event.cm.param.conn;
	if (param->private_data_len)
		memcpy(event.data, param->private_data, param->private_data_len);
	param->private_data = event.data;
	rdma_ack_cm_event(original);
	handle_event(dev, &event);
	return true;
}

void vrb_rdmacm_ready(struct adapl_watch *watch, uint32_t events)
{
	struct vrb_device *dev = adapl_container_of(watch, struct vrb_device, rdmacm.watch);

	(void)events;
	for (int i = 0; i < EVENT_BATCH && vrb_rdmacm_next_event(dev); i++)
		continue;
	vrb_report_async(dev);
}
