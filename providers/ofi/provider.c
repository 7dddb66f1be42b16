/* SPDX-License-Identifier: BSD-2-Clause */
/* libdaplofi: the link's table, and its part of an adapter. */
#include <stdio.h>
#include <stdlib.h>

#include "providers/ofi/fab.h"
#include "providers/tcp/link.h"

enum {
	MAX_BUFFER = 64 << 10,
	/* rxm's eager limit. A longer message holds its buffer until the sender serves it. */
	RXM_BUFFER = 16 << 10,
	/* A peer may hold this many bytes of send buffers, and this part of the fabric's queue. */
	SHARE_BYTES = 512 << 10,
	QUEUE_SHARES = 16,
	MIN_SHARE = 4,
};

static struct adapl_param params[ADAPL_MAX_PARAMS + 1] = {
	[FAB_PARAM_PROVIDER] = { "provider", "any", NULL,
				 "the libfabric provider, such as efa, cxi or tcp" },
	[FAB_PARAM_FABRIC] = { "fabric", "any", NULL, "one of its fabrics, as fi_info shows them" },
	[FAB_PARAM_DOMAIN] = { "domain", "any", NULL, "one of its domains, such as a device" },
};

static const char *value_of(const struct adapl_config *config, const char *key)
{
	unsigned int i = 0;

	while (strcmp(params[i].key, key) != 0)
		i++;
	return config->value[i];
}

static size_t buffer_size(const struct fi_info *info)
{
	/* Beyond that, a peer that has stopped would hold up their completions or receives. */
	if (fab_has_layer(info, "shm") || fab_has_layer(info, "ofi_rxd"))
		return info->tx_attr->inject_size;
	return MIN(info->ep_attr->max_msg_size,
		   fab_has_layer(info, "ofi_rxm") ? RXM_BUFFER : MAX_BUFFER);
}

/* efa and efa-direct are one provider with two protocols. Other fabrics are named for a subnet. */
static const char *protocol_name(const struct fi_info *info)
{
	const struct fi_fabric_attr *attr = info->fabric_attr;

	return strncmp(attr->name, attr->prov_name, strlen(attr->prov_name)) ? attr->prov_name :
									       attr->name;
}

static int configure(struct fab_domain *domain, const struct adapl_config *config)
{
	const struct fi_info *info = domain->info;

	domain->buffer_size = buffer_size(info);
	if (domain->buffer_size < sizeof(struct fab_header) + SOFT_MIN_MTU)
		return fab_failed(domain, "use the fabric's short messages", FI_EMSGSIZE);
	domain->share =
		MAX(MIN(SHARE_BYTES / domain->buffer_size, info->tx_attr->size / QUEUE_SHARES),
		    MIN_SHARE);
	domain->wakes = !fab_has_layer(info, "ofi_rxd") &&
			(fab_has_layer(info, "tcp") || fab_has_layer(info, "verbs"));
	/* The tcp link has checked it. */
	domain->timeout = strtoul(value_of(config, "timeout"), NULL, 10) * 1000 * ADAPL_MS;
	fab_init_hello(&domain->hello, protocol_name(info),
		       domain->buffer_size - sizeof(struct fab_header), info->addr_format);
	return 0;
}

/* The tcp link's attributes tell of the key. */
static void describe(struct fab_domain *domain)
{
	struct adapl_device *dev = &domain->base.dev->base;
	const struct fi_info *info = domain->info;
	unsigned int count = 0;

	domain->attrs[count++] = (DAT_NAMED_ATTR){ "DAT_IB_DEVICE_NAME", info->domain_attr->name };
	domain->attrs[count++] =
		(DAT_NAMED_ATTR){ "DAT_OFI_PROVIDER", info->fabric_attr->prov_name };
	domain->attrs[count++] = (DAT_NAMED_ATTR){ "DAT_OFI_FABRIC", info->fabric_attr->name };
	for (unsigned int i = 0; i < dev->num_attrs && count < FAB_MAX_ATTRS; i++)
		if (strcmp(dev->attrs[i].name, "DAT_IB_DEVICE_NAME") != 0)
			domain->attrs[count++] = dev->attrs[i];
	dev->attrs = domain->attrs;
	dev->num_attrs = count;
	dev->caps.max_private_data -= sizeof(struct fab_hello);
	adapl_assert(dev->caps.max_private_data >= SOFT_CHANNEL_PRIVATE_DATA);
	dev->caps.max_private_data = SOFT_CHANNEL_PRIVATE_DATA;
}

