/* SPDX-License-Identifier: BSD-2-Clause */
/* The initiator's side of setting up a connection. */
#include <errno.h>
#include <sys/epoll.h>
#include <sys/param.h>

#include <anydapl/rejection.h>
#include "providers/tcp/tcp.h"

static bool is_unreachable(int err)
{
	/* EINVAL: from a loopback address to any other, or by a blackhole route. */
	return err == EHOSTUNREACH || err == ENETUNREACH || err == EHOSTDOWN || err == ENETDOWN ||
	       err == ETIMEDOUT || err == EACCES || err == EPERM || err == EINVAL ||
	       err == EAFNOSUPPORT || err == EADDRNOTAVAIL;
}

static void fail(struct tcp_conn *conn, int err)
{
	if (err == ECONNRESET && conn->phase == TCP_AWAITING_REPLY && conn->tls && !conn->has_input)
		tcp_explain(
			conn,
			"the peer closed without answering TLS; an iWARP device needs security=none");
	else if (err == ECONNRESET && conn->phase == TCP_AWAITING_REPLY && !conn->tls &&
		 conn->mpa.enhanced)
		soft_explain(
			&conn->soft,
			"the peer closed without a reply; if it knows only revision 1 of MPA, use mpa=1");
	else if (err != EPROTO)
		soft_explain(&conn->soft, "%s", strerror(err));
	if (err == ECONNREFUSED)
		soft_end(&conn->soft, ADAPL_END_NO_LISTENER);
	else
		soft_end(&conn->soft,
			 is_unreachable(err) ? ADAPL_END_UNREACHABLE : ADAPL_END_REFUSED);
}

static struct mpa_params compose_request(const struct tcp_conn *conn)
{
	const struct adapl_qp *qp = conn->soft.qp;
	const struct tcp_device *dev = conn->dev;
	bool enhanced = dev->enhanced || qp->datagram;

	return (struct mpa_params){
		.datagram = qp->datagram,
		.crc = dev->crc,
		.enhanced = enhanced,
		.revision = enhanced ? 2 : 1,
		.ird = tcp_read_slots(dev, qp->reads_in),
		.ord = tcp_read_slots(dev, qp->reads_out),
		.port = qp->datagram ? soft_port_for(&conn->soft)->qpn : 0,
		.peer_to_peer = enhanced,
		.rtr_types = 1 << RDMAP_WRITE | 1 << RDMAP_READ | 1 << RDMAP_SEND,
	};
}

int tcp_connect(struct soft_domain *domain, struct adapl_qp *qp, const union adapl_addr *addr,
		DAT_CONN_QUAL qual, struct adapl_private_data data, struct soft_conn **out)
{
	struct tcp_device *dev = tcp_device_of(domain);
	struct tcp_conn *conn;
	int fd, err;

	/* The endpoint's UDP socket is bound to the adapter's address. */
	if (qp->datagram && !dev->wildcard &&
	    addr->sa.sa_family != dev->domain.dev->base.addr.sa.sa_family) {
		adapl_connect_explain(qp, "the adapter's address is of the other IP version");
		return EHOSTUNREACH;
	}
	fd = tcp_connect_socket(dev, addr, tcp_port_of(dev, qual));
	err = fd < 0 ? -fd : tcp_conn_create(dev, qp, fd, EPOLLOUT, &conn);
	if (fd < 0 || err) {
		adapl_connect_explain(qp, "%s", strerror(err));
		return is_unreachable(err) ? EHOSTUNREACH : err;
	}

	conn->phase = TCP_CONNECTING;
	conn->soft.base.remote = *addr;
	conn->soft.base.remote_port = qual;
	conn->mpa = compose_request(conn);
	if (!tcp_queue_mpa(conn, &conn->mpa, &data)) {
		soft_conn_destroy(&conn->soft);
		return ENOMEM;
	}
	adapl_timer_start(conn->context->loop, &conn->timer, tcp_timeout(dev));
	*out = &conn->soft;
	return 0;
}

