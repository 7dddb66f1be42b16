/* SPDX-License-Identifier: BSD-2-Clause */
/* A hash table from a 32-bit memory key to the object that embeds it. */
#include <stdlib.h>

#include "dapl/object/keymap.h"

static bool allocate(struct adapl_keytable *table, unsigned int bits)
{
	table->buckets = calloc((size_t)1 << bits, sizeof(*table->buckets));
	table->shift = 32 - bits;
	return table->buckets;
}

static void link_key(const struct adapl_keytable *table, struct adapl_key *key)
{
	struct adapl_key *_Atomic *bucket = adapl_key_bucket(table, key->value);

	atomic_store_explicit(&key->next[table->side], *bucket, memory_order_relaxed);
	/* Pairs with the loads in adapl_key_find(). */
	atomic_store_explicit(bucket, key, memory_order_release);
}

/* Returns the old buckets. Without memory the chains just get longer. */
static void *grow(struct adapl_keytable *table)
{
	const struct adapl_keytable old = *table;
	struct adapl_keytable larger = { .side = !old.side };
	unsigned int bits = 32 - old.shift;

	if (!allocate(&larger, bits + 2))
		return NULL;
	for (size_t i = 0; i < (size_t)1 << bits; i++)
		for (struct adapl_key *key = old.buckets[i]; key; key = adapl_key_next(&old, key))
			link_key(&larger, key);
	*table = larger;
	return (void *)old.buckets;
}

int adapl_keymap_init(struct adapl_keymap *map)
{
	*map = (struct adapl_keymap){ .count = 0 };
	return allocate(&map->table, 6) ? 0 : ENOMEM;
}

void adapl_keymap_destroy(struct adapl_keymap *map)
{
	adapl_free((void *)map->table.buckets);
}

void *adapl_keymap_insert(struct adapl_keymap *map, struct adapl_key *key)
{
	void *old = map->count++ > UINT32_MAX >> map->table.shift ? grow(&map->table) : NULL;

	link_key(&map->table, key);
	return old;
}

void adapl_keymap_remove(struct adapl_keymap *map, struct adapl_key *key)
{
	struct adapl_key *_Atomic *link = adapl_key_bucket(&map->table, key->value);

	while (*link != key)
		link = &(*link)->next[map->table.side];
	*link = adapl_key_next(&map->table, key);
	map->count--;
}
