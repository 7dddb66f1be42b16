/* SPDX-License-Identifier: BSD-2-Clause */
/* How events leave an EVD: dat_evd_dequeue() and dat_evd_wait(). */
#include <sched.h>

#include "dapl/event/calls.h"
#include "dapl/event/evd.h"
#include "dapl/progress/cancel.h"
#include "dapl/progress/yield.h"

static const struct {
	int operation;
	DAT_IB_EXT_TYPE type;
} reports[] = {
	[ADAPL_REPORT_SEND] = { .operation = DAT_DTO_SEND },
	[ADAPL_REPORT_WRITE] = { .operation = DAT_DTO_RDMA_WRITE },
	[ADAPL_REPORT_READ] = { .operation = DAT_DTO_RDMA_READ },
	[ADAPL_REPORT_RECV] = { .operation = DAT_DTO_RECEIVE },
	[ADAPL_REPORT_RECV_INVALIDATE] = { .operation = DAT_DTO_RECEIVE_WITH_INVALIDATE },
	[ADAPL_REPORT_WRITE_IMMED] = { DAT_IB_DTO_RDMA_WRITE_IMMED, DAT_IB_RDMA_WRITE_IMMED },
	[ADAPL_REPORT_RECV_IMMED] = { DAT_IB_DTO_RECV_IMMED, DAT_IB_RDMA_WRITE_IMMED_DATA },
	[ADAPL_REPORT_FETCH_ADD] = { DAT_IB_DTO_FETCH_ADD, DAT_IB_FETCH_AND_ADD },
	[ADAPL_REPORT_CMP_SWAP] = { DAT_IB_DTO_CMP_SWAP, DAT_IB_CMP_AND_SWAP },
	[ADAPL_REPORT_SEND_DATAGRAM] = { DAT_IB_DTO_SEND_UD, DAT_IB_UD_SEND },
	[ADAPL_REPORT_RECV_DATAGRAM] = { DAT_IB_DTO_RECV_UD, DAT_IB_UD_RECV },
	[ADAPL_REPORT_BIND] = { .operation = DAT_DTO_BIND_MW },
};

/* Amends the plain completion in `event` for the rarer kinds of work. */
static void describe_extension(const struct adapl_work *work, DAT_EVENT *event)
{
	DAT_EXT_IMMED_EVENT_DATA data = { reports[work->report].type, work->status, 0, 0, 0 };

	if (work->report == ADAPL_REPORT_RECV_INVALIDATE) {
		event->event_data.dto_completion_event_data.rmr_context = work->wr.value;
		return;
	}
	if (work->report == ADAPL_REPORT_BIND) {
		event->event_number = DAT_RMR_BIND_COMPLETION_EVENT;
		event->event_data.rmr_completion_event_data.rmr_handle = work->rmr;
		return;
	}
	if (work->report == ADAPL_REPORT_RECV_IMMED) {
		data.low = (uint32_t)work->wr.value;
		data.high = work->wr.value >> 32;
		data.mark = DAT_EXT_IMMED_MARK;
	}
	event->event_number = (DAT_EVENT_NUMBER)DAT_IB_DTO_EVENT;
	memset(event->event_extension_data, 0, sizeof(event->event_extension_data));
	memcpy(event->event_extension_data, &data, sizeof(data));
}

static inline void describe(struct adapl_evd *evd, const struct adapl_work *work, DAT_EVENT *event)
{
	event->event_number = DAT_DTO_COMPLETION_EVENT;
	event->evd_handle = evd;
	event->event_data.dto_completion_event_data = (DAT_DTO_COMPLETION_EVENT_DATA){
		.ep_handle = work->ep,
		.user_cookie = work->cookie,
		.status = work->status,
		.transfered_length = work->length,
		.operation = reports[work->report].operation,
	};
}

/* For work from the head of the EVD, which a purge may have indexed. */
static void unindex(struct adapl_evd *evd, struct adapl_work *work)
{
	if (evd->unindexed == &work->wr.next)
		evd->unindexed = &evd->events.head;
	if (work->report != ADAPL_REPORT_INDEXED)
		return;
	work->report = work->index.report;
	adapl_list_del(&work->index.node);
}

static ADAPL_NOINLINE DAT_RETURN take_special(struct adapl_worker *worker, struct adapl_evd *evd,
					      struct adapl_work *work, DAT_EVENT *event)
{
	unindex(evd, work);
	if (work->report == ADAPL_REPORT_EVENT) {
		*event = work->event;
		adapl_work_free(work);
		adapl_worker_release(worker);
		adapl_reclaim();
		return DAT_SUCCESS;
	}
	describe(evd, work, event);
	if (!adapl_is_plain(work->report))
		describe_extension(work, event);
	adapl_work_retire(worker, work);
	return adapl_worker_leave(worker, DAT_SUCCESS);
}

