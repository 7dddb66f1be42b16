/* SPDX-License-Identifier: BSD-2-Clause */
/* The endpoint's state table: every call and every event in every state. */
#include "test/conformance/fixture.h"

enum state {
	NO, /* the call is refused, with the state's subtype */
	UNC,
	RES,
	PAS,
	TEN,
	ACT,
	COM,
	CON,
	DIP,
	DIS,
	GONE,
};

static const struct {
	DAT_EP_STATE value;
	DAT_RETURN_SUBTYPE subtype;
} states[GONE] = {
	[UNC] = { DAT_EP_STATE_UNCONNECTED, DAT_INVALID_STATE_EP_UNCONNECTED },
	[RES] = { DAT_EP_STATE_RESERVED, DAT_INVALID_STATE_EP_RESERVED },
	[PAS] = { DAT_EP_STATE_PASSIVE_CONNECTION_PENDING, DAT_INVALID_STATE_EP_PASSCONNPENDING },
	[TEN] = { DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING, DAT_INVALID_STATE_EP_TENTCONNPENDING },
	[ACT] = { DAT_EP_STATE_ACTIVE_CONNECTION_PENDING, DAT_INVALID_STATE_EP_ACTCONNPENDING },
	[COM] = { DAT_EP_STATE_COMPLETION_PENDING, DAT_INVALID_STATE_EP_COMPLPENDING },
	[CON] = { DAT_EP_STATE_CONNECTED, DAT_INVALID_STATE_EP_CONNECTED },
	[DIP] = { DAT_EP_STATE_DISCONNECT_PENDING, DAT_INVALID_STATE_EP_DISCPENDING },
	[DIS] = { DAT_EP_STATE_DISCONNECTED, DAT_INVALID_STATE_EP_DISCONNECTED },
};

enum {
	SIZE = 8,
	ID = 7,
};

/* `s->ep` is the endpoint under test. */
struct setup {
	struct side *s, *peer;
	struct buf mine, theirs;
	DAT_RSP_HANDLE rsp;
	DAT_CR_HANDLE incoming; /* a request that came with the endpoint */
	DAT_CR_HANDLE outgoing; /* the endpoint's own, which the peer holds */
	DAT_CR_HANDLE other;	/* one that came with no endpoint */
};

/* The calls */

static DAT_RETURN call_connect(struct setup *c)
{
	DAT_RETURN ret = start_connect(c->s->ep, c->peer, listen_on(c->peer));

	if (ret == DAT_SUCCESS)
		c->outgoing = expect_request(c->peer->cr_evd);
	return ret;
}

static DAT_RETURN answer(DAT_CR_HANDLE *cr, DAT_EP_HANDLE ep)
{
	DAT_RETURN ret = dat_cr_accept(*cr, ep, 0, NULL);

	if (ret == DAT_SUCCESS)
		*cr = NULL;
	return ret;
}

static void get_other_request(struct setup *c)
{
	if (!c->other)
		c->other = request_from(new_ep(c->peer), c->s);
}

static DAT_RETURN call_accept_other(struct setup *c)
{
	get_other_request(c);
	return answer(&c->other, c->s->ep);
}

static DAT_RETURN call_accept(struct setup *c)
{
	return c->incoming ? answer(&c->incoming, NULL) : call_accept_other(c);
}

static DAT_RETURN call_reserve(struct setup *c)
{
	return dat_rsp_create(c->s->ia, unused_qual(c->s), c->s->ep, c->s->cr_evd, &c->rsp);
}

static DAT_RETURN call_graceful(struct setup *c)
{
	return dat_ep_disconnect(c->s->ep, DAT_CLOSE_GRACEFUL_FLAG);
}

static DAT_RETURN call_abrupt(struct setup *c)
{
	return dat_ep_disconnect(c->s->ep, DAT_CLOSE_ABRUPT_FLAG);
}

static DAT_RETURN request(const struct setup *c, enum kind kind)
{
	return post_one(c->s->ep, kind, local(c->mine, 0, SIZE), remote(c->theirs, 0, SIZE), ID);
}

