/* SPDX-License-Identifier: BSD-2-Clause */
/* A hash table from a 32-bit memory key to the object that embeds it. */
#ifndef ADAPL_KEYMAP_H
#define ADAPL_KEYMAP_H

#include <anydapl/services.h>

struct adapl_key {
	struct adapl_key *next;
	uint32_t value;
};

struct adapl_keymap {
	struct adapl_key **buckets;
	unsigned int shift; /* 32 less the logarithm of the number of buckets */
	uint32_t count;
};

ADAPL_API int adapl_keymap_init(struct adapl_keymap *map);
ADAPL_API void adapl_keymap_destroy(struct adapl_keymap *map);
ADAPL_API void adapl_keymap_add(struct adapl_keymap *map, struct adapl_key *key);
ADAPL_API void adapl_keymap_remove(struct adapl_keymap *map, struct adapl_key *key);

/* Fibonacci hashing: devices put their index in any part of a key. */
static inline struct adapl_key **adapl_keymap_bucket(const struct adapl_keymap *map, uint32_t value)
{
	return &map->buckets[(value * UINT32_C(0x9e3779b1)) >> map->shift];
}

static inline struct adapl_key *adapl_keymap_find(const struct adapl_keymap *map, uint32_t value)
{
	struct adapl_key *key = *adapl_keymap_bucket(map, value);

	while (key && key->value != value)
		key = key->next;
	return key;
}

#endif
