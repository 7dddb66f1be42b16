/* SPDX-License-Identifier: BSD-2-Clause */
/* The interface adapter, its lock, and how a call enters and leaves the provider. */
#ifndef ADAPL_IA_H
#define ADAPL_IA_H

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <sys/epoll.h>

#include "dapl/util/keymap.h"
#include "dapl/object/object.h"
#include <anydapl/span.h>
#include "dapl/object/summary.h"

enum {
	ADAPL_MAX_EVDS = 1 << 20,
	ADAPL_MAX_EVD_QLEN = 1 << 24,
	ADAPL_MAX_ATTRS = 40,
	ADAPL_WATCH_BATCH = 64,
	ADAPL_TIMER_BUCKETS = 64,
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

/* A spinlock, since a mutex costs a small message a second atomic operation. */
struct adapl_lock {
	atomic_bool held;
	atomic_uint contenders;
	bool forked; /* in a child: held for good */
};

struct adapl_timer_bucket {
	struct adapl_list timers;
	uint64_t earliest; /* may be that of a timer that was stopped */
};

struct adapl_timers {
	uint64_t base; /* in the past, and no timer is due before it */
	uint64_t used; /* a bit for each bucket that may hold timers */
	struct adapl_timer_bucket buckets[ADAPL_TIMER_BUCKETS];
};

/* The adapter's thread. */
struct adapl_loop {
	pthread_t thread;
	_Atomic pid_t thread_id; /* 0 until it has begun */
	int consumer_priority;	 /* the highest real-time priority seen, or 0 */
	int epoll_fd;
	struct adapl_watch wakeup;
	struct adapl_list watches;
	uint64_t wakes_at; /* 0 while it is awake or has been rung */
	unsigned int removals;
	struct epoll_event batch[ADAPL_WATCH_BATCH];
	int batch_size;
	bool woken;
	bool stopping;
	struct adapl_timers timers;
};

/* Who does the adapter's work; progress.c tells how that is decided. */
struct adapl_progress {
	atomic_uint polls; /* written under the lock, and sampled without it */
	bool polled;
	bool serving;
	bool again;
	enum adapl_sleeper armed;
	unsigned int polls_at_reset, poll_threshold;
	uint64_t backoff, backoff_until;
	unsigned int sampled;
	bool sampling;
	uint64_t sample_due;
	unsigned int interest; /* reasons to collect completions that nobody polls for */
	struct adapl_waiter *leader;
	struct adapl_list waiters;
	uint64_t spin;
	unsigned int sleeps;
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
	struct adapl_lock lock;
	/* From here on it is zeroed when the memory is reused. */
	const struct adapl_transport *ops;
	struct adapl_device *dev;
	struct adapl_wr *free_work; /* unused struct adapl_work, most recent first */
	uint32_t max_message;
	struct adapl_keymap lmrs, rmrs;
	struct adapl_progress progress;
	int cancel_state; /* of the thread between adapl_ia_enter_nocancel() and
			     adapl_ia_leave_nocancel() */

	struct adapl_instance *instance;
	struct adapl_config config;
	char *config_text, *replaced_text; /* field 7 of its entry, and of one that it replaces */
	struct adapl_override *overrides;
	const char *ports_text;
	struct adapl_port_range ports; /* zeros for the kernel's */
	struct adapl_evd *async_evd;   /* NULL after DAT_EVD_ASYNC_EXISTS */
	bool owns_async_evd;
	struct adapl_wq outbox; /* what the thread has to deliver without the lock */
	struct adapl_list objects[ADAPL_KINDS];
	uint32_t count[ADAPL_KINDS];
	struct adapl_keymap binds; /* those not yet complete, by the keys that they will give */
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
	DAT_UINT64 counters[DCNT_IA_ALL_COUNTERS];
	struct adapl_summary summary;
};

/* lock.c */
ADAPL_COLD bool adapl_lock_contended(struct adapl_ia *ia);
/* As adapl_worker_enter(), for calls that may reach a cancellation point. */
void *adapl_ia_enter_nocancel(DAT_HANDLE handle, enum adapl_kind kind);
struct adapl_object *adapl_ia_enter_any_nocancel(DAT_HANDLE handle);
DAT_RETURN adapl_ia_leave_nocancel(struct adapl_ia *ia, DAT_RETURN ret);

static inline bool adapl_try_lock(struct adapl_ia *ia)
{
	/* Pairs with the release in adapl_unlock(). */
	return adapl_likely(!atomic_exchange_explicit(&ia->lock.held, true, memory_order_acquire));
}

/* Fails only in a forked child. */
static inline bool adapl_lock(struct adapl_ia *ia)
{
	return adapl_try_lock(ia) || adapl_lock_contended(ia);
}

static inline void adapl_unlock(struct adapl_ia *ia)
{
	atomic_store_explicit(&ia->lock.held, false, memory_order_release);
}

/* reclaim.c */
extern _Atomic(struct adapl_deferred *) adapl_deferred;
void adapl_reclaim_all(void);

/* Frees what adapl_free() has deferred. The thread must hold no adapter's lock. */
static inline void adapl_reclaim(void)
{
	if (adapl_unlikely(atomic_load_explicit(&adapl_deferred, memory_order_relaxed)))
		adapl_reclaim_all();
}

/* Follows the unlock of a thread that will be back at once, and would starve the others. */
static inline void adapl_yield_if_contended(struct adapl_ia *ia)
{
	if (adapl_unlikely(atomic_load_explicit(&ia->lock.contenders, memory_order_relaxed)))
		sched_yield();
	adapl_reclaim();
}

static inline void adapl_unlock_fairly(struct adapl_ia *ia)
{
	adapl_unlock(ia);
	adapl_yield_if_contended(ia);
}

static inline struct adapl_ia *adapl_enter_with(bool (*lock)(struct adapl_ia *ia),
						struct adapl_object *obj, enum adapl_kind kind)
{
	struct adapl_ia *ia = atomic_load_explicit(&obj->ia, memory_order_relaxed);

