/* SPDX-License-Identifier: BSD-2-Clause */
/* Queues of bytes, filled from a socket or drained into one. */
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "providers/tcp/tcp.h"

/* free() alone would leave most of the pages with the allocator. */
void tcp_drop_pages(void *bytes, size_t size)
{
	uintptr_t page = sysconf(_SC_PAGESIZE), start = (uintptr_t)bytes;
	uintptr_t first = roundup(start, page), end = (start + size) / page * page;

	if (first < end)
		madvise((void *)first, end - first, MADV_DONTNEED);
}

/* Records make a buffer grow in many steps, and each would leave its old pages behind. */
static char *grow(const struct tcp_buffer *buffer, size_t size)
{
	char *bytes;

	if (buffer->size < TCP_IDLE_SPACE || buffer->size / 2 > TCP_BATCH_BYTES)
		return adapl_grow(buffer->bytes, buffer->end, size);
	bytes = malloc(size);
	if (bytes) {
		memcpy(bytes, buffer->bytes, buffer->end);
		tcp_drop_pages(buffer->bytes, buffer->size);
		adapl_free(buffer->bytes);
	}
	return bytes;
}

bool tcp_reserve(struct tcp_buffer *buffer, size_t room)
{
	size_t length = tcp_buffered(buffer), size;
	char *bytes;

	if (adapl_likely(buffer->size - buffer->end >= room))
		return true;
	/* Only if that frees as much as it moves, or a long queue would move over and over. */
	if (buffer->start && buffer->start >= length) {
		memcpy(buffer->bytes, buffer->bytes + buffer->start, length);
		buffer->start = 0;
		buffer->end = length;
		if (buffer->size - length >= room)
			return true;
	}
	size = MAX(buffer->end + room, buffer->size + buffer->size / 2);
	bytes = grow(buffer, size);
	if (!bytes)
		return false;
	buffer->bytes = bytes;
	buffer->size = size;
	return true;
}

bool tcp_append(struct tcp_buffer *buffer, const void *bytes, size_t length)
{
	if (!length)
		return true;
	if (!tcp_reserve(buffer, length))
		return false;
	memcpy(buffer->bytes + buffer->end, bytes, length);
	buffer->end += length;
	return true;
}

void tcp_release(struct tcp_buffer *buffer)
{
	adapl_free(buffer->bytes);
	*buffer = (struct tcp_buffer){ 0 };
}

void tcp_shrink(struct tcp_buffer *buffer)
{
	struct tcp_buffer smaller = { 0 };

	if (tcp_buffered(buffer) > buffer->size / 2 ||
	    !tcp_append(&smaller, buffer->bytes + buffer->start, tcp_buffered(buffer)))
		return;
	tcp_release(buffer);
	*buffer = smaller;
}

ssize_t tcp_fill(struct tcp_buffer *buffer, int fd, size_t most)
{
	ssize_t length;

	if (!tcp_reserve(buffer, most))
		return -ENOMEM;
	length = syscall(SYS_recvfrom, fd, buffer->bytes + buffer->end, most, 0, NULL, NULL);
	if (length < 0)
		return -errno;
	buffer->end += length;
	return length;
}

ssize_t tcp_drain(struct tcp_buffer *buffer, int fd, int flags)
{
	ssize_t length;

	if (!tcp_buffered(buffer))
		return 0;
	length = syscall(SYS_sendto, fd, buffer->bytes + buffer->start, tcp_buffered(buffer),
			 MSG_NOSIGNAL | flags, NULL, 0);
	if (length < 0)
		return errno == EAGAIN ? 0 : -errno;
	tcp_consume(buffer, length);
	return length;
}
