/* SPDX-License-Identifier: BSD-2-Clause */
/* The responder's answer to a Request. */
#include <errno.h>
#include <sys/epoll.h>
#include <sys/param.h>

#include "providers/tcp/tls.h"

/* A Reply keeps the Request's revision and form. */
static struct mpa_params reply_to(const struct tcp_conn *conn, bool reject)
{
	const struct mpa_params *request = &conn->mpa;

	return (struct mpa_params){
		.reply = true,
		.datagram = request->datagram,
		.crc = request->crc || conn->dev->crc,
		.reject = reject,
		.enhanced = request->enhanced,
		.revision = request->revision,
	};
}

static void send_rejection(struct tcp_conn *conn, const struct adapl_private_data *data)
{
	struct mpa_params reply = reply_to(conn, true);

	if (conn->phase != TCP_REQUESTED || conn->mpa.reply)
		return;
	conn->mpa = reply;
	if (tcp_queue_mpa(conn, &reply, data))
		tcp_drain(&conn->out, conn->watch.fd, 0);
}

void tcp_reject(struct soft_conn *soft, struct adapl_private_data data)
{
	send_rejection(tcp_conn_of(soft), &data);
}

void tcp_refuse(struct tcp_conn *conn)
{
	send_rejection(conn, NULL);
}

/*
 * An empty Write costs least, and is also the answer to an initiator that offers nothing. Taking an
 * empty Read as well tells it that it may ask for acknowledgements.
 */
static unsigned int choose_rtr(unsigned int offered)
{
	unsigned int preferred = offered & (1 << RDMAP_WRITE | 1 << RDMAP_READ);

	if (preferred)
		return preferred;
	return offered ? offered : 1 << RDMAP_WRITE;
}

static void negotiate(struct tcp_conn *conn, struct mpa_params *reply)
{
	const struct mpa_params *request = &conn->mpa;
	const struct adapl_qp *qp = conn->soft.qp;
	uint32_t most = conn->soft.dev->base.caps.max_reads_in;

	conn->crc = reply->crc;
	conn->ird = MAX(tcp_read_slots(conn->dev, qp->reads_in), MIN(request->ord, most));
	conn->ord = MIN(tcp_read_slots(conn->dev, qp->reads_out), request->ird);
	tcp_choose_acknowledgement(conn, request);
	reply->ird = request->ord == MPA_LIMIT ? MPA_LIMIT : conn->ird;
	reply->ord = request->ird == MPA_LIMIT ? MPA_LIMIT : conn->ord;
	reply->peer_to_peer = request->peer_to_peer;
	if (reply->peer_to_peer)
		reply->rtr_types = choose_rtr(request->rtr_types);
}

int tcp_accept(struct soft_conn *soft, struct adapl_private_data data)
{
	struct tcp_conn *conn = tcp_conn_of(soft);
	struct mpa_params reply = reply_to(conn, false);
	uint16_t remote_port = conn->mpa.port;

	if (reply.datagram)
		reply.port = soft_port_for(&conn->soft)->qpn;
	else
		negotiate(conn, &reply);
	/* The peer's first datagram can come as soon as it has the Reply. */
	if (reply.datagram && conn->tls && !tcp_associate(conn))
		return ENOMEM;
	if (!tcp_queue_mpa(conn, &reply, &data))
		return ENOMEM;
	conn->mpa = reply;
	/* A socket that has sent nothing yet takes this much whole. */
	if (tcp_drain(&conn->out, conn->watch.fd, 0) < 0 || tcp_buffered(&conn->out))
		return ECONNRESET;
	if (reply.datagram) {
		tcp_resolve(conn, remote_port, adapl_no_data);
		return 0;
	}
	conn->phase = TCP_AWAITING_RTR;
	adapl_worker_lock(soft_worker(soft));
	if (reply.peer_to_peer) {
		adapl_watch_modify(&conn->watch, EPOLLIN);
		adapl_timer_start(conn->context->loop, &conn->timer,
				  tcp_timeout(conn->dev) / 8 * 7);
	} else {
		tcp_start(conn, adapl_no_data);
	}
	tcp_take_frames(conn);
	adapl_worker_unlock(soft_worker(soft));
	return 0;
}
