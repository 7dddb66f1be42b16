/* SPDX-License-Identifier: BSD-2-Clause */
/* Copying between segment lists and plain memory, with a message's tail landing last. */
#include <sys/param.h>

#include <anydapl/soft/place.h>

struct iovec soft_next_piece(struct soft_cursor *at, uint32_t *left)
{
	DAT_LMR_TRIPLET span = soft_span(at);
	uint32_t length = MIN(span.segment_length, *left);

	at->offset += length;
	*left -= length;
	return (struct iovec){ soft_pointer(span.virtual_address), length };
}

unsigned int soft_to_iovec(struct soft_cursor at, uint32_t length, struct iovec *iov)
{
	unsigned int count = 0;

	while (length)
		iov[count++] = soft_next_piece(&at, &length);
	return count;
}

void soft_gather(void *to, struct soft_cursor from, uint32_t length)
{
	while (length) {
		struct iovec piece = soft_next_piece(&from, &length);

		to = mempcpy(to, piece.iov_base, piece.iov_len);
	}
}

/*
 * memcpy() stores some bytes twice, and could set a flag again after the consumer has cleared it.
 */
void soft_store_short_tail(char *to, const char *from, uint32_t length)
{
	typedef uint32_t __attribute__((aligned(1), may_alias)) unaligned_word;

	for (uint32_t i = 0; i < length;) {
		uint32_t word;

		/* Pairs with the consumer's own load of its flag. */
		atomic_thread_fence(memory_order_release);
		if (soft_tail_takes_word(to + i, length - i)) {
			memcpy(&word, from + i, sizeof(word));
			*(volatile unaligned_word *)(to + i) = word;
			i += sizeof(word);
		} else {
			*(volatile char *)(to + i) = from[i];
			i++;
		}
	}
}

void soft_scatter(struct soft_cursor to, const void *from, uint32_t length, bool last)
{
	uint32_t tail = last ? MIN(length, SOFT_TAIL) : 0, body = length - tail;
	const char *next = from;

	while (body) {
		struct iovec piece = soft_next_piece(&to, &body);

		memcpy(piece.iov_base, next, piece.iov_len);
		next += piece.iov_len;
	}
	while (tail) {
		struct iovec piece = soft_next_piece(&to, &tail);

		soft_place_last(piece.iov_base, next, piece.iov_len);
		next += piece.iov_len;
	}
}
