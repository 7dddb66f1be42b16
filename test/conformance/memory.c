/* SPDX-License-Identifier: BSD-2-Clause */
/* Fixtures that register memory, fill it and check what it holds. */
#define FIXTURE_SOURCE
#include <sched.h>
#include <unistd.h>

#include "test/conformance/fixture.h"

bool can_allocate(const struct side *s)
{
	return attribute(s, DAT_ATTR_DIRECT_POINTER) != NULL;
}

void use_allocated_memory(struct side *s)
{
	if (!can_allocate(s))
		skip("%s is not reported", DAT_ATTR_DIRECT_POINTER);
	s->allocates = true;
}

void *memory_for(const struct side *s, size_t size)
{
	void *memory;

	if (!s->allocates)
		return new_memory(size);
	OK(dat_ext_mem_alloc(s->ia, size, &memory));
	return memset(memory, BLANK, size);
}

DAT_MEM_PRIV_FLAGS all_rights(const struct side *s)
{
	if (has(s, DAT_IB_ATTR_FETCH_AND_ADD) || has(s, DAT_IB_ATTR_CMP_AND_SWAP))
		return DAT_MEM_PRIV_ALL_FLAG | DAT_IB_MEM_PRIV_REMOTE_ATOMIC;
	return DAT_MEM_PRIV_ALL_FLAG;
}

struct buf register_memory(const struct side *s, void *bytes, size_t size,
			   DAT_MEM_PRIV_FLAGS rights)
{
	DAT_REGION_DESCRIPTION region = { .for_va = bytes };
	struct buf buf = { .bytes = bytes, .size = size };

	OK(dat_lmr_create(s->ia, DAT_MEM_TYPE_VIRTUAL, region, size, s->pz, rights, DAT_VA_TYPE_VA,
			  &buf.lmr, &buf.lmr_context, &buf.rmr_context, NULL, NULL));
	return buf;
}

struct buf new_buf(const struct side *s, size_t size)
{
	return register_memory(s, memory_for(s, size), size, all_rights(s));
}

struct buf filled_buf(const struct side *s, size_t size, uint64_t seed)
{
	void *bytes = memory_for(s, size);

	fill(bytes, size, seed);
	return register_memory(s, bytes, size, all_rights(s));
}

DAT_LMR_TRIPLET local(struct buf buf, size_t offset, size_t length)
{
	return (DAT_LMR_TRIPLET){ .virtual_address = (uintptr_t)buf.bytes + offset,
				  .segment_length = length,
				  .lmr_context = buf.lmr_context };
}

DAT_RMR_TRIPLET remote(struct buf buf, size_t offset, size_t length)
{
	return (DAT_RMR_TRIPLET){ .virtual_address = (uintptr_t)buf.bytes + offset,
				  .segment_length = length,
				  .rmr_context = buf.rmr_context };
}

DAT_LMR_TRIPLET whole(struct buf buf)
{
	return local(buf, 0, buf.size);
}

DAT_RMR_TRIPLET whole_remote(struct buf buf)
{
	return remote(buf, 0, buf.size);
}

/* Patterns are made a word at a time, which keeps large transfers quick under emulation. */
static uint64_t pattern_word(uint64_t seed, size_t offset)
{
	uint64_t word = ((seed + 1) * 0x9e3779b97f4a7c15 + offset) * 0xbf58476d1ce4e5b9;

	return (word ^ word >> 29) | 0x8080808080808080;
}

void fill(void *bytes, size_t size, uint64_t seed)
{
	uint8_t *to = bytes;
	uint64_t word;
	size_t at;

	for (at = 0; at + sizeof(word) <= size; at += sizeof(word)) {
		word = pattern_word(seed, at);
		memcpy(to + at, &word, sizeof(word));
	}
	word = pattern_word(seed, at);
	memcpy(to + at, &word, size - at);
}

/* Checks `count` bytes at offset `at` of a block of `size`. */
static void compare(const uint8_t *seen, const void *expected, size_t at, size_t count, size_t size)
{
	const uint8_t *wanted = expected;

	for (size_t i = 0; i < count; i++)
		if (seen[at + i] != wanted[i])
			fail("byte %zu of %zu: expected %#x, seen %#x%s", at + i, size, wanted[i],
			     seen[at + i], seen[at + i] == BLANK ? " (not written)" : "");
}

void expect_filled(const void *bytes, size_t size, uint64_t seed)
{
	uint64_t word, seen;
	size_t at;

	for (at = 0; at + sizeof(word) <= size; at += sizeof(word)) {
		word = pattern_word(seed, at);
		memcpy(&seen, (const uint8_t *)bytes + at, sizeof(seen));
		if (seen != word) {
			compare(bytes, &word, at, sizeof(word), size);
			fail("bytes from %zu of %zu arrived while they were being checked", at,
			     size);
		}
	}
	word = pattern_word(seed, at);
	compare(bytes, &word, at, size - at, size);
}

void expect_blank(const void *bytes, size_t size)
{
	const uint8_t *seen = bytes;

	if (!size || (*seen == BLANK && !memcmp(seen, seen + 1, size - 1)))
		return;
	for (size_t i = 0; i < size; i++)
		if (seen[i] != BLANK)
			fail("byte %zu of %zu: expected it untouched, seen %#x", i, size, seen[i]);
}

void expect_same(const void *seen, const void *expected, size_t size)
{
	if (size && !seen)
		fail("expected %zu bytes, seen a null pointer", size);
	if (size && memcmp(seen, expected, size) != 0) {
		compare(seen, expected, 0, size, size);
		fail("%zu bytes arrived while they were being checked", size);
	}
}

SPINS_ON_MEMORY void await_byte(const uint8_t *byte, uint8_t value)
{
	uint64_t deadline = now() + max_wait;

	/* Pairs with the provider's ordering of the tail after the body. */
	for (unsigned int spins = 1; __atomic_load_n(byte, __ATOMIC_ACQUIRE) != value; spins++) {
		if (spins % 4096)
			continue;
		if (now() > deadline)
			fail("timed out waiting for a byte to become %#x; it is %#x", value, *byte);
		sched_yield();
	}
}

/*
 * Returns the first offset from `at` that differs, or `size`. Not memcmp(), which may load a byte
 * twice and so report changing memory as equal.
 */
SPINS_ON_MEMORY static size_t skip_matching(const uint8_t *seen, const uint8_t *expected, size_t at,
					    size_t size)
{
	while (at < size && __atomic_load_n(seen + at, __ATOMIC_RELAXED) == expected[at])
		at++;
	return at;
}

void await_same(const void *seen, const void *expected, size_t size)
{
	uint64_t deadline = now() + max_wait;
	size_t at = 0;

	while ((at = skip_matching(seen, expected, at, size)) < size && now() < deadline)
		usleep(100);
	atomic_thread_fence(memory_order_acquire);
	if (skip_matching(seen, expected, 0, size) < size) {
		expect_same(seen, expected, size);
		fail("%zu bytes changed while they were being checked", size);
	}
}
