/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Finding the sockets that have work. They are in an epoll set of their own, which a poller asks,
 * a waiter sleeps on, and the adapter's thread watches only while nobody else does.
 */
#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "providers/tcp/tcp.h"

enum {
	EVENT_BATCH = 32
};

void tcp_update_events(struct tcp_conn *conn)
{
	bool sending = !conn->send_closed && (conn->unfinished || tcp_buffered(&conn->out));
	uint32_t events = (tcp_is_stalled(conn) ? 0 : EPOLLIN) | (sending ? EPOLLOUT : 0);

	if (conn->phase != TCP_UP)
		return;
	if (!conn->bulk_used && conn->in.size + conn->parked.size + conn->out.size > TCP_IDLE_SPACE)
		tcp_trim_later(conn);
	if (adapl_likely(events == conn->events))
		return;
	if (conn->events & ~events & EPOLLIN)
		tcp_probe_later(conn);
	conn->events = events;
	epoll_ctl(conn->dev->set.fd, EPOLL_CTL_MOD, conn->watch.fd,
		  &(struct epoll_event){ .events = events, .data.ptr = conn });
}

static bool serve(struct tcp_conn *conn, uint32_t events)
{
	bool worked = false;

	if (adapl_unlikely(events & (EPOLLERR | EPOLLHUP))) {
		(events & EPOLLHUP ? tcp_hang_up : tcp_take_error)(conn);
		return true;
	}
	if (events & EPOLLIN)
		worked = tcp_receive(conn);
	if (events & EPOLLOUT && conn->phase == TCP_UP)
		worked |= tcp_transmit(conn);
	return worked;
}

static bool serve_ready(struct tcp_device *dev)
{
	struct epoll_event ready[EVENT_BATCH];
	/* epoll_wait() is a cancellation point. */
	long count = syscall(SYS_epoll_pwait, dev->set.fd, ready, EVENT_BATCH, 0, NULL, 0);
	bool worked = false;

	for (long i = 0; i < count; i++)
		worked |= serve(ready[i].data.ptr, ready[i].events);
	return worked;
}

static bool serve_all(struct tcp_device *dev)
{
	struct adapl_list *first = dev->conns.next;
	struct tcp_conn *only;

	if (first == &dev->conns)
		return false;
	if (first->next != &dev->conns)
		return serve_ready(dev);
	/* Asking first would cost a lone connection a second system call for each message. */
	only = adapl_container_of(first, struct tcp_conn, node);
	return only->events == EPOLLIN && only->delivery.by_read ? tcp_receive(only) :
								   serve_ready(dev);
}

bool tcp_poll(struct tcp_device *dev)
{
	bool worked = false;
	uint64_t now;

	dev->polls++;
	/* Found by the thread, these show a consumer that posts and then spins on memory. */
	dev->soft->dev.rdma_ops += !adapl_list_empty(&dev->held);
	while (!adapl_list_empty(&dev->held))
		worked |= tcp_transmit(
			adapl_container_of(dev->held.next, struct tcp_conn, held_node));
	worked |= serve_all(dev);
	if (adapl_list_empty(&dev->conns))
		return worked;
	now = adapl_now();
	tcp_uncork_late(dev, now);
	tcp_restart_timeout(dev, now);
	return worked;
}

void tcp_arm(struct tcp_device *dev, enum adapl_sleeper whom)
{
	if (whom == ADAPL_WAKE_WAITER && dev->woken) {
		dev->woken = false;
		adapl_eventfd_clear(dev->wakeup.fd);
	}
	adapl_watch_modify(dev->ia, &dev->set, whom == ADAPL_WAKE_THREAD ? EPOLLIN : 0);
	if (!adapl_list_empty(&dev->conns))
		tcp_restart_timeout(dev, adapl_now());
}

int tcp_sleep(struct tcp_device *dev, const struct timespec *timeout)
{
	struct pollfd fds[] = { { dev->set.fd, POLLIN, 0 }, { dev->wakeup.fd, POLLIN, 0 } };

	return ppoll(fds, 2, timeout, NULL) < 0 && errno == EINTR ? EINTR : 0;
}

void tcp_wake(struct tcp_device *dev)
{
	if (!dev->woken)
		adapl_eventfd_raise(dev->wakeup.fd);
	dev->woken = true;
}
