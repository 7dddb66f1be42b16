/* SPDX-License-Identifier: BSD-2-Clause */
/* Shared receive queues. */
#include <sys/param.h>

#include "dapl/dto/calls.h"
#include "dapl/dto/post.h"

static void set_armed(struct adapl_shared_rq *shared, bool armed)
{
	if (armed && !shared->armed)
		adapl_ia_interest_add(shared->obj.ia);
	else if (!armed && shared->armed)
		adapl_ia_interest_drop(shared->obj.ia);
	shared->armed = armed;
}

/* DAT has no event number for a watermark; the reason tells it from a real error. */
static void check_low_watermark(struct adapl_shared_rq *shared)
{
	if (!shared->armed || shared->available.count >= (uint32_t)shared->attr.low_watermark)
		return;
	set_armed(shared, false);
	adapl_async_post(shared->obj.worker, DAT_ASYNC_ERROR_EP_BROKEN, shared,
			 DAT_SRQ_LOW_WATERMARK_EVENT);
}

struct adapl_wr *adapl_srq_take(struct adapl_qp *qp, struct adapl_wr *wr)
{
	struct adapl_ep *ep = adapl_ep_of(qp);
	struct adapl_shared_rq *shared = ep->shared;
	struct adapl_wr **link = &shared->available.head;
	struct adapl_work *work;

	while (wr && *link && *link != wr)
		link = &(*link)->next;
	if (!*link)
		return NULL;
	work = adapl_wq_cut(&shared->available, link);
	work->ep = ep;
	adapl_wq_push(&qp->rq, work);
	check_low_watermark(shared);
	if (qp->rq.count > ep->watermark)
		adapl_watermarks_check(ep);
	return &work->wr;
}

void adapl_srq_fault(struct adapl_srq *srq)
{
	struct adapl_ia *ia = srq->pd->dev->ia;

	adapl_list_for_each(node, &ia->objects[ADAPL_SRQ]) {
		struct adapl_shared_rq *shared =
			adapl_container_of(node, struct adapl_shared_rq, obj.node);

		if (shared->srq != srq)
			continue;
		adapl_worker_lock(shared->obj.worker);
		shared->failed = true;
		adapl_async_post(shared->obj.worker, DAT_ASYNC_ERROR_EP_BROKEN, shared,
				 DAT_SRQ_TRANSFER_TO_ERROR);
		adapl_worker_unlock(shared->obj.worker);
	}
}

static DAT_RETURN create(struct adapl_ia *ia, struct adapl_pz *pz, const DAT_SRQ_ATTR *attr,
			 DAT_SRQ_HANDLE *out)
{
	const struct adapl_caps *caps = &ia->dev->caps;
	struct adapl_shared_rq *shared;
	int err;

	if (!caps->max_srqs)
		return adapl_unsupported();
	if (!attr || attr->max_recv_dtos < 1 ||
	    (uint32_t)attr->max_recv_dtos > caps->max_srq_depth ||
	    (uint32_t)attr->max_recv_iov > caps->max_sge ||
	    (uint32_t)attr->low_watermark > (uint32_t)attr->max_recv_dtos)
		return adapl_bad_arg(3);
	if (!out)
		return adapl_bad_arg(4);
	if (ia->count[ADAPL_SRQ] >= caps->max_srqs)
		return adapl_no_resource(DAT_RESOURCE_SRQ);
	shared = adapl_object_alloc(ADAPL_SRQ, sizeof(*shared));
	if (!shared)
		return adapl_no_resource(DAT_RESOURCE_MEMORY);
	/* The queue starts empty, so the watermark waits for dat_srq_set_lw(). */
	shared->attr = *attr;
	shared->attr.max_recv_iov = MAX(attr->max_recv_iov, 1);
	err = ia->ops->create_srq(pz->pd, attr->max_recv_dtos, shared->attr.max_recv_iov,
				  &shared->srq);
	if (err) {
		adapl_object_recycle(&shared->obj, ADAPL_SRQ);
		return adapl_from_errno(err, DAT_RESOURCE_SRQ);
	}
	shared->srq->pd = pz->pd;
	shared->srq->pollset = NULL;
	shared->pz = pz;
	pz->users++;
	adapl_wq_init(&shared->available);
	adapl_object_add(ia, &shared->obj, ADAPL_SRQ);
	ia->counters[DCNT_IA_SRQ_CREATE]++;
	*out = shared;
	return DAT_SUCCESS;
}

