/* SPDX-License-Identifier: BSD-2-Clause */
/* What a connection's handshake holds. All of it is as libdaplofa has it, so the two can talk. */
#include <errno.h>

#include "providers/verbs/verbs.h"

enum {
	DAT_VERSION_SIZE = 2,
};

/* The versions of DAT and of the provider. They tell a consumer's rejection from any other. */
static const uint8_t rejection_header[] = { 2, 0, 2, 0 };

uint16_t vrb_port_of(DAT_CONN_QUAL qual)
{
	/* Port 0 would mean any port. */
	return adapl_port_of(qual, 1);
}

int vrb_send_rejection(struct vrb_conn *conn, struct adapl_private_data data)
{
	uint8_t message[UINT8_MAX];

	memcpy(message, rejection_header, sizeof(rejection_header));
	if (data.size)
		memcpy(message + sizeof(rejection_header), data.bytes, data.size);
	return rdma_reject(conn->id, message, sizeof(rejection_header) + data.size) ? errno : 0;
}

/* Leaves the consumer's part in `data`, if the rejection is a consumer's. */
bool vrb_parse_rejection(struct adapl_private_data *data)
{
	if (data->size < sizeof(rejection_header) ||
	    memcmp(data->bytes, rejection_header, DAT_VERSION_SIZE) != 0)
		return false;
	data->bytes = (const uint8_t *)data->bytes + sizeof(rejection_header);
	data->size -= sizeof(rejection_header);
	return true;
}

struct rdma_conn_param vrb_conn_param(const struct vrb_conn *conn, struct adapl_private_data data)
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
