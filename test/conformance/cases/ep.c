/* SPDX-License-Identifier: BSD-2-Clause */
/* Creating, querying, modifying and resetting endpoints. */
#include <stdlib.h>

#include "test/conformance/fixture.h"

static DAT_EP_PARAM query(DAT_EP_HANDLE ep)
{
	DAT_EP_PARAM param;

	memset(&param, BLANK, sizeof(param));
	OK(dat_ep_query(ep, DAT_EP_FIELD_ALL, &param));
	return param;
}

CASE(create_and_query)
{
	DAT_EP_PARAM param = query(s->ep);

	EQ(param.ia_handle, s->ia);
	EQ_NAMED(param.ep_state, DAT_EP_STATE_UNCONNECTED, state_name);
	EQ(param.pz_handle, s->pz);
	EQ(param.recv_evd_handle, s->recv_evd);
	EQ(param.request_evd_handle, s->request_evd);
	EQ(param.connect_evd_handle, s->conn_evd);
	EQ(param.srq_handle, NULL);
	EQ(param.ep_attr.service_type, DAT_SERVICE_TYPE_RC);
	AT_LEAST(param.ep_attr.max_recv_dtos, s->ep_attr.max_recv_dtos);
	AT_LEAST(param.ep_attr.max_request_dtos, s->ep_attr.max_request_dtos);
	AT_LEAST(param.ep_attr.max_recv_iov, s->ep_attr.max_recv_iov);
	AT_LEAST(param.ep_attr.max_request_iov, s->ep_attr.max_request_iov);
	AT_LEAST(param.ep_attr.max_rdma_read_in, s->ep_attr.max_rdma_read_in);
	AT_LEAST(param.ep_attr.max_rdma_read_out, s->ep_attr.max_rdma_read_out);
}

CASE(null_outputs)
{
	FAILS_WITH(dat_ep_create(s->ia, s->pz, NULL, NULL, NULL, NULL, NULL), DAT_INVALID_PARAMETER,
		   DAT_INVALID_ARG7);
	FAILS_WITH(dat_ep_query(s->ep, DAT_EP_FIELD_ALL, NULL), DAT_INVALID_PARAMETER,
		   DAT_INVALID_ARG3);
	OK(dat_ep_get_status(s->ep, NULL, NULL, NULL));
}

CASE(default_attributes_carry_messages)
{
	struct side *peer = open_side();
	struct buf from = filled_buf(s, 8 * KIB, 1), into = new_buf(peer, 8 * KIB);

	OK(dat_ep_create(s->ia, s->pz, s->recv_evd, s->request_evd, s->conn_evd, NULL, &s->ep));
	AT_LEAST(query(s->ep).ep_attr.max_message_size, from.size);
	OK(post_recv(peer->ep, whole(into), 1));
	connect_sides(s, peer);
	OK(post_send(s->ep, whole(from), 1));
	expect_done(peer->recv_evd, 1, from.size);
	expect_filled(into.bytes, into.size, 1);
}

CASE(evds_need_the_right_stream)
{
	DAT_EP_HANDLE ep;

	FAILS_WITH(dat_ep_create(s->ia, s->pz, s->cr_evd, NULL, NULL, NULL, &ep),
		   DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_EVD_RECV);
	FAILS_WITH(dat_ep_create(s->ia, s->pz, NULL, s->cr_evd, NULL, NULL, &ep),
		   DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_EVD_REQUEST);
	FAILS_WITH(dat_ep_create(s->ia, s->pz, NULL, NULL, s->cr_evd, NULL, &ep),
		   DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_EVD_CONN);
}

