/* SPDX-License-Identifier: BSD-2-Clause */
/* RDMA reads whose sink is a window. */
#include "test/conformance/window.h"

static DAT_RETURN read_into(const struct side *s, DAT_RMR_TRIPLET sink, DAT_RMR_TRIPLET source,
			    uint64_t id)
{
	return dat_ep_post_rdma_read_to_rmr(s->ep, &sink, cookie(id), &source,
					    DAT_COMPLETION_DEFAULT_FLAG);
}

static void read_sizes(struct side *s, DAT_RMR_SCOPE scope)
{
	static const size_t sizes[] = { 1, 100, 5000, 300 * KIB };
	DAT_RMR_HANDLE rmr = new_rmr(s, scope);

	need_kind(s, READ);
	join(s);
	for (size_t i = 0; i < COUNT(sizes); i++) {
		size_t size = size_limit(s, sizes[i]);
		struct buf source = exchange_buf(s, filled_buf(s, size, i));
		struct buf buf = private_buf(s, size + 20), view;

		if (!s->active)
			continue;
		trying("%zu bytes", size);
		view = bind_window(s, rmr, part_of(buf, 4, size + 10),
				   DAT_MEM_PRIV_REMOTE_WRITE_FLAG);
		OK(read_into(s, remote(view, 3, size + 7), whole_remote(source), i));
		EQ_NAMED(DTO(expect_done(s->request_evd, i, size)).operation, DAT_DTO_RDMA_READ,
			 operation_name);
		expect_blank(buf.bytes, 7);
		expect_filled(buf.bytes + 7, size, i);
		expect_blank(buf.bytes + 7 + size, 13);
	}
	barrier(s);
}

PAIR(moves_the_remote_length)
{
	read_sizes(s, DAT_RMR_SCOPE_PZ);
}

PAIR(into_a_window_for_the_endpoint)
{
	read_sizes(s, DAT_RMR_SCOPE_EP);
}

CASE(refuses_bad_sinks)
{
	DAT_RMR_HANDLE rmr = new_rmr(s, DAT_RMR_SCOPE_ANY);
	struct side *peer = connected_peer(s);
	struct buf buf = private_buf(s, 64), old, view;
	DAT_RMR_TRIPLET source = whole_remote(filled_buf(peer, 16, 1)), sink;

	need_kind(s, READ);
	old = bind_window(s, rmr, part_of(buf, 16, 16), DAT_MEM_PRIV_REMOTE_READ_FLAG);
	FAILS(read_into(s, whole_remote(old), source, 1), DAT_PRIVILEGES_VIOLATION);
	view = bind_window(s, rmr, old, REMOTE_RIGHTS);
	sink = whole_remote(view);
	FAILS(read_into(s, whole_remote(old), source, 1), DAT_PRIVILEGES_VIOLATION);
	FAILS(read_into(s, remote(view, 1, 16), source, 1), DAT_INVALID_PARAMETER);
	FAILS(read_into(s, remote(view, 0, 15), source, 1), DAT_LENGTH_ERROR);
	FAILS_WITH(dat_ep_post_rdma_read_to_rmr(s->ep, NULL, cookie(1), &source,
						DAT_COMPLETION_DEFAULT_FLAG),
		   DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
	FAILS_WITH(dat_ep_post_rdma_read_to_rmr(s->ep, &sink, cookie(1), NULL,
						DAT_COMPLETION_DEFAULT_FLAG),
		   DAT_INVALID_PARAMETER, DAT_INVALID_ARG4);
	OK(dat_rmr_free(rmr));
	FAILS(read_into(s, sink, source, 1), DAT_PRIVILEGES_VIOLATION);
	expect_working(s, peer);
	expect_blank(buf.bytes, buf.size);
}

CASE(needs_a_connection_in_the_windows_pz)
{
	DAT_RMR_HANDLE rmr = new_rmr(s, DAT_RMR_SCOPE_PZ);
	struct side *peer = connected_peer(s);
	DAT_RMR_TRIPLET sink = whole_remote(bind_window(s, rmr, private_buf(s, 8), REMOTE_RIGHTS));
	DAT_RMR_TRIPLET source = whole_remote(new_buf(peer, 8));

	need_kind(s, READ);
	s->ep = new_ep(s);
	FAILS_WITH(read_into(s, sink, source, 1), DAT_INVALID_STATE,
		   DAT_INVALID_STATE_EP_UNCONNECTED);
	OK(dat_pz_create(s->ia, &s->pz));
	renew_ep(s);
	connect_eps(s, s->ep, peer, new_ep(peer));
	FAILS(read_into(s, sink, source, 1), DAT_PROTECTION_VIOLATION);
}

/* Later requests wait for a bind, so its key is good at once. */
CASE(may_follow_a_bind_that_is_still_queued)
{
	DAT_RMR_HANDLE rmr = new_rmr(s, DAT_RMR_SCOPE_ANY);
	struct side *peer = connected_peer(s);
	struct buf view = private_buf(s, 16), source = filled_buf(peer, 16, 1);

	stall_requests(s, new_buf(s, 16), source);
	OK(post_bind(s->ep, rmr, &view, REMOTE_RIGHTS, 2, DAT_COMPLETION_SUPPRESS_FLAG));
	OK(read_into(s, whole_remote(view), whole_remote(source), 3));
	OK(post_recv(peer->ep, whole(new_buf(peer, 8)), 0));
	expect_all_completed(s->request_evd, 0, 1);
	expect_done(s->request_evd, 3, 16);
	expect_filled(view.bytes, 16, 1);
}

CASE(only_the_last_queued_bind_counts)
{
	DAT_RMR_HANDLE rmr = new_rmr(s, DAT_RMR_SCOPE_ANY);
	struct side *peer = connected_peer(s);
	struct buf source = filled_buf(peer, 16, 1), first = private_buf(s, 16), second = first;
	struct buf bound = bind_window(s, rmr, first, REMOTE_RIGHTS);

	stall_requests(s, new_buf(s, 16), source);
	OK(post_bind(s->ep, rmr, &first, REMOTE_RIGHTS, 2, DAT_COMPLETION_SUPPRESS_FLAG));
	OK(post_bind(s->ep, rmr, &second, REMOTE_RIGHTS, 3, DAT_COMPLETION_SUPPRESS_FLAG));
	FAILS(read_into(s, whole_remote(bound), whole_remote(source), 4), DAT_PRIVILEGES_VIOLATION);
	FAILS(read_into(s, whole_remote(first), whole_remote(source), 4), DAT_PRIVILEGES_VIOLATION);
	OK(read_into(s, whole_remote(second), whole_remote(source), 4));
	OK(dat_rmr_free(rmr));
	FAILS(read_into(s, whole_remote(second), whole_remote(source), 5),
	      DAT_PRIVILEGES_VIOLATION);
}

CASE(window_for_an_endpoint_serves_no_other)
{
	DAT_RMR_HANDLE rmr = new_rmr(s, DAT_RMR_SCOPE_EP);
	struct side *peer = connected_peer(s);
	struct buf view = bind_window(s, rmr, private_buf(s, 8), REMOTE_RIGHTS);

	need_kind(s, READ);
	s->ep = new_ep(s);
	connect_eps(s, s->ep, peer, new_ep(peer));
	FAILS(read_into(s, whole_remote(view), whole_remote(new_buf(peer, 8)), 1),
	      DAT_PRIVILEGES_VIOLATION);
}
