/* SPDX-License-Identifier: BSD-2-Clause */
/* The model's steps that post work. */
#include "test/conformance/cases/model.h"

/* A request, before it is posted. */
struct plan {
	struct object *ep;
	enum kind kind;
	struct work work;
	const struct object *target; /* an LMR or an RMR */
	struct span there;
	struct work *receive;
	bool will_fail; /* the peer will refuse it */
};

static bool uses_receive(enum kind kind)
{
	return kind == SEND || kind == WRITE_IMMED;
}

static bool fetches(enum kind kind)
{
	return kind == READ || kind >= FETCH_ADD;
}

/* Every order of magnitude is as likely. */
static size_t some_size(struct world *w, size_t most)
{
	size_t magnitude = (size_t)8 << below(w, 16);

	return 1 + below(w, MIN(most, magnitude));
}

static struct span part_of(struct world *w, struct span span, size_t size)
{
	return (struct span){ span.at + below(w, span.size - size + 1), size };
}

static bool overlap(struct span a, struct span b)
{
	return a.size && b.size && a.at < b.at + b.size && b.at < a.at + a.size;
}

/* An LMR that is alive, and mostly one of this PZ. */
static const struct object *pick_lmr(struct world *w, int adapter, const struct object *pz)
{
	const struct object *lmr = pick_live(w, LMR, adapter);

	for (int tries = 0; tries < 4 && lmr->holds[ITS_PZ] != pz; tries++)
		lmr = pick_live(w, LMR, adapter);
	return lmr;
}

/* Splits the work's memory into segments, and applies the rules on them. */
static DAT_COUNT segment(struct world *w, const struct work *work, const struct object *pz,
			 bool written, size_t most, DAT_LMR_TRIPLET *iov)
{
	size_t count = 1 + below(w, MIN(most, work->room.size)), done = 0;
	const struct object *lmr = work->lmr;
	bool overruns = one_in(w, 64);

	for (size_t i = 0; i < count; i++) {
		size_t size = i + 1 < count ? work->room.size / count : work->room.size - done;

		iov[i] = (DAT_LMR_TRIPLET){ (uintptr_t)w->arena + work->room.at + done, size,
					    lmr->lmr_context };
		if (overruns && i + 1 == count)
			iov[i].virtual_address = lmr->registered_end - size + 1;
		done += size;
	}
	rule(w, overruns, DAT_INVALID_PARAMETER);
	rule(w, lmr->holds[ITS_PZ] != pz, DAT_PROTECTION_VIOLATION);
	rule(w, written && !(lmr->rights & DAT_MEM_PRIV_LOCAL_WRITE_FLAG),
	     DAT_PRIVILEGES_VIOLATION);
	return (DAT_COUNT)count;
}

/* `owner` is an endpoint or an SRQ, as `object_type` says, unless the step is a misuse. */
static void receive_into(struct world *w, struct object *owner, enum object_type object_type)
{
	struct work work = { .id = ++w->next_id, .expected = WAITS };
	DAT_LMR_TRIPLET iov[SEGMENTS];
	DAT_COUNT count;
	DAT_RETURN ret;

	work.lmr = pick_lmr(w, owner->adapter, owner->holds[ITS_PZ]);
	if (!work.lmr->live)
		return;
	/*
	 * DAT leaves open whether a slot is free when its work is done or when the completion is
	 * reaped.
	 */
	if (object_type == SRQ || owner->receives.count == DEPTH)
		catch_up(w);
	work.room = part_of(w, work.lmr->span, some_size(w, work.lmr->span.size));
	count = segment(w, &work, owner->holds[ITS_PZ], true, SEGMENTS, iov);
	needs(w, owner, object_type, ANY_ADAPTER);
	rule(w, owner->holds[ITS_SRQ], DAT_INVALID_STATE);
	rule(w, owner->receives.count == DEPTH, DAT_INSUFFICIENT_RESOURCES);
	if (object_type == SRQ)
		ret = dat_srq_post_recv(owner->handle, count, iov, cookie(work.id));
	else
		ret = dat_ep_post_recv(owner->handle, count, iov, cookie(work.id),
				       DAT_COMPLETION_DEFAULT_FLAG);
	if (owner->state == DAT_EP_STATE_DISCONNECTED)
		work.expected = IS_FLUSHED;
	if (check_result(w, ret))
		push(&owner->receives, work);
}

