/* SPDX-License-Identifier: BSD-2-Clause */
/* What a channel receives: checking packets, putting them in order, and passing them on. */
#include <stdlib.h>

#include "providers/soft/packet.h"

struct held {
	struct adapl_list node;
	uint32_t sequence, length;
	char packet[];
};

static struct held *held_of(struct adapl_list *node)
{
	return adapl_container_of(node, struct held, node);
}

/* A channel that has not started cannot report an error, so it breaks as soon as it starts. */
static void fail(struct soft_channel *channel, const char *cause)
{
	if (channel->conn.up) {
		soft_break(&channel->conn, cause);
		return;
	}
	channel->has_close = true;
	channel->close_flags = SOFT_PACKET_BROKEN;
	for (enum soft_stream_id id = 0; id < SOFT_STREAMS; id++)
		channel->streams[id].last = channel->streams[id].arrived;
}

static void protocol_error(struct soft_channel *channel)
{
	fail(channel, "the peer sent a packet that breaks the protocol");
}

/* Returns false if the packet is malformed. */
static bool decode(const struct soft_packet *packet, uint32_t length,
		   struct soft_fragment *fragment, const void **data)
{
	const struct soft_packet_detail *detail = (const struct soft_packet_detail *)(packet + 1);

	*fragment = (struct soft_fragment){ .op = ADAPL_OP_SEND,
					    .solicited = packet->flags & SOFT_PACKET_SOLICITED };
	length -= sizeof(*packet);
	if (packet->type == SOFT_PACKET_SEND) {
		fragment->total = fragment->length = length;
		*data = packet + 1;
		return true;
	}
	if (length < sizeof(*detail))
		return false;
	fragment->op = packet->op;
	fragment->total = le32toh(detail->total);
	fragment->offset = le32toh(detail->offset);
	fragment->length = length - sizeof(*detail);
	fragment->key = le32toh(detail->key);
	fragment->addr = le64toh(detail->addr);
	fragment->value = le64toh(detail->value);
	fragment->compare = le64toh(detail->compare);
	*data = detail + 1;
	return soft_is_valid(fragment);
}

static enum soft_step take_request(struct soft_channel *channel, const struct soft_packet *packet,
				   uint32_t length)
{
	struct soft_conn *conn = &channel->conn;
	struct soft_fragment fragment;
	const void *data;

	/* The peer has completed none of these requests, so they can be dropped. */
	if (conn->ending)
		return SOFT_BLOCKED;
	if (!decode(packet, length, &fragment, &data) || !soft_follows(&channel->latest, &fragment))
		return SOFT_DECLINED;
	if (adapl_op_has(fragment.op, ADAPL_OP_HAS_RESPONSE))
		return soft_respond(conn, &fragment, soft_channel_send_response);
	if (!(packet->type == SOFT_PACKET_SEND &&
	      soft_deliver_fast(conn, data, fragment.length, fragment.solicited)) &&
	    !soft_deliver(conn, &fragment, data))
		return SOFT_BLOCKED;
	channel->latest = fragment;
	return SOFT_FINISHED;
}

/* Takes the next packet of its stream, and returns whether it is finished with. */
static bool take(struct soft_channel *channel, enum soft_stream_id id,
		 const struct soft_packet *packet, uint32_t length)
{
	enum soft_step step = id == SOFT_REQUESTS ? take_request(channel, packet, length) :
						    soft_take_response(&channel->conn, packet + 1,
								       length - sizeof(*packet));

	if (step == SOFT_DECLINED)
		protocol_error(channel);
	if (step == SOFT_MOVED)
		soft_channel_continue_later(channel);
	if (step != SOFT_FINISHED)
		return false;
	channel->streams[id].taken += length + SOFT_PACKET_COST;
	channel->has_input = true;
	return true;
}

bool soft_channel_take_held(struct soft_channel *channel)
{
	bool worked = false;

	for (enum soft_stream_id id = 0; id < SOFT_STREAMS; id++) {
		struct soft_stream *stream = &channel->streams[id];

		adapl_list_for_each(node, &stream->held) {
			struct held *held = held_of(node);

			if (!channel->conn.up || channel->conn.broken ||
			    held->sequence != stream->taken ||
			    !take(channel, id, (const struct soft_packet *)held->packet,
				  held->length))
				break;
			adapl_list_del(node);
			adapl_free(held);
			worked = true;
		}
	}
	return worked;
}

