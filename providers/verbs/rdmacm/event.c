/* SPDX-License-Identifier: BSD-2-Clause */
/* The connection manager's events. */
#include "providers/verbs/rdmacm/rdmacm.h"

enum {
	/* Events handled in one go, so that a storm of them does not hold the lock. */
	EVENT_BATCH = 32,
};

static const struct adapl_private_data no_data;

static void peer_disconnected(struct vrb_conn *conn, const struct rdma_cm_event *event)
{
	if (conn->dev->iwarp && event->status)
		vrb_break(conn);
	vrb_peer_disconnected(conn);
}

static void accept_event(struct vrb_conn *conn, const struct rdma_cm_event *event)
{
	switch (event->event) {
	case RDMA_CM_EVENT_ESTABLISHED:
		vrb_established(conn, no_data);
		break;
	case RDMA_CM_EVENT_DISCONNECTED:
		/* It overtook the initiator's confirmation. */
		vrb_established(conn, no_data);
		peer_disconnected(conn, event);
		break;
	default:
		vrb_end(conn, ADAPL_END_REFUSED);
	}
}

static bool is_final(enum rdma_cm_event_type type)
{
	return type == RDMA_CM_EVENT_DISCONNECTED || type == RDMA_CM_EVENT_REJECTED ||
	       type == RDMA_CM_EVENT_UNREACHABLE || type == RDMA_CM_EVENT_CONNECT_ERROR;
}

static void conn_event(struct vrb_conn *conn, const struct rdma_cm_event *event)
{
	conn->peer_left |= is_final(event->event);
	/* cma_iw_handler() puts the ORD there, and such a driver gives its own end's. */
	if (event->event == RDMA_CM_EVENT_ESTABLISHED && conn->dev->driver->read_blocks_queue)
		conn->qp.max_reads = event->param.conn.responder_resources;
	switch (conn->state) {
	case VRB_RESOLVING:
	case VRB_CONNECTING:
		vrb_rdmacm_connect_event(conn, event);
		break;
	case VRB_AWAITING_REQUEST:
	case VRB_REQUESTED:
		break;
	case VRB_ACCEPTING:
		accept_event(conn, event);
		break;
	case VRB_ESTABLISHED:
		if (conn->peer_left)
			peer_disconnected(conn, event);
		break;
	case VRB_CLOSED:
		vrb_rdmacm_stop_lingering(conn);
	}
}

/* Each identifier hears of it, and must then be destroyed. A route may have led to another device.
 */
static void device_removed(struct vrb_device *dev, struct rdma_cm_id *id)
{
	struct vrb_conn *conn;

	if (vrb_owns(dev, id))
		vrb_fault(dev, ADAPL_FAULT_FATAL);
	if (id == dev->rdmacm.removal_id) {
		rdma_destroy_id(id);
		dev->rdmacm.removal_id = NULL;
		return;
	}
	if (vrb_rdmacm_drop_listening_id(dev, id))
		return;
	conn = id->context;
	conn->peer_left = true;
	/* A request keeps its identifier until it is answered. */
	if (conn->state == VRB_CLOSED)
		vrb_rdmacm_stop_lingering(conn);
	else if (conn->state != VRB_REQUESTED)
		vrb_end(conn, ADAPL_END_BROKEN);
}

static void handle_event(struct vrb_device *dev, const struct rdma_cm_event *event)
{
	vrb_log(dev, CM, "%s, status %d", rdma_event_str(event->event), event->status);
	switch (event->event) {
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		vrb_rdmacm_request_event(dev, event);
		break;
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		device_removed(dev, event->id);
		break;
	case RDMA_CM_EVENT_ADDR_CHANGE:
		if (event->id != dev->rdmacm.removal_id)
			break;
		vrb_log(dev, WARN, "%s has moved to another port",
			adapl_addr_text(&dev->base.addr).text);
		vrb_fault(dev, ADAPL_FAULT_PORT);
		break;
	case RDMA_CM_EVENT_TIMEWAIT_EXIT:
		break;
	default:
		conn_event(event->id->context, event);
	}
}

/* Handles a copy: an identifier cannot be destroyed until its events are acknowledged. */
bool vrb_rdmacm_next_event(struct vrb_device *dev)
{
	struct rdma_cm_event *original, event;
	uint8_t data[UINT8_MAX];

	if (rdma_get_cm_event(dev->rdmacm.channel, &original))
		return false;
	event = *original;
	/* Both kinds of parameters start with the private data. */
	if (event.param.conn.private_data_len)
		memcpy(data, event.param.conn.private_data, event.param.conn.private_data_len);
	event.param.conn.private_data = data;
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
	vrb_report_faults(dev);
}
