/* SPDX-License-Identifier: BSD-2-Clause */
/* Common service points and common connects, which put the port inside a socket address. */
#include "test/conformance/fixture.h"

union address {
	DAT_SOCK_ADDR any;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
};

static union address copy_address(const DAT_SOCK_ADDR *from)
{
	union address address = { .in6 = { 0 } };

	memcpy(&address, from,
	       from->sa_family == AF_INET ? sizeof(address.in) : sizeof(address.in6));
	return address;
}

static union address with_port(union address address, DAT_CONN_QUAL port)
{
	if (address.any.sa_family == AF_INET)
		address.in.sin_port = htons(port);
	else
		address.in6.sin6_port = htons(port);
	return address;
}

static DAT_CONN_QUAL port_of(union address address)
{
	return ntohs(address.any.sa_family == AF_INET ? address.in.sin_port :
							address.in6.sin6_port);
}

static union address own_address(const struct side *s)
{
	return with_port(copy_address(s->attr.ia_address_ptr), unused_qual(s));
}

/* Only an adapter on loopback can be expected to listen on the loopback address of each family. */
static union address loopback(const struct side *s, int family)
{
	union address own = own_address(s), address = { .in6.sin6_family = family };

	if (own.any.sa_family == AF_INET ? own.in.sin_addr.s_addr != htonl(INADDR_LOOPBACK) :
					   !IN6_IS_ADDR_LOOPBACK(&own.in6.sin6_addr))
		skip("the adapter's address is not loopback");
	if (family == AF_INET)
		address.in.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	else
		address.in6.sin6_addr = in6addr_loopback;
	return with_port(address, port_of(own));
}

static void expect_host(const DAT_SOCK_ADDR *seen, union address expected)
{
	union address copy = copy_address(seen);

	EQ(copy.any.sa_family, expected.any.sa_family);
	if (copy.any.sa_family == AF_INET)
		EQ(copy.in.sin_addr.s_addr, expected.in.sin_addr.s_addr);
	else
		CHECK(IN6_ARE_ADDR_EQUAL(&copy.in6.sin6_addr, &expected.in6.sin6_addr));
}

static DAT_COMM comm_for(union address address)
{
	return (DAT_COMM){ address.any.sa_family, SOCK_STREAM, IPPROTO_TCP };
}

static DAT_RETURN try_serve(const struct side *s, union address address, DAT_CSP_HANDLE *csp)
{
	DAT_COMM comm = comm_for(address);

	return dat_csp_create(s->ia, &comm, &address.any, s->cr_evd, csp);
}

static DAT_RETURN set_comm(DAT_EP_HANDLE ep, DAT_COMM comm)
{
	return dat_ep_modify(ep, DAT_EP_FIELD_COMM, &(DAT_EP_PARAM){ .comm = comm });
}

static void call(DAT_EP_HANDLE ep, union address address, DAT_COUNT size, void *data)
{
	OK(set_comm(ep, comm_for(address)));
	OK(dat_ep_common_connect(ep, &address.any, max_wait, size, data));
}

static void answer(struct side *s, struct side *caller)
{
	OK(dat_cr_accept(expect_request(s->cr_evd), s->ep, 0, NULL));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, s->ep);
	expect_connection(caller->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, caller->ep);
	expect_working(caller, s);
}

CASE(create_query_free)
{
	union address address = own_address(s);
	DAT_COMM comm = comm_for(address);
	DAT_HANDLE_TYPE type;
	DAT_CSP_HANDLE csp;
	DAT_CSP_PARAM param;

	OK(try_serve(s, address, &csp));
	OK(dat_get_handle_type(csp, &type));
	EQ(type, DAT_HANDLE_TYPE_CSP);
	OK(dat_csp_query(csp, DAT_CSP_FIELD_ALL, &param));
	EQ(param.ia_handle, s->ia);
	EQ(param.evd_handle, s->cr_evd);
	expect_same(param.comm, &comm, sizeof(comm));
	expect_host(param.address_ptr, address);
	EQ(port_of(copy_address(param.address_ptr)), port_of(address));
	FAILS_WITH(dat_csp_query(csp, DAT_CSP_FIELD_ALL, NULL), DAT_INVALID_PARAMETER,
		   DAT_INVALID_ARG3);
	FAILS_WITH(dat_evd_free(s->cr_evd), DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_IN_USE);
	FAILS_WITH(dat_psp_free(csp), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_PSP);
	OK(dat_csp_free(csp));
	FAILS_WITH(dat_csp_free(csp), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_CSP);
	FAILS_WITH(dat_csp_query(csp, DAT_CSP_FIELD_ALL, &param), DAT_INVALID_HANDLE,
		   DAT_INVALID_HANDLE_CSP);
	OK(dat_evd_free(s->cr_evd));
}

