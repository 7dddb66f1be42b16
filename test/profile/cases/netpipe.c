/* SPDX-License-Identifier: BSD-2-Clause */
/* Queues 50,000 deep, as NetPIPE's uDAPL module has them. */
#include "test/profile/support.h"

enum {
	DEPTH = 50000,
	EVD_LENGTH = 1024,
	/* iWARP has no way to make a send wait, so there the peer reports its progress. */
	STRIDE = 1000,
};

static const DAT_COMPLETION_FLAGS silent =
	DAT_COMPLETION_SUPPRESS_FLAG | DAT_COMPLETION_UNSIGNALLED_FLAG;

static void set_up(struct side *s, DAT_COUNT evd_length)
{
	s->recv_evd = new_evd(s, evd_length, DAT_EVD_DTO_FLAG);
	s->request_evd = new_evd(s, evd_length, DAT_EVD_DTO_FLAG);
	s->ep_attr = (DAT_EP_ATTR){
		.service_type = DAT_SERVICE_TYPE_RC,
		.max_message_size = 8 * MIB,
		.max_rdma_size = 8 * MIB,
		.request_completion_flags = DAT_COMPLETION_UNSIGNALLED_FLAG,
		.max_recv_dtos = DEPTH,
		.max_request_dtos = DEPTH,
		.max_recv_iov = MIN(4, s->attr.max_iov_segments_per_dto),
		.max_request_iov = MIN(4, s->attr.max_iov_segments_per_dto),
		.max_rdma_read_in = 4,
		.max_rdma_read_out = 4,
	};
	renew_ep(s);
}

/* Each side sends unsignaled and spins on the last byte. A trial ends with an empty message. */
static void trial(struct side *s, enum kind kind, struct buf out, struct buf in, struct buf theirs,
		  int repeats)
{
	DAT_LMR_TRIPLET from = whole(out);

	if (kind == SEND)
		OK(post_recv(s->ep, whole(in), 1));
	barrier(s);
	for (int i = 0; i < repeats; i++) {
		const uint8_t mark = 1 + i % 64;

		if (s->active) {
			out.bytes[out.size - 1] = mark;
			OK(post(s->ep, kind, 1, &from, whole_remote(theirs), 2, silent));
		}
		await_byte(&in.bytes[in.size - 1], mark);
		if (kind == SEND)
			EQ(DTO(poll_event(s->recv_evd)).transfered_length, in.size);
		if (kind == SEND && i + 1 < repeats)
			OK(post_recv(s->ep, whole(in), 1));
		if (!s->active) {
			out.bytes[out.size - 1] = mark;
			OK(post(s->ep, kind, 1, &from, whole_remote(theirs), 2, silent));
		}
	}
	OK(dat_ep_post_recv(s->ep, 0, NULL, cookie(3), DAT_COMPLETION_DEFAULT_FLAG));
	barrier(s);
	OK(dat_ep_post_send(s->ep, 0, NULL, cookie(4), DAT_COMPLETION_DEFAULT_FLAG));
	EQ(DTO(poll_event(s->request_evd)).user_cookie.as_64, 4);
	EQ(DTO(poll_event(s->recv_evd)).user_cookie.as_64, 3);
	expect_filled(in.bytes, in.size - 1, in.size);
}

PROCESS_PAIR(trials)
{
	static const size_t sizes[] = { 1, 100, 16 * KIB };

	set_up(s, EVD_LENGTH);
	join(s);
	for (size_t i = 0; i < 2 * COUNT(sizes); i++) {
		const size_t size = sizes[i / 2];
		struct buf out = filled_buf(s, size, size), in = new_buf(s, size);

		trial(s, i % 2 ? WRITE : SEND, out, in, exchange_buf(s, in), 10);
	}
	barrier(s);
	if (s->active)
		OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED, s->ep);
}

/* Only the last request of a full queue is signaled. */
static void send_all(struct side *s, struct buf buf, bool paced)
{
	for (size_t i = 0; i < DEPTH; i++) {
		OK(send_flagged(s->ep, local(buf, 8 * i, 8), i,
				i + 1 < DEPTH ? silent : DAT_COMPLETION_DEFAULT_FLAG));
		if (paced && (i + 1) % STRIDE == 0)
			barrier(s);
	}
	if (!paced)
		FAILS(post_send(s->ep, local(buf, 0, 8), 0), DAT_INSUFFICIENT_RESOURCES);
}

PROCESS_PAIR(full_queues)
{
	const bool paced = !has(s, DAT_ATTR_SEND_WAITS);
	struct buf buf = new_buf(s, (size_t)8 * DEPTH);

	set_up(s, DEPTH);
	join(s);
	if (s->active)
		fill(buf.bytes, buf.size, 1);
	/* Where sends wait, all are queued before the first has a receive. */
	if (s->active && !paced)
		send_all(s, buf, false);
	barrier(s);
	for (size_t i = 0; !s->active && i < DEPTH; i++)
		OK(post_recv(s->ep, local(buf, 8 * i, 8), i));
	barrier(s);
	if (s->active && paced)
		send_all(s, buf, true);
	for (size_t i = 0; !s->active && i < DEPTH; i++) {
		expect_done(s->recv_evd, i, 8);
		still_going();
		if (paced && (i + 1) % STRIDE == 0)
			barrier(s);
	}
	barrier(s);
	if (s->active)
		expect_done(s->request_evd, DEPTH - 1, 8);
	expect_filled(buf.bytes, buf.size, 1);
	expect_empty(s->async_evd);
}
