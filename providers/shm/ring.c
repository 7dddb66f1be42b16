/* SPDX-License-Identifier: BSD-2-Clause */
/* Payloads in a ring, and the bulk space that holds the longer ones. */
#include <sys/mman.h>
#include <sys/param.h>

#include "providers/shm/ring.h"

/* Bulk space goes back to the system after one to two of these without use. */
static const uint64_t trim_period = 400 * ADAPL_MS;

void shm_refresh(struct shm_conn *conn, struct shm_writer *ring)
{
	/* Pairs with the release in publish_taken(): the peer has finished with those slots. */
	uint32_t taken = atomic_load_explicit(ring->peer_taken, memory_order_acquire);
	uint32_t credits = atomic_load_explicit(&conn->remote->credits, memory_order_relaxed);

	/* Ignores a count that is out of range, or older than one that a slot has brought. */
	if (taken - ring->taken <= ring->position - ring->taken)
		ring->taken = taken;
	soft_take_credits(&conn->soft, credits);
}

static bool has_room(const struct shm_writer *ring, uint32_t end)
{
	return ring->taken == ring->position ||
	       end - ring->bulk_before[ring->taken & (ring->size - 1)] <= SHM_BULK_SIZE;
}

static void add_bulk_user(struct shm_conn *conn)
{
	struct shm_pollset *set = shm_set(conn);

	if (adapl_list_empty(&set->bulk_users))
		adapl_timer_start(set->soft.loop, &set->trim, trim_period);
	adapl_list_add(&set->bulk_users, &conn->node);
}

char *shm_claim_bulk(struct shm_conn *conn, struct shm_writer *ring, uint32_t length)
{
	/*
	 * Some processors copy very slowly between like offsets in a page, so ours keep changing.
	 */
	uint32_t start = ring->bulk_position, size = roundup(length + (length >= SHM_LONG), 64);

	if (start % SHM_BULK_SIZE + size > SHM_BULK_SIZE)
		start = roundup(start, SHM_BULK_SIZE);
	if (!has_room(ring, start + size)) {
		shm_refresh(conn, ring);
		if (!has_room(ring, start + size))
			return NULL;
	}
	ring->bulk_position = start + size;
	if (!adapl_list_linked(&conn->node))
		add_bulk_user(conn);
	return ring->bulk + start % SHM_BULK_SIZE;
}

bool shm_copy_payload(struct shm_conn *conn, struct shm_writer *ring, struct shm_slot *slot,
		      struct shm_head *head, struct soft_cursor from, uint32_t left)
{
	uint32_t length = left < SHM_PIECE + SOFT_TAIL ? left : SHM_PIECE;
	DAT_LMR_TRIPLET run;
	char *bulk;

	head->length = length;
	if (length <= sizeof(slot->detail.bytes)) {
		soft_gather(slot->detail.bytes, from, length);
		return true;
	}
	bulk = shm_claim_bulk(conn, ring, length);
	if (!bulk)
		return false;
	run = soft_span(&from);
	if (run.segment_length >= length)
		shm_copy_run(ring, bulk, soft_pointer(run.virtual_address), length);
	else
		soft_gather(bulk, from, length);
	head->flags |= SHM_IN_BULK;
	slot->detail.source = bulk - ring->bulk;
	return true;
}

const void *shm_payload(const struct shm_reader *ring, const struct shm_head *head,
			const struct shm_detail *detail)
{
	if (!(head->flags & SHM_IN_BULK))
		return head->length <= sizeof(detail->bytes) ? detail->bytes : NULL;
	return shm_bulk_payload(ring, detail->source, head->length);
}

static bool is_idle(struct shm_conn *conn, struct shm_writer *ring)
{
	bool unused = ring->bulk_position == ring->bulk_at_trim;

	ring->bulk_at_trim = ring->bulk_position;
	shm_refresh(conn, ring);
	return unused && shm_is_all_placed(ring);
}

void shm_trim(struct adapl_timer *timer)
{
	struct shm_pollset *set = adapl_container_of(timer, struct shm_pollset, trim);

	adapl_list_for_each(node, &set->bulk_users) {
		struct shm_conn *conn = adapl_container_of(node, struct shm_conn, node);
		bool requests = is_idle(conn, &conn->out[SHM_REQUESTS]);
		bool responses = is_idle(conn, &conn->out[SHM_RESPONSES]);

		if (!requests || !responses)
			continue;
		madvise(conn->out[SHM_REQUESTS].bulk, (size_t)SHM_RINGS * SHM_BULK_SIZE,
			MADV_REMOVE);
		adapl_list_del(node);
	}
	if (!adapl_list_empty(&set->bulk_users))
		adapl_timer_start(set->soft.loop, timer, trim_period);
}
