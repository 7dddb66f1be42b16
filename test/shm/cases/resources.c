/* SPDX-License-Identifier: BSD-2-Clause */
/* What the provider takes from the system, and that it gives it back. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "test/shm/support.h"

/* A thread that has been joined stays in /proc briefly. */
static void await_threads(size_t count)
{
	uint64_t deadline = now() + max_wait;

	while (count_files("/proc/self/task/*") != count && now() < deadline)
		usleep(1000);
	EQ(count_files("/proc/self/task/*"), count);
}

static void write_to_shareable(const struct side *s)
{
	struct buf mine = shareable_buf(s, MIB), theirs = exchange_buf(s, mine);

	OK(post_write(s->ep, local(mine, 0, 8), remote(theirs, 8, 8), 1));
	expect_done(s->request_evd, 1, 8);
	barrier(s);
}

PROCESS_PAIR(nothing_is_left_after_close)
{
	size_t descriptors = count_files("/proc/self/fd/*");
	size_t threads = count_files("/proc/self/task/*");
	size_t mappings = find_mappings("memfd:anydapl", NULL);
	size_t files = find_mappings(" /dev/shm/", NULL) + count_files("/dev/shm/*dapl*");

	s = open_named(s, "plain");
	join(s);
	transfer_all(s);
	write_to_shareable(s);
	/* The peer's control page, a view of it, our own, the segment and the allocation. */
	AT_LEAST(find_mappings("memfd:anydapl", NULL), mappings + 4);
	EQ(find_mappings(" /dev/shm/", NULL) + count_files("/dev/shm/*dapl*"), files);
	close_side(s);
	EQ(count_files("/proc/self/fd/*"), descriptors);
	EQ(find_mappings("memfd:anydapl", NULL), mappings);
	await_threads(threads);
}

PROCESS_PAIR(idle_bulk_space_is_released)
{
	struct buf mine;

	s = open_named(s, "copying");
	mine = new_buf(s, LARGE);
	join(s);
	for (int round = 0; round < 2; round++) {
		size_t most = 0;

		for (unsigned int number = 0; number < TRANSFERS; number++) {
			transfer(s, s->ep, mine, number, MIB);
			most = MAX(most, resident_bulk());
		}
		AT_LEAST(most, SHM_BULK_SIZE);
		await_bulk_release();
		barrier(s);
	}
}

/* A size in /proc/self/status, in bytes. */
static size_t status_size(const char *field)
{
	FILE *status = fopen("/proc/self/status", "r");
	size_t size = 0;
	char line[512];

	CHECK(status);
	while (fgets(line, sizeof(line), status))
		if (!strncmp(line, field, strlen(field)))
			size = strtoul(line + strlen(field), NULL, 10) * KIB;
	fclose(status);
	AT_LEAST(size, 1);
	return size;
}

static uint8_t *pointer_to(const struct side *s, struct buf theirs)
{
	DAT_RMR_TRIPLET range = whole_remote(theirs);
	void *pointer;

	OK(dat_ext_direct_pointer(s->ep, &range, DAT_MEM_PRIV_REMOTE_WRITE_FLAG, &pointer));
	return pointer;
}

/* The passive end allocates, and registers the last bytes. */
static struct buf offer_allocation(const struct side *s, size_t size, void **memory)
{
	struct buf mine = { 0 }, theirs;

	if (!s->active) {
		OK(dat_ext_mem_alloc(s->ia, size, memory));
		mine = register_memory(s, (uint8_t *)*memory + size - 8, 8, all_rights(s));
	}
	theirs = exchange_buf(s, mine);
	return s->active ? theirs : mine;
}

/* AddressSanitizer's shadow of all these addresses would have page tables of its own. */
__attribute__((no_sanitize_address)) static void store_unchecked(volatile uint8_t *to,
								 const uint8_t *from)
{
	for (int i = 0; i < 8; i++)
		to[i] = from[i];
}

