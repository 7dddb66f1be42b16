/* SPDX-License-Identifier: BSD-2-Clause */
/* Local memory regions. */
#include <inttypes.h>

#include "dapl/util/access.h"
#include "dapl/memory/calls.h"
#include "dapl/memory/memory.h"

static const unsigned int remote_privileges = DAT_MEM_PRIV_REMOTE_READ_FLAG |
					      DAT_MEM_PRIV_REMOTE_WRITE_FLAG |
					      DAT_IB_MEM_PRIV_REMOTE_ATOMIC;

static const unsigned int write_privileges = DAT_MEM_PRIV_LOCAL_WRITE_FLAG |
					     DAT_MEM_PRIV_REMOTE_WRITE_FLAG |
					     DAT_IB_MEM_PRIV_REMOTE_ATOMIC;

/* Works out the range from the description. */
static DAT_RETURN locate(struct adapl_ia *ia, struct adapl_lmr *lmr)
{
	const DAT_SHARED_MEMORY *shared = &lmr->description.for_shared_memory;
	const struct adapl_lmr *original;

	switch (lmr->type) {
	case DAT_MEM_TYPE_VIRTUAL:
		lmr->addr = (uintptr_t)lmr->description.for_va;
		break;
	case DAT_MEM_TYPE_LMR:
		original = adapl_lookup(ia, lmr->description.for_lmr_handle, ADAPL_LMR);
		if (!original)
			return adapl_bad_handle(DAT_INVALID_HANDLE_LMR);
		lmr->addr = original->addr;
		lmr->length = original->length;
		break;
	case DAT_MEM_TYPE_SHARED_VIRTUAL:
		if (!shared->shared_memory_id)
			return adapl_bad_arg(3);
		memcpy(lmr->cookie, shared->shared_memory_id, sizeof(lmr->cookie));
		lmr->description.for_shared_memory.shared_memory_id = &lmr->cookie;
		lmr->addr = (uintptr_t)shared->virtual_address;
		break;
	default:
		return adapl_unsupported();
	}
	if (!lmr->length || lmr->length - 1 > UINTPTR_MAX - lmr->addr)
		return adapl_error(DAT_LENGTH_ERROR, DAT_NO_SUBTYPE);
	return lmr->addr ? DAT_SUCCESS : adapl_bad_arg(3);
}

/* Drops the adapter's lock meanwhile. Returns false, unlocked, if the adapter was closed. */
static bool check_access(struct adapl_ia *ia, const struct adapl_lmr *lmr, DAT_RETURN *ret)
{
	const struct adapl_access access = {
		.first = lmr->addr,
		.last = lmr->addr + lmr->length - 1,
		.writes = lmr->privileges & write_privileges,
		.within_file = adapl_mem_contains(ia, lmr->addr, lmr->length),
	};
	int cancel_state = ia->cancel_state;

	/*
	 * A device that pins checks the range itself, and can reach memory that we cannot, such as
	 * a GPU's.
	 */
	if (ia->dev->caps.pins && ia->dev->caps.offload)
		return true;
	adapl_ia_unlock(ia);
	*ret = adapl_from_errno(adapl_access_check(&access), DAT_RESOURCE_MEMORY_REGION);
	if (!adapl_ia_enter_nocancel(ia, ADAPL_IA)) {
		adapl_cancel_restore(cancel_state);
		return false;
	}
	ia->cancel_state = cancel_state;
	return true;
}

/*
 * Posts search the table without the adapter's lock. After this, none is still using an LMR that
 * was removed before it, or an earlier table.
 */
static void synchronize_workers(struct adapl_ia *ia)
{
	for (unsigned int i = 0; i < ia->num_workers; i++) {
		struct adapl_worker *worker = ia->workers[i];

		adapl_worker_lock(worker);
		worker->lmrs = ia->lmrs.table;
		adapl_worker_unlock(worker);
	}
}

static void publish(struct adapl_ia *ia, struct adapl_lmr *lmr)
{
	void *old_buckets;

	lmr->key.value = lmr->mr->lkey;
	old_buckets = adapl_keymap_insert(&ia->lmrs, &lmr->key);
	if (!old_buckets)
		return;
	synchronize_workers(ia);
	adapl_free(old_buckets);
}

