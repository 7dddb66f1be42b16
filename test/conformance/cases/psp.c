/* SPDX-License-Identifier: BSD-2-Clause */
/* Public service points. */
#include "test/conformance/fixture.h"

static DAT_RETURN try_listen(const struct side *s, DAT_CONN_QUAL qual, DAT_EVD_HANDLE evd)
{
	DAT_PSP_HANDLE psp;

	return dat_psp_create(s->ia, qual, evd, DAT_PSP_CONSUMER_FLAG, &psp);
}

CASE(create_and_query)
{
	DAT_CONN_QUAL qual = unused_qual(s);
	DAT_PSP_HANDLE psp;
	DAT_PSP_PARAM param;

	OK(dat_psp_create(s->ia, qual, s->cr_evd, DAT_PSP_CONSUMER_FLAG, &psp));
	OK(dat_psp_query(psp, DAT_PSP_FIELD_ALL, &param));
	EQ(param.ia_handle, s->ia);
	EQ(param.conn_qual, qual);
	EQ(param.evd_handle, s->cr_evd);
	EQ(param.psp_flags, DAT_PSP_CONSUMER_FLAG);
	FAILS_WITH(dat_psp_query(psp, DAT_PSP_FIELD_ALL, NULL), DAT_INVALID_PARAMETER,
		   DAT_INVALID_ARG3);
	OK(dat_psp_free(psp));
}

CASE(refuses_bad_arguments)
{
	DAT_CONN_QUAL qual = unused_qual(s);
	DAT_PSP_HANDLE psp;

	FAILS_WITH(try_listen(s, qual, s->conn_evd), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_EVD_CR);
	FAILS_WITH(try_listen(s, qual, NULL), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_EVD_CR);
	FAILS(dat_psp_create(s->ia, qual, s->cr_evd, (DAT_PSP_FLAGS)6, &psp),
	      DAT_INVALID_PARAMETER);
	FAILS_WITH(dat_psp_create(s->ia, qual, s->cr_evd, DAT_PSP_CONSUMER_FLAG, NULL),
		   DAT_INVALID_PARAMETER, DAT_INVALID_ARG5);
	FAILS_WITH(dat_psp_create_any(s->ia, NULL, s->cr_evd, DAT_PSP_CONSUMER_FLAG, &psp),
		   DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
	OK(try_listen(s, qual, s->cr_evd));
}

CASE(generated_qualifier_is_reported_and_held)
{
	DAT_CONN_QUAL qual = listen_on(s);
	DAT_PSP_HANDLE psp;
	DAT_PSP_PARAM param;

	OK(dat_psp_query(s->psp, DAT_PSP_FIELD_ALL, &param));
	EQ(param.conn_qual, qual);
	FAILS(try_listen(s, qual, s->cr_evd), DAT_CONN_QUAL_IN_USE);
	FAILS_WITH(dat_psp_create_any(s->ia, &qual, s->conn_evd, DAT_PSP_CONSUMER_FLAG, &psp),
		   DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_EVD_CR);
	FAILS(dat_psp_create_any(s->ia, &qual, s->cr_evd, (DAT_PSP_FLAGS)6, &psp),
	      DAT_INVALID_PARAMETER);
	FAILS_WITH(dat_psp_create_any(s->ia, &qual, s->cr_evd, DAT_PSP_CONSUMER_FLAG, NULL),
		   DAT_INVALID_PARAMETER, DAT_INVALID_ARG5);
}

PAIR(qualifier_is_taken_until_freed)
{
	DAT_CONN_QUAL qual;

	if (!s->active) {
		s->qual = unused_qual(s);
		OK(dat_psp_create(s->ia, s->qual, s->cr_evd, DAT_PSP_CONSUMER_FLAG, &s->psp));
	}
	qual = exchange_contact(s, s->qual).qual;
	FAILS(try_listen(s, s->active ? qual : s->qual, s->cr_evd), DAT_CONN_QUAL_IN_USE);
	barrier(s);
	if (!s->active)
		OK(dat_psp_free(s->psp));
	barrier(s);
	if (s->active)
		OK(try_listen(s, qual, s->cr_evd));
}

CASE(requests_name_their_service_point)
{
	struct side *peer = open_side();
	DAT_CONN_QUAL qual[3];
	DAT_PSP_HANDLE psp[3];

	for (size_t i = 0; i < COUNT(psp); i++)
		OK(dat_psp_create_any(s->ia, &qual[i], s->cr_evd, DAT_PSP_CONSUMER_FLAG, &psp[i]));
	for (size_t i = 0; i < COUNT(psp); i++) {
		DAT_EVENT event;

		OK(start_connect(new_ep(peer), s, qual[i]));
		event = expect_event(s->cr_evd, DAT_CONNECTION_REQUEST_EVENT);
		EQ(event.evd_handle, s->cr_evd);
		EQ(ARRIVAL(event).sp_handle.psp_handle, psp[i]);
		EQ(ARRIVAL(event).conn_qual, qual[i]);
		EQ(ARRIVAL(event).truncate_flag, DAT_FALSE);
		EQ(ARRIVAL(event).local_ia_address_ptr->sa_family,
		   s->attr.ia_address_ptr->sa_family);
	}
}

CASE(free_spares_requests_and_connections)
{
	struct side *peer = connected_peer(s);
	DAT_EP_HANDLE late = new_ep(s);
	DAT_CR_HANDLE cr = request_from(late, peer);

	OK(dat_psp_free(peer->psp));
	OK(dat_cr_accept(cr, new_ep(peer), 0, NULL));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, late);
	expect_working(s, peer);
}

