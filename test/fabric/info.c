/* SPDX-License-Identifier: BSD-2-Clause */
/* fi_getinfo(), which grants no more than the hints ask for. FI_LOG_LEVEL explains a refusal. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "test/fabric/sim.h"

#define CAPS (FI_MSG | FI_SEND | FI_RECV | FI_LOCAL_COMM | FI_REMOTE_COMM)

/* An application that can give the larger context can give the smaller. */
static bool lacks_mode(uint64_t mode)
{
	return sim_profile->mode & ~(mode & FI_CONTEXT2 ? mode | FI_CONTEXT : mode);
}

static bool lacks_order(uint64_t order)
{
	return order & ~(sim_profile->can_order ? FI_ORDER_SAS : 0);
}

static const char *domain_mismatch(const struct fi_domain_attr *attr)
{
	if (attr->name && strcmp(attr->name, "sim0") != 0)
		return "the domain's name";
	if (sim_profile->mr_mode & ~attr->mr_mode)
		return "mr_mode";
	if (attr->data_progress == FI_PROGRESS_AUTO && !sim_profile->auto_progress)
		return "data_progress";
	if (attr->cq_data_size)
		return "cq_data_size";
	return attr->caps & ~CAPS ? "the domain's caps" : NULL;
}

/* Returns what in the hints the fabric cannot meet, if anything. */
const char *sim_mismatch(const struct fi_info *hints)
{
	const struct sim_profile *profile = sim_profile;
	const struct fi_tx_attr *tx = hints->tx_attr;
	const struct fi_rx_attr *rx = hints->rx_attr;
	const struct fi_ep_attr *ep = hints->ep_attr;

	if (hints->caps & ~CAPS || (tx && tx->caps & ~CAPS) || (rx && rx->caps & ~CAPS))
		return "caps";
	if (lacks_mode(hints->mode) || (tx && tx->mode && lacks_mode(tx->mode)) ||
	    (rx && rx->mode && lacks_mode(rx->mode)))
		return "mode";
	if (hints->addr_format && hints->addr_format != profile->addr_format)
		return "addr_format";
	if (hints->src_addr || hints->dest_addr)
		return "an address";
	if (ep && ep->type != FI_EP_UNSPEC && ep->type != FI_EP_RDM)
		return "the endpoint's type";
	if (ep && ep->max_msg_size > profile->max_msg_size)
		return "max_msg_size";
	if ((tx && lacks_order(tx->msg_order)) || (rx && lacks_order(rx->msg_order)))
		return "msg_order";
	if ((tx && tx->comp_order) || (rx && rx->comp_order))
		return "comp_order";
	if (tx && tx->inject_size > profile->inject_size)
		return "inject_size";
	if ((tx && tx->size > profile->tx_size) || (rx && rx->size > profile->rx_size))
		return "a queue's size";
	if ((tx && tx->iov_limit > profile->tx_iov_limit) ||
	    (rx && rx->iov_limit > profile->rx_iov_limit))
		return "iov_limit";
	if (hints->fabric_attr && hints->fabric_attr->name &&
	    strcmp(hints->fabric_attr->name, profile->name) != 0)
		return "the fabric's name";
	return hints->domain_attr ? domain_mismatch(hints->domain_attr) : NULL;
}

static void describe(struct fi_info *info)
{
	const struct sim_profile *profile = sim_profile;

	info->caps = CAPS;
	info->mode = profile->mode;
	info->addr_format = profile->addr_format;
	*info->tx_attr = (struct fi_tx_attr){
		.caps = FI_MSG | FI_SEND,
		.inject_size = profile->inject_size,
		.size = profile->tx_size,
		.iov_limit = profile->tx_iov_limit,
	};
	*info->rx_attr = (struct fi_rx_attr){
		.caps = FI_MSG | FI_RECV,
		.size = profile->rx_size,
		.iov_limit = profile->rx_iov_limit,
	};
	*info->ep_attr = (struct fi_ep_attr){
		.type = FI_EP_RDM,
		.max_msg_size = profile->max_msg_size,
		.tx_ctx_cnt = 1,
		.rx_ctx_cnt = 1,
	};
	*info->domain_attr = (struct fi_domain_attr){
		.name = strdup("sim0"),
		.threading = FI_THREAD_DOMAIN,
		.control_progress = FI_PROGRESS_AUTO,
		.data_progress = profile->auto_progress ? FI_PROGRESS_AUTO : FI_PROGRESS_MANUAL,
		.resource_mgmt = FI_RM_ENABLED,
		.mr_mode = profile->mr_mode,
		.mr_key_size = sizeof(uint64_t),
		.mr_iov_limit = 1,
		.caps = FI_LOCAL_COMM | FI_REMOTE_COMM,
	};
	info->fabric_attr->name = strdup(profile->name);
}

static void apply_hints(struct fi_info *info, const struct fi_info *hints)
{
	info->mode |= hints->mode & sim_profile->optional_mode;
	if (info->mode & FI_MSG_PREFIX)
		info->ep_attr->msg_prefix_size = sim_profile->prefix_size;
	if (hints->tx_attr) {
		info->tx_attr->op_flags = hints->tx_attr->op_flags;
		info->tx_attr->msg_order = hints->tx_attr->msg_order;
		if (hints->tx_attr->size)
			info->tx_attr->size = hints->tx_attr->size;
	}
	if (hints->rx_attr) {
		info->rx_attr->op_flags = hints->rx_attr->op_flags;
		info->rx_attr->msg_order = hints->rx_attr->msg_order;
		if (hints->rx_attr->size)
			info->rx_attr->size = hints->rx_attr->size;
	}
	if (hints->domain_attr) {
		const struct fi_domain_attr *wanted = hints->domain_attr;

		info->domain_attr->mr_mode |= wanted->mr_mode & sim_profile->optional_mr_mode;
		info->domain_attr->av_type = wanted->av_type;
		if (wanted->threading)
			info->domain_attr->threading = wanted->threading;
	}
}

int sim_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
		const struct fi_info *hints, struct fi_info **result)
{
	const char *mismatch = hints ? sim_mismatch(hints) : NULL;
	struct fi_info *info;

	(void)version;
	(void)flags;
	/* These fabrics' addresses are not IP addresses. */
	if (node || service)
		mismatch = "a node or service";
	if (mismatch) {
		if (getenv("FI_LOG_LEVEL"))
			fprintf(stderr, "sim: %s refuses %s\n", sim_profile->name, mismatch);
		return -FI_ENODATA;
	}
	info = fi_allocinfo();
	if (!info)
		return -FI_ENOMEM;
	describe(info);
	if (!info->domain_attr->name || !info->fabric_attr->name) {
		fi_freeinfo(info);
		return -FI_ENOMEM;
	}
	if (hints)
		apply_hints(info, hints);
	info->tx_attr->mode = info->rx_attr->mode = info->mode;
	*result = info;
	return 0;
}
