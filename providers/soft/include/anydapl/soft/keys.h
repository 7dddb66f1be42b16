/* SPDX-License-Identifier: BSD-2-Clause */
/* The table of memory keys. Only its owner writes it, but other processes may read it. */
#ifndef SOFT_KEYS_H
#define SOFT_KEYS_H

#include <stdatomic.h>

#include <anydapl/transport.h>

/* A key is an index into the table, below a tag that changes each time the entry is reused. */
enum {
	SOFT_INDEX_BITS = 18,
	SOFT_KEYS = 1 << SOFT_INDEX_BITS,
	SOFT_MAX_MWS = SOFT_KEYS / 4 - 1,
	SOFT_MAX_MRS = SOFT_KEYS / 4 * 3,
};

struct soft_grant {
	uint32_t access;
	uint32_t pd;
	uint32_t conn; /* the only connection that may use it, or 0 */
	uint64_t addr, length;
	uint64_t place; /* where the link keeps that memory for peers to map, or 0 */
};

struct soft_key {
	/* The key, below a generation count. 0 while the entry is invalid. */
	_Atomic uint64_t stamp;
	_Atomic uint32_t access, pd, conn;
	_Atomic uint64_t addr, length, place;
};

/* In `access`, beside DAT's privileges. */
enum {
	SOFT_ACCESS_WINDOW = 0x8000
};

/* The protection domain and connection that an access comes through. */
struct soft_identity {
	uint32_t pd, conn;
};

static inline const struct soft_key *soft_key_entry(const struct soft_key *table, uint32_t key)
{
	return &table[key % SOFT_KEYS];
}

/* Sequentially consistent: it pairs with the withdrawal of a key, which then looks for users. */
static inline uint64_t soft_key_stamp(const struct soft_key *table, uint32_t key)
{
	return atomic_load(&soft_key_entry(table, key)->stamp);
}

static inline bool soft_key_live(const struct soft_key *table, uint32_t key)
{
	return (uint32_t)soft_key_stamp(table, key) == key && key;
}

/* Whether `key` gives `who` that access to that range. If so, `place` is where the range starts. */
static inline bool soft_key_allows(const struct soft_key *table, uint32_t key,
				   struct soft_identity who, uint32_t access, uint64_t addr,
				   uint64_t length, uint64_t *place)
{
	const struct soft_key *entry = soft_key_entry(table, key);
	uint64_t stamp = soft_key_stamp(table, key);
	struct soft_grant grant;

	if ((uint32_t)stamp != key || !key)
		return false;
	/* Acquire loads, so that an entry reused meanwhile fails the second check of its stamp. */
	grant = (struct soft_grant){ entry->access, entry->pd,	   entry->conn,
				     entry->addr,   entry->length, entry->place };
	if (place)
		*place = grant.place ? grant.place + (addr - grant.addr) : 0;
	return soft_key_stamp(table, key) == stamp && grant.pd == who.pd &&
	       (!grant.conn || grant.conn == who.conn) && (grant.access & access) == access &&
	       addr - grant.addr <= grant.length && length <= grant.length - (addr - grant.addr);
}

#endif
