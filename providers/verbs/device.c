/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening and closing an adapter. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include "providers/verbs/verbs.h"

int vrb_failed(const struct vrb_device *dev, const char *what, int err)
{
	vrb_log(dev, ERROR, "cannot %s: %s", what, strerror(err));
	return err;
}

int vrb_pin_failed(const struct vrb_device *dev, const char *what, int err)
{
	struct rlimit limit;

	/* The kernel says EPERM if the limit is 0. */
	if ((err != ENOMEM && err != EPERM) || getrlimit(RLIMIT_MEMLOCK, &limit) ||
	    limit.rlim_cur == RLIM_INFINITY)
		return vrb_failed(dev, what, err);
	vrb_log(dev, ERROR, "cannot %s: %s; the locked-memory limit (ulimit -l) is %llu KiB", what,
		strerror(err), (unsigned long long)limit.rlim_cur / 1024);
	return ENOMEM;
}

void vrb_released(const struct vrb_device *dev, const char *what, int err)
{
	/* EIO: the kernel destroyed everything when the device was removed. */
	if (err && err != EIO)
		vrb_failed(dev, what, err);
}

int vrb_watch(struct vrb_device *dev, struct adapl_watch *watch, int fd,
	      void (*ready)(struct adapl_watch *, uint32_t))
{
	int err;

	*watch = (struct adapl_watch){ .fd = fd, .ready = ready };
	err = fcntl(fd, F_SETFL, O_NONBLOCK) ? errno :
					       adapl_watch_add(dev->base.ia, watch, EPOLLIN);
	if (!err)
		return 0;
	watch->ready = NULL;
	return vrb_failed(dev, "watch for events", err);
}

void vrb_unwatch(struct vrb_device *dev, struct adapl_watch *watch)
{
	if (watch->ready)
		adapl_watch_remove(dev->base.ia, watch);
	watch->ready = NULL;
}

int vrb_open(struct adapl_ia *ia, const struct adapl_config *config, struct adapl_device **out)
{
	struct vrb_device *dev = calloc(1, sizeof(*dev));
	int err;

	if (!dev)
		return ENOMEM;
	dev->base.ia = ia;
	dev->wake_fd = -1;
	adapl_list_init(&dev->failed_conns);
	adapl_list_init(&dev->rdmacm.lingering);
	adapl_list_init(&dev->rdmacm.listeners);
	adapl_list_init(&dev->failed_srqs);
	adapl_timer_init(&dev->watchdog, vrb_watchdog);

	err = adapl_need_descriptors(ia);
	if (!err)
		err = vrb_locate(dev, config);
	if (!err)
		err = vrb_describe(dev);
	if (!err)
		err = dev->cm->open(dev);
	if (!err)
		err = vrb_open_channel(dev);
	if (!err)
		err = vrb_watch(dev, &dev->async_watch, dev->context->async_fd, vrb_async_ready);
	if (err) {
		vrb_close(&dev->base);
		return err;
	}
	dev->inline_room = vrb_max(dev->settings.max_inline, VRB_MIN_INLINE);
	*out = &dev->base;
	return 0;
}

/* Also undoes an open that failed at any step. */
void vrb_close(struct adapl_device *base)
{
	struct vrb_device *dev = vrb_device(base);

	if (dev->cm && dev->cm->close)
		dev->cm->close(dev);
	adapl_timer_stop(&dev->watchdog);
	vrb_unwatch(dev, &dev->async_watch);
	vrb_close_channel(dev);
	if (dev->context)
		ibv_close_device(dev->context);
	adapl_free(dev);
}
