/* SPDX-License-Identifier: BSD-2-Clause */
/* A connection EVD, and the asynchronous EVD, that several groups of endpoints share. */
#include <unistd.h>

#include "test/conformance/group.h"
#include "test/conformance/srq.h"

enum {
	GROUPS = 4,
	ROUNDS = 8,
	MANY = 24,
};

enum consumer {
	POLLS,
	WAITS,
	WAITS_ON_CNO,
	DEQUEUES_AT_THE_END,
	NUM_CONSUMERS
};

static const char *const consumer_names[NUM_CONSUMERS] = { "polls", "waits", "waits on a CNO",
							   "dequeues at the end" };

/* One thread makes the events of one group. */
struct producer {
	struct side *own, *peer;
	DAT_HANDLE source; /* what its events name */
	pthread_t thread;
	unsigned int seen;
};

static DAT_EVENT take(DAT_EVD_HANDLE evd, enum consumer consumer, DAT_CNO_HANDLE cno)
{
	DAT_EVD_HANDLE hint;
	DAT_EVENT event;

	if (consumer != WAITS_ON_CNO)
		return consumer == WAITS ? next_event(evd) : poll_event(evd);
	while (dat_evd_dequeue(evd, &event) != DAT_SUCCESS)
		OK(dat_cno_wait(cno, max_wait, &hint));
	return event;
}

static DAT_CNO_HANDLE cno_for(const struct side *s, DAT_EVD_HANDLE evd, enum consumer consumer)
{
	DAT_CNO_HANDLE cno = NULL;

	if (consumer == WAITS_ON_CNO)
		cno = new_cno(s);
	OK(dat_evd_modify_cno(evd, cno));
	return cno;
}

static void join_producers(const struct producer *producers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		EQ(pthread_join(producers[i].thread, NULL), 0);
}

static struct producer *producer_of(struct producer *producers, size_t count, DAT_HANDLE source)
{
	for (size_t i = 0; i < count; i++)
		if (producers[i].source == source)
			return &producers[i];
	FAIL("an event names the unknown handle %p", source);
}

static void await_state(DAT_EP_HANDLE ep, DAT_EP_STATE state)
{
	for (uint64_t deadline = now() + max_wait; ep_state(ep) != state && now() < deadline;)
		usleep(100);
	expect_state(ep, state);
}

/* It goes by the endpoint's state, so that events may still be queued at each reset. */
static void *reconnect(void *argument)
{
	const struct producer *producer = argument;
	struct side *own = producer->own, *peer = producer->peer;

	for (int round = 0; round < ROUNDS; round++) {
		OK(dat_cr_accept(request_from(own->ep, peer), peer->ep, 0, NULL));
		expect_connection(peer->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, peer->ep);
		await_state(own->ep, DAT_EP_STATE_CONNECTED);
		OK(dat_ep_disconnect(round % 2 ? own->ep : peer->ep, DAT_CLOSE_GRACEFUL_FLAG));
		expect_connection(peer->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED, peer->ep);
		await_state(own->ep, DAT_EP_STATE_DISCONNECTED);
		OK(dat_ep_reset(own->ep));
		OK(dat_ep_reset(peer->ep));
	}
	return NULL;
}

static void *send_messages(void *argument)
{
	const struct producer *producer = argument;

	for (uint64_t id = 0; id < (uint64_t)2 * ROUNDS; id++) {
		OK(dat_ep_post_recv(producer->own->ep, 0, NULL, cookie(id), 0));
		OK(dat_ep_post_send(producer->peer->ep, 0, NULL, cookie(id), 0));
		expect_done(producer->peer->request_evd, id, 0);
		usleep(200);
	}
	return NULL;
}

/* An endpoint whose receives complete on `evd`, and whose connection events go elsewhere. */
static void start_receiver(struct producer *producer, struct side *s, DAT_EVD_HANDLE evd)
{
	struct side *own = empty_group(s);

	own->recv_evd = evd;
	own->ep_attr.max_recv_dtos = 2 * ROUNDS;
	own->ep = new_ep(own);
	*producer = (struct producer){ own, connected_peer(own), .source = own->ep };
	producer->thread = start_thread(send_messages, producer);
}

static void expect_in_order(struct producer *producers, size_t count, DAT_EVENT event)
{
	struct producer *producer;

	if (event.event_number == DAT_DTO_COMPLETION_EVENT) {
		producer = producer_of(producers, count, DTO(event).ep_handle);
		EQ_NAMED(DTO(event).status, DAT_DTO_SUCCESS, status_name);
		EQ(DTO(event).user_cookie.as_64, producer->seen);
	} else {
		producer = producer_of(producers, count, CONNECTION(event).ep_handle);
		EQ_NAMED(event.event_number,
			 producer->seen % 2 ? DAT_CONNECTION_EVENT_DISCONNECTED :
					      DAT_CONNECTION_EVENT_ESTABLISHED,
			 event_name);
	}
	CHECK(producer->seen++ < 2 * ROUNDS);
}

