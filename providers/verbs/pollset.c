/* SPDX-License-Identifier: BSD-2-Clause */
/* A worker's poll set: its completion channel, and sleeping on that. */
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "providers/verbs/verbs.h"

/* Takes one event. If there are more, the descriptor stays ready. */
static void get_cq_event(struct vrb_pollset *set)
{
	struct ibv_cq *cq;
	void *context;

	if (!ibv_get_cq_event(set->channel, &cq, &context))
		ibv_ack_cq_events(cq, 1);
	else if (errno == EIO)
		vrb_fault(set->dev, ADAPL_FAULT_FATAL);
}

/* The worker's thread polls and arms again after any handler. */
static void channel_ready(struct adapl_watch *watch, uint32_t events)
{
	struct vrb_pollset *set = adapl_container_of(watch, struct vrb_pollset, channel_watch);

	(void)events;
	get_cq_event(set);
	/* The channel of a removed device stays ready. */
	if (set->dev->gone)
		vrb_unwatch(watch);
}

static int open_channel(struct vrb_pollset *set)
{
	struct vrb_device *dev = set->dev;

	errno = 0;
	set->channel = ibv_create_comp_channel(dev->context);
	if (!set->channel)
		return vrb_failed(dev, "create a completion channel", vrb_errno());
	set->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (set->wake_fd < 0)
		return vrb_failed(dev, "create an event descriptor", errno);
	return vrb_watch(dev, vrb_worker_loop(set), &set->channel_watch, set->channel->fd,
			 channel_ready);
}

int vrb_open_pollset(struct adapl_device *base, struct adapl_worker *worker,
		     struct adapl_pollset **out)
{
	struct vrb_pollset *set = calloc(1, sizeof(*set));
	int err;

	if (!set)
		return ENOMEM;
	set->base.worker = worker;
	set->dev = vrb_device(base);
	set->wake_fd = -1;
	adapl_list_init(&set->failed);
	adapl_timer_init(&set->watchdog, vrb_watchdog);
	adapl_list_add(&set->dev->pollsets, &set->node);
	err = open_channel(set);
	if (err) {
		vrb_close_pollset(&set->base);
		return err;
	}
	*out = &set->base;
	return 0;
}

/* Also undoes an open that failed at any step. */
void vrb_close_pollset(struct adapl_pollset *base)
{
	struct vrb_pollset *set = vrb_pollset(base);
	struct vrb_device *dev = set->dev;

	/* The adapter is closing, and lingering connections need their poll sets to the end. */
	if (set->cqs && dev->cm->end_lingering)
		dev->cm->end_lingering(dev);
	adapl_assert(adapl_list_empty(&set->failed));
	adapl_timer_stop(&set->watchdog);
	vrb_unwatch(&set->channel_watch);
	vrb_destroy_cqs(set);
	if (set->wake_fd >= 0)
		close(set->wake_fd);
	/* That fails if a removed device has refused to destroy one of its queues. */
	if (set->channel && ibv_destroy_comp_channel(set->channel))
		close(set->channel->fd);
	adapl_list_del(&set->node);
	adapl_free(set);
}

void vrb_arm(struct adapl_pollset *base, enum adapl_sleeper whom)
{
	struct vrb_pollset *set = vrb_pollset(base);
	int cancel;

	vrb_assert_worker_locked(set);
	if (set->dev->gone)
		return;
	adapl_watch_modify(&set->channel_watch, whom == ADAPL_WAKE_THREAD ? EPOLLIN : 0);
	if (whom == ADAPL_WAKE_NOBODY)
		return;
	/* A waiter comes here with the lock held, and may have been cancelled. */
	cancel = adapl_cancel_off();
	/* Set by vrb_sleep(). Only a hint: missing it costs one needless wake-up. */
	if (atomic_exchange_explicit(&set->notified, false, memory_order_relaxed))
		get_cq_event(set);
	for (struct vrb_cq *cq = set->cqs; cq; cq = cq->next)
		if (cq->reserved)
			ibv_req_notify_cq(cq->ibv, 0);
	adapl_cancel_restore(cancel);
}

/* It can be cancelled anywhere, so it leaves the channel's event for vrb_arm() to take. */
int vrb_sleep(struct adapl_pollset *base, const struct timespec *timeout)
{
	struct vrb_pollset *set = vrb_pollset(base);
	int fd = set->dev->gone ? -1 : set->channel->fd;
	bool notified;
	int err = adapl_sleep_on(fd, set->wake_fd, timeout, &notified);

	if (notified)
		atomic_store_explicit(&set->notified, true, memory_order_relaxed);
	return err;
}

void vrb_wake(struct adapl_pollset *base)
{
	adapl_eventfd_raise(vrb_pollset(base)->wake_fd);
}
