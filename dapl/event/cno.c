/* SPDX-License-Identifier: BSD-2-Clause */
/* Consumer notification objects: one wait, descriptor or call-back for many EVDs. */
#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "dapl/event/calls.h"
#include "dapl/progress/cancel.h"
#include "dapl/event/evd.h"

static bool release_one(struct adapl_cno *cno, struct adapl_evd *evd)
{
	struct adapl_waiter *waiter;

	if (adapl_list_empty(&cno->waiters))
		return false;
	waiter = adapl_container_of(cno->waiters.next, struct adapl_waiter, cno_node);
	adapl_list_del(&waiter->cno_node);
	waiter->trigger = evd;
	adapl_waiter_release(waiter, DAT_SUCCESS);
	return true;
}

/* Returns the call that was set aside for the agent, if there was one. */
static struct adapl_work *detach_agent(struct adapl_cno *cno)
{
	struct adapl_work *call = cno->agent_call;

	if (call) {
		call->report = ADAPL_REPORT_AGENT;
		call->agent = cno->agent;
		adapl_ia_interest_drop(cno->obj.ia);
	}
	cno->agent_call = NULL;
	cno->agent = (DAT_OS_WAIT_PROXY_AGENT){ NULL, NULL };
	return call;
}

/* Deferred to the adapter's thread, since our caller may hold a lock that the agent takes. */
static void call_agent(struct adapl_cno *cno, struct adapl_evd *evd)
{
	struct adapl_work *call = detach_agent(cno);

	if (!call)
		return;
	call->agent_evd = evd;
	adapl_agent_defer(cno->obj.ia, call);
}

static void drop_agent(struct adapl_cno *cno)
{
	struct adapl_work *call = detach_agent(cno);

	if (call)
		adapl_work_free(call);
}

static DAT_RETURN set_agent(struct adapl_cno *cno, DAT_OS_WAIT_PROXY_AGENT agent)
{
	struct adapl_work *call = agent.proxy_agent_func ? adapl_event_new(0) : NULL;

	if (agent.proxy_agent_func && !call)
		return adapl_no_resource(DAT_RESOURCE_MEMORY);
	drop_agent(cno);
	if (call) {
		cno->agent = agent;
		cno->agent_call = call;
		adapl_ia_interest_add(cno->obj.ia);
	}
	return DAT_SUCCESS;
}

void adapl_cno_fire(struct adapl_cno *cno, struct adapl_evd *evd)
{
	cno->last = evd;
	if (!adapl_list_linked(&evd->fired_node))
		adapl_list_add(&cno->fired, &evd->fired_node);
	call_agent(cno, evd);
	if (release_one(cno, evd))
		return;
	cno->merged |= cno->triggered;
	cno->triggered = true;
	if (cno->fd >= 0)
		adapl_eventfd_raise(cno->fd);
}

static void clear_trigger(struct adapl_cno *cno)
{
	if (cno->triggered && cno->fd >= 0)
		adapl_eventfd_clear(cno->fd);
	cno->triggered = false;
}

void adapl_cno_detach(struct adapl_evd *evd)
{
	struct adapl_cno *cno = evd->cno;

	if (!cno)
		return;
	adapl_list_del(&evd->cno_node);
	adapl_list_del(&evd->fired_node);
	evd->cno = NULL;
	if (cno->last == evd)
		cno->last = NULL;
	if (!adapl_list_empty(&cno->evds))
		return;
	clear_trigger(cno);
	while (release_one(cno, NULL))
		;
}

void adapl_cno_move(struct adapl_cno *cno, struct adapl_worker *root)
{
	adapl_move_with_waiters(&cno->obj, root);
	adapl_list_for_each(node, &cno->evds)
		adapl_move_with_waiters(&adapl_container_of(node, struct adapl_evd, cno_node)->obj,
					root);
}

/* Returns the worker that the two are on afterwards, with its lock. */
static struct adapl_worker *join(struct adapl_evd *evd, struct adapl_cno *cno)
{
	struct adapl_worker *base = adapl_base_worker(evd->obj.ia), *root = evd->obj.worker;

	if (cno && cno->obj.worker != base)
		root = root == base ? cno->obj.worker : adapl_worker_merge(root, cno->obj.worker);
	adapl_worker_lock(root);
	adapl_worker_lock(base);
	adapl_cno_detach(evd);
	if (evd->obj.worker != root)
		adapl_move_with_waiters(&evd->obj, root);
	if (cno && cno->obj.worker != root)
		adapl_cno_move(cno, root);
	adapl_worker_unlock(base);
	return root;
}

