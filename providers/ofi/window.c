/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Memory windows, which libfabric lacks: each binding is a region of its own. It is registered when
 * the bind is posted, since its key is due then, and replaces the one before when the bind runs.
 */
#include <errno.h>
#include <stdlib.h>

#include "providers/ofi/fab.h"

/* Where in its scratch space a bind keeps the local key of its region, or 0. */
enum {
	REGION
};

struct window {
	struct adapl_mw base;
	struct fab_region *bound;
	struct adapl_list regions; /* that one, and those of queued binds */
};

static struct window *window_of(struct adapl_mw *mw)
{
	return adapl_container_of(mw, struct window, base);
}

int fab_alloc_mw(struct adapl_pd *pd, bool for_conn, struct adapl_mw **out)
{
	struct window *window = calloc(1, sizeof(*window));

	(void)for_conn;
	if (!window)
		return ENOMEM;
	window->base.pd = pd;
	adapl_list_init(&window->regions);
	*out = &window->base;
	return 0;
}

void fab_free_mw(struct adapl_mw *base)
{
	struct window *window = window_of(base);

	adapl_list_for_each(node, &window->regions)
		fab_deregister(fab_pd(base->pd), adapl_container_of(node, struct fab_region, node));
	adapl_free(window);
}

void fab_prepare_bind(struct adapl_wr *wr)
{
	struct fab_region *region;

	wr->scratch[REGION] = 0;
	if (!wr->bind.mr ||
	    fab_register(fab_pd(wr->bind.mw->pd), (void *)(uintptr_t)wr->sge[0].virtual_address,
			 wr->sge[0].segment_length, wr->bind.access, &region))
		return;
	adapl_list_add(&window_of(wr->bind.mw)->regions, &region->node);
	wr->scratch[REGION] = region->base.lkey;
	wr->rkey = region->base.rkey;
}

bool fab_bind(struct fab_conn *conn, const struct adapl_wr *wr)
{
	struct fab_region *region = fab_find_region(conn->dev, wr->scratch[REGION]);
	struct fab_pd *pd = fab_pd(conn->qp->pd);
	struct window *window;

	if (!wr->bind.mw || (wr->bind.mr && !region))
		return false;
	window = window_of(wr->bind.mw);
	if (window->bound)
		fab_deregister(pd, window->bound);
	window->bound = region;
	if (region)
		fab_offer(pd, region);
	return true;
}

void fab_abandon_bind(struct fab_conn *conn, const struct adapl_wr *wr)
{
	if (wr->bind.mw && wr->scratch[REGION])
		fab_deregister(fab_pd(conn->qp->pd),
			       fab_find_region(conn->dev, wr->scratch[REGION]));
}
