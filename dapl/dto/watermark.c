/* SPDX-License-Identifier: BSD-2-Clause */
/* The receives that an endpoint holds, and its limits on them. */
#include <sys/param.h>

#include "dapl/dto/calls.h"
#include "dapl/dto/ep.h"

/* DAT_WATERMARK_INFINITE becomes the largest count. */
void adapl_watermarks_set(struct adapl_ep *ep, DAT_COUNT soft, DAT_COUNT hard)
{
	ep->soft_watermark = soft;
	ep->hard_watermark = hard;
	ep->watermark = MIN(ep->soft_watermark, ep->hard_watermark);
}

void adapl_watermarks_check(struct adapl_ep *ep)
{
	if (ep->qp.rq.count > ep->soft_watermark) {
		adapl_watermarks_set(ep, DAT_WATERMARK_INFINITE, (DAT_COUNT)ep->hard_watermark);
		adapl_async_post(ep->obj.worker, DAT_ASYNC_ERROR_EP_BROKEN, ep,
				 DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT);
	}
	if (ep->qp.rq.count > ep->hard_watermark)
		adapl_ep_end_soon(ep, ADAPL_END_BROKEN);
}

bool adapl_may_defer_recvs(struct adapl_qp *qp)
{
	const struct adapl_ep *ep = adapl_ep_of(qp);

	return ep->recv_evd && ep->watermark == (uint32_t)DAT_WATERMARK_INFINITE;
}

DAT_RETURN adapl_ep_set_watermark(DAT_EP_HANDLE handle, DAT_COUNT soft, DAT_COUNT hard)
{
	struct adapl_worker *worker = adapl_worker_enter(handle, ADAPL_EP);
	struct adapl_ep *ep = handle;

	if (!worker)
		return adapl_bad_handle(DAT_INVALID_HANDLE_EP);
	if (soft < DAT_WATERMARK_INFINITE)
		return adapl_worker_leave(worker, adapl_bad_arg(2));
	if (hard < DAT_WATERMARK_INFINITE)
		return adapl_worker_leave(worker, adapl_bad_arg(3));
	adapl_poll_once(worker);
	ep->attr.srq_soft_hw = soft;
	adapl_watermarks_set(ep, soft, hard);
	adapl_watermarks_check(ep);
	return adapl_worker_leave(worker, DAT_SUCCESS);
}

DAT_RETURN adapl_ep_recv_query(DAT_EP_HANDLE handle, DAT_COUNT *held, DAT_COUNT *span)
{
	struct adapl_worker *worker = adapl_worker_enter(handle, ADAPL_EP);
	struct adapl_ep *ep = handle;

	if (!worker)
		return adapl_bad_handle(DAT_INVALID_HANDLE_EP);
	adapl_poll_once(worker);
	/* Messages arrive in order, so the receives held have no gaps. */
	if (held)
		*held = (DAT_COUNT)ep->qp.rq.count;
	if (span)
		*span = (DAT_COUNT)ep->qp.rq.count;
	return adapl_worker_leave(worker, DAT_SUCCESS);
}
