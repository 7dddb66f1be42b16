/* SPDX-License-Identifier: BSD-2-Clause */
/* This host's addresses, interfaces and ports. */
#ifndef ADAPL_NET_H
#define ADAPL_NET_H

#include "dapl/object/ia.h"

/* Where generated qualifiers come from. */
struct adapl_ports {
	struct adapl_port_range range;
	char reserved[4096]; /* as in ip_local_reserved_ports: 5000,6000-6009 */
};

/* addr.c */
DAT_RETURN adapl_addr_import(union adapl_addr *addr, const struct sockaddr *from);

/* interface.c */
/* Returns 0 if `where` is an interface that is up and has an address, or is such an address. */
int adapl_interface_check(const char *where);

/* route.c */
/* `fd` is a NETLINK_ROUTE socket. ENETUNREACH: there is no default route. */
int adapl_route_source(int fd, int family, union adapl_addr *addr);

/* ports.c */
/* Takes LOW-HIGH. */
int adapl_ports_parse(const char *text, struct adapl_port_range *range);
/* The adapter's own range, or else the kernel's. */
int adapl_ports_get(const struct adapl_ia *ia, struct adapl_ports *ports);
bool adapl_port_is_reserved(const struct adapl_ports *ports, unsigned int port);

#endif
