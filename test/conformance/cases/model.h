/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A model of two adapters. Each step makes a random call, works out from the model what it must
 * return, and notes the events and bytes that must follow. catch_up() then awaits and checks those.
 */
#ifndef CONFORM_MODEL_H
#define CONFORM_MODEL_H

#include "test/conformance/fixture.h"

enum {
	ANY_ADAPTER = -1,
	ADAPTERS = 2,
	DEPTH = 6,
	SEGMENTS = 3,
	MAX_SPANS = 64,
};

#define ARENA (512 * KIB)

enum object_type {
	NOTHING,
	PZ,
	LMR,
	RMR,
	CNO,
	EVD,
	SRQ,
	EP,
	PSP,
	RSP,
	CR,
};

/* The roles in which one object can reference another. A service point's EVD is its CONN_EVD. */
enum role {
	ITS_PZ,
	ITS_LMR,
	ITS_CNO,
	ITS_SRQ,
	RECV_EVD,
	REQUEST_EVD,
	CONN_EVD,
	ROLES
};

/* A part of the arena. */
struct span {
	size_t at, size;
};

enum prediction {
	WAITS, /* a receive that no message is on its way to */
	SUCCEEDS,
	MAY_FAIL,
	MUST_FAIL,
	IS_FLUSHED,
};

struct work {
	uint64_t id;
	enum prediction expected;
	bool suppressed;
	const struct object *lmr;
	struct span room;   /* its own memory */
	size_t length;	    /* what its completion reports */
	size_t filled;	    /* how much of `room` it fills */
	uint64_t immediate; /* 0 for none */
	/* These are set only if the provider has DAT_DELIVERY_COMPLETE. */
	struct span placed; /* what a send or a write fills at the peer */
	bool is_write;
	uint64_t partner; /* the id of a message's receive, or of a receive's message */
};

struct queue {
	struct work work[2 * DEPTH];
	int count;
	bool failed;
	/*
	 * The targets of successful sends. Each must be in place once a later write has succeeded.
	 */
	struct span sent[MAX_SPANS];
	int num_sent;
};

/* The connection events that an endpoint awaits; a mask of these. */
enum {
	ESTABLISHED = 1,
	DISCONNECTED = 2,
	BROKEN = 4,
	PEER_REJECTED = 8,
	NON_PEER_REJECTED = 16,
	ACCEPT_ERROR = 32,
};

struct object {
	enum object_type object_type;
	int adapter;
	DAT_HANDLE handle;
	bool live;
	struct object *holds[ROLES];

	/* LMR, RMR */
	struct span span;
	DAT_VADDR registered_end;
	DAT_MEM_PRIV_FLAGS rights;
	DAT_LMR_CONTEXT lmr_context;
	DAT_RMR_CONTEXT rmr_context;

	/* EVD */
	DAT_EVD_FLAGS streams;
	uintptr_t posted, taken; /* software events */

	/* PSP, RSP, CR */
	DAT_CONN_QUAL qual;
	bool makes_eps;
	struct object *ep; /* an RSP's until its request comes, and then that request's */

	/* EP, SRQ */
	DAT_EP_STATE state;
	struct queue requests, receives;
	unsigned int awaits;
	bool may_send, cut;
	/* An endpoint's peer or request; a request's initiator; the last endpoint to use an SRQ. */
	struct object *peer;
};

/* Memory that work in flight reads or writes. */
struct claim {
	struct span span;
	const struct object *ep; /* NULL if the outcome is known even when the connection ends */
};

struct world {
	const struct side *anchor; /* a third adapter, which keeps the provider loaded */
	struct side *side[ADAPTERS];
	struct object *objects, *end; /* live and dead; the first has a NULL handle */
	uint8_t *arena, *shadow;      /* the memory, and what it must come to hold */
	void *allocated;	      /* the arena, if it is the last adapter's */
	struct claim claims[MAX_SPANS];
	int num_claims;
	uint64_t random, next_id;
	uint32_t errors; /* one bit for each type that the next call may return */
};

/* model.c */
size_t below(struct world *w, size_t limit);
bool one_in(struct world *w, size_t times);
struct object *add_object(struct world *w, enum object_type object_type, int adapter,
			  DAT_HANDLE handle);
struct object *pick_any(struct world *w);
/* A live object, or one whose handle is NULL. */
struct object *pick_live(struct world *w, enum object_type object_type, int adapter);
/* Usually as pick_live(), but sometimes a freed object, or one of another type or adapter. */
struct object *pick(struct world *w, enum object_type object_type, int adapter);
/* As pick(), but mostly an endpoint in this state. */
struct object *pick_ep(struct world *w, int adapter, DAT_EP_STATE state);
bool is_valid(const struct object *o, enum object_type object_type, int adapter);
/* If `broken`, the next call must fail, and may do so with this type. */
void rule(struct world *w, bool broken, DAT_RETURN_TYPE type);
/* Applies the rule for invalid handles. Returns whether this one is valid. */
bool needs(struct world *w, const struct object *o, enum object_type object_type, int adapter);
/*
 * Checks a result against the rules given since the last check, and returns whether it is a
 * success.
 */
bool check_result(struct world *w, DAT_RETURN ret);

/* model_objects.c */
void create_pz(struct world *w);
void create_lmr(struct world *w);
void create_rmr(struct world *w);
void create_cno(struct world *w);
void create_evd(struct world *w);
void create_srq(struct world *w);
void create_ep(struct world *w);
void modify_ep(struct world *w);
void attach_cno(struct world *w);
void post_software_event(struct world *w);
void free_object(struct world *w, struct object *o, enum object_type object_type);
void free_something(struct world *w);
void close_too_early(struct world *w);

/* model_connect.c */
void create_psp(struct world *w);
void create_rsp(struct world *w);
void connect_ep(struct world *w);
void accept_request(struct world *w);
void reject_request(struct world *w, struct object *cr);
void reject_some_request(struct world *w);
void disconnect_ep(struct world *w);
void reset_ep(struct world *w);
/* Call this before any DAT call that may end the connection of `ep`. */
void prepare_to_cut(struct world *w, const struct object *ep);
/* Ends the connection or the attempt of `ep`. It and its peer each get one of `end_events`. */
void cut(struct object *ep, unsigned int end_events);
unsigned int disconnect_events(const struct object *ep);

/* model_transfer.c */
void post_receive(struct world *w);
void post_shared_receive(struct world *w);
void post_request(struct world *w);
void bind_rmr(struct world *w);

/* model_events.c */
struct work *push(struct queue *queue, struct work work);
struct work pop(struct queue *queue);
void catch_up(struct world *w);

#endif
