/* SPDX-License-Identifier: BSD-2-Clause */
/* The address that an adapter is given. */
#include "providers/soft/soft.h"

bool soft_is_wildcard(const union adapl_addr *addr)
{
	if (addr->sa.sa_family == AF_INET6)
		return IN6_IS_ADDR_UNSPECIFIED(&addr->in6.sin6_addr);
	return addr->in.sin_addr.s_addr == htonl(INADDR_ANY);
}

int soft_choose_address(struct adapl_ia *ia, const char *where, union adapl_addr *addr,
			bool *wildcard)
{
	int err = where ? adapl_addr_lookup(ia, where, addr) : 0;

	if (err)
		return err;
	*wildcard = !where || soft_is_wildcard(addr);
	if (*wildcard)
		addr->in = (struct sockaddr_in){ AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 } };
	return 0;
}
