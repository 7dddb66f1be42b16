/* SPDX-License-Identifier: BSD-2-Clause */
/* The model's steps that make, change and free objects. */
#include "test/conformance/cases/model.h"

enum {
	EVD_LENGTH = 256,
	MAX_SOFTWARE_EVENTS = 8,
};

/* An adapter with room for another; with few objects, steps are more likely to interact. */
static bool find_room(struct world *w, enum object_type object_type, int most, int *adapter)
{
	*adapter = (int)below(w, ADAPTERS);
	for (struct object *o = w->objects; o < w->end; o++)
		most -= is_valid(o, object_type, *adapter);
	return most > 0;
}

void create_pz(struct world *w)
{
	DAT_PZ_HANDLE pz;
	int adapter;

	if (find_room(w, PZ, 2, &adapter) &&
	    check_result(w, dat_pz_create(w->side[adapter]->ia, &pz)))
		add_object(w, PZ, adapter, pz);
}

static DAT_MEM_PRIV_FLAGS some_rights(struct world *w)
{
	static const DAT_MEM_PRIV_FLAGS fewer[] = {
		DAT_MEM_PRIV_LOCAL_READ_FLAG,
		DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG,
		DAT_MEM_PRIV_READ_FLAG,
		DAT_MEM_PRIV_WRITE_FLAG,
		DAT_MEM_PRIV_ALL_FLAG,
	};

	return one_in(w, 4) ? fewer[below(w, COUNT(fewer))] : all_rights(w->anchor);
}

void create_lmr(struct world *w)
{
	struct object lmr = { .object_type = LMR, .live = true };
	DAT_REGION_DESCRIPTION region;
	DAT_VADDR address;
	DAT_VLEN size;

	if (!find_room(w, LMR, 6, &lmr.adapter))
		return;
	lmr.holds[ITS_PZ] = pick(w, PZ, lmr.adapter);
	lmr.span.size = 16 + below(w, ARENA / 2);
	lmr.span.at = below(w, ARENA - lmr.span.size);
	lmr.rights = some_rights(w);
	region.for_va = w->arena + lmr.span.at;
	needs(w, lmr.holds[ITS_PZ], PZ, lmr.adapter);
	if (!check_result(w, dat_lmr_create(w->side[lmr.adapter]->ia, DAT_MEM_TYPE_VIRTUAL, region,
					    lmr.span.size, lmr.holds[ITS_PZ]->handle, lmr.rights,
					    DAT_VA_TYPE_VA, &lmr.handle, &lmr.lmr_context,
					    &lmr.rmr_context, &size, &address)))
		return;
	lmr.registered_end = address + size;
	*add_object(w, LMR, lmr.adapter, lmr.handle) = lmr;
}

void create_rmr(struct world *w)
{
	struct object *pz;
	DAT_RMR_HANDLE rmr;
	int adapter;

	if (!w->anchor->attr.max_rmrs || !find_room(w, RMR, 2, &adapter))
		return;
	pz = pick(w, PZ, adapter);
	needs(w, pz, PZ, ANY_ADAPTER);
	if (check_result(w, dat_rmr_create(pz->handle, &rmr)))
		add_object(w, RMR, pz->adapter, rmr)->holds[ITS_PZ] = pz;
}

void create_cno(struct world *w)
{
	DAT_CNO_HANDLE cno;
	int adapter;

	if (find_room(w, CNO, 1, &adapter) &&
	    check_result(w,
			 dat_cno_create(w->side[adapter]->ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno)))
		add_object(w, CNO, adapter, cno);
}

/* An argument that may be NULL, which is what this then returns. */
static struct object *pick_optional(struct world *w, enum object_type object_type, int adapter)
{
	struct object *o = pick(w, object_type, adapter);

	if (!o->handle || one_in(w, 32))
		return NULL;
	needs(w, o, object_type, adapter);
	return o;
}

static DAT_HANDLE handle_of(const struct object *o)
{
	return o ? o->handle : NULL;
}

void create_evd(struct world *w)
{
	static const DAT_EVD_FLAGS fewer[] = {
		DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG,
		DAT_EVD_CONNECTION_FLAG | DAT_EVD_CR_FLAG,
		DAT_EVD_SOFTWARE_FLAG,
	};
	DAT_EVD_FLAGS streams =
		one_in(w, 5) ? fewer[below(w, COUNT(fewer))] : fewer[0] | fewer[1] | fewer[2];
	struct object *cno, *evd;
	DAT_EVD_HANDLE handle;
	int adapter;

	if (!find_room(w, EVD, 4, &adapter))
		return;
	cno = one_in(w, 2) ? pick_optional(w, CNO, adapter) : NULL;
	if (!check_result(w, dat_evd_create(w->side[adapter]->ia, EVD_LENGTH, handle_of(cno),
					    streams, &handle)))
		return;
	evd = add_object(w, EVD, adapter, handle);
	evd->streams = streams;
	evd->holds[ITS_CNO] = cno;
}

