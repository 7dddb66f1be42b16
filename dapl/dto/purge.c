/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Dropping one endpoint's completions from EVDs that others share. An EVD is a singly linked queue,
 * for the sake of the fast path. A purge therefore indexes the events that have come since the last
 * one, by endpoint and with back links, so that many purges visit each event only once.
 */
#include "dapl/dto/ep.h"

static void index_events(struct adapl_evd *evd)
{
	struct adapl_wr **link;

	if (!evd)
		return;
	for (link = evd->unindexed; *link; link = &(*link)->next) {
		struct adapl_work *work = adapl_work_of(*link);

		if (work->report == ADAPL_REPORT_EVENT)
			continue;
		work->index.evd = evd;
		work->index.link = link;
		work->index.report = work->report;
		work->report = ADAPL_REPORT_INDEXED;
		adapl_list_add(&work->ep->indexed, &work->index.node);
	}
	evd->unindexed = link;
}

static void drop(struct adapl_work *work)
{
	struct adapl_evd *evd = work->index.evd;
	struct adapl_work *next = adapl_work_of(work->wr.next);
	/* A dequeue leaves the back link of the new head stale. */
	struct adapl_wr **link =
		evd->events.head == &work->wr ? &evd->events.head : work->index.link;

	if (next && next->report == ADAPL_REPORT_INDEXED)
		next->index.link = link;
	if (evd->unindexed == &work->wr.next)
		evd->unindexed = link;
	adapl_list_del(&work->index.node);
	adapl_work_retire(evd->obj.worker, adapl_wq_cut(&evd->events, link));
	/* A waiter that has not run yet may have been released for this one. */
	if (evd->waiter && evd->events.count < evd->threshold)
		evd->waiter->released = false;
}

void adapl_ep_purge(struct adapl_ep *ep)
{
	if (!ep->shared && ep->requests == ep->qp.sq.count && ep->recvs == ep->qp.rq.count)
		return;
	index_events(ep->recv_evd);
	index_events(ep->request_evd);
	adapl_list_for_each(node, &ep->indexed)
		drop(adapl_container_of(node, struct adapl_work, index.node));
}
