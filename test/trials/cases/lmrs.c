/* SPDX-License-Identifier: BSD-2-Clause */
/* Many LMRs on one adapter. */
#include <sys/mman.h>
#include <unistd.h>

#include "test/conformance/old_kernel.h"
#include "test/trials/costs.h"

static struct costs measure_lmrs(struct side *s, unsigned int count)
{
	const unsigned int writes = trial_size(1000, 100000);
	struct buf *regions = new_memory(count * sizeof(*regions));
	uint64_t *words = new_memory(count * sizeof(*words));
	struct side *peer = open_side();
	struct buf from = filled_buf(peer, sizeof(*words), 1);
	struct costs costs = { 0 };

	renew_ep(s);
	connect_sides(peer, s);
	start_clock(&costs);
	for (unsigned int i = 0; i < count; i++)
		regions[i] = register_memory(s, &words[i], sizeof(*words), all_rights(s));
	charge(&costs, "dat_lmr_create", count);
	for (unsigned int i = 0; i < writes; i++) {
		struct buf target = regions[draw_below(count)];

		OK(post_write(peer->ep, whole(from), whole_remote(target), i));
		expect_empty(s->recv_evd);
		expect_done(peer->request_evd, i, from.size);
		await_same(target.bytes, from.bytes, from.size);
		memset(target.bytes, BLANK, target.size);
	}
	charge(&costs, "a write to any of them", writes);
	for (unsigned int i = 0; i < count; i++)
		OK(dat_lmr_free(regions[i].lmr));
	charge(&costs, "dat_lmr_free", count);
	close_side(peer);
	expect_ending(s->conn_evd, s->ep);
	return costs;
}

CASE(costs)
{
	const unsigned int count = trial_size(10000, 100000);

	if (s->attr.max_lmrs <= (DAT_COUNT)count)
		skip("max_lmrs is not above %u", count);
	compare(s, "LMRs", count, measure_lmrs);
}

static struct costs measure_allocations(struct side *s, unsigned int count)
{
	struct buf *regions = new_memory(count * sizeof(*regions));
	struct costs costs = { 0 };
	void *memory;

	start_clock(&costs);
	for (unsigned int i = 0; i < count; i++) {
		OK(dat_ext_mem_alloc(s->ia, 1, &memory));
		regions[i].bytes = memory;
	}
	charge(&costs, "dat_ext_mem_alloc", count);
	for (unsigned int i = 0; i < count; i++)
		regions[i] = register_memory(s, regions[i].bytes, 1, all_rights(s));
	charge(&costs, "dat_lmr_create", count);
	for (unsigned int i = count; i--;) {
		OK(dat_lmr_free(regions[i].lmr));
		OK(dat_ext_mem_free(s->ia, regions[i].bytes));
	}
	charge(&costs, "freeing both", count);
	return costs;
}

/* Each allocation is a mapping, and a process may have about 65,000 mappings. */
CASE(costs_with_an_allocation_each)
{
	use_allocated_memory(s);
	compare(s, "allocations", trial_size(1000, 30000), measure_allocations);
}

static void register_often(const struct side *s, struct costs *costs, const char *what,
			   uint8_t *memory, size_t size, bool resident)
{
	const unsigned int times = trial_size(20, 1000);

	start_clock(costs);
	for (unsigned int i = 0; i < times; i++) {
		OK(dat_lmr_free(register_memory(s, memory, size, all_rights(s)).lmr));
		if (!resident)
			EQ(madvise(memory, size, MADV_DONTNEED), 0);
	}
	charge(costs, what, times);
}

/* The region lies above `count` mappings of a page, and has as many pages itself. */
static struct costs measure_among_mappings(struct side *s, unsigned int count)
{
	const size_t page = getpagesize(), size = count * page;
	uint8_t *below = mmap(NULL, 2 * size, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	uint8_t *region = below + size;
	struct costs costs = { 0 };

	CHECK(below != MAP_FAILED);
	for (size_t i = 1; i < count; i += 2)
		EQ(mprotect(below + i * page, page, PROT_NONE), 0);
	register_often(s, &costs, "untouched memory", region, size, false);
	memset(region, BLANK, size);
	register_often(s, &costs, "resident memory", region, size, true);
	EQ(munmap(below, 2 * size), 0);
	return costs;
}

CASE(costs_among_many_mappings)
{
	compare(s, "mappings", trial_size(5000, 50000), measure_among_mappings);
}

CASE(costs_among_many_mappings_on_an_old_kernel)
{
	refuse_procmap_query();
	case_costs_among_many_mappings(s);
}
