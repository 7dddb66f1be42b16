/* SPDX-License-Identifier: BSD-2-Clause */
/* IPv4 and IPv6 addresses, and their ports. */
#include <arpa/inet.h>

#include "dapl/net/net.h"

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

bool adapl_addr_is_link_local(const union adapl_addr *addr)
{
	if (addr->sa.sa_family == AF_INET6)
		return IN6_IS_ADDR_LINKLOCAL(&addr->in6.sin6_addr);
	return ntohl(addr->in.sin_addr.s_addr) >> 16 == (169 << 8 | 254);
}

bool adapl_addr_is_wildcard(const union adapl_addr *addr)
{
	if (addr->sa.sa_family == AF_INET6)
		return IN6_IS_ADDR_UNSPECIFIED(&addr->in6.sin6_addr);
	return addr->in.sin_addr.s_addr == htonl(INADDR_ANY);
}

bool adapl_addr_equal(const union adapl_addr *a, const union adapl_addr *b)
{
	if (a->sa.sa_family != b->sa.sa_family)
		return false;
	if (a->sa.sa_family == AF_INET6)
		return IN6_ARE_ADDR_EQUAL(&a->in6.sin6_addr, &b->in6.sin6_addr);
	return a->in.sin_addr.s_addr == b->in.sin_addr.s_addr;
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

uint16_t adapl_port_of(uint64_t qual, uint16_t lowest)
{
	/* As libdaplofa has them, so that the two find each other. */
	const unsigned int fold_base = 33534, fold_range = 32001;

	return qual >= lowest && qual <= UINT16_MAX ? qual : fold_base + qual % fold_range;
}
