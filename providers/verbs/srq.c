/* SPDX-License-Identifier: BSD-2-Clause */
/* Shared receive queues. */
#include <errno.h>
#include <stdlib.h>

#include "providers/verbs/verbs.h"

/* The device's queue is never resized, so it starts larger. What exceeds it is backlog. */
enum {
	HEADROOM_FACTOR = 4,
	HEADROOM_MIN = 256,
};

static int try_create(struct vrb_srq *srq, uint32_t max_sge)
{
	struct ibv_srq_init_attr init = {
		.srq_context = srq,
		.attr = { .max_wr = srq->depth, .max_sge = vrb_max(max_sge, 1) },
	};

	errno = 0;
	srq->ibv = ibv_create_srq(vrb_pd(srq->base.pd)->ibv, &init);
	return srq->ibv ? 0 : vrb_errno();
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
	*srq = (struct vrb_srq){ .base.pd = pd, .depth = depth, .backlog.ia = dev->base.ia };
	adapl_list_init(&srq->node);
	while ((err = try_create(srq, max_sge)) && srq->depth > VRB_MIN_DEPTH)
		srq->depth /= 2;
	if (err) {
		adapl_free(srq);
		return vrb_pin_failed(dev, "create a shared receive queue", err);
	}
	vrb_get_pd(pd);
	*out = &srq->base;
	return 0;
}

static void destroy(struct vrb_srq *srq)
{
	struct vrb_device *dev = vrb_device(srq->base.pd->dev);

	vrb_assert_adapter_locked(dev);
	vrb_check_destroy(dev, "destroy a shared receive queue", ibv_destroy_srq(srq->ibv));
	vrb_cancel_async(dev, &srq->node);
	vrb_free_pd(srq->base.pd);
	adapl_free(srq);
}

/* Uses only half of the device's queue, if the posted receives fit that. */
static bool halve(struct vrb_srq *srq, struct adapl_worker *worker)
{
	bool possible;

	adapl_worker_lock(worker);
	possible = srq->depth > VRB_MIN_DEPTH && srq->posted <= srq->depth / 2;
	if (possible)
		srq->depth /= 2;
	adapl_worker_unlock(worker);
	return possible;
}

/* For a new queue pair. It needs the adapter's lock, and logs nothing. */
int vrb_srq_attach(struct vrb_srq *srq, struct vrb_pollset *set)
{
	bool first;
	int err;

	adapl_worker_lock(set->base.worker);
	first = !srq->queue_pairs;
	adapl_assert(first || srq->cq->set == set);
	if (!first)
		srq->queue_pairs++;
	adapl_worker_unlock(set->base.worker);
	if (!first)
		return 0;
	/* The worker uses neither `cq` nor `queue_pairs` while there is no queue pair. */
	do
		err = vrb_cq_reserve(set, srq->depth, &srq->cq);
	while (err && halve(srq, set->base.worker));
	if (!err)
		srq->queue_pairs = 1;
	return err;
}

void vrb_srq_detach(struct vrb_srq *srq)
{
	vrb_assert_worker_locked(srq->cq->set);
	if (--srq->queue_pairs)
		return;
	vrb_cq_release(srq->cq, srq->depth);
	if (srq->freed)
		destroy(srq);
}

void vrb_destroy_srq(struct adapl_srq *base)
{
	struct vrb_srq *srq = vrb_srq(base);

	vrb_backlog_clear(&srq->backlog);
	srq->freed = true;
	if (!srq->queue_pairs)
		destroy(srq);
}