CASE(attributes_beyond_the_limits)
{
	DAT_EP_ATTR attr;
	const struct {
		const char *name;
		DAT_COUNT *field, limit;
	} limits[] = {
		{ "max_recv_dtos", &attr.max_recv_dtos, s->attr.max_dto_per_ep },
		{ "max_request_dtos", &attr.max_request_dtos, s->attr.max_dto_per_ep },
		{ "max_recv_iov", &attr.max_recv_iov, s->attr.max_iov_segments_per_dto },
		{ "max_request_iov", &attr.max_request_iov, s->attr.max_iov_segments_per_dto },
		{ "max_rdma_read_in", &attr.max_rdma_read_in, s->attr.max_rdma_read_per_ep_in },
		{ "max_rdma_read_out", &attr.max_rdma_read_out, s->attr.max_rdma_read_per_ep_out },
	};
	DAT_EP_HANDLE ep;

	for (size_t i = 0; i < 2 * COUNT(limits); i++) {
		DAT_COUNT limit = limits[i / 2].limit;

		attr = s->ep_attr;
		*limits[i / 2].field = i % 2 || limit == INT32_MAX ? -1 : limit + 1;
		trying("%s %d", limits[i / 2].name, *limits[i / 2].field);
		FAILS_WITH(dat_ep_create(s->ia, s->pz, s->recv_evd, s->request_evd, s->conn_evd,
					 &attr, &ep),
			   DAT_INVALID_PARAMETER, DAT_INVALID_ARG6);
	}
}

CASE(connecting_needs_a_pz_and_an_evd)
{
	DAT_EP_HANDLE ep;

	OK(dat_ep_create(s->ia, NULL, s->recv_evd, s->request_evd, s->conn_evd, NULL, &ep));
	FAILS_WITH(start_connect(ep, s, listen_on(s)), DAT_INVALID_STATE,
		   DAT_INVALID_STATE_EP_NOTREADY);
	OK(dat_ep_create(s->ia, s->pz, s->recv_evd, s->request_evd, NULL, NULL, &ep));
	FAILS_WITH(start_connect(ep, s, listen_on(s)), DAT_INVALID_HANDLE,
		   DAT_INVALID_HANDLE_EVD_CONN);
}

CASE(one_way_endpoints_need_one_dto_evd)
{
	struct side *peer = open_side();

	OK(dat_ep_create(s->ia, s->pz, NULL, s->request_evd, s->conn_evd, NULL, &s->ep));
	OK(dat_ep_create(peer->ia, peer->pz, peer->recv_evd, NULL, peer->conn_evd, NULL,
			 &peer->ep));
	connect_sides(s, peer);
	expect_working(s, peer);
}

CASE(query_gives_both_addresses)
{
	struct side *peer = connected_peer(s);
	DAT_EP_PARAM active = query(s->ep), passive = query(peer->ep);
	const DAT_SOCK_ADDR *own = s->attr.ia_address_ptr;
	const DAT_SOCK_ADDR *seen[] = { active.local_ia_address_ptr, active.remote_ia_address_ptr,
					passive.local_ia_address_ptr,
					passive.remote_ia_address_ptr };

	EQ_NAMED(active.ep_state, DAT_EP_STATE_CONNECTED, state_name);
	EQ_NAMED(passive.ep_state, DAT_EP_STATE_CONNECTED, state_name);
	EQ(active.remote_port_qual, peer->qual);
	EQ(passive.local_port_qual, peer->qual);
	for (size_t i = 0; i < COUNT(seen); i++) {
		trying("address %zu", i);
		CHECK(seen[i]);
		EQ(seen[i]->sa_family, own->sa_family);
		if (own->sa_family == AF_INET)
			EQ(((const struct sockaddr_in *)seen[i])->sin_addr.s_addr,
			   ((const struct sockaddr_in *)own)->sin_addr.s_addr);
	}
}

CASE(modify_supplies_pz_and_evds)
{
	DAT_EP_PARAM param = query(s->ep);
	struct side *peer;

	OK(dat_ep_free(s->ep));
	OK(dat_ep_create(s->ia, NULL, NULL, NULL, NULL, NULL, &s->ep));
	EQ(query(s->ep).pz_handle, NULL);
	OK(dat_ep_modify(s->ep,
			 DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_RECV_EVD_HANDLE |
				 DAT_EP_FIELD_REQUEST_EVD_HANDLE | DAT_EP_FIELD_CONNECT_EVD_HANDLE,
			 &param));
	peer = connected_peer(s);
	expect_working(s, peer);
	expect_working(peer, s);
}