DAT_RETURN adapl_srq_create(DAT_IA_HANDLE handle, DAT_PZ_HANDLE pz_handle, DAT_SRQ_ATTR *attr,
			    DAT_SRQ_HANDLE *out)
{
	struct adapl_ia *ia = adapl_ia_enter_nocancel(handle, ADAPL_IA);
	struct adapl_pz *pz;

	if (!ia)
		return adapl_bad_handle(DAT_INVALID_HANDLE_IA);
	pz = adapl_lookup(ia, pz_handle, ADAPL_PZ);
	return adapl_ia_leave_nocancel(ia, pz ? create(ia, pz, attr, out) :
						adapl_bad_handle(DAT_INVALID_HANDLE_PZ));
}

void adapl_srq_destroy(struct adapl_object *obj)
{
	struct adapl_shared_rq *shared = (struct adapl_shared_rq *)obj;
	struct adapl_worker *worker = obj->worker;

	adapl_worker_lock(worker);
	obj->ia->ops->destroy_srq(shared->srq);
	set_armed(shared, false);
	while (shared->available.head)
		adapl_work_free(adapl_wq_pop(&shared->available));
	shared->pz->users--;
	obj->ia->counters[DCNT_IA_SRQ_FREE]++;
	adapl_object_free(obj);
	adapl_worker_unlock(worker);
}

DAT_RETURN adapl_srq_free(DAT_SRQ_HANDLE handle)
{
	struct adapl_shared_rq *shared = adapl_ia_enter_nocancel(handle, ADAPL_SRQ);
	struct adapl_ia *ia;

	if (!shared)
		return adapl_bad_handle(DAT_INVALID_HANDLE_SRQ);
	ia = shared->obj.ia;
	if (shared->users)
		return adapl_ia_leave_nocancel(ia, adapl_bad_state(DAT_INVALID_STATE_SRQ_IN_USE));
	adapl_srq_destroy(&shared->obj);
	return adapl_ia_leave_nocancel(ia, DAT_SUCCESS);
}

static ADAPL_COLD DAT_RETURN refuse_recv(const struct adapl_shared_rq *shared)
{
	if (shared->failed)
		return adapl_refuse_post(shared->obj.ia, ADAPL_OP_RECV,
					 adapl_bad_state(DAT_INVALID_STATE_SRQ_ERROR),
					 "SRQ %p has failed", (const void *)shared);
	return adapl_refuse_post(
		shared->obj.ia, ADAPL_OP_RECV, adapl_no_resource(DAT_RESOURCE_SRQ),
		"SRQ %p is at its max_recv_dtos of %d, with those whose completions are not yet dequeued",
		(const void *)shared, shared->attr.max_recv_dtos);
}

DAT_RETURN adapl_srq_post_recv(DAT_SRQ_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *iov,
			       DAT_DTO_COOKIE cookie)
{
	struct adapl_worker *worker = adapl_worker_enter(handle, ADAPL_SRQ);
	const struct adapl_post post = {
		.op = ADAPL_OP_RECV,
		.report = ADAPL_REPORT_RECV,
		.count = count,
		.iov = iov,
		.writes = true,
		.cookie = cookie,
	};
	struct adapl_shared_rq *shared = handle;
	struct adapl_work *work;
	struct adapl_wr **link;
	DAT_RETURN ret;
	int err;

	if (!worker)
		return adapl_refuse_handle(handle, post.op, DAT_INVALID_HANDLE_SRQ);
	if (shared->failed || shared->outstanding >= (uint32_t)shared->attr.max_recv_dtos)
		return adapl_worker_leave(worker, refuse_recv(shared));
	ret = adapl_work_prepare(worker, shared->pz, shared->attr.max_recv_iov, &post, &work);
	if (ret)
		return adapl_worker_leave(worker, ret);
	work->slots = &shared->outstanding;
	shared->outstanding++;
	link = shared->available.tail;
	adapl_wq_push(&shared->available, work);
	err = worker->ia->ops->post_srq(shared->srq, &work->wr);
	if (!err)
		return adapl_worker_leave(worker, DAT_SUCCESS);
	adapl_work_retire(worker, adapl_wq_cut(&shared->available, link));
	return adapl_worker_leave(worker, adapl_refuse_post(worker->ia, post.op,
							    adapl_from_errno(err, DAT_RESOURCE_SRQ),
							    "the device says: %s", strerror(err)));
}

