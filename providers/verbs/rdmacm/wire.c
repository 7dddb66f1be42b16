/* SPDX-License-Identifier: BSD-2-Clause */
/* The contents of a connection's handshake. They are libdaplofa's, so the two interoperate. */
#include <errno.h>

#include <anydapl/rejection.h>
#include "providers/verbs/rdmacm/rdmacm.h"

uint16_t vrb_rdmacm_port_of(DAT_CONN_QUAL qual)
{
	/* Port 0 would mean any port. */
	return adapl_port_of(qual, 1);
}

int vrb_rdmacm_send_rejection(struct vrb_conn *conn, struct adapl_private_data data)
{
	uint8_t message[UINT8_MAX], *end = adapl_mark_rejection(message);

	if (data.size)
		end = mempcpy(end, data.bytes, data.size);
	return rdma_reject(conn->rdmacm.id, message, end - message) ? errno : 0;
}

struct rdma_conn_param vrb_rdmacm_conn_param(const struct vrb_conn *conn,
					     struct adapl_private_data data)
{
	return (struct rdma_conn_param){
		.private_data = data.bytes,
		.private_data_len = data.size,
		.responder_resources = conn->queues->reads_in,
		.initiator_depth = conn->queues->reads_out,
		.flow_control = 1,
		.retry_count = conn->dev->settings.ack_retry,
		.rnr_retry_count = conn->dev->settings.rnr_retry,
		.srq = conn->qp.srq != NULL,
		.qp_num = conn->qpn,
	};
}