/* Most packets belong at the end, so the search starts there. */
static void hold(struct soft_channel *channel, struct soft_stream *stream,
		 const struct soft_packet *packet, uint32_t length)
{
	struct held *held = malloc(sizeof(*held) + length);
	struct adapl_list *before = stream->held.prev;

	if (!held) {
		fail(channel, "there is no memory for a packet that has to wait");
		return;
	}
	held->sequence = le32toh(packet->sequence);
	held->length = length;
	memcpy(held->packet, packet, length);
	while (before != &stream->held && !soft_reached(held->sequence, held_of(before)->sequence))
		before = before->prev;
	adapl_list_add(before->next, &held->node);
}

void soft_channel_free_held(struct soft_channel *channel)
{
	for (enum soft_stream_id id = 0; id < SOFT_STREAMS; id++)
		adapl_list_for_each(node, &channel->streams[id].held)
			adapl_free(held_of(node));
}

/* The sender starts a packet only within its window, which bounds what can be held. */
static void take_in_order(struct soft_channel *channel, enum soft_stream_id id,
			  const struct soft_packet *packet, uint32_t length)
{
	struct soft_stream *stream = &channel->streams[id];
	uint32_t ahead = le32toh(packet->sequence) - stream->taken;
	bool is_next = !ahead && channel->conn.up;

	stream->arrived += length + SOFT_PACKET_COST;
	if (ahead >= channel->window ||
	    stream->arrived - stream->taken > channel->window + channel->mtu + SOFT_PACKET_COST)
		protocol_error(channel);
	else if (is_next && take(channel, id, packet, length))
		soft_channel_take_held(channel);
	else if (!channel->conn.closed)
		hold(channel, stream, packet, length);
}

/* A packet that was overtaken has older counts than we do. */
static void take_counts(struct soft_channel *channel, const struct soft_packet *packet)
{
	struct soft_conn *conn = &channel->conn;

	for (enum soft_stream_id id = 0; id < SOFT_STREAMS; id++) {
		struct soft_stream *stream = &channel->streams[id];
		uint32_t acked = le32toh(packet->acked[id]);

		if (acked - stream->acked <= stream->sent - stream->acked)
			stream->acked = acked;
	}
	soft_take_credits(conn, le32toh(packet->credits));
	/* A request completes before the receive of the answer to it, as on hardware. */
	if (conn->up && conn->qp->sq.head && !conn->ending)
		soft_retire(conn, &soft_channel_tx, false);
}

static void take_close(struct soft_channel *channel, const struct soft_packet *packet)
{
	uint32_t responses;

	memcpy(&responses, packet + 1, sizeof(responses));
	channel->has_close = true;
	channel->close_flags = packet->flags;
	channel->close_fault = packet->fault;
	channel->streams[SOFT_REQUESTS].last = le32toh(packet->sequence);
	channel->streams[SOFT_RESPONSES].last = le32toh(responses);
}

bool soft_channel_is_finished(const struct soft_channel *channel)
{
	const struct soft_stream *streams = channel->streams;

	return channel->has_close &&
	       soft_reached(streams[SOFT_REQUESTS].arrived, streams[SOFT_REQUESTS].last) &&
	       soft_reached(streams[SOFT_RESPONSES].arrived, streams[SOFT_RESPONSES].last);
}

void soft_channel_input(struct soft_channel *channel, const void *bytes, size_t length)
{
	const struct soft_packet *packet = bytes;
	struct soft_conn *conn = &channel->conn;

	adapl_assert(adapl_worker_is_locked(soft_worker(conn)));
	/* While it is draining, it is both closed and up. */
	if (conn->broken || (conn->closed && !conn->up))
		return;
	if (length < sizeof(*packet) || length > channel->mtu) {
		protocol_error(channel);
		return;
	}
	take_counts(channel, packet);
	if (conn->broken)
		return;
	if (packet->type == SOFT_PACKET_SEND || packet->type == SOFT_PACKET_REQUEST)
		take_in_order(channel, SOFT_REQUESTS, packet, length);
	else if (packet->type == SOFT_PACKET_RESPONSE)
		take_in_order(channel, SOFT_RESPONSES, packet, length);
	else if (packet->type == SOFT_PACKET_CLOSE && length == sizeof(*packet) + sizeof(uint32_t))
		take_close(channel, packet);
	else if (packet->type != SOFT_PACKET_ACK)
		protocol_error(channel);
	soft_channel_schedule(channel);
}
