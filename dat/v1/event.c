/* SPDX-License-Identifier: BSD-2-Clause */
/* Events, EVDs and CNOs. */
#include "dat/v1/layer.h"

#include <pthread.h>

#include <dat2/dat_ib_extensions.h>

#include "dat/unwound.h"

/* Event data has the same layout as in 2.0, except for completions. */
static void old_event(DAT1_EVENT *old, const DAT_EVENT *event)
{
	old->event_number = (DAT1_EVENT_NUMBER)event->event_number;
	old->evd_handle = event->evd_handle;
	memcpy(&old->event_data, &event->event_data, sizeof(old->event_data));
	/* A 2.0 peer's immediate data can consume a receive. */
	if (event->event_number == DAT_DTO_COMPLETION_EVENT ||
	    (int)event->event_number == (int)DAT_IB_DTO_EVENT)
		old->event_data.dto_completion_event_data.transfered_length =
			event->event_data.dto_completion_event_data.transfered_length;
}

DAT1_RETURN dat1_evd_dequeue(DAT1_EVD_HANDLE evd, DAT1_EVENT *event)
{
	DAT_EVENT seen;
	DAT_RETURN ret = dat2.evd_dequeue(evd, event ? &seen : NULL);

	if (!ret && event)
		old_event(event, &seen);
	return dat1_old_result(ret);
}
DAT1_PUBLISH(evd_dequeue);

struct taken {
	DAT_EVENT seen; /* its handle is NULL until there is an event */
	DAT1_EVENT *event;
};

static void store_taken(void *argument)
{
	const struct taken *taken = argument;

	forget_unwound_frames();
	if (taken->seen.evd_handle)
		old_event(taken->event, &taken->seen);
}

/*
 * For a thread whose cancellation was asynchronous, and is now deferred. The provider is called
 * with the thread's original cancellation type, and an event that it has taken reaches the caller
 * even if the thread ends.
 */
static DAT_RETURN wait_cancellably(DAT1_EVD_HANDLE evd, DAT1_TIMEOUT timeout, DAT1_COUNT threshold,
				   DAT1_EVENT *event, DAT1_COUNT *remaining)
{
	struct taken taken = { .event = event };
	DAT_RETURN ret;

	/* NOLINTBEGIN(cert-pos47-c) */
	pthread_cleanup_push(store_taken, &taken);
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
	ret = dat2.evd_wait(evd, timeout, threshold, event ? &taken.seen : NULL, remaining);
	pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, NULL);
	pthread_cleanup_pop(!ret);
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
	/* NOLINTEND(cert-pos47-c) */
	return ret;
}

DAT1_RETURN dat1_evd_wait(DAT1_EVD_HANDLE evd, DAT1_TIMEOUT timeout, DAT1_COUNT threshold,
			  DAT1_EVENT *event, DAT1_COUNT *remaining)
{
	DAT_EVENT seen;
	DAT_RETURN ret;
	int type;

	pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, &type);
	if (type == PTHREAD_CANCEL_ASYNCHRONOUS)
		return dat1_old_result(wait_cancellably(evd, timeout, threshold, event, remaining));
	ret = dat2.evd_wait(evd, timeout, threshold, event ? &seen : NULL, remaining);
	if (!ret && event)
		old_event(event, &seen);
	return dat1_old_result(ret);
}
DAT1_PUBLISH(evd_wait);

DAT1_RETURN dat1_evd_post_se(DAT1_EVD_HANDLE evd, const DAT1_EVENT *event)
{
	DAT_EVENT posted = { 0 };

	if (event) {
		posted.event_number = (DAT_EVENT_NUMBER)event->event_number;
		posted.event_data.software_event_data.pointer =
			event->event_data.software_event_data.pointer;
	}
	return dat1_old_result(dat2.evd_post_se(evd, event ? &posted : NULL));
}
DAT1_PUBLISH(evd_post_se);

DAT1_RETURN dat1_cno_query(DAT1_CNO_HANDLE cno, DAT1_CNO_PARAM_MASK mask, DAT1_CNO_PARAM *param)
{
	DAT_CNO_PARAM seen = { 0 };
	DAT_RETURN ret = dat2.cno_query(cno, mask ? DAT_CNO_FIELD_ALL : 0, param ? &seen : NULL);

	if (ret || !param)
		return dat1_old_result(ret);
	*param = (DAT1_CNO_PARAM){ .ia_handle = seen.ia_handle };
	if (seen.proxy_type == DAT_PROXY_TYPE_AGENT)
		DAT1_COPY(&param->agent, &seen.proxy.agent, instance_data, proxy_agent_func);
	return DAT1_SUCCESS;
}
DAT1_PUBLISH(cno_query);
