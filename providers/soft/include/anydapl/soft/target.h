/* SPDX-License-Identifier: BSD-2-Clause */
/* The target: where an arriving message goes, and what it completes. */
#ifndef SOFT_TARGET_H
#define SOFT_TARGET_H

#include <anydapl/soft/conn.h>
#include <anydapl/soft/place.h>

/* Part of a request, as the link has decoded it. */
struct soft_fragment {
	enum adapl_op op;
	bool solicited;
	uint32_t total, offset, length;
	uint32_t key;
	uint64_t addr; /* of the whole request */
	uint64_t value, compare;
	/* Of an atomic, as in RFC 7306 but with 0 for the plain operation. */
	uint64_t carry_mask, keep_mask, ignore_mask;
};

/* Where a send or a write goes. Valid only until soft_release_key(). */
struct soft_sink {
	struct soft_cursor at;
	DAT_LMR_TRIPLET region;
};

/* The functions below take only a fragment that passes this. */
static inline bool soft_is_valid(const struct soft_fragment *fragment)
{
	return fragment->op < ADAPL_OPS && adapl_op_has(fragment->op, ADAPL_OP_CONNECTED) &&
	       fragment->offset <= fragment->total &&
	       fragment->length <= fragment->total - fragment->offset;
}

static inline bool soft_is_last(const struct soft_fragment *fragment)
{
	return fragment->offset + fragment->length == fragment->total;
}

/* Whether `next` starts a message, or goes on from `latest` with no gap. */
static inline bool soft_follows(const struct soft_fragment *latest,
				const struct soft_fragment *next)
{
	return !next->offset ||
	       (!soft_is_last(latest) && next->offset == latest->offset + latest->length &&
		next->op == latest->op && next->total == latest->total &&
		next->key == latest->key && next->addr == latest->addr);
}

/*
 * The credits to advertise. Any connection may use a shared receive, so it counts only once taken.
 */
static inline uint32_t soft_credits(const struct soft_conn *conn)
{
	return conn->received + conn->qp->rq.count;
}

/*
 * The receive for the next message. NULL means receiver not ready (RNR): the message waits, with no
 * retry limit, and `post_recv` is called when a receive is posted.
 */
ADAPL_API struct adapl_wr *soft_find_recv(struct soft_conn *conn);

/* Each of these returns false if the fragment has to wait, or has broken the connection. */
/* Places a fragment of a send or a write, and completes the receive that its last one takes. */
ADAPL_API bool soft_deliver(struct soft_conn *conn, const struct soft_fragment *fragment,
			    const void *data);
/* For a link that places the bytes itself. */
ADAPL_API bool soft_open_sink(struct soft_conn *conn, const struct soft_fragment *fragment,
			      struct soft_sink *sink);
/* For a plain send that the peer has put into the oldest receive. False if there is none. */
ADAPL_API bool soft_deliver_placed(struct soft_conn *conn, uint32_t length, bool solicited);
ADAPL_API bool soft_do_atomic(struct soft_conn *conn, const struct soft_fragment *fragment,
			      uint64_t *old);

/* Checks the peer's access to a range. The caller handles any fault. */
ADAPL_API enum soft_fault soft_check_key(struct soft_conn *conn, DAT_RMR_TRIPLET range,
					 uint32_t access);

/* Whether the key that was last checked is a window's, and has not been released. */
static inline bool soft_holds_window(const struct soft_conn *conn)
{
	return atomic_load_explicit(conn->set->window_use, memory_order_relaxed) % 2;
}

/*
 * Follows the copying that soft_check_key() or soft_open_sink() has allowed. Another worker may be
 * unbinding that memory window, and waits while this count is odd.
 */
static inline void soft_release_key(struct soft_conn *conn)
{
	_Atomic uint32_t *use = conn->set->window_use;
	uint32_t count = atomic_load_explicit(use, memory_order_relaxed);

	/* Pairs with the loads in wait_for_workers(). */
	if (adapl_unlikely(count % 2))
		atomic_store_explicit(use, count + 1, memory_order_release);
}

/*
 * Copies out the first of the `left` bytes, with all or none of the tail. False: there is no room.
 */
typedef bool soft_response_sender(struct soft_conn *conn, struct soft_cursor from, uint32_t left,
				  uint32_t *length);

/*
 * Answers a read or an atomic, for a link whose responses can pass its requests. The link offers
 * the same fragment until this is SOFT_FINISHED, and none after it meanwhile.
 */
ADAPL_API enum soft_step soft_respond(struct soft_conn *conn, const struct soft_fragment *fragment,
				      soft_response_sender *send);

/* A whole plain send into a receive of one segment; false leaves it to soft_deliver(). */
ADAPL_INLINE bool soft_deliver_fast(struct soft_conn *conn, const void *data, uint32_t length,
				    bool solicited)
{
	const struct adapl_wr *recv = conn->qp->rq.head;

	if (adapl_unlikely(!recv || recv->num_sge != 1 || length > recv->length ||
			   !soft_segment_live(conn, recv->sge, conn->recv_pd)))
		return false;
	soft_place_last(soft_pointer(recv->sge[0].virtual_address), data, length);
	conn->received++;
	adapl_received(conn->qp, DAT_DTO_SUCCESS, length, solicited ? ADAPL_RECV_SOLICITED : 0, 0);
	return true;
}

/* The same for a whole plain write. */
ADAPL_INLINE bool soft_write_fast(struct soft_conn *conn, DAT_RMR_TRIPLET range, const void *data)
{
	if (adapl_unlikely(soft_check_key(conn, range, DAT_MEM_PRIV_REMOTE_WRITE_FLAG)))
		return false;
	soft_place_last(soft_pointer(range.virtual_address), data, range.segment_length);
	soft_release_key(conn);
	adapl_count_rdma(soft_worker(conn));
	return true;
}

#endif
