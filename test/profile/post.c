/* SPDX-License-Identifier: BSD-2-Clause */
/* What a driver refuses or alters in a post. */
#include <errno.h>

#include "test/profile/layer.h"

static int check_state(const struct profile_qp *qp)
{
	bool refused = (profile->refusal == REFUSES_ONCE_SET && qp->stopped) ||
		       (profile->refusal == REFUSES_ONCE_CLOSED && profile_has_ended(qp));

	return refused ? profile->refusal_error : 0;
}

static int check_room(const struct profile_qp *qp)
{
	int err = check_state(qp);

	return !err && qp->posted - qp->freed == qp->cap.max_send_wr ? ENOMEM : err;
}

/* Returns the wr_id for the software driver. The request counts once that has taken it. */
static uint64_t next_request(struct profile_qp *qp, uint64_t wr_id, unsigned int flags)
{
	qp->requests[qp->posted % qp->cap.max_send_wr] =
		(struct profile_request){ .wr_id = wr_id, .signaled = flags & IBV_SEND_SIGNALED };
	return qp->posted | PROFILE_REQUEST;
}

static bool is_too_large(const struct ibv_mw_bind_info *info)
{
	return profile->max_window && info->length > profile->max_window;
}

static int check_request(const struct profile_context *context, const struct profile_qp *qp,
			 const struct ibv_send_wr *wr)
{
	uint64_t length = 0;

	for (int i = 0; i < wr->num_sge; i++)
		length += wr->sg_list[i].length;
	if ((uint32_t)wr->num_sge > qp->cap.max_send_sge ||
	    (wr->send_flags & IBV_SEND_INLINE && length > qp->cap.max_inline_data) ||
	    (profile->refuses_key_0 && wr->opcode == IBV_WR_RDMA_WRITE && !wr->wr.rdma.rkey) ||
	    (profile->checks_lkeys && profile_names_freed_key(context, wr)))
		return EINVAL;
	if (wr->opcode == IBV_WR_BIND_MW && is_too_large(&wr->bind_mw.bind_info))
		return EOPNOTSUPP;
	return check_room(qp);
}

static bool uses_first_segment(const struct ibv_send_wr *wr)
{
	if (wr->opcode == IBV_WR_RDMA_READ)
		return profile->reads_first_segment ||
		       (profile->takes_first_segment && wr->sg_list);
	return wr->opcode == IBV_WR_RDMA_WRITE && !(wr->send_flags & IBV_SEND_INLINE) &&
	       profile->takes_first_segment && wr->sg_list;
}

/* Soft-iWARP needs a segment in every list. */
static void fill_empty_list(struct ibv_sge **list, int *count)
{
	static struct ibv_sge empty;

	if (*count || !profile->iwarp)
		return;
	*list = &empty;
	*count = 1;
}

static int post_request(struct profile_context *context, struct profile_qp *qp,
			struct ibv_send_wr wr)
{
	struct ibv_send_wr *bad;
	int err;

	if (profile->excess_inline == INLINE_IGNORED)
		wr.send_flags &= ~IBV_SEND_INLINE;
	if (profile->fences_only_sends && wr.opcode != IBV_WR_SEND)
		wr.send_flags &= ~IBV_SEND_FENCE;
	if (!wr.num_sge && uses_first_segment(&wr))
		wr.num_sge = 1;
	err = check_request(context, qp, &wr);
	if (err)
		return err;
	if (profile->fails_on_solicited && wr.send_flags & IBV_SEND_SOLICITED)
		profile_fatal("a solicited send makes its receiver's poll fail");
	fill_empty_list(&wr.sg_list, &wr.num_sge);
	wr.wr_id = next_request(qp, wr.wr_id, wr.send_flags);
	wr.send_flags |= IBV_SEND_SIGNALED;
	wr.next = NULL;
	err = context->ops.post_send(qp->ibv, &wr, &bad);
	/* Soft-iWARP has queued it, but its doorbell fails once the connection has ended. */
	if (err == -1)
		err = 0;
	qp->posted += !err;
	return err;
}

int profile_post_send(struct ibv_qp *ibv, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct profile_context *context;
	struct profile_qp *qp;
	int err = 0;

	if (profile->post_is_cancellable)
		pthread_testcancel();
	context = profile_lock(ibv->context);
	qp = profile_find_qp(context, ibv->qp_num);
	while (wr && !(err = post_request(context, qp, *wr)))
		wr = wr->next;
	*bad = wr;
	profile_unlock(context);
	return err;
}

int profile_bind_mw(struct ibv_qp *ibv, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	struct profile_context *context = profile_lock(ibv->context);
	struct profile_qp *qp = profile_find_qp(context, ibv->qp_num);
	int err = is_too_large(&bind->bind_info) ? EOPNOTSUPP : check_room(qp);
	struct ibv_mw_bind below = *bind;

	if (!err) {
		below.wr_id = next_request(qp, bind->wr_id, bind->send_flags);
		below.send_flags |= IBV_SEND_SIGNALED;
		err = context->ops.bind_mw(ibv, mw, &below);
	}
	qp->posted += !err;
	profile_unlock(context);
	return err;
}

static struct ibv_recv_wr receive_below(struct ibv_recv_wr wr)
{
	if (!wr.num_sge && profile->takes_first_segment && wr.sg_list)
		wr.num_sge = 1;
	fill_empty_list(&wr.sg_list, &wr.num_sge);
	wr.next = NULL;
	return wr;
}

static int post_receive(struct profile_context *context, struct profile_qp *qp,
			struct ibv_recv_wr wr)
{
	struct ibv_recv_wr *bad;
	int err = check_state(qp);

	if (err)
		return err;
	if ((uint32_t)wr.num_sge > qp->cap.max_recv_sge)
		return EINVAL;
	if (qp->receives == qp->cap.max_recv_wr)
		return ENOMEM;
	/*
	 * If earlier receives are still posted, their flush reports the error, so post this one as
	 * usual.
	 */
	if (!profile->loses_late_receives || qp->receives || !profile_has_ended(qp))
		err = context->ops.post_recv(qp->ibv, &wr, &bad);
	qp->receives += !err;
	return err;
}

int profile_post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct profile_context *context = profile_lock(ibv->context);
	struct profile_qp *qp = profile_find_qp(context, ibv->qp_num);
	int err = 0;

	while (wr && !(err = post_receive(context, qp, receive_below(*wr))))
		wr = wr->next;
	*bad = wr;
	profile_unlock(context);
	return err;
}

static int post_shared(struct profile_context *context, struct profile_srq *srq,
		       struct ibv_recv_wr wr)
{
	struct ibv_recv_wr *bad;
	int err = srq->posted == srq->depth ? ENOMEM :
					      context->ops.post_srq_recv(srq->ibv, &wr, &bad);

	srq->posted += !err;
	return err;
}

int profile_post_srq_recv(struct ibv_srq *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct profile_context *context = profile_lock(ibv->context);
	struct profile_srq *srq = profile_find_srq(context, ibv);
	int err = 0;

	while (wr && !(err = post_shared(context, srq, receive_below(*wr))))
		wr = wr->next;
	*bad = wr;
	profile_unlock(context);
	return err;
}
