/* SPDX-License-Identifier: BSD-2-Clause */
/* Connection requests, from their arrival to their answer. */
#include <inttypes.h>
#include <sys/param.h>

#include "dapl/cm/calls.h"
#include "dapl/cm/cm.h"

static void release_ep(struct adapl_ep *ep)
{
	if (ep && ep->state == DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING)
		adapl_ep_destroy(&ep->obj);
	else if (ep)
		adapl_ep_lock_and_set_state(ep, DAT_EP_STATE_UNCONNECTED);
}

/* The endpoint that a request gets from its service point, if that supplies one. */
static DAT_RETURN claim_ep(struct adapl_sp *sp, struct adapl_ep **ep)
{
	DAT_RETURN ret;

	*ep = sp->ep;
	if (sp->ep) {
		sp->spent = true;
		adapl_ep_lock_and_set_state(sp->ep, DAT_EP_STATE_PASSIVE_CONNECTION_PENDING);
	}
	if (sp->flags != DAT_PSP_PROVIDER_FLAG)
		return DAT_SUCCESS;
	ret = adapl_ep_new(sp->obj.ia, &(struct adapl_ep_setup){ 0 }, NULL, ep);
	if (!ret)
		adapl_ep_lock_and_set_state(*ep, DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING);
	return ret;
}

static void describe(DAT_EVENT *event, struct adapl_cr *cr, struct adapl_sp *sp)
{
	const DAT_IB_EXTENSION_EVENT_DATA extension = { .type = DAT_IB_UD_CONNECT_REQUEST };

	event->event_data.cr_arrival_event_data = (DAT_CR_ARRIVAL_EVENT_DATA){
		.sp_handle.psp_handle = sp,
		.local_ia_address_ptr = &cr->local.sa,
		.conn_qual = sp->qual,
		.cr_handle = cr,
	};
	if (cr->datagram) {
		event->event_number = (DAT_EVENT_NUMBER)DAT_IB_UD_CONNECTION_REQUEST_EVENT;
		memcpy(event->event_extension_data, &extension, sizeof(extension));
	}
}

static bool is_full(struct adapl_evd *evd, uint32_t *qlen)
{
	bool full;

	adapl_worker_lock(evd->obj.worker);
	*qlen = evd->qlen;
	full = evd->events.count >= evd->qlen;
	adapl_worker_unlock(evd->obj.worker);
	return full;
}

/* Announces `cr` at `sp`. A failure changes nothing. */
static DAT_RETURN post_request(struct adapl_cr *cr, struct adapl_sp *sp)
{
	struct adapl_ia *ia = sp->obj.ia;
	struct adapl_work *work;
	struct adapl_ep *ep;
	DAT_RETURN ret;
	uint32_t qlen;

	if (sp->spent)
		return adapl_bad_arg(2);
	if (is_full(sp->evd, &qlen)) {
		ia->counters[DCNT_IA_CM_ERR_REQ_FULLQ]++;
		adapl_log(ia, ADAPL_LOG_CM, "qualifier %" PRIu64 ": its EVD is full, at %u events",
			  (uint64_t)sp->qual, qlen);
		return adapl_no_resource(DAT_RESOURCE_TEVD);
	}
	work = adapl_event_new(DAT_CONNECTION_REQUEST_EVENT);
	if (!work)
		return adapl_no_resource(DAT_RESOURCE_MEMORY);
	ret = claim_ep(sp, &ep);
	if (ret) {
		adapl_work_free(work);
		return ret;
	}
	release_ep(cr->ep);
	cr->ep = ep;
	cr->conn->local_port = sp->qual;
	describe(&work->event, cr, sp);
	ia->counters[DCNT_IA_SP_CR]++;
	adapl_worker_lock(sp->evd->obj.worker);
	adapl_event_post(sp->evd->obj.worker, sp->evd, work);
	adapl_worker_unlock(sp->evd->obj.worker);
	return DAT_SUCCESS;
}

