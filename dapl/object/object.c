/* SPDX-License-Identifier: BSD-2-Clause */
/* The pools of objects, and the calls that take any kind of handle. */
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "dapl/object/calls.h"
#include "dapl/object/ia.h"

/* A freed handle stays invalid until this many more of its kind have been freed. */
enum {
	QUARANTINE = 64
};

static const DAT_HANDLE_TYPE handle_types[ADAPL_KINDS] = {
	[ADAPL_CR] = DAT_HANDLE_TYPE_CR,   [ADAPL_PSP] = DAT_HANDLE_TYPE_PSP,
	[ADAPL_RSP] = DAT_HANDLE_TYPE_RSP, [ADAPL_CSP] = DAT_HANDLE_TYPE_CSP,
	[ADAPL_EP] = DAT_HANDLE_TYPE_EP,   [ADAPL_PEER] = DAT_HANDLE_TYPE_EXTENSION_BASE,
	[ADAPL_SRQ] = DAT_HANDLE_TYPE_SRQ, [ADAPL_RMR] = DAT_HANDLE_TYPE_RMR,
	[ADAPL_LMR] = DAT_HANDLE_TYPE_LMR, [ADAPL_PZ] = DAT_HANDLE_TYPE_PZ,
	[ADAPL_EVD] = DAT_HANDLE_TYPE_EVD, [ADAPL_CNO] = DAT_HANDLE_TYPE_CNO,
	[ADAPL_IA] = DAT_HANDLE_TYPE_IA,
};

/* Linked by pointers to the objects' starts, so that valgrind reports no leak. */
static struct pool {
	struct adapl_object *oldest, *newest;
	size_t count;
} pools[ADAPL_KINDS];

static pthread_mutex_t pools_mutex = PTHREAD_MUTEX_INITIALIZER;

void adapl_pools_lock(void)
{
	pthread_mutex_lock(&pools_mutex);
}

void adapl_pools_unlock(void)
{
	pthread_mutex_unlock(&pools_mutex);
}

void *adapl_alloc_aligned(size_t size)
{
	void *block = aligned_alloc(ADAPL_CACHE_LINE, roundup(size, ADAPL_CACHE_LINE));

	return block ? memset(block, 0, size) : NULL;
}

void *adapl_object_alloc(enum adapl_kind kind, size_t size)
{
	/* A thread with a stale handle may be reading the header, or taking an adapter's lock. */
	size_t kept = kind == ADAPL_IA ? offsetof(struct adapl_ia, ops) :
					 offsetof(struct adapl_object, node);
	struct pool *pool = &pools[kind];
	struct adapl_object *obj = NULL;

	adapl_pools_lock();
	if (pool->count > QUARANTINE) {
		obj = pool->oldest;
		pool->oldest = obj->next;
		pool->count--;
	}
	adapl_pools_unlock();
	if (!obj)
		return adapl_alloc_aligned(size);
	memset((char *)obj + kept, 0, size - kept);
	obj->context = 0;
	return obj;
}

void adapl_object_add(struct adapl_ia *ia, struct adapl_object *obj, enum adapl_kind kind)
{
	adapl_assert(adapl_ia_is_locked(ia));
	obj->provider = &ia->instance->provider;
	obj->ia = ia;
	obj->worker = adapl_base_worker(ia);
	obj->worker->objects++;
	obj->kind = kind;
	adapl_list_add(&ia->objects[kind], &obj->node);
	ia->count[kind]++;
}

void adapl_object_move(struct adapl_object *obj, struct adapl_worker *root)
{
	adapl_assert(root == root->root && adapl_worker_is_locked(root));
	obj->worker->objects--;
	obj->worker = root;
	root->objects++;
}

void adapl_object_remove(struct adapl_object *obj)
{
	adapl_assert(adapl_ia_is_locked(obj->ia));
	obj->ia->count[obj->kind]--;
	obj->worker->objects--;
	obj->kind = ADAPL_FREE;
	adapl_list_del(&obj->node);
}

void adapl_object_recycle(struct adapl_object *obj, enum adapl_kind kind)
{
	struct pool *pool = &pools[kind];

	adapl_pools_lock();
	if (pool->count++)
		pool->newest->next = obj;
	else
		pool->oldest = obj;
	pool->newest = obj;
	adapl_pools_unlock();
}

void adapl_object_free(struct adapl_object *obj)
{
	enum adapl_kind kind = obj->kind;

	adapl_object_remove(obj);
	adapl_object_recycle(obj, kind);
}

DAT_RETURN adapl_from_errno(int err, DAT_RETURN_SUBTYPE resource)
{
	switch (err) {
	case 0:
		return DAT_SUCCESS;
	case EADDRINUSE:
		return adapl_error(DAT_CONN_QUAL_IN_USE, DAT_NO_SUBTYPE);
	case EADDRNOTAVAIL:
		return adapl_error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE);
	case EAFNOSUPPORT:
		return adapl_error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED);
	case EACCES:
	case EPERM:
		return adapl_error(DAT_PRIVILEGES_VIOLATION, DAT_NO_SUBTYPE);
	case EOPNOTSUPP:
		return adapl_unsupported();
	case EINVAL:
	case EFAULT:
	case ENAMETOOLONG:
		return adapl_error(DAT_INVALID_PARAMETER, DAT_NO_SUBTYPE);
	case EIO:
		return adapl_error(DAT_INTERNAL_ERROR, DAT_NO_SUBTYPE);
	default:
		return adapl_no_resource(resource);
	}
}

DAT_IA_HANDLE adapl_ia_handle(struct adapl_ia *ia)
{
	DAT_IA_HANDLE index;

	return dats_get_ia_handle(ia, &index) == DAT_SUCCESS ? index : ia;
}

/* The calls below take no lock, since programs make them for each completion. */
enum adapl_kind adapl_kind_of(DAT_HANDLE handle)
{
	const struct adapl_object *obj = handle;
	enum adapl_kind kind = adapl_is_pointer(handle) ? obj->kind : ADAPL_FREE;

	return kind == ADAPL_FREE || obj->ia->forked ? ADAPL_FREE : kind;
}

DAT_RETURN adapl_set_consumer_context(DAT_HANDLE handle, DAT_CONTEXT context)
{
	if (adapl_kind_of(handle) == ADAPL_FREE)
		return adapl_bad_handle(DAT_INVALID_HANDLE1);
	((struct adapl_object *)handle)->context = context.as_64;
	return DAT_SUCCESS;
}

DAT_RETURN adapl_get_consumer_context(DAT_HANDLE handle, DAT_CONTEXT *context)
{
	if (adapl_kind_of(handle) == ADAPL_FREE)
		return adapl_bad_handle(DAT_INVALID_HANDLE1);
	if (!context)
		return adapl_bad_arg(2);
	context->as_64 = ((struct adapl_object *)handle)->context;
	return DAT_SUCCESS;
}

DAT_RETURN adapl_get_handle_type(DAT_HANDLE handle, DAT_HANDLE_TYPE *type)
{
	enum adapl_kind kind = adapl_kind_of(handle);

	if (kind == ADAPL_FREE)
		return adapl_bad_handle(DAT_INVALID_HANDLE1);
	if (!type)
		return adapl_bad_arg(2);
	*type = handle_types[kind];
	return DAT_SUCCESS;
}
