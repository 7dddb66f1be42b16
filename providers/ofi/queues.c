/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An adapter's event and completion queues: polling them, which is what moves data on a fabric with
 * manual progress, and sleeping on them. A connection reserves room for all its completions.
 */
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "providers/ofi/fab.h"

enum {
	CQ_SIZE = 8192,
	/* Reading the event queue costs system calls, and a poller seldom finds anything there. */
	POLLS_PER_EVENT_READ = 8,
};

static struct fab_cq *cq_of(struct adapl_list *node)
{
	return adapl_container_of(node, struct fab_cq, node);
}

static int watch_queue(struct fab_device *dev, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };

	return epoll_ctl(dev->watch.fd, EPOLL_CTL_ADD, fd, &event) ? errno : 0;
}

/* If it fails, `eq` may still have to be closed. */
int fab_open_eq(struct fab_device *dev, struct fid_eq **eq, int *fd)
{
	struct fi_eq_attr attr = { .wait_obj = FI_WAIT_FD };
	int ret = fi_eq_open(dev->fabric, &attr, eq, NULL);

	if (ret)
		*eq = NULL;
	return fab_errno(ret ? ret : fi_control(&(*eq)->fid, FI_GETWAIT, fd));
}

/* The adapter's thread polls and arms again after any handler. */
static void queue_ready(struct adapl_watch *watch, uint32_t events)
{
	(void)events;
	adapl_container_of(watch, struct fab_device, watch)->events_due = true;
}

int fab_open_queues(struct fab_device *dev)
{
	int fd = -1, ret = fab_open_eq(dev, &dev->eq, &fd);

	if (ret)
		return fab_failed(dev, "open an event queue", ret);
	dev->watch.fd = epoll_create1(EPOLL_CLOEXEC);
	if (dev->watch.fd >= 0)
		dev->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	ret = dev->wake_fd < 0 ? errno : watch_queue(dev, fd);
	if (!ret)
		ret = adapl_watch_add(dev->base.ia, &dev->watch, 0);
	if (ret)
		return fab_failed(dev, "watch for events", ret);
	dev->watch.ready = queue_ready;
	return 0;
}

void fab_close_queues(struct fab_device *dev)
{
	if (dev->watch.ready)
		adapl_watch_remove(dev->base.ia, &dev->watch);
	if (dev->watch.fd >= 0)
		close(dev->watch.fd);
	if (dev->wake_fd >= 0)
		close(dev->wake_fd);
	if (dev->eq)
		fi_close(&dev->eq->fid);
}

static int open_cq(struct fab_device *dev, struct fab_cq *cq)
{
	struct fi_cq_attr attr = { .size = CQ_SIZE,
				   .format = FI_CQ_FORMAT_DATA,
				   .wait_obj = FI_WAIT_FD };
	int ret = fi_cq_open(cq->pd->domain, &attr, &cq->fid, NULL);

	if (ret)
		return fab_failed(dev, "open a completion queue", ret);
	ret = fi_control(&cq->fid->fid, FI_GETWAIT, &cq->fd);
	if (!ret)
		ret = watch_queue(dev, cq->fd);
	if (!ret)
		return 0;
	fi_close(&cq->fid->fid);
	return fab_failed(dev, "wait on a completion queue", ret);
}

int fab_cq_reserve(struct fab_pd *pd, uint32_t entries, struct fab_cq **out)
{
	struct fab_device *dev = fab_device(pd->base.dev);
	struct fab_cq *cq;
	int err;

	adapl_list_for_each(node, &dev->cqs) {
		cq = cq_of(node);
		if (cq->pd == pd && cq->reserved + entries <= CQ_SIZE) {
			cq->reserved += entries;
			*out = cq;
			return 0;
		}
	}
	cq = malloc(sizeof(*cq));
	if (!cq)
		return ENOMEM;
	*cq = (struct fab_cq){ .pd = pd, .reserved = entries };
	err = open_cq(dev, cq);
	if (err) {
		adapl_free(cq);
		return err;
	}
	adapl_list_add(&dev->cqs, &cq->node);
	/* Whoever sleeps has not armed this one. */
	adapl_poll_again(dev->base.ia);
	*out = cq;
	return 0;
}

void fab_close_cqs(struct fab_pd *pd)
{
	struct fab_device *dev = fab_device(pd->base.dev);

	adapl_list_for_each(node, &dev->cqs) {
		struct fab_cq *cq = cq_of(node);

		if (cq->pd != pd)
			continue;
		epoll_ctl(dev->watch.fd, EPOLL_CTL_DEL, cq->fd, NULL);
		fi_close(&cq->fid->fid);
		adapl_list_del(node);
		adapl_free(cq);
	}
}

bool fab_poll(struct adapl_device *base)
{
	struct fab_device *dev = fab_device(base);
	int cancel = adapl_cancel_off();
	bool worked = false;

	if (dev->events_due || ++dev->polls % POLLS_PER_EVENT_READ == 0) {
		dev->events_due = false;
		worked = fab_read_events(dev, dev->eq);
	}
	adapl_list_for_each(node, &dev->cqs)
		worked |= cq_of(node)->reserved && fab_read_cq(cq_of(node));
	worked |= fab_settle(dev);
	adapl_cancel_restore(cancel);
	return worked;
}

bool fab_may_block(struct fab_device *dev, struct fid *queue)
{
	return fi_trywait(dev->fabric, &queue, 1) == FI_SUCCESS;
}

void fab_arm(struct adapl_device *base, enum adapl_sleeper whom)
{
	struct fab_device *dev = fab_device(base);
	bool idle;
	int cancel;

	adapl_watch_modify(base->ia, &dev->watch, whom == ADAPL_WAKE_THREAD ? EPOLLIN : 0);
	dev->events_due = true;
	if (whom == ADAPL_WAKE_NOBODY)
		return;
	cancel = adapl_cancel_off();
	idle = fab_may_block(dev, &dev->eq->fid);
	adapl_list_for_each(node, &dev->cqs)
		idle &= fab_may_block(dev, &cq_of(node)->fid->fid);
	adapl_cancel_restore(cancel);
	if (!idle)
		adapl_poll_again(base->ia);
}

int fab_sleep(struct adapl_device *base, const struct timespec *timeout)
{
	struct fab_device *dev = fab_device(base);

	return adapl_sleep_on(dev->watch.fd, dev->wake_fd, timeout, NULL);
}

void fab_wake(struct adapl_device *base)
{
	adapl_eventfd_raise(fab_device(base)->wake_fd);
}
