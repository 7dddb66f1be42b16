/* SPDX-License-Identifier: BSD-2-Clause */
/* CNOs with a descriptor, in poll() and epoll. */
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "test/conformance/fixture.h"

struct notifier {
	DAT_CNO_HANDLE cno;
	DAT_EVD_HANDLE evd;
	DAT_FD fd;
};

static struct notifier new_notifier(const struct side *s)
{
	struct notifier n;

	OK(dat_cno_fd_create(s->ia, &n.fd, &n.cno));
	OK(dat_evd_create(s->ia, 8, n.cno, DAT_EVD_SOFTWARE_FLAG, &n.evd));
	return n;
}

static bool is_readable(DAT_FD fd, DAT_TIMEOUT within)
{
	struct pollfd watch = { .fd = fd, .events = POLLIN };

	return poll(&watch, 1, (int)(within / 1000)) == 1 && watch.revents == POLLIN;
}

/* Waits on the descriptor alone, and takes the trigger. */
static void expect_trigger(struct notifier n, DAT_EVD_HANDLE by)
{
	DAT_EVD_HANDLE evd;

	CHECK(is_readable(n.fd, max_wait));
	OK(dat_cno_trigger(n.cno, &evd));
	EQ(evd, by);
}

CASE(create_query_free)
{
	struct notifier n = new_notifier(s);
	DAT_CNO_PARAM param;

	OK(dat_cno_query(n.cno, DAT_CNO_FIELD_ALL, &param));
	EQ(param.ia_handle, s->ia);
	EQ(param.proxy_type, DAT_PROXY_TYPE_FD);
	EQ(param.proxy.fd, n.fd);
	EQ(fcntl(n.fd, F_GETFD), FD_CLOEXEC);
	FAILS_WITH(dat_cno_free(n.cno), DAT_INVALID_STATE, DAT_INVALID_STATE_CNO_IN_USE);
	OK(dat_evd_free(n.evd));
	OK(dat_cno_free(n.cno));
	EQ(fcntl(n.fd, F_GETFD), -1);
}

CASE(refuses_bad_arguments)
{
	DAT_CNO_HANDLE cno;
	DAT_FD fd;

	FAILS_WITH(dat_cno_fd_create(s->pz, &fd, &cno), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA);
	FAILS_WITH(dat_cno_fd_create(s->ia, NULL, &cno), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
	FAILS_WITH(dat_cno_fd_create(s->ia, &fd, NULL), DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
}

CASE(readable_until_the_trigger_is_taken)
{
	struct notifier n = new_notifier(s), other = new_notifier(s);
	DAT_EVD_HANDLE evd;

	CHECK(!is_readable(n.fd, MOMENT));
	OK(post_software(n.evd, s));
	OK(post_software(n.evd, s));
	CHECK(is_readable(n.fd, max_wait));
	CHECK(is_readable(n.fd, 0));
	CHECK(!is_readable(other.fd, 0));
	expect_trigger(n, n.evd);
	expect_software(n.evd, s);
	expect_software(n.evd, s);
	CHECK(!is_readable(n.fd, MOMENT));
	OK(post_software(n.evd, s));
	CHECK(is_readable(n.fd, max_wait));
	OK(dat_cno_wait(n.cno, 0, &evd));
	EQ(evd, n.evd);
	CHECK(!is_readable(n.fd, 0));
}

CASE(silent_for_an_evd_that_is_disabled_or_waited_on)
{
	struct notifier n = new_notifier(s);
	struct waiter *waiter = wait_on_evd(n.evd, 1);

	OK(post_software(n.evd, s));
	OK(wait_result(waiter));
	OK(dat_evd_disable(n.evd));
	OK(post_software(n.evd, s));
	CHECK(!is_readable(n.fd, MOMENT));
}

CASE(reports_a_whole_connection_without_polling)
{
	struct notifier n = new_notifier(s);
	struct side *peer = open_side();

	OK(dat_evd_modify_cno(s->cr_evd, n.cno));
	OK(dat_evd_modify_cno(s->conn_evd, n.cno));
	OK(dat_evd_modify_cno(s->recv_evd, n.cno));
	OK(post_recv(s->ep, whole(new_buf(s, 8)), 1));
	OK(start_connect(peer->ep, s, listen_on(s)));
	expect_trigger(n, s->cr_evd);
	OK(dat_cr_accept(ARRIVAL(poll_event(s->cr_evd)).cr_handle, s->ep, 0, NULL));
	expect_connection(peer->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, peer->ep);
	expect_trigger(n, s->conn_evd);
	poll_event(s->conn_evd);
	OK(post_send(peer->ep, whole(new_buf(peer, 8)), 1));
	expect_trigger(n, s->recv_evd);
	expect_done(s->recv_evd, 1, 8);
	OK(dat_ep_disconnect(peer->ep, DAT_CLOSE_GRACEFUL_FLAG));
	expect_trigger(n, s->conn_evd);
}

/* The usual loop: take the trigger, look at the EVD, and only then sleep. */
static void take_through(int epoll, struct notifier n, DAT_EVD_HANDLE evd)
{
	struct epoll_event ready;
	DAT_EVD_HANDLE hint;
	DAT_EVENT event;

	while (dat_evd_dequeue(evd, &event) != DAT_SUCCESS) {
		/* Only this thread consumes triggers, so a timeout means that one was lost. */
		EQ(epoll_wait(epoll, &ready, 1, (int)(max_wait / 1000)), 1);
		OK(dat_cno_trigger(n.cno, &hint));
	}
	EQ_NAMED(DTO(event).status, DAT_DTO_SUCCESS, status_name);
}

static void ping_pong(struct side *s, uint32_t mode)
{
	struct buf in = new_buf(s, size_limit(s, 100 * KIB)), out = new_buf(s, in.size);
	struct epoll_event watch = { .events = EPOLLIN | mode };
	struct notifier n = new_notifier(s);
	int epoll = epoll_create1(EPOLL_CLOEXEC);

	EQ(epoll_ctl(epoll, EPOLL_CTL_ADD, n.fd, &watch), 0);
	OK(dat_evd_modify_cno(s->recv_evd, n.cno));
	OK(dat_evd_modify_cno(s->request_evd, n.cno));
	OK(post_recv(s->ep, whole(in), 0));
	join(s);
	for (uint64_t turn = 0; turn < 200; turn++) {
		size_t size = turn % 25 ? 8 : in.size;

		if (s->active == !(turn % 2)) {
			fill(out.bytes, size, turn);
			OK(post_send(s->ep, local(out, 0, size), turn));
			take_through(epoll, n, s->request_evd);
		} else {
			take_through(epoll, n, s->recv_evd);
			expect_filled(in.bytes, size, turn);
			OK(post_recv(s->ep, whole(in), 0));
		}
	}
	close(epoll);
}

PAIR(level_triggered_epoll_misses_nothing)
{
	ping_pong(s, 0);
}

PAIR(edge_triggered_epoll_misses_nothing)
{
	ping_pong(s, EPOLLET);
}
