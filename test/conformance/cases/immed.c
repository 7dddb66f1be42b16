/* SPDX-License-Identifier: BSD-2-Clause */
/* RDMA write with immediate data, native or emulated. */
#include "test/conformance/fixture.h"

enum {
	SIZE = 300
};

struct ends {
	struct buf data, word, theirs;
};

static bool is_native(const struct side *s)
{
	return has(s, DAT_IB_ATTR_IMMED_DATA);
}

static struct ends prepare(struct side *s)
{
	struct ends e = { .data = s->active ? filled_buf(s, SIZE, 1) : new_buf(s, SIZE),
			  .word = new_buf(s, 16) };

	need_kind(s, WRITE_IMMED);
	e.theirs = exchange_buf(s, e.data);
	join(s);
	return e;
}

/* A provider that reports DAT_IMMED_DATA_SIZE must support dat_ext_post_rdma_write_immed(). */
static void need_wide_call(const struct side *s)
{
	if (!attribute(s, DAT_ATTR_IMMED_DATA_SIZE))
		skip("%s is not reported", DAT_ATTR_IMMED_DATA_SIZE);
}

static DAT_RETURN post_wide(const struct side *s, const struct ends *e, uint64_t value)
{
	DAT_LMR_TRIPLET from = whole(e->data);
	DAT_RMR_TRIPLET to = whole_remote(e->theirs);

	return dat_ext_post_rdma_write_immed(s->ep, 1, &from, cookie(value), &to, value,
					     DAT_COMPLETION_DEFAULT_FLAG);
}

static DAT_EVENT expect_immediate(const struct side *s, const struct ends *e, uint64_t id,
				  uint64_t value)
{
	DAT_EVENT event = expect_done(s->recv_evd, id, is_native(s) ? SIZE : 4);
	DAT_UINT64 seen = 0;

	expect_filled(e->data.bytes, SIZE, 1);
	OK(dat_ext_immed_data(&event, e->word.bytes, &seen));
	EQ(seen, value);
	return event;
}

static DAT_IB_EXTENSION_EVENT_DATA extension_of(DAT_EVENT event)
{
	DAT_IB_EXTENSION_EVENT_DATA data = extension_data(event);

	EQ_NAMED(event.event_number, DAT_IB_DTO_EVENT, event_name);
	EQ(data.status, DAT_OP_SUCCESS);
	return data;
}

CASE(attributes_agree)
{
	const char *mode = attribute(s, DAT_ATTR_IMMED_DATA_MODE);

	need_wide_call(s);
	if (is_native(s)) {
		EQ_TEXT(mode, "native");
		BETWEEN(immed_size(s), 4, 8);
		EQ(s->attr.extension_supported, DAT_EXTENSION_IB);
		return;
	}
	EQ_TEXT(mode, immed_size(s) ? "emulated" : "none");
	if (immed_size(s)) {
		EQ(immed_size(s), 4);
		CHECK(s->attr.extension_supported != DAT_EXTENSION_IB);
	}
}

PAIR(events)
{
	const uint64_t value = 0x01020384;
	struct ends e = prepare(s);
	DAT_EVENT event;

	if (!s->active)
		OK(post_recv(s->ep, whole(e.word), 5));
	barrier(s);
	if (s->active) {
		OK(post_one(s->ep, WRITE_IMMED, whole(e.data), whole_remote(e.theirs), value));
		event = expect_done(s->request_evd, value, SIZE);
		EQ_NAMED(DTO(event).operation, DAT_IB_DTO_RDMA_WRITE_IMMED, operation_name);
		EQ(extension_of(event).type, DAT_IB_RDMA_WRITE_IMMED);
		expect_stays_empty(s->request_evd);
		return;
	}
	event = expect_immediate(s, &e, 5, value);
	if (is_native(s)) {
		EQ_NAMED(DTO(event).operation, DAT_IB_DTO_RECV_IMMED, operation_name);
		EQ(extension_of(event).type, DAT_IB_RDMA_WRITE_IMMED_DATA);
		EQ(extension_of(event).val.immed.data, value);
		expect_blank(e.word.bytes, 4);
	} else {
		EQ_NAMED(event.event_number, DAT_DTO_COMPLETION_EVENT, event_name);
		EQ_NAMED(DTO(event).operation, DAT_DTO_RECEIVE, operation_name);
	}
	expect_blank(e.word.bytes + 4, e.word.size - 4);
}

PAIR(values_up_to_the_reported_size)
{
	struct ends e = prepare(s);
	uint64_t mask = UINT64_MAX >> (64 - 8 * immed_size(s));
	const uint64_t values[] = { mask, 0, 1, 0x80000000, 0x8877665544332211 & mask };

	need_wide_call(s);
	if (s->active && mask < UINT64_MAX)
		FAILS(post_wide(s, &e, mask + 1), DAT_INVALID_PARAMETER);
	for (size_t i = 0; i < COUNT(values); i++) {
		if (!s->active)
			OK(post_recv(s->ep, whole(e.word), i));
		barrier(s);
		if (s->active) {
			OK(post_wide(s, &e, values[i]));
			expect_done(s->request_evd, values[i], SIZE);
		} else {
			expect_immediate(s, &e, i, values[i]);
		}
	}
}

