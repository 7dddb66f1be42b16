/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * RDMA that the initiator does alone, when the peer has taken everything before it: with plain
 * loads and stores where the memory can be mapped, and otherwise by cross-memory attach.
 */
#include <errno.h>
#include <sys/param.h>

#include "providers/shm/guard.h"
#include "providers/shm/ring.h"

enum {
	/* Below these lengths, a polling peer is quicker than a system call. */
	MIN_ATTACHED_READ = 8 << 10,
	MIN_ATTACHED_IMMED = 32 << 10,
};

static uint32_t access_of(const struct adapl_wr *wr)
{
	if (wr->op == ADAPL_OP_READ)
		return DAT_MEM_PRIV_REMOTE_READ_FLAG;
	return adapl_op_has(wr->op, ADAPL_OP_IS_ATOMIC) ? DAT_IB_MEM_PRIV_REMOTE_ATOMIC :
							  DAT_MEM_PRIV_REMOTE_WRITE_FLAG;
}

/* The stamp is read first, so that later checks fail if the entry is replaced. */
static inline bool check_key(struct shm_conn *conn, uint32_t key, uint32_t access, uint64_t addr,
			     uint32_t length, uint64_t *place)
{
	const struct soft_key *keys = conn->peer->control->keys;

	conn->grant = soft_key_stamp(keys, key);
	return soft_key_allows(keys, key, conn->remote_identity, access, addr, length, place) &&
	       (uint32_t)conn->grant == key;
}

bool shm_check_key(struct shm_conn *conn, DAT_RMR_TRIPLET range, uint32_t access)
{
	return check_key(conn, range.rmr_context, access, range.virtual_address,
			 range.segment_length, NULL);
}

bool shm_is_drained(struct shm_conn *conn)
{
	struct shm_writer *ring = &conn->out[SHM_REQUESTS];

	/* An earlier read's response could otherwise land on top of a later one's. */
	if (conn->soft.reads)
		return false;
	if (shm_is_all_placed(ring))
		return true;
	shm_refresh(conn, ring);
	return shm_is_all_placed(ring);
}

static inline bool can_store(const struct shm_conn *conn)
{
	return shm_can_guard() && shm_may_push(conn);
}

static bool prefers_attach(struct shm_conn *conn, const struct adapl_wr *wr)
{
	if (wr->op == ADAPL_OP_READ)
		return conn->can_pull &&
		       (wr->length >= MIN_ATTACHED_READ || !shm_target_polls(conn));
	if (wr->op == ADAPL_OP_WRITE_IMMED && wr->length < MIN_ATTACHED_IMMED)
		return false;
	if (!adapl_op_has(wr->op, ADAPL_OP_WRITES) || !conn->can_push || shm_target_polls(conn))
		return false;
	return !conn->offload.active || wr->length > SHM_PIECE ||
	       !shm_keep_offloading(&conn->offload, conn->out[SHM_REQUESTS].position);
}

static enum soft_step refuse(struct shm_conn *conn, struct adapl_wr *wr)
{
	/*
	 * If the peer has closed, its keys may be gone for that reason, and the request will be
	 * flushed.
	 */
	if (!shm_remote_closed(conn))
		soft_fail(&conn->soft, wr, DAT_DTO_ERR_REMOTE_ACCESS);
	return SOFT_BLOCKED;
}

/* Each of these moves `length` bytes from `at`, and returns as the functions of attach.c do. */

static ssize_t store(struct shm_conn *conn, const struct adapl_wr *wr, struct soft_cursor at,
		     char *to, uint32_t length, bool last)
{
	uint32_t tail = last ? MIN(length, SOFT_TAIL) : 0, body = length - tail;
	char bytes[SOFT_TAIL];

	if (adapl_op_has(wr->op, ADAPL_OP_IS_ATOMIC))
		return shm_store_atomic(conn, wr, to) ? (ssize_t)length : -1;
	while (body) {
		struct iovec piece = soft_next_piece(&at, &body);

		if (!shm_store(conn, to, piece.iov_base, piece.iov_len, false))
			return -1;
		to += piece.iov_len;
	}
	soft_gather(bytes, at, tail);
	return shm_store(conn, to, bytes, tail, true) ? (ssize_t)length : -1;
}

/* The tail is held back until the key is known to have lasted through the copy. */
static ssize_t load(struct shm_conn *conn, const struct adapl_wr *wr, struct soft_cursor at,
		    const char *mapped, uint32_t length, bool last)
{
	uint32_t tail = last ? MIN(length, SOFT_TAIL) : 0, body = length - tail;
	struct iovec local[ADAPL_MAX_SGE + 1];
	char bytes[SOFT_TAIL];

	if (mapped) {
		soft_scatter(at, mapped, body, false);
		memcpy(bytes, mapped + body, tail);
		atomic_thread_fence(memory_order_acquire);
	} else {
		unsigned int count = soft_to_iovec(at, body, local);
		ssize_t copied;

		local[count] = (struct iovec){ bytes, tail };
		copied = shm_attach_read(conn, local, count + 1, wr->remote_addr + at.offset,
					 length);
		if (copied != length)
			return copied ? -1 : 0;
		if (last)
			shm_count(&conn->single_copied, wr->length);
	}
	if (!shm_still_granted(conn))
		return -1;
	at.offset += body;
	soft_scatter(at, bytes, tail, true);
	return length;
}

