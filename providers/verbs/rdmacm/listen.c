/* SPDX-License-Identifier: BSD-2-Clause */
/* The passive side: listening, and answering requests. */
#include <errno.h>
#include <stdlib.h>

#include "providers/verbs/rdmacm/rdmacm.h"

/* Requests that the adapter's thread has not yet read. The kernel allows no more by default. */
enum {
	BACKLOG = 1024
};

struct listener {
	struct vrb_listener vrb;
	struct rdma_cm_id *id, *datagram_id;
	DAT_CONN_QUAL qual;
	struct adapl_list node;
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

static int listen_in(struct vrb_device *dev, struct listener *listener,
		     const union adapl_addr *addr, enum rdma_port_space space)
{
	struct rdma_cm_id **id = space == RDMA_PS_UDP ? &listener->datagram_id : &listener->id;
	uint8_t tos = dev->settings.tos;
	int err;

	if (rdma_create_id(dev->rdmacm.channel, id, listener, space))
		return errno;
	if (dev->settings.tos != VRB_UNSET &&
	    rdma_set_option(*id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos, sizeof(tos)))
		return errno;
	err = bind_id(dev, *id, *addr, vrb_rdmacm_port_of(listener->qual));
	if (err)
		return err;
	return rdma_listen(*id, BACKLOG) ? errno : 0;
}

int vrb_rdmacm_listen(struct vrb_device *dev, const union adapl_addr *addr, DAT_CONN_QUAL qual,
		      struct vrb_listener **out)
{
	struct listener *listener = calloc(1, sizeof(*listener));
	int err;

	if (!listener)
		return ENOMEM;
	listener->qual = qual;
	adapl_list_add(&dev->rdmacm.listeners, &listener->node);
	err = listen_in(dev, listener, addr, RDMA_PS_TCP);
	if (!err && dev->base.caps.datagrams)
		err = listen_in(dev, listener, addr, RDMA_PS_UDP);
	if (!err) {
		*out = &listener->vrb;
		return 0;
	}
	vrb_rdmacm_unlisten(&listener->vrb);
	return err;
}

void vrb_rdmacm_unlisten(struct vrb_listener *vrb)
{
	struct listener *listener = adapl_container_of(vrb, struct listener, vrb);

	if (listener->datagram_id)
		rdma_destroy_id(listener->datagram_id);
	if (listener->id)
		rdma_destroy_id(listener->id);
	adapl_list_del(&listener->node);
	adapl_free(listener);
}

bool vrb_rdmacm_drop_listening_id(struct vrb_device *dev, struct rdma_cm_id *id, void *context)
{
	adapl_list_for_each(node, &dev->rdmacm.listeners) {
		struct listener *listener = adapl_container_of(node, struct listener, node);

		if (listener != context)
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

static bool report_request(struct listener *listener, struct vrb_conn *conn,
			   const struct rdma_conn_param *request)
{
	struct adapl_private_data data = { request->private_data, request->private_data_len };

	if (conn->datagram) {
		vrb_save_data(conn, data);
		if (!vrb_rdmacm_parse_lookup(&data)) {
			vrb_log(conn->dev, WARN, "%s asked for datagrams in an unknown protocol",
				adapl_addr_text(&conn->base.remote).text);
			return false;
		}
	} else {
		/* The event has them from this side's point of view. */
		conn->rdmacm.peer_reads_in = request->initiator_depth;
		conn->rdmacm.peer_reads_out = request->responder_resources;
	}
	return adapl_conn_request(&listener->vrb.base, &conn->base, conn->datagram, data);
}

void vrb_rdmacm_request_event(struct vrb_device *dev, const struct rdma_cm_event *event)
{
	struct listener *listener = event->listen_id->context;
	/* A listener on a wildcard address gets requests from other devices too. */
	struct vrb_conn *conn = vrb_owns(dev, event->id) ? vrb_new_conn(dev, VRB_REQUESTED) : NULL;

	if (conn) {
		conn->rdmacm.id = event->id;
		conn->rdmacm.id->context = conn;
		conn->datagram = event->listen_id == listener->datagram_id;
		conn->base.local_port = listener->qual;
		vrb_rdmacm_store_addresses(conn);
		if (report_request(listener, conn, &event->param.conn))
			return;
	}
	rdma_destroy_id(event->id);
	adapl_free(conn);
}

int vrb_rdmacm_accept(struct vrb_conn *conn, struct adapl_private_data data)
{
	struct rdma_conn_param param;
	bool sigpipe;
	int err;

	if (conn->datagram)
		return vrb_rdmacm_answer_lookup(conn, data);
	param = vrb_rdmacm_conn_param(conn, data);
	/* An iWARP driver negotiates the IRD and the ORD itself. */
	if (!conn->dev->iwarp) {
		param.responder_resources =
			vrb_min(param.responder_resources, conn->rdmacm.peer_reads_out);
		param.initiator_depth = vrb_min(param.initiator_depth, conn->rdmacm.peer_reads_in);
	}
	err = vrb_rdmacm_connect_qp(conn, &param);
	if (err)
		return err;
	sigpipe = vrb_sigpipe_off(conn->dev);
	err = rdma_accept(conn->rdmacm.id, &param) ? errno : 0;
	vrb_sigpipe_restore(sigpipe);
	if (err)
		vrb_log(conn->dev, CM, "cannot accept: %s", strerror(err));
	else
		vrb_set_state(conn, VRB_ACCEPTING);
	return err;
}

void vrb_rdmacm_reject(struct vrb_conn *conn, struct adapl_private_data data)
{
	bool sigpipe = vrb_sigpipe_off(conn->dev);
	int err = vrb_rdmacm_send_rejection(conn, data);

	vrb_sigpipe_restore(sigpipe);
	if (err)
		vrb_log(conn->dev, CM, "the initiator missed its rejection: %s", strerror(err));
}
