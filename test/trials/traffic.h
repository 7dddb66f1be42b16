/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Mixed traffic in which every byte and every completion is checked. A node is an adapter with one
 * EVD for everything, and a flow is one end of one of its connections. Either end may start steps:
 * a write, a read of what it wrote, an addition, or a question (a message that the other end
 * replies to).
 */
#ifndef TRIALS_TRAFFIC_H
#define TRIALS_TRAFFIC_H

#include "test/trials/trial.h"

enum {
	/* Unanswered questions, and places for RDMA. */
	FLOW_SLOTS = 4,
	/* Each end's questions, and the answers to them. */
	FLOW_RECEIVES = 2 * FLOW_SLOTS,
	FLOW_REQUESTS = 16,
};

/* A piece of the pattern that every node holds. */
struct shape {
	size_t offset, size;
};

/* The private data of a request and of its acceptance. */
struct hello {
	uint64_t seed;
	uint64_t address;
	uint64_t key;
};

struct step {
	enum kind kind;
	unsigned int slot;
	struct shape shape;
	uint64_t sum; /* what an addition should fetch */
};

struct queue {
	uint64_t posted, completed;
	bool failed;
};

struct flow {
	struct node *node;
	DAT_EP_HANDLE ep;
	struct buf memory;
	bool allocated;
	struct hello own, far;
	bool active, up, leaving;
	int ending;	 /* the number of its last connection event, or 0 */
	uint64_t budget; /* steps yet to start */
	struct queue requests, receives;
	struct step steps[FLOW_REQUESTS];
	struct shape written[FLOW_SLOTS];
	bool reading[FLOW_SLOTS];
	uint64_t asked, answered;   /* our questions */
	uint64_t received, replied; /* and the other end's */
	uint64_t added;
};

struct node {
	struct side *side;
	DAT_EVD_HANDLE evd;
	struct buf pattern;
	size_t most;  /* bytes in a transfer; alike at both ends */
	bool polls;   /* instead of waiting */
	bool mirrors; /* each question that it receives adds a step to that flow's budget */
	bool faults;  /* peers may die, so work may fail otherwise than by a flush */
	uint64_t operations, bytes;
	/* Optional. The first gets a flow that is about to be accepted; the second may free its. */
	void (*arrived)(struct flow *flow);
	void (*ended)(struct flow *flow);
};

struct node *new_node(struct side *s, size_t most);
/* The node accepts every request that comes there. */
struct contact node_listen(struct node *node);
/* Handles one event, or returns false after so many microseconds. */
bool serve(struct node *node, uint64_t time);
/* Handles events until `done` holds, and fails if they cease first. */
void serve_until(struct flow *flow, bool (*done)(const struct flow *flow));

struct flow *flow_connect(struct node *node, struct contact to);
void flow_run(struct flow *flow, uint64_t steps);
void flow_leave(struct flow *flow, DAT_CLOSE_FLAGS how);
void flow_free(struct flow *flow);
/* The flow is connected and all its steps are complete, or it is over. */
bool flow_is_idle(const struct flow *flow);
/* The flow has ended, and all that was posted has completed. */
bool flow_is_over(const struct flow *flow);

#ifndef FIXTURE_SOURCE
#define serve(...) AT(serve(__VA_ARGS__))
#define serve_until(...) AT(serve_until(__VA_ARGS__))
#endif

#endif
