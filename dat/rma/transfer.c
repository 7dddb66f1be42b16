/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls that start a transfer: they check it, and post or queue it. */
#include <inttypes.h>
#include <stdlib.h>

#include "dat/rma/rma.h"

enum direction {
	PUT,
	GET
};

static inline void issue(DAT_RMA_PEER *peer, bool notifies, DAT_RMA_REQUEST *request)
{
	if (request)
		*request = (DAT_RMA_REQUEST){ peer,
					      { peer->started[RMA_TRANSFERS],
						notifies ? peer->started[RMA_NOTIFICATIONS] : 0 } };
}

/* Takes ownership of `transfer`. */
static DAT_RETURN submit(DAT_RMA_PEER *peer, struct rma_transfer *transfer,
			 DAT_RMA_REQUEST *request)
{
	if (peer->failure) {
		free(transfer);
		return rma_peer_error(peer);
	}
	peer->started[RMA_TRANSFERS] += transfer->rest.length != 0;
	peer->started[RMA_NOTIFICATIONS] += transfer->notifies;
	issue(peer, transfer->notifies, request);
	if (transfer->rest.length || transfer->notifies)
		STAILQ_INSERT_TAIL(&peer->queue, transfer, link);
	else
		free(transfer);
	rma_post_queued(peer);
	/*
	 * Poll here, so that a program that never waits still reaps completions and gets credits.
	 */
	if (!STAILQ_EMPTY(&peer->queue) || !STAILQ_EMPTY(&peer->late))
		rma_poll(peer->rma);
	return DAT_SUCCESS;
}

static bool is_known(DAT_RMA_PEER *peer, DAT_VADDR remote, DAT_VLEN length)
{
	if (rma_covers(&peer->recent, remote, length))
		return true;
	for (size_t i = 0; i < peer->num_known; i++) {
		if (rma_covers(&peer->known[i], remote, length)) {
			peer->recent = peer->known[i];
			return true;
		}
	}
	return false;
}

/* A bad range is refused here, because at the peer it would end the connection. */
static DAT_RETURN find_remote_range(DAT_RMA_PEER *peer, struct rma_transfer *transfer,
				    DAT_VADDR remote, DAT_RMA_REQUEST *request)
{
	DAT_VLEN length = transfer->rest.length;

	if (length && !is_known(peer, remote, length)) {
		free(transfer);
		return rma_error(DAT_PRIVILEGES_VIOLATION,
				 "%" PRIu64 " bytes at %#" PRIx64
				 " are in no buffer that dat_rma_find() has seen at the peer",
				 length, remote);
	}
	transfer->rest.address = remote;
	transfer->rest.key = peer->recent.key;
	return submit(peer, transfer, request);
}

static struct rma_transfer *new_transfer(enum direction direction, size_t num_iov)
{
	struct rma_transfer *transfer;
	size_t size;

	if (__builtin_mul_overflow(num_iov, sizeof(*transfer->iov), &size) || size > SIZE_MAX / 2)
		return NULL;
	transfer = malloc(sizeof(*transfer) + size);
	if (transfer)
		*transfer = (struct rma_transfer){ .is_get = direction == GET };
	return transfer;
}

static struct rma_transfer *new_strided(enum direction direction, const void *local, size_t length,
					ptrdiff_t stride, size_t total)
{
	struct rma_transfer *transfer = new_transfer(direction, 1);

	if (!transfer)
		return NULL;
	transfer->strided = true;
	transfer->stride = stride;
	transfer->rest.length = total;
	/* Adjacent blocks are merged into one. */
	transfer->iov[0] =
		(struct iovec){ (void *)local, (size_t)stride == length ? total : length };
	return transfer;
}

static DAT_RETURN too_long(void)
{
	return rma_error(DAT_LENGTH_ERROR, "the blocks are longer in all than the address space");
}

static DAT_RETURN start_strided(DAT_RMA_PEER *peer, enum direction direction, const void *local,
				size_t length, ptrdiff_t stride, size_t count, DAT_VADDR remote,
				DAT_RMA_REQUEST *request)
{
	struct rma_transfer *transfer;
	size_t total;

	if (__builtin_mul_overflow(length, count, &total))
		return too_long();
	if (!peer || (total && !local))
		return rma_null_argument(peer ? 2 : 1);
	transfer = new_strided(direction, local, length, stride, total);
	return transfer ? find_remote_range(peer, transfer, remote, request) : rma_no_memory();
}

static DAT_RETURN start_scattered(DAT_RMA_PEER *peer, enum direction direction,
				  const struct iovec *iov, size_t count, DAT_VADDR remote,
				  DAT_RMA_REQUEST *request)
{
	struct rma_transfer *transfer;
	size_t total = 0, kept = 0;

	if (!peer || (count && !iov))
		return rma_null_argument(peer ? 2 : 1);
	for (size_t i = 0; i < count; i++) {
		if (iov[i].iov_len && !iov[i].iov_base)
			return rma_error(DAT_INVALID_PARAMETER | DAT_INVALID_ARG2,
					 "block %zu is at NULL", i);
		if (__builtin_add_overflow(total, iov[i].iov_len, &total))
			return too_long();
	}
	transfer = new_transfer(direction, count);
	if (!transfer)
		return rma_no_memory();
	for (size_t i = 0; i < count; i++)
		if (iov[i].iov_len)
			transfer->iov[kept++] = iov[i];
	transfer->rest.length = total;
	return find_remote_range(peer, transfer, remote, request);
}

