/* SPDX-License-Identifier: BSD-2-Clause */
/* The C library's statistics of its heap. */
#ifndef TEST_HEAP_H
#define TEST_HEAP_H

#include <malloc.h>

/* The bytes that are allocated, in arenas and in mappings of their own. */
static inline size_t heap_in_use(void)
{
#if __GLIBC_PREREQ(2, 33)
	struct mallinfo2 heap = mallinfo2();

	return heap.uordblks + heap.hblkhd;
#else
	struct mallinfo heap = mallinfo();

	return (size_t)(unsigned int)heap.uordblks + (unsigned int)heap.hblkhd;
#endif
}

#endif
