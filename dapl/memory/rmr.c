/* SPDX-License-Identifier: BSD-2-Clause */
/* Remote memory regions: windows onto an LMR, bound through an endpoint's request queue. */
#include "dapl/object/calls.h"
#include "dapl/dto/post.h"

static DAT_RETURN create(DAT_PZ_HANDLE handle, DAT_RMR_SCOPE scope, DAT_RMR_HANDLE *out)
{
	struct adapl_pz *pz = adapl_ia_enter_nocancel(handle, ADAPL_PZ);
	struct adapl_rmr *rmr;
	struct adapl_ia *ia;
	int err;

	if (!pz)
		return adapl_bad_handle(DAT_INVALID_HANDLE_PZ);
	ia = pz->obj.ia;
	if (!out)
		return adapl_ia_leave_nocancel(ia, adapl_bad_arg(2));
	if (!ia->dev->caps.max_mws || (scope == DAT_RMR_SCOPE_EP && ia->dev->caps.pd_windows_only))
		return adapl_ia_leave_nocancel(ia, adapl_unsupported());
	if (ia->count[ADAPL_RMR] >= ia->dev->caps.max_mws)
		return adapl_ia_leave_nocancel(ia, adapl_no_resource(DAT_RESOURCE_MEMORY_REGION));
	rmr = adapl_object_alloc(ADAPL_RMR);
	if (!rmr)
		return adapl_ia_leave_nocancel(ia, adapl_no_resource(DAT_RESOURCE_MEMORY));
	err = ia->ops->alloc_mw(pz->pd, scope == DAT_RMR_SCOPE_EP, &rmr->mw);
	if (err) {
		adapl_object_recycle(&rmr->obj, ADAPL_RMR);
		return adapl_ia_leave_nocancel(ia,
					       adapl_from_errno(err, DAT_RESOURCE_MEMORY_REGION));
	}
	adapl_list_init(&rmr->binds);
	rmr->pz = pz;
	rmr->scope = scope;
	pz->users++;
	adapl_object_add(ia, &rmr->obj, ADAPL_RMR);
	ia->counters[DCNT_IA_RMR_CREATE]++;
	*out = rmr;
	return adapl_ia_leave_nocancel(ia, DAT_SUCCESS);
}

DAT_RETURN adapl_rmr_create(DAT_PZ_HANDLE handle, DAT_RMR_HANDLE *out)
{
	return create(handle, DAT_RMR_SCOPE_PZ, out);
}

DAT_RETURN adapl_rmr_create_for_ep(DAT_PZ_HANDLE handle, DAT_RMR_HANDLE *out)
{
	return create(handle, DAT_RMR_SCOPE_EP, out);
}

struct adapl_rmr *adapl_rmr_find(const struct adapl_ia *ia, DAT_RMR_CONTEXT context)
{
	struct adapl_key *key = adapl_keymap_find(&ia->rmrs, context);

	return key ? adapl_container_of(key, struct adapl_rmr, key) : NULL;
}

static struct adapl_work *bind_of(struct adapl_list *node)
{
	return adapl_container_of(node, struct adapl_work, pending.node);
}

/* The RMR that has this key, or will have it after a pending bind. */
static const struct adapl_rmr *find_eventual(const struct adapl_ia *ia, DAT_RMR_CONTEXT context)
{
	struct adapl_key *key = adapl_keymap_find(&ia->binds, context);

	return key ? adapl_container_of(key, struct adapl_work, pending.key)->rmr :
		     adapl_rmr_find(ia, context);
}

static const struct adapl_wr *last_bind(const struct adapl_rmr *rmr, const struct adapl_ep *ep)
{
	for (struct adapl_list *node = rmr->binds.prev; node != &rmr->binds; node = node->prev)
		if (bind_of(node)->ep == ep)
			return &bind_of(node)->wr;
	return NULL;
}

