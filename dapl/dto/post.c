/* SPDX-License-Identifier: BSD-2-Clause */
/* Posting sends and receives. */
#include <inttypes.h>
#include <sys/param.h>

#include "dapl/dto/calls.h"
#include "dapl/dto/post.h"

DAT_RETURN adapl_request_check(struct adapl_worker *worker, struct adapl_ep *ep, enum adapl_op op)
{
	uint32_t depth = ep->attr.max_request_dtos;

	if ((op == ADAPL_OP_SEND_DATAGRAM) != (ep->qp.datagram != NULL))
		return adapl_refuse_post(worker->ia, op, adapl_bad_handle(DAT_INVALID_HANDLE_EP),
					 "endpoint %p is %sfor datagrams", (void *)ep,
					 ep->qp.datagram ? "" : "not ");
	if (!ep->sender && !ep->qp.datagram && ep->state != DAT_EP_STATE_DISCONNECTED)
		return adapl_refuse_state(ep, op);
	/* Unsignaled requests may have finished without being polled. */
	if (ep->requests >= depth)
		adapl_poll_once(worker);
	if (ep->requests < depth)
		return DAT_SUCCESS;
	return adapl_refuse_post(
		worker->ia, op, adapl_no_resource(DAT_RESOURCE_TEP),
		"endpoint %p is at its max_request_dtos of %u: %u are in progress, and %u completions are not yet dequeued",
		(void *)ep, depth, ep->qp.sq.count - ep->halves,
		ep->requests + ep->halves - ep->qp.sq.count);
}

static ADAPL_COLD DAT_RETURN segment_error(const struct adapl_worker *worker,
					   const struct adapl_pz *pz, bool writes,
					   const DAT_LMR_TRIPLET *segment)
{
	const struct adapl_lmr *lmr = adapl_lmr_find(worker, segment->lmr_context);

	if (lmr && lmr->pz != pz) {
		adapl_trace_segment(worker->ia, segment, "its LMR is in another PZ");
		return adapl_error(DAT_PROTECTION_VIOLATION,
				   writes ? DAT_PROTECTION_WRITE : DAT_PROTECTION_READ);
	}
	if (lmr && !adapl_covers(lmr->addr, lmr->length, segment->virtual_address,
				 segment->segment_length)) {
		adapl_trace_segment(worker->ia, segment, "it reaches outside its LMR");
		return adapl_bad_arg(3);
	}
	adapl_trace_segment(worker->ia, segment,
			    lmr ? "its LMR may not be written" : "no LMR has that key");
	return adapl_error(DAT_PRIVILEGES_VIOLATION,
			   writes ? DAT_PRIVILEGES_WRITE : DAT_PRIVILEGES_READ);
}

ADAPL_NOINLINE DAT_RETURN adapl_copy_segments(const struct adapl_worker *worker,
					      const struct adapl_pz *pz, const DAT_LMR_TRIPLET *iov,
					      DAT_COUNT count, bool writes, struct adapl_wr *wr)
{
	uint64_t total = 0;

	if (!iov && count)
		return adapl_refuse_null(worker->ia, wr->op, 3);
	wr->num_sge = 0;
	for (const DAT_LMR_TRIPLET *segment = iov; count--; segment++) {
		if (!segment->segment_length)
			continue;
		if (!adapl_segment_ok(worker, pz, writes, segment))
			return segment_error(worker, pz, writes, segment);
		wr->sge[wr->num_sge++] = *segment;
		total += segment->segment_length;
	}
	/* A receive or read buffer may be longer than the largest message. */
	if (total > worker->max_message && !writes)
		return adapl_refuse_post(worker->ia, wr->op,
					 adapl_error(DAT_LENGTH_ERROR, DAT_NO_SUBTYPE),
					 "it has %" PRIu64 " bytes, and max_message_size is %u",
					 total, worker->max_message);
	wr->length = total > worker->max_message ? worker->max_message : total;
	return DAT_SUCCESS;
}

ADAPL_INLINE DAT_RETURN post_send(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *iov,
				  DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags,
				  bool invalidate, DAT_RMR_CONTEXT key)
{
	struct adapl_worker *worker = adapl_worker_enter(handle, ADAPL_EP);
	const struct adapl_post post = {
		.ep = handle,
		.op = invalidate ? ADAPL_OP_SEND_INVALIDATE : ADAPL_OP_SEND,
		.report = ADAPL_REPORT_SEND,
		.count = count,
		.iov = iov,
		.cookie = cookie,
		.flags = flags,
		.flags_arg = 5,
	};
	struct adapl_work *work;
	DAT_RETURN ret;

	if (adapl_unlikely(!worker))
		return adapl_refuse_handle(handle, post.op, DAT_INVALID_HANDLE_EP);
	if (invalidate && (!worker->ia->dev->caps.max_mws || worker->ia->dev->caps.pd_windows_only))
		return adapl_worker_leave(
			worker,
			adapl_refuse_post(worker->ia, post.op, adapl_unsupported(),
					  "the adapter has no RMRs that a send can invalidate"));
	ret = adapl_request_prepare(worker, &post, &work);
	if (adapl_unlikely(ret))
		return adapl_worker_leave(worker, ret);
	if (invalidate)
		work->wr.rkey = key;
	post.ep->counters[DCNT_EP_POST_SEND]++;
	post.ep->counters[DCNT_EP_POST_SEND_DATA] += work->length;
	adapl_request_submit(worker, work);
	return adapl_worker_leave(worker, DAT_SUCCESS);
}

