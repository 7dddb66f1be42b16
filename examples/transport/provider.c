/* SPDX-License-Identifier: BSD-2-Clause */
/* The device, the table of operations, and the two functions that the registry calls. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "unix.h"

static const struct adapl_param params[] = {
	{ "solicited", "on", "on|off", "off: every receive wakes its waiter" },
	{ 0 },
};

static const struct adapl_caps caps = {
	.max_conns = 1 << 12,
	.max_pds = 1 << 16,
	.max_mrs = 1 << 16,
	.max_depth = 1 << 16,
	.max_sge = ADAPL_MAX_SGE,
	.max_read_sge = ADAPL_MAX_SGE,
	.max_reads_in = 16,
	.max_reads_out = 16,
	.max_message = 1 << 30,
	.max_private_data = UX_PRIVATE_DATA,
	.offload = true,
	.send_waits = true,
	.delivery_complete = true,
	.passive_sends_first = true,
	.private_data_exact = true,
};

static int open_device(struct adapl_ia *ia, const struct adapl_config *config,
		       struct adapl_device **out)
{
	struct ux_device *dev = calloc(1, sizeof(*dev));
	int err;

	if (!dev)
		return ENOMEM;
	dev->base.ia = ia;
	dev->base.caps = caps;
	dev->base.caps.solicited = !strcmp(config->value[0], "on");
	dev->base.addr.in = (struct sockaddr_in){ AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	/* It is watched for nothing, only so that a forked child closes it. */
	dev->bell.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	err = dev->bell.fd < 0 ? errno : adapl_watch_add(ia, &dev->bell, 0);
	if (!err) {
		*out = &dev->base;
		return 0;
	}
	if (dev->bell.fd >= 0)
		close(dev->bell.fd);
	free(dev);
	return err;
}

static void close_device(struct adapl_device *base)
{
	struct ux_device *dev = ux_device_of(base);

	adapl_watch_remove(base->ia, &dev->bell);
	close(dev->bell.fd);
	free(dev);
}

/* The thread has reported all there is, and the core wakes a waiter whose event has come. */
static bool poll_device(struct adapl_device *base)
{
	(void)base;
	return false;
}

static void arm(struct adapl_device *base, enum adapl_sleeper whom)
{
	if (whom == ADAPL_WAKE_WAITER)
		adapl_eventfd_clear(ux_device_of(base)->bell.fd);
}

static int sleep_on(struct adapl_device *base, const struct timespec *timeout)
{
	struct pollfd bell = { ux_device_of(base)->bell.fd, POLLIN, 0 };

	return ppoll(&bell, 1, timeout, NULL) < 0 && errno == EINTR ? EINTR : 0;
}

static void wake(struct adapl_device *base)
{
	adapl_eventfd_raise(ux_device_of(base)->bell.fd);
}

static const struct adapl_transport transport = {
	.abi = ADAPL_TRANSPORT_ABI,
	.name = "unix",
	.params = params,
	.open = open_device,
	.close = close_device,
	.alloc_pd = ux_alloc_pd,
	.free_pd = ux_free_pd,
	.reg_mr = ux_reg_mr,
	.dereg_mr = ux_dereg_mr,
	.listen = ux_listen,
	.unlisten = ux_unlisten,
	.connect = ux_connect,
	.accept = ux_accept,
	.reject = ux_reject,
	.disconnect = ux_disconnect,
	.free_conn = ux_free_conn,
	.post = ux_post,
	.post_recv = ux_post_recv,
	.poll = poll_device,
	.arm = arm,
	.sleep = sleep_on,
	.wake = wake,
};

void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *instance_data)
{
	adapl_register(&transport, info, instance_data);
}

void dat_provider_fini(const DAT_PROVIDER_INFO *info)
{
	adapl_unregister(info);
}
