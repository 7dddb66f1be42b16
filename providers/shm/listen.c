/* SPDX-License-Identifier: BSD-2-Clause */
/* Listening for connections, and opening datagram ports. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "providers/shm/shm.h"

enum {
	ACCEPT_BATCH = 16,
	/* Clients that have connected and not yet spoken. The oldest makes way for one more. */
	MAX_SILENT = 256,
	PORT_TRIES = 100,
	MAX_QPN = 0xffffff,
};

static const uint64_t greeting_limit = 10000 * ADAPL_MS, shortage_pause = 20 * ADAPL_MS;

struct shm_listener {
	struct adapl_listener base;
	struct shm_device *dev;
	DAT_CONN_QUAL qual;
	struct shm_name name;
	struct adapl_watch watch;
	struct adapl_timer resume;
	struct adapl_list silent;
	unsigned int num_silent;
	bool complained;
};

static void stop_waiting(struct shm_conn *conn)
{
	adapl_timer_stop(&conn->timer);
	adapl_list_del(&conn->node);
	conn->listener->num_silent--;
}

static void drop(struct shm_conn *conn)
{
	stop_waiting(conn);
	shm_conn_destroy(conn);
}

static void drop_oldest(struct shm_listener *listener)
{
	drop(adapl_container_of(listener->silent.next, struct shm_conn, node));
}

static void stayed_silent(struct adapl_timer *timer)
{
	drop(adapl_container_of(timer, struct shm_conn, timer));
}

static bool present(struct shm_conn *conn, struct shm_letter *letter)
{
	const struct shm_greeting *greeting = &letter->greeting;
	struct adapl_conn *base = &conn->soft.conn;

	if (greeting->type != SHM_REQUEST)
		return false;
	conn->datagram = greeting->flags & SHM_DATAGRAM;
	if (!conn->datagram) {
		struct shm_segment *segment =
			letter->num_fds ? shm_map_file(letter->fds[0], SHM_SEGMENT_SIZE) : NULL;

		if (!segment)
			return false;
		shm_conn_map(conn, segment, 1);
	}
	shm_meet(conn, letter);
	base->local = greeting->to;
	base->local_port = conn->listener->qual;
	base->remote = greeting->from;
	base->remote_port = greeting->port;
	conn->phase = SHM_PRESENTED;
	return adapl_conn_request(
		&conn->listener->base, base, conn->datagram,
		(struct adapl_private_data){ greeting->data, greeting->data_size });
}

void shm_take_request(struct shm_conn *conn)
{
	struct shm_letter letter;
	int err = shm_read_greeting(conn, &letter);
	bool presented = false;

	if (err == EAGAIN)
		return;
	stop_waiting(conn);
	if (!err) {
		presented = present(conn, &letter);
		shm_letter_discard(&letter);
	}
	if (presented)
		return;
	/* The answer carries our version, so that the other end can name a mismatch too. */
	shm_greet(conn, SHM_REFUSE, -1, (struct adapl_private_data){ 0 });
	shm_conn_destroy(conn);
}

static void admit(struct shm_listener *listener, int fd)
{
	struct shm_conn *conn;

	if (shm_conn_create(listener->dev, fd, &conn))
		return;
	if (listener->num_silent == MAX_SILENT)
		drop_oldest(listener);
	conn->phase = SHM_GREETING;
	conn->listener = listener;
	adapl_list_add(&listener->silent, &conn->node);
	listener->num_silent++;
	adapl_timer_init(&conn->timer, stayed_silent);
	adapl_timer_start(shm_ia(conn), &conn->timer, greeting_limit);
	shm_take_request(conn);
}

static void resume(struct adapl_timer *timer)
{
	struct shm_listener *listener = adapl_container_of(timer, struct shm_listener, resume);

	adapl_watch_modify(listener->dev->soft.dev.ia, &listener->watch, EPOLLIN);
}

/* The socket stays readable, so without a pause the thread would spin. */
static void pause_for_shortage(struct shm_listener *listener, int err)
{
	struct adapl_ia *ia = listener->dev->soft.dev.ia;

	if (!listener->complained)
		adapl_log(ia, ADAPL_LOG_WARN, "connection requests have to wait: %s",
			  strerror(err));
	listener->complained = true;
	adapl_watch_modify(ia, &listener->watch, 0);
	adapl_timer_start(ia, &listener->resume, shortage_pause);
}

