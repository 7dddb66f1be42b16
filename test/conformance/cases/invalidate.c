/* SPDX-License-Identifier: BSD-2-Clause */
/* Sends that invalidate a window. Hardware allows it only for RMRs made for an endpoint. */
#include "test/conformance/window.h"

static DAT_RETURN invalidate(const struct side *s, DAT_LMR_TRIPLET from, DAT_BOOLEAN flag,
			     DAT_RMR_CONTEXT key)
{
	return dat_ep_post_send_with_invalidate(s->ep, 1, &from, cookie(1),
						DAT_COMPLETION_DEFAULT_FLAG, flag, key);
}

/* The active end fills the window and then invalidates it, without a wait in between. */
static struct buf write_and_invalidate(struct side *s, DAT_RMR_HANDLE rmr, size_t size)
{
	struct buf view = bind_window(s, rmr, private_buf(s, size), REMOTE_RIGHTS), theirs;
	struct buf message = s->active ? filled_buf(s, size, 2) : new_buf(s, size);
	DAT_EVENT event;

	trying("%zu bytes", size);
	if (!s->active)
		OK(post_recv(s->ep, whole(message), 1));
	theirs = exchange_buf(s, view);
	if (s->active) {
		OK(post_write(s->ep, whole(message), whole_remote(theirs), 0));
		OK(invalidate(s, whole(message), DAT_TRUE, theirs.rmr_context));
		expect_done(s->request_evd, 0, size);
		EQ_NAMED(DTO(expect_done(s->request_evd, 1, size)).operation, DAT_DTO_SEND,
			 operation_name);
		return theirs;
	}
	event = expect_done(s->recv_evd, 1, size);
	EQ_NAMED(event.event_number, DAT_DTO_COMPLETION_EVENT, event_name);
	EQ_NAMED(DTO(event).operation, DAT_DTO_RECEIVE_WITH_INVALIDATE, operation_name);
	EQ(DTO(event).rmr_context, view.rmr_context);
	expect_filled(message.bytes, size, 2);
	expect_filled(view.bytes, size, 2);
	EQ(query_rmr(rmr).lmr_triplet.segment_length, 0);
	return view;
}

PAIR(unbinds_and_the_rmr_can_be_bound_again)
{
	static const size_t sizes[] = { 1, 100, 5000, 300 * KIB };
	DAT_RMR_HANDLE rmr = new_rmr(s, DAT_RMR_SCOPE_EP);

	join_both_ways(s);
	for (size_t i = 0; i < COUNT(sizes); i++) {
		struct buf view = write_and_invalidate(s, rmr, size_limit(s, sizes[i]));

		if (!s->active)
			OK(dat_lmr_free(view.lmr));
	}
}

/* The write follows at once, and must not overtake the send by some quicker path. */
static void write_behind(struct side *s, size_t size)
{
	DAT_RMR_HANDLE rmr = new_rmr(s, DAT_RMR_SCOPE_EP);
	struct buf buf = filled_buf(s, size, 1), view, theirs;

	trying("%zu bytes of %s memory", size, s->allocates ? "allocated" : "heap");
	join_both_ways(s);
	view = bind_window(s, rmr, private_buf(s, size), REMOTE_RIGHTS);
	if (!s->active)
		OK(post_recv(s->ep, whole(buf), 1));
	theirs = exchange_buf(s, view);
	if (s->active) {
		OK(invalidate(s, local(buf, 0, 8), DAT_TRUE, theirs.rmr_context));
		OK(post_write(s->ep, whole(buf), whole_remote(theirs), 2));
		expect_all_completed(s->request_evd, 1, 2);
	} else {
		expect_done(s->recv_evd, 1, 8);
	}
	expect_ending(s->conn_evd, s->ep);
	barrier(s);
	expect_blank(view.bytes, size);
	OK(dat_ep_reset(s->ep));
}

PAIR(kills_the_key_for_the_very_next_request)
{
	for (int allocates = 0; allocates <= can_allocate(s); allocates++) {
		s->allocates = allocates;
		write_behind(s, 8);
		write_behind(s, size_limit(s, 128 * KIB));
	}
}

