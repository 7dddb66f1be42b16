/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Unreliable datagrams. Peers find each other by the connection manager's service lookup, which
 * tells only the initiator where the other is. So the lookup's private data starts with the way
 * back, as an InfiniBand connection request does.
 */
#include <assert.h>
#include <errno.h>
#include <stdlib.h>

#include "providers/verbs/verbs.h"

enum {
	LOOKUP_MAGIC = 0x44415455, /* "DATU" */
	LOOKUP_VERSION = 1,
};

/* Starts a lookup and its answer, in network byte order. The consumer's data follows. */
struct lookup {
	uint32_t magic;
	uint8_t version;
	uint8_t data_size;
	/* The initiator's end of the path; zero in an answer. */
	uint16_t lid;
	uint32_t qpn;
	uint8_t sl, rate, hop_limit, traffic_class;
	uint8_t gid[16];
};

static_assert(sizeof(struct lookup) == 32, "the header has no padding");

static int start(struct vrb_conn *conn)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTR };
	int err = ibv_modify_qp(conn->qp.ibv, &attr, IBV_QP_STATE);

	attr.qp_state = IBV_QPS_RTS;
	if (!err)
		err = ibv_modify_qp(conn->qp.ibv, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN);
	conn->qp.live = !err;
	return err ? vrb_failed(conn->dev, "start a datagram queue pair", err) : 0;
}

int vrb_open_datagram(struct adapl_qp *queues, struct adapl_conn **out)
{
	struct vrb_conn *conn = vrb_new_conn(vrb_device(queues->pd->dev), VRB_ESTABLISHED);
	int err;

	if (!conn)
		return ENOMEM;
	conn->queues = queues;
	conn->datagram = true;
	conn->base.local = conn->dev->base.addr;
	err = vrb_qp_create(conn, IBV_QPT_UD);
	if (!err)
		err = start(conn);
	if (err) {
		vrb_disconnect(&conn->base);
		vrb_free_conn(&conn->base);
		return err;
	}
	*out = &conn->base;
	return 0;
}

/* With no connection to end, the core would never flush these. */
static void abandon_work(struct vrb_conn *conn)
{
	struct adapl_qp *queues = conn->queues;

	conn->qp.sq_stopped = conn->qp.rq_stopped = true;
	conn->qp.unposted = NULL;
	while (queues->sq.head)
		adapl_complete(queues, queues->sq.head, DAT_DTO_ERR_FLUSHED);
	while (queues->rq.head)
		adapl_received(queues, DAT_DTO_ERR_FLUSHED, 0, 0, 0);
}

/* An error stops the queue pair but not the endpoint. A reset keeps the number that peers know. */
void vrb_restart_datagram(struct vrb_conn *conn)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RESET };
	struct adapl_qp *queues = conn->queues;
	struct vrb_qp *qp = &conn->qp;

	vrb_qp_stop(conn);
	if (conn->dev->gone) {
		abandon_work(conn);
		return;
	}
	if (ibv_modify_qp(qp->ibv, &attr, IBV_QP_STATE))
		goto fail;
	vrb_reap(conn);
	if (qp->srq)
		vrb_read_async(conn->dev);
	if (qp->unposted && qp->unposted == queues->sq.head)
		adapl_complete(queues, qp->unposted, DAT_DTO_ERR_LOCAL_EP);
	while (qp->srq && queues->rq.head)
		adapl_received(queues, DAT_DTO_ERR_FLUSHED, 0, 0, 0);
	qp->unposted = NULL;
	qp->sq_stopped = qp->rq_stopped = qp->srq_released = false;
	if (vrb_qp_init(conn) || start(conn))
		goto fail;
	for (struct adapl_wr *wr = queues->sq.head; wr; wr = wr->next)
		vrb_post(&conn->base, wr);
	if (!qp->unposted)
		return;
fail:
	vrb_fault(conn->dev, ADAPL_FAULT_INTERNAL);
}

static int create_ah(struct vrb_conn *conn, struct ibv_ah_attr *attr, uint32_t qpn,
		     struct adapl_ah **out)
{
	struct vrb_ah *ah = malloc(sizeof(*ah));

	if (!ah)
		return ENOMEM;
	errno = 0;
	ah->ibv = ibv_create_ah(vrb_pd(conn->queues->pd)->ibv, attr);
	if (!ah->ibv) {
		int err = vrb_errno();

		free(ah);
		return vrb_failed(conn->dev, "create an address handle", err);
	}
	ah->base.qpn = qpn;
	ah->pd = vrb_hold_pd(conn->queues->pd);
	*out = &ah->base;
	return 0;
}

void vrb_free_ah(struct adapl_ah *base)
{
	struct vrb_ah *ah = vrb_ah(base);

	vrb_released(vrb_device(ah->pd->base.dev), "destroy an address handle",
		     ibv_destroy_ah(ah->ibv));
	vrb_free_pd(&ah->pd->base);
	free(ah);
}

