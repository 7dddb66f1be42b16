/* SPDX-License-Identifier: BSD-2-Clause */
/* The life of a connection: its socket, how it starts, and how it ends. */
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "providers/tcp/tcp.h"

enum {
	/* Looks at a peer that owes an acknowledgement, within the time that it is allowed. */
	CHECKS = 8,
};

static const uint64_t probe_period = 250 * ADAPL_MS;

const struct soft_link tcp_link = { tcp_post, tcp_post_recv };

void tcp_end(struct tcp_conn *conn, enum adapl_end_reason why)
{
	adapl_conn_ended(&conn->soft.conn, why, (struct adapl_private_data){ 0 });
}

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
		tcp_receive(conn);
	else if (conn->phase == TCP_REQUESTED)
		tcp_disconnect(&conn->soft.conn);
	else if (events == EPOLLERR)
		tcp_take_error(conn);
	else
		tcp_hang_up(conn);
}

void tcp_expect_acknowledgement(struct tcp_conn *conn)
{
	if (!adapl_list_linked(&conn->timer.node))
		adapl_timer_start_roughly(conn->dev->ia, &conn->timer,
					  tcp_timeout(conn->dev) / CHECKS);
}

static void give_up(struct tcp_conn *conn)
{
	conn->send_closed = true;
	soft_break(&conn->soft, DAT_DTO_SUCCESS, "the peer has stopped answering");
}

/* With nothing in flight, the kernel's keepalive probes watch the peer instead. */
static void check_acknowledgement(struct tcp_conn *conn)
{
	if (!tcp_in_flight(conn->watch.fd))
		return;
	if (tcp_is_silent(conn->watch.fd, tcp_timeout(conn->dev) / CHECKS * (CHECKS - 2)))
		give_up(conn);
	else
		tcp_expect_acknowledgement(conn);
}

static void expired(struct adapl_timer *timer)
{
	struct tcp_conn *conn = adapl_container_of(timer, struct tcp_conn, timer);

	if (conn->phase == TCP_CONNECTING) {
		adapl_conn_explain(&conn->soft.conn, "no answer in %u s", conn->dev->timeout);
		tcp_end(conn, ADAPL_END_UNREACHABLE);
	} else if (conn->phase == TCP_AWAITING_RTR) {
		give_up(conn);
	} else {
		check_acknowledgement(conn);
	}
}

void tcp_probe_later(struct tcp_conn *conn)
{
	adapl_timer_start(conn->dev->ia, &conn->probe, probe_period);
}

static void frame_probe(struct tcp_conn *conn)
{
	if (conn->peer == TCP_PEER_FOREIGN)
		tcp_frame_message(conn, RDMAP_WRITE, NULL, 0);
	else
		tcp_frame_ack(conn);
}

/* A dead peer's FIN waits behind what we do not read, but an empty Write draws a reset. */
static void probe(struct adapl_timer *timer)
{
	struct tcp_conn *conn = adapl_container_of(timer, struct tcp_conn, probe);

	if (tcp_is_stalled(conn)) {
		tcp_probe_later(conn);
		/* Whatever else is on its way does as well. */
		if (!conn->send_closed && !conn->request_offset && !conn->response_offset &&
		    !tcp_buffered(&conn->out)) {
			frame_probe(conn);
			tcp_send_batch(conn);
			tcp_expect_acknowledgement(conn);
		}
	}
	/* Other connections may have made room. */
	tcp_transmit(conn);
}

