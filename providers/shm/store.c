/* SPDX-License-Identifier: BSD-2-Clause */
/* Writes and atomics on a peer's memory that is mapped here. */
#include <sys/param.h>

#include "providers/shm/guard.h"
#include "providers/shm/push.h"

static inline struct shm_guard guard_of(const struct shm_conn *conn)
{
	return (struct shm_guard){
		&soft_key_entry(conn->peer->control->keys, (uint32_t)conn->grant)->stamp,
		&conn->remote->closed, conn->grant
	};
}

/* Some bytes are stored twice, which only a tail must not be. */
static bool store_body(struct shm_guard guard, char *to, const char *from, size_t length)
{
	const size_t block = SHM_GUARD_BLOCK, skew = -(uintptr_t)to % block;
	bool ok = true;

	if (length >= block)
		return shm_guarded_blocks(guard, to, from, skew ? block : 0) &&
		       shm_guarded_blocks(guard, to + skew, from + skew,
					  (length - skew) / block * block) &&
		       shm_guarded_blocks(guard, to + length - block, from + length - block, block);
	for (; ok && length >= 8; length -= 8)
		ok = shm_guarded_store(guard, to + length - 8, from + length - 8, 8);
	for (; ok && length; length--)
		ok = shm_guarded_store(guard, to + length - 1, from + length - 1, 1);
	return ok;
}

/* Guards exist only where the processor keeps stores in order, so the tail needs no fence. */
static ADAPL_NOINLINE bool store_any(struct shm_guard guard, char *to, const char *from,
				     uint32_t length, bool last)
{
	uint32_t at = length - (last ? MIN(length, SOFT_TAIL) : 0);
	bool ok = store_body(guard, to, from, at);

	if (length - at == SOFT_TAIL)
		return ok && shm_guarded_store(guard, to + at, from + at, SOFT_TAIL);
	while (ok && at < length) {
		bool word = soft_tail_takes_word(to + at, length - at);

		ok = word ? shm_guarded_store(guard, to + at, from + at, 4) :
			    shm_guarded_store(guard, to + at, from + at, 1);
		at += word ? 4 : 1;
	}
	return ok;
}

bool shm_store(struct shm_conn *conn, char *to, const char *from, uint32_t length, bool last)
{
	struct shm_guard guard = guard_of(conn);
	bool ok;

	shm_push_begin(conn, 0);
	ok = length == SOFT_TAIL ? shm_guarded_store(guard, to, from, SOFT_TAIL) :
				   store_any(guard, to, from, length, last);
	shm_push_end(conn);
	return ok;
}

bool shm_store_atomic(struct shm_conn *conn, const struct adapl_wr *wr, void *word)
{
	bool adds = wr->op == ADAPL_OP_FETCH_ADD, ok;
	uint64_t old = adds ? wr->value : wr->compare;

	shm_push_begin(conn, 0);
	ok = shm_guarded_atomic(guard_of(conn), word, adds, wr->value, &old);
	shm_push_end(conn);
	if (ok)
		soft_scatter((struct soft_cursor){ wr->sge, 0 }, &old, sizeof(old), true);
	return ok;
}
