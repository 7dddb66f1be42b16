/* SPDX-License-Identifier: BSD-2-Clause */
/* Copying between segment lists and plain memory, with a message's tail landing last. */
#ifndef SOFT_PLACE_H
#define SOFT_PLACE_H

#include <stdatomic.h>
#include <string.h>
#include <sys/uio.h>

#include <anydapl/transport.h>

enum {
	/* The tail: a message's last bytes, where programs keep the flag that they spin on. */
	SOFT_TAIL = 8
};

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

/* The next run of the `left` bytes at `at`. Both move past it. */
ADAPL_API struct iovec soft_next_piece(struct soft_cursor *at, uint32_t *left);
/* `iov` has room for ADAPL_MAX_SGE entries. Returns how many it took. */
ADAPL_API unsigned int soft_to_iovec(struct soft_cursor at, uint32_t length, struct iovec *iov);
ADAPL_API void soft_gather(void *to, struct soft_cursor from, uint32_t length);
/* With `last`, these bytes end a message and include all of its tail. */
ADAPL_API void soft_scatter(struct soft_cursor to, const void *from, uint32_t length, bool last);
ADAPL_API void soft_store_short_tail(char *to, const char *from, uint32_t length);

/* Whether a short tail's next store, with `left` bytes to go, is of four bytes and not of one. */
static inline bool soft_tail_takes_word(const char *to, uint32_t left)
{
	return left == 4 || (left > 4 && !((uintptr_t)to % 4));
}

/* memcpy() for at most 64 bytes, without the call. */
static inline void soft_copy_short(char *to, const char *from, uint32_t length)
{
	if (length > 16) {
		if (length > 32) {
			memcpy(to + 16, from + 16, 16);
			memcpy(to + length - 32, from + length - 32, 16);
		}
		memcpy(to, from, 16);
		memcpy(to + length - 16, from + length - 16, 16);
	} else if (length >= 8) {
		memcpy(to, from, 8);
		memcpy(to + length - 8, from + length - 8, 8);
	} else if (length >= 4) {
		memcpy(to, from, 4);
		memcpy(to + length - 4, from + length - 4, 4);
	} else if (length) {
		to[0] = from[0];
		to[length / 2] = from[length / 2];
		to[length - 1] = from[length - 1];
	}
}

/* As soft_scatter() with `last`, into contiguous memory. */
ADAPL_INLINE void soft_place_last(char *to, const char *from, uint32_t length)
{
	typedef uint64_t __attribute__((aligned(1), may_alias)) unaligned_word;
	uint64_t tail;

	if (length < SOFT_TAIL) {
		soft_store_short_tail(to, from, length);
		return;
	}
	length -= SOFT_TAIL;
	if (length > 64)
		memcpy(to, from, length);
	else if (length)
		soft_copy_short(to, from, length);
	memcpy(&tail, from + length, sizeof(tail));
	/* Pairs with the consumer's own load of its flag. */
	atomic_thread_fence(memory_order_release);
	*(volatile unaligned_word *)(to + length) = tail;
}

#endif
