/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Memory regions and memory windows: publishing keys, binding and remote invalidation. None of
 * these touches the memory.
 */
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>

#include "providers/soft/engine.h"

enum {
	/*
	 * Entries that are free before one is reused, so that a stale key stays invalid for long.
	 */
	QUARANTINE = 64,
	TABLE_SIZE = SOFT_KEYS * sizeof(struct soft_key),
	SPINS = 1000,
};

/* The private side of an entry, as a region or as a window. */
struct slot {
	union {
		struct adapl_mr mr;
		struct adapl_mw mw;
	};
	uint32_t key; /* the latest that was handed out */
	uint32_t stride;
	bool for_conn;
	struct adapl_list node;
};

/*
 * Over a network a key is all that guards memory, so its tags are random. Entries are used in a
 * row, which keeps the table small, but from a random start.
 */
static struct slot *new_slot(struct soft_engine *engine)
{
	struct slot *slot = malloc(sizeof(*slot));
	uint32_t random[2];

	if (!slot || getrandom(random, sizeof(random), 0) < 0) {
		adapl_free(slot);
		return NULL;
	}
	slot->key = random[0] << SOFT_INDEX_BITS |
		    (1 + (engine->secret % SOFT_KEYS + engine->next_index++) % (SOFT_KEYS - 1));
	/* An odd stride visits every tag before it repeats one. */
	slot->stride = (random[1] | 1) << SOFT_INDEX_BITS;
	return slot;
}

static struct slot *get_slot(struct soft_engine *engine)
{
	struct slot *slot;

	if (engine->num_free > QUARANTINE ||
	    (engine->num_free && engine->next_index == SOFT_KEYS)) {
		slot = adapl_container_of(engine->free_slots.next, struct slot, node);
		adapl_list_del(&slot->node);
		engine->num_free--;
		return slot;
	}
	return engine->next_index < SOFT_KEYS ? new_slot(engine) : NULL;
}

static uint32_t next_key(struct slot *slot)
{
	return slot->key += slot->stride;
}

static void publish(struct soft_engine *engine, uint32_t key, const struct soft_grant *grant)
{
	struct soft_key *entry = &engine->dev.keys[key % SOFT_KEYS];

	/* All of these release, and pair with the loads in soft_key_allows(). */
	atomic_store_explicit(&entry->access, grant->access, memory_order_release);
	atomic_store_explicit(&entry->pd, grant->pd, memory_order_release);
	atomic_store_explicit(&entry->conn, grant->conn, memory_order_release);
	atomic_store_explicit(&entry->addr, grant->addr, memory_order_release);
	atomic_store_explicit(&entry->length, grant->length, memory_order_release);
	atomic_store_explicit(&entry->place, grant->place, memory_order_release);
	atomic_store_explicit(&entry->stamp, (uint64_t)++engine->grants << 32 | key,
			      memory_order_release);
}

/* Serialises the withdrawal of keys, and binds. */
void soft_lock_windows(struct soft_device *dev)
{
	pthread_mutex_lock(&soft_engine_of(&dev->base)->windows_mutex);
}

void soft_unlock_windows(struct soft_device *dev)
{
	pthread_mutex_unlock(&soft_engine_of(&dev->base)->windows_mutex);
}

/*
 * Waits for workers that are still copying through a memory window's key. For a region the core
 * does this by taking each worker's lock, which one worker cannot do for another.
 */
static void wait_for_workers(struct soft_engine *engine)
{
	for (size_t i = 0; i < ADAPL_MAX_WORKERS; i++) {
		/* Pairs with the atomic OR in soft_check_key(), and with soft_release_key(). */
		uint32_t count = engine->window_use[i].count;

		for (uint64_t tries = 0; count % 2 && engine->window_use[i].count == count;
		     tries++) {
			if (tries < SPINS)
				adapl_cpu_relax();
			else
				adapl_short_sleep();
		}
	}
}

/* Withdraws whichever key has the same entry as `any`. A window's needs soft_lock_windows(). */
static void withdraw(struct soft_engine *engine, uint32_t any)
{
	const uint32_t writes = DAT_MEM_PRIV_WRITE_FLAG | DAT_IB_MEM_PRIV_REMOTE_ATOMIC;
	struct soft_key *entry = &engine->dev.keys[any % SOFT_KEYS];
	const struct soft_link *link = engine->domain->link;
	/* Pairs with soft_key_stamp() in a peer or a worker that has announced its access. */
	uint32_t key = (uint32_t)atomic_exchange(&entry->stamp, 0);

	if (key && entry->access & SOFT_ACCESS_WINDOW)
		wait_for_workers(engine);
	if (key && entry->access & writes && link->revoke)
		link->revoke(engine->domain, key);
}

