/* SPDX-License-Identifier: BSD-2-Clause */
/* Unreliable datagrams: an endpoint's queue pair, and address handles. */
#include <stdlib.h>

#include "providers/verbs/verbs.h"

int vrb_open_datagram(struct adapl_qp *queues, struct adapl_conn **out)
{
	struct vrb_conn *conn = vrb_new_conn(vrb_device(queues->pd->dev), VRB_ESTABLISHED);
	int err;

	if (!conn)
		return ENOMEM;
	conn->queues = queues;
	conn->datagram = true;
	conn->base.local = conn->dev->base.addr;
	err = vrb_qp_create(conn, IBV_QPT_UD);
	if (err) {
		vrb_discard(conn);
		return err;
	}
	*out = &conn->base;
	return 0;
}

/* With no connection to end, the core would never flush these. */
static void flush_queues(struct vrb_conn *conn)
{
	struct adapl_qp *queues = conn->queues;

	conn->qp.sq_stopped = conn->qp.rq_stopped = true;
	while (queues->sq.head)
		adapl_complete(queues, queues->sq.head, DAT_DTO_ERR_FLUSHED);
	while (queues->rq.head)
		adapl_received(queues, DAT_DTO_ERR_FLUSHED, 0, 0, 0);
}

/* An error stops the queue pair but not the endpoint. A reset keeps the number that peers know. */
void vrb_restart_datagram(struct vrb_conn *conn)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RESET };
	struct adapl_qp *queues = conn->queues;
	struct vrb_qp *qp = &conn->qp;
	struct adapl_wr *refused = qp->post_error ? qp->requests.head : NULL;

	vrb_qp_stop(conn);
	if (conn->dev->gone) {
		flush_queues(conn);
		return;
	}
	if (ibv_modify_qp(qp->ibv, &attr, IBV_QP_STATE))
		goto fail;
	vrb_reap(conn);
	if (qp->srq)
		vrb_poll_async(conn);
	if (refused && refused == queues->sq.head)
		adapl_complete(queues, refused, DAT_DTO_ERR_LOCAL_EP);
	while (qp->srq && queues->rq.head)
		adapl_received(queues, DAT_DTO_ERR_FLUSHED, 0, 0, 0);
	qp->sq_stopped = qp->rq_stopped = qp->last_wqe_reached = false;
	if (vrb_qp_init(conn))
		goto fail;
	vrb_qp_start_posting(conn);
	for (struct adapl_wr *wr = queues->sq.head; wr; wr = wr->next)
		vrb_backlog_add(&qp->requests, wr);
	vrb_post_backlog(conn);
	if (!qp->post_error)
		return;
fail:
	vrb_fault(conn->dev, ADAPL_FAULT_INTERNAL);
}

int vrb_create_ah(struct vrb_conn *conn, struct ibv_ah_attr *attr, uint32_t qpn,
		  struct adapl_ah **out)
{
	struct vrb_ah *ah = malloc(sizeof(*ah));

	if (!ah)
		return ENOMEM;
	errno = 0;
	ah->ibv = ibv_create_ah(vrb_pd(conn->queues->pd)->ibv, attr);
	if (!ah->ibv) {
		int err = vrb_errno();

		adapl_free(ah);
		return vrb_failed(conn->dev, "create an address handle", err);
	}
	ah->base.qpn = qpn;
	ah->pd = vrb_get_pd(conn->queues->pd);
	*out = &ah->base;
	return 0;
}

void vrb_free_ah(struct adapl_ah *base)
{
	struct vrb_ah *ah = vrb_ah(base);

	vrb_check_destroy(vrb_device(ah->pd->base.dev), "destroy an address handle",
			  ibv_destroy_ah(ah->ibv));
	vrb_free_pd(&ah->pd->base);
	adapl_free(ah);
}
