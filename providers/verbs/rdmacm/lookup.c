/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Datagram endpoints find each other by the connection manager's service ID resolution (SIDR),
 * which gives only the initiator its peer's address. So the lookup's private data starts with the
 * return path, as an InfiniBand connection request does.
 */
#include <assert.h>
#include <errno.h>

#include "providers/verbs/rdmacm/rdmacm.h"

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
	return send(conn->rdmacm.id, &param) ? errno : 0;
}

/* Leaves the consumer's part in `data`, if the message is in this protocol. */
bool vrb_rdmacm_parse_lookup(struct adapl_private_data *data)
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

int vrb_rdmacm_send_lookup(struct vrb_conn *conn)
{
	const struct ibv_sa_path_rec *path = conn->rdmacm.id->route.path_rec;
	struct lookup header = {
		.lid = path->slid,
		.sl = path->sl,
		.rate = path->rate,
		.hop_limit = path->hop_limit,
		.traffic_class = path->traffic_class,
	};

	memcpy(header.gid, path->sgid.raw, sizeof(header.gid));
	return send_message(conn, header, vrb_saved_data(conn), rdma_connect);
}

void vrb_rdmacm_lookup_answered(struct vrb_conn *conn, const struct rdma_ud_param *answer)
{
	struct adapl_private_data data = { answer->private_data, answer->private_data_len };
	struct ibv_ah_attr attr = answer->ah_attr;
	struct adapl_ah *ah = NULL;

	if (!vrb_rdmacm_parse_lookup(&data) || vrb_create_ah(conn, &attr, answer->qp_num, &ah))
		vrb_end_attempt(conn, ADAPL_END_REFUSED);
	else
		vrb_resolved(conn, ah, data);
}

/* RoCE lists an address once for each version. Like the kernel, prefer the routable one. */
static int find_gid(const struct vrb_conn *conn, uint8_t *index)
{
	const union ibv_gid *gid = &conn->rdmacm.id->route.addr.addr.ibaddr.sgid;
	struct ibv_gid_entry entry;
	int err = EADDRNOTAVAIL;

	for (unsigned int i = 0; i <= UINT8_MAX; i++) {
		if (ibv_query_gid_ex(conn->dev->context, conn->rdmacm.id->port_num, i, &entry, 0) ||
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
	return vrb_create_ah(conn, &attr, ntohl(header.qpn), ah);
}

int vrb_rdmacm_answer_lookup(struct vrb_conn *conn, struct adapl_private_data data)
{
	struct adapl_private_data request = vrb_saved_data(conn);
	struct adapl_ah *ah = NULL;
	int err = create_return_ah(conn, &ah);

	if (err)
		return err;
	err = send_message(conn, (struct lookup){ .lid = 0 }, data, rdma_accept);
	if (err) {
		vrb_free_ah(ah);
		return err;
	}
	vrb_rdmacm_parse_lookup(&request);
	vrb_resolved(conn, ah, request);
	return 0;
}
