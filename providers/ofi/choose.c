/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds the fabric that an adapter's parameters ask for, if DAT can run on it. */
#include <errno.h>
#include <stdlib.h>

#include "providers/ofi/fab.h"

/* All that DAT promises without a fence. */
static const uint64_t order = FI_ORDER_SAS | FI_ORDER_SAW | FI_ORDER_WAS | FI_ORDER_WAW |
			      FI_ORDER_RAS | FI_ORDER_RAW | FI_ORDER_RAR;

static bool set_address(struct fi_info *info, void **field, size_t *size,
			const union adapl_addr *addr)
{
	free(*field);
	*size = addr ? adapl_addr_size(addr) : 0;
	*field = addr ? malloc(*size) : NULL;
	if (!*field)
		return !addr;
	memcpy(*field, addr, *size);
	info->addr_format = addr->sa.sa_family == AF_INET6 ? FI_SOCKADDR_IN6 : FI_SOCKADDR_IN;
	return true;
}

struct fi_info *fab_info_for(const struct fab_device *dev, const union adapl_addr *from,
			     const union adapl_addr *to)
{
	struct fi_info *info = fab_lib.dupinfo(dev->info);

	if (info && set_address(info, &info->src_addr, &info->src_addrlen, from) &&
	    set_address(info, &info->dest_addr, &info->dest_addrlen, to))
		return info;
	fab_lib.freeinfo(info);
	return NULL;
}

uint16_t fab_import_address(union adapl_addr *addr, const void *from, size_t size)
{
	uint16_t port;

	memset(addr, 0, sizeof(*addr));
	if (from)
		memcpy(addr, from, MIN(size, sizeof(*addr)));
	port = adapl_addr_port(addr);
	adapl_addr_set_port(addr, 0);
	return port;
}

static void state_needs(struct fi_info *hints)
{
	hints->caps = FI_MSG | FI_RMA;
	hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_RX_CQ_DATA;
	hints->ep_attr->type = FI_EP_MSG;
	hints->tx_attr->msg_order = hints->rx_attr->msg_order = order;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	hints->domain_attr->control_progress = FI_PROGRESS_MANUAL;
	/* Raw keys are of no use, but a fabric that needs them is to be refused for that reason. */
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_RAW;
}

static int ask(struct fab_device *dev, const char *provider, const union adapl_addr *addr,
	       struct fi_info **list)
{
	struct fi_info *hints = fab_info_for(dev, addr, NULL);
	int ret;

	if (!hints)
		return -FI_ENOMEM;
	state_needs(hints);
	/* Hints are only read. */
	hints->fabric_attr->prov_name = (char *)provider;
	ret = fab_lib.getinfo(FAB_API_VERSION, NULL, NULL, 0, hints, list);
	hints->fabric_attr->prov_name = NULL;
	fab_lib.freeinfo(hints);
	return ret;
}

static bool can_carry_notes(const struct fi_info *info)
{
	return !((info->mode | info->rx_attr->mode) & FI_RX_CQ_DATA) &&
	       info->domain_attr->cq_data_size >= sizeof(uint64_t);
}

static const char *objection_to(const struct fi_info *info)
{
	const int like_hardware = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED;
	const struct fi_domain_attr *domain = info->domain_attr;
	union adapl_addr addr;

	if (domain->mr_mode & FI_MR_RAW ||
	    (domain->mr_mode & FI_MR_PROV_KEY && domain->mr_key_size > sizeof(DAT_RMR_CONTEXT)))
		return "it chooses its own memory keys, which are wider than DAT's 32 bits";
	if (!can_carry_notes(info) && (domain->mr_mode & like_hardware) != like_hardware)
		return "it has neither pinned, virtually addressed regions nor 8 bytes of "
		       "completion data that spend no receive";
	if (!fab_longest_in_order(info))
		return "its reads and writes may overtake the data of an earlier write";
	fab_import_address(&addr, info->src_addr, info->src_addrlen);
	if (addr.sa.sa_family != AF_INET && addr.sa.sa_family != AF_INET6)
		return "it has no IP address";
	return NULL;
}

/* The first of `list` that is of `provider`, can carry DAT and has that address. */
static const struct fi_info *find(const struct fi_info *list, const char *provider,
				  const union adapl_addr *addr)
{
	for (const struct fi_info *info = list; info; info = info->next) {
		union adapl_addr own;

		fab_import_address(&own, info->src_addr, info->src_addrlen);
		if (!objection_to(info) && !strcmp(info->fabric_attr->prov_name, provider) &&
		    adapl_addr_equal(&own, addr))
			return info;
	}
	return NULL;
}

static bool is_served(const union adapl_addr *addr, const void *context)
{
	const struct fi_info *first = context;

	return find(first, first->fabric_attr->prov_name, addr);
}

/* libfabric lists its best provider first. The core chooses among that one's addresses. */
static int choose_address(struct fab_device *dev, const struct fi_info **first)
{
	const struct fi_info *best;
	union adapl_addr addr;
	int err = adapl_addr_default(dev->base.ia, is_served, *first, &addr);

	best = err ? NULL : find(*first, (*first)->fabric_attr->prov_name, &addr);
	if (best)
		*first = best;
	return err;
}

static const char *objection_to_default(const struct fi_info *info)
{
	const char *objection = objection_to(info);
	union adapl_addr addr;

	fab_import_address(&addr, info->src_addr, info->src_addrlen);
	if (!objection && adapl_addr_is_link_local(&addr))
		return "it has only a link-local address";
	return objection;
}

static int take_best_fit(struct fab_device *dev, const struct fi_info *list, bool has_address)
{
	const char *(*objection)(const struct fi_info *) =
		has_address ? objection_to : objection_to_default;
	const struct fi_info *info = list;
	int err;

	while (objection(info)) {
		info = info->next;
		if (!info) {
			fab_log(dev, ERROR, "libfabric's %s provider cannot carry DAT: %s",
				list->fabric_attr->prov_name, objection(list));
			return ENODEV;
		}
	}
	err = has_address ? 0 : choose_address(dev, &info);
	if (err)
		return err;
	dev->notes = can_carry_notes(info);
	dev->info = fab_lib.dupinfo(info);
	fab_import_address(&dev->base.addr, info->src_addr, info->src_addrlen);
	return dev->info ? 0 : ENOMEM;
}

int fab_choose(struct fab_device *dev, const struct adapl_config *config)
{
	const char *provider = config->value[FAB_PARAM_PROVIDER], *where = config->netdev;
	bool any = !strcmp(provider, "any");
	struct fi_info *list;
	union adapl_addr addr;
	int ret = where ? adapl_addr_lookup(dev->base.ia, where, &addr) : 0;

	if (ret)
		return ret;
	if (where && adapl_addr_is_wildcard(&addr))
		where = NULL;
	ret = ask(dev, any ? NULL : provider, where ? &addr : NULL, &list);
	if (ret == -FI_ENODATA) {
		fab_log(dev, ERROR,
			"libfabric has no connected endpoints (FI_EP_MSG) with ordered messages and "
			"RMA for provider=%s%s%s",
			provider, where ? " at " : "", where ? where : "");
		return ENODEV;
	}
	if (ret)
		return fab_failed(dev, "list the fabrics", ret);
	ret = take_best_fit(dev, list, where);
	fab_lib.freeinfo(list);
	return ret;
}