void post_receive(struct world *w)
{
	struct object *ep = one_in(w, 4) ? pick(w, EP, ANY_ADAPTER) :
					   pick_ep(w, ANY_ADAPTER, DAT_EP_STATE_CONNECTED);

	if (ep->object_type != EP || ep->holds[RECV_EVD])
		receive_into(w, ep, EP);
}

void post_shared_receive(struct world *w)
{
	receive_into(w, pick(w, SRQ, ANY_ADAPTER), SRQ);
}

/* The receive that the next message to `ep` will get, if there is one. */
static struct work *next_receive(struct world *w, struct object *ep)
{
	struct object *srq = ep->holds[ITS_SRQ];
	struct queue *queue = srq ? &srq->receives : &ep->receives;

	/* Messages of different connections arrive in no defined order. */
	if (srq && srq->peer != ep) {
		catch_up(w);
		srq->peer = ep;
	}
	for (int i = 0; ep->holds[RECV_EVD] && i < queue->count; i++)
		if (queue->work[i].expected == WAITS)
			return &queue->work[i];
	return NULL;
}

static bool is_usable(const struct work *receive, const struct object *ep)
{
	const struct object *owner = ep->holds[ITS_SRQ] ? ep->holds[ITS_SRQ] : ep;

	return receive->lmr->live && receive->lmr->holds[ITS_PZ] == owner->holds[ITS_PZ];
}

static bool is_exposed(const struct world *w, int adapter, DAT_RMR_CONTEXT context)
{
	for (struct object *o = w->objects; o < w->end; o++)
		if (o->live && o->adapter == adapter && o->rmr_context == context)
			return true;
	return false;
}

/* Memory that the peer exposes or, occasionally, that it no longer exposes. */
static const struct object *pick_target(struct world *w, const struct object *peer)
{
	const struct object *old = pick_any(w);
	const struct object *rmr = pick_live(w, RMR, peer->adapter);

	if (one_in(w, 4) && !old->live && old->adapter == peer->adapter)
		return old;
	return one_in(w, 3) && rmr->rmr_context ? rmr :
						  pick_lmr(w, peer->adapter, peer->holds[ITS_PZ]);
}

static bool allows(const struct object *target, const struct object *ep, enum kind kind)
{
	unsigned int right = kind == READ     ? DAT_MEM_PRIV_REMOTE_READ_FLAG :
			     kind < FETCH_ADD ? DAT_MEM_PRIV_REMOTE_WRITE_FLAG :
						DAT_IB_MEM_PRIV_REMOTE_ATOMIC;

	return target->live && target->holds[ITS_PZ] == ep->holds[ITS_PZ] && target->rights & right;
}

/* Chooses the remote range of a request of at most `size` bytes. Returns false to drop the step. */
static bool pick_remote_range(struct world *w, struct plan *p, size_t *size)
{
	struct object *peer = p->ep->peer;

	if (uses_receive(p->kind)) {
		p->receive = next_receive(w, peer);
		if (!p->receive || (p->kind == WRITE_IMMED && p->receive->room.size < 4))
			return false;
		p->will_fail = !is_usable(p->receive, peer);
	}
	if (p->kind == SEND) {
		if (!one_in(w, 32))
			*size = MIN(*size, p->receive->room.size);
		p->will_fail |= *size > p->receive->room.size;
		p->there = (struct span){ p->receive->room.at, MIN(*size, p->receive->room.size) };
		return !p->will_fail || (!peer->holds[ITS_SRQ] && one_in(w, 4));
	}
	p->target = pick_target(w, peer);
	if (!p->target->rmr_context || p->target->span.size < 16)
		return false;
	*size = MIN(*size, p->target->span.size);
	p->there = part_of(w, p->target->span, p->kind >= FETCH_ADD ? 16 : *size);
	if (p->kind >= FETCH_ADD)
		p->there = (struct span){ roundup(p->there.at, 8), 8 };
	p->will_fail |= !allows(p->target, peer, p->kind);
	if (!p->will_fail)
		return true;
	return one_in(w, 8) && p->kind != WRITE_IMMED &&
	       (p->target->live || !is_exposed(w, peer->adapter, p->target->rmr_context));
}

