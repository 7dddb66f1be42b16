/* SPDX-License-Identifier: BSD-2-Clause */
/* Creating, freeing and configuring EVDs. */
#include "dapl/event/calls.h"
#include "dapl/event/evd.h"

DAT_RETURN adapl_evd_new(struct adapl_ia *ia, DAT_COUNT qlen, DAT_EVD_FLAGS flags,
			 struct adapl_evd **out)
{
	struct adapl_evd *evd;

	if (qlen <= 0)
		return adapl_bad_arg(2);
	if (qlen > ADAPL_MAX_EVD_QLEN || ia->count[ADAPL_EVD] >= ADAPL_MAX_EVDS)
		return adapl_no_resource(DAT_RESOURCE_TEVD);
	evd = adapl_object_alloc(ADAPL_EVD, sizeof(*evd));
	if (!evd)
		return adapl_no_resource(DAT_RESOURCE_MEMORY);
	adapl_wq_init(&evd->events);
	evd->unindexed = &evd->events.head;
	adapl_list_init(&evd->cno_node);
	adapl_list_init(&evd->fired_node);
	evd->qlen = qlen;
	evd->flags = flags;
	evd->refs = 1;
	adapl_object_add(ia, &evd->obj, ADAPL_EVD);
	ia->counters[DCNT_IA_EVD_CREATE]++;
	*out = evd;
	return DAT_SUCCESS;
}

static void release_waiter(struct adapl_evd *evd, DAT_RETURN result)
{
	if (evd->waiter)
		adapl_waiter_release(evd->waiter, result);
	evd->waiter = NULL;
}

/* Unless forced, fails if anything but deferred events refers to the EVD. */
static bool remove_if_unused(struct adapl_evd *evd, bool force)
{
	struct adapl_worker *worker = evd->obj.worker;

	adapl_worker_lock(worker);
	/*
	 * A user keeps its reference while it defers an event, and delivering one takes the lock.
	 */
	if (!force && evd->refs > 1 + evd->in_transit) {
		adapl_worker_unlock(worker);
		return false;
	}
	release_waiter(evd, adapl_error(DAT_ABORT, DAT_NO_SUBTYPE));
	adapl_cno_detach(evd);
	/* No endpoint feeds it any longer, so none of these is a completion. */
	while (evd->events.head)
		adapl_work_free(adapl_wq_pop(&evd->events));
	evd->obj.ia->counters[DCNT_IA_EVD_FREE]++;
	adapl_object_remove(&evd->obj);
	adapl_worker_unlock(worker);
	adapl_evd_put(evd);
	return true;
}

void adapl_evd_destroy(struct adapl_object *obj)
{
	remove_if_unused((struct adapl_evd *)obj, true);
}

void adapl_evd_move(struct adapl_evd *evd, struct adapl_worker *root)
{
	struct adapl_worker *base = adapl_base_worker(root->ia);

	if (evd->obj.worker != base)
		return;
	adapl_worker_lock(root);
	adapl_worker_lock(base);
	if (evd->cno)
		adapl_cno_move(evd->cno, root);
	else
		adapl_move_with_waiters(&evd->obj, root);
	adapl_worker_unlock(base);
	adapl_worker_unlock(root);
}

struct adapl_evd *adapl_evd_get_any(DAT_EVD_HANDLE handle, DAT_EVD_FLAGS stream)
{
	struct adapl_evd *evd = handle;
	unsigned int refs;

	if (!adapl_is_pointer(handle) || evd->obj.provider->evd_wait_func != adapl_evd_wait ||
	    evd->obj.kind != ADAPL_EVD || !(evd->flags & stream))
		return NULL;
	refs = evd->refs;
	while (refs && !atomic_compare_exchange_weak(&evd->refs, &refs, refs + 1))
		;
	return refs ? evd : NULL;
}

struct adapl_evd *adapl_evd_get(struct adapl_ia *ia, DAT_EVD_HANDLE handle, DAT_EVD_FLAGS stream)
{
	return adapl_evd_get_any(adapl_lookup(ia, handle, ADAPL_EVD), stream);
}

void adapl_evd_put(struct adapl_evd *evd)
{
	if (evd && atomic_fetch_sub(&evd->refs, 1) == 1)
		adapl_object_recycle(&evd->obj, ADAPL_EVD);
}

DAT_RETURN adapl_evd_create(DAT_IA_HANDLE handle, DAT_COUNT qlen, DAT_CNO_HANDLE cno_handle,
			    DAT_EVD_FLAGS flags, DAT_EVD_HANDLE *out)
{
	const unsigned int streams =
		DAT_EVD_DEFAULT_FLAG | DAT_EVD_SOFTWARE_FLAG | DAT_EVD_EXTENSION_BASE;
	struct adapl_ia *ia = adapl_ia_enter_nocancel(handle, ADAPL_IA);
	struct adapl_cno *cno;
	struct adapl_evd *evd;
	DAT_RETURN ret;

	if (!ia)
		return adapl_bad_handle(DAT_INVALID_HANDLE_IA);
	cno = adapl_lookup(ia, cno_handle, ADAPL_CNO);
	if (cno_handle && !cno)
		return adapl_ia_leave_nocancel(ia, adapl_bad_handle(DAT_INVALID_HANDLE_CNO));
	if (!flags || flags & ~streams)
		return adapl_ia_leave_nocancel(ia, adapl_bad_arg(4));
	if (!out)
		return adapl_ia_leave_nocancel(ia, adapl_bad_arg(5));
	ret = adapl_evd_new(ia, qlen, flags, &evd);
	if (ret)
		return adapl_ia_leave_nocancel(ia, ret);
	adapl_cno_attach(evd, cno);
	*out = evd;
	return adapl_ia_leave_nocancel(ia, DAT_SUCCESS);
}

