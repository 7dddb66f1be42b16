/* SPDX-License-Identifier: BSD-2-Clause */
/* Completions, on their way from a transport to an EVD. */

#include "dapl/dto/trace.h"

static inline void deliver(struct adapl_ep *ep, struct adapl_evd *evd, struct adapl_work *work,
			   bool notify)
{
	if (adapl_likely(evd))
		adapl_evd_push(evd, work, notify);
	else
		adapl_work_retire(ep->obj.worker, work);
}

static ADAPL_COLD void fail(struct adapl_ep *ep, struct adapl_work *work,
			    DAT_DTO_COMPLETION_STATUS status)
{
	if (status != DAT_DTO_ERR_FLUSHED)
		adapl_trace_failure(ep, work, status);
	work->status = status;
	work->length = 0;
}

/* Any request but a plain one that succeeded. */
static void complete_slowly(struct adapl_ep *ep, struct adapl_work *work,
			    DAT_DTO_COMPLETION_STATUS status)
{
	if (work->report == ADAPL_REPORT_NOTHING) {
		ep->half_status = status;
		adapl_work_retire(ep->obj.worker, work);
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
		(*work->sends)--;
	if (!status && work->wr.flags & DAT_COMPLETION_SUPPRESS_FLAG)
		adapl_work_retire(ep->obj.worker, work);
	else
		deliver(ep, ep->request_evd, work,
			status || !(work->wr.flags & DAT_COMPLETION_UNSIGNALLED_FLAG));
}

static inline void complete_plainly(struct adapl_ep *ep, struct adapl_work *work)
{
	if (work->wr.flags & DAT_COMPLETION_SUPPRESS_FLAG)
		adapl_work_retire(ep->obj.worker, work);
	else
		deliver(ep, ep->request_evd, work,
			!(work->wr.flags & DAT_COMPLETION_UNSIGNALLED_FLAG));
}

void adapl_ep_end_soon(struct adapl_ep *ep, enum adapl_end_reason why)
{
	if (ep->cm.phase != ADAPL_CM_UP)
		return;
	ep->end_reason = why;
	adapl_timer_start(&ep->qp.pollset->worker->loop, &ep->end_timer, 0);
}

static ADAPL_NOINLINE void complete_through(struct adapl_ep *ep, const struct adapl_wr *wr,
					    DAT_DTO_COMPLETION_STATUS status)
{
	bool last = false;

	while (!last && ep->qp.sq.head) {
		struct adapl_work *work = adapl_wq_pop(&ep->qp.sq);

		last = &work->wr == wr;
		if (status || !adapl_is_plain(work->report))
			complete_slowly(ep, work, last ? status : DAT_DTO_SUCCESS);
		else
			complete_plainly(ep, work);
	}
	if (ep->state == DAT_EP_STATE_DISCONNECT_PENDING && !ep->qp.sq.head)
		adapl_ep_end_soon(ep, ADAPL_END_DISCONNECTED);
}

void adapl_complete(struct adapl_qp *qp, struct adapl_wr *wr, DAT_DTO_COMPLETION_STATUS status)
{
	struct adapl_ep *ep = adapl_ep_of(qp);

	adapl_assert(adapl_worker_is_locked(ep->obj.worker) && qp->sq.head);
	if (adapl_likely(wr == qp->sq.head && !status && ep->sender &&
			 adapl_is_plain(adapl_work_of(wr)->report)))
		complete_plainly(ep, adapl_wq_pop(&qp->sq));
	else
		complete_through(ep, wr, status);
}

static DAT_EP_COUNTERS classify(struct adapl_ep *ep, struct adapl_work *work, unsigned int flags,
				uint64_t value)
{
	work->wr.value = value;
	if (ep->qp.datagram) {
		work->report = ADAPL_REPORT_RECV_DATAGRAM;
		return DCNT_EP_RECV_UD;
	}
	if (flags & ADAPL_RECV_IMMED) {
		work->report = ADAPL_REPORT_RECV_IMMED;
		return DCNT_EP_RECV_RDMA_IMM;
	}
	if (flags & ADAPL_RECV_INVALIDATED) {
		work->report = ADAPL_REPORT_RECV_INVALIDATE;
		adapl_rmr_invalidated(ep->obj.ia, value);
	}
	return DCNT_EP_RECV;
}

static inline void receive(struct adapl_ep *ep, struct adapl_work *work, DAT_EP_COUNTERS counter,
			   uint32_t length, bool notify)
{
	work->length = length;
	/* Each count of receives is followed by that of their bytes. */
	ep->counters[counter]++;
	ep->counters[counter + 1] += length;
	deliver(ep, ep->recv_evd, work, notify);
}

static bool wants_solicited(const struct adapl_ep *ep)
{
	return ep->attr.recv_completion_flags & DAT_COMPLETION_SOLICITED_WAIT_FLAG;
}

static ADAPL_NOINLINE void receive_slowly(struct adapl_ep *ep, DAT_DTO_COMPLETION_STATUS status,
					  uint32_t length, unsigned int flags, uint64_t value)
{
	struct adapl_work *work = adapl_wq_pop(&ep->qp.rq);
	bool solicited = flags & ADAPL_RECV_SOLICITED || !ep->obj.ia->dev->caps.solicited;

	if (!status) {
		receive(ep, work, classify(ep, work, flags, value), length,
			(solicited || !wants_solicited(ep)) &&
				!(work->wr.flags & DAT_COMPLETION_UNSIGNALLED_FLAG));
		return;
	}
	fail(ep, work, status);
	deliver(ep, ep->recv_evd, work, true);
}

void adapl_received(struct adapl_qp *qp, DAT_DTO_COMPLETION_STATUS status, uint32_t length,
		    unsigned int flags, uint64_t value)
{
	struct adapl_ep *ep = adapl_ep_of(qp);

	adapl_assert(adapl_worker_is_locked(ep->obj.worker) && qp->rq.head);
	if (adapl_likely(!status && !flags && !qp->datagram && !wants_solicited(ep) &&
			 !qp->rq.head->flags))
		receive(ep, adapl_wq_pop(&qp->rq), DCNT_EP_RECV, length, true);
	else
		receive_slowly(ep, status, length, flags, value);
}

void adapl_ep_flush(struct adapl_ep *ep)
{
	while (ep->qp.sq.head)
		complete_slowly(ep, adapl_wq_pop(&ep->qp.sq), DAT_DTO_ERR_FLUSHED);
	while (ep->qp.rq.head)
		adapl_received(&ep->qp, DAT_DTO_ERR_FLUSHED, 0, 0, 0);
}
