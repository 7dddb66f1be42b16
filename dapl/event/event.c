/* SPDX-License-Identifier: BSD-2-Clause */
/* How events get onto an EVD, and whom they wake. */
#include "dapl/event/calls.h"
#include "dapl/event/evd.h"

/* Programs give the async EVD a handful of slots and may never read it; it grows this far. */
enum {
	ASYNC_BACKLOG = 1 << 16
};

static void wake_consumer(struct adapl_evd *evd)
{
	struct adapl_waiter *waiter = evd->waiter;

	if (waiter && !waiter->released && evd->events.count >= evd->threshold)
		adapl_waiter_release(waiter, DAT_SUCCESS);
	else if (!waiter && evd->cno && !evd->disabled)
		adapl_cno_fire(evd->cno, evd);
}

struct adapl_work *adapl_event_new(DAT_EVENT_NUMBER number)
{
	struct adapl_work *work = calloc(1, sizeof(*work));

	if (work) {
		work->report = ADAPL_REPORT_EVENT;
		work->event.event_number = number;
	}
	return work;
}

static bool is_async(const DAT_EVENT *event)
{
	return event->event_number >= DAT_ASYNC_ERROR_EVD_OVERFLOW &&
	       event->event_number < DAT_SOFTWARE_EVENT;
}

/* An async event causes no overflow, which could only be reported by another. */
static void enqueue_async(struct adapl_evd *evd, struct adapl_work *work)
{
	if (evd->events.count < evd->qlen + ASYNC_BACKLOG) {
		adapl_wq_push(&evd->events, work);
		wake_consumer(evd);
	} else {
		adapl_work_free(work);
	}
}

void adapl_event_enqueue(struct adapl_evd *evd, struct adapl_work *work)
{
	adapl_assert(adapl_worker_is_locked(evd->obj.worker));
	if (is_async(&work->event))
		enqueue_async(evd, work);
	else
		adapl_evd_push(evd, work, true);
}

typedef void enqueuer(struct adapl_evd *evd, struct adapl_work *work);

/* Returns false if the order of locks does not let this thread take the EVD's. */
static bool try_enqueue(struct adapl_worker *from, struct adapl_evd *evd, struct adapl_work *work,
			enqueuer *enqueue)
{
	struct adapl_worker *base = adapl_base_worker(from->ia), *to = evd->obj.worker;
	bool queued;

	if (to == from) {
		enqueue(evd, work);
		return true;
	}
	if (from != base && adapl_ia_is_locked(from->ia)) {
		adapl_worker_lock(to);
		enqueue(evd, work);
		adapl_worker_unlock(to);
		return true;
	}
	if (to != base)
		return false;
	adapl_worker_acquire(base);
	queued = evd->obj.worker == base;
	if (queued)
		enqueue(evd, work);
	adapl_worker_release(base);
	return queued;
}

static void post(struct adapl_worker *from, struct adapl_evd *evd, struct adapl_work *work,
		 enqueuer *enqueue)
{
	adapl_assert(adapl_worker_is_locked(from));
	work->event.evd_handle = evd;
	if (!adapl_lookup(from->ia, evd, ADAPL_EVD) || !try_enqueue(from->root, evd, work, enqueue))
		adapl_event_defer(from->ia, evd, work);
}

void adapl_event_post(struct adapl_worker *from, struct adapl_evd *evd, struct adapl_work *work)
{
	post(from, evd, work, adapl_event_enqueue);
}

void adapl_async_post(struct adapl_worker *from, DAT_EVENT_NUMBER number, DAT_HANDLE handle,
		      DAT_COUNT reason)
{
	struct adapl_ia *ia = from->ia;
	struct adapl_work *work = ia->async_evd ? adapl_event_new(number) : NULL;

	ia->counters[DCNT_IA_ASYNC_ERROR]++;
	if (!work)
		return;
	work->event.event_data.asynch_error_event_data =
		(DAT_ASYNCH_ERROR_EVENT_DATA){ .dat_handle = handle, .reason = reason };
	post(from, ia->async_evd, work, enqueue_async);
}

void adapl_evd_notify(struct adapl_evd *evd, bool notify)
{
	struct adapl_ia *ia = evd->obj.ia;

	if (notify)
		wake_consumer(evd);
	if (evd->events.count <= evd->qlen || evd->overflowed)
		return;
	evd->overflowed = true;
	adapl_log(ia, ADAPL_LOG_EVD, "EVD %p has outgrown its length of %u", (void *)evd,
		  evd->qlen);
	ia->counters[DCNT_IA_ASYNC_CQ_ERROR]++;
	adapl_async_post(evd->obj.worker, DAT_ASYNC_ERROR_EVD_OVERFLOW, evd,
			 DAT_EVD_OVERFLOW_ERROR);
}

DAT_RETURN adapl_evd_post_se(DAT_EVD_HANDLE handle, const DAT_EVENT *event)
{
	struct adapl_worker *worker = adapl_worker_enter(handle, ADAPL_EVD);
	struct adapl_evd *evd = handle;
	struct adapl_work *work;

	if (!worker)
		return adapl_bad_handle(DAT_INVALID_HANDLE_EVD_REQUEST);
	if (!(evd->flags & DAT_EVD_SOFTWARE_FLAG))
		return adapl_worker_leave(worker, adapl_bad_arg(1));
	if (!event || event->event_number != DAT_SOFTWARE_EVENT)
		return adapl_worker_leave(worker, adapl_bad_arg(2));
	if (evd->events.count >= evd->qlen)
		return adapl_worker_leave(worker, adapl_error(DAT_QUEUE_FULL, DAT_NO_SUBTYPE));
	work = adapl_event_new(DAT_SOFTWARE_EVENT);
	if (!work)
		return adapl_worker_leave(worker, adapl_no_resource(DAT_RESOURCE_MEMORY));
	work->event.event_data.software_event_data = event->event_data.software_event_data;
	adapl_event_post(worker, evd, work);
	return adapl_worker_leave(worker, DAT_SUCCESS);
}

void adapl_device_fault(struct adapl_device *dev, enum adapl_fault fault)
{
	static const struct {
		DAT_EVENT_NUMBER number;
		DAT_IA_ASYNC_ERROR_REASON reason;
	} events[] = {
		[ADAPL_FAULT_FATAL] = { DAT_ASYNC_ERROR_IA_CATASTROPHIC,
					DAT_IA_CATASTROPHIC_ERROR },
		[ADAPL_FAULT_PORT] = { DAT_ASYNC_ERROR_IA_CATASTROPHIC, DAT_IA_OTHER_ERROR },
		[ADAPL_FAULT_INTERNAL] = { DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR,
					   DAT_IA_OTHER_ERROR },
	};
	struct adapl_worker *base = adapl_base_worker(dev->ia);

	adapl_worker_lock(base);
	adapl_async_post(base, events[fault].number, adapl_ia_handle(dev->ia),
			 events[fault].reason);
	adapl_worker_unlock(base);
}
