/* SPDX-License-Identifier: BSD-2-Clause */
/* Fetch and add, and compare and swap. */
#include "test/conformance/fixture.h"

/* The operand is the middle word, at both ends. */
struct words {
	struct buf mine, theirs;
	uint64_t *word;
};

static struct words prepare(struct side *s, enum kind kind, uint64_t start)
{
	struct words w = { .mine = new_buf(s, 24) };

	need_kind(s, kind);
	w.word = (uint64_t *)w.mine.bytes + 1;
	if (!s->active)
		*w.word = start;
	w.theirs = exchange_buf(s, w.mine);
	join(s);
	return w;
}

static void expect_atomic(const struct side *s, DAT_IB_DTOS operation, DAT_IB_EXT_TYPE type)
{
	DAT_EVENT event = expect_done(s->request_evd, 1, 8);
	DAT_IB_EXTENSION_EVENT_DATA data = extension_data(event);

	EQ_NAMED(event.event_number, DAT_IB_DTO_EVENT, event_name);
	EQ_NAMED(DTO(event).operation, operation, operation_name);
	EQ(data.type, type);
	EQ(data.status, DAT_OP_SUCCESS);
}

/* The remote triplets here are longer than the operand, which is allowed. */
static uint64_t fetch_add(const struct side *s, const struct words *w, uint64_t addend)
{
	DAT_LMR_TRIPLET result = local(w->mine, 8, 8);
	DAT_RMR_TRIPLET target = remote(w->theirs, 8, 16);

	OK(dat_ib_post_fetch_and_add(s->ep, addend, &result, cookie(1), &target,
				     DAT_COMPLETION_DEFAULT_FLAG));
	expect_atomic(s, DAT_IB_DTO_FETCH_ADD, DAT_IB_FETCH_AND_ADD);
	return *w->word;
}

static uint64_t cmp_swap(const struct side *s, const struct words *w, uint64_t from, uint64_t to)
{
	DAT_LMR_TRIPLET result = local(w->mine, 8, 8);
	DAT_RMR_TRIPLET target = remote(w->theirs, 8, 16);

	OK(dat_ib_post_cmp_and_swap(s->ep, from, to, &result, cookie(1), &target,
				    DAT_COMPLETION_DEFAULT_FLAG));
	expect_atomic(s, DAT_IB_DTO_CMP_SWAP, DAT_IB_CMP_AND_SWAP);
	return *w->word;
}

static void expect_target(const struct side *s, const struct words *w, uint64_t value)
{
	barrier(s);
	if (!s->active)
		EQ(*w->word, value);
	expect_blank(w->word - 1, 8);
	expect_blank(w->word + 1, 8);
	expect_empty(s->recv_evd);
	expect_empty(s->request_evd);
}

MEMORY_PAIR(fetch_and_add)
{
	struct words w = prepare(s, FETCH_ADD, 0x01020304ffffffff);

	if (s->active) {
		EQ(fetch_add(s, &w, 1), 0x01020304ffffffff);
		EQ(fetch_add(s, &w, 0), 0x0102030500000000);
		EQ(fetch_add(s, &w, 0xff00000000000007), 0x0102030500000000);
	}
	expect_target(s, &w, 0x0002030500000007);
}

MEMORY_PAIR(compare_and_swap)
{
	const uint64_t first = 0x0102030405060708, second = 0xf1f2f3f4f5f6f7f8;
	struct words w = prepare(s, CMP_SWAP, first);

	if (s->active) {
		EQ(cmp_swap(s, &w, (uint32_t)first, 1), first);
		EQ(cmp_swap(s, &w, first, second), first);
		EQ(cmp_swap(s, &w, first, 2), second);
	}
	expect_target(s, &w, second);
}

MEMORY_PAIR(pipelined_in_order)
{
	uint64_t depth = set_depth(s, 100);
	struct buf results = new_buf(s, depth * 8);
	struct words w = prepare(s, FETCH_ADD, 0);

	for (uint64_t i = 0; s->active && i < depth; i++)
		OK(post_one(s->ep, FETCH_ADD, local(results, i * 8, 8), remote(w.theirs, 8, 8),
			    i + 1));
	for (uint64_t i = 0; s->active && i < depth; i++) {
		expect_done(s->request_evd, i + 1, 8);
		EQ(((uint64_t *)results.bytes)[i], i * (i + 1) / 2);
	}
	expect_target(s, &w, depth * (depth + 1) / 2);
}

MEMORY_PAIR(no_update_is_lost_between_connections)
{
	enum {
		EPS = 4,
		ROUNDS = 100
	};
	struct buf results = new_buf(s, EPS * sizeof(uint64_t));
	struct words w = prepare(s, FETCH_ADD, 0);
	bool seen[EPS * ROUNDS] = { false };
	DAT_EP_HANDLE ep[EPS];

	for (size_t i = 0; i < EPS; i++)
		join_ep(s, ep[i] = new_ep(s));
	for (int round = 0; s->active && round < ROUNDS; round++) {
		for (size_t i = 0; i < EPS; i++)
			OK(post_one(ep[i], FETCH_ADD, local(results, i * 8, 8),
				    remote(w.theirs, 8, 8), 1));
		for (size_t i = 0; i < EPS; i++)
			expect_done(s->request_evd, 1, 8);
		for (size_t i = 0; i < EPS; i++) {
			uint64_t old = ((uint64_t *)results.bytes)[i];

			CHECK(old < COUNT(seen) && !seen[old]);
			seen[old] = true;
		}
	}
	expect_target(s, &w, COUNT(seen));
}

/* The provider chooses whether the post or the target detects the error. */
PAIR(unaligned_target_fails)
{
	struct words w = prepare(s, FETCH_ADD, 0);

	if (s->active) {
		DAT_RETURN result =
			post_one(s->ep, FETCH_ADD, local(w.mine, 8, 8), remote(w.theirs, 9, 8), 1);

		if (result == DAT_SUCCESS)
			CHECK(DTO(expect_completion(s->request_evd, 1)).status != DAT_DTO_SUCCESS);
		else
			FAILS(result, DAT_INVALID_PARAMETER);
	}
	expect_target(s, &w, 0);
}
