/* SPDX-License-Identifier: BSD-2-Clause */
/* What drivers report, against what they grant. The comments name those that differ. */
#include <sys/mman.h>

#include "test/conformance/datagram.h"
#include "test/conformance/window.h"
#include "test/profile/support.h"

/* bnxt_re and hns grant little inline data, hfi1 none; mana reports no largest message. */
CASE(small_messages_arrive)
{
	static const size_t sizes[] = { 1, 8, 32, 33, 64, 65, 96, 97, 128, 129, 5000 };
	struct buf out = filled_buf(s, 5000, 1), in;
	struct side *peer = connected_peer(s);

	in = new_buf(peer, 5000);
	for (size_t i = 0; i < COUNT(sizes); i++) {
		trying("%zu bytes", sizes[i]);
		memset(in.bytes, BLANK, in.size);
		OK(post_recv(peer->ep, whole(in), i));
		OK(post_send(s->ep, local(out, 0, sizes[i]), i));
		expect_done(peer->recv_evd, i, sizes[i]);
		expect_done(s->request_evd, i, sizes[i]);
		expect_same(in.bytes, out.bytes, sizes[i]);
	}
}

/* mlx5's depth holds only for small requests, and bnxt_re cannot enlarge a completion queue. */
CASE(the_deepest_and_widest_endpoint_connects)
{
	s->ep_attr.max_request_iov = s->ep_attr.max_recv_iov = s->attr.max_iov_segments_per_dto;
	set_depth(s, s->attr.max_dto_per_ep);
	expect_working(s, connected_peer(s));
}

/* bnxt_re loses a queue that it fails to resize, and with it the connections that had it. */
CASE(a_connection_outlives_the_growth_of_completion_queues)
{
	struct side *peer = connected_peer(s), first = *s;

	s->ep = new_ep(s);
	set_depth(s, 6000);
	expect_working(s, connected_peer(s));
	expect_working(&first, peer);
}

/* bnxt_re reports twice the entries that a completion queue can hold. */
CASE(a_whole_queue_is_flushed_at_once)
{
	struct buf buf = new_buf(s, 8);
	const DAT_COUNT depth = set_depth(s, 6000);

	s->ep_attr.max_request_dtos = 4;
	renew_ep(s);
	connected_peer(s);
	for (DAT_COUNT i = 0; i < depth; i++)
		OK(post_recv(s->ep, whole(buf), i));
	OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
	for (DAT_COUNT i = 0; i < depth; i++)
		expect_flushed(s->recv_evd, i);
}

/* irdma and ionic refuse a completion queue as large as they report. */
CASE(endpoints_outgrow_the_largest_completion_queue)
{
	struct side *peer = s;

	need_layer()->max_cqe = 8000;
	s = open_side();
	set_depth(s, 1000);
	for (int i = 0; i < 6; i++) {
		trying("endpoint %d", i);
		s->ep = new_ep(s);
		peer->ep = new_ep(peer);
		connect_sides(s, peer);
	}
	expect_working(s, peer);
}

/* bnxt_re, cxgb4, erdma and qedr report windows that they lack, and mlx4 has no number of them. */
CASE(rmrs_are_reported_if_they_work)
{
	static const DAT_RMR_SCOPE scopes[] = { DAT_RMR_SCOPE_PZ, DAT_RMR_SCOPE_EP };
	struct side *peer = connected_peer(s);
	struct buf out = filled_buf(peer, 64, 1);

	expect_working(s, peer);
	for (size_t i = 0; i < COUNT(scopes); i++) {
		struct buf view;

		if (layer())
			EQ(has_scope(s, scopes[i]), layer()->profile->windows);
		if (!has_scope(s, scopes[i]))
			continue;
		view = bind_window(s, new_rmr(s, scopes[i]), private_buf(s, 64), REMOTE_RIGHTS);
		OK(post_write(peer->ep, whole(out), whole_remote(view), 1));
		expect_done(peer->request_evd, 1, 64);
		await_same(view.bytes, out.bytes, 64);
	}
}

/* mlx5 refuses the post of a bind beyond 2 GiB, which is more than the guest has. */
CASE(too_large_a_window_breaks_nothing)
{
	const size_t size = need_layer()->profile->max_window + 1;
	DAT_RMR_HANDLE rmr = new_rmr(s, DAT_RMR_SCOPE_ANY);
	struct side *peer;
	struct buf huge;
	void *bytes;

	if (size == 1)
		skip("the profile has no such limit");
	peer = connected_peer(s);
	bytes = mmap(NULL, size, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	CHECK(bytes != MAP_FAILED);
	layer()->max_pinned = 4096;
	huge = register_memory(s, bytes, size, LOCAL_RIGHTS);
	FAILS(post_bind(s->ep, rmr, &huge, REMOTE_RIGHTS, 1, DAT_COMPLETION_DEFAULT_FLAG),
	      DAT_LENGTH_ERROR);
	bind_window(s, rmr, part_of(huge, 0, 4096), REMOTE_RIGHTS);
	expect_working(s, peer);
}

/* mana and qedr report address handles, but have no datagrams. */
CASE(datagrams_are_reported_if_they_work)
{
	struct side *peer;

	if (layer())
		EQ(has(s, DAT_IB_ATTR_UD), !is_iwarp(s) && !layer()->profile->no_datagrams);
	if (!has(s, DAT_IB_ATTR_UD))
		return;
	peer = use_datagrams(open_side());
	expect_delivery(s, resolve_sides(use_datagrams(s), peer).active.remote_ah, peer);
}

CASE(a_port_with_no_address_connects_by_socket)
{
	if (!need_layer()->no_ip)
		skip("the port has an address");
	EQ_TEXT(attribute(s, "DAT_VERBS_FABRIC"), "InfiniBand");
	EQ_TEXT(attribute(s, "DAT_VERBS_CM"), "socket");
	expect_working(s, connected_peer(s));
}
