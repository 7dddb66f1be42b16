/* SPDX-License-Identifier: BSD-2-Clause */
/* The methods of checking memory, in order: first those that populate nothing, cheapest first. */
#include <errno.h>

#include "dapl/util/access.h"

int adapl_access_check(const struct adapl_access *access)
{
	int err = adapl_maps_query(access);

	if (err == EAGAIN)
		err = adapl_probe_range(access, false);
	if (err == EAGAIN)
		err = adapl_maps_read(access);
	if (err == EAGAIN)
		err = adapl_probe_range(access, true);
	return err;
}
