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
	/* Seconds for which the kernel holds back a new client that has sent nothing. */
	DEFERRAL = 1,
};

struct tcp_listener {
	struct adapl_acceptor acceptor;
	struct tcp_device *dev;
};

void tcp_take_request(struct tcp_conn *conn)
{
	struct adapl_private_data data;
	int err = tcp_read_mpa(conn, false, &conn->mpa, &data);

	if (err == EAGAIN)
		return;
	adapl_client_done(&conn->client);
	if (err) {
		soft_conn_destroy(&conn->soft);
		return;
	}
	conn->phase = TCP_REQUESTED;
	adapl_watch_modify(&conn->watch, EPOLLRDHUP);
	if (conn->mpa.markers ||
	    !soft_request(&conn->client.acceptor->base, &conn->soft, conn->mpa.datagram, data))
		soft_conn_destroy(&conn->soft);
}

static struct adapl_client *admit(struct adapl_acceptor *listener, int fd)
{
	struct tcp_device *dev = adapl_container_of(listener, struct tcp_listener, acceptor)->dev;
	struct adapl_conn *base;
	struct tcp_conn *conn;

	if (tcp_conn_create(dev, NULL, fd, EPOLLIN, &conn))
		return NULL;
	base = &conn->soft.base;
	base->local_port = adapl_socket_local_name(fd, &base->local);
	base->remote_port = adapl_socket_remote_name(fd, &base->remote);
	conn->phase = TCP_AWAITING_REQUEST;
	return &conn->client;
}

static void read_request(struct adapl_client *client)
{
	tcp_take_request(adapl_container_of(client, struct tcp_conn, client));
}

static void destroy(struct adapl_client *client)
{
	soft_conn_destroy(&adapl_container_of(client, struct tcp_conn, client)->soft);
}

static const struct adapl_acceptor_ops listener_ops = { admit, read_request, destroy, NULL };

/* Accepted sockets inherit the options. */
static int open_socket(struct tcp_listener *listener, const union adapl_addr *addr, uint16_t port)
{
	uint64_t time = MIN(1000 * ADAPL_MS * ADAPL_REQUEST_TIME, tcp_timeout(listener->dev));
	int fd = adapl_socket_bound(SOCK_STREAM, addr, port), err;

	if (fd < 0)
		return -fd;
	tcp_set_options(listener->dev, fd);
	setsockopt(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){ DEFERRAL }, sizeof(int));
	err = adapl_acceptor_start(&listener->acceptor, listener->dev->ia, &listener_ops, fd, time);
	if (err)
		close(fd);
	return err;
}

int tcp_listen(struct soft_domain *domain, const union adapl_addr *addr, DAT_CONN_QUAL qual,
	       struct adapl_listener **out)
{
	struct tcp_listener *listener = calloc(1, sizeof(*listener));
	struct tcp_device *dev = tcp_device_of(domain);
	uint16_t port = tcp_port_of(dev, qual);
	int err;

	if (!listener)
		return ENOMEM;
	listener->dev = dev;
	/* An adapter that was given an address is not to be reached at all the others. */
	if (!addr || adapl_addr_is_wildcard(addr))
		addr = dev->wildcard ? NULL : &dev->domain.dev->base.addr;
	err = open_socket(listener, addr, port);
	if (!err) {
		*out = &listener->acceptor.base;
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
	struct tcp_listener *listener =
		adapl_container_of(base, struct tcp_listener, acceptor.base);

	adapl_acceptor_stop(&listener->acceptor);
	adapl_socket_close(listener->acceptor.watch.fd);
	adapl_free(listener);
}
