/* SPDX-License-Identifier: BSD-2-Clause */
/* RMRs as their owner sees them: creating, binding, querying and freeing. */
#include "test/conformance/window.h"

static DAT_RETURN try_bind(const struct side *s, DAT_RMR_HANDLE rmr, struct buf view,
			   DAT_MEM_PRIV_FLAGS rights)
{
	return post_bind(s->ep, rmr, &view, rights, 2, DAT_COMPLETION_DEFAULT_FLAG);
}

static void expect_bound_to(DAT_RMR_HANDLE rmr, struct buf view, DAT_MEM_PRIV_FLAGS rights)
{
	DAT_RMR_PARAM param = query_rmr(rmr);

	EQ(param.lmr_triplet.virtual_address, view.bytes);
	EQ(param.lmr_triplet.segment_length, view.size);
	EQ(param.lmr_triplet.lmr_context, view.lmr_context);
	EQ(param.mem_priv, rights);
	EQ(param.rmr_context, view.rmr_context);
	EQ(param.va_type, DAT_VA_TYPE_VA);
}

CASE(created_as_the_attributes_say)
{
	DAT_RMR_HANDLE rmr;

	FAILS(dat_rmr_create(s->pz, &rmr),
	      has_scope(s, DAT_RMR_SCOPE_PZ) ? DAT_SUCCESS : DAT_MODEL_NOT_SUPPORTED);
	FAILS(dat_rmr_create_for_ep(s->pz, &rmr),
	      has_scope(s, DAT_RMR_SCOPE_EP) ? DAT_SUCCESS : DAT_MODEL_NOT_SUPPORTED);
}

static void create_and_query(const struct side *s, DAT_RMR_SCOPE scope)
{
	DAT_RMR_HANDLE rmr = new_rmr(s, scope);
	DAT_RMR_PARAM param = query_rmr(rmr);
	DAT_HANDLE_TYPE type;

	EQ(param.ia_handle, s->ia);
	EQ(param.pz_handle, s->pz);
	EQ(param.rmr_scope, scope);
	EQ(param.lmr_triplet.segment_length, 0);
	EQ(param.mem_priv, DAT_MEM_PRIV_NONE_FLAG);
	OK(dat_get_handle_type(rmr, &type));
	EQ(type, DAT_HANDLE_TYPE_RMR);
	OK(dat_rmr_free(rmr));
}

CASE(create_and_query)
{
	create_and_query(s, DAT_RMR_SCOPE_PZ);
}

CASE(create_for_an_endpoint_and_query)
{
	create_and_query(s, DAT_RMR_SCOPE_EP);
}

