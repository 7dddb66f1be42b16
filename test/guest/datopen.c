/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * datopen ADAPTER [BYTES]: opens an adapter, says where it is, and registers that much memory.
 * datopen -l ADAPTER: makes each step of opening it fail in turn, and checks that nothing leaks.
 */
#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <netdb.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include <dat2/dat_anydapl.h>

enum {
	MAX_STEPS = 2000,
	/* More than the freed handles that the core holds back before it reuses one. */
	WARM_UPS = 66,
};

static atomic_long live_blocks;
/* The allocation that brings this to zero fails. */
static atomic_long countdown;

#ifndef __SANITIZE_ADDRESS__
#pragma GCC visibility push(default)
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);

static bool should_fail(void)
{
	if (countdown <= 0 || --countdown)
		return false;
	errno = ENOMEM;
	return true;
}

static void *counted(void *block)
{
	live_blocks += block != NULL;
	return block;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
void *malloc(size_t size)
{
	return should_fail() ? NULL : counted(__libc_malloc(size));
}

void *calloc(size_t count, size_t size)
{
	return should_fail() ? NULL : counted(__libc_calloc(count, size));
}

void *realloc(void *block, size_t size)
{
	return block ? __libc_realloc(block, size) : malloc(size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
	return should_fail() ? NULL : counted(__libc_memalign(alignment, size));
}

int posix_memalign(void **block, size_t alignment, size_t size)
{
	*block = aligned_alloc(alignment, size);
	return *block ? 0 : ENOMEM;
}

void free(void *block)
{
	live_blocks -= block != NULL;
	__libc_free(block);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
#pragma GCC visibility pop
#endif

static void check(DAT_RETURN ret)
{
	const char *type = "?", *subtype = "";

	if (ret == DAT_SUCCESS)
		return;
	dat_strerror(ret, &type, &subtype);
	printf("%s\n", type);
	exit(EXIT_FAILURE);
}

static DAT_RETURN open_adapter(char *name, DAT_IA_HANDLE *ia)
{
	DAT_EVD_HANDLE async = DAT_HANDLE_NULL;

	return dat_ia_open(name, 8, &async, ia);
}

static void print_place(DAT_IA_HANDLE ia)
{
	DAT_PROVIDER_ATTR provider;
	char address[NI_MAXHOST];
	DAT_IA_ATTR attr;

	check(dat_ia_query(ia, NULL, DAT_IA_FIELD_ALL, &attr, DAT_PROVIDER_FIELD_ALL, &provider));
	if (getnameinfo(attr.ia_address_ptr, sizeof(struct sockaddr_in6), address, sizeof(address),
			NULL, 0, NI_NUMERICHOST))
		errx(EXIT_FAILURE, "the adapter's address is unreadable");
	printf("%s %s %s\n", dat_ext_provider_attr(&provider, "DAT_IB_DEVICE_NAME"),
	       dat_ext_provider_attr(&provider, "DAT_IB_PORT_NUMBER"), address);
}

static void register_memory(DAT_IA_HANDLE ia, size_t size)
{
	static DAT_REGION_DESCRIPTION region;
	DAT_LMR_HANDLE lmr;
	DAT_PZ_HANDLE pz;

	region.for_va = malloc(size);
	if (!region.for_va)
		err(EXIT_FAILURE, "malloc");
	check(dat_pz_create(ia, &pz));
	check(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, region, size, pz, DAT_MEM_PRIV_ALL_FLAG,
			     DAT_VA_TYPE_VA, &lmr, NULL, NULL, NULL, NULL));
}

static long count_descriptors(void)
{
	DIR *dir = opendir("/proc/self/fd");
	long count = 0;

	if (!dir)
		err(EXIT_FAILURE, "/proc/self/fd");
	while (readdir(dir))
		count++;
	closedir(dir);
	return count;
}

static void limit_descriptors(rlim_t count)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = count ? count : limit.rlim_max;
	if (setrlimit(RLIMIT_NOFILE, &limit))
		err(EXIT_FAILURE, "setrlimit");
}

/* Opens with only so many descriptors, or with that allocation failing; 0 is no limit. */
static bool open_and_close(char *name, rlim_t descriptors, long allocation)
{
	DAT_IA_HANDLE ia;
	bool opened, not_reached;

	limit_descriptors(descriptors);
	countdown = allocation;
	opened = open_adapter(name, &ia) == DAT_SUCCESS;
	not_reached = atomic_exchange(&countdown, 0) > 0;
	limit_descriptors(0);
	if (opened)
		check(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG));
	return opened && (not_reached || !allocation);
}

/* A library may allocate state on its first failure and keep it, so only the second is measured. */
static bool try_open(char *name, rlim_t descriptors, long allocation)
{
	long fds = count_descriptors(), blocks;
	bool opened;

	open_and_close(name, descriptors, allocation);
	blocks = live_blocks;
	opened = open_and_close(name, descriptors, allocation);
	if (count_descriptors() > fds || live_blocks > blocks)
		errx(EXIT_FAILURE,
		     "limit %lu, allocation %ld: %ld descriptors and %ld blocks leaked",
		     descriptors, allocation, count_descriptors() - fds, live_blocks - blocks);
	return opened;
}

static void fail_each_step(char *name)
{
	long descriptors = 0, allocations = 0;
	DAT_IA_HANDLE ia;
	int lowest_free;

	/* Warm up, since state that the libraries allocate once and keep is not a leak. */
	for (int i = 0; i < WARM_UPS; i++) {
		check(open_adapter(name, &ia));
		check(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG));
	}
	lowest_free = dup(STDERR_FILENO);
	close(lowest_free);

	while (descriptors < MAX_STEPS && !try_open(name, lowest_free + descriptors, 0))
		descriptors++;
	while (allocations < MAX_STEPS && !try_open(name, 0, allocations + 1))
		allocations++;
	printf("failed for want of %ld descriptors and %ld allocations\n", descriptors,
	       allocations);
	if (!descriptors || !allocations || descriptors == MAX_STEPS || allocations == MAX_STEPS)
		errx(EXIT_FAILURE, "opening never failed, or never recovered");
}

int main(int argc, char **argv)
{
	DAT_IA_HANDLE ia;

	if (argc < 2 || argc > 3)
		errx(2, "usage: datopen ADAPTER [BYTES] | datopen -l ADAPTER");
	if (argc == 3 && !strcmp(argv[1], "-l")) {
		fail_each_step(argv[2]);
		return 0;
	}
	check(open_adapter(argv[1], &ia));
	if (argc == 3)
		register_memory(ia, strtoul(argv[2], NULL, 0));
	print_place(ia);
	check(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
	return 0;
}
