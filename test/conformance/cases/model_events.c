/* SPDX-License-Identifier: BSD-2-Clause */
/* Takes the events that the model awaits, and checks that there is nothing else. */
#include <inttypes.h>
#include <sched.h>

#include "test/conformance/cases/model.h"

struct work *push(struct queue *queue, struct work work)
{
	CHECK(queue->count < (int)COUNT(queue->work));
	queue->work[queue->count] = work;
	return &queue->work[queue->count++];
}

struct work pop(struct queue *queue)
{
	struct work first = queue->work[0];

	memmove(queue->work, queue->work + 1, --queue->count * sizeof(first));
	return first;
}

static bool may_give_no_event(const struct work *work)
{
	return work->suppressed && (work->expected == SUCCEEDS || work->expected == MAY_FAIL);
}

/* Work cut off by a disconnect may succeed or fail, but a send and its receive must agree. */
static void bind_partner(const struct world *w, const struct work *work, enum prediction expected)
{
	for (struct object *o = w->objects; work->partner && o < w->end; o++) {
		struct queue *queue = expected == SUCCEEDS ? &o->receives : &o->requests;

		for (int i = 0; i < queue->count; i++)
			if (queue->work[i].id == work->partner)
				queue->work[i].expected = expected;
	}
}

static void tsan_synchronize_all(const struct world *w)
{
	for (struct object *o = w->objects; o < w->end; o++)
		if (is_valid(o, EP, ANY_ADAPTER))
			tsan_synchronize(o->handle);
}

static void expect_placed(const struct world *w, struct span span)
{
	tsan_synchronize_all(w);
	expect_same(w->arena + span.at, w->shadow + span.at, span.size);
}

/* Called when work has succeeded, as shown by its own completion or by a later one. */
static void check_delivery(const struct world *w, struct queue *queue, const struct work *work)
{
	if (!work->placed.size)
		return;
	bind_partner(w, work, SUCCEEDS);
	queue->sent[queue->num_sent++] = work->placed;
	while (work->is_write && queue->num_sent)
		expect_placed(w, queue->sent[--queue->num_sent]);
}

/* Takes the work that a completion is for off its queue, and checks the status. */
static struct work complete(const struct world *w, struct queue *queue, uint64_t id,
			    DAT_DTO_COMPLETION_STATUS status)
{
	struct work work = pop(queue);

	while (work.id != id) {
		if (!may_give_no_event(&work) || queue->failed)
			FAIL("work %" PRIu64 " completed before %" PRIu64, id, work.id);
		check_delivery(w, queue, &work);
		work = pop(queue);
	}
	if (work.expected == WAITS)
		FAIL("receive %" PRIu64 " completed for no reason: %s", id, status_name(status));
	if (work.expected == SUCCEEDS)
		EQ_NAMED(status, DAT_DTO_SUCCESS, status_name);
	if (work.expected == IS_FLUSHED)
		EQ_NAMED(status, DAT_DTO_ERR_FLUSHED, status_name);
	if (work.expected == MUST_FAIL || work.suppressed || queue->failed)
		CHECK(status != DAT_DTO_SUCCESS);
	queue->failed = status != DAT_DTO_SUCCESS;
	if (queue->failed)
		bind_partner(w, &work, MUST_FAIL);
	else
		check_delivery(w, queue, &work);
	return work;
}

static bool contains(const struct queue *queue, uint64_t id)
{
	for (int i = 0; i < queue->count; i++)
		if (queue->work[i].id == id)
			return true;
	return false;
}

static struct object *find_ep(const struct world *w, DAT_EP_HANDLE handle)
{
	for (struct object *o = w->objects; o < w->end; o++)
		if (o->object_type == EP && o->handle == handle)
			return o;
	FAIL("an event names an unknown endpoint");
}

static void see_transfer(const struct world *w, const struct object *evd, const DAT_EVENT *event)
{
	struct object *ep = find_ep(w, DTO(*event).ep_handle);
	uint64_t id = DTO(*event).user_cookie.as_64;
	bool received = contains(&ep->receives, id);
	DAT_UINT64 immediate = 0;
	struct work work;

	/* Freeing an endpoint may or may not drop its completions. */
	if (!ep->live && ep->cut)
		return;
	if (!received && !contains(&ep->requests, id))
		FAIL("work %" PRIu64 " completed, but was not outstanding", id);
	EQ(evd, ep->holds[received ? RECV_EVD : REQUEST_EVD]);
	work = complete(w, received ? &ep->receives : &ep->requests, id, DTO(*event).status);
	if (DTO(*event).status != DAT_DTO_SUCCESS)
		return;
	ep->may_send = true;
	EQ(DTO(*event).transfered_length, work.length);
	expect_same(w->arena + work.room.at, w->shadow + work.room.at, work.filled);
	if (work.immediate) {
		OK(dat_ext_immed_data(event, w->arena + work.room.at, &immediate));
		EQ(immediate, work.immediate);
	}
}

static void see_bind(const struct world *w, const struct object *evd, const DAT_EVENT *event)
{
	const DAT_RMR_BIND_COMPLETION_EVENT_DATA *bind =
		&event->event_data.rmr_completion_event_data;

	for (struct object *ep = w->objects; ep < w->end; ep++) {
		if (!contains(&ep->requests, bind->user_cookie.as_64))
			continue;
		EQ(evd, ep->holds[REQUEST_EVD]);
		complete(w, &ep->requests, bind->user_cookie.as_64, bind->status);
		return;
	}
	FAIL("a bind completed, but was not outstanding");
}

