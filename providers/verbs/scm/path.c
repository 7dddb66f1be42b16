/* SPDX-License-Identifier: BSD-2-Clause */
/* The path to a peer. The handshake has its address and MTU; the rest comes from the settings. */
#include <assert.h>

#include "providers/verbs/scm/scm.h"

enum {
	FIRST_PSN = 1,
	GID_INDEX = 0,
	LEAST_ACK_TIMER = 20,
	FULL_MEMBER = 0x8000,
};

static_assert(sizeof(union adapl_addr) == VRB_SCM_ADDRESS_SIZE, "either family fits a message");

int vrb_scm_choose_partition(struct vrb_device *dev)
{
	static atomic_flag warned = ATOMIC_FLAG_INIT;
	uint16_t pkey = dev->settings.pkey;
	int index;

	dev->pkey_index = 0;
	if (!pkey)
		return 0;
	index = ibv_get_pkey_index(dev->context, dev->port, htons(pkey));
	if (index < 0)
		index = ibv_get_pkey_index(dev->context, dev->port, htons(pkey ^ FULL_MEMBER));
	if (index >= 0)
		dev->pkey_index = index;
	else if (!atomic_flag_test_and_set(&warned))
		vrb_log(dev, WARN, "DAPL_IB_PKEY is ignored: port %u of %s is not in partition %#x",
			dev->port, dev->context->device->name, pkey);
	return 0;
}

static enum ibv_mtu largest_mtu(const struct vrb_device *dev, const struct ibv_port_attr *port)
{
	enum ibv_mtu mtu = port->active_mtu;

	while (dev->settings.mtu != VRB_UNSET && vrb_mtu_bytes(mtu) > (uint32_t)dev->settings.mtu)
		mtu--;
	return mtu;
}

/* A peer that names no MTU assumes this one. */
static enum ibv_mtu agreed_mtu(const struct vrb_conn *conn)
{
	enum ibv_mtu assumed = conn->dev->settings.mtu == VRB_UNSET ? IBV_MTU_2048 : IBV_MTU_4096;

	return vrb_min(conn->scm.mtu, conn->scm.peer.mtu ? conn->scm.peer.mtu : assumed);
}

/* The subnet manager can change a port at any time, so this asks for each connection. */
int vrb_scm_describe(struct vrb_conn *conn, enum vrb_scm_op op, struct vrb_scm_message *message)
{
	struct vrb_device *dev = conn->dev;
	struct ibv_port_attr port;
	union ibv_gid gid;
	int err = ibv_query_port(dev->context, dev->port, &port);

	errno = 0;
	if (!err && ibv_query_gid(dev->context, dev->port, GID_INDEX, &gid))
		err = vrb_errno();
	if (err)
		return vrb_failed(dev, "query the port", err);
	conn->scm.mtu = largest_mtu(dev, &port);
	*message = (struct vrb_scm_message){
		.version = VRB_SCM_VERSION,
		.op = op,
		.reads_in = conn->queues->reads_in,
		.mtu = op == VRB_SCM_REPLY ? agreed_mtu(conn) : conn->scm.mtu,
		.datagram = conn->datagram,
		.lid = port.lid,
		.qpn = conn->datagram ? vrb_conn(conn->queues->datagram)->qpn : conn->qpn,
	};
	memcpy(message->gid, gid.raw, sizeof(message->gid));
	memcpy(message->address, &conn->scm.local, adapl_addr_size(&conn->scm.local));
	return 0;
}

static struct ibv_ah_attr path_to_peer(const struct vrb_conn *conn)
{
	const struct vrb_device *dev = conn->dev;
	struct ibv_ah_attr attr = {
		.dlid = conn->scm.peer.lid,
		.sl = dev->settings.sl,
		.port_num = dev->port,
		.is_global = dev->grh_required || dev->settings.global_routing,
		.grh = { .sgid_index = GID_INDEX,
			 .hop_limit = dev->settings.hop_limit,
			 .traffic_class = dev->settings.traffic_class },
	};

	memcpy(attr.grh.dgid.raw, conn->scm.peer.gid, sizeof(attr.grh.dgid.raw));
	return attr;
}

int vrb_scm_create_ah(struct vrb_conn *conn, struct adapl_ah **ah)
{
	struct ibv_ah_attr attr = path_to_peer(conn);

	return vrb_create_ah(conn, &attr, conn->scm.peer.qpn, ah);
}

int vrb_scm_connect_qp(struct vrb_conn *conn)
{
	const struct vrb_device *dev = conn->dev;
	const struct vrb_settings *settings = &dev->settings;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR,
		.ah_attr = path_to_peer(conn),
		.path_mtu = agreed_mtu(conn),
		.dest_qp_num = conn->scm.peer.qpn,
		.rq_psn = FIRST_PSN,
		.sq_psn = FIRST_PSN,
		.max_dest_rd_atomic = conn->queues->reads_in,
		.max_rd_atomic = vrb_min(conn->queues->reads_out, conn->scm.peer.reads_in),
		.min_rnr_timer = settings->rnr_timer,
		.rnr_retry = settings->rnr_retry,
		.timeout = vrb_max(LEAST_ACK_TIMER, dev->limits.local_ca_ack_delay),
		.retry_cnt = settings->ack_retry,
	};
	int err;

	if (settings->ack_timer != VRB_UNSET)
		attr.timeout = settings->ack_timer;
	err = ibv_modify_qp(conn->qp.ibv, &attr,
			    IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				    IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				    IBV_QP_MIN_RNR_TIMER);
	attr.qp_state = IBV_QPS_RTS;
	if (!err)
		err = ibv_modify_qp(conn->qp.ibv, &attr,
				    IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC |
					    IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT);
	conn->qp.live = !err;
	return err ? vrb_failed(dev, "connect a queue pair", err) : 0;
}
