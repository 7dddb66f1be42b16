/* SPDX-License-Identifier: BSD-2-Clause */
/* Completions, on their way from a transport to an EVD. */
#include "dapl/cm.h"

static inline void deliver(struct adapl_ep *ep, struct adapl_evd *evd, struct adapl_work *work,
			   bool notify)
{
	if (adapl_likely(evd))
		adapl_evd_push(evd, work, notify);
	else
		adapl_work_retire(ep->obj.ia, work);
}

static ADAPL_COLD void fail(struct adapl_ep *ep, struct adapl_work *work,
			    DAT_DTO_COMPLETION_STATUS status)
{
	if (status != DAT_DTO_ERR_FLUSHED)
		adapl_log(ep->obj.ia, ADAPL_LOG_DTO_ERROR,
			  "endpoint %p: a %s failed with status %d", (void *)ep,
			  work->wr.op == ADAPL_OP_RECV ? "receive" : "request", status);
	work->status = status;
	work->length = 0;
}

/* Any request but a plain one that succeeded. */
static void complete_slowly(struct adapl_ep *ep, struct adapl_work *work,
			    DAT_DTO_COMPLETION_STATUS status)
{
	if (work->report == ADAPL_REPORT_NOTHING) {
		ep->half_status = status;
		adapl_work_retire(ep->obj.ia, work);
		return;
	}
	if (ep->half_status)
		status = ep->half_status;
	ep->half_status = DAT_DTO_SUCCESS;
	if (status)
		fail(ep, work, status);
	if (work->report == ADAPL_REPORT_BIND)
		adapl_rmr_bind_done(work);
	else if (work->report == ADAPL_REPORT_SEND_DATAGRAM)
		adapl_peer_sent(work->peer);
	if (!status && work->wr.flags & DAT_COMPLETION_SUPPRESS_FLAG)
		adapl_work_retire(ep->obj.ia, work);
	else
		deliver(ep, ep->request_evd, work,
			status || !(work->wr.flags & DAT_COMPLETION_UNSIGNALLED_FLAG));
}

void adapl_complete(struct adapl_qp *qp, struct adapl_wr *wr, DAT_DTO_COMPLETION_STATUS status)
{
	struct adapl_ep *ep = adapl_ep_of(qp);
	bool last;

	do {
		struct adapl_work *work = adapl_wq_pop(&qp->sq);

		last = &work->wr == wr;
		if (adapl_unlikely(status || work->report > ADAPL_REPORT_READ))
			complete_slowly(ep, work, last ? status : DAT_DTO_SUCCESS);
		else if (work->wr.flags & DAT_COMPLETION_SUPPRESS_FLAG)
			adapl_work_retire(ep->obj.ia, work);
		else
			deliver(ep, ep->request_evd, work,
				!(work->wr.flags & DAT_COMPLETION_UNSIGNALLED_FLAG));
	} while (!last && qp->sq.head);
	if (adapl_unlikely(ep->state == DAT_EP_STATE_DISCONNECT_PENDING) && !qp->sq.head)
		adapl_cm_end_soon(&ep->cm, ADAPL_END_DISCONNECTED);
}

/* Any receive but that of a plain message. */
static ADAPL_NOINLINE void classify(struct adapl_ep *ep, struct adapl_work *work,
				    unsigned int flags, uint64_t value)
{
	DAT_EP_COUNTERS counter = DCNT_EP_RECV;

	work->wr.value = value;
	if (ep->qp.datagram) {
		work->report = ADAPL_REPORT_RECV_DATAGRAM;
		counter = DCNT_EP_RECV_UD;
	} else if (flags & ADAPL_RECV_IMMED) {
		work->report = ADAPL_REPORT_RECV_IMMED;
		counter = DCNT_EP_RECV_RDMA_IMM;
	} else {
		work->report = ADAPL_REPORT_RECV_INVALIDATE;
		adapl_rmr_unbind(adapl_rmr_find(ep->obj.ia, value));
	}
	/* Each of these is followed by its count of bytes. */
	ep->counters[counter]++;
	ep->counters[counter + 1] += work->length;
}

void adapl_received(struct adapl_qp *qp, DAT_DTO_COMPLETION_STATUS status, uint32_t length,
		    unsigned int flags, uint64_t value)
{
	struct adapl_work *work = adapl_wq_pop(&qp->rq);
	struct adapl_ep *ep = adapl_ep_of(qp);
	bool notify = !(work->wr.flags & DAT_COMPLETION_UNSIGNALLED_FLAG);

	if (adapl_unlikely(status)) {
		fail(ep, work, status);
		deliver(ep, ep->recv_evd, work, true);
		return;
	}
	work->length = length;
	if (adapl_unlikely(flags & ~ADAPL_RECV_SOLICITED || qp->datagram)) {
		classify(ep, work, flags, value);
	} else {
		ep->counters[DCNT_EP_RECV]++;
		ep->counters[DCNT_EP_RECV_DATA] += length;
	}
	if (adapl_unlikely(ep->attr.recv_completion_flags & DAT_COMPLETION_SOLICITED_WAIT_FLAG))
		notify = notify &&
			 (flags & ADAPL_RECV_SOLICITED || !ep->obj.ia->dev->caps.solicited);
	deliver(ep, ep->recv_evd, work, notify);
}

void adapl_ep_flush(struct adapl_ep *ep)
{
	while (ep->qp.sq.head)
		complete_slowly(ep, adapl_wq_pop(&ep->qp.sq), DAT_DTO_ERR_FLUSHED);
	while (ep->qp.rq.head)
		adapl_received(&ep->qp, DAT_DTO_ERR_FLUSHED, 0, 0, 0);
}

void adapl_ep_purge(struct adapl_ep *ep, struct adapl_evd *evd)
{
	struct adapl_waiter *waiter;

	if (!evd ||
	    (!ep->shared && ep->requests == ep->qp.sq.count && ep->recvs == ep->qp.rq.count))
		return;
	for (struct adapl_wr **link = &evd->events.head; *link;) {
		struct adapl_work *work = adapl_work_of(*link);

		if (work->report != ADAPL_REPORT_EVENT && work->ep == ep)
			adapl_work_retire(ep->obj.ia, adapl_wq_cut(&evd->events, link));
		else
			link = &work->wr.next;
	}
	/* A waiter that has not run yet may have been released for one of those. */
	waiter = evd->waiter;
	if (waiter && evd->events.count < evd->threshold)
		waiter->released = false;
}