/* The first worker gets the endpoint that shows here that the fabric works. */
static int open_fabric(struct fab_domain *domain, const struct adapl_config *config)
{
	int err = adapl_need_descriptors(domain->ia);

	if (!err)
		err = fab_load(domain->ia);
	if (!err)
		err = fab_choose(domain, config);
	if (!err)
		err = fab_check_process(domain);
	if (!err)
		err = configure(domain, config);
	if (!err)
		err = fab_open_endpoint(domain, &domain->spare);
	if (err)
		return err;
	domain->hello = domain->spare->hello;
	describe(domain);
	return 0;
}

static void close_domain(struct soft_domain *base)
{
	struct fab_domain *domain = fab_domain_of(base);

	fab_linger(domain);
	for (unsigned int i = 0; i < domain->num_endpoints; i++)
		fab_close_endpoint(domain->endpoints[i]);
	if (domain->spare)
		fab_close_endpoint(domain->spare);
	if (domain->info)
		fab_lib.freeinfo(domain->info);
	tcp_link.close(domain->tcp);
	adapl_free(domain);
}

static int open_domain(struct soft_device *dev, const struct soft_config *config,
		       struct soft_domain **out)
{
	struct fab_domain *domain = calloc(1, sizeof(*domain));
	int err = domain ? soft_open_link(&tcp_link, dev, params, config, &domain->tcp) : ENOMEM;

	if (err) {
		adapl_free(domain);
		return err;
	}
	domain->base.dev = dev;
	domain->ia = dev->base.ia;
	domain->tcp->outer = &domain->base;
	domain->tcp->outer_ops = &fab_outer_ops;
	err = open_fabric(domain, &config->entry);
	if (err)
		close_domain(&domain->base);
	else
		*out = &domain->base;
	return err;
}

static int listen_at(struct soft_domain *domain, const union adapl_addr *addr, DAT_CONN_QUAL qual,
		     struct adapl_listener **listener)
{
	return tcp_link.listen(fab_domain_of(domain)->tcp, addr, qual, listener);
}

static void unlisten(struct adapl_listener *listener)
{
	tcp_link.unlisten(listener);
}

static int open_port(struct soft_domain *domain, uint32_t qpn, struct soft_port **port)
{
	return tcp_link.open_port(fab_domain_of(domain)->tcp, qpn, port);
}

static uint16_t port_of(struct soft_domain *domain, DAT_CONN_QUAL qual)
{
	return tcp_link.port_of(fab_domain_of(domain)->tcp, qual);
}

static void forked(struct soft_domain *domain)
{
	if (tcp_link.forked)
		tcp_link.forked(fab_domain_of(domain)->tcp);
}

static const struct soft_link ofi_link = {
	.abi = ADAPL_TRANSPORT_ABI,
	.name = "ofi",
	.params = params,
	.open = open_domain,
	.close = close_domain,
	.listen = listen_at,
	.unlisten = unlisten,
	.connect = fab_connect,
	.open_pollset = fab_open_pollset,
	.close_pollset = fab_close_pollset,
	.poll = fab_poll,
	.arm = fab_arm,
	.sleep = fab_sleep,
	.wake = fab_wake,
	.open_port = open_port,
	.port_of = port_of,
	.forked = forked,
};

/* The others are about iWARP's data, which an inner connection has none of. */
__attribute__((constructor)) static void join_params(void)
{
	static const char *const keys[] = { "security", "key", "timeout", "lowports" };
	unsigned int count = FAB_PARAMS;

	for (const struct adapl_param *param = tcp_link.params; param->key; param++)
		for (size_t i = 0; i < sizeof(keys) / sizeof(keys[0]); i++)
			if (!strcmp(param->key, keys[i]))
				params[count++] = *param;
}

void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *instance_data)
{
	soft_register(&ofi_link, info, instance_data);
}

void dat_provider_fini(const DAT_PROVIDER_INFO *info)
{
	adapl_unregister(info);
}
