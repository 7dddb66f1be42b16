/* SPDX-License-Identifier: BSD-2-Clause */
/* Sockets for connection set-up: making them, and listening with a bound on pending clients. */
#ifndef ADAPL_SOCKET_H
#define ADAPL_SOCKET_H

#include "transport.h"

/* These return a non-blocking socket, or an errno value negated. */
ADAPL_API int adapl_socket_new(int family, int type);
/* `addr` is NULL for every address of this host. A stream with port 0 gets one when it connects. */
ADAPL_API int adapl_socket_bound(int type, const union adapl_addr *addr, uint16_t port);

/* Both return the port, and leave it out of the address. */
ADAPL_API uint16_t adapl_socket_local_name(int fd, union adapl_addr *addr);
ADAPL_API uint16_t adapl_socket_remote_name(int fd, union adapl_addr *addr);
/* Takes the pending error. */
ADAPL_API int adapl_socket_error(int fd);
/* Shuts the socket down first, since a child between fork and exec may still hold it. */
ADAPL_API void adapl_socket_close(int fd);

enum {
	/* Pending clients of one listener. The oldest is dropped for one more. */
	ADAPL_MAX_PENDING = 256,
	/* Seconds that a client has for its request. */
	ADAPL_REQUEST_TIME = 10,
};

/* A client that has been accepted and has yet to send its request. Part of a connection. */
struct adapl_client {
	struct adapl_acceptor *acceptor;
	struct adapl_list node;
	uint64_t due;
	bool authenticated; /* by the shared key; not dropped before `due` */
};

/* All of these have the adapter's lock. */
struct adapl_acceptor_ops {
	/* Makes a connection, or returns NULL. It owns `fd` either way. */
	struct adapl_client *(*admit)(struct adapl_acceptor *acceptor, int fd);
	/* Reads what has come, and calls adapl_client_done() unless more is needed. */
	void (*read)(struct adapl_client *client);
	void (*destroy)(struct adapl_client *client);
	/* Optional. Says why no client should be accepted for now, or returns NULL. */
	const char *(*must_pause)(void);
};

/* A listener on a socket. */
struct adapl_acceptor {
	struct adapl_listener base;
	const struct adapl_acceptor_ops *ops;
	struct adapl_ia *ia;
	uint64_t request_time;
	struct adapl_watch watch;
	struct adapl_timer resume, expiry;
	struct adapl_list pending; /* oldest first */
	unsigned int num_pending;
	bool warned;
};

/* Listens on a bound socket, which stays the caller's. `acceptor` starts zeroed. */
ADAPL_API int adapl_acceptor_start(struct adapl_acceptor *acceptor, struct adapl_ia *ia,
				   const struct adapl_acceptor_ops *ops, int fd,
				   uint64_t request_time);
/* Destroys the pending clients. */
ADAPL_API void adapl_acceptor_stop(struct adapl_acceptor *acceptor);
/* The client has sent its request or has gone, and is no longer the acceptor's. */
ADAPL_API void adapl_client_done(struct adapl_client *client);

#endif
