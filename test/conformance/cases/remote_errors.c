/* SPDX-License-Identifier: BSD-2-Clause */
/* Requests with errors that only the target can detect. They break the connection. */
#include "test/conformance/fixture.h"

enum fault {
	BAD_KEY,
	FREED,
	PAST_THE_END,
	BEFORE_THE_START,
	NO_RIGHT,
	OTHER_PZ,
	NUM_FAULTS
};

static const char *const fault_name[NUM_FAULTS] = {
	"a wrong key",	   "a freed region", "a range past the end", "a range before the start",
	"a missing right", "another PZ",
};

/* Where a provider reports a send or write complete before the target has seen it. */
static void expect_error_or_success(const struct side *s, uint64_t id,
				    DAT_DTO_COMPLETION_STATUS error)
{
	DAT_DTO_COMPLETION_STATUS status = DTO(expect_completion(s->request_evd, id)).status;

	if (status != DAT_DTO_SUCCESS)
		EQ_NAMED(status, error, status_name);
}

static DAT_MEM_PRIV_FLAGS rights_without(const struct side *s, enum kind kind)
{
	if (kind == READ)
		return all_rights(s) & ~DAT_MEM_PRIV_REMOTE_READ_FLAG;
	if (kind == WRITE || kind == WRITE_IMMED)
		return all_rights(s) & ~DAT_MEM_PRIV_REMOTE_WRITE_FLAG;
	return DAT_MEM_PRIV_ALL_FLAG;
}

/* Registers the middle third of `memory`, and describes it with that fault. */
static DAT_RMR_TRIPLET faulty_target(struct side *s, uint8_t *memory, size_t size, enum kind kind,
				     enum fault fault)
{
	DAT_PZ_HANDLE own = s->pz;
	DAT_RMR_TRIPLET target;
	DAT_LMR_PARAM param;
	struct buf buf;

	if (fault == OTHER_PZ)
		OK(dat_pz_create(s->ia, &s->pz));
	buf = register_memory(s, memory + size, size,
			      fault == NO_RIGHT ? rights_without(s, kind) : all_rights(s));
	s->pz = own;
	OK(dat_lmr_query(buf.lmr, DAT_LMR_FIELD_ALL, &param));
	target = whole_remote(buf);
	if (fault == BAD_KEY)
		target.rmr_context = ~target.rmr_context;
	if (fault == FREED)
		OK(dat_lmr_free(buf.lmr));
	if (fault == PAST_THE_END)
		target.virtual_address =
			param.registered_address + param.registered_size - size + 8;
	if (fault == BEFORE_THE_START)
		target.virtual_address = param.registered_address - 8;
	return target;
}

static void refuse(struct side *s, enum kind kind, enum fault fault, size_t size)
{
	uint8_t *memory = memory_for(s, 3 * size);
	struct buf buf = filled_buf(s, size, 1);
	DAT_RMR_TRIPLET mine = faulty_target(s, memory, size, kind, fault), theirs;

	trying("%zu bytes and %s", size, fault_name[fault]);
	exchange(s, &mine, &theirs, sizeof(mine));
	OK(post_recv(s->ep, whole(buf), 2));
	join(s);
	if (s->active) {
		OK(post_one(s->ep, kind, whole(buf), theirs, 1));
		if ((kind == WRITE || kind == WRITE_IMMED) && !has(s, DAT_ATTR_DELIVERY_COMPLETE))
			expect_error_or_success(s, 1, DAT_DTO_ERR_REMOTE_ACCESS);
		else
			expect_status(s->request_evd, 1, DAT_DTO_ERR_REMOTE_ACCESS);
		expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_BROKEN, s->ep);
		expect_flushed(s->recv_evd, 2);
	} else {
		expect_ending(s->conn_evd, s->ep);
		CHECK(DTO(expect_completion(s->recv_evd, 2)).status != DAT_DTO_SUCCESS);
	}
	expect_state(s->ep, DAT_EP_STATE_DISCONNECTED);
	expect_empty(s->request_evd);
	barrier(s);
	/* A transfer that starts inside the region may be carried out up to the region's end. */
	expect_blank(memory, fault == PAST_THE_END ? size : 3 * size);
	expect_blank(memory + 2 * size, size);
	if (fault != PAST_THE_END)
		expect_filled(buf.bytes, size, 1);
	OK(dat_ep_reset(s->ep));
}

static void refuse_each(struct side *s, enum kind kind)
{
	need_kind(s, kind);
	for (enum fault fault = BAD_KEY; fault < NUM_FAULTS; fault++) {
		refuse(s, kind, fault, 8);
		if (kind < FETCH_ADD)
			refuse(s, kind, fault, size_limit(s, 256 * KIB));
	}
	expect_stays_empty(s->conn_evd);
}

MEMORY_PAIR(write)
{
	refuse_each(s, WRITE);
}

MEMORY_PAIR(read)
{
	refuse_each(s, READ);
}

