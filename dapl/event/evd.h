/* SPDX-License-Identifier: BSD-2-Clause */
/* Event dispatchers and consumer notification objects. */
#ifndef ADAPL_EVD_H
#define ADAPL_EVD_H

#include "dapl/progress/progress.h"
#include "dapl/object/work.h"

struct adapl_cno {
	struct adapl_object obj;
	DAT_OS_WAIT_PROXY_AGENT agent;
	struct adapl_work *agent_call; /* reserved, so that a trigger cannot fail */
	int fd;			       /* -1 if it has none */
	struct adapl_list evds;
	struct adapl_list fired; /* those that have triggered it, and may still hold events */
	struct adapl_list waiters;
	struct adapl_evd *last; /* the EVD that triggered it most recently */
	bool triggered;
	bool merged; /* triggers were coalesced */
	bool served; /* an event has been taken since the last wait */
};

struct adapl_evd {
	struct adapl_object obj;
	struct adapl_wq events;
	uint32_t qlen;
	DAT_EVD_FLAGS flags;
	struct adapl_waiter *waiter;
	uint32_t threshold;
	struct adapl_cno *cno;
	struct adapl_list cno_node;
	bool disabled, unwaitable;
	bool overflowed;		     /* and has not been within its length since */
	unsigned int unsignalled, solicited; /* streams whose events may not notify */
	/* One for the handle and one for each user, which may belong to another adapter. */
	atomic_uint refs;
	atomic_uint in_transit; /* the references that deferred events hold */
	DAT_UINT64 counters[DCNT_EVD_ALL_COUNTERS];
	DAT_UINT64 found_when_empty; /* the count of dequeued events, at the last empty poll */
	struct adapl_list fired_node;
	struct adapl_wr **unindexed; /* the link to the first event that no purge has seen */
};

/* evd.c */
DAT_RETURN adapl_evd_new(struct adapl_ia *ia, DAT_COUNT qlen, DAT_EVD_FLAGS flags,
			 struct adapl_evd **out);
void adapl_evd_destroy(struct adapl_object *obj);
/* A new reference to `ia`'s EVD that takes `stream`, or NULL. */
struct adapl_evd *adapl_evd_get(struct adapl_ia *ia, DAT_EVD_HANDLE handle, DAT_EVD_FLAGS stream);
/* The same, for an EVD of any adapter. */
struct adapl_evd *adapl_evd_get_any(DAT_EVD_HANDLE handle, DAT_EVD_FLAGS stream);
void adapl_evd_put(struct adapl_evd *evd);

/* Moves an EVD off the base worker, with any CNO and that CNO's other EVDs. */
void adapl_evd_move(struct adapl_evd *evd, struct adapl_worker *root);

/* event.c */
void adapl_evd_notify(struct adapl_evd *evd, bool notify);
/* Work that holds a zeroed event with that number, or NULL. It belongs to no worker's pool. */
struct adapl_work *adapl_event_new(DAT_EVENT_NUMBER number);
/* Queues the event on any EVD of any adapter. `from` is the worker that the caller locked last. */
void adapl_event_post(struct adapl_worker *from, struct adapl_evd *evd, struct adapl_work *work);
void adapl_async_post(struct adapl_worker *from, DAT_EVENT_NUMBER number, DAT_HANDLE handle,
		      DAT_COUNT reason);
/* Under the EVD's own lock. */
void adapl_event_enqueue(struct adapl_evd *evd, struct adapl_work *work);

/* deferred.c */
/*
 * The adapter's thread will queue the event, after it has handled the descriptors that are ready
 * now.
 */
void adapl_event_defer(struct adapl_ia *ia, struct adapl_evd *evd, struct adapl_work *work);
void adapl_agent_defer(struct adapl_ia *ia, struct adapl_work *call);
/* Queues the deferred events of that EVD now. It needs the adapter's lock, and no worker's. */
void adapl_deferred_flush(struct adapl_ia *ia, struct adapl_evd *evd);
/* The `serve` of the adapter's loop. */
bool adapl_deferred_deliver(struct adapl_loop *loop);

static inline void adapl_evd_push(struct adapl_evd *evd, struct adapl_work *work, bool notify)
{
	adapl_wq_push(&evd->events, work);
	if (evd->waiter || evd->cno || evd->events.count > evd->qlen)
		adapl_evd_notify(evd, notify);
}

/* cno.c */
void adapl_cno_destroy(struct adapl_object *obj);
/* Needs the adapter's lock, and no worker's. The two are on one worker afterwards. */
void adapl_cno_attach(struct adapl_evd *evd, struct adapl_cno *cno);
/* These have the locks of the workers concerned. */
void adapl_cno_detach(struct adapl_evd *evd);
void adapl_cno_move(struct adapl_cno *cno, struct adapl_worker *root);
void adapl_cno_fire(struct adapl_cno *cno, struct adapl_evd *evd);

/*
 * Whether the CNO notifies by a descriptor or an agent. Dequeues then do not count towards polling
 * mode.
 */
static inline bool adapl_cno_is_passive(const struct adapl_cno *cno)
{
	return cno->fd >= 0 || cno->agent_call;
}

#endif