DAT_RETURN adapl_rmr_sink(const struct adapl_ep *ep, const DAT_RMR_TRIPLET *local,
			  DAT_LMR_TRIPLET *sink)
{
	const struct adapl_rmr *rmr = find_eventual(ep->obj.ia, local->rmr_context);
	const struct adapl_wr *bind = rmr ? last_bind(rmr, ep) : NULL;
	DAT_MEM_PRIV_FLAGS privileges = DAT_MEM_PRIV_NONE_FLAG;
	DAT_LMR_TRIPLET range = { 0 };

	/* Binds that are still queued come first. */
	if (bind && bind->num_sge && bind->rkey == local->rmr_context) {
		privileges = bind->bind.access;
		range = bind->sge[0];
	} else if (!bind && rmr && rmr->key.value == local->rmr_context &&
		   (rmr->scope != DAT_RMR_SCOPE_EP || rmr->binder == ep)) {
		privileges = rmr->privileges;
		range = rmr->range;
	}
	*sink = (DAT_LMR_TRIPLET){ local->virtual_address, local->segment_length,
				   range.lmr_context };
	if (!local->segment_length)
		return DAT_SUCCESS;
	if (!(privileges & DAT_MEM_PRIV_REMOTE_WRITE_FLAG))
		return adapl_refuse_post(
			ep->obj.ia, ADAPL_OP_READ,
			adapl_error(DAT_PRIVILEGES_VIOLATION, DAT_PRIVILEGES_WRITE),
			"key %#x is of no RMR that this endpoint may write", local->rmr_context);
	if (!adapl_covers(range.virtual_address, range.segment_length, local->virtual_address,
			  local->segment_length))
		return adapl_refuse_post(ep->obj.ia, ADAPL_OP_READ, adapl_bad_arg(2),
					 "it reaches outside its RMR");
	return DAT_SUCCESS;
}

void adapl_rmr_unbind(struct adapl_rmr *rmr)
{
	if (!rmr || !rmr->lmr)
		return;
	adapl_keymap_remove(&rmr->obj.ia->rmrs, &rmr->key);
	rmr->lmr->windows--;
	rmr->lmr = NULL;
	rmr->key.value = 0;
	rmr->range = (DAT_LMR_TRIPLET){ 0 };
	rmr->privileges = DAT_MEM_PRIV_NONE_FLAG;
}

static void forget_bind(struct adapl_work *work)
{
	adapl_list_del(&work->pending.node);
	if (work->pending.key.value)
		adapl_keymap_remove(&work->rmr->obj.ia->binds, &work->pending.key);
}

void adapl_rmr_bind_done(struct adapl_work *work)
{
	struct adapl_rmr *rmr = work->rmr;

	if (!work->wr.bind.mw)
		return;
	forget_bind(work);
	if (work->status != DAT_DTO_SUCCESS) {
		if (work->lmr)
			work->lmr->windows--;
		return;
	}
	adapl_rmr_unbind(rmr);
	if (!work->lmr)
		return;
	rmr->lmr = work->lmr;
	rmr->binder = work->ep;
	rmr->key.value = work->wr.rkey;
	rmr->range = work->wr.sge[0];
	rmr->privileges = work->wr.bind.access;
	adapl_keymap_add(&rmr->obj.ia->rmrs, &rmr->key);
}

static void orphan_bind(struct adapl_work *work)
{
	forget_bind(work);
	if (work->lmr)
		work->lmr->windows--;
	work->wr.bind.mw = NULL;
}

void adapl_rmr_destroy(struct adapl_object *obj)
{
	struct adapl_rmr *rmr = (struct adapl_rmr *)obj;
	struct adapl_ia *ia = obj->ia;

	adapl_list_for_each(node, &rmr->binds)
		orphan_bind(bind_of(node));
	ia->ops->free_mw(rmr->mw);
	adapl_rmr_unbind(rmr);
	rmr->pz->users--;
	ia->counters[DCNT_IA_RMR_FREE]++;
	adapl_object_free(obj);
}