MEMORY_PAIR(write_with_immediate)
{
	refuse_each(s, WRITE_IMMED);
}

MEMORY_PAIR(fetch_and_add)
{
	refuse_each(s, FETCH_ADD);
}

MEMORY_PAIR(compare_and_swap)
{
	refuse_each(s, CMP_SWAP);
}

static void overrun(struct side *s, size_t room)
{
	struct buf buf = s->active ? filled_buf(s, room + 1, 1) : new_buf(s, room + 1);

	trying("a receive of %zu bytes", room);
	for (uint64_t i = 1; !s->active && i <= 2; i++)
		OK(post_recv(s->ep, local(buf, 0, room), i));
	join(s);
	if (s->active) {
		OK(post_send(s->ep, whole(buf), 1));
		expect_error_or_success(s, 1, DAT_DTO_ERR_REMOTE_RESPONDER);
	}
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_BROKEN, s->ep);
	if (!s->active) {
		expect_status(s->recv_evd, 1, DAT_DTO_ERR_LOCAL_LENGTH);
		expect_flushed(s->recv_evd, 2);
		expect_blank(buf.bytes + room, 1);
	}
	OK(dat_ep_reset(s->ep));
}

PAIR(message_longer_than_its_receive)
{
	overrun(s, 0);
	overrun(s, 20);
	overrun(s, 5000);
	overrun(s, size_limit(s, 300 * KIB) - 1);
}

MEMORY_PAIR(nothing_takes_effect_after_an_error)
{
	struct buf buf = s->active ? filled_buf(s, 32, 1) : new_buf(s, 32);
	struct buf theirs = exchange_buf(s, buf);
	DAT_RMR_TRIPLET bad = remote(theirs, 8, 8);

	if (!s->active)
		OK(post_recv(s->ep, local(buf, 24, 8), 3));
	join(s);
	if (!s->active) {
		expect_ending(s->conn_evd, s->ep);
		expect_flushed(s->recv_evd, 3);
		expect_filled(buf.bytes, 8, 1);
		expect_blank(buf.bytes + 8, 24);
		return;
	}
	bad.rmr_context = ~bad.rmr_context;
	OK(post_write(s->ep, local(buf, 0, 8), remote(theirs, 0, 8), 0));
	OK(post_write(s->ep, local(buf, 8, 8), bad, 1));
	OK(post_write(s->ep, local(buf, 16, 8), remote(theirs, 16, 8), 2));
	OK(post_send(s->ep, local(buf, 24, 8), 3));
	expect_done(s->request_evd, 0, 8);
	expect_all_completed(s->request_evd, 1, 3);
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_BROKEN, s->ep);
}

PAIR(receive_whose_lmr_was_freed)
{
	struct buf buf = s->active ? filled_buf(s, 64, 1) : new_buf(s, 64);

	if (!s->active)
		OK(post_recv(s->ep, whole(buf), 1));
	join(s);
	if (!s->active)
		OK(dat_lmr_free(buf.lmr));
	barrier(s);
	if (s->active) {
		OK(post_send(s->ep, whole(buf), 1));
	} else {
		expect_status(s->recv_evd, 1, DAT_DTO_ERR_LOCAL_PROTECTION);
		expect_blank(buf.bytes, buf.size);
	}
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_BROKEN, s->ep);
}

/* Writes until the connection ends. */
static void keep_writing(const struct side *s, struct buf from, struct buf to)
{
	uint64_t deadline = now() + max_wait;

	do {
		CHECK(now() < deadline);
		OK(post_write(s->ep, whole(from), whole_remote(to), 1));
	} while (DTO(expect_completion(s->request_evd, 1)).status == DAT_DTO_SUCCESS);
}

static void revoke_under_fire(struct side *s, bool by_disconnect)
{
	for (int round = 0; round < 6; round++) {
		size_t size = size_limit(s, round % 2 ? 512 * KIB : 512);
		struct buf buf = new_buf(s, size), theirs = exchange_buf(s, buf);

		trying("%zu bytes", size);
		join(s);
		if (s->active) {
			memset(buf.bytes, 1, size);
			keep_writing(s, buf, theirs);
		} else {
			await_byte(buf.bytes + size - 1, 1);
			OK(by_disconnect ? dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG) :
					   dat_lmr_free(buf.lmr));
			if (!by_disconnect)
				memset(buf.bytes, BLANK, size);
		}
		expect_ending(s->conn_evd, s->ep);
		if (by_disconnect)
			memset(buf.bytes, BLANK, size);
		barrier(s);
		if (!s->active)
			expect_blank(buf.bytes, size);
		OK(dat_ep_reset(s->ep));
	}
}

MEMORY_PAIR(no_byte_lands_after_lmr_free)
{
	revoke_under_fire(s, false);
}

MEMORY_PAIR(no_byte_lands_after_a_disconnect)
{
	revoke_under_fire(s, true);
}
