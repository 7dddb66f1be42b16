/* SPDX-License-Identifier: BSD-2-Clause */
/* A hash table from a 32-bit memory key to the object that embeds it. */
#include <errno.h>
#include <stdlib.h>

#include "dapl/util/keymap.h"

static int allocate(struct adapl_keymap *map, unsigned int bits)
{
	map->buckets = calloc((size_t)1 << bits, sizeof(struct adapl_key *));
	map->shift = 32 - bits;
	map->count = 0;
	return map->buckets ? 0 : ENOMEM;
}

static void insert(struct adapl_keymap *map, struct adapl_key *key)
{
	struct adapl_key **bucket = adapl_keymap_bucket(map, key->value);

	key->next = *bucket;
	*bucket = key;
	map->count++;
}

/* Without memory the chains just get longer. */
static void grow(struct adapl_keymap *map)
{
	unsigned int bits = 32 - map->shift;
	struct adapl_keymap larger;

	if (allocate(&larger, bits + 2))
		return;
	for (size_t i = 0; i < (size_t)1 << bits; i++) {
		for (struct adapl_key *key = map->buckets[i], *next; key; key = next) {
			next = key->next;
			insert(&larger, key);
		}
	}
	adapl_free(map->buckets);
	*map = larger;
}

int adapl_keymap_init(struct adapl_keymap *map)
{
	return allocate(map, 6);
}

void adapl_keymap_destroy(struct adapl_keymap *map)
{
	adapl_free(map->buckets);
}

void adapl_keymap_add(struct adapl_keymap *map, struct adapl_key *key)
{
	if (map->count > UINT32_MAX >> map->shift)
		grow(map);
	insert(map, key);
}

void adapl_keymap_remove(struct adapl_keymap *map, struct adapl_key *key)
{
	struct adapl_key **link = adapl_keymap_bucket(map, key->value);

	while (*link != key)
		link = &(*link)->next;
	*link = key->next;
	map->count--;
}