static DAT_RETURN call_send(struct setup *c)
{
	if (ep_state(c->s->ep) != DAT_EP_STATE_DISCONNECT_PENDING)
		OK(post_recv(c->peer->ep, local(c->theirs, 0, SIZE), ID));
	return request(c, SEND);
}

static DAT_RETURN call_write(struct setup *c)
{
	return request(c, WRITE);
}

static DAT_RETURN call_read(struct setup *c)
{
	return request(c, READ);
}

static DAT_RETURN call_bind(struct setup *c)
{
	DAT_LMR_TRIPLET range = whole(c->mine);
	DAT_RMR_CONTEXT context;
	DAT_RMR_HANDLE rmr;

	OK(dat_rmr_create(c->s->pz, &rmr));
	return dat_rmr_bind(rmr, c->mine.lmr, &range, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA,
			    c->s->ep, cookie(ID), DAT_COMPLETION_DEFAULT_FLAG, &context);
}

static DAT_RETURN call_receive(struct setup *c)
{
	return post_recv(c->s->ep, whole(c->mine), ID);
}

static DAT_RETURN call_reset(struct setup *c)
{
	return dat_ep_reset(c->s->ep);
}

static DAT_RETURN call_free(struct setup *c)
{
	return dat_ep_free(c->s->ep);
}

/* What dat_ep_query() then says must agree with the result. */
static DAT_RETURN modify(const struct setup *c, DAT_EP_PARAM_MASK mask, const DAT_EP_PARAM *wanted)
{
	DAT_RETURN ret = dat_ep_modify(c->s->ep, mask, wanted);
	DAT_EP_PARAM seen;

	OK(dat_ep_query(c->s->ep, DAT_EP_FIELD_ALL, &seen));
	EQ(seen.pz_handle == wanted->pz_handle ||
		   seen.request_evd_handle == wanted->request_evd_handle ||
		   seen.ep_attr.max_request_dtos == wanted->ep_attr.max_request_dtos,
	   ret == DAT_SUCCESS);
	return ret;
}

static DAT_RETURN call_modify_pz(struct setup *c)
{
	DAT_EP_PARAM param = { 0 };

	OK(dat_pz_create(c->s->ia, &param.pz_handle));
	return modify(c, DAT_EP_FIELD_PZ_HANDLE, &param);
}

static DAT_RETURN call_modify_evd(struct setup *c)
{
	DAT_EP_PARAM param = { .request_evd_handle = new_evd(c->s, 8, DAT_EVD_DTO_FLAG) };

	return modify(c, DAT_EP_FIELD_REQUEST_EVD_HANDLE, &param);
}

static DAT_RETURN call_modify_attr(struct setup *c)
{
	DAT_EP_PARAM param = { .ep_attr.max_request_dtos = 5 };

	return modify(c, DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_DTOS, &param);
}

/* Work that was accepted completes in CONNECTED and flushed in DISCONNECTED; receives wait. */

static void check_request(const struct setup *c, enum state state)
{
	expect_status(c->s->request_evd, ID, state == CON ? DAT_DTO_SUCCESS : DAT_DTO_ERR_FLUSHED);
}

static void check_bind(const struct setup *c, enum state state)
{
	DAT_EVENT event = expect_event(c->s->request_evd, DAT_RMR_BIND_COMPLETION_EVENT);

	EQ_NAMED(event.event_data.rmr_completion_event_data.status,
		 state == CON ? DAT_RMR_BIND_SUCCESS : DAT_RMR_BIND_FAILURE, status_name);
}

static void check_receive(const struct setup *c, enum state state)
{
	DAT_BOOLEAN idle;

	if (state == DIS)
		expect_status(c->s->recv_evd, ID, DAT_DTO_ERR_FLUSHED);
	OK(dat_ep_get_status(c->s->ep, NULL, &idle, NULL));
	EQ(idle, state == DIS);
}

/* The table. A cell is the state that the call leads to from the state above it. */

