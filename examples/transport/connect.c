/* SPDX-License-Identifier: BSD-2-Clause */
/* The sockets: how a connection starts, what is read from it, and how it ends. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "unix.h"

enum {
	SOCKET_FLAGS = SOCK_CLOEXEC | SOCK_NONBLOCK
};

static const struct adapl_private_data no_data;

/* An abstract name, which goes when its socket does. */
static struct sockaddr_un name_of(const union adapl_addr *addr, DAT_CONN_QUAL qual)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };

	(void)snprintf(name.sun_path + 1, sizeof(name.sun_path) - 1, "dapl-unix/%s/%" PRIu64,
		       adapl_addr_text(addr).text, qual);
	return name;
}

int ux_transmit(struct ux_conn *conn, struct ux_header header, const void *payload, size_t length)
{
	struct iovec pieces[] = { { &header, sizeof(header) }, { (void *)payload, length } };
	struct msghdr message = { .msg_iov = pieces, .msg_iovlen = 2 };
	int err;

	header.version = UX_VERSION;
	/* A post gets here, and sendmsg() is a cancellation point. */
	if (syscall(SYS_sendmsg, conn->watch.fd, &message, MSG_NOSIGNAL) >= 0)
		return 0;
	err = errno;
	shutdown(conn->watch.fd, SHUT_RD);
	return err;
}

void ux_end(struct ux_conn *conn, enum adapl_end_reason why)
{
	adapl_conn_ended(&conn->base, why, no_data);
}

/* Returns false if nothing has come. The end of the stream and nonsense get an unknown type. */
static bool receive(struct ux_conn *conn, struct ux_packet *packet)
{
	ssize_t size = recv(conn->watch.fd, packet, offsetof(struct ux_packet, length), 0);

	/* A reset is reported once, ahead of what the peer sent before it. */
	if (size < 0 && (errno == EAGAIN || errno == ECONNRESET))
		return false;
	packet->length = size - sizeof(packet->header);
	if (size < (ssize_t)sizeof(packet->header)) {
		packet->header.type = UINT8_MAX;
	} else if (packet->header.version != UX_VERSION) {
		adapl_log(conn->dev->base.ia, ADAPL_LOG_WARN, "the peer speaks version %u, not %d",
			  packet->header.version, UX_VERSION);
		packet->header.type = UINT8_MAX;
	}
	return true;
}

static void destroy(struct ux_conn *conn)
{
	ux_disconnect(&conn->base);
	ux_free_conn(&conn->base);
}

static void present(struct ux_conn *conn, const struct ux_packet *packet)
{
	struct adapl_private_data data = { packet->payload, packet->length };

	adapl_list_del(&conn->node);
	conn->phase = UX_PRESENTED;
	if (packet->header.type != UX_CONNECT || data.size > UX_PRIVATE_DATA ||
	    !adapl_conn_request(&conn->listener->base, &conn->base, false, data))
		destroy(conn);
}

static void take_reply(struct ux_conn *conn, const struct ux_packet *packet)
{
	struct adapl_private_data data = { packet->payload, packet->length };

	if (packet->header.type == UX_ACCEPT) {
		conn->phase = UX_UP;
		adapl_conn_established(&conn->base, data);
	} else if (packet->header.type == UX_REJECT) {
		adapl_conn_ended(&conn->base, ADAPL_END_REJECTED, data);
	} else {
		ux_end(conn, ADAPL_END_REFUSED);
	}
}

static void readable(struct adapl_watch *watch, uint32_t events)
{
	struct ux_conn *conn = adapl_container_of(watch, struct ux_conn, watch);
	struct ux_packet packet;
	enum ux_type type;

	(void)events;
	if (!receive(conn, &packet))
		return;
	type = packet.header.type;
	if (conn->phase == UX_ARRIVED)
		present(conn, &packet);
	else if (conn->phase == UX_PRESENTED) /* the initiator has left; `accept` will say so */
		ux_disconnect(&conn->base);
	else if (conn->phase == UX_CONNECTING)
		take_reply(conn, &packet);
	else if (type == UX_ANSWER)
		ux_take_answer(conn, &packet);
	else if (type >= UX_SEND && type <= UX_READ)
		ux_take_request(conn, &packet);
	else
		ux_end(conn, type == UX_DISCONNECT ? ADAPL_END_DISCONNECTED : ADAPL_END_BROKEN);
}

static bool is_own_user(int fd)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	return !getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) && peer.uid == geteuid();
}

/* It owns `fd` from here on, also on failure. */
static int create(struct ux_device *dev, int fd, const union adapl_addr *addr, struct ux_conn **out)
{
	struct ux_conn *conn = calloc(1, sizeof(*conn));
	int err = conn ? ECONNABORTED : ENOMEM;

	if (conn && is_own_user(fd)) {
		conn->watch = (struct adapl_watch){ .fd = fd, .ready = readable };
		err = adapl_watch_add(dev->base.ia, &conn->watch, EPOLLIN);
	}
	if (err) {
		free(conn);
		close(fd);
		return err;
	}
	conn->dev = dev;
	conn->base.local = conn->base.remote = *addr;
	adapl_list_init(&conn->node);
	*out = conn;
	return 0;
}

