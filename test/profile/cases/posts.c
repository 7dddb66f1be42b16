/* SPDX-License-Identifier: BSD-2-Clause */
/* Requests that some driver gets wrong. The comments name those that do. */
#include "test/profile/support.h"

/* erdma and irdma use a list's first segment even if it is empty. */
CASE(an_empty_transfer_moves_nothing)
{
	static const enum kind kinds[] = { READ, WRITE };
	struct side *peer = connected_peer(s);
	struct buf mine = new_buf(s, 300), theirs = new_buf(peer, 300);

	for (size_t i = 0; i < COUNT(kinds); i++) {
		const struct buf from = kinds[i] == READ ? theirs : mine;
		const struct buf to = kinds[i] == READ ? mine : theirs;
		DAT_LMR_TRIPLET nothing = local(mine, 0, 0);

		trying("an empty %s", kind_name(kinds[i]));
		fill(from.bytes, from.size, i);
		OK(post_one(s->ep, kinds[i], whole(mine), whole_remote(theirs), 1));
		expect_done(s->request_evd, 1, mine.size);
		await_same(to.bytes, from.bytes, to.size);
		memset(to.bytes, BLANK, to.size);
		OK(post(s->ep, kinds[i], 1, &nothing, remote(theirs, 0, 0), 2,
			DAT_COMPLETION_DEFAULT_FLAG));
		expect_done(s->request_evd, 2, 0);
		pause_a_moment();
		expect_blank(to.bytes, to.size);
	}
	expect_working(s, peer);
}

/* irdma does so for receives too. */
CASE(an_empty_receive_takes_nothing)
{
	struct side *peer = connected_peer(s);
	struct buf out = filled_buf(s, 64, 1), in = new_buf(peer, 64);
	DAT_LMR_TRIPLET nothing = local(in, 0, 0);

	OK(post_recv(peer->ep, whole(in), 1));
	OK(post_send(s->ep, whole(out), 1));
	expect_done(peer->recv_evd, 1, 64);
	memset(in.bytes, BLANK, in.size);
	OK(post_recv(peer->ep, nothing, 2));
	OK(post_send(s->ep, whole(out), 2));
	CHECK(DTO(expect_completion(peer->recv_evd, 2)).status != DAT_DTO_SUCCESS);
	expect_blank(in.bytes, in.size);
}

/* cxgb4 uses key 1, not 0, in its own empty writes. */
CASE(an_empty_write_needs_no_key)
{
	struct side *peer = connected_peer(s);

	OK(post(s->ep, WRITE, 0, NULL, (DAT_RMR_TRIPLET){ 0 }, 1, DAT_COMPLETION_DEFAULT_FLAG));
	expect_done(s->request_evd, 1, 0);
	expect_working(s, peer);
}

/* cxgb4 fences only sends. */
CASE(a_fenced_write_waits_for_a_read)
{
	struct side *peer = connected_peer(s);
	struct buf source = filled_buf(peer, 2 * MIB, 1), relay = new_buf(s, source.size);
	struct buf target = new_buf(peer, 4096);
	const size_t tail = source.size - target.size;

	OK(post_read(s->ep, whole(relay), whole_remote(source), 1));
	OK(write_flagged(s->ep, local(relay, tail, target.size), whole_remote(target), 2,
			 DAT_COMPLETION_BARRIER_FENCE_FLAG));
	expect_done(s->request_evd, 1, source.size);
	expect_done(s->request_evd, 2, target.size);
	expect_working(s, peer);
	expect_same(target.bytes, source.bytes + tail, target.size);
}

/* cxgb4 fails to poll the completion of a solicited send. */
CASE(a_solicited_send_arrives)
{
	struct side *peer = connected_peer(s);
	struct buf out = filled_buf(s, 8, 1), in = new_buf(peer, 8);

	OK(post_recv(peer->ep, whole(in), 1));
	OK(send_flagged(s->ep, whole(out), 2, DAT_COMPLETION_SOLICITED_WAIT_FLAG));
	expect_done(peer->recv_evd, 1, 8);
	expect_done(s->request_evd, 2, 8);
	expect_empty(peer->async_evd);
}

/* irdma and bnxt_re name the oldest request that has had no completion. */
CASE(an_error_names_the_request_that_failed)
{
	struct side *peer = connected_peer(s);
	struct buf out = filled_buf(s, 8, 1), in = new_buf(peer, 8), gone = new_buf(peer, 8);

	if (is_iwarp(s))
		skip("an iWARP write completes before its target has checked it");
	OK(dat_lmr_free(gone.lmr));
	for (int i = 0; i < 5; i++)
		OK(write_flagged(s->ep, whole(out), whole_remote(in), i,
				 DAT_COMPLETION_SUPPRESS_FLAG));
	OK(write_flagged(s->ep, whole(out), whole_remote(gone), 5, DAT_COMPLETION_SUPPRESS_FLAG));
	expect_status(s->request_evd, 5, DAT_DTO_ERR_REMOTE_ACCESS);
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_BROKEN, s->ep);
	expect_empty(s->request_evd);
	expect_filled(in.bytes, in.size, 1);
}
