/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Fixtures for groups. A group is a set of endpoints that share a DTO EVD, a CNO or an SRQ. A
 * provider may give each its own lock and thread, and no program may see a difference.
 */
#ifndef CONFORM_GROUP_H
#define CONFORM_GROUP_H

#include "test/conformance/fixture.h"

/* A copy of `s` with new DTO EVDs and no endpoint. It shares all else, and is never closed. */
struct side *empty_group(struct side *s);
/* The same with an endpoint. */
struct side *new_group(struct side *s);

/* A connection from `peer->ep` to `own->ep`. */
struct flow {
	struct side *own, *peer;
	struct buf inbox, outbox; /* own's and peer's, for messages */
	uint64_t messages;	  /* how many have been posted; also the last one's cookie */
	/* For start_traffic() */
	struct buf own_data, peer_data;
	pthread_t thread;
	atomic_bool stop;
	atomic_uint rounds;
};

/* Connects `own->ep` to a new group of `peer`. */
struct flow *new_flow(struct side *own, struct side *peer);
/* Posts a receive on `own->ep`, and a send to it. */
void post_message(struct flow *flow);
/* Checks that message's receive completion and its bytes, and takes the send's completion. */
void expect_message(struct flow *flow, DAT_EVENT received);
/* Data reaches `own` while it polls, while it waits and while it makes no call. */
void expect_progress(struct flow *flow);

/* A thread that writes both ways and checks each completion. It uses only the request EVDs. */
void start_traffic(struct flow *flow);
/* Returns when that thread has made a whole round since the call. */
void await_traffic(struct flow *flow);
void stop_traffic(struct flow *flow);

#ifndef FIXTURE_SOURCE
#define empty_group(...) AT(empty_group(__VA_ARGS__))
#define new_group(...) AT(new_group(__VA_ARGS__))
#define new_flow(...) AT(new_flow(__VA_ARGS__))
#define post_message(...) AT(post_message(__VA_ARGS__))
#define expect_message(...) AT(expect_message(__VA_ARGS__))
#define expect_progress(...) AT(expect_progress(__VA_ARGS__))
#define start_traffic(...) AT(start_traffic(__VA_ARGS__))
#define await_traffic(...) AT(await_traffic(__VA_ARGS__))
#define stop_traffic(...) AT(stop_traffic(__VA_ARGS__))
#endif

#endif
