/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Handshakes that have to wait before they can send. Those with one destination form a queue, which
 * keeps their order, and only the first of it tries again.
 */
#include <sys/param.h>

#include "providers/shm/shm.h"

enum {
	RETRY_BATCH = 32
};

static const uint64_t first_pause = ADAPL_MS / 8, last_pause = 32 * ADAPL_MS;

/* Accepting ends are told apart by their peer, and connecting ones by their listener. */
static bool same_destination(const struct shm_conn *first, const struct shm_conn *conn)
{
	if ((first->phase == SHM_ACCEPTING) != (conn->phase == SHM_ACCEPTING))
		return false;
	if (first->phase == SHM_ACCEPTING)
		return first->peer == conn->peer;
	return first->soft.base.remote_port == conn->soft.base.remote_port &&
	       adapl_addr_equal(&first->soft.base.remote, &conn->soft.base.remote);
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

static struct shm_conn *next_in_queue(const struct shm_conn *conn)
{
	const struct adapl_list *queue = &conn->deferral.queue;

	return adapl_list_linked(queue) ?
		       adapl_container_of(queue->next, struct shm_conn, deferral.queue) :
		       NULL;
}

bool shm_must_queue(const struct shm_conn *conn)
{
	return find_first(conn);
}

static bool try_again(struct shm_conn *conn)
{
	const struct shm_deferral *deferral = &conn->deferral;

	return deferral->resume(conn,
				(struct adapl_private_data){ deferral->data, deferral->size });
}

void shm_resume_next(const struct shm_conn *conn)
{
	struct shm_conn *first = find_first(conn);

	if (first)
		try_again(first);
}

static void schedule(struct shm_conn *conn, uint64_t pause)
{
	conn->deferral.pause = pause;
	adapl_timer_start(adapl_ia_loop(shm_ia(conn)), &conn->deferral.timer, pause);
}

static void retry(struct adapl_timer *timer)
{
	struct shm_conn *conn = adapl_container_of(timer, struct shm_conn, deferral.timer);

	for (int i = 0; conn && i < RETRY_BATCH; i++) {
		struct shm_conn *next = next_in_queue(conn);

		if (!try_again(conn)) {
			schedule(conn, MIN(2 * conn->deferral.pause, last_pause));
			return;
		}
		conn = next;
	}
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
	schedule(conn, first_pause);
}

void shm_end_deferral(struct shm_conn *conn)
{
	struct shm_deferral *deferral = &conn->deferral;

	if (adapl_list_linked(&deferral->node) && adapl_list_linked(&deferral->queue)) {
		struct shm_conn *next = next_in_queue(conn);

		adapl_list_add(&deferral->node, &next->deferral.node);
		schedule(next, first_pause);
	}
	adapl_list_del(&deferral->node);
	adapl_list_del(&deferral->queue);
	adapl_timer_stop(&deferral->timer);
}
