/* SPDX-License-Identifier: BSD-2-Clause */
/* Listening, and the clients whose Request has yet to arrive. */
#include <errno.h>
#include <limits.h>
#include <linux/tcp.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <unistd.h>

#include "providers/tcp/tcp.h"

enum {
	ACCEPT_BATCH = 16,
	/* The oldest makes way for one more. */
	MAX_SILENT = 256,
	/* Seconds for which the kernel keeps a new client to itself, unless that speaks. */
	DEFERRAL = 1,
};

static const uint64_t request_limit = 10000 * ADAPL_MS, shortage_pause = 20 * ADAPL_MS;

struct tcp_listener {
	struct adapl_listener base;
	struct tcp_device *dev;
	struct adapl_watch watch;
	struct adapl_timer resume;
	struct adapl_list silent;
	unsigned int num_silent;
	bool complained;
};

static void stop_waiting(struct tcp_conn *conn)
{
	adapl_timer_stop(&conn->timer);
	adapl_list_del(&conn->node);
	conn->listener->num_silent--;
}

void tcp_drop_client(struct tcp_conn *conn)
{
	stop_waiting(conn);
	tcp_conn_destroy(conn);
}

static void drop_oldest(struct tcp_listener *listener)
{
	tcp_drop_client(adapl_container_of(listener->silent.next, struct tcp_conn, node));
}

void tcp_take_request(struct tcp_conn *conn)
{
	struct adapl_private_data data;
	int err = tcp_read_greeting(conn, false, &conn->greeting, &data);

	if (err == EAGAIN)
		return;
	if (err) {
		tcp_drop_client(conn);
		return;
	}
	stop_waiting(conn);
	conn->phase = TCP_PRESENTED;
	adapl_watch_modify(conn->dev->ia, &conn->watch, EPOLLRDHUP);
	if (conn->greeting.markers || !adapl_conn_request(&conn->listener->base, &conn->soft.conn,
							  conn->greeting.datagram, data))
		tcp_conn_destroy(conn);
}

static void admit(struct tcp_listener *listener, int fd)
{
	struct tcp_device *dev = listener->dev;
	struct adapl_conn *base;
	struct tcp_conn *conn;

	if (tcp_conn_create(dev, fd, EPOLLIN, &conn))
		return;
	if (listener->num_silent == MAX_SILENT)
		drop_oldest(listener);
	base = &conn->soft.conn;
	base->local_port = tcp_local_name(fd, &base->local);
	base->remote_port = tcp_remote_name(fd, &base->remote);
	conn->phase = TCP_GREETING;
	conn->listener = listener;
	adapl_list_add(&listener->silent, &conn->node);
	listener->num_silent++;
	adapl_timer_start(dev->ia, &conn->timer, MIN(request_limit, tcp_timeout(dev)));
	tcp_take_request(conn);
}

static void resume(struct adapl_timer *timer)
{
	struct tcp_listener *listener = adapl_container_of(timer, struct tcp_listener, resume);

	adapl_watch_modify(listener->dev->ia, &listener->watch, EPOLLIN);
}

/* The socket stays readable, so without a pause the thread would spin. */
static void pause_for_shortage(struct tcp_listener *listener, int err)
{
	struct adapl_ia *ia = listener->dev->ia;

	if (!listener->complained)
		adapl_log(ia, ADAPL_LOG_WARN, "connection requests have to wait: %s",
			  strerror(err));
	listener->complained = true;
	adapl_watch_modify(ia, &listener->watch, 0);
	adapl_timer_start(ia, &listener->resume, shortage_pause);
}

/* Only the first try is sure to have a client waiting; the others can lack a descriptor anyway. */
static void ready(struct adapl_watch *watch, uint32_t events)
{
	struct tcp_listener *listener = adapl_container_of(watch, struct tcp_listener, watch);

	(void)events;
	for (int i = 0; i < ACCEPT_BATCH; i++) {
		int fd = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

		if (fd >= 0) {
			listener->complained = false;
			admit(listener, fd);
			continue;
		}
		if (i || errno == EAGAIN || errno == ECONNABORTED)
			return;
		if (listener->num_silent)
			drop_oldest(listener);
		else
			pause_for_shortage(listener, errno);
		return;
	}
}

/* Accepted sockets inherit the options. */
static int open_socket(struct tcp_listener *listener, const union adapl_addr *addr, uint16_t port)
{
	int fd = tcp_bound_socket(SOCK_STREAM, addr, port), err;

	if (fd < 0)
		return -fd;
	tcp_tune(listener->dev, fd);
	setsockopt(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){ DEFERRAL }, sizeof(int));
	listener->watch = (struct adapl_watch){ .fd = fd, .ready = ready };
	err = listen(fd, INT_MAX) ? errno :
				    adapl_watch_add(listener->dev->ia, &listener->watch, EPOLLIN);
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
	adapl_list_init(&listener->silent);
	adapl_timer_init(&listener->resume, resume);
	/* An adapter that was given an address is not to be reached at all the others. */
	if (!addr || soft_is_wildcard(addr))
		addr = dev->wildcard ? NULL : &dev->soft->dev.addr;
	err = open_socket(listener, addr, port);
	if (!err) {
		*out = &listener->base;
		return 0;
	}
	adapl_log(dev->ia,
		  err == EADDRINUSE || err == EADDRNOTAVAIL ? ADAPL_LOG_CM : ADAPL_LOG_ERROR,
		  "cannot listen on port %u: %s", port, strerror(err));
	free(listener);
	return err;
}

void tcp_unlisten(struct adapl_listener *base)
{
	struct tcp_listener *listener = adapl_container_of(base, struct tcp_listener, base);

	while (listener->num_silent)
		drop_oldest(listener);
	adapl_timer_stop(&listener->resume);
	adapl_watch_remove(listener->dev->ia, &listener->watch);
	/* A child that has not reached its exec yet would keep the port. */
	shutdown(listener->watch.fd, SHUT_RDWR);
	close(listener->watch.fd);
	free(listener);
}
