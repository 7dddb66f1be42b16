/* SPDX-License-Identifier: BSD-2-Clause */
/* Unreliable datagrams: the peers that an endpoint has resolved, and sending to them. */
#include "dapl/cm/cm.h"
#include "dapl/dto/post.h"

struct adapl_peer *adapl_peer_new(struct adapl_ep *ep)
{
	struct adapl_peer *peer = adapl_object_alloc(ADAPL_PEER, sizeof(*peer));

	if (!peer)
		return NULL;
	adapl_object_add(ep->obj.ia, &peer->obj, ADAPL_PEER);
	adapl_object_move(&peer->obj, ep->obj.worker);
	adapl_list_add(&ep->peers, &peer->node);
	adapl_cm_init(&peer->cm, ep);
	ep->obj.ia->counters[DCNT_IA_CM_AH_REQ_TX]++;
	if (!adapl_cm_reserve(&peer->cm))
		return peer;
	adapl_peer_destroy(&peer->obj);
	return NULL;
}

void adapl_peer_destroy(struct adapl_object *obj)
{
	struct adapl_peer *peer = (struct adapl_peer *)obj;

	adapl_cm_stop(&peer->cm);
	adapl_cm_clear(&peer->cm);
	if (peer->ah)
		obj->ia->ops->free_ah(peer->ah);
	adapl_list_del(&peer->node);
	adapl_object_free(obj);
}

void adapl_peer_report(struct adapl_cm *cm, struct adapl_ah *ah, DAT_EVENT_NUMBER number)
{
	struct adapl_peer *peer = adapl_peer_of(cm);
	DAT_IB_EXTENSION_EVENT_DATA data = { .status = DAT_IB_OP_ERR, .context.as_ptr = peer };
	DAT_IB_EVENT_NUMBER event = DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED;
	struct adapl_ia *ia = peer->obj.ia;
	struct adapl_work *work;

	peer->ah = ah;
	peer->ah_freed = !ah;
	memcpy(&data.remote_ah.ia_addr, &cm->remote, sizeof(data.remote_ah.ia_addr));
	if (ah) {
		data.type = cm->passive ? DAT_IB_UD_PASSIVE_REMOTE_AH : DAT_IB_UD_REMOTE_AH;
		data.status = DAT_OP_SUCCESS;
		data.remote_ah.ah = (struct ibv_ah *)peer;
		data.remote_ah.qpn = ah->qpn;
		adapl_ep_set_state(cm->ep, DAT_EP_STATE_CONNECTED);
		ia->counters[DCNT_IA_CM_AH_RESOLVED]++;
	} else if (number == DAT_CONNECTION_EVENT_PEER_REJECTED) {
		event = DAT_IB_UD_CONNECTION_REJECT_EVENT;
		data.type = DAT_IB_UD_CONNECT_REJECT;
	} else {
		event = DAT_IB_UD_CONNECTION_ERROR_EVENT;
		data.type = DAT_IB_UD_CONNECT_ERROR;
	}
	work = adapl_cm_event(cm, (DAT_EVENT_NUMBER)event);
	memcpy(work->event.event_extension_data, &data, sizeof(data));
	adapl_event_post(cm->ep->obj.worker, cm->ep->conn_evd, work);
}

/* A peer with sends outstanding is destroyed with its endpoint instead. */
static void destroy_if_unused(struct adapl_peer *peer)
{
	if (peer->ah_freed && peer->cm_freed && !peer->sends)
		adapl_peer_destroy(&peer->obj);
}

static struct adapl_peer *find_peer(const struct adapl_ep *ep, DAT_HANDLE handle)
{
	struct adapl_peer *peer = handle;

	return adapl_is_pointer(handle) &&
			       adapl_worker_has(ep->obj.worker, &peer->obj, ADAPL_PEER) &&
			       peer->cm.ep == ep && peer->cm.phase == ADAPL_CM_IDLE ?
		       peer :
		       NULL;
}

DAT_RETURN adapl_post_datagram(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *iov,
			       const DAT_IB_ADDR_HANDLE *address, DAT_DTO_COOKIE cookie,
			       DAT_COMPLETION_FLAGS flags)
{
	struct adapl_worker *worker = adapl_worker_enter(handle, ADAPL_EP);
	const struct adapl_post post = {
		.ep = handle,
		.op = ADAPL_OP_SEND_DATAGRAM,
		.report = ADAPL_REPORT_SEND_DATAGRAM,
		.count = count,
		.iov = iov,
		.cookie = cookie,
		.flags = flags,
		.flags_arg = 6,
	};
	struct adapl_peer *peer;
	struct adapl_work *work;
	DAT_RETURN ret;

	if (!worker)
		return adapl_refuse_handle(handle, post.op, DAT_INVALID_HANDLE_EP);
	ret = adapl_request_prepare(worker, &post, &work);
	if (ret)
		return adapl_worker_leave(worker, ret);
	peer = address ? find_peer(post.ep, address->ah) : NULL;
	if (!peer || peer->ah_freed)
		ret = adapl_as_error(adapl_refuse_post(
			worker->ia, post.op, adapl_bad_arg(4),
			"the address handle is freed, or is not of endpoint %p", handle));
	else if (work->length > worker->ia->dev->caps.mtu)
		ret = adapl_refuse_post(worker->ia, post.op,
					adapl_error(DAT_LENGTH_ERROR, DAT_NO_SUBTYPE),
					"it has %u bytes, and the MTU is %u", work->length,
					worker->ia->dev->caps.mtu);
	if (ret) {
		adapl_work_put(worker, work);
		return adapl_worker_leave(worker, ret);
	}
	work->sends = &peer->sends;
	work->wr.ah = peer->ah;
	peer->sends++;
	post.ep->counters[DCNT_EP_POST_SEND_UD]++;
	post.ep->counters[DCNT_EP_POST_SEND_UD_DATA] += work->length;
	adapl_request_submit(worker, work);
	return adapl_worker_leave(worker, DAT_SUCCESS);
}

static DAT_RETURN mark_freed(struct adapl_peer *peer, bool ah)
{
	bool *freed = ah ? &peer->ah_freed : &peer->cm_freed;

	if (*freed)
		return adapl_bad_arg(2);
	*freed = true;
	destroy_if_unused(peer);
	return DAT_SUCCESS;
}

static DAT_RETURN free_half(DAT_EP_HANDLE handle, DAT_HANDLE peer_handle, bool ah)
{
	struct adapl_ep *ep = adapl_ia_enter_nocancel(handle, ADAPL_EP);
	struct adapl_peer *peer;
	DAT_RETURN ret;

	if (!ep)
		return adapl_bad_handle(DAT_INVALID_HANDLE_EP);
	adapl_worker_lock(ep->obj.worker);
	peer = find_peer(ep, peer_handle);
	ret = peer ? mark_freed(peer, ah) : adapl_bad_arg(2);
	adapl_worker_unlock(ep->obj.worker);
	return adapl_ia_leave_nocancel(ep->obj.ia, ret);
}

DAT_RETURN adapl_peer_free_cm(DAT_EP_HANDLE handle, DAT_CONTEXT token)
{
	return free_half(handle, token.as_ptr, false);
}

DAT_RETURN adapl_peer_free_ah(DAT_EP_HANDLE handle, const DAT_IB_ADDR_HANDLE *address)
{
	return free_half(handle, address ? address->ah : NULL, true);
}
