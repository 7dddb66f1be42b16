/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A hash table from a 32-bit memory key to the object that embeds it. While one thread changes it,
 * others may search a copy of its struct adapl_keytable.
 */
#ifndef ADAPL_KEYMAP_H
#define ADAPL_KEYMAP_H

#include <stdatomic.h>

#include <anydapl/services.h>

struct adapl_key {
	/* Successive tables use these in turn, so that growing leaves the old chains whole. */
	struct adapl_key *_Atomic next[2];
	uint32_t value;
};

struct adapl_keytable {
	struct adapl_key *_Atomic *buckets;
	unsigned int shift; /* 32 less the logarithm of the number of buckets */
	unsigned int side;  /* the index into `next` */
};

struct adapl_keymap {
	struct adapl_keytable table;
	uint32_t count;
};

int adapl_keymap_init(struct adapl_keymap *map);
void adapl_keymap_destroy(struct adapl_keymap *map);
/* If the table has grown, returns its old buckets, to be freed once no reader has them. */
void *adapl_keymap_insert(struct adapl_keymap *map, struct adapl_key *key);
/* `key` keeps its links, since a reader may still be traversing it. */
void adapl_keymap_remove(struct adapl_keymap *map, struct adapl_key *key);

/* For a table whose readers take the writer's lock. */
static inline void adapl_keymap_add(struct adapl_keymap *map, struct adapl_key *key)
{
	adapl_free(adapl_keymap_insert(map, key));
}

/* Fibonacci hashing: devices put their index in any part of a key. */
static inline struct adapl_key *_Atomic *adapl_key_bucket(const struct adapl_keytable *table,
							  uint32_t value)
{
	return &table->buckets[(value * UINT32_C(0x9e3779b1)) >> table->shift];
}

/* The loads here pair with the stores in keymap.c. */
static inline struct adapl_key *adapl_key_next(const struct adapl_keytable *table,
					       const struct adapl_key *key)
{
	return atomic_load_explicit(&key->next[table->side], memory_order_acquire);
}

static inline struct adapl_key *adapl_key_find(const struct adapl_keytable *table, uint32_t value)
{
	struct adapl_key *key =
		atomic_load_explicit(adapl_key_bucket(table, value), memory_order_acquire);

	while (key && adapl_unlikely(key->value != value))
		key = adapl_key_next(table, key);
	return key;
}

#endif
