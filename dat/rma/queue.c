/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Splits queued transfers into requests, and posts them as the endpoint has room.
 *
 * A long block is transferred without a copy: under its exposed buffer's key, or registered for
 * just that request. Nothing is cached, since a program can unmap memory without telling us. Short
 * blocks are packed into the request's bounce buffer.
 */
#include <endian.h>
#include <stdlib.h>

#include "dat/rma/rma.h"

enum {
	/* A shorter block costs less to pack than to post, even if it is registered. */
	MIN_IN_PLACE = 1024,
};

/* What is left of the block at the cursor. Empty blocks are never queued. */
static struct iovec block_at(const struct rma_transfer *transfer, struct rma_cursor cursor)
{
	struct iovec block = transfer->iov[transfer->strided ? 0 : cursor.block];
	char *start = (char *)block.iov_base + (ptrdiff_t)cursor.block * transfer->stride;

	return (struct iovec){ start + cursor.offset, block.iov_len - cursor.offset };
}

static void advance_cursor(const struct rma_transfer *transfer, struct rma_cursor *cursor,
			   size_t length)
{
	if (length < block_at(transfer, *cursor).iov_len)
		cursor->offset += length;
	else
		*cursor = (struct rma_cursor){ cursor->block + 1, 0 };
}

/* Fills a bounce buffer up to the next long block. For a get it only counts. */
static size_t pack(const DAT_RMA *rma, struct rma_transfer *transfer, char *bounce)
{
	size_t used = 0;

	while (used < RMA_BOUNCE_SIZE && used < transfer->rest.length) {
		struct iovec block = block_at(transfer, transfer->next);
		size_t length = MIN(block.iov_len, RMA_BOUNCE_SIZE - used);

		if (used && block.iov_len > rma->max_copied)
			break;
		if (!transfer->is_get)
			memcpy(bounce + used, block.iov_base, length);
		advance_cursor(transfer, &transfer->next, length);
		used += length;
	}
	return used;
}

static void unpack(const struct rma_slot *slot, const char *bounce)
{
	struct rma_cursor cursor = slot->cursor;

	for (size_t used = 0; used < slot->bounced;) {
		struct iovec block = block_at(slot->get, cursor);
		size_t length = MIN(block.iov_len, slot->bounced - used);

		memcpy(block.iov_base, bounce + used, length);
		advance_cursor(slot->get, &cursor, length);
		used += length;
	}
}

void rma_finish_slot(DAT_RMA_PEER *peer, unsigned int index, bool succeeded)
{
	const struct rma_slot *slot = &peer->slots[index];

	if (slot->temporary)
		dat_lmr_free(slot->temporary);
	if (slot->get && succeeded)
		unpack(slot, peer->buffers->bounce[index]);
	if (slot->ends[RMA_TRANSFERS])
		free(slot->get);
}

static bool overlaps(const struct rma_transfer *transfer, struct rma_cursor cursor, size_t left,
		     const struct rma_range *range)
{
	while (left) {
		struct iovec block = block_at(transfer, cursor);
		size_t length = MIN(block.iov_len, left);
		uintptr_t start = (uintptr_t)block.iov_base;

		if (start < range->address + range->length && range->address < start + length)
			return true;
		advance_cursor(transfer, &cursor, length);
		left -= length;
	}
	return false;
}

bool rma_needs(const DAT_RMA_PEER *peer, const struct rma_region *exposed)
{
	const struct rma_transfer *transfer;

	for (unsigned int i = peer->completed; i != peer->posted; i++) {
		const struct rma_slot *slot = &peer->slots[i % RMA_DEPTH];

		if (slot->exposed == exposed ||
		    (slot->get &&
		     overlaps(slot->get, slot->cursor, slot->bounced, &exposed->local)))
			return true;
	}
	STAILQ_FOREACH(transfer, &peer->queue, link)
		if (!peer->failure &&
		    overlaps(transfer, transfer->next, transfer->rest.length, &exposed->local))
			return true;
	return false;
}

static struct rma_slot *new_slot(DAT_RMA_PEER *peer)
{
	struct rma_slot *slot = &peer->slots[peer->posted % RMA_DEPTH];

	*slot = (struct rma_slot){ 0 };
	return slot;
}

/* The bounce buffer of the next request. */
static char *bounce_of(const DAT_RMA_PEER *peer)
{
	return peer->buffers->bounce[peer->posted % RMA_DEPTH];
}

static DAT_LMR_TRIPLET bounce_segment(const DAT_RMA_PEER *peer, size_t length)
{
	return (DAT_LMR_TRIPLET){ (uintptr_t)bounce_of(peer), length,
				  peer->buffers_region.local.key };
}

static void count_post(DAT_RMA_PEER *peer, DAT_RETURN ret)
{
	if (!ret) {
		peer->posted++;
		return;
	}
	rma_finish_slot(peer, peer->posted % RMA_DEPTH, false);
	rma_peer_fail(peer, DAT_ABORT, "the connection has ended: a post gave %s",
		      rma_result_name(ret));
}

/* If registration fails, the piece is copied if `copies` is set, and otherwise retried later. */
static bool register_piece(DAT_RMA_PEER *peer, struct rma_transfer *transfer, struct iovec piece,
			   struct rma_region *region)
{
	DAT_RMA *rma = peer->rma;

	if (!rma_register(rma, piece.iov_base, piece.iov_len,
			  transfer->is_get ? rma->sink_rights : DAT_MEM_PRIV_LOCAL_READ_FLAG,
			  region))
		return true;
	/* Outstanding requests may be using up the locked-memory limit. */
	transfer->copies = peer->posted == peer->completed;
	return false;
}

