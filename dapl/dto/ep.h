/* SPDX-License-Identifier: BSD-2-Clause */
/* Endpoints and shared receive queues. */
#ifndef ADAPL_EP_H
#define ADAPL_EP_H

#include "dapl/event/evd.h"
#include "dapl/memory/memory.h"

/* One side of setting up a connection, and then of keeping it. */
struct adapl_cm {
	struct adapl_ep *ep;
	struct adapl_conn *conn; /* kept after its end, for the memory that it has mapped */
	enum {
		ADAPL_CM_IDLE,
		ADAPL_CM_RETRYING,
		ADAPL_CM_EXPIRING, /* no time is left for another attempt */
		ADAPL_CM_PENDING,
		ADAPL_CM_UP,
	} phase;
	bool passive;
	enum adapl_end_reason timer_reason; /* how it ends if the timer does it */
	struct adapl_timer timer;
	uint64_t deadline, backoff;
	struct adapl_wq events; /* set aside, so that it cannot fail to report */
	union adapl_addr local, remote;
	DAT_PORT_QUAL local_port, remote_port;
	/* Ours while it may have to be sent again, and then the peer's. */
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
	struct adapl_list peers;   /* of a datagram endpoint */
	struct adapl_list indexed; /* its completions that a purge has come across */
	struct adapl_cm cm;
};

static inline struct adapl_ep *adapl_ep_of(struct adapl_qp *qp)
{
	return adapl_container_of(qp, struct adapl_ep, qp);
}

/* What an endpoint is made of, as dat_ep_create() and dat_ep_modify() give it. */
struct adapl_ep_setup {
	DAT_PZ_HANDLE pz;
	DAT_EVD_HANDLE recv_evd, request_evd, conn_evd;
	const DAT_EP_ATTR *attr; /* NULL for the defaults */
	unsigned int attr_arg;	 /* its position, for an error */
};

/* ep.c */
DAT_RETURN adapl_ep_new(struct adapl_ia *ia, const struct adapl_ep_setup *setup,
			struct adapl_shared_rq *shared, struct adapl_ep **out);
void adapl_ep_destroy(struct adapl_object *obj);
/* DAT_INVALID_STATE, naming its state. */
DAT_RETURN adapl_ep_refuse(const struct adapl_ep *ep);

/* ep_setup.c */
DAT_RETURN adapl_ep_configure(struct adapl_ia *ia, struct adapl_ep *ep,
			      const struct adapl_ep_setup *setup);
/* Lets go of its PZ, its EVDs and its datagram port. */
void adapl_ep_unconfigure(struct adapl_ia *ia, struct adapl_ep *ep);

/* complete.c */
void adapl_ep_flush(struct adapl_ep *ep);

/* purge.c */
/* Drops its completions from its EVDs. */
void adapl_ep_purge(struct adapl_ep *ep);

/* srq.c */
void adapl_srq_destroy(struct adapl_object *obj);

/* watermark.c */
void adapl_watermarks_set(struct adapl_ep *ep, DAT_COUNT soft, DAT_COUNT hard);
void adapl_watermarks_check(struct adapl_ep *ep);

#endif