static bool is_claimed(const struct world *w, struct span span)
{
	for (int i = 0; i < w->num_claims; i++)
		if (overlap(w->claims[i].span, span))
			return true;
	return false;
}

static void claim(struct world *w, struct span span, const struct object *ep)
{
	w->claims[w->num_claims++] = (struct claim){ span, ep };
}

/* Where emulated immediate data is placed. */
static struct span value_span(const struct world *w, const struct plan *p)
{
	if (p->kind != WRITE_IMMED || !p->receive || has(w->anchor, DAT_IB_ATTR_IMMED_DATA))
		return (struct span){ 0 };
	return (struct span){ p->receive->room.at, sizeof(uint32_t) };
}

/* Waits for earlier work that overlaps the request. Returns false if its own ranges overlap. */
static bool wait_for_overlaps(struct world *w, struct plan *p)
{
	struct span here = p->work.room, value = value_span(w, p);

	if (overlap(here, p->there) || overlap(value, here) || overlap(value, p->there))
		return false;
	if (p->will_fail || p->ep->requests.count == DEPTH || w->num_claims > MAX_SPANS - 3 ||
	    is_claimed(w, here) || is_claimed(w, p->there) || is_claimed(w, value)) {
		catch_up(w);
		/* catch_up() has removed completed receives from the queue. */
		if (p->receive)
			p->receive = next_receive(w, p->ep->peer);
	}
	return true;
}

/* The last byte differs from the one that it replaces, so that its arrival shows. */
static void fill_source(struct world *w, const struct plan *p)
{
	uint8_t *source = w->shadow + p->work.room.at;

	fill(source, p->work.room.size, p->work.id);
	if (p->there.size)
		source[p->there.size - 1] = ~w->shadow[p->there.at + p->there.size - 1];
	memcpy(w->arena + p->work.room.at, source, p->work.room.size);
}

static void expect_message(struct world *w, struct plan *p)
{
	struct object *peer = p->ep->peer;
	struct span value = value_span(w, p);
	uint32_t emulated = htonl(p->work.id);

	if (peer->holds[ITS_SRQ])
		p->receive = push(&peer->receives, pop(&peer->holds[ITS_SRQ]->receives));
	p->receive->expected = SUCCEEDS;
	p->receive->length = value.size ? value.size : p->there.size;
	p->receive->filled = p->kind == SEND ? p->there.size : value.size;
	p->receive->immediate = p->kind == SEND ? 0 : p->work.id;
	memcpy(w->shadow + value.at, &emulated, value.size);
	claim(w, value, p->ep);
}

static void expect_delivery(struct plan *p)
{
	p->work.placed = p->there;
	p->work.is_write = p->kind != SEND;
	if (p->receive) {
		p->work.partner = p->receive->id;
		p->receive->partner = p->work.id;
	}
}

