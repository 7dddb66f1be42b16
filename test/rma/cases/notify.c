/* SPDX-License-Identifier: BSD-2-Clause */
/* Puts with a notification. */
#include "dat/rma/rma.h"
#include "test/rma/support.h"

enum {
	/* Several times the receives that a peer has posted. */
	FLOOD = 150,
	SIZE = 100,
};

static uint32_t value_of(uint32_t i)
{
	return i * 0x81234567;
}

/* Every third has no data of its own, and only notifies of an earlier plain put. */
static void flood(const struct end *end, DAT_RMA_REQUEST *requests)
{
	uint8_t *from = new_memory((size_t)FLOOD * SIZE);

	for (size_t i = 0; i < FLOOD; i++, from += SIZE) {
		DAT_VADDR to = end->theirs + i * SIZE;

		fill(from, SIZE, i);
		if (i % 3 == 2)
			RMA(dat_rma_put(end->peer, from, SIZE, to, NULL));
		RMA(dat_rma_put_notify(end->peer, from, i % 3 == 2 ? 0 : SIZE, to, value_of(i),
				       &requests[i]));
	}
}

static void drain(const struct end *end)
{
	DAT_UINT32 value;

	for (size_t i = 0; i < FLOOD; i++) {
		trying("notification %zu", i);
		expect_notification(end->peer, value_of(i));
		expect_filled(end->mine + i * SIZE, SIZE, i);
	}
	REFUSED(dat_rma_wait_notify(end->peer, 0, &value), DAT_TIMEOUT_EXPIRED, "a notification");
}

static void flood_both_ways(const struct side *s)
{
	struct end end = pair_up(s, (size_t)FLOOD * SIZE);
	DAT_RMA_REQUEST requests[FLOOD];

	flood(&end, requests);
	RMA(dat_rma_wait_all(requests, FLOOD, max_wait));
	drain(&end);
	part(s, &end);
}

PROCESS_PAIR(both_ways_before_either_looks)
{
	flood_both_ways(s);
}

PROCESS_PAIR(with_an_adapter_that_has_no_immediate_data)
{
	faults.is_plain = s->active;
	flood_both_ways(s);
}

PROCESS_PAIR(unread_ones_hold_up_no_data)
{
	struct end end = pair_up(s, (size_t)FLOOD * SIZE);
	DAT_RMA_REQUEST requests[FLOOD];

	if (s->active) {
		flood(&end, requests);
		flush(&end);
		RMA(dat_rma_wait_all(requests, 32, max_wait));
		REFUSED(dat_rma_wait(&requests[32], 1000), DAT_TIMEOUT_EXPIRED, "a request");
	}
	barrier(s);
	for (size_t i = 0; !s->active && i < FLOOD; i++)
		expect_filled(end.mine + i * SIZE, SIZE, i);
	if (s->active)
		RMA(dat_rma_wait_all(requests, FLOOD, max_wait));
	else
		drain(&end);
	part(s, &end);
}

/* The target is inside the library all the time, waiting for something else. */
/* The other end has not been accepted yet. */
static DAT_RMA *connect_to_self(DAT_RMA_PEER **near)
{
	DAT_CONN_QUAL qualifier = 0;
	DAT_RMA *rma;

	RMA(dat_rma_open(adapter_name, &rma));
	RMA(dat_rma_listen(rma, &qualifier));
	RMA(dat_rma_connect(rma, NULL, qualifier, max_wait, near));
	return rma;
}

CASE(untaken_ones_are_limited)
{
	const uint32_t count = RMA_MAX_KEPT + RMA_CREDITS + 1;
	DAT_RMA_PEER *near, *far;
	DAT_RMA_REQUEST request;
	DAT_RMA *rma = connect_to_self(&near);

	for (uint32_t i = 0; i < count; i++) {
		RMA(dat_rma_put_notify(near, NULL, 0, 0, i, &request));
		if (i == RMA_MAX_KEPT)
			RMA(dat_rma_wait(&request, max_wait));
	}
	FAILS(dat_rma_wait(&request, 5 * MOMENT), DAT_TIMEOUT_EXPIRED);
	RMA(dat_rma_accept(rma, max_wait, &far));
	for (uint32_t i = 0; i < count; i++)
		expect_notification(far, i);
	RMA(dat_rma_wait(&request, max_wait));
	RMA(dat_rma_close(rma));
}