static int send_message(struct vrb_conn *conn, struct lookup header, struct adapl_private_data data,
			int (*send)(struct rdma_cm_id *, struct rdma_conn_param *))
{
	uint8_t message[UINT8_MAX];
	struct rdma_conn_param param = {
		.private_data = message,
		.private_data_len = sizeof(header) + data.size,
		.qp_num = vrb_conn(conn->queues->datagram)->qpn,
	};

	header.magic = htonl(LOOKUP_MAGIC);
	header.version = LOOKUP_VERSION;
	header.data_size = data.size;
	header.qpn = htonl(param.qp_num);
	memcpy(message, &header, sizeof(header));
	if (data.size)
		memcpy(message + sizeof(header), data.bytes, data.size);
	return send(conn->id, &param) ? errno : 0;
}

/* Leaves the consumer's part in `data`, if the message is in this protocol. */
bool vrb_parse_lookup(struct adapl_private_data *data)
{
	struct lookup header;

	if (data->size < sizeof(header))
		return false;
	memcpy(&header, data->bytes, sizeof(header));
	if (ntohl(header.magic) != LOOKUP_MAGIC || header.version != LOOKUP_VERSION ||
	    header.data_size > data->size - sizeof(header))
		return false;
	data->bytes = (const uint8_t *)data->bytes + sizeof(header);
	data->size = header.data_size;
	return true;
}

int vrb_send_lookup(struct vrb_conn *conn)
{
	const struct ibv_sa_path_rec *path = conn->id->route.path_rec;
	struct lookup header = {
		.lid = path->slid,
		.sl = path->sl,
		.rate = path->rate,
		.hop_limit = path->hop_limit,
		.traffic_class = path->traffic_class,
	};

	memcpy(header.gid, path->sgid.raw, sizeof(header.gid));
	return send_message(conn, header,
			    (struct adapl_private_data){ conn->data, conn->data_size },
			    rdma_connect);
}

void vrb_lookup_answered(struct vrb_conn *conn, const struct rdma_ud_param *answer)
{
	struct adapl_private_data data = { answer->private_data, answer->private_data_len };
	struct ibv_ah_attr attr = answer->ah_attr;
	struct adapl_ah *ah = NULL;

	if (!vrb_parse_lookup(&data) || create_ah(conn, &attr, answer->qp_num, &ah))
		vrb_end(conn, ADAPL_END_REFUSED);
	else
		adapl_conn_resolved(&conn->base, ah, data);
}

/* RoCE lists an address once for each version. Like the kernel, prefer the routable one. */
static int find_gid(const struct vrb_conn *conn, uint8_t *index)
{
	const union ibv_gid *gid = &conn->id->route.addr.addr.ibaddr.sgid;
	struct ibv_gid_entry entry;
	int err = EADDRNOTAVAIL;

	for (unsigned int i = 0; i <= UINT8_MAX; i++) {
		if (ibv_query_gid_ex(conn->dev->context, conn->id->port_num, i, &entry, 0) ||
		    memcmp(entry.gid.raw, gid->raw, sizeof(gid->raw)) != 0)
			continue;
		*index = i;
		if (entry.gid_type != IBV_GID_TYPE_ROCE_V1)
			return 0;
		err = 0;
	}
	return err;
}

static int create_return_ah(struct vrb_conn *conn, struct adapl_ah **ah)
{
	struct ibv_ah_attr attr = { .port_num = conn->dev->port };
	struct lookup header;

	memcpy(&header, conn->data, sizeof(header));
	attr.dlid = ntohs(header.lid);
	attr.sl = header.sl;
	attr.static_rate = header.rate;
	attr.is_global = conn->dev->grh_required || header.hop_limit > 1;
	attr.grh.hop_limit = header.hop_limit;
	attr.grh.traffic_class = header.traffic_class;
	memcpy(attr.grh.dgid.raw, header.gid, sizeof(header.gid));
	if (attr.is_global && find_gid(conn, &attr.grh.sgid_index))
		return vrb_failed(conn->dev, "find the GID of a datagram request", EADDRNOTAVAIL);
	return create_ah(conn, &attr, ntohl(header.qpn), ah);
}

int vrb_answer_lookup(struct vrb_conn *conn, struct adapl_private_data data)
{
	struct adapl_private_data request = { conn->data, conn->data_size };
	struct adapl_ah *ah = NULL;
	int err = create_return_ah(conn, &ah);

	if (err)
		return err;
	err = send_message(conn, (struct lookup){ .lid = 0 }, data, rdma_accept);
	if (err) {
		vrb_free_ah(ah);
		return err;
	}
	vrb_parse_lookup(&request);
	adapl_conn_resolved(&conn->base, ah, request);
	return 0;
}
