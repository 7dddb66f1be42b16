/* SPDX-License-Identifier: BSD-2-Clause */
/* Shared receive queues. */
#include "test/conformance/srq.h"

CASE(create_and_query)
{
	DAT_SRQ_HANDLE srq = new_srq(s, 10);
	DAT_SRQ_PARAM param = query_srq(srq);
	DAT_EP_PARAM ep;

	EQ(param.ia_handle, s->ia);
	EQ(param.srq_state, DAT_SRQ_STATE_OPERATIONAL);
	EQ(param.pz_handle, s->pz);
	AT_LEAST(param.max_recv_dtos, 10);
	AT_LEAST(param.max_recv_iov, 2);
	EQ(param.low_watermark, DAT_SRQ_LW_DEFAULT);
	OK(dat_ep_query(attach(s, srq), DAT_EP_FIELD_ALL, &ep));
	EQ(ep.srq_handle, srq);
}

CASE(refuses_bad_arguments)
{
	DAT_SRQ_HANDLE srq = new_srq(s, 4), made;
	DAT_SRQ_ATTR attr = { .max_recv_dtos = 4, .max_recv_iov = 1 };

	FAILS_WITH(dat_srq_create(s->ia, NULL, &attr, &made), DAT_INVALID_HANDLE,
		   DAT_INVALID_HANDLE_PZ);
	FAILS_WITH(dat_srq_create(s->ia, s->pz, &attr, NULL), DAT_INVALID_PARAMETER,
		   DAT_INVALID_ARG4);
	FAILS(dat_srq_create(s->ia, s->pz, NULL, &made), DAT_INVALID_PARAMETER);
	attr.max_recv_dtos = -1;
	FAILS(dat_srq_create(s->ia, s->pz, &attr, &made), DAT_INVALID_PARAMETER);
	FAILS_WITH(dat_srq_query(srq, DAT_SRQ_FIELD_ALL, NULL), DAT_INVALID_PARAMETER,
		   DAT_INVALID_ARG3);
	FAILS_WITH(dat_ep_create_with_srq(s->ia, s->pz, s->recv_evd, s->request_evd, s->conn_evd,
					  s->pz, &s->ep_attr, &made),
		   DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_SRQ);
}

CASE(refuses_bad_receives)
{
	DAT_SRQ_HANDLE srq = new_srq(s, 4);
	struct buf buf = new_buf(s, 8);
	struct buf fixed = register_memory(s, buf.bytes, 8, DAT_MEM_PRIV_LOCAL_READ_FLAG);

	FAILS_WITH(post_recv(attach(s, srq), whole(buf), 0), DAT_INVALID_STATE,
		   DAT_INVALID_STATE_SRQ_IN_USE);
	FAILS(share(srq, local(buf, MIB, 8), 0), DAT_INVALID_PARAMETER);
	FAILS(share(srq, whole(fixed), 0), DAT_PRIVILEGES_VIOLATION);
	OK(dat_pz_create(s->ia, &s->pz));
	FAILS(share(srq, whole(new_buf(s, 8)), 0), DAT_PROTECTION_VIOLATION);
	for (DAT_COUNT i = 0; i < query_srq(srq).max_recv_dtos; i++)
		OK(share(srq, whole(buf), i));
	FAILS(share(srq, whole(buf), 0), DAT_INSUFFICIENT_RESOURCES);
}

CASE(held_by_endpoints_but_not_by_buffers)
{
	DAT_SRQ_HANDLE srq = new_srq(s, 4);
	DAT_EP_HANDLE ep = attach(s, srq);
	struct buf buf = new_buf(s, 8);

	OK(share(srq, whole(buf), 0));
	OK(dat_lmr_free(buf.lmr));
	FAILS_WITH(dat_srq_free(srq), DAT_INVALID_STATE, DAT_INVALID_STATE_SRQ_IN_USE);
	OK(dat_ep_free(ep));
	OK(dat_ep_free(s->ep));
	FAILS_WITH(dat_pz_free(s->pz), DAT_INVALID_STATE, DAT_INVALID_STATE_PZ_IN_USE);
	OK(dat_srq_free(srq));
	OK(dat_pz_free(s->pz));
}

static size_t message_size(const struct side *s, size_t number)
{
	return size_limit(s, (size_t)9 << (number * 7 % 15));
}

