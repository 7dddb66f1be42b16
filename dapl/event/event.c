/* SPDX-License-Identifier: BSD-2-Clause */
/* How events get onto an EVD, and whom they wake. */
#include "dapl/object/calls.h"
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

struct adapl_work *adapl_event_new(struct adapl_ia *ia, DAT_EVENT_NUMBER number)
{
	struct adapl_work *work = adapl_work_get(ia, 0);

	if (work) {
		work->report = ADAPL_REPORT_EVENT;
		work->event = (DAT_EVENT){ .event_number = number };
	}
	return work;
}

/* No thread holds the locks of two adapters, so another's EVD is left to our thread. */
static bool forward(struct adapl_ia *ia, struct adapl_evd *evd, struct adapl_work *work)
{
	work->event.evd_handle = evd;
	if (adapl_lookup(ia, evd, ADAPL_EVD))
		return false;
	evd->in_transit++;
	evd->refs++;
	adapl_wq_push(&ia->outbox, work);
	adapl_loop_wake(ia);
	return true;
}

/* An async event causes no overflow, which could only be reported by another. */
static void enqueue_async(struct adapl_evd *evd, struct adapl_work *work)
{
	if (evd->events.count >= evd->qlen + ASYNC_BACKLOG) {
		adapl_work_put(evd->obj.ia, work);
		return;
	}
	adapl_wq_push(&evd->events, work);
	wake_consumer(evd);
}

void adapl_async_post(struct adapl_ia *ia, DAT_EVENT_NUMBER number, DAT_HANDLE handle,
		      DAT_COUNT reason)
{
	struct adapl_work *work = ia->async_evd ? adapl_event_new(ia, number) : NULL;

	ia->counters[DCNT_IA_ASYNC_ERROR]++;
	if (!work)
		return;
	work->event.event_data.asynch_error_event_data =
		(DAT_ASYNCH_ERROR_EVENT_DATA){ .dat_handle = handle, .reason = reason };
	if (!forward(ia, ia->async_evd, work))
		enqueue_async(ia->async_evd, work);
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
	adapl_async_post(ia, DAT_ASYNC_ERROR_EVD_OVERFLOW, evd, DAT_EVD_OVERFLOW_ERROR);
}

void adapl_event_post(struct adapl_ia *ia, struct adapl_evd *evd, struct adapl_work *work)
{
	if (!forward(ia, evd, work))
		adapl_evd_push(evd, work, true);
}

static bool is_async(const DAT_EVENT *event)
{
	return event->event_number >= DAT_ASYNC_ERROR_EVD_OVERFLOW &&
	       event->event_number < DAT_SOFTWARE_EVENT;
}

/* Returns whether the work is spent. */
static bool deliver(struct adapl_work *work)
{
	struct adapl_evd *evd = work->event.evd_handle;
	struct adapl_ia *owner;

	if (work->report == ADAPL_REPORT_AGENT) {
		work->agent.proxy_agent_func(work->agent.instance_data, work->agent_evd);
		return true;
	}
	owner = adapl_worker_enter(evd, ADAPL_EVD);
	if (owner && is_async(&work->event))
		enqueue_async(evd, work);
	else if (owner)
		adapl_evd_push(evd, work, true);
	evd->in_transit--;
	adapl_evd_put(evd);
	if (owner)
		adapl_unlock(owner);
	return !owner;
}

void adapl_outbox_deliver(struct adapl_ia *ia)
{
	/* What an agent adds meanwhile waits for the next round, which it has rung for. */
	for (uint32_t left = ia->outbox.count; left; left--) {
		struct adapl_work *work = adapl_wq_pop(&ia->outbox);
		bool spent;

		adapl_unlock(ia);
		spent = deliver(work);
		adapl_lock(ia);
		if (spent)
			adapl_work_put(ia, work);
	}
}

DAT_RETURN adapl_evd_post_se(DAT_EVD_HANDLE handle, const DAT_EVENT *event)
{
	struct adapl_evd *evd = adapl_ia_enter_nocancel(handle, ADAPL_EVD);
	struct adapl_work *work;
	struct adapl_ia *ia;

	if (!evd)
		return adapl_bad_handle(DAT_INVALID_HANDLE_EVD_REQUEST);
	ia = evd->obj.ia;
	if (!(evd->flags & DAT_EVD_SOFTWARE_FLAG))
		return adapl_ia_leave_nocancel(ia, adapl_bad_arg(1));
	if (!event || event->event_number != DAT_SOFTWARE_EVENT)
		return adapl_ia_leave_nocancel(ia, adapl_bad_arg(2));
	if (evd->events.count >= evd->qlen)
		return adapl_ia_leave_nocancel(ia, adapl_error(DAT_QUEUE_FULL, DAT_NO_SUBTYPE));
	work = adapl_event_new(ia, DAT_SOFTWARE_EVENT);
	if (!work)
		return adapl_ia_leave_nocancel(ia, adapl_no_resource(DAT_RESOURCE_MEMORY));
	work->event.event_data.software_event_data = event->event_data.software_event_data;
	adapl_event_post(ia, evd, work);
	return adapl_ia_leave_nocancel(ia, DAT_SUCCESS);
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

	adapl_async_post(dev->ia, events[fault].number, adapl_ia_handle(dev->ia),
			 events[fault].reason);
}