CASE(refuses_bad_arguments)
{
	DAT_RMR_HANDLE rmr = new_rmr(s, DAT_RMR_SCOPE_ANY), made;
	DAT_RMR_PARAM param;

	FAILS_WITH(dat_rmr_create(s->ep, &made), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_PZ);
	FAILS_WITH(dat_rmr_create_for_ep(NULL, &made), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_PZ);
	FAILS_WITH(dat_rmr_create(s->pz, NULL), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
	FAILS_WITH(dat_rmr_create_for_ep(s->pz, NULL), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
	FAILS_WITH(dat_rmr_query(rmr, DAT_RMR_FIELD_ALL, NULL), DAT_INVALID_PARAMETER,
		   DAT_INVALID_ARG3);
	FAILS_WITH(dat_rmr_free(s->pz), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_RMR);
	OK(dat_rmr_free(rmr));
	FAILS_WITH(dat_rmr_free(rmr), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_RMR);
	FAILS_WITH(dat_rmr_query(rmr, DAT_RMR_FIELD_ALL, &param), DAT_INVALID_HANDLE,
		   DAT_INVALID_HANDLE_RMR);
}

CASE(holds_its_pz)
{
	DAT_RMR_HANDLE rmr = new_rmr(s, DAT_RMR_SCOPE_ANY);

	OK(dat_ep_free(s->ep));
	FAILS_WITH(dat_pz_free(s->pz), DAT_INVALID_STATE, DAT_INVALID_STATE_PZ_IN_USE);
	OK(dat_rmr_free(rmr));
	OK(dat_pz_free(s->pz));
}

static void hold_and_release(struct side *s, DAT_RMR_SCOPE scope)
{
	DAT_RMR_HANDLE rmr = new_rmr(s, scope);
	struct buf first = private_buf(s, 300), second = private_buf(s, 300), old, view;
	struct side *peer = connected_peer(s);

	old = bind_window(s, rmr, part_of(first, 101, 99), DAT_MEM_PRIV_REMOTE_READ_FLAG);
	expect_bound_to(rmr, old, DAT_MEM_PRIV_REMOTE_READ_FLAG);
	FAILS_WITH(dat_lmr_free(first.lmr), DAT_INVALID_STATE, DAT_INVALID_STATE_LMR_IN_USE);

	view = bind_window(s, rmr, second, REMOTE_RIGHTS);
	CHECK(view.rmr_context != old.rmr_context);
	expect_bound_to(rmr, view, REMOTE_RIGHTS);
	OK(dat_lmr_free(first.lmr));
	FAILS(dat_lmr_free(second.lmr), DAT_INVALID_STATE);

	bind_window(s, rmr, part_of(second, 0, 0), DAT_MEM_PRIV_NONE_FLAG);
	EQ(query_rmr(rmr).lmr_triplet.segment_length, 0);
	OK(dat_lmr_free(second.lmr));

	view = bind_window(s, rmr, private_buf(s, 8), REMOTE_RIGHTS);
	OK(dat_rmr_free(rmr));
	OK(dat_lmr_free(view.lmr));
	expect_working(s, peer);
}

CASE(holds_an_lmr_until_rebound_unbound_or_freed)
{
	hold_and_release(s, DAT_RMR_SCOPE_PZ);
}

CASE(one_for_an_endpoint_holds_an_lmr_likewise)
{
	hold_and_release(s, DAT_RMR_SCOPE_EP);
}

CASE(lmr_is_held_until_its_last_window_goes)
{
	DAT_RMR_HANDLE rmr[] = { new_rmr(s, DAT_RMR_SCOPE_ANY), new_rmr(s, DAT_RMR_SCOPE_ANY) };
	struct buf buf = new_buf(s, 64), view[2];

	connected_peer(s);
	for (size_t i = 0; i < COUNT(rmr); i++) {
		view[i] = bind_window(s, rmr[i], buf, REMOTE_RIGHTS);
		CHECK(view[i].rmr_context != buf.rmr_context);
	}
	CHECK(view[0].rmr_context != view[1].rmr_context);
	for (size_t i = 0; i < COUNT(rmr); i++) {
		FAILS(dat_lmr_free(buf.lmr), DAT_INVALID_STATE);
		OK(dat_rmr_free(rmr[i]));
	}
	OK(dat_lmr_free(buf.lmr));
}

CASE(unbinding_needs_no_binding)
{
	DAT_RMR_HANDLE rmr = new_rmr(s, DAT_RMR_SCOPE_ANY);
	struct side *peer = connected_peer(s);

	bind_window(s, rmr, part_of(private_buf(s, 8), 0, 0), DAT_MEM_PRIV_NONE_FLAG);
	expect_working(s, peer);
}

CASE(bind_refuses_bad_handles)
{
	DAT_RMR_HANDLE rmr = new_rmr(s, DAT_RMR_SCOPE_ANY);
	struct buf buf = private_buf(s, 64);

	connected_peer(s);
	FAILS_WITH(try_bind(s, buf.lmr, buf, REMOTE_RIGHTS), DAT_INVALID_HANDLE,
		   DAT_INVALID_HANDLE_RMR);
	FAILS_WITH(post_bind(s->pz, rmr, &buf, REMOTE_RIGHTS, 1, DAT_COMPLETION_DEFAULT_FLAG),
		   DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_EP);
	FAILS_WITH(dat_rmr_bind(rmr, buf.lmr, NULL, REMOTE_RIGHTS, DAT_VA_TYPE_VA, s->ep, cookie(1),
				DAT_COMPLETION_DEFAULT_FLAG, &buf.rmr_context),
		   DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
	OK(dat_lmr_free(buf.lmr));
	FAILS_WITH(try_bind(s, rmr, buf, REMOTE_RIGHTS), DAT_INVALID_HANDLE,
		   DAT_INVALID_HANDLE_LMR);
	expect_empty(s->request_evd);
}

CASE(refused_bind_changes_nothing)
{
	DAT_RMR_HANDLE rmr = new_rmr(s, DAT_RMR_SCOPE_ANY);
	uint8_t *memory = (uint8_t *)new_memory(3 * MIB) + MIB;
	struct buf buf = register_memory(s, memory, 64, LOCAL_RIGHTS), before = buf, view;
	struct buf readable = register_memory(s, memory, 64, DAT_MEM_PRIV_LOCAL_READ_FLAG);
	struct buf writable = register_memory(s, memory, 64, DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
	struct side *peer = connected_peer(s);

	view = bind_window(s, rmr, buf, REMOTE_RIGHTS);
	before.bytes -= MIB;
	FAILS(try_bind(s, rmr, before, REMOTE_RIGHTS), DAT_INVALID_PARAMETER);
	FAILS(try_bind(s, rmr, part_of(buf, 8, MIB), REMOTE_RIGHTS), DAT_INVALID_PARAMETER);
	FAILS(try_bind(s, rmr, readable, DAT_MEM_PRIV_REMOTE_WRITE_FLAG), DAT_PRIVILEGES_VIOLATION);
	FAILS(try_bind(s, rmr, writable, DAT_MEM_PRIV_REMOTE_READ_FLAG), DAT_PRIVILEGES_VIOLATION);
	FAILS(post_bind(s->ep, rmr, &buf, REMOTE_RIGHTS, 1, DAT_COMPLETION_UNSIGNALLED_FLAG),
	      DAT_INVALID_PARAMETER);
	OK(dat_lmr_free(readable.lmr));
	OK(dat_lmr_free(writable.lmr));
	expect_bound_to(rmr, view, REMOTE_RIGHTS);
	expect_working(s, peer);
}

CASE(bind_needs_one_pz_for_all_three)
{
	DAT_RMR_HANDLE rmr = new_rmr(s, DAT_RMR_SCOPE_ANY), other_pz_rmr;
	struct buf buf = private_buf(s, 64), elsewhere;

	connected_peer(s);
	OK(dat_pz_create(s->ia, &s->pz));
	other_pz_rmr = new_rmr(s, DAT_RMR_SCOPE_ANY);
	elsewhere = private_buf(s, 64);
	FAILS(try_bind(s, rmr, elsewhere, REMOTE_RIGHTS), DAT_PROTECTION_VIOLATION);
	FAILS(try_bind(s, other_pz_rmr, buf, REMOTE_RIGHTS), DAT_PROTECTION_VIOLATION);
	FAILS(try_bind(s, other_pz_rmr, elsewhere, REMOTE_RIGHTS), DAT_PROTECTION_VIOLATION);
	OK(dat_lmr_free(elsewhere.lmr));
	OK(dat_lmr_free(buf.lmr));
}

CASE(zero_based_addresses_as_the_attributes_say)
{
	DAT_RMR_HANDLE rmr = new_rmr(s, DAT_RMR_SCOPE_ANY);
	struct buf buf = private_buf(s, 64);
	DAT_LMR_TRIPLET range = whole(buf);

	connected_peer(s);
	FAILS(dat_rmr_bind(rmr, buf.lmr, &range, REMOTE_RIGHTS, DAT_VA_TYPE_ZB, s->ep, cookie(1),
			   DAT_COMPLETION_DEFAULT_FLAG, &buf.rmr_context),
	      s->attr.zb_supported ? DAT_SUCCESS : DAT_MODEL_NOT_SUPPORTED);
}

CASE(bind_is_refused_before_a_connection_and_flushed_after)
{
	DAT_RMR_HANDLE rmr = new_rmr(s, DAT_RMR_SCOPE_ANY);
	struct buf buf = private_buf(s, 64);

	FAILS_WITH(try_bind(s, rmr, buf, REMOTE_RIGHTS), DAT_INVALID_STATE,
		   DAT_INVALID_STATE_EP_UNCONNECTED);
	connected_peer(s);
	OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED, s->ep);
	OK(post_bind(s->ep, rmr, &buf, REMOTE_RIGHTS, 1, DAT_COMPLETION_SUPPRESS_FLAG));
	expect_bind(s->request_evd, rmr, 1, DAT_RMR_BIND_FAILURE);
	OK(dat_lmr_free(buf.lmr));
}

/* Queues a bind (cookie 2) behind requests that cannot finish, and returns the peer. */
static struct side *stall_bind(struct side *s, DAT_RMR_HANDLE rmr, struct buf buf)
{
	struct side *peer = connected_peer(s);

	stall_requests(s, new_buf(s, 16), new_buf(peer, 16));
	OK(try_bind(s, rmr, buf, REMOTE_RIGHTS));
	return peer;
}

CASE(bind_completes_in_posting_order)
{
	DAT_RMR_HANDLE rmr = new_rmr(s, DAT_RMR_SCOPE_ANY);
	struct buf buf = private_buf(s, 64);
	struct side *peer = stall_bind(s, rmr, buf);

	OK(post_write(s->ep, whole(buf), whole_remote(new_buf(peer, 64)), 3));
	FAILS(dat_lmr_free(buf.lmr), DAT_INVALID_STATE);
	OK(post_recv(peer->ep, whole(new_buf(peer, 8)), 0));
	expect_done(s->request_evd, 0, 8);
	expect_done(s->request_evd, 1, 8);
	expect_bind(s->request_evd, rmr, 2, DAT_RMR_BIND_SUCCESS);
	expect_done(s->request_evd, 3, 64);
}

CASE(queued_bind_is_flushed_and_holds_nothing)
{
	DAT_RMR_HANDLE rmr = new_rmr(s, DAT_RMR_SCOPE_ANY);
	struct buf buf = private_buf(s, 64);

	stall_bind(s, rmr, buf);
	OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_all_completed(s->request_evd, 0, 1);
	expect_bind(s->request_evd, rmr, 2, DAT_RMR_BIND_FAILURE);
	EQ(query_rmr(rmr).lmr_triplet.segment_length, 0);
	OK(dat_lmr_free(buf.lmr));
}

CASE(queued_bind_goes_with_its_endpoint)
{
	DAT_RMR_HANDLE rmr = new_rmr(s, DAT_RMR_SCOPE_ANY);
	struct buf buf = private_buf(s, 64);

	stall_bind(s, rmr, buf);
	OK(dat_ep_free(s->ep));
	OK(dat_lmr_free(buf.lmr));
	OK(dat_rmr_free(rmr));
}

CASE(freed_while_its_bind_is_queued)
{
	DAT_RMR_HANDLE rmr = new_rmr(s, DAT_RMR_SCOPE_ANY);
	struct buf buf = private_buf(s, 64);
	struct side *peer = stall_bind(s, rmr, buf);

	OK(dat_rmr_free(rmr));
	OK(dat_lmr_free(buf.lmr));
	OK(post_recv(peer->ep, whole(new_buf(peer, 8)), 0));
	expect_all_completed(s->request_evd, 0, 1);
	EQ(BIND(expect_event(s->request_evd, DAT_RMR_BIND_COMPLETION_EVENT)).user_cookie.as_64, 2);
}
