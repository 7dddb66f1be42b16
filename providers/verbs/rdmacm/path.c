/* SPDX-License-Identifier: BSD-2-Clause */
/* What the connection manager has resolved: the addresses, and the queue pair's path. */
#include "providers/verbs/rdmacm/rdmacm.h"

static void copy_address(union adapl_addr *to, const struct sockaddr *from)
{
	to->sa.sa_family = from->sa_family;
	memcpy(to, from, adapl_addr_size(to));
	adapl_addr_set_port(to, 0);
}

/* A port that came from a qualifier is already set, and keeps all its bits. */
void vrb_rdmacm_store_addresses(struct vrb_conn *conn)
{
	copy_address(&conn->base.local, rdma_get_local_addr(conn->rdmacm.id));
	copy_address(&conn->base.remote, rdma_get_peer_addr(conn->rdmacm.id));
	if (conn->state == VRB_REQUESTED)
		conn->base.remote_port = ntohs(rdma_get_dst_port(conn->rdmacm.id));
	else
		conn->base.local_port = ntohs(rdma_get_src_port(conn->rdmacm.id));
}

static int modify_qp(struct vrb_conn *conn, enum ibv_qp_state state,
		     const struct rdma_conn_param *accepting)
{
	const struct vrb_settings *settings = &conn->dev->settings;
	struct ibv_qp_attr attr = { .qp_state = state };
	int mask, err;

	if (rdma_init_qp_attr(conn->rdmacm.id, &attr, &mask)) {
		err = errno;
		vrb_log(conn->dev, CM, "the handshake has ended: %s", strerror(err));
		return err;
	}
	/* The mask picks, from these too, what belongs to the state and the fabric. */
	attr.min_rnr_timer = settings->rnr_timer;
	attr.rnr_retry = settings->rnr_retry;
	attr.retry_cnt = settings->ack_retry;
	if (settings->ack_timer != VRB_UNSET)
		attr.timeout = settings->ack_timer;
	if (accepting) {
		attr.max_dest_rd_atomic = accepting->responder_resources;
		attr.max_rd_atomic = accepting->initiator_depth;
	}
	err = ibv_modify_qp(conn->qp.ibv, &attr, mask);
	return err ? vrb_failed(conn->dev, "connect a queue pair", err) : 0;
}

/* Moves the queue pair to RTS. On the passive side, `accepting` is the reply yet to be sent. */
int vrb_rdmacm_connect_qp(struct vrb_conn *conn, const struct rdma_conn_param *accepting)
{
	int err = modify_qp(conn, IBV_QPS_INIT, accepting);

	if (!err)
		err = modify_qp(conn, IBV_QPS_RTR, accepting);
	if (!err)
		err = modify_qp(conn, IBV_QPS_RTS, accepting);
	conn->qp.live = !err;
	return err;
}
