/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Handshakes that have to wait before they can send. Those with one destination form a queue, which
 * keeps their order, and only the first of it tries again.
 */
#include <sys/param.h>

#include "providers/shm/shm.h"

static const uint64_t first_pause = ADAPL_MS / 8, last_pause = 32 * ADAPL_MS;

static bool same_destination(const struct shm_conn *a, const struct shm_conn *b)
{
	if (a->phase != b->phase)
		return false;
	if (a->phase == SHM_ACCEPTING)
		return a->peer == b->peer;
	return a->soft.conn.remote_port == b->soft.conn.remote_port &&
	       adapl_addr_equal(&a->soft.conn.remote, &b->soft.conn.remote);
}

static struct shm_conn *find_first(const struct shm_conn *conn)
{
	adapl_list_for_each(node, &shm_dev(conn)->deferred) {
		struct shm_conn *first = adapl_container_of(node, struct shm_conn, deferral.node);

		if (same_destination(first, conn))
			return first;
	}
	return NULL;
}

bool shm_must_queue(const struct shm_conn *conn)
{
	return find_first(conn);
}

static void retry(struct adapl_timer *timer)
{
	struct shm_conn *conn = adapl_container_of(timer, struct shm_conn, deferral.timer);
	struct shm_deferral *deferral = &conn->deferral;

	if (deferral->resume(conn, (struct adapl_private_data){ deferral->data, deferral->size }))
		return;
	deferral->pause = MIN(MAX(2 * deferral->pause, first_pause), last_pause);
	adapl_timer_start(shm_ia(conn), timer, deferral->pause);
}

void shm_deferral_init(struct shm_deferral *deferral)
{
	adapl_list_init(&deferral->node);
	adapl_list_init(&deferral->queue);
	adapl_timer_init(&deferral->timer, retry);
}

void shm_defer(struct shm_conn *conn, struct adapl_private_data data,
	       bool (*resume)(struct shm_conn *conn, struct adapl_private_data data))
{
	struct shm_deferral *deferral = &conn->deferral;
	struct shm_conn *first = find_first(conn);

	deferral->resume = resume;
	deferral->size = data.size;
	if (data.size)
		memcpy(deferral->data, data.bytes, data.size);
	if (first) {
		adapl_list_add(&first->deferral.queue, &deferral->queue);
		return;
	}
	adapl_list_add(&shm_dev(conn)->deferred, &deferral->node);
	deferral->pause = first_pause;
	adapl_timer_start(shm_ia(conn), &deferral->timer, deferral->pause);
}

void shm_end_deferral(struct shm_conn *conn)
{
	struct shm_deferral *deferral = &conn->deferral;

	if (adapl_list_linked(&deferral->node) && adapl_list_linked(&deferral->queue)) {
		struct shm_deferral *next =
			adapl_container_of(deferral->queue.next, struct shm_deferral, queue);

		adapl_list_add(&deferral->node, &next->node);
		adapl_timer_start(shm_ia(conn), &next->timer, 0);
	}
	adapl_list_del(&deferral->node);
	adapl_list_del(&deferral->queue);
	adapl_timer_stop(&deferral->timer);
}
