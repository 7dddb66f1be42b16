/* SPDX-License-Identifier: BSD-2-Clause */
/* Completion flags. */
#include "test/conformance/fixture.h"

static void need_flag(const struct side *s, DAT_COMPLETION_FLAGS flag)
{
	if (!(s->provider.completion_flags_supported & flag))
		skip("completion_flags_supported lacks %#x", flag);
}

PAIR(suppress_hides_success)
{
	struct buf buf = new_buf(s, 8), theirs = exchange_buf(s, buf);
	DAT_LMR_TRIPLET segment = whole(buf);

	for (uint64_t i = 0; !s->active && i < 1 + (uint64_t)supports(s, WRITE_IMMED); i++)
		OK(post_recv(s->ep, whole(buf), i));
	join(s);
	for (enum kind kind = SEND; s->active && kind < NUM_KINDS; kind++)
		if (supports(s, kind))
			OK(post(s->ep, kind, 1, &segment, whole_remote(theirs), kind,
				DAT_COMPLETION_SUPPRESS_FLAG));
	for (uint64_t i = 0; !s->active && i < 1 + (uint64_t)supports(s, WRITE_IMMED); i++)
		expect_status(s->recv_evd, i, DAT_DTO_SUCCESS);
	sync_by_send(s);
	expect_empty(s->request_evd);
}

PAIR(suppressed_slots_return_with_a_later_completion)
{
	struct buf buf = new_buf(s, 8), theirs = exchange_buf(s, buf);
	int depth = set_depth(s, 16);

	join(s);
	for (uint64_t round = 0; s->active && round < 50; round++) {
		for (int i = 1; i < depth; i++)
			OK(write_flagged(s->ep, whole(buf), whole_remote(theirs), UINT64_MAX,
					 DAT_COMPLETION_SUPPRESS_FLAG));
		OK(post_write(s->ep, whole(buf), whole_remote(theirs), round));
		expect_done(s->request_evd, round, buf.size);
	}
}

CASE(suppress_does_not_hide_failure)
{
	struct buf mine = new_buf(s, 8), theirs = new_buf(connected_peer(s), 8);
	DAT_LMR_TRIPLET segment = whole(mine);

	need_kind(s, READ);
	OK(dat_lmr_free(theirs.lmr));
	OK(post(s->ep, READ, 1, &segment, whole_remote(theirs), 1, DAT_COMPLETION_SUPPRESS_FLAG));
	expect_status(s->request_evd, 1, DAT_DTO_ERR_REMOTE_ACCESS);
}

CASE(unsignalled_must_be_enabled)
{
	DAT_LMR_TRIPLET segment = whole(new_buf(s, 8));

	connected_peer(s);
	FAILS(send_flagged(s->ep, segment, 1, DAT_COMPLETION_UNSIGNALLED_FLAG),
	      DAT_INVALID_PARAMETER);
	FAILS(dat_ep_post_recv(s->ep, 1, &segment, cookie(1), DAT_COMPLETION_UNSIGNALLED_FLAG),
	      DAT_INVALID_PARAMETER);
}

static struct buf connect_unsignalled(struct side *s)
{
	need_flag(s, DAT_COMPLETION_UNSIGNALLED_FLAG);
	s->ep_attr.request_completion_flags = DAT_COMPLETION_UNSIGNALLED_FLAG;
	renew_ep(s);
	return new_buf(connected_peer(s), 8);
}

CASE(unsignalled_wakes_no_waiter)
{
	struct buf mine = new_buf(s, 8), theirs = connect_unsignalled(s);
	struct waiter *waiter = wait_on_evd(s->request_evd, 1);

	OK(write_flagged(s->ep, whole(mine), whole_remote(theirs), 1,
			 DAT_COMPLETION_UNSIGNALLED_FLAG));
	expect_still_waiting(waiter);
	OK(post_write(s->ep, whole(mine), whole_remote(theirs), 2));
	OK(wait_result(waiter));
	EQ(DTO(waiter->event).user_cookie.as_64, 1);
	EQ(DTO(poll_event(s->request_evd)).user_cookie.as_64, 2);
}

CASE(unsignalled_is_queued_but_triggers_no_cno)
{
	struct buf mine = new_buf(s, 8), theirs = connect_unsignalled(s);
	DAT_CNO_HANDLE cno;
	DAT_EVD_HANDLE evd;

	cno = new_cno(s);
	OK(dat_evd_modify_cno(s->request_evd, cno));
	OK(write_flagged(s->ep, whole(mine), whole_remote(theirs), 1,
			 DAT_COMPLETION_UNSIGNALLED_FLAG));
	FAILS(dat_cno_wait(cno, MOMENT, &evd), DAT_QUEUE_EMPTY);
	EQ(DTO(poll_event(s->request_evd)).user_cookie.as_64, 1);
}