/* Takes the oldest event, and leaves the worker. */
static inline DAT_RETURN take(struct adapl_worker *worker, struct adapl_evd *evd, DAT_EVENT *event)
{
	struct adapl_work *work = adapl_wq_pop(&evd->events);

	if (adapl_unlikely(evd->overflowed) && evd->events.count < evd->qlen)
		evd->overflowed = false;
	if (evd->cno)
		evd->cno->served = true;
	if (adapl_unlikely(!adapl_is_plain(work->report)))
		return take_special(worker, evd, work, event);
	describe(evd, work, event);
	adapl_work_retire(worker, work);
	return adapl_worker_leave(worker, DAT_SUCCESS);
}

static bool has_completions(const struct adapl_evd *evd)
{
	return evd->flags & (DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG);
}

/* Returns whether a counted poll did any work. */
static inline bool refill(struct adapl_worker *worker, struct adapl_evd *evd)
{
	if (adapl_likely(!evd->cno || !adapl_cno_is_passive(evd->cno)))
		return adapl_poll(worker);
	adapl_poll_once(worker);
	return false;
}

/* Whether the EVD's next event may be waiting for the adapter's thread to get a processor. */
static bool awaits_adapter_thread(const struct adapl_evd *evd)
{
	const struct adapl_ia *ia = evd->obj.ia;

	return !has_completions(evd) &&
	       atomic_load_explicit(&ia->owner, memory_order_relaxed) == ia->loop.thread;
}

/* Events are noticed here, by their count, so that taking one costs nothing more. */
static ADAPL_NOINLINE DAT_RETURN leave_empty(struct adapl_worker *worker, struct adapl_evd *evd,
					     bool worked)
{
	bool yields = awaits_adapter_thread(evd);

	worked |= evd->found_when_empty != evd->counters[DCNT_EVD_DEQUEUE_FOUND];
	evd->found_when_empty = evd->counters[DCNT_EVD_DEQUEUE_FOUND];
	evd->counters[DCNT_EVD_DEQUEUE_NOT_FOUND]++;
	adapl_worker_release_fairly(worker);
	if (worked)
		adapl_poll_found_work();
	else if (adapl_unlikely(yields))
		sched_yield();
	else
		adapl_poll_found_nothing();
	/* Without the error class: programs compare it with ==. */
	return DAT_QUEUE_EMPTY;
}

static ADAPL_NOINLINE DAT_RETURN poll_and_take(struct adapl_worker *worker, struct adapl_evd *evd,
					       DAT_EVENT *event)
{
	bool worked;

	if (!has_completions(evd))
		return leave_empty(worker, evd, false);
	evd->counters[DCNT_EVD_DEQUEUE_POLL]++;
	worked = refill(worker, evd);
	if (!evd->events.head)
		return leave_empty(worker, evd, worked);
	evd->counters[DCNT_EVD_DEQUEUE_POLL_FOUND]++;
	evd->counters[DCNT_EVD_DEQUEUE_FOUND]++;
	return take(worker, evd, event);
}

static inline DAT_RETURN dequeue(struct adapl_worker *worker, struct adapl_evd *evd,
				 DAT_EVENT *event)
{
	if (adapl_unlikely(!event))
		return adapl_worker_leave(worker, adapl_bad_arg(2));
	if (adapl_unlikely(evd->waiter))
		return adapl_worker_leave(worker, adapl_bad_state(DAT_INVALID_STATE_EVD_WAITER));
	evd->counters[DCNT_EVD_DEQUEUE]++;
	if (!evd->events.head)
		return poll_and_take(worker, evd, event);
	evd->counters[DCNT_EVD_DEQUEUE_FOUND]++;
	return take(worker, evd, event);
}

static ADAPL_COLD DAT_RETURN enter_and_dequeue(DAT_EVD_HANDLE handle, DAT_EVENT *event)
{
	struct adapl_worker *worker = adapl_worker_enter(handle, ADAPL_EVD);

	return worker ? dequeue(worker, handle, event) :
			adapl_bad_handle(DAT_INVALID_HANDLE_EVD_REQUEST);
}

DAT_RETURN adapl_evd_dequeue(DAT_EVD_HANDLE handle, DAT_EVENT *event)
{
	struct adapl_worker *worker = adapl_worker_try_enter(handle, ADAPL_EVD);

	return adapl_likely(worker) ? dequeue(worker, handle, event) :
				      enter_and_dequeue(handle, event);
}

