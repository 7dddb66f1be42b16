/* SPDX-License-Identifier: BSD-2-Clause */
/* Fixtures that keep the two ends of a PAIR in step and connect them. */
#define FIXTURE_SOURCE
#include <sys/socket.h>

#include "test/conformance/fixture.h"

void exchange(const struct side *s, const void *mine, void *theirs, size_t size)
{
	if (send(s->link, mine, size, MSG_NOSIGNAL) != (ssize_t)size ||
	    recv(s->link, theirs, size, MSG_WAITALL) != (ssize_t)size)
		fail("the other side finished without meeting this one");
}

void meet(const struct side *s)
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

void join_ep(struct side *s, DAT_EP_HANDLE ep)
{
	const DAT_SOCK_ADDR *own = s->attr.ia_address_ptr;
	struct {
		struct sockaddr_in6 address;
		DAT_CONN_QUAL qual;
	} mine = { .qual = s->active ? 0 : listen_on(s) }, theirs;

	memcpy(&mine.address, own,
	       own->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(mine.address));
	exchange(s, &mine, &theirs, sizeof(mine));
	if (s->active)
		OK(dat_ep_connect(ep, (DAT_IA_ADDRESS_PTR)&theirs.address, theirs.qual, patience, 0,
				  NULL, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
	else
		OK(dat_cr_accept(expect_request(s->cr_evd), ep, 0, NULL));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, ep);
	meet(s);
}

void join(struct side *s)
{
	join_ep(s, s->ep);
}

void join_both_ways(struct side *s)
{
	struct buf greeting;

	if (has(s, DAT_ATTR_PASSIVE_SENDS_FIRST)) {
		join(s);
		return;
	}
	greeting = new_buf(s, 1);
	if (!s->active)
		OK(post_recv(s->ep, whole(greeting), 0));
	join(s);
	if (s->active)
		OK(post_send(s->ep, whole(greeting), 0));
	expect_done(s->active ? s->request_evd : s->recv_evd, 0, greeting.size);
	meet(s);
}
