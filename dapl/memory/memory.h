/* SPDX-License-Identifier: BSD-2-Clause */
/* Protection zones, and local and remote memory regions. */
#ifndef ADAPL_MEMORY_H
#define ADAPL_MEMORY_H

#include "dapl/object/work.h"

struct adapl_pz {
	struct adapl_object obj;
	struct adapl_pd *pd;
	unsigned int users;
};

struct adapl_lmr {
	struct adapl_object obj;
	struct adapl_key key; /* its context, which is the transport's lkey */
	struct adapl_pz *pz;
	uint64_t addr, length;
	DAT_MEM_PRIV_FLAGS privileges;
	atomic_uint windows;	     /* RMRs that are bound to it, or about to be */
	uint64_t allocations_before; /* it holds no allocation made later */
	struct adapl_mr *mr;
	DAT_MEM_TYPE type;
	DAT_REGION_DESCRIPTION description;
	char cookie[DAT_LMR_COOKIE_SIZE];
};

struct adapl_rmr {
	struct adapl_object obj;
	struct adapl_pz *pz;
	struct adapl_mw *mw;
	DAT_RMR_SCOPE scope;
	struct adapl_list binds; /* posted and not complete, oldest first */
	/* The rest describes its binding. */
	struct adapl_lmr *lmr;
	const struct adapl_ep *binder;
	struct adapl_key key;
	DAT_LMR_TRIPLET range;
	DAT_MEM_PRIV_FLAGS privileges;
};

static inline bool adapl_covers(uint64_t start, uint64_t size, uint64_t addr, uint64_t length)
{
	return addr - start <= size && length <= size - (addr - start);
}

/* The LMR stays valid for as long as the worker's lock is held. */
static inline struct adapl_lmr *adapl_lmr_find(const struct adapl_worker *worker,
					       DAT_LMR_CONTEXT context)
{
	struct adapl_key *key = adapl_key_find(&worker->lmrs, context);

	return key ? adapl_container_of(key, struct adapl_lmr, key) : NULL;
}

static inline struct adapl_work *adapl_bind_of(struct adapl_list *node)
{
	return adapl_container_of(node, struct adapl_work, pending.node);
}

/* pz.c */
void adapl_pz_destroy(struct adapl_object *obj);

/* lmr.c */
void adapl_lmr_destroy(struct adapl_object *obj);

/* rmr.c */
void adapl_rmr_destroy(struct adapl_object *obj);
/* Needs the adapter's `rmr_mutex`. */
struct adapl_rmr *adapl_rmr_find(const struct adapl_ia *ia, DAT_RMR_CONTEXT context);
void adapl_rmr_invalidated(struct adapl_ia *ia, DAT_RMR_CONTEXT context);
void adapl_rmr_bind_done(struct adapl_work *work);

/* alloc.c */
DAT_RETURN adapl_mem_alloc(DAT_IA_HANDLE handle, DAT_VLEN length, DAT_PVOID *addr);
DAT_RETURN adapl_mem_free(DAT_IA_HANDLE handle, DAT_PVOID addr);
/* Whether the range is within one allocation. */
bool adapl_mem_contains(const struct adapl_ia *ia, uint64_t addr, uint64_t length);
/* Adds `change`, 1 or -1, to the use counts of the allocations under the LMR. */
void adapl_mem_hold(const struct adapl_lmr *lmr, int change);
void adapl_mem_free_all(struct adapl_ia *ia);

#endif
