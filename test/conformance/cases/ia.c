/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening, querying and closing adapters. */
#include <dirent.h>

#include "test/conformance/fixture.h"

CASE(reports_usable_limits)
{
	CHECK(*s->attr.adapter_name && *s->provider.provider_name);
	CHECK(s->attr.ia_address_ptr);
	AT_LEAST(s->attr.max_eps, 1);
	AT_LEAST(s->attr.max_dto_per_ep, 1);
	AT_LEAST(s->attr.max_evds, 1);
	AT_LEAST(s->attr.max_evd_qlen, 1);
	AT_LEAST(s->attr.max_iov_segments_per_dto, 1);
	AT_LEAST(s->attr.max_iov_segments_per_rdma_write, 1);
	AT_LEAST(s->attr.max_lmrs, 1);
	AT_LEAST(s->attr.max_lmr_block_size, 1);
	AT_LEAST(s->attr.max_pzs, 1);
	AT_LEAST(s->attr.max_message_size, 1);
	AT_LEAST(s->attr.max_rdma_size, 1);
	/* The usual test programs send this much. */
	AT_LEAST(s->provider.max_private_data_size, 48);
	EQ(s->provider.dapl_version_major, DAT_VERSION_MAJOR);
	EQ(s->provider.dapl_version_minor, DAT_VERSION_MINOR);
	CHECK(powerof2(s->provider.optimal_buffer_alignment));
	BETWEEN(s->provider.optimal_buffer_alignment, 1, DAT_OPTIMAL_ALIGNMENT);
}

CASE(query_fills_every_field)
{
	DAT_PROVIDER_ATTR *provider = new_memory(sizeof(*provider));
	DAT_IA_ATTR *attr = new_memory(sizeof(*attr));
	DAT_EVD_HANDLE async = NULL;

	OK(dat_ia_query(s->ia, &async, DAT_IA_FIELD_ALL, attr, DAT_PROVIDER_FIELD_ALL, provider));
	EQ(async, s->async_evd);
	EQ(attr->max_srqs, s->attr.max_srqs);
	EQ(attr->max_rdma_read_out, s->attr.max_rdma_read_out);
	EQ(attr->zb_supported, s->attr.zb_supported);
	EQ(attr->extension_supported, s->attr.extension_supported);
	EQ(attr->num_transport_attr, s->attr.num_transport_attr);
	EQ(attr->num_vendor_attr, s->attr.num_vendor_attr);
	EQ(provider->srq_supported, s->provider.srq_supported);
	EQ(provider->srq_info_supported, s->provider.srq_info_supported);
	EQ(provider->lmr_sync_req, s->provider.lmr_sync_req);
	EQ(provider->rmr_scope_supported, s->provider.rmr_scope_supported);
	EQ(provider->ha_loadbalancing, s->provider.ha_loadbalancing);
	EQ(provider->num_provider_specific_attr, s->provider.num_provider_specific_attr);
}

CASE(query_parts_are_optional)
{
	DAT_EVD_HANDLE async = NULL;
	DAT_IA_ATTR attr;

	OK(dat_ia_query(s->ia, &async, 0, NULL, 0, NULL));
	EQ(async, s->async_evd);
	OK(dat_ia_query(s->ia, NULL, DAT_IA_FIELD_IA_MAX_EPS, &attr, 0, NULL));
	EQ(attr.max_eps, s->attr.max_eps);
}

CASE(attribute_names_are_unique)
{
	for (DAT_COUNT i = 0; i < s->provider.num_provider_specific_attr; i++) {
		const DAT_NAMED_ATTR *item = &s->provider.provider_specific_attr[i];

		CHECK(item->name && item->value);
		trying("%s", item->name);
		EQ(attribute(s, item->name), item->value);
	}
}

/* Other cases skip unless these are reported, so their absence must fail here. */
CASE(states_its_promises)
{
	static const char *const names[] = {
		DAT_ATTR_SEND_WAITS,	    DAT_ATTR_PASSIVE_SENDS_FIRST,
		DAT_ATTR_TAIL_LAST,	    DAT_ATTR_PRIVATE_DATA_EXACT,
		"DAT_REGISTRATION_PINS",    DAT_IB_ATTR_FETCH_AND_ADD,
		DAT_IB_ATTR_CMP_AND_SWAP,   DAT_IB_ATTR_IMMED_DATA,
		DAT_ATTR_DELIVERY_COMPLETE,
	};

	for (size_t i = 0; i < COUNT(names); i++) {
		trying("%s", names[i]);
		if (!has(s, names[i]))
			EQ_TEXT(attribute(s, names[i]), "FALSE");
	}
	EQ(has(s, "DAT_IB_RDMA_READ"), supports(s, READ));
}

CASE(open_refuses_bad_arguments)
{
	char unknown[] = "no such adapter";
	DAT_EVD_HANDLE async = NULL;
	DAT_IA_HANDLE ia;

	FAILS_WITH(dat_ia_open(unknown, 8, &async, &ia), DAT_PROVIDER_NOT_FOUND,
		   DAT_NAME_NOT_REGISTERED);
	FAILS_WITH(dat_ia_open(NULL, 8, &async, &ia), DAT_INVALID_PARAMETER, DAT_INVALID_ARG1);
	FAILS_WITH(dat_ia_open(adapter_name, 0, &async, &ia), DAT_INVALID_PARAMETER,
		   DAT_INVALID_ARG2);
	FAILS_WITH(dat_ia_open(adapter_name, -1, &async, &ia), DAT_INVALID_PARAMETER,
		   DAT_INVALID_ARG2);
	FAILS_WITH(dat_ia_open(adapter_name, 8, &async, NULL), DAT_INVALID_HANDLE,
		   DAT_INVALID_HANDLE_IA);
}

