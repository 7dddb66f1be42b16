/* SPDX-License-Identifier: BSD-2-Clause */
/* Completion queues, and which completions a driver writes to them. */
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "test/profile/layer.h"

enum {
	BATCH = 16,
	/* See `padding_cq_size` in providers/verbs/driver.c. */
	SIW_PADDING_SIZE = 32767,
};

struct profile_cq *profile_find_cq(struct profile_context *context, const struct ibv_cq *ibv)
{
	struct profile_cq *cq;

	LIST_FOREACH(cq, &context->cqs, node)
		if (cq->ibv == ibv)
			break;
	return cq;
}

static int64_t largest_cq(const struct profile_context *context)
{
	const int64_t reported = context->limits.max_cqe;

	return profile->usable_cqe ? reported * profile->usable_cqe / profile->max_cqe : reported;
}

static struct ibv_cq *create_cq(struct profile_context *context, int size, void *cq_context,
				struct ibv_comp_channel *channel, int vector)
{
	bool doubled = profile->doubles_cqe && 2 * size < context->limits.max_cqe;
	struct profile_cq *cq;
	struct ibv_cq *ibv;

	if (size > largest_cq(context)) {
		errno = EINVAL;
		return NULL;
	}
	if (profile->iwarp && !context->first_cq)
		context->first_cq =
			profile_real.ibv_create_cq(context->ibv, SIW_PADDING_SIZE, NULL, NULL, 0);
	ibv = profile_real.ibv_create_cq(context->ibv, doubled ? 2 * size : size, cq_context,
					 channel, vector);
	if (!ibv)
		return NULL;
	ibv->cqe = doubled ? 2 * size : size;
	cq = profile_alloc(1, sizeof(*cq));
	cq->ibv = ibv;
	cq->size = size;
	STAILQ_INIT(&cq->completions);
	LIST_INSERT_HEAD(&context->cqs, cq, node);
	return ibv;
}

PROFILE_EXPORT struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
					    struct ibv_comp_channel *channel, int comp_vector)
{
	struct profile_context *own = profile_lock(context);
	struct ibv_cq *ibv;

	if (!own)
		return profile_real.ibv_create_cq(context, cqe, cq_context, channel, comp_vector);
	ibv = create_cq(own, cqe, cq_context, channel, comp_vector);
	profile_unlock(own);
	return ibv;
}

PROFILE_EXPORT int ibv_resize_cq(struct ibv_cq *cq, int cqe)
{
	struct profile_context *context = profile_lock(cq->context);
	struct profile_cq *own;
	int err;

	if (!context)
		return profile_real.ibv_resize_cq(cq, cqe);
	own = profile_find_cq(context, cq);
	own->lost = profile->resize_loses_cq;
	err = own->lost ? ENOMEM : profile_real.ibv_resize_cq(cq, cqe);
	if (!err)
		own->size = cq->cqe = cqe;
	profile_unlock(context);
	return err;
}

PROFILE_EXPORT int ibv_destroy_cq(struct ibv_cq *cq)
{
	struct profile_context *context = profile_lock(cq->context);
	struct profile_cq *own;
	int err;

	if (!context)
		return profile_real.ibv_destroy_cq(cq);
	own = profile_find_cq(context, cq);
	err = profile_real.ibv_destroy_cq(cq);
	if (!err) {
		LIST_REMOVE(own, node);
		free(own);
	}
	profile_unlock(context);
	return err;
}

static void write_completion(struct profile_cq *cq, struct profile_qp *qp, const struct ibv_wc *wc,
			     uint64_t frees)
{
	struct profile_completion *completion = profile_alloc(1, sizeof(*completion));

	if (++cq->count > cq->size)
		profile_fatal("a completion queue has overrun");
	*completion = (struct profile_completion){ .wc = *wc, .qp = qp, .frees = frees };
	STAILQ_INSERT_TAIL(&cq->completions, completion, node);
}

static struct profile_request *request_at(const struct profile_qp *qp, uint64_t number)
{
	return &qp->requests[number % qp->cap.max_send_wr];
}

static void report(struct profile_qp *qp, uint64_t number, enum ibv_wc_status status)
{
	const struct profile_request *request = request_at(qp, number);
	struct ibv_wc wc = request->wc;

	wc.wr_id = request->wr_id;
	wc.status = status;
	qp->reported = number + 1;
	if (status != IBV_WC_WR_FLUSH_ERR || !profile->flushes_only_after_error || qp->sq_failed)
		write_completion(qp->send_cq, qp, &wc, qp->reported);
}

static void flush_finished(struct profile_qp *qp)
{
	while (qp->reported < qp->finished)
		report(qp, qp->reported, IBV_WC_WR_FLUSH_ERR);
}

