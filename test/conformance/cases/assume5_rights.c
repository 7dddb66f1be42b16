/* SPDX-License-Identifier: BSD-2-Clause */
/* Hardware refuses to register memory that the process cannot reach with the rights asked for. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "test/conformance/old_kernel.h"
#include "test/conformance/window.h"

enum {
	HOLE = -1,
	READ_WRITE = PROT_READ | PROT_WRITE,
};

/* With no free descriptor the provider cannot open /proc, and must check memory another way. */
static bool without_descriptors;

/* One case for each method by which a software provider may check memory. */
#define EACH_WAY(fn)                        \
	BODY(fn);                           \
	CASE(fn##_on_an_old_kernel)         \
	{                                   \
		refuse_procmap_query();     \
		case_##fn(s);               \
	}                                   \
	CASE(fn##_without_descriptors)      \
	{                                   \
		without_descriptors = true; \
		case_##fn(s);               \
	}                                   \
	REGISTER(fn, ALONE) BODY(fn)

static size_t pages(size_t count)
{
	return count * (size_t)getpagesize();
}

static DAT_RETURN try_region(const struct side *s, DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION region,
			     size_t size, DAT_MEM_PRIV_FLAGS rights)
{
	struct rlimit limit;
	DAT_LMR_HANDLE lmr;
	DAT_RETURN result;

	EQ(getrlimit(RLIMIT_NOFILE, &limit), 0);
	if (without_descriptors)
		EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, limit.rlim_max }), 0);
	result = dat_lmr_create(s->ia, type, region, size, s->pz, rights, DAT_VA_TYPE_VA, &lmr,
				NULL, NULL, NULL, NULL);
	EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
	return result ? result : dat_lmr_free(lmr);
}

static void expect_allowed(const struct side *s, const void *memory, size_t size,
			   DAT_MEM_PRIV_FLAGS rights, bool allowed)
{
	DAT_REGION_DESCRIPTION region = { .for_va = (void *)(uintptr_t)memory };

	check_return("dat_lmr_create", try_region(s, DAT_MEM_TYPE_VIRTUAL, region, size, rights),
		     allowed ? DAT_SUCCESS : DAT_INVALID_PARAMETER, ANY_SUBTYPE);
}

/* `protection` is the least that any page of the range has. */
static void expect_rights(const struct side *s, const void *memory, size_t size, int protection)
{
	bool reads = protection == PROT_READ || protection == READ_WRITE;
	bool writes = protection == READ_WRITE;

	expect_allowed(s, memory, size, DAT_MEM_PRIV_NONE_FLAG, reads);
	expect_allowed(s, memory, size, DAT_MEM_PRIV_READ_FLAG, reads);
	expect_allowed(s, memory, size, DAT_MEM_PRIV_LOCAL_WRITE_FLAG, writes);
	expect_allowed(s, memory, size, DAT_MEM_PRIV_REMOTE_WRITE_FLAG, writes);
	if (supports(s, FETCH_ADD))
		expect_allowed(s, memory, size, (DAT_MEM_PRIV_FLAGS)DAT_IB_MEM_PRIV_REMOTE_ATOMIC,
			       writes);
}

#define expect_rights(...) AT(expect_rights(__VA_ARGS__))

static uint8_t *map(size_t size, int sharing, int fd, size_t offset)
{
	void *memory = mmap(NULL, size, READ_WRITE, sharing | (fd < 0 ? MAP_ANONYMOUS : 0), fd,
			    (off_t)offset);

	CHECK(memory != MAP_FAILED);
	return memory;
}

static void protect(uint8_t *memory, size_t size, int protection)
{
	EQ(protection == HOLE ? munmap(memory, size) : mprotect(memory, size, protection), 0);
}