CASE(makes_an_async_evd)
{
	DAT_EVD_PARAM param;

	OK(dat_evd_query(s->async_evd, DAT_EVD_FIELD_ALL, &param));
	EQ(param.ia_handle, s->ia);
	CHECK(param.evd_flags & DAT_EVD_ASYNC_FLAG);
	expect_empty(s->async_evd);
}

CASE(borrows_an_async_evd)
{
	DAT_EVD_HANDLE async = s->async_evd, reported;
	DAT_IA_HANDLE ia;

	OK(dat_ia_open(adapter_name, 0, &async, &ia));
	EQ(async, s->async_evd);
	OK(dat_ia_query(ia, &reported, 0, NULL, 0, NULL));
	EQ(reported, s->async_evd);
	OK(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG));
	expect_empty(s->async_evd);
}

CASE(async_evd_exists_elsewhere)
{
	DAT_EVD_HANDLE async = DAT_EVD_ASYNC_EXISTS;
	DAT_IA_HANDLE ia;

	OK(dat_ia_open(adapter_name, 0, &async, &ia));
	OK(dat_ia_query(ia, &async, 0, NULL, 0, NULL));
	EQ(async, DAT_EVD_OUT_OF_SCOPE);
	OK(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG));
}

CASE(refuses_a_bad_async_evd)
{
	DAT_EVD_HANDLE async = s->pz;
	DAT_IA_HANDLE ia;

	FAILS_WITH(dat_ia_open(adapter_name, 8, &async, &ia), DAT_INVALID_HANDLE,
		   DAT_INVALID_HANDLE_EVD_ASYNC);
	async = s->recv_evd;
	FAILS_WITH(dat_ia_open(adapter_name, 8, &async, &ia), DAT_INVALID_HANDLE,
		   DAT_INVALID_HANDLE_EVD_ASYNC);
}

static void expect_in_use(const struct side *s)
{
	FAILS_WITH(dat_ia_close(s->ia, DAT_CLOSE_GRACEFUL_FLAG), DAT_INVALID_STATE,
		   DAT_INVALID_STATE_IA_IN_USE);
}

CASE(graceful_close_waits_for_every_object)
{
	struct side *bare = open_bare();
	DAT_HANDLE object;

	trying("a PZ");
	OK(dat_pz_create(bare->ia, &object));
	expect_in_use(bare);
	OK(dat_pz_free(object));
	trying("an EVD");
	object = new_evd(bare, 1, DAT_EVD_SOFTWARE_FLAG);
	expect_in_use(bare);
	OK(dat_evd_free(object));
	trying("a CNO");
	OK(dat_cno_create(bare->ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &object));
	expect_in_use(bare);
	OK(dat_cno_free(object));
	trying("an EP");
	object = new_ep(bare);
	expect_in_use(bare);
	OK(dat_ep_free(object));
	OK(dat_ia_close(bare->ia, DAT_CLOSE_GRACEFUL_FLAG));
	bare->ia = NULL;
}

CASE(refused_close_changes_nothing)
{
	struct side *peer = connected_peer(s);

	expect_in_use(s);
	FAILS_WITH(dat_ia_close(s->ia, (DAT_CLOSE_FLAGS)7), DAT_INVALID_PARAMETER,
		   DAT_INVALID_ARG2);
	expect_working(s, peer);
}

CASE(abrupt_close_ends_connections_and_requests)
{
	struct side *peer = connected_peer(s);
	DAT_EVD_HANDLE established = s->conn_evd;
	DAT_EP_HANDLE pending;

	s->conn_evd = new_evd(s, 4, DAT_EVD_CONNECTION_FLAG);
	pending = new_ep(s);
	request_from(pending, peer);
	OK(post_recv(peer->ep, whole(new_buf(peer, 64)), 1));
	close_side(peer);
	expect_connection(established, DAT_CONNECTION_EVENT_DISCONNECTED, s->ep);
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_NON_PEER_REJECTED, pending);
}

CASE(closed_handle_is_invalid)
{
	struct side *other = open_bare();
	DAT_IA_HANDLE ia = other->ia;
	DAT_PZ_HANDLE pz;

	close_side(other);
	FAILS(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG), DAT_INVALID_HANDLE);
	FAILS(dat_ia_query(ia, NULL, 0, NULL, 0, NULL), DAT_INVALID_HANDLE);
	FAILS(dat_pz_create(ia, &pz), DAT_INVALID_HANDLE);
}

static int count_descriptors(void)
{
	DIR *dir = opendir("/proc/self/fd");
	int count = 0;

	CHECK(dir);
	while (readdir(dir))
		count++;
	closedir(dir);
	return count;
}

/* The first round may leave descriptors that a library opens once for the process. */
CASE(reopens_without_leaking_descriptors)
{
	int before = 0;

	close_side(s);
	for (int round = 0; round < 4; round++) {
		struct side *a = open_side(), *b = connected_peer(a);

		expect_working(a, b);
		close_side(round % 2 ? a : b);
		close_side(round % 2 ? b : a);
		if (!round)
			before = count_descriptors();
	}
	EQ(count_descriptors(), before);
}
