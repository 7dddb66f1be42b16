/* SPDX-License-Identifier: BSD-2-Clause */
/* libdaplshm: an adapter with this link alone, and its table of operations. */
#include <errno.h>
#include <stdlib.h>

#include "providers/shm/shm.h"

static int open_device(struct adapl_ia *ia, const struct adapl_config *config,
		       struct adapl_device **out)
{
	struct shm_device *dev = calloc(1, sizeof(*dev));
	int err = dev ? shm_device_init(dev, ia, config) : ENOMEM;

	if (err)
		adapl_free(dev);
	else
		*out = &dev->soft.dev;
	return err;
}

static void close_device(struct adapl_device *base)
{
	shm_device_destroy(shm_device_of(base));
	adapl_free(shm_device_of(base));
}

static const struct adapl_transport transport = {
	.abi = ADAPL_TRANSPORT_ABI,
	.name = "shm",
	.params = shm_params,
	.open = open_device,
	.close = close_device,
	.alloc_pd = soft_alloc_pd,
	.free_pd = soft_free_pd,
	.reg_mr = shm_reg_mr,
	.dereg_mr = soft_dereg_mr,
	.alloc_mw = soft_alloc_mw,
	.free_mw = soft_free_mw,
	.alloc_mem = shm_alloc_mem,
	.free_mem = shm_free_mem,
	.direct_pointer = shm_direct_pointer,
	.create_srq = soft_create_srq,
	.destroy_srq = soft_destroy_srq,
	.listen = shm_listen,
	.unlisten = shm_unlisten,
	.connect = shm_connect,
	.accept = shm_accept,
	.reject = shm_reject,
	.disconnect = shm_disconnect,
	.free_conn = shm_free_conn,
	.open_datagram = shm_open_datagram,
	.free_ah = soft_free_ah,
	.post = soft_post,
	.post_recv = soft_post_recv,
	.post_srq = soft_post_srq,
	.poll = shm_poll,
	.arm = shm_arm,
	.sleep = shm_sleep,
	.wake = shm_wake,
	.inject_send = shm_inject_send,
	.inject_write = shm_inject_write,
	.query_traffic = shm_query_traffic,
};

void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *instance_data)
{
	adapl_register(&transport, info, instance_data);
}

void dat_provider_fini(const DAT_PROVIDER_INFO *info)
{
	adapl_unregister(info);
}
