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
	struct soft_listener soft;
	struct vrb_device *dev;
	DAT_CONN_QUAL qual;
};

static const struct adapl_private_data no_data;

static struct listener *listener_of(struct soft_listener *soft)
{
	return adapl_container_of(soft, struct listener, soft);
}

static struct vrb_conn *conn_of(struct soft_client *client)
{
	return adapl_container_of(client, struct vrb_conn, scm.client);
}

static void destroy(struct soft_client *client)
{
	struct vrb_conn *conn = conn_of(client);

	vrb_disconnect(&conn->base);
	vrb_free_conn(&conn->base);
}

/* The initiator has nothing to say until it is answered. */
static void initiator_left(struct adapl_watch *watch, uint32_t events)
{
	struct vrb_conn *conn = vrb_scm_conn(watch);

	(void)events;
	conn->peer_left = true;
	vrb_scm_detach(conn);
}

static bool offer(struct listener *listener, struct vrb_conn *conn)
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

static void hear(struct soft_client *client)
{
	struct vrb_conn *conn = conn_of(client);
	const char *fault = NULL;
	int err = vrb_scm_receive(conn, &fault);

	if (err == EAGAIN)
		return;
	soft_client_heard(client);
	if (!err && conn->scm.peer.op != VRB_SCM_REQUEST)
		fault = "it is not a request";
	if (fault)
		adapl_log_limited(conn->dev->base.ia, ADAPL_LOG_WARN,
				  "refused a malformed request from %s: %s",
				  adapl_addr_text(&conn->base.remote).text, fault);
	if (err || fault || !offer(listener_of(client->listener), conn))
		destroy(client);
}

static void request_ready(struct adapl_watch *watch, uint32_t events)
{
	(void)events;
	hear(&vrb_scm_conn(watch)->scm.client);
}

/* The request names the initiator's address too, but could name any. */
static int note_addresses(struct vrb_conn *conn)
{
	union adapl_addr *remote = &conn->base.remote;

	if (getpeername(conn->scm.watch.fd, &remote->sa, &(socklen_t){ sizeof(*remote) }))
		return errno;
	conn->base.remote_port = adapl_addr_port(remote);
	adapl_addr_set_port(remote, 0);
	return vrb_scm_note_local(conn);
}

static struct soft_client *admit(struct soft_listener *soft, int fd)
{
	struct vrb_conn *conn = vrb_new_conn(listener_of(soft)->dev, VRB_AWAITING_REQUEST);

	if (!conn) {
		close(fd);
		return NULL;
	}
	conn->base.local_port = listener_of(soft)->qual;
	if (!vrb_scm_attach(conn, fd, EPOLLIN, request_ready) && !note_addresses(conn))
		return &conn->scm.client;
	destroy(&conn->scm.client);
	return NULL;
}

static const struct soft_listener_ops listener_ops = { admit, hear, destroy,
						       .takes_descriptors = false };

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
	fd = vrb_scm_bound_socket(adapl_addr_is_wildcard(addr) ? dev->base.addr : *addr,
				  vrb_scm_port_of(qual));
	err = fd < 0 ? -fd :
		       soft_listener_start(&listener->soft, dev->base.ia, &listener_ops, fd,
					   1000 * ADAPL_MS * SOFT_REQUEST_TIME);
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

	soft_listener_stop(&listener->soft);
	/* A child that has not reached its exec yet would keep the port. */
	shutdown(listener->soft.watch.fd, SHUT_RDWR);
	close(listener->soft.watch.fd);
	adapl_free(listener);
}

static void take_ready(struct adapl_watch *watch, uint32_t events)
{
	struct vrb_conn *conn = vrb_scm_conn(watch);
	struct vrb_scm_prefix prefix;
	int err = vrb_scm_fill(conn, sizeof(prefix));

	(void)events;
	if (err == EAGAIN)
		return;
	memcpy(&prefix, conn->scm.input, sizeof(prefix));
	if (err || ntohs(prefix.op) != VRB_SCM_READY)
		vrb_end(conn, ADAPL_END_REFUSED);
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
	conn->state = VRB_ACCEPTING;
	conn->scm.watch.ready = take_ready;
	adapl_timer_start(conn->dev->base.ia, &conn->scm.timer, 1000 * ADAPL_MS * READY_TIME);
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
	send_rejection(conn, VRB_SCM_PROVIDER_REJECT, no_data);
}
