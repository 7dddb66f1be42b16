/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Finds an LMR by its key: a 1.2 bind gives only the key, and 2.0 wants the handle too.
 *
 * No DAT call is made under the lock. So another thread may be given a key, or an adapter's number,
 * between its release and its removal here, so either may briefly be listed twice.
 */
#include <pthread.h>
#include <search.h>
#include <stdlib.h>

#include "dat/v1/layer.h"

struct region {
	DAT_LMR_CONTEXT context;
	unsigned int uses;
	DAT_LMR_HANDLE lmr;
};

struct adapter {
	struct adapter *next;
	DAT_IA_HANDLE ia;
	void *regions;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
/* The newest comes first. */
static struct adapter *adapters;

static void lock(void)
{
	pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
	pthread_mutex_unlock(&mutex);
}

__attribute__((constructor)) static void prepare_for_forks(void)
{
	pthread_atfork(lock, unlock, unlock);
}

static int compare(const void *left, const void *right)
{
	const struct region *a = left, *b = right;

	return (a->context > b->context) - (a->context < b->context);
}

static struct adapter *find_adapter(DAT_IA_HANDLE ia)
{
	struct adapter *adapter = adapters;

	while (adapter && adapter->ia != ia)
		adapter = adapter->next;
	return adapter;
}

static struct region *find_region(const struct adapter *adapter, DAT_LMR_CONTEXT context)
{
	const struct region key = { .context = context };
	struct region **node = adapter ? tfind(&key, &adapter->regions, compare) : NULL;

	return node ? *node : NULL;
}

bool dat1_regions_open(DAT_IA_HANDLE ia)
{
	struct adapter *adapter = malloc(sizeof(*adapter));

	if (!adapter)
		return false;
	lock();
	*adapter = (struct adapter){ .next = adapters, .ia = ia };
	adapters = adapter;
	unlock();
	return true;
}

void dat1_regions_close(DAT_IA_HANDLE ia)
{
	struct adapter **oldest = NULL;

	lock();
	for (struct adapter **link = &adapters; *link; link = &(*link)->next)
		if ((*link)->ia == ia)
			oldest = link;
	if (oldest) {
		struct adapter *adapter = *oldest;

		*oldest = adapter->next;
		tdestroy(adapter->regions, free);
		free(adapter);
	}
	unlock();
}

static struct region *new_region(struct adapter *adapter, DAT_LMR_CONTEXT context)
{
	struct region *region = calloc(1, sizeof(*region));

	if (!region)
		return NULL;
	region->context = context;
	if (tsearch(region, &adapter->regions, compare))
		return region;
	free(region);
	return NULL;
}

bool dat1_region_add(DAT_IA_HANDLE ia, DAT_LMR_CONTEXT context, DAT_LMR_HANDLE lmr)
{
	struct adapter *adapter;
	struct region *region;

	lock();
	adapter = find_adapter(ia);
	region = find_region(adapter, context);
	if (adapter && !region)
		region = new_region(adapter, context);
	if (region) {
		region->lmr = lmr;
		region->uses++;
	}
	unlock();
	/* An adapter that was opened through 2.0 has no table. */
	return region || !adapter;
}

void dat1_region_remove(DAT_IA_HANDLE ia, DAT_LMR_CONTEXT context)
{
	struct adapter *adapter;
	struct region *region;

	lock();
	adapter = find_adapter(ia);
	region = find_region(adapter, context);
	if (region && !--region->uses) {
		tdelete(region, &adapter->regions, compare);
		free(region);
	}
	unlock();
}

DAT_LMR_HANDLE dat1_region_find(DAT_IA_HANDLE ia, DAT_LMR_CONTEXT context)
{
	const struct region *region;
	DAT_LMR_HANDLE lmr;

	lock();
	region = find_region(find_adapter(ia), context);
	lmr = region ? region->lmr : DAT_HANDLE_NULL;
	unlock();
	return lmr;
}
