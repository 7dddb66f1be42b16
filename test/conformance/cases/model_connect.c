/* SPDX-License-Identifier: BSD-2-Clause */
/* The model's steps that listen, connect and disconnect. */
#include "test/conformance/cases/model.h"

enum {
	MAX_PSPS = 3,
	MAX_EPS = 14,
};

static int count_live(const struct world *w, enum object_type object_type)
{
	int count = 0;

	for (struct object *o = w->objects; o < w->end; o++)
		count += is_valid(o, object_type, ANY_ADAPTER);
	return count;
}

static struct object *pick_cr_evd(struct world *w, int adapter)
{
	struct object *evd = pick(w, EVD, adapter);

	needs(w, evd, EVD, adapter);
	rule(w, !(evd->streams & DAT_EVD_CR_FLAG), DAT_INVALID_HANDLE);
	return evd;
}

void create_psp(struct world *w)
{
	struct object psp = { .object_type = PSP,
			      .adapter = (int)below(w, ADAPTERS),
			      .live = true };

	if (count_live(w, PSP) == MAX_PSPS)
		return;
	psp.makes_eps = one_in(w, 4) && w->anchor->provider.ep_creator != DAT_PSP_CREATES_EP_NEVER;
	psp.holds[CONN_EVD] = pick_cr_evd(w, psp.adapter);
	if (check_result(w, dat_psp_create_any(w->side[psp.adapter]->ia, &psp.qual,
					       psp.holds[CONN_EVD]->handle,
					       psp.makes_eps ? DAT_PSP_PROVIDER_FLAG :
							       DAT_PSP_CONSUMER_FLAG,
					       &psp.handle)))
		*add_object(w, PSP, psp.adapter, psp.handle) = psp;
}

void create_rsp(struct world *w)
{
	struct object rsp = { .object_type = RSP,
			      .adapter = (int)below(w, ADAPTERS),
			      .live = true };

	rsp.qual = unused_qual(w->anchor);
	rsp.ep = pick_ep(w, rsp.adapter, DAT_EP_STATE_UNCONNECTED);
	rsp.holds[CONN_EVD] = pick_cr_evd(w, rsp.adapter);
	if (needs(w, rsp.ep, EP, rsp.adapter))
		rule(w, rsp.ep->state != DAT_EP_STATE_UNCONNECTED, DAT_INVALID_STATE);
	if (!check_result(w, dat_rsp_create(w->side[rsp.adapter]->ia, rsp.qual, rsp.ep->handle,
					    rsp.holds[CONN_EVD]->handle, &rsp.handle)))
		return;
	rsp.ep->state = DAT_EP_STATE_RESERVED;
	*add_object(w, RSP, rsp.adapter, rsp.handle) = rsp;
}

static void needs_parts(struct world *w, const struct object *ep)
{
	rule(w, !ep->holds[ITS_PZ], DAT_INVALID_STATE);
	rule(w, !ep->holds[CONN_EVD], DAT_INVALID_HANDLE);
}

static void take_request(struct world *w, struct object *sp, struct object *initiator)
{
	DAT_EVENT event = expect_event(sp->holds[CONN_EVD]->handle, DAT_CONNECTION_REQUEST_EVENT);
	struct object *cr = add_object(w, CR, sp->adapter, ARRIVAL(event).cr_handle);
	DAT_CR_PARAM param;

	EQ(ARRIVAL(event).sp_handle.psp_handle, sp->handle);
	EQ(ARRIVAL(event).conn_qual, sp->qual);
	OK(dat_cr_query(cr->handle, DAT_CR_FIELD_ALL, &param));
	cr->peer = initiator;
	initiator->peer = cr;
	cr->ep = sp->ep;
	sp->ep = NULL;
	if (sp->makes_eps) {
		CHECK(param.local_ep_handle);
		cr->ep = add_object(w, EP, sp->adapter, param.local_ep_handle);
		cr->ep->state = DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING;
	} else if (cr->ep) {
		cr->ep->state = DAT_EP_STATE_PASSIVE_CONNECTION_PENDING;
	}
	EQ(param.local_ep_handle, cr->ep ? cr->ep->handle : NULL);
}

void connect_ep(struct world *w)
{
	struct object *ep = pick_ep(w, ANY_ADAPTER, DAT_EP_STATE_UNCONNECTED);
	struct object *sp = pick_live(w, one_in(w, 4) ? RSP : PSP, ANY_ADAPTER);

	if (!sp->live || count_live(w, CR) > 1 || (sp->makes_eps && count_live(w, EP) >= MAX_EPS))
		return;
	catch_up(w);
	if (needs(w, ep, EP, ANY_ADAPTER)) {
		rule(w, ep->state != DAT_EP_STATE_UNCONNECTED, DAT_INVALID_STATE);
		needs_parts(w, ep);
	}
	if (!check_result(w, start_connect(ep->handle, w->side[sp->adapter], sp->qual)))
		return;
	ep->state = DAT_EP_STATE_ACTIVE_CONNECTION_PENDING;
	if (sp->object_type == RSP && !sp->ep)
		cut(ep, NON_PEER_REJECTED);
	else
		take_request(w, sp, ep);
	catch_up(w);
}

