/* SPDX-License-Identifier: BSD-2-Clause */
/* What both sides of a connection share: the connection manager's events, and the end. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>

#include "providers/verbs/verbs.h"

enum {
	/* Events handled in one go, so that a storm of them does not hold the lock. */
	EVENT_BATCH = 32,
	/* How long closing an adapter waits for peers to confirm its disconnects. */
	LINGER_LIMIT_MS = 500,
	/* How long requests may still be answered after the peer has disconnected. */
	GRACE_STEP_MS = 2,
	GRACE_STEPS = 50,
};

static const struct adapl_private_data no_data;

static void follow_peer(struct adapl_timer *timer);

struct vrb_conn *vrb_new_conn(struct vrb_device *dev, enum vrb_state state)
{
	struct vrb_conn *conn = calloc(1, sizeof(*conn));

	if (!conn)
		return NULL;
	conn->dev = dev;
	conn->state = state;
	adapl_list_init(&conn->node);
	adapl_timer_init(&conn->grace, follow_peer);
	adapl_list_init(&conn->qp.windows);
	return conn;
}

static void copy_address(union adapl_addr *to, const struct sockaddr *from)
{
	to->sa.sa_family = from->sa_family;
	memcpy(to, from, adapl_addr_size(to));
	adapl_addr_set_port(to, 0);
}

/* A port that came from a qualifier is already set, and keeps all its bits. */
void vrb_note_addresses(struct vrb_conn *conn)
{
	copy_address(&conn->base.local, rdma_get_local_addr(conn->id));
	copy_address(&conn->base.remote, rdma_get_peer_addr(conn->id));
	if (conn->state == VRB_REQUESTED)
		conn->base.remote_port = ntohs(rdma_get_dst_port(conn->id));
	else
		conn->base.local_port = ntohs(rdma_get_src_port(conn->id));
}

void vrb_established(struct vrb_conn *conn, struct adapl_private_data data)
{
	conn->state = VRB_ESTABLISHED;
	adapl_conn_established(&conn->base, data);
	vrb_replay_early(conn);
	vrb_start_patrol(conn->dev);
}

void vrb_end(struct vrb_conn *conn, enum adapl_ending why)
{
	adapl_conn_ended(&conn->base, why, no_data);
}

/* The identifier goes first: on iWARP it holds the queue pair. */
static void release(struct vrb_conn *conn)
{
	if (conn->id)
		rdma_destroy_id(conn->id);
	conn->id = NULL;
	vrb_qp_destroy(conn);
}

static void stop_lingering(struct vrb_conn *conn)
{
	release(conn);
	adapl_list_del(&conn->node);
	if (conn->freed)
		free(conn);
}

/*
 * Destroying the identifier refuses a request and withdraws an attempt, but two kinds linger until
 * their next event. On InfiniBand and RoCE, a disconnect is repeated only while its identifier
 * lives. On iWARP an attempt cannot be withdrawn, and destroying it would wait for the peer.
 */
void vrb_disconnect(struct adapl_conn *base)
{
	struct vrb_conn *conn = vrb_conn(base);
	struct vrb_device *dev = conn->dev;
	bool attempting = dev->iwarp && conn->state == VRB_CONNECTING && !conn->peer_left;
	bool established = conn->state == VRB_ESTABLISHED;
	int cancel = adapl_cancel_off();
	bool sigpipe = vrb_sigpipe_off(dev);
	bool told;

	conn->state = VRB_CLOSED;
	adapl_timer_stop(&conn->grace);
	adapl_list_del(&conn->node);
	told = established && conn->id && !rdma_disconnect(conn->id);
	if (conn->qp.ibv) {
		conn->qp.rq_stopped |= !established;
		conn->qp.live &= established;
		vrb_replay_early(conn);
		vrb_qp_stop(conn);
		conn->qp.sq_stopped = conn->qp.rq_stopped = true;
	}
	if (attempting || (told && !dev->iwarp && !conn->peer_left)) {
		if (!attempting)
			vrb_qp_destroy(conn);
		adapl_list_add(&dev->lingering, &conn->node);
	} else {
		release(conn);
	}
	conn->queues = NULL;
	vrb_sigpipe_restore(sigpipe);
	adapl_cancel_restore(cancel);
}