DAT_RETURN adapl_ep_post_send(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *iov,
			      DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	return post_send(handle, count, iov, cookie, flags, false, 0);
}

DAT_RETURN adapl_ep_post_send_with_invalidate(DAT_EP_HANDLE handle, DAT_COUNT count,
					      DAT_LMR_TRIPLET *iov, DAT_DTO_COOKIE cookie,
					      DAT_COMPLETION_FLAGS flags, DAT_BOOLEAN invalidate,
					      DAT_RMR_CONTEXT key)
{
	return post_send(handle, count, iov, cookie, flags, invalidate, key);
}

ADAPL_INLINE void queue_recv(struct adapl_ep *ep, struct adapl_work *work)
{
	ep->counters[DCNT_EP_POST_RECV]++;
	ep->counters[DCNT_EP_POST_RECV_DATA] += work->length;
	work->slots = &ep->recvs;
	ep->recvs++;
	adapl_wq_push(&ep->qp.rq, work);
}

static ADAPL_NOINLINE DAT_RETURN call_post_recv(struct adapl_worker *worker,
						struct adapl_conn *conn, struct adapl_wr *recv)
{
	worker->post_recv(conn, recv);
	return adapl_worker_leave(worker, DAT_SUCCESS);
}

static ADAPL_NOINLINE DAT_RETURN post_any_recv(DAT_EP_HANDLE handle, DAT_COUNT count,
					       DAT_LMR_TRIPLET *iov, DAT_DTO_COOKIE cookie,
					       DAT_COMPLETION_FLAGS flags)
{
	struct adapl_worker *worker = adapl_worker_enter(handle, ADAPL_EP);
	struct adapl_ep *ep = handle;
	const struct adapl_post post = {
		.ep = ep,
		.op = ADAPL_OP_RECV,
		.report = ADAPL_REPORT_RECV,
		.count = count,
		.iov = iov,
		.writes = true,
		.cookie = cookie,
		.flags = flags,
	};
	struct adapl_work *work;
	DAT_RETURN ret;

	if (adapl_unlikely(!worker))
		return adapl_refuse_handle(handle, post.op, DAT_INVALID_HANDLE_EP);
	if (adapl_unlikely(flags & ~ep->recv_flags))
		return adapl_worker_leave(worker, adapl_refuse_flags(ep, post.op, flags, 5));
	/* Receives may have been filled without being polled. */
	if (adapl_unlikely(ep->qp.rq.count >= MIN(ep->qp.rq_depth, ep->watermark)))
		adapl_poll_once(worker);
	if (adapl_unlikely(ep->recvs >= ep->qp.rq_depth))
		return adapl_worker_leave(worker, adapl_refuse_recv(ep));
	ret = adapl_work_prepare(worker, ep->pz, ep->qp.rq_sge, &post, &work);
	if (adapl_unlikely(ret))
		return adapl_worker_leave(worker, ret);
	queue_recv(ep, work);
	if (adapl_unlikely(ep->qp.rq.count > ep->watermark))
		adapl_watermarks_check(ep);
	if (ep->conn)
		return call_post_recv(worker, ep->conn, &work->wr);
	if (ep->state == DAT_EP_STATE_DISCONNECTED)
		adapl_ep_flush(ep);
	return adapl_worker_leave(worker, DAT_SUCCESS);
}

DAT_RETURN adapl_ep_post_recv(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *iov,
			      DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	struct adapl_worker *worker = flags ? NULL : adapl_worker_try_enter(handle, ADAPL_EP);
	struct adapl_ep *ep = handle;
	struct adapl_work *work;

	if (adapl_unlikely(!worker))
		return post_any_recv(handle, count, iov, cookie, flags);
	if (adapl_unlikely(ep->recvs >= ep->qp.rq_depth || ep->qp.rq.count >= ep->watermark ||
			   !ep->conn || !ep->qp.rq_sge || !worker->free_work ||
			   !adapl_is_one_segment(worker, ep->pz, true, count, iov))) {
		adapl_worker_release(worker);
		return post_any_recv(handle, count, iov, cookie, 0);
	}
	work = adapl_work_take_free(worker);
	work->wr.op = ADAPL_OP_RECV;
	work->wr.flags = 0;
	adapl_work_set_completion(work, ep, ADAPL_REPORT_RECV, cookie, iov->segment_length);
	adapl_take_one_segment(&work->wr, iov);
	queue_recv(ep, work);
	if (ep->qp.rq.count < ep->conn->post_recv_threshold)
		return adapl_worker_leave(worker, DAT_SUCCESS);
	return call_post_recv(worker, ep->conn, &work->wr);
}
