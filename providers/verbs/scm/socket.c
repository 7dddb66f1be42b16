/* SPDX-License-Identifier: BSD-2-Clause */
/* A connection's socket, on either side. */
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "providers/verbs/scm/scm.h"

int vrb_scm_bound_socket(const union adapl_addr *addr, uint16_t port)
{
	int fd = adapl_socket_bound(SOCK_STREAM, addr, port), err;

	/* Accepted sockets inherit the option. */
	if (fd < 0 || !setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)))
		return fd;
	err = errno;
	close(fd);
	return -err;
}

static void timed_out(struct adapl_timer *timer)
{
	vrb_end_attempt(adapl_container_of(timer, struct vrb_conn, scm.timer), ADAPL_END_TIMED_OUT);
}

int vrb_scm_attach(struct vrb_conn *conn, int fd, uint32_t events,
		   void (*ready)(struct adapl_watch *, uint32_t))
{
	struct adapl_watch *watch = &conn->scm.watch;
	int err;

	adapl_timer_init(&conn->scm.timer, timed_out);
	*watch = (struct adapl_watch){ .fd = fd, .ready = ready };
	err = adapl_watch_add(vrb_adapter_loop(conn->dev), watch, events);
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
	if (conn->state != VRB_ESTABLISHED)
		adapl_timer_stop(&conn->scm.timer);
	vrb_unwatch(watch);
	adapl_socket_close(watch->fd);
}

void vrb_scm_store_local(struct vrb_conn *conn)
{
	uint16_t port = adapl_socket_local_name(conn->scm.watch.fd, &conn->base.local);

	conn->scm.local = conn->base.local;
	adapl_addr_set_port(&conn->scm.local, port);
}

/* libdaploscm takes a message with one read. It is short, and always fits the socket's buffer. */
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

/* A worker ends its connections without the adapter's lock, so the socket moves to its loop. */
static void establish(struct vrb_conn *conn, struct adapl_private_data data)
{
	struct adapl_worker *worker = vrb_lock(conn);
	int err = adapl_watch_move(vrb_worker_loop(conn->set), &conn->scm.watch, EPOLLIN);

	if (err) {
		vrb_failed(conn->dev, "watch for events", err);
		vrb_end(conn, ADAPL_END_REFUSED);
	} else {
		conn->scm.used = 0;
		conn->scm.watch.ready = peer_disconnected;
		vrb_established(conn, data);
	}
	vrb_unlock(worker);
}

void vrb_scm_finish(struct vrb_conn *conn)
{
	struct adapl_private_data data = { conn->scm.peer.data, conn->scm.peer.data_size };
	struct adapl_ah *ah = NULL;

	adapl_timer_stop(&conn->scm.timer);
	if (!conn->datagram)
		establish(conn, data);
	else if (vrb_scm_create_ah(conn, &ah))
		vrb_end_attempt(conn, ADAPL_END_REFUSED);
	else
		vrb_resolved(conn, ah, data);
}
