/* SPDX-License-Identifier: BSD-2-Clause */
/* Hands receives to the fabric. A shared queue lends one to a connection whose peer asks for it. */
#include <errno.h>
#include <stdlib.h>

#include "providers/ofi/fab.h"

static struct fab_srq *srq_of(struct adapl_srq *srq)
{
	return adapl_container_of(srq, struct fab_srq, base);
}

static bool start(struct fab_conn *conn, struct adapl_wr *wr)
{
	struct fab_op *op = fab_next_op(conn, &conn->rx, 0);
	struct fab_segments into;
	struct fi_msg msg;

	if (!op)
		return false;
	op->wr = wr;
	/* It keeps its place, with no room, and fails only if a message comes for it. */
	op->orphan = !fab_gather(conn->dev, wr, &into);
	if (conn->notes)
		conn->notes->sizes[conn->rx.posted % FAB_MAX_RECVS] = wr->length;
	msg = (struct fi_msg){ into.iov, into.desc, into.count, FI_ADDR_UNSPEC, op, 0 };
	return fab_started(conn, &conn->rx, fi_recvmsg(conn->ep, &msg, FI_COMPLETION));
}

static void borrow(struct fab_conn *conn)
{
	conn->next_recv = adapl_srq_take(conn->qp, NULL);
	conn->notes->wanted = !conn->next_recv;
	if (conn->next_recv)
		adapl_list_del(&conn->starved_node);
	else if (!adapl_list_linked(&conn->starved_node))
		adapl_list_add(&srq_of(conn->qp->srq)->starved, &conn->starved_node);
}

void fab_post_receives(struct fab_conn *conn)
{
	if (!conn->ep || conn->stopped || conn->ended)
		return;
	/* One at a time, or a peer could empty the queue by asking. */
	if (conn->qp->srq && conn->notes->wanted && !conn->qp->rq.head && fab_running(conn))
		borrow(conn);
	while (conn->next_recv && start(conn, conn->next_recv))
		conn->next_recv = conn->next_recv->next;
}

static void replenish(struct fab_conn *conn)
{
	int cancel = adapl_cancel_off();

	fab_post_receives(conn);
	if (conn->notes)
		fab_send_notes(conn);
	fab_settle_soon(conn->dev);
	adapl_cancel_restore(cancel);
}

void fab_post_recv(struct adapl_conn *base, struct adapl_wr *wr)
{
	struct fab_conn *conn = fab_conn(base);

	if (conn->next_recv)
		return;
	conn->next_recv = wr;
	replenish(conn);
}

int fab_create_srq(struct adapl_pd *pd, uint32_t depth, uint32_t max_sge, struct adapl_srq **out)
{
	struct fab_srq *srq = calloc(1, sizeof(*srq));

	(void)depth, (void)max_sge;
	if (!srq)
		return ENOMEM;
	srq->base.pd = pd;
	adapl_list_init(&srq->starved);
	*out = &srq->base;
	return 0;
}

void fab_destroy_srq(struct adapl_srq *base)
{
	adapl_free(srq_of(base));
}

int fab_post_srq(struct adapl_srq *base, struct adapl_wr *wr)
{
	(void)wr;
	adapl_list_for_each(node, &srq_of(base)->starved) {
		struct fab_conn *conn = adapl_container_of(node, struct fab_conn, starved_node);

		replenish(conn);
		if (!conn->notes->wanted)
			break;
	}
	return 0;
}
