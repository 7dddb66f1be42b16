/* SPDX-License-Identifier: BSD-2-Clause */
/* Taking the adapter's lock and its workers'. worker.h gives their order. */
#include "dapl/object/ia.h"

bool adapl_ia_lock(struct adapl_ia *ia)
{
	if (ia->forked)
		return false;
	adapl_assert(!adapl_ia_is_locked(ia));
	pthread_mutex_lock(&ia->mutex);
	atomic_store_explicit(&ia->owner, pthread_self(), memory_order_relaxed);
	return true;
}

void adapl_ia_unlock(struct adapl_ia *ia)
{
	adapl_assert(adapl_ia_is_locked(ia));
	atomic_store_explicit(&ia->owner, 0, memory_order_relaxed);
	pthread_mutex_unlock(&ia->mutex);
}

bool adapl_ia_is_locked(const struct adapl_ia *ia)
{
	return atomic_load_explicit(&ia->owner, memory_order_relaxed) == pthread_self();
}

void *adapl_ia_enter_nocancel(DAT_HANDLE handle, enum adapl_kind kind)
{
	struct adapl_object *obj = handle;
	struct adapl_ia *ia = adapl_is_pointer(handle) ? obj->ia : NULL;
	int cancel_state = adapl_cancel_off();

	if (ia && adapl_ia_lock(ia)) {
		ia->cancel_state = cancel_state;
		if (adapl_lookup(ia, handle, kind))
			return handle;
		adapl_ia_unlock(ia);
	}
	adapl_cancel_restore(cancel_state);
	return NULL;
}

DAT_RETURN adapl_ia_leave_nocancel(struct adapl_ia *ia, DAT_RETURN ret)
{
	int cancel_state = ia->cancel_state;

	adapl_ia_unlock(ia);
	adapl_reclaim();
	adapl_cancel_restore(cancel_state);
	return ret;
}

/* The object may move to another worker while we wait for the lock. */
struct adapl_worker *adapl_worker_enter_slowly(DAT_HANDLE handle, enum adapl_kind kind)
{
	struct adapl_object *obj = handle;

	while (obj->kind == kind) {
		struct adapl_worker *worker = obj->worker;

		if (!adapl_lock(&worker->lock))
			break;
		if (adapl_worker_has(worker, obj, kind))
			return worker;
		adapl_worker_release(worker);
	}
	return NULL;
}

struct adapl_worker *adapl_worker_acquire(struct adapl_worker *worker)
{
	for (;;) {
		struct adapl_worker *root = worker->root;

		adapl_lock(&root->lock);
		if (adapl_likely(worker->root == root))
			return root;
		adapl_worker_release(root);
	}
}

void adapl_worker_lock(struct adapl_worker *worker)
{
	struct adapl_worker *root = worker->root;

	adapl_assert(adapl_ia_is_locked(root->ia));
	adapl_assert(root->depth || !adapl_base_worker(root->ia)->depth);
	if (!root->depth++)
		adapl_lock(&root->lock);
}

void adapl_worker_unlock(struct adapl_worker *worker)
{
	struct adapl_worker *root = worker->root;

	adapl_assert(adapl_ia_is_locked(root->ia) && root->depth);
	if (--root->depth)
		return;
	adapl_worker_release(root);
	adapl_lock_wake(&root->lock);
}

bool adapl_worker_is_locked(const struct adapl_worker *worker)
{
	return adapl_lock_is_ours(&worker->root->lock);
}

void adapl_lock_all_workers(struct adapl_ia *ia)
{
	for (unsigned int i = ia->num_workers; i--;)
		adapl_worker_lock(ia->workers[i]);
}

void adapl_unlock_all_workers(struct adapl_ia *ia)
{
	for (unsigned int i = 0; i < ia->num_workers; i++)
		adapl_worker_unlock(ia->workers[i]);
}

void adapl_post_cancelled(struct adapl_worker *worker)
{
	adapl_worker_release(worker->root);
}
