/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The control connection of a test:
 *
 *	client			server
 *	PLAN		->
 *			<-	ADMITTED	the test is within the server's memory limit
 *			<-	OFFER	for each endpoint, which the client then connects
 *			<-	READY
 *	ALIVE		<->	ALIVE	while the client's threads run
 *	DONE		<->	DONE
 *
 * Either end may send FAILED in place of its next message. So the client speaks first and at most
 * three messages are ever unread, which suits an adapter that does not wait for a late receive.
 */
#ifndef DAPLTEST_CONTROL_H
#define DAPLTEST_CONTROL_H

#include "tools/dapltest/handshake.h"

enum dt_message_type {
	DT_PLAN,
	DT_ADMITTED,
	DT_OFFER,
	DT_READY,
	DT_ALIVE,
	DT_DONE,
	DT_FAILED,
};

/* What one end has completed, not counting the messages that validation adds. */
struct dt_totals {
	uint64_t requests;
	uint64_t bytes[DT_TRANSFERS];
};

struct dt_message {
	uint32_t type;
	uint32_t token;		 /* OFFER */
	DAT_CONN_QUAL qualifier; /* OFFER */
	struct dt_totals totals; /* the server's DONE */
	union {
		struct dt_plan plan;
		uint32_t words[sizeof(struct dt_plan) / sizeof(uint32_t)];
		char reason[512];
	};
};

struct dt_control {
	struct dt_waiter waiter;
	struct dt_memory memory;
	struct dt_evds evds;
	DAT_EP_HANDLE ep;
	bool may_send;
	bool peer_failed;
};

/* Creates the endpoint, with its receives posted. The waiter must be set. */
bool dt_control_create(struct dt_control *control, struct dt_scope *scope);
bool dt_control_send(struct dt_control *control, const struct dt_message *message);
/* The peer's FAILED is a failure here too. */
bool dt_control_receive(struct dt_control *control, struct dt_message *message);
bool dt_control_expect(struct dt_control *control, enum dt_message_type type,
		       struct dt_message *message);
/* For when no message is expected: fails if the peer has failed or gone. */
bool dt_control_check(struct dt_control *control);
/* After a failure: tells the peer the reason, and adds the peer's own if it has one. */
void dt_control_abort(struct dt_control *control);

#endif