static void expect_effect(struct world *w, struct plan *p)
{
	uint8_t *here = w->shadow + p->work.room.at, *there = w->shadow + p->there.at;
	uint64_t word;

	if (fetches(p->kind)) {
		memcpy(here, there, p->there.size);
		p->work.filled = p->there.size;
	} else {
		memcpy(there, here, p->there.size);
	}
	if (p->kind >= FETCH_ADD) {
		memcpy(&word, there, sizeof(word));
		if (p->kind == FETCH_ADD || !word)
			word += p->work.id;
		memcpy(there, &word, sizeof(word));
	}
	if (p->receive)
		expect_message(w, p);
	if (!fetches(p->kind) && has(w->anchor, DAT_ATTR_DELIVERY_COMPLETE))
		expect_delivery(p);
	claim(w, p->work.room, p->ep);
	claim(w, p->there, p->ep);
	push(&p->ep->requests, p->work);
}

/*
 * A send may succeed once it has a receive, even one that is too short. RDMA must change no memory.
 */
static void expect_refusal(struct world *w, struct plan *p)
{
	bool awaits_peer = p->kind != SEND && has(w->anchor, DAT_ATTR_DELIVERY_COMPLETE);

	p->work.expected = fetches(p->kind) || awaits_peer ? MUST_FAIL : MAY_FAIL;
	if (p->receive)
		p->receive->expected = MUST_FAIL;
	claim(w, p->work.room, NULL);
	claim(w, p->there, p->receive && p->receive->lmr->live ? p->ep : NULL);
	push(&p->ep->requests, p->work);
	cut(p->ep, DISCONNECTED | BROKEN);
	catch_up(w);
}

static bool can_request(const struct object *ep)
{
	return ep->object_type != EP || (ep->holds[REQUEST_EVD] && ep->holds[ITS_PZ] &&
					 (ep->state != DAT_EP_STATE_CONNECTED || ep->may_send));
}

static void needs_connection(struct world *w, const struct object *ep, int adapter)
{
	needs(w, ep, EP, adapter);
	rule(w, ep->state != DAT_EP_STATE_CONNECTED && ep->state != DAT_EP_STATE_DISCONNECTED,
	     DAT_INVALID_STATE);
}

static bool submit(struct world *w, const struct plan *p)
{
	const DAT_IA_ATTR *limits = &w->anchor->attr;
	DAT_RMR_TRIPLET target = { (uintptr_t)w->arena + p->there.at, p->there.size,
				   p->target ? p->target->rmr_context : 0 };
	size_t most =
		p->kind == READ ? MIN(SEGMENTS, limits->max_iov_segments_per_rdma_read) : SEGMENTS;
	DAT_COMPLETION_FLAGS flags = one_in(w, 8) ? DAT_COMPLETION_BARRIER_FENCE_FLAG : 0;
	DAT_LMR_TRIPLET iov[SEGMENTS];
	DAT_COUNT count = segment(w, &p->work, p->ep->holds[ITS_PZ], fetches(p->kind),
				  p->kind >= FETCH_ADD ? 1 : most, iov);

	if (p->work.suppressed)
		flags |= DAT_COMPLETION_SUPPRESS_FLAG;
	if (!p->there.size)
		target = (DAT_RMR_TRIPLET){ 0, p->work.room.size, 0 };
	needs_connection(w, p->ep, ANY_ADAPTER);
	return check_result(w, post(p->ep->handle, p->kind, count, iov, target, p->work.id, flags));
}

