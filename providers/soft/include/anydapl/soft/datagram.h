/* SPDX-License-Identifier: BSD-2-Clause */
/* Datagram endpoints. Each has a socket from each link of its adapter. */
#ifndef SOFT_DATAGRAM_H
#define SOFT_DATAGRAM_H

#include <sys/socket.h>

#include <anydapl/soft/conn.h>

enum {
	SOFT_MTU = 4096,
	SOFT_MAX_DATAGRAM = SOFT_MTU + 4, /* with its header */
};

/* What a link that encrypts keeps for the datagrams to one peer. */
struct soft_secret {
	uint64_t id;
	uint8_t key[16];
	uint64_t number;
};

/* All of these have the worker's lock, if the port has an endpoint. */
struct soft_port_ops {
	/* Optional, in place of sendmsg() and recvmsg(). What must be dropped has 0 bytes. */
	ssize_t (*send)(struct soft_port *port, struct soft_secret *secret,
			const struct msghdr *message);
	ssize_t (*receive)(struct soft_port *port, struct msghdr *message);
	/* Closes the socket, and frees the port. */
	void (*close)(struct soft_port *port);
};

/* The link fills in `ops`, `domain`, `qpn` and the watch's bound socket. */
struct soft_port {
	const struct soft_port_ops *ops;
	struct soft_domain *domain;
	uint32_t qpn;
	struct adapl_watch watch;
	struct soft_port *next; /* another link's, with the same number */
	struct soft_conn *endpoint;
};

/* The port that the link of `conn` has for the datagram endpoint that `conn` is resolving for. */
ADAPL_API struct soft_port *soft_port_for(const struct soft_conn *conn);
/* For soft_resolved(). `secret` may be NULL. Returns NULL for want of memory. */
ADAPL_API struct adapl_ah *soft_create_ah(const struct soft_conn *conn, uint32_t qpn,
					  const struct sockaddr *addr, socklen_t size,
					  const struct soft_secret *secret);

#endif
