/* SPDX-License-Identifier: BSD-2-Clause */
/* Datagram endpoints, on the sockets that their links have bound. */
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "providers/soft/engine.h"

enum {
	DATAGRAM_VERSION = 1,
	RECEIVE_BATCH = 64,
	/* Tries, a millisecond apart, before a datagram for a full receiver is dropped. */
	MAX_RETRIES = 200,
};

struct header {
	uint8_t magic[2];
	uint8_t version;
	uint8_t solicited;
};

_Static_assert(sizeof(struct header) + SOFT_MTU == SOFT_MAX_DATAGRAM, "the header");

static const struct header own_header = { { 'u', 'd' }, DATAGRAM_VERSION, 0 };

struct soft_ah {
	struct adapl_ah ah;
	struct soft_port *port; /* an endpoint keeps its ports while it has address handles */
	bool dropping;		/* its last datagram was dropped, so the next is not retried */
	socklen_t size;
	struct sockaddr_storage addr;
	struct soft_secret secret;
};

struct endpoint {
	struct soft_conn conn;
	struct soft_port *ports;
	struct adapl_timer retry;
	unsigned int retries;
};

static struct endpoint *endpoint_of(struct soft_conn *conn)
{
	return adapl_container_of(conn, struct endpoint, conn);
}

static ssize_t send_message(struct soft_ah *ah, const struct msghdr *message)
{
	if (ah->port->ops->send)
		return ah->port->ops->send(ah->port, &ah->secret, message);
	/* sendmsg() is a cancellation point. */
	return syscall(SYS_sendmsg, ah->port->watch.fd, message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* Returns false if it is worth trying again. Any other failure is a datagram lost. */
static bool transmit(struct endpoint *endpoint, const struct adapl_wr *wr)
{
	struct soft_ah *ah = adapl_container_of(wr->ah, struct soft_ah, ah);
	struct header header = own_header;
	struct iovec iov[1 + ADAPL_MAX_SGE] = { { &header, sizeof(header) } };
	struct msghdr message = { .msg_name = &ah->addr, .msg_namelen = ah->size, .msg_iov = iov };
	bool full;

	header.solicited = !!(wr->flags & ADAPL_WR_SOLICITED);
	message.msg_iovlen =
		1 + soft_to_iovec((struct soft_cursor){ wr->sge, 0 }, wr->length, iov + 1);
	full = send_message(ah, &message) < 0 && errno == EAGAIN;
	if (full && !ah->dropping && endpoint->retries++ < MAX_RETRIES)
		return false;
	ah->dropping = full;
	endpoint->retries = 0;
	return true;
}

static void send_queued(struct endpoint *endpoint)
{
	struct soft_conn *conn = &endpoint->conn;
	struct adapl_wr *wr;

	while ((wr = conn->qp->sq.head)) {
		bool live = soft_segments_live(conn, wr, conn->self.pd);

		if (live && !transmit(endpoint, wr)) {
			adapl_timer_start(conn->set->loop, &endpoint->retry, ADAPL_MS);
			return;
		}
		adapl_complete(conn->qp, wr, live ? DAT_DTO_SUCCESS : DAT_DTO_ERR_LOCAL_PROTECTION);
	}
}

static void retry(struct adapl_timer *timer)
{
	send_queued(adapl_container_of(timer, struct endpoint, retry));
}

static void post(struct soft_conn *conn, struct adapl_wr *wr)
{
	if (wr == conn->qp->sq.head)
		send_queued(endpoint_of(conn));
}

/* A datagram that finds no receive is dropped, so nothing waits for a post. */
static void post_recv(struct soft_conn *conn)
{
	(void)conn;
}

/* `bytes` starts with room for the routing header, which is left zero. */
static void deliver(struct soft_conn *conn, const char *bytes, uint32_t length, bool solicited)
{
	struct adapl_qp *qp = conn->qp;
	const struct adapl_wr *recv = qp->srq ? adapl_srq_take(qp, NULL) : qp->rq.head;
	DAT_DTO_COMPLETION_STATUS status = DAT_DTO_SUCCESS;

	if (!recv)
		return;
	if (length > recv->length)
		status = DAT_DTO_ERR_LOCAL_LENGTH;
	else if (!soft_segments_live(conn, recv, conn->recv_pd))
		status = DAT_DTO_ERR_LOCAL_PROTECTION;
	else
		soft_scatter((struct soft_cursor){ recv->sge, 0 }, bytes, length, true);
	adapl_received(qp, status, length, solicited ? ADAPL_RECV_SOLICITED : 0, 0);
}

static bool receive(struct soft_port *port)
{
	char bytes[ADAPL_GRH_SIZE + SOFT_MTU];
	struct header header;
	struct iovec iov[] = { { &header, sizeof(header) }, { bytes + ADAPL_GRH_SIZE, SOFT_MTU } };
	struct msghdr message = { .msg_iov = iov, .msg_iovlen = 2 };
	ssize_t size = port->ops->receive ? port->ops->receive(port, &message) :
					    recvmsg(port->watch.fd, &message, MSG_DONTWAIT);

	if (size < 0)
		return false;
	if ((size_t)size < sizeof(header) || message.msg_flags & MSG_TRUNC ||
	    memcmp(&header, &own_header, offsetof(struct header, solicited)) != 0)
		return true;
	memset(bytes, 0, ADAPL_GRH_SIZE);
	deliver(port->endpoint, bytes, ADAPL_GRH_SIZE + size - sizeof(header), header.solicited);
	return true;
}

static void ready(struct adapl_watch *watch, uint32_t events)
{
	(void)events;
	for (int i = 0; i < RECEIVE_BATCH; i++)
		if (!receive(adapl_container_of(watch, struct soft_port, watch)))
			break;
}

static void close_endpoint(struct soft_conn *conn)
{
	struct endpoint *endpoint = endpoint_of(conn);
	struct soft_port *port;

	adapl_timer_stop(&endpoint->retry);
	while ((port = endpoint->ports)) {
		endpoint->ports = port->next;
		if (port->endpoint)
			adapl_watch_remove(&port->watch);
		port->ops->close(port);
	}
}

static void free_endpoint(struct soft_conn *conn)
{
	adapl_free(endpoint_of(conn));
}

static const struct soft_conn_ops endpoint_ops = {
	.post = post,
	.post_recv = post_recv,
	.close = close_endpoint,
	.free = free_endpoint,
};

int soft_open_datagram(struct adapl_qp *qp, struct adapl_conn **conn)
{
	struct soft_domain *domain = soft_engine_of(qp->pd->dev)->domain;
	struct endpoint *endpoint = calloc(1, sizeof(*endpoint));
	struct soft_port *ports;
	int err;

	if (!endpoint)
		return ENOMEM;
	soft_conn_init(&endpoint->conn, domain, &endpoint_ops, qp);
	adapl_timer_init(&endpoint->retry, retry);
	err = domain->link->open_port(domain, 0, &ports);
	endpoint->ports = err ? NULL : ports;
	for (struct soft_port *port = endpoint->ports; port && !err; port = port->next) {
		port->watch.ready = ready;
		err = adapl_watch_add(endpoint->conn.set->loop, &port->watch, EPOLLIN);
		port->endpoint = err ? NULL : &endpoint->conn;
	}
	if (err)
		soft_conn_destroy(&endpoint->conn);
	else
		*conn = &endpoint->conn.base;
	/* The core would take it for a qualifier that is in use. */
	return err == EADDRINUSE ? EAGAIN : err;
}

struct soft_port *soft_port_for(const struct soft_conn *conn)
{
	struct soft_port *port = endpoint_of(soft_conn_of(conn->qp->datagram))->ports;

	while (port->domain != conn->domain)
		port = port->next;
	return port;
}

struct adapl_ah *soft_create_ah(const struct soft_conn *conn, uint32_t qpn,
				const struct sockaddr *addr, socklen_t size,
				const struct soft_secret *secret)
{
	struct soft_ah *ah = calloc(1, sizeof(*ah));

	if (!ah)
		return NULL;
	ah->ah.qpn = qpn;
	ah->port = soft_port_for(conn);
	ah->size = size;
	memcpy(&ah->addr, addr, size);
	if (secret)
		ah->secret = *secret;
	return &ah->ah;
}

void soft_free_ah(struct adapl_ah *base)
{
	struct soft_ah *ah = adapl_container_of(base, struct soft_ah, ah);

	explicit_bzero(&ah->secret, sizeof(ah->secret));
	adapl_free(ah);
}
