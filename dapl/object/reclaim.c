/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Deferred frees. MVAPICH2 replaces free() and realloc() with ones that take a lock of its own and
 * call dat_lmr_free(), so they must not run under a lock of ours. malloc() is safe.
 */
#include <stdlib.h>
#include <string.h>

#include "dapl/object/ia.h"

enum {
	/* So many blocks are worth waking the adapter's thread for. */
	MAX_DEFERRED = 256
};

struct adapl_deferred {
	struct adapl_deferred *next;
	void *block;
};

_Atomic(struct adapl_deferred *) adapl_deferred;
static atomic_uint num_deferred;

static _Thread_local unsigned int library_depth __attribute__((tls_model("initial-exec")));

void __libc_free(void *block);

/* Deferring delays the reuse of memory, so it is skipped for the C library's own free(). */
bool adapl_defers_frees(void)
{
	/* Without volatile, the compiler may assume that two names are two functions. */
	void (*volatile in_use)(void *) = free;

	return in_use != __libc_free;
}

void adapl_free(void *block)
{
	struct adapl_deferred *entry;

	if (!block)
		return;
	entry = adapl_defers_frees() ? malloc(sizeof(*entry)) : NULL;
	if (!entry) {
		free(block);
		return;
	}
	entry->block = block;
	entry->next = atomic_load_explicit(&adapl_deferred, memory_order_relaxed);
	/* Pairs with the exchange in adapl_reclaim_all(). */
	while (!atomic_compare_exchange_weak_explicit(&adapl_deferred, &entry->next, entry,
						      memory_order_release, memory_order_relaxed))
		continue;
	atomic_fetch_add_explicit(&num_deferred, 1, memory_order_relaxed);
}

void *adapl_grow(void *block, size_t used, size_t size)
{
	void *larger;

	if (!adapl_defers_frees())
		return realloc(block, size);
	larger = malloc(size);
	if (!larger)
		return NULL;
	if (used)
		memcpy(larger, block, used);
	adapl_free(block);
	return larger;
}

void adapl_reclaim_all(void)
{
	int cancel = adapl_cancel_off();
	struct adapl_deferred *entry, *next;

	atomic_store_explicit(&num_deferred, 0, memory_order_relaxed);
	/* Pairs with the release in adapl_free(). */
	entry = atomic_exchange_explicit(&adapl_deferred, NULL, memory_order_acquire);
	for (; entry; entry = next) {
		next = entry->next;
		free(entry->block);
		free(entry);
	}
	adapl_cancel_restore(cancel);
}

void adapl_library_enter(void)
{
	library_depth++;
}

/* A consumer that only posts never reclaims. */
void adapl_library_leave(struct adapl_ia *ia)
{
	library_depth--;
	if (ia && atomic_load_explicit(&num_deferred, memory_order_relaxed) >= MAX_DEFERRED &&
	    atomic_exchange(&num_deferred, 0))
		adapl_eventfd_raise(ia->loop.wakeup.fd);
}

void adapl_library_free(void *block, const char *file, int line)
{
	(void)file, (void)line;
	if (library_depth)
		adapl_free(block);
	else
		free(block);
}