/* Each value needs storage of its own until it has been sent. */
PAIR(burst_fills_the_queue)
{
	uint64_t depth = set_depth(s, 100);
	struct buf words = new_buf(s, depth * 4);
	struct buf targets = new_buf(s, depth * SIZE), theirs = exchange_buf(s, targets);
	struct ends e = prepare(s);

	for (uint64_t i = 0; !s->active && i < depth; i++)
		OK(post_recv(s->ep, local(words, i * 4, 4), i));
	barrier(s);
	for (uint64_t i = 0; s->active && i < depth; i++)
		OK(post_one(s->ep, WRITE_IMMED, whole(e.data), remote(theirs, i * SIZE, SIZE),
			    1000 + i));
	for (uint64_t i = 0; i < depth; i++) {
		e.data.bytes = targets.bytes + i * SIZE;
		e.word.bytes = words.bytes + i * 4;
		if (s->active)
			expect_done(s->request_evd, 1000 + i, SIZE);
		else
			expect_immediate(s, &e, i, 1000 + i);
	}
}

PAIR(native_receive_needs_no_buffer)
{
	struct ends e = prepare(s);

	need(s, DAT_IB_ATTR_IMMED_DATA);
	if (!s->active)
		OK(dat_ep_post_recv(s->ep, 0, NULL, cookie(1), DAT_COMPLETION_DEFAULT_FLAG));
	barrier(s);
	if (s->active)
		OK(post_one(s->ep, WRITE_IMMED, whole(e.data), whole_remote(e.theirs), 9));
	else
		expect_immediate(s, &e, 1, 9);
}

PAIR(emulated_receive_needs_four_bytes)
{
	struct ends e = prepare(s);

	if (is_native(s))
		skip("%s is TRUE", DAT_IB_ATTR_IMMED_DATA);
	if (!s->active)
		OK(post_recv(s->ep, local(e.word, 0, 3), 1));
	barrier(s);
	if (s->active) {
		OK(post_one(s->ep, WRITE_IMMED, whole(e.data), whole_remote(e.theirs), 9));
		expect_completion(s->request_evd, 9);
	} else {
		expect_status(s->recv_evd, 1, DAT_DTO_ERR_LOCAL_LENGTH);
	}
	expect_ending(s->conn_evd, s->ep);
	expect_empty(s->request_evd);
}

PAIR(suppressed_waits_for_a_late_receive)
{
	struct ends e = prepare(s);
	DAT_LMR_TRIPLET from = whole(e.data);

	need(s, DAT_ATTR_SEND_WAITS);
	if (s->active)
		OK(post(s->ep, WRITE_IMMED, 1, &from, whole_remote(e.theirs), 9,
			DAT_COMPLETION_SUPPRESS_FLAG));
	barrier(s);
	if (!s->active) {
		expect_stays_empty(s->recv_evd);
		OK(post_recv(s->ep, whole(e.word), 1));
		expect_immediate(s, &e, 1, 9);
	}
	sync_by_send(s);
}

CASE(flush_gives_one_completion)
{
	struct buf mine = new_buf(s, 16), theirs = new_buf(connected_peer(s), 16);

	need_kind(s, WRITE_IMMED);
	stall_requests(s, mine, theirs);
	OK(post_one(s->ep, WRITE_IMMED, whole(mine), whole_remote(theirs), 2));
	OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_all_completed(s->request_evd, 0, 1);
	expect_status(s->request_evd, 2, DAT_DTO_ERR_FLUSHED);
	expect_stays_empty(s->request_evd);
}

CASE(longer_message_is_no_immediate)
{
	struct side *peer = connected_peer(s);
	struct buf into = new_buf(peer, 8);
	DAT_UINT64 value;
	DAT_EVENT event;

	OK(post_recv(peer->ep, whole(into), 1));
	OK(post_send(s->ep, whole(new_buf(s, 5)), 1));
	event = expect_done(peer->recv_evd, 1, 5);
	FAILS(dat_ext_immed_data(&event, into.bytes, &value), DAT_INVALID_PARAMETER);
}

PAIR(older_call_carries_32_bits_whatever_the_size)
{
	struct ends e = prepare(s);
	DAT_LMR_TRIPLET from = whole(e.data);
	DAT_RMR_TRIPLET to = whole_remote(e.theirs);

	if (!s->active)
		OK(post_recv(s->ep, whole(e.word), 1));
	barrier(s);
	if (!s->active) {
		expect_immediate(s, &e, 1, 0xf5060708);
		return;
	}
	OK(dat_ib_post_rdma_write_immed(s->ep, 1, &from, cookie(1), &to, 0x01020304f5060708,
					DAT_COMPLETION_DEFAULT_FLAG));
	expect_done(s->request_evd, 1, SIZE);
}