CASE(modify_moves_its_holds)
{
	DAT_EP_PARAM param = { .recv_evd_handle = new_evd(s, 8, DAT_EVD_DTO_FLAG) };

	OK(dat_pz_create(s->ia, &param.pz_handle));
	OK(dat_ep_modify(s->ep, DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_RECV_EVD_HANDLE, &param));
	OK(dat_pz_free(s->pz));
	OK(dat_evd_free(s->recv_evd));
	FAILS(dat_pz_free(param.pz_handle), DAT_INVALID_STATE);
	FAILS(dat_evd_free(param.recv_evd_handle), DAT_INVALID_STATE);
	EQ(query(s->ep).request_evd_handle, s->request_evd);
}

CASE(modify_deepens_a_queue_that_holds_receives)
{
	DAT_COUNT depth = MIN(200, s->attr.max_dto_per_ep);
	DAT_EP_PARAM param = { .ep_attr.max_recv_dtos = depth };
	struct buf buf = new_buf(s, 8);

	OK(post_recv(s->ep, whole(buf), 0));
	OK(dat_ep_modify(s->ep, DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS, &param));
	AT_LEAST(query(s->ep).ep_attr.max_recv_dtos, depth);
	for (DAT_COUNT i = 1; i < depth; i++)
		OK(post_recv(s->ep, whole(buf), i));
	connected_peer(s);
	OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
	for (DAT_COUNT i = 0; i < depth; i++)
		expect_status(s->recv_evd, i, DAT_DTO_ERR_FLUSHED);
}

CASE(modify_refuses_fixed_fields)
{
	static const DAT_EP_PARAM_MASK fixed[] = {
		DAT_EP_FIELD_IA_HANDLE,
		DAT_EP_FIELD_EP_STATE,
		DAT_EP_FIELD_LOCAL_IA_ADDRESS_PTR,
		DAT_EP_FIELD_LOCAL_PORT_QUAL,
		DAT_EP_FIELD_REMOTE_IA_ADDRESS_PTR,
		DAT_EP_FIELD_REMOTE_PORT_QUAL,
	};
	DAT_EP_PARAM param = query(s->ep);

	for (size_t i = 0; i < COUNT(fixed); i++) {
		trying("mask %#x", (unsigned int)fixed[i]);
		FAILS_WITH(dat_ep_modify(s->ep, fixed[i], &param), DAT_INVALID_PARAMETER,
			   DAT_INVALID_ARG2);
	}
}

CASE(failed_modify_changes_nothing)
{
	DAT_EP_PARAM param = { .recv_evd_handle = new_evd(s, 8, DAT_EVD_DTO_FLAG),
			       .ep_attr.max_recv_dtos = -1 };

	FAILS(dat_ep_modify(s->ep,
			    DAT_EP_FIELD_RECV_EVD_HANDLE | DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS,
			    &param),
	      DAT_INVALID_PARAMETER);
	EQ(query(s->ep).recv_evd_handle, s->recv_evd);
	OK(dat_evd_free(param.recv_evd_handle));
}

CASE(modify_is_refused_once_connected)
{
	DAT_EP_PARAM param = query(s->ep);

	connected_peer(s);
	FAILS(dat_ep_modify(s->ep, DAT_EP_FIELD_PZ_HANDLE, &param), DAT_INVALID_STATE);
	FAILS(dat_ep_modify(s->ep, DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS, &param), DAT_INVALID_STATE);
}

CASE(receive_flags_are_fixed_by_a_receive)
{
	DAT_EP_PARAM param = { .ep_attr.recv_completion_flags = DAT_COMPLETION_EVD_THRESHOLD_FLAG };

	OK(post_recv(s->ep, whole(new_buf(s, 8)), 1));
	FAILS(dat_ep_modify(s->ep, DAT_EP_FIELD_EP_ATTR_RECV_COMPLETION_FLAGS, &param),
	      DAT_INVALID_STATE);
}

static void expect_idle(DAT_EP_HANDLE ep, DAT_BOOLEAN receives, DAT_BOOLEAN requests)
{
	DAT_BOOLEAN recv_idle, request_idle;
	DAT_EP_STATE state;

	OK(dat_ep_get_status(ep, &state, &recv_idle, &request_idle));
	EQ(recv_idle, receives);
	EQ(request_idle, requests);
}

