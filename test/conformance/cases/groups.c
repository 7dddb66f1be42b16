/* SPDX-License-Identifier: BSD-2-Clause */
/* Groups of endpoints (see group.h) that are made, and linked, while threads use them. */
#include "test/conformance/group.h"
#include "test/conformance/srq.h"

enum {
	MANY = 40
};

/* The waiter is on the flow's receive EVD, or on that EVD's CNO. */
static void expect_wakeup(struct flow *flow, struct waiter *waiter)
{
	CHECK(!waiter->returned);
	post_message(flow);
	OK(wait_result(waiter));
	EQ(waiter->evd, flow->own->recv_evd);
	expect_message(flow, waiter->cno ? next_event(waiter->evd) : waiter->event);
}

/* Two groups with a connection each, and the objects that link them. */
struct linked {
	struct flow *flow[2];
	struct side *peer, *third[2];
	DAT_CNO_HANDLE cno;
	DAT_SRQ_HANDLE srq;
};

/*
 * The waiters are woken only after the traffic has stopped, since a thread that polls could
 * hide a lost wake-up.
 */
static struct linked link_groups(struct side *s, bool with_traffic, void (*link)(struct linked *))
{
	struct linked linked = { .peer = open_side() };
	struct waiter *waiter[2];

	trying("%s traffic", with_traffic ? "with" : "without");
	for (size_t i = 0; i < 2; i++) {
		linked.flow[i] = new_flow(new_group(s), linked.peer);
		linked.third[i] = memcpy(new_memory(sizeof(*s)), linked.flow[i]->own, sizeof(*s));
		expect_progress(linked.flow[i]);
		waiter[i] = wait_on_evd(linked.flow[i]->own->recv_evd, 1);
	}
	for (size_t i = 0; with_traffic && i < 2; i++)
		start_traffic(linked.flow[i]);
	link(&linked);
	for (size_t i = 0; with_traffic && i < 2; i++)
		stop_traffic(linked.flow[i]);
	for (size_t i = 0; i < 2; i++)
		expect_wakeup(linked.flow[i], waiter[i]);
	for (size_t i = 0; i < 2; i++)
		expect_progress(linked.flow[i]);
	return linked;
}

static void by_create(struct linked *linked)
{
	struct side *third = linked->third[0];

	third->request_evd = linked->third[1]->request_evd;
	third->ep = new_ep(third);
}

static void by_modify(struct linked *linked)
{
	struct side *third = linked->third[0];
	DAT_EP_PARAM param = { .request_evd_handle = linked->third[1]->request_evd };

	third->ep = new_ep(third);
	OK(dat_ep_modify(third->ep, DAT_EP_FIELD_REQUEST_EVD_HANDLE, &param));
	third->request_evd = param.request_evd_handle;
}

static void link_by_endpoint(struct side *s, void (*link)(struct linked *))
{
	for (int with_traffic = 0; with_traffic < 2; with_traffic++) {
		struct linked linked = link_groups(s, with_traffic, link);
		struct flow *third = new_flow(linked.third[0], linked.peer);

		expect_progress(third);
		expect_working(third->own, third->peer);
		OK(dat_ep_free(third->own->ep));
		expect_ending(linked.peer->conn_evd, third->peer->ep);
		for (size_t i = 0; i < 2; i++)
			expect_progress(linked.flow[i]);
	}
}

CASE(linked_by_a_new_endpoint)
{
	link_by_endpoint(s, by_create);
}

CASE(linked_by_ep_modify)
{
	link_by_endpoint(s, by_modify);
}

static void by_cno(struct linked *linked)
{
	linked->cno = new_cno(linked->flow[0]->own);
	for (size_t i = 0; i < 2; i++)
		OK(dat_evd_modify_cno(linked->flow[i]->own->recv_evd, linked->cno));
}

CASE(linked_by_a_cno)
{
	for (int with_traffic = 0; with_traffic < 2; with_traffic++) {
		struct linked linked = link_groups(s, with_traffic, by_cno);
		DAT_EVD_HANDLE evd;

		/* The messages so far have triggered it. */
		for (int i = 0; dat_cno_wait(linked.cno, 0, &evd) == DAT_SUCCESS; i++)
			CHECK(i < 2);
		for (size_t i = 0; i < 2; i++)
			expect_wakeup(linked.flow[i], wait_on_cno(linked.cno));
	}
}