CASE(unsignalled_rules_out_a_threshold)
{
	DAT_EVENT event;
	DAT_COUNT more;

	connect_unsignalled(s);
	FAILS(dat_evd_wait(s->request_evd, 0, 2, &event, &more), DAT_INVALID_STATE);
}

CASE(unsignalled_receive_wakes_no_waiter)
{
	DAT_LMR_TRIPLET room = whole(new_buf(s, 8));
	struct side *peer = open_side();
	struct buf from = new_buf(peer, 8);
	struct waiter *waiter;

	need_flag(s, DAT_COMPLETION_UNSIGNALLED_FLAG);
	s->ep_attr.recv_completion_flags = DAT_COMPLETION_UNSIGNALLED_FLAG;
	renew_ep(s);
	connect_sides(peer, s);
	OK(dat_ep_post_recv(s->ep, 1, &room, cookie(1), DAT_COMPLETION_UNSIGNALLED_FLAG));
	OK(post_recv(s->ep, room, 2));
	waiter = wait_on_evd(s->recv_evd, 1);
	OK(post_send(peer->ep, whole(from), 1));
	expect_done(peer->request_evd, 1, 8);
	expect_still_waiting(waiter);
	OK(post_send(peer->ep, whole(from), 2));
	OK(wait_result(waiter));
	EQ(DTO(waiter->event).user_cookie.as_64, 1);
	EQ(DTO(poll_event(s->recv_evd)).user_cookie.as_64, 2);
}

CASE(failed_unsignalled_request_wakes)
{
	struct buf mine = new_buf(s, 8), theirs = connect_unsignalled(s);
	struct waiter *waiter = wait_on_evd(s->request_evd, 1);

	OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
	OK(write_flagged(s->ep, whole(mine), whole_remote(theirs), 1,
			 DAT_COMPLETION_UNSIGNALLED_FLAG));
	OK(wait_result(waiter));
	EQ_NAMED(DTO(waiter->event).status, DAT_DTO_ERR_FLUSHED, status_name);
}

CASE(misplaced_flags_are_refused)
{
	DAT_LMR_TRIPLET segment = whole(new_buf(s, 8));
	struct side *peer = connected_peer(s);

	FAILS(dat_ep_post_recv(s->ep, 1, &segment, cookie(1), DAT_COMPLETION_SUPPRESS_FLAG),
	      DAT_INVALID_PARAMETER);
	FAILS(send_flagged(s->ep, segment, 1, (DAT_COMPLETION_FLAGS)0x4000), DAT_INVALID_PARAMETER);
	expect_working(s, peer);
}

CASE(threshold_mode_counts_every_receive)
{
	struct buf into = new_buf(s, 8);
	struct side *peer = open_side();
	struct buf from = new_buf(peer, 8);
	struct waiter *waiter;

	need_flag(s, DAT_COMPLETION_EVD_THRESHOLD_FLAG);
	s->ep_attr.recv_completion_flags = DAT_COMPLETION_EVD_THRESHOLD_FLAG;
	renew_ep(s);
	connect_sides(peer, s);
	waiter = wait_on_evd(s->recv_evd, 3);
	for (uint64_t i = 0; i < 3; i++) {
		expect_still_waiting(waiter);
		OK(post_recv(s->ep, whole(into), i));
		OK(post_send(peer->ep, whole(from), i));
	}
	OK(wait_result(waiter));
	EQ(DTO(waiter->event).user_cookie.as_64, 0);
	EQ(waiter->more, 2);
}

static void receive_only_solicited(struct side *s)
{
	need_flag(s, DAT_COMPLETION_SOLICITED_WAIT_FLAG);
	s->ep_attr.recv_completion_flags = DAT_COMPLETION_SOLICITED_WAIT_FLAG;
	renew_ep(s);
}

PAIR(only_solicited_receives_wake)
{
	struct buf buf = new_buf(s, 8);
	struct waiter *waiter;

	receive_only_solicited(s);
	join(s);
	if (s->active) {
		barrier(s);
		OK(post_send(s->ep, whole(buf), 1));
		expect_done(s->request_evd, 1, buf.size);
		barrier(s);
		barrier(s);
		OK(send_flagged(s->ep, whole(buf), 2, DAT_COMPLETION_SOLICITED_WAIT_FLAG));
		return;
	}
	OK(post_recv(s->ep, whole(buf), 1));
	OK(post_recv(s->ep, whole(buf), 2));
	waiter = wait_on_evd(s->recv_evd, 1);
	barrier(s);
	barrier(s);
	expect_still_waiting(waiter);
	barrier(s);
	OK(wait_result(waiter));
	EQ(DTO(waiter->event).user_cookie.as_64, 1);
	EQ(DTO(poll_event(s->recv_evd)).user_cookie.as_64, 2);
}

