/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Finding the sockets that have work. They are in an epoll set of their own, which a consumer
 * polls, a waiter sleeps on, and the worker's thread watches only while nobody else does.
 */
#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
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
	if (!conn->bulk_used &&
	    conn->in.size + conn->unexpected.size + conn->out.size > TCP_IDLE_SPACE)
		tcp_trim_later(conn);
	if (adapl_likely(events == conn->events))
		return;
	if (conn->events & ~events & EPOLLIN)
		tcp_probe_later(conn);
	conn->events = events;
	epoll_ctl(tcp_set(conn)->epoll.fd, EPOLL_CTL_MOD, conn->watch.fd,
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

static bool serve_ready(struct tcp_pollset *set)
{
	struct epoll_event ready[EVENT_BATCH];
	/* epoll_wait() is a cancellation point. */
	long count = syscall(SYS_epoll_pwait, set->epoll.fd, ready, EVENT_BATCH, 0, NULL, 0);
	bool worked = false;

	for (long i = 0; i < count; i++)
		worked |= serve(ready[i].data.ptr, ready[i].events);
	return worked;
}

static bool serve_all(struct tcp_pollset *set)
{
	struct adapl_list *first = set->conns.next;
	struct tcp_conn *only;

	if (first == &set->conns)
		return false;
	if (first->next != &set->conns)
		return serve_ready(set);
	/* With one connection, epoll would cost a second system call for each message. */
	only = adapl_container_of(first, struct tcp_conn, node);
	return only->events == EPOLLIN && only->delivery.by_read ? tcp_receive(only) :
								   serve_ready(set);
}

bool tcp_poll(struct adapl_pollset *base)
{
	struct tcp_pollset *set = tcp_pollset_of(base);
	bool worked = false;
	uint64_t now;

	set->polls++;
	/* If the worker's thread finds these, the consumer has posted and is spinning on memory. */
	if (!adapl_list_empty(&set->held))
		adapl_count_rdma(base->worker);
	while (!adapl_list_empty(&set->held))
		worked |= tcp_transmit(
			adapl_container_of(set->held.next, struct tcp_conn, held_node));
	worked |= serve_all(set);
	if (adapl_list_empty(&set->conns))
		return worked;
	now = adapl_now();
	tcp_uncork_late(set, now);
	soft_poll_timer_restart(&set->poll_timer, now);
	return worked;
}

void tcp_arm(struct adapl_pollset *base, enum adapl_sleeper whom)
{
	struct tcp_pollset *set = tcp_pollset_of(base);

	if (whom == ADAPL_WAKE_WAITER && set->woken) {
		set->woken = false;
		adapl_eventfd_clear(set->wakeup.fd);
	}
	adapl_watch_modify(&set->epoll, whom == ADAPL_WAKE_THREAD ? EPOLLIN : 0);
	if (!adapl_list_empty(&set->conns))
		soft_poll_timer_restart(&set->poll_timer, adapl_now());
}

int tcp_sleep(struct adapl_pollset *base, const struct timespec *timeout)
{
	struct tcp_pollset *set = tcp_pollset_of(base);
	struct pollfd fds[] = { { set->epoll.fd, POLLIN, 0 }, { set->wakeup.fd, POLLIN, 0 } };

	return ppoll(fds, 2, timeout, NULL) < 0 && errno == EINTR ? EINTR : 0;
}

void tcp_wake(struct adapl_pollset *base)
{
	struct tcp_pollset *set = tcp_pollset_of(base);

	if (!set->woken)
		adapl_eventfd_raise(set->wakeup.fd);
	set->woken = true;
}

/* It waits for no event yet. Being a watch also has it closed in a forked child. */
static int add_watch(struct tcp_pollset *set, struct adapl_watch *watch, int fd)
{
	int err = fd < 0 ? errno : 0;

	*watch = (struct adapl_watch){ .fd = fd };
	if (!err)
		err = adapl_watch_add(set->context.loop, watch, 0);
	if (err && fd >= 0)
		close(fd);
	return err;
}

static void close_watch(struct adapl_watch *watch)
{
	adapl_watch_remove(watch);
	close(watch->fd);
}

static int open_descriptors(struct tcp_pollset *set, struct adapl_worker *worker)
{
	int err = add_watch(set, &set->epoll, epoll_create1(EPOLL_CLOEXEC));

	if (err)
		return err;
	err = add_watch(set, &set->wakeup, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
	if (err)
		goto close_epoll;
	err = soft_poll_timer_open(&set->poll_timer, worker);
	if (!err)
		return 0;
	close_watch(&set->wakeup);
close_epoll:
	close_watch(&set->epoll);
	return err;
}

int tcp_open_pollset(struct soft_domain *domain, struct adapl_worker *worker,
		     struct soft_pollset **out)
{
	struct tcp_pollset *set = adapl_alloc_aligned(sizeof(*set));
	struct tcp_device *dev = tcp_device_of(domain);
	int err;

	if (!set || tcp_context_init(&set->context, adapl_worker_loop(worker))) {
		adapl_free(set);
		return ENOMEM;
	}
	adapl_list_init(&set->conns);
	adapl_list_init(&set->held);
	adapl_list_init(&set->corked);
	adapl_list_init(&set->trim_list);
	adapl_timer_init(&set->trim, tcp_trim);
	err = open_descriptors(set, worker);
	if (!err) {
		*out = &set->soft;
		return 0;
	}
	adapl_log(dev->ia, ADAPL_LOG_ERROR, "no descriptors for the adapter: %s", strerror(err));
	tcp_context_destroy(dev, &set->context);
	adapl_free(set);
	return err;
}

void tcp_close_pollset(struct soft_pollset *soft)
{
	struct tcp_pollset *set = tcp_pollset_of(&soft->base);

	tcp_context_destroy(tcp_device_of(soft->domain), &set->context);
	adapl_timer_stop(&set->trim);
	soft_poll_timer_close(&set->poll_timer);
	close_watch(&set->wakeup);
	close_watch(&set->epoll);
	adapl_free(set);
}
