/* SPDX-License-Identifier: BSD-2-Clause */
/* The target: where an arriving message goes, and what it completes. */
#include "providers/soft/target.h"

static bool refuse_recv(struct soft_conn *conn, DAT_DTO_COMPLETION_STATUS status, const char *cause)
{
	adapl_received(conn->qp, status, 0, 0, 0);
	soft_break(conn, DAT_DTO_ERR_REMOTE_RESPONDER, cause);
	return false;
}

/* A transfer of nothing needs no key. */
static bool allowed(struct soft_conn *conn, const struct soft_fragment *fragment, uint32_t access)
{
	conn->dev->dev.rdma_ops += fragment->op != ADAPL_OP_WRITE_IMMED;
	if (!fragment->total || soft_key_allows(conn->dev->keys, fragment->key, conn->self, access,
						fragment->addr, fragment->total, NULL))
		return true;
	soft_break(conn, DAT_DTO_ERR_REMOTE_ACCESS,
		   "the peer used a key that does not allow that range or access");
	return false;
}

bool soft_open_sink(struct soft_conn *conn, const struct soft_fragment *fragment,
		    struct soft_sink *sink)
{
	const struct adapl_wr *recv;

	if (fragment->op == ADAPL_OP_WRITE || fragment->op == ADAPL_OP_WRITE_IMMED) {
		sink->region = (DAT_LMR_TRIPLET){ fragment->addr, fragment->total, fragment->key };
		sink->at = (struct soft_cursor){ &sink->region, fragment->offset };
		/* If nothing is left to place, the key was checked by whoever placed it. */
		if (fragment->length && !allowed(conn, fragment, DAT_MEM_PRIV_REMOTE_WRITE_FLAG))
			return false;
		return fragment->op == ADAPL_OP_WRITE || !soft_is_last(fragment) ||
		       soft_find_recv(conn);
	}
	recv = soft_find_recv(conn);
	if (!recv)
		return false;
	if (fragment->total > recv->length)
		return refuse_recv(conn, DAT_DTO_ERR_LOCAL_LENGTH,
				   "a message is longer than its receive");
	if (fragment->total && !soft_segments_live(conn->dev, recv, conn->recv_pd))
		return refuse_recv(conn, DAT_DTO_ERR_LOCAL_PROTECTION,
				   "a receive's memory was freed before its message came");
	sink->at = (struct soft_cursor){ recv->sge, fragment->offset };
	return true;
}

bool soft_deliver(struct soft_conn *conn, const struct soft_fragment *fragment, const void *data)
{
	unsigned int flags = fragment->solicited ? ADAPL_RECV_SOLICITED : 0;
	bool last = soft_is_last(fragment);
	uint64_t value = 0;
	struct soft_sink sink;

	if (!soft_open_sink(conn, fragment, &sink))
		return false;
	if (last && fragment->op == ADAPL_OP_SEND_INVALIDATE) {
		if (!soft_invalidate(conn, fragment->key)) {
			soft_break(conn, DAT_DTO_ERR_REMOTE_ACCESS,
				   "the peer tried to invalidate a key that is no bound RMR's");
			return false;
		}
		flags |= ADAPL_RECV_INVALIDATED;
		value = fragment->key;
	} else if (fragment->op == ADAPL_OP_WRITE_IMMED) {
		flags |= ADAPL_RECV_IMMED;
		value = fragment->value;
	}
	soft_scatter(sink.at, data, fragment->length, last);
	if (last && fragment->op != ADAPL_OP_WRITE)
		adapl_received(conn->qp, DAT_DTO_SUCCESS, fragment->total, flags, value);
	return true;
}

bool soft_may_read(struct soft_conn *conn, const struct soft_fragment *fragment)
{
	return allowed(conn, fragment, DAT_MEM_PRIV_REMOTE_READ_FLAG);
}

/* The operation itself, on an aligned word. Returns the old value. */
static uint64_t apply(enum adapl_op op, void *word, uint64_t value, uint64_t compare)
{
	_Atomic uint64_t *target = word;

	if (op == ADAPL_OP_FETCH_ADD)
		return atomic_fetch_add(target, value);
	atomic_compare_exchange_strong(target, &compare, value);
	return compare;
}

bool soft_do_atomic(struct soft_conn *conn, const struct soft_fragment *fragment, uint64_t *old)
{
	if (fragment->total != sizeof(*old) || fragment->addr % sizeof(*old)) {
		soft_break(conn, DAT_DTO_ERR_REMOTE_RESPONDER, "the peer sent a misaligned atomic");
		return false;
	}
	if (!allowed(conn, fragment, DAT_IB_MEM_PRIV_REMOTE_ATOMIC))
		return false;
	*old = apply(fragment->op, soft_pointer(fragment->addr), fragment->value,
		     fragment->compare);
	return true;
}
