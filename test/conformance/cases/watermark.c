/* SPDX-License-Identifier: BSD-2-Clause */
/* Watermarks on shared queues and on endpoints, and the count of receives that an endpoint holds.
 */
#include "test/conformance/srq.h"

static void need_watermarks(const struct side *s)
{
	if (!s->provider.srq_watermarks_supported)
		skip("srq_watermarks_supported is 0");
}

/* DAT gives watermarks no event number of their own. */
static void expect_watermark(const struct side *s, DAT_HANDLE handle, DAT_COUNT reason)
{
	DAT_EVENT event = next_event(s->async_evd);

	EQ(ASYNC(event).dat_handle, handle);
	EQ(ASYNC(event).reason, reason);
}

static DAT_SRQ_HANDLE srq_with_buffers(const struct side *s, int buffers)
{
	DAT_SRQ_HANDLE srq = new_srq(s, 8);
	struct buf buf = new_buf(s, 8);

	need_watermarks(s);
	for (int i = 0; i < buffers; i++)
		OK(share(srq, whole(buf), 1));
	return srq;
}

static void consume(const struct side *s, const struct side *sender, int buffers)
{
	struct buf from = new_buf(sender, 8);

	for (int i = 0; i < buffers; i++) {
		OK(post_send(sender->ep, whole(from), 1));
		expect_done(s->recv_evd, 1, 8);
	}
}

CASE(low_mark_fires_once_for_each_arming)
{
	DAT_SRQ_HANDLE srq = srq_with_buffers(s, 8);
	struct side *sender = sender_to(s, srq);

	OK(dat_srq_set_lw(srq, 6));
	EQ(query_srq(srq).low_watermark, 6);
	consume(s, sender, 2);
	expect_stays_empty(s->async_evd);
	consume(s, sender, 1);
	expect_watermark(s, srq, DAT_SRQ_LOW_WATERMARK_EVENT);
	OK(share(srq, whole(new_buf(s, 8)), 1));
	consume(s, sender, 3);
	expect_stays_empty(s->async_evd);
	OK(dat_srq_set_lw(srq, 3));
	expect_empty(s->async_evd);
	consume(s, sender, 1);
	expect_watermark(s, srq, DAT_SRQ_LOW_WATERMARK_EVENT);
}

CASE(low_mark_fires_at_once_if_already_passed)
{
	DAT_SRQ_HANDLE srq = srq_with_buffers(s, 2);

	OK(dat_srq_set_lw(srq, 3));
	expect_watermark(s, srq, DAT_SRQ_LOW_WATERMARK_EVENT);
	expect_stays_empty(s->async_evd);
}

CASE(low_mark_of_zero_disarms)
{
	DAT_SRQ_HANDLE srq = srq_with_buffers(s, 2);

	OK(dat_srq_set_lw(srq, 2));
	OK(dat_srq_set_lw(srq, DAT_SRQ_LW_DEFAULT));
	consume(s, sender_to(s, srq), 2);
	expect_stays_empty(s->async_evd);
}

/* The event must arrive even if the program does not poll its receives. */
PAIR(low_mark_fires_with_no_completion_taken)
{
	DAT_SRQ_HANDLE srq = srq_with_buffers(s, 4);

	s->ep = attach(s, srq);
	OK(dat_srq_set_lw(srq, 3));
	join(s);
	for (uint64_t i = 0; s->active && i < 2; i++)
		OK(post_send(s->ep, whole(new_buf(s, 8)), i));
	if (!s->active)
		expect_watermark(s, srq, DAT_SRQ_LOW_WATERMARK_EVENT);
}

CASE(low_mark_must_fit_the_queue)
{
	DAT_SRQ_HANDLE srq = srq_with_buffers(s, 0);

	FAILS_WITH(dat_srq_set_lw(s->pz, 1), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_SRQ);
	FAILS(dat_srq_set_lw(srq, query_srq(srq).max_recv_dtos + 1), DAT_INVALID_PARAMETER);
	FAILS(dat_srq_set_lw(srq, -1), DAT_INVALID_PARAMETER);
	expect_empty(s->async_evd);
	OK(dat_srq_set_lw(srq, 6));
	FAILS(dat_srq_resize(srq, 5), DAT_INVALID_STATE);
	OK(dat_srq_resize(srq, 6));
}

