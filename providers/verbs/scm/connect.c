/* SPDX-License-Identifier: BSD-2-Clause */
/* The active side: connects the socket, sends the request and reads the reply. */
#include <sys/epoll.h>

#include "providers/verbs/scm/scm.h"

static void fail(struct vrb_conn *conn, enum adapl_end_reason why, const char *cause)
{
	adapl_conn_explain(&conn->base, "%s", cause);
	vrb_end_attempt(conn, why);
}

static void confirm(struct vrb_conn *conn)
{
	int err = conn->datagram ? 0 : vrb_scm_connect_qp(conn);

	if (!err)
		err = vrb_scm_send_prefix(conn, conn->scm.peer.version, VRB_SCM_READY);
	if (err)
		fail(conn, ADAPL_END_REFUSED, strerror(err));
	else
		vrb_scm_finish(conn);
}

static void read_reply(struct adapl_watch *watch, uint32_t events)
{
	struct vrb_conn *conn = vrb_scm_conn(watch);
	const struct vrb_scm_message *answer = &conn->scm.peer;
	const char *fault = NULL;
	int err = vrb_scm_receive(conn, &fault);

	(void)events;
	if (err == EAGAIN)
		return;
	if (fault) {
		adapl_conn_explain(&conn->base, "the answer is malformed: %s", fault);
		vrb_end_attempt(conn, ADAPL_END_REFUSED);
	} else if (err) {
		fail(conn, ADAPL_END_REFUSED, strerror(err));
	} else if (answer->op == VRB_SCM_CONSUMER_REJECT) {
		vrb_rejected(conn, (struct adapl_private_data){ answer->data, answer->data_size });
	} else if (answer->op != VRB_SCM_REPLY || answer->datagram != conn->datagram) {
		vrb_end_attempt(conn, ADAPL_END_REFUSED);
	} else {
		confirm(conn);
	}
}

static int send_request(struct vrb_conn *conn)
{
	struct vrb_scm_message request;
	int err;

	vrb_scm_store_local(conn);
	conn->base.local_port = adapl_addr_port(&conn->scm.local);
	err = vrb_scm_describe(conn, VRB_SCM_REQUEST, &request);
	return err ? err : vrb_scm_send(conn, &request, vrb_saved_data(conn));
}

static void connected(struct adapl_watch *watch, uint32_t events)
{
	struct vrb_conn *conn = vrb_scm_conn(watch);
	int err = adapl_socket_error(watch->fd);

	(void)events;
	if (!err)
		err = send_request(conn);
	if (err) {
		fail(conn, vrb_end_reason(conn, err), strerror(err));
		return;
	}
	vrb_set_state(conn, VRB_CONNECTING);
	watch->ready = read_reply;
	adapl_watch_modify(watch, EPOLLIN);
}

int vrb_scm_connect(struct vrb_conn *conn)
{
	union adapl_addr from = conn->base.local, to = conn->base.remote;
	int fd, err;

	/* For the other family of addresses, routing picks the source. */
	if (from.sa.sa_family != to.sa.sa_family)
		from = (union adapl_addr){ .in6.sin6_family = to.sa.sa_family };
	fd = vrb_scm_bound_socket(&from, 0);
	err = fd < 0 ? -fd : vrb_scm_attach(conn, fd, EPOLLOUT, connected);
	if (err)
		return vrb_failed(conn->dev, "open a socket", err);
	adapl_addr_set_port(&to, vrb_scm_port_of(conn->base.remote_port));
	if (!connect(fd, &to.sa, adapl_addr_size(&to)) || errno == EINPROGRESS)
		return 0;
	err = errno;
	adapl_connect_explain(conn->queues, "%s", strerror(err));
	return err == ECONNREFUSED || err == ENOMEM ? err : EHOSTUNREACH;
}