void attach_cno(struct world *w)
{
	struct object *evd = pick(w, EVD, ANY_ADAPTER);
	struct object *cno = pick_optional(w, CNO, evd->adapter);

	needs(w, evd, EVD, ANY_ADAPTER);
	if (check_result(w, dat_evd_modify_cno(evd->handle, handle_of(cno))))
		evd->holds[ITS_CNO] = cno;
}

void post_software_event(struct world *w)
{
	struct object *evd = pick(w, EVD, ANY_ADAPTER);

	if (evd->posted - evd->taken == MAX_SOFTWARE_EVENTS)
		catch_up(w);
	if (needs(w, evd, EVD, ANY_ADAPTER))
		rule(w, !(evd->streams & DAT_EVD_SOFTWARE_FLAG), DAT_INVALID_PARAMETER);
	if (check_result(w, post_software(evd->handle, (void *)evd->posted)))
		evd->posted++;
}

void create_srq(struct world *w)
{
	DAT_SRQ_ATTR attr = { .max_recv_dtos = DEPTH, .max_recv_iov = SEGMENTS };
	DAT_SRQ_HANDLE srq;
	struct object *pz;
	int adapter;

	if (!w->anchor->provider.srq_supported || !find_room(w, SRQ, 1, &adapter))
		return;
	pz = pick(w, PZ, adapter);
	needs(w, pz, PZ, adapter);
	if (check_result(w, dat_srq_create(w->side[adapter]->ia, pz->handle, &attr, &srq)))
		add_object(w, SRQ, adapter, srq)->holds[ITS_PZ] = pz;
}

static DAT_EP_ATTR ep_attr(const struct world *w)
{
	DAT_EP_ATTR attr = w->anchor->ep_attr;

	attr.max_recv_dtos = attr.max_request_dtos = DEPTH;
	return attr;
}

static struct object *pick_evd(struct world *w, int adapter, DAT_EVD_FLAGS stream)
{
	struct object *evd = pick_optional(w, EVD, adapter);

	rule(w, evd && !(evd->streams & stream), DAT_INVALID_HANDLE);
	return evd;
}

static void pick_evds(struct world *w, struct object *ep)
{
	ep->holds[RECV_EVD] = pick_evd(w, ep->adapter, DAT_EVD_DTO_FLAG);
	ep->holds[REQUEST_EVD] = pick_evd(w, ep->adapter, DAT_EVD_DTO_FLAG);
	ep->holds[CONN_EVD] = pick_evd(w, ep->adapter, DAT_EVD_CONNECTION_FLAG);
}

/* Keeps an endpoint in its SRQ's PZ, where the provider needs both in one PZ. */
static void follow_srq(const struct world *w, struct object *ep)
{
	const struct object *srq = ep->holds[ITS_SRQ];

	if (srq && is_valid(srq, SRQ, ep->adapter) && ep->holds[ITS_PZ] &&
	    is_valid(ep->holds[ITS_PZ], PZ, ep->adapter) &&
	    !w->anchor->provider.srq_ep_pz_difference_supported)
		ep->holds[ITS_PZ] = srq->holds[ITS_PZ];
}

static DAT_EP_PARAM describe(const struct world *w, const struct object *ep)
{
	return (DAT_EP_PARAM){ .pz_handle = handle_of(ep->holds[ITS_PZ]),
			       .recv_evd_handle = handle_of(ep->holds[RECV_EVD]),
			       .request_evd_handle = handle_of(ep->holds[REQUEST_EVD]),
			       .connect_evd_handle = handle_of(ep->holds[CONN_EVD]),
			       .srq_handle = handle_of(ep->holds[ITS_SRQ]),
			       .ep_attr = ep_attr(w) };
}

