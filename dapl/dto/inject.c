/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Sends and writes on a transport that can finish them within the post. The bytes leave first, and
 * work is made only if there is an event to report. Anything unusual takes the ordinary call.
 */
#include "dapl/dto/calls.h"
#include "dapl/dto/post.h"

ADAPL_INLINE bool is_plain(const struct adapl_worker *worker, const struct adapl_ep *ep,
			   DAT_COUNT count, const DAT_LMR_TRIPLET *iov, DAT_COMPLETION_FLAGS flags)
{
	return !(flags & ~DAT_COMPLETION_SUPPRESS_FLAG) && ep->sender && !ep->qp.sq.head &&
	       ep->requests < (uint32_t)ep->attr.max_request_dtos && ep->qp.sq_sge &&
	       worker->free_work && adapl_is_one_segment(worker, ep->pz, false, count, iov);
}

static ADAPL_NOINLINE DAT_RETURN report(struct adapl_worker *worker, struct adapl_ep *ep,
					enum adapl_report kind, DAT_DTO_COOKIE cookie,
					uint32_t length)
{
	struct adapl_work *work;

	if (!ep->request_evd)
		return adapl_worker_leave(worker, DAT_SUCCESS);
	work = adapl_work_take_free(worker);
	adapl_work_set_completion(work, ep, kind, cookie, length);
	work->slots = &ep->requests;
	ep->requests++;
	adapl_evd_push(ep->request_evd, work, true);
	return adapl_worker_leave(worker, DAT_SUCCESS);
}

DAT_RETURN adapl_ep_inject_send(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *iov,
				DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	struct adapl_worker *worker = adapl_worker_try_enter(handle, ADAPL_EP);
	struct adapl_ep *ep = handle;

	if (adapl_unlikely(!worker))
		return adapl_ep_post_send(handle, count, iov, cookie, flags);
	if (adapl_unlikely(!is_plain(worker, ep, count, iov, flags) ||
			   !worker->inject_send(ep->sender, iov))) {
		adapl_worker_release(worker);
		return adapl_ep_post_send(handle, count, iov, cookie, flags);
	}
	ep->counters[DCNT_EP_POST_SEND]++;
	ep->counters[DCNT_EP_POST_SEND_DATA] += iov->segment_length;
	return flags ? adapl_worker_leave(worker, DAT_SUCCESS) :
		       report(worker, ep, ADAPL_REPORT_SEND, cookie, iov->segment_length);
}

DAT_RETURN adapl_ep_inject_write(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *iov,
				 DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
				 DAT_COMPLETION_FLAGS flags)
{
	struct adapl_worker *worker = adapl_worker_try_enter(handle, ADAPL_EP);
	struct adapl_ep *ep = handle;

	if (adapl_unlikely(!worker))
		return adapl_ep_post_rdma_write(handle, count, iov, cookie, remote, flags);
	if (adapl_unlikely(!is_plain(worker, ep, count, iov, flags) || !remote ||
			   iov->segment_length > remote->segment_length ||
			   !worker->inject_write(ep->sender, iov, remote))) {
		adapl_worker_release(worker);
		return adapl_ep_post_rdma_write(handle, count, iov, cookie, remote, flags);
	}
	ep->counters[DCNT_EP_POST_WRITE]++;
	ep->counters[DCNT_EP_POST_WRITE_DATA] += iov->segment_length;
	return flags ? adapl_worker_leave(worker, DAT_SUCCESS) :
		       report(worker, ep, ADAPL_REPORT_WRITE, cookie, iov->segment_length);
}