DAT_RETURN adapl_srq_query(DAT_SRQ_HANDLE handle, DAT_SRQ_PARAM_MASK mask, DAT_SRQ_PARAM *param)
{
	struct adapl_worker *worker = adapl_worker_enter(handle, ADAPL_SRQ);
	struct adapl_shared_rq *shared = handle;

	(void)mask;
	if (!worker)
		return adapl_bad_handle(DAT_INVALID_HANDLE_SRQ);
	if (!param)
		return adapl_worker_leave(worker, adapl_bad_arg(3));
	adapl_poll_once(worker);
	*param = (DAT_SRQ_PARAM){
		.ia_handle = adapl_ia_handle(worker->ia),
		.srq_state = shared->failed ? DAT_SRQ_STATE_ERROR : DAT_SRQ_STATE_OPERATIONAL,
		.pz_handle = shared->pz,
		.max_recv_dtos = shared->attr.max_recv_dtos,
		.max_recv_iov = shared->attr.max_recv_iov,
		.low_watermark = shared->attr.low_watermark,
		.available_dto_count = (DAT_COUNT)shared->available.count,
		.outstanding_dto_count = (DAT_COUNT)shared->outstanding,
	};
	return adapl_worker_leave(worker, DAT_SUCCESS);
}

static DAT_RETURN resize(struct adapl_ia *ia, struct adapl_shared_rq *shared, DAT_COUNT depth)
{
	int err;

	if (depth < 1 || (uint32_t)depth > ia->dev->caps.max_srq_depth)
		return adapl_bad_arg(2);
	if ((uint32_t)depth < shared->outstanding || depth < shared->attr.low_watermark)
		return adapl_bad_state(DAT_INVALID_STATE_SRQ_IN_USE);
	err = ia->ops->resize_srq ? ia->ops->resize_srq(shared->srq, depth) : 0;
	if (!err)
		shared->attr.max_recv_dtos = depth;
	return adapl_from_errno(err, DAT_RESOURCE_SRQ);
}

DAT_RETURN adapl_srq_resize(DAT_SRQ_HANDLE handle, DAT_COUNT depth)
{
	struct adapl_shared_rq *shared = adapl_ia_enter_nocancel(handle, ADAPL_SRQ);
	DAT_RETURN ret;

	if (!shared)
		return adapl_bad_handle(DAT_INVALID_HANDLE_SRQ);
	adapl_worker_lock(shared->obj.worker);
	ret = resize(shared->obj.ia, shared, depth);
	adapl_worker_unlock(shared->obj.worker);
	return adapl_ia_leave_nocancel(shared->obj.ia, ret);
}

DAT_RETURN adapl_srq_set_lw(DAT_SRQ_HANDLE handle, DAT_COUNT watermark)
{
	struct adapl_worker *worker = adapl_worker_enter(handle, ADAPL_SRQ);
	struct adapl_shared_rq *shared = handle;

	if (!worker)
		return adapl_bad_handle(DAT_INVALID_HANDLE_SRQ);
	if (watermark < 0 || watermark > shared->attr.max_recv_dtos)
		return adapl_worker_leave(worker, adapl_bad_arg(2));
	shared->attr.low_watermark = watermark;
	set_armed(shared, watermark);
	check_low_watermark(shared);
	return adapl_worker_leave(worker, DAT_SUCCESS);
}
