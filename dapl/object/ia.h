/* SPDX-License-Identifier: BSD-2-Clause */
/* The interface adapter, its lock, and how a call enters and leaves the provider. */
#ifndef ADAPL_IA_H
#define ADAPL_IA_H

#include <errno.h>
#include <pthread.h>

#include <anydapl/span.h>
#include "dapl/object/summary.h"
#include "dapl/object/worker.h"

enum {
	ADAPL_MAX_EVDS = 1 << 20,
	ADAPL_MAX_EVD_QLEN = 1 << 24,
	ADAPL_MAX_ATTRS = 40,

	ADAPL_LOG_LINE = 1024,
	ADAPL_LOG_HISTORY = 64,
};

/* One dat.conf entry. Never freed, since stale handles lead here; reused once it is not `live`. */
struct adapl_instance {
	DAT_PROVIDER provider;
	DAT_PROVIDER_INFO info;
	struct adapl_transport transport;
	char *params;
	atomic_bool live;
	struct adapl_instance *next;
};

struct adapl_port_range {
	uint16_t low, high;
};

/* An environment variable that overrides a part of field 7. */
struct adapl_override {
	struct adapl_override *next;
	const char *value; /* follows the name */
	char name[];
};

struct adapl_log_limit {
	pthread_mutex_t mutex;
	uint64_t history[ADAPL_LOG_HISTORY]; /* hashes of the last lines printed */
	unsigned int printed;
	unsigned int lines; /* in this period */
	uint64_t period_end;
};

/* Why a connect is about to fail. */
struct adapl_failure {
	const struct adapl_cm *cm;
	char cause[ADAPL_LOG_LINE - 128];
	/* Apart from the adapter's, so that a flood of clients cannot hide a failed connect. */
	struct adapl_log_limit log_limit;
};

struct adapl_ia {
	struct adapl_object obj;
	pthread_mutex_t mutex;
	_Atomic pthread_t owner; /* of the mutex, or 0 */
	bool forked;		 /* in a child: nothing may take the mutex */
	/* The base worker comes first. Those beyond `num_workers` are kept for reuse. */
	struct adapl_worker *workers[1 + ADAPL_MAX_WORKERS];
	/* From here on it is zeroed when the memory is reused. */
	const struct adapl_transport *ops;
	struct adapl_device *dev;
	atomic_uint num_workers;
	atomic_uint interest;	 /* as a worker's, for all of them */
	atomic_uint num_pending; /* connections that are being set up */
	int cancel_state;	 /* of the thread in adapl_ia_enter_nocancel() */
	struct adapl_instance *instance;
	struct adapl_config config;
	char *config_text, *replaced_text; /* field 7 of its entry, and of one that it replaces */
	struct adapl_override *overrides;
	const char *ports_text;
	struct adapl_port_range ports; /* zeros for the kernel's */
	struct adapl_evd *async_evd;   /* NULL after DAT_EVD_ASYNC_EXISTS */
	bool owns_async_evd;
	pthread_mutex_t deferred_mutex;
	struct adapl_wq deferred; /* events and proxy agent calls, for the adapter's thread */
	struct adapl_list objects[ADAPL_KINDS];
	uint32_t count[ADAPL_KINDS];
	struct adapl_keymap lmrs; /* each worker has a copy of its table */
	/* Covers `rmrs`, `binds`, and the binding and pending binds of every RMR. */
	pthread_mutex_t rmr_mutex;
	struct adapl_keymap rmrs;
	struct adapl_keymap binds; /* pending binds, by their new keys */
	struct adapl_keymap sps;   /* by their qualifiers, folded */
	struct adapl_spans allocations;
	uint64_t allocations_made;
	struct adapl_list open_node;
	struct adapl_loop loop;
	struct adapl_log_limit log_limit;
	struct adapl_failure failure;

	DAT_NAMED_ATTR attrs[ADAPL_MAX_ATTRS];
	unsigned int num_attrs;
	char mtu_text[12], immed_text[12];
	_Atomic DAT_UINT64 counters[DCNT_IA_ALL_COUNTERS];
	struct adapl_summary summary;
};

static inline struct adapl_worker *adapl_base_worker(const struct adapl_ia *ia)
{
	return ia->workers[0];
}

static inline uint32_t adapl_immed_size(const struct adapl_caps *caps)
{
	return caps->immed_size ? caps->immed_size : sizeof(uint32_t);
}

/* The deepest request queue that an endpoint may ask for. An emulated immediate is two requests. */
static inline uint32_t adapl_max_dtos(const struct adapl_caps *caps)
{
	return caps->max_depth / (caps->immed_size ? 1 : 2);
}

/* The variable that one of the strings in `ia->config` came from, or NULL. */
static inline const char *adapl_config_source(const struct adapl_ia *ia, const char *value)
{
	for (const struct adapl_override *entry = ia->overrides; entry; entry = entry->next)
		if (entry->value == value)
			return entry->name;
	return NULL;
}

/* locking.c */
/* Fails only in a forked child. */
bool adapl_ia_lock(struct adapl_ia *ia);
void adapl_ia_unlock(struct adapl_ia *ia);
/*
 * Takes the adapter's lock for a call's first handle and returns that, if it is a live `kind`.
 * Cancellation is off until the call leaves.
 */
void *adapl_ia_enter_nocancel(DAT_HANDLE handle, enum adapl_kind kind);
DAT_RETURN adapl_ia_leave_nocancel(struct adapl_ia *ia, DAT_RETURN ret);
void adapl_lock_all_workers(struct adapl_ia *ia);
void adapl_unlock_all_workers(struct adapl_ia *ia);

/* object.c */
DAT_IA_HANDLE adapl_ia_handle(struct adapl_ia *ia);
/* ADAPL_FREE for a handle that is not valid. */
enum adapl_kind adapl_kind_of(DAT_HANDLE handle);

/* log.c */
bool adapl_log_wanted(enum adapl_log_type type);
/* Prints a line that is wanted, also where there is no live adapter. */
void adapl_log_emit(const struct adapl_instance *instance, enum adapl_log_type type, char *line);
/* As adapl_log_limited(), under the given limit. */
void adapl_log_line(const struct adapl_ia *ia, struct adapl_log_limit *limit,
		    enum adapl_log_type type, char *line);
/* Until it is called with NULL, this thread's first error or warning becomes the `cause`. */
void adapl_log_capture(struct adapl_failure *failure);
const char *adapl_return_name(DAT_RETURN ret);

#endif
