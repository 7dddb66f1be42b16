/* SPDX-License-Identifier: BSD-2-Clause */
/* Datagram endpoints, each on a datagram socket that the link has bound. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "dapl/progress/discard.h"
#include "providers/soft/place.h"
#include "providers/soft/user.h"

enum {
	DATAGRAM_VERSION = 1,
	RECEIVE_BATCH = 64,
	/* Milliseconds for which a full receiver is given the chance to catch up. */
	PATIENCE = 200,
};

struct header {
	uint8_t magic[2];
	uint8_t version;
	uint8_t solicited;
};

_Static_assert(sizeof(struct header) + SOFT_MTU == SOFT_MAX_DATAGRAM, "the header");

static const struct header own_header = { { 'u', 'd' }, DATAGRAM_VERSION, 0 };

static const uint64_t discard_pause = 20 * ADAPL_MS;

union credentials {
	struct cmsghdr header;
	char space[CMSG_SPACE(sizeof(struct ucred))];
};

struct soft_ah {
	struct adapl_ah ah;
	bool stuck; /* its last datagram was dropped, so the next is not waited for */
	socklen_t size;
	struct sockaddr_storage addr;
	struct soft_secret secret;
};

struct port {
	struct soft_conn soft;
	struct adapl_watch watch;
	struct adapl_timer retry, resume;
	unsigned int retries;
	uint32_t qpn;
	enum soft_senders senders;
	struct soft_cipher *cipher;
	struct adapl_conn *local;
	/* Nobody else reads meanwhile, or one would take what the other has peeked at. */
	bool discarding;
	pthread_t discarder;
};

static struct port *port_of(struct adapl_conn *conn)
{
	return adapl_container_of(conn, struct port, soft.conn);
}