CASE(create_refuses_bad_arguments)
{
	union address address = own_address(s), strange = { .any.sa_family = AF_UNIX };
	DAT_COMM comm = comm_for(address), datagrams = { comm.domain, SOCK_DGRAM, IPPROTO_UDP };
	DAT_COMM other = { comm.domain == AF_INET ? AF_INET6 : AF_INET, SOCK_STREAM, 0 };
	DAT_CSP_HANDLE csp;

	FAILS_WITH(dat_csp_create(s->pz, &comm, &address.any, s->cr_evd, &csp), DAT_INVALID_HANDLE,
		   DAT_INVALID_HANDLE_IA);
	FAILS_WITH(dat_csp_create(s->ia, &comm, &address.any, s->conn_evd, &csp),
		   DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_EVD_CR);
	FAILS(dat_csp_create(s->ia, NULL, &address.any, s->cr_evd, &csp), DAT_INVALID_PARAMETER);
	FAILS(dat_csp_create(s->ia, &comm, NULL, s->cr_evd, &csp), DAT_INVALID_PARAMETER);
	FAILS_WITH(try_serve(s, address, NULL), DAT_INVALID_PARAMETER, DAT_INVALID_ARG5);
	FAILS(dat_csp_create(s->ia, &datagrams, &address.any, s->cr_evd, &csp),
	      DAT_COMM_NOT_SUPPORTED);
	FAILS(dat_csp_create(s->ia, &other, &address.any, s->cr_evd, &csp), DAT_INVALID_ADDRESS);
	FAILS(dat_csp_create(s->ia, &comm, &strange.any, s->cr_evd, &csp), DAT_INVALID_ADDRESS);
	OK(try_serve(s, address, &csp));
}

CASE(port_is_taken_until_freed)
{
	union address address = own_address(s);
	struct side *other = open_side();
	DAT_HANDLE csp, psp;

	OK(try_serve(s, address, &csp));
	FAILS(try_serve(other, address, &psp), DAT_CONN_QUAL_IN_USE);
	FAILS(dat_psp_create(s->ia, port_of(address), s->cr_evd, DAT_PSP_CONSUMER_FLAG, &psp),
	      DAT_CONN_QUAL_IN_USE);
	OK(dat_csp_free(csp));
	OK(try_serve(other, address, &csp));
	FAILS(try_serve(s, with_port(address, listen_on(s)), &csp), DAT_CONN_QUAL_IN_USE);
}

static void serve_one(struct side *s, union address address, DAT_CSP_HANDLE csp)
{
	DAT_EVENT event = expect_event(s->cr_evd, DAT_CONNECTION_REQUEST_EVENT);
	DAT_CR_PARAM request;
	char reply[] = "pong";

	EQ(ARRIVAL(event).sp_handle.csp_handle, csp);
	EQ(ARRIVAL(event).conn_qual, port_of(address));
	expect_host(ARRIVAL(event).local_ia_address_ptr, address);
	OK(dat_cr_query(ARRIVAL(event).cr_handle, DAT_CR_FIELD_ALL, &request));
	EQ(request.remote_ia_address_ptr->sa_family, address.any.sa_family);
	expect_same(request.private_data, "ping", sizeof("ping"));
	OK(dat_cr_accept(ARRIVAL(event).cr_handle, s->ep, sizeof(reply), reply));
}

static void connect_over(struct side *s, union address mine)
{
	char handshake[] = "ping";
	DAT_CSP_HANDLE csp = NULL;
	union address theirs;
	DAT_EP_PARAM param;
	DAT_EVENT event;

	if (!s->active)
		OK(try_serve(s, mine, &csp));
	exchange(s, &mine, &theirs, sizeof(mine));
	if (s->active)
		call(s->ep, theirs, sizeof(handshake), handshake);
	else
		serve_one(s, mine, csp);
	event = expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, s->ep);
	OK(dat_ep_query(s->ep, DAT_EP_FIELD_ALL, &param));
	EQ(param.local_ia_address_ptr->sa_family, mine.any.sa_family);
	if (s->active) {
		expect_same(CONNECTION(event).private_data, "pong", sizeof("pong"));
		expect_host(param.remote_ia_address_ptr, theirs);
		EQ(param.remote_port_qual, port_of(theirs));
		EQ(param.comm.domain, theirs.any.sa_family);
	} else {
		EQ(param.local_port_qual, port_of(mine));
		OK(dat_csp_free(csp));
	}
	sync_by_send(s);
}

PAIR(on_the_adapters_address)
{
	connect_over(s, own_address(s));
}