/* The active end writes to each of many allocations. It returns its first pointer, if any. */
static uint8_t *churn(const struct side *s, unsigned int rounds, size_t size, bool by_pointer)
{
	struct buf from = new_buf(s, 8);
	uint8_t *first = NULL;

	for (unsigned int round = 0; round < rounds; round++) {
		void *memory = NULL;
		struct buf target = offer_allocation(s, size, &memory);

		trying("round %u", round);
		fill(from.bytes, 8, round);
		if (s->active && by_pointer) {
			first = first ? first : pointer_to(s, target);
			store_unchecked(pointer_to(s, target), from.bytes);
			fill(first, 8, round ? rounds : 0);
		} else if (s->active) {
			OK(post_write(s->ep, whole(from), whole_remote(target), round));
			expect_done(s->request_evd, round, 8);
		}
		barrier(s);
		if (!s->active) {
			expect_filled(target.bytes, 8, round);
			OK(dat_lmr_free(target.lmr));
			OK(dat_ext_mem_free(s->ia, memory));
		}
	}
	return first;
}

enum {
	CHURN_ROUNDS = 2000,
	/* Each takes a page of page tables, where those are smallest. */
	CHURN_SIZE = 2 << 20,
};

static void expect_few_page_tables(size_t before)
{
	BETWEEN(status_size("VmPTE:"), 0, before + MIB);
}

PROCESS_PAIR(writes_to_freed_memory_leave_nothing_mapped)
{
	size_t tables, space, mappings;

	join(s);
	churn(s, 1, CHURN_SIZE, false);
	tables = status_size("VmPTE:");
	space = status_size("VmSize:");
	mappings = find_mappings("memfd:anydapl", NULL);
	churn(s, CHURN_ROUNDS, CHURN_SIZE, false);
	expect_few_page_tables(tables);
	BETWEEN(status_size("VmSize:"), 0, space + 256 * MIB);
	BETWEEN(find_mappings("memfd:anydapl", NULL), 0, mappings + 8);
}

struct counter {
	volatile uint64_t *word;
	uint64_t count;
	atomic_bool done;
};

static void *count_up(void *argument)
{
	struct counter *counter = argument;

	for (; !counter->done; counter->count++)
		++*counter->word;
	return NULL;
}

/* Meanwhile a thread uses a pointer to live memory, and must lose no store. */
PROCESS_PAIR(pointers_to_freed_memory_keep_no_page_tables)
{
	struct counter counter = { 0 };
	size_t tables, mappings;
	pthread_t thread = 0;
	uint64_t count;
	struct buf live;
	uint8_t *stale;
	void *memory;

	join(s);
	live = offer_allocation(s, 8, &memory);
	if (s->active) {
		counter.word = (uint64_t *)pointer_to(s, live);
		thread = start_thread(count_up, &counter);
	}
	tables = status_size("VmPTE:");
	mappings = find_mappings("memfd:anydapl", NULL);
	stale = churn(s, CHURN_ROUNDS, CHURN_SIZE, true);
	expect_few_page_tables(tables);
	BETWEEN(find_mappings("memfd:anydapl", NULL), 0, mappings + 10);
	if (s->active) {
		counter.done = true;
		EQ(pthread_join(thread, NULL), 0);
		expect_filled(stale, 8, CHURN_ROUNDS);
	}
	exchange(s, &counter.count, &count, sizeof(count));
	if (!s->active)
		EQ(*(uint64_t *)live.bytes, count);
}

PROCESS_PAIR(late_allocation_is_reached_with_little_address_space)
{
	struct rlimit usual;

	join(s);
	churn(s, 64, 128 * MIB, false);
	EQ(getrlimit(RLIMIT_AS, &usual), 0);
	if (s->active)
		EQ(setrlimit(RLIMIT_AS, &(struct rlimit){ status_size("VmSize:") + 512 * MIB,
							  usual.rlim_max }),
		   0);
	churn(s, 2, CHURN_SIZE, true);
	EQ(setrlimit(RLIMIT_AS, &usual), 0);
}
