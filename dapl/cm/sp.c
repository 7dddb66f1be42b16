/* SPDX-License-Identifier: BSD-2-Clause */
/* Service points: public, reserved and common. */
#include <inttypes.h>

#include "dapl/cm/calls.h"
#include "dapl/cm/cm.h"

static uint32_t fold(DAT_CONN_QUAL qual)
{
	return (uint32_t)(qual ^ qual >> 32);
}

static DAT_RETURN listen_at(struct adapl_ia *ia, struct adapl_sp *sp, enum adapl_kind kind)
{
	int err = ia->ops->listen(ia->dev, kind == ADAPL_CSP ? &sp->addr : NULL, sp->qual,
				  &sp->listener);

	return adapl_from_errno(err, DAT_RESOURCE_DEVICE);
}

static DAT_RETURN listen_anywhere(struct adapl_ia *ia, struct adapl_sp *sp, enum adapl_kind kind)
{
	uint64_t start = adapl_now();
	struct adapl_ports ports;
	int err = adapl_ports_get(ia, &ports);
	unsigned int count;

	if (err)
		return adapl_from_errno(err, DAT_RESOURCE_DEVICE);
	count = ports.range.high - ports.range.low + 1;
	for (unsigned int i = 0; i < count; i++) {
		uint16_t port = ports.range.low + (start + i) % count;
		DAT_RETURN ret;

		if (adapl_port_is_reserved(&ports, port))
			continue;
		sp->qual = (uint16_t)(port - ia->dev->port_offset);
		if (kind == ADAPL_CSP)
			adapl_addr_set_port(&sp->addr, sp->qual);
		ret = listen_at(ia, sp, kind);
		if (DAT_GET_TYPE(ret) != DAT_CONN_QUAL_IN_USE)
			return ret;
	}
	adapl_log_limited(ia, ADAPL_LOG_ERROR, "no qualifier from %u to %u is free; widen %s",
			  ports.range.low, ports.range.high,
			  ia->ports.low ? "ports=" : "net.ipv4.ip_local_port_range");
	return adapl_error(DAT_CONN_QUAL_UNAVAILABLE, DAT_NO_SUBTYPE);
}

/* Makes a service point with the settings of `model`, at a qualifier of our choice if `any`. */
static DAT_RETURN create(struct adapl_ia *ia, enum adapl_kind kind, const struct adapl_sp *model,
			 bool any, DAT_EVD_HANDLE evd_handle, DAT_HANDLE *out)
{
	struct adapl_evd *evd = adapl_evd_get(ia, evd_handle, DAT_EVD_CR_FLAG);
	struct adapl_sp *sp;
	DAT_RETURN ret;

	if (!evd)
		return adapl_bad_handle(DAT_INVALID_HANDLE_EVD_CR);
	sp = out ? adapl_object_alloc(kind, sizeof(*sp)) : NULL;
	if (!sp) {
		adapl_evd_put(evd);
		return out ? adapl_no_resource(DAT_RESOURCE_MEMORY) : adapl_bad_arg(5);
	}
	sp->qual = model->qual;
	sp->flags = model->flags;
	sp->ep = model->ep;
	sp->comm = model->comm;
	sp->addr = model->addr;
	sp->evd = evd;
	ret = any ? listen_anywhere(ia, sp, kind) : listen_at(ia, sp, kind);
	adapl_log(ia, ADAPL_LOG_CM, "qualifier %" PRIu64 ": %s%s", (uint64_t)sp->qual,
		  ret ? "cannot listen: " : "listening", ret ? adapl_return_name(ret) : "");
	if (ret) {
		adapl_evd_put(evd);
		adapl_object_recycle(&sp->obj, kind);
		return ret;
	}
	sp->listener->sp = sp;
	sp->key.value = fold(sp->qual);
	adapl_keymap_add(&ia->sps, &sp->key);
	adapl_object_add(ia, &sp->obj, kind);
	ia->counters[DCNT_IA_CM_LISTEN]++;
	*out = sp;
	return DAT_SUCCESS;
}

void adapl_sp_destroy(struct adapl_object *obj)
{
	struct adapl_sp *sp = (struct adapl_sp *)obj;

	obj->ia->ops->unlisten(sp->listener);
	adapl_keymap_remove(&obj->ia->sps, &sp->key);
	if (sp->ep && !sp->spent)
		adapl_ep_lock_and_set_state(sp->ep, DAT_EP_STATE_UNCONNECTED);
	adapl_evd_put(sp->evd);
	if (obj->kind != ADAPL_CSP)
		obj->ia->counters[obj->kind == ADAPL_PSP ? DCNT_IA_PSP_FREE : DCNT_IA_RSP_FREE]++;
	adapl_object_free(obj);
}

