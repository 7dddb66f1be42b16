/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Asynchronous events. An adapter raises one when it refuses a peer's request, and Soft-RoCE does
 * not, so there a timer looks for queue pairs that have failed with no completion to say so.
 */
#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "test/profile/layer.h"

enum {
	PERIOD_NS = 250000000
};

void profile_open_events(struct profile_context *context)
{
	struct epoll_event readable = { .events = EPOLLIN };

	context->events_fd = context->async_fd = context->ibv->async_fd;
	if (profile->iwarp)
		return;
	context->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	context->events_fd = epoll_create1(EPOLL_CLOEXEC);
	if (fcntl(context->async_fd, F_SETFL, O_NONBLOCK) ||
	    epoll_ctl(context->events_fd, EPOLL_CTL_ADD, context->async_fd, &readable) ||
	    epoll_ctl(context->events_fd, EPOLL_CTL_ADD, context->timer_fd, &readable))
		profile_fatal("the layer cannot watch for events");
	context->ibv->async_fd = context->events_fd;
}

void profile_close_events(struct profile_context *context)
{
	context->ibv->async_fd = context->async_fd;
	if (profile->iwarp)
		return;
	close(context->events_fd);
	close(context->timer_fd);
}

static void start_timer(const struct profile_context *context, long nanoseconds)
{
	const struct itimerspec once = { .it_value.tv_nsec = nanoseconds };

	timerfd_settime(context->timer_fd, 0, &once, NULL);
}

void profile_watch_for_errors(struct profile_context *context)
{
	if (!profile->iwarp)
		start_timer(context, PERIOD_NS);
}

static struct profile_qp *find_silent_failure(struct profile_context *context)
{
	struct profile_qp *qp;
	bool connected = false;

	LIST_FOREACH(qp, &context->qps, node) {
		if (qp->ibv->qp_type != IBV_QPT_RC || qp->stopped || qp->event_raised)
			continue;
		connected = true;
		if (!profile_has_ended(qp))
			continue;
		profile_collect(context, qp);
		if (qp->sq_failed || qp->rq_failed)
			continue;
		qp->event_raised = true;
		start_timer(context, 1);
		return qp;
	}
	if (connected)
		start_timer(context, PERIOD_NS);
	return NULL;
}

static int next_event(struct profile_context *context, struct ibv_async_event *event)
{
	struct profile_qp *qp = NULL;
	uint64_t expiries;

	while (!profile_real.ibv_get_async_event(context->ibv, event)) {
		if (event->event_type != IBV_EVENT_QP_LAST_WQE_REACHED || !profile->no_last_wqe)
			return 0;
		profile_real.ibv_ack_async_event(event);
	}
	if (errno != EAGAIN || profile->iwarp)
		return -1;
	if (read(context->timer_fd, &expiries, sizeof(expiries)) > 0)
		qp = find_silent_failure(context);
	if (!qp) {
		errno = EAGAIN;
		return -1;
	}
	*event = (struct ibv_async_event){ .element.qp = qp->ibv,
					   .event_type = IBV_EVENT_QP_ACCESS_ERR };
	return 0;
}

PROFILE_EXPORT int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	struct profile_context *own = profile_lock(context);
	int result;

	if (!own)
		return profile_real.ibv_get_async_event(context, event);
	result = next_event(own, event);
	profile_unlock(own);
	return result;
}

/* Destroying a queue pair waits until its acknowledgements equal the kernel's count. */
PROFILE_EXPORT void ibv_ack_async_event(struct ibv_async_event *event)
{
	if (event->event_type != IBV_EVENT_QP_ACCESS_ERR ||
	    event->element.qp->context->device->transport_type == IBV_TRANSPORT_IWARP)
		profile_real.ibv_ack_async_event(event);
}
