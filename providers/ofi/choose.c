/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds the fabric that an adapter's parameters ask for. */
#include <stdlib.h>

#include "providers/ofi/fab.h"

bool fab_has_layer(const struct fi_info *info, const char *name)
{
	for (const char *layer = info->fabric_attr->prov_name;; layer++) {
		size_t length = strcspn(layer, ";");

		if (length == strlen(name) && !strncmp(layer, name, length))
			return true;
		layer += length;
		if (!*layer)
			return false;
	}
}

bool fab_is_iwarp(const struct fi_info *info)
{
	return fab_has_layer(info, "verbs") && !strcmp(info->fabric_attr->name, "Ethernet-iWARP");
}

static bool has_any_layer(const struct fi_info *info, const char *const *names)
{
	while (*names && !fab_has_layer(info, *names))
		names++;
	return *names;
}

/* These run on the kernel's sockets, and so at any address of this host. */
static bool is_on_sockets(const struct fi_info *info)
{
	return has_any_layer(info, (const char *const[]){ "tcp", "net", "udp", "sockets", NULL });
}

/* These reach only this host, emulate reliability, or combine others as a variable tells them. */
static bool needs_naming(const struct fi_info *info)
{
	return has_any_layer(info, (const char *const[]){ "shm", "sm2", "ofi_rxd", "sockets", "lnx",
							  "ofi_mrail", NULL });
}

/* False if it has another kind of address. */
static bool get_ip_address(const struct fi_info *info, union adapl_addr *addr)
{
	memset(addr, 0, sizeof(*addr));
	if (info->addr_format != FI_SOCKADDR_IN && info->addr_format != FI_SOCKADDR_IN6 &&
	    info->addr_format != FI_SOCKADDR)
		return false;
	if (info->src_addr)
		memcpy(addr, info->src_addr, MIN(info->src_addrlen, sizeof(*addr)));
	return true;
}

enum rank {
	UNUSABLE,
	SOCKETS,
	SOCKETS_AT_ADDRESS,
	HARDWARE_IPV6,
	HARDWARE,
};

static enum rank rank_of(const struct fi_info *info, const union adapl_addr *own, bool named,
			 bool has_address)
{
	union adapl_addr addr;

	/* On iWARP, libfabric can crash as a connection closes. */
	if (!named && (needs_naming(info) || fab_is_iwarp(info)))
		return UNUSABLE;
	/* verbs lists each device at its GIDs as well as at its IP addresses. */
	if (info->addr_format == FI_SOCKADDR_IB && has_address && !named)
		return UNUSABLE;
	if (!get_ip_address(info, &addr))
		return HARDWARE;
	if (is_on_sockets(info) && addr.sa.sa_family != own->sa.sa_family)
		return UNUSABLE;
	if (is_on_sockets(info))
		return adapl_addr_equal(&addr, own) ? SOCKETS_AT_ADDRESS : SOCKETS;
	if (adapl_addr_equal(&addr, own))
		return HARDWARE + 1;
	if (adapl_addr_is_link_local(&addr) || (has_address && !named))
		return UNUSABLE;
	return addr.sa.sa_family == AF_INET ? HARDWARE : HARDWARE_IPV6;
}

static bool matches(const char *wanted, const char *name)
{
	return !strcmp(wanted, "any") || (name && !strcmp(wanted, name));
}

/* Among equals, libfabric lists the best first. */
static const struct fi_info *find_best(const struct fi_info *list, const union adapl_addr *own,
				       const struct adapl_config *config)
{
	bool named = strcmp(config->value[FAB_PARAM_PROVIDER], "any") != 0;
	const struct fi_info *best = NULL;
	enum rank best_rank = UNUSABLE;

	for (const struct fi_info *info = list; info; info = info->next) {
		enum rank rank = rank_of(info, own, named, config->netdev);

		/* Its reliable datagrams are slower than those of the fabric's other layer. */
		if (best && fab_has_layer(info, "ofi_rxd") && !fab_has_layer(best, "ofi_rxd"))
			continue;
		if (rank > best_rank &&
		    matches(config->value[FAB_PARAM_FABRIC], info->fabric_attr->name) &&
		    matches(config->value[FAB_PARAM_DOMAIN], info->domain_attr->name)) {
			best = info;
			best_rank = rank;
		}
	}
	return best;
}

/* Messages in any order. The modes are all those that a sender of plain buffers can follow. */
static int list_fabrics(const char *provider, struct fi_info **list)
{
	struct fi_info *hints = fab_lib.dupinfo(NULL);
	int ret;

	if (!hints)
		return -FI_ENOMEM;
	hints->caps = FI_MSG;
	hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_ASYNC_IOV | FI_RX_CQ_DATA;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
	/* Hints are only read. */
	hints->fabric_attr->prov_name = strcmp(provider, "any") != 0 ? (char *)provider : NULL;
	ret = fab_lib.getinfo(FAB_API_VERSION, NULL, NULL, 0, hints, list);
	hints->fabric_attr->prov_name = NULL;
	fab_lib.freeinfo(hints);
	return ret;
}

int fab_choose(struct fab_domain *domain, const struct adapl_config *config)
{
	const union adapl_addr *own = &domain->base.dev->base.addr;
	struct fi_info *list = NULL;
	const struct fi_info *best;
	int ret = list_fabrics(config->value[FAB_PARAM_PROVIDER], &list);

	if (ret && ret != -FI_ENODATA)
		return fab_failed(domain, "list the fabrics", ret);
	best = ret ? NULL : find_best(list, own, config);
	domain->info = best ? fab_lib.dupinfo(best) : NULL;
	if (!ret)
		fab_lib.freeinfo(list);
	if (!best) {
		adapl_log(domain->ia, ADAPL_LOG_ERROR,
			  "libfabric has no reliable datagrams (FI_EP_RDM) for provider=%s "
			  "fabric=%s domain=%s at %s",
			  config->value[FAB_PARAM_PROVIDER], config->value[FAB_PARAM_FABRIC],
			  config->value[FAB_PARAM_DOMAIN], adapl_addr_text(own).text);
		return ENODEV;
	}
	if (!domain->info)
		return ENOMEM;
	if (is_on_sockets(domain->info))
		memcpy(domain->info->src_addr, own,
		       MIN(domain->info->src_addrlen, adapl_addr_size(own)));
	return 0;
}
