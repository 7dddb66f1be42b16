/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Programs written for hardware assume that the last 8 bytes of a transfer are placed last, and
 * once.
 */
#include <sched.h>

#include "test/conformance/fixture.h"

enum {
	TAIL = 8,
	/* An unordered copy shows the tail early once in some hundreds of rounds. */
	MOST_ROUNDS = 1500,
	LEAST_ROUNDS = 8,
	TIME_PER_SIZE = 2 * MOMENT,
};

struct race {
	struct side *s;
	enum kind kind;
	struct buf buf, theirs;
	uint8_t *expected;
};

/* A program would accept a half-written length as valid, so the word must arrive in one store. */
SPINS_ON_MEMORY static void await_whole_word(const uint8_t *at, const uint8_t *expected)
{
	const uint32_t blank = BLANK * 0x01010101U;
	uint64_t deadline = now() + max_wait;
	uint32_t seen;

	/* Pairs with the provider's ordering of the tail after the body. */
	for (unsigned int spins = 1;
	     (seen = __atomic_load_n((const uint32_t *)at, __ATOMIC_ACQUIRE)) == blank; spins++) {
		if (spins % 4096 == 0) {
			CHECK(now() < deadline);
			sched_yield();
		}
	}
	expect_same(&seen, expected, sizeof(seen));
}

static void watch_tail(const struct race *race, size_t size, uint64_t round)
{
	size_t body = size - TAIL, flag = body + round % TAIL, edge = MIN(body, 256);
	uint8_t *bytes = race->buf.bytes;

	if (size % TAIL == 0 && flag % 4 == 0)
		await_whole_word(bytes + flag, race->expected + flag);
	else
		await_byte(bytes + flag, race->expected[flag]);
	tsan_synchronize(race->s->ep);
	/*
	 * First check the bytes that are most likely to be late, while they may still be in flight.
	 */
	expect_same(bytes + body - edge, race->expected + body - edge, edge);
	expect_same(bytes, race->expected, body);
	/* Programs clear the flag at once; a second store would set it again. */
	for (size_t i = body; i < size; i++)
		await_byte(bytes + i, race->expected[i]);
	memset(bytes + body, BLANK, TAIL);
}

static void run_round(const struct race *race, size_t size, uint64_t round)
{
	DAT_LMR_TRIPLET segment = local(race->buf, 0, size);
	struct side *s = race->s;

	memset(race->buf.bytes, BLANK, size);
	fill(s->active ? race->buf.bytes : race->expected, size, round);
	if (!s->active && race->kind == SEND)
		OK(post_recv(s->ep, segment, round));
	barrier(s);
	if (s->active) {
		OK(post_one(s->ep, race->kind, segment, whole_remote(race->theirs), round));
		expect_done(s->request_evd, round, size);
	} else {
		watch_tail(race, size, round);
		if (race->kind == SEND)
			expect_done(s->recv_evd, round, size);
	}
}

static void run_race(struct side *s, enum kind kind)
{
	static const size_t sizes[] = { 8, 16, 45, 64, 200, 1021, 4096, 20003, 128 * KIB, MIB + 5 };
	struct race race = { s, kind, new_buf(s, MIB + 5), .expected = new_memory(MIB + 5) };

	need(s, DAT_ATTR_TAIL_LAST);
	race.theirs = exchange_buf(s, race.buf);
	join(s);
	for (size_t i = 0; i < COUNT(sizes); i++) {
		size_t size = size_limit(s, sizes[i]);
		uint64_t end = now() + TIME_PER_SIZE;
		bool mine = true, theirs = true;

		for (uint64_t round = 0; mine && theirs; round++) {
			trying("%zu bytes, round %d", size, (int)round);
			run_round(&race, size, round);
			mine = round < LEAST_ROUNDS || (round < MOST_ROUNDS && now() < end);
			exchange(s, &mine, &theirs, sizeof(mine));
			if (!s->active)
				expect_blank(race.buf.bytes + size - TAIL, TAIL);
		}
	}
}

MEMORY_PAIR(of_a_write)
{
	run_race(s, WRITE);
}

PAIR(of_a_send)
{
	run_race(s, SEND);
}
