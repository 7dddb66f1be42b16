/* SPDX-License-Identifier: BSD-2-Clause */
/* The passive side: listening, and answering requests. */
#include <errno.h>
#include <stdlib.h>

#include "providers/verbs/verbs.h"

/* Requests that the adapter's thread has not yet read. The kernel allows no more by default. */
enum {
	BACKLOG = 1024
};

static int bind_id(struct vrb_device *dev, struct rdma_cm_id *id, union adapl_addr addr,
		   uint16_t port)
{
	adapl_addr_set_port(&addr, port);
	if (!rdma_bind_addr(id, &addr.sa))
		return !id->verbs || vrb_owns(dev, id) ? 0 : EADDRNOTAVAIL;
	if (errno != EADDRNOTAVAIL)
		return errno == ENODEV ? EADDRNOTAVAIL : errno;
	/* That also means a clash with a wildcard, in which case another port would do. */
	adapl_addr_set_port(&addr, 0);
	return rdma_bind_addr(id, &addr.sa) ? EADDRNOTAVAIL : EADDRINUSE;
}

static int listen_in(struct vrb_device *dev, struct vrb_listener *listener,
		     const union adapl_addr *addr, enum rdma_port_space space)
{
	struct rdma_cm_id **id = space == RDMA_PS_UDP ? &listener->datagram_id : &listener->id;
	uint8_t tos = dev->settings.tos;
	int err;

	if (rdma_create_id(dev->cm_channel, id, listener, space))
		return errno;
	if (dev->settings.tos != VRB_UNSET &&
	    rdma_set_option(*id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos, sizeof(tos)))
		return errno;
	err = bind_id(dev, *id, *addr, vrb_port_of(listener->qual));
	if (err)
		return err;
	return rdma_listen(*id, BACKLOG) ? errno : 0;
}

int vrb_listen(struct adapl_device *base, const union adapl_addr *addr, DAT_CONN_QUAL qual,
	       struct adapl_listener **out)
{
	struct vrb_listener *listener = calloc(1, sizeof(*listener));
	struct vrb_device *dev = vrb_device(base);
	int err;

	if (!listener)
		return ENOMEM;
	listener->qual = qual;
	adapl_list_add(&dev->listeners, &listener->node);
	if (!addr)
		addr = &base->addr;
	err = listen_in(dev, listener, addr, RDMA_PS_TCP);
	if (!err && base->caps.datagrams)
		err = listen_in(dev, listener, addr, RDMA_PS_UDP);
	if (!err) {
		*out = &listener->base;
		return 0;
	}
	if (err != EADDRINUSE)
		vrb_log(dev, ERROR, "cannot listen on %s port %u: %s", adapl_addr_text(addr).text,
			vrb_port_of(qual), strerror(err));
	vrb_unlisten(&listener->base);
	return err;
}

void vrb_unlisten(struct adapl_listener *base)
{
	struct vrb_listener *listener = adapl_container_of(base, struct vrb_listener, base);

	if (listener->datagram_id)
		rdma_destroy_id(listener->datagram_id);
	if (listener->id)
		rdma_destroy_id(listener->id);
	adapl_list_del(&listener->node);
	free(listener);
}

bool vrb_drop_listening_id(struct vrb_device *dev, struct rdma_cm_id *id)
{
	adapl_list_for_each(node, &dev->listeners) {
		struct vrb_listener *listener = adapl_container_of(node, struct vrb_listener, node);

		if (listener != id->context)
			continue;
		if (id == listener->id)
			listener->id = NULL;
		else
			listener->datagram_id = NULL;
		rdma_destroy_id(id);
		return true;
	}
	return false;
}

static bool offer(struct vrb_listener *listener, struct vrb_conn *conn,
		  const struct rdma_conn_param *request)
{
	struct adapl_private_data data = { request->private_data, request->private_data_len };

	if (conn->datagram) {
		conn->data_size = data.size;
		memcpy(conn->data, data.bytes, data.size);
		if (!vrb_parse_lookup(&data)) {
			vrb_log(conn->dev, WARN, "%s asked for datagrams in an unknown protocol",
				adapl_addr_text(&conn->base.remote).text);
			return false;
		}
	} else {
		/* The event has them from this side's point of view. */
		conn->peer_reads_in = request->initiator_depth;
		conn->peer_reads_out = request->responder_resources;
	}
	return adapl_conn_request(&listener->base, &conn->base, conn->datagram, data);
}

void vrb_request_event(struct vrb_device *dev, const struct rdma_cm_event *event)
{
	struct vrb_listener *listener = event->listen_id->context;
	/* A wildcard address brings requests from other devices too. */
	struct vrb_conn *conn = vrb_owns(dev, event->id) ? vrb_new_conn(dev, VRB_REQUESTED) : NULL;

	if (conn) {
		conn->id = event->id;
		conn->id->context = conn;
		conn->datagram = event->listen_id == listener->datagram_id;
		conn->base.local_port = listener->qual;
		vrb_note_addresses(conn);
		if (offer(listener, conn, &event->param.conn))
			return;
	}
	rdma_destroy_id(event->id);
	free(conn);
}

int vrb_accept(struct adapl_conn *base, struct adapl_qp *queues, struct adapl_private_data data)
{
	struct vrb_conn *conn = vrb_conn(base);
	struct rdma_conn_param param;
	bool sigpipe;
	int err;

	if (conn->peer_left)
		return ECONNRESET;
	conn->queues = queues;
	if (conn->datagram)
		return vrb_answer_lookup(conn, data);
	err = vrb_qp_create(conn, IBV_QPT_RC);
	if (err)
		return err;
	param = vrb_conn_param(conn, data);
	/* An iWARP driver does this bargaining itself. */
	if (!conn->dev->iwarp) {
		param.responder_resources =
			vrb_min(param.responder_resources, conn->peer_reads_out);
		param.initiator_depth = vrb_min(param.initiator_depth, conn->peer_reads_in);
	}
	err = vrb_qp_connect(conn, &param);
	if (err)
		return err;
	sigpipe = vrb_sigpipe_off(conn->dev);
	err = rdma_accept(conn->id, &param) ? errno : 0;
	vrb_sigpipe_restore(sigpipe);
	if (err)
		vrb_log(conn->dev, CM, "cannot accept: %s", strerror(err));
	else
		conn->state = VRB_ACCEPTING;
	return err;
}

void vrb_reject(struct adapl_conn *base, struct adapl_private_data data)
{
	struct vrb_conn *conn = vrb_conn(base);
	bool sigpipe = vrb_sigpipe_off(conn->dev);
	int err = vrb_send_rejection(conn, data);

	vrb_sigpipe_restore(sigpipe);
	if (err)
		vrb_log(conn->dev, CM, "the initiator missed its rejection: %s", strerror(err));
}
