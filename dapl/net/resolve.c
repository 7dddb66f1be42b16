/* SPDX-License-Identifier: BSD-2-Clause */
/* Finding the address that an interface, a number or a host name stands for. */
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <stdio.h>

#include "dapl/net/net.h"

/* The lowest is best. */
static unsigned int rank_of(const union adapl_addr *addr)
{
	return 4 * adapl_addr_is_link_local(addr) + 2 * adapl_addr_is_loopback(addr) +
	       (addr->sa.sa_family == AF_INET6);
}

static int from_interface(const char *name, union adapl_addr *addr)
{
	struct ifaddrs *list;
	int err = ENODEV;

	if (getifaddrs(&list))
		return errno;
	for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next) {
		union adapl_addr found;

		if (strcmp(entry->ifa_name, name) != 0)
			continue;
		err = EADDRNOTAVAIL;
		if (adapl_addr_import(&found, entry->ifa_addr) || adapl_addr_is_link_local(&found))
			continue;
		/* The first, or else the first of IPv4. */
		if (!addr->sa.sa_family ||
		    (addr->sa.sa_family == AF_INET6 && found.sa.sa_family == AF_INET))
			*addr = found;
	}
	freeifaddrs(list);
	return addr->sa.sa_family ? 0 : err;
}

int adapl_addr_resolve(const char *where, bool dns, union adapl_addr *addr)
{
	struct addrinfo hints = { .ai_flags = dns ? 0 : AI_NUMERICHOST }, *list;
	int err;

	memset(addr, 0, sizeof(*addr));
	/* Only ENODEV says that it is no interface; without a descriptor, errno says nothing. */
	err = if_nametoindex(where) || errno != ENODEV ? from_interface(where, addr) : ENODEV;
	if (!err || err == EADDRNOTAVAIL || adapl_is_shortage(err))
		return err;
	err = getaddrinfo(where, NULL, &hints, &list);
	if (err == EAI_MEMORY)
		return ENOMEM;
	if (err)
		return err == EAI_SYSTEM && adapl_is_shortage(errno) ? errno : ENODEV;
	for (const struct addrinfo *entry = list; entry; entry = entry->ai_next) {
		union adapl_addr found;

		if (!adapl_addr_import(&found, entry->ai_addr) &&
		    (!addr->sa.sa_family || rank_of(&found) < rank_of(addr)))
			*addr = found;
	}
	freeaddrinfo(list);
	return addr->sa.sa_family ? 0 : ENODEV;
}

int adapl_addr_lookup(const struct adapl_ia *ia, const char *where, union adapl_addr *addr)
{
	const char *variable = adapl_config_source(ia, where);
	int err = adapl_addr_resolve(where, true, addr);
	char source[64] = "";

	if (variable)
		(void)snprintf(source, sizeof(source), "%s: ", variable);
	if (err == EADDRNOTAVAIL)
		adapl_log(ia, ADAPL_LOG_ERROR,
			  "%sinterface '%s' has no address, or only link-local ones", source,
			  where);
	else if (err == ENODEV)
		adapl_log(ia, ADAPL_LOG_ERROR,
			  "%s'%s' is not an interface, an address or a known host", source, where);
	else if (err)
		adapl_log(ia, ADAPL_LOG_ERROR, "%scannot look up '%s': %s", source, where,
			  strerror(err));
	return err;
}
