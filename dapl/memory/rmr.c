/* SPDX-License-Identifier: BSD-2-Clause */
/* Remote memory regions: memory windows on an LMR, bound through an endpoint's request queue. */
#include "dapl/memory/calls.h"
#include "dapl/memory/memory.h"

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
	rmr = adapl_object_alloc(ADAPL_RMR, sizeof(*rmr));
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
	struct adapl_key *key = adapl_key_find(&ia->rmrs.table, context);

	return key ? adapl_container_of(key, struct adapl_rmr, key) : NULL;
}

static void unbind(struct adapl_rmr *rmr)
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

void adapl_rmr_invalidated(struct adapl_ia *ia, DAT_RMR_CONTEXT context)
{
	pthread_mutex_lock(&ia->rmr_mutex);
	unbind(adapl_rmr_find(ia, context));
	pthread_mutex_unlock(&ia->rmr_mutex);
}

static void forget_bind(struct adapl_work *work)
{
	adapl_list_del(&work->pending.node);
	if (work->pending.key.value)
		adapl_keymap_remove(&work->rmr->obj.ia->binds, &work->pending.key);
}

static void finish_bind(struct adapl_work *work)
{
	struct adapl_rmr *rmr = work->rmr;

	forget_bind(work);
	if (work->status != DAT_DTO_SUCCESS) {
		if (work->lmr)
			work->lmr->windows--;
		return;
	}
	unbind(rmr);
	if (!work->lmr)
		return;
	rmr->lmr = work->lmr;
	rmr->binder = work->ep;
	rmr->key.value = work->wr.rkey;
	rmr->range = work->wr.sge[0];
	rmr->privileges = work->wr.bind.access;
	adapl_keymap_add(&rmr->obj.ia->rmrs, &rmr->key);
}

void adapl_rmr_bind_done(struct adapl_work *work)
{
	struct adapl_ia *ia = work->pending.worker->ia;

	if (!work->wr.bind.mw)
		return;
	pthread_mutex_lock(&ia->rmr_mutex);
	finish_bind(work);
	pthread_mutex_unlock(&ia->rmr_mutex);
}

static void orphan_bind(struct adapl_work *work)
{
	forget_bind(work);
	if (work->lmr)
		work->lmr->windows--;
	work->wr.bind.mw = NULL;
}

/* The worker of its oldest pending bind, or NULL. */
static struct adapl_worker *first_binder(struct adapl_rmr *rmr)
{
	struct adapl_worker *worker = NULL;

	pthread_mutex_lock(&rmr->obj.ia->rmr_mutex);
	if (!adapl_list_empty(&rmr->binds))
		worker = adapl_bind_of(rmr->binds.next)->pending.worker;
	pthread_mutex_unlock(&rmr->obj.ia->rmr_mutex);
	return worker;
}

static void orphan_binds(struct adapl_rmr *rmr, struct adapl_worker *worker)
{
	adapl_worker_lock(worker);
	pthread_mutex_lock(&worker->ia->rmr_mutex);
	adapl_list_for_each(node, &rmr->binds)
		if (adapl_bind_of(node)->pending.worker == worker)
			orphan_bind(adapl_bind_of(node));
	pthread_mutex_unlock(&worker->ia->rmr_mutex);
	adapl_worker_unlock(worker);
}

void adapl_rmr_destroy(struct adapl_object *obj)
{
	struct adapl_rmr *rmr = (struct adapl_rmr *)obj;
	struct adapl_ia *ia = obj->ia;
	struct adapl_worker *worker;

	while ((worker = first_binder(rmr)))
		orphan_binds(rmr, worker);
	ia->ops->free_mw(rmr->mw);
	pthread_mutex_lock(&ia->rmr_mutex);
	unbind(rmr);
	pthread_mutex_unlock(&ia->rmr_mutex);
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
	pthread_mutex_lock(&rmr->obj.ia->rmr_mutex);
	*param = (DAT_RMR_PARAM){
		.ia_handle = adapl_ia_handle(rmr->obj.ia),
		.pz_handle = rmr->pz,
		.lmr_triplet = rmr->range,
		.mem_priv = rmr->privileges,
		.rmr_context = rmr->key.value,
		.rmr_scope = rmr->scope,
		.va_type = DAT_VA_TYPE_VA,
	};
	pthread_mutex_unlock(&rmr->obj.ia->rmr_mutex);
	return adapl_ia_leave_nocancel(rmr->obj.ia, DAT_SUCCESS);
}
