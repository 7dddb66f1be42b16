/* SPDX-License-Identifier: BSD-2-Clause */
/* Creating, freeing and querying endpoints. */
#include "dapl/cm/calls.h"
#include "dapl/cm/cm.h"

DAT_RETURN adapl_ep_new(struct adapl_ia *ia, const struct adapl_ep_setup *setup,
			struct adapl_shared_rq *shared, struct adapl_ep **out)
{
	struct adapl_ep *ep;
	DAT_RETURN ret;

	if (ia->count[ADAPL_EP] >= ia->dev->caps.max_conns)
		return adapl_no_resource(DAT_RESOURCE_TEP);
	ep = adapl_object_alloc(ADAPL_EP, sizeof(*ep));
	if (!ep)
		return adapl_no_resource(DAT_RESOURCE_MEMORY);
	adapl_wq_init(&ep->qp.sq);
	adapl_wq_init(&ep->qp.rq);
	adapl_list_init(&ep->peers);
	adapl_list_init(&ep->indexed);
	ep->shared = shared;
	ep->qp.srq = shared ? shared->srq : NULL;
	ep->comm = (DAT_COMM){ ia->dev->addr.sa.sa_family, SOCK_STREAM, IPPROTO_TCP };
	ep->hard_watermark = DAT_WATERMARK_INFINITE;
	adapl_object_add(ia, &ep->obj, ADAPL_EP);
	adapl_cm_init(&ep->cm, ep);
	adapl_timer_init(&ep->end_timer, adapl_cm_end_now);
	ret = adapl_ep_configure(ia, ep, setup);
	if (ret) {
		adapl_object_free(&ep->obj);
		return ret;
	}
	if (shared)
		shared->users++;
	ia->counters[DCNT_IA_EP_CREATE]++;
	*out = ep;
	return DAT_SUCCESS;
}

static DAT_RETURN create(struct adapl_ia *ia, const struct adapl_ep_setup *setup,
			 struct adapl_shared_rq *shared, DAT_EP_HANDLE *out)
{
	struct adapl_ep *ep;
	DAT_RETURN ret;

	if (!out)
		return adapl_bad_arg(setup->attr_arg + 1);
	ret = adapl_ep_new(ia, setup, shared, &ep);
	if (!ret)
		*out = ep;
	return ret;
}

DAT_RETURN adapl_ep_create(DAT_IA_HANDLE handle, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
			   DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE conn_evd,
			   const DAT_EP_ATTR *attr, DAT_EP_HANDLE *out)
{
	const struct adapl_ep_setup setup = { pz, recv_evd, request_evd, conn_evd, attr, 6 };
	struct adapl_ia *ia = adapl_ia_enter_nocancel(handle, ADAPL_IA);

	if (!ia)
		return adapl_bad_handle(DAT_INVALID_HANDLE_IA);
	return adapl_ia_leave_nocancel(ia, create(ia, &setup, NULL, out));
}

DAT_RETURN adapl_ep_create_with_srq(DAT_IA_HANDLE handle, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
				    DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE conn_evd,
				    DAT_SRQ_HANDLE srq, const DAT_EP_ATTR *attr, DAT_EP_HANDLE *out)
{
	const struct adapl_ep_setup setup = { pz, recv_evd, request_evd, conn_evd, attr, 7 };
	struct adapl_ia *ia = adapl_ia_enter_nocancel(handle, ADAPL_IA);
	struct adapl_shared_rq *shared;

	if (!ia)
		return adapl_bad_handle(DAT_INVALID_HANDLE_IA);
	shared = adapl_lookup(ia, srq, ADAPL_SRQ);
	if (!shared)
		return adapl_ia_leave_nocancel(ia, adapl_bad_handle(DAT_INVALID_HANDLE_SRQ));
	return adapl_ia_leave_nocancel(ia, create(ia, &setup, shared, out));
}

