/* SPDX-License-Identifier: BSD-2-Clause */
/* The target: where an arriving message goes, and what it completes. */
#ifndef SOFT_TARGET_H
#define SOFT_TARGET_H

#include "providers/soft/place.h"

/* Part of a request, as the link has decoded it: `offset` + `length` is at most `total`. */
struct soft_fragment {
	enum adapl_op op;
	bool solicited;
	uint32_t total, offset, length;
	uint32_t key;
	uint64_t addr; /* of the whole request */
	uint64_t value, compare;
};

/* Where a send or a write goes. It holds only until the lock is released. */
struct soft_sink {
	struct soft_cursor at;
	DAT_LMR_TRIPLET region;
};

static inline bool soft_is_last(const struct soft_fragment *fragment)
{
	return fragment->offset + fragment->length == fragment->total;
}

/* Each of these returns false if the fragment has to wait, or has broken the connection. */
bool soft_open_sink(struct soft_conn *conn, const struct soft_fragment *fragment,
		    struct soft_sink *sink);
/* Places a fragment of a send or a write, and completes the receive that its last one takes. */
bool soft_deliver(struct soft_conn *conn, const struct soft_fragment *fragment, const void *data);
bool soft_may_read(struct soft_conn *conn, const struct soft_fragment *fragment);
bool soft_do_atomic(struct soft_conn *conn, const struct soft_fragment *fragment, uint64_t *old);

/* A whole plain send into a receive of one segment; false leaves it to soft_deliver(). */
ADAPL_INLINE bool soft_deliver_fast(struct soft_conn *conn, const void *data, uint32_t length,
				    bool solicited)
{
	const struct adapl_wr *recv = conn->qp->rq.head;

	if (adapl_unlikely(!recv || recv->num_sge != 1 || length > recv->length ||
			   !soft_segment_live(conn->dev, recv->sge, conn->recv_pd)))
		return false;
	soft_place_last(soft_pointer(recv->sge[0].virtual_address), data, length);
	adapl_received(conn->qp, DAT_DTO_SUCCESS, length, solicited ? ADAPL_RECV_SOLICITED : 0, 0);
	return true;
}

#endif
