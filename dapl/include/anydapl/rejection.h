/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Marks a consumer's rejection, in the protocols shared with libdaplofa: the private data starts
 * with the versions of DAT and of the provider, two bytes each.
 */
#ifndef ADAPL_REJECTION_H
#define ADAPL_REJECTION_H

#include <string.h>

#include <anydapl/transport.h>

enum {
	ADAPL_DAT_VERSION_SIZE = 2
};

static const uint8_t adapl_rejection_mark[] = { 2, 0, 2, 0 };

/* Returns where the consumer's data goes. */
static inline void *adapl_mark_rejection(void *to)
{
	return mempcpy(to, adapl_rejection_mark, sizeof(adapl_rejection_mark));
}

/* Leaves the consumer's part in `data`, if the rejection is a consumer's. */
static inline bool adapl_parse_rejection(struct adapl_private_data *data)
{
	if (data->size < sizeof(adapl_rejection_mark) ||
	    memcmp(data->bytes, adapl_rejection_mark, ADAPL_DAT_VERSION_SIZE) != 0)
		return false;
	data->bytes = (const uint8_t *)data->bytes + sizeof(adapl_rejection_mark);
	data->size -= sizeof(adapl_rejection_mark);
	return true;
}

#endif
