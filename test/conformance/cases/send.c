/* SPDX-License-Identifier: BSD-2-Clause */
/* What is particular to sends and receives; transfer.c has what they share with RDMA. */
#include "test/conformance/fixture.h"

PAIR(one_message)
{
	struct buf buf = s->active ? filled_buf(s, 100, 1) : new_buf(s, 200);

	if (!s->active)
		OK(post_recv(s->ep, whole(buf), 7));
	join(s);
	if (s->active) {
		OK(post_send(s->ep, whole(buf), 8));
		expect_done(s->request_evd, 8, 100);
	} else {
		expect_done(s->recv_evd, 7, 100);
		expect_filled(buf.bytes, 100, 1);
		expect_blank(buf.bytes + 100, 100);
	}
}

PAIR(no_segments)
{
	if (!s->active)
		OK(dat_ep_post_recv(s->ep, 0, NULL, cookie(1), DAT_COMPLETION_DEFAULT_FLAG));
	join(s);
	if (s->active)
		OK(dat_ep_post_send(s->ep, 0, NULL, cookie(1), DAT_COMPLETION_DEFAULT_FLAG));
	expect_done(s->active ? s->request_evd : s->recv_evd, 1, 0);
}

PAIR(empty_segment_is_not_checked)
{
	struct buf buf = s->active ? filled_buf(s, 32, 1) : new_buf(s, 32);
	DAT_LMR_TRIPLET wild = { .virtual_address = 1, .lmr_context = ~buf.lmr_context };
	DAT_LMR_TRIPLET iov[] = { wild, whole(buf) };

	need_segments(s, COUNT(iov));
	if (!s->active)
		OK(dat_ep_post_recv(s->ep, 2, iov, cookie(1), DAT_COMPLETION_DEFAULT_FLAG));
	join(s);
	if (s->active)
		OK(dat_ep_post_send(s->ep, 2, iov, cookie(1), DAT_COMPLETION_DEFAULT_FLAG));
	expect_done(s->active ? s->request_evd : s->recv_evd, 1, 32);
	expect_filled(buf.bytes, 32, 1);
}

PAIR(short_message_fills_segments_in_order)
{
	struct buf buf = s->active ? filled_buf(s, 24, 1) : new_buf(s, 48);
	DAT_LMR_TRIPLET iov[] = { local(buf, 32, 16), local(buf, 0, 16), local(buf, 16, 16) };
	uint8_t sent[24];

	need_segments(s, COUNT(iov));
	if (!s->active)
		OK(dat_ep_post_recv(s->ep, 3, iov, cookie(1), DAT_COMPLETION_DEFAULT_FLAG));
	/* The provider has its own copy of the vector. */
	memset(iov, 0xff, sizeof(iov));
	join(s);
	if (s->active) {
		OK(post_send(s->ep, whole(buf), 1));
		expect_done(s->request_evd, 1, 24);
		return;
	}
	expect_done(s->recv_evd, 1, 24);
	fill(sent, sizeof(sent), 1);
	expect_same(buf.bytes + 32, sent, 16);
	expect_same(buf.bytes, sent + 16, 8);
	expect_blank(buf.bytes + 8, 24);
}

PAIR(needs_no_local_read_right)
{
	struct buf buf = register_memory(s, new_memory(512), 512, DAT_MEM_PRIV_LOCAL_WRITE_FLAG);

	if (s->active)
		fill(buf.bytes, buf.size, 1);
	else
		OK(post_recv(s->ep, whole(buf), 1));
	join(s);
	if (s->active)
		OK(post_send(s->ep, whole(buf), 1));
	expect_done(s->active ? s->request_evd : s->recv_evd, 1, buf.size);
	expect_filled(buf.bytes, buf.size, 1);
}

static void ping_pong(struct side *s, DAT_EVENT (*take)(DAT_EVD_HANDLE))
{
	struct buf in = new_buf(s, 8), out = new_buf(s, 8);
	DAT_EVENT event;

	OK(post_recv(s->ep, whole(in), 0));
	join(s);
	for (uint64_t turn = 0; turn < 400; turn++) {
		bool sending = s->active == !(turn % 2);

		if (sending) {
			fill(out.bytes, out.size, turn);
			OK(post_send(s->ep, whole(out), turn));
		}
		event = AT(take(sending ? s->request_evd : s->recv_evd));
		EQ_NAMED(DTO(event).status, DAT_DTO_SUCCESS, status_name);
		if (!sending) {
			expect_filled(in.bytes, in.size, turn);
			OK(post_recv(s->ep, whole(in), 0));
		}
	}
}

PAIR(ping_pong_waiting)
{
	ping_pong(s, next_event);
}

PAIR(ping_pong_polling)
{
	ping_pong(s, poll_event);
}

/* Each message finds its receiver asleep. */
PAIR(wakes_a_sleeping_receiver)
{
	struct buf buf = new_buf(s, 8);

	for (uint64_t i = 0; !s->active && i < 3; i++)
		OK(post_recv(s->ep, whole(buf), i));
	join(s);
	for (uint64_t i = 0; i < 3; i++) {
		if (s->active) {
			pause_a_moment();
			OK(post_send(s->ep, whole(buf), i));
		}
		expect_done(s->active ? s->request_evd : s->recv_evd, i, buf.size);
	}
}

CASE(within_one_adapter)
{
	struct buf from = filled_buf(s, 300 * KIB, 1), into = new_buf(s, 300 * KIB);
	DAT_EP_HANDLE other = new_ep(s);

	OK(post_recv(other, whole(into), 1));
	OK(dat_cr_accept(request_from(s->ep, s), other, 0, NULL));
	expect_event(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
	expect_event(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
	OK(post_send(s->ep, whole(from), 2));
	EQ(DTO(expect_done(s->recv_evd, 1, from.size)).ep_handle, other);
	EQ(DTO(expect_done(s->request_evd, 2, from.size)).ep_handle, s->ep);
	expect_filled(into.bytes, into.size, 1);
}

PAIR(many_endpoints_share_the_evds)
{
	enum {
		EPS = 16,
		SIZE = 200
	};
	struct buf buf = new_buf(s, (size_t)EPS * SIZE);
	DAT_EP_HANDLE ep[EPS];
	bool seen[EPS] = { false };

	for (size_t i = 0; i < EPS; i++) {
		ep[i] = new_ep(s);
		if (!s->active)
			OK(post_recv(ep[i], local(buf, i * SIZE, SIZE), i));
		join_ep(s, ep[i]);
	}
	for (size_t i = 0; s->active && i < EPS; i++) {
		fill(buf.bytes + i * SIZE, SIZE, i);
		OK(post_send(ep[i], local(buf, i * SIZE, SIZE), i));
	}
	for (size_t n = 0; n < EPS; n++) {
		DAT_EVENT event = next_event(s->active ? s->request_evd : s->recv_evd);
		uint64_t i = DTO(event).user_cookie.as_64;

		EQ_NAMED(DTO(event).status, DAT_DTO_SUCCESS, status_name);
		CHECK(i < EPS && !seen[i]);
		seen[i] = true;
		EQ(DTO(event).ep_handle, ep[i]);
		expect_filled(buf.bytes + i * SIZE, SIZE, i);
	}
}
