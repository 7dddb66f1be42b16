/* SPDX-License-Identifier: BSD-2-Clause */
/* The endpoint's state machine: connecting, disconnecting and resetting. */
#include "dapl/cm/calls.h"
#include "dapl/cm/cm.h"

void adapl_ep_set_state(struct adapl_ep *ep, DAT_EP_STATE state)
{
	adapl_assert(adapl_worker_is_locked(ep->obj.worker));
	/* Completions have to be collected for a graceful disconnect to end. */
	if (ep->state == DAT_EP_STATE_DISCONNECT_PENDING)
		adapl_interest_drop(ep->qp.pollset->worker);
	if (state == DAT_EP_STATE_DISCONNECT_PENDING)
		adapl_interest_add(ep->qp.pollset->worker);
	ep->state = state;
	ep->sender = state == DAT_EP_STATE_CONNECTED && !ep->qp.datagram ? ep->cm.conn : NULL;
}

void adapl_ep_lock_and_set_state(struct adapl_ep *ep, DAT_EP_STATE state)
{
	adapl_worker_lock(ep->obj.worker);
	adapl_ep_set_state(ep, state);
	adapl_worker_unlock(ep->obj.worker);
}

static void report(struct adapl_ep *ep, DAT_EVENT_NUMBER number)
{
	adapl_event_post(ep->obj.worker, ep->conn_evd, adapl_cm_event(&ep->cm, number));
}

/*
 * Programs count their ESTABLISHED events before they expect any other. So the end of a connection
 * is reported after the set-ups that the adapter's thread can already finish, and after earlier
 * ends.
 */
static void report_end(struct adapl_ep *ep, DAT_EVENT_NUMBER number, bool was_up)
{
	struct adapl_ia *ia = ep->obj.ia;

	if (was_up && (ia->num_pending || ep->conn_evd->in_transit))
		adapl_event_defer(ia, ep->conn_evd, adapl_cm_event(&ep->cm, number));
	else
		report(ep, number);
}

void adapl_ep_established(struct adapl_ep *ep)
{
	adapl_ep_set_state(ep, DAT_EP_STATE_CONNECTED);
	report(ep, DAT_CONNECTION_EVENT_ESTABLISHED);
	if (ep->qp.rq.count > ep->hard_watermark)
		adapl_ep_end_soon(ep, ADAPL_END_BROKEN);
}

static void count_ending(struct adapl_ia *ia, DAT_EVENT_NUMBER number)
{
	if (number == DAT_CONNECTION_EVENT_PEER_REJECTED)
		ia->counters[DCNT_IA_CM_USER_REJ_RX]++;
	else if (number == DAT_CONNECTION_EVENT_NON_PEER_REJECTED)
		ia->counters[DCNT_IA_CM_ERR_REFUSED]++;
	else if (number == DAT_CONNECTION_EVENT_TIMED_OUT)
		ia->counters[DCNT_IA_CM_ERR_TIMEOUT]++;
	else if (number != DAT_CONNECTION_EVENT_DISCONNECTED)
		ia->counters[DCNT_IA_CM_ERR]++;
}

void adapl_ep_ended(struct adapl_ep *ep, DAT_EVENT_NUMBER number, bool was_up)
{
	adapl_ep_set_state(ep, DAT_EP_STATE_DISCONNECTED);
	adapl_ep_flush(ep);
	count_ending(ep->obj.ia, number);
	report_end(ep, number, was_up);
	/*
	 * Hardware raises "last WQE reached" for an endpoint with an SRQ, and programs wait for it.
	 */
	if (ep->shared && was_up)
		adapl_async_post(ep->obj.worker, DAT_ASYNC_ERROR_EP_BROKEN, ep,
				 DAT_EP_TRANSFER_TO_ERROR);
}

DAT_RETURN adapl_ep_check_ready(const struct adapl_ep *ep)
{
	if (!ep->pz)
		return adapl_bad_state(DAT_INVALID_STATE_EP_NOTREADY);
	return ep->conn_evd ? DAT_SUCCESS : adapl_bad_handle(DAT_INVALID_HANDLE_EVD_CONN);
}

DAT_RETURN adapl_ep_attempt(struct adapl_ep *ep, struct adapl_cm **cm)
{
	DAT_RETURN ret = adapl_ep_check_ready(ep);
	struct adapl_peer *peer;

	if (ret)
		return ret;
	adapl_preempt_caller(ep->qp.pollset->worker);
	if (!ep->qp.datagram) {
		*cm = &ep->cm;
		return adapl_cm_reserve(*cm);
	}
	peer = adapl_peer_new(ep);
	if (!peer)
		return adapl_no_resource(DAT_RESOURCE_MEMORY);
	*cm = &peer->cm;
	return DAT_SUCCESS;
}

