/* SPDX-License-Identifier: BSD-2-Clause */
/* The memory of struct adapl_work. An adapter keeps what it has once needed. */
#include "dapl/object/work.h"

static void free_segments(struct adapl_work *work)
{
	if (work->room > ADAPL_INLINE_SGES)
		adapl_free(work->wr.sge);
}

struct adapl_work *adapl_work_alloc(struct adapl_ia *ia, unsigned int num_sge)
{
	struct adapl_work *work = adapl_work_of(ia->free_work);

	if (!work) {
		work = calloc(1, sizeof(*work));
		if (!work)
			return NULL;
		work->wr.sge = work->sge;
		work->room = ADAPL_INLINE_SGES;
		adapl_work_put(ia, work);
	}
	if (work->room < num_sge) {
		DAT_LMR_TRIPLET *sge = malloc(num_sge * sizeof(*sge));

		if (!sge)
			return NULL;
		free_segments(work);
		work->wr.sge = sge;
		work->room = num_sge;
	}
	ia->free_work = work->wr.next;
	return work;
}

void adapl_work_release(struct adapl_ia *ia)
{
	while (ia->free_work) {
		struct adapl_work *work = adapl_work_of(ia->free_work);

		ia->free_work = work->wr.next;
		free_segments(work);
		adapl_free(work);
	}
}
