/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The wire format of channels, and what their files share. Any change to it needs a new
 * SOFT_PACKET_VERSION. Packets lie at any alignment, and integers are little-endian, but
 * for the result of an atomic, which is copied as it lies in the target's memory.
 */
#ifndef SOFT_PACKET_H
#define SOFT_PACKET_H

#include <endian.h>

#include <anydapl/soft/channel.h>

#define SOFT_WIRE __attribute__((packed, may_alias))

enum {
	SOFT_PACKET_MAGIC = 0x6c6e6863,
	SOFT_PACKET_VERSION = 1,
};

enum soft_stream_id {
	SOFT_REQUESTS,
	SOFT_RESPONSES,
	SOFT_STREAMS
};

enum soft_packet_type {
	SOFT_PACKET_SEND,    /* a whole plain send */
	SOFT_PACKET_REQUEST, /* a fragment of any request, after a struct soft_packet_detail */
	SOFT_PACKET_RESPONSE,
	/* These two are in no stream. */
	SOFT_PACKET_ACK,
	SOFT_PACKET_CLOSE, /* `sequence` ends the requests; the next word, the responses */
};

enum soft_packet_flags {
	SOFT_PACKET_SOLICITED = 1,
	SOFT_PACKET_BROKEN = 2,
};

/* A sequence number adds up the lengths of a stream's packets, and SOFT_PACKET_COST for each. */
struct SOFT_WIRE soft_packet {
	uint8_t type, flags;
	uint8_t op;    /* of a request */
	uint8_t fault; /* of a close */
	uint32_t sequence;
	uint32_t acked[SOFT_STREAMS];
	uint32_t credits;
};

struct SOFT_WIRE soft_packet_detail {
	uint32_t total, offset, key;
	uint64_t addr, value, compare;
};

_Static_assert(sizeof(struct soft_packet) + sizeof(struct soft_packet_detail) == SOFT_MAX_HEADER,
	       "the longest header");

enum soft_handshake_type {
	SOFT_HANDSHAKE_REQUEST,
	SOFT_HANDSHAKE_ACCEPT,
	SOFT_HANDSHAKE_REJECT,
	SOFT_HANDSHAKE_REFUSE,
};

struct SOFT_WIRE soft_wire_addr {
	uint8_t is_ipv6;
	uint8_t bytes[16];
};

/* The private data follows. The first two fields keep their places in every version. */
struct SOFT_WIRE soft_handshake {
	uint32_t magic;
	uint8_t version;
	uint8_t type, datagram;
	uint32_t qpn;
	uint16_t port;
	uint64_t qual;
	struct soft_wire_addr from, to;
};

/* channel_rx.c */
/* Takes the packets that were held, as far as they can be now. Returns whether there was any. */
bool soft_channel_take_held(struct soft_channel *channel);
/* Whether the peer has closed, and all that it sent before has arrived. */
bool soft_channel_is_finished(const struct soft_channel *channel);
void soft_channel_free_held(struct soft_channel *channel);

/* channel_tx.c */
extern const struct soft_tx_ops soft_channel_tx;
soft_response_sender soft_channel_send_response;
/* Transmits and completes what it can, and returns whether there was any. */
bool soft_channel_advance(struct soft_channel *channel);
void soft_channel_send_ack(struct soft_channel *channel);
void soft_channel_send_close(struct soft_channel *channel);

/* channel_cm.c */
int soft_channel_accept(struct soft_conn *conn, struct adapl_private_data data);
void soft_channel_reject(struct soft_conn *conn, struct adapl_private_data data);

/* Puts it on its poll set's progress list. */
static inline void soft_channel_schedule(struct soft_channel *channel)
{
	if (channel->conn.up && !adapl_list_linked(&channel->progress_node))
		adapl_list_add(&channel->conn.set->progress, &channel->progress_node);
}

/* For work that is left over, which no packet will announce. */
static inline void soft_channel_continue_later(struct soft_channel *channel)
{
	soft_channel_schedule(channel);
	adapl_poll_again(soft_worker(&channel->conn));
}

#endif
