/* SPDX-License-Identifier: BSD-2-Clause */
/* The address that an adapter is given. */
#include "providers/soft/soft.h"

int soft_choose_address(struct adapl_ia *ia, const char *where, union adapl_addr *addr,
			bool *wildcard)
{
	int err = where ? adapl_addr_lookup(ia, where, addr) : 0;

	if (err)
		return err;
	*wildcard = !where || adapl_addr_is_wildcard(addr);
	if (*wildcard)
		addr->in = (struct sockaddr_in){ AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 } };
	return 0;
}