static void resume(struct adapl_timer *timer)
{
	struct ux_listener *listener = adapl_container_of(timer, struct ux_listener, pause);

	adapl_watch_modify(listener->dev->base.ia, &listener->watch, EPOLLIN);
}

static void take_client(struct adapl_watch *watch, uint32_t events)
{
	struct ux_listener *listener = adapl_container_of(watch, struct ux_listener, watch);
	int fd = accept4(watch->fd, NULL, NULL, SOCKET_FLAGS);
	struct ux_conn *conn;

	(void)events;
	if (fd >= 0 && !create(listener->dev, fd, &listener->addr, &conn)) {
		conn->phase = UX_ARRIVED;
		conn->listener = listener;
		conn->base.local_port = listener->qual;
		adapl_list_add(&listener->clients, &conn->node);
	} else if (fd < 0 && errno != EAGAIN) {
		/* Out of descriptors, the thread would come straight back. */
		adapl_watch_modify(listener->dev->base.ia, watch, 0);
		adapl_timer_start(listener->dev->base.ia, &listener->pause, 100 * ADAPL_MS);
	}
}

static int open_listener(struct ux_listener *listener)
{
	struct sockaddr_un name = name_of(&listener->addr, listener->qual);
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCKET_FLAGS, 0), err;

	if (fd < 0)
		return errno;
	listener->watch = (struct adapl_watch){ .fd = fd, .ready = take_client };
	if (bind(fd, (struct sockaddr *)&name, sizeof(name)) || listen(fd, SOMAXCONN))
		err = errno;
	else
		err = adapl_watch_add(listener->dev->base.ia, &listener->watch, EPOLLIN);
	if (err)
		close(fd);
	return err;
}

int ux_listen(struct adapl_device *dev, const union adapl_addr *addr, DAT_CONN_QUAL qual,
	      struct adapl_listener **out)
{
	struct ux_listener *listener = calloc(1, sizeof(*listener));
	int err;

	if (!listener)
		return ENOMEM;
	listener->dev = ux_device_of(dev);
	listener->addr = addr ? *addr : dev->addr;
	listener->qual = qual;
	adapl_timer_init(&listener->pause, resume);
	adapl_list_init(&listener->clients);
	err = adapl_addr_is_loopback(&listener->addr) ? open_listener(listener) : EADDRNOTAVAIL;
	if (err)
		free(listener);
	else
		*out = &listener->base;
	return err;
}

void ux_unlisten(struct adapl_listener *base)
{
	struct ux_listener *listener = adapl_container_of(base, struct ux_listener, base);

	adapl_list_for_each(node, &listener->clients)
		destroy(adapl_container_of(node, struct ux_conn, node));
	adapl_timer_stop(&listener->pause);
	adapl_watch_remove(listener->dev->base.ia, &listener->watch);
	close(listener->watch.fd);
	free(listener);
}

int ux_connect(struct adapl_qp *qp, const union adapl_addr *addr, DAT_CONN_QUAL qual,
	       struct adapl_private_data data, struct adapl_conn **out)
{
	struct sockaddr_un name = name_of(addr, qual);
	struct ux_conn *conn;
	int fd, err;

	if (!adapl_addr_is_loopback(addr))
		return EHOSTUNREACH;
	fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCKET_FLAGS, 0);
	if (fd < 0)
		return errno;
	if (connect(fd, (struct sockaddr *)&name, sizeof(name))) {
		err = errno;
		close(fd);
		return err;
	}
	err = create(ux_device_of(qp->pd->dev), fd, addr, &conn);
	if (err)
		return err;
	conn->qp = qp;
	conn->base.remote_port = qual;
	ux_transmit(conn, (struct ux_header){ .type = UX_CONNECT }, data.bytes, data.size);
	*out = &conn->base;
	return 0;
}

int ux_accept(struct adapl_conn *base, struct adapl_qp *qp, struct adapl_private_data data)
{
	struct ux_conn *conn = ux_conn_of(base);

	if (conn->phase == UX_CLOSED ||
	    ux_transmit(conn, (struct ux_header){ .type = UX_ACCEPT }, data.bytes, data.size))
		return ECONNRESET;
	conn->qp = qp;
	conn->phase = UX_UP;
	adapl_conn_established(base, no_data);
	return 0;
}

void ux_reject(struct adapl_conn *base, struct adapl_private_data data)
{
	struct ux_conn *conn = ux_conn_of(base);

	if (conn->phase != UX_CLOSED)
		ux_transmit(conn, (struct ux_header){ .type = UX_REJECT }, data.bytes, data.size);
}

void ux_disconnect(struct adapl_conn *base)
{
	struct ux_conn *conn = ux_conn_of(base);

	if (conn->phase == UX_CLOSED)
		return;
	/* A stream that just ends tells the peer that the connection is broken. */
	if (conn->phase != UX_PRESENTED && !base->faulted)
		ux_transmit(conn, (struct ux_header){ .type = UX_DISCONNECT }, NULL, 0);
	conn->phase = UX_CLOSED;
	adapl_list_del(&conn->node);
	adapl_watch_remove(conn->dev->base.ia, &conn->watch);
	shutdown(conn->watch.fd, SHUT_RDWR);
	close(conn->watch.fd);
}

void ux_free_conn(struct adapl_conn *base)
{
	free(ux_conn_of(base)->held);
	free(ux_conn_of(base));
}