static void share_connection_evd(struct side *s, enum consumer consumer, bool with_dtos)
{
	const size_t count = GROUPS + with_dtos, events = count * 2 * ROUNDS;
	DAT_EVD_HANDLE evd = new_evd(s, (DAT_COUNT)events,
				     DAT_EVD_CONNECTION_FLAG | (with_dtos ? DAT_EVD_DTO_FLAG : 0));
	DAT_CNO_HANDLE cno = cno_for(s, evd, consumer);
	struct producer producers[GROUPS + 1];

	trying("a consumer that %s", consumer_names[consumer]);
	for (size_t i = 0; i < GROUPS; i++) {
		struct side *own = empty_group(s);

		own->conn_evd = evd;
		own->ep = new_ep(own);
		producers[i] = (struct producer){ own, open_side(), .source = own->ep };
	}
	if (with_dtos)
		start_receiver(&producers[GROUPS], s, evd);
	for (size_t i = 0; i < GROUPS; i++)
		producers[i].thread = start_thread(reconnect, &producers[i]);
	if (consumer == DEQUEUES_AT_THE_END)
		join_producers(producers, count);
	for (size_t i = 0; i < events; i++)
		expect_in_order(producers, count, take(evd, consumer, cno));
	if (consumer != DEQUEUES_AT_THE_END)
		join_producers(producers, count);
	expect_stays_empty(evd);
}

CASE(connection_events_come_once_and_in_order)
{
	for (enum consumer consumer = 0; consumer < NUM_CONSUMERS; consumer++)
		share_connection_evd(s, consumer, false);
}

CASE(connection_events_mix_with_another_groups_completions)
{
	need_merged(s, DAT_EVD_CONNECTION_FLAG | DAT_EVD_DTO_FLAG);
	for (enum consumer consumer = 0; consumer < NUM_CONSUMERS; consumer++)
		share_connection_evd(s, consumer, true);
}

/* Each message takes the SRQ's only buffer, and so passes its low watermark. */
static void *pass_watermark(void *argument)
{
	const struct producer *producer = argument;

	for (uint64_t id = 0; id < ROUNDS; id++) {
		OK(dat_srq_post_recv(producer->source, 0, NULL, cookie(id)));
		OK(dat_srq_set_lw(producer->source, 1));
		OK(dat_ep_post_send(producer->peer->ep, 0, NULL, cookie(id), 0));
		expect_done(producer->own->recv_evd, id, 0);
		expect_done(producer->peer->request_evd, id, 0);
	}
	return NULL;
}

static void share_async_evd(struct side *s, enum consumer consumer)
{
	DAT_CNO_HANDLE cno = cno_for(s, s->async_evd, consumer);
	struct producer producers[GROUPS];

	trying("a consumer that %s", consumer_names[consumer]);
	for (size_t i = 0; i < GROUPS; i++) {
		struct side *own = empty_group(s);
		DAT_SRQ_HANDLE srq = new_srq(s, 4);

		producers[i] = (struct producer){ own, sender_to(own, srq), .source = srq };
	}
	for (size_t i = 0; i < GROUPS; i++)
		producers[i].thread = start_thread(pass_watermark, &producers[i]);
	if (consumer == DEQUEUES_AT_THE_END)
		join_producers(producers, GROUPS);
	for (int i = 0; i < GROUPS * ROUNDS; i++) {
		DAT_EVENT event = take(s->async_evd, consumer, cno);

		EQ(ASYNC(event).reason, DAT_SRQ_LOW_WATERMARK_EVENT);
		CHECK(producer_of(producers, GROUPS, ASYNC(event).dat_handle)->seen++ < ROUNDS);
	}
	if (consumer != DEQUEUES_AT_THE_END)
		join_producers(producers, GROUPS);
	expect_stays_empty(s->async_evd);
}

CASE(asynchronous_events_come_once)
{
	for (enum consumer consumer = 0; consumer < NUM_CONSUMERS; consumer++)
		share_async_evd(s, consumer);
}

/* An MPI rank that has finished may disconnect while its peer still counts ESTABLISHED events. */
static void connect_all_and_end_one(struct side *s, bool ends_it)
{
	struct contact peer = exchange_contact(s, listen_on(s));
	DAT_EP_HANDLE ep[MANY];

	for (size_t i = 0; i < MANY; i++)
		ep[i] = new_group(s)->ep;
	for (size_t i = 0; i < MANY; i++) {
		if (s->active)
			OK(connect_to(ep[i], peer, 0, NULL));
		else
			OK(dat_cr_accept(expect_request(s->cr_evd), ep[i], 0, NULL));
	}
	for (size_t i = 0; i < MANY; i++) {
		trying("event %zu", i);
		expect_event(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
	}
	if (ends_it)
		OK(dat_ep_disconnect(ep[0], DAT_CLOSE_GRACEFUL_FLAG));
	expect_event(s->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
	barrier(s);
}

PAIR(all_established_precede_the_active_sides_disconnect)
{
	connect_all_and_end_one(s, s->active);
}

PAIR(all_established_precede_the_passive_sides_disconnect)
{
	connect_all_and_end_one(s, !s->active);
}
