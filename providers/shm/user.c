/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The kernel reports every user that our namespace does not map as one id, the overflow id; see
 * user_namespaces(7). That id names one user only in a namespace that maps them all.
 */
#include <errno.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <anydapl/services.h>

#include "providers/shm/user.h"

#define NO_UID ((uid_t)-1)

enum {
	DEFAULT_OVERFLOW_UID = 65534
};

/* Orders no other memory. */
static _Atomic uid_t ambiguous_uid = DEFAULT_OVERFLOW_UID;

/* Adds up one column of a file of numbers. `*sum` is set only if all of the file was read. */
static int sum_column(const char *path, unsigned int column, uint64_t *sum)
{
	FILE *file = fopen(path, "re");
	uint64_t total = 0;
	char line[64];
	int err = ENODATA;

	if (!file)
		return errno;
	while (fgets(line, sizeof(line), file)) {
		char *next = line;

		for (unsigned int i = 0; i < column; i++)
			(void)strtoull(next, &next, 10);
		total += strtoull(next, NULL, 10);
		err = 0;
	}
	if (ferror(file))
		err = errno;
	(void)fclose(file);
	if (!err)
		*sum = total;
	return err;
}

/* What /proc does not show is taken to be a partial map, and the default overflow id. */
int shm_read_user_namespace(void)
{
	uint64_t mapped = 0, overflow = DEFAULT_OVERFLOW_UID;
	int err = sum_column("/proc/self/uid_map", 2, &mapped);

	if (adapl_is_shortage(err))
		return err;
	/* Ranges cannot overlap. A kernel built without user namespaces has no map. */
	if (mapped == UINT32_MAX || (err == ENOENT && !access("/proc/self/status", F_OK))) {
		ambiguous_uid = NO_UID;
		return 0;
	}
	err = sum_column("/proc/sys/kernel/overflowuid", 0, &overflow);
	if (adapl_is_shortage(err))
		return err;
	ambiguous_uid = (uid_t)overflow;
	return 0;
}

bool shm_uid_is_ambiguous(uid_t uid)
{
	return uid == ambiguous_uid;
}