/* The fast path, with no queue: one piece, between the same two buffers as last time. */
static inline __attribute__((always_inline)) DAT_RETURN
start(DAT_RMA_PEER *peer, enum direction direction, const void *local, size_t length,
      DAT_VADDR remote, DAT_RMA_REQUEST *request)
{
	if (peer && rma_has_room(peer) && STAILQ_EMPTY(&peer->queue) &&
	    length - 1 < peer->rma->max_piece && rma_covers(&peer->recent, remote, length) &&
	    rma_covers(&peer->rma->recent->local, (uintptr_t)local, length)) {
		const struct rma_region *exposed = peer->rma->recent;
		DAT_LMR_TRIPLET here = { (uintptr_t)local, length, exposed->local.key };
		DAT_RMR_TRIPLET there = { remote, length, peer->recent.key };

		peer->slots[peer->posted % RMA_DEPTH] =
			(struct rma_slot){ .ends[RMA_TRANSFERS] = true, .exposed = exposed };
		if (!(direction == GET ? dat_ep_post_rdma_read : dat_ep_post_rdma_write)(
			    peer->ep, 1, &here, rma_cookie(peer, 0), &there,
			    DAT_COMPLETION_DEFAULT_FLAG)) {
			peer->posted++;
			peer->started[RMA_TRANSFERS]++;
			issue(peer, false, request);
			return DAT_SUCCESS;
		}
	}
	return start_strided(peer, direction, local, length, 0, 1, remote, request);
}

DAT_RETURN dat_rma_put(DAT_RMA_PEER *peer, const void *local, size_t length, DAT_VADDR remote,
		       DAT_RMA_REQUEST *request)
{
	return start(peer, PUT, local, length, remote, request);
}

DAT_RETURN dat_rma_get(DAT_RMA_PEER *peer, void *local, size_t length, DAT_VADDR remote,
		       DAT_RMA_REQUEST *request)
{
	return start(peer, GET, local, length, remote, request);
}

DAT_RETURN dat_rma_put_strided(DAT_RMA_PEER *peer, const void *local, size_t length,
			       ptrdiff_t stride, size_t count, DAT_VADDR remote,
			       DAT_RMA_REQUEST *request)
{
	return start_strided(peer, PUT, local, length, stride, count, remote, request);
}

DAT_RETURN dat_rma_get_strided(DAT_RMA_PEER *peer, void *local, size_t length, ptrdiff_t stride,
			       size_t count, DAT_VADDR remote, DAT_RMA_REQUEST *request)
{
	return start_strided(peer, GET, local, length, stride, count, remote, request);
}

DAT_RETURN dat_rma_putv(DAT_RMA_PEER *peer, const struct iovec *iov, size_t count, DAT_VADDR remote,
			DAT_RMA_REQUEST *request)
{
	return start_scattered(peer, PUT, iov, count, remote, request);
}

DAT_RETURN dat_rma_getv(DAT_RMA_PEER *peer, const struct iovec *iov, size_t count, DAT_VADDR remote,
			DAT_RMA_REQUEST *request)
{
	return start_scattered(peer, GET, iov, count, remote, request);
}

DAT_RETURN dat_rma_put_notify(DAT_RMA_PEER *peer, const void *local, size_t length,
			      DAT_VADDR remote, DAT_UINT32 value, DAT_RMA_REQUEST *request)
{
	struct rma_transfer *transfer;

	if (!peer || (length && !local))
		return rma_null_argument(peer ? 2 : 1);
	transfer = new_strided(PUT, local, length, 0, length);
	if (!transfer)
		return rma_no_memory();
	transfer->notifies = true;
	transfer->value = value;
	return find_remote_range(peer, transfer, remote, request);
}

static DAT_RETURN read_directory(DAT_RMA_PEER *peer, void *into, size_t length,
				 DAT_RMA_REQUEST *request)
{
	struct rma_transfer *transfer = new_strided(GET, into, length, 0, length);

	if (!transfer)
		return rma_no_memory();
	transfer->rest.address = peer->directory.address;
	transfer->rest.key = peer->directory.key;
	return submit(peer, transfer, request);
}

DAT_RETURN rma_read_directory(DAT_RMA_PEER *peer, DAT_RMA_REQUEST *request)
{
	return read_directory(peer, peer->entries, sizeof(peer->entries), request);
}

DAT_RETURN dat_rma_fence(DAT_RMA_PEER *peer, DAT_RMA_REQUEST *request)
{
	if (!peer)
		return rma_null_argument(1);
	/* An empty put posts nothing, and is done when all earlier transfers are. */
	if (peer->delivery_complete)
		return dat_rma_put(peer, NULL, 0, 0, request);
	/*
	 * A write's completion means only that its source is free, but a read is ordered after it.
	 */
	return read_directory(peer, &peer->flush_sink, sizeof(peer->flush_sink), request);
}
