/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Closing a socket. Input that is unread, or comes later, would reset it and so destroy our last
 * acknowledgement. So it is only half closed, and its input discarded until the peer closes too.
 */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "providers/tcp/tcp.h"

enum {
	DISCARD_BATCH = 16,
	CLOSE_POLL_MS = 1,
};

struct closing {
	struct tcp_context *context;
	struct adapl_watch watch;
	struct adapl_timer timer;
	struct tcp_buffer out;
	bool shut;
	struct adapl_list node;
};

static void finish(struct closing *closing)
{
	adapl_list_del(&closing->node);
	adapl_timer_stop(&closing->timer);
	adapl_watch_remove(&closing->watch);
	close(closing->watch.fd);
	tcp_release(&closing->out);
	adapl_free(closing);
}

/* Returns whether the peer has closed, or the socket has failed. */
static bool advance(struct closing *closing)
{
	struct tcp_batch *scratch = closing->context->batch;
	int fd = closing->watch.fd;

	tcp_clear_ack_reports(fd);
	if (tcp_drain(&closing->out, fd, 0) < 0)
		return true;
	if (!closing->shut && !tcp_buffered(&closing->out)) {
		closing->shut = true;
		shutdown(fd, SHUT_WR);
		adapl_watch_modify(&closing->watch, EPOLLIN);
	}
	for (int i = 0; i < DISCARD_BATCH; i++) {
		ssize_t length = recv(fd, scratch->copies, sizeof(scratch->copies), MSG_TRUNC);

		if (length <= 0)
			return !length || errno != EAGAIN;
	}
	return false;
}

static void ready(struct adapl_watch *watch, uint32_t events)
{
	struct closing *closing = adapl_container_of(watch, struct closing, watch);

	(void)events;
	if (advance(closing))
		finish(closing);
}

/* A peer that has stopped reading can learn of the end only by a reset. */
static void expired(struct adapl_timer *timer)
{
	struct closing *closing = adapl_container_of(timer, struct closing, timer);
	const struct linger reset = { .l_onoff = true };

	if (tcp_in_flight(closing->watch.fd))
		setsockopt(closing->watch.fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
	finish(closing);
}

void tcp_linger(struct tcp_conn *conn)
{
	struct closing *closing = malloc(sizeof(*closing));
	struct tcp_context *context = conn->context;
	int fd = conn->watch.fd;

	if (closing)
		*closing =
			(struct closing){ context, { .fd = fd, .ready = ready }, .out = conn->out };
	if (!closing || adapl_watch_add(context->loop, &closing->watch, EPOLLIN | EPOLLOUT)) {
		adapl_free(closing);
		close(fd);
		return;
	}
	conn->out = (struct tcp_buffer){ 0 };
	adapl_list_add(&context->closing, &closing->node);
	adapl_timer_init(&closing->timer, expired);
	if (advance(closing))
		finish(closing);
	else
		adapl_timer_start(context->loop, &closing->timer, tcp_timeout(conn->dev));
}

/* What the peer's kernel has acknowledged is safe. */
static bool is_delivered(struct closing *closing)
{
	return advance(closing) || (closing->shut && !tcp_in_flight(closing->watch.fd));
}

/* After the limit, the kernel goes on trying alone. */
void tcp_finish_lingering(struct tcp_context *context, uint64_t deadline)
{
	for (bool waiting = true; waiting && adapl_now() < deadline;) {
		waiting = false;
		adapl_list_for_each(node, &context->closing)
			waiting |= !is_delivered(adapl_container_of(node, struct closing, node));
		if (waiting)
			poll(NULL, 0, CLOSE_POLL_MS);
	}
	adapl_list_for_each(node, &context->closing)
		finish(adapl_container_of(node, struct closing, node));
}