static DAT_RETURN register_region(struct adapl_ia *ia, struct adapl_lmr *lmr)
{
	int err;

	/* Another thread may have freed the PZ during check_access(). */
	if (!adapl_lookup(ia, lmr->pz, ADAPL_PZ))
		return adapl_bad_handle(DAT_INVALID_HANDLE_PZ);
	if (ia->count[ADAPL_LMR] >= ia->dev->caps.max_mrs)
		return adapl_no_resource(DAT_RESOURCE_MEMORY_REGION);
	err = ia->ops->reg_mr(lmr->pz->pd, (void *)(uintptr_t)lmr->addr, lmr->length,
			      lmr->privileges, &lmr->mr);
	if (err)
		return adapl_from_errno(err, DAT_RESOURCE_MEMORY_REGION);
	publish(ia, lmr);
	lmr->pz->users++;
	adapl_object_add(ia, &lmr->obj, ADAPL_LMR);
	lmr->allocations_before = ia->allocations_made;
	adapl_mem_hold(lmr, 1);
	ia->counters[DCNT_IA_LMR_CREATE]++;
	return DAT_SUCCESS;
}

static void trace(const struct adapl_ia *ia, const struct adapl_lmr *lmr, DAT_RETURN ret)
{
	if (ret)
		adapl_log(ia, ADAPL_LOG_UTIL,
			  "cannot register %" PRIu64 " bytes at %#" PRIx64
			  ": %s; %u of at most %u LMRs exist",
			  (uint64_t)lmr->length, (uint64_t)lmr->addr, adapl_return_name(ret),
			  ia->count[ADAPL_LMR], ia->dev->caps.max_mrs);
	else
		adapl_log(ia, ADAPL_LOG_UTIL,
			  "LMR %p: registered %" PRIu64 " bytes at %#" PRIx64
			  ", privileges %#x, local key %#x, remote key %#x",
			  (const void *)lmr, (uint64_t)lmr->length, (uint64_t)lmr->addr,
			  lmr->privileges, lmr->mr->lkey, lmr->mr->rkey);
}

static DAT_RMR_CONTEXT remote_context(const struct adapl_lmr *lmr)
{
	return lmr->privileges & remote_privileges ? lmr->mr->rkey : 0;
}

DAT_RETURN adapl_lmr_create(DAT_IA_HANDLE handle, DAT_MEM_TYPE type,
			    DAT_REGION_DESCRIPTION description, DAT_VLEN length,
			    DAT_PZ_HANDLE pz_handle, DAT_MEM_PRIV_FLAGS privileges,
			    DAT_VA_TYPE va_type, DAT_LMR_HANDLE *out, DAT_LMR_CONTEXT *lmr_context,
			    DAT_RMR_CONTEXT *rmr_context, DAT_VLEN *registered_length,
			    DAT_VADDR *registered_address)
{
	struct adapl_ia *ia = adapl_ia_enter_nocancel(handle, ADAPL_IA);
	struct adapl_lmr *lmr;
	struct adapl_pz *pz;
	DAT_RETURN ret;

	if (!ia)
		return adapl_bad_handle(DAT_INVALID_HANDLE_IA);
	pz = adapl_lookup(ia, pz_handle, ADAPL_PZ);
	if (!pz)
		return adapl_ia_leave_nocancel(ia, adapl_bad_handle(DAT_INVALID_HANDLE_PZ));
	if (privileges & ~(DAT_MEM_PRIV_ALL_FLAG | remote_privileges))
		return adapl_ia_leave_nocancel(ia, adapl_bad_arg(6));
	if (va_type != DAT_VA_TYPE_VA)
		return adapl_ia_leave_nocancel(ia, va_type == DAT_VA_TYPE_ZB ? adapl_unsupported() :
									       adapl_bad_arg(7));
	if (!out)
		return adapl_ia_leave_nocancel(ia, adapl_bad_arg(8));
	lmr = adapl_object_alloc(ADAPL_LMR, sizeof(*lmr));
	if (!lmr)
		return adapl_ia_leave_nocancel(ia, adapl_no_resource(DAT_RESOURCE_MEMORY));
	lmr->pz = pz;
	lmr->type = type;
	lmr->description = description;
	lmr->length = length;
	lmr->privileges = privileges;
	ret = locate(ia, lmr);
	if (!ret && !check_access(ia, lmr, &ret)) {
		adapl_object_recycle(&lmr->obj, ADAPL_LMR);
		return adapl_bad_handle(DAT_INVALID_HANDLE_IA);
	}
	if (!ret)
		ret = register_region(ia, lmr);
	trace(ia, lmr, ret);
	if (ret) {
		adapl_object_recycle(&lmr->obj, ADAPL_LMR);
		return adapl_ia_leave_nocancel(ia, ret);
	}
	*out = lmr;
	if (lmr_context)
		*lmr_context = lmr->key.value;
	if (rmr_context)
		*rmr_context = remote_context(lmr);
	if (registered_length)
		*registered_length = lmr->length;
	if (registered_address)
		*registered_address = lmr->addr;
	return adapl_ia_leave_nocancel(ia, DAT_SUCCESS);
}