void post_request(struct world *w)
{
	struct plan p = { .ep = pick_ep(w, ANY_ADAPTER, DAT_EP_STATE_CONNECTED) };
	bool connected = p.ep->live && p.ep->state == DAT_EP_STATE_CONNECTED;
	size_t size;

	p.kind = one_in(w, 4) ? SEND : below(w, NUM_KINDS);
	p.work = (struct work){ .id = ++w->next_id,
				.expected = SUCCEEDS,
				.suppressed = one_in(w, 4) };
	p.work.lmr = pick_lmr(w, p.ep->adapter, p.ep->holds[ITS_PZ]);
	if (!p.work.lmr->live || !supports(w->anchor, p.kind) || !can_request(p.ep) ||
	    (p.kind == READ && w->anchor->provider.rdma_write_for_rdma_read_req &&
	     !(p.work.lmr->rights & DAT_MEM_PRIV_REMOTE_WRITE_FLAG)))
		return;
	size = p.kind >= FETCH_ADD ? 8 : some_size(w, p.work.lmr->span.size);
	if (connected && !pick_remote_range(w, &p, &size))
		return;
	p.work.length = size;
	p.work.room = part_of(w, p.work.lmr->span, size);
	if (!wait_for_overlaps(w, &p))
		return;
	fill_source(w, &p);
	if (connected)
		tsan_synchronize(p.ep->peer->handle);
	if (!submit(w, &p))
		return;
	if (!connected)
		push(&p.ep->requests, p.work)->expected = IS_FLUSHED;
	else if (p.will_fail)
		expect_refusal(w, &p);
	else
		expect_effect(w, &p);
}

static void binding_rules(struct world *w, const struct object *rmr, const struct object *ep)
{
	const struct object *lmr = rmr->holds[ITS_LMR];

	needs(w, rmr, RMR, ANY_ADAPTER);
	needs_connection(w, ep, rmr->adapter);
	rule(w, ep->holds[ITS_PZ] != rmr->holds[ITS_PZ], DAT_PROTECTION_VIOLATION);
	if (!lmr)
		return;
	rule(w, lmr->holds[ITS_PZ] != rmr->holds[ITS_PZ], DAT_PROTECTION_VIOLATION);
	/* The bit of each local privilege is the one below that of its remote counterpart. */
	rule(w, rmr->rights >> 1 & ~lmr->rights, DAT_PRIVILEGES_VIOLATION);
}

void bind_rmr(struct world *w)
{
	static const DAT_MEM_PRIV_FLAGS rights[] = {
		DAT_MEM_PRIV_REMOTE_READ_FLAG,
		DAT_MEM_PRIV_REMOTE_WRITE_FLAG,
		DAT_MEM_PRIV_REMOTE_READ_FLAG | DAT_MEM_PRIV_REMOTE_WRITE_FLAG,
	};
	struct object *rmr = pick(w, RMR, ANY_ADAPTER), bound = *rmr;
	struct object *ep = pick_ep(w, rmr->adapter, DAT_EP_STATE_CONNECTED);
	struct object *lmr = pick_live(w, LMR, rmr->adapter);
	bool flushed = ep->state == DAT_EP_STATE_DISCONNECTED, unbind = one_in(w, 5);
	DAT_LMR_TRIPLET range;

	/* DAT leaves open whether the previous binding survives a flushed bind. */
	if (!lmr->live || !can_request(ep) || (flushed && rmr->holds[ITS_LMR]))
		return;
	catch_up(w);
	bound.holds[ITS_LMR] = unbind ? NULL : lmr;
	bound.rights = rights[below(w, COUNT(rights))];
	bound.span = part_of(w, lmr->span, unbind ? 0 : 1 + below(w, lmr->span.size));
	range = (DAT_LMR_TRIPLET){ (uintptr_t)w->arena + bound.span.at, bound.span.size,
				   lmr->lmr_context };
	binding_rules(w, &bound, ep);
	if (!check_result(w, dat_rmr_bind(rmr->handle, lmr->handle, &range, bound.rights,
					  DAT_VA_TYPE_VA, ep->handle, cookie(++w->next_id),
					  DAT_COMPLETION_DEFAULT_FLAG, &bound.rmr_context)))
		return;
	push(&ep->requests,
	     (struct work){ w->next_id, .expected = flushed ? IS_FLUSHED : SUCCEEDS });
	catch_up(w);
	if (flushed)
		return;
	/* The old binding stays as a dead object, so that a request can use its stale key. */
	rmr->live = false;
	rmr->handle = NULL;
	if (unbind)
		bound.rmr_context = 0;
	*add_object(w, RMR, bound.adapter, bound.handle) = bound;
}