void adapl_cno_attach(struct adapl_evd *evd, struct adapl_cno *cno)
{
	struct adapl_worker *root;

	if (evd->cno == cno)
		return;
	root = join(evd, cno);
	evd->cno = cno;
	if (cno)
		adapl_list_add(&cno->evds, &evd->cno_node);
	adapl_worker_unlock(root);
}

void adapl_cno_destroy(struct adapl_object *obj)
{
	struct adapl_cno *cno = (struct adapl_cno *)obj;
	struct adapl_worker *worker = obj->worker;

	adapl_worker_lock(worker);
	while (release_one(cno, NULL))
		;
	call_agent(cno, NULL);
	if (cno->fd >= 0) {
		close(cno->fd);
		adapl_ia_interest_drop(obj->ia);
	}
	adapl_object_free(obj);
	adapl_worker_unlock(worker);
}

static struct adapl_cno *new_cno(struct adapl_ia *ia)
{
	struct adapl_cno *cno = adapl_object_alloc(ADAPL_CNO, sizeof(*cno));

	if (!cno)
		return NULL;
	cno->fd = -1;
	adapl_list_init(&cno->evds);
	adapl_list_init(&cno->fired);
	adapl_list_init(&cno->waiters);
	adapl_object_add(ia, &cno->obj, ADAPL_CNO);
	return cno;
}

DAT_RETURN adapl_cno_create(DAT_IA_HANDLE handle, DAT_OS_WAIT_PROXY_AGENT agent,
			    DAT_CNO_HANDLE *out)
{
	struct adapl_ia *ia = adapl_ia_enter_nocancel(handle, ADAPL_IA);
	struct adapl_cno *cno;
	DAT_RETURN ret;

	if (!ia)
		return adapl_bad_handle(DAT_INVALID_HANDLE_IA);
	if (!out)
		return adapl_ia_leave_nocancel(ia, adapl_bad_arg(3));
	cno = new_cno(ia);
	if (!cno)
		return adapl_ia_leave_nocancel(ia, adapl_no_resource(DAT_RESOURCE_MEMORY));
	ret = set_agent(cno, agent);
	if (ret)
		adapl_cno_destroy(&cno->obj);
	else
		*out = cno;
	return adapl_ia_leave_nocancel(ia, ret);
}

DAT_RETURN adapl_cno_fd_create(DAT_IA_HANDLE handle, DAT_FD *fd, DAT_CNO_HANDLE *out)
{
	struct adapl_ia *ia = adapl_ia_enter_nocancel(handle, ADAPL_IA);
	struct adapl_cno *cno;

	if (!ia)
		return adapl_bad_handle(DAT_INVALID_HANDLE_IA);
	if (!fd || !out)
		return adapl_ia_leave_nocancel(ia, adapl_bad_arg(fd ? 3 : 2));
	cno = new_cno(ia);
	if (!cno)
		return adapl_ia_leave_nocancel(ia, adapl_no_resource(DAT_RESOURCE_MEMORY));
	cno->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (cno->fd < 0) {
		adapl_log(ia, ADAPL_LOG_ERROR, "no descriptor for a CNO: %s", strerror(errno));
		adapl_cno_destroy(&cno->obj);
		return adapl_ia_leave_nocancel(ia, adapl_no_resource(DAT_RESOURCE_DEVICE));
	}
	adapl_ia_interest_add(ia);
	*fd = cno->fd;
	*out = cno;
	return adapl_ia_leave_nocancel(ia, DAT_SUCCESS);
}

DAT_RETURN adapl_cno_free(DAT_CNO_HANDLE handle)
{
	struct adapl_cno *cno = adapl_ia_enter_nocancel(handle, ADAPL_CNO);
	DAT_RETURN ret = adapl_bad_state(DAT_INVALID_STATE_CNO_IN_USE);
	struct adapl_worker *worker;

	if (!cno)
		return adapl_bad_handle(DAT_INVALID_HANDLE_CNO);
	worker = cno->obj.worker;
	adapl_worker_lock(worker);
	if (adapl_list_empty(&cno->evds) && adapl_list_empty(&cno->waiters)) {
		drop_agent(cno);
		adapl_cno_destroy(&cno->obj);
		ret = DAT_SUCCESS;
	}
	adapl_worker_unlock(worker);
	return adapl_ia_leave_nocancel(worker->ia, ret);
}

DAT_RETURN adapl_cno_modify_agent(DAT_CNO_HANDLE handle, DAT_OS_WAIT_PROXY_AGENT agent)
{
	struct adapl_worker *worker = adapl_worker_enter(handle, ADAPL_CNO);
	struct adapl_cno *cno = handle;

	if (!worker)
		return adapl_bad_handle(DAT_INVALID_HANDLE_CNO);
	/* A CNO has one proxy. */
	if (cno->fd >= 0 && agent.proxy_agent_func)
		return adapl_worker_leave(worker, adapl_bad_arg(2));
	return adapl_worker_leave(worker, set_agent(cno, agent));
}