bool adapl_conn_request(struct adapl_listener *listener, struct adapl_conn *conn, bool datagram,
			struct adapl_private_data data)
{
	struct adapl_sp *sp = listener->whole ? listener->whole->sp : listener->sp;
	struct adapl_ia *ia = sp->obj.ia;
	struct adapl_cr *cr = adapl_object_alloc(ADAPL_CR, sizeof(struct adapl_cr));

	adapl_log(ia, ADAPL_LOG_CM,
		  "qualifier %" PRIu64 ": a request from %s, with %u bytes of private data",
		  (uint64_t)sp->qual, adapl_addr_text(&conn->remote).text, data.size);
	ia->counters[DCNT_IA_CM_REQ_RX]++;
	conn->cm = NULL;
	if (!cr)
		return false;
	cr->conn = conn;
	cr->local = conn->local;
	cr->remote = conn->remote;
	cr->datagram = datagram;
	cr->data_size = MIN(data.size, sizeof(cr->data));
	if (cr->data_size)
		memcpy(cr->data, data.bytes, cr->data_size);
	adapl_object_add(ia, &cr->obj, ADAPL_CR);
	if (!post_request(cr, sp))
		return true;
	ia->counters[DCNT_IA_CM_ERR_REJ_TX]++;
	adapl_object_free(&cr->obj);
	return false;
}

void adapl_cr_destroy(struct adapl_object *obj)
{
	struct adapl_cr *cr = (struct adapl_cr *)obj;

	obj->ia->ops->disconnect(cr->conn);
	obj->ia->ops->free_conn(cr->conn);
	release_ep(cr->ep);
	adapl_object_free(obj);
}

DAT_RETURN adapl_cr_query(DAT_CR_HANDLE handle, DAT_CR_PARAM_MASK mask, DAT_CR_PARAM *param)
{
	struct adapl_cr *cr = adapl_ia_enter_nocancel(handle, ADAPL_CR);

	(void)mask;
	if (!cr)
		return adapl_bad_handle(DAT_INVALID_HANDLE_CR);
	if (!param)
		return adapl_ia_leave_nocancel(cr->obj.ia, adapl_bad_arg(3));
	*param = (DAT_CR_PARAM){
		.remote_ia_address_ptr = &cr->remote.sa,
		.remote_port_qual = cr->conn->remote_port,
		.private_data_size = (DAT_COUNT)cr->data_size,
		.private_data = cr->data_size ? cr->data : NULL,
		.local_ep_handle = cr->ep,
	};
	return adapl_ia_leave_nocancel(cr->obj.ia, DAT_SUCCESS);
}

static DAT_RETURN begin_accept(const struct adapl_cr *cr, struct adapl_ep *ep, struct adapl_cm **cm)
{
	DAT_RETURN ret = adapl_ep_attempt(ep, cm);

	if (ret)
		return ret;
	if (!cr->datagram) {
		adapl_ep_set_state(ep, DAT_EP_STATE_COMPLETION_PENDING);
		return DAT_SUCCESS;
	}
	/* Its event repeats the initiator's data, which is how programs tell peers apart. */
	(*cm)->data_size = cr->data_size;
	memcpy((*cm)->data, cr->data, cr->data_size);
	if (cr->ep)
		adapl_ep_set_state(ep, DAT_EP_STATE_UNCONNECTED);
	return DAT_SUCCESS;
}

static DAT_RETURN check_ep(const struct adapl_cr *cr, const struct adapl_ep *ep)
{
	if (cr->datagram != (ep->qp.datagram != NULL))
		return adapl_bad_arg(2);
	if (!cr->ep && ep->state != DAT_EP_STATE_UNCONNECTED &&
	    !(cr->datagram && ep->state == DAT_EP_STATE_CONNECTED))
		return adapl_ep_refuse(ep);
	return DAT_SUCCESS;
}