static const struct call {
	const char *name;
	DAT_RETURN (*make)(struct setup *c);
	enum state from[GONE - UNC];
	void (*check)(const struct setup *c, enum state state);
} calls[] = {
	/* clang-format off */
	/*                                    UNC   RES  PAS  TEN  ACT   COM   CON   DIP   DIS */
	{ "connect",      call_connect,      { ACT,  NO,  NO,  NO,  NO,   NO,   NO,   NO,   NO   }, NULL },
	{ "accept",       call_accept,       { COM,  NO,  COM, COM, NO,   NO,   NO,   NO,   NO   }, NULL },
	{ "accept other", call_accept_other, { COM,  NO,  NO,  NO,  NO,   NO,   NO,   NO,   NO   }, NULL },
	{ "reserve",      call_reserve,      { RES,  NO,  NO,  NO,  NO,   NO,   NO,   NO,   NO   }, NULL },
	{ "graceful",     call_graceful,     { NO,   NO,  NO,  NO,  DIS,  DIS,  DIP,  DIP,  DIS  }, NULL },
	{ "abrupt",       call_abrupt,       { NO,   NO,  NO,  NO,  DIS,  DIS,  DIS,  DIS,  DIS  }, NULL },
	{ "send",         call_send,         { NO,   NO,  NO,  NO,  NO,   NO,   CON,  NO,   DIS  }, check_request },
	{ "write",        call_write,        { NO,   NO,  NO,  NO,  NO,   NO,   CON,  NO,   DIS  }, check_request },
	{ "read",         call_read,         { NO,   NO,  NO,  NO,  NO,   NO,   CON,  NO,   DIS  }, check_request },
	{ "bind",         call_bind,         { NO,   NO,  NO,  NO,  NO,   NO,   CON,  NO,   DIS  }, check_bind },
	{ "receive",      call_receive,      { UNC,  RES, PAS, TEN, ACT,  COM,  CON,  DIP,  DIS  }, check_receive },
	{ "reset",        call_reset,        { UNC,  NO,  NO,  NO,  NO,   NO,   NO,   NO,   UNC  }, NULL },
	{ "free",         call_free,         { GONE, NO,  NO,  NO,  GONE, GONE, GONE, GONE, GONE }, NULL },
	{ "modify PZ",    call_modify_pz,    { UNC,  NO,  NO,  TEN, NO,   NO,   NO,   NO,   NO   }, NULL },
	{ "modify EVD",   call_modify_evd,   { UNC,  RES, PAS, TEN, NO,   NO,   NO,   NO,   NO   }, NULL },
	{ "modify depth", call_modify_attr,  { UNC,  RES, PAS, TEN, NO,   NO,   NO,   NO,   NO   }, NULL },
	/* clang-format on */
};

/* The events */

static void request_arrives(struct setup *c)
{
	DAT_RSP_PARAM param;

	OK(dat_rsp_query(c->rsp, DAT_RSP_FIELD_ALL, &param));
	OK(start_connect(c->peer->ep, c->s, param.conn_qual));
	c->incoming = expect_request(c->s->cr_evd);
}

static void rsp_is_freed(struct setup *c)
{
	OK(dat_rsp_free(c->rsp));
}

static void reject(DAT_CR_HANDLE *cr)
{
	if (*cr)
		OK(dat_cr_reject(*cr, 0, NULL));
	*cr = NULL;
}

static void it_rejects(struct setup *c)
{
	reject(&c->incoming);
}

static void peer_rejects(struct setup *c)
{
	reject(&c->outgoing);
	expect_connection(c->s->conn_evd, DAT_CONNECTION_EVENT_PEER_REJECTED, c->s->ep);
}

static void peer_accepts(struct setup *c)
{
	OK(answer(&c->outgoing, c->peer->ep));
	expect_connection(c->s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, c->s->ep);
	expect_connection(c->peer->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, c->peer->ep);
}