static unsigned int outcome_of(DAT_EVENT_NUMBER number)
{
	switch (number) {
	case DAT_CONNECTION_EVENT_ESTABLISHED:
		return ESTABLISHED;
	case DAT_CONNECTION_EVENT_DISCONNECTED:
		return DISCONNECTED;
	case DAT_CONNECTION_EVENT_BROKEN:
		return BROKEN;
	case DAT_CONNECTION_EVENT_PEER_REJECTED:
		return PEER_REJECTED;
	case DAT_CONNECTION_EVENT_NON_PEER_REJECTED:
		return NON_PEER_REJECTED;
	case DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR:
		return ACCEPT_ERROR;
	default:
		FAIL("nothing should have caused %s", event_name(number));
	}
}

static void see_connection(const struct world *w, const struct object *evd, const DAT_EVENT *event)
{
	unsigned int outcome = outcome_of(event->event_number);
	struct object *ep = find_ep(w, CONNECTION(*event).ep_handle);

	if (!ep->live || !(ep->awaits & outcome))
		FAIL("expected outcomes %#x, seen %s", ep->awaits, event_name(event->event_number));
	EQ(evd, ep->holds[CONN_EVD]);
	ep->awaits = outcome == ESTABLISHED && ep->cut ? DISCONNECTED | BROKEN : 0;
}

static void see(const struct world *w, struct object *evd, DAT_EVENT event)
{
	EQ(event.evd_handle, evd->handle);
	if (event.event_number == DAT_SOFTWARE_EVENT)
		EQ(event.event_data.software_event_data.pointer, evd->taken++);
	else if (event.event_number == DAT_RMR_BIND_COMPLETION_EVENT)
		see_bind(w, evd, &event);
	else if (event.event_number == DAT_DTO_COMPLETION_EVENT ||
		 (int)event.event_number == DAT_IB_DTO_EVENT)
		see_transfer(w, evd, &event);
	else
		see_connection(w, evd, &event);
}

static bool awaits_completion(const struct queue *queue)
{
	for (int i = 0; i < queue->count; i++)
		if (queue->work[i].expected != WAITS && !may_give_no_event(&queue->work[i]))
			return true;
	return false;
}

/* Polls the endpoint's status, since suppressed requests give no event. */
static void await_idle(const struct object *ep)
{
	uint64_t deadline = now() + max_wait;
	DAT_BOOLEAN idle;

	for (;;) {
		OK(dat_ep_get_status(ep->handle, NULL, NULL, &idle));
		if (idle)
			return;
		CHECK(now() < deadline);
		sched_yield();
	}
}

static void await_events(const struct world *w, struct object *ep, bool polling)
{
	for (;;) {
		struct object *evd;

		if (ep->awaits)
			evd = ep->holds[CONN_EVD];
		else if (awaits_completion(&ep->requests))
			evd = ep->holds[REQUEST_EVD];
		else if (ep->holds[RECV_EVD] && awaits_completion(&ep->receives))
			evd = ep->holds[RECV_EVD];
		else
			break;
		see(w, evd, polling ? poll_event(evd->handle) : next_event(evd->handle));
	}
	if (ep->requests.count)
		await_idle(ep);
}

static void drain(const struct world *w, struct object *evd)
{
	DAT_EVENT event;
	DAT_RETURN ret;

	/* see() fails on any event that the model does not account for. */
	while ((ret = dat_evd_dequeue(evd->handle, &event)) == DAT_SUCCESS)
		see(w, evd, event);
	FAILS(ret, DAT_QUEUE_EMPTY);
	EQ(evd->taken, evd->posted);
}

/* Any part of a transfer that was in flight when its connection ended may have arrived. */
static void check_memory(struct world *w)
{
	for (const struct claim *claim = w->claims; claim < w->claims + w->num_claims; claim++) {
		uint8_t *seen = w->arena + claim->span.at, *expected = w->shadow + claim->span.at;

		if (claim->ep && claim->ep->cut)
			memcpy(expected, seen, claim->span.size);
		else
			await_same(seen, expected, claim->span.size);
	}
	tsan_synchronize_all(w);
	w->num_claims = 0;
}

static void check_ep(struct object *ep)
{
	DAT_BOOLEAN recv_idle, request_idle;
	DAT_EP_STATE state;

	/* With no receive EVD, the flushed receives were not reported. */
	if (ep->cut && !ep->holds[RECV_EVD])
		ep->receives.count = 0;
	OK(dat_ep_get_status(ep->handle, &state, &recv_idle, &request_idle));
	EQ_NAMED(state, ep->state, state_name);
	EQ(recv_idle, !ep->receives.count);
	EQ(request_idle, DAT_TRUE);
}

void catch_up(struct world *w)
{
	bool polling = one_in(w, 2);
	DAT_EVENT event;

	for (struct object *o = w->objects; o < w->end; o++)
		if (is_valid(o, EP, ANY_ADAPTER))
			await_events(w, o, polling);
	for (struct object *o = w->objects; o < w->end; o++)
		if (is_valid(o, EVD, ANY_ADAPTER))
			drain(w, o);
	/* The end of a connection may also be reported on the asynchronous EVD. */
	for (int i = 0; i < ADAPTERS; i++)
		while (dat_evd_dequeue(w->side[i]->async_evd, &event) == DAT_SUCCESS)
			EQ_NAMED(event.event_number, DAT_ASYNC_ERROR_EP_BROKEN, event_name);
	check_memory(w);
	for (struct object *o = w->objects; o < w->end; o++) {
		if (is_valid(o, EP, ANY_ADAPTER))
			check_ep(o);
		o->requests.count = o->requests.num_sent = 0;
		o->cut = o->requests.failed = o->receives.failed = false;
	}
}
