/* SPDX-License-Identifier: BSD-2-Clause */
/* The active side: resolves the address and the route, then sends the request. */
#include <errno.h>

#include <anydapl/rejection.h>
#include "providers/verbs/rdmacm/rdmacm.h"

/* The status of a rejection on InfiniBand and RoCE: a REJ's reason, or a SIDR_REP's status. */
enum {
	REJ_INVALID_SERVICE_ID = 8,
	REJ_STALE_CONNECTION = 10,
	REJ_CONSUMER = 28,
	SIDR_UNSUPPORTED = 1,
};

enum {
	MAX_PORT_CLASHES = 16
};

static int resolve_address(struct vrb_conn *conn)
{
	struct vrb_device *dev = conn->dev;
	union adapl_addr from = dev->base.addr, to = conn->base.remote;

	adapl_addr_set_port(&to, vrb_rdmacm_port_of(conn->base.remote_port));
	/* For the other family of addresses, routing picks the source. */
	if (rdma_resolve_addr(conn->rdmacm.id,
			      from.sa.sa_family == to.sa.sa_family ? &from.sa : NULL, &to.sa,
			      dev->settings.arp_timeout))
		return errno;
	return 0;
}

static int resolve_route(struct vrb_conn *conn)
{
	return rdma_resolve_route(conn->rdmacm.id, conn->dev->settings.route_timeout) ? errno : 0;
}

int vrb_rdmacm_connect(struct vrb_conn *conn)
{
	struct vrb_device *dev = conn->dev;
	uint8_t tos = dev->settings.tos;
	int err;

	conn->tries = dev->settings.arp_retries;
	if (rdma_create_id(dev->rdmacm.channel, &conn->rdmacm.id, conn,
			   conn->datagram ? RDMA_PS_UDP : RDMA_PS_TCP))
		return vrb_failed(dev, "create a connection identifier", errno);
	if (dev->settings.tos != VRB_UNSET &&
	    rdma_set_option(conn->rdmacm.id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos, sizeof(tos)))
		return vrb_failed(dev, "set the type of service", errno);
	err = resolve_address(conn);
	if (err) {
		if (!conn->rdmacm.port_clashes)
			adapl_connect_explain(conn->queues, "its address does not resolve: %s",
					      strerror(err));
		return err == ENOMEM ? err : EHOSTUNREACH;
	}
	return 0;
}

static int address_resolved(struct vrb_conn *conn)
{
	struct vrb_device *dev = conn->dev;

	if (!vrb_owns(dev, conn->rdmacm.id) || conn->rdmacm.id->port_num != dev->port) {
		adapl_conn_explain(&conn->base, "the route does not use port %u of %s", dev->port,
				   dev->context->device->name);
		vrb_end_attempt(conn, ADAPL_END_UNREACHABLE);
		return 0;
	}
	vrb_rdmacm_store_addresses(conn);
	conn->tries = dev->settings.route_retries;
	return resolve_route(conn);
}

static int send_request(struct vrb_conn *conn)
{
	struct rdma_conn_param param = vrb_rdmacm_conn_param(conn, vrb_saved_data(conn));

	return rdma_connect(conn->rdmacm.id, &param) ? errno : 0;
}

/* iWARP's ports are TCP's too, but the connection manager picks one without asking TCP. */
static bool port_clashed(const struct vrb_conn *conn, int err)
{
	return conn->dev->iwarp && (err == EADDRINUSE || err == EADDRNOTAVAIL);
}

static int start_from_another_port(struct vrb_conn *conn)
{
	rdma_destroy_id(conn->rdmacm.id);
	conn->rdmacm.id = NULL;
	return vrb_rdmacm_connect(conn);
}

static int route_resolved(struct vrb_conn *conn)
{
	int err = conn->datagram ? vrb_rdmacm_send_lookup(conn) : send_request(conn);

	if (port_clashed(conn, err) && conn->rdmacm.port_clashes++ < MAX_PORT_CLASHES)
		return start_from_another_port(conn);
	if (!err)
		vrb_set_state(conn, VRB_CONNECTING);
	return err;
}

static int resolve_again(struct vrb_conn *conn, const struct rdma_cm_event *event)
{
	if (event->status != -ETIMEDOUT || conn->tries-- <= 0)
		return EHOSTUNREACH;
	return event->event == RDMA_CM_EVENT_ADDR_ERROR ? resolve_address(conn) :
							  resolve_route(conn);
}

static struct adapl_private_data data_of(const struct rdma_cm_event *event)
{
	return (struct adapl_private_data){ event->param.conn.private_data,
					    event->param.conn.private_data_len };
}

/* On InfiniBand and RoCE. An iWARP driver moves the queue pair to RTS itself. */
static int confirm(struct vrb_conn *conn, const struct rdma_cm_event *event)
{
	if (vrb_rdmacm_connect_qp(conn, NULL) || rdma_establish(conn->rdmacm.id))
		return ECONNRESET;
	vrb_established(conn, data_of(event));
	return 0;
}

static void refused(struct vrb_conn *conn, const struct rdma_cm_event *event)
{
	struct adapl_private_data data = data_of(event);
	int status = event->status;

	if ((conn->dev->iwarp || conn->datagram || status == REJ_CONSUMER) &&
	    adapl_parse_rejection(&data))
		vrb_rejected(conn, data);
	else if (status == (conn->datagram ? SIDR_UNSUPPORTED : REJ_INVALID_SERVICE_ID))
		vrb_end_attempt(conn, ADAPL_END_NO_LISTENER);
	else if (status == REJ_STALE_CONNECTION)
		vrb_end_attempt(conn, ADAPL_END_BUSY);
	else
		vrb_end_attempt(conn, vrb_end_reason(conn, -status));
}

void vrb_rdmacm_connect_event(struct vrb_conn *conn, const struct rdma_cm_event *event)
{
	int err = 0;

	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		err = address_resolved(conn);
		break;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		err = route_resolved(conn);
		break;
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
		err = conn->state == VRB_RESOLVING ? resolve_again(conn, event) : EHOSTUNREACH;
		break;
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
		err = confirm(conn, event);
		break;
	case RDMA_CM_EVENT_ESTABLISHED:
		if (conn->datagram) {
			vrb_rdmacm_lookup_answered(conn, &event->param.ud);
			break;
		}
		conn->qp.live = true;
		vrb_established(conn, data_of(event));
		break;
	default:
		refused(conn, event);
	}
	if (err) {
		adapl_conn_explain(&conn->base, "%s", strerror(err));
		vrb_end_attempt(conn, vrb_end_reason(conn, err));
	}
}