static ssize_t push(struct shm_conn *conn, const struct adapl_wr *wr, struct soft_cursor at,
		    uint32_t length, bool last)
{
	struct iovec local[ADAPL_MAX_SGE];
	ssize_t copied = shm_attach_write(conn, local, soft_to_iovec(at, length, local),
					  wr->remote_addr + at.offset, length, last);

	if (last && copied == length && !conn->referenced)
		shm_count(&conn->single_copied, wr->length);
	return copied == length || (!copied && shm_still_granted(conn)) ? copied : -1;
}

static enum soft_step move(struct shm_conn *conn, struct adapl_wr *wr, char *mapped)
{
	struct soft_cursor at = { wr->sge, conn->soft.offset };
	uint32_t left = wr->length - at.offset,
		 length = left < SOFT_BUDGET + SOFT_TAIL ? left : SOFT_BUDGET;
	ssize_t copied;

	if (wr->op == ADAPL_OP_READ)
		copied = load(conn, wr, at, mapped ? mapped + at.offset : NULL, length,
			      length == left);
	else if (mapped)
		copied = store(conn, wr, at, mapped + at.offset, length, length == left);
	else
		copied = push(conn, wr, at, length, length == left);
	if (copied < 0)
		return refuse(conn, wr);
	if (!copied)
		return SOFT_DECLINED;
	conn->soft.offset += length;
	return length == left ? SOFT_FINISHED : SOFT_MOVED;
}

static enum soft_step try_direct(struct shm_conn *conn, struct adapl_wr *wr)
{
	char *mapped = NULL;
	uint64_t place;

	/* Behind other requests, a bad key is left to the peer, so that those take effect first. */
	if (!check_key(conn, wr->rkey, access_of(wr), wr->remote_addr, wr->length, &place))
		return shm_is_drained(conn) ? refuse(conn, wr) : SOFT_DECLINED;
	if (place && (wr->op == ADAPL_OP_READ || can_store(conn)))
		mapped = shm_peer_map(conn, place, wr->length);
	if (!mapped && !prefers_attach(conn, wr))
		return SOFT_DECLINED;
	if (shm_is_drained(conn))
		return move(conn, wr, mapped);
	/* A long read is worth waiting for: through the ring it would be copied twice. */
	return wr->op == ADAPL_OP_READ && wr->length >= SHM_BULK_SIZE ? SOFT_BLOCKED :
									SOFT_DECLINED;
}

enum soft_step shm_try_direct(struct shm_conn *conn, struct adapl_wr *wr)
{
	enum soft_step step = try_direct(conn, wr);

	/* A write can go on through the ring from where it is, but a read starts again. */
	if (step == SOFT_DECLINED && wr->op == ADAPL_OP_READ)
		conn->soft.offset = 0;
	return step;
}

static ADAPL_NOINLINE bool push_at_once(struct shm_conn *conn, const DAT_LMR_TRIPLET *local,
					const DAT_RMR_TRIPLET *remote)
{
	struct iovec from = { soft_pointer(local->virtual_address), local->segment_length };
	uint32_t length = local->segment_length;
	uint64_t began;

	if (!conn->can_push || shm_target_polls(conn) || conn->offload.active ||
	    shm_has_unpolled(conn) || !shm_is_drained(conn))
		return false;
	began = length <= SHM_PIECE ? shm_time_push(&conn->offload) : 0;
	if (shm_attach_write(conn, &from, 1, remote->virtual_address, length, true) != length)
		return false;
	shm_count(&conn->single_copied, length);
	if (began)
		shm_consider_offload(&conn->offload, began, conn->out[SHM_REQUESTS].position);
	return true;
}

/* A write that gets only part of the way is made again, or refused, by the ordinary post. */
bool shm_inject_write(struct adapl_conn *base, const DAT_LMR_TRIPLET *local,
		      const DAT_RMR_TRIPLET *remote)
{
	struct shm_conn *conn = shm_conn_of(soft_conn_of(base));
	uint32_t length = local->segment_length;
	uint64_t place;
	char *mapped;

	if (adapl_unlikely(!conn->peer || length > SOFT_BUDGET ||
			   !check_key(conn, remote->rmr_context, DAT_MEM_PRIV_REMOTE_WRITE_FLAG,
				      remote->virtual_address, length, &place)))
		return false;
	mapped = place && can_store(conn) ? shm_peer_map(conn, place, length) : NULL;
	if (!mapped)
		return push_at_once(conn, local, remote);
	if (!shm_is_drained(conn))
		return false;
	/* Overlaps the cache miss with announcing the write. */
	shm_prefetch_for_write(mapped);
	return shm_store(conn, mapped, soft_pointer(local->virtual_address), length, true);
}

int shm_direct_pointer(struct soft_conn *soft, const DAT_RMR_TRIPLET *remote,
		       DAT_MEM_PRIV_FLAGS access, void **pointer)
{
	struct shm_conn *conn = shm_conn_of(soft);
	uint64_t place;
	char *mapped;

	if (!conn->peer)
		return EOPNOTSUPP;
	if (!soft_key_allows(conn->peer->control->keys, remote->rmr_context, conn->remote_identity,
			     access, remote->virtual_address, remote->segment_length, &place))
		return EACCES;
	mapped = place ? shm_peer_pointer(conn, place, remote->segment_length) : NULL;
	if (!mapped)
		return EOPNOTSUPP;
	*pointer = mapped;
	return 0;
}
