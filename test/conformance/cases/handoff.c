/* SPDX-License-Identifier: BSD-2-Clause */
/* Handing a connection request to another service point. */
#include "test/conformance/fixture.h"

CASE(to_a_public_service_point)
{
	struct side *peer = open_side();
	DAT_EVD_HANDLE evd = new_evd(peer, 4, DAT_EVD_CR_FLAG);
	DAT_CR_HANDLE cr = request_from(s->ep, peer);
	DAT_CONN_QUAL qual;
	DAT_PSP_HANDLE psp;
	DAT_EVENT event;

	FAILS(dat_cr_handoff(cr, unused_qual(peer)), DAT_INVALID_PARAMETER);
	OK(dat_psp_create_any(peer->ia, &qual, evd, DAT_PSP_CONSUMER_FLAG, &psp));
	OK(dat_cr_handoff(cr, qual));
	event = expect_event(evd, DAT_CONNECTION_REQUEST_EVENT);
	EQ(ARRIVAL(event).sp_handle.psp_handle, psp);
	EQ(ARRIVAL(event).conn_qual, qual);
	OK(dat_cr_accept(ARRIVAL(event).cr_handle, peer->ep, 0, NULL));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, s->ep);
}

CASE(consumes_the_request_and_keeps_its_data)
{
	struct side *peer = open_side();
	DAT_CR_HANDLE first, second;
	char data[] = "pass it on";
	DAT_CR_PARAM param;

	OK(dat_ep_connect(peer->ep, s->attr.ia_address_ptr, listen_on(s), max_wait, sizeof(data),
			  data, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
	first = expect_request(s->cr_evd);
	OK(dat_psp_free(s->psp));
	s->psp = NULL;
	OK(dat_cr_handoff(first, listen_on(s)));
	second = expect_request(s->cr_evd);
	if (second != first)
		FAILS_WITH(dat_cr_handoff(first, s->qual), DAT_INVALID_HANDLE,
			   DAT_INVALID_HANDLE_CR);
	OK(dat_cr_query(second, DAT_CR_FIELD_ALL, &param));
	expect_same(param.private_data, data, sizeof(data));
	OK(dat_cr_reject(second, 0, NULL));
	expect_connection(peer->conn_evd, DAT_CONNECTION_EVENT_PEER_REJECTED, peer->ep);
}

CASE(to_a_reserved_service_point)
{
	struct side *peer = open_side();
	DAT_CONN_QUAL qual = unused_qual(s);
	DAT_CR_HANDLE late = request_from(new_ep(peer), s);
	DAT_RSP_HANDLE rsp;

	OK(dat_rsp_create(s->ia, qual, s->ep, s->cr_evd, &rsp));
	OK(dat_cr_handoff(request_from(peer->ep, s), qual));
	OK(dat_cr_accept(expect_request(s->cr_evd), NULL, 0, NULL));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, s->ep);
	expect_connection(peer->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, peer->ep);
	FAILS(dat_cr_handoff(late, qual), DAT_INVALID_PARAMETER);
	expect_working(peer, s);
}

CASE(from_a_reserved_service_point_releases_its_endpoint)
{
	struct side *peer = open_side();
	DAT_CONN_QUAL qual = unused_qual(s);
	DAT_RSP_HANDLE rsp;

	OK(dat_rsp_create(s->ia, qual, s->ep, s->cr_evd, &rsp));
	OK(start_connect(peer->ep, s, qual));
	OK(dat_cr_handoff(expect_request(s->cr_evd), listen_on(s)));
	expect_state(s->ep, DAT_EP_STATE_UNCONNECTED);
	OK(dat_cr_accept(expect_request(s->cr_evd), new_ep(s), 0, NULL));
	expect_connection(peer->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, peer->ep);
}

CASE(stays_within_the_adapter)
{
	struct side *peer = open_side();
	DAT_CR_HANDLE cr = request_from(peer->ep, s);

	FAILS_WITH(dat_cr_handoff(s->psp, s->qual), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_CR);
	FAILS(dat_cr_handoff(cr, listen_on(peer)), DAT_INVALID_PARAMETER);
	OK(dat_cr_accept(cr, s->ep, 0, NULL));
	expect_connection(peer->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, peer->ep);
}