static void peer_disconnects(struct setup *c)
{
	OK(dat_ep_disconnect(c->peer->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_connection(c->s->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED, c->s->ep);
}

static void transfer_fails(struct setup *c)
{
	c->theirs.rmr_context = ~c->theirs.rmr_context;
	OK(request(c, WRITE));
	expect_ending(c->s->conn_evd, c->s->ep);
}

static void requests_drain(struct setup *c)
{
	OK(post_recv(c->peer->ep, local(c->theirs, 0, SIZE), 0));
	expect_connection(c->s->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED, c->s->ep);
}

/* If the transport completes an accept without the initiator's reply, a disconnect follows. */
static void initiator_has_gone(struct setup *c)
{
	DAT_EVENT event;

	OK(dat_ep_free(c->peer->ep));
	OK(call_accept(c));
	event = next_event(c->s->conn_evd);
	if (event.event_number == DAT_CONNECTION_EVENT_ESTABLISHED)
		expect_ending(c->s->conn_evd, c->s->ep);
	else
		EQ_NAMED(event.event_number, DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR,
			 event_name);
}

static const struct event {
	const char *name;
	void (*happen)(struct setup *c);
	enum state from, to;
} events[] = {
	{ "a request arrives", request_arrives, RES, PAS },
	{ "the RSP is freed", rsp_is_freed, RES, UNC },
	{ "the RSP is freed", rsp_is_freed, PAS, PAS },
	{ "the request is rejected", it_rejects, PAS, UNC },
	{ "the request is rejected", it_rejects, TEN, GONE },
	{ "an accept fails", initiator_has_gone, PAS, DIS },
	{ "an accept fails", initiator_has_gone, TEN, DIS },
	{ "the peer accepts", peer_accepts, ACT, CON },
	{ "the peer rejects", peer_rejects, ACT, DIS },
	{ "the peer disconnects", peer_disconnects, CON, DIS },
	{ "a transfer fails", transfer_fails, CON, DIS },
	{ "the requests drain", requests_drain, DIP, DIS },
	{ "the peer disconnects", peer_disconnects, DIP, DIS },
};

/* Putting an endpoint in each state */

/* The provider's endpoint is given a PZ and EVDs, so that only its state can make a call fail. */
static void get_providers_ep(struct setup *c)
{
	struct side *s = c->s;
	const DAT_EP_PARAM parts = { .pz_handle = s->pz,
				     .recv_evd_handle = s->recv_evd,
				     .request_evd_handle = s->request_evd,
				     .connect_evd_handle = s->conn_evd };
	DAT_CR_PARAM param;
	DAT_PSP_HANDLE psp;
	DAT_CONN_QUAL qual;

	OK(dat_psp_create_any(s->ia, &qual, s->cr_evd, DAT_PSP_PROVIDER_FLAG, &psp));
	OK(start_connect(c->peer->ep, s, qual));
	c->incoming = expect_request(s->cr_evd);
	OK(dat_cr_query(c->incoming, DAT_CR_FIELD_ALL, &param));
	s->ep = param.local_ep_handle;
	OK(dat_ep_modify(s->ep,
			 DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_RECV_EVD_HANDLE |
				 DAT_EP_FIELD_REQUEST_EVD_HANDLE | DAT_EP_FIELD_CONNECT_EVD_HANDLE,
			 &parts));
}

static struct setup stage(enum state state)
{
	struct setup c = { .s = open_side(), .peer = open_side() };

	c.mine = new_buf(c.s, 64);
	c.theirs = new_buf(c.peer, 64);
	if (state == RES || state == PAS)
		OK(call_reserve(&c));
	if (state == PAS)
		request_arrives(&c);
	if (state == TEN)
		get_providers_ep(&c);
	if (state == ACT || state >= CON)
		OK(call_connect(&c));
	if (state >= CON)
		peer_accepts(&c);
	if (state == DIP) {
		stall_requests(c.s, c.mine, c.theirs);
		OK(call_graceful(&c));
	}
	if (state == DIS)
		peer_disconnects(&c);
	if (state == COM) {
		get_other_request(&c);
		OK(dat_cr_accept(request_from(c.peer->ep, c.s), c.s->ep, 0, NULL));
	} else {
		expect_state(c.s->ep, states[state].value);
	}
	return c;
}

/* Some transports cannot close while a connection request of theirs is unanswered. */
static void tear_down(struct setup *c)
{
	reject(&c->incoming);
	reject(&c->outgoing);
	reject(&c->other);
	close_side(c->s);
	close_side(c->peer);
}

static void expect_now(const struct setup *c, enum state state)
{
	if (state == GONE)
		FAILS(dat_ep_get_status(c->s->ep, NULL, NULL, NULL), DAT_INVALID_HANDLE);
	else
		expect_state(c->s->ep, states[state].value);
	expect_empty(c->s->conn_evd);
}

/* Dequeues the event of a state change, and waits for a transient state to end. */
static void expect_change(const struct setup *c, enum state from, enum state to)
{
	if (to == COM) {
		expect_connection(c->s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, c->s->ep);
		to = CON;
	} else if (to != from && (to == DIP || to == DIS)) {
		expect_connection(c->s->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED, c->s->ep);
		to = DIS;
	}
	expect_now(c, to);
}

static bool is_available(const struct side *s, const struct call *call)
{
	return (call->make != call_bind || s->attr.max_rmrs) &&
	       (call->make != call_read || supports(s, READ));
}

/* A refused call changes nothing, so the next one is tried on the same endpoint. */
static void try_calls(const struct side *s, enum state state)
{
	struct setup c = stage(state);

	for (const struct call *call = calls; call < calls + COUNT(calls); call++) {
		enum state next = call->from[state - UNC];

		if (!is_available(s, call))
			continue;
		trying("%s", call->name);
		if (next == NO) {
			FAILS_WITH(call->make(&c), DAT_INVALID_STATE, states[state].subtype);
			expect_now(&c, state);
			continue;
		}
		OK(call->make(&c));
		if (call->check)
			call->check(&c, state);
		expect_change(&c, state, next);
		tear_down(&c);
		c = stage(state);
	}
	tear_down(&c);
}

static void try_state(const struct side *s, enum state state)
{
	try_calls(s, state);
	for (const struct event *event = events; event < events + COUNT(events); event++) {
		struct setup c;

		if (event->from != state)
			continue;
		trying("%s", event->name);
		c = stage(state);
		event->happen(&c);
		expect_now(&c, event->to);
		tear_down(&c);
	}
}

CASE(unconnected)
{
	try_state(s, UNC);
}

CASE(reserved)
{
	try_state(s, RES);
}

CASE(passive_pending)
{
	try_state(s, PAS);
}

CASE(tentative_pending)
{
	if (s->provider.ep_creator == DAT_PSP_CREATES_EP_NEVER)
		skip("the provider makes no endpoints");
	try_state(s, TEN);
}

CASE(active_pending)
{
	try_state(s, ACT);
}

CASE(connected)
{
	try_state(s, CON);
}

CASE(disconnect_pending)
{
	try_state(s, DIP);
}

CASE(disconnected)
{
	try_state(s, DIS);
}

static void expect_disconnected_early_or_late(const struct setup *c)
{
	DAT_EVENT event = next_event(c->s->conn_evd);

	if (event.event_number == DAT_CONNECTION_EVENT_ESTABLISHED)
		event = next_event(c->s->conn_evd);
	EQ_NAMED(event.event_number, DAT_CONNECTION_EVENT_DISCONNECTED, event_name);
	expect_now(c, DIS);
}

/*
 * No consumer can hold an endpoint in COMPLETION_PENDING: the providers leave that state on their
 * own. So each call comes right after the accept, and must act as in that state or as in CONNECTED.
 * Its two events are those of the rows above that accept.
 */
CASE(completion_pending)
{
	for (const struct call *call = calls; call < calls + COUNT(calls); call++) {
		enum state early = call->from[COM - UNC], late = call->from[CON - UNC];
		struct setup c;
		DAT_RETURN ret;

		if (!is_available(s, call) ||
		    (late == CON && early == NO && !has(s, DAT_ATTR_PASSIVE_SENDS_FIRST)))
			continue;
		trying("%s", call->name);
		c = stage(COM);
		ret = call->make(&c);
		if (early != NO)
			OK(ret);
		else if (DAT_GET_SUBTYPE(ret) == states[COM].subtype)
			FAILS(ret, DAT_INVALID_STATE);
		else if (late == NO)
			FAILS_WITH(ret, DAT_INVALID_STATE, states[CON].subtype);
		else
			OK(ret);
		if (early == GONE)
			FAILS(dat_ep_free(c.s->ep), DAT_INVALID_HANDLE);
		else if (early == DIS)
			expect_disconnected_early_or_late(&c);
		else
			expect_change(&c, COM, COM);
		if (ret == DAT_SUCCESS && call->check)
			call->check(&c, CON);
		tear_down(&c);
	}
}