CASE(full_evd_is_the_backlog)
{
	struct side *peer = open_side();
	DAT_COUNT backlog;

	peer->cr_evd = new_evd(peer, 2, DAT_EVD_CR_FLAG);
	backlog = evd_length(peer->cr_evd);
	for (DAT_COUNT i = 0; i < backlog + 2; i++)
		OK(start_connect(new_ep(s), peer, listen_on(peer)));
	for (int i = 0; i < 2; i++)
		expect_event(s->conn_evd, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	for (DAT_COUNT i = 0; i < backlog; i++) {
		OK(dat_cr_reject(expect_request(peer->cr_evd), 0, NULL));
		expect_event(s->conn_evd, DAT_CONNECTION_EVENT_PEER_REJECTED);
	}
	expect_empty(peer->cr_evd);
	connect_sides(s, peer);
}

/* Returns a request from `from`, and puts the endpoint that came with it in `s->ep`. */
static DAT_CR_HANDLE request_with_endpoint(struct side *s, struct side *from)
{
	DAT_CR_HANDLE cr;
	DAT_CR_PARAM param;

	if (s->provider.ep_creator == DAT_PSP_CREATES_EP_NEVER)
		skip("ep_creator is DAT_PSP_CREATES_EP_NEVER");
	OK(dat_psp_create_any(s->ia, &s->qual, s->cr_evd, DAT_PSP_PROVIDER_FLAG, &s->psp));
	cr = request_from(from->ep, s);
	OK(dat_cr_query(cr, DAT_CR_FIELD_ALL, &param));
	s->ep = param.local_ep_handle;
	expect_state(s->ep, DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING);
	return cr;
}

CASE(provider_makes_the_endpoint)
{
	struct side *peer = open_side();
	DAT_CR_HANDLE cr = request_with_endpoint(s, peer);
	DAT_EP_PARAM param;

	OK(dat_ep_query(s->ep, DAT_EP_FIELD_ALL, &param));
	CHECK(!param.pz_handle && !param.recv_evd_handle && !param.request_evd_handle);
	param.pz_handle = s->pz;
	param.recv_evd_handle = s->recv_evd;
	param.request_evd_handle = s->request_evd;
	param.connect_evd_handle = s->conn_evd;
	OK(dat_ep_modify(s->ep,
			 DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_RECV_EVD_HANDLE |
				 DAT_EP_FIELD_REQUEST_EVD_HANDLE | DAT_EP_FIELD_CONNECT_EVD_HANDLE,
			 &param));
	FAILS_WITH(dat_cr_accept(cr, new_ep(s), 0, NULL), DAT_INVALID_HANDLE,
		   DAT_INVALID_HANDLE_EP);
	OK(dat_cr_accept(cr, NULL, 0, NULL));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, s->ep);
	expect_connection(peer->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, peer->ep);
	expect_working(peer, s);
	OK(dat_ep_free(s->ep));
}

CASE(reject_destroys_the_providers_endpoint)
{
	struct side *peer = open_side();
	DAT_CR_HANDLE cr = request_with_endpoint(s, peer);

	FAILS_WITH(dat_ep_free(s->ep), DAT_INVALID_STATE, DAT_INVALID_STATE_EP_TENTCONNPENDING);
	OK(dat_cr_reject(cr, 0, NULL));
	FAILS(dat_ep_free(s->ep), DAT_INVALID_HANDLE);
	expect_event(peer->conn_evd, DAT_CONNECTION_EVENT_PEER_REJECTED);
}

CASE(providers_endpoint_is_not_accepted_bare)
{
	struct side *peer = open_side();
	DAT_CR_HANDLE cr = request_with_endpoint(s, peer);
	DAT_EP_PARAM param = { .pz_handle = s->pz, .connect_evd_handle = s->conn_evd };

	FAILS_WITH(dat_cr_accept(cr, NULL, 0, NULL), DAT_INVALID_STATE,
		   DAT_INVALID_STATE_EP_NOTREADY);
	OK(dat_ep_modify(s->ep, DAT_EP_FIELD_PZ_HANDLE, &param));
	FAILS_WITH(dat_cr_accept(cr, NULL, 0, NULL), DAT_INVALID_HANDLE,
		   DAT_INVALID_HANDLE_EVD_CONN);
	OK(dat_ep_modify(s->ep, DAT_EP_FIELD_CONNECT_EVD_HANDLE, &param));
	OK(dat_cr_accept(cr, NULL, 0, NULL));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, s->ep);
}

CASE(handoff_destroys_the_providers_endpoint)
{
	struct side *peer = open_side();
	DAT_EP_HANDLE own = s->ep;
	DAT_CR_HANDLE cr = request_with_endpoint(s, peer);

	s->psp = NULL;
	OK(dat_cr_handoff(cr, listen_on(s)));
	FAILS(dat_ep_free(s->ep), DAT_INVALID_HANDLE);
	OK(dat_cr_accept(expect_request(s->cr_evd), own, 0, NULL));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, own);
}