struct destination {
	union adapl_addr addr;
	DAT_CONN_QUAL qual;
};

/* Checks the endpoint's state, and starts an active connection attempt. */
static DAT_RETURN begin_attempt(struct adapl_ep *ep, struct adapl_cm **cm)
{
	DAT_RETURN ret;

	if (ep->state != DAT_EP_STATE_UNCONNECTED &&
	    !(ep->qp.datagram && ep->state == DAT_EP_STATE_CONNECTED))
		return adapl_ep_refuse(ep);
	ret = adapl_ep_attempt(ep, cm);
	if (!ret && !ep->qp.datagram)
		adapl_ep_set_state(ep, DAT_EP_STATE_ACTIVE_CONNECTION_PENDING);
	return ret;
}

/* The time limit, the size and the data are consecutive arguments, from `position`. */
static DAT_RETURN start(struct adapl_ep *ep, const struct destination *to, DAT_TIMEOUT timeout,
			DAT_COUNT size, const void *bytes, unsigned int position)
{
	struct adapl_worker *worker = ep->obj.worker;
	struct adapl_private_data data;
	struct adapl_cm *cm = NULL;
	DAT_RETURN ret;

	if (!timeout)
		return adapl_bad_arg(position);
	ret = adapl_private_data_check(ep->obj.ia, size, bytes, position + 1, &data);
	if (ret)
		return ret;
	adapl_worker_lock(worker);
	ret = begin_attempt(ep, &cm);
	adapl_worker_unlock(worker);
	if (ret)
		return ret;
	ret = adapl_cm_connect(cm, &to->addr, to->qual, timeout, data);
	adapl_worker_lock(worker);
	if (!ret)
		ep->counters[DCNT_EP_CONNECT]++;
	else if (ep->qp.datagram)
		adapl_peer_destroy(&adapl_peer_of(cm)->obj);
	else
		adapl_ep_set_state(ep, DAT_EP_STATE_UNCONNECTED);
	adapl_worker_unlock(worker);
	return ret;
}

DAT_RETURN adapl_ep_connect(DAT_EP_HANDLE handle, DAT_IA_ADDRESS_PTR addr, DAT_CONN_QUAL qual,
			    DAT_TIMEOUT timeout, DAT_COUNT size, DAT_PVOID bytes, DAT_QOS qos,
			    DAT_CONNECT_FLAGS flags)
{
	struct adapl_ep *ep = adapl_ia_enter_nocancel(handle, ADAPL_EP);
	struct destination to = { .qual = qual };
	DAT_RETURN ret;

	if (!ep)
		return adapl_bad_handle(DAT_INVALID_HANDLE_EP);
	ret = adapl_addr_import(&to.addr, addr);
	if (ret)
		return adapl_ia_leave_nocancel(ep->obj.ia, ret);
	if (flags & ~(DAT_CONNECT_MULTIPATH_REQUESTED_FLAG | DAT_CONNECT_MULTIPATH_REQUIRED_FLAG))
		return adapl_ia_leave_nocancel(ep->obj.ia, adapl_bad_arg(8));
	if (qos != DAT_QOS_BEST_EFFORT || flags & DAT_CONNECT_MULTIPATH_REQUIRED_FLAG)
		return adapl_ia_leave_nocancel(ep->obj.ia, adapl_unsupported());
	adapl_addr_set_port(&to.addr, 0);
	return adapl_ia_leave_nocancel(ep->obj.ia, start(ep, &to, timeout, size, bytes, 4));
}

DAT_RETURN adapl_ep_dup_connect(DAT_EP_HANDLE handle, DAT_EP_HANDLE model_handle,
				DAT_TIMEOUT timeout, DAT_COUNT size, DAT_PVOID bytes, DAT_QOS qos)
{
	struct adapl_ep *ep = adapl_ia_enter_nocancel(handle, ADAPL_EP);
	const struct adapl_ep *model;
	struct destination to;
	DAT_RETURN ret;

	if (!ep)
		return adapl_bad_handle(DAT_INVALID_HANDLE_EP);
	model = adapl_lookup(ep->obj.ia, model_handle, ADAPL_EP);
	if (!model)
		return adapl_ia_leave_nocancel(ep->obj.ia, adapl_bad_handle(DAT_INVALID_HANDLE_EP));
	adapl_worker_lock(model->obj.worker);
	ret = model->sender ? DAT_SUCCESS : adapl_ep_refuse(model);
	adapl_worker_unlock(model->obj.worker);
	if (ret)
		return adapl_ia_leave_nocancel(ep->obj.ia, ret);
	if (qos != DAT_QOS_BEST_EFFORT)
		return adapl_ia_leave_nocancel(ep->obj.ia, adapl_unsupported());
	to = (struct destination){ model->cm.remote, model->cm.remote_port };
	return adapl_ia_leave_nocancel(ep->obj.ia, start(ep, &to, timeout, size, bytes, 3));
}

