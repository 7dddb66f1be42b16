/* SPDX-License-Identifier: BSD-2-Clause */
/* Queue pairs and shared receive queues. Each holds what was asked for, and no more. */
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "test/profile/layer.h"

struct profile_qp *profile_find_qp(struct profile_context *context, uint32_t number)
{
	struct profile_qp *qp;

	LIST_FOREACH(qp, &context->qps, node)
		if (qp->ibv->qp_num == number)
			break;
	return qp;
}

struct profile_srq *profile_find_srq(struct profile_context *context, const struct ibv_srq *ibv)
{
	struct profile_srq *srq;

	LIST_FOREACH(srq, &context->srqs, node)
		if (srq->ibv == ibv)
			break;
	return srq;
}

bool profile_has_ended(const struct profile_qp *qp)
{
	const enum ibv_qp_state known = qp->ibv->state;
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;
	int err = profile_real.ibv_query_qp(qp->ibv, &attr, IBV_QP_STATE, &init);

	qp->ibv->state = known;
	return !err && attr.qp_state > IBV_QPS_RTS;
}

static int check_qp(const struct ibv_device_attr *limits, const struct ibv_qp_init_attr *init)
{
	const struct ibv_qp_cap *cap = &init->cap;

	if (init->qp_type == IBV_QPT_UD ? profile->no_datagrams : profile->no_connections)
		return EOPNOTSUPP;
	if (MAX(cap->max_send_wr, cap->max_recv_wr) > (uint32_t)limits->max_qp_wr)
		return profile->depth_error ? profile->depth_error : EINVAL;
	if (MAX(cap->max_send_sge, cap->max_recv_sge) > (uint32_t)limits->max_sge ||
	    (cap->max_inline_data > profile->max_inline &&
	     profile->excess_inline == INLINE_REFUSED) ||
	    (profile->fits && !profile->fits(cap)))
		return EINVAL;
	return 0;
}

static struct ibv_qp *create_qp(struct profile_context *context, struct ibv_pd *pd,
				struct ibv_qp_init_attr *init)
{
	int err = check_qp(&context->limits, init);
	struct ibv_qp_init_attr below = *init;
	struct profile_qp *qp;
	struct ibv_qp *ibv;

	if (err) {
		if (!profile->keeps_errno)
			errno = err;
		return NULL;
	}
	init->cap.max_inline_data = MIN(init->cap.max_inline_data, profile->max_inline);
	below.cap.max_inline_data =
		profile->excess_inline == INLINE_IGNORED ? 0 : init->cap.max_inline_data;
	ibv = profile_real.ibv_create_qp(pd, &below);
	if (!ibv)
		return NULL;
	qp = profile_alloc(1, sizeof(*qp));
	*qp = (struct profile_qp){
		.ibv = ibv,
		.cap = init->cap,
		.send_cq = profile_find_cq(context, init->send_cq),
		.recv_cq = profile_find_cq(context, init->recv_cq),
		.srq = profile_find_srq(context, init->srq),
		.requests = profile_alloc(init->cap.max_send_wr, sizeof(*qp->requests)),
	};
	LIST_INSERT_HEAD(&context->qps, qp, node);
	return ibv;
}

PROFILE_EXPORT struct ibv_qp *ibv_create_qp(struct ibv_pd *pd,
					    struct ibv_qp_init_attr *qp_init_attr)
{
	struct profile_context *context = profile_lock(pd->context);
	struct ibv_qp *ibv;

	if (!context)
		return profile_real.ibv_create_qp(pd, qp_init_attr);
	ibv = create_qp(context, pd, qp_init_attr);
	profile_unlock(context);
	return ibv;
}

static int enter_error_state(struct profile_context *context, struct profile_qp *qp,
			     struct ibv_qp_attr *attr, int mask)
{
	bool closing = profile_is_closing(qp);
	int err;

	if (closing && profile->destroy_waits)
		return EINVAL;
	profile_control.resets += closing && profile->error_state_resets;
	profile_forget_connection(qp);
	err = profile_real.ibv_modify_qp(qp->ibv, attr, mask);
	if (err)
		return err;
	qp->stopped = true;
	profile_collect(context, qp);
	profile_flush(qp);
	return 0;
}