DAT_RETURN adapl_cr_accept(DAT_CR_HANDLE handle, DAT_EP_HANDLE ep_handle, DAT_COUNT size,
			   DAT_PVOID bytes)
{
	struct adapl_cr *cr = adapl_ia_enter_nocancel(handle, ADAPL_CR);
	struct adapl_private_data data;
	struct adapl_cm *cm = NULL;
	struct adapl_ep *ep;
	struct adapl_ia *ia;
	DAT_RETURN ret;

	if (!cr)
		return adapl_bad_handle(DAT_INVALID_HANDLE_CR);
	ia = cr->obj.ia;
	ep = cr->ep ? cr->ep : adapl_lookup(ia, ep_handle, ADAPL_EP);
	if (!ep || (cr->ep && ep_handle))
		return adapl_ia_leave_nocancel(ia, adapl_bad_handle(DAT_INVALID_HANDLE_EP));
	adapl_worker_lock(ep->obj.worker);
	ret = check_ep(cr, ep);
	if (!ret)
		ret = adapl_private_data_check(ia, size, bytes, 3, &data);
	if (!ret)
		ret = begin_accept(cr, ep, &cm);
	adapl_worker_unlock(ep->obj.worker);
	if (ret)
		return adapl_ia_leave_nocancel(ia, ret);
	ia->counters[DCNT_IA_SP_CR_ACCEPTED]++;
	adapl_cm_accept(cm, cr->conn, data);
	adapl_object_free(&cr->obj);
	return adapl_ia_leave_nocancel(ia, DAT_SUCCESS);
}

DAT_RETURN adapl_cr_reject(DAT_CR_HANDLE handle, DAT_COUNT size, DAT_PVOID bytes)
{
	struct adapl_cr *cr = adapl_ia_enter_nocancel(handle, ADAPL_CR);
	struct adapl_private_data data;
	struct adapl_ia *ia;
	DAT_RETURN ret;

	if (!cr)
		return adapl_bad_handle(DAT_INVALID_HANDLE_CR);
	ia = cr->obj.ia;
	ret = adapl_private_data_check(ia, size, bytes, 2, &data);
	if (ret)
		return adapl_ia_leave_nocancel(ia, ret);
	adapl_log(ia, ADAPL_LOG_CM, "qualifier %" PRIu64 ": the program rejects %s",
		  (uint64_t)cr->conn->local_port, adapl_addr_text(&cr->remote).text);
	ia->ops->reject(cr->conn, data);
	ia->counters[DCNT_IA_SP_CR_REJECTED]++;
	ia->counters[DCNT_IA_CM_USER_REJ_TX]++;
	adapl_cr_destroy(&cr->obj);
	return adapl_ia_leave_nocancel(ia, DAT_SUCCESS);
}

DAT_RETURN adapl_cr_handoff(DAT_CR_HANDLE handle, DAT_CONN_QUAL qual)
{
	struct adapl_cr *cr = adapl_ia_enter_nocancel(handle, ADAPL_CR), *moved;
	struct adapl_sp *sp;
	struct adapl_ia *ia;
	DAT_RETURN ret;

	if (!cr)
		return adapl_bad_handle(DAT_INVALID_HANDLE_CR);
	ia = cr->obj.ia;
	sp = adapl_sp_find(ia, qual);
	if (!sp)
		return adapl_ia_leave_nocancel(ia, adapl_bad_arg(2));
	/* A handoff invalidates the handle, so the request arrives under a new one. */
	moved = adapl_object_alloc(ADAPL_CR, sizeof(struct adapl_cr));
	if (!moved)
		return adapl_ia_leave_nocancel(ia, adapl_no_resource(DAT_RESOURCE_MEMORY));
	memcpy(&moved->conn, &cr->conn, sizeof(*cr) - offsetof(struct adapl_cr, conn));
	adapl_object_add(ia, &moved->obj, ADAPL_CR);
	ret = post_request(moved, sp);
	adapl_object_free(ret ? &moved->obj : &cr->obj);
	return adapl_ia_leave_nocancel(ia, ret);
}
