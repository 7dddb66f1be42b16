/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Connections as libdaploscm makes them. The ends exchange queue pair addresses over TCP: a
 * request, a reply and "ready". The socket stays open, and whatever comes on it next is a
 * disconnect.
 */
#ifndef VRB_SCM_H
#define VRB_SCM_H

#include "providers/verbs/verbs.h"

/* cm.c */
uint16_t vrb_scm_port_of(DAT_CONN_QUAL qual);

/* socket.c */
/* As adapl_socket_bound(), for TCP without Nagle's algorithm. */
int vrb_scm_bound_socket(const union adapl_addr *addr, uint16_t port);
/* It owns `fd` even if it fails. */
int vrb_scm_attach(struct vrb_conn *conn, int fd, uint32_t events,
		   void (*ready)(struct adapl_watch *, uint32_t));
void vrb_scm_detach(struct vrb_conn *conn);
void vrb_scm_store_local(struct vrb_conn *conn);
int vrb_scm_send(struct vrb_conn *conn, struct vrb_scm_message *message,
		 struct adapl_private_data data);
int vrb_scm_send_prefix(struct vrb_conn *conn, uint16_t version, enum vrb_scm_op op);
/* Reads until the input holds `size` bytes, or EAGAIN. An end of stream is ECONNRESET. */
int vrb_scm_fill(struct vrb_conn *conn, size_t size);
/* Sets `conn->scm.peer`. As vrb_scm_decode(), or an error of the socket. */
int vrb_scm_receive(struct vrb_conn *conn, const char **fault);
/* The handshake is over: tells the core, with an address handle if it was for datagrams. */
void vrb_scm_finish(struct vrb_conn *conn);

/* path.c */
int vrb_scm_choose_partition(struct vrb_device *dev);
int vrb_scm_describe(struct vrb_conn *conn, enum vrb_scm_op op, struct vrb_scm_message *message);
int vrb_scm_connect_qp(struct vrb_conn *conn);
int vrb_scm_create_ah(struct vrb_conn *conn, struct adapl_ah **ah);

/* connect.c */
int vrb_scm_connect(struct vrb_conn *conn);

/* listen.c */
int vrb_scm_listen(struct vrb_device *dev, const union adapl_addr *addr, DAT_CONN_QUAL qual,
		   struct vrb_listener **out);
void vrb_scm_unlisten(struct vrb_listener *vrb);
int vrb_scm_accept(struct vrb_conn *conn, struct adapl_private_data data);
void vrb_scm_reject(struct vrb_conn *conn, struct adapl_private_data data);
void vrb_scm_refuse(struct vrb_conn *conn);

static inline struct vrb_conn *vrb_scm_conn(struct adapl_watch *watch)
{
	return adapl_container_of(watch, struct vrb_conn, scm.watch);
}

#endif
