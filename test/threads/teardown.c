/* SPDX-License-Identifier: BSD-2-Clause */
/* fork() and dat_ia_close() while threads use several groups of endpoints. */
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "test/conformance/group.h"

enum {
	GROUPS = 4,
	ROUNDS = 5,
};

/* In the child the inherited handles are invalid, and a new adapter works. */
CASE(fork_with_busy_groups)
{
	struct side *peer = open_side();
	struct waiter *waiter[GROUPS];
	struct flow *flow[GROUPS];

	for (size_t i = 0; i < GROUPS; i++) {
		flow[i] = new_flow(new_group(s), peer);
		waiter[i] = wait_on_evd(flow[i]->own->recv_evd, 1);
	}
	for (size_t i = 0; i < GROUPS; i++)
		start_traffic(flow[i]);
	for (int round = 0; round < ROUNDS; round++) {
		pid_t child = fork_child();

		if (!child) {
			struct side *own = open_side(), *other = open_side();

			for (size_t i = 0; i < GROUPS; i++) {
				FAILS(post_recv(flow[i]->own->ep, whole(flow[i]->inbox), 0),
				      DAT_INVALID_HANDLE);
				expect_progress(new_flow(new_group(own), other));
			}
			_exit(EXIT_SUCCESS);
		}
		expect_child_success(child);
	}
	for (size_t i = 0; i < GROUPS; i++) {
		stop_traffic(flow[i]);
		post_message(flow[i]);
		OK(wait_result(waiter[i]));
		expect_message(flow[i], waiter[i]->event);
	}
}

/* It posts and dequeues until its handles are invalid. */
static void *write_until_closed(void *argument)
{
	struct flow *flow = argument;
	uint64_t deadline = now() + max_wait;
	DAT_EVENT event;
	DAT_RETURN ret;

	for (;; flow->rounds++) {
		ret = post_write(flow->own->ep, whole(flow->own_data),
				 whole_remote(flow->peer_data), flow->rounds);
		if (ret)
			break;
		while (DAT_GET_TYPE(ret = dat_evd_dequeue(flow->own->request_evd, &event)) ==
		       DAT_QUEUE_EMPTY) {
			CHECK(now() < deadline);
			sched_yield();
		}
		if (ret)
			break;
		EQ(DTO(event).user_cookie.as_64, flow->rounds);
		CHECK(now() < deadline);
	}
	FAILS(ret, DAT_INVALID_HANDLE);
	return NULL;
}

CASE(ia_close_with_busy_groups)
{
	for (int round = 0; round < ROUNDS; round++) {
		struct side *closing = open_side();
		struct waiter *waiter[GROUPS];
		struct flow *flow[GROUPS];

		trying("round %d", round);
		for (size_t i = 0; i < GROUPS; i++) {
			flow[i] = new_flow(new_group(closing), s);
			expect_progress(flow[i]);
			waiter[i] = wait_on_evd(flow[i]->own->recv_evd, 1);
		}
		for (size_t i = 0; i < GROUPS; i++)
			flow[i]->thread = start_thread(write_until_closed, flow[i]);
		for (size_t i = 0; i < GROUPS; i++)
			await_traffic(flow[i]);
		close_side(closing);
		for (size_t i = 0; i < GROUPS; i++) {
			EQ(pthread_join(flow[i]->thread, NULL), 0);
			FAILS(wait_result(waiter[i]), DAT_ABORT);
			next_event(s->conn_evd);
		}
		for (size_t i = 0; i < GROUPS; i++)
			expect_state(flow[i]->peer->ep, DAT_EP_STATE_DISCONNECTED);
		expect_empty(s->conn_evd);
	}
}
