/* SPDX-License-Identifier: BSD-2-Clause */
/* Listening for connections. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "providers/shm/discard.h"
#include "providers/shm/shm.h"

struct shm_listener {
	struct adapl_acceptor acceptor;
	struct shm_device *dev;
	struct adapl_list node;
	DAT_CONN_QUAL qual;
	struct shm_name name;
};

static struct shm_listener *listener_of(struct adapl_acceptor *acceptor)
{
	return adapl_container_of(acceptor, struct shm_listener, acceptor);
}

static bool report_request(struct shm_conn *conn, struct shm_message *msg)
{
	const struct shm_handshake *handshake = &msg->handshake;
	struct adapl_conn *base = &conn->soft.base;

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
	base->local_port = listener_of(conn->client.acceptor)->qual;
	base->remote = handshake->from;
	base->remote_port = handshake->port;
	conn->phase = SHM_REQUESTED;
	return soft_request(&conn->client.acceptor->base, &conn->soft, conn->datagram,
			    (struct adapl_private_data){ handshake->data, handshake->data_size });
}

void shm_take_request(struct shm_conn *conn)
{
	struct shm_message msg;
	int err = shm_read_handshake(conn, &msg);
	bool reported = false;

	if (err == EAGAIN)
		return;
	adapl_client_done(&conn->client);
	if (!err) {
		reported = report_request(conn, &msg);
		shm_message_release(conn, &msg);
	}
	if (reported)
		return;
	/* The answer carries our version, so that the other end can name a mismatch too. */
	shm_send_handshake(conn, SHM_REFUSE, -1, (struct adapl_private_data){ 0 });
	soft_conn_destroy(&conn->soft);
}

/* A process sends one request before it connects again, and the two should arrive in that order. */
static void take_earlier_request(struct adapl_acceptor *listener, pid_t process)
{
	for (struct adapl_list *node = listener->pending.prev; node != &listener->pending;
	     node = node->prev) {
		struct shm_conn *conn = adapl_container_of(node, struct shm_conn, client.node);

		if (conn->pid == process) {
			shm_take_request(conn);
			return;
		}
	}
}

static struct adapl_client *admit(struct adapl_acceptor *listener, int fd)
{
	struct shm_conn *conn;

	if (shm_conn_create(listener_of(listener)->dev, NULL, &conn)) {
		shm_close_socket(fd);
		return NULL;
	}
	if (shm_conn_set_socket(conn, fd)) {
		soft_conn_destroy(&conn->soft);
		return NULL;
	}
	take_earlier_request(listener, conn->pid);
	conn->phase = SHM_AWAITING_REQUEST;
	return &conn->client;
}

static void read_request(struct adapl_client *client)
{
	shm_take_request(adapl_container_of(client, struct shm_conn, client));
}

static void destroy(struct adapl_client *client)
{
	soft_conn_destroy(&adapl_container_of(client, struct shm_conn, client)->soft);
}

static const char *must_pause(void)
{
	return shm_discards_are_stuck() ? "another user has sent descriptors that do not close" :
					  NULL;
}

static const struct adapl_acceptor_ops listener_ops = { admit, read_request, destroy, must_pause };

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
		err = adapl_acceptor_start(&listener->acceptor, dev->ia, &listener_ops, fd,
					   1000 * ADAPL_MS * ADAPL_REQUEST_TIME);
	if (err) {
		shm_unbind(&listener->name);
		close(fd);
	}
	return err;
}

/* The kernel queues one more than the backlog, so even a share of 0 lets requests through. */
static void set_backlog(const struct shm_listener *listener)
{
	listen(listener->acceptor.watch.fd, (int)(SHM_BACKLOG / listener->dev->num_listeners));
}

static void share_backlog(struct shm_device *dev)
{
	if (dev->num_listeners > SHM_BACKLOG + 1)
		return;
	adapl_list_for_each(node, &dev->listeners)
		set_backlog(adapl_container_of(node, struct shm_listener, node));
}

int shm_listen(struct soft_domain *domain, const union adapl_addr *addr, DAT_CONN_QUAL qual,
	       struct adapl_listener **out)
{
	struct shm_device *dev = shm_device_of(domain);
	const struct adapl_device *base = &domain->dev->base;
	struct shm_listener *listener;
	int err, lock;

	/*
	 * A client that is refused here tries no other link, but one that finds no listener does.
	 */
	if (dev->shares_adapter && (!shm_is_shared(dev) || !shm_can_verify_peers(dev)))
		return EOPNOTSUPP;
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
		*out = &listener->acceptor.base;
		return 0;
	}
	if (err != EADDRINUSE)
		adapl_log(domain->dev->base.ia, ADAPL_LOG_ERROR, "cannot listen: %s",
			  strerror(err));
	adapl_free(listener);
	return err;
}

void shm_unlisten(struct adapl_listener *base)
{
	struct shm_listener *listener =
		adapl_container_of(base, struct shm_listener, acceptor.base);

	adapl_list_del(&listener->node);
	listener->dev->num_listeners--;
	share_backlog(listener->dev);
	adapl_acceptor_stop(&listener->acceptor);
	shm_unbind(&listener->name);
	shm_close_listening_socket(listener->acceptor.watch.fd);
	adapl_free(listener);
}
