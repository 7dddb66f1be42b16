/* SPDX-License-Identifier: BSD-2-Clause */
/* Shared receive queues. */
#include <errno.h>
#include <stdlib.h>

#include "providers/verbs/verbs.h"

/* The device's queue is never resized, so it starts with room to grow. The rest is backlog. */
enum {
	HEADROOM_FACTOR = 4,
	HEADROOM_MIN = 256,
};

static int try_create(struct vrb_device *dev, struct vrb_srq *srq, uint32_t max_sge)
{
	struct ibv_srq_init_attr init = {
		.srq_context = srq,
		.attr = { .max_wr = srq->depth, .max_sge = vrb_max(max_sge, 1) },
	};
	int err = vrb_cq_reserve(dev, srq->depth, &srq->cq);

	if (err)
		return err;
	errno = 0;
	srq->ibv = ibv_create_srq(vrb_pd(srq->base.pd)->ibv, &init);
	if (srq->ibv)
		return 0;
	err = vrb_errno();
	vrb_cq_release(dev, srq->cq, srq->depth);
	return err;
}

int vrb_create_srq(struct adapl_pd *pd, uint32_t depth, uint32_t max_sge, struct adapl_srq **out)
{
	struct vrb_device *dev = vrb_device(pd->dev);
	struct vrb_srq *srq = malloc(sizeof(*srq));
	int err;

	if (!srq)
		return ENOMEM;
	depth = vrb_min(vrb_max(depth * HEADROOM_FACTOR, HEADROOM_MIN),
			vrb_min(dev->limits.max_srq_wr, dev->limits.max_cqe));
	*srq = (struct vrb_srq){ .base.pd = pd, .depth = depth, .refs = 1 };
	adapl_list_init(&srq->node);
	while ((err = try_create(dev, srq, max_sge)) && srq->depth > VRB_MIN_DEPTH)
		srq->depth /= 2;
	if (err) {
		adapl_free(srq);
		return vrb_pin_failed(dev, "create a shared receive queue", err);
	}
	vrb_hold_pd(pd);
	*out = &srq->base;
	return 0;
}

void vrb_put_srq(struct vrb_srq *srq)
{
	struct vrb_device *dev = vrb_device(srq->base.pd->dev);

	if (--srq->refs)
		return;
	vrb_released(dev, "destroy a shared receive queue", ibv_destroy_srq(srq->ibv));
	vrb_cq_release(dev, srq->cq, srq->depth);
	adapl_list_del(&srq->node);
	vrb_free_pd(srq->base.pd);
	adapl_free(srq);
}

void vrb_destroy_srq(struct adapl_srq *base)
{
	vrb_backlog_clear(base->pd->dev->ia, &vrb_srq(base)->backlog);
	vrb_put_srq(vrb_srq(base));
}
