/* SPDX-License-Identifier: BSD-2-Clause */
/* Event dispatchers and consumer notification objects. */
#ifndef ADAPL_EVD_H
#define ADAPL_EVD_H

#include "dapl/progress/progress.h"
#include "dapl/object/work.h"

struct adapl_cno {
	struct adapl_object obj;
	DAT_OS_WAIT_PROXY_AGENT agent;
	struct adapl_work *agent_call; /* set aside, so that a trigger cannot fail */
	int fd;			       /* -1 if it has none */
	struct adapl_list evds;
	struct adapl_list fired; /* those that have triggered it, and may still hold events */
	struct adapl_list waiters;
	struct adapl_evd *last; /* the EVD that triggered it most recently */
	bool triggered;
	bool merged; /* triggers were folded into one */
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
	atomic_uint in_transit; /* of those, events in the outboxes of other adapters */
	DAT_UINT64 counters[DCNT_EVD_ALL_COUNTERS];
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

/* event.c */
void adapl_evd_notify(struct adapl_evd *evd, bool notify);
/* Work that holds a zeroed event with that number, or NULL. */
struct adapl_work *adapl_event_new(struct adapl_ia *ia, DAT_EVENT_NUMBER number);
/* Queues it on an EVD of any adapter. */
void adapl_event_post(struct adapl_ia *ia, struct adapl_evd *evd, struct adapl_work *work);
void adapl_async_post(struct adapl_ia *ia, DAT_EVENT_NUMBER number, DAT_HANDLE handle,
		      DAT_COUNT reason);
/* The thread's. It lets go of the lock around each delivery. */
void adapl_outbox_deliver(struct adapl_ia *ia);

static inline void adapl_evd_push(struct adapl_evd *evd, struct adapl_work *work, bool notify)
{
	adapl_wq_push(&evd->events, work);
	if (evd->waiter || evd->cno || evd->events.count > evd->qlen)
		adapl_evd_notify(evd, notify);
}

/* purge.c */
/* For work from the head of the EVD that is no plain completion. */
void adapl_evd_unindex(struct adapl_evd *evd, struct adapl_work *work);

/* cno.c */
void adapl_cno_destroy(struct adapl_object *obj);
void adapl_cno_attach(struct adapl_evd *evd, struct adapl_cno *cno);
void adapl_cno_fire(struct adapl_cno *cno, struct adapl_evd *evd);

/* Its consumer hears of events without calling us, so its dequeues promise no further polling. */
static inline bool adapl_cno_is_passive(const struct adapl_cno *cno)
{
	return cno->fd >= 0 || cno->agent_call;
}

#endif
