/* SPDX-License-Identifier: BSD-2-Clause */
/* Connection management. */
#ifndef ADAPL_CM_H
#define ADAPL_CM_H

#include "dapl/dto/ep.h"
#include "dapl/net/net.h"

/* A public, reserved or common service point. */
struct adapl_sp {
	struct adapl_object obj;
	struct adapl_listener *listener;
	DAT_CONN_QUAL qual;
	struct adapl_key key;
	struct adapl_evd *evd;
	DAT_PSP_FLAGS flags;
	struct adapl_ep *ep; /* an RSP's */
	bool spent;	     /* an RSP has had its one request */
	DAT_COMM comm;
	union adapl_addr addr;
};

struct adapl_cr {
	struct adapl_object obj;
	struct adapl_conn *conn;
	struct adapl_ep *ep;		/* reserved, or made by the provider */
	union adapl_addr local, remote; /* programs read them after answering */
	bool datagram;
	uint32_t data_size;
	_Alignas(8) char data[ADAPL_MAX_PRIVATE_DATA];
};

/*
 * A remote datagram endpoint, resolved by one connect or accept. The consumer holds it both as an
 * address handle and as a CM token, and frees the two separately.
 */
struct adapl_peer {
	struct adapl_object obj;
	struct adapl_list node;
	struct adapl_ah *ah;
	bool ah_freed, cm_freed;
	unsigned int sends;
	struct adapl_cm cm;
};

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

/* ep_setup.c */
DAT_RETURN adapl_ep_configure(struct adapl_ia *ia, struct adapl_ep *ep,
			      const struct adapl_ep_setup *setup);
/* Releases the endpoint's PZ, EVDs and datagram port. Needs the worker's lock. */
void adapl_ep_unconfigure(struct adapl_ia *ia, struct adapl_ep *ep);

/* cm.c */
DAT_RETURN adapl_private_data_check(const struct adapl_ia *ia, DAT_COUNT size, const void *bytes,
				    unsigned int size_arg, struct adapl_private_data *data);
void adapl_cm_trace(const struct adapl_cm *cm, const char *what);
void adapl_cm_init(struct adapl_cm *cm, struct adapl_ep *ep);
DAT_RETURN adapl_cm_reserve(struct adapl_cm *cm);
/* These two follow adapl_cm_reserve(), with no worker's lock. Unless they fail, an event will tell
 * the outcome. */
DAT_RETURN adapl_cm_connect(struct adapl_cm *cm, const union adapl_addr *addr, DAT_CONN_QUAL qual,
			    DAT_TIMEOUT timeout, struct adapl_private_data data);
void adapl_cm_accept(struct adapl_cm *cm, struct adapl_conn *conn, struct adapl_private_data data);
void adapl_cm_end(struct adapl_cm *cm, DAT_EVENT_NUMBER number, struct adapl_private_data data);

/* Ends the connection or attempt without an event. */
void adapl_cm_stop(struct adapl_cm *cm);
/* Frees the connection and the reserved events of an idle `cm`. Needs only the adapter's lock. */
void adapl_cm_clear(struct adapl_cm *cm);
/* The handler of an endpoint's `end_timer`. */
void adapl_cm_end_now(struct adapl_timer *timer);
/* Takes a reserved event, and fills it in as a connection event. */
struct adapl_work *adapl_cm_event(struct adapl_cm *cm, DAT_EVENT_NUMBER number);

/* connect.c */
DAT_RETURN adapl_ep_check_ready(const struct adapl_ep *ep);
/* Returns the `cm` that a connect or an accept on `ep` will use, with its events reserved. */
DAT_RETURN adapl_ep_attempt(struct adapl_ep *ep, struct adapl_cm **cm);
void adapl_ep_set_state(struct adapl_ep *ep, DAT_EP_STATE state);
void adapl_ep_lock_and_set_state(struct adapl_ep *ep, DAT_EP_STATE state);
void adapl_ep_established(struct adapl_ep *ep);
void adapl_ep_ended(struct adapl_ep *ep, DAT_EVENT_NUMBER number, bool was_up);

/* failure.c */
/* Around a transport's `connect`, whose first error or warning is kept as the cause. */
void adapl_failure_begin(const struct adapl_cm *cm);
void adapl_failure_end(struct adapl_ia *ia, int err);

/* `cause` serves if the transport gave none. */
void adapl_failure_log(const struct adapl_cm *cm, enum adapl_log_type type, const char *cause);

/* sp.c */
void adapl_sp_destroy(struct adapl_object *obj);
struct adapl_sp *adapl_sp_find(struct adapl_ia *ia, DAT_CONN_QUAL qual);
DAT_RETURN adapl_comm_check(const DAT_COMM *comm, const union adapl_addr *addr);

/* cr.c */
void adapl_cr_destroy(struct adapl_object *obj);

/* datagram.c */
struct adapl_peer *adapl_peer_new(struct adapl_ep *ep);
void adapl_peer_destroy(struct adapl_object *obj);
/* `ah` is NULL after a failure, and `number` is what a connection would have reported. */
void adapl_peer_report(struct adapl_cm *cm, struct adapl_ah *ah, DAT_EVENT_NUMBER number);

DAT_RETURN adapl_post_datagram(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *iov,
			       const DAT_IB_ADDR_HANDLE *address, DAT_DTO_COOKIE cookie,
			       DAT_COMPLETION_FLAGS flags);
DAT_RETURN adapl_peer_free_cm(DAT_EP_HANDLE handle, DAT_CONTEXT token);
DAT_RETURN adapl_peer_free_ah(DAT_EP_HANDLE handle, const DAT_IB_ADDR_HANDLE *address);

static inline struct adapl_peer *adapl_peer_of(struct adapl_cm *cm)
{
	return adapl_container_of(cm, struct adapl_peer, cm);
}

#endif