CASE(soft_mark_fires_once_and_spares_the_connection)
{
	DAT_SRQ_HANDLE srq = srq_with_buffers(s, 4);
	struct side *sender = sender_to(s, srq);

	OK(dat_ep_set_watermark(s->ep, 1, DAT_WATERMARK_INFINITE));
	consume(s, sender, 1);
	expect_stays_empty(s->async_evd);
	OK(dat_ep_set_watermark(s->ep, 0, DAT_WATERMARK_INFINITE));
	consume(s, sender, 3);
	expect_watermark(s, s->ep, DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT);
	expect_stays_empty(s->async_evd);
	expect_state(s->ep, DAT_EP_STATE_CONNECTED);
}

CASE(hard_mark_breaks_only_its_own_connection)
{
	DAT_SRQ_HANDLE srq = srq_with_buffers(s, 4);
	struct side *over_limit = sender_to(s, srq), *within_limit;
	DAT_EP_HANDLE limited = s->ep;

	within_limit = sender_to(s, srq);
	OK(dat_ep_set_watermark(limited, DAT_WATERMARK_INFINITE, 0));
	OK(post_send(over_limit->ep, whole(new_buf(over_limit, 8)), 1));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_BROKEN, limited);
	expect_ending(over_limit->conn_evd, over_limit->ep);
	EQ(DTO(expect_completion(s->recv_evd, 1)).ep_handle, limited);
	consume(s, within_limit, 3);
}

CASE(marks_count_an_endpoints_own_receives)
{
	struct buf buf = new_buf(s, 8);

	need_watermarks(s);
	connected_peer(s);
	OK(dat_ep_set_watermark(s->ep, 2, 3));
	OK(post_recv(s->ep, whole(buf), 1));
	OK(post_recv(s->ep, whole(buf), 2));
	expect_stays_empty(s->async_evd);
	OK(post_recv(s->ep, whole(buf), 3));
	expect_watermark(s, s->ep, DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT);
	expect_stays_empty(s->conn_evd);
	OK(post_recv(s->ep, whole(buf), 4));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_BROKEN, s->ep);
	for (uint64_t i = 1; i <= 4; i++)
		expect_flushed(s->recv_evd, i);
}

CASE(marks_can_be_lifted_and_set_below_the_count)
{
	struct buf buf = new_buf(s, 8);

	need_watermarks(s);
	connected_peer(s);
	FAILS_WITH(dat_ep_set_watermark(s->pz, 1, 1), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_EP);
	FAILS(dat_ep_set_watermark(s->ep, -5, 1), DAT_INVALID_PARAMETER);
	FAILS(dat_ep_set_watermark(s->ep, 1, -5), DAT_INVALID_PARAMETER);
	OK(dat_ep_set_watermark(s->ep, 0, 0));
	OK(dat_ep_set_watermark(s->ep, DAT_WATERMARK_INFINITE, DAT_WATERMARK_INFINITE));
	OK(post_recv(s->ep, whole(buf), 1));
	expect_stays_empty(s->async_evd);
	OK(dat_ep_set_watermark(s->ep, 0, DAT_WATERMARK_INFINITE));
	expect_watermark(s, s->ep, DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT);
	expect_empty(s->conn_evd);
	OK(dat_ep_set_watermark(s->ep, DAT_WATERMARK_INFINITE, 0));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_BROKEN, s->ep);
}

static void expect_held(const struct side *s, DAT_COUNT expected)
{
	DAT_COUNT held = -1, span = -1;

	if (!s->provider.ep_recv_info_supported)
		skip("ep_recv_info_supported is 0");
	OK(dat_ep_recv_query(s->ep, &held, &span));
	EQ(held, expected);
	EQ(span, expected);
}

CASE(recv_query_counts_what_has_not_completed)
{
	struct buf buf = new_buf(s, 8);
	struct side *sender = open_side();
	DAT_COUNT count;

	expect_held(s, 0);
	FAILS_WITH(dat_ep_recv_query(s->pz, &count, &count), DAT_INVALID_HANDLE,
		   DAT_INVALID_HANDLE_EP);
	for (int i = 0; i < 3; i++)
		OK(post_recv(s->ep, whole(buf), 1));
	expect_held(s, 3);
	connect_sides(sender, s);
	consume(s, sender, 1);
	expect_held(s, 2);
	OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED, s->ep);
	expect_held(s, 0);
}

CASE(recv_query_leaves_out_shared_buffers_not_taken)
{
	DAT_SRQ_HANDLE srq = srq_with_buffers(s, 4);
	struct side *sender = sender_to(s, srq);

	expect_held(s, 0);
	consume(s, sender, 1);
	expect_held(s, 0);
}
