/* SPDX-License-Identifier: BSD-2-Clause */
/* The entry points of libdaplofi. */
#include "providers/ofi/fab.h"

static const struct adapl_param params[FAB_PARAMS + 1] = {
	[FAB_PARAM_PROVIDER] = { "provider", "any", NULL,
				 "the libfabric provider, such as verbs or tcp" },
};

static uint16_t port_of(struct adapl_device *dev, DAT_CONN_QUAL qual)
{
	(void)dev;
	return adapl_port_of(qual, IPPORT_RESERVED);
}

static const struct adapl_transport transport = {
	.abi = ADAPL_TRANSPORT_ABI,
	.name = "ofi",
	.params = params,
	.open = fab_open,
	.close = fab_close,
	.alloc_pd = fab_alloc_pd,
	.free_pd = fab_free_pd,
	.reg_mr = fab_reg_mr,
	.dereg_mr = fab_dereg_mr,
	.alloc_mw = fab_alloc_mw,
	.free_mw = fab_free_mw,
	.create_srq = fab_create_srq,
	.destroy_srq = fab_destroy_srq,
	.listen = fab_listen,
	.unlisten = fab_unlisten,
	.connect = fab_connect,
	.accept = fab_accept,
	.reject = fab_reject,
	.disconnect = fab_disconnect,
	.free_conn = fab_free_conn,
	.post = fab_post,
	.post_recv = fab_post_recv,
	.post_srq = fab_post_srq,
	.poll = fab_poll,
	.arm = fab_arm,
	.sleep = fab_sleep,
	.wake = fab_wake,
	.forked = fab_forked,
	.port_of = port_of,
};

ADAPL_API void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *instance_data)
{
	adapl_register(&transport, info, instance_data);
}

ADAPL_API void dat_provider_fini(const DAT_PROVIDER_INFO *info)
{
	adapl_unregister(info);
}