static void establish(struct object *ep, struct object *peer, bool may_send)
{
	ep->state = DAT_EP_STATE_CONNECTED;
	ep->awaits = ESTABLISHED;
	ep->peer = peer;
	ep->may_send = may_send;
}

void accept_request(struct world *w)
{
	struct object *cr = pick(w, CR, ANY_ADAPTER);
	struct object *given = pick_ep(w, cr->adapter, DAT_EP_STATE_UNCONNECTED), *ep = given;

	if (cr->ep && !one_in(w, 16))
		given = w->objects;
	if (needs(w, cr, CR, ANY_ADAPTER) && cr->ep) {
		ep = cr->ep;
		rule(w, given->handle, DAT_INVALID_HANDLE);
	} else if (needs(w, ep, EP, cr->adapter)) {
		rule(w, ep->state != DAT_EP_STATE_UNCONNECTED, DAT_INVALID_STATE);
	}
	needs_parts(w, ep);
	if (!check_result(w, dat_cr_accept(cr->handle, given->handle, 0, NULL)))
		return;
	cr->live = false;
	if (cr->peer) {
		establish(ep, cr->peer, has(w->anchor, DAT_ATTR_PASSIVE_SENDS_FIRST));
		establish(cr->peer, ep, true);
	} else {
		/* The initiator has gone, which the transport may learn only later. */
		cut(ep, ESTABLISHED | ACCEPT_ERROR);
	}
	catch_up(w);
}

void reject_request(struct world *w, struct object *cr)
{
	needs(w, cr, CR, ANY_ADAPTER);
	if (!check_result(w, dat_cr_reject(cr->handle, 0, NULL)))
		return;
	cr->live = false;
	if (cr->ep) {
		cr->ep->live = cr->ep->state != DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING;
		cr->ep->state = DAT_EP_STATE_UNCONNECTED;
	}
	if (cr->peer)
		cut(cr->peer, PEER_REJECTED);
	catch_up(w);
}

void reject_some_request(struct world *w)
{
	reject_request(w, pick(w, CR, ANY_ADAPTER));
}

/* The model could not tell which of an SRQ's buffers the messages in flight had consumed. */
void prepare_to_cut(struct world *w, const struct object *ep)
{
	if (ep->holds[ITS_SRQ] || (ep->peer && ep->peer->holds[ITS_SRQ]))
		catch_up(w);
}

static void cut_queue(struct queue *queue)
{
	for (int i = 0; i < queue->count; i++) {
		enum prediction *expected = &queue->work[i].expected;

		if (*expected == WAITS)
			*expected = IS_FLUSHED;
		else if (*expected == SUCCEEDS)
			*expected = MAY_FAIL;
	}
}

static void cut_end(struct object *ep, unsigned int end_events)
{
	ep->peer = NULL;
	if (ep->object_type != EP)
		return;
	ep->state = DAT_EP_STATE_DISCONNECTED;
	ep->awaits = end_events;
	ep->cut = true;
	cut_queue(&ep->requests);
	cut_queue(&ep->receives);
}

void cut(struct object *ep, unsigned int end_events)
{
	if (ep->peer)
		cut_end(ep->peer, end_events);
	cut_end(ep, end_events);
}

/* A transfer that races with the disconnect may fail first, and break the connection. */
unsigned int disconnect_events(const struct object *ep)
{
	bool busy = ep->requests.count || (ep->peer && ep->peer->requests.count);

	return busy ? DISCONNECTED | BROKEN : DISCONNECTED;
}

void disconnect_ep(struct world *w)
{
	struct object *ep = one_in(w, 2) ? pick(w, EP, ANY_ADAPTER) :
					   pick_ep(w, ANY_ADAPTER, DAT_EP_STATE_CONNECTED);
	bool graceful = one_in(w, 2);
	struct queue requests;

	prepare_to_cut(w, ep);
	if (needs(w, ep, EP, ANY_ADAPTER))
		rule(w, !ep->peer && ep->state != DAT_EP_STATE_DISCONNECTED, DAT_INVALID_STATE);
	if (!check_result(w, dat_ep_disconnect(ep->handle, graceful ? DAT_CLOSE_GRACEFUL_FLAG :
								      DAT_CLOSE_ABRUPT_FLAG)) ||
	    !ep->peer)
		return;
	requests = ep->requests;
	cut(ep, disconnect_events(ep));
	if (graceful)
		ep->requests = requests;
	catch_up(w);
}

void reset_ep(struct world *w)
{
	struct object *ep = pick_ep(w, ANY_ADAPTER, DAT_EP_STATE_DISCONNECTED);
	bool ended = ep->state == DAT_EP_STATE_DISCONNECTED;

	/* A reset may drop completions that are still queued. */
	if (ended)
		catch_up(w);
	if (needs(w, ep, EP, ANY_ADAPTER))
		rule(w, !ended && ep->state != DAT_EP_STATE_UNCONNECTED, DAT_INVALID_STATE);
	if (check_result(w, dat_ep_reset(ep->handle)))
		ep->state = DAT_EP_STATE_UNCONNECTED;
}
