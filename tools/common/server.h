/* SPDX-License-Identifier: BSD-2-Clause */
/* Where a tool's server listens, and a server that runs as a child of its client. */
#ifndef TOOL_SERVER_H
#define TOOL_SERVER_H

#include <netdb.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

#include <dat2/udat.h>

struct tool_location {
	struct sockaddr_storage address;
	DAT_CONN_QUAL qualifier;
};

struct tool_host {
	char text[NI_MAXHOST];
};

/* An adapter's address, or a peer's, in digits. */
struct tool_host tool_host(const struct sockaddr *address);
struct tool_location tool_location(const struct sockaddr *address, DAT_CONN_QUAL qualifier);
/*
 * Finds the address of `host` that best suits an adapter at `own`. Returns getaddrinfo()'s
 * result.
 */
int tool_resolve(const char *host, const struct sockaddr *own, struct sockaddr_storage *address);
/* Each connection may need a descriptor. If this fails, a connect reports the lack later. */
void tool_raise_descriptor_limit(void);

/* Forks, before any adapter is open. Returns true in the child, which is to be the server. */
bool tool_fork_server(void);
/* For the child, once it listens. */
void tool_announce_server(const struct tool_location *location);
/* For the parent. These return NULL, or what went wrong; a child that exited has said why. */
const char *tool_await_server(uint64_t timeout_ns, struct tool_location *location);
const char *tool_reap_server(uint64_t timeout_ns);

#endif
