/* SPDX-License-Identifier: BSD-2-Clause */
/* dat_evd_wait(): every way in which it returns. */
#include <signal.h>

#include "test/conformance/fixture.h"

static char token[4];

static DAT_EVD_HANDLE software_evd(const struct side *s)
{
	return new_evd(s, 8, DAT_EVD_SOFTWARE_FLAG);
}

CASE(takes_one_event_and_counts_the_rest)
{
	DAT_EVD_HANDLE evd = software_evd(s);
	DAT_EVENT event;
	DAT_COUNT more;

	for (int i = 0; i < 4; i++)
		OK(post_software(evd, token + i));
	for (int i = 0; i < 4; i++) {
		OK(dat_evd_wait(evd, 0, 4 - i, &event, &more));
		EQ(event.event_data.software_event_data.pointer, token + i);
		EQ(more, 3 - i);
	}
}

CASE(timeout_is_not_early)
{
	DAT_EVD_HANDLE evds[] = { s->recv_evd, s->conn_evd };
	DAT_EVENT event;

	for (size_t i = 0; i < COUNT(evds); i++) {
		uint64_t start = now();
		DAT_COUNT more = -1;

		FAILS(dat_evd_wait(evds[i], MOMENT, 1, &event, &more), DAT_TIMEOUT_EXPIRED);
		AT_LEAST(now() - start, MOMENT);
		EQ(more, 0);
		FAILS(dat_evd_wait(evds[i], 0, 1, &event, &more), DAT_TIMEOUT_EXPIRED);
	}
}

CASE(timeout_below_the_threshold_takes_nothing)
{
	DAT_EVD_HANDLE evd = software_evd(s);
	DAT_EVENT event;
	DAT_COUNT more;

	OK(post_software(evd, token));
	OK(post_software(evd, token + 1));
	FAILS(dat_evd_wait(evd, 1000, 3, &event, &more), DAT_TIMEOUT_EXPIRED);
	EQ(more, 2);
	expect_software(evd, token);
}

CASE(threshold_must_fit_the_queue)
{
	DAT_EVD_HANDLE evd = software_evd(s);
	DAT_COUNT length = evd_length(evd), bad[] = { -1, 0, length + 1 }, more;
	DAT_EVENT event;

	for (size_t i = 0; i < COUNT(bad); i++)
		FAILS_WITH(dat_evd_wait(evd, 0, bad[i], &event, &more), DAT_INVALID_PARAMETER,
			   DAT_INVALID_ARG3);
	FAILS(dat_evd_wait(evd, 0, length, &event, &more), DAT_TIMEOUT_EXPIRED);
}

CASE(wakes_at_the_threshold)
{
	DAT_EVD_HANDLE evd = software_evd(s);
	struct waiter *waiter = wait_on_evd(evd, 3);

	OK(post_software(evd, token));
	OK(post_software(evd, token + 1));
	expect_still_waiting(waiter);
	OK(post_software(evd, token + 2));
	OK(wait_result(waiter));
	EQ(waiter->event.event_data.software_event_data.pointer, token);
	EQ(waiter->more, 2);
}

CASE(threshold_counts_completions)
{
	struct side *peer = open_side();
	struct buf from = new_buf(s, 8), into = new_buf(peer, 8);
	struct waiter *waiter;

	peer->ep_attr.recv_completion_flags = DAT_COMPLETION_EVD_THRESHOLD_FLAG;
	renew_ep(peer);
	connect_sides(s, peer);
	waiter = wait_on_evd(peer->recv_evd, 3);
	for (uint64_t i = 0; i < 3; i++) {
		expect_still_waiting(waiter);
		OK(post_recv(peer->ep, whole(into), i));
		OK(post_send(s->ep, whole(from), i));
	}
	OK(wait_result(waiter));
	EQ(DTO(waiter->event).user_cookie.as_64, 0);
	EQ(waiter->more, 2);
}

CASE(one_waiter_at_a_time)
{
	DAT_EVD_HANDLE evd = software_evd(s);
	struct waiter *waiter = wait_on_evd(evd, 1);
	DAT_EVENT event;
	DAT_COUNT more;

	FAILS(dat_evd_wait(evd, 0, 1, &event, &more), DAT_INVALID_STATE);
	FAILS(dat_evd_dequeue(evd, &event), DAT_INVALID_STATE);
	OK(post_software(evd, token));
	OK(wait_result(waiter));
	expect_empty(evd);
}

