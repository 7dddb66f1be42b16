/* SPDX-License-Identifier: BSD-2-Clause */
/* The passive side: listening, taking requests and answering them. */
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "providers/verbs/scm/scm.h"

enum {
	/* Seconds for the initiator to confirm a reply; about what InfiniBand's own CM allows. */
	READY_TIME = 60,
};

struct listener {
	struct vrb_listener vrb;
	struct adapl_acceptor acceptor;
	struct vrb_device *dev;
	DAT_CONN_QUAL qual;
};

static struct listener *listener_of(struct adapl_acceptor *acceptor)
{
	return adapl_container_of(acceptor, struct listener, acceptor);
}

static struct vrb_conn *conn_of(struct adapl_client *client)
{
	return adapl_container_of(client, struct vrb_conn, scm.client);
}

static void destroy(struct adapl_client *client)
{
	vrb_discard(conn_of(client));
}

/* The initiator sends nothing until it is answered, so any input means that it has left. */
static void initiator_left(struct adapl_watch *watch, uint32_t events)
{
	struct vrb_conn *conn = vrb_scm_conn(watch);

	(void)events;
	conn->peer_left = true;
	vrb_scm_detach(conn);
}

static bool report_request(struct listener *listener, struct vrb_conn *conn)
{
	const struct vrb_scm_message *request = &conn->scm.peer;

	conn->state = VRB_REQUESTED;
	conn->datagram = request->datagram;
	conn->scm.watch.ready = initiator_left;
	if (conn->datagram && !conn->dev->base.caps.datagrams)
		return false;
	return adapl_conn_request(&listener->vrb.base, &conn->base, conn->datagram,
				  (struct adapl_private_data){ request->data, request->data_size });
}

static void read_request(struct adapl_client *client)
{
	struct vrb_conn *conn = conn_of(client);
	const char *fault = NULL;
	int err = vrb_scm_receive(conn, &fault);

	if (err == EAGAIN)
		return;
	adapl_client_done(client);
	if (!err && conn->scm.peer.op != VRB_SCM_REQUEST)
		fault = "it is not a request";
	if (fault)
		adapl_log_limited(conn->dev->base.ia, ADAPL_LOG_WARN,
				  "refused a malformed request from %s: %s",
				  adapl_addr_text(&conn->base.remote).text, fault);
	if (err || fault || !report_request(listener_of(client->acceptor), conn))
		destroy(client);
}

static void request_ready(struct adapl_watch *watch, uint32_t events)
{
	(void)events;
	read_request(&vrb_scm_conn(watch)->scm.client);
}

static struct adapl_client *admit(struct adapl_acceptor *acceptor, int fd)
{
	struct vrb_conn *conn = vrb_new_conn(listener_of(acceptor)->dev, VRB_AWAITING_REQUEST);

	if (!conn) {
		close(fd);
		return NULL;
	}
	conn->base.local_port = listener_of(acceptor)->qual;
	/* The request names the initiator's address too, but could name any. */
	conn->base.remote_port = adapl_socket_remote_name(fd, &conn->base.remote);
	if (vrb_scm_attach(conn, fd, EPOLLIN, request_ready)) {
		vrb_discard(conn);
		return NULL;
	}
	vrb_scm_store_local(conn);
	return &conn->scm.client;
}

static const struct adapl_acceptor_ops acceptor_ops = {
	.admit = admit,
	.read = read_request,
	.destroy = destroy,
};

int vrb_scm_listen(struct vrb_device *dev, const union adapl_addr *addr, DAT_CONN_QUAL qual,
		   struct vrb_listener **out)
{
	struct listener *listener = calloc(1, sizeof(*listener));
	int fd, err;

	if (!listener)
		return ENOMEM;
	listener->dev = dev;
	listener->qual = qual;
	/* An adapter is not to be reached at the host's other addresses unless one is named. */
	fd = vrb_scm_bound_socket(adapl_addr_is_wildcard(addr) ? &dev->base.addr : addr,
				  vrb_scm_port_of(qual));
	err = fd < 0 ? -fd :
		       adapl_acceptor_start(&listener->acceptor, dev->base.ia, &acceptor_ops, fd,
					    1000 * ADAPL_MS * ADAPL_REQUEST_TIME);
	if (!err) {
		*out = &listener->vrb;
		return 0;
	}
	if (fd >= 0)
		close(fd);
	adapl_free(listener);
	return err;
}

void vrb_scm_unlisten(struct vrb_listener *vrb)
{
	struct listener *listener = adapl_container_of(vrb, struct listener, vrb);

	adapl_acceptor_stop(&listener->acceptor);
	adapl_socket_close(listener->acceptor.watch.fd);
	adapl_free(listener);
}

static void read_ready(struct adapl_watch *watch, uint32_t events)
{
	struct vrb_conn *conn = vrb_scm_conn(watch);
	struct vrb_scm_prefix prefix;
	int err = vrb_scm_fill(conn, sizeof(prefix));

	(void)events;
	if (err == EAGAIN)
		return;
	memcpy(&prefix, conn->scm.input, sizeof(prefix));
	if (err || ntohs(prefix.op) != VRB_SCM_READY)
		vrb_end_attempt(conn, ADAPL_END_REFUSED);
	else
		vrb_scm_finish(conn);
}

int vrb_scm_accept(struct vrb_conn *conn, struct adapl_private_data data)
{
	struct vrb_scm_message reply;
	int err = vrb_scm_describe(conn, VRB_SCM_REPLY, &reply);

	if (!err && !conn->datagram)
		err = vrb_scm_connect_qp(conn);
	if (!err)
		err = vrb_scm_send(conn, &reply, data);
	if (err)
		return err;
	vrb_set_state(conn, VRB_ACCEPTING);
	conn->scm.watch.ready = read_ready;
	adapl_timer_start(vrb_adapter_loop(conn->dev), &conn->scm.timer,
			  1000 * ADAPL_MS * READY_TIME);
	return 0;
}

static void send_rejection(struct vrb_conn *conn, enum vrb_scm_op op,
			   struct adapl_private_data data)
{
	struct vrb_scm_message rejection = conn->scm.peer;

	rejection.op = op;
	vrb_scm_send(conn, &rejection, data);
	vrb_scm_detach(conn);
}

void vrb_scm_reject(struct vrb_conn *conn, struct adapl_private_data data)
{
	send_rejection(conn, VRB_SCM_CONSUMER_REJECT, data);
}

/* After a bare close, libdaploscm would try again. */
void vrb_scm_refuse(struct vrb_conn *conn)
{
	send_rejection(conn, VRB_SCM_PROVIDER_REJECT, adapl_no_data);
}
