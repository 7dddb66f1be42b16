/* SPDX-License-Identifier: BSD-2-Clause */
/* Consumer notification objects and their agents. */
#include <sched.h>

#include "test/conformance/fixture.h"

struct notifier {
	DAT_CNO_HANDLE cno;
	DAT_EVD_HANDLE evd;
};

struct calls {
	atomic_int count;
	_Atomic(DAT_EVD_HANDLE) evd;
};

static struct notifier new_notifier(const struct side *s)
{
	struct notifier n;

	n.cno = new_cno(s);
	OK(dat_evd_create(s->ia, 8, n.cno, DAT_EVD_SOFTWARE_FLAG, &n.evd));
	return n;
}

static void expect_trigger(DAT_CNO_HANDLE cno, DAT_EVD_HANDLE by)
{
	DAT_EVD_HANDLE evd = NULL;

	OK(dat_cno_wait(cno, max_wait, &evd));
	EQ(evd, by);
}

static void expect_no_trigger(DAT_CNO_HANDLE cno)
{
	DAT_EVD_HANDLE evd = cno;

	FAILS(dat_cno_wait(cno, MOMENT, &evd), DAT_QUEUE_EMPTY);
	EQ(evd, NULL);
}

static void count_call(DAT_PVOID data, DAT_EVD_HANDLE evd)
{
	struct calls *calls = data;

	calls->evd = evd;
	calls->count++;
}

static DAT_OS_WAIT_PROXY_AGENT agent(struct calls *calls)
{
	return (DAT_OS_WAIT_PROXY_AGENT){ calls, count_call };
}

static void await_calls(struct calls *calls, int count, DAT_EVD_HANDLE evd)
{
	for (uint64_t deadline = now() + max_wait; calls->count < count && now() < deadline;)
		sched_yield();
	EQ(calls->count, count);
	EQ(calls->evd, evd);
}

CASE(create_and_query)
{
	static struct calls calls;
	struct notifier n = new_notifier(s);
	DAT_EVD_PARAM evd_param;
	DAT_CNO_PARAM param;

	OK(dat_evd_query(n.evd, DAT_EVD_FIELD_ALL, &evd_param));
	EQ(evd_param.cno_handle, n.cno);
	OK(dat_cno_query(n.cno, DAT_CNO_FIELD_ALL, &param));
	EQ(param.ia_handle, s->ia);
	EQ(param.proxy_type, DAT_PROXY_TYPE_NONE);
	OK(dat_cno_modify_agent(n.cno, agent(&calls)));
	OK(dat_cno_query(n.cno, DAT_CNO_FIELD_ALL, &param));
	EQ(param.proxy_type, DAT_PROXY_TYPE_AGENT);
	EQ(param.proxy.agent.instance_data, &calls);
	CHECK(param.proxy.agent.proxy_agent_func == count_call);
}

