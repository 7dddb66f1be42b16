/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A poll set's completion queues. Each work queue reserves room for all its work, so none can
 * overrun. When they are full a larger one is added, since several drivers lose a queue that they
 * fail to resize.
 */
#include <errno.h>
#include <stdlib.h>

#include "providers/verbs/verbs.h"

enum {
	FIRST_SIZE = 4095,
	GROWTH = 4,
};

int vrb_create_padding_cq(struct vrb_device *dev)
{
	if (!dev->driver->padding_cq_size)
		return 0;
	errno = 0;
	dev->padding_cq =
		ibv_create_cq(dev->context, (int)dev->driver->padding_cq_size, NULL, NULL, 0);
	return dev->padding_cq ? 0 : vrb_failed(dev, "create a completion queue", vrb_errno());
}

static void find_only_cq(struct vrb_pollset *set)
{
	unsigned int in_use = 0;

	for (struct vrb_cq *cq = set->cqs; cq; cq = cq->next)
		if (cq->reserved)
			set->only_cq = in_use++ ? NULL : cq;
	if (!in_use)
		set->only_cq = NULL;
}

/* The device's stated limit may be too high, and locked memory may be short. */
static int create_cq(struct vrb_pollset *set, uint32_t least, uint32_t wanted, struct vrb_cq **out)
{
	const struct vrb_device *dev = set->dev;
	struct vrb_cq *cq = calloc(1, sizeof(*cq));
	int err;

	if (!cq)
		return ENOMEM;
	cq->set = set;
	for (cq->size = vrb_max(vrb_min(wanted, dev->limits.max_cqe), least);;
	     cq->size = vrb_max(cq->size / 2, least)) {
		errno = 0;
		cq->ibv = ibv_create_cq(dev->context, (int)cq->size, cq, set->channel, 0);
		if (cq->ibv) {
			*out = cq;
			return 0;
		}
		if (cq->size == least)
			break;
	}
	err = vrb_errno();
	adapl_free(cq);
	return err;
}

static int reserve_in(struct vrb_cq *cq, uint32_t entries)
{
	/* An idle queue was not armed with the others. */
	int err = cq->reserved ? 0 : abs(ibv_req_notify_cq(cq->ibv, 0));

	adapl_assert(cq->size - cq->reserved >= entries);
	if (err)
		return err;
	cq->reserved += entries;
	find_only_cq(cq->set);
	return 0;
}

/*
 * Needs the adapter's lock, which keeps the list as it is while a queue is being created. Logs
 * nothing, since the caller may go on to ask for less.
 */
int vrb_cq_reserve(struct vrb_pollset *set, uint32_t entries, struct vrb_cq **out)
{
	struct vrb_cq **link = &set->cqs, *cq;
	uint32_t wanted = FIRST_SIZE;
	int err;

	vrb_assert_adapter_locked(set->dev);
	adapl_worker_lock(set->base.worker);
	for (; (cq = *link) && cq->size - cq->reserved < entries; link = &cq->next)
		wanted = vrb_max(wanted, cq->size * GROWTH);
	if (!cq) {
		adapl_worker_unlock(set->base.worker);
		/* With room for an endpoint's other queue, so that one poll serves both. */
		err = create_cq(set, entries, vrb_max(wanted, 2 * entries), &cq);
		if (err)
			return err;
		adapl_worker_lock(set->base.worker);
		*link = cq;
	}
	err = reserve_in(cq, entries);
	adapl_worker_unlock(set->base.worker);
	if (!err)
		*out = cq;
	return err;
}

void vrb_cq_release(struct vrb_cq *cq, uint32_t entries)
{
	if (!entries)
		return;
	vrb_assert_worker_locked(cq->set);
	adapl_assert(cq->reserved >= entries);
	cq->reserved -= entries;
	find_only_cq(cq->set);
}

void vrb_destroy_cqs(struct vrb_pollset *set)
{
	while (set->cqs) {
		struct vrb_cq *cq = set->cqs;

		adapl_assert(!cq->reserved);
		set->cqs = cq->next;
		vrb_check_destroy(set->dev, "destroy a completion queue", ibv_destroy_cq(cq->ibv));
		adapl_free(cq);
	}
}