void adapl_ep_destroy(struct adapl_object *obj)
{
	struct adapl_ep *ep = (struct adapl_ep *)obj;
	struct adapl_worker *worker = obj->worker;
	struct adapl_evd *conn_evd = ep->conn_evd;
	struct adapl_ia *ia = obj->ia;

	adapl_worker_lock(worker);
	/* First, so that its last completions wake nobody. */
	adapl_ep_unconfigure(ia, ep);
	adapl_cm_stop(&ep->cm);
	adapl_ep_set_state(ep, DAT_EP_STATE_DISCONNECTED);
	adapl_ep_flush(ep);
	adapl_list_for_each(node, &ep->peers)
		adapl_peer_destroy(&adapl_container_of(node, struct adapl_peer, node)->obj);
	if (ep->shared)
		ep->shared->users--;
	adapl_summary_keep_all(ep);
	ia->counters[DCNT_IA_EP_FREE]++;
	adapl_object_remove(obj);
	adapl_worker_unlock(worker);
	adapl_deferred_flush(ia, conn_evd);
	adapl_cm_clear(&ep->cm);
	adapl_object_recycle(obj, ADAPL_EP);
}

DAT_RETURN adapl_ep_free(DAT_EP_HANDLE handle)
{
	struct adapl_ep *ep = adapl_ia_enter_nocancel(handle, ADAPL_EP);
	DAT_RETURN ret = DAT_SUCCESS;
	struct adapl_ia *ia;

	if (!ep)
		return adapl_bad_handle(DAT_INVALID_HANDLE_EP);
	ia = ep->obj.ia;
	adapl_worker_lock(ep->obj.worker);
	if (ep->state == DAT_EP_STATE_RESERVED ||
	    ep->state == DAT_EP_STATE_PASSIVE_CONNECTION_PENDING ||
	    ep->state == DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING)
		ret = adapl_ep_refuse(ep);
	adapl_worker_unlock(ep->obj.worker);
	if (!ret)
		adapl_ep_destroy(&ep->obj);
	return adapl_ia_leave_nocancel(ia, ret);
}

DAT_RETURN adapl_ep_query(DAT_EP_HANDLE handle, DAT_EP_PARAM_MASK mask, DAT_EP_PARAM *param)
{
	struct adapl_ep *ep = adapl_ia_enter_nocancel(handle, ADAPL_EP);

	(void)mask;
	if (!ep)
		return adapl_bad_handle(DAT_INVALID_HANDLE_EP);
	if (!param)
		return adapl_ia_leave_nocancel(ep->obj.ia, adapl_bad_arg(3));
	adapl_worker_lock(ep->obj.worker);
	*param = (DAT_EP_PARAM){
		.ia_handle = adapl_ia_handle(ep->obj.ia),
		.ep_state = ep->state,
		.comm = ep->comm,
		.local_ia_address_ptr = &ep->cm.local.sa,
		.local_port_qual = ep->cm.local_port,
		.remote_ia_address_ptr = &ep->cm.remote.sa,
		.remote_port_qual = ep->cm.remote_port,
		.pz_handle = ep->pz,
		.recv_evd_handle = ep->recv_evd,
		.request_evd_handle = ep->request_evd,
		.connect_evd_handle = ep->conn_evd,
		.srq_handle = ep->shared,
		.ep_attr = ep->attr,
	};
	adapl_worker_unlock(ep->obj.worker);
	return adapl_ia_leave_nocancel(ep->obj.ia, DAT_SUCCESS);
}

DAT_RETURN adapl_ep_get_status(DAT_EP_HANDLE handle, DAT_EP_STATE *state, DAT_BOOLEAN *recv_idle,
			       DAT_BOOLEAN *request_idle)
{
	struct adapl_worker *worker = adapl_worker_enter(handle, ADAPL_EP);
	struct adapl_ep *ep = handle;

	if (!worker)
		return adapl_bad_handle(DAT_INVALID_HANDLE_EP);
	/* A program may loop on this call until its requests are done. */
	if (request_idle && ep->sender && ep->qp.sq.head && worker->ia->ops->signal)
		worker->ia->ops->signal(ep->sender);
	adapl_poll_once(worker);
	if (state)
		*state = ep->state;
	if (recv_idle)
		*recv_idle = ep->qp.rq.head ? DAT_FALSE : DAT_TRUE;
	if (request_idle)
		*request_idle = ep->qp.sq.head ? DAT_FALSE : DAT_TRUE;
	return adapl_worker_leave(worker, DAT_SUCCESS);
}
