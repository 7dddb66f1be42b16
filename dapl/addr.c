/* SPDX-License-Identifier: BSD-2-Clause */
/* IPv4 and IPv6 addresses. */
#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>

#include "dapl/cm.h"

struct adapl_addr_text adapl_addr_text(const union adapl_addr *addr)
{
	struct adapl_addr_text out = { "" };

	if (addr->sa.sa_family == AF_INET6)
		inet_ntop(AF_INET6, &addr->in6.sin6_addr, out.text, sizeof(out.text));
	else
		inet_ntop(AF_INET, &addr->in.sin_addr, out.text, sizeof(out.text));
	return out;
}

socklen_t adapl_addr_size(const union adapl_addr *addr)
{
	return addr->sa.sa_family == AF_INET6 ? sizeof(addr->in6) : sizeof(addr->in);
}

uint16_t adapl_addr_port(const union adapl_addr *addr)
{
	return ntohs(addr->sa.sa_family == AF_INET6 ? addr->in6.sin6_port : addr->in.sin_port);
}

void adapl_addr_set_port(union adapl_addr *addr, uint16_t port)
{
	if (addr->sa.sa_family == AF_INET6)
		addr->in6.sin6_port = htons(port);
	else
		addr->in.sin_port = htons(port);
}

bool adapl_addr_is_loopback(const union adapl_addr *addr)
{
	if (addr->sa.sa_family == AF_INET6)
		return IN6_IS_ADDR_LOOPBACK(&addr->in6.sin6_addr);
	return ntohl(addr->in.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

DAT_RETURN adapl_addr_import(union adapl_addr *addr, const struct sockaddr *from)
{
	sa_family_t family;

	if (!from)
		return adapl_error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_MALFORMED);
	/* Programs keep addresses in byte arrays, at any alignment. */
	memcpy(&family, from, sizeof(family));
	if (family != AF_INET && family != AF_INET6)
		return adapl_error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED);
	*addr = (union adapl_addr){ .in6.sin6_family = family };
	memcpy(addr, from, adapl_addr_size(addr));
	return DAT_SUCCESS;
}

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

uint16_t adapl_port_of(uint64_t qual, uint16_t lowest)
{
	/* As libdaplofa has them, so that the two find each other. */
	const unsigned int fold_base = 33534, fold_range = 32001;

	return qual >= lowest && qual <= UINT16_MAX ? qual : fold_base + qual % fold_range;
}