PAIR(on_ipv4_loopback)
{
	connect_over(s, loopback(s, AF_INET));
}

PAIR(on_ipv6_loopback)
{
	connect_over(s, loopback(s, AF_INET6));
}

CASE(families_share_a_port_number)
{
	union address v4 = loopback(s, AF_INET);
	union address address[] = { v4, with_port(loopback(s, AF_INET6), port_of(v4)) };
	DAT_CSP_HANDLE csp[COUNT(address)];

	for (size_t i = 0; i < COUNT(csp); i++)
		OK(try_serve(s, address[i], &csp[i]));
	for (size_t i = 0; i < COUNT(csp); i++) {
		call(new_ep(s), address[i], 0, NULL);
		EQ(ARRIVAL(expect_event(s->cr_evd, DAT_CONNECTION_REQUEST_EVENT))
			   .sp_handle.csp_handle,
		   csp[i]);
	}
}

CASE(port_zero_lets_the_provider_choose)
{
	struct side *caller = open_side();
	DAT_CSP_HANDLE csp;
	DAT_CSP_PARAM param;

	OK(try_serve(s, with_port(own_address(s), 0), &csp));
	OK(dat_csp_query(csp, DAT_CSP_FIELD_ALL, &param));
	CHECK(port_of(copy_address(param.address_ptr)));
	call(caller->ep, copy_address(param.address_ptr), 0, NULL);
	answer(s, caller);
}

CASE(port_and_qualifier_are_interchangeable)
{
	struct side *caller = open_side();
	union address address = own_address(s);
	DAT_CSP_HANDLE csp;

	OK(try_serve(s, address, &csp));
	OK(start_connect(caller->ep, s, port_of(address)));
	answer(s, caller);
	s->ep = new_ep(s);
	caller->ep = new_ep(caller);
	call(caller->ep, with_port(address, listen_on(s)), 0, NULL);
	answer(s, caller);
}

CASE(common_connection_can_be_duplicated)
{
	struct side *caller = open_side();
	DAT_EP_HANDLE first = caller->ep;
	union address address = own_address(s);
	DAT_CSP_HANDLE csp;

	OK(try_serve(s, address, &csp));
	call(first, address, 0, NULL);
	answer(s, caller);
	s->ep = new_ep(s);
	caller->ep = new_ep(caller);
	OK(dat_ep_dup_connect(caller->ep, first, max_wait, 0, NULL, DAT_QOS_BEST_EFFORT));
	answer(s, caller);
}

CASE(rejected_and_then_unanswered)
{
	union address address = own_address(s);
	DAT_CSP_HANDLE csp;

	OK(try_serve(s, address, &csp));
	call(s->ep, address, 0, NULL);
	OK(dat_cr_reject(expect_request(s->cr_evd), 0, NULL));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_PEER_REJECTED, s->ep);
	OK(dat_ep_reset(s->ep));
	OK(dat_csp_free(csp));
	call(s->ep, address, 0, NULL);
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_NON_PEER_REJECTED, s->ep);
}

CASE(connect_refuses_bad_arguments)
{
	DAT_COUNT too_much = s->provider.max_private_data_size + 1;
	union address address = own_address(s);
	DAT_COMM comm = comm_for(address);
	DAT_CSP_HANDLE csp;

	OK(try_serve(s, address, &csp));
	FAILS(set_comm(s->ep, (DAT_COMM){ AF_UNIX, SOCK_STREAM, 0 }), DAT_COMM_NOT_SUPPORTED);
	OK(set_comm(s->ep,
		    (DAT_COMM){ comm.domain == AF_INET ? AF_INET6 : AF_INET, SOCK_STREAM, 0 }));
	FAILS(dat_ep_common_connect(s->ep, &address.any, max_wait, 0, NULL), DAT_INVALID_ADDRESS);
	OK(set_comm(s->ep, comm));
	FAILS_WITH(dat_ep_common_connect(s->pz, &address.any, max_wait, 0, NULL),
		   DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_EP);
	FAILS(dat_ep_common_connect(s->ep, NULL, max_wait, 0, NULL), DAT_INVALID_ADDRESS);
	FAILS(dat_ep_common_connect(s->ep, &address.any, 0, 0, NULL), DAT_INVALID_PARAMETER);
	FAILS(dat_ep_common_connect(s->ep, &address.any, max_wait, too_much, new_memory(too_much)),
	      DAT_INVALID_PARAMETER);
	OK(dat_ep_common_connect(s->ep, &address.any, max_wait, 0, NULL));
	FAILS_WITH(dat_ep_common_connect(s->ep, &address.any, max_wait, 0, NULL), DAT_INVALID_STATE,
		   DAT_INVALID_STATE_EP_ACTCONNPENDING);
}