/* With free space on both sides, so that the process's next mapping does not land in a hole. */
static uint8_t *map_apart(size_t size)
{
	const size_t gap = (size_t)256 * MIB;
	uint8_t *all = mmap(NULL, gap + size + gap, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(all != MAP_FAILED);
	protect(all + gap, size, READ_WRITE);
	protect(all, gap, HOLE);
	protect(all + gap + size, gap, HOLE);
	return all + gap;
}

/* Ranges that stop just short of the odd page are accepted, and those one byte into it are not. */
static void try_odd_page(const struct side *s, size_t total, size_t odd, int protection,
			 bool resident)
{
	const size_t size = pages(total), start = pages(odd), end = pages(odd + 1);
	uint8_t *memory = map_apart(size);

	trying("page %zu of %zu %s ones, protection %d", odd, total,
	       resident ? "resident" : "untouched", protection);
	if (resident)
		fill(memory, size, 1);
	protect(memory + start, pages(1), protection);
	expect_rights(s, memory, size, protection);
	expect_rights(s, memory, start + 1, protection);
	expect_rights(s, memory + end - 1, size - end + 1, protection);
	if (start)
		expect_rights(s, memory + 1, start - 1, READ_WRITE);
	if (end < size)
		expect_rights(s, memory + end, size - end, READ_WRITE);
	if (resident)
		expect_filled(memory, start, 1);
	/* Check that no other mapping has filled the hole. */
	if (protection == HOLE)
		EQ(mincore(memory + start, 1, &(unsigned char){ 0 }), -1);
	EQ(munmap(memory, size), 0);
}

EACH_WAY(one_page_among_good_ones)
{
	static const size_t places[][2] = { { 1, 0 },	{ 2, 0 },   { 3, 1 },  { 40, 0 },
					    { 40, 13 }, { 40, 38 }, { 40, 39 } };
	static const int protections[] = { PROT_READ, PROT_NONE, HOLE };

	for (size_t i = 0; i < COUNT(places); i++)
		for (size_t j = 0; j < 2 * COUNT(protections); j++)
			try_odd_page(s, places[i][0], places[i][1], protections[j / 2], j % 2);
}

EACH_WAY(range_of_many_mappings)
{
	const size_t size = pages(30);
	uint8_t *memory = map(size, MAP_PRIVATE, -1, 0);

	for (size_t at = 0; at < size; at += pages(5))
		EQ(mmap(memory + at, pages(2), READ_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED,
			-1, 0),
		   memory + at);
	expect_rights(s, memory, size, READ_WRITE);
	fill(memory, size, 1);
	expect_rights(s, memory, size, READ_WRITE);
	protect(memory + pages(20), pages(1), PROT_READ);
	expect_rights(s, memory, size, PROT_READ);
	expect_filled(memory, size, 1);
}

EACH_WAY(constants_the_stack_and_wild_addresses)
{
	static const char constant[] = "constant";
	uint8_t stack[100000];

	expect_rights(s, constant, sizeof(constant), PROT_READ);
	expect_rights(s, stack, sizeof(stack), READ_WRITE);
	expect_rights(s, (void *)8, 8, HOLE);
	expect_rights(s, (void *)(UINTPTR_MAX - pages(4)), 8, HOLE);
}

/* The file has three pages and a byte, and the mapping starts at the second. */
static void try_file(const struct side *s, int fd, int sharing)
{
	uint8_t *memory = map(pages(8), sharing, fd, pages(1));

	EQ(ftruncate(fd, (off_t)pages(3) + 1), 0);
	expect_rights(s, memory, pages(3) + 1, PROT_NONE);
	expect_rights(s, memory, pages(3), READ_WRITE);
	expect_rights(s, memory, pages(8), PROT_NONE);
	EQ(mmap(memory + pages(4), pages(4), READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
		-1, 0),
	   memory + pages(4));
	expect_rights(s, memory, pages(8), PROT_NONE);
	EQ(ftruncate(fd, (off_t)pages(5)), 0);
	expect_rights(s, memory, pages(8), READ_WRITE);
	EQ(ftruncate(fd, 0), 0);
	expect_rights(s, memory, 1, PROT_NONE);
	EQ(munmap(memory, pages(8)), 0);
}

static char *file_name;

static int make_file(void)
{
	const char *directory = getenv("TMPDIR");
	int fd;

	CHECK(asprintf(&file_name, "%s/datconform XXXXXX", directory ? directory : "/tmp") > 0);
	fd = mkstemp(file_name);
	CHECK(fd >= 0);
	return fd;
}

/* A device may not pin a disk's shared pages for writing, so only the memfd is shared. */
EACH_WAY(file_mapped_past_its_end)
{
	int fd = make_file();

	trying("a file");
	try_file(s, fd, MAP_PRIVATE);
	EQ(unlink(file_name), 0);
	trying("a deleted file");
	try_file(s, fd, MAP_PRIVATE);
	trying("a memfd");
	try_file(s, memfd_create("region", 0), MAP_SHARED);
}

EACH_WAY(lmr_from_an_lmr_gains_no_right)
{
	uint8_t *memory = map(pages(3), MAP_PRIVATE, -1, 0);
	DAT_REGION_DESCRIPTION region;

	if (!(s->provider.lmr_mem_types_supported & DAT_MEM_TYPE_LMR))
		skip("lmr_mem_types_supported lacks DAT_MEM_TYPE_LMR");
	protect(memory + pages(1), pages(1), PROT_READ);
	region.for_lmr_handle = register_memory(s, memory, pages(3), DAT_MEM_PRIV_READ_FLAG).lmr;
	OK(try_region(s, DAT_MEM_TYPE_LMR, region, 1, DAT_MEM_PRIV_READ_FLAG));
	FAILS(try_region(s, DAT_MEM_TYPE_LMR, region, 1, DAT_MEM_PRIV_ALL_FLAG),
	      DAT_INVALID_PARAMETER);
}

CASE(window_gains_no_right)
{
	DAT_RMR_HANDLE rmr = new_rmr(s, DAT_RMR_SCOPE_ANY);
	uint8_t *memory = map(pages(1), MAP_PRIVATE, -1, 0);
	struct buf view;

	connected_peer(s);
	protect(memory, pages(1), PROT_READ);
	view = register_memory(s, memory, pages(1), DAT_MEM_PRIV_READ_FLAG);
	FAILS(post_bind(s->ep, rmr, &view, DAT_MEM_PRIV_REMOTE_WRITE_FLAG, 1,
			DAT_COMPLETION_DEFAULT_FLAG),
	      DAT_PRIVILEGES_VIOLATION);
}

CASE(forked_child_is_checked_against_its_own_memory)
{
	uint8_t *memory = map(pages(2), MAP_PRIVATE, -1, 0);
	pid_t child;

	need_no_pinning(s);
	protect(memory, pages(1), PROT_READ);
	expect_rights(s, memory, pages(1), PROT_READ);
	child = fork_child();
	if (!child) {
		s = open_side();
		protect(memory, pages(1), READ_WRITE);
		protect(memory + pages(1), pages(1), PROT_READ);
		expect_rights(s, memory, pages(1), READ_WRITE);
		expect_rights(s, memory + pages(1), pages(1), PROT_READ);
		_exit(0);
	}
	expect_child_success(child);
}

static void expect_unpopulated(const struct side *s, const char *what, uint8_t *memory,
			       size_t count)
{
	unsigned char *resident = new_memory(count);

	trying("%s", what);
	expect_rights(s, memory, pages(count), READ_WRITE);
	EQ(mincore(memory, pages(count), resident), 0);
	for (size_t i = 0; i < count; i++)
		EQ(resident[i] & 1, 0);
}

CASE(check_populates_nothing)
{
	const size_t count = 100;
	void *memory;
	int fd;

	need_no_pinning(s);
	expect_unpopulated(s, "private memory", map(pages(count), MAP_PRIVATE, -1, 0), count);
	expect_unpopulated(s, "shared memory", map(pages(count), MAP_SHARED, -1, 0), count);
	fd = make_file();
	EQ(ftruncate(fd, (off_t)pages(count)), 0);
	expect_unpopulated(s, "a file", map(pages(count), MAP_SHARED, fd, 0), count);
	EQ(unlink(file_name), 0);
	if (can_allocate(s)) {
		OK(dat_ext_mem_alloc(s->ia, pages(count), &memory));
		expect_unpopulated(s, "allocated memory", memory, count);
	}
}

CASE(check_populates_nothing_on_an_old_kernel)
{
	refuse_procmap_query();
	case_check_populates_nothing(s);
}
