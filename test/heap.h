/* SPDX-License-Identifier: BSD-2-Clause */
/* The C library's statistics of its heap. */
#ifndef TEST_HEAP_H
#define TEST_HEAP_H

#include <malloc.h>

enum {
	/* glibc's tcache keeps 7 or 16 freed blocks of each size up to this one. */
	TCACHE_MAX_SIZE = 1032,
	TCACHE_SIZE_STEP = 2 * sizeof(size_t),
	/* More than that, since malloc() may return a block of the next size. */
	TCACHE_FILL_BLOCKS = 64,
};

/* The statistics count a freed block in the tcache as in use, and no call empties it. */
static inline void fill_tcache(void)
{
	/* Without volatile, the compiler may drop the calls. */
	void *volatile blocks[TCACHE_FILL_BLOCKS];

	for (size_t size = sizeof(size_t); size <= TCACHE_MAX_SIZE; size += TCACHE_SIZE_STEP) {
		for (int i = 0; i < TCACHE_FILL_BLOCKS; i++)
			blocks[i] = malloc(size);
		for (int i = 0; i < TCACHE_FILL_BLOCKS; i++)
			free(blocks[i]);
	}
}

/* The bytes that are allocated, in arenas and in mappings of their own, and a full tcache. */
static inline size_t heap_in_use(void)
{
	fill_tcache();
#if __GLIBC_PREREQ(2, 33)
	struct mallinfo2 heap = mallinfo2();

	return heap.uordblks + heap.hblkhd;
#else
	struct mallinfo heap = mallinfo();

	return (size_t)(unsigned int)heap.uordblks + (unsigned int)heap.hblkhd;
#endif
}

#endif
