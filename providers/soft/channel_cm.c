/* SPDX-License-Identifier: BSD-2-Clause */
/* A channel's handshake: one packet each way. A link may have a handshake of its own instead. */
#include <anydapl/soft/datagram.h>

#include "providers/soft/packet.h"

enum {
	/* Active ends get a port number to report, from the range that kernels use for that. */
	FIRST_PORT = 32768,
	PORTS = 16384,
};

static struct soft_wire_addr encode_addr(const union adapl_addr *addr)
{
	struct soft_wire_addr wire = { .is_ipv6 = addr->sa.sa_family == AF_INET6 };

	if (wire.is_ipv6)
		memcpy(wire.bytes, &addr->in6.sin6_addr, sizeof(addr->in6.sin6_addr));
	else
		memcpy(wire.bytes, &addr->in.sin_addr, sizeof(addr->in.sin_addr));
	return wire;
}

static union adapl_addr decode_addr(struct soft_wire_addr wire)
{
	union adapl_addr addr = { .in6.sin6_family = wire.is_ipv6 ? AF_INET6 : AF_INET };

	if (wire.is_ipv6)
		memcpy(&addr.in6.sin6_addr, wire.bytes, sizeof(addr.in6.sin6_addr));
	else
		memcpy(&addr.in.sin_addr, wire.bytes, sizeof(addr.in.sin_addr));
	return addr;
}

static bool send_handshake(struct soft_channel *channel, enum soft_handshake_type type,
			   struct adapl_private_data data)
{
	const struct soft_conn *conn = &channel->conn;
	struct soft_handshake handshake = {
		.magic = htole32(SOFT_PACKET_MAGIC),
		.version = SOFT_PACKET_VERSION,
		.type = type,
		.datagram = channel->datagram,
		.qpn = channel->datagram && conn->qp ? htole32(soft_port_for(conn)->qpn) : 0,
		.port = htole16(conn->base.local_port),
		.qual = htole64(conn->base.remote_port),
		.from = encode_addr(&conn->base.local),
		.to = encode_addr(&conn->base.remote),
	};
	const struct iovec iov[] = { { &handshake, sizeof(handshake) },
				     { (void *)data.bytes, data.size } };

	return channel->ops->send(channel, iov, data.size ? 2 : 1);
}

/* Returns NULL if the packet is no handshake of our version. */
static const struct soft_handshake *parse(struct soft_channel *channel, const void *packet,
					  size_t length, struct adapl_private_data *data)
{
	const struct soft_handshake *handshake = packet;
	struct soft_conn *conn = &channel->conn;

	if (length < offsetof(struct soft_handshake, type) ||
	    le32toh(handshake->magic) != SOFT_PACKET_MAGIC)
		return NULL;
	if (handshake->version != SOFT_PACKET_VERSION) {
		static const char format[] =
			"the peer speaks version %u of the channel protocol, and we speak version %d";

		if (!soft_explain(conn, format, handshake->version, SOFT_PACKET_VERSION))
			adapl_log_limited(soft_ia(conn), ADAPL_LOG_ERROR, format,
					  handshake->version, SOFT_PACKET_VERSION);
		return NULL;
	}
	if (length < sizeof(*handshake) || length > sizeof(*handshake) + SOFT_CHANNEL_PRIVATE_DATA)
		return NULL;
	channel->remote_qpn = le32toh(handshake->qpn);
	*data = (struct adapl_private_data){ handshake + 1, length - sizeof(*handshake) };
	return handshake;
}

/* Both ends come here once the request has been accepted. */
static int finish(struct soft_channel *channel, struct adapl_private_data data)
{
	struct adapl_worker *worker = soft_worker(&channel->conn);
	int err;

	if (channel->datagram) {
		struct adapl_ah *ah = channel->ops->create_ah(channel, channel->remote_qpn);

		if (ah)
			soft_resolved(&channel->conn, ah, data);
		return ah ? 0 : ENOMEM;
	}
	adapl_worker_lock(worker);
	err = channel->ops->attach(channel);
	if (!err)
		soft_channel_start(channel, data);
	adapl_worker_unlock(worker);
	return err;
}

int soft_channel_connect(struct soft_channel *channel, const union adapl_addr *addr,
			 DAT_CONN_QUAL qual, struct adapl_private_data data)
{
	struct soft_conn *conn = &channel->conn;
	const union adapl_addr *own = &conn->dev->base.addr;

	channel->datagram = conn->qp->datagram;
	conn->base.local = addr->sa.sa_family == own->sa.sa_family ? *own : *addr;
	adapl_addr_set_port(&conn->base.local, 0);
	conn->base.local_port = FIRST_PORT + conn->self.conn % PORTS;
	conn->base.remote = *addr;
	conn->base.remote_port = qual;
	return send_handshake(channel, SOFT_HANDSHAKE_REQUEST, data) ? 0 : ECONNABORTED;
}

void soft_channel_take_request(struct soft_channel *channel, struct adapl_listener *listener,
			       const void *packet, size_t length)
{
	struct adapl_private_data data;
	const struct soft_handshake *request = parse(channel, packet, length, &data);
	struct adapl_conn *base = &channel->conn.base;

	if (request && request->type == SOFT_HANDSHAKE_REQUEST) {
		channel->datagram = request->datagram;
		base->local = decode_addr(request->to);
		base->local_port = le64toh(request->qual);
		base->remote = decode_addr(request->from);
		base->remote_port = le16toh(request->port);
		if (soft_request(listener, &channel->conn, channel->datagram, data))
			return;
	}
	/* The answer carries our version, so that the other end can name a mismatch too. */
	send_handshake(channel, SOFT_HANDSHAKE_REFUSE, adapl_no_data);
	soft_conn_destroy(&channel->conn);
}

void soft_channel_take_reply(struct soft_channel *channel, const void *packet, size_t length)
{
	struct adapl_private_data data;
	const struct soft_handshake *reply = parse(channel, packet, length, &data);

	if (reply && reply->type == SOFT_HANDSHAKE_REJECT)
		soft_rejected(&channel->conn, data);
	else if (!reply || reply->type != SOFT_HANDSHAKE_ACCEPT || finish(channel, data))
		soft_end(&channel->conn, ADAPL_END_REFUSED);
}

int soft_channel_accept(struct soft_conn *conn, struct adapl_private_data data)
{
	struct soft_channel *channel = soft_channel_of(conn);

	if (channel->ops->accept)
		return channel->ops->accept(channel, data);
	return send_handshake(channel, SOFT_HANDSHAKE_ACCEPT, data) ?
		       finish(channel, adapl_no_data) :
		       ECONNRESET;
}

void soft_channel_reject(struct soft_conn *conn, struct adapl_private_data data)
{
	struct soft_channel *channel = soft_channel_of(conn);

	if (channel->ops->reject)
		channel->ops->reject(channel, data);
	else
		send_handshake(channel, SOFT_HANDSHAKE_REJECT, data);
}
