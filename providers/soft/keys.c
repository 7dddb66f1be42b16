/* SPDX-License-Identifier: BSD-2-Clause */
/* Regions and windows: handing out keys and taking them back. Neither touches the memory. */
#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>

#include "providers/soft/soft.h"

/* This many freed entries rest before one is reused, so that a stale key stays dead for long. */
enum {
	RESTING = 64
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
static struct slot *new_slot(struct soft_device *dev)
{
	struct slot *slot = malloc(sizeof(*slot));
	uint32_t random[2];

	if (!slot || getrandom(random, sizeof(random), 0) < 0) {
		adapl_free(slot);
		return NULL;
	}
	slot->key = random[0] << SOFT_INDEX_BITS |
		    (1 + (dev->secret % SOFT_KEYS + dev->next_index++) % (SOFT_KEYS - 1));
	/* An odd stride visits every tag before it repeats one. */
	slot->stride = (random[1] | 1) << SOFT_INDEX_BITS;
	return slot;
}

static struct slot *get_slot(struct soft_device *dev)
{
	struct slot *slot;

	if (dev->num_spare > RESTING || (dev->num_spare && dev->next_index == SOFT_KEYS)) {
		slot = adapl_container_of(dev->spare_slots.next, struct slot, node);
		adapl_list_del(&slot->node);
		dev->num_spare--;
		return slot;
	}
	return dev->next_index < SOFT_KEYS ? new_slot(dev) : NULL;
}

static uint32_t next_key(struct slot *slot)
{
	return slot->key += slot->stride;
}

static void publish(struct soft_device *dev, uint32_t key, const struct soft_grant *grant)
{
	struct soft_key *entry = &dev->keys[key % SOFT_KEYS];

	/* All of these release, and pair with the loads in soft_key_allows(). */
	atomic_store_explicit(&entry->access, grant->access, memory_order_release);
	atomic_store_explicit(&entry->pd, grant->pd, memory_order_release);
	atomic_store_explicit(&entry->conn, grant->conn, memory_order_release);
	atomic_store_explicit(&entry->addr, grant->addr, memory_order_release);
	atomic_store_explicit(&entry->length, grant->length, memory_order_release);
	atomic_store_explicit(&entry->place, grant->place, memory_order_release);
	atomic_store_explicit(&entry->stamp, (uint64_t)++dev->grants << 32 | key,
			      memory_order_release);
}

/* Kills whichever key has the same entry as `any`. */
static void withdraw(struct soft_device *dev, uint32_t any)
{
	const uint32_t writes = DAT_MEM_PRIV_WRITE_FLAG | DAT_IB_MEM_PRIV_REMOTE_ATOMIC;
	struct soft_key *entry = &dev->keys[any % SOFT_KEYS];
	/* Pairs with soft_key_stamp() in a peer that has announced a write. */
	uint32_t key = (uint32_t)atomic_exchange(&entry->stamp, 0);

	if (key && entry->access & writes && dev->revoke)
		dev->revoke(dev, key);
}

static void put_slot(struct soft_device *dev, struct slot *slot)
{
	withdraw(dev, slot->key);
	adapl_list_add(&dev->spare_slots, &slot->node);
	dev->num_spare++;
}

void soft_keys_destroy(struct soft_device *dev)
{
	adapl_list_for_each(node, &dev->spare_slots)
		adapl_free(adapl_container_of(node, struct slot, node));
}

int soft_reg_mr(struct adapl_pd *pd, void *addr, size_t length, DAT_MEM_PRIV_FLAGS access,
		uint64_t place, struct adapl_mr **mr)
{
	struct soft_device *dev = soft_device_of(pd->dev);
	struct slot *slot = get_slot(dev);

	if (!slot)
		return ENOMEM;
	slot->mr.lkey = slot->mr.rkey = next_key(slot);
	publish(dev, slot->key,
		&(struct soft_grant){ access, soft_pd_id(pd), 0, (uintptr_t)addr, length, place });
	*mr = &slot->mr;
	return 0;
}

void soft_dereg_mr(struct adapl_pd *pd, struct adapl_mr *mr)
{
	put_slot(soft_device_of(pd->dev), adapl_container_of(mr, struct slot, mr));
}

int soft_alloc_mw(struct adapl_pd *pd, bool for_conn, struct adapl_mw **mw)
{
	struct slot *slot = get_slot(soft_device_of(pd->dev));

	if (!slot)
		return ENOMEM;
	slot->mw.pd = pd;
	slot->for_conn = for_conn;
	*mw = &slot->mw;
	return 0;
}

void soft_free_mw(struct adapl_mw *mw)
{
	put_slot(soft_device_of(mw->pd->dev), adapl_container_of(mw, struct slot, mw));
}

uint32_t soft_next_key(struct adapl_mw *mw)
{
	return next_key(adapl_container_of(mw, struct slot, mw));
}

bool soft_bind(struct soft_conn *conn, const struct adapl_wr *wr)
{
	struct soft_grant grant = { .access = wr->bind.access | SOFT_ACCESS_WINDOW };
	struct soft_device *dev = conn->dev;

	if (!wr->bind.mw)
		return false;
	withdraw(dev, wr->rkey);
	if (!wr->bind.mr)
		return true;
	grant.pd = conn->self.pd;
	if (adapl_container_of(wr->bind.mw, struct slot, mw)->for_conn)
		grant.conn = conn->self.conn;
	grant.addr = wr->sge[0].virtual_address;
	grant.length = wr->sge[0].segment_length;
	if (!soft_key_allows(dev->keys, wr->bind.mr->lkey, conn->self, 0, grant.addr, grant.length,
			     &grant.place))
		return false;
	publish(dev, wr->rkey, &grant);
	return true;
}

bool soft_invalidate(struct soft_conn *conn, uint32_t key)
{
	struct soft_device *dev = conn->dev;

	if (!soft_key_allows(dev->keys, key, conn->self, SOFT_ACCESS_WINDOW,
			     soft_key_entry(dev->keys, key)->addr, 0, NULL))
		return false;
	withdraw(dev, key);
	return true;
}
