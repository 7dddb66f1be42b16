/* SPDX-License-Identifier: BSD-2-Clause */
/* Kernel drivers advertise features that their libraries lack, so these are tried. */
#include "providers/verbs/verbs.h"

/* ENOMEM does not mean that the feature is missing. */
static bool has_window(struct ibv_pd *pd, enum ibv_mw_type type)
{
	struct ibv_mw *mw;

	errno = 0;
	mw = ibv_alloc_mw(pd, type);
	if (mw)
		ibv_dealloc_mw(mw);
	return mw || errno == ENOMEM;
}

/* A library that lacks the verb returns EOPNOTSUPP even for an invalid address. */
static bool has_address_handles(struct ibv_pd *pd, uint8_t port)
{
	struct ibv_ah_attr attr = { .port_num = port };
	struct ibv_ah *ah;

	errno = 0;
	ah = ibv_create_ah(pd, &attr);
	if (ah)
		ibv_destroy_ah(ah);
	return ah || errno != EOPNOTSUPP;
}

int vrb_probe(struct vrb_device *dev)
{
	struct adapl_caps *caps = &dev->base.caps;
	struct ibv_pd *pd;

	errno = 0;
	pd = ibv_alloc_pd(dev->context);
	if (!pd)
		return vrb_failed(dev, "allocate a protection domain", vrb_errno());
	if (caps->max_mws && !has_window(pd, IBV_MW_TYPE_1))
		caps->max_mws = 0;
	caps->pd_windows_only = caps->max_mws && !has_window(pd, IBV_MW_TYPE_2);
	/* Every InfiniBand device has datagrams. */
	if (caps->datagrams && dev->roce)
		caps->datagrams = has_address_handles(pd, dev->port);
	vrb_check_destroy(dev, "free a protection domain", ibv_dealloc_pd(pd));
	return 0;
}