DAT_RETURN adapl_rmr_free(DAT_RMR_HANDLE handle)
{
	struct adapl_rmr *rmr = adapl_ia_enter_nocancel(handle, ADAPL_RMR);
	struct adapl_ia *ia;

	if (!rmr)
		return adapl_bad_handle(DAT_INVALID_HANDLE_RMR);
	ia = rmr->obj.ia;
	adapl_rmr_destroy(&rmr->obj);
	return adapl_ia_leave_nocancel(ia, DAT_SUCCESS);
}

DAT_RETURN adapl_rmr_query(DAT_RMR_HANDLE handle, DAT_RMR_PARAM_MASK mask, DAT_RMR_PARAM *param)
{
	struct adapl_rmr *rmr = adapl_ia_enter_nocancel(handle, ADAPL_RMR);

	(void)mask;
	if (!rmr)
		return adapl_bad_handle(DAT_INVALID_HANDLE_RMR);
	if (!param)
		return adapl_ia_leave_nocancel(rmr->obj.ia, adapl_bad_arg(3));
	*param = (DAT_RMR_PARAM){
		.ia_handle = adapl_ia_handle(rmr->obj.ia),
		.pz_handle = rmr->pz,
		.lmr_triplet = rmr->range,
		.mem_priv = rmr->privileges,
		.rmr_context = rmr->key.value,
		.rmr_scope = rmr->scope,
		.va_type = DAT_VA_TYPE_VA,
	};
	return adapl_ia_leave_nocancel(rmr->obj.ia, DAT_SUCCESS);
}

static DAT_RETURN refuse_bind(const struct adapl_rmr *rmr, DAT_RETURN ret, const char *cause)
{
	return adapl_refuse_post(rmr->obj.ia, ADAPL_OP_BIND, ret, "%s", cause);
}

static DAT_RETURN check_binding(const struct adapl_rmr *rmr, const struct adapl_lmr *lmr,
				const DAT_LMR_TRIPLET *range, DAT_MEM_PRIV_FLAGS privileges)
{
	const unsigned int writes = DAT_MEM_PRIV_REMOTE_WRITE_FLAG | DAT_IB_MEM_PRIV_REMOTE_ATOMIC;
	const uint64_t max_window = rmr->obj.ia->dev->caps.max_window;

	if (!lmr)
		return refuse_bind(rmr, adapl_bad_handle(DAT_INVALID_HANDLE_LMR),
				   "the LMR is freed, or is another adapter's");
	if (lmr->pz != rmr->pz)
		return refuse_bind(rmr, adapl_error(DAT_PROTECTION_VIOLATION, DAT_NO_SUBTYPE),
				   "the LMR is in another PZ than the RMR");
	if (range->lmr_context != lmr->key.value ||
	    !adapl_covers(lmr->addr, lmr->length, range->virtual_address, range->segment_length))
		return refuse_bind(rmr, adapl_bad_arg(3),
				   "the range has another key than the LMR, or reaches outside it");
	if (max_window && range->segment_length > max_window)
		return refuse_bind(rmr, adapl_error(DAT_LENGTH_ERROR, DAT_NO_SUBTYPE),
				   "the range is longer than the device can bind");
	if (privileges & ~(DAT_MEM_PRIV_ALL_FLAG | writes))
		return refuse_bind(rmr, adapl_bad_arg(4), "the privileges have an unknown bit");
	if (privileges & DAT_MEM_PRIV_REMOTE_READ_FLAG &&
	    !(lmr->privileges & DAT_MEM_PRIV_LOCAL_READ_FLAG))
		return refuse_bind(rmr,
				   adapl_error(DAT_PRIVILEGES_VIOLATION, DAT_PRIVILEGES_RDMA_READ),
				   "the LMR may not be read");
	if (privileges & writes && !(lmr->privileges & DAT_MEM_PRIV_LOCAL_WRITE_FLAG))
		return refuse_bind(rmr,
				   adapl_error(DAT_PRIVILEGES_VIOLATION, DAT_PRIVILEGES_RDMA_WRITE),
				   "the LMR may not be written");
	return DAT_SUCCESS;
}