/* With nobody listening, the kernel may choose the destination port as the source port. */
static bool is_self_connected(struct tcp_conn *conn)
{
	struct adapl_conn *base = &conn->soft.base;
	union adapl_addr remote = { 0 };

	return adapl_socket_remote_name(conn->watch.fd, &remote) == base->local_port &&
	       !strcmp(adapl_addr_text(&remote).text, adapl_addr_text(&base->local).text);
}

/* The key is loaded only once the socket has connected. */
static int check_connection(struct tcp_conn *conn)
{
	struct adapl_conn *base = &conn->soft.base;
	int err = adapl_socket_error(conn->watch.fd);

	if (err)
		return err;
	base->local_port = adapl_socket_local_name(conn->watch.fd, &base->local);
	if (is_self_connected(conn))
		return ECONNREFUSED;
	return conn->dev->security && !conn->tls ? tcp_tls_connect(conn) : 0;
}

void tcp_send_request(struct tcp_conn *conn)
{
	int err = check_connection(conn);
	ssize_t sent = err ? -err : tcp_drain(&conn->out, conn->watch.fd, 0);

	if (sent < 0) {
		fail(conn, (int)-sent);
	} else if (!tcp_buffered(&conn->out)) {
		conn->phase = TCP_AWAITING_REPLY;
		adapl_timer_stop(&conn->timer);
		tcp_expect_acknowledgement(conn);
		adapl_watch_modify(&conn->watch, EPOLLIN);
	}
}

/* An empty message lets the responder send. A Write costs it least. */
static bool send_rtr(struct tcp_conn *conn, unsigned int rtr_types)
{
	if (rtr_types & 1 << RDMAP_WRITE && conn->delivery.by_read) {
		tcp_frame_ack(conn);
	} else if (rtr_types & 1 << RDMAP_WRITE) {
		tcp_frame_message(conn, RDMAP_WRITE, NULL, 0);
	} else if (rtr_types & 1 << RDMAP_READ && conn->delivery.by_read) {
		conn->peer = TCP_PEER_FOREIGN;
		tcp_frame_empty_read(conn);
	} else if (rtr_types & 1 << RDMAP_SEND) {
		tcp_frame_message(conn, RDMAP_SEND, NULL, 0);
	} else {
		return tcp_fail(conn, TERMINATE_NO_RTR, NULL,
				"the peer accepts no message as the first");
	}
	tcp_send_batch(conn);
	return true;
}

static void negotiate(struct tcp_conn *conn, const struct mpa_params *reply,
		      struct adapl_private_data data)
{
	const struct mpa_params *request = &conn->mpa;
	uint32_t most = conn->soft.dev->base.caps.max_reads_in;

	conn->phase = TCP_AWAITING_RTR;
	conn->may_send = true;
	conn->crc = request->crc || reply->crc;
	conn->ord = MIN(request->ord, reply->ird);
	conn->ird = reply->ord == MPA_LIMIT ? most : MAX(request->ird, reply->ord);
	if (conn->ird > most) {
		tcp_fail(conn, TERMINATE_IRD, NULL,
			 "the peer wants more reads outstanding than can be held");
		return;
	}
	tcp_choose_acknowledgement(conn, reply);
	adapl_worker_lock(soft_worker(&conn->soft));
	if (!request->peer_to_peer || !reply->peer_to_peer || send_rtr(conn, reply->rtr_types)) {
		tcp_start(conn, data);
		tcp_take_frames(conn);
	}
	adapl_worker_unlock(soft_worker(&conn->soft));
}

void tcp_take_reply(struct tcp_conn *conn)
{
	struct adapl_private_data data;
	struct mpa_params reply;
	int err = tcp_read_mpa(conn, true, &reply, &data);

	if (err == EAGAIN)
		return;
	if (err)
		fail(conn, err);
	else if (reply.reject && adapl_parse_rejection(&data))
		soft_rejected(&conn->soft, data);
	else if (reply.reject || reply.markers || reply.datagram != conn->mpa.datagram)
		soft_end(&conn->soft, ADAPL_END_REFUSED);
	else if (reply.datagram)
		tcp_resolve(conn, reply.port, data);
	else
		negotiate(conn, &reply, data);
}
