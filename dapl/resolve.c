/* SPDX-License-Identifier: BSD-2-Clause */
/* Finding the address that an interface, a number or a host name stands for. */
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>

#include "dapl/cm.h"

/* Keeps the first address, unless a later one is the first of IPv4. */
static void consider(union adapl_addr *best, const struct sockaddr *candidate)
{
	if (candidate && best->sa.sa_family != AF_INET &&
	    (!best->sa.sa_family || candidate->sa_family == AF_INET))
		adapl_addr_import(best, candidate);
}

static int from_interface(const char *name, union adapl_addr *addr)
{
	struct ifaddrs *list;
	int err = ENODEV;

	if (getifaddrs(&list))
		return errno;
	for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next) {
		if (strcmp(entry->ifa_name, name) != 0)
			continue;
		err = EADDRNOTAVAIL;
		consider(addr, entry->ifa_addr);
	}
	freeifaddrs(list);
	return addr->sa.sa_family ? 0 : err;
}

static bool is_shortage(int err)
{
	return err == ENOMEM || err == ENOBUFS || err == EMFILE || err == ENFILE;
}

int adapl_addr_resolve(const char *where, bool dns, union adapl_addr *addr)
{
	struct addrinfo hints = { .ai_flags = dns ? 0 : AI_NUMERICHOST }, *list;
	int err;

	memset(addr, 0, sizeof(*addr));
	/* Only ENODEV says that it is no interface; without a descriptor, errno says nothing. */
	err = if_nametoindex(where) || errno != ENODEV ? from_interface(where, addr) : ENODEV;
	if (!err || err == EADDRNOTAVAIL || is_shortage(err))
		return err;
	err = getaddrinfo(where, NULL, &hints, &list);
	if (err == EAI_MEMORY)
		return ENOMEM;
	if (err)
		return err == EAI_SYSTEM && is_shortage(errno) ? errno : ENODEV;
	for (const struct addrinfo *entry = list; entry; entry = entry->ai_next)
		consider(addr, entry->ai_addr);
	freeaddrinfo(list);
	return addr->sa.sa_family ? 0 : ENODEV;
}

int adapl_addr_lookup(const struct adapl_ia *ia, const char *where, union adapl_addr *addr)
{
	int err = adapl_addr_resolve(where, true, addr);

	if (err == EADDRNOTAVAIL)
		adapl_log(ia, ADAPL_LOG_ERROR, "interface '%s' has no address", where);
	else if (err == ENODEV)
		adapl_log(ia, ADAPL_LOG_ERROR,
			  "'%s' is not an interface, an address or a known host", where);
	else if (err)
		adapl_log(ia, ADAPL_LOG_ERROR, "cannot look up '%s': %s", where, strerror(err));
	return err;
}
