/* SPDX-License-Identifier: BSD-2-Clause */
/* The memory of struct adapl_work. A worker's pool never shrinks. */
#include "dapl/object/work.h"

static void free_segments(struct adapl_work *work)
{
	if (work->room > ADAPL_INLINE_SGES)
		adapl_free(work->wr.sge);
}

struct adapl_work *adapl_work_alloc(struct adapl_worker *worker, unsigned int num_sge)
{
	struct adapl_work *work = adapl_work_of(worker->free_work);

	if (!work) {
		work = adapl_alloc_aligned(sizeof(*work));
		if (!work)
			return NULL;
		work->wr.sge = work->sge;
		work->room = ADAPL_INLINE_SGES;
		adapl_work_put(worker, work);
	}
	if (work->room < num_sge) {
		DAT_LMR_TRIPLET *sge = malloc(num_sge * sizeof(*sge));

		if (!sge)
			return NULL;
		free_segments(work);
		work->wr.sge = sge;
		work->room = num_sge;
	}
	worker->free_work = work->wr.next;
	return work;
}

void adapl_work_free(struct adapl_work *work)
{
	free_segments(work);
	adapl_free(work);
}

void adapl_work_free_pool(struct adapl_worker *worker)
{
	while (worker->free_work)
		adapl_work_free(adapl_work_take_free(worker));
}