static DAT_RETURN free_sp(DAT_HANDLE handle, enum adapl_kind kind, DAT_RETURN_SUBTYPE subtype)
{
	struct adapl_sp *sp = adapl_ia_enter_nocancel(handle, kind);
	struct adapl_ia *ia;

	if (!sp)
		return adapl_bad_handle(subtype);
	ia = sp->obj.ia;
	adapl_sp_destroy(&sp->obj);
	return adapl_ia_leave_nocancel(ia, DAT_SUCCESS);
}

/* A CSP may have the same qualifier at another address, and comes last. */
struct adapl_sp *adapl_sp_find(struct adapl_ia *ia, DAT_CONN_QUAL qual)
{
	struct adapl_sp *found = NULL;

	for (struct adapl_key *key = adapl_key_find(&ia->sps.table, fold(qual)); key;
	     key = adapl_key_next(&ia->sps.table, key)) {
		struct adapl_sp *sp = adapl_container_of(key, struct adapl_sp, key);

		if (sp->qual == qual && (!found || found->obj.kind == ADAPL_CSP))
			found = sp;
	}
	return found;
}

static DAT_RETURN create_public(DAT_IA_HANDLE handle, DAT_CONN_QUAL *qual, bool any,
				DAT_EVD_HANDLE evd, DAT_PSP_FLAGS flags, DAT_PSP_HANDLE *out)
{
	struct adapl_ia *ia = adapl_ia_enter_nocancel(handle, ADAPL_IA);
	struct adapl_sp model = { .qual = any ? 0 : *qual, .flags = flags };
	DAT_RETURN ret;

	if (!ia)
		return adapl_bad_handle(DAT_INVALID_HANDLE_IA);
	if (!qual)
		return adapl_ia_leave_nocancel(ia, adapl_bad_arg(2));
	if (flags != DAT_PSP_CONSUMER_FLAG && flags != DAT_PSP_PROVIDER_FLAG)
		return adapl_ia_leave_nocancel(ia, adapl_bad_arg(4));
	ret = create(ia, ADAPL_PSP, &model, any, evd, out);
	if (ret)
		return adapl_ia_leave_nocancel(ia, ret);
	*qual = ((struct adapl_sp *)*out)->qual;
	ia->counters[any ? DCNT_IA_PSP_CREATE_ANY : DCNT_IA_PSP_CREATE]++;
	return adapl_ia_leave_nocancel(ia, DAT_SUCCESS);
}

DAT_RETURN adapl_psp_create(DAT_IA_HANDLE handle, DAT_CONN_QUAL qual, DAT_EVD_HANDLE evd,
			    DAT_PSP_FLAGS flags, DAT_PSP_HANDLE *out)
{
	return create_public(handle, &qual, false, evd, flags, out);
}

DAT_RETURN adapl_psp_create_any(DAT_IA_HANDLE handle, DAT_CONN_QUAL *qual, DAT_EVD_HANDLE evd,
				DAT_PSP_FLAGS flags, DAT_PSP_HANDLE *out)
{
	return create_public(handle, qual, true, evd, flags, out);
}

DAT_RETURN adapl_psp_query(DAT_PSP_HANDLE handle, DAT_PSP_PARAM_MASK mask, DAT_PSP_PARAM *param)
{
	struct adapl_sp *sp = adapl_ia_enter_nocancel(handle, ADAPL_PSP);

	(void)mask;
	if (!sp)
		return adapl_bad_handle(DAT_INVALID_HANDLE_PSP);
	if (!param)
		return adapl_ia_leave_nocancel(sp->obj.ia, adapl_bad_arg(3));
	*param = (DAT_PSP_PARAM){ adapl_ia_handle(sp->obj.ia), sp->qual, sp->evd, sp->flags };
	return adapl_ia_leave_nocancel(sp->obj.ia, DAT_SUCCESS);
}

DAT_RETURN adapl_psp_free(DAT_PSP_HANDLE handle)
{
	return free_sp(handle, ADAPL_PSP, DAT_INVALID_HANDLE_PSP);
}

