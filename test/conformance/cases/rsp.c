/* SPDX-License-Identifier: BSD-2-Clause */
/* Reserved service points. */
#include "test/conformance/fixture.h"

static DAT_RSP_HANDLE reserve(struct side *s)
{
	DAT_RSP_HANDLE rsp;

	s->qual = unused_qual(s);
	OK(dat_rsp_create(s->ia, s->qual, s->ep, s->cr_evd, &rsp));
	return rsp;
}

CASE(reserves_its_endpoint_until_freed)
{
	DAT_RSP_HANDLE rsp = reserve(s);
	DAT_RSP_PARAM param;

	OK(dat_rsp_query(rsp, DAT_RSP_FIELD_ALL, &param));
	EQ(param.ia_handle, s->ia);
	EQ(param.conn_qual, s->qual);
	EQ(param.evd_handle, s->cr_evd);
	EQ(param.ep_handle, s->ep);
	expect_state(s->ep, DAT_EP_STATE_RESERVED);
	FAILS_WITH(dat_ep_free(s->ep), DAT_INVALID_STATE, DAT_INVALID_STATE_EP_RESERVED);
	FAILS_WITH(dat_evd_free(s->cr_evd), DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_IN_USE);
	OK(dat_rsp_free(rsp));
	expect_state(s->ep, DAT_EP_STATE_UNCONNECTED);
}

CASE(refuses_bad_arguments)
{
	DAT_CONN_QUAL qual = unused_qual(s);
	DAT_RSP_HANDLE rsp;

	FAILS_WITH(dat_rsp_create(s->ia, qual, NULL, s->cr_evd, &rsp), DAT_INVALID_HANDLE,
		   DAT_INVALID_HANDLE_EP);
	FAILS_WITH(dat_rsp_create(s->ia, qual, s->ep, s->conn_evd, &rsp), DAT_INVALID_HANDLE,
		   DAT_INVALID_HANDLE_EVD_CR);
	FAILS_WITH(dat_rsp_create(s->ia, qual, s->ep, s->cr_evd, NULL), DAT_INVALID_PARAMETER,
		   DAT_INVALID_ARG5);
	FAILS(dat_rsp_create(s->ia, listen_on(s), s->ep, s->cr_evd, &rsp), DAT_CONN_QUAL_IN_USE);
	expect_state(s->ep, DAT_EP_STATE_UNCONNECTED);
	connected_peer(s);
	FAILS(dat_rsp_create(s->ia, qual, s->ep, s->cr_evd, &rsp), DAT_INVALID_STATE);
}

CASE(accepts_on_its_own_endpoint)
{
	struct side *peer = open_side();
	DAT_RSP_HANDLE rsp = reserve(s);
	DAT_CR_PARAM param;
	DAT_EVENT event;

	OK(start_connect(peer->ep, s, s->qual));
	event = expect_event(s->cr_evd, DAT_CONNECTION_REQUEST_EVENT);
	EQ(ARRIVAL(event).sp_handle.rsp_handle, rsp);
	EQ(ARRIVAL(event).conn_qual, s->qual);
	expect_state(s->ep, DAT_EP_STATE_PASSIVE_CONNECTION_PENDING);
	OK(dat_cr_query(ARRIVAL(event).cr_handle, DAT_CR_FIELD_ALL, &param));
	EQ(param.local_ep_handle, s->ep);
	FAILS_WITH(dat_cr_accept(ARRIVAL(event).cr_handle, new_ep(s), 0, NULL), DAT_INVALID_HANDLE,
		   DAT_INVALID_HANDLE_EP);
	OK(dat_cr_accept(ARRIVAL(event).cr_handle, NULL, 0, NULL));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, s->ep);
	expect_connection(peer->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, peer->ep);
	OK(dat_rsp_free(rsp));
	expect_state(s->ep, DAT_EP_STATE_CONNECTED);
	expect_working(peer, s);
}

CASE(reject_releases_the_endpoint)
{
	struct side *peer = open_side();

	reserve(s);
	OK(start_connect(peer->ep, s, s->qual));
	OK(dat_cr_reject(expect_request(s->cr_evd), 0, NULL));
	expect_state(s->ep, DAT_EP_STATE_UNCONNECTED);
	expect_event(peer->conn_evd, DAT_CONNECTION_EVENT_PEER_REJECTED);
}

CASE(delivers_one_request)
{
	struct side *peer = open_side();
	DAT_EP_HANDLE second = new_ep(peer);

	reserve(s);
	OK(start_connect(peer->ep, s, s->qual));
	expect_request(s->cr_evd);
	OK(start_connect(second, s, s->qual));
	expect_connection(peer->conn_evd, DAT_CONNECTION_EVENT_NON_PEER_REJECTED, second);
	expect_empty(s->cr_evd);
}

CASE(endpoint_can_be_modified_but_not_its_pz)
{
	struct side *peer = open_side();
	DAT_EP_PARAM param = { .pz_handle = s->pz, .ep_attr.max_request_dtos = 5 };

	reserve(s);
	for (int pending = 0; pending < 2; pending++) {
		if (pending) {
			OK(start_connect(peer->ep, s, s->qual));
			expect_request(s->cr_evd);
		}
		OK(dat_ep_modify(s->ep, DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_DTOS, &param));
		FAILS(dat_ep_modify(s->ep, DAT_EP_FIELD_PZ_HANDLE, &param), DAT_INVALID_STATE);
	}
}
