/* SPDX-License-Identifier: BSD-2-Clause */
/* Shared receive queues. */
#include <errno.h>
#include <stdlib.h>

#include "providers/verbs/verbs.h"

/* Most devices cannot resize a shared queue, so there it starts with room to grow. */
enum {
	HEADROOM_FACTOR = 4,
	HEADROOM_MIN = 256,
};

static bool can_resize(const struct vrb_device *dev)
{
	return dev->limits.device_cap_flags & IBV_DEVICE_SRQ_RESIZE;
}

static int create_queue(struct vrb_device *dev, struct vrb_srq *srq, uint32_t max_sge)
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
	srq->cq->reserved -= srq->depth;
	return vrb_pin_failed(dev, "create a shared receive queue", vrb_errno());
}

int vrb_create_srq(struct adapl_pd *pd, uint32_t depth, uint32_t max_sge, struct adapl_srq **out)
{
	struct vrb_device *dev = vrb_device(pd->dev);
	struct vrb_srq *srq = malloc(sizeof(*srq));
	int err;

	if (!srq)
		return ENOMEM;
	if (!can_resize(dev))
		depth = vrb_min(vrb_max(depth * HEADROOM_FACTOR, HEADROOM_MIN),
				dev->base.caps.max_srq_depth);
	*srq = (struct vrb_srq){ .base.pd = pd, .depth = vrb_max(depth, 1), .refs = 1 };
	adapl_list_init(&srq->node);
	err = create_queue(dev, srq, max_sge);
	if (err) {
		free(srq);
		return err;
	}
	vrb_hold_pd(pd);
	*out = &srq->base;
	return 0;
}

int vrb_resize_srq(struct adapl_srq *base, uint32_t depth)
{
	struct vrb_device *dev = vrb_device(base->pd->dev);
	struct ibv_srq_attr attr = { .max_wr = depth };
	struct vrb_srq *srq = vrb_srq(base);
	int err;

	if (depth <= srq->depth)
		return 0;
	if (!can_resize(dev)) {
		vrb_log(dev, ERROR, "%s cannot enlarge this shared receive queue beyond %u",
			dev->context->device->name, srq->depth);
		return ENOMEM;
	}
	err = vrb_cq_extend(dev, srq->cq, depth - srq->depth);
	if (err)
		return vrb_pin_failed(dev, "enlarge a completion queue", err);
	err = ibv_modify_srq(srq->ibv, &attr, IBV_SRQ_MAX_WR);
	if (err) {
		srq->cq->reserved -= depth - srq->depth;
		return vrb_pin_failed(dev, "enlarge a shared receive queue", err);
	}
	srq->depth = depth;
	return 0;
}

void vrb_destroy_srq(struct adapl_srq *base)
{
	struct vrb_srq *srq = vrb_srq(base);

	if (--srq->refs)
		return;
	vrb_released(vrb_device(base->pd->dev), "destroy a shared receive queue",
		     ibv_destroy_srq(srq->ibv));
	srq->cq->reserved -= srq->depth;
	adapl_list_del(&srq->node);
	vrb_free_pd(base->pd);
	free(srq);
}