DAT_RETURN adapl_rsp_create(DAT_IA_HANDLE handle, DAT_CONN_QUAL qual, DAT_EP_HANDLE ep_handle,
			    DAT_EVD_HANDLE evd, DAT_RSP_HANDLE *out)
{
	struct adapl_ia *ia = adapl_ia_enter_nocancel(handle, ADAPL_IA);
	struct adapl_sp model = { .qual = qual };
	DAT_RETURN ret;

	if (!ia)
		return adapl_bad_handle(DAT_INVALID_HANDLE_IA);
	model.ep = adapl_lookup(ia, ep_handle, ADAPL_EP);
	if (!model.ep)
		return adapl_ia_leave_nocancel(ia, adapl_bad_handle(DAT_INVALID_HANDLE_EP));
	adapl_worker_lock(model.ep->obj.worker);
	ret = model.ep->state == DAT_EP_STATE_UNCONNECTED && adapl_list_empty(&model.ep->peers) ?
		      DAT_SUCCESS :
		      adapl_ep_refuse(model.ep);
	adapl_worker_unlock(model.ep->obj.worker);
	if (!ret)
		ret = create(ia, ADAPL_RSP, &model, false, evd, out);
	if (ret)
		return adapl_ia_leave_nocancel(ia, ret);
	adapl_ep_lock_and_set_state(model.ep, DAT_EP_STATE_RESERVED);
	ia->counters[DCNT_IA_RSP_CREATE]++;
	return adapl_ia_leave_nocancel(ia, DAT_SUCCESS);
}

DAT_RETURN adapl_rsp_query(DAT_RSP_HANDLE handle, DAT_RSP_PARAM_MASK mask, DAT_RSP_PARAM *param)
{
	struct adapl_sp *sp = adapl_ia_enter_nocancel(handle, ADAPL_RSP);

	(void)mask;
	if (!sp)
		return adapl_bad_handle(DAT_INVALID_HANDLE_RSP);
	if (!param)
		return adapl_ia_leave_nocancel(sp->obj.ia, adapl_bad_arg(3));
	*param = (DAT_RSP_PARAM){ adapl_ia_handle(sp->obj.ia), sp->qual, sp->evd, sp->ep };
	return adapl_ia_leave_nocancel(sp->obj.ia, DAT_SUCCESS);
}

DAT_RETURN adapl_rsp_free(DAT_RSP_HANDLE handle)
{
	return free_sp(handle, ADAPL_RSP, DAT_INVALID_HANDLE_RSP);
}

DAT_RETURN adapl_comm_check(const DAT_COMM *comm, const union adapl_addr *addr)
{
	if ((comm->domain != AF_INET && comm->domain != AF_INET6) || comm->type != SOCK_STREAM ||
	    (comm->protocol && comm->protocol != IPPROTO_TCP))
		return adapl_error(DAT_COMM_NOT_SUPPORTED, DAT_NO_SUBTYPE);
	if (addr && addr->sa.sa_family != comm->domain)
		return adapl_error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED);
	return DAT_SUCCESS;
}

DAT_RETURN adapl_csp_create(DAT_IA_HANDLE handle, DAT_COMM *comm, DAT_IA_ADDRESS_PTR addr,
			    DAT_EVD_HANDLE evd, DAT_CSP_HANDLE *out)
{
	struct adapl_ia *ia = adapl_ia_enter_nocancel(handle, ADAPL_IA);
	struct adapl_sp model = { 0 };
	DAT_RETURN ret;

	if (!ia)
		return adapl_bad_handle(DAT_INVALID_HANDLE_IA);
	if (!comm || !addr)
		return adapl_ia_leave_nocancel(ia, adapl_bad_arg(comm ? 3 : 2));
	ret = adapl_addr_import(&model.addr, addr);
	if (!ret)
		ret = adapl_comm_check(comm, &model.addr);
	if (ret)
		return adapl_ia_leave_nocancel(ia, ret);
	model.comm = *comm;
	model.qual = adapl_addr_port(&model.addr);
	return adapl_ia_leave_nocancel(ia, create(ia, ADAPL_CSP, &model, !model.qual, evd, out));
}

DAT_RETURN adapl_csp_query(DAT_CSP_HANDLE handle, DAT_CSP_PARAM_MASK mask, DAT_CSP_PARAM *param)
{
	struct adapl_sp *sp = adapl_ia_enter_nocancel(handle, ADAPL_CSP);

	(void)mask;
	if (!sp)
		return adapl_bad_handle(DAT_INVALID_HANDLE_CSP);
	if (!param)
		return adapl_ia_leave_nocancel(sp->obj.ia, adapl_bad_arg(3));
	*param = (DAT_CSP_PARAM){ adapl_ia_handle(sp->obj.ia), &sp->comm, &sp->addr.sa, sp->evd };
	return adapl_ia_leave_nocancel(sp->obj.ia, DAT_SUCCESS);
}

DAT_RETURN adapl_csp_free(DAT_CSP_HANDLE handle)
{
	return free_sp(handle, ADAPL_CSP, DAT_INVALID_HANDLE_CSP);
}
