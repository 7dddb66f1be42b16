/* SPDX-License-Identifier: BSD-2-Clause */
/* Puts and gets. While one end works, the other waits in barrier(), and so makes no call. */
#include <sys/mman.h>
#include <sched.h>

#include "test/rma/support.h"

/* Puts from one place, gets back into another, and checks the bytes on either side of that. */
static void round_trip(struct end *end, uint8_t *from, uint8_t *into, size_t size)
{
	trying("%zu bytes", size);
	fill(from, size, size);
	memset(into, BLANK, size + 2);
	RMA(dat_rma_put(end->peer, from, size, end->theirs + 3, &end->request));
	RMA(dat_rma_wait(&end->request, max_wait));
	memset(from, 0, size);
	RMA(dat_rma_get(end->peer, into + 1, size, end->theirs + 3, &end->request));
	RMA(dat_rma_wait(&end->request, max_wait));
	expect_filled(into + 1, size, size);
	expect_blank(into, 1);
	expect_blank(into + 1 + size, 1);
}

/* The passive end is the first to work. */
PROCESS_PAIR(every_size_from_any_memory)
{
	static const size_t sizes[] = { 0, 1, 1023, 4096, 4097, 32 * KIB, 32 * KIB + 1, 100000 };
	struct end end = pair_up(s, 256 * KIB);
	uint8_t *heap = new_memory(256 * KIB);

	for (int turn = 0; turn < 2; turn++) {
		for (size_t i = 0; turn == s->active && i < COUNT(sizes); i++) {
			round_trip(&end, heap + 1, heap + 128 * KIB, sizes[i]);
			round_trip(&end, end.mine + 1, end.mine + 128 * KIB, sizes[i]);
		}
		barrier(s);
		if (turn != s->active)
			expect_filled(end.mine + 3, 100000, 100000);
		barrier(s);
	}
	part(s, &end);
}

PROCESS_PAIR(long_transfers_are_split)
{
	const size_t size = 4 * MIB + 40000;
	struct end end = pair_up(s, size + 3);

	if (s->active)
		round_trip(&end, end.mine, new_memory(size + 2), size);
	part(s, &end);
}

/* With room for one registration the pieces take turns, and with none they are copied. */
PROCESS_PAIR(memory_that_cannot_be_registered)
{
	const size_t size = 9 * MIB;
	struct end end = pair_up(s, size + 3);
	uint8_t *from = new_memory(size), *into = new_memory(size + 2);

	faults.limits_regions = true;
	for (int room = 1; s->active && room >= 0; room--) {
		faults.large_regions = room;
		faults.refusals = 0;
		round_trip(&end, from, into, size - room);
		AT_LEAST(faults.refusals, 2);
		EQ(faults.large_regions, room);
	}
	part(s, &end);
}

static void stride_out_and_back(struct end *end, uint8_t *base, size_t length, ptrdiff_t stride,
				size_t count)
{
	size_t gap = (stride < 0 ? -stride : stride) - length, span = count * (length + gap);
	uint8_t *first = stride < 0 ? base + span + stride : base,
		*packed = new_memory(count * length);
	uint8_t *expected = new_memory(span);

	trying("%zu blocks of %zu bytes, %td apart", count, length, stride);
	memset(base, BLANK, span);
	for (size_t i = 0; i < count; i++)
		fill(first + (ptrdiff_t)i * stride, length, i + length);
	memcpy(expected, base, span);
	RMA(dat_rma_put_strided(end->peer, first, length, stride, count, end->theirs, NULL));
	RMA(dat_rma_get(end->peer, packed, count * length, end->theirs, &end->request));
	RMA(dat_rma_wait(&end->request, max_wait));
	for (size_t i = 0; i < count; i++)
		expect_filled(packed + i * length, length, i + length);

	memset(base, BLANK, span);
	RMA(dat_rma_get_strided(end->peer, first, length, stride, count, end->theirs,
				&end->request));
	RMA(dat_rma_wait(&end->request, max_wait));
	expect_same(base, expected, span);
}

PROCESS_PAIR(strided)
{
	struct end end = pair_up(s, 256 * KIB);
	uint8_t *const bases[] = { end.mine, new_memory(256 * KIB) };

	for (size_t i = 0; s->active && i < COUNT(bases); i++) {
		stride_out_and_back(&end, bases[i], 7, 12, 2000);
		stride_out_and_back(&end, bases[i], 8, -24, 600);
		stride_out_and_back(&end, bases[i], 100, 100, 50);
		stride_out_and_back(&end, bases[i], 1500, 1501, 40);
		stride_out_and_back(&end, bases[i], 33000, -33008, 3);
	}
	part(s, &end);
}