CASE(only_a_solicited_immediate_triggers_the_cno)
{
	struct side *peer = open_side();
	struct buf into = new_buf(s, 16);
	DAT_LMR_TRIPLET from = whole(new_buf(peer, 8));
	DAT_CNO_HANDLE cno;
	DAT_EVD_HANDLE evd;

	need_kind(s, WRITE_IMMED);
	receive_only_solicited(s);
	cno = new_cno(s);
	OK(dat_evd_modify_cno(s->recv_evd, cno));
	connect_sides(peer, s);
	OK(post_recv(s->ep, local(into, 8, 8), 1));
	OK(post_recv(s->ep, local(into, 8, 8), 2));
	OK(post_one(peer->ep, WRITE_IMMED, from, whole_remote(into), 1));
	EQ(DTO(poll_event(s->recv_evd)).user_cookie.as_64, 1);
	FAILS(dat_cno_wait(cno, MOMENT, &evd), DAT_QUEUE_EMPTY);
	OK(post(peer->ep, WRITE_IMMED, 1, &from, whole_remote(into), 2,
		DAT_COMPLETION_SOLICITED_WAIT_FLAG));
	OK(dat_cno_wait(cno, max_wait, &evd));
	EQ(DTO(poll_event(evd)).user_cookie.as_64, 2);
}

CASE(failed_receives_always_wake)
{
	struct waiter *waiter;
	struct side *peer;

	receive_only_solicited(s);
	OK(post_recv(s->ep, whole(new_buf(s, 8)), 1));
	peer = connected_peer(s);
	waiter = wait_on_evd(s->recv_evd, 1);
	OK(dat_ep_disconnect(peer->ep, DAT_CLOSE_ABRUPT_FLAG));
	OK(wait_result(waiter));
	EQ_NAMED(DTO(waiter->event).status, DAT_DTO_ERR_FLUSHED, status_name);
}

CASE(solicited_rules_out_a_threshold)
{
	DAT_EVENT event;
	DAT_COUNT more;

	receive_only_solicited(s);
	FAILS(dat_evd_wait(s->recv_evd, 0, 2, &event, &more), DAT_INVALID_STATE);
}

/*
 * Without the fence the first write would corrupt the read's source. The second write forwards the
 * data that was read.
 */
MEMORY_PAIR(fence_waits_for_reads)
{
	size_t size = size_limit(s, 256 * KIB);
	struct buf first = new_buf(s, size), second = new_buf(s, size);
	struct buf source = exchange_buf(s, first), copy = exchange_buf(s, second);

	need_kind(s, READ);
	need_flag(s, DAT_COMPLETION_BARRIER_FENCE_FLAG);
	join(s);
	for (uint64_t round = 0; round < 4; round++) {
		size_t length = round % 2 ? size : 64;

		fill(first.bytes, length, round + 100 * (uint64_t)s->active);
		barrier(s);
		if (s->active) {
			OK(post_read(s->ep, local(second, 0, length), remote(source, 0, length),
				     0));
			OK(write_flagged(s->ep, local(first, 0, length), whole_remote(source), 1,
					 DAT_COMPLETION_BARRIER_FENCE_FLAG));
			OK(post_write(s->ep, local(second, 0, length), whole_remote(copy), 2));
			for (uint64_t i = 0; i < 3; i++)
				expect_done(s->request_evd, i, length);
		}
		sync_by_send(s);
		expect_filled(second.bytes, length, round);
		expect_filled(first.bytes, length, round + 100);
	}
}

/* Without the fence the send would carry what the buffer held before the read. */
MEMORY_PAIR(fenced_send_carries_what_was_read)
{
	struct buf source = filled_buf(s, size_limit(s, 64 * KIB), 1);
	struct buf theirs = exchange_buf(s, source), buf = new_buf(s, source.size);

	need_kind(s, READ);
	need_flag(s, DAT_COMPLETION_BARRIER_FENCE_FLAG);
	join(s);
	for (size_t size = 4; size <= buf.size; size *= 4) {
		trying("%zu bytes", size);
		memset(buf.bytes, BLANK, size);
		if (!s->active)
			OK(post_recv(s->ep, whole(buf), 2));
		barrier(s);
		if (s->active) {
			OK(post_read(s->ep, whole(buf), remote(theirs, 0, size), 1));
			OK(send_flagged(s->ep, local(buf, 0, size), 2,
					DAT_COMPLETION_BARRIER_FENCE_FLAG));
			expect_done(s->request_evd, 1, size);
		}
		expect_done(s->active ? s->request_evd : s->recv_evd, 2, size);
		expect_filled(buf.bytes, size, 1);
	}
}