static void put_slot(struct soft_engine *engine, struct slot *slot)
{
	withdraw(engine, slot->key);
	adapl_list_add(&engine->free_slots, &slot->node);
	engine->num_free++;
}

int soft_keys_init(struct soft_engine *engine)
{
	void *table;

	if (getrandom(&engine->secret, sizeof(engine->secret), 0) < 0)
		return errno;
	pthread_mutex_init(&engine->windows_mutex, NULL);
	engine->next_index = 1;
	adapl_list_init(&engine->free_slots);
	if (engine->dev.keys)
		return 0;
	/* Mapped, so that only the entries in use take memory. */
	table = mmap(NULL, TABLE_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (table == MAP_FAILED)
		return ENOMEM;
	engine->dev.keys = table;
	engine->owns_keys = true;
	return 0;
}

void soft_keys_destroy(struct soft_engine *engine)
{
	adapl_list_for_each(node, &engine->free_slots)
		adapl_free(adapl_container_of(node, struct slot, node));
	if (engine->owns_keys)
		munmap(engine->dev.keys, TABLE_SIZE);
}

int soft_reg_mr(struct adapl_pd *pd, void *addr, size_t length, DAT_MEM_PRIV_FLAGS access,
		struct adapl_mr **mr)
{
	struct soft_engine *engine = soft_engine_of(pd->dev);
	struct soft_domain *domain = engine->domain;
	uint64_t place = domain->link->locate ? domain->link->locate(domain, addr, length) : 0;
	struct slot *slot = get_slot(engine);

	if (!slot)
		return ENOMEM;
	slot->mr.lkey = slot->mr.rkey = next_key(slot);
	publish(engine, slot->key,
		&(struct soft_grant){ access, soft_pd_id(pd), 0, (uintptr_t)addr, length, place });
	*mr = &slot->mr;
	return 0;
}

void soft_dereg_mr(struct adapl_pd *pd, struct adapl_mr *mr)
{
	put_slot(soft_engine_of(pd->dev), adapl_container_of(mr, struct slot, mr));
}

int soft_alloc_mw(struct adapl_pd *pd, bool for_conn, struct adapl_mw **mw)
{
	struct slot *slot = get_slot(soft_engine_of(pd->dev));

	if (!slot)
		return ENOMEM;
	slot->mw.pd = pd;
	slot->for_conn = for_conn;
	*mw = &slot->mw;
	return 0;
}

void soft_free_mw(struct adapl_mw *mw)
{
	struct soft_engine *engine = soft_engine_of(mw->pd->dev);

	soft_lock_windows(&engine->dev);
	put_slot(engine, adapl_container_of(mw, struct slot, mw));
	soft_unlock_windows(&engine->dev);
}

uint32_t soft_next_key(struct adapl_mw *mw)
{
	return next_key(adapl_container_of(mw, struct slot, mw));
}

static bool rebind(struct soft_conn *conn, const struct adapl_wr *wr)
{
	struct soft_grant grant = { .access = wr->bind.access | SOFT_ACCESS_WINDOW };
	struct soft_engine *engine = soft_engine_of(&conn->dev->base);

	withdraw(engine, wr->rkey);
	if (!wr->bind.mr)
		return true;
	grant.pd = conn->self.pd;
	if (adapl_container_of(wr->bind.mw, struct slot, mw)->for_conn)
		grant.conn = conn->self.conn;
	grant.addr = wr->sge[0].virtual_address;
	grant.length = wr->sge[0].segment_length;
	if (!soft_key_allows(engine->dev.keys, wr->bind.mr->lkey, conn->self, 0, grant.addr,
			     grant.length, &grant.place))
		return false;
	publish(engine, wr->rkey, &grant);
	return true;
}

bool soft_bind(struct soft_conn *conn, const struct adapl_wr *wr)
{
	bool bound;

	if (!wr->bind.mw)
		return false;
	soft_release_key(conn);
	soft_lock_windows(conn->dev);
	bound = rebind(conn, wr);
	soft_unlock_windows(conn->dev);
	return bound;
}

bool soft_invalidate(struct soft_conn *conn, uint32_t key)
{
	bool allowed;

	soft_release_key(conn);
	soft_lock_windows(conn->dev);
	allowed = soft_key_allows(conn->keys, key, conn->self, SOFT_ACCESS_WINDOW,
				  soft_key_entry(conn->keys, key)->addr, 0, NULL);
	if (allowed)
		withdraw(soft_engine_of(&conn->dev->base), key);
	soft_unlock_windows(conn->dev);
	return allowed;
}