static void scatter_out_and_back(struct end *end)
{
	static const size_t lengths[] = { 0, 5, 40000, 3, 0, 0, 2000, 4096, 1, 5000, 34000, 9, 0 };
	struct iovec blocks[COUNT(lengths)], copy[COUNT(lengths)];
	uint8_t *packed = new_memory(128 * KIB);
	size_t total = 0;

	for (size_t i = 0; i < COUNT(lengths); total += lengths[i++]) {
		blocks[i] = (struct iovec){ i % 2 ? new_memory(lengths[i]) : end->mine + total + i,
					    lengths[i] };
		fill(blocks[i].iov_base, lengths[i], i);
	}
	memcpy(copy, blocks, sizeof(copy));
	RMA(dat_rma_putv(end->peer, copy, COUNT(copy), end->theirs, NULL));
	memset(copy, 0, sizeof(copy));
	RMA(dat_rma_get(end->peer, packed, total, end->theirs, &end->request));
	RMA(dat_rma_wait(&end->request, max_wait));
	for (size_t i = 0; i < COUNT(lengths); packed += lengths[i++]) {
		expect_filled(packed, lengths[i], i);
		memset(blocks[i].iov_base, 0, lengths[i]);
	}
	RMA(dat_rma_getv(end->peer, blocks, COUNT(blocks), end->theirs, &end->request));
	RMA(dat_rma_wait(&end->request, max_wait));
	for (size_t i = 0; i < COUNT(lengths); i++)
		expect_filled(blocks[i].iov_base, lengths[i], i);
}

PROCESS_PAIR(scattered)
{
	struct end end = pair_up(s, 128 * KIB);

	if (s->active)
		scatter_out_and_back(&end);
	part(s, &end);
}

/*
 * Each put covers its own word and overwrites the next, so only their order gives the right result.
 */
PROCESS_PAIR(many_requests_keep_their_order)
{
	enum {
		WORDS = 300
	};
	struct end end = pair_up(s, (WORDS + 1) * sizeof(uint64_t) * 2);
	uint64_t *exposed = (uint64_t *)end.mine, pairs[WORDS][2], seen[WORDS];
	DAT_RMA_REQUEST requests[WORDS];

	for (size_t i = 0; s->active && i < WORDS; i++) {
		uint64_t *from = i % 3 ? &exposed[2 * i] : pairs[i];

		from[0] = i;
		from[1] = UINT64_MAX;
		RMA(dat_rma_put(end.peer, from, sizeof(*pairs), end.theirs + i * sizeof(*seen),
				NULL));
	}
	if (s->active)
		flush(&end);
	barrier(s);
	for (size_t i = 0; s->active && i < WORDS; i++)
		RMA(dat_rma_get(end.peer, &seen[i], sizeof(*seen), end.theirs + i * sizeof(*seen),
				&requests[i]));
	if (s->active)
		RMA(dat_rma_wait_all(requests, WORDS, max_wait));
	for (size_t i = 0; i < WORDS; i++)
		EQ(s->active ? seen[i] : exposed[i], i);
	part(s, &end);
}

PROCESS_PAIR(fence_makes_puts_visible_and_test_sees_it)
{
	struct end end = pair_up(s, 20000);

	for (uint64_t round = 0; round < 20; round++) {
		uint64_t deadline = now() + max_wait;
		DAT_BOOLEAN done = !s->active;

		if (s->active) {
			fill(end.mine, 20000, round);
			RMA(dat_rma_put(end.peer, end.mine, 20000, end.theirs, NULL));
			RMA(dat_rma_fence(end.peer, &end.request));
		}
		while (!done) {
			CHECK(now() < deadline);
			RMA(dat_rma_test(&end.request, &done));
			sched_yield();
		}
		barrier(s);
		expect_filled(end.mine, 20000, round);
		barrier(s);
	}
	part(s, &end);
}

/* Each end in turn fences more puts than can be posted at once, and then a get. */
static void fence_costs(const struct side *s, unsigned int reads)
{
	const size_t size = 20000, count = 40;
	struct end end = pair_up(s, count * size);
	uint8_t *from = new_memory(count * size), *into = new_memory(size);
	DAT_BOOLEAN done;

	fill(from, count * size, 1);
	for (int turn = 0; turn < 2; turn++) {
		if (turn != s->active) {
			barrier(s);
			expect_filled(end.mine, count * size, 1);
			continue;
		}
		faults.reads = 0;
		faults.is_slow = true;
		for (size_t at = 0; at < count * size; at += size)
			RMA(dat_rma_put(end.peer, from + at, size, end.theirs + at, NULL));
		RMA(dat_rma_fence(end.peer, &end.request));
		RMA(dat_rma_test(&end.request, &done));
		CHECK(!done);
		faults.is_slow = false;
		RMA(dat_rma_wait(&end.request, max_wait));
		EQ(faults.reads, reads);
		barrier(s);
		RMA(dat_rma_get(end.peer, into, size, end.theirs, NULL));
		flush(&end);
		expect_same(into, from, size);
	}
	part(s, &end);
}

