/* SPDX-License-Identifier: BSD-2-Clause */
/* Ending connections, and what becomes of the work on them. */
#include "test/conformance/fixture.h"

static void expect_one_disconnect(const struct side *s)
{
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED, s->ep);
	expect_state(s->ep, DAT_EP_STATE_DISCONNECTED);
}

static void disconnect_and_flush(struct side *s, bool mine, DAT_CLOSE_FLAGS how)
{
	struct buf buf = new_buf(s, 8);

	for (uint64_t i = 0; i < 10; i++)
		OK(post_recv(s->ep, whole(buf), i));
	join(s);
	if (mine)
		OK(dat_ep_disconnect(s->ep, how));
	expect_one_disconnect(s);
	for (uint64_t i = 0; i < 10; i++)
		expect_flushed(s->recv_evd, i);
	barrier(s);
	OK(dat_ep_disconnect(s->ep, how));
	expect_stays_empty(s->conn_evd);
	expect_empty(s->recv_evd);
	expect_blank(buf.bytes, buf.size);
}

PAIR(graceful_by_the_active_side)
{
	disconnect_and_flush(s, s->active, DAT_CLOSE_GRACEFUL_FLAG);
}

PAIR(graceful_by_the_passive_side)
{
	disconnect_and_flush(s, !s->active, DAT_CLOSE_GRACEFUL_FLAG);
}

PAIR(abrupt_by_the_active_side)
{
	disconnect_and_flush(s, s->active, DAT_CLOSE_ABRUPT_FLAG);
}

PAIR(abrupt_by_the_passive_side)
{
	disconnect_and_flush(s, !s->active, DAT_CLOSE_ABRUPT_FLAG);
}

PAIR(both_at_once_give_one_event_each)
{
	for (int round = 0; round < 20; round++) {
		bool graceful = round & (s->active ? 1 : 2);

		trying("round %d", round);
		join(s);
		OK(dat_ep_disconnect(s->ep,
				     graceful ? DAT_CLOSE_GRACEFUL_FLAG : DAT_CLOSE_ABRUPT_FLAG));
		expect_one_disconnect(s);
		OK(dat_ep_reset(s->ep));
	}
	expect_stays_empty(s->conn_evd);
}

CASE(misuse)
{
	struct side *peer;

	FAILS_WITH(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG), DAT_INVALID_STATE,
		   DAT_INVALID_STATE_EP_UNCONNECTED);
	peer = connected_peer(s);
	FAILS_WITH(dat_ep_disconnect(s->ep, (DAT_CLOSE_FLAGS)6), DAT_INVALID_PARAMETER,
		   DAT_INVALID_ARG2);
	expect_working(s, peer);
}

PAIR(freeing_the_endpoint_disconnects)
{
	join(s);
	if (s->active) {
		OK(dat_ep_free(s->ep));
		expect_stays_empty(s->conn_evd);
	} else {
		expect_one_disconnect(s);
	}
}

/* The passive side makes no call until the active one has seen the end. */
PAIR(graceful_finishes_posted_requests)
{
	size_t size = size_limit(s, 200 * KIB), count = 12;
	struct buf buf = s->active ? filled_buf(s, count * size, 1) : new_buf(s, count * size);
	struct buf theirs = exchange_buf(s, buf);

	for (size_t i = 0; !s->active && i < count; i += 2)
		OK(post_recv(s->ep, local(buf, i * size, size), i));
	join(s);
	if (s->active) {
		for (size_t i = 0; i < count; i++)
			OK(post_one(s->ep, i % 2 ? WRITE : SEND, local(buf, i * size, size),
				    remote(theirs, i * size, size), i));
		OK(dat_ep_disconnect(s->ep, DAT_CLOSE_GRACEFUL_FLAG));
		expect_one_disconnect(s);
	}
	barrier(s);
	if (!s->active)
		expect_one_disconnect(s);
	for (size_t i = 0; i < count; i += s->active ? 1 : 2)
		expect_done(s->active ? s->request_evd : s->recv_evd, i, size);
	expect_filled(buf.bytes, buf.size, 1);
}

PAIR(graceful_finishes_suppressed_requests)
{
	struct buf buf = s->active ? filled_buf(s, 100, 1) : new_buf(s, 100);
	struct buf theirs = exchange_buf(s, buf);

	join(s);
	if (s->active) {
		OK(write_flagged(s->ep, whole(buf), whole_remote(theirs), 1,
				 DAT_COMPLETION_SUPPRESS_FLAG));
		OK(dat_ep_disconnect(s->ep, DAT_CLOSE_GRACEFUL_FLAG));
	}
	expect_one_disconnect(s);
	expect_empty(s->request_evd);
	expect_filled(buf.bytes, buf.size, 1);
}

