/* SPDX-License-Identifier: BSD-2-Clause */
/* The life of a connection: its socket, how it starts, and how it ends. */
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "providers/tcp/tcp.h"

enum {
	/* Checks for a pending acknowledgement, within one time-out. */
	CHECKS = 8,
};

static const uint64_t probe_period = 250 * ADAPL_MS;

static const struct soft_conn_ops conn_ops;

/* While a request is presented, and once a connection is up, only its end is watched for here. */
static void ready(struct adapl_watch *watch, uint32_t events)
{
	struct tcp_conn *conn = adapl_container_of(watch, struct tcp_conn, watch);

	if (conn->phase == TCP_CONNECTING)
		tcp_send_request(conn);
	else if (conn->phase == TCP_AWAITING_REPLY)
		tcp_take_reply(conn);
	else if (conn->phase == TCP_AWAITING_REQUEST)
		tcp_take_request(conn);
	else if (conn->phase == TCP_AWAITING_RTR)
		tcp_receive_rtr(conn);
	else if (conn->phase == TCP_REQUESTED)
		soft_abandon(&conn->soft);
	else if (events == EPOLLERR)
		tcp_take_error(conn);
	else
		tcp_hang_up(conn);
}

void tcp_expect_acknowledgement(struct tcp_conn *conn)
{
	if (!adapl_list_linked(&conn->timer.node))
		adapl_timer_start_roughly(conn->context->loop, &conn->timer,
					  tcp_timeout(conn->dev) / CHECKS);
}

static void break_on_timeout(struct tcp_conn *conn)
{
	conn->send_closed = true;
	soft_break(&conn->soft, "the peer has stopped answering");
}

/* With nothing in flight, the kernel's keepalive probes watch the peer instead. */
static void check_acknowledgement(struct tcp_conn *conn)
{
	if (!tcp_in_flight(conn->watch.fd))
		return;
	if (tcp_is_silent(conn->watch.fd, tcp_timeout(conn->dev) / CHECKS * (CHECKS - 2)))
		break_on_timeout(conn);
	else
		tcp_expect_acknowledgement(conn);
}

static void expired(struct adapl_timer *timer)
{
	struct tcp_conn *conn = adapl_container_of(timer, struct tcp_conn, timer);

	if (conn->phase == TCP_CONNECTING) {
		soft_explain(&conn->soft, "no answer in %u s", conn->dev->timeout);
		soft_end(&conn->soft, ADAPL_END_UNREACHABLE);
	} else if (conn->phase == TCP_AWAITING_RTR) {
		break_on_timeout(conn);
	} else {
		check_acknowledgement(conn);
	}
}

void tcp_probe_later(struct tcp_conn *conn)
{
	adapl_timer_start(conn->context->loop, &conn->probe, probe_period);
}

static void frame_probe(struct tcp_conn *conn)
{
	if (conn->peer == TCP_PEER_FOREIGN)
		tcp_frame_message(conn, RDMAP_WRITE, NULL, 0);
	else
		tcp_frame_ack(conn);
}

/* A dead peer's FIN is queued behind our unread input, but an empty Write provokes a reset. */
static void probe(struct adapl_timer *timer)
{
	struct tcp_conn *conn = adapl_container_of(timer, struct tcp_conn, probe);

	if (tcp_is_stalled(conn)) {
		tcp_probe_later(conn);
		/* Any other output in progress serves as a probe. */
		if (!conn->send_closed && !conn->soft.offset && !conn->soft.response_offset &&
		    !tcp_buffered(&conn->out)) {
			frame_probe(conn);
			tcp_send_batch(conn);
			tcp_expect_acknowledgement(conn);
		}
	}
	/* Other connections may have made room. */
	tcp_transmit(conn);
}

int tcp_conn_create(struct tcp_device *dev, struct adapl_qp *qp, int fd, uint32_t events,
		    struct tcp_conn **out)
{
	struct tcp_conn *conn = adapl_alloc_aligned(sizeof(*conn));
	int err = ENOMEM;

	if (conn) {
		conn->watch = (struct adapl_watch){ .fd = fd, .ready = ready };
		err = adapl_watch_add(dev->setup.loop, &conn->watch, events);
	}
	if (err) {
		adapl_free(conn);
		close(fd);
		return err;
	}
	soft_conn_init(&conn->soft, &dev->domain, &conn_ops, qp);
	conn->dev = dev;
	conn->context = &dev->setup;
	conn->read_size = TCP_FIRST_READ_SIZE;
	for (enum rdmap_queue queue = 0; queue < RDMAP_QUEUES; queue++)
		conn->msn_in[queue] = conn->msn_out[queue] = 1;
	adapl_list_init(&conn->node);
	adapl_list_init(&conn->held_node);
	adapl_list_init(&conn->trim_node);
	adapl_list_init(&conn->acks.corked_node);
	tcp_delivery_init(conn);
	adapl_timer_init(&conn->timer, expired);
	adapl_timer_init(&conn->probe, probe);
	*out = conn;
	return 0;
}

