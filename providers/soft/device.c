/* SPDX-License-Identifier: BSD-2-Clause */
/* Devices, zones and connections, as far as they are the same on every link. */
#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>

#include "providers/soft/soft.h"

int soft_device_init(struct soft_device *dev, struct adapl_ia *ia, struct soft_key *keys)
{
	if (getrandom(&dev->secret, sizeof(dev->secret), 0) < 0)
		return errno;
	dev->dev.ia = ia;
	dev->keys = keys;
	dev->next_index = 1;
	adapl_list_init(&dev->spare_slots);
	dev->dev.caps = (struct adapl_caps){
		.max_pds = 1 << 16,
		.max_mrs = SOFT_MAX_MRS,
		.max_mws = SOFT_MAX_MWS,
		.max_srqs = 1 << 16,
		.max_depth = ADAPL_MAX_DEPTH,
		.max_srq_depth = ADAPL_MAX_DEPTH,
		.max_sge = ADAPL_MAX_SGE,
		.max_read_sge = ADAPL_MAX_SGE,
		.max_reads_in = 128,
		.max_reads_out = 128,
		.max_message = UINT32_C(1) << 31,
		.mtu = SOFT_MTU,
		.immed_size = sizeof(uint64_t),
		.atomics = true,
		.datagrams = true,
		.solicited = true,
		.send_waits = true,
		.delivery_complete = true,
		.passive_sends_first = true,
		.tail_last = true,
		.private_data_exact = true,
	};
	return 0;
}

void soft_device_destroy(struct soft_device *dev)
{
	soft_keys_destroy(dev);
}

static uint32_t new_id(struct soft_device *dev)
{
	return ++dev->next_id ? dev->next_id : ++dev->next_id;
}

int soft_alloc_pd(struct adapl_device *dev, struct adapl_pd **out)
{
	struct soft_pd *pd = malloc(sizeof(*pd));

	if (!pd)
		return ENOMEM;
	pd->id = new_id(soft_device_of(dev));
	*out = &pd->pd;
	return 0;
}

void soft_free_pd(struct adapl_pd *pd)
{
	adapl_free(adapl_container_of(pd, struct soft_pd, pd));
}

void soft_conn_init(struct soft_conn *conn, struct soft_device *dev, const struct soft_link *link)
{
	conn->dev = dev;
	conn->link = link;
	conn->self.conn = new_id(dev);
	adapl_list_init(&conn->starved_node);
}

void soft_conn_attach(struct soft_conn *conn, struct adapl_qp *qp)
{
	conn->qp = qp;
	conn->self.pd = soft_pd_id(qp->pd);
	conn->recv_pd = qp->srq ? soft_pd_id(qp->srq->pd) : conn->self.pd;
}

void soft_conn_detach(struct soft_conn *conn)
{
	conn->next = NULL;
	conn->halted = true;
	adapl_list_del(&conn->starved_node);
}

void soft_break(struct soft_conn *conn, DAT_DTO_COMPLETION_STATUS remote_status, const char *cause)
{
	if (conn->broken)
		return;
	conn->broken = true;
	conn->remote_status = remote_status;
	if (!adapl_conn_explain(&conn->conn, "%s", cause))
		adapl_log(conn->dev->dev.ia, ADAPL_LOG_WARN, "the connection with %s is broken: %s",
			  adapl_addr_text(&conn->conn.remote).text, cause);
	adapl_conn_ended(&conn->conn, ADAPL_END_BROKEN, (struct adapl_private_data){ 0 });
}

void soft_post(struct adapl_conn *conn, struct adapl_wr *wr)
{
	soft_conn_of(conn)->link->post(soft_conn_of(conn), wr);
}

void soft_post_recv(struct adapl_conn *conn, struct adapl_wr *wr)
{
	(void)wr;
	soft_conn_of(conn)->link->post_recv(soft_conn_of(conn));
}