PAIR(serves_several_connections_each_in_order)
{
	enum {
		EPS = 3,
		EACH = 8,
		TOTAL = EPS * EACH
	};
	const size_t room = 150 * KIB;
	DAT_SRQ_HANDLE srq = new_srq(s, TOTAL);
	struct buf buf = new_buf(s, TOTAL * room);
	size_t received[EPS] = { 0 };
	DAT_EP_HANDLE ep[EPS];

	for (size_t i = 0; !s->active && i < TOTAL; i++)
		OK(share(srq, local(buf, i * room, room), i));
	for (size_t i = 0; i < EPS; i++)
		join_ep(s, ep[i] = attach(s, srq));
	for (size_t i = 0; s->active && i < TOTAL; i++) {
		fill(buf.bytes + i * room, message_size(s, i), i);
		OK(post_send(ep[i % EPS], local(buf, i * room, message_size(s, i)), i));
	}
	for (size_t n = 0; !s->active && n < TOTAL; n++) {
		DAT_EVENT event = expect_event(s->recv_evd, DAT_DTO_COMPLETION_EVENT);
		size_t from = 0, i;

		while (from < EPS && ep[from] != DTO(event).ep_handle)
			from++;
		CHECK(from < EPS && DTO(event).user_cookie.as_64 < TOTAL);
		i = received[from]++ * EPS + from;
		EQ_NAMED(DTO(event).status, DAT_DTO_SUCCESS, status_name);
		EQ(DTO(event).transfered_length, message_size(s, i));
		expect_filled(buf.bytes + DTO(event).user_cookie.as_64 * room,
			      DTO(event).transfered_length, i);
	}
}

PAIR(send_waits_for_a_late_buffer)
{
	DAT_SRQ_HANDLE srq = new_srq(s, 4);
	struct buf buf = s->active ? filled_buf(s, 100, 1) : new_buf(s, 100);
	DAT_LMR_TRIPLET iov[] = { local(buf, 0, 30), local(buf, 30, 70) };

	need(s, DAT_ATTR_SEND_WAITS);
	s->ep = attach(s, srq);
	join(s);
	if (s->active)
		OK(post_send(s->ep, whole(buf), 1));
	barrier(s);
	if (!s->active) {
		expect_stays_empty(s->recv_evd);
		OK(dat_srq_post_recv(srq, 2, iov, cookie(1)));
	}
	expect_done(s->active ? s->request_evd : s->recv_evd, 1, buf.size);
	expect_filled(buf.bytes, buf.size, 1);
}

static void expect_counts(DAT_SRQ_HANDLE srq, DAT_COUNT available, DAT_COUNT outstanding)
{
	EQ(query_srq(srq).available_dto_count, available);
	EQ(query_srq(srq).outstanding_dto_count, outstanding);
}

CASE(counts)
{
	DAT_SRQ_HANDLE srq = new_srq(s, 8);
	struct side *sender = sender_to(s, srq);
	struct buf buf = new_buf(s, 8), from = new_buf(sender, 8);
	DAT_EVENT event;
	DAT_COUNT more;

	if (!s->provider.srq_info_supported)
		skip("srq_info_supported is 0");
	expect_counts(srq, 0, 0);
	for (uint64_t i = 0; i < 5; i++)
		OK(share(srq, whole(buf), i));
	expect_counts(srq, 5, 5);
	for (uint64_t i = 0; i < 3; i++)
		OK(post_send(sender->ep, whole(from), i));
	OK(dat_evd_wait(s->recv_evd, max_wait, 3, &event, &more));
	expect_counts(srq, 2, 4);
	next_event(s->recv_evd);
	next_event(s->recv_evd);
	expect_counts(srq, 2, 2);
}

CASE(resize_keeps_buffers)
{
	DAT_SRQ_HANDLE srq = new_srq(s, 4);
	struct side *sender = sender_to(s, srq);
	struct buf buf = new_buf(s, 8), from = new_buf(sender, 8);
	bool seen[20] = { false };

	for (uint64_t i = 0; i < COUNT(seen); i++) {
		if (i == 4) {
			FAILS(dat_srq_resize(srq, 3), DAT_INVALID_STATE);
			OK(dat_srq_resize(srq, COUNT(seen)));
			AT_LEAST(query_srq(srq).max_recv_dtos, COUNT(seen));
		}
		OK(share(srq, whole(buf), i));
	}
	for (uint64_t i = 0; i < COUNT(seen); i++) {
		uint64_t id;

		OK(post_send(sender->ep, whole(from), i));
		id = DTO(expect_event(s->recv_evd, DAT_DTO_COMPLETION_EVENT)).user_cookie.as_64;
		CHECK(id < COUNT(seen) && !seen[id]);
		seen[id] = true;
	}
	OK(dat_srq_resize(srq, 2));
}

