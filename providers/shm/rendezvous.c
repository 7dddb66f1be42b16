/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Transfers by reference. The target pulls the bytes out of the source's memory. If the source is
 * polling, the target offers it half of each round to push at the same time. If pulling turns out
 * to be forbidden, the target asks for the bytes through the response ring instead.
 */
#include <sys/param.h>

#include "providers/shm/ring.h"

enum {
	ROUND = 2 << 20,
	MIN_SHARED = 16 << 10,
	PAGE = 4096,
};

static void offer(struct shm_conn *conn, struct shm_part part, enum shm_share_state state)
{
	conn->local->share = part;
	conn->pull.shared = part.length;
	conn->pull.phase = state == SHM_SHARE_FETCH ? SHM_AWAITING_FETCH : SHM_AWAITING_PUSH;
	/* Pairs with the claim in shm_serve_rendezvous(). */
	atomic_store_explicit(&conn->local->share_state, state, memory_order_release);
}

/* Returns false while the source is still copying its part. */
static bool withdraw_offer(struct shm_conn *conn)
{
	struct shm_pull *pull = &conn->pull;
	uint32_t state = SHM_SHARE_OFFERED;

	/* Pairs with the claim and the result in shm_serve_rendezvous(). */
	if (conn->local->share_state == SHM_SHARE_CLAIMED)
		return false;
	atomic_compare_exchange_strong(&conn->local->share_state, &state, SHM_SHARE_IDLE);
	if (state == SHM_SHARE_CLAIMED)
		return false;
	if (state == SHM_SHARE_DONE)
		pull->done += pull->shared;
	else
		pull->alone = true;
	pull->phase = SHM_PULLING;
	return true;
}

static void fail_pull(struct shm_conn *conn)
{
	/* A source that has closed may reuse its memory; its hang-up is on its way. */
	if (!shm_remote_closed(conn))
		soft_refuse(&conn->soft, SOFT_FAULT_SOURCE_FREED);
}

static enum soft_step pull_round(struct shm_conn *conn, struct shm_part part)
{
	struct shm_pull *pull = &conn->pull;
	struct iovec local = { soft_pointer(part.to), part.length };
	ssize_t copied;

	if (!conn->can_pull) {
		offer(conn, part, SHM_SHARE_FETCH);
		shm_notify(conn);
		return SOFT_MOVED;
	}
	if (part.length >= MIN_SHARED && !pull->alone && conn->remote->doorbell == SHM_POLLED) {
		local.iov_len = roundup(part.to + part.length / 2, PAGE) - part.to;
		offer(conn,
		      (struct shm_part){ part.from + local.iov_len, part.to + local.iov_len,
					 part.to_stamp, part.from_key,
					 part.length - local.iov_len },
		      SHM_SHARE_OFFERED);
	} else {
		pull->alone = false;
	}
	copied = shm_attach_read(conn, &local, 1, part.from, local.iov_len);
	if (!conn->can_pull) {
		pull->shared = 0;
		return SOFT_MOVED;
	}
	if (copied != (ssize_t)local.iov_len) {
		fail_pull(conn);
		return SOFT_BLOCKED;
	}
	pull->done += copied;
	return SOFT_MOVED;
}

static bool same_fragment(const struct soft_fragment *a, const struct soft_fragment *b)
{
	return a->op == b->op && a->total == b->total && a->offset == b->offset &&
	       a->length == b->length;
}

static enum soft_step start_round(struct shm_conn *conn, uint64_t from, uint32_t from_key)
{
	struct shm_pull *pull = &conn->pull;
	uint32_t left = pull->fragment.length - pull->done;
	struct soft_sink sink;
	enum soft_step step;
	DAT_LMR_TRIPLET run;

	if (!soft_open_sink(&conn->soft, &pull->fragment, &sink))
		return SOFT_BLOCKED;
	sink.at.offset += pull->done;
	run = soft_span(&sink.at);
	step = pull_round(conn,
			  (struct shm_part){ from + pull->done, run.virtual_address,
					     soft_key_stamp(conn->soft.keys, run.lmr_context),
					     from_key, MIN(MIN(run.segment_length, left), ROUND) });
	soft_release_key(&conn->soft);
	return step;
}

enum soft_step shm_pull(struct shm_conn *conn, const struct soft_fragment *fragment, uint64_t from,
			uint32_t from_key)
{
	struct shm_pull *pull = &conn->pull;
	enum soft_step step = SOFT_BLOCKED;

	if (!conn->single_copy || soft_is_last(fragment) ||
	    ((pull->done || pull->phase != SHM_PULLING) &&
	     !same_fragment(fragment, &pull->fragment)))
		return SOFT_DECLINED;
	pull->fragment = *fragment;
	if (pull->phase == SHM_AWAITING_FETCH && shm_take_responses(conn)) {
		if (!conn->soft.up)
			return SOFT_BLOCKED;
		/* Responses to our own reads may have been among them. */
		shm_poll_again(conn);
		step = SOFT_MOVED;
	}
	if (pull->phase == SHM_PULLING && pull->done < fragment->length && conn->soft.up)
		step = start_round(conn, from, from_key);
	if (!conn->soft.up)
		return SOFT_BLOCKED;
	if (pull->phase == SHM_AWAITING_PUSH && withdraw_offer(conn))
		step = SOFT_MOVED;
	if (pull->phase != SHM_PULLING || pull->done < fragment->length)
		return step;
	if (shm_remote_closed(conn) ||
	    (conn->peer && !soft_key_live(conn->peer->control->keys, from_key))) {
		fail_pull(conn);
		return SOFT_BLOCKED;
	}
	*pull = (struct shm_pull){ .phase = SHM_PULLING };
	return SOFT_FINISHED;
}