	if (!lock(ia))
		return NULL;
	if (adapl_likely(obj->kind == kind && obj->ia == ia))
		return ia;
	adapl_unlock(ia);
	return NULL;
}

/* Locks the adapter of a call's first handle and returns it, if that is a live `kind`. */
static inline struct adapl_ia *adapl_worker_enter(DAT_HANDLE handle, enum adapl_kind kind)
{
	return adapl_enter_with(adapl_lock, handle, kind);
}

/* It also fails if the lock is taken, and so spares a fast path the saving of its registers. */
static inline struct adapl_ia *adapl_worker_try_enter(DAT_HANDLE handle, enum adapl_kind kind)
{
	return adapl_enter_with(adapl_try_lock, handle, kind);
}

static inline DAT_RETURN adapl_worker_leave(struct adapl_ia *ia, DAT_RETURN ret)
{
	adapl_unlock(ia);
	return ret;
}

static inline bool adapl_is_shortage(int err)
{
	return err == ENOMEM || err == ENOBUFS || err == EMFILE || err == ENFILE;
}

/* ia.c */
/* The registry looks this up, to open a DAT_FALLBACK in place of an entry with that field 7. */
ADAPL_API DAT_RETURN adapl_ia_open_instead(DAT_NAME_PTR name, DAT_COUNT qlen,
					   DAT_EVD_HANDLE *async_evd, DAT_IA_HANDLE *out,
					   const char *replaced);
DAT_IA_HANDLE adapl_ia_handle(struct adapl_ia *ia);

/* ia_query.c */
void adapl_ia_describe(struct adapl_ia *ia);
/* The deepest request queue that an endpoint may ask for. */
uint32_t adapl_max_dtos(const struct adapl_caps *caps);

static inline uint32_t adapl_immed_size(const struct adapl_caps *caps)
{
	return caps->immed_size ? caps->immed_size : sizeof(uint32_t);
}

/* transport.c */
/* Copies a table of `size` bytes, or says why the entry `name` cannot use it. */
bool adapl_adopt_ops(struct adapl_transport *ops, const struct adapl_transport *transport,
		     size_t size, const char *name);
/* Clears the capabilities whose operations are missing, and says so. */
void adapl_check_caps(struct adapl_ia *ia);

/* provider.c */
struct adapl_instance *adapl_instance_find(const char *name);

/* config.c */
/* `replaced` is field 7 of the entry that this adapter is the DAT_FALLBACK for, or NULL. */
int adapl_config_parse(struct adapl_ia *ia, const char *replaced);
void adapl_config_free(struct adapl_ia *ia);
/* The variable that one of the strings in `ia->config` came from, or NULL. */
const char *adapl_config_source(const struct adapl_ia *ia, const char *value);
/* For an open that has refused a parameter: names the variables that may have set it. */
void adapl_config_log_overrides(const struct adapl_ia *ia);

/* log.c */
bool adapl_log_wanted(enum adapl_log_type type);
/* Prints a line that is wanted, also where there is no live adapter. */
void adapl_log_emit(const struct adapl_instance *instance, enum adapl_log_type type, char *line);
/* As adapl_log_limited(), under the given limit. */
void adapl_log_line(const struct adapl_ia *ia, struct adapl_log_limit *limit,
		    enum adapl_log_type type, char *line);

/* fork.c */
int adapl_fork_track(struct adapl_ia *ia);
/* With its lock. It passes over one that stays locked: exit() can come from a signal handler. */
void adapl_try_each_open(void (*visit)(struct adapl_ia *ia));
void adapl_fork_forget(struct adapl_ia *ia);

/* timer.c */
void adapl_timers_init(struct adapl_timers *timers);
/* No timer is due before this. */
uint64_t adapl_timers_next(struct adapl_timers *timers);
void adapl_timers_run(struct adapl_timers *timers);

/* priority.c */
void adapl_ask_for_short_slices(void);
/* Sees to it that the adapter's thread can run while the calling thread spins. */
void adapl_preempt_caller(struct adapl_ia *ia);

/* loop.c */
int adapl_loop_init(struct adapl_ia *ia);
/* The thread takes none of the program's signals. */
int adapl_start_thread(pthread_t *thread, void *(*body)(void *), void *argument);
int adapl_loop_start(struct adapl_ia *ia);
void adapl_loop_wake(struct adapl_ia *ia);
void adapl_loop_stop(struct adapl_ia *ia);
void adapl_loop_destroy(struct adapl_ia *ia);

#endif
