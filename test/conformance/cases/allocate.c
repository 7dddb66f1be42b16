/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory from dat_ext_mem_alloc(). Transfers to it are the MEMORY_PAIR cases of other topics. */
#include <unistd.h>

#include "test/conformance/fixture.h"

static uint8_t *allocate(struct side *s, size_t size)
{
	void *memory;

	use_allocated_memory(s);
	OK(dat_ext_mem_alloc(s->ia, size, &memory));
	return memory;
}

CASE(zeroed_aligned_and_separate_even_when_reused)
{
	static const size_t sizes[] = { 1, 4096, 4097, 3 * MIB + 1 };
	uint8_t *memory[COUNT(sizes)], *zeros = memset(new_memory(4 * MIB), 0, 4 * MIB);

	for (int round = 0; round < 2; round++) {
		for (size_t i = 0; i < COUNT(sizes); i++) {
			memory[i] = allocate(s, sizes[i]);
			EQ((uintptr_t)memory[i] % sysconf(_SC_PAGESIZE), 0);
			expect_same(memory[i], zeros, sizes[i]);
			fill(memory[i], sizes[i], i);
		}
		for (size_t i = 0; i < COUNT(sizes); i++) {
			expect_filled(memory[i], sizes[i], i);
			OK(dat_ext_mem_free(s->ia, memory[i]));
		}
	}
}

CASE(refuses_bad_arguments)
{
	uint8_t *memory = allocate(s, 100);
	void *made;

	FAILS_WITH(dat_ext_mem_alloc(s->pz, 8, &made), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA);
	FAILS(dat_ext_mem_alloc(s->ia, 0, &made), DAT_INVALID_PARAMETER);
	FAILS_WITH(dat_ext_mem_alloc(s->ia, 8, NULL), DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
	FAILS(dat_ext_mem_alloc(s->ia, UINT64_MAX, &made), DAT_INSUFFICIENT_RESOURCES);
	FAILS(dat_ext_mem_alloc(s->ia, UINT64_C(1) << 62, &made), DAT_INSUFFICIENT_RESOURCES);
	FAILS_WITH(dat_ext_mem_free(s->pz, memory), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA);
	FAILS(dat_ext_mem_free(open_side()->ia, memory), DAT_INVALID_PARAMETER);
	FAILS(dat_ext_mem_free(s->ia, memory + 1), DAT_INVALID_PARAMETER);
	FAILS(dat_ext_mem_free(s->ia, new_memory(8)), DAT_INVALID_PARAMETER);
	OK(dat_ext_mem_free(s->ia, memory));
	FAILS(dat_ext_mem_free(s->ia, memory), DAT_INVALID_PARAMETER);
}

CASE(held_by_an_lmr_on_any_part)
{
	uint8_t *memory = allocate(s, 64 * KIB), *neighbour = allocate(s, 64 * KIB);
	struct buf first = register_memory(s, memory, 1, all_rights(s));
	struct buf last = register_memory(s, memory + 64 * KIB - 1, 1, all_rights(s));

	OK(dat_ext_mem_free(s->ia, neighbour));
	FAILS(dat_ext_mem_free(s->ia, memory), DAT_INVALID_STATE);
	OK(dat_lmr_free(first.lmr));
	FAILS(dat_ext_mem_free(s->ia, memory), DAT_INVALID_STATE);
	OK(dat_lmr_free(last.lmr));
	OK(dat_ext_mem_free(s->ia, memory));
}

static bool are_adjacent(const uint8_t *a, const uint8_t *b)
{
	return (size_t)(MAX(a, b) - MIN(a, b)) == 64 * KIB;
}

CASE(held_by_an_lmr_across_adjacent_blocks)
{
	uint8_t *blocks[32], *low = NULL, *high = NULL;
	struct buf across;

	for (size_t i = 0; i < COUNT(blocks); i++)
		blocks[i] = allocate(s, 64 * KIB);
	for (size_t i = 2; i < COUNT(blocks); i++) {
		if (are_adjacent(blocks[i - 2], blocks[i - 1]) &&
		    are_adjacent(blocks[i - 1], blocks[i])) {
			low = MIN(blocks[i - 2], blocks[i]);
			high = MAX(blocks[i - 2], blocks[i]);
		}
	}
	if (!low)
		skip("no three blocks are side by side");
	across = register_memory(s, low + 1, high - low, all_rights(s));
	for (size_t i = 0; i < COUNT(blocks); i++) {
		if (blocks[i] >= low && blocks[i] <= high)
			FAILS(dat_ext_mem_free(s->ia, blocks[i]), DAT_INVALID_STATE);
		else
			OK(dat_ext_mem_free(s->ia, blocks[i]));
	}
	OK(dat_lmr_free(across.lmr));
	for (size_t i = 0; i < COUNT(blocks); i++)
		if (blocks[i] >= low && blocks[i] <= high)
			OK(dat_ext_mem_free(s->ia, blocks[i]));
}

/* Each block is likely to reuse the previous one's address, and a peer must not confuse the two. */
PAIR(comes_and_goes_on_one_connection)
{
	struct buf from = new_buf(s, MIB);

	use_allocated_memory(s);
	join(s);
	for (size_t round = 0; round < 24; round++) {
		size_t size = size_limit(s, (size_t)1000 << round / 3);
		uint8_t *memory = memory_for(s, size + 10);
		struct buf buf = register_memory(s, memory + 5, size, all_rights(s));
		struct buf theirs = exchange_buf(s, buf);

		trying("%zu bytes", size);
		if (s->active) {
			fill(from.bytes, size, round);
			OK(post_write(s->ep, local(from, 0, size), whole_remote(theirs), round));
			expect_done(s->request_evd, round, size);
		}
		sync_by_send(s);
		if (!s->active)
			expect_filled(buf.bytes, size, round);
		expect_blank(memory, 5);
		expect_blank(buf.bytes + size, 5);
		OK(dat_lmr_free(buf.lmr));
		OK(dat_ext_mem_free(s->ia, memory));
	}
}

CASE(may_be_registered_with_another_adapter)
{
	struct side *peer = connected_peer(s);
	struct buf target = register_memory(peer, allocate(s, 100), 100, all_rights(peer));
	struct buf from = filled_buf(s, 100, 1);

	OK(post_write(s->ep, whole(from), whole_remote(target), 1));
	await_same(target.bytes, from.bytes, 100);
	OK(dat_lmr_free(target.lmr));
}

/* The owner's own atomic instructions and the peer's requests act on one word. */
PAIR(atomics_agree_with_the_processors)
{
	const uint64_t rounds = 2000;
	struct buf buf, theirs;
	uint64_t *word;

	need(s, DAT_ATTR_DIRECT_POINTER);
	need_kind(s, FETCH_ADD);
	word = (uint64_t *)allocate(s, 16);
	buf = register_memory(s, word, 16, all_rights(s));
	theirs = exchange_buf(s, buf);
	join(s);
	for (uint64_t i = 0; i < rounds; i++) {
		OK(post_one(s->ep, FETCH_ADD, local(buf, 8, 8), remote(theirs, 0, 8), 1));
		for (int j = 0; j < 10; j++)
			__atomic_fetch_add(word, 1, __ATOMIC_RELAXED);
		expect_done(s->request_evd, 1, 8);
	}
	barrier(s);
	EQ(*word, 11 * rounds);
}