static ssize_t send_message(const struct port *port, struct soft_ah *ah,
			    const struct msghdr *message)
{
	if (port->local && ah->addr.ss_family == AF_UNIX)
		port = port_of(port->local);
	if (port->cipher)
		return port->cipher->send(port->cipher, port->watch.fd, &ah->secret, message);
	/* sendmsg() is a cancellation point. */
	return syscall(SYS_sendmsg, port->watch.fd, message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* Returns false if it is worth trying again. Any other failure is a datagram lost. */
static bool transmit(struct port *port, const struct adapl_wr *wr)
{
	struct soft_ah *ah = adapl_container_of(wr->ah, struct soft_ah, ah);
	struct header header = own_header;
	struct iovec iov[1 + ADAPL_MAX_SGE] = { { &header, sizeof(header) } };
	struct msghdr message = { .msg_name = &ah->addr, .msg_namelen = ah->size, .msg_iov = iov };
	bool full;

	header.solicited = !!(wr->flags & ADAPL_WR_SOLICITED);
	message.msg_iovlen =
		1 + soft_to_iovec((struct soft_cursor){ wr->sge, 0 }, wr->length, iov + 1);
	full = send_message(port, ah, &message) < 0 && errno == EAGAIN;
	if (full && !ah->stuck && port->retries++ < PATIENCE)
		return false;
	ah->stuck = full;
	port->retries = 0;
	return true;
}

static void send_queued(struct port *port)
{
	struct soft_conn *conn = &port->soft;
	struct adapl_wr *wr;

	while ((wr = conn->qp->sq.head)) {
		bool live = soft_segments_live(conn->dev, wr, conn->self.pd);

		if (live && !transmit(port, wr)) {
			adapl_timer_start(conn->dev->dev.ia, &port->retry, ADAPL_MS);
			return;
		}
		adapl_complete(conn->qp, wr, live ? DAT_DTO_SUCCESS : DAT_DTO_ERR_LOCAL_PROTECTION);
	}
}

static void retry(struct adapl_timer *timer)
{
	send_queued(adapl_container_of(timer, struct port, retry));
}

static void post(struct soft_conn *conn, struct adapl_wr *wr)
{
	if (wr == conn->qp->sq.head)
		send_queued(port_of(&conn->conn));
}

static void post_recv(struct soft_conn *conn)
{
	(void)conn;
}

static const struct soft_link datagram_link = { post, post_recv };

/* `bytes` starts with room for the routing header, which is left zero. */
static void deliver(struct soft_conn *conn, const char *bytes, uint32_t length, bool solicited)
{
	struct adapl_qp *qp = conn->qp;
	const struct adapl_wr *recv = qp->srq ? adapl_srq_take(qp, NULL) : qp->rq.head;
	DAT_DTO_COMPLETION_STATUS status = DAT_DTO_SUCCESS;

	if (!recv)
		return;
	if (length > recv->length)
		status = DAT_DTO_ERR_LOCAL_LENGTH;
	else if (!soft_segments_live(conn->dev, recv, conn->recv_pd))
		status = DAT_DTO_ERR_LOCAL_PROTECTION;
	else
		soft_scatter((struct soft_cursor){ recv->sge, 0 }, bytes, length, true);
	adapl_received(qp, status, length, solicited ? ADAPL_RECV_SOLICITED : 0, 0);
}

static bool from_stranger(struct msghdr *message)
{
	const struct cmsghdr *control = CMSG_FIRSTHDR(message);
	struct ucred sender;

	if (!control || control->cmsg_type != SCM_CREDENTIALS)
		return false;
	memcpy(&sender, CMSG_DATA(control), sizeof(sender));
	return !soft_is_same_user(sender.uid, getuid());
}

/* The length of the next datagram, or -1. One that brings descriptors stays, with MSG_CTRUNC. */
static ssize_t take(const struct port *port, struct msghdr *message, union credentials *control)
{
	bool local = port->senders != SOFT_NETWORK, checks_user = port->senders == SOFT_OWN_USER;
	ssize_t size;

	if (port->cipher)
		return port->cipher->receive(port->cipher, port->watch.fd, message);
	/* With no room for more than credentials, no descriptor can be forced on us. */
	message->msg_control = checks_user ? control : NULL;
	message->msg_controllen = checks_user ? sizeof(*control) : 0;
	size = recvmsg(port->watch.fd, message, MSG_DONTWAIT | (local ? MSG_PEEK : 0));
	if (size >= 0 && local && !(message->msg_flags & MSG_CTRUNC))
		recv(port->watch.fd, NULL, 0, MSG_DONTWAIT);
	return size;
}

static void resume(struct adapl_timer *timer)
{
	struct port *port = adapl_container_of(timer, struct port, resume);
	struct adapl_ia *ia = port->soft.dev->dev.ia;

	port->discarding = port->discarding && pthread_tryjoin_np(port->discarder, NULL);
	if (port->discarding)
		adapl_timer_start(ia, timer, discard_pause);
	else
		adapl_watch_modify(ia, &port->watch, EPOLLIN);
}

/* If it cannot start, the datagram is found again after the pause. */
static void discard_next(struct port *port)
{
	struct adapl_ia *ia = port->soft.dev->dev.ia;
	int copy = fcntl(port->watch.fd, F_DUPFD_CLOEXEC, 0);

	port->discarding = copy >= 0 && !adapl_start_discard(copy, &port->discarder);
	if (copy >= 0 && !port->discarding)
		close(copy);
	adapl_watch_modify(ia, &port->watch, 0);
	adapl_timer_start(ia, &port->resume, discard_pause);
}

static bool receive(struct port *port)
{
	char bytes[ADAPL_GRH_SIZE + SOFT_MTU];
	struct header header;
	struct iovec iov[] = { { &header, sizeof(header) }, { bytes + ADAPL_GRH_SIZE, SOFT_MTU } };
	struct msghdr message = { .msg_iov = iov, .msg_iovlen = 2 };
	union credentials control;
	ssize_t size = take(port, &message, &control);

	if (size < 0)
		return false;
	if (message.msg_flags & MSG_CTRUNC) {
		discard_next(port);
		return false;
	}
	if ((size_t)size < sizeof(header) || message.msg_flags & MSG_TRUNC ||
	    from_stranger(&message) ||
	    memcmp(&header, &own_header, offsetof(struct header, solicited)) != 0)
		return true;
	memset(bytes, 0, ADAPL_GRH_SIZE);
	deliver(&port->soft, bytes, ADAPL_GRH_SIZE + size - sizeof(header), header.solicited);
	return true;
}

static void ready(struct adapl_watch *watch, uint32_t events)
{
	(void)events;
	for (int i = 0; i < RECEIVE_BATCH; i++)
		if (!receive(adapl_container_of(watch, struct port, watch)))
			break;
}

int soft_datagram_open(struct soft_device *dev, struct adapl_qp *qp, int fd, uint32_t qpn,
		       enum soft_senders senders, struct adapl_conn **conn)
{
	struct port *port;
	int err;

	if (senders == SOFT_OWN_USER &&
	    setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){ 1 }, sizeof(int)))
		return errno;
	port = calloc(1, sizeof(*port));
	if (!port)
		return ENOMEM;
	soft_conn_init(&port->soft, dev, &datagram_link);
	soft_conn_attach(&port->soft, qp);
	adapl_timer_init(&port->retry, retry);
	adapl_timer_init(&port->resume, resume);
	port->qpn = qpn;
	port->senders = senders;
	port->watch = (struct adapl_watch){ .fd = fd, .ready = ready };
	err = adapl_watch_add(dev->dev.ia, &port->watch, EPOLLIN);
	if (err)
		adapl_free(port);
	else
		*conn = &port->soft.conn;
	return err;
}