DAT_RETURN adapl_ep_common_connect(DAT_EP_HANDLE handle, DAT_IA_ADDRESS_PTR addr,
				   DAT_TIMEOUT timeout, DAT_COUNT size, DAT_PVOID bytes)
{
	struct adapl_ep *ep = adapl_ia_enter_nocancel(handle, ADAPL_EP);
	struct destination to;
	DAT_RETURN ret;

	if (!ep)
		return adapl_bad_handle(DAT_INVALID_HANDLE_EP);
	ret = adapl_addr_import(&to.addr, addr);
	if (!ret)
		ret = adapl_comm_check(&ep->comm, &to.addr);
	if (ret)
		return adapl_ia_leave_nocancel(ep->obj.ia, ret);
	to.qual = adapl_addr_port(&to.addr);
	return adapl_ia_leave_nocancel(ep->obj.ia, start(ep, &to, timeout, size, bytes, 3));
}

static void drain(struct adapl_ep *ep)
{
	struct adapl_ia *ia = ep->obj.ia;

	adapl_ep_set_state(ep, DAT_EP_STATE_DISCONNECT_PENDING);
	if (ia->ops->signal)
		ia->ops->signal(ep->cm.conn);
}

static DAT_RETURN disconnect(struct adapl_ep *ep, bool graceful)
{
	if (ep->qp.datagram || ep->state == DAT_EP_STATE_DISCONNECTED)
		return DAT_SUCCESS;
	if (ep->cm.phase == ADAPL_CM_IDLE)
		return adapl_ep_refuse(ep);
	if (ep->state != DAT_EP_STATE_DISCONNECT_PENDING) {
		adapl_cm_trace(&ep->cm, "the program disconnects");
		ep->counters[DCNT_EP_DISCONNECT]++;
		ep->obj.ia->counters[DCNT_IA_CM_DREQ_TX]++;
	}
	if (!graceful || !ep->qp.sq.head)
		adapl_cm_end(&ep->cm, DAT_CONNECTION_EVENT_DISCONNECTED,
			     (struct adapl_private_data){ 0 });
	else if (ep->state == DAT_EP_STATE_CONNECTED)
		drain(ep);
	return DAT_SUCCESS;
}

DAT_RETURN adapl_ep_disconnect(DAT_EP_HANDLE handle, DAT_CLOSE_FLAGS flags)
{
	struct adapl_ep *ep = adapl_ia_enter_nocancel(handle, ADAPL_EP);
	DAT_RETURN ret;

	if (!ep)
		return adapl_bad_handle(DAT_INVALID_HANDLE_EP);
	if (flags != DAT_CLOSE_ABRUPT_FLAG && flags != DAT_CLOSE_GRACEFUL_FLAG)
		return adapl_ia_leave_nocancel(ep->obj.ia, adapl_bad_arg(2));
	adapl_worker_lock(ep->obj.worker);
	ret = disconnect(ep, flags == DAT_CLOSE_GRACEFUL_FLAG);
	adapl_worker_unlock(ep->obj.worker);
	adapl_deferred_flush(ep->obj.ia, ep->conn_evd);
	return adapl_ia_leave_nocancel(ep->obj.ia, ret);
}

DAT_RETURN adapl_ep_reset(DAT_EP_HANDLE handle)
{
	struct adapl_ep *ep = adapl_ia_enter_nocancel(handle, ADAPL_EP);
	DAT_RETURN ret = DAT_SUCCESS;
	bool ended;

	if (!ep)
		return adapl_bad_handle(DAT_INVALID_HANDLE_EP);
	adapl_worker_lock(ep->obj.worker);
	ended = ep->state == DAT_EP_STATE_DISCONNECTED;
	if (ended)
		adapl_ep_set_state(ep, DAT_EP_STATE_UNCONNECTED);
	else if (ep->state != DAT_EP_STATE_UNCONNECTED)
		ret = adapl_ep_refuse(ep);
	adapl_worker_unlock(ep->obj.worker);
	if (ended) {
		/* The event of this end must precede those of the next connection. */
		adapl_deferred_flush(ep->obj.ia, ep->conn_evd);
		adapl_cm_clear(&ep->cm);
		adapl_cm_init(&ep->cm, ep);
	}
	return adapl_ia_leave_nocancel(ep->obj.ia, ret);
}