void adapl_lmr_destroy(struct adapl_object *obj)
{
	struct adapl_lmr *lmr = (struct adapl_lmr *)obj;
	struct adapl_ia *ia = obj->ia;

	adapl_log(ia, ADAPL_LOG_UTIL, "LMR %p: freed", (void *)lmr);
	ia->ops->dereg_mr(lmr->pz->pd, lmr->mr);
	adapl_keymap_remove(&ia->lmrs, &lmr->key);
	synchronize_workers(ia);
	adapl_mem_hold(lmr, -1);
	lmr->pz->users--;
	ia->counters[DCNT_IA_LMR_FREE]++;
	adapl_object_free(obj);
}

DAT_RETURN adapl_lmr_free(DAT_LMR_HANDLE handle)
{
	struct adapl_lmr *lmr = adapl_ia_enter_nocancel(handle, ADAPL_LMR);
	struct adapl_ia *ia;

	if (!lmr)
		return adapl_bad_handle(DAT_INVALID_HANDLE_LMR);
	ia = lmr->obj.ia;
	if (lmr->windows)
		return adapl_ia_leave_nocancel(ia, adapl_bad_state(DAT_INVALID_STATE_LMR_IN_USE));
	adapl_lmr_destroy(&lmr->obj);
	return adapl_ia_leave_nocancel(ia, DAT_SUCCESS);
}

DAT_RETURN adapl_lmr_query(DAT_LMR_HANDLE handle, DAT_LMR_PARAM_MASK mask, DAT_LMR_PARAM *param)
{
	struct adapl_lmr *lmr = adapl_ia_enter_nocancel(handle, ADAPL_LMR);

	(void)mask;
	if (!lmr)
		return adapl_bad_handle(DAT_INVALID_HANDLE_LMR);
	if (!param)
		return adapl_ia_leave_nocancel(lmr->obj.ia, adapl_bad_arg(3));
	*param = (DAT_LMR_PARAM){
		.ia_handle = adapl_ia_handle(lmr->obj.ia),
		.mem_type = lmr->type,
		.region_desc = lmr->description,
		.length = lmr->length,
		.pz_handle = lmr->pz,
		.mem_priv = lmr->privileges,
		.va_type = DAT_VA_TYPE_VA,
		.lmr_context = lmr->key.value,
		.rmr_context = remote_context(lmr),
		.registered_size = lmr->length,
		.registered_address = lmr->addr,
	};
	return adapl_ia_leave_nocancel(lmr->obj.ia, DAT_SUCCESS);
}

/* Memory is coherent on every transport, so taking a lock is all the syncing that it needs. */
DAT_RETURN adapl_lmr_sync(DAT_IA_HANDLE handle, const DAT_LMR_TRIPLET *segments, DAT_VLEN count)
{
	struct adapl_worker *base = adapl_worker_enter(handle, ADAPL_IA);

	if (!base)
		return adapl_bad_handle(DAT_INVALID_HANDLE_IA);
	if (count && !segments)
		return adapl_worker_leave(base, adapl_bad_arg(2));
	for (DAT_VLEN i = 0; i < count; i++) {
		const struct adapl_lmr *lmr = adapl_lmr_find(base, segments[i].lmr_context);

		if (!segments[i].segment_length)
			continue;
		if (!lmr || !adapl_covers(lmr->addr, lmr->length, segments[i].virtual_address,
					  segments[i].segment_length))
			return adapl_worker_leave(base, adapl_bad_arg(2));
	}
	return adapl_worker_leave(base, DAT_SUCCESS);
}
