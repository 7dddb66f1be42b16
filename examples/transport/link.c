/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An example link: DAT between one user's processes, over Unix sockets. It only carries packets.
 * The engine makes sends, RDMA, atomics, RMRs and SRQs of them.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <anydapl/socket.h>
#include <anydapl/soft/channel.h>

enum {
	MTU = 8 << 10,
	/* The two windows and their acknowledgements fit a socket, so a send never has to wait. */
	WINDOW = 32 << 10,
	SOCKET_SPACE = 8 * WINDOW,
	READ_BATCH = 256,
};

struct listener {
	struct adapl_acceptor acceptor;
	struct soft_domain *domain;
};

struct conn {
	struct soft_channel channel;
	struct adapl_watch watch;
	struct adapl_client client;
	bool pending; /* it is the acceptor's, until its request has come */
};

static struct conn *conn_of(struct soft_channel *channel)
{
	return adapl_container_of(channel, struct conn, channel);
}

static bool send_packet(struct soft_channel *channel, const struct iovec *iov, unsigned int count)
{
	struct msghdr message = { .msg_iov = (struct iovec *)iov, .msg_iovlen = count };
	int fd = conn_of(channel)->watch.fd;

	/* sendmsg() is a cancellation point. */
	if (syscall(SYS_sendmsg, fd, &message, MSG_NOSIGNAL) >= 0)
		return true;
	/* The handler sees this, and ends the channel. Only a handshake fails at once. */
	shutdown(fd, SHUT_RDWR);
	return channel->conn.established;
}

/* Returns the packet's length, 0 at the end, or -1 if there is none yet. */
static ssize_t read_packet(const struct conn *conn, char packet[MTU])
{
	ssize_t length = recv(conn->watch.fd, packet, MTU, 0);

	/* A peer that closed with input unread is reported first. What it sent is still there. */
	if (length < 0 && errno == ECONNRESET)
		length = recv(conn->watch.fd, packet, MTU, 0);
	return length < 0 && errno != EAGAIN ? 0 : length;
}

static void read_packets(struct soft_channel *channel)
{
	char packet[MTU];
	ssize_t length = -1;

	for (int i = 0; i < READ_BATCH && channel->conn.up; i++) {
		length = read_packet(conn_of(channel), packet);
		if (length <= 0)
			break;
		soft_channel_input(channel, packet, length);
	}
	if (!length && !channel->conn.closed)
		soft_channel_hang_up(channel);
}

static void read_request(struct adapl_client *client)
{
	struct conn *conn = adapl_container_of(client, struct conn, client);
	char packet[MTU];
	ssize_t length = read_packet(conn, packet);

	if (length < 0)
		return;
	conn->pending = false;
	adapl_client_done(client);
	soft_channel_take_request(&conn->channel, &client->acceptor->base, packet, length);
}

/* It runs in the adapter's thread until the channel is attached, and then in its worker's. */
static void ready(struct adapl_watch *watch, uint32_t events)
{
	struct conn *conn = adapl_container_of(watch, struct conn, watch);
	struct soft_channel *channel = &conn->channel;
	char packet[MTU];
	ssize_t length;

	(void)events;
	if (channel->conn.established) {
		read_packets(channel);
		soft_channel_progress(channel->conn.set, false);
	} else if (conn->pending) {
		read_request(&conn->client);
	} else if ((length = read_packet(conn, packet)) > 0 && channel->conn.qp) {
		soft_channel_take_reply(channel, packet, length);
	} else if (length >= 0) {
		soft_channel_hang_up(channel);
	}
}

static int attach(struct soft_channel *channel)
{
	return adapl_watch_move(channel->conn.set->loop, &conn_of(channel)->watch, EPOLLIN);
}

static void close_socket(struct soft_channel *channel)
{
	adapl_watch_remove(&conn_of(channel)->watch);
	adapl_socket_close(conn_of(channel)->watch.fd);
}

static void free_conn(struct soft_channel *channel)
{
	adapl_free(conn_of(channel));
}

static const struct soft_channel_ops channel_ops = {
	.send = send_packet,
	.drain = read_packets,
	.close = close_socket,
	.free = free_conn,
	.attach = attach,
};

static bool is_own_user(int fd)
{
	struct ucred peer;

	return !getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) &&
	       peer.uid == geteuid();
}

/* It owns `fd`, also on failure. */
static struct conn *new_conn(struct soft_domain *domain, struct adapl_qp *qp, int fd)
{
	struct conn *conn = is_own_user(fd) ? calloc(1, sizeof(*conn)) : NULL;

	setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){ SOCKET_SPACE }, sizeof(int));
	if (conn)
		conn->watch = (struct adapl_watch){ .fd = fd, .ready = ready };
	if (!conn || adapl_watch_add(adapl_ia_loop(domain->dev->base.ia), &conn->watch, EPOLLIN)) {
		adapl_free(conn);
		close(fd);
		return NULL;
	}
	soft_channel_init(&conn->channel, domain, &channel_ops, qp, MTU, WINDOW);
	return conn;
}

/* Binds or connects a new socket to the qualifier's abstract name. It returns an error negated. */
static int open_socket(int family, DAT_CONN_QUAL qual, bool listens)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };
	int fd = adapl_socket_new(AF_UNIX, SOCK_SEQPACKET), err;

	if (fd < 0)
		return fd;
	snprintf(name.sun_path + 1, sizeof(name.sun_path) - 1, "dapl-example-%d-%" PRIu64, family,
		 qual);
	if (listens ? !bind(fd, (struct sockaddr *)&name, sizeof(name)) :
		      !connect(fd, (struct sockaddr *)&name, sizeof(name)))
		return fd;
	err = errno;
	close(fd);
	return -err;
}

static int connect_to(struct soft_domain *domain, struct adapl_qp *qp, const union adapl_addr *addr,
		      DAT_CONN_QUAL qual, struct adapl_private_data data, struct soft_conn **out)
{
	int fd = adapl_addr_is_loopback(addr) ? open_socket(addr->sa.sa_family, qual, false) :
						-EHOSTUNREACH;
	struct conn *conn = fd < 0 ? NULL : new_conn(domain, qp, fd);

	if (!conn)
		return fd < 0 ? -fd : ECONNABORTED;
	*out = &conn->channel.conn;
	return soft_channel_connect(&conn->channel, addr, qual, data);
}

static struct adapl_client *admit(struct adapl_acceptor *acceptor, int fd)
{
	struct listener *listener = adapl_container_of(acceptor, struct listener, acceptor);
	struct conn *conn = new_conn(listener->domain, NULL, fd);

	if (!conn)
		return NULL;
	conn->pending = true;
	return &conn->client;
}

static void drop(struct adapl_client *client)
{
	soft_conn_destroy(&adapl_container_of(client, struct conn, client)->channel.conn);
}

static int listen_at(struct soft_domain *domain, const union adapl_addr *addr, DAT_CONN_QUAL qual,
		     struct adapl_listener **out)
{
	static const struct adapl_acceptor_ops ops = { admit, read_request, drop, NULL };
	bool is_ours = !addr || adapl_addr_is_loopback(addr) || adapl_addr_is_wildcard(addr);
	int fd = is_ours ? open_socket(addr ? addr->sa.sa_family : AF_INET, qual, true) :
			   -EADDRNOTAVAIL;
	struct listener *listener;
	int err = ENOMEM;

	if (fd < 0)
		return -fd;
	listener = calloc(1, sizeof(*listener));
	if (listener)
		err = adapl_acceptor_start(&listener->acceptor, domain->dev->base.ia, &ops, fd,
					   1000 * ADAPL_MS * ADAPL_REQUEST_TIME);
	if (err) {
		adapl_free(listener);
		close(fd);
		return err;
	}
	listener->domain = domain;
	*out = &listener->acceptor.base;
	return 0;
}

static void unlisten(struct adapl_listener *base)
{
	struct listener *listener = adapl_container_of(base, struct listener, acceptor.base);

	adapl_acceptor_stop(&listener->acceptor);
	adapl_socket_close(listener->acceptor.watch.fd);
	adapl_free(listener);
}

static int open_link(struct soft_device *dev, const struct soft_config *config,
		     struct soft_domain **domain)
{
	bool wildcard;

	(void)config;
	soft_choose_address(dev, NULL, &wildcard);
	dev->base.caps.max_private_data = SOFT_CHANNEL_PRIVATE_DATA;
	*domain = calloc(1, sizeof(**domain));
	return *domain ? 0 : ENOMEM;
}

static void close_link(struct soft_domain *domain)
{
	adapl_free(domain);
}

static const struct adapl_param no_params[] = { { .key = NULL } };

static const struct soft_link unix_link = {
	.abi = ADAPL_TRANSPORT_ABI,
	.name = "unix",
	.params = no_params,
	.open = open_link,
	.close = close_link,
	.listen = listen_at,
	.unlisten = unlisten,
	.connect = connect_to,
};

void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *instance_data)
{
	soft_register(&unix_link, info, instance_data);
}

void dat_provider_fini(const DAT_PROVIDER_INFO *info)
{
	adapl_unregister(info);
}