CASE(resize_refuses_bad_depths)
{
	DAT_SRQ_HANDLE srq = new_srq(s, 4);
	DAT_COUNT depth = query_srq(srq).max_recv_dtos;

	FAILS_WITH(dat_srq_resize(s->pz, 8), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_SRQ);
	FAILS(dat_srq_resize(srq, 0), DAT_INVALID_PARAMETER);
	FAILS(dat_srq_resize(srq, -1), DAT_INVALID_PARAMETER);
	if (s->attr.max_recv_per_srq < INT32_MAX)
		FAILS(dat_srq_resize(srq, s->attr.max_recv_per_srq + 1), DAT_INVALID_PARAMETER);
	EQ(query_srq(srq).max_recv_dtos, depth);
}

CASE(resize_counts_completions_not_yet_taken)
{
	DAT_SRQ_HANDLE srq = new_srq(s, 8);
	struct side *sender = sender_to(s, srq);
	struct buf buf = new_buf(s, 8), from = new_buf(sender, 8);
	DAT_EVENT event;
	DAT_COUNT more;

	for (uint64_t i = 0; i < 4; i++) {
		OK(share(srq, whole(buf), i));
		OK(post_send(sender->ep, whole(from), i));
	}
	OK(dat_evd_wait(s->recv_evd, max_wait, 4, &event, &more));
	FAILS(dat_srq_resize(srq, 2), DAT_INVALID_STATE);
	OK(dat_srq_resize(srq, 3));
}

CASE(disconnect_leaves_its_buffers)
{
	DAT_SRQ_HANDLE srq = new_srq(s, 4);
	struct side *sender = sender_to(s, srq);

	OK(share(srq, whole(new_buf(s, 8)), 1));
	OK(dat_ep_disconnect(sender->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED, s->ep);
	expect_stays_empty(s->recv_evd);
	sender = sender_to(s, srq);
	OK(post_send(sender->ep, whole(new_buf(sender, 8)), 1));
	EQ(DTO(expect_done(s->recv_evd, 1, 8)).ep_handle, s->ep);
}

/* Programs wait for this before they free the endpoint. */
PAIR(async_event_follows_each_disconnect)
{
	DAT_SRQ_HANDLE srq = new_srq(s, 4);
	DAT_EP_HANDLE ep[5];

	for (size_t i = 0; i < COUNT(ep); i++)
		join_ep(s, ep[i] = attach(s, srq));
	for (size_t i = 0; s->active && i < COUNT(ep); i++)
		OK(dat_ep_disconnect(ep[i], DAT_CLOSE_ABRUPT_FLAG));
	for (size_t i = 0; i < COUNT(ep); i++) {
		DAT_EVENT ended = expect_event(s->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
		DAT_EVENT async = expect_event(s->async_evd, DAT_ASYNC_ERROR_EP_BROKEN);

		EQ(ASYNC(async).dat_handle, CONNECTION(ended).ep_handle);
		OK(dat_ep_free(CONNECTION(ended).ep_handle));
	}
	expect_stays_empty(s->async_evd);
}

CASE(overlong_message_costs_one_buffer)
{
	DAT_SRQ_HANDLE srq = new_srq(s, 4);
	struct side *sender = sender_to(s, srq);
	struct buf buf = new_buf(s, 8);

	OK(share(srq, whole(buf), 1));
	OK(share(srq, whole(buf), 1));
	OK(post_send(sender->ep, whole(new_buf(sender, 9)), 1));
	EQ(DTO(expect_status(s->recv_evd, 1, DAT_DTO_ERR_LOCAL_LENGTH)).ep_handle, s->ep);
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_BROKEN, s->ep);
	sender = sender_to(s, srq);
	OK(post_send(sender->ep, whole(new_buf(sender, 8)), 1));
	expect_done(s->recv_evd, 1, 8);
}