CASE(null_outputs)
{
	struct notifier n = new_notifier(s);

	FAILS_WITH(dat_cno_create(s->ia, DAT_OS_WAIT_PROXY_AGENT_NULL, NULL), DAT_INVALID_PARAMETER,
		   DAT_INVALID_ARG3);
	FAILS_WITH(dat_cno_query(n.cno, DAT_CNO_FIELD_ALL, NULL), DAT_INVALID_PARAMETER,
		   DAT_INVALID_ARG3);
	FAILS_WITH(dat_cno_wait(n.cno, 0, NULL), DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
}

CASE(timeout)
{
	struct notifier n = new_notifier(s);
	uint64_t start = now();

	expect_no_trigger(n.cno);
	AT_LEAST(now() - start, MOMENT);
}

CASE(wakes_a_waiter_and_leaves_the_event)
{
	struct notifier n = new_notifier(s);
	struct waiter *waiter = wait_on_cno(n.cno);

	OK(post_software(n.evd, s));
	OK(wait_result(waiter));
	EQ(waiter->evd, n.evd);
	expect_software(n.evd, s);
}

CASE(remembers_one_trigger)
{
	struct notifier n = new_notifier(s);

	OK(post_software(n.evd, s));
	OK(post_software(n.evd, s));
	expect_trigger(n.cno, n.evd);
	expect_software(n.evd, s);
	expect_software(n.evd, s);
	expect_no_trigger(n.cno);
}

CASE(disabled_evd_does_not_trigger)
{
	struct notifier n = new_notifier(s);
	DAT_EVD_PARAM param;

	OK(dat_evd_disable(n.evd));
	OK(dat_evd_disable(n.evd));
	OK(dat_evd_query(n.evd, DAT_EVD_FIELD_ALL, &param));
	EQ(param.evd_state & 0xf, DAT_EVD_STATE_DISABLED | DAT_EVD_STATE_WAITABLE);
	OK(post_software(n.evd, s));
	expect_no_trigger(n.cno);
	expect_software(n.evd, s);
	OK(dat_evd_enable(n.evd));
	OK(post_software(n.evd, s));
	expect_trigger(n.cno, n.evd);
}

CASE(direct_waiter_comes_first)
{
	struct notifier n = new_notifier(s);
	struct waiter *waiter = wait_on_evd(n.evd, 1);

	OK(post_software(n.evd, s));
	OK(wait_result(waiter));
	expect_no_trigger(n.cno);
}

CASE(evd_moves_to_another)
{
	struct notifier first = new_notifier(s), second = new_notifier(s);

	FAILS_WITH(dat_evd_modify_cno(first.evd, s->pz), DAT_INVALID_HANDLE,
		   DAT_INVALID_HANDLE_CNO);
	OK(dat_evd_modify_cno(first.evd, second.cno));
	OK(dat_cno_free(first.cno));
	OK(post_software(first.evd, s));
	expect_trigger(second.cno, first.evd);
	OK(dat_evd_modify_cno(first.evd, NULL));
	OK(post_software(first.evd, s));
	expect_no_trigger(second.cno);
}

CASE(held_by_an_evd)
{
	struct notifier n = new_notifier(s);

	FAILS_WITH(dat_cno_free(n.cno), DAT_INVALID_STATE, DAT_INVALID_STATE_CNO_IN_USE);
	OK(dat_evd_free(n.evd));
	OK(dat_cno_free(n.cno));
}

CASE(freeing_the_last_evd_wakes_waiters)
{
	struct notifier n = new_notifier(s);
	struct waiter *waiter[] = { wait_on_cno(n.cno), wait_on_cno(n.cno) };

	OK(dat_evd_free(n.evd));
	for (size_t i = 0; i < COUNT(waiter); i++) {
		wait_result(waiter[i]);
		EQ(waiter[i]->evd, NULL);
	}
	OK(dat_cno_free(n.cno));
}

CASE(closing_the_adapter_wakes_waiter_and_agent)
{
	static struct calls calls;
	struct waiter *waiter = wait_on_cno(new_notifier(s).cno);

	OK(dat_cno_modify_agent(new_notifier(s).cno, agent(&calls)));
	close_side(s);
	wait_result(waiter);
	EQ(waiter->evd, NULL);
	await_calls(&calls, 1, NULL);
}

CASE(agent_is_called_once)
{
	static struct calls calls;
	struct notifier n;

	OK(dat_cno_create(s->ia, agent(&calls), &n.cno));
	OK(dat_evd_create(s->ia, 8, n.cno, DAT_EVD_SOFTWARE_FLAG, &n.evd));
	OK(post_software(n.evd, s));
	await_calls(&calls, 1, n.evd);
	expect_software(n.evd, s);
	OK(post_software(n.evd, s));
	pause_a_moment();
	EQ(calls.count, 1);
	expect_software(n.evd, s);
	OK(dat_cno_modify_agent(n.cno, agent(&calls)));
	OK(post_software(n.evd, s));
	await_calls(&calls, 2, n.evd);
}

CASE(agent_can_be_replaced_or_withdrawn)
{
	static struct calls first, second;
	struct notifier n = new_notifier(s);
	DAT_CNO_PARAM param;

	FAILS_WITH(dat_cno_modify_agent(n.evd, agent(&first)), DAT_INVALID_HANDLE,
		   DAT_INVALID_HANDLE_CNO);
	OK(dat_cno_modify_agent(n.cno, agent(&first)));
	OK(dat_cno_modify_agent(n.cno, agent(&second)));
	OK(post_software(n.evd, s));
	await_calls(&second, 1, n.evd);
	OK(dat_cno_query(n.cno, DAT_CNO_FIELD_ALL, &param));
	EQ(param.proxy_type, DAT_PROXY_TYPE_NONE);
	OK(dat_cno_modify_agent(n.cno, agent(&first)));
	OK(dat_cno_modify_agent(n.cno, DAT_OS_WAIT_PROXY_AGENT_NULL));
	OK(post_software(n.evd, s));
	pause_a_moment();
	EQ(first.count, 0);
}

struct relay {
	struct calls calls;
	DAT_CNO_HANDLE cno;
};

static void take_and_rearm(DAT_PVOID data, DAT_EVD_HANDLE evd)
{
	struct relay *relay = data;

	if (!evd)
		return;
	EQ(poll_event(evd).event_data.software_event_data.pointer, relay);
	OK(dat_cno_modify_agent(relay->cno, (DAT_OS_WAIT_PROXY_AGENT){ relay, take_and_rearm }));
	count_call(&relay->calls, evd);
}

CASE(agent_may_call_the_library)
{
	static struct relay relay;
	struct notifier n = new_notifier(s);

	relay.cno = n.cno;
	OK(dat_cno_modify_agent(n.cno, (DAT_OS_WAIT_PROXY_AGENT){ &relay, take_and_rearm }));
	for (int round = 1; round <= 20; round++) {
		OK(post_software(n.evd, &relay));
		await_calls(&relay.calls, round, n.evd);
	}
	expect_empty(n.evd);
}

CASE(trigger_names_the_last_evd_and_triggers_nothing)
{
	struct notifier n = new_notifier(s);
	DAT_EVD_HANDLE second, last = s;

	OK(dat_evd_create(s->ia, 8, n.cno, DAT_EVD_SOFTWARE_FLAG, &second));
	OK(dat_cno_trigger(n.cno, &last));
	EQ(last, NULL);
	expect_no_trigger(n.cno);
	OK(post_software(n.evd, s));
	OK(dat_cno_trigger(n.cno, &last));
	EQ(last, n.evd);
	OK(post_software(second, s));
	OK(dat_cno_trigger(n.cno, &last));
	EQ(last, second);
	OK(dat_evd_free(second));
	OK(dat_cno_trigger(n.cno, &last));
	CHECK(last != second);
	FAILS_WITH(dat_cno_trigger(n.cno, NULL), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
	FAILS_WITH(dat_cno_trigger(n.evd, &last), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_CNO);
}

PAIR(agent_is_called_for_a_receive_without_polling)
{
	static struct calls calls;
	struct buf buf = new_buf(s, 8);
	DAT_CNO_HANDLE cno;

	if (!s->active) {
		OK(dat_cno_create(s->ia, agent(&calls), &cno));
		OK(dat_evd_modify_cno(s->recv_evd, cno));
		OK(post_recv(s->ep, whole(buf), 1));
	}
	join(s);
	if (s->active)
		OK(post_send(s->ep, whole(buf), 1));
	else
		await_calls(&calls, 1, s->recv_evd);
	expect_done(s->active ? s->request_evd : s->recv_evd, 1, buf.size);
}

CASE(is_triggered_by_connection_events)
{
	struct side *peer = open_side();
	DAT_CNO_HANDLE cno = new_notifier(s).cno;

	OK(dat_evd_modify_cno(s->cr_evd, cno));
	OK(dat_evd_modify_cno(s->conn_evd, cno));
	OK(start_connect(peer->ep, s, listen_on(s)));
	expect_trigger(cno, s->cr_evd);
	OK(dat_cr_accept(ARRIVAL(poll_event(s->cr_evd)).cr_handle, s->ep, 0, NULL));
	expect_trigger(cno, s->conn_evd);
}

/*
 * The EVD that the CNO returns is only a hint, so dequeue from the one that should have the event.
 */
static void take_through(DAT_CNO_HANDLE cno, DAT_EVD_HANDLE evd)
{
	DAT_EVD_HANDLE hint;
	DAT_EVENT event;

	while (dat_evd_dequeue(evd, &event) != DAT_SUCCESS)
		OK(dat_cno_wait(cno, max_wait, &hint));
	EQ_NAMED(DTO(event).status, DAT_DTO_SUCCESS, status_name);
}

PAIR(ping_pong_misses_no_trigger)
{
	DAT_CNO_HANDLE cno = new_notifier(s).cno;
	struct buf in = new_buf(s, 8), out = new_buf(s, 8);

	OK(dat_evd_modify_cno(s->recv_evd, cno));
	OK(dat_evd_modify_cno(s->request_evd, cno));
	OK(post_recv(s->ep, whole(in), 0));
	join(s);
	for (uint64_t turn = 0; turn < 400; turn++) {
		if (s->active == !(turn % 2)) {
			fill(out.bytes, out.size, turn);
			OK(post_send(s->ep, whole(out), turn));
			take_through(cno, s->request_evd);
		} else {
			take_through(cno, s->recv_evd);
			expect_filled(in.bytes, in.size, turn);
			OK(post_recv(s->ep, whole(in), 0));
		}
	}
}