static void ready(struct adapl_watch *watch, uint32_t events)
{
	struct shm_listener *listener = adapl_container_of(watch, struct shm_listener, watch);

	(void)events;
	for (int i = 0; i < ACCEPT_BATCH; i++) {
		int fd = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

		if (fd < 0) {
			if (errno != EAGAIN)
				pause_for_shortage(listener, errno);
			return;
		}
		listener->complained = false;
		admit(listener, fd);
	}
}

/* A listener on all addresses and one on the address that it reports would hide each other. */
static bool is_shadowed(const struct shm_device *dev, const union adapl_addr *addr,
			DAT_CONN_QUAL qual)
{
	const union adapl_addr loopback = {
		.in = { AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 } }
	};
	struct shm_name name;
	int fd;

	if (shm_service_name(dev, addr ? NULL : &loopback, qual, &name))
		return false;
	fd = shm_bind(dev, SOCK_SEQPACKET, &name);
	if (fd < 0)
		return fd == -EADDRINUSE;
	shm_unbind(&name);
	close(fd);
	return false;
}

static int open_socket(struct shm_listener *listener, const union adapl_addr *addr)
{
	struct shm_device *dev = listener->dev;
	int err = shm_service_name(dev, addr, listener->qual, &listener->name), fd;

	if (err)
		return err;
	fd = shm_bind(dev, SOCK_SEQPACKET, &listener->name);
	if (fd < 0)
		return -fd;
	listener->watch = (struct adapl_watch){ .fd = fd, .ready = ready };
	if (listen(fd, INT_MAX))
		err = errno;
	else if (is_shadowed(dev, addr, listener->qual))
		err = EADDRINUSE;
	else
		err = adapl_watch_add(dev->soft.dev.ia, &listener->watch, EPOLLIN);
	if (err) {
		shm_unbind(&listener->name);
		close(fd);
	}
	return err;
}

int shm_listen(struct adapl_device *base, const union adapl_addr *addr, DAT_CONN_QUAL qual,
	       struct adapl_listener **out)
{
	struct shm_device *dev = shm_device_of(base);
	struct shm_listener *listener;
	int err, lock;

	if (addr && !shm_is_local(addr) && !shm_same_address(addr, &base->addr))
		return EADDRNOTAVAIL;
	if (!addr || soft_is_wildcard(addr))
		addr = dev->wildcard || addr ? NULL : &base->addr;
	listener = calloc(1, sizeof(*listener));
	if (!listener)
		return ENOMEM;
	listener->dev = dev;
	listener->qual = qual;
	adapl_list_init(&listener->silent);
	adapl_timer_init(&listener->resume, resume);
	lock = shm_lock_names(dev);
	err = open_socket(listener, addr);
	if (lock >= 0)
		close(lock);
	if (!err) {
		*out = &listener->base;
		return 0;
	}
	if (err != EADDRINUSE)
		adapl_log(base->ia, ADAPL_LOG_ERROR, "cannot listen: %s", strerror(err));
	free(listener);
	return err;
}

void shm_unlisten(struct adapl_listener *base)
{
	struct shm_listener *listener = adapl_container_of(base, struct shm_listener, base);

	while (listener->num_silent)
		drop_oldest(listener);
	adapl_timer_stop(&listener->resume);
	adapl_watch_remove(listener->dev->soft.dev.ia, &listener->watch);
	shm_unbind(&listener->name);
	close(listener->watch.fd);
	free(listener);
}

int shm_open_datagram(struct adapl_qp *qp, struct adapl_conn **conn)
{
	struct shm_device *dev = shm_device_of(qp->pd->dev);
	struct shm_name name;
	int fd = -EADDRINUSE, err;
	uint32_t qpn = 0;

	for (int i = 0; i < PORT_TRIES && fd == -EADDRINUSE; i++) {
		/* 0 and 1 are management ports on InfiniBand, and programs know that. */
		qpn = 2 + adapl_now() % (MAX_QPN - 2);
		err = shm_port_name(dev, qpn, &name);
		fd = err ? -err : shm_bind(dev, SOCK_DGRAM, &name);
	}
	if (fd < 0)
		return fd == -EADDRINUSE ? EAGAIN : -fd;
	err = soft_datagram_open(&dev->soft, qp, fd, qpn, !dev->any_user, conn);
	if (err) {
		shm_unbind(&name);
		close(fd);
	}
	return err;
}
