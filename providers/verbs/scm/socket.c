/* SPDX-License-Identifier: BSD-2-Clause */
/* A connection's socket, on either side. */
#include <netinet/tcp.h>
#include <unistd.h>

#include "providers/verbs/scm/scm.h"

static int turn_on(int fd, int level, int option)
{
	return setsockopt(fd, level, option, &(int){ 1 }, sizeof(int));
}

int vrb_scm_bound_socket(union adapl_addr addr, uint16_t port)
{
	int fd = socket(addr.sa.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), err;

	if (fd < 0)
		return -errno;
	adapl_addr_set_port(&addr, port);
	/* Accepted sockets inherit the options. */
	if (!turn_on(fd, SOL_SOCKET, SO_REUSEADDR) && !turn_on(fd, IPPROTO_TCP, TCP_NODELAY) &&
	    !turn_on(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT) &&
	    !bind(fd, &addr.sa, adapl_addr_size(&addr)))
		return fd;
	err = errno;
	close(fd);
	return -err;
}

static void timed_out(struct adapl_timer *timer)
{
	vrb_end(adapl_container_of(timer, struct vrb_conn, scm.timer), ADAPL_END_TIMED_OUT);
}

int vrb_scm_attach(struct vrb_conn *conn, int fd, uint32_t events,
		   void (*ready)(struct adapl_watch *, uint32_t))
{
	struct adapl_watch *watch = &conn->scm.watch;
	int err;

	adapl_timer_init(&conn->scm.timer, timed_out);
	*watch = (struct adapl_watch){ .fd = fd, .ready = ready };
	err = adapl_watch_add(conn->dev->base.ia, watch, events);
	if (err) {
		watch->ready = NULL;
		close(fd);
	}
	return err;
}

void vrb_scm_detach(struct vrb_conn *conn)
{
	struct adapl_watch *watch = &conn->scm.watch;

	if (!watch->ready)
		return;
	adapl_timer_stop(&conn->scm.timer);
	vrb_unwatch(conn->dev, watch);
	/* A child that has not reached its exec yet would keep the connection open. */
	shutdown(watch->fd, SHUT_RDWR);
	close(watch->fd);
}

int vrb_scm_note_local(struct vrb_conn *conn)
{
	union adapl_addr *local = &conn->base.local;

	if (getsockname(conn->scm.watch.fd, &local->sa, &(socklen_t){ sizeof(*local) }))
		return errno;
	conn->scm.local = *local;
	adapl_addr_set_port(local, 0);
	return 0;
}

/* libdaploscm takes a message with one read. So few bytes always fit the socket's buffer. */
static int send_whole(struct vrb_conn *conn, const void *bytes, size_t size)
{
	ssize_t sent;

	if (!conn->scm.watch.ready)
		return ECONNRESET;
	sent = send(conn->scm.watch.fd, bytes, size, MSG_NOSIGNAL);
	if (sent < 0)
		return errno;
	return (size_t)sent == size ? 0 : ENOBUFS;
}

int vrb_scm_send(struct vrb_conn *conn, struct vrb_scm_message *message,
		 struct adapl_private_data data)
{
	uint8_t bytes[VRB_SCM_MAX_SIZE];

	message->data_size = data.size;
	if (data.size)
		memcpy(message->data, data.bytes, data.size);
	return send_whole(conn, bytes, vrb_scm_encode(message, bytes));
}

int vrb_scm_send_prefix(struct vrb_conn *conn, uint16_t version, enum vrb_scm_op op)
{
	const struct vrb_scm_prefix prefix = { htons(version), htons(op) };

	return send_whole(conn, &prefix, sizeof(prefix));
}

int vrb_scm_fill(struct vrb_conn *conn, size_t size)
{
	struct vrb_scm_conn *scm = &conn->scm;
	ssize_t got = recv(scm->watch.fd, scm->input + scm->used, size - scm->used, 0);

	if (got <= 0)
		return got ? errno : ECONNRESET;
	scm->used += got;
	return scm->used < size ? EAGAIN : 0;
}

int vrb_scm_receive(struct vrb_conn *conn, const char **fault)
{
	struct vrb_scm_conn *scm = &conn->scm;
	int err = vrb_scm_fill(conn, sizeof(scm->input));

	if (!err || err == EAGAIN)
		err = vrb_scm_decode(scm->input, scm->used, &scm->peer, fault);
	if (!err)
		scm->used = 0;
	return err;
}

/* A disconnect's bytes, an end of stream and an error all mean the same. */
static void peer_disconnected(struct adapl_watch *watch, uint32_t events)
{
	struct vrb_conn *conn = vrb_scm_conn(watch);

	(void)events;
	if (vrb_scm_fill(conn, sizeof(conn->scm.input)) == EAGAIN && !conn->scm.used)
		return;
	vrb_scm_detach(conn);
	vrb_peer_disconnected(conn);
}

void vrb_scm_finish(struct vrb_conn *conn)
{
	struct adapl_private_data data = { conn->scm.peer.data, conn->scm.peer.data_size };
	struct adapl_ah *ah = NULL;

	adapl_timer_stop(&conn->scm.timer);
	if (!conn->datagram) {
		conn->scm.used = 0;
		conn->scm.watch.ready = peer_disconnected;
		vrb_established(conn, data);
	} else if (vrb_scm_create_ah(conn, &ah)) {
		vrb_end(conn, ADAPL_END_REFUSED);
	} else {
		adapl_conn_resolved(&conn->base, ah, data);
	}
}
