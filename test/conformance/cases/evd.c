/* SPDX-License-Identifier: BSD-2-Clause */
/* Event dispatchers: making them, filling them and taking events out. */
#include "test/conformance/fixture.h"

static char token[64];

static DAT_EVD_HANDLE holding(const struct side *s, int events)
{
	DAT_EVD_HANDLE evd = new_evd(s, 8, DAT_EVD_SOFTWARE_FLAG);

	for (int i = 0; i < events; i++)
		OK(post_software(evd, token + i));
	return evd;
}

CASE(create_and_query)
{
	DAT_EVD_HANDLE evd = new_evd(s, 10, DAT_EVD_DTO_FLAG);
	DAT_EVD_PARAM param;

	OK(dat_evd_query(evd, DAT_EVD_FIELD_ALL, &param));
	EQ(param.ia_handle, s->ia);
	AT_LEAST(param.evd_qlen, 10);
	EQ(param.evd_flags, DAT_EVD_DTO_FLAG);
	EQ(param.cno_handle, NULL);
	EQ(param.evd_state & 0xf, DAT_EVD_STATE_ENABLED | DAT_EVD_STATE_WAITABLE);
	OK(dat_evd_free(evd));
}

CASE(refuses_bad_lengths)
{
	DAT_EVD_HANDLE evd;

	for (DAT_COUNT length = -1; length <= 0; length++) {
		FAILS_WITH(dat_evd_create(s->ia, length, NULL, DAT_EVD_DTO_FLAG, &evd),
			   DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
		FAILS_WITH(dat_evd_resize(s->recv_evd, length), DAT_INVALID_PARAMETER,
			   DAT_INVALID_ARG2);
	}
	if (s->attr.max_evd_qlen < INT32_MAX)
		FAILS_WITH(dat_evd_create(s->ia, s->attr.max_evd_qlen + 1, NULL, DAT_EVD_DTO_FLAG,
					  &evd),
			   DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_TEVD);
}

CASE(null_outputs)
{
	DAT_COUNT more;

	FAILS_WITH(dat_evd_create(s->ia, 8, NULL, DAT_EVD_DTO_FLAG, NULL), DAT_INVALID_PARAMETER,
		   DAT_INVALID_ARG5);
	FAILS_WITH(dat_evd_query(s->recv_evd, DAT_EVD_FIELD_ALL, NULL), DAT_INVALID_PARAMETER,
		   DAT_INVALID_ARG3);
	FAILS_WITH(dat_evd_dequeue(s->recv_evd, NULL), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
	FAILS_WITH(dat_evd_wait(s->recv_evd, 0, 1, NULL, &more), DAT_INVALID_PARAMETER,
		   DAT_INVALID_ARG4);
}

CASE(mixes_streams_as_reported)
{
	static const DAT_EVD_FLAGS stream[] = { DAT_EVD_SOFTWARE_FLAG, DAT_EVD_CR_FLAG,
						DAT_EVD_DTO_FLAG, DAT_EVD_CONNECTION_FLAG,
						DAT_EVD_RMR_BIND_FLAG };
	DAT_EVD_HANDLE evd;

	for (size_t i = 0; i < COUNT(stream); i++) {
		for (size_t j = 0; j < i; j++) {
			DAT_EVD_FLAGS flags = stream[i] | stream[j];

			trying("flags %#x", flags);
			if (s->provider.evd_stream_merging_supported[i][j])
				OK(dat_evd_create(s->ia, 8, NULL, flags, &evd));
			else
				FAILS_WITH(dat_evd_create(s->ia, 8, NULL, flags, &evd),
					   DAT_INVALID_PARAMETER, DAT_INVALID_ARG4);
		}
	}
}

/* Programs compare this result with ==, so it has no error class. */
CASE(empty_dequeue_is_bare)
{
	DAT_EVENT event;

	EQ(dat_evd_dequeue(s->recv_evd, &event), DAT_QUEUE_EMPTY);
}

CASE(software_events_keep_their_order)
{
	DAT_EVD_HANDLE evd = holding(s, 3);

	for (size_t i = 0; i + 3 < sizeof(token); i++) {
		DAT_EVENT event = i % 2 ? next_event(evd) : poll_event(evd);

		EQ_NAMED(event.event_number, DAT_SOFTWARE_EVENT, event_name);
		EQ(event.evd_handle, evd);
		EQ(event.event_data.software_event_data.pointer, token + i);
		OK(post_software(evd, token + i + 3));
	}
}

CASE(software_event_misuse)
{
	DAT_EVENT event = { .event_number = DAT_DTO_COMPLETION_EVENT };
	DAT_EVD_HANDLE evd = holding(s, 0);

	FAILS_WITH(post_software(s->recv_evd, token), DAT_INVALID_PARAMETER, DAT_INVALID_ARG1);
	FAILS_WITH(dat_evd_post_se(evd, &event), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
	FAILS_WITH(dat_evd_post_se(evd, NULL), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
	expect_empty(evd);
}

CASE(full_queue_refuses_software_events)
{
	DAT_EVD_HANDLE evd = holding(s, 1);

	for (DAT_COUNT i = evd_length(evd); i > 1; i--)
		OK(post_software(evd, NULL));
	FAILS(post_software(evd, NULL), DAT_QUEUE_FULL);
	expect_stays_empty(s->async_evd);
	expect_software(evd, token);
	OK(post_software(evd, NULL));
}

CASE(resize_loses_nothing)
{
	DAT_EVD_HANDLE evd = holding(s, 6);
	DAT_RETURN result;

	/* Makes the EVD's queue wrap around, if it is a ring. */
	for (int i = 0; i < 5; i++) {
		expect_software(evd, token + i);
		OK(post_software(evd, token + i + 6));
	}
	OK(dat_evd_resize(evd, sizeof(token)));
	AT_LEAST(evd_length(evd), sizeof(token));
	for (size_t i = 11; i < sizeof(token); i++)
		OK(post_software(evd, token + i));
	result = dat_evd_resize(evd, 2);
	if (result != DAT_SUCCESS)
		FAILS(result, DAT_INVALID_STATE);
	for (size_t i = 5; i < sizeof(token); i++)
		expect_software(evd, token + i);
	OK(dat_evd_resize(evd, 2));
	expect_empty(evd);
}

CASE(resize_keeps_completions)
{
	struct side *peer = connected_peer(s);
	struct buf from = new_buf(s, 8), into = new_buf(peer, 8);

	for (uint64_t i = 0; i < 8; i++) {
		OK(post_recv(peer->ep, whole(into), i));
		OK(post_send(s->ep, whole(from), i));
		expect_done(s->request_evd, i, 8);
		if (i == 4)
			OK(dat_evd_resize(peer->recv_evd, MIN(2000, s->attr.max_evd_qlen)));
	}
	for (uint64_t i = 0; i < 8; i++)
		expect_done(peer->recv_evd, i, 8);
}

CASE(held_by_what_feeds_it)
{
	DAT_EVD_HANDLE held[] = { s->recv_evd, s->request_evd, s->conn_evd, s->cr_evd };

	listen_on(s);
	for (size_t i = 0; i < COUNT(held); i++)
		FAILS_WITH(dat_evd_free(held[i]), DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_IN_USE);
	OK(dat_ep_free(s->ep));
	OK(dat_psp_free(s->psp));
	for (size_t i = 0; i < COUNT(held); i++)
		OK(dat_evd_free(held[i]));
}

CASE(free_discards_events)
{
	OK(dat_evd_free(holding(s, 3)));
	expect_empty(holding(s, 0));
}

static void expect_overflow(const struct side *s, DAT_EVD_HANDLE evd)
{
	DAT_EVENT event = expect_event(s->async_evd, DAT_ASYNC_ERROR_EVD_OVERFLOW);

	EQ(ASYNC(event).dat_handle, evd);
	EQ(ASYNC(event).reason, DAT_EVD_OVERFLOW_ERROR);
}

CASE(overflow_by_connection_events)
{
	struct side *peer = open_side();

	s->conn_evd = new_evd(s, 2, DAT_EVD_CONNECTION_FLAG);
	for (DAT_COUNT i = evd_length(s->conn_evd); i >= 0; i--) {
		expect_empty(s->async_evd);
		OK(dat_cr_reject(request_from(new_ep(s), peer), 0, NULL));
	}
	expect_overflow(s, s->conn_evd);
	expect_stays_empty(s->async_evd);
}

CASE(overflow_by_completions)
{
	struct buf buf = new_buf(s, 8);

	s->recv_evd = new_evd(s, 2, DAT_EVD_DTO_FLAG);
	s->ep_attr.max_recv_dtos = evd_length(s->recv_evd) + 1;
	renew_ep(s);
	for (DAT_COUNT i = 0; i < s->ep_attr.max_recv_dtos; i++)
		OK(post_recv(s->ep, whole(buf), i));
	connected_peer(s);
	OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_overflow(s, s->recv_evd);
}

PAIR(one_evd_orders_connection_and_completions)
{
	const DAT_EVD_FLAGS streams = DAT_EVD_DTO_FLAG | DAT_EVD_CONNECTION_FLAG;
	struct buf buf = new_buf(s, 64);
	struct contact peer;
	DAT_EVD_HANDLE evd;

	need_merged(s, streams);
	evd = s->recv_evd = s->request_evd = s->conn_evd = new_evd(s, 32, streams);
	renew_ep(s);
	peer = exchange_contact(s, listen_on(s));
	if (s->active) {
		OK(connect_to(s->ep, peer, 0, NULL));
		expect_event(evd, DAT_CONNECTION_EVENT_ESTABLISHED);
		for (uint64_t i = 0; i < 8; i++)
			OK(post_send(s->ep, whole(buf), i));
		OK(dat_ep_disconnect(s->ep, DAT_CLOSE_GRACEFUL_FLAG));
	} else {
		for (uint64_t i = 0; i < 8; i++)
			OK(post_recv(s->ep, whole(buf), i));
		OK(dat_cr_accept(expect_request(s->cr_evd), s->ep, 0, NULL));
		pause_a_moment();
		expect_event(evd, DAT_CONNECTION_EVENT_ESTABLISHED);
	}
	for (uint64_t i = 0; i < 8; i++)
		expect_done(evd, i, buf.size);
	expect_event(evd, DAT_CONNECTION_EVENT_DISCONNECTED);
}

CASE(serves_endpoints_of_another_adapter)
{
	struct side *a = open_side(), *b = open_side();

	a->conn_evd = s->conn_evd;
	renew_ep(a);
	connect_sides(a, b);
	OK(dat_ep_disconnect(b->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED, a->ep);
}