void create_ep(struct world *w)
{
	struct object ep = { .object_type = EP, .live = true, .state = DAT_EP_STATE_UNCONNECTED };
	DAT_IA_HANDLE ia;
	DAT_EP_PARAM p;
	DAT_RETURN ret;

	if (!find_room(w, EP, 5, &ep.adapter) || !pick_live(w, PZ, ep.adapter)->live ||
	    !pick_live(w, EVD, ep.adapter)->live)
		return;
	ia = w->side[ep.adapter]->ia;
	ep.holds[ITS_PZ] = pick_optional(w, PZ, ep.adapter);
	ep.holds[ITS_SRQ] = one_in(w, 4) ? pick_optional(w, SRQ, ep.adapter) : NULL;
	follow_srq(w, &ep);
	pick_evds(w, &ep);
	p = describe(w, &ep);
	if (p.srq_handle)
		ret = dat_ep_create_with_srq(ia, p.pz_handle, p.recv_evd_handle,
					     p.request_evd_handle, p.connect_evd_handle,
					     p.srq_handle, &p.ep_attr, &ep.handle);
	else
		ret = dat_ep_create(ia, p.pz_handle, p.recv_evd_handle, p.request_evd_handle,
				    p.connect_evd_handle, &p.ep_attr, &ep.handle);
	if (check_result(w, ret))
		*add_object(w, EP, ep.adapter, ep.handle) = ep;
}

void modify_ep(struct world *w)
{
	DAT_EP_PARAM_MASK mask = DAT_EP_FIELD_RECV_EVD_HANDLE | DAT_EP_FIELD_REQUEST_EVD_HANDLE |
				 DAT_EP_FIELD_CONNECT_EVD_HANDLE |
				 DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS |
				 DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_DTOS;
	struct object *ep = pick_ep(w, ANY_ADAPTER, DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING);
	bool fresh = ep->state == DAT_EP_STATE_UNCONNECTED ||
		     ep->state == DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING;
	bool reserved = ep->state == DAT_EP_STATE_RESERVED ||
			ep->state == DAT_EP_STATE_PASSIVE_CONNECTION_PENDING;
	struct object changed = *ep;
	DAT_EP_PARAM param;

	if (!ep->holds[ITS_PZ] || one_in(w, 4)) {
		mask |= DAT_EP_FIELD_PZ_HANDLE;
		changed.holds[ITS_PZ] = pick_optional(w, PZ, ep->adapter);
	}
	follow_srq(w, &changed);
	pick_evds(w, &changed);
	param = describe(w, &changed);
	if (needs(w, ep, EP, ANY_ADAPTER))
		rule(w, !fresh && (!reserved || mask & DAT_EP_FIELD_PZ_HANDLE), DAT_INVALID_STATE);
	if (check_result(w, dat_ep_modify(ep->handle, mask, &param)))
		*ep = changed;
}

static bool is_held(const struct world *w, const struct object *held)
{
	for (struct object *o = w->objects; o < w->end; o++)
		for (enum role role = 0; o->live && role < ROLES; role++)
			if (o->holds[role] == held)
				return true;
	return held->state == DAT_EP_STATE_RESERVED ||
	       held->state == DAT_EP_STATE_PASSIVE_CONNECTION_PENDING ||
	       held->state == DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING;
}

void free_object(struct world *w, struct object *o, enum object_type object_type)
{
	static DAT_RETURN (*const free_call[])(DAT_HANDLE) = {
		[PZ] = dat_pz_free,   [LMR] = dat_lmr_free, [RMR] = dat_rmr_free,
		[CNO] = dat_cno_free, [EVD] = dat_evd_free, [SRQ] = dat_srq_free,
		[EP] = dat_ep_free,   [PSP] = dat_psp_free, [RSP] = dat_rsp_free,
	};

	if (object_type == LMR || object_type == RMR)
		catch_up(w);
	if (object_type == EP)
		prepare_to_cut(w, o);
	if (needs(w, o, object_type, ANY_ADAPTER))
		rule(w, is_held(w, o), DAT_INVALID_STATE);
	if (!check_result(w, free_call[object_type](o->handle)))
		return;
	o->live = false;
	if (object_type == RSP && o->ep)
		o->ep->state = DAT_EP_STATE_UNCONNECTED;
	if (object_type == EP) {
		cut(o, disconnect_events(o));
		catch_up(w);
	}
}

void free_something(struct world *w)
{
	enum object_type object_type = PZ + below(w, RSP - PZ + 1);

	free_object(w, pick(w, object_type, ANY_ADAPTER), object_type);
}

void close_too_early(struct world *w)
{
	const struct object *o = pick_any(w);

	if (o->live)
		FAILS(dat_ia_close(w->side[o->adapter]->ia, DAT_CLOSE_GRACEFUL_FLAG),
		      DAT_INVALID_STATE);
}
