/* SPDX-License-Identifier: BSD-2-Clause */
/* The steps of a post, inline so that each call gets a path of its own. */
#ifndef ADAPL_POST_H
#define ADAPL_POST_H

#include "dapl/dto/trace.h"

struct adapl_post {
	struct adapl_ep *ep;
	enum adapl_op op;
	enum adapl_report report;
	DAT_COUNT count;
	const DAT_LMR_TRIPLET *iov;
	bool writes; /* the segments are written to */
	DAT_CONTEXT cookie;
	DAT_COMPLETION_FLAGS flags;
	unsigned int flags_arg; /* its position, for an error */
};

/* post.c */
/* The slow path of a request's checks. Returns the error, or 0 if it may be posted. */
ADAPL_COLD DAT_RETURN adapl_request_check(struct adapl_worker *worker, struct adapl_ep *ep,
					  enum adapl_op op);
/* Checks any list of segments, and copies those that are not empty to `wr`, whose op is set. */
DAT_RETURN adapl_copy_segments(const struct adapl_worker *worker, const struct adapl_pz *pz,
			       const DAT_LMR_TRIPLET *iov, DAT_COUNT count, bool writes,
			       struct adapl_wr *wr);

/* refuse.c: each says why, and returns the error. */
ADAPL_COLD DAT_RETURN adapl_refuse_flags(const struct adapl_ep *ep, enum adapl_op op,
					 DAT_COMPLETION_FLAGS flags, unsigned int position);
ADAPL_COLD DAT_RETURN adapl_refuse_count(const struct adapl_ia *ia, enum adapl_op op,
					 DAT_COUNT count);
ADAPL_COLD DAT_RETURN adapl_refuse_null(const struct adapl_ia *ia, enum adapl_op op,
					unsigned int position);
ADAPL_COLD DAT_RETURN adapl_refuse_for_memory(const struct adapl_ia *ia, enum adapl_op op);
ADAPL_COLD DAT_RETURN adapl_refuse_state(const struct adapl_ep *ep, enum adapl_op op);
/* For a receive queue with no room. */
ADAPL_COLD DAT_RETURN adapl_refuse_recv(const struct adapl_ep *ep);
/* For RDMA whose local and remote lengths do not match. Frees `work`. */
ADAPL_COLD DAT_RETURN adapl_refuse_lengths(struct adapl_worker *worker, struct adapl_work *work,
					   const DAT_RMR_TRIPLET *remote);

/* bind.c */
/* The part of an LMR that `local` will stand for when a request posted now on `ep` runs. */
DAT_RETURN adapl_rmr_sink(const struct adapl_ep *ep, const DAT_RMR_TRIPLET *local,
			  DAT_LMR_TRIPLET *sink);

/* rdma.c */
DAT_RETURN adapl_direct_pointer(DAT_EP_HANDLE handle, const DAT_RMR_TRIPLET *remote,
				DAT_MEM_PRIV_FLAGS access, DAT_PVOID *pointer);
DAT_RETURN adapl_post_write_immed(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *iov,
				  DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
				  uint64_t value, DAT_COMPLETION_FLAGS flags);
DAT_RETURN adapl_post_atomic(DAT_EP_HANDLE handle, enum adapl_op op, uint64_t compare,
			     uint64_t value, DAT_LMR_TRIPLET *local, DAT_DTO_COOKIE cookie,
			     const DAT_RMR_TRIPLET *remote, DAT_COMPLETION_FLAGS flags);

/* Tells the compiler that a refusal never leads back to the path of a post that succeeds. */
ADAPL_INLINE DAT_RETURN adapl_as_error(DAT_RETURN ret)
{
	return ret | DAT_CLASS_ERROR;
}

ADAPL_INLINE bool adapl_segment_ok(const struct adapl_worker *worker, const struct adapl_pz *pz,
				   bool writes, const DAT_LMR_TRIPLET *segment)
{
	const struct adapl_lmr *lmr = adapl_lmr_find(worker, segment->lmr_context);

	return lmr && lmr->pz == pz &&
	       (!writes || lmr->privileges & DAT_MEM_PRIV_LOCAL_WRITE_FLAG) &&
	       adapl_covers(lmr->addr, lmr->length, segment->virtual_address,
			    segment->segment_length);
}

