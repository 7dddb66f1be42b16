/* SPDX-License-Identifier: BSD-2-Clause */
/* Announcing a push, which is a write into the peer's memory. revoke.c explains why. */
#ifndef SHM_PUSH_H
#define SHM_PUSH_H

#include "providers/shm/thread.h"

/*
 * The grant, and whether the peer has closed, must be checked after this and before the write.
 * `how` is SHM_PUSH_BY_CALL, or 0 for plain stores.
 */
static inline void shm_push_begin(struct shm_conn *conn, uint32_t how)
{
	_Atomic uint64_t *pushers = &conn->remote_doorbells->pushers[conn->remote_index / 64];
	uint64_t bit = UINT64_C(1) << conn->remote_index % 64;
	uint32_t thread = shm_thread_id(shm_dev(conn));

	atomic_store_explicit(&conn->local->push_key, (uint32_t)conn->grant, memory_order_release);
	/* Sequentially consistent, like all that follows; pairs with shm_revoke(). */
	atomic_store(&conn->local->push, (uint64_t)++conn->push_serial << 32 | how | thread);
	if (adapl_unlikely(!(atomic_load(pushers) & bit)))
		atomic_fetch_or(pushers, bit);
}

static inline void shm_push_end(struct shm_conn *conn)
{
	/* Pairs with the loads in stop_push(): the bytes have landed. */
	atomic_store_explicit(&conn->local->push, 0, memory_order_release);
}

#endif
