/* SPDX-License-Identifier: BSD-2-Clause */
/* When cross-memory attach is used, and doing without it. */
#include "test/shm/support.h"

static size_t attached_by_both(const struct side *s)
{
	size_t mine, theirs;

	barrier(s);
	mine = attached_bytes;
	exchange(s, &mine, &theirs, sizeof(mine));
	return mine + theirs;
}

PROCESS_PAIR(moves_large_transfers_by_default)
{
	struct buf mine = new_buf(s, LARGE);

	need_attach(s);
	join(s);
	for (unsigned int number = 0; number < 2 * TRANSFERS; number++) {
		size_t before = attached_by_both(s);

		transfer(s, s->ep, mine, number, LARGE);
		/* The tail may travel in the ring. */
		BETWEEN(attached_by_both(s) - before, LARGE - 8, LARGE);
	}
}

/* MVAPICH2 can reuse the source of a get's response, of up to 192 KiB, before it has completed. */
CASE(write_that_fits_the_ring_is_read_at_once)
{
	struct side *peer = connected_peer(s);
	struct buf from = filled_buf(s, 192 * KIB, 1), to = new_buf(peer, from.size);

	for (int poll = 0; poll < 1000; poll++)
		expect_empty(peer->recv_evd);
	OK(post_write(s->ep, whole(from), whole_remote(to), 0));
	memset(from.bytes, BLANK, from.size);
	expect_done(s->request_evd, 0, from.size);
	expect_filled(to.bytes, to.size, 1);
}

static void expect_unused(struct side *s, bool turns_it_off)
{
	need_attach(s);
	s = open_named(s, turns_it_off ? "copying" : "plain");
	join(s);
	transfer_all(s);
	EQ(attach_calls, 0);
}

PROCESS_PAIR(initiator_can_turn_it_off)
{
	expect_unused(s, s->active);
}

PROCESS_PAIR(listener_can_turn_it_off)
{
	expect_unused(s, !s->active);
}

/* A connection gives up at its first refusal, so each transfer needs a new one. */
static void refuse_and_transfer(struct side *s, bool refuses, bool midway)
{
	struct buf mine = new_buf(s, LARGE);
	DAT_EP_HANDLE eps[TRANSFERS];
	size_t calls, bytes;

	need_attach(s);
	if (refuses && !midway)
		refuse_attach();
	for (unsigned int i = 0; i < TRANSFERS; i++) {
		eps[i] = new_ep(s);
		join_ep(s, eps[i]);
		if (midway)
			transfer(s, eps[i], mine, i, MIB);
	}
	barrier(s);
	if (refuses && midway)
		refuse_attach();
	calls = attach_calls;
	bytes = attached_bytes;
	for (unsigned int i = 0; i < TRANSFERS; i++)
		for (unsigned int number = 0; number < TRANSFERS; number++)
			transfer(s, eps[i], mine, i + number, number ? 600 * KIB + 5 : LARGE);
	barrier(s);
	EQ(attached_bytes == bytes, refuses);
	/* The provider tries at most once for each connection and direction. */
	if (refuses)
		BETWEEN(attach_calls - calls, TRANSFERS, 2 * TRANSFERS);
}

PROCESS_PAIR(refused_to_the_initiator)
{
	refuse_and_transfer(s, s->active, false);
}

PROCESS_PAIR(refused_to_the_listener)
{
	refuse_and_transfer(s, !s->active, false);
}

PROCESS_PAIR(refused_to_one_end_midway)
{
	refuse_and_transfer(s, s->active, true);
}

PROCESS_PAIR(refused_to_both_ends_midway)
{
	refuse_and_transfer(s, true, true);
}

/* Such a stream changes between system calls and the ring as it goes. */
PROCESS_PAIR(long_stream_to_a_sleeping_target_lands_in_order)
{
	enum {
		WRITES = 10000,
		WINDOW = 16,
		WORDS = 8
	};
	struct buf mine = new_buf(s, (2 * WRITES + WORDS) * sizeof(uint64_t));
	struct buf theirs = exchange_buf(s, mine);
	uint64_t *words = (uint64_t *)mine.bytes;

	join(s);
	for (uint64_t i = 0; s->active && i < 2 * WRITES + WORDS; i++)
		words[i] = i;
	/* Each write lands one word further on than the last, from two words further on. */
	for (uint64_t i = 0; s->active && i < WRITES + WINDOW; i++) {
		size_t size = (1 + i % WORDS) * sizeof(*words);

		if (i >= WINDOW)
			EQ(DTO(expect_completion(s->request_evd, i - WINDOW)).status,
			   DAT_DTO_SUCCESS);
		if (i < WRITES)
			OK(post_write(s->ep, local(mine, 2 * i * sizeof(*words), size),
				      remote(theirs, i * sizeof(*words), size), i));
	}
	barrier(s);
	for (uint64_t i = 0; !s->active && i < WRITES; i++)
		EQ(words[i], 2 * i);
}