static void finish_request(struct profile_qp *qp)
{
	const uint64_t number = qp->finished++;
	const struct profile_request *request = request_at(qp, number);
	enum ibv_wc_status status = request->wc.status;

	if (qp->stopped && profile->flushes_unpolled)
		status = IBV_WC_WR_FLUSH_ERR;
	qp->sq_failed |= status != IBV_WC_SUCCESS && status != IBV_WC_WR_FLUSH_ERR;
	if (status == IBV_WC_SUCCESS) {
		if (request->signaled)
			report(qp, number, status);
	} else if (status == IBV_WC_WR_FLUSH_ERR ? profile->flushes_unsignaled :
						   profile->error_names_oldest) {
		report(qp, qp->reported, status);
		flush_finished(qp);
	} else {
		report(qp, number, status);
	}
}

/* Soft-iWARP's come out of order. */
static void take_request(struct profile_qp *qp, const struct ibv_wc *wc)
{
	struct profile_request *request = request_at(qp, wc->wr_id & ~PROFILE_REQUEST);

	request->wc = *wc;
	request->done = true;
	while (qp->finished < qp->posted && request_at(qp, qp->finished)->done)
		finish_request(qp);
}

static void take_receive(struct profile_qp *qp, struct ibv_wc wc)
{
	/* Soft-RoCE's flag for an invalidation. */
	if (wc.wc_flags & IBV_WC_IP_CSUM_OK)
		wc.wc_flags = (wc.wc_flags & ~IBV_WC_IP_CSUM_OK) | IBV_WC_WITH_INV;
	if (qp->stopped && profile->flushes_unpolled)
		wc.status = IBV_WC_WR_FLUSH_ERR;
	qp->rq_failed |= wc.status != IBV_WC_SUCCESS && wc.status != IBV_WC_WR_FLUSH_ERR;
	if (wc.status != IBV_WC_WR_FLUSH_ERR || !profile->flushes_only_after_error || qp->rq_failed)
		write_completion(qp->recv_cq, qp, &wc, 0);
}

static void collect(struct profile_context *context, const struct profile_cq *cq)
{
	struct ibv_wc batch[BATCH];
	int count;

	while ((count = context->ops.poll_cq(cq->ibv, BATCH, batch)) > 0) {
		for (const struct ibv_wc *wc = batch; wc < batch + count; wc++) {
			struct profile_qp *qp = profile_find_qp(context, wc->qp_num);

			if (qp && wc->wr_id & PROFILE_REQUEST)
				take_request(qp, wc);
			else if (qp)
				take_receive(qp, *wc);
		}
	}
}

void profile_collect(struct profile_context *context, struct profile_qp *qp)
{
	collect(context, qp->send_cq);
	collect(context, qp->recv_cq);
}

static void flush_unpolled(struct profile_cq *cq, const struct profile_qp *qp)
{
	struct profile_completion *completion;

	STAILQ_FOREACH(completion, &cq->completions, node)
		if (completion->qp == qp)
			completion->wc.status = IBV_WC_WR_FLUSH_ERR;
}

/* What a driver's library does on entering the error state, beyond what the device does. */
void profile_flush(struct profile_qp *qp)
{
	if (profile->flushes_unpolled) {
		flush_unpolled(qp->send_cq, qp);
		flush_unpolled(qp->recv_cq, qp);
	}
	if (profile->flushes_unsignaled && qp->finished == qp->posted)
		flush_finished(qp);
}

static void retire(struct profile_cq *cq, struct profile_completion *completion)
{
	struct profile_qp *qp = completion->qp;

	if (completion->frees)
		qp->freed = completion->frees;
	else if (qp->srq)
		qp->srq->posted--;
	else
		qp->receives--;
	cq->count--;
	free(completion);
}

static void discard(struct profile_cq *cq, const struct profile_qp *qp)
{
	struct profile_completion *next = STAILQ_FIRST(&cq->completions), *completion;

	STAILQ_INIT(&cq->completions);
	while ((completion = next)) {
		next = STAILQ_NEXT(completion, node);
		if (completion->qp == qp)
			retire(cq, completion);
		else
			STAILQ_INSERT_TAIL(&cq->completions, completion, node);
	}
}

/*
 * As u:mlx5/cq.c __mlx5_cq_clean() and its equivalents in other drivers do, for a queue pair that
 * is reset or destroyed.
 */
void profile_discard(struct profile_qp *qp)
{
	discard(qp->send_cq, qp);
	discard(qp->recv_cq, qp);
}

int profile_poll_cq(struct ibv_cq *ibv, int count, struct ibv_wc *wc)
{
	struct profile_context *context = profile_lock(ibv->context);
	struct profile_cq *cq = profile_find_cq(context, ibv);
	struct profile_completion *completion;
	int taken = 0;

	if (cq->lost)
		profile_fatal("a completion queue is polled after its resizing failed");
	collect(context, cq);
	while (taken < count && (completion = STAILQ_FIRST(&cq->completions))) {
		if (completion->wc.status == IBV_WC_WR_FLUSH_ERR &&
		    profile_is_closing(completion->qp))
			break;
		wc[taken++] = completion->wc;
		STAILQ_REMOVE_HEAD(&cq->completions, node);
		retire(cq, completion);
	}
	profile_unlock(context);
	return taken;
}
