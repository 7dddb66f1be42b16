/* SPDX-License-Identifier: BSD-2-Clause */
/* Endpoints and shared receive queues. */
#ifndef ADAPL_EP_H
#define ADAPL_EP_H

#include "dapl/event/evd.h"
#include "dapl/memory/memory.h"

/*
 * The connection manager's state for one side of a connection. `phase` changes under the worker's
 * lock, and under the adapter's too unless it is ADAPL_CM_UP.
 */
struct adapl_cm {
	struct adapl_ep *ep;
	struct adapl_conn *conn; /* kept after its end, for the memory that it has mapped */
	enum adapl_cm_phase {
		ADAPL_CM_IDLE,
		ADAPL_CM_RETRYING,
		ADAPL_CM_EXPIRING, /* no time is left for another attempt */
		ADAPL_CM_PENDING,
		ADAPL_CM_UP,
	} phase;
	bool passive;
	enum adapl_end_reason timer_reason; /* the reason reported if `timer` expires */
	struct adapl_timer timer;	    /* on the adapter's loop */
	uint64_t deadline, backoff;
	struct adapl_wq events; /* reserved, so that reporting cannot fail */
	union adapl_addr local, remote;
	DAT_PORT_QUAL local_port, remote_port;
	/* Our private data while a retry may need it, and then the peer's. */
	uint32_t data_size;
	_Alignas(8) char data[ADAPL_MAX_PRIVATE_DATA];
};

struct adapl_shared_rq {
	struct adapl_object obj;
	struct adapl_pz *pz;
	struct adapl_srq *srq;
	struct adapl_wq available;
	uint32_t outstanding; /* posted, and not yet dequeued as a completion */
	DAT_SRQ_ATTR attr;
	bool armed; /* the low watermark has yet to fire */
	bool failed;
	unsigned int users;
};

struct adapl_ep {
	struct adapl_object obj;
	struct adapl_conn *sender; /* while it takes requests other than datagrams */
	struct adapl_conn *conn;   /* while a transport has its queues */
	struct adapl_pz *pz;
	struct adapl_evd *recv_evd, *request_evd;
	uint32_t requests, recvs, halves;      /* slots in use; see struct adapl_work */
	uint32_t request_flags, recv_flags;    /* what a post may give */
	DAT_DTO_COMPLETION_STATUS half_status; /* of an emulated immediate's write, for its send */
	uint32_t watermark;		       /* the lower of the two below */
	DAT_EP_STATE state;
	struct adapl_qp qp;
	DAT_EP_ATTR attr;
	DAT_UINT64 counters[DCNT_EP_ALL_COUNTERS];

	struct adapl_evd *conn_evd;
	struct adapl_shared_rq *shared;
	uint32_t soft_watermark, hard_watermark;
	DAT_COMM comm;
	struct adapl_list peers;      /* of a datagram endpoint */
	struct adapl_list indexed;    /* its completions that purge.c has indexed */
	struct adapl_timer end_timer; /* on its poll set's loop; see adapl_ep_end_soon() */
	enum adapl_end_reason end_reason;
	struct adapl_cm cm;
};

static inline struct adapl_ep *adapl_ep_of(struct adapl_qp *qp)
{
	return adapl_container_of(qp, struct adapl_ep, qp);
}

/* complete.c */
void adapl_ep_flush(struct adapl_ep *ep);
/* Ends the connection from a timer, for callers inside a transport's report. */
void adapl_ep_end_soon(struct adapl_ep *ep, enum adapl_end_reason why);

/* refuse.c */
/* Returns DAT_INVALID_STATE, with the endpoint's state as the subtype. */
DAT_RETURN adapl_ep_refuse(const struct adapl_ep *ep);

/* summary.c */
/* Called when an endpoint's connection is established, and after its `disconnect`. */
void adapl_summary_begin(const struct adapl_ep *ep);
void adapl_summary_end(const struct adapl_ep *ep);
/* Called before an endpoint's counter is reset. */
void adapl_summary_keep(const struct adapl_ep *ep, DAT_EP_COUNTERS counter);
/* Called before an endpoint is freed, once it has no connection. */
void adapl_summary_keep_all(const struct adapl_ep *ep);
/* Adds the live endpoints of an adapter that is still open. Needs all its locks. */
void adapl_summary_add_open(struct adapl_ia *ia);
/* Only the first call for an adapter prints. */
void adapl_summary_print(struct adapl_ia *ia);

/* purge.c */
/* Drops the endpoint's completions from its EVDs. */
void adapl_ep_purge(struct adapl_ep *ep);

/* srq.c */
void adapl_srq_destroy(struct adapl_object *obj);

/* watermark.c */
void adapl_watermarks_set(struct adapl_ep *ep, DAT_COUNT soft, DAT_COUNT hard);
void adapl_watermarks_check(struct adapl_ep *ep);

#endif
