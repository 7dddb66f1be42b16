/* SPDX-License-Identifier: BSD-2-Clause */
/* Programs written for hardware assume that private data is neither padded nor echoed. */
#include "test/conformance/fixture.h"

static void expect_data(DAT_COUNT seen, const void *data, DAT_COUNT size, uint64_t seed)
{
	EQ(seen, size);
	if (size)
		expect_filled(data, size, seed);
}

static void ask(struct side *s, DAT_COUNT question, DAT_COUNT answer, bool accept)
{
	struct contact peer = exchange_contact(s, listen_on(s));
	uint8_t *data = new_memory(s->provider.max_private_data_size);
	DAT_CR_PARAM request;
	DAT_CR_HANDLE cr;
	DAT_EVENT event;

	trying("%d bytes, answered with %d", question, answer);
	fill(data, s->provider.max_private_data_size, s->active);
	s->ep = new_ep(s);
	if (s->active) {
		OK(connect_to(s->ep, peer, question, data));
		event = expect_event(s->conn_evd, accept ? DAT_CONNECTION_EVENT_ESTABLISHED :
							   DAT_CONNECTION_EVENT_PEER_REJECTED);
		expect_data(CONNECTION(event).private_data_size, CONNECTION(event).private_data,
			    answer, false);
		return;
	}
	cr = expect_request(s->cr_evd);
	OK(dat_cr_query(cr, DAT_CR_FIELD_ALL, &request));
	expect_data(request.private_data_size, request.private_data, question, true);
	OK(accept ? dat_cr_accept(cr, s->ep, answer, data) : dat_cr_reject(cr, answer, data));
	if (accept) {
		event = expect_event(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
		EQ(CONNECTION(event).private_data_size, 0);
	}
}

static void ask_every_way(struct side *s, bool accept)
{
	const DAT_COUNT most = s->provider.max_private_data_size;
	const DAT_COUNT size[][2] = { { most, most }, { most, 0 }, { 0, most },	   { 0, 0 },
				      { 1, 3 },	      { 13, 1 },   { most - 1, 4 } };

	need(s, DAT_ATTR_PRIVATE_DATA_EXACT);
	for (size_t i = 0; i < COUNT(size); i++)
		ask(s, size[i][0], size[i][1], accept);
}

PAIR(exact_when_accepted)
{
	ask_every_way(s, true);
}

PAIR(exact_when_rejected)
{
	ask_every_way(s, false);
}
