/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Keeping the fabric out of memory that has been deregistered. One that needs notes checks a key
 * only as a transfer starts, and local memory never. So posted receives are taken back, and
 * transfers under way get a moment to finish before their connection is cut.
 */
#include "providers/ofi/fab.h"

static bool touches(const struct fab_op *op, const struct fab_region *region)
{
	if (op->done || op->orphan || !op->wr)
		return false;
	for (unsigned int i = 0; i < op->wr->num_sge; i++)
		if (op->wr->sge[i].lmr_context == region->base.lkey)
			return true;
	return false;
}

/* The count of the first operation that uses the region, or `posted`. */
static uint32_t first_user(const struct fab_ring *ring, const struct fab_region *region)
{
	uint32_t at = ring->retired;

	while (at != ring->posted && !touches(fab_op_at(ring, at), region))
		at++;
	return at;
}

static bool in_use(const struct fab_conn *conn, const struct fab_region *region)
{
	const struct fab_notes *notes = conn->notes;

	if (!conn->ep)
		return false;
	for (uint32_t i = notes->reads_ended; i != notes->reads_begun; i++)
		if (notes->reading[i % FAB_MAX_READS] == region->base.rkey)
			return true;
	return notes->writing == region->base.rkey ||
	       first_user(&conn->tx, region) != conn->tx.posted ||
	       first_user(&conn->rx, region) != conn->rx.posted;
}

/* Those behind it go too, to keep their order. One that is being filled cannot be cancelled. */
static void recall_receives(struct fab_conn *conn, const struct fab_region *region)
{
	struct fab_ring *rx = &conn->rx;
	uint32_t first = first_user(rx, region);

	if (first == rx->posted || conn->stopped)
		return;
	for (uint32_t at = rx->posted; at != first; at--)
		fi_cancel(&conn->ep->fid, fab_op_at(rx, at - 1));
	fab_drain_cq(conn->cq);
	while (rx->posted != first && fab_op_at(rx, rx->posted - 1)->status == DAT_DTO_ERR_FLUSHED)
		conn->next_recv = fab_op_at(rx, --rx->posted)->wr;
	fab_post_receives(conn);
}

static void tell_peer(struct fab_conn *conn, uint32_t key)
{
	struct fab_notes *notes = conn->notes;
	uint32_t slot = key % FAB_KNOWN_KEYS;

	if (notes->told[slot] != key)
		return;
	notes->told[slot] = 0;
	notes->to_forget |= UINT64_C(1) << slot;
	fab_send_notes(conn);
}

static void cut(struct fab_conn *conn, const struct fab_region *region)
{
	fab_log(conn->dev, DTO_ERROR, "memory was deregistered amid a transfer with %s",
		adapl_addr_text(&conn->base.remote).text);
	if (first_user(&conn->rx, region) != conn->rx.posted)
		conn->recv_fault = DAT_DTO_ERR_LOCAL_PROTECTION;
	conn->stopped = true;
	fab_end(conn, ADAPL_END_BROKEN);
	fab_shut_endpoint(conn);
}

void fab_revoke(struct fab_pd *pd, const struct fab_region *region)
{
	struct fab_device *dev = fab_device(pd->base.dev);
	/* The consumer may know that a transfer has finished before the word of it arrives here. */
	uint64_t deadline = adapl_now() + FAB_PATIENCE;

	/* Before any write that comes too late can make the fabric hang up. */
	adapl_list_for_each(node, &pd->conns)
		tell_peer(adapl_container_of(node, struct fab_conn, pd_node), region->base.rkey);
	fab_drain_all(dev);
	adapl_list_for_each(node, &pd->conns) {
		struct fab_conn *conn = adapl_container_of(node, struct fab_conn, pd_node);

		if (conn->ep)
			recall_receives(conn, region);
		while (in_use(conn, region) && fab_running(conn) && adapl_now() < deadline)
			if (!fab_read_cq(conn->cq) && !fab_read_events(dev, dev->eq))
				adapl_short_sleep();
		if (in_use(conn, region))
			cut(conn, region);
	}
	fab_settle_soon(dev);
}