DAT_RETURN adapl_cno_query(DAT_CNO_HANDLE handle, DAT_CNO_PARAM_MASK mask, DAT_CNO_PARAM *param)
{
	struct adapl_worker *worker = adapl_worker_enter(handle, ADAPL_CNO);
	struct adapl_cno *cno = handle;

	if (!worker)
		return adapl_bad_handle(DAT_INVALID_HANDLE_CNO);
	(void)mask;
	if (!param)
		return adapl_worker_leave(worker, adapl_bad_arg(3));
	*param = (DAT_CNO_PARAM){
		.ia_handle = adapl_ia_handle(cno->obj.ia),
		.proxy_type = cno->agent_call ? DAT_PROXY_TYPE_AGENT : DAT_PROXY_TYPE_NONE,
		.proxy.agent = cno->agent,
	};
	if (cno->fd >= 0) {
		param->proxy_type = DAT_PROXY_TYPE_FD;
		param->proxy.fd = cno->fd;
	}
	return adapl_worker_leave(worker, DAT_SUCCESS);
}

DAT_RETURN adapl_cno_trigger(DAT_CNO_HANDLE handle, DAT_EVD_HANDLE *evd)
{
	struct adapl_worker *worker = adapl_worker_enter(handle, ADAPL_CNO);
	struct adapl_cno *cno = handle;

	if (!worker)
		return adapl_bad_handle(DAT_INVALID_HANDLE_CNO);
	if (!evd)
		return adapl_worker_leave(worker, adapl_bad_arg(2));
	/* This is how a consumer that polls the descriptor takes the trigger. */
	if (cno->fd >= 0)
		clear_trigger(cno);
	else
		adapl_poll_once(worker);
	*evd = cno->last;
	return adapl_worker_leave(worker, DAT_SUCCESS);
}

/*
 * Some programs wait once for each event. Completions come much closer together here than from
 * hardware, so coalesced triggers are repeated for as long as the consumer takes events.
 */
static struct adapl_evd *find_unread_evd(struct adapl_cno *cno)
{
	if (!cno->merged || !cno->served)
		return NULL;
	adapl_list_for_each(node, &cno->fired) {
		struct adapl_evd *evd = adapl_container_of(node, struct adapl_evd, fired_node);

		if (evd->events.head && !evd->disabled && !evd->waiter)
			return evd;
		adapl_list_del(node);
	}
	cno->merged = false;
	return NULL;
}

static void withdraw(struct adapl_waiter *waiter)
{
	struct adapl_evd *evd = waiter->trigger;

	adapl_list_del(&waiter->cno_node);
	if (waiter->result == ADAPL_WAIT_CANCELLED && evd &&
	    adapl_worker_has(adapl_waiter_root(waiter), &evd->obj, ADAPL_EVD) && evd->cno)
		adapl_cno_fire(evd->cno, evd);
}

static DAT_RETURN take_trigger(DAT_CNO_HANDLE handle, DAT_TIMEOUT timeout, DAT_EVD_HANDLE *evd,
			       bool asynchronous)
{
	struct adapl_worker *worker = adapl_worker_enter(handle, ADAPL_CNO);
	struct adapl_waiter waiter = {
		.worker = worker, .object = handle, .wants_completions = true, .withdraw = withdraw
	};
	struct adapl_cno *cno = handle;
	DAT_RETURN ret = DAT_SUCCESS;

	if (!worker)
		return adapl_bad_handle(DAT_INVALID_HANDLE_CNO);
	if (!evd)
		return adapl_worker_leave(worker, adapl_bad_arg(3));
	if (!cno->triggered)
		adapl_poll(worker);
	waiter.trigger = cno->triggered ? cno->last : find_unread_evd(cno);
	cno->served = false;
	if (cno->triggered || waiter.trigger) {
		clear_trigger(cno);
	} else {
		adapl_list_add(&cno->waiters, &waiter.cno_node);
		ret = (asynchronous ? adapl_wait_asynchronous : adapl_wait)(&waiter, timeout);
	}
	*evd = waiter.trigger;
	adapl_worker_release_fairly(adapl_waiter_root(&waiter));
	return DAT_GET_TYPE(ret) == DAT_TIMEOUT_EXPIRED ? DAT_QUEUE_EMPTY : ret;
}

DAT_RETURN adapl_cno_wait(DAT_CNO_HANDLE handle, DAT_TIMEOUT timeout, DAT_EVD_HANDLE *evd)
{
	bool asynchronous = adapl_cancel_defer();
	DAT_RETURN ret = take_trigger(handle, timeout, evd, asynchronous);

	adapl_cancel_undefer(asynchronous);
	return ret;
}
