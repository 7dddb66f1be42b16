/* SPDX-License-Identifier: BSD-2-Clause */
/* The three ways to wait for an event: in the EVD, by polling, and on a CNO. */
#include <sched.h>

#include "tools/common/names.h"
#include "tools/dapltest/wait.h"

enum {
	POLLS_BEFORE_YIELD = 256
};

bool dt_is_nothing_yet(DAT_RETURN ret)
{
	return DAT_GET_TYPE(ret) == DAT_QUEUE_EMPTY || DAT_GET_TYPE(ret) == DAT_TIMEOUT_EXPIRED ||
	       DAT_GET_TYPE(ret) == DAT_INTERRUPTED_CALL;
}

static bool got(const struct dt_waiter *waiter, const char *call, DAT_RETURN ret)
{
	return !dt_is_nothing_yet(ret) && dt_check(waiter->status, call, ret);
}

static bool dequeue(const struct dt_waiter *waiter, DAT_EVD_HANDLE evd, DAT_EVENT *event)
{
	return got(waiter, "dat_evd_dequeue", dat_evd_dequeue(evd, event));
}

/* It looks in the EVD only after a trigger, so that a lost trigger fails the test. */
static bool wait_on_cno(const struct dt_waiter *waiter, DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout,
			DAT_EVENT *event)
{
	DAT_EVD_HANDLE hint;

	return got(waiter, "dat_cno_wait", dat_cno_wait(waiter->cno, timeout, &hint)) &&
	       dequeue(waiter, evd, event);
}

static bool poll_briefly(const struct dt_waiter *waiter, DAT_EVD_HANDLE evd, DAT_EVENT *event)
{
	for (int i = 0; i < POLLS_BEFORE_YIELD; i++)
		if (waiter->cno ? wait_on_cno(waiter, evd, 0, event) : dequeue(waiter, evd, event))
			return true;
	sched_yield(); /* there may be more threads than CPUs */
	return false;
}

static bool wait_briefly(const struct dt_waiter *waiter, DAT_EVD_HANDLE evd, uint64_t ns,
			 DAT_EVENT *event)
{
	DAT_TIMEOUT timeout = (DAT_TIMEOUT)((ns < DT_SLICE_NS ? ns : DT_SLICE_NS) / NS_PER_US);
	DAT_COUNT more;

	if (waiter->poll)
		return poll_briefly(waiter, evd, event);
	if (waiter->cno)
		return wait_on_cno(waiter, evd, timeout, event);
	return got(waiter, "dat_evd_wait", dat_evd_wait(evd, timeout, 1, event, &more));
}

bool dt_try_wait(const struct dt_waiter *waiter, DAT_EVD_HANDLE evd, uint64_t ns, DAT_EVENT *event)
{
	uint64_t start, waited = 0;

	if (dt_failed(waiter->status))
		return false;
	if ((waiter->poll || waiter->cno) && dequeue(waiter, evd, event))
		return true;
	for (start = tool_now(); !wait_briefly(waiter, evd, ns - waited, event);) {
		waited = tool_now() - start;
		if (waited >= ns || dt_failed(waiter->status))
			return false;
	}
	return true;
}

bool dt_fail_timeout(const struct dt_waiter *waiter, const char *what)
{
	return dt_fail(waiter->status, "waited %g s for the %s's %s",
		       (double)waiter->timeout_ns / NS_PER_S, waiter->peer, what);
}

bool dt_wait(const struct dt_waiter *waiter, DAT_EVD_HANDLE evd, const char *what, DAT_EVENT *event)
{
	if (dt_try_wait(waiter, evd, waiter->timeout_ns, event))
		return true;
	dt_fail_timeout(waiter, what);
	return false;
}

bool dt_wait_connection(const struct dt_waiter *waiter, DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER wanted)
{
	DAT_EVENT event;

	if (!dt_wait(waiter, evd,
		     wanted == DAT_CONNECTION_EVENT_ESTABLISHED ? "connection" : "disconnection",
		     &event))
		return false;
	return event.event_number == wanted ||
	       dt_fail(waiter->status, "lost the connection to the %s: %s", waiter->peer,
		       tool_event_name(event.event_number));
}

bool dt_completed(const struct dt_waiter *waiter, const DAT_EVENT *event)
{
	DAT_DTO_COMPLETION_STATUS status = event->event_data.dto_completion_event_data.status;
	const char *name;

	if (event->event_number != DAT_DTO_COMPLETION_EVENT)
		return dt_fail(waiter->status, "event %#x came in place of a completion",
			       event->event_number);
	if (status == DAT_DTO_SUCCESS)
		return true;
	name = tool_completion_name(status);
	return dt_fail(waiter->status, "lost the connection to the %s: %s", waiter->peer,
		       name ? name : "an unknown status");
}

bool dt_wait_transfer(const struct dt_waiter *waiter, DAT_EVD_HANDLE evd, const char *what,
		      DAT_DTO_COMPLETION_EVENT_DATA *completion)
{
	DAT_EVENT event;

	if (!dt_wait(waiter, evd, what, &event))
		return false;
	*completion = event.event_data.dto_completion_event_data;
	return dt_completed(waiter, &event);
}