CASE(graceful_is_pending_while_requests_are)
{
	struct side *peer = connected_peer(s);
	struct buf mine = new_buf(s, 16), theirs = new_buf(peer, 16);

	stall_requests(s, mine, theirs);
	OK(dat_ep_disconnect(s->ep, DAT_CLOSE_GRACEFUL_FLAG));
	OK(dat_ep_disconnect(s->ep, DAT_CLOSE_GRACEFUL_FLAG));
	expect_stays_empty(s->conn_evd);
	expect_state(s->ep, DAT_EP_STATE_DISCONNECT_PENDING);
	FAILS_WITH(post_send(s->ep, whole(mine), 2), DAT_INVALID_STATE,
		   DAT_INVALID_STATE_EP_DISCPENDING);
	OK(post_recv(peer->ep, local(theirs, 0, 8), 0));
	expect_done(peer->recv_evd, 0, 8);
	expect_done(s->request_evd, 0, 8);
	expect_done(s->request_evd, 1, 8);
	expect_one_disconnect(s);
	expect_one_disconnect(peer);
}

CASE(abrupt_cuts_a_graceful_one_short)
{
	struct side *peer = connected_peer(s);

	stall_requests(s, new_buf(s, 16), new_buf(peer, 16));
	OK(dat_ep_disconnect(s->ep, DAT_CLOSE_GRACEFUL_FLAG));
	OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_one_disconnect(s);
	expect_completion(s->request_evd, 0);
	expect_flushed(s->request_evd, 1);
	expect_stays_empty(s->conn_evd);
}

static void flush_requests(struct side *s, bool mine)
{
	struct buf buf = new_buf(s, 16), theirs = exchange_buf(s, buf);
	DAT_LMR_TRIPLET segment = local(buf, 0, 8);

	join(s);
	if (s->active) {
		stall_requests(s, buf, theirs);
		for (uint64_t i = 2; i < 14; i++)
			OK(post(s->ep, i % 3, 1, &segment, remote(theirs, 0, 8), i,
				i % 2 ? DAT_COMPLETION_SUPPRESS_FLAG :
					DAT_COMPLETION_DEFAULT_FLAG));
	}
	barrier(s);
	if (mine)
		OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_one_disconnect(s);
	if (s->active) {
		expect_completion(s->request_evd, 0);
		for (uint64_t i = 1; i < 14; i++)
			expect_flushed(s->request_evd, i);
	}
}

PAIR(flushes_requests_in_order)
{
	flush_requests(s, s->active);
}

PAIR(by_the_peer_flushes_requests_in_order)
{
	flush_requests(s, !s->active);
}

CASE(later_posts_are_flushed)
{
	struct buf buf = new_buf(s, 8), theirs = new_buf(connected_peer(s), 8);

	OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_one_disconnect(s);
	for (enum kind kind = SEND; kind < NUM_KINDS; kind++) {
		trying("%s", kind_name(kind));
		if (!supports(s, kind))
			continue;
		OK(post_one(s->ep, kind, whole(buf), whole_remote(theirs), kind));
		EQ(DTO(expect_status(s->request_evd, kind, DAT_DTO_ERR_FLUSHED)).ep_handle, s->ep);
	}
	OK(post_recv(s->ep, whole(buf), 9));
	expect_status(s->recv_evd, 9, DAT_DTO_ERR_FLUSHED);
	expect_empty(s->request_evd);
}

/* One side disconnects the instant that it sees the last message complete. */
static void last_message(struct side *s, bool mine)
{
	static const size_t sizes[] = { 8, 5000, 300 * KIB };
	struct buf buf = new_buf(s, 300 * KIB);

	for (size_t round = 0; round < 12; round++) {
		size_t size = size_limit(s, sizes[round % COUNT(sizes)]);

		trying("%zu bytes", size);
		if (s->active)
			fill(buf.bytes, size, round);
		else
			OK(post_recv(s->ep, whole(buf), round));
		join(s);
		if (s->active)
			OK(post_send(s->ep, local(buf, 0, size), round));
		if (!mine)
			expect_one_disconnect(s);
		expect_done(s->active ? s->request_evd : s->recv_evd, round, size);
		if (mine) {
			OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
			expect_one_disconnect(s);
		}
		expect_filled(buf.bytes, size, round);
		OK(dat_ep_reset(s->ep));
	}
}

PAIR(completed_send_is_delivered)
{
	last_message(s, s->active);
}

PAIR(delivered_send_completes)
{
	last_message(s, !s->active);
}

PAIR(abrupt_amid_traffic_accounts_for_everything)
{
	size_t size = size_limit(s, 100 * KIB);
	struct buf in = new_buf(s, size), out = new_buf(s, size);

	for (int round = 0; round < 4; round++) {
		join_both_ways(s);
		for (uint64_t i = 0; i < 32; i++)
			OK(post_recv(s->ep, whole(in), i));
		barrier(s);
		for (uint64_t i = 0; i < 32; i++)
			OK(post_send(s->ep, whole(out), i));
		if (s->active == round % 2)
			OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
		expect_ending(s->conn_evd, s->ep);
		expect_all_completed(s->request_evd, 0, 31);
		expect_all_completed(s->recv_evd, 0, 31);
		OK(dat_ep_reset(s->ep));
	}
}

CASE(spares_other_connections)
{
	struct side *peer = connected_peer(s);
	DAT_EP_HANDLE a = new_ep(s), b = new_ep(peer);

	connect_eps(s, a, peer, b);
	OK(dat_ep_disconnect(a, DAT_CLOSE_ABRUPT_FLAG));
	expect_connection(peer->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED, b);
	expect_working(s, peer);
}
