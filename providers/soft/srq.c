/* SPDX-License-Identifier: BSD-2-Clause */
/* Shared receive queues, and receiver not ready (RNR): messages that wait for a receive. */
#include <errno.h>
#include <stdlib.h>

#include "providers/soft/engine.h"

struct soft_srq {
	struct adapl_srq srq;
	struct adapl_list starved; /* longest waiting first */
};

static struct soft_srq *srq_of(struct adapl_srq *srq)
{
	return adapl_container_of(srq, struct soft_srq, srq);
}

int soft_create_srq(struct adapl_pd *pd, uint32_t depth, uint32_t max_sge, struct adapl_srq **out)
{
	struct soft_srq *srq = malloc(sizeof(*srq));

	(void)pd, (void)depth, (void)max_sge;
	if (!srq)
		return ENOMEM;
	adapl_list_init(&srq->starved);
	*out = &srq->srq;
	return 0;
}

void soft_destroy_srq(struct adapl_srq *srq)
{
	adapl_free(srq_of(srq));
}

/* A connection that waits has a message, so it takes the receive at once. */
int soft_post_srq(struct adapl_srq *srq, struct adapl_wr *wr)
{
	struct adapl_list *starved = &srq_of(srq)->starved;
	struct soft_conn *conn;

	if (adapl_list_empty(starved))
		return 0;
	conn = adapl_container_of(starved->next, struct soft_conn, starved_node);
	adapl_list_del(&conn->starved_node);
	adapl_srq_take(conn->qp, wr);
	conn->ops->post_recv(conn);
	return 0;
}

struct adapl_wr *soft_find_recv(struct soft_conn *conn)
{
	struct adapl_qp *qp = conn->qp;
	struct adapl_wr *recv = qp->rq.head;

	if (!recv && qp->srq) {
		recv = adapl_srq_take(qp, NULL);
		if (!recv && !adapl_list_linked(&conn->starved_node))
			adapl_list_add(&srq_of(qp->srq)->starved, &conn->starved_node);
	}
	conn->starved = !recv;
	return recv;
}