static void withdraw(struct adapl_waiter *waiter)
{
	struct adapl_evd *evd = (struct adapl_evd *)waiter->object;

	if (!adapl_worker_has(adapl_waiter_root(waiter), &evd->obj, ADAPL_EVD))
		return;
	if (evd->waiter == waiter)
		evd->waiter = NULL;
	/* Events that arrived during the wait have not triggered the CNO. */
	if (adapl_unlikely(waiter->result == ADAPL_WAIT_CANCELLED) && evd->events.head)
		adapl_evd_notify(evd, true);
}

static DAT_RETURN check_wait(const struct adapl_evd *evd, DAT_COUNT threshold,
			     const DAT_EVENT *event)
{
	if (threshold < 1 || (uint32_t)threshold > evd->qlen)
		return adapl_bad_arg(3);
	if (!event)
		return adapl_bad_arg(4);
	if (threshold > 1 && evd->solicited)
		return adapl_bad_state(DAT_INVALID_STATE_EVD_CONFIG_SOLICITED);
	if (threshold > 1 && evd->unsignalled)
		return adapl_bad_state(DAT_INVALID_STATE_EVD_CONFIG_NOTIFY);
	if (evd->unwaitable)
		return adapl_bad_state(DAT_INVALID_STATE_EVD_UNWAITABLE);
	return evd->waiter ? adapl_bad_state(DAT_INVALID_STATE_EVD_WAITER) : DAT_SUCCESS;
}

/* The EVD may move meanwhile, so `*worker` becomes the one that is locked on return. */
static DAT_RETURN await_events(struct adapl_worker **worker, struct adapl_evd *evd,
			       DAT_TIMEOUT timeout, bool asynchronous)
{
	struct adapl_waiter waiter = {
		.worker = *worker,
		.object = &evd->obj,
		.wants_completions = has_completions(evd),
		.withdraw = withdraw,
	};
	DAT_RETURN ret = adapl_error(DAT_TIMEOUT_EXPIRED, DAT_NO_SUBTYPE);

	/* Set before polling, so that new events do not trigger the CNO. */
	evd->waiter = &waiter;
	if (waiter.wants_completions)
		refill(*worker, evd);
	if (evd->events.count >= evd->threshold)
		ret = DAT_SUCCESS;
	else if (timeout)
		ret = (asynchronous ? adapl_wait_asynchronous : adapl_wait)(&waiter, timeout);
	*worker = adapl_waiter_root(&waiter);
	if (!adapl_worker_has(*worker, &evd->obj, ADAPL_EVD))
		return adapl_error(DAT_ABORT, DAT_NO_SUBTYPE);
	if (evd->waiter == &waiter)
		evd->waiter = NULL;
	evd->counters[DCNT_EVD_WAIT_BLOCKED] += waiter.blocked;
	evd->counters[DCNT_EVD_WAIT_NOTIFY] += waiter.blocked && !ret;
	/* The EVD was made unwaitable after our release, and another thread took the event. */
	if (!ret && !evd->events.head)
		return adapl_bad_state(DAT_INVALID_STATE_EVD_UNWAITABLE);
	return ret;
}

static DAT_RETURN wait_and_take(DAT_EVD_HANDLE handle, DAT_TIMEOUT timeout, DAT_COUNT threshold,
				DAT_EVENT *event, DAT_COUNT *nmore, bool asynchronous)
{
	struct adapl_worker *worker = adapl_worker_enter(handle, ADAPL_EVD);
	struct adapl_evd *evd = handle;
	DAT_RETURN ret;

	if (!worker)
		return adapl_bad_handle(DAT_INVALID_HANDLE_EVD_REQUEST);
	ret = check_wait(evd, threshold, event);
	if (ret)
		return adapl_worker_leave(worker, ret);
	evd->counters[DCNT_EVD_WAIT]++;
	evd->threshold = threshold;
	if (evd->events.count < evd->threshold)
		ret = await_events(&worker, evd, timeout, asynchronous);
	if (nmore)
		*nmore = DAT_GET_TYPE(ret) == DAT_ABORT ? 0 : (DAT_COUNT)evd->events.count - !ret;
	if (ret)
		adapl_worker_release(worker);
	else
		take(worker, evd, event);
	adapl_yield_if_contended(worker);
	return ret;
}

DAT_RETURN adapl_evd_wait(DAT_EVD_HANDLE handle, DAT_TIMEOUT timeout, DAT_COUNT threshold,
			  DAT_EVENT *event, DAT_COUNT *nmore)
{
	bool asynchronous = adapl_cancel_defer();
	DAT_RETURN ret = wait_and_take(handle, timeout, threshold, event, nmore, asynchronous);

	adapl_cancel_undefer(asynchronous);
	return ret;
}
