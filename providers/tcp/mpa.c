/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * MPA's Request and Reply. iWARP has no datagrams, so their endpoints meet by the same exchange
 * under keys of our own, with a UDP port in place of the limits.
 */
#include <errno.h>

#include <anydapl/rejection.h>
#include "providers/tcp/tcp.h"

enum {
	MAX_GREETING = sizeof(struct mpa_header) + MPA_MAX_PRIVATE_DATA,
};

/* By whether it is for datagrams, and whether it is the Reply. */
static const char *const keys[2][2] = {
	{ "MPA ID Req Frame", "MPA ID Rep Frame" },
	{ "anydapl UD 1 Req", "anydapl UD 1 Rep" },
};

static unsigned int bit_if(bool condition, unsigned int bit)
{
	return condition ? bit : 0;
}

static struct mpa_limits encode_limits(const struct tcp_greeting *greeting)
{
	unsigned int starts = greeting->starts;

	if (greeting->datagram)
		return (struct mpa_limits){ htobe16(greeting->port), 0 };
	return (struct mpa_limits){
		htobe16(greeting->ird | bit_if(greeting->peer_to_peer, MPA_PEER_TO_PEER) |
			bit_if(starts & 1 << RDMAP_SEND, MPA_START_SEND)),
		htobe16(greeting->ord | bit_if(starts & 1 << RDMAP_WRITE, MPA_START_WRITE) |
			bit_if(starts & 1 << RDMAP_READ, MPA_START_READ)),
	};
}

static void decode_limits(struct tcp_greeting *greeting, const struct mpa_limits *limits)
{
	uint16_t ird = be16toh(limits->ird), ord = be16toh(limits->ord);

	if (greeting->datagram) {
		greeting->port = ird;
		return;
	}
	greeting->ird = ird & MPA_LIMIT;
	greeting->ord = ord & MPA_LIMIT;
	greeting->peer_to_peer = ird & MPA_PEER_TO_PEER;
	greeting->starts = bit_if(ird & MPA_START_SEND, 1 << RDMAP_SEND) |
			   bit_if(ord & MPA_START_WRITE, 1 << RDMAP_WRITE) |
			   bit_if(ord & MPA_START_READ, 1 << RDMAP_READ);
}

bool tcp_greet(struct tcp_conn *conn, const struct tcp_greeting *greeting,
	       const struct adapl_private_data *data)
{
	struct mpa_limits limits = encode_limits(greeting);
	char bytes[MAX_GREETING], *end = bytes + sizeof(struct mpa_header);
	struct mpa_header *header = (struct mpa_header *)bytes;

	if (greeting->enhanced)
		end = mempcpy(end, &limits, sizeof(limits));
	if (data && greeting->reject)
		end = adapl_mark_rejection(end);
	if (data && data->size)
		end = mempcpy(end, data->bytes, data->size);
	memcpy(header->key, keys[greeting->datagram][greeting->reply], sizeof(header->key));
	header->flags = bit_if(greeting->crc, MPA_CRC) | bit_if(greeting->reject, MPA_REJECT) |
			bit_if(greeting->enhanced, MPA_ENHANCED);
	header->revision = greeting->revision;
	header->length = htobe16(end - bytes - sizeof(*header));
	return tcp_queue(conn, bytes, end - bytes);
}

static int malformed(struct tcp_conn *conn, const char *cause)
{
	/* Anybody can reach a listener, and should not be able to fill its log. */
	if (!adapl_conn_explain(&conn->soft.conn, "the peer %s", cause))
		adapl_log(conn->dev->ia, ADAPL_LOG_CM, "%s port %u %s",
			  adapl_addr_text(&conn->soft.conn.remote).text,
			  tcp_port_of(conn->dev, conn->soft.conn.remote_port), cause);
	return EPROTO;
}

static int decode_header(struct tcp_conn *conn, const struct mpa_header *header, bool reply,
			 struct tcp_greeting *greeting)
{
	*greeting = (struct tcp_greeting){
		.reply = reply,
		.datagram = !memcmp(header->key, keys[true][reply], sizeof(header->key)),
		.markers = header->flags & MPA_MARKERS,
		.crc = header->flags & MPA_CRC,
		.reject = reply && header->flags & MPA_REJECT,
		.enhanced = header->revision == 2 && header->flags & MPA_ENHANCED,
		.revision = header->revision,
		.ird = MPA_LIMIT,
		.ord = MPA_LIMIT,
	};
	if (!greeting->datagram &&
	    memcmp(header->key, keys[false][reply], sizeof(header->key)) != 0)
		return malformed(conn, "does not speak iWARP");
	if (header->revision < 1 || header->revision > 2)
		return malformed(conn, "speaks a revision of MPA other than 1 and 2");
	if (be16toh(header->length) > MPA_MAX_PRIVATE_DATA ||
	    be16toh(header->length) < bit_if(greeting->enhanced, sizeof(struct mpa_limits)) ||
	    (greeting->datagram && !greeting->enhanced))
		return malformed(conn, "sent private data of an impossible length");
	return 0;
}

int tcp_read_greeting(struct tcp_conn *conn, bool reply, struct tcp_greeting *greeting,
		      struct adapl_private_data *data)
{
	ssize_t got = tcp_read(conn, conn->dev->security ? TCP_FIRST_APPETITE : MAX_GREETING);
	const struct mpa_header *header = (const struct mpa_header *)conn->in.bytes;
	const struct mpa_limits *limits;
	uint32_t length;
	int err;

	if (got <= 0)
		return got ? (int)-got : ECONNRESET;
	if (tcp_buffered(&conn->in) < sizeof(*header))
		return EAGAIN;
	err = decode_header(conn, header, reply, greeting);
	if (err)
		return err;
	length = be16toh(header->length);
	if (tcp_buffered(&conn->in) < sizeof(*header) + length)
		return EAGAIN;
	limits = (const struct mpa_limits *)(header + 1);
	*data = (struct adapl_private_data){ limits, length };
	if (greeting->enhanced) {
		decode_limits(greeting, limits);
		*data = (struct adapl_private_data){ limits + 1, length - sizeof(*limits) };
	}
	tcp_consume(&conn->in, sizeof(*header) + length);
	if (greeting->markers && !greeting->reject &&
	    !adapl_conn_explain(&conn->soft.conn,
				"the peer asks for MPA markers; this provider sends none"))
		adapl_log_limited(
			conn->dev->ia, ADAPL_LOG_WARN,
			"refusing %s, which asks for MPA markers; this provider sends none",
			adapl_addr_text(&conn->soft.conn.remote).text);
	return 0;
}
