/* SPDX-License-Identifier: BSD-2-Clause */
/* Copying between segment lists and plain memory, with a message's tail landing last. */
#ifndef SOFT_PLACE_H
#define SOFT_PLACE_H

#include "providers/soft/soft.h"

/* A position in a list of segments. No operation goes past the list's end. */
struct soft_cursor {
	const DAT_LMR_TRIPLET *sge;
	uint32_t offset; /* may lie in a later segment */
};

static inline char *soft_pointer(uint64_t addr)
{
	return (char *)(uintptr_t)addr;
}

/* The contiguous run at a position before the end. */
static inline DAT_LMR_TRIPLET soft_span(struct soft_cursor *at)
{
	while (at->offset >= at->sge->segment_length)
		at->offset -= at->sge++->segment_length;
	return (DAT_LMR_TRIPLET){ at->sge->virtual_address + at->offset,
				  at->sge->segment_length - at->offset, at->sge->lmr_context };
}

/* `iov` has room for ADAPL_MAX_SGE entries. Returns how many it took. */
unsigned int soft_to_iovec(struct soft_cursor at, uint32_t length, struct iovec *iov);
void soft_gather(void *to, struct soft_cursor from, uint32_t length);
/* With `last`, these bytes end a message and include all of its tail. */
void soft_scatter(struct soft_cursor to, const void *from, uint32_t length, bool last);
void soft_store_short_tail(char *to, const char *from, uint32_t length);

/* The same, into contiguous memory. */
static inline void soft_place_last(char *to, const char *from, uint32_t length)
{
	typedef uint64_t __attribute__((aligned(1), may_alias)) unaligned_word;
	uint64_t tail;

	if (length < SOFT_TAIL) {
		soft_store_short_tail(to, from, length);
		return;
	}
	length -= SOFT_TAIL;
	if (length)
		memcpy(to, from, length);
	memcpy(&tail, from + length, sizeof(tail));
	/* Pairs with the consumer's own load of its flag. */
	atomic_thread_fence(memory_order_release);
	*(volatile unaligned_word *)(to + length) = tail;
}

#endif
