/* SPDX-License-Identifier: BSD-2-Clause */
/* Connecting a datagram endpoint, which only resolves an address. */
#include "test/conformance/datagram.h"

static struct side *datagram_peer(struct side *s)
{
	use_datagrams(s);
	return use_datagrams(open_side());
}

static DAT_RETURN ask(const struct side *s, struct side *to, DAT_TIMEOUT timeout, uint64_t data)
{
	return dat_ep_connect(s->ep, to->attr.ia_address_ptr, listen_on(to), timeout, sizeof(data),
			      &data, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
}

static uint64_t number_in(const void *data, DAT_COUNT size)
{
	uint64_t number;

	AT_LEAST(size, sizeof(number));
	memcpy(&number, data, sizeof(number));
	return number;
}

static uint64_t number_of(DAT_EVENT event)
{
	return number_in(CONNECTION(event).private_data, CONNECTION(event).private_data_size);
}

static void expect_address_of(const DAT_SOCK_ADDR6 *seen, const struct side *s)
{
	const DAT_SOCK_ADDR *own = s->attr.ia_address_ptr;

	EQ(seen->sin6_family, own->sa_family);
	if (own->sa_family == AF_INET)
		EQ(((const struct sockaddr_in *)seen)->sin_addr.s_addr,
		   ((const struct sockaddr_in *)own)->sin_addr.s_addr);
	else
		CHECK(IN6_ARE_ADDR_EQUAL(&seen->sin6_addr,
					 &((const DAT_SOCK_ADDR6 *)own)->sin6_addr));
}

CASE(endpoint_is_created_as_the_attributes_say)
{
	DAT_EP_PARAM param;
	DAT_EP_HANDLE ep;

	if (!has(s, DAT_IB_ATTR_UD)) {
		EQ(attribute(s, DAT_IB_ATTR_UD), NULL);
		s->ep_attr.service_type = (DAT_SERVICE_TYPE)DAT_IB_SERVICE_TYPE_UD;
		CHECK(dat_ep_create(s->ia, s->pz, NULL, NULL, NULL, &s->ep_attr, &ep));
		return;
	}
	OK(dat_ep_query(use_datagrams(s)->ep, DAT_EP_FIELD_ALL, &param));
	EQ(param.ep_attr.service_type, DAT_IB_SERVICE_TYPE_UD);
	EQ_NAMED(param.ep_state, DAT_EP_STATE_UNCONNECTED, state_name);
}

CASE(gives_each_end_the_others_address)
{
	struct side *peer = datagram_peer(s);
	struct resolution got = resolve_sides(s, peer), back = resolve_sides(peer, s);

	expect_address_of(&got.active.remote_ah.ia_addr, peer);
	expect_address_of(&got.passive.remote_ah.ia_addr, s);
	BETWEEN(got.active.remote_ah.qpn, 1, 0xffffff);
	CHECK(got.active.remote_ah.qpn != got.passive.remote_ah.qpn);
	EQ(back.passive.remote_ah.qpn, got.active.remote_ah.qpn);
	EQ(back.active.remote_ah.qpn, got.passive.remote_ah.qpn);
	expect_delivery(s, got.active.remote_ah, peer);
	expect_delivery(peer, got.passive.remote_ah, s);
	expect_delivery(peer, back.active.remote_ah, s);
}

/* Each answer is its request's number plus 100. The data is checked after all have arrived. */
CASE(many_at_once_each_with_its_own_private_data)
{
	enum {
		MANY = 8
	};
	struct side *peer = datagram_peer(s);
	DAT_EVENT active[MANY], passive[MANY];
	unsigned int answers = 0, requests = 0;

	for (uint64_t i = 0; i < MANY; i++)
		OK(ask(s, peer, max_wait, i));
	for (size_t i = 0; i < MANY; i++) {
		DAT_CR_HANDLE cr = expect_datagram_request(peer);
		DAT_CR_PARAM param;
		uint64_t answer;

		OK(dat_cr_query(cr, DAT_CR_FIELD_ALL, &param));
		answer = number_in(param.private_data, param.private_data_size) + 100;
		OK(dat_cr_accept(cr, peer->ep, sizeof(answer), &answer));
	}
	for (size_t i = 0; i < MANY; i++) {
		active[i] = expect_resolved(s, DAT_IB_UD_REMOTE_AH);
		passive[i] = expect_resolved(peer, DAT_IB_UD_PASSIVE_REMOTE_AH);
	}
	for (size_t i = 0; i < MANY; i++) {
		BETWEEN(number_of(active[i]), 100, 100 + MANY - 1);
		BETWEEN(number_of(passive[i]), 0, MANY - 1);
		answers |= 1U << (number_of(active[i]) - 100);
		requests |= 1U << number_of(passive[i]);
	}
	EQ(answers, (1U << MANY) - 1);
	EQ(requests, (1U << MANY) - 1);
}

CASE(largest_private_data)
{
	struct side *peer = datagram_peer(s);
	DAT_COUNT size = s->provider.max_private_data_size;
	uint8_t *data = new_memory(size + 1);

	fill(data, size, 1);
	FAILS(dat_ep_connect(s->ep, peer->attr.ia_address_ptr, listen_on(peer), max_wait, size + 1,
			     data, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG),
	      DAT_INVALID_PARAMETER);
	OK(dat_ep_connect(s->ep, peer->attr.ia_address_ptr, listen_on(peer), max_wait, size, data,
			  DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
	fill(data, size, 2);
	OK(dat_cr_accept(expect_datagram_request(peer), peer->ep, size, data));
	expect_filled(CONNECTION(expect_resolved(s, DAT_IB_UD_REMOTE_AH)).private_data, size, 2);
	expect_filled(CONNECTION(expect_resolved(peer, DAT_IB_UD_PASSIVE_REMOTE_AH)).private_data,
		      size, 1);
}

PAIR(both_ends_connect_and_accept_at_once)
{
	struct contact peer = exchange_contact(s, listen_on(use_datagrams(s)));
	int active = 0;

	for (int i = 0; i < 4; i++)
		OK(connect_to(s->ep, peer, 0, NULL));
	for (int i = 0; i < 4; i++)
		OK(dat_cr_accept(expect_datagram_request(s), s->ep, 0, NULL));
	for (int i = 0; i < 8; i++) {
		DAT_EVENT event = expect_event(s->conn_evd, DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED);

		active += extension_data(event).type == DAT_IB_UD_REMOTE_AH;
	}
	EQ(active, 4);
	barrier(s);
	expect_empty(s->conn_evd);
}

CASE(rejection_spares_the_endpoint)
{
	struct side *peer = datagram_peer(s);
	DAT_IB_ADDR_HANDLE to = resolve_sides(s, peer).active.remote_ah;
	uint64_t reason = 7;
	DAT_EVENT event;

	OK(ask(s, peer, max_wait, 1));
	OK(dat_cr_reject(expect_datagram_request(peer), sizeof(reason), &reason));
	event = expect_connection(s->conn_evd, DAT_IB_UD_CONNECTION_REJECT_EVENT, s->ep);
	EQ(extension_data(event).type, DAT_IB_UD_CONNECT_REJECT);
	EQ(number_of(event), reason);
	expect_delivery(s, to, peer);
}

static void expect_error_and_recovery(struct side *s)
{
	DAT_EVENT event = expect_connection(s->conn_evd, DAT_IB_UD_CONNECTION_ERROR_EVENT, s->ep);
	struct side *peer = use_datagrams(open_side());

	EQ(extension_data(event).type, DAT_IB_UD_CONNECT_ERROR);
	expect_delivery(s, resolve_sides(s, peer).active.remote_ah, peer);
}

CASE(no_listener_is_an_error_event)
{
	OK(start_connect(use_datagrams(s)->ep, s, unused_qual(s)));
	expect_error_and_recovery(s);
}

CASE(no_answer_is_an_error_event)
{
	OK(ask(s, datagram_peer(s), MOMENT, 1));
	expect_error_and_recovery(s);
}

CASE(service_types_do_not_mix)
{
	struct side *peer = open_side();
	DAT_EP_HANDLE reliable = new_ep(s), their_reliable = new_ep(peer);
	DAT_CR_HANDLE cr;

	use_datagrams(s);
	use_datagrams(peer);
	cr = request_from(reliable, peer);
	FAILS(dat_cr_accept(cr, peer->ep, 0, NULL), DAT_INVALID_PARAMETER);
	OK(dat_cr_reject(cr, 0, NULL));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_PEER_REJECTED, reliable);
	OK(ask(s, peer, max_wait, 1));
	cr = expect_datagram_request(peer);
	FAILS(dat_cr_accept(cr, their_reliable, 0, NULL), DAT_INVALID_PARAMETER);
	OK(dat_cr_accept(cr, peer->ep, 0, NULL));
	expect_resolved(s, DAT_IB_UD_REMOTE_AH);
}

CASE(disconnect_does_nothing)
{
	struct side *peer = datagram_peer(s);
	struct resolution got = resolve_sides(s, peer);

	OK(dat_ep_disconnect(s->ep, DAT_CLOSE_GRACEFUL_FLAG));
	OK(dat_ep_disconnect(peer->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_stays_empty(s->conn_evd);
	expect_empty(peer->conn_evd);
	expect_delivery(s, got.active.remote_ah, peer);
	expect_delivery(peer, got.passive.remote_ah, s);
}

CASE(freeing_one_handle_spares_the_others)
{
	struct side *peer = datagram_peer(s);
	struct resolution kept = resolve_sides(s, peer), spare = resolve_sides(s, peer);

	OK(dat_ib_ud_ah_free(s->ep, &spare.active.remote_ah));
	OK(dat_ib_ud_cm_free(s->ep, spare.active.context));
	OK(dat_ib_ud_cm_free(peer->ep, spare.passive.context));
	OK(dat_ib_ud_ah_free(peer->ep, &spare.passive.remote_ah));
	OK(dat_ib_ud_cm_free(s->ep, kept.active.context));
	expect_delivery(s, kept.active.remote_ah, peer);
	expect_delivery(peer, kept.passive.remote_ah, s);
}

CASE(freed_handles_are_refused)
{
	struct side *peer = datagram_peer(s);
	DAT_IB_EXTENSION_EVENT_DATA got = resolve_sides(s, peer).active;

	FAILS(dat_ib_ud_ah_free(s->pz, &got.remote_ah), DAT_INVALID_HANDLE);
	FAILS(dat_ib_ud_cm_free(s->pz, got.context), DAT_INVALID_HANDLE);
	FAILS(dat_ib_ud_ah_free(s->ep, NULL), DAT_INVALID_PARAMETER);
	FAILS(dat_ib_ud_cm_free(s->ep, cookie(0)), DAT_INVALID_PARAMETER);
	FAILS(dat_ib_ud_ah_free(new_ep(s), &got.remote_ah), DAT_INVALID_PARAMETER);
	OK(dat_ib_ud_ah_free(s->ep, &got.remote_ah));
	FAILS(dat_ib_ud_ah_free(s->ep, &got.remote_ah), DAT_INVALID_PARAMETER);
	FAILS(post_datagram(s, whole(new_buf(s, 8)), got.remote_ah, 1), DAT_INVALID_PARAMETER);
	OK(dat_ib_ud_cm_free(s->ep, got.context));
	FAILS(dat_ib_ud_cm_free(s->ep, got.context), DAT_INVALID_PARAMETER);
}

CASE(endpoint_takes_its_handles_and_attempts_with_it)
{
	struct side *peer = datagram_peer(s);
	DAT_CR_HANDLE cr;

	resolve_sides(s, peer);
	OK(ask(s, peer, max_wait, 1));
	cr = expect_datagram_request(peer);
	OK(dat_ep_free(s->ep));
	OK(dat_cr_reject(cr, 0, NULL));
	expect_stays_empty(s->conn_evd);
	OK(dat_pz_free(s->pz));
	OK(dat_evd_free(s->cr_evd));
	OK(dat_evd_free(s->conn_evd));
	OK(dat_evd_free(s->recv_evd));
	OK(dat_evd_free(s->request_evd));
	OK(dat_ia_close(s->ia, DAT_CLOSE_GRACEFUL_FLAG));
	s->ia = NULL;
}
