/* SPDX-License-Identifier: BSD-2-Clause */
/* How drivers end a connection and its work. The comments name those that differ. */
#include "test/conformance/srq.h"
#include "test/profile/support.h"

enum {
	/* In microseconds. Less than the provider's timeout for a driver that is known to flush. */
	PROMPT = 1500000
};

static void disconnect_promptly(const struct side *s)
{
	const uint64_t began = now();

	OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
	BETWEEN(now() - began, 0, PROMPT);
}

/*
 * mana cannot be asked for a queue pair's state. While a close is under way, irdma's error state
 * sends a reset, and cxgb4 destroys a queue pair only when the peer has answered.
 */
CASE(a_disconnect_is_orderly)
{
	for (int receives = 0; receives < 2; receives++) {
		struct side *peer = connected_peer(s);

		if (receives)
			OK(post_recv(s->ep, whole(new_buf(s, 8)), 1));
		expect_orderly_end(s, peer, DAT_CLOSE_GRACEFUL_FLAG);
		if (receives)
			expect_flushed(s->recv_evd, 1);
		OK(dat_ep_reset(s->ep));
	}
	close_side(s);
	if (layer()) {
		EQ(layer()->resets, 0);
		EQ(layer()->blocked_destroys, 0);
	}
}

/* cxgb4 refuses posts before it reports the close, and irdma never flushes them. */
CASE(posts_may_cross_the_peers_disconnect)
{
	struct profile_control *control = need_layer();
	struct side *peer = connected_peer(s);
	struct buf buf = new_buf(s, 8);
	uint64_t began;

	expect_working(s, peer);
	control->hold_cm_events = true;
	OK(dat_ep_disconnect(peer->ep, DAT_CLOSE_ABRUPT_FLAG));
	pause_a_moment();
	OK(post_recv(s->ep, whole(buf), 1));
	/* On other transports the send would go unacknowledged, which is a different error. */
	if (is_iwarp(s))
		OK(post_send(s->ep, whole(buf), 2));
	began = now();
	control->hold_cm_events = false;
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED, s->ep);
	BETWEEN(now() - began, 0, PROMPT);
	expect_flushed(s->recv_evd, 1);
	if (is_iwarp(s))
		expect_flushed(s->request_evd, 2);
}

/*
 * Most drivers flush all that has had no completion, and erdma and mana refuse a final marker
 * request.
 */
CASE(suppressed_work_that_finished_is_not_flushed)
{
	struct side *peer = connected_peer(s);
	struct buf out = filled_buf(s, 64, 1), in = new_buf(peer, 64);

	OK(post_recv(s->ep, whole(out), 9));
	for (size_t i = 0; i < 8; i++)
		OK(write_flagged(s->ep, local(out, 8 * i, 8), remote(in, 8 * i, 8), i,
				 DAT_COMPLETION_SUPPRESS_FLAG));
	await_same(in.bytes, out.bytes, in.size);
	/* The answer comes after the acknowledgements. */
	OK(post_send(peer->ep, whole(in), 1));
	expect_done(peer->request_evd, 1, in.size);
	pause_a_moment();
	expect_orderly_end(s, peer, DAT_CLOSE_ABRUPT_FLAG);
	expect_empty(s->request_evd);
	expect_done(s->recv_evd, 9, in.size);
}

/* ionic flushes completions that have not been polled. */
CASE(messages_that_arrived_survive_a_disconnect)
{
	struct side *peer = connected_peer(s);
	struct buf out = filled_buf(s, 64, 1), in = new_buf(peer, 72);

	for (size_t i = 0; i < 9; i++)
		OK(post_recv(peer->ep, local(in, 8 * i, 8), i));
	pause_a_moment();
	for (size_t i = 0; i < 8; i++) {
		OK(post_send(s->ep, local(out, 8 * i, 8), i));
		expect_done(s->request_evd, i, 8);
	}
	await_same(in.bytes, out.bytes, out.size);
	pause_a_moment();
	expect_orderly_end(peer, s, DAT_CLOSE_ABRUPT_FLAG);
	for (size_t i = 0; i < 8; i++)
		expect_done(peer->recv_evd, i, 8);
	expect_flushed(peer->recv_evd, 8);
}

/* mana's error state flushes nothing. */
CASE(posted_receives_do_not_delay_a_disconnect)
{
	connected_peer(s);
	OK(post_recv(s->ep, whole(new_buf(s, 8)), 1));
	disconnect_promptly(s);
	expect_flushed(s->recv_evd, 1);
}

/* hfi1 and irdma never flush a receive that follows the device's own error. */
CASE(a_receive_after_an_error_does_not_delay_a_disconnect)
{
	struct profile_control *control = need_layer();
	struct side *peer = connected_peer(s);
	struct buf out = filled_buf(s, 8, 1), in = new_buf(peer, 8), gone = new_buf(peer, 8);

	if (is_iwarp(s))
		skip("an iWARP write completes before its target has checked it");
	OK(dat_lmr_free(gone.lmr));
	control->hold_cm_events = true;
	OK(post_write(s->ep, whole(out), whole_remote(gone), 1));
	expect_status(s->request_evd, 1, DAT_DTO_ERR_REMOTE_ACCESS);
	OK(post_recv(peer->ep, whole(in), 2));
	disconnect_promptly(peer);
	control->hold_cm_events = false;
	expect_flushed(peer->recv_evd, 2);
}

/* qedr never raises IBV_EVENT_QP_LAST_WQE_REACHED. */
CASE(a_shared_queue_does_not_delay_a_disconnect)
{
	DAT_SRQ_HANDLE srq = new_srq(s, 4);
	struct side *sender = sender_to(s, srq);
	struct buf out = filled_buf(sender, 8, 1), in = new_buf(s, 8);

	OK(share(srq, whole(in), 1));
	OK(post_send(sender->ep, whole(out), 2));
	expect_done(sender->request_evd, 2, 8);
	await_same(in.bytes, out.bytes, 8);
	pause_a_moment();
	disconnect_promptly(s);
	expect_done(s->recv_evd, 1, 8);
}
