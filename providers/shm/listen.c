/* SPDX-License-Identifier: BSD-2-Clause */
/* Listening for connections, and opening datagram ports. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "providers/shm/shm.h"

enum {
	PORT_TRIES = 100,
	MAX_QPN = 0xffffff,
};

struct shm_listener {
	struct soft_listener soft;
	struct shm_device *dev;
	struct adapl_list node;
	DAT_CONN_QUAL qual;
	struct shm_name name;
};

static struct shm_listener *listener_of(struct soft_listener *soft)
{
	return adapl_container_of(soft, struct shm_listener, soft);
}

static bool present(struct shm_conn *conn, struct shm_message *msg)
{
	const struct shm_handshake *handshake = &msg->handshake;
	struct adapl_conn *base = &conn->soft.conn;

	if (handshake->type != SHM_REQUEST)
		return false;
	conn->datagram = handshake->flags & SHM_DATAGRAM;
	if (!conn->datagram) {
		struct shm_segment *segment =
			msg->num_fds ? shm_map_file(msg->fds[0], SHM_SEGMENT_SIZE) : NULL;

		if (!segment)
			return false;
		shm_conn_map(conn, segment, 1);
	}
	if (!shm_apply_handshake(conn, msg))
		return false;
	base->local = handshake->to;
	base->local_port = listener_of(conn->client.listener)->qual;
	base->remote = handshake->from;
	base->remote_port = handshake->port;
	conn->phase = SHM_REQUESTED;
	return adapl_conn_request(
		&conn->client.listener->base, base, conn->datagram,
		(struct adapl_private_data){ handshake->data, handshake->data_size });
}

void shm_take_request(struct shm_conn *conn)
{
	struct shm_message msg;
	int err = shm_read_handshake(conn, &msg);
	bool presented = false;

	if (err == EAGAIN)
		return;
	soft_client_heard(&conn->client);
	if (!err) {
		presented = present(conn, &msg);
		shm_message_release(conn, &msg);
	}
	if (presented)
		return;
	/* The answer carries our version, so that the other end can name a mismatch too. */
	shm_send_handshake(conn, SHM_REFUSE, -1, (struct adapl_private_data){ 0 });
	shm_conn_destroy(conn);
}

/* A process sends one request before it connects again, and the two should arrive in that order. */
static void take_earlier_request(struct soft_listener *listener, pid_t process)
{
	for (struct adapl_list *node = listener->silent.prev; node != &listener->silent;
	     node = node->prev) {
		struct shm_conn *conn = adapl_container_of(node, struct shm_conn, client.node);

		if (conn->pid == process) {
			shm_take_request(conn);
			return;
		}
	}
}

static struct soft_client *admit(struct soft_listener *listener, int fd)
{
	struct shm_conn *conn;

	if (shm_conn_create(listener_of(listener)->dev, &conn)) {
		shm_close_socket(fd);
		return NULL;
	}
	if (shm_conn_set_socket(conn, fd)) {
		shm_conn_destroy(conn);
		return NULL;
	}
	take_earlier_request(listener, conn->pid);
	conn->phase = SHM_AWAITING_REQUEST;
	return &conn->client;
}

static void hear(struct soft_client *client)
{
	shm_take_request(adapl_container_of(client, struct shm_conn, client));
}

static void destroy(struct soft_client *client)
{
	shm_conn_destroy(adapl_container_of(client, struct shm_conn, client));
}

static const struct soft_listener_ops listener_ops = { admit, hear, destroy,
						       .takes_descriptors = true };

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
	if (is_shadowed(dev, addr, listener->qual))
		err = EADDRINUSE;
	else
		err = soft_listener_start(&listener->soft, dev->soft.dev.ia, &listener_ops, fd,
					  1000 * ADAPL_MS * SOFT_REQUEST_TIME);
	if (err) {
		shm_unbind(&listener->name);
		close(fd);
	}
	return err;
}

/* The kernel queues one more than the backlog, so even a share of 0 lets requests through. */
static void set_backlog(const struct shm_listener *listener)
{
	listen(listener->soft.watch.fd, (int)(SHM_BACKLOG / listener->dev->num_listeners));
}

static void share_backlog(struct shm_device *dev)
{
	if (dev->num_listeners > SHM_BACKLOG + 1)
		return;
	adapl_list_for_each(node, &dev->listeners)
		set_backlog(adapl_container_of(node, struct shm_listener, node));
}

int shm_listen(struct adapl_device *base, const union adapl_addr *addr, DAT_CONN_QUAL qual,
	       struct adapl_listener **out)
{
	struct shm_device *dev = shm_device_of(base);
	struct shm_listener *listener;
	int err, lock;

	if (addr && !shm_is_local(addr) && !adapl_addr_equal(addr, &base->addr))
		return EADDRNOTAVAIL;
	if (!addr || adapl_addr_is_wildcard(addr))
		addr = dev->wildcard || addr ? NULL : &base->addr;
	listener = calloc(1, sizeof(*listener));
	if (!listener)
		return ENOMEM;
	listener->dev = dev;
	listener->qual = qual;
	lock = shm_lock_names(dev);
	err = open_socket(listener, addr);
	if (lock >= 0)
		close(lock);
	if (!err) {
		dev->num_listeners++;
		set_backlog(listener);
		share_backlog(dev);
		adapl_list_add(&dev->listeners, &listener->node);
		*out = &listener->soft.base;
		return 0;
	}
	if (err != EADDRINUSE)
		adapl_log(base->ia, ADAPL_LOG_ERROR, "cannot listen: %s", strerror(err));
	adapl_free(listener);
	return err;
}

void shm_unlisten(struct adapl_listener *base)
{
	struct shm_listener *listener = adapl_container_of(base, struct shm_listener, soft.base);

	adapl_list_del(&listener->node);
	listener->dev->num_listeners--;
	share_backlog(listener->dev);
	soft_listener_stop(&listener->soft);
	shm_unbind(&listener->name);
	shm_close_listening_socket(listener->soft.watch.fd);
	adapl_free(listener);
}

int shm_open_port(struct adapl_qp *qp, uint32_t qpn, struct adapl_conn **conn)
{
	struct shm_device *dev = shm_device_of(qp->pd->dev);
	struct shm_name name;
	int err = shm_port_name(dev, qpn, &name);
	int fd = err ? -err : shm_bind(dev, SOCK_DGRAM, &name);

	if (fd < 0)
		return -fd;
	err = soft_datagram_open(&dev->soft, qp, fd, qpn,
				 dev->any_user ? SOFT_ANY_USER : SOFT_OWN_USER, conn);
	if (err) {
		shm_unbind(&name);
		close(fd);
	}
	return err;
}

int shm_open_datagram(struct adapl_qp *qp, struct adapl_conn **conn)
{
	int err = EADDRINUSE;

	/* 0 and 1 are management ports on InfiniBand, and programs know that. */
	for (int i = 0; i < PORT_TRIES && err == EADDRINUSE; i++)
		err = shm_open_port(qp, 2 + adapl_now() % (MAX_QPN - 2), conn);
	return err == EADDRINUSE ? EAGAIN : err;
}