static void by_srq(struct linked *linked)
{
	linked->srq = new_srq(linked->flow[0]->own, 4);
	for (size_t i = 0; i < 2; i++)
		linked->third[i]->ep = attach(linked->third[i], linked->srq);
}

CASE(linked_by_an_srq)
{
	for (int with_traffic = 0; with_traffic < 2; with_traffic++) {
		struct linked linked = link_groups(s, with_traffic, by_srq);

		for (size_t i = 0; i < 2; i++) {
			struct flow *third = new_flow(linked.third[i], linked.peer);

			fill(third->outbox.bytes, third->outbox.size, 0);
			OK(share(linked.srq, whole(third->inbox), 0));
			OK(post_send(third->peer->ep, whole(third->outbox), 0));
			expect_message(third, next_event(third->own->recv_evd));
			expect_progress(linked.flow[i]);
		}
	}
}

static struct waiter *wait_on(const struct side *group, DAT_CNO_HANDLE cno)
{
	return cno ? wait_on_cno(cno) : wait_on_evd(group->recv_evd, 1);
}

static void cancel(struct waiter *waiter)
{
	EQ(pthread_cancel(waiter->thread), 0);
	wait_result(waiter);
	CHECK(!waiter->returned);
}

/* The first endpoint on the EVD starts a group, or else is in that of `s->ep`. */
static void wait_before_first_use(struct side *s, bool on_cno, bool cancels)
{
	struct side *peer = open_side();

	for (int starts_group = 0; starts_group < 2; starts_group++) {
		DAT_CNO_HANDLE cno = on_cno ? new_cno(s) : NULL;
		struct side *group = empty_group(s);
		struct waiter *waiter;
		struct flow *flow;

		trying("in %s group", starts_group ? "a new" : "an existing");
		if (!starts_group)
			group->request_evd = s->request_evd;
		if (cno)
			OK(dat_evd_modify_cno(group->recv_evd, cno));
		if (cancels)
			cancel(wait_on(group, cno));
		waiter = wait_on(group, cno);
		group->ep = new_ep(group);
		flow = new_flow(group, peer);
		if (cancels) {
			cancel(waiter);
			waiter = wait_on(group, cno);
		}
		expect_wakeup(flow, waiter);
		expect_progress(flow);
	}
}

CASE(evd_wait_may_precede_the_first_endpoint)
{
	wait_before_first_use(s, false, false);
}

CASE(cno_wait_may_precede_the_first_endpoint)
{
	wait_before_first_use(s, true, false);
}

CASE(evd_wait_that_preceded_it_can_be_cancelled)
{
	wait_before_first_use(s, false, true);
}

CASE(cno_wait_that_preceded_it_can_be_cancelled)
{
	wait_before_first_use(s, true, true);
}

static void free_group(const struct side *group)
{
	OK(dat_ep_free(group->ep));
	OK(dat_evd_free(group->recv_evd));
	OK(dat_evd_free(group->request_evd));
}

CASE(forty_on_one_adapter)
{
	struct side *peer = open_side();
	struct waiter *waiter[MANY];
	struct flow *flow[MANY];

	if (s->attr.max_eps <= MANY || s->attr.max_evds < 3 * MANY)
		skip("max_eps or max_evds is too low");
	for (size_t i = 0; i < MANY; i++) {
		flow[i] = new_flow(new_group(s), peer);
		waiter[i] = wait_on_evd(flow[i]->own->recv_evd, 1);
	}
	for (size_t i = MANY; i--;) {
		trying("group %zu", i);
		expect_wakeup(flow[i], waiter[i]);
		expect_progress(flow[i]);
	}
	for (size_t i = 0; i < MANY; i += 3) {
		trying("to replace group %zu", i);
		free_group(flow[i]->own);
		expect_ending(peer->conn_evd, flow[i]->peer->ep);
		free_group(flow[i]->peer);
		flow[i] = new_flow(new_group(s), peer);
	}
	for (size_t i = 0; i < MANY; i++) {
		trying("group %zu, after some were replaced", i);
		expect_progress(flow[i]);
	}
}
