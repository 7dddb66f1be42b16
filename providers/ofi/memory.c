/* SPDX-License-Identifier: BSD-2-Clause */
/* Protection domains and memory regions. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/random.h>

#include "providers/ofi/fab.h"

int fab_alloc_pd(struct adapl_device *base, struct adapl_pd **out)
{
	struct fab_device *dev = fab_device(base);
	struct fab_pd *pd = calloc(1, sizeof(*pd));
	int ret;

	if (!pd || adapl_keymap_init(&pd->offered)) {
		adapl_free(pd);
		return ENOMEM;
	}
	ret = fi_domain(dev->fabric, dev->info, &pd->domain, NULL);
	if (ret) {
		adapl_keymap_destroy(&pd->offered);
		adapl_free(pd);
		return fab_failed(dev, "open a domain", ret);
	}
	pd->base.dev = base;
	adapl_list_init(&pd->conns);
	adapl_list_add(&dev->pds, &pd->node);
	*out = &pd->base;
	return 0;
}

void fab_free_pd(struct adapl_pd *base)
{
	struct fab_pd *pd = fab_pd(base);
	int ret;

	adapl_list_del(&pd->node);
	fab_close_cqs(pd);
	ret = fi_close(&pd->domain->fid);
	if (ret)
		fab_failed(fab_device(base->dev), "close a domain", ret);
	adapl_keymap_destroy(&pd->offered);
	adapl_free(pd);
}

/* Over a network a key is all that guards memory. */
int fab_draw_key(const struct adapl_keymap *map, uint32_t mask, uint32_t *key)
{
	if (map->count > mask / 2)
		return ENOMEM;
	do {
		if (getrandom(key, sizeof(*key), 0) < 0)
			return errno;
		*key &= mask;
	} while (!*key || adapl_keymap_find(map, *key));
	return 0;
}

static uint64_t access_for(DAT_MEM_PRIV_FLAGS rights)
{
	return FI_SEND | FI_WRITE |
	       (rights & DAT_MEM_PRIV_LOCAL_WRITE_FLAG ? FI_RECV | FI_READ : 0) |
	       (rights & DAT_MEM_PRIV_REMOTE_READ_FLAG ? FI_REMOTE_READ : 0) |
	       (rights & DAT_MEM_PRIV_REMOTE_WRITE_FLAG ? FI_REMOTE_WRITE : 0);
}

/* The local key is ours, and is also the remote key unless the fabric chooses that. */
static int open_region(struct fab_pd *pd, struct fab_region *region)
{
	struct fab_device *dev = fab_device(pd->base.dev);
	const struct fab_grant *grant = &region->grant;
	int ret = fab_draw_key(&dev->regions, dev->key_mask, &region->base.lkey);
	uint64_t key;

	if (ret)
		return ret;
	ret = fi_mr_reg(pd->domain, (void *)(uintptr_t)grant->addr, grant->length,
			access_for(grant->rights), 0, region->base.lkey, 0, &region->fid, NULL);
	if (ret)
		return fab_failed(dev, "register memory", ret);
	/* A region that peers cannot use may have no key. */
	key = grant->rights & FAB_REMOTE_RIGHTS ? fi_mr_key(region->fid) : region->base.lkey;
	if (!key || key > UINT32_MAX) {
		fab_log(dev, ERROR, "the fabric chose the key %#" PRIx64 ", which DAT cannot carry",
			key);
		fi_close(&region->fid->fid);
		return ENOMEM;
	}
	region->base.rkey = key;
	region->desc = fi_mr_desc(region->fid);
	return 0;
}

int fab_register(struct fab_pd *pd, void *addr, size_t length, DAT_MEM_PRIV_FLAGS rights,
		 struct fab_region **out)
{
	struct fab_region *region = calloc(1, sizeof(*region));
	int err;

	if (!region)
		return ENOMEM;
	region->grant = (struct fab_grant){ (uintptr_t)addr, length, rights };
	err = open_region(pd, region);
	if (err) {
		adapl_free(region);
		return err;
	}
	region->local.value = region->base.lkey;
	region->remote.value = region->base.rkey;
	adapl_keymap_add(&fab_device(pd->base.dev)->regions, &region->local);
	adapl_list_init(&region->node);
	*out = region;
	return 0;
}

void fab_offer(struct fab_pd *pd, struct fab_region *region)
{
	region->offered = true;
	if (region->grant.rights & FAB_REMOTE_RIGHTS)
		adapl_keymap_add(&pd->offered, &region->remote);
}

void fab_deregister(struct fab_pd *pd, struct fab_region *region)
{
	struct fab_device *dev = fab_device(pd->base.dev);
	int ret = fi_close(&region->fid->fid);

	if (ret)
		fab_failed(dev, "deregister memory", ret);
	adapl_keymap_remove(&dev->regions, &region->local);
	adapl_list_del(&region->node);
	if (region->offered && region->grant.rights & FAB_REMOTE_RIGHTS)
		adapl_keymap_remove(&pd->offered, &region->remote);
	if (region->offered && dev->notes)
		fab_revoke(pd, region);
	adapl_free(region);
}

int fab_reg_mr(struct adapl_pd *pd, void *addr, size_t length, DAT_MEM_PRIV_FLAGS access,
	       struct adapl_mr **out)
{
	struct fab_region *region = NULL;
	int err = fab_register(fab_pd(pd), addr, length, access, &region);

	if (!region)
		return err;
	fab_offer(fab_pd(pd), region);
	*out = &region->base;
	return 0;
}

void fab_dereg_mr(struct adapl_pd *pd, struct adapl_mr *mr)
{
	fab_deregister(fab_pd(pd), adapl_container_of(mr, struct fab_region, base));
}

struct fab_region *fab_find_region(const struct fab_device *dev, uint32_t lkey)
{
	struct adapl_key *key = adapl_keymap_find(&dev->regions, lkey);

	return key ? adapl_container_of(key, struct fab_region, local) : NULL;
}

bool fab_gather(const struct fab_device *dev, const struct adapl_wr *wr, struct fab_segments *out)
{
	out->count = 0;
	out->iov[0] = (struct iovec){ NULL, 0 };
	out->desc = NULL;
	for (unsigned int i = 0; i < wr->num_sge; i++) {
		const DAT_LMR_TRIPLET *sge = &wr->sge[i];
		const struct fab_region *region = fab_find_region(dev, sge->lmr_context);

		if (!region && !(wr->flags & ADAPL_WR_INLINE))
			return false;
		out->iov[i] = (struct iovec){ (void *)(uintptr_t)sge->virtual_address,
					      sge->segment_length };
		out->descriptors[i] = region ? region->desc : NULL;
	}
	out->count = wr->num_sge;
	if (out->count && !(wr->flags & ADAPL_WR_INLINE))
		out->desc = out->descriptors;
	return true;
}
