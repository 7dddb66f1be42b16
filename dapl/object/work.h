/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A work entry. The same memory is a posted request or receive and then its event, so that
 * completing needs no allocation and no completion is ever lost.
 */
#ifndef ADAPL_WORK_H
#define ADAPL_WORK_H

#include <stdlib.h>

#include "dapl/object/ia.h"

enum {
	ADAPL_INLINE_SGES = 4
};

/* Which event it becomes. */
enum adapl_report {
	ADAPL_REPORT_SEND,
	ADAPL_REPORT_WRITE,
	ADAPL_REPORT_READ,
	ADAPL_REPORT_RECV,
	ADAPL_REPORT_SPECIAL, /* those that follow need more than a plain DTO completion */
	ADAPL_REPORT_RECV_INVALIDATE = ADAPL_REPORT_SPECIAL,
	/* These six are events of the IB extension. */
	ADAPL_REPORT_WRITE_IMMED,
	ADAPL_REPORT_RECV_IMMED,
	ADAPL_REPORT_FETCH_ADD,
	ADAPL_REPORT_CMP_SWAP,
	ADAPL_REPORT_SEND_DATAGRAM,
	ADAPL_REPORT_RECV_DATAGRAM,
	ADAPL_REPORT_BIND,
	ADAPL_REPORT_NOTHING, /* the first half of an emulated immediate */
	ADAPL_REPORT_EVENT,   /* no transfer: `event` is ready made */
	ADAPL_REPORT_INDEXED, /* a completion whose own kind is in `index` */
	ADAPL_REPORT_AGENT,   /* a deferred call of a proxy agent */
};

static inline bool adapl_is_plain(enum adapl_report report)
{
	return report < ADAPL_REPORT_SPECIAL;
}

/* Of a bind that has not completed. */
struct adapl_pending_bind {
	DAT_LMR_TRIPLET range; /* the place of its only segment */
	struct adapl_worker *worker;
	struct adapl_list node; /* among its RMR's */
	struct adapl_key key;	/* in the adapter's `binds`, unless its value is 0 */
};

/* Of a completion on an EVD; see purge.c. */
struct adapl_event_index {
	struct adapl_list node; /* among its endpoint's */
	struct adapl_evd *evd;
	struct adapl_wr **link; /* what points to it, unless it is the head */
	uint8_t report;
};

struct adapl_work {
	struct adapl_wr wr;
	uint8_t report;
	uint8_t status;
	uint16_t room; /* segments that wr.sge can hold */
	uint32_t length;
	union {
		struct {
			struct adapl_ep *ep;
			DAT_CONTEXT cookie;
			uint32_t *slots; /* counts it against a queue's depth until it is retired */
			union {
				DAT_LMR_TRIPLET sge[ADAPL_INLINE_SGES];
				struct adapl_pending_bind pending;
				struct adapl_event_index index;
			};
			struct adapl_rmr *rmr; /* of a bind, with its LMR */
			struct adapl_lmr *lmr;
			unsigned int *sends; /* of a datagram: counts it against its peer */
		};
		DAT_EVENT event;
		struct {
			DAT_OS_WAIT_PROXY_AGENT agent;
			DAT_EVD_HANDLE agent_evd;
		};
	};
};

static inline struct adapl_work *adapl_work_of(struct adapl_wr *wr)
{
	return (struct adapl_work *)wr;
}

ADAPL_COLD struct adapl_work *adapl_work_alloc(struct adapl_worker *worker, unsigned int num_sge);
void adapl_work_free(struct adapl_work *work);
void adapl_work_free_pool(struct adapl_worker *worker);

/* The pool must not be empty. */
static inline struct adapl_work *adapl_work_take_free(struct adapl_worker *worker)
{
	struct adapl_wr *wr = worker->free_work;

	worker->free_work = wr->next;
	return adapl_work_of(wr);
}

static inline struct adapl_work *adapl_work_get(struct adapl_worker *worker, unsigned int num_sge)
{
	if (adapl_unlikely(!worker->free_work || adapl_work_of(worker->free_work)->room < num_sge))
		return adapl_work_alloc(worker, num_sge);
	return adapl_work_take_free(worker);
}

/* What its event will say, unless it fails. */
static inline void adapl_work_set_completion(struct adapl_work *work, struct adapl_ep *ep,
					     enum adapl_report report, DAT_CONTEXT cookie,
					     uint32_t length)
{
	work->report = report;
	work->status = DAT_DTO_SUCCESS;
	work->length = length;
	work->ep = ep;
	work->cookie = cookie;
}

static inline void adapl_work_put(struct adapl_worker *worker, struct adapl_work *work)
{
	work->wr.next = worker->free_work;
	worker->free_work = &work->wr;
}

static inline void adapl_work_retire(struct adapl_worker *worker, struct adapl_work *work)
{
	(*work->slots)--;
	adapl_work_put(worker, work);
}

static inline void adapl_wq_init(struct adapl_wq *wq)
{
	wq->head = NULL;
	wq->tail = &wq->head;
	wq->count = 0;
}

static inline void adapl_wq_push(struct adapl_wq *wq, struct adapl_work *work)
{
	work->wr.next = NULL;
	*wq->tail = &work->wr;
	wq->tail = &work->wr.next;
	wq->count++;
}

/* Takes out the work that `link` points to. */
static inline struct adapl_work *adapl_wq_cut(struct adapl_wq *wq, struct adapl_wr **link)
{
	struct adapl_wr *wr = *link;

	*link = wr->next;
	if (!wr->next)
		wq->tail = link;
	wq->count--;
	return adapl_work_of(wr);
}

static inline struct adapl_work *adapl_wq_pop(struct adapl_wq *wq)
{
	return adapl_wq_cut(wq, &wq->head);
}

#endif