static int join_pollset(struct tcp_conn *conn, struct tcp_pollset *set)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = conn };
	int err;

	if (epoll_ctl(set->epoll.fd, EPOLL_CTL_ADD, conn->watch.fd, &event))
		return errno;
	err = adapl_watch_move(set->context.loop, &conn->watch, EPOLLRDHUP);
	if (err) {
		epoll_ctl(set->epoll.fd, EPOLL_CTL_DEL, conn->watch.fd, NULL);
		return err;
	}
	adapl_timer_stop(&conn->timer);
	conn->context = &set->context;
	conn->events = event.events;
	adapl_list_add(&set->conns, &conn->node);
	return 0;
}

void tcp_start(struct tcp_conn *conn, struct adapl_private_data data)
{
	int err;

	conn->responses = calloc(conn->ird, sizeof(*conn->responses));
	err = conn->responses ? join_pollset(conn, tcp_set(conn)) : ENOMEM;
	if (err) {
		tcp_fail(conn, TERMINATE_LOCAL, NULL, strerror(err));
		return;
	}
	conn->phase = TCP_UP;
	conn->soft.ord = MAX(conn->soft.qp->reads_out, 1);
	/* Frames do not line up with segments under TLS. */
	conn->max_ulpdu = conn->tls || conn->peer == TCP_PEER_ANYDAPL ?
				  MPA_MAX_ULPDU :
				  tcp_max_ulpdu(conn->watch.fd);
	if (!conn->delivery.by_read)
		tcp_report_acks(conn->watch.fd);
	tcp_expect_acknowledgement(conn);
	soft_established(&conn->soft, data);
	/* A waiter of the auto provider sleeps elsewhere for as long as there is no socket. */
	adapl_poll_again(soft_worker(&conn->soft));
}

static void drain(struct soft_conn *soft)
{
	struct tcp_conn *conn = tcp_conn_of(soft);

	if (!soft_is_broken(soft))
		tcp_take_last_responses(conn);
	if (soft_is_broken(soft))
		return;
	tcp_take_kernel_acks(conn);
	if (conn->num_held || conn->num_responses)
		tcp_transmit(conn);
}

static bool is_past_handshake(const struct tcp_conn *conn)
{
	return conn->phase == TCP_AWAITING_RTR || conn->phase == TCP_UP;
}

static void send_last_frames(struct tcp_conn *conn)
{
	bool broken = soft_is_broken(&conn->soft);

	if (conn->phase == TCP_REQUESTED)
		tcp_refuse(conn);
	/*
	 * The peer needs an acknowledgement to complete what was placed, and to tell us from a
	 * foreign peer.
	 */
	if (conn->peer == TCP_PEER_ANYDAPL && (conn->acks.reported_placed != conn->acks.placed ||
					       (broken && !conn->acks.reported_credit))) {
		tcp_frame_ack(conn);
		tcp_send_batch(conn);
	}
	if (is_past_handshake(conn) && broken)
		tcp_send_terminate(conn);
}

static void close_conn(struct soft_conn *soft)
{
	struct tcp_conn *conn = tcp_conn_of(soft);

	send_last_frames(conn);
	if (conn->phase == TCP_UP)
		epoll_ctl(tcp_set(conn)->epoll.fd, EPOLL_CTL_DEL, conn->watch.fd, NULL);
	adapl_list_del(&conn->node);
	adapl_list_del(&conn->held_node);
	adapl_list_del(&conn->trim_node);
	adapl_list_del(&conn->acks.corked_node);
	conn->dev->unexpected -= tcp_buffered(&conn->unexpected);
	adapl_timer_stop(&conn->delivery.timer);
	adapl_timer_stop(&conn->timer);
	adapl_timer_stop(&conn->probe);
	adapl_watch_remove(&conn->watch);
	/* A refused client has nothing more to send, so its socket need not linger. */
	if (conn->send_closed || !is_past_handshake(conn)) {
		adapl_socket_close(conn->watch.fd);
	} else {
		tcp_tls_close(conn);
		tcp_linger(conn);
	}
	conn->phase = TCP_CLOSED;
}

static void free_conn(struct soft_conn *soft)
{
	struct tcp_conn *conn = tcp_conn_of(soft);

	tcp_release(&conn->in);
	tcp_release(&conn->unexpected);
	tcp_release(&conn->out);
	tcp_tls_free(conn->tls);
	adapl_free(conn->responses);
	adapl_free(conn);
}

static const struct soft_conn_ops conn_ops = {
	.accept = tcp_accept,
	.reject = tcp_reject,
	.post = tcp_post,
	.post_recv = tcp_post_recv,
	.tx = &tcp_tx,
	.drain = drain,
	.close = close_conn,
	.free = free_conn,
	.signal = tcp_signal,
};
