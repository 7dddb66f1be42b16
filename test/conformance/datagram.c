/* SPDX-License-Identifier: BSD-2-Clause */
/* Fixtures for endpoints that carry unreliable datagrams. */
#define FIXTURE_SOURCE
#include <stdlib.h>

#include "test/conformance/datagram.h"

size_t datagram_limit(const struct side *s)
{
	const char *mtu = attribute(s, "DAT_IB_TRANSPORT_MTU");

	if (!mtu)
		fail("DAT_IB_TRANSPORT_MTU is not reported");
	return strtoul(mtu, NULL, 10);
}

struct side *use_datagrams(struct side *s)
{
	need(s, DAT_IB_ATTR_UD);
	s->ep_attr.service_type = (DAT_SERVICE_TYPE)DAT_IB_SERVICE_TYPE_UD;
	s->ep_attr.max_message_size = datagram_limit(s);
	renew_ep(s);
	return s;
}

DAT_CR_HANDLE expect_datagram_request(const struct side *s)
{
	DAT_EVENT event = expect_event(s->cr_evd, DAT_IB_UD_CONNECTION_REQUEST_EVENT);

	EQ(extension_data(event).type, DAT_IB_UD_CONNECT_REQUEST);
	return ARRIVAL(event).cr_handle;
}

DAT_EVENT expect_resolved(const struct side *s, DAT_IB_EXT_TYPE type)
{
	DAT_EVENT event =
		expect_connection(s->conn_evd, DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED, s->ep);

	EQ(extension_data(event).type, type);
	EQ(extension_data(event).status, DAT_OP_SUCCESS);
	CHECK(extension_data(event).remote_ah.ah);
	return event;
}

struct resolution resolve_sides(struct side *active, struct side *passive)
{
	struct resolution got;

	OK(start_connect(active->ep, passive, listen_on(passive)));
	OK(dat_cr_accept(expect_datagram_request(passive), passive->ep, 0, NULL));
	got.active = extension_data(expect_resolved(active, DAT_IB_UD_REMOTE_AH));
	got.passive = extension_data(expect_resolved(passive, DAT_IB_UD_PASSIVE_REMOTE_AH));
	return got;
}

DAT_IB_ADDR_HANDLE resolve_pair(struct side *s)
{
	struct contact peer = exchange_contact(s, s->active ? 0 : listen_on(s));
	DAT_EVENT event;

	if (s->active)
		OK(connect_to(s->ep, peer, 0, NULL));
	else
		OK(dat_cr_accept(expect_datagram_request(s), s->ep, 0, NULL));
	event = expect_resolved(s, s->active ? DAT_IB_UD_REMOTE_AH : DAT_IB_UD_PASSIVE_REMOTE_AH);
	barrier(s);
	return extension_data(event).remote_ah;
}

DAT_RETURN post_datagram(const struct side *s, DAT_LMR_TRIPLET from, DAT_IB_ADDR_HANDLE to,
			 uint64_t id)
{
	return dat_ib_post_send_ud(s->ep, 1, &from, &to, cookie(id), DAT_COMPLETION_DEFAULT_FLAG);
}

void expect_delivery(const struct side *a, DAT_IB_ADDR_HANDLE to, const struct side *b)
{
	const uint64_t id = UINT32_MAX;
	struct buf from = filled_buf(a, 100, id), into = new_buf(b, GRH + 100);

	OK(post_recv(b->ep, whole(into), id));
	OK(post_datagram(a, whole(from), to, id));
	expect_done(b->recv_evd, id, into.size);
	expect_done(a->request_evd, id, from.size);
	expect_filled(into.bytes + GRH, from.size, id);
	OK(dat_lmr_free(from.lmr));
	OK(dat_lmr_free(into.lmr));
}