CASE(peer_that_exceeds_its_credits_is_dropped)
{
	const uint32_t allowed = RMA_MAX_KEPT + RMA_CREDITS;
	DAT_RMA_PEER *near, *far;
	DAT_RMA_REQUEST request;
	DAT_UINT32 value;
	DAT_RMA *rma = connect_to_self(&near);

	RMA(dat_rma_accept(rma, max_wait, &far));
	for (uint32_t i = 0; i < allowed; i++)
		RMA(dat_rma_put_notify(near, NULL, 0, 0, i, &request));
	RMA(dat_rma_wait(&request, max_wait));
	near->credits++;
	RMA(dat_rma_put_notify(near, NULL, 0, 0, allowed, NULL));
	REFUSED(dat_rma_wait_notify(near, max_wait, &value), DAT_ABORT, "has ended");
	for (uint32_t i = 0; i < allowed; i++)
		expect_notification(far, i);
	REFUSED(dat_rma_wait_notify(far, max_wait, &value), DAT_ABORT, "without a credit");
	RMA(dat_rma_close(rma));
}

CASE(peer_that_sends_another_message_is_dropped)
{
	DAT_RMA_PEER *near, *far;
	DAT_LMR_TRIPLET message;
	DAT_UINT32 value;
	DAT_RMA *rma = connect_to_self(&near);

	RMA(dat_rma_accept(rma, max_wait, &far));
	message = (DAT_LMR_TRIPLET){ (uintptr_t)near->buffers, 3, near->buffers_region.local.key };
	OK(dat_ep_post_send(near->ep, 1, &message, rma_cookie(near, 0), 0));
	near->posted++;
	REFUSED(dat_rma_wait_notify(far, max_wait, &value), DAT_ABORT, "outside the protocol");
	RMA(dat_rma_close(rma));
}

PROCESS_PAIR(follows_a_long_put_and_outlives_the_connection)
{
	const size_t size = 300000;
	struct end end = pair_up(s, size);
	DAT_UINT32 value;

	if (s->active) {
		fill(end.mine, size, 1);
		RMA(dat_rma_put_strided(end.peer, end.mine, 1, 1, 10, end.theirs, NULL));
		RMA(dat_rma_put_notify(end.peer, end.mine + 10, size - 10, end.theirs + 10,
				       UINT32_MAX, NULL));
		RMA(dat_rma_disconnect(end.peer, max_wait));
	}
	barrier(s);
	if (!s->active) {
		expect_notification(end.peer, UINT32_MAX);
		expect_filled(end.mine, size, 1);
		REFUSED(dat_rma_wait_notify(end.peer, max_wait, &value), DAT_ABORT, "has ended");
		FAILS(dat_rma_put(end.peer, end.mine, 1, end.theirs, NULL), DAT_ABORT);
		FAILS(dat_rma_fence(end.peer, NULL), DAT_ABORT);
		RMA(dat_rma_disconnect(end.peer, max_wait));
	}
	part(s, &end);
}

/* One thread connects to itself, which works because a connect also answers requests. */
CASE(from_any_peer)
{
	DAT_RMA_PEER *near[3], *far[3], *from;
	DAT_CONN_QUAL qualifier = 0;
	unsigned int seen = 0;
	DAT_UINT32 value;
	DAT_RMA *rma;

	RMA(dat_rma_open(adapter_name, &rma));
	RMA(dat_rma_listen(rma, &qualifier));
	for (size_t i = 0; i < COUNT(near); i++) {
		RMA(dat_rma_connect(rma, NULL, qualifier, max_wait, &near[i]));
		RMA(dat_rma_accept(rma, max_wait, &far[i]));
		RMA(dat_rma_put_notify(near[i], NULL, 0, 0, i, NULL));
	}
	for (size_t i = 0; i < COUNT(near); i++) {
		RMA(dat_rma_wait_notify_any(rma, max_wait, &from, &value));
		CHECK(value < COUNT(far) && from == far[value]);
		seen |= 1U << value;
	}
	EQ(seen, 7);
	RMA(dat_rma_disconnect(near[1], max_wait));
	FAILS(dat_rma_wait_notify_any(rma, max_wait, &from, &value), DAT_ABORT);
	EQ(from, far[1]);
	FAILS(dat_rma_wait_notify_any(rma, 1000, &from, &value), DAT_TIMEOUT_EXPIRED);
	EQ(from, NULL);
	RMA(dat_rma_close(rma));
}
