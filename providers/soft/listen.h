/* SPDX-License-Identifier: BSD-2-Clause */
/* A listening socket, and the clients that it has accepted but that have yet to speak. */
#ifndef SOFT_LISTEN_H
#define SOFT_LISTEN_H

#include <anydapl/transport.h>

enum {
	/* The oldest makes way for one more. */
	SOFT_MAX_PENDING = 256,
	/* Seconds that a client has for its request. */
	SOFT_REQUEST_TIME = 10,
};

/* Part of a link's connection. */
struct soft_client {
	struct soft_listener *listener;
	struct adapl_list node;
	uint64_t due;
	bool has_key; /* it has shown that, and needs a round trip more for its request */
};

struct soft_listener_ops {
	/* Makes a connection, or returns NULL. It owns `fd` either way. */
	struct soft_client *(*admit)(struct soft_listener *listener, int fd);
	/* Reads what has come, and calls soft_client_heard() unless more is needed. */
	void (*hear)(struct soft_client *client);
	void (*destroy)(struct soft_client *client);
	bool takes_descriptors; /* its sockets can, so a stranger's go to adapl_discard() */
};

struct soft_listener {
	struct adapl_listener base;
	const struct soft_listener_ops *ops;
	struct adapl_ia *ia;
	uint64_t request_time;
	struct adapl_watch watch;
	struct adapl_timer resume, expiry;
	struct adapl_list silent; /* oldest first */
	unsigned int num_silent;
	bool complained;
};

/* Listens on a bound socket, which stays the caller's. `listener` starts zeroed. */
int soft_listener_start(struct soft_listener *listener, struct adapl_ia *ia,
			const struct soft_listener_ops *ops, int fd, uint64_t request_time);
/* Destroys the silent clients. */
void soft_listener_stop(struct soft_listener *listener);
/* The client has spoken or gone, and is the link's from here on. */
void soft_client_heard(struct soft_client *client);

#endif
