/* SPDX-License-Identifier: BSD-2-Clause */
/* Connection requests, their private data and every way that they can end. */
#include "test/conformance/fixture.h"

static DAT_RETURN connect_with(const struct side *s, struct side *to, DAT_TIMEOUT timeout,
			       DAT_COUNT size, void *data)
{
	return dat_ep_connect(s->ep, to->attr.ia_address_ptr, listen_on(to), timeout, size, data,
			      DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
}

static void post_two_receives(const struct side *s)
{
	struct buf buf = new_buf(s, 8);

	OK(post_recv(s->ep, whole(buf), 0));
	OK(post_recv(s->ep, whole(buf), 1));
}

/* Every failure leaves the endpoint disconnected, flushed and reusable. */
static DAT_EVENT expect_failure(const struct side *s, int number)
{
	DAT_EVENT event = expect_connection(s->conn_evd, number, s->ep);

	expect_state(s->ep, DAT_EP_STATE_DISCONNECTED);
	expect_flushed(s->recv_evd, 0);
	expect_flushed(s->recv_evd, 1);
	expect_stays_empty(s->conn_evd);
	return event;
}

static void expect_reusable(struct side *s)
{
	OK(dat_ep_reset(s->ep));
	expect_working(s, connected_peer(s));
}

CASE(accepted)
{
	struct side *peer = open_side();
	DAT_CR_HANDLE cr = request_from(s->ep, peer);
	DAT_CR_PARAM param;

	expect_state(s->ep, DAT_EP_STATE_ACTIVE_CONNECTION_PENDING);
	OK(dat_cr_query(cr, DAT_CR_FIELD_ALL, &param));
	EQ(param.local_ep_handle, NULL);
	EQ(param.remote_ia_address_ptr->sa_family, s->attr.ia_address_ptr->sa_family);
	FAILS_WITH(dat_cr_query(cr, DAT_CR_FIELD_ALL, NULL), DAT_INVALID_PARAMETER,
		   DAT_INVALID_ARG3);
	OK(dat_cr_accept(cr, peer->ep, 0, NULL));
	FAILS(dat_cr_query(cr, DAT_CR_FIELD_ALL, &param), DAT_INVALID_HANDLE);
	EQ(expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, s->ep).evd_handle,
	   s->conn_evd);
	expect_connection(peer->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, peer->ep);
	expect_state(s->ep, DAT_EP_STATE_CONNECTED);
	expect_state(peer->ep, DAT_EP_STATE_CONNECTED);
}

