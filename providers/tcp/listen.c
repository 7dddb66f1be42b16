/* SPDX-License-Identifier: BSD-2-Clause */
/* Listening, and taking a client's Request. */
#include <errno.h>
#include <linux/tcp.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <unistd.h>

#include "providers/tcp/tcp.h"

enum {
	/* Seconds for which the kernel keeps a new client to itself, unless that speaks. */
	DEFERRAL = 1,
};

struct tcp_listener {
	struct soft_listener soft;
	struct tcp_device *dev;
};

void tcp_take_request(struct tcp_conn *conn)
{
	struct adapl_private_data data;
	int err = tcp_read_mpa(conn, false, &conn->mpa, &data);

	if (err == EAGAIN)
		return;
	soft_client_heard(&conn->client);
	if (err) {
		tcp_conn_destroy(conn);
		return;
	}
	conn->phase = TCP_REQUESTED;
	adapl_watch_modify(conn->dev->ia, &conn->watch, EPOLLRDHUP);
	if (conn->mpa.markers || !adapl_conn_request(&conn->client.listener->base, &conn->soft.conn,
						     conn->mpa.datagram, data))
		tcp_conn_destroy(conn);
}

static struct soft_client *admit(struct soft_listener *listener, int fd)
{
	struct tcp_device *dev = adapl_container_of(listener, struct tcp_listener, soft)->dev;
	struct adapl_conn *base;
	struct tcp_conn *conn;

	if (tcp_conn_create(dev, fd, EPOLLIN, &conn))
		return NULL;
	base = &conn->soft.conn;
	base->local_port = tcp_local_name(fd, &base->local);
	base->remote_port = tcp_remote_name(fd, &base->remote);
	conn->phase = TCP_AWAITING_REQUEST;
	return &conn->client;
}

static void hear(struct soft_client *client)
{
	tcp_take_request(adapl_container_of(client, struct tcp_conn, client));
}

static void destroy(struct soft_client *client)
{
	tcp_conn_destroy(adapl_container_of(client, struct tcp_conn, client));
}

static const struct soft_listener_ops listener_ops = { admit, hear, destroy,
						       .takes_descriptors = false };

/* Accepted sockets inherit the options. */
static int open_socket(struct tcp_listener *listener, const union adapl_addr *addr, uint16_t port)
{
	uint64_t time = MIN(1000 * ADAPL_MS * SOFT_REQUEST_TIME, tcp_timeout(listener->dev));
	int fd = tcp_bound_socket(SOCK_STREAM, addr, port), err;

	if (fd < 0)
		return -fd;
	tcp_set_options(listener->dev, fd);
	setsockopt(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){ DEFERRAL }, sizeof(int));
	err = soft_listener_start(&listener->soft, listener->dev->ia, &listener_ops, fd, time);
	if (err)
		close(fd);
	return err;
}

int tcp_listen(struct tcp_device *dev, const union adapl_addr *addr, DAT_CONN_QUAL qual,
	       struct adapl_listener **out)
{
	struct tcp_listener *listener = calloc(1, sizeof(*listener));
	uint16_t port = tcp_port_of(dev, qual);
	int err;

	if (!listener)
		return ENOMEM;
	listener->dev = dev;
	/* An adapter that was given an address is not to be reached at all the others. */
	if (!addr || adapl_addr_is_wildcard(addr))
		addr = dev->wildcard ? NULL : &dev->soft->dev.addr;
	err = open_socket(listener, addr, port);
	if (!err) {
		*out = &listener->soft.base;
		return 0;
	}
	adapl_log(dev->ia,
		  err == EADDRINUSE || err == EADDRNOTAVAIL ? ADAPL_LOG_CM : ADAPL_LOG_ERROR,
		  "cannot listen on port %u: %s", port, strerror(err));
	adapl_free(listener);
	return err;
}

void tcp_unlisten(struct adapl_listener *base)
{
	struct tcp_listener *listener = adapl_container_of(base, struct tcp_listener, soft.base);

	soft_listener_stop(&listener->soft);
	/* A child that has not reached its exec yet would keep the port. */
	shutdown(listener->soft.watch.fd, SHUT_RDWR);
	close(listener->soft.watch.fd);
	adapl_free(listener);
}