/* `lmr` is NULL for an unbind. */
static DAT_RETURN post_bind(struct adapl_rmr *rmr, struct adapl_lmr *lmr,
			    const DAT_LMR_TRIPLET *range, DAT_MEM_PRIV_FLAGS privileges,
			    struct adapl_post *post, DAT_RMR_CONTEXT *context)
{
	struct adapl_ia *ia = rmr->obj.ia;
	struct adapl_work *work;
	DAT_RETURN ret = adapl_request_prepare(ia, post, &work);

	if (ret)
		return ret;
	if (post->ep->pz != rmr->pz) {
		adapl_work_put(ia, work);
		return refuse_bind(rmr, adapl_error(DAT_PROTECTION_VIOLATION, DAT_NO_SUBTYPE),
				   "the endpoint is in another PZ than the RMR");
	}
	work->rmr = rmr;
	work->lmr = lmr;
	work->wr.rkey = 0;
	work->wr.bind.mw = rmr->mw;
	work->wr.bind.mr = lmr ? lmr->mr : NULL;
	work->wr.bind.access = privileges;
	if (lmr) {
		work->wr.sge[work->wr.num_sge++] = *range;
		lmr->windows++;
	}
	work->pending.key.value = 0;
	adapl_list_add(&rmr->binds, &work->pending.node);
	adapl_request_submit(ia, work);
	/* Even if it has completed and been retired, nothing has reused it yet. */
	if (lmr && work->wr.rkey && rmr->binds.prev == &work->pending.node) {
		work->pending.key.value = work->wr.rkey;
		adapl_keymap_add(&ia->binds, &work->pending.key);
	}
	if (context)
		*context = lmr ? work->wr.rkey : 0;
	return DAT_SUCCESS;
}

DAT_RETURN adapl_rmr_bind(DAT_RMR_HANDLE handle, DAT_LMR_HANDLE lmr_handle,
			  const DAT_LMR_TRIPLET *range, DAT_MEM_PRIV_FLAGS privileges,
			  DAT_VA_TYPE va_type, DAT_EP_HANDLE ep_handle, DAT_RMR_COOKIE cookie,
			  DAT_COMPLETION_FLAGS flags, DAT_RMR_CONTEXT *context)
{
	struct adapl_rmr *rmr = adapl_ia_enter_nocancel(handle, ADAPL_RMR);
	struct adapl_post post = {
		.op = ADAPL_OP_BIND,
		.report = ADAPL_REPORT_BIND,
		.cookie = cookie,
		.flags = flags,
		.flags_arg = 8,
	};
	struct adapl_lmr *lmr = NULL;
	DAT_RETURN ret = DAT_SUCCESS;
	struct adapl_ia *ia;

	if (!rmr)
		return adapl_refuse_handle(handle, post.op, DAT_INVALID_HANDLE_RMR);
	ia = rmr->obj.ia;
	post.ep = adapl_lookup(ia, ep_handle, ADAPL_EP);
	if (!post.ep)
		return adapl_ia_leave_nocancel(
			ia, refuse_bind(rmr, adapl_bad_handle(DAT_INVALID_HANDLE_EP),
					"the endpoint is freed, or is another adapter's"));
	if (!range)
		return adapl_ia_leave_nocancel(ia, adapl_refuse_null(ia, post.op, 3));
	if (va_type != DAT_VA_TYPE_VA)
		return adapl_ia_leave_nocancel(
			ia, refuse_bind(rmr,
					va_type == DAT_VA_TYPE_ZB ? adapl_unsupported() :
								    adapl_bad_arg(5),
					"its va_type is not DAT_VA_TYPE_VA"));
	if (range->segment_length) {
		lmr = adapl_lookup(ia, lmr_handle, ADAPL_LMR);
		ret = check_binding(rmr, lmr, range, privileges);
	}
	return adapl_ia_leave_nocancel(
		ia, ret ? ret : post_bind(rmr, lmr, range, privileges, &post, context));
}