/* The usual list: one segment, which is not empty and passes every check. */
ADAPL_INLINE bool adapl_is_one_segment(const struct adapl_worker *worker, const struct adapl_pz *pz,
				       bool writes, DAT_COUNT count, const DAT_LMR_TRIPLET *iov)
{
	return count == 1 && iov && iov->segment_length - 1 < worker->max_message &&
	       adapl_segment_ok(worker, pz, writes, iov);
}

ADAPL_INLINE void adapl_take_one_segment(struct adapl_wr *wr, const DAT_LMR_TRIPLET *only)
{
	wr->length = only->segment_length;
	wr->num_sge = 1;
	wr->sge[0] = *only;
}

ADAPL_INLINE DAT_RETURN adapl_take_segments(const struct adapl_worker *worker,
					    const struct adapl_pz *pz,
					    const struct adapl_post *post, struct adapl_wr *wr)
{
	if (adapl_unlikely(!post->iov ||
			   !adapl_is_one_segment(worker, pz, post->writes, post->count, post->iov)))
		return adapl_copy_segments(worker, pz, post->iov, post->count, post->writes, wr);
	adapl_take_one_segment(wr, post->iov);
	return DAT_SUCCESS;
}

/* Work that holds the post, with at most `max_sge` segments from `pz`. */
ADAPL_INLINE DAT_RETURN adapl_work_prepare(struct adapl_worker *worker, const struct adapl_pz *pz,
					   uint32_t max_sge, const struct adapl_post *post,
					   struct adapl_work **out)
{
	struct adapl_work *work;
	DAT_RETURN ret;

	if (adapl_unlikely((uint32_t)post->count > max_sge))
		return adapl_as_error(adapl_refuse_count(worker->ia, post->op, post->count));
	work = adapl_work_get(worker, post->count);
	if (adapl_unlikely(!work))
		return adapl_as_error(adapl_refuse_for_memory(worker->ia, post->op));
	work->wr.op = post->op;
	ret = adapl_take_segments(worker, pz, post, &work->wr);
	if (adapl_unlikely(ret)) {
		adapl_work_put(worker, work);
		return ret;
	}
	work->wr.flags = post->flags;
	adapl_work_set_completion(work, post->ep, post->report, post->cookie, work->wr.length);
	*out = work;
	return DAT_SUCCESS;
}

ADAPL_INLINE DAT_RETURN adapl_request_prepare(struct adapl_worker *worker,
					      const struct adapl_post *post,
					      struct adapl_work **out)
{
	struct adapl_ep *ep = post->ep;

	if (adapl_unlikely(post->flags & ~ep->request_flags))
		return adapl_as_error(
			adapl_refuse_flags(ep, post->op, post->flags, post->flags_arg));
	if (adapl_unlikely(!ep->sender || ep->requests >= (uint32_t)ep->attr.max_request_dtos ||
			   post->op == ADAPL_OP_SEND_DATAGRAM)) {
		DAT_RETURN ret = adapl_request_check(worker, ep, post->op);

		if (ret)
			return ret;
	}
	return adapl_work_prepare(worker, ep->pz, ep->qp.sq_sge, post, out);
}

ADAPL_INLINE void adapl_request_queue(struct adapl_work *work, uint32_t *slots)
{
	work->slots = slots;
	(*slots)++;
	adapl_wq_push(&work->ep->qp.sq, work);
}

ADAPL_INLINE void adapl_request_submit(struct adapl_worker *worker, struct adapl_work *work)
{
	struct adapl_ep *ep = work->ep;

	adapl_request_queue(work, &ep->requests);
	if (adapl_likely(ep->conn))
		worker->post(ep->conn, &work->wr);
	else
		adapl_ep_flush(ep);
}

#endif