PAIR(needs_no_segments)
{
	DAT_RMR_HANDLE rmr = new_rmr(s, DAT_RMR_SCOPE_EP);
	struct buf view, theirs;

	join_both_ways(s);
	view = bind_window(s, rmr, private_buf(s, 8), REMOTE_RIGHTS);
	if (!s->active)
		OK(dat_ep_post_recv(s->ep, 0, NULL, cookie(1), DAT_COMPLETION_DEFAULT_FLAG));
	theirs = exchange_buf(s, view);
	if (s->active) {
		OK(dat_ep_post_send_with_invalidate(s->ep, 0, NULL, cookie(1),
						    DAT_COMPLETION_DEFAULT_FLAG, DAT_TRUE,
						    theirs.rmr_context));
		expect_done(s->request_evd, 1, 0);
	} else {
		EQ(DTO(expect_done(s->recv_evd, 1, 0)).rmr_context, view.rmr_context);
	}
	expect_denied(s, WRITE, whole_remote(theirs));
	expect_blank(view.bytes, view.size);
}

CASE(without_the_flag_is_a_plain_send)
{
	struct side *peer = connected_peer(s);
	struct buf from = filled_buf(s, 8, 1), into = new_buf(peer, 8);

	OK(post_recv(peer->ep, whole(into), 1));
	OK(invalidate(s, whole(from), DAT_FALSE, into.rmr_context));
	EQ_NAMED(DTO(expect_done(peer->recv_evd, 1, 8)).operation, DAT_DTO_RECEIVE, operation_name);
	expect_done(s->request_evd, 1, 8);
	expect_filled(into.bytes, 8, 1);
	tsan_synchronize(peer->ep);
	fill(from.bytes, 8, 2);
	OK(post_write(s->ep, whole(from), whole_remote(into), 2));
	await_same(into.bytes, from.bytes, 8);
}

CASE(is_checked_like_any_send)
{
	struct buf buf = new_buf(s, 8);

	if (!has_scope(s, DAT_RMR_SCOPE_EP)) {
		connected_peer(s);
		FAILS(invalidate(s, whole(buf), DAT_TRUE, 1), DAT_MODEL_NOT_SUPPORTED);
		return;
	}
	FAILS_WITH(invalidate(s, whole(buf), DAT_TRUE, 1), DAT_INVALID_STATE,
		   DAT_INVALID_STATE_EP_UNCONNECTED);
	connected_peer(s);
	FAILS(invalidate(s, local(buf, MIB, 8), DAT_TRUE, 1), DAT_INVALID_PARAMETER);
	OK(dat_ep_free(s->ep));
	FAILS_WITH(invalidate(s, whole(buf), DAT_TRUE, 1), DAT_INVALID_HANDLE,
		   DAT_INVALID_HANDLE_EP);
}

static void expect_key_refused(const struct side *s, DAT_RMR_CONTEXT key)
{
	struct buf buf = new_buf(s, 8);

	if (!s->active)
		OK(post_recv(s->ep, whole(buf), 1));
	barrier(s);
	if (s->active)
		OK(invalidate(s, whole(buf), DAT_TRUE, key));
	expect_ending(s->conn_evd, s->ep);
	if (s->active)
		expect_completion(s->request_evd, 1);
	else
		CHECK(DTO(expect_completion(s->recv_evd, 1)).status != DAT_DTO_SUCCESS);
	barrier(s);
}

PAIR(unknown_key_breaks_the_connection)
{
	DAT_RMR_HANDLE rmr = new_rmr(s, DAT_RMR_SCOPE_EP);

	join_both_ways(s);
	expect_key_refused(s,
			   ~exchange_buf(s, bind_window(s, rmr, private_buf(s, 8), REMOTE_RIGHTS))
				    .rmr_context);
}

/* A sender can invalidate neither an LMR nor another connection's window. */
static void expect_spared(struct side *s, struct buf mine)
{
	struct buf theirs = exchange_buf(s, mine), from = filled_buf(s, mine.size, 1);
	struct side other = *s;

	other.ep = new_ep(s);
	join(&other);
	expect_key_refused(&other, theirs.rmr_context);
	if (s->active) {
		OK(post_write(s->ep, whole(from), whole_remote(theirs), 1));
		expect_done(s->request_evd, 1, from.size);
	}
	sync_by_send(s);
	if (!s->active)
		expect_filled(mine.bytes, mine.size, 1);
}

PAIR(spares_an_lmr)
{
	OK(dat_rmr_free(new_rmr(s, DAT_RMR_SCOPE_EP)));
	join(s);
	expect_spared(s, new_buf(s, 8));
}

PAIR(spares_the_window_of_another_connection)
{
	DAT_RMR_HANDLE rmr = new_rmr(s, DAT_RMR_SCOPE_EP);

	join_both_ways(s);
	expect_spared(s, bind_window(s, rmr, private_buf(s, 8), REMOTE_RIGHTS));
}
