/* SPDX-License-Identifier: BSD-2-Clause */
/* Fixtures that make and bind RMRs. */
#define FIXTURE_SOURCE
#include "test/conformance/window.h"

bool has_scope(const struct side *s, DAT_RMR_SCOPE scope)
{
	DAT_RMR_SCOPE supported = s->provider.rmr_scope_supported;

	return s->attr.max_rmrs && (supported == DAT_RMR_SCOPE_ANY || supported == scope);
}

DAT_RMR_HANDLE new_rmr(const struct side *s, DAT_RMR_SCOPE scope)
{
	DAT_RMR_HANDLE rmr;

	if (scope == DAT_RMR_SCOPE_ANY)
		scope = has_scope(s, DAT_RMR_SCOPE_PZ) ? DAT_RMR_SCOPE_PZ : DAT_RMR_SCOPE_EP;
	if (!has_scope(s, scope))
		skip(s->attr.max_rmrs ? "rmr_scope_supported lacks this scope" : "max_rmrs is 0");
	if (scope == DAT_RMR_SCOPE_EP)
		OK(dat_rmr_create_for_ep(s->pz, &rmr));
	else
		OK(dat_rmr_create(s->pz, &rmr));
	return rmr;
}

struct buf private_buf(const struct side *s, size_t size)
{
	return register_memory(s, memory_for(s, size), size, LOCAL_RIGHTS);
}

struct buf part_of(struct buf buf, size_t offset, size_t length)
{
	buf.bytes += offset;
	buf.size = length;
	return buf;
}

DAT_RETURN post_bind(DAT_EP_HANDLE ep, DAT_RMR_HANDLE rmr, struct buf *view,
		     DAT_MEM_PRIV_FLAGS rights, uint64_t id, DAT_COMPLETION_FLAGS flags)
{
	DAT_LMR_TRIPLET range = whole(*view);

	return dat_rmr_bind(rmr, view->lmr, &range, rights, DAT_VA_TYPE_VA, ep, cookie(id), flags,
			    &view->rmr_context);
}

void expect_bind(DAT_EVD_HANDLE evd, DAT_RMR_HANDLE rmr, uint64_t id,
		 DAT_DTO_COMPLETION_STATUS status)
{
	DAT_EVENT event = expect_event(evd, DAT_RMR_BIND_COMPLETION_EVENT);

	EQ(BIND(event).rmr_handle, rmr);
	EQ(BIND(event).user_cookie.as_64, id);
	EQ_NAMED(BIND(event).status, status, status_name);
}

struct buf bind_window(const struct side *s, DAT_RMR_HANDLE rmr, struct buf view,
		       DAT_MEM_PRIV_FLAGS rights)
{
	const uint64_t id = UINT32_MAX;

	OK(post_bind(s->ep, rmr, &view, rights, id, DAT_COMPLETION_DEFAULT_FLAG));
	expect_bind(s->request_evd, rmr, id, DAT_RMR_BIND_SUCCESS);
	return view;
}

DAT_RMR_PARAM query_rmr(DAT_RMR_HANDLE rmr)
{
	DAT_RMR_PARAM param;

	OK(dat_rmr_query(rmr, DAT_RMR_FIELD_ALL, &param));
	return param;
}

void expect_denied(const struct side *s, enum kind kind, DAT_RMR_TRIPLET target)
{
	barrier(s);
	if (s->active) {
		struct buf buf = filled_buf(s, target.segment_length, UINT32_MAX);
		DAT_DTO_COMPLETION_STATUS status;

		OK(post_one(s->ep, kind, whole(buf), target, 1));
		status = DTO(expect_completion(s->request_evd, 1)).status;
		if (kind != WRITE || status != DAT_DTO_SUCCESS ||
		    has(s, DAT_ATTR_DELIVERY_COMPLETE))
			EQ_NAMED(status, DAT_DTO_ERR_REMOTE_ACCESS, status_name);
		expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_BROKEN, s->ep);
		expect_filled(buf.bytes, buf.size, UINT32_MAX);
		OK(dat_lmr_free(buf.lmr));
	} else {
		expect_ending(s->conn_evd, s->ep);
	}
	barrier(s);
	OK(dat_ep_reset(s->ep));
}
