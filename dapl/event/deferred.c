/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the adapter's thread delivers for others: events whose EVD's lock their source may not take,
 * and calls of proxy agents, which may take any lock.
 */
#include "dapl/event/evd.h"

static void push(struct adapl_ia *ia, struct adapl_work *work)
{
	bool first;

	pthread_mutex_lock(&ia->deferred_mutex);
	first = !ia->deferred.head;
	adapl_wq_push(&ia->deferred, work);
	pthread_mutex_unlock(&ia->deferred_mutex);
	if (first)
		adapl_eventfd_raise(ia->loop.wakeup.fd);
}

void adapl_event_defer(struct adapl_ia *ia, struct adapl_evd *evd, struct adapl_work *work)
{
	work->event.evd_handle = evd;
	evd->in_transit++;
	evd->refs++;
	push(ia, work);
}

void adapl_agent_defer(struct adapl_ia *ia, struct adapl_work *call)
{
	push(ia, call);
}

static bool is_for(const struct adapl_work *work, const struct adapl_evd *evd)
{
	return work->report == ADAPL_REPORT_EVENT && work->event.evd_handle == evd;
}

/* The oldest one for `evd`, or of all if that is NULL. */
static struct adapl_work *pop(struct adapl_ia *ia, const struct adapl_evd *evd)
{
	struct adapl_wr **link = &ia->deferred.head;
	struct adapl_work *work;

	pthread_mutex_lock(&ia->deferred_mutex);
	while (evd && *link && !is_for(adapl_work_of(*link), evd))
		link = &(*link)->next;
	work = *link ? adapl_wq_cut(&ia->deferred, link) : NULL;
	pthread_mutex_unlock(&ia->deferred_mutex);
	return work;
}

static uint32_t count(struct adapl_ia *ia)
{
	uint32_t deferred;

	pthread_mutex_lock(&ia->deferred_mutex);
	deferred = ia->deferred.count;
	pthread_mutex_unlock(&ia->deferred_mutex);
	return deferred;
}

/*
 * The reference is dropped under the lock, so that a consumer who has the event can free the EVD.
 */
static void enqueue(struct adapl_evd *evd, struct adapl_work *work)
{
	adapl_event_enqueue(evd, work);
	evd->in_transit--;
	adapl_evd_put(evd);
}

static void deliver_here(struct adapl_evd *evd, struct adapl_work *work)
{
	struct adapl_worker *worker = evd->obj.worker;

	adapl_worker_lock(worker);
	enqueue(evd, work);
	adapl_worker_unlock(worker);
}

static void deliver_unlocked(struct adapl_work *work)
{
	struct adapl_evd *evd = work->event.evd_handle;
	struct adapl_worker *worker;

	if (work->report == ADAPL_REPORT_AGENT) {
		work->agent.proxy_agent_func(work->agent.instance_data, work->agent_evd);
		adapl_work_free(work);
		return;
	}
	worker = adapl_worker_enter(evd, ADAPL_EVD);
	if (worker) {
		enqueue(evd, work);
		adapl_worker_release(worker);
		return;
	}
	adapl_work_free(work);
	adapl_evd_put(evd);
}

void adapl_deferred_flush(struct adapl_ia *ia, struct adapl_evd *evd)
{
	struct adapl_work *work;

	while (adapl_lookup(ia, evd, ADAPL_EVD) && evd->in_transit && (work = pop(ia, evd)))
		deliver_here(evd, work);
}

bool adapl_deferred_deliver(struct adapl_loop *loop)
{
	struct adapl_ia *ia = loop->ia;
	uint32_t left = count(ia);
	struct adapl_work *work;

	if (!left)
		return false;
	if (ia->num_pending)
		adapl_loop_run_ready(loop, ia->num_pending);
	for (; left && (work = pop(ia, NULL)); left--) {
		if (work->report == ADAPL_REPORT_EVENT &&
		    adapl_lookup(ia, work->event.evd_handle, ADAPL_EVD)) {
			deliver_here(work->event.evd_handle, work);
			continue;
		}
		adapl_ia_unlock(ia);
		deliver_unlocked(work);
		adapl_ia_lock(ia);
	}
	return count(ia);
}