bool shm_take_fetched(struct shm_conn *conn, const void *data, uint32_t length)
{
	struct shm_pull *pull = &conn->pull;
	struct soft_sink sink;

	if (pull->phase != SHM_AWAITING_FETCH || length > pull->shared) {
		shm_protocol_error(conn);
		return false;
	}
	if (!soft_open_sink(&conn->soft, &pull->fragment, &sink))
		return false;
	sink.at.offset += pull->done;
	soft_scatter(sink.at, data, length, false);
	soft_release_key(&conn->soft);
	pull->done += length;
	pull->shared -= length;
	if (!pull->shared) {
		pull->phase = SHM_PULLING;
		shm_poll_again(conn);
	}
	return true;
}

static bool is_registered(const struct shm_conn *conn, const struct shm_part *part)
{
	return soft_key_allows(conn->soft.keys, part->from_key, conn->soft.self, 0, part->from,
			       part->length, NULL);
}

static bool send_fetched(struct shm_conn *conn)
{
	struct shm_writer *ring = &conn->out[SHM_RESPONSES];
	struct shm_part *fetch = &conn->fetch;
	uint32_t start = ring->position;

	if (!is_registered(conn, fetch)) {
		soft_break(&conn->soft, "memory was freed while a transfer was using it");
		return true;
	}
	while (fetch->length) {
		DAT_LMR_TRIPLET source = { fetch->from, fetch->length, fetch->from_key };
		struct shm_head head = { .op = SHM_OP_FETCHED };
		struct shm_slot *slot = shm_claim(conn, ring);

		if (!slot || !shm_copy_payload(conn, ring, slot, &head,
					       (struct soft_cursor){ &source, 0 }, fetch->length))
			break;
		shm_publish(conn, ring, slot, head);
		shm_notify(conn);
		fetch->from += head.length;
		fetch->length -= head.length;
	}
	return ring->position != start;
}

static bool push_part(struct shm_conn *conn, const struct shm_part *part)
{
	struct iovec local = { soft_pointer(part->from), part->length };

	conn->grant = part->to_stamp;
	return conn->grant && is_registered(conn, part) &&
	       shm_attach_write(conn, &local, 1, part->to, part->length, false) == part->length;
}

static void end_referring(struct shm_conn *conn)
{
	conn->referring = false;
	if (!conn->fetched)
		adapl_counter_add(&conn->single_copied, conn->referred);
	conn->referred = (struct adapl_counter){ 0 };
}

/* The source's side. */
bool shm_serve_rendezvous(struct shm_conn *conn)
{
	_Atomic uint32_t *shared_state = &conn->remote->share_state;
	uint32_t state = atomic_load_explicit(shared_state, memory_order_relaxed);
	struct shm_part part;

	if (conn->fetch.length)
		return send_fetched(conn);
	if (soft_reached(conn->out[SHM_REQUESTS].taken, conn->references_end))
		end_referring(conn);
	if (state != SHM_SHARE_FETCH && (state != SHM_SHARE_OFFERED || !conn->can_push))
		return false;
	/* Pairs with the release in offer(). */
	if (!atomic_compare_exchange_strong(shared_state, &state, SHM_SHARE_CLAIMED))
		return false;
	part = conn->remote->share;
	atomic_signal_fence(memory_order_seq_cst);
	if (state == SHM_SHARE_FETCH) {
		conn->fetch = part;
		conn->fetched = true;
		send_fetched(conn);
		return true;
	}
	/* Pairs with withdraw_offer(). */
	atomic_store_explicit(shared_state,
			      push_part(conn, &part) ? SHM_SHARE_DONE : SHM_SHARE_FAILED,
			      memory_order_release);
	shm_notify(conn);
	return true;
}

/* Requests through the ring or mapped memory are not counted, to keep the fast path short. */
void shm_query_traffic(struct soft_conn *soft, struct adapl_traffic *traffic)
{
	const struct shm_conn *conn = shm_conn_of(soft);

	traffic->single_copy = conn->single_copied;
	if (!conn->fetched)
		adapl_counter_add(&traffic->single_copy, conn->referred);
	traffic->other_path = conn->peer && conn->mappings->rdma_views.count ?
				      "the ring or mapped memory" :
				      "the ring";
}
