/* SPDX-License-Identifier: BSD-2-Clause */
/* Gives back the buffers that long messages have grown, once their connection falls idle. */
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "providers/tcp/tcp.h"

/* A connection is idle after one to two of these. */
static const uint64_t trim_period = 400 * ADAPL_MS;

void tcp_trim_later(struct tcp_conn *conn)
{
	struct tcp_device *dev = conn->dev;

	conn->bulk_used = true;
	if (!adapl_list_linked(&conn->bulky_node))
		adapl_list_add(&dev->bulky, &conn->bulky_node);
	if (!adapl_list_linked(&dev->trim.node))
		adapl_timer_start(dev->ia, &dev->trim, trim_period);
}

/* free() alone would leave most of the pages with the allocator. */
static void give_back(struct tcp_buffer *buffer)
{
	uintptr_t page = sysconf(_SC_PAGESIZE), start = (uintptr_t)buffer->bytes;
	uintptr_t first = roundup(start, page), end = (start + buffer->size) / page * page;

	if (tcp_buffered(buffer))
		return;
	if (first < end)
		madvise((void *)first, end - first, MADV_DONTNEED);
	tcp_release(buffer);
}

void tcp_trim(struct adapl_timer *timer)
{
	struct tcp_device *dev = adapl_container_of(timer, struct tcp_device, trim);

	adapl_list_for_each(node, &dev->bulky) {
		struct tcp_conn *conn = adapl_container_of(node, struct tcp_conn, bulky_node);

		if (conn->bulk_used) {
			conn->bulk_used = false;
			continue;
		}
		give_back(&conn->in);
		give_back(&conn->parked);
		give_back(&conn->out);
		conn->appetite = TCP_FIRST_APPETITE;
		adapl_list_del(node);
	}
	if (!adapl_list_empty(&dev->bulky))
		adapl_timer_start(dev->ia, timer, trim_period);
}
