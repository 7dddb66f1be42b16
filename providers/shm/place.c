/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Sends that the sender places. A program that spins on its receive buffer makes no call, and
 * waking its worker's thread costs many times a process_vm_writev(). So once that thread has been
 * needed, the target publishes its oldest receives. The sender writes into one as it would for an
 * RDMA write, and then adds a slot that only completes the receive, at the target's next poll.
 */
#include <sys/param.h>

#include "providers/shm/push.h"
#include "providers/shm/ring.h"

enum {
	/* Nanoseconds: longer than a sender takes from placing a tail to publishing its slot. */
	SLOT_DELAY = 1500
};

void shm_start_publishing(struct shm_conn *conn)
{
	/* Any connection may take a shared receive. */
	if (conn->polled || !conn->peer_may_write || conn->soft.qp->srq)
		return;
	conn->publishes = true;
	shm_publish_recvs(conn);
	shm_set(conn)->publishes |= conn->publishes;
}

/* An entry is reused only after its receive has completed, so no sender is reading it. */
void shm_publish_recvs(struct shm_conn *conn)
{
	const struct adapl_wq *rq = &conn->soft.qp->rq;
	uint64_t number = conn->soft.received;
	uint64_t end = number + MIN(rq->count, SHM_PUBLISHED_RECVS);

	if (!adapl_may_defer_recvs(conn->soft.qp)) {
		conn->publishes = false;
		return;
	}
	for (const struct adapl_wr *recv = rq->head; number < end; recv = recv->next) {
		struct shm_recv *entry = &conn->local->recvs[++number % SHM_PUBLISHED_RECVS];

		if (number <= conn->published)
			continue;
		entry->segment = recv->num_sge ? recv->sge[0] : (DAT_LMR_TRIPLET){ 0 };
		/* Pairs with the acquire in find_recv(). */
		atomic_store_explicit(&entry->number, number, memory_order_release);
		conn->published = number;
	}
	if (rq->count < SHM_PUBLISHED_RECVS)
		conn->soft.base.post_recv_threshold = 0;
}

static const struct shm_recv *next_recv(const struct shm_conn *conn)
{
	return &conn->remote->recvs[(conn->soft.credits_used + 1) % SHM_PUBLISHED_RECVS];
}

/* The target itself refuses a message that is too long, or whose receive has been deregistered. */
static bool find_recv(struct shm_conn *conn, uint32_t length, uint64_t *addr)
{
	uint64_t number = conn->soft.credits_used + 1;
	const struct shm_recv *entry = next_recv(conn);
	DAT_LMR_TRIPLET segment;

	/* Pairs with the release in shm_publish_recvs(). */
	if (atomic_load_explicit(&entry->number, memory_order_acquire) != number)
		return false;
	segment = entry->segment;
	atomic_signal_fence(memory_order_seq_cst);
	soft_take_credits(&conn->soft, (uint32_t)number);
	*addr = segment.virtual_address;
	return length <= segment.segment_length &&
	       shm_check_key(conn, (DAT_RMR_TRIPLET){ *addr, length, segment.lmr_context },
			     DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
}

bool shm_place_send(struct shm_conn *conn, const struct adapl_wr *wr)
{
	struct shm_writer *ring = &conn->out[SHM_REQUESTS];
	struct iovec local[ADAPL_MAX_SGE];
	uint32_t length = wr->length;
	struct shm_slot *slot;
	unsigned int count;
	uint64_t addr;
	bool placed;

	if (!length || length > SOFT_BUDGET || !conn->can_push || !find_recv(conn, length, &addr) ||
	    !shm_is_drained(conn) || !(slot = shm_claim(conn, ring)))
		return false;
	count = soft_to_iovec((struct soft_cursor){ wr->sge, 0 }, length, local);
	placed = shm_attach_push(conn, local, count, addr, length, true) == length;
	if (placed)
		shm_publish(conn, ring, slot,
			    (struct shm_head){ .length = length,
					       .op = SHM_OP_PLACED_SEND,
					       .flags = shm_slot_flags(wr) });
	/* Only now, so that a target which disconnects on seeing the tail still takes the slot. */
	shm_push_end(conn);
	if (!placed)
		return false;
	shm_notify_placed(conn);
	shm_count(&conn->single_copied, length);
	return true;
}

bool shm_take_placed(struct shm_conn *conn, struct shm_head head)
{
	if (conn->soft.received >= conn->published ||
	    !soft_deliver_placed(&conn->soft, head.length, head.flags & SHM_SOLICITED))
		return false;
	shm_set(conn)->placer = conn;
	return true;
}

/*
 * Waits briefly for the slot of a send that is being placed, and takes it. A program that has seen
 * the tail would otherwise poll in vain, and those polls would count towards polling mode.
 */
bool shm_await_placed(struct shm_pollset *set)
{
	struct shm_conn *conn = set->placer;
	const struct shm_reader *ring = &conn->in[SHM_REQUESTS];

	if (!set->doorbells->defers) {
		set->placer = NULL;
		return false;
	}
	/* An answer is likely. */
	__builtin_prefetch(next_recv(conn));
	if (!shm_peek(ring) && conn->remote->push) {
		uint64_t deadline = adapl_now() + SLOT_DELAY;

		while (!shm_peek(ring) && adapl_now() < deadline)
			adapl_cpu_relax();
		/* A sender that has lost its processor is not waited for again. */
		set->placer = NULL;
	}
	return shm_peek(ring) && shm_take_requests(conn);
}