static void reset(struct profile_context *context, struct profile_qp *qp)
{
	profile_collect(context, qp);
	profile_discard(qp);
	qp->freed = qp->reported = qp->finished = qp->posted;
	qp->receives = 0;
	qp->stopped = qp->sq_failed = qp->rq_failed = qp->event_raised = false;
}

static int modify_qp(struct profile_context *context, struct profile_qp *qp,
		     struct ibv_qp_attr attr, int mask)
{
	int err = mask & IBV_QP_AV ? profile_route(context->ibv, &attr.ah_attr) : 0;

	if (err)
		return err;
	if (mask & IBV_QP_STATE && attr.qp_state == IBV_QPS_ERR)
		return enter_error_state(context, qp, &attr, mask);
	err = profile_real.ibv_modify_qp(qp->ibv, &attr, mask);
	if (err || !(mask & IBV_QP_STATE))
		return err;
	if (attr.qp_state == IBV_QPS_RESET)
		reset(context, qp);
	else if (attr.qp_state == IBV_QPS_RTS)
		profile_watch_for_errors(context);
	return 0;
}

PROFILE_EXPORT int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	struct profile_context *context = profile_lock(qp->context);
	int err;

	if (!context)
		return profile_real.ibv_modify_qp(qp, attr, attr_mask);
	err = modify_qp(context, profile_find_qp(context, qp->qp_num), *attr, attr_mask);
	profile_unlock(context);
	return err;
}

PROFILE_EXPORT int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask,
				struct ibv_qp_init_attr *init_attr)
{
	return profile->no_query_qp ? EOPNOTSUPP :
				      profile_real.ibv_query_qp(qp, attr, attr_mask, init_attr);
}

static int destroy_qp(struct profile_context *context, struct profile_qp *qp)
{
	int err;

	profile_control.blocked_destroys += profile->destroy_waits && profile_is_closing(qp);
	profile_forget_connection(qp);
	profile_collect(context, qp);
	err = profile_real.ibv_destroy_qp(qp->ibv);
	if (err)
		return err;
	LIST_REMOVE(qp, node);
	/*
	 * Collect its last flushes, which would otherwise go to the next queue pair with this
	 * number.
	 */
	profile_collect(context, qp);
	profile_discard(qp);
	free(qp->requests);
	free(qp);
	return 0;
}

PROFILE_EXPORT int ibv_destroy_qp(struct ibv_qp *qp)
{
	struct profile_context *context = profile_lock(qp->context);
	int err;

	if (!context)
		return profile_real.ibv_destroy_qp(qp);
	err = destroy_qp(context, profile_find_qp(context, qp->qp_num));
	profile_unlock(context);
	return err;
}

static struct ibv_srq *create_srq(struct profile_context *context, struct ibv_pd *pd,
				  struct ibv_srq_init_attr init)
{
	const uint32_t depth = init.attr.max_wr;
	struct profile_srq *srq;
	struct ibv_srq *ibv;

	if (depth > (uint32_t)context->limits.max_srq_wr ||
	    init.attr.max_sge > (uint32_t)context->limits.max_srq_sge) {
		errno = profile->no_srq ? EOPNOTSUPP : EINVAL;
		return NULL;
	}
	ibv = profile_real.ibv_create_srq(pd, &init);
	if (!ibv)
		return NULL;
	srq = profile_alloc(1, sizeof(*srq));
	*srq = (struct profile_srq){ .ibv = ibv, .depth = depth };
	LIST_INSERT_HEAD(&context->srqs, srq, node);
	return ibv;
}

PROFILE_EXPORT struct ibv_srq *ibv_create_srq(struct ibv_pd *pd,
					      struct ibv_srq_init_attr *srq_init_attr)
{
	struct profile_context *context = profile_lock(pd->context);
	struct ibv_srq *ibv;

	if (!context)
		return profile_real.ibv_create_srq(pd, srq_init_attr);
	ibv = create_srq(context, pd, *srq_init_attr);
	profile_unlock(context);
	return ibv;
}

PROFILE_EXPORT int ibv_destroy_srq(struct ibv_srq *srq)
{
	struct profile_context *context = profile_lock(srq->context);
	struct profile_srq *own;
	int err;

	if (!context)
		return profile_real.ibv_destroy_srq(srq);
	own = profile_find_srq(context, srq);
	err = profile_real.ibv_destroy_srq(srq);
	if (!err) {
		LIST_REMOVE(own, node);
		free(own);
	}
	profile_unlock(context);
	return err;
}
