/* SPDX-License-Identifier: BSD-2-Clause */
/* Zones and regions, and copying to and from them. */
#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "unix.h"

struct region {
	struct adapl_mr base;
	const struct adapl_pd *pd;
	uint64_t addr, length;
	DAT_MEM_PRIV_FLAGS access;
};

int ux_alloc_pd(struct adapl_device *dev, struct adapl_pd **pd)
{
	*pd = calloc(1, sizeof(**pd));
	if (!*pd)
		return ENOMEM;
	(*pd)->dev = dev;
	return 0;
}

void ux_free_pd(struct adapl_pd *pd)
{
	free(pd);
}

static int by_key(const void *left, const void *right)
{
	const struct adapl_mr *a = left, *b = right;

	return (a->lkey > b->lkey) - (a->lkey < b->lkey);
}

static const struct region *find(const struct ux_device *dev, uint32_t key)
{
	struct region **found = tfind(&(struct adapl_mr){ .lkey = key }, &dev->regions, by_key);

	return found ? *found : NULL;
}

int ux_reg_mr(struct adapl_pd *pd, void *addr, size_t length, DAT_MEM_PRIV_FLAGS access,
	      struct adapl_mr **mr)
{
	struct ux_device *dev = ux_device_of(pd->dev);
	struct region *region = malloc(sizeof(*region));

	if (!region)
		return ENOMEM;
	while (!++dev->last_key || find(dev, dev->last_key))
		;
	*region = (struct region){ { .lkey = dev->last_key, .rkey = dev->last_key },
				   pd,
				   (uintptr_t)addr,
				   length,
				   access };
	if (!tsearch(region, &dev->regions, by_key)) {
		free(region);
		return ENOMEM;
	}
	*mr = &region->base;
	return 0;
}

/* Every copy is made under the adapter's lock, just after a check, so none is under way. */
void ux_dereg_mr(struct adapl_pd *pd, struct adapl_mr *mr)
{
	tdelete(mr, &ux_device_of(pd->dev)->regions, by_key);
	free(mr);
}

bool ux_allows(const struct adapl_pd *pd, const DAT_LMR_TRIPLET *range, DAT_MEM_PRIV_FLAGS access)
{
	const struct region *region = find(ux_device_of(pd->dev), range->lmr_context);
	uint64_t offset = region ? range->virtual_address - region->addr : 0;

	/* A transfer of nothing needs no key. */
	return !range->segment_length ||
	       (region && region->pd == pd && (region->access & access) == access &&
		offset <= region->length && range->segment_length <= region->length - offset);
}

/* The core checked the segments at the post, but their regions may have been freed since. */
bool ux_is_registered(const struct adapl_pd *pd, const struct adapl_wr *wr)
{
	for (unsigned int i = 0; i < wr->num_sge; i++)
		if (!ux_allows(pd, &wr->sge[i], 0))
			return wr->flags & ADAPL_WR_INLINE;
	return true;
}

/* The memory at `offset` in a list of segments. It cuts `length` down to what is contiguous. */
static char *locate(const DAT_LMR_TRIPLET *segment, uint32_t offset, uint32_t *length)
{
	while (offset >= segment->segment_length)
		offset -= segment++->segment_length;
	*length = MIN(*length, segment->segment_length - offset);
	return (char *)(uintptr_t)segment->virtual_address + offset;
}

void ux_gather(char *to, const DAT_LMR_TRIPLET *from, uint32_t offset, uint32_t length)
{
	for (uint32_t done = 0, run = length; run; done += run, run = length - done) {
		const char *memory = locate(from, offset + done, &run);

		memcpy(to + done, memory, run);
	}
}

void ux_scatter(const DAT_LMR_TRIPLET *to, const char *from, uint32_t offset, uint32_t length)
{
	for (uint32_t done = 0, run = length; run; done += run, run = length - done) {
		char *memory = locate(to, offset + done, &run);

		memcpy(memory, from + done, run);
	}
}
