/* SPDX-License-Identifier: BSD-2-Clause */
/* Connections through librdmacm, which carries only the handshake. libdaplofa does the same. */
#ifndef VRB_RDMACM_H
#define VRB_RDMACM_H

#include "providers/verbs/verbs.h"

/* cm.c */
void vrb_rdmacm_stop_lingering(struct vrb_conn *conn);

/* event.c */
bool vrb_rdmacm_next_event(struct vrb_device *dev);
void vrb_rdmacm_ready(struct adapl_watch *watch, uint32_t events);

/* wire.c */
uint16_t vrb_rdmacm_port_of(DAT_CONN_QUAL qual);
int vrb_rdmacm_send_rejection(struct vrb_conn *conn, struct adapl_private_data data);
struct rdma_conn_param vrb_rdmacm_conn_param(const struct vrb_conn *conn,
					     struct adapl_private_data data);

/* path.c */
void vrb_rdmacm_store_addresses(struct vrb_conn *conn);
int vrb_rdmacm_connect_qp(struct vrb_conn *conn, const struct rdma_conn_param *accepting);

/* connect.c */
int vrb_rdmacm_connect(struct vrb_conn *conn);
void vrb_rdmacm_connect_event(struct vrb_conn *conn, const struct rdma_cm_event *event);

/* listen.c */
int vrb_rdmacm_listen(struct vrb_device *dev, const union adapl_addr *addr, DAT_CONN_QUAL qual,
		      struct vrb_listener **out);
void vrb_rdmacm_unlisten(struct vrb_listener *vrb);
/* Destroys `id` if it is a listener's, and says whether it was. */
bool vrb_rdmacm_drop_listening_id(struct vrb_device *dev, struct rdma_cm_id *id, void *context);
void vrb_rdmacm_request_event(struct vrb_device *dev, const struct rdma_cm_event *event);
int vrb_rdmacm_accept(struct vrb_conn *conn, struct adapl_private_data data);
void vrb_rdmacm_reject(struct vrb_conn *conn, struct adapl_private_data data);

/* lookup.c */
int vrb_rdmacm_send_lookup(struct vrb_conn *conn);
void vrb_rdmacm_lookup_answered(struct vrb_conn *conn, const struct rdma_ud_param *answer);
bool vrb_rdmacm_parse_lookup(struct adapl_private_data *data);
int vrb_rdmacm_answer_lookup(struct vrb_conn *conn, struct adapl_private_data data);

#endif
