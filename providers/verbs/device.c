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

void vrb_check_destroy(const struct vrb_device *dev, const char *what, int err)
{
	/* EIO: the kernel destroyed everything when the device was removed. */
	if (err && err != EIO)
		vrb_failed(dev, what, err);
}

int vrb_watch(struct vrb_device *dev, struct adapl_loop *loop, struct adapl_watch *watch, int fd,
	      void (*ready)(struct adapl_watch *, uint32_t))
{
	int err;

	*watch = (struct adapl_watch){ .fd = fd, .ready = ready };
	err = fcntl(fd, F_SETFL, O_NONBLOCK) ? errno : adapl_watch_add(loop, watch, EPOLLIN);
	if (!err)
		return 0;
	watch->ready = NULL;
	return vrb_failed(dev, "watch for events", err);
}

void vrb_unwatch(struct adapl_watch *watch)
{
	if (watch->ready)
		adapl_watch_remove(watch);
	watch->ready = NULL;
}

int vrb_open(struct adapl_ia *ia, const struct adapl_config *config, struct adapl_device **out)
{
	struct vrb_device *dev = calloc(1, sizeof(*dev));
	int err;

	if (!dev)
		return ENOMEM;
	dev->base.ia = ia;
	adapl_list_init(&dev->pollsets);
	adapl_list_init(&dev->rdmacm.lingering);
	adapl_list_init(&dev->rdmacm.listeners);
	pthread_mutex_init(&dev->async.lock, NULL);
	pthread_mutex_init(&dev->window_lock, NULL);

	err = adapl_need_descriptors(ia);
	if (!err)
		err = vrb_locate(dev, config);
	if (!err)
		err = vrb_describe(dev);
	if (!err)
		err = dev->cm->open(dev);
	if (!err)
		err = vrb_create_padding_cq(dev);
	if (!err)
		err = vrb_open_async(dev);
	if (err) {
		vrb_close(&dev->base);
		return err;
	}
	dev->base.port_offset = dev->cm->port_offset;
	dev->max_inline_data = vrb_max(dev->settings.max_inline, VRB_MIN_INLINE);
	*out = &dev->base;
	return 0;
}

/* Also undoes an open that failed at any step. */
void vrb_close(struct adapl_device *base)
{
	struct vrb_device *dev = vrb_device(base);

	adapl_assert(adapl_list_empty(&dev->pollsets));
	if (dev->cm && dev->cm->close)
		dev->cm->close(dev);
	vrb_close_async(dev);
	if (dev->padding_cq)
		vrb_check_destroy(dev, "destroy a completion queue",
				  ibv_destroy_cq(dev->padding_cq));
	if (dev->context)
		ibv_close_device(dev->context);
	pthread_mutex_destroy(&dev->window_lock);
	pthread_mutex_destroy(&dev->async.lock);
	adapl_free(dev);
}
