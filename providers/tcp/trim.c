/* SPDX-License-Identifier: BSD-2-Clause */
/* Gives back the buffers that long messages have grown, once their connection falls idle. */
#include <stdlib.h>
#include <sys/param.h>

#include "providers/tcp/tcp.h"

enum {
	/* OpenSSL takes about so many buffers of this size for a handshake and for records. */
	TLS_BUFFERS = 4,
	TLS_BUFFER_SIZE = 16 << 10,
	/* Connections that are active at different times reuse the same buffers. */
	MAX_TLS_BUFFERS = 128,
};

/* A connection is idle after one to two of these. */
static const uint64_t trim_period = 400 * ADAPL_MS;

void tcp_trim_later(struct tcp_conn *conn)
{
	struct tcp_pollset *set = tcp_set(conn);

	conn->bulk_used = true;
	if (!adapl_list_linked(&conn->trim_node))
		adapl_list_add(&set->trim_list, &conn->trim_node);
	if (!adapl_list_linked(&set->trim.node))
		adapl_timer_start(set->soft.loop, &set->trim, trim_period);
}

static void free_pages(struct tcp_buffer *buffer)
{
	if (tcp_buffered(buffer))
		return;
	tcp_drop_pages(buffer->bytes, buffer->size);
	tcp_release(buffer);
}

/* The buffers that OpenSSL has freed keep their pages. Asking for as many again finds them. */
static void free_openssl_pages(size_t count)
{
	struct tcp_buffer *buffers = count ? calloc(count, sizeof(*buffers)) : NULL;

	for (size_t i = 0; buffers && i < count; i++)
		tcp_reserve(&buffers[i], TLS_BUFFER_SIZE);
	for (size_t i = 0; buffers && i < count; i++)
		free_pages(&buffers[i]);
	adapl_free(buffers);
}

void tcp_trim(struct adapl_timer *timer)
{
	struct tcp_pollset *set = adapl_container_of(timer, struct tcp_pollset, trim);
	size_t freed = 0;

	adapl_list_for_each(node, &set->trim_list) {
		struct tcp_conn *conn = adapl_container_of(node, struct tcp_conn, trim_node);

		if (conn->bulk_used) {
			conn->bulk_used = false;
			continue;
		}
		free_pages(&conn->in);
		free_pages(&conn->unexpected);
		free_pages(&conn->out);
		conn->read_size = TCP_FIRST_READ_SIZE;
		freed += conn->tls ? TLS_BUFFERS : 0;
		adapl_list_del(node);
	}
	free_openssl_pages(MIN(freed, MAX_TLS_BUFFERS));
	if (!adapl_list_empty(&set->trim_list))
		adapl_timer_start(set->soft.loop, timer, trim_period);
	else if (!set->context.batch->length)
		tcp_drop_pages(set->context.batch->copies, sizeof(set->context.batch->copies));
}