/* Chooses the local memory of the next piece. Returns false if that must wait. */
static bool cut_piece(DAT_RMA_PEER *peer, struct rma_transfer *transfer, struct rma_slot *slot,
		      DAT_LMR_TRIPLET *local)
{
	DAT_RMA *rma = peer->rma;
	struct iovec piece = block_at(transfer, transfer->next);
	struct rma_region temporary;
	const struct rma_region *region;

	piece.iov_len = MIN(piece.iov_len, rma->max_piece);
	if (piece.iov_len >= MIN(MIN_IN_PLACE, transfer->rest.length))
		slot->exposed = rma_find_exposed(rma, piece.iov_base, piece.iov_len);
	region = slot->exposed;
	if (!region && piece.iov_len > rma->max_copied && !transfer->copies) {
		if (register_piece(peer, transfer, piece, &temporary)) {
			region = &temporary;
			slot->temporary = temporary.lmr;
		} else if (!transfer->copies) {
			return false;
		}
	}
	if (region) {
		*local = (DAT_LMR_TRIPLET){ (uintptr_t)piece.iov_base, piece.iov_len,
					    region->local.key };
		advance_cursor(transfer, &transfer->next, piece.iov_len);
	} else {
		slot->cursor = transfer->next;
		slot->bounced = pack(rma, transfer, bounce_of(peer));
		*local = bounce_segment(peer, slot->bounced);
	}
	return true;
}

static bool can_carry_notification(const DAT_RMA_PEER *peer)
{
	return peer->credits && STAILQ_EMPTY(&peer->late) &&
	       (peer->rma->emulated_immediate ||
		(peer->rma->native_immediate && peer->takes_immediate));
}

static DAT_RETURN post_piece(DAT_RMA_PEER *peer, const struct rma_transfer *transfer,
			     DAT_LMR_TRIPLET *local, bool notifies)
{
	DAT_RMR_TRIPLET remote = { transfer->rest.address, local->segment_length,
				   transfer->rest.key };
	DAT_DTO_COOKIE cookie = rma_cookie(peer, 0);

	if (transfer->is_get)
		return dat_ep_post_rdma_read(peer->ep, 1, local, cookie, &remote,
					     DAT_COMPLETION_DEFAULT_FLAG);
	if (notifies)
		return dat_ib_post_rdma_write_immed(peer->ep, 1, local, cookie, &remote,
						    transfer->value, DAT_COMPLETION_DEFAULT_FLAG);
	return dat_ep_post_rdma_write(peer->ep, 1, local, cookie, &remote,
				      DAT_COMPLETION_DEFAULT_FLAG);
}

static bool post_next_piece(DAT_RMA_PEER *peer, struct rma_transfer *transfer)
{
	struct rma_slot *slot = new_slot(peer);
	DAT_LMR_TRIPLET local;
	bool last, notifies;
	DAT_RETURN ret;

	if (!cut_piece(peer, transfer, slot, &local))
		return false;
	last = local.segment_length == transfer->rest.length;
	notifies = last && transfer->notifies && can_carry_notification(peer);
	ret = post_piece(peer, transfer, &local, notifies);
	count_post(peer, ret);
	if (ret)
		return false;
	slot->get = transfer->is_get ? transfer : NULL;
	slot->ends[RMA_TRANSFERS] = last;
	slot->ends[RMA_NOTIFICATIONS] = notifies;
	peer->credits -= notifies;
	transfer->notifies &= !notifies;
	transfer->rest.address += local.segment_length;
	transfer->rest.length -= local.segment_length;
	return true;
}

/*
 * A notification that needs a message of its own goes to a separate queue, so that a lack of
 * credits does not block data.
 */
static bool advance_queue(DAT_RMA_PEER *peer)
{
	struct rma_transfer *transfer = STAILQ_FIRST(&peer->queue);

	if (!transfer || (transfer->rest.length && !post_next_piece(peer, transfer)))
		return false;
	if (transfer->rest.length)
		return true;
	STAILQ_REMOVE_HEAD(&peer->queue, link);
	if (transfer->notifies)
		STAILQ_INSERT_TAIL(&peer->late, transfer, link);
	else if (!transfer->is_get)
		free(transfer);
	return true;
}

static void send_notification(DAT_RMA_PEER *peer)
{
	struct rma_transfer *transfer = STAILQ_FIRST(&peer->late);
	uint32_t value = htobe32(transfer->value);
	DAT_LMR_TRIPLET local = bounce_segment(peer, sizeof(value));

	STAILQ_REMOVE_HEAD(&peer->late, link);
	free(transfer);
	memcpy(bounce_of(peer), &value, sizeof(value));
	new_slot(peer)->ends[RMA_NOTIFICATIONS] = true;
	peer->credits--;
	count_post(peer, dat_ep_post_send(peer->ep, 1, &local, rma_cookie(peer, 0),
					  DAT_COMPLETION_DEFAULT_FLAG));
}

static void send_credits(DAT_RMA_PEER *peer)
{
	new_slot(peer);
	peer->credits_to_return -= RMA_CREDIT_BATCH;
	count_post(peer, dat_ep_post_send(peer->ep, 0, NULL, rma_cookie(peer, 0),
					  DAT_COMPLETION_DEFAULT_FLAG));
}

void rma_post_queued(DAT_RMA_PEER *peer)
{
	while (rma_has_room(peer)) {
		if (peer->credits_to_return >= RMA_CREDIT_BATCH)
			send_credits(peer);
		else if (peer->credits && !STAILQ_EMPTY(&peer->late))
			send_notification(peer);
		else if (!advance_queue(peer))
			return;
	}
}