DAT_RETURN adapl_evd_free(DAT_EVD_HANDLE handle)
{
	struct adapl_evd *evd = adapl_ia_enter_nocancel(handle, ADAPL_EVD);
	struct adapl_ia *ia;

	if (!evd)
		return adapl_bad_handle(DAT_INVALID_HANDLE_EVD_REQUEST);
	ia = evd->obj.ia;
	if (!remove_if_unused(evd, false))
		return adapl_ia_leave_nocancel(ia, adapl_bad_state(DAT_INVALID_STATE_EVD_IN_USE));
	return adapl_ia_leave_nocancel(ia, DAT_SUCCESS);
}

static DAT_EVD_STATE state_of(const struct adapl_evd *evd)
{
	unsigned int state = evd->disabled ? DAT_EVD_STATE_DISABLED : DAT_EVD_STATE_ENABLED;

	state |= evd->unwaitable ? DAT_EVD_STATE_UNWAITABLE : DAT_EVD_STATE_WAITABLE;
	if (evd->solicited)
		return state | DAT_EVD_STATE_CONFIG_SOLICITED;
	return state |
	       (evd->unsignalled ? DAT_EVD_STATE_CONFIG_NOTIFY : DAT_EVD_STATE_CONFIG_THRESHOLD);
}

DAT_RETURN adapl_evd_query(DAT_EVD_HANDLE handle, DAT_EVD_PARAM_MASK mask, DAT_EVD_PARAM *param)
{
	struct adapl_worker *worker = adapl_worker_enter(handle, ADAPL_EVD);
	struct adapl_evd *evd = handle;

	if (!worker)
		return adapl_bad_handle(DAT_INVALID_HANDLE_EVD_REQUEST);
	(void)mask;
	if (!param)
		return adapl_worker_leave(worker, adapl_bad_arg(3));
	*param = (DAT_EVD_PARAM){
		.ia_handle = adapl_ia_handle(evd->obj.ia),
		.evd_qlen = (DAT_COUNT)evd->qlen,
		.evd_state = state_of(evd),
		.cno_handle = evd->cno,
		.evd_flags = evd->flags,
	};
	return adapl_worker_leave(worker, DAT_SUCCESS);
}

DAT_RETURN adapl_evd_resize(DAT_EVD_HANDLE handle, DAT_COUNT qlen)
{
	struct adapl_worker *worker = adapl_worker_enter(handle, ADAPL_EVD);
	struct adapl_evd *evd = handle;

	if (!worker)
		return adapl_bad_handle(DAT_INVALID_HANDLE_EVD_REQUEST);
	if (qlen <= 0)
		return adapl_worker_leave(worker, adapl_bad_arg(2));
	if (qlen > ADAPL_MAX_EVD_QLEN)
		return adapl_worker_leave(worker, adapl_no_resource(DAT_RESOURCE_TEVD));
	if ((uint32_t)qlen < evd->events.count)
		return adapl_worker_leave(worker, adapl_bad_state(DAT_NO_SUBTYPE));
	if (evd->waiter && (uint32_t)qlen < evd->threshold)
		return adapl_worker_leave(worker, adapl_bad_state(DAT_INVALID_STATE_EVD_WAITER));
	evd->qlen = qlen;
	return adapl_worker_leave(worker, DAT_SUCCESS);
}

DAT_RETURN adapl_evd_modify_cno(DAT_EVD_HANDLE handle, DAT_CNO_HANDLE cno_handle)
{
	struct adapl_evd *evd = adapl_ia_enter_nocancel(handle, ADAPL_EVD);
	struct adapl_cno *cno;

	if (!evd)
		return adapl_bad_handle(DAT_INVALID_HANDLE_EVD_REQUEST);
	cno = adapl_lookup(evd->obj.ia, cno_handle, ADAPL_CNO);
	if (cno_handle && !cno)
		return adapl_ia_leave_nocancel(evd->obj.ia,
					       adapl_bad_handle(DAT_INVALID_HANDLE_CNO));
	adapl_cno_attach(evd, cno);
	return adapl_ia_leave_nocancel(evd->obj.ia, DAT_SUCCESS);
}

static DAT_RETURN set_disabled(DAT_EVD_HANDLE handle, bool disabled)
{
	struct adapl_worker *worker = adapl_worker_enter(handle, ADAPL_EVD);
	struct adapl_evd *evd = handle;

	if (!worker)
		return adapl_bad_handle(DAT_INVALID_HANDLE_EVD_REQUEST);
	evd->disabled = disabled;
	return adapl_worker_leave(worker, DAT_SUCCESS);
}

DAT_RETURN adapl_evd_enable(DAT_EVD_HANDLE handle)
{
	return set_disabled(handle, false);
}

DAT_RETURN adapl_evd_disable(DAT_EVD_HANDLE handle)
{
	return set_disabled(handle, true);
}

static DAT_RETURN set_unwaitable(DAT_EVD_HANDLE handle, bool unwaitable)
{
	struct adapl_worker *worker = adapl_worker_enter(handle, ADAPL_EVD);
	struct adapl_evd *evd = handle;

	if (!worker)
		return adapl_bad_handle(DAT_INVALID_HANDLE_EVD_REQUEST);
	evd->unwaitable = unwaitable;
	if (unwaitable)
		release_waiter(evd, adapl_bad_state(DAT_INVALID_STATE_EVD_UNWAITABLE));
	return adapl_worker_leave(worker, DAT_SUCCESS);
}

DAT_RETURN adapl_evd_set_unwaitable(DAT_EVD_HANDLE handle)
{
	return set_unwaitable(handle, true);
}

DAT_RETURN adapl_evd_clear_unwaitable(DAT_EVD_HANDLE handle)
{
	return set_unwaitable(handle, false);
}
