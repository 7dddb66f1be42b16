/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Whether the process may access a range of its memory, found out with no risk of a signal. These
 * calls return 0 if it may, EFAULT if not, and EAGAIN if their method cannot tell.
 */
#ifndef ADAPL_ACCESS_H
#define ADAPL_ACCESS_H

#include <stdbool.h>
#include <stdint.h>

struct adapl_access {
	uintptr_t first, last; /* bytes */
	bool writes;
	bool within_file; /* it is known not to pass the end of a mapped file */
};

/* access.c */
/* Never returns EAGAIN. Needs no lock, and reaches cancellation points. */
int adapl_access_check(const struct adapl_access *access);

/* maps.c */
int adapl_maps_query(const struct adapl_access *access);
int adapl_maps_read(const struct adapl_access *access);

/* probe.c */
/* Without `populate`, it returns EAGAIN unless the probed pages are resident. */
int adapl_probe_range(const struct adapl_access *access, bool populate);
int adapl_probe_page(uintptr_t addr, bool writes, bool populate);

#endif
