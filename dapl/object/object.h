/* SPDX-License-Identifier: BSD-2-Clause */
/* Handles: what every DAT object starts with, and where its memory comes from. */
#ifndef ADAPL_OBJECT_H
#define ADAPL_OBJECT_H

#include <stdatomic.h>

#include <anydapl/transport.h>

enum {
	/* What different workers write is kept this far apart. */
	ADAPL_CACHE_LINE = 64
};

/* In the order in which an abrupt close destroys them: users before what they use. */
enum adapl_kind {
	ADAPL_FREE,
	ADAPL_CR,
	ADAPL_PSP,
	ADAPL_RSP,
	ADAPL_CSP,
	ADAPL_EP,
	ADAPL_PEER,
	ADAPL_SRQ,
	ADAPL_RMR,
	ADAPL_LMR,
	ADAPL_PZ,
	ADAPL_EVD,
	ADAPL_CNO,
	ADAPL_IA,
	ADAPL_KINDS
};

/*
 * An object's memory is never unmapped and never changes its type, so any handle that was ever
 * valid can be read. `ia`, `worker` and `kind` are read before a lock is held, and again after.
 * They change under the adapter's lock, and those of an endpoint, a peer, an SRQ, an EVD or a CNO
 * under its worker's too.
 */
struct adapl_object {
	const DAT_PROVIDER *provider; /* first: the registry calls through it */
	struct adapl_ia *_Atomic ia;
	struct adapl_worker *_Atomic worker; /* a root */
	_Atomic enum adapl_kind kind;
	_Atomic uint64_t context;
	union {
		struct adapl_list node;	   /* among its adapter's objects */
		struct adapl_object *next; /* in its pool */
	};
};

/* Zeroed memory that is no valid handle until it is added. */
void *adapl_object_alloc(enum adapl_kind kind, size_t size);
/* It starts on the base worker. */
void adapl_object_add(struct adapl_ia *ia, struct adapl_object *obj, enum adapl_kind kind);
/* Needs the locks of both workers. */
void adapl_object_move(struct adapl_object *obj, struct adapl_worker *root);
void adapl_object_remove(struct adapl_object *obj);
void adapl_object_recycle(struct adapl_object *obj, enum adapl_kind kind);
/* Removes and recycles. */
void adapl_object_free(struct adapl_object *obj);

void adapl_pools_lock(void);
void adapl_pools_unlock(void);

/* Anything below this is NULL, a reserved value or an adapter's index. */
static inline bool adapl_is_pointer(DAT_HANDLE handle)
{
	return (uintptr_t)handle >= 0x10000;
}

/* The object behind a call's further handles, if it is of that kind and of the locked `ia`. */
static inline void *adapl_lookup(const struct adapl_ia *ia, DAT_HANDLE handle, enum adapl_kind kind)
{
	struct adapl_object *obj = handle;

	return adapl_is_pointer(handle) && obj->ia == ia && obj->kind == kind ? obj : NULL;
}

static inline DAT_RETURN adapl_error(DAT_RETURN_TYPE type, DAT_RETURN_SUBTYPE subtype)
{
	return DAT_CLASS_ERROR | type | subtype;
}

static inline DAT_RETURN adapl_bad_handle(DAT_RETURN_SUBTYPE subtype)
{
	return adapl_error(DAT_INVALID_HANDLE, subtype);
}

static inline DAT_RETURN adapl_bad_arg(unsigned int position)
{
	return adapl_error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG1 + position - 1);
}

static inline DAT_RETURN adapl_bad_state(DAT_RETURN_SUBTYPE subtype)
{
	return adapl_error(DAT_INVALID_STATE, subtype);
}

static inline DAT_RETURN adapl_no_resource(DAT_RETURN_SUBTYPE subtype)
{
	return adapl_error(DAT_INSUFFICIENT_RESOURCES, subtype);
}

static inline DAT_RETURN adapl_unsupported(void)
{
	return adapl_error(DAT_MODEL_NOT_SUPPORTED, DAT_NO_SUBTYPE);
}

/* A transport's errno value; a shortage is reported as one of `resource`. */
DAT_RETURN adapl_from_errno(int err, DAT_RETURN_SUBTYPE resource);

#endif