bool soft_is_datagram(struct adapl_conn *conn)
{
	return soft_conn_of(conn)->link == &datagram_link;
}

uint32_t soft_datagram_qpn(struct adapl_conn *conn)
{
	return port_of(conn)->qpn;
}

struct soft_cipher **soft_datagram_cipher(struct adapl_conn *conn)
{
	return &port_of(conn)->cipher;
}

struct adapl_conn **soft_datagram_local(struct adapl_conn *conn)
{
	return &port_of(conn)->local;
}

/* The shutdown refuses new datagrams, so the queue runs out. */
static bool may_hold_descriptors(const struct port *port)
{
	/* Without a buffer, qemu-user's recvmsg() succeeds on an empty queue. */
	struct iovec iov = { &(char){ 0 }, 1 };
	struct msghdr message = { .msg_iov = &iov, .msg_iovlen = 1 };
	union credentials control;

	if (port->senders == SOFT_NETWORK)
		return false;
	shutdown(port->watch.fd, SHUT_RD);
	while (!port->discarding && take(port, &message, &control) >= 0)
		if (message.msg_flags & MSG_CTRUNC)
			return true;
	return port->discarding;
}

void soft_datagram_disconnect(struct adapl_conn *conn)
{
	struct port *port = port_of(conn);

	adapl_timer_stop(&port->retry);
	adapl_timer_stop(&port->resume);
	adapl_watch_remove(port->soft.dev->dev.ia, &port->watch);
	if (port->discarding)
		pthread_detach(port->discarder);
	if (may_hold_descriptors(port))
		adapl_discard(port->watch.fd);
	else
		close(port->watch.fd);
}

void soft_datagram_free(struct adapl_conn *conn)
{
	struct port *port = port_of(conn);

	if (port->cipher)
		port->cipher->destroy(port->cipher);
	adapl_free(port);
}

struct adapl_ah *soft_create_ah(uint32_t qpn, const struct sockaddr *addr, socklen_t size)
{
	struct soft_ah *ah = calloc(1, sizeof(*ah));

	if (!ah)
		return NULL;
	ah->ah.qpn = qpn;
	ah->size = size;
	memcpy(&ah->addr, addr, size);
	return &ah->ah;
}

struct soft_secret *soft_ah_secret(struct adapl_ah *ah)
{
	return &adapl_container_of(ah, struct soft_ah, ah)->secret;
}

void soft_free_ah(struct adapl_ah *ah)
{
	explicit_bzero(soft_ah_secret(ah), sizeof(struct soft_secret));
	adapl_free(adapl_container_of(ah, struct soft_ah, ah));
}
