/* SPDX-License-Identifier: BSD-2-Clause */
/* The pools of objects, and the calls that take any kind of handle. */
#include <errno.h>
#include <stdlib.h>

#include "dapl/object/calls.h"
#include "dapl/cm/cm.h"
#include "dapl/memory/memory.h"

/* A freed handle stays invalid until this many more of its kind have been freed. */
enum {
	QUARANTINE = 64
};

static const struct {
	size_t size;
	DAT_HANDLE_TYPE type;
} kinds[ADAPL_KINDS] = {
	[ADAPL_CR] = { sizeof(struct adapl_cr), DAT_HANDLE_TYPE_CR },
	[ADAPL_PSP] = { sizeof(struct adapl_sp), DAT_HANDLE_TYPE_PSP },
	[ADAPL_RSP] = { sizeof(struct adapl_sp), DAT_HANDLE_TYPE_RSP },
	[ADAPL_CSP] = { sizeof(struct adapl_sp), DAT_HANDLE_TYPE_CSP },
	[ADAPL_EP] = { sizeof(struct adapl_ep), DAT_HANDLE_TYPE_EP },
	[ADAPL_PEER] = { sizeof(struct adapl_peer), DAT_HANDLE_TYPE_EXTENSION_BASE },
	[ADAPL_SRQ] = { sizeof(struct adapl_shared_rq), DAT_HANDLE_TYPE_SRQ },
	[ADAPL_RMR] = { sizeof(struct adapl_rmr), DAT_HANDLE_TYPE_RMR },
	[ADAPL_LMR] = { sizeof(struct adapl_lmr), DAT_HANDLE_TYPE_LMR },
	[ADAPL_PZ] = { sizeof(struct adapl_pz), DAT_HANDLE_TYPE_PZ },
	[ADAPL_EVD] = { sizeof(struct adapl_evd), DAT_HANDLE_TYPE_EVD },
	[ADAPL_CNO] = { sizeof(struct adapl_cno), DAT_HANDLE_TYPE_CNO },
	[ADAPL_IA] = { sizeof(struct adapl_ia), DAT_HANDLE_TYPE_IA },
};

/* Linked by pointers to the objects' starts, so that valgrind takes none for lost. */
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

void *adapl_object_alloc(enum adapl_kind kind)
{
	/* A thread with a stale handle may be reading the header, or taking an adapter's lock. */
	size_t kept = kind == ADAPL_IA ? offsetof(struct adapl_ia, ops) :
					 offsetof(struct adapl_object, context);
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
		return calloc(1, kinds[kind].size);
	memset((char *)obj + kept, 0, kinds[kind].size - kept);
	obj->context.as_64 = 0;
	return obj;
}

void adapl_object_add(struct adapl_ia *ia, struct adapl_object *obj, enum adapl_kind kind)
{
	obj->provider = &ia->instance->provider;
	obj->ia = ia;
	obj->kind = kind;
	adapl_list_add(&ia->objects[kind], &obj->node);
	ia->count[kind]++;
}

void adapl_object_remove(struct adapl_object *obj)
{
	obj->ia->count[obj->kind]--;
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

struct adapl_object *adapl_ia_enter_any_nocancel(DAT_HANDLE handle)
{
	const struct adapl_object *obj = handle;
	enum adapl_kind kind = adapl_is_pointer(handle) ? obj->kind : ADAPL_FREE;

	return kind == ADAPL_FREE ? NULL : adapl_ia_enter_nocancel(handle, kind);
}

DAT_RETURN adapl_set_consumer_context(DAT_HANDLE handle, DAT_CONTEXT context)
{
	struct adapl_object *obj = adapl_ia_enter_any_nocancel(handle);

	if (!obj)
		return adapl_bad_handle(DAT_INVALID_HANDLE1);
	obj->context = context;
	return adapl_ia_leave_nocancel(obj->ia, DAT_SUCCESS);
}

DAT_RETURN adapl_get_consumer_context(DAT_HANDLE handle, DAT_CONTEXT *context)
{
	struct adapl_object *obj = adapl_ia_enter_any_nocancel(handle);

	if (!obj)
		return adapl_bad_handle(DAT_INVALID_HANDLE1);
	if (!context)
		return adapl_ia_leave_nocancel(obj->ia, adapl_bad_arg(2));
	*context = obj->context;
	return adapl_ia_leave_nocancel(obj->ia, DAT_SUCCESS);
}

DAT_RETURN adapl_get_handle_type(DAT_HANDLE handle, DAT_HANDLE_TYPE *type)
{
	struct adapl_object *obj = adapl_ia_enter_any_nocancel(handle);

	if (!obj)
		return adapl_bad_handle(DAT_INVALID_HANDLE1);
	if (!type)
		return adapl_ia_leave_nocancel(obj->ia, adapl_bad_arg(2));
	*type = kinds[obj->kind].type;
	return adapl_ia_leave_nocancel(obj->ia, DAT_SUCCESS);
}
