/* SPDX-License-Identifier: BSD-2-Clause */
/* The rings of a segment: single-producer queues of slots, with bulk space for longer payloads. */
#ifndef SHM_RING_H
#define SHM_RING_H

#include <sys/param.h>

#include "providers/shm/shm.h"

enum {
	/* Small enough that the reader copies one piece while the writer copies the next. */
	SHM_PIECE = 16 << 10,
	SHM_LONG = 2 << 10,
	SHM_PREFETCH = 4,
	SHM_SLOT_BATCH = 16,
	/* What one poll takes from one connection. */
	SHM_BUDGET_SLOTS = SHM_REQUEST_SLOTS / 8,
};

/* load.c */
void shm_copy_long(struct shm_copier *copier, char *to, const char *from, uint32_t length);

/* ring.c */
/*
 * Reads the peer's position and credits. That costs a cache miss, so try the cached counts first.
 */
void shm_refresh(struct shm_conn *conn, struct shm_writer *ring);
/* Room for a piece, after shm_next_slot(), or NULL. */
char *shm_claim_bulk(struct shm_conn *conn, struct shm_writer *ring, uint32_t length);
/*
 * Copies the next piece of a message, of which `left` bytes remain, into the slot or the bulk
 * space, and notes that in `head`. A piece that ends a message holds all of its tail. Returns
 * false if there is no room.
 */
bool shm_copy_payload(struct shm_conn *conn, struct shm_writer *ring, struct shm_slot *slot,
		      struct shm_head *head, struct soft_cursor from, uint32_t left);
/* The payload of a slot that was copied to `head` and `detail`, or NULL if it lies outside. */
const void *shm_payload(const struct shm_reader *ring, const struct shm_head *head,
			const struct shm_detail *detail);
void shm_trim(struct adapl_timer *timer);

static inline void shm_copy_run(struct shm_writer *ring, char *to, const char *from,
				uint32_t length)
{
	if (length <= 64)
		soft_copy_short(to, from, length);
	else if (length < SHM_LONG)
		memcpy(to, from, length);
	else
		shm_copy_long(&ring->copier, to, from, length);
}

static inline const void *shm_bulk_payload(const struct shm_reader *ring, uint32_t offset,
					   uint32_t length)
{
	return (uint64_t)offset + length <= SHM_BULK_SIZE ? ring->bulk + offset : NULL;
}

static inline bool shm_is_full(const struct shm_writer *ring)
{
	return ring->position - ring->taken >= ring->size;
}

/* The slot to fill next, in a ring that is not full. */
static inline struct shm_slot *shm_next_slot(struct shm_writer *ring)
{
	uint32_t index = ring->position & (ring->size - 1);

	ring->bulk_before[index] = ring->bulk_position;
	return &ring->slots[index];
}

/* The same, or NULL if the ring is full. */
static inline struct shm_slot *shm_claim(struct shm_conn *conn, struct shm_writer *ring)
{
	if (adapl_unlikely(shm_is_full(ring)))
		shm_refresh(conn, ring);
	return shm_is_full(ring) ? NULL : shm_next_slot(ring);
}

static inline void shm_prefetch_for_write(const void *line)
{
#if defined(__x86_64__)
	/* Compilers emit prefetchw only with -march; processors that lack it ignore it. */
	__asm__("prefetchw %0" : : "m"(*(const char *)line));
#else
	__builtin_prefetch(line, 1);
#endif
}

/* A locked instruction waits for all misses, prefetches too, so a batch shares one wait. */
static inline void shm_prepare_slots(const struct shm_writer *ring)
{
	const struct shm_slot *first = &ring->slots[ring->position & (ring->size - 1)];

	for (unsigned int i = 0; i < SHM_SLOT_BATCH; i++)
		shm_prefetch_for_write(first + i);
}

static inline uint8_t shm_slot_flags(const struct adapl_wr *wr)
{
	return wr->flags & ADAPL_WR_SOLICITED ? SHM_SOLICITED : 0;
}

static inline void shm_publish(struct shm_conn *conn, struct shm_writer *ring,
			       struct shm_slot *slot, struct shm_head head)
{
	head.credits = soft_credits(&conn->soft);
	head.taken = (uint16_t)conn->in[SHM_REQUESTS].position;
	slot->head = head;
	/* Pairs with the acquire in shm_is_ready(). */
	atomic_store_explicit(&slot->mark, ++ring->position, memory_order_release);
	if (adapl_unlikely(ring->position % SHM_SLOT_BATCH == 0))
		shm_prepare_slots(ring);
}

/*
 * Prefetches the bulk space for another short piece like the last, and some lines more. It does so
 * each time, since the reader's own prefetching takes the lines back.
 */
static inline void shm_prepare_bulk(const struct shm_writer *ring, uint32_t length)
{
	uint32_t start = ring->bulk_position % SHM_BULK_SIZE;
	uint32_t end = MIN(start + length + 64 * SHM_PREFETCH, SHM_BULK_SIZE);

	if (length >= SHM_LONG)
		return;
	for (uint32_t at = start; at < end; at += 64)
		shm_prefetch_for_write(ring->bulk + at);
}

static inline bool shm_is_ready(const struct shm_slot *slot, uint32_t position)
{
	/* Pairs with the release in shm_publish(). */
	return atomic_load_explicit(&slot->mark, memory_order_acquire) == position + 1;
}

/* The slot to read next, if it is ready. */
static inline const struct shm_slot *shm_peek(const struct shm_reader *ring)
{
	const struct shm_slot *slot = &ring->slots[ring->position & (ring->size - 1)];

	return shm_is_ready(slot, ring->position) ? slot : NULL;
}

/* Whether the reader has taken every slot but those of placed sends, as far as we have seen. */
static inline bool shm_is_all_placed(const struct shm_writer *ring)
{
	uint32_t at = ring->position;

	while (at != ring->taken &&
	       ring->slots[(at - 1) & (ring->size - 1)].head.op == SHM_OP_PLACED_SEND)
		at--;
	return at == ring->taken;
}

/*
 * Whether a request is waiting for the consumer's next poll. A post takes it too, or a burst of
 * posts would make the peer time out.
 */
static inline bool shm_has_unpolled(const struct shm_conn *conn)
{
	return shm_peek(&conn->in[SHM_REQUESTS]) && shm_set(conn)->sleeper == ADAPL_WAKE_NOBODY;
}

/* Whether the peer needs a doorbell for what was just published. */
static inline bool shm_remote_armed(const struct shm_conn *conn)
{
	/*
	 * Pairs with shm_fence_senders(): the peer sees our stores, or we see its doorbell armed.
	 */
	if (adapl_unlikely(conn->must_fence))
		atomic_thread_fence(memory_order_seq_cst);
	else
		atomic_signal_fence(memory_order_seq_cst);
	return atomic_load_explicit(&conn->remote->doorbell, memory_order_relaxed) != SHM_POLLED;
}

static inline void shm_notify(struct shm_conn *conn)
{
	if (adapl_unlikely(shm_remote_armed(conn)))
		shm_ring_doorbell(conn);
}

#endif
