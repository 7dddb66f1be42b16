/* SPDX-License-Identifier: BSD-2-Clause */
/* Which addresses an adapter has, listens on and reaches. */
#include <arpa/inet.h>
#include <sys/syscall.h>

#include "test/shm/support.h"

static const char *address_of(const struct side *s)
{
	EQ(s->attr.ia_address_ptr->sa_family, AF_INET);
	return inet_ntoa(((const struct sockaddr_in *)s->attr.ia_address_ptr)->sin_addr);
}

static void expect_reached(struct side *s, const char *address, struct side *listener)
{
	struct contact to = { .qual = listen_on(listener) };
	const struct sockaddr_in in = { .sin_family = AF_INET, .sin_addr = { inet_addr(address) } };

	trying("%s", address);
	memcpy(&to.address, &in, sizeof(in));
	renew_ep(s);
	OK(connect_to(s->ep, to, 0, NULL));
	OK(dat_cr_reject(expect_request(listener->cr_evd), 0, NULL));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_PEER_REJECTED, s->ep);
}

CASE(given_one_it_listens_only_there)
{
	struct side *second = open_named(s, "second");

	EQ_TEXT(address_of(second), "127.0.0.2");
	connect_briefly(s, "127.0.0.3", listen_on(second));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_NON_PEER_REJECTED, s->ep);
	expect_empty(second->cr_evd);
	expect_reached(s, "127.0.0.2", second);
}

CASE(two_addresses_share_a_qualifier)
{
	struct side *second = open_named(s, "second");

	second->qual = listen_on(s);
	OK(dat_psp_create(second->ia, second->qual, second->cr_evd, DAT_PSP_CONSUMER_FLAG,
			  &second->psp));
	expect_reached(s, "127.0.0.2", second);
	expect_reached(second, "127.0.0.1", s);
}

CASE(given_none_it_listens_on_all)
{
	struct side *everywhere = open_named(s, "everywhere");
	DAT_PSP_HANDLE psp;

	EQ_TEXT(address_of(everywhere), "127.0.0.1");
	expect_reached(s, "127.0.0.1", everywhere);
	expect_reached(s, "127.0.0.3", everywhere);
	FAILS(dat_psp_create(s->ia, everywhere->qual, s->cr_evd, DAT_PSP_CONSUMER_FLAG, &psp),
	      DAT_CONN_QUAL_IN_USE);
}

/* Loopback is down in a new namespace, and no name server can be asked. */
CASE(bad_one_is_named)
{
	leave_network();
	FAILS(try_open("bad-address"), DAT_INVALID_ADDRESS);
	expect_logged("'127.0..1' is not an interface, an address or a known host");
	FAILS(try_open("interface"), DAT_INVALID_ADDRESS);
	expect_logged("interface 'lo' has no address");
}

static unsigned int local_sockets, network_sockets;

static void see_socket(const struct seccomp_data *call)
{
	if (call->nr != SYS_socket)
		return;
	if (call->args[0] == AF_UNIX || call->args[0] == AF_NETLINK)
		local_sockets++;
	else
		network_sockets++;
}

static void connect_to_foreign(struct side *s)
{
	connect_briefly(s, "192.0.2.1", 1);
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_UNREACHABLE, s->ep);
}

CASE(foreign_one_is_unreachable)
{
	leave_network();
	watch_calls(connect_to_foreign, open_side(), see_socket);
	AT_LEAST(local_sockets, 1);
	EQ(network_sockets, 0);
}
