/* SPDX-License-Identifier: BSD-2-Clause */
/* Fixtures that keep the two ends of a PAIR in step and connect them. */
#define FIXTURE_SOURCE
#include <sys/socket.h>

#include "test/conformance/fixture.h"

void exchange(const struct side *s, const void *mine, void *theirs, size_t size)
{
	tsan_synchronize(s->ep);
	if (send(s->link, mine, size, MSG_NOSIGNAL) != (ssize_t)size ||
	    recv(s->link, theirs, size, MSG_WAITALL) != (ssize_t)size)
		fail("the other side finished without reaching this barrier");
	tsan_synchronize(s->ep);
}

void barrier(const struct side *s)
{
	char byte = 0;

	exchange(s, &byte, &byte, sizeof(byte));
}

struct buf exchange_buf(const struct side *s, struct buf mine)
{
	struct buf theirs;

	exchange(s, &mine, &theirs, sizeof(mine));
	return theirs;
}

struct contact exchange_contact(const struct side *s, DAT_CONN_QUAL mine)
{
	const DAT_SOCK_ADDR *address = s->attr.ia_address_ptr;
	struct contact own = { .qual = mine }, theirs;

	memcpy(&own.address, address,
	       address->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(own.address));
	exchange(s, &own, &theirs, sizeof(own));
	return theirs;
}

DAT_RETURN connect_to(DAT_EP_HANDLE ep, struct contact to, DAT_COUNT size, void *private_data)
{
	return dat_ep_connect(ep, (DAT_IA_ADDRESS_PTR)&to.address, to.qual, max_wait, size,
			      private_data, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
}

void join_ep(struct side *s, DAT_EP_HANDLE ep)
{
	struct contact peer = exchange_contact(s, s->active ? 0 : listen_on(s));

	if (s->active)
		OK(connect_to(ep, peer, 0, NULL));
	else
		OK(dat_cr_accept(expect_request(s->cr_evd), ep, 0, NULL));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, ep);
	barrier(s);
}

void join(struct side *s)
{
	join_ep(s, s->ep);
}

void join_both_ways(struct side *s)
{
	join(s);
	if (!has(s, DAT_ATTR_PASSIVE_SENDS_FIRST))
		sync_by_send(s);
}

void sync_by_send(const struct side *s)
{
	const uint64_t id = UINT32_MAX;

	if (!s->active)
		OK(dat_ep_post_recv(s->ep, 0, NULL, cookie(id), DAT_COMPLETION_DEFAULT_FLAG));
	barrier(s);
	if (s->active)
		OK(dat_ep_post_send(s->ep, 0, NULL, cookie(id), DAT_COMPLETION_DEFAULT_FLAG));
	expect_done(s->active ? s->request_evd : s->recv_evd, id, 0);
	barrier(s);
}