void vrb_free_conn(struct adapl_conn *base)
{
	struct vrb_conn *conn = vrb_conn(base);

	if (conn->id)
		conn->freed = true;
	else
		free(conn);
}

/*
 * A peer that met a fault disconnects like any other, so look for traces of one here. Its last
 * acknowledgements, good or bad, travel apart from the disconnect and get a moment to arrive.
 */
static void follow_peer(struct adapl_timer *timer)
{
	struct vrb_conn *conn = adapl_container_of(timer, struct vrb_conn, grace);
	struct vrb_device *dev = conn->dev;
	bool broken = !dev->iwarp && vrb_qp_in_error(conn);

	vrb_reap(conn);
	vrb_read_async(dev);
	if (broken || adapl_list_linked(&conn->node))
		vrb_end(conn, ADAPL_END_BROKEN);
	else if (dev->iwarp || conn->queues->sq.count <= conn->qp.quiet || conn->tries-- <= 0)
		vrb_end(conn, ADAPL_END_DISCONNECTED);
	else
		adapl_timer_start(dev->base.ia, timer, GRACE_STEP_MS * ADAPL_MS);
}

static void peer_disconnected(struct vrb_conn *conn, const struct rdma_cm_event *event)
{
	if (conn->dev->iwarp && event->status)
		vrb_break(conn);
	conn->tries = GRACE_STEPS;
	follow_peer(&conn->grace);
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
	switch (conn->state) {
	case VRB_RESOLVING:
	case VRB_CONNECTING:
		vrb_connect_event(conn, event);
		break;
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
		stop_lingering(conn);
	}
}

/* Each identifier hears of it, and must then be destroyed. A route may have led to another device.
 */
static void device_removed(struct vrb_device *dev, struct rdma_cm_id *id)
{
	struct vrb_conn *conn;

	if (vrb_owns(dev, id))
		vrb_fault(dev, ADAPL_FAULT_FATAL);
	if (id == dev->lookout) {
		rdma_destroy_id(id);
		dev->lookout = NULL;
		return;
	}
	if (vrb_drop_listening_id(dev, id))
		return;
	conn = id->context;
	conn->peer_left = true;
	/* A request keeps its identifier until it is answered. */
	if (conn->state == VRB_CLOSED)
		stop_lingering(conn);
	else if (conn->state != VRB_REQUESTED)
		vrb_end(conn, ADAPL_END_BROKEN);
}

static void handle_event(struct vrb_device *dev, const struct rdma_cm_event *event)
{
	vrb_log(dev, CM, "%s, status %d", rdma_event_str(event->event), event->status);
	switch (event->event) {
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		vrb_request_event(dev, event);
		break;
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		device_removed(dev, event->id);
		break;
	case RDMA_CM_EVENT_ADDR_CHANGE:
		if (event->id != dev->lookout)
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
static bool next_event(struct vrb_device *dev)
{
	struct rdma_cm_event *original, event;
	uint8_t data[UINT8_MAX];

	if (rdma_get_cm_event(dev->cm_channel, &original))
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

void vrb_cm_ready(struct adapl_watch *watch, uint32_t events)
{
	struct vrb_device *dev = adapl_container_of(watch, struct vrb_device, cm_watch);

	(void)events;
	for (int i = 0; i < EVENT_BATCH && next_event(dev); i++)
		continue;
	vrb_settle(dev);
}

void vrb_end_lingering(struct vrb_device *dev)
{
	uint64_t now = adapl_now(), deadline = now + LINGER_LIMIT_MS * ADAPL_MS;

	for (; !adapl_list_empty(&dev->lingering) && !dev->gone && now < deadline;
	     now = adapl_now()) {
		struct pollfd events = { .fd = dev->cm_channel->fd, .events = POLLIN };

		if (!next_event(dev))
			poll(&events, 1, (int)((deadline - now) / ADAPL_MS) + 1);
	}
	adapl_list_for_each(node, &dev->lingering)
		stop_lingering(adapl_container_of(node, struct vrb_conn, node));
}
