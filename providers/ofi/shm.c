/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Endpoints of libfabric's shm that are peers within one process. Each writes through the other's
 * own mapping, which a close unmaps. So none of them is closed until all have been released.
 */
#include "providers/ofi/fab.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct adapl_list endpoints = { &endpoints, &endpoints };

static struct fab_endpoint *endpoint_at(struct adapl_list *node)
{
	return adapl_container_of(node, struct fab_endpoint, shm.node);
}

/* An address is "fi_shm://PID:UID:N". */
bool fab_shm_is_local(const struct fab_endpoint *endpoint, const uint8_t *address)
{
	const char *own = (const char *)endpoint->hello.address;
	const char *last = endpoint->shm.listed ? strrchr(own, ':') : NULL;

	return last && !memcmp(address, own, last + 1 - own);
}

void fab_shm_add(struct fab_endpoint *endpoint)
{
	if (!fab_has_layer(endpoint->domain->info, "shm"))
		return;
	endpoint->shm.listed = true;
	pthread_mutex_lock(&mutex);
	adapl_list_add(&endpoints, &endpoint->shm.node);
	pthread_mutex_unlock(&mutex);
}

bool fab_shm_pair(struct fab_endpoint *endpoint, const uint8_t *address)
{
	bool found = false;

	pthread_mutex_lock(&mutex);
	adapl_list_for_each(node, &endpoints) {
		struct fab_endpoint *other = endpoint_at(node);

		if (!memcmp(other->hello.address, address, FAB_MAX_ADDRESS))
			found = other->shm.paired = endpoint->shm.paired = true;
	}
	pthread_mutex_unlock(&mutex);
	return found;
}

/* The list of a forked child also has its parent's. */
static bool must_close_with(const struct fab_endpoint *endpoint, const struct fab_endpoint *other)
{
	return other == endpoint || (endpoint->shm.paired && other->shm.paired &&
				     fab_shm_is_local(endpoint, other->hello.address));
}

void fab_shm_release(struct fab_endpoint *endpoint)
{
	struct adapl_list closing;
	bool in_use = false;

	adapl_list_init(&closing);
	pthread_mutex_lock(&mutex);
	endpoint->shm.released = true;
	adapl_list_for_each(node, &endpoints)
		in_use |= must_close_with(endpoint, endpoint_at(node)) &&
			  !endpoint_at(node)->shm.released;
	adapl_list_for_each(node, &endpoints) {
		if (in_use || !must_close_with(endpoint, endpoint_at(node)))
			continue;
		adapl_list_del(node);
		adapl_list_add(&closing, node);
	}
	pthread_mutex_unlock(&mutex);
	adapl_list_for_each(node, &closing)
		fab_destroy_endpoint(endpoint_at(node));
}
