/* SPDX-License-Identifier: BSD-2-Clause */
/* libdapltcp: an adapter with this link alone, and its table of operations. */
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "providers/tcp/tcp.h"

enum {
	KEYS_SIZE = SOFT_KEYS * sizeof(struct soft_key)
};

struct adapter {
	struct soft_device soft;
	struct tcp_device tcp;
};

static struct adapter *adapter_of(struct adapl_device *dev)
{
	return adapl_container_of(dev, struct adapter, soft.dev);
}

static int init(struct adapter *adapter, struct adapl_ia *ia, const struct adapl_config *config,
		struct soft_key *keys)
{
	struct adapl_device *dev = &adapter->soft.dev;
	bool wildcard;
	int err = soft_choose_address(ia, config->netdev, &dev->addr, &wildcard);

	if (!err)
		err = soft_device_init(&adapter->soft, ia, keys);
	if (err)
		return err;
	dev->caps.max_conns = TCP_MAX_CONNS;
	dev->caps.max_private_data = TCP_PRIVATE_DATA;
	if (!strcmp(config->value[TCP_PARAM_IMMED], "emulated"))
		dev->caps.immed_size = 0;
	return tcp_device_init(&adapter->tcp, &adapter->soft, wildcard, true, config->value);
}

static int open_device(struct adapl_ia *ia, const struct adapl_config *config,
		       struct adapl_device **out)
{
	struct adapter *adapter = calloc(1, sizeof(*adapter));
	/* Mapped, so that only the entries in use take memory. */
	struct soft_key *keys =
		mmap(NULL, KEYS_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int err = adapter && keys != MAP_FAILED ? init(adapter, ia, config, keys) : ENOMEM;

	if (!err) {
		*out = &adapter->soft.dev;
		return 0;
	}
	if (keys != MAP_FAILED)
		munmap(keys, KEYS_SIZE);
	adapl_free(adapter);
	return err;
}

static void close_device(struct adapl_device *dev)
{
	struct adapter *adapter = adapter_of(dev);

	tcp_device_destroy(&adapter->tcp);
	soft_device_destroy(&adapter->soft);
	munmap(adapter->soft.keys, KEYS_SIZE);
	adapl_free(adapter);
}

static int reg_mr(struct adapl_pd *pd, void *addr, size_t length, DAT_MEM_PRIV_FLAGS access,
		  struct adapl_mr **mr)
{
	return soft_reg_mr(pd, addr, length, access, 0, mr);
}

static int listen_at(struct adapl_device *dev, const union adapl_addr *addr, DAT_CONN_QUAL qual,
		     struct adapl_listener **listener)
{
	return tcp_listen(&adapter_of(dev)->tcp, addr, qual, listener);
}

static int connect_to(struct adapl_qp *qp, const union adapl_addr *addr, DAT_CONN_QUAL qual,
		      struct adapl_private_data data, struct adapl_conn **conn)
{
	return tcp_connect(&adapter_of(qp->pd->dev)->tcp, qp, addr, qual, data, conn);
}

static int open_datagram(struct adapl_qp *qp, struct adapl_conn **conn)
{
	return tcp_open_datagram(&adapter_of(qp->pd->dev)->tcp, qp, conn);
}

static bool poll_device(struct adapl_device *dev)
{
	return tcp_poll(&adapter_of(dev)->tcp);
}

static void arm(struct adapl_device *dev, enum adapl_sleeper whom)
{
	tcp_arm(&adapter_of(dev)->tcp, whom);
}

static int sleep_on(struct adapl_device *dev, const struct timespec *timeout)
{
	return tcp_sleep(&adapter_of(dev)->tcp, timeout);
}

static void wake(struct adapl_device *dev)
{
	tcp_wake(&adapter_of(dev)->tcp);
}

static uint16_t port_of(struct adapl_device *dev, DAT_CONN_QUAL qual)
{
	return tcp_port_of(&adapter_of(dev)->tcp, qual);
}

static const struct adapl_transport transport = {
	.abi = ADAPL_TRANSPORT_ABI,
	.name = "tcp",
	.params = tcp_params,
	.open = open_device,
	.close = close_device,
	.alloc_pd = soft_alloc_pd,
	.free_pd = soft_free_pd,
	.reg_mr = reg_mr,
	.dereg_mr = soft_dereg_mr,
	.alloc_mw = soft_alloc_mw,
	.free_mw = soft_free_mw,
	.create_srq = soft_create_srq,
	.destroy_srq = soft_destroy_srq,
	.listen = listen_at,
	.unlisten = tcp_unlisten,
	.connect = connect_to,
	.accept = tcp_accept,
	.reject = tcp_reject,
	.disconnect = tcp_disconnect,
	.free_conn = tcp_free_conn,
	.open_datagram = open_datagram,
	.free_ah = soft_free_ah,
	.post = soft_post,
	.post_recv = soft_post_recv,
	.post_srq = soft_post_srq,
	.signal = tcp_signal,
	.poll = poll_device,
	.arm = arm,
	.sleep = sleep_on,
	.wake = wake,
	.port_of = port_of,
};

void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *instance_data)
{
	adapl_register(&transport, info, instance_data);
}

void dat_provider_fini(const DAT_PROVIDER_INFO *info)
{
	adapl_unregister(info);
}
