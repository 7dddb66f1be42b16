/* SPDX-License-Identifier: BSD-2-Clause */
/* The life of a libfabric endpoint, which is that of one connection. */
#include <errno.h>
#include <stdlib.h>

#include "providers/ofi/fab.h"

enum {
	MIN_RING = 8,
	/* A request can take three operations, and other notes come between. */
	OPS_PER_REQUEST = 4,
};

static int make_ring(struct fab_ring *ring, uint32_t wanted, size_t limit)
{
	for (ring->size = 1; ring->size < MAX(wanted, MIN_RING) && ring->size <= limit / 2;)
		ring->size *= 2;
	ring->ops = calloc(ring->size, sizeof(*ring->ops));
	return ring->ops ? 0 : ENOMEM;
}

static int prepare(struct fab_conn *conn)
{
	const struct fi_info *info = conn->dev->info;
	uint32_t transmits = conn->qp->sq_depth * (conn->notes ? OPS_PER_REQUEST : 1) + 1;
	int err = make_ring(&conn->tx, transmits, MIN(info->tx_attr->size, FAB_MAX_TRANSMITS));

	if (!err)
		err = make_ring(&conn->rx, conn->qp->rq_depth,
				MIN(info->rx_attr->size, FAB_MAX_RECVS));
	if (!err)
		err = fab_cq_reserve(fab_pd(conn->qp->pd), conn->tx.size + conn->rx.size,
				     &conn->cq);
	return err || !conn->notes ? err : fab_open_notes(conn);
}

/* Whether this succeeds or not, shutting and releasing undo it. */
int fab_open_endpoint(struct fab_conn *conn, struct adapl_qp *qp, struct fi_info *info)
{
	struct fab_pd *pd = fab_pd(qp->pd);
	struct fid_ep *ep;
	int ret;

	conn->qp = qp;
	ret = prepare(conn);
	if (ret)
		return ret;
	info->tx_attr->size = conn->tx.size;
	info->rx_attr->size = conn->rx.size;
	ret = fi_endpoint(pd->domain, info, &ep, conn);
	/* A provider may have freed the request even if it failed. */
	info->handle = NULL;
	if (ret)
		return fab_errno(ret);
	conn->ep = ep;
	adapl_list_add(&pd->conns, &conn->pd_node);
	ret = fi_ep_bind(ep, &conn->dev->eq->fid, 0);
	if (!ret)
		ret = fi_ep_bind(ep, &conn->cq->fid->fid, FI_TRANSMIT | FI_RECV);
	if (!ret)
		ret = fi_enable(ep);
	if (ret)
		return fab_errno(ret);
	conn->next_recv = qp->rq.head;
	fab_post_receives(conn);
	return 0;
}

/*
 * A peer that writes to a closed stream drops what it has not read yet: the goodbye, and the word
 * that its last requests arrived. After one silent peer, others are not waited for for a while.
 */
static void await_delivery(struct fab_conn *conn, const struct fab_op *op)
{
	struct fab_device *dev = conn->dev;
	uint64_t start = adapl_now();

	while (start >= dev->impatient_until && !op->done && !conn->hung_up) {
		if (adapl_now() - start > FAB_PATIENCE)
			dev->impatient_until = start + 10 * FAB_PATIENCE;
		fab_drain_all(dev);
		if (!fab_read_events(dev, dev->eq) && !op->done)
			adapl_short_sleep();
	}
}

static void say_goodbye(struct fab_conn *conn)
{
	bool faulted = conn->base.faulted || (conn->ended && conn->ending == ADAPL_END_BROKEN);

	if (faulted && conn->goodbye == FAB_BYE_ORDERLY)
		conn->goodbye = FAB_BYE_FAULT;
	if (fab_note(conn, FAB_NOTE_GOODBYE, conn->goodbye, NULL) && !conn->stopped)
		await_delivery(conn, fab_op_at(&conn->tx, conn->tx.posted - 1));
}

static bool is_reading(const struct fab_conn *conn)
{
	for (uint32_t at = conn->tx.retired; at != conn->tx.posted; at++) {
		const struct fab_op *op = fab_op_at(&conn->tx, at);

		if (!op->done && op->wr && op->wr->op == ADAPL_OP_READ)
			return true;
	}
	return false;
}

/*
 * In libfabric 1.17, fi_shutdown() frees a half-received read twice, into a pool that other
 * connections use. A read that meets the end of the stream is freed once.
 */
static void fail_reads(struct fab_conn *conn)
{
	uint64_t deadline = adapl_now() + FAB_PATIENCE;

	if (!is_reading(conn))
		return;
	fab_end_input(conn);
	do
		fab_drain_cq(conn->cq);
	while (is_reading(conn) && adapl_now() < deadline);
}

/* Both queues are emptied, so that nothing in them names the connection afterwards. */
void fab_shut_endpoint(struct fab_conn *conn)
{
	int ret;

	if (!conn->ep)
		return;
	if (conn->connected) {
		fab_drain_cq(conn->cq);
		if (conn->notes && !conn->hung_up)
			say_goodbye(conn);
		if (conn->notes)
			fail_reads(conn);
		fi_shutdown(conn->ep, 0);
		fab_drain_cq(conn->cq);
	}
	fab_read_events(conn->dev, conn->dev->eq);
	ret = fi_close(&conn->ep->fid);
	if (ret)
		fab_failed(conn->dev, "close an endpoint", ret);
	conn->ep = NULL;
	fab_drain_cq(conn->cq);
}

void fab_release_endpoint(struct fab_conn *conn)
{
	adapl_list_del(&conn->pd_node);
	if (conn->notes)
		fab_close_notes(conn);
	if (conn->cq)
		conn->cq->reserved -= conn->tx.size + conn->rx.size;
	adapl_free(conn->tx.ops);
	adapl_free(conn->rx.ops);
}