int tcp_conn_create(struct tcp_device *dev, int fd, uint32_t events, struct tcp_conn **out)
{
	struct tcp_conn *conn = calloc(1, sizeof(*conn));
	int err = ENOMEM;

	if (conn) {
		conn->watch = (struct adapl_watch){ .fd = fd, .ready = ready };
		err = adapl_watch_add(dev->ia, &conn->watch, events);
	}
	if (err) {
		adapl_free(conn);
		close(fd);
		return err;
	}
	soft_conn_init(&conn->soft, dev->soft, &tcp_link);
	conn->dev = dev;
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

void tcp_start(struct tcp_conn *conn, struct adapl_private_data data)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = conn };
	struct tcp_device *dev = conn->dev;

	conn->debts = calloc(conn->ird, sizeof(*conn->debts));
	if (!conn->debts || epoll_ctl(dev->set.fd, EPOLL_CTL_ADD, conn->watch.fd, &event)) {
		tcp_fail(conn, TERMINATE_LOCAL, NULL, strerror(errno));
		return;
	}
	conn->phase = TCP_UP;
	conn->events = event.events;
	/* Frames do not line up with segments under TLS. */
	conn->max_ulpdu = conn->tls ? MPA_MAX_ULPDU : tcp_max_ulpdu(conn->watch.fd);
	if (!conn->delivery.by_read)
		tcp_report_acks(conn->watch.fd);
	adapl_list_del(&conn->node);
	adapl_list_add(&dev->conns, &conn->node);
	adapl_watch_modify(dev->ia, &conn->watch, EPOLLRDHUP);
	adapl_timer_stop(&conn->timer);
	tcp_expect_acknowledgement(conn);
	adapl_conn_established(&conn->soft.conn, data);
	/* A waiter of the auto provider sleeps elsewhere for as long as there is no socket. */
	adapl_poll_again(dev->ia);
}

static bool is_broken(const struct tcp_conn *conn)
{
	return conn->soft.broken || conn->soft.conn.faulted;
}

static void take_leave(struct tcp_conn *conn)
{
	if (conn->phase == TCP_REQUESTED)
		tcp_refuse(conn);
	if (conn->phase == TCP_UP && !is_broken(conn))
		tcp_take_last_responses(conn);
	if (conn->phase == TCP_UP && !is_broken(conn)) {
		tcp_take_kernel_acks(conn);
		if (conn->num_held || conn->num_debts)
			tcp_transmit(conn);
	}
	if (conn->phase == TCP_UP && !conn->soft.failed)
		tcp_retire(conn);
	/* The peer completes what has been placed. It reads a Terminate by who it takes us for. */
	if (conn->peer == TCP_PEER_ANYDAPL && (conn->acks.told_placed != conn->acks.placed ||
					       (is_broken(conn) && !conn->acks.told_credit))) {
		tcp_frame_ack(conn);
		tcp_send_batch(conn);
	}
	if (conn->phase >= TCP_AWAITING_RTR && is_broken(conn))
		tcp_send_terminate(conn);
}

void tcp_disconnect(struct adapl_conn *base)
{
	struct tcp_conn *conn;
	int fd;

	if (soft_is_datagram(base)) {
		soft_datagram_disconnect(base);
		return;
	}
	conn = tcp_conn_of(base);
	if (conn->phase == TCP_CLOSED)
		return;
	fd = conn->watch.fd;
	take_leave(conn);
	if (conn->phase == TCP_UP)
		epoll_ctl(conn->dev->set.fd, EPOLL_CTL_DEL, fd, NULL);
	soft_conn_detach(&conn->soft);
	adapl_list_del(&conn->node);
	adapl_list_del(&conn->held_node);
	adapl_list_del(&conn->trim_node);
	adapl_list_del(&conn->acks.corked_node);
	conn->dev->parked -= tcp_buffered(&conn->parked);
	adapl_timer_stop(&conn->delivery.timer);
	adapl_timer_stop(&conn->timer);
	adapl_timer_stop(&conn->probe);
	adapl_watch_remove(conn->dev->ia, &conn->watch);
	/* Nothing follows a Request unanswered, so a client that is turned away keeps no socket. */
	if (conn->send_closed || conn->phase <= TCP_REQUESTED) {
		/* A child that has not reached its exec yet holds the socket too. */
		shutdown(fd, SHUT_RDWR);
		close(fd);
	} else {
		tcp_tls_close(conn);
		tcp_linger(conn->dev, fd, &conn->out);
	}
	conn->phase = TCP_CLOSED;
}

void tcp_free_conn(struct adapl_conn *base)
{
	struct tcp_conn *conn;

	if (soft_is_datagram(base)) {
		soft_datagram_free(base);
		return;
	}
	conn = tcp_conn_of(base);
	tcp_release(&conn->in);
	tcp_release(&conn->parked);
	tcp_release(&conn->out);
	tcp_tls_free(conn->tls);
	adapl_free(conn->debts);
	adapl_free(conn);
}

void tcp_conn_destroy(struct tcp_conn *conn)
{
	tcp_disconnect(&conn->soft.conn);
	tcp_free_conn(&conn->soft.conn);
}
