/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An adapter's completion queues, and sleeping on them. Each work queue reserves room for all its
 * work, so none can overrun. When they are full a larger one is added, since several drivers lose a
 * queue that they fail to resize.
 */
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "providers/verbs/verbs.h"

enum {
	FIRST_SIZE = 4095,
	GROWTH = 4,
};

static void find_only_cq(struct vrb_device *dev)
{
	unsigned int in_use = 0;

	for (struct vrb_cq *cq = dev->cqs; cq; cq = cq->next)
		if (cq->reserved)
			dev->only_cq = in_use++ ? NULL : cq;
	if (!in_use)
		dev->only_cq = NULL;
}

/* The device's stated limit may be too high, and locked memory may be short. */
static int create_cq(struct vrb_device *dev, uint32_t least, uint32_t wanted, struct vrb_cq **out)
{
	struct vrb_cq *cq = calloc(1, sizeof(*cq));
	int err;

	if (!cq)
		return ENOMEM;
	for (cq->size = vrb_max(vrb_min(wanted, dev->limits.max_cqe), least);;
	     cq->size = vrb_max(cq->size / 2, least)) {
		errno = 0;
		cq->ibv = ibv_create_cq(dev->context, (int)cq->size, cq, dev->channel, 0);
		if (cq->ibv) {
			*out = cq;
			return 0;
		}
		if (cq->size == least)
			break;
	}
	err = vrb_errno();
	adapl_free(cq);
	return err;
}

/* Logs nothing, since the caller may go on to ask for less. */
int vrb_cq_reserve(struct vrb_device *dev, uint32_t entries, struct vrb_cq **out)
{
	uint32_t wanted = vrb_max(FIRST_SIZE, dev->driver->first_cq_size);
	struct vrb_cq **link = &dev->cqs, *cq;
	int err = 0;

	for (; (cq = *link) && cq->size - cq->reserved < entries; link = &cq->next)
		wanted = vrb_max(wanted, cq->size * GROWTH);
	/* With room for an endpoint's other queue, so that one poll serves both. */
	if (!cq)
		err = create_cq(dev, entries, vrb_max(wanted, 2 * entries), link);
	if (err)
		return err;
	cq = *link;
	/* An idle queue was not armed with the others. */
	err = cq->reserved ? 0 : ibv_req_notify_cq(cq->ibv, 0);
	if (err)
		return abs(err);
	cq->reserved += entries;
	find_only_cq(dev);
	*out = cq;
	return 0;
}

void vrb_cq_release(struct vrb_device *dev, struct vrb_cq *cq, uint32_t entries)
{
	if (!entries)
		return;
	cq->reserved -= entries;
	find_only_cq(dev);
}

/* One is enough: any other keeps the descriptor ready. */
static void take_notification(struct vrb_device *dev)
{
	struct ibv_cq *cq;
	void *context;

	if (!ibv_get_cq_event(dev->channel, &cq, &context))
		ibv_ack_cq_events(cq, 1);
	else if (errno == EIO)
		vrb_fault(dev, ADAPL_FAULT_FATAL);
}

/* The adapter's thread polls and arms again after any handler. */
static void channel_ready(struct adapl_watch *watch, uint32_t events)
{
	(void)events;
	take_notification(adapl_container_of(watch, struct vrb_device, channel_watch));
}

int vrb_open_channel(struct vrb_device *dev)
{
	errno = 0;
	dev->channel = ibv_create_comp_channel(dev->context);
	if (!dev->channel)
		return vrb_failed(dev, "create a completion channel", vrb_errno());
	dev->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (dev->wake_fd < 0)
		return vrb_failed(dev, "create an event descriptor", errno);
	return vrb_watch(dev, &dev->channel_watch, dev->channel->fd, channel_ready);
}

void vrb_close_channel(struct vrb_device *dev)
{
	vrb_unwatch(dev, &dev->channel_watch);
	while (dev->cqs) {
		struct vrb_cq *cq = dev->cqs;

		dev->cqs = cq->next;
		vrb_released(dev, "destroy a completion queue", ibv_destroy_cq(cq->ibv));
		adapl_free(cq);
	}
	if (dev->wake_fd >= 0)
		close(dev->wake_fd);
	/* It counts as in use by any queue that a removed device would not destroy. */
	if (dev->channel && ibv_destroy_comp_channel(dev->channel))
		close(dev->channel->fd);
}

void vrb_arm(struct adapl_device *base, enum adapl_sleeper whom)
{
	struct vrb_device *dev = vrb_device(base);
	int cancel;

	if (dev->gone)
		return;
	adapl_watch_modify(base->ia, &dev->channel_watch, whom == ADAPL_WAKE_THREAD ? EPOLLIN : 0);
	if (whom == ADAPL_WAKE_NOBODY)
		return;
	/* A waiter comes here with the lock held, and may have been cancelled. */
	cancel = adapl_cancel_off();
	/* Set by vrb_sleep(). Only a hint: missing it costs one needless wake-up. */
	if (atomic_exchange_explicit(&dev->notified, false, memory_order_relaxed))
		take_notification(dev);
	for (struct vrb_cq *cq = dev->cqs; cq; cq = cq->next)
		if (cq->reserved)
			ibv_req_notify_cq(cq->ibv, 0);
	adapl_cancel_restore(cancel);
}

/* It can be cancelled anywhere, so it leaves the channel's event for vrb_arm() to take. */
int vrb_sleep(struct adapl_device *base, const struct timespec *timeout)
{
	struct vrb_device *dev = vrb_device(base);
	bool notified;
	int err =
		adapl_sleep_on(dev->gone ? -1 : dev->channel->fd, dev->wake_fd, timeout, &notified);

	if (notified)
		atomic_store_explicit(&dev->notified, true, memory_order_relaxed);
	return err;
}

void vrb_wake(struct adapl_device *base)
{
	adapl_eventfd_raise(vrb_device(base)->wake_fd);
}
