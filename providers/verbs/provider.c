/* SPDX-License-Identifier: BSD-2-Clause */
/* The entry points of libdaplverbs. */
#include "providers/verbs/verbs.h"

static const struct adapl_param params[] = {
	[VRB_PARAM_CM] = { "cm", "auto", "auto|rdmacm|socket",
			   "how to connect: as libdaplofa does, or as libdaploscm does" },
	{ .key = NULL },
};

static uint16_t port_of(struct adapl_device *base, DAT_CONN_QUAL qual)
{
	return vrb_device(base)->cm->port_of(qual);
}

static int listen_on(struct adapl_device *base, const union adapl_addr *addr, DAT_CONN_QUAL qual,
		     struct adapl_listener **out)
{
	struct vrb_device *dev = vrb_device(base);
	struct vrb_listener *listener;
	int err;

	if (!addr)
		addr = &base->addr;
	err = dev->cm->listen(dev, addr, qual, &listener);
	if (!err) {
		listener->cm = dev->cm;
		*out = &listener->base;
	} else if (err != EADDRINUSE) {
		vrb_log(dev, ERROR, "cannot listen on %s port %u: %s", adapl_addr_text(addr).text,
			port_of(base, qual), strerror(err));
	}
	return err;
}

static void unlisten(struct adapl_listener *base)
{
	struct vrb_listener *listener = adapl_container_of(base, struct vrb_listener, base);

	listener->cm->unlisten(listener);
}

static void reject(struct adapl_conn *base, struct adapl_private_data data)
{
	vrb_conn(base)->dev->cm->reject(vrb_conn(base), data);
}

static const struct adapl_transport transport = {
	.abi = ADAPL_TRANSPORT_ABI,
	.name = "verbs",
	.params = params,
	.open = vrb_open,
	.close = vrb_close,
	.open_pollset = vrb_open_pollset,
	.close_pollset = vrb_close_pollset,
	.alloc_pd = vrb_alloc_pd,
	.free_pd = vrb_free_pd,
	.reg_mr = vrb_reg_mr,
	.dereg_mr = vrb_dereg_mr,
	.alloc_mw = vrb_alloc_mw,
	.free_mw = vrb_free_mw,
	.create_srq = vrb_create_srq,
	.destroy_srq = vrb_destroy_srq,
	.listen = listen_on,
	.unlisten = unlisten,
	.connect = vrb_connect,
	.accept = vrb_accept,
	.reject = reject,
	.disconnect = vrb_disconnect,
	.free_conn = vrb_free_conn,
	.open_datagram = vrb_open_datagram,
	.free_ah = vrb_free_ah,
	.post = vrb_post,
	.post_recv = vrb_post_recv,
	.post_srq = vrb_post_srq,
	.signal = vrb_signal,
	.poll = vrb_poll,
	.arm = vrb_arm,
	.sleep = vrb_sleep,
	.wake = vrb_wake,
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
