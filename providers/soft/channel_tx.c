/* SPDX-License-Identifier: BSD-2-Clause */
/* What a channel sends: requests and responses within their windows, and acknowledgements. */
#include <sys/param.h>

#include "providers/soft/packet.h"

struct SOFT_WIRE header {
	struct soft_packet packet;
	struct soft_packet_detail detail;
};

/* Every packet carries the counts. `iov[0]` holds `packet`. */
static bool send_packet(struct soft_channel *channel, struct soft_packet *packet,
			const struct iovec *iov, unsigned int count)
{
	for (enum soft_stream_id id = 0; id < SOFT_STREAMS; id++)
		packet->acked[id] = htole32(channel->streams[id].taken);
	packet->credits = htole32(soft_credits(&channel->conn));
	channel->blocked = !channel->ops->send(channel, iov, count);
	if (channel->blocked)
		return false;
	for (enum soft_stream_id id = 0; id < SOFT_STREAMS; id++)
		channel->streams[id].told = channel->streams[id].taken;
	return true;
}

static bool send_in_stream(struct soft_channel *channel, struct soft_stream *stream,
			   struct soft_packet *packet, size_t header_size, struct soft_cursor from,
			   uint32_t length)
{
	struct iovec iov[1 + ADAPL_MAX_SGE];

	iov[0] = (struct iovec){ packet, header_size };
	packet->sequence = htole32(stream->sent);
	if (!send_packet(channel, packet, iov, 1 + soft_to_iovec(from, length, iov + 1)))
		return false;
	stream->sent += header_size + length + SOFT_PACKET_COST;
	return true;
}

static bool has_window(const struct soft_channel *channel, enum soft_stream_id id, uint32_t window)
{
	return !channel->blocked && channel->streams[id].sent - channel->streams[id].acked < window;
}

/* The piece that ends a message holds all of its tail. */
static uint32_t piece_length(const struct soft_channel *channel, uint32_t left)
{
	uint32_t room = channel->mtu - SOFT_MAX_HEADER;

	return left <= room ? left : MIN(room, left - SOFT_TAIL);
}

/* Unused fields of `wr` hold stale data, which must not reach the peer. */
static struct soft_packet_detail describe(const struct adapl_wr *wr, uint32_t offset)
{
	return (struct soft_packet_detail){
		.total = htole32(wr->length),
		.offset = htole32(offset),
		.key = adapl_op_has(wr->op, ADAPL_OP_HAS_KEY) ? htole32(wr->rkey) : 0,
		.addr = adapl_op_has(wr->op, ADAPL_OP_IS_RDMA) ? htole64(wr->remote_addr) : 0,
		.value = adapl_op_has(wr->op, ADAPL_OP_HAS_VALUE) ? htole64(wr->value) : 0,
		.compare = adapl_op_has(wr->op, ADAPL_OP_IS_ATOMIC) ? htole64(wr->compare) : 0,
	};
}

/* The target buffers a send that has no credit, and all that follows it, so the window shrinks. */
static uint32_t window_for(const struct soft_channel *channel, const struct adapl_wr *wr)
{
	if (soft_has_credits(&channel->conn, adapl_op_has(wr->op, ADAPL_OP_SENDS)))
		return channel->window;
	return MIN(channel->window, SOFT_UNCREDITED_BYTES);
}

static bool send_request(struct soft_conn *conn, struct adapl_wr *wr)
{
	struct soft_channel *channel = soft_channel_of(conn);
	struct soft_stream *stream = &channel->streams[SOFT_REQUESTS];
	bool has_payload = adapl_op_has(wr->op, ADAPL_OP_HAS_PAYLOAD);
	uint32_t length = has_payload ? piece_length(channel, wr->length - conn->offset) : 0;
	bool whole = wr->op == ADAPL_OP_SEND && length == wr->length;
	struct header header;

	if (!has_window(channel, SOFT_REQUESTS, window_for(channel, wr)))
		return false;
	header.packet = (struct soft_packet){
		.type = whole ? SOFT_PACKET_SEND : SOFT_PACKET_REQUEST,
		.flags = wr->flags & ADAPL_WR_SOLICITED ? SOFT_PACKET_SOLICITED : 0,
		.op = wr->op,
	};
	if (!whole)
		header.detail = describe(wr, conn->offset);
	if (!send_in_stream(channel, stream, &header.packet,
			    whole ? sizeof(header.packet) : sizeof(header),
			    (struct soft_cursor){ wr->sge, conn->offset }, length))
		return false;
	conn->offset += length;
	if (!has_payload)
		soft_sent(conn, SOFT_AWAITING_RESPONSE, stream->sent);
	else if (conn->offset == wr->length)
		soft_sent(conn, SOFT_SENT, stream->sent);
	return true;
}

static struct soft_sequence sequence(const struct soft_conn *conn)
{
	const struct soft_stream *stream =
		&adapl_container_of(conn, const struct soft_channel, conn)->streams[SOFT_REQUESTS];

	return (struct soft_sequence){ stream->sent, stream->acked };
}

const struct soft_tx_ops soft_channel_tx = { .send = send_request, .sequence = sequence };

bool soft_channel_advance(struct soft_channel *channel)
{
	enum soft_step step = soft_advance(&channel->conn, &soft_channel_tx, false);

	if (step == SOFT_MOVED)
		soft_channel_continue_later(channel);
	return step != SOFT_BLOCKED;
}

bool soft_channel_send_response(struct soft_conn *conn, struct soft_cursor from, uint32_t left,
				uint32_t *length)
{
	struct soft_channel *channel = soft_channel_of(conn);
	struct soft_packet packet = { .type = SOFT_PACKET_RESPONSE };

	*length = piece_length(channel, left);
	return has_window(channel, SOFT_RESPONSES, channel->window) &&
	       send_in_stream(channel, &channel->streams[SOFT_RESPONSES], &packet, sizeof(packet),
			      from, *length);
}

void soft_channel_send_ack(struct soft_channel *channel)
{
	struct soft_packet packet = { .type = SOFT_PACKET_ACK };

	send_packet(channel, &packet, &(struct iovec){ &packet, sizeof(packet) }, 1);
}

void soft_channel_send_close(struct soft_channel *channel)
{
	uint32_t responses = htole32(channel->streams[SOFT_RESPONSES].sent);
	struct soft_packet packet = {
		.type = SOFT_PACKET_CLOSE,
		.flags = soft_is_broken(&channel->conn) ? SOFT_PACKET_BROKEN : 0,
		.fault = channel->conn.fault,
		.sequence = htole32(channel->streams[SOFT_REQUESTS].sent),
	};
	const struct iovec iov[] = { { &packet, sizeof(packet) },
				     { &responses, sizeof(responses) } };

	send_packet(channel, &packet, iov, 2);
}
