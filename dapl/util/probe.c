/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Checking memory with no /proc and no descriptor. All the pages of a mapping have the same rights,
 * and a file ends before its last page if before any, so the kernel is made to access that one.
 *
 * The calls go through syscall(): MPI libraries hook mremap(), and take it to free the memory.
 */
#include <errno.h>
#include <linux/futex.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "dapl/util/access.h"
#include <anydapl/valgrind.h>

enum page_state {
	UNKNOWN,
	UNMAPPED,
	MAPPED,
	RESIDENT,
};

static enum page_state state_of(uintptr_t addr)
{
	unsigned char vector = 0;

	if (syscall(SYS_mincore, addr - addr % (uintptr_t)getpagesize(), (size_t)1, &vector))
		return errno == ENOMEM ? UNMAPPED : UNKNOWN;
	return vector & 1 ? RESIDENT : MAPPED;
}

/* One operation compares the word and requeues nobody; the other adds 0 to it atomically. */
static bool faults(uintptr_t word, bool writes)
{
	/* A waiter on the word is woken if it has this value; futex(2) allows spurious wake-ups. */
	const int add_nothing = FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0x7a5);
	uint32_t unused = 0;
	long ret;

	/* The word need not have been initialised. */
	VALGRIND_DISABLE_ERROR_REPORTING;
	if (writes)
		ret = syscall(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, 0L, word, add_nothing);
	else
		ret = syscall(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0L, &unused, 0);
	VALGRIND_ENABLE_ERROR_REPORTING;
	return ret < 0 && errno == EFAULT;
}

int adapl_probe_page(uintptr_t addr, bool writes, bool populate)
{
	enum page_state state = state_of(addr);

	if (state == UNMAPPED)
		return EFAULT;
	if (state != RESIDENT && !populate)
		return EAGAIN;
	return faults(addr - addr % sizeof(uint32_t), writes) ? EFAULT : 0;
}

/*
 * mremap() fails with EFAULT unless the old range is within one mapping. It then fails to grow
 * that, because the page after it is mapped: with ENOMEM, or with EAGAIN if it is locked.
 */
static bool is_one_mapping(uintptr_t start, size_t size, size_t page)
{
	return state_of(start + size) >= MAPPED &&
	       syscall(SYS_mremap, start, size, size + page, 0UL) < 0 &&
	       (errno == ENOMEM || errno == EAGAIN);
}

/*
 * How many of the `most` pages from `start` are known to be in one mapping. It is 0 for a mapping
 * that can never grow, such as one of huge pages or of a device.
 */
static size_t count_alike(uintptr_t start, size_t most, size_t page)
{
	size_t alike = 1, differ = most;

	if (is_one_mapping(start, most * page, page))
		return most;
	if (!is_one_mapping(start, page, page))
		return 0;
	while (differ - alike > 1) {
		size_t middle = alike + (differ - alike) / 2;

		if (is_one_mapping(start, middle * page, page))
			alike = middle;
		else
			differ = middle;
	}
	return alike;
}

int adapl_probe_range(const struct adapl_access *access, bool populate)
{
	const size_t page = getpagesize();
	const uintptr_t last_page = access->last - access->last % page;
	/* The last page is tried by itself, since is_one_mapping() needs one to follow. */
	int err = adapl_probe_page(access->last, access->writes, populate);

	for (uintptr_t at = access->first - access->first % page; !err && at < last_page;) {
		size_t left = (last_page - at) / page, alike = 1;

		/* Valgrind 3.19 crashes in an mremap() that starts in a hole. */
		if (left > 1 && state_of(at) == UNMAPPED)
			return EFAULT;
		if (left > 1)
			alike = count_alike(at, left, page);
		if (!alike && !populate)
			return EAGAIN;
		at += MAX(alike, 1) * page;
		err = adapl_probe_page(at - 1, access->writes, populate);
	}
	return err;
}