/* Whichever thread progresses the adapter, each of the others must still get its own event. */
CASE(waiters_on_different_evds)
{
	struct side *peer = open_side();
	DAT_EVD_HANDLE evd = software_evd(s);
	struct waiter *software, *receiver, *connection;

	connect_sides(peer, s);
	OK(post_recv(s->ep, whole(new_buf(s, 8)), 1));
	software = wait_on_evd(evd, 1);
	connection = wait_on_evd(s->conn_evd, 1);
	receiver = wait_on_evd(s->recv_evd, 1);
	OK(post_software(evd, token));
	OK(wait_result(software));
	OK(post_send(peer->ep, whole(new_buf(peer, 8)), 1));
	OK(wait_result(receiver));
	expect_still_waiting(connection);
	OK(dat_ep_disconnect(peer->ep, DAT_CLOSE_ABRUPT_FLAG));
	OK(wait_result(connection));
}

CASE(unwaitable)
{
	DAT_EVD_HANDLE evd = software_evd(s);
	DAT_EVD_PARAM param;
	DAT_EVENT event;
	DAT_COUNT more;

	OK(dat_evd_set_unwaitable(evd));
	OK(dat_evd_set_unwaitable(evd));
	OK(dat_evd_query(evd, DAT_EVD_FIELD_ALL, &param));
	EQ(param.evd_state & 0xf, DAT_EVD_STATE_ENABLED | DAT_EVD_STATE_UNWAITABLE);
	OK(post_software(evd, token));
	OK(post_software(evd, token + 1));
	FAILS_WITH(dat_evd_wait(evd, max_wait, 1, &event, &more), DAT_INVALID_STATE,
		   DAT_INVALID_STATE_EVD_UNWAITABLE);
	OK(dat_evd_dequeue(evd, &event));
	OK(dat_evd_clear_unwaitable(evd));
	expect_software(evd, token + 1);
}

CASE(made_unwaitable_meanwhile)
{
	DAT_EVD_HANDLE evds[] = { s->recv_evd, s->conn_evd };

	for (size_t i = 0; i < COUNT(evds); i++) {
		struct waiter *waiter = wait_on_evd(evds[i], 1);

		OK(dat_evd_set_unwaitable(evds[i]));
		FAILS_WITH(wait_result(waiter), DAT_INVALID_STATE,
			   DAT_INVALID_STATE_EVD_UNWAITABLE);
	}
}

static void ignore_signal(int number)
{
	(void)number;
}

CASE(interrupted_by_a_signal)
{
	const struct sigaction action = { .sa_handler = ignore_signal };
	struct waiter *waiter[] = { wait_on_evd(s->conn_evd, 1), wait_on_evd(s->recv_evd, 1) };

	EQ(sigaction(SIGUSR1, &action, NULL), 0);
	for (size_t i = COUNT(waiter); i--;) {
		uint64_t deadline = now() + max_wait;

		/* A signal that finds the thread between two sleeps interrupts nothing. */
		while (!waiter[i]->returned && now() < deadline) {
			pthread_kill(waiter[i]->thread, SIGUSR1);
			pause_a_moment();
		}
		FAILS(wait_result(waiter[i]), DAT_INTERRUPTED_CALL);
		EQ(waiter[i]->more, 0);
	}
}

CASE(aborted_by_closing_the_adapter)
{
	struct waiter *waiter[] = { wait_on_evd(s->recv_evd, 1), wait_on_evd(s->cr_evd, 1),
				    wait_on_evd(s->async_evd, 1) };

	close_side(s);
	for (size_t i = 0; i < COUNT(waiter); i++)
		FAILS(wait_result(waiter[i]), DAT_ABORT);
}

CASE(aborted_by_freeing_the_evd)
{
	DAT_EVD_HANDLE evd = new_evd(s, 8, DAT_EVD_DTO_FLAG);
	struct waiter *waiter = wait_on_evd(evd, 1);

	OK(dat_evd_free(evd));
	FAILS(wait_result(waiter), DAT_ABORT);
}

static void *post_steadily(void *evd)
{
	DAT_RETURN result;

	while ((result = post_software(evd, token)) == DAT_SUCCESS)
		pause_a_moment();
	FAILS(result, DAT_QUEUE_FULL);
	return NULL;
}

/* Events below the threshold must not start the time limit again. */
CASE(timeout_runs_through_wakeups)
{
	DAT_EVD_HANDLE evd = new_evd(s, 1000, DAT_EVD_SOFTWARE_FLAG);
	pthread_t poster = start_thread(post_steadily, evd);
	DAT_EVENT event;
	DAT_COUNT more;

	FAILS(dat_evd_wait(evd, 3 * MOMENT, evd_length(evd), &event, &more), DAT_TIMEOUT_EXPIRED);
	while (post_software(evd, token) == DAT_SUCCESS)
		continue;
	pthread_join(poster, NULL);
}