PROCESS_PAIR(fence_reads_only_without_delivery_complete)
{
	fence_costs(s, !has(s, DAT_ATTR_DELIVERY_COMPLETE));
}

PROCESS_PAIR(fence_reads_if_either_end_lacks_delivery_complete)
{
	faults.is_plain = s->active;
	fence_costs(s, 1);
}

/* An adapter that pins would go on using the old pages, were a registration kept. */
PROCESS_PAIR(new_pages_at_an_old_address)
{
	const size_t size = 64 * KIB;
	struct end end = pair_up(s, size + 3);
	uint8_t *pages = NULL;

	for (size_t round = 0; s->active && round < 3; round++) {
		pages = mmap(pages, 2 * size, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | (pages ? MAP_FIXED : 0), -1, 0);
		CHECK(pages != MAP_FAILED);
		round_trip(&end, pages, pages + size, size - 2 - round);
	}
	if (s->active) {
		fill(pages, size, 1);
		CHECK(!mprotect(pages, size, PROT_READ));
		RMA(dat_rma_put(end.peer, pages, size, end.theirs, NULL));
		flush(&end);
	}
	barrier(s);
	if (!s->active)
		expect_filled(end.mine, size, 1);
	part(s, &end);
}

PROCESS_PAIR(sink_has_the_rights_that_iwarp_may_need)
{
	struct end end;
	uint8_t *into = new_memory(64 * KIB);

	faults.is_plain = s->active;
	end = pair_up(s, 64 * KIB);
	RMA(dat_rma_get(end.peer, into, 64 * KIB, end.theirs, &end.request));
	RMA(dat_rma_wait(&end.request, max_wait));
	if (s->active || s->provider.rdma_write_for_rdma_read_req)
		CHECK(faults.rights & DAT_MEM_PRIV_REMOTE_WRITE_FLAG);
	else if (s->attr.extension_supported == DAT_EXTENSION_IB)
		CHECK(!(faults.rights & DAT_MEM_PRIV_REMOTE_WRITE_FLAG));
	part(s, &end);
}

PROCESS_PAIR(bad_transfers_are_refused_and_harm_nothing)
{
	struct end end = pair_up(s, 100);
	const struct iovec missing = { NULL, 1 },
			   huge[] = { { end.mine, SIZE_MAX }, { end.mine, 2 } };
	const DAT_RMA_REQUEST none = { 0 };
	uint8_t bytes[101] = { 0 };

	REFUSED(dat_rma_put(end.peer, bytes, 101, end.theirs, NULL), DAT_PRIVILEGES_VIOLATION,
		"101 bytes at");
	FAILS(dat_rma_put(end.peer, end.mine, 2, end.theirs + 99, NULL), DAT_PRIVILEGES_VIOLATION);
	FAILS(dat_rma_get(end.peer, bytes, 2, end.theirs - 1, NULL), DAT_PRIVILEGES_VIOLATION);
	FAILS(dat_rma_get(end.peer, bytes, SIZE_MAX, end.theirs + 1, NULL),
	      DAT_PRIVILEGES_VIOLATION);
	FAILS(dat_rma_put_notify(end.peer, bytes, 1, 0, 0, NULL), DAT_PRIVILEGES_VIOLATION);
	FAILS(dat_rma_put_strided(end.peer, bytes, 2, 2, SIZE_MAX / 2 + 2, end.theirs, NULL),
	      DAT_LENGTH_ERROR);
	FAILS(dat_rma_putv(end.peer, huge, 2, end.theirs, NULL), DAT_LENGTH_ERROR);
	REFUSED(dat_rma_getv(end.peer, &missing, 1, end.theirs, NULL), DAT_INVALID_PARAMETER,
		"block 0");
	FAILS_WITH(dat_rma_put(NULL, bytes, 1, end.theirs, NULL), DAT_INVALID_PARAMETER,
		   DAT_INVALID_ARG1);
	FAILS_WITH(dat_rma_get(end.peer, NULL, 1, end.theirs, NULL), DAT_INVALID_PARAMETER,
		   DAT_INVALID_ARG2);
	FAILS(dat_rma_wait(NULL, 0), DAT_INVALID_PARAMETER);
	RMA(dat_rma_wait(&none, 0));
	flush(&end);
	barrier(s);
	expect_blank(end.mine, 100);
	part(s, &end);
}