CASE(status_tells_idle_receives)
{
	struct side *peer = connected_peer(s);

	expect_idle(peer->ep, DAT_TRUE, DAT_TRUE);
	OK(post_recv(peer->ep, whole(new_buf(peer, 8)), 1));
	expect_idle(peer->ep, DAT_FALSE, DAT_TRUE);
	OK(post_send(s->ep, whole(new_buf(s, 8)), 1));
	expect_done(peer->recv_evd, 1, 8);
	expect_idle(peer->ep, DAT_TRUE, DAT_TRUE);
}

CASE(status_tells_idle_requests)
{
	struct side *peer = connected_peer(s);
	struct buf theirs = new_buf(peer, 16);

	stall_requests(s, new_buf(s, 16), theirs);
	expect_idle(s->ep, DAT_TRUE, DAT_FALSE);
	OK(post_recv(peer->ep, local(theirs, 0, 8), 0));
	expect_done(s->request_evd, 0, 8);
	expect_done(s->request_evd, 1, 8);
	expect_idle(s->ep, DAT_TRUE, DAT_TRUE);
}

CASE(reset_when_unconnected_keeps_receives)
{
	struct side *peer = open_side();

	OK(post_recv(peer->ep, whole(new_buf(peer, 8)), 1));
	OK(dat_ep_reset(peer->ep));
	connect_sides(s, peer);
	OK(post_send(s->ep, whole(new_buf(s, 8)), 1));
	expect_done(peer->recv_evd, 1, 8);
}

CASE(reset_serves_a_new_connection_in_either_role)
{
	struct side *end[] = { s, open_side() };

	for (int round = 0; round < 4; round++) {
		struct side *a = end[round % 2], *b = end[!(round % 2)];

		trying("round %d", round);
		connect_sides(a, b);
		FAILS_WITH(dat_ep_reset(a->ep), DAT_INVALID_STATE, DAT_INVALID_STATE_EP_CONNECTED);
		expect_working(a, b);
		OK(dat_ep_disconnect(end[round / 2]->ep, DAT_CLOSE_GRACEFUL_FLAG));
		for (int i = 0; i < 2; i++) {
			expect_event(end[i]->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
			OK(dat_ep_reset(end[i]->ep));
			expect_state(end[i]->ep, DAT_EP_STATE_UNCONNECTED);
		}
	}
}

/* Completions of many endpoints, among other events, with dequeues and posts between the frees. */
CASE(free_drops_only_its_own_completions)
{
	enum {
		EPS = 8,
		EVENTS = 2000
	};
	const DAT_EVD_FLAGS streams = DAT_EVD_DTO_FLAG | DAT_EVD_SOFTWARE_FLAG;
	DAT_EP_HANDLE eps[EPS] = { 0 }, *owners = new_memory(EVENTS * sizeof(*owners));
	struct buf buf = new_buf(s, 8);
	struct side *peer = open_side();
	size_t posted = 0, taken = 0;
	unsigned int seed = 1;
	DAT_EVD_HANDLE evd;

	need_merged(s, streams);
	evd = s->recv_evd = s->request_evd = new_evd(s, EVENTS, streams);
	while (posted < EVENTS) {
		unsigned int choice = (unsigned int)rand_r(&seed) % 64;
		DAT_EP_HANDLE *ep = &eps[rand_r(&seed) % EPS];

		if (!*ep) {
			/* The endpoint is disconnected, so that each post is flushed at once. */
			*ep = new_ep(s);
			OK(dat_cr_reject(request_from(*ep, peer), 0, NULL));
			expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_PEER_REJECTED, *ep);
		} else if (choice == 0) {
			OK(dat_ep_free(*ep));
			for (size_t i = taken; i < posted; i++)
				owners[i] = owners[i] == *ep ? NULL : owners[i];
			*ep = NULL;
		} else if (choice < 6) {
			OK(post_software(evd, &owners[posted]));
			owners[posted++] = evd;
		} else if (choice < 36 && posted - taken < 32) {
			OK((choice % 2 ? post_recv : post_send)(*ep, whole(buf), posted));
			owners[posted++] = *ep;
		} else if (taken < posted) {
			if (owners[taken] == evd)
				expect_software(evd, &owners[taken]);
			else if (owners[taken])
				EQ(DTO(expect_status(evd, taken, DAT_DTO_ERR_FLUSHED)).ep_handle,
				   owners[taken]);
			taken++;
		} else {
			expect_empty(evd);
		}
	}
}
