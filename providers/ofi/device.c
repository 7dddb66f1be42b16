/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening and closing an adapter, and what it can do. */
#include <errno.h>
#include <stdlib.h>

#include "providers/ofi/fab.h"

enum {
	/* Work beyond the fabric's own depth waits in the core's queues. */
	MAX_DEPTH = 1 << 17,
	/* For what libfabric states no limit on. */
	MANY = 1 << 16,
	/* Each domain takes descriptors. */
	MAX_PDS = 256,
	/* libfabric has no such attribute, but programs take their message size from it. */
	MTU = 4096,
};

static uint32_t stated(size_t limit)
{
	return limit ? MIN(limit, INT32_MAX) : MANY;
}

static void set_limits(struct fab_device *dev)
{
	const struct fi_info *info = dev->info;
	const struct fi_domain_attr *domain = info->domain_attr;
	size_t key_size = fab_has_mr_mode(dev, FI_MR_PROV_KEY) ? 0 : domain->mr_key_size;
	struct adapl_caps *caps = &dev->base.caps;

	dev->key_mask = key_size && key_size < 4 ? (1U << 8 * key_size) - 1 : UINT32_MAX;
	caps->max_conns = stated(domain->ep_cnt);
	caps->max_pds = MAX_PDS;
	/* Windows and mailboxes are regions too. */
	caps->max_mrs = MIN(stated(domain->mr_cnt), dev->key_mask / 2) / 2;
	caps->max_mws = caps->max_mrs / 2;
	caps->max_depth = MAX_DEPTH;
	caps->max_srqs = dev->notes ? MANY : 0;
	caps->max_srq_depth = dev->notes ? MAX_DEPTH : 0;
	caps->max_sge = MIN(MIN(info->tx_attr->iov_limit, info->rx_attr->iov_limit), ADAPL_MAX_SGE);
	caps->max_read_sge = caps->max_sge;
	caps->max_reads_in = caps->max_reads_out = FAB_MAX_READS;
	caps->mtu = MTU;
	caps->max_message = MIN(stated(info->ep_attr->max_msg_size), fab_longest_in_order(info));
}

static void set_features(struct fab_device *dev)
{
	const struct fi_info *info = dev->info;
	bool spends_receive = (info->mode | info->rx_attr->mode) & FI_RX_CQ_DATA;
	bool iwarp = info->ep_attr->protocol == FI_PROTO_IWARP;
	size_t data_size = info->domain_attr->cq_data_size;
	struct adapl_caps *caps = &dev->base.caps;

	if ((dev->notes || spends_receive) && data_size >= sizeof(uint32_t))
		caps->immed_size = MIN(data_size, sizeof(uint64_t));
	caps->pd_windows_only = true;
	caps->srq_same_pd = true;
	caps->pins = fab_has_mr_mode(dev, FI_MR_ALLOCATED);
	caps->send_waits =
		dev->notes || (info->domain_attr->resource_mgmt == FI_RM_ENABLED && !iwarp);
	/*
	 * With notes, a send waits for its receive and requests ask for FI_DELIVERY_COMPLETE. The
	 * verbs provider lacks that level, but InfiniBand and RoCE complete a request on its
	 * acknowledgement. iWARP does so once TCP has it.
	 */
	caps->delivery_complete = dev->notes || info->ep_attr->protocol == FI_PROTO_RDMA_CM_IB_RC;
	caps->passive_sends_first = !iwarp;
	caps->private_data_exact = true;
	/* The verbs provider claims FI_ORDER_DATA for every device, and Soft-RoCE lacks it. */
	caps->tail_last = false;

	dev->attrs[0] = (DAT_NAMED_ATTR){ "DAT_IB_DEVICE_NAME", info->domain_attr->name };
	dev->attrs[1] = (DAT_NAMED_ATTR){ "DAT_OFI_PROVIDER", info->fabric_attr->prov_name };
	dev->attrs[2] = (DAT_NAMED_ATTR){ "DAT_OFI_FABRIC", info->fabric_attr->name };
	dev->base.attrs = dev->attrs;
	dev->base.num_attrs = FAB_NUM_ATTRS;
}

/* Only an endpoint can tell. Making one also shows whether the address is this machine's. */
static int measure_private_data(struct fab_device *dev)
{
	size_t room = 0, size = sizeof(room), overhead = fab_greeting_overhead(dev);
	struct fid_pep *pep;
	int ret = fab_open_pep(dev, dev->info, &pep, NULL);

	if (ret) {
		fab_log(dev, ERROR, "cannot use the address %s: %s",
			adapl_addr_text(&dev->base.addr).text, fab_lib.strerror(-ret));
		return fab_errno(ret);
	}
	ret = fi_getopt(&pep->fid, FI_OPT_ENDPOINT, FI_OPT_CM_DATA_SIZE, &room, &size);
	fi_close(&pep->fid);
	if (ret || room < overhead)
		return fab_failed(dev, "send data with a connection request",
				  ret ? ret : FI_EMSGSIZE);
	dev->base.caps.max_private_data = MIN(room - overhead, UINT8_MAX);
	return 0;
}

static int start(struct fab_device *dev, const struct adapl_config *config)
{
	int ret = fab_choose(dev, config);

	if (!ret)
		ret = fab_check_process(dev);
	if (ret)
		return ret;
	if (adapl_keymap_init(&dev->regions) || adapl_keymap_init(&dev->conns))
		return ENOMEM;
	ret = fab_lib.fabric(dev->info->fabric_attr, &dev->fabric, NULL);
	if (ret) {
		dev->fabric = NULL;
		return fab_failed(dev, "open the fabric", ret);
	}
	set_limits(dev);
	set_features(dev);
	ret = measure_private_data(dev);
	return ret ? ret : fab_open_queues(dev);
}

int fab_open(struct adapl_ia *ia, const struct adapl_config *config, struct adapl_device **out)
{
	struct fab_device *dev;
	int err = adapl_need_descriptors(ia);

	if (!err)
		err = fab_load(ia);
	if (err)
		return err;
	dev = calloc(1, sizeof(*dev));
	if (!dev)
		return ENOMEM;
	dev->base.ia = ia;
	dev->watch.fd = dev->wake_fd = -1;
	adapl_list_init(&dev->pds);
	adapl_list_init(&dev->cqs);
	adapl_list_init(&dev->listeners);
	adapl_list_init(&dev->stirred);
	adapl_list_init(&dev->accepting);
	err = start(dev, config);
	if (err)
		fab_close(&dev->base);
	else
		*out = &dev->base;
	return err;
}

/* Also undoes an open that failed at any step. */
void fab_close(struct adapl_device *base)
{
	struct fab_device *dev = fab_device(base);

	/* Only requests for listeners that have gone can be left. */
	fab_settle(dev);
	fab_close_queues(dev);
	if (dev->fabric)
		fi_close(&dev->fabric->fid);
	fab_lib.freeinfo(dev->info);
	adapl_keymap_destroy(&dev->conns);
	adapl_keymap_destroy(&dev->regions);
	adapl_free(dev);
}