CASE(request_names_the_initiators_port)
{
	struct side *peer = open_side();
	DAT_CR_HANDLE cr = request_from(s->ep, peer);
	DAT_CR_PARAM request;
	DAT_EP_PARAM active;

	OK(dat_cr_query(cr, DAT_CR_FIELD_ALL, &request));
	OK(dat_cr_accept(cr, peer->ep, 0, NULL));
	expect_event(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
	OK(dat_ep_query(s->ep, DAT_EP_FIELD_ALL, &active));
	EQ(request.remote_port_qual, active.local_port_qual);
}

CASE(rejected)
{
	uint8_t reason[40];
	DAT_EVENT event;

	fill(reason, sizeof(reason), 1);
	post_two_receives(s);
	OK(dat_cr_reject(request_from(s->ep, open_side()), sizeof(reason), reason));
	event = expect_failure(s, DAT_CONNECTION_EVENT_PEER_REJECTED);
	AT_LEAST(CONNECTION(event).private_data_size, sizeof(reason));
	expect_same(CONNECTION(event).private_data, reason, sizeof(reason));
	expect_reusable(s);
}

CASE(no_listener)
{
	post_two_receives(s);
	OK(start_connect(s->ep, s, unused_qual(s)));
	expect_failure(s, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	expect_reusable(s);
}

/* Common servers publish their address before they listen, and their clients never retry. */
CASE(listener_is_a_little_late)
{
	struct side *peer = open_side();
	DAT_CONN_QUAL qual = unused_qual(peer);

	OK(start_connect(s->ep, peer, qual));
	OK(dat_psp_create(peer->ia, qual, peer->cr_evd, DAT_PSP_CONSUMER_FLAG, &peer->psp));
	OK(dat_cr_accept(expect_request(peer->cr_evd), peer->ep, 0, NULL));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, s->ep);
}

CASE(timed_out)
{
	const DAT_TIMEOUT timeout = 5 * MOMENT;
	struct side *peer = open_side();
	uint64_t start = now();

	post_two_receives(s);
	OK(connect_with(s, peer, timeout, 0, NULL));
	expect_failure(s, DAT_CONNECTION_EVENT_TIMED_OUT);
	AT_LEAST(now() - start, timeout + MOMENT);
	expect_reusable(s);
}

/* The timeouts are unordered, and every other attempt is abandoned before it times out. */
CASE(each_of_many_times_out_no_sooner_than_asked)
{
	enum {
		ATTEMPTS = 24
	};
	struct side *peer = open_side();
	DAT_EP_HANDLE eps[ATTEMPTS];
	uint64_t due[ATTEMPTS];

	OK(dat_evd_resize(s->conn_evd, ATTEMPTS));
	OK(dat_evd_resize(peer->cr_evd, ATTEMPTS));
	for (size_t i = 0; i < ATTEMPTS; i++) {
		DAT_TIMEOUT timeout = i % 2 ? max_wait - i : (1 + i * 7 % ATTEMPTS) * MOMENT / 2;

		eps[i] = s->ep = new_ep(s);
		listen_on(peer);
		due[i] = now() + timeout;
		OK(connect_with(s, peer, timeout, 0, NULL));
	}
	for (size_t i = 1; i < ATTEMPTS; i += 2)
		OK(dat_ep_free(eps[i]));
	for (size_t ended = 0; ended < ATTEMPTS / 2; ended++) {
		DAT_EVENT event = expect_event(s->conn_evd, DAT_CONNECTION_EVENT_TIMED_OUT);
		size_t i = 0;

		while (i < ATTEMPTS && eps[i] != CONNECTION(event).ep_handle)
			i += 2;
		CHECK(i < ATTEMPTS);
		AT_LEAST(now(), due[i]);
		eps[i] = NULL;
	}
	expect_stays_empty(s->conn_evd);
}

CASE(initiator_gives_up)
{
	struct side *peer = open_side();
	DAT_CR_HANDLE cr = request_from(s->ep, peer);

	post_two_receives(s);
	post_two_receives(peer);
	OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_failure(s, DAT_CONNECTION_EVENT_DISCONNECTED);
	OK(dat_cr_accept(cr, peer->ep, 0, NULL));
	expect_failure(peer, DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
	expect_empty(s->conn_evd);
	expect_reusable(peer);
}

CASE(initiator_is_freed_before_the_reject)
{
	struct side *peer = open_side();
	DAT_CR_HANDLE cr = request_from(s->ep, peer);

	renew_ep(s);
	OK(dat_cr_reject(cr, 0, NULL));
	expect_stays_empty(s->conn_evd);
	connect_sides(s, peer);
}

CASE(refuses_bad_arguments)
{
	DAT_COUNT too_much = s->provider.max_private_data_size + 1;
	struct sockaddr_in6 strange = { .sin6_family = AF_APPLETALK };
	void *data = new_memory(too_much);

	FAILS_WITH(connect_with(s, s, 0, 0, NULL), DAT_INVALID_PARAMETER, DAT_INVALID_ARG4);
	FAILS(connect_with(s, s, max_wait, too_much, data), DAT_INVALID_PARAMETER);
	FAILS(connect_with(s, s, max_wait, -1, data), DAT_INVALID_PARAMETER);
	FAILS(connect_with(s, s, max_wait, 8, NULL), DAT_INVALID_PARAMETER);
	FAILS(connect_to(s->ep, (struct contact){ strange, s->qual }, 0, NULL),
	      DAT_INVALID_ADDRESS);
	if (!(s->provider.dat_qos_supported & DAT_QOS_PREMIUM))
		FAILS(dat_ep_connect(s->ep, s->attr.ia_address_ptr, s->qual, max_wait, 0, NULL,
				     DAT_QOS_PREMIUM, DAT_CONNECT_DEFAULT_FLAG),
		      DAT_MODEL_NOT_SUPPORTED);
	expect_state(s->ep, DAT_EP_STATE_UNCONNECTED);
	expect_stays_empty(s->cr_evd);
	expect_empty(s->conn_evd);
}

CASE(only_once)
{
	struct side *peer = open_side();
	DAT_CR_HANDLE cr = request_from(s->ep, peer);

	FAILS_WITH(start_connect(s->ep, peer, peer->qual), DAT_INVALID_STATE,
		   DAT_INVALID_STATE_EP_ACTCONNPENDING);
	OK(dat_cr_accept(cr, peer->ep, 0, NULL));
	expect_event(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
	FAILS_WITH(start_connect(s->ep, peer, peer->qual), DAT_INVALID_STATE,
		   DAT_INVALID_STATE_EP_CONNECTED);
}

CASE(failed_answer_changes_nothing)
{
	struct side *peer = connected_peer(s);
	DAT_COUNT too_much = s->provider.max_private_data_size + 1;
	DAT_EP_HANDLE active = new_ep(s), passive = new_ep(peer);
	DAT_CR_HANDLE cr = request_from(active, peer);
	void *data = new_memory(too_much);

	FAILS_WITH(dat_cr_accept(cr, NULL, 0, NULL), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_EP);
	FAILS(dat_cr_accept(cr, peer->ep, 0, NULL), DAT_INVALID_STATE);
	FAILS(dat_cr_accept(cr, passive, too_much, data), DAT_INVALID_PARAMETER);
	FAILS(dat_cr_accept(cr, passive, 8, NULL), DAT_INVALID_PARAMETER);
	FAILS(dat_cr_reject(cr, too_much, data), DAT_INVALID_PARAMETER);
	expect_state(passive, DAT_EP_STATE_UNCONNECTED);
	OK(dat_cr_accept(cr, passive, 0, NULL));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, active);
}

PAIR(largest_private_data)
{
	DAT_COUNT size = s->provider.max_private_data_size;
	struct contact peer = exchange_contact(s, listen_on(s));
	uint8_t *data = new_memory(size);
	DAT_CR_PARAM request;
	DAT_CR_HANDLE cr;
	DAT_EVENT event;

	if (s->active) {
		fill(data, size, 1);
		OK(connect_to(s->ep, peer, size, data));
		memset(data, 0, size);
	} else {
		cr = expect_request(s->cr_evd);
		OK(dat_cr_query(cr, DAT_CR_FIELD_ALL, &request));
		AT_LEAST(request.private_data_size, size);
		expect_filled(request.private_data, size, 1);
		/* Programs write their reply over the request's private data. */
		fill(request.private_data, size, 2);
		OK(dat_cr_accept(cr, s->ep, size, request.private_data));
	}
	event = expect_event(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
	/* The reply's private data stays valid as long as the endpoint, whatever else happens. */
	join_ep(s, new_ep(s));
	if (s->active) {
		AT_LEAST(CONNECTION(event).private_data_size, size);
		expect_filled(CONNECTION(event).private_data, size, 2);
	} else {
		EQ(CONNECTION(event).private_data_size, 0);
	}
}

CASE(duplicate)
{
	struct side *peer = connected_peer(s);
	DAT_EP_HANDLE copy = new_ep(s);
	char data[] = "again";
	DAT_CR_PARAM request;
	DAT_CR_HANDLE cr;

	FAILS(dat_ep_dup_connect(copy, new_ep(s), max_wait, 0, NULL, DAT_QOS_BEST_EFFORT),
	      DAT_INVALID_STATE);
	OK(dat_ep_dup_connect(copy, s->ep, max_wait, sizeof(data), data, DAT_QOS_BEST_EFFORT));
	cr = expect_request(peer->cr_evd);
	OK(dat_cr_query(cr, DAT_CR_FIELD_ALL, &request));
	expect_same(request.private_data, data, sizeof(data));
	OK(dat_cr_accept(cr, new_ep(peer), 0, NULL));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, copy);
}

CASE(duplicate_refuses_bad_arguments)
{
	DAT_COUNT too_much = s->provider.max_private_data_size + 1;
	struct side *peer = connected_peer(s);
	DAT_EP_HANDLE copy = new_ep(s);

	FAILS_WITH(dat_ep_dup_connect(s->pz, s->ep, max_wait, 0, NULL, DAT_QOS_BEST_EFFORT),
		   DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_EP);
	FAILS_WITH(dat_ep_dup_connect(copy, NULL, max_wait, 0, NULL, DAT_QOS_BEST_EFFORT),
		   DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_EP);
	FAILS_WITH(dat_ep_dup_connect(s->ep, s->ep, max_wait, 0, NULL, DAT_QOS_BEST_EFFORT),
		   DAT_INVALID_STATE, DAT_INVALID_STATE_EP_CONNECTED);
	FAILS(dat_ep_dup_connect(copy, s->ep, 0, 0, NULL, DAT_QOS_BEST_EFFORT),
	      DAT_INVALID_PARAMETER);
	FAILS(dat_ep_dup_connect(copy, s->ep, max_wait, too_much, new_memory(too_much),
				 DAT_QOS_BEST_EFFORT),
	      DAT_INVALID_PARAMETER);
	if (!(s->provider.dat_qos_supported & DAT_QOS_PREMIUM))
		FAILS(dat_ep_dup_connect(copy, s->ep, max_wait, 0, NULL, DAT_QOS_PREMIUM),
		      DAT_MODEL_NOT_SUPPORTED);
	expect_state(copy, DAT_EP_STATE_UNCONNECTED);
	expect_stays_empty(peer->cr_evd);
}

CASE(duplicate_finds_the_service_gone)
{
	struct side *peer = connected_peer(s);
	DAT_EP_HANDLE copy = new_ep(s);

	OK(dat_psp_free(peer->psp));
	OK(dat_ep_dup_connect(copy, s->ep, max_wait, 0, NULL, DAT_QOS_BEST_EFFORT));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_NON_PEER_REJECTED, copy);
	expect_working(s, peer);
}

/* The listener answers them all, last first, before it looks at any outcome. */
PAIR(many_at_once)
{
	struct contact peer = exchange_contact(s, listen_on(s));
	int count = MIN(30, s->attr.max_eps / 2 - 1);
	DAT_CR_HANDLE cr[30] = { NULL };

	for (int i = 0; i < count; i++) {
		if (s->active)
			OK(connect_to(new_ep(s), peer, 0, NULL));
		else
			cr[i] = expect_request(s->cr_evd);
	}
	for (int i = count - 1; !s->active && i >= 0; i--)
		OK(dat_cr_accept(cr[i], new_ep(s), 0, NULL));
	for (int i = 0; i < count; i++) {
		DAT_EVENT event = expect_event(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
		DAT_CONTEXT seen;

		OK(dat_get_consumer_context(CONNECTION(event).ep_handle, &seen));
		EQ(seen.as_64, 0);
		OK(dat_set_consumer_context(CONNECTION(event).ep_handle, cookie(1)));
	}
}
