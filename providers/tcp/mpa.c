/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * MPA's Request and Reply. iWARP has no datagrams, so their endpoints resolve each other by the
 * same exchange under keys of our own, with a UDP port in place of the limits.
 */
#include <errno.h>

#include <anydapl/rejection.h>
#include "providers/tcp/tcp.h"

enum {
	MAX_MPA_FRAME = sizeof(struct mpa_header) + MPA_MAX_PRIVATE_DATA,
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

static struct mpa_limits encode_limits(const struct mpa_params *mpa)
{
	unsigned int rtr_types = mpa->rtr_types;

	if (mpa->datagram)
		return (struct mpa_limits){ htobe16(mpa->port), 0 };
	return (struct mpa_limits){
		htobe16(mpa->ird | bit_if(mpa->peer_to_peer, MPA_PEER_TO_PEER) |
			bit_if(rtr_types & 1 << RDMAP_SEND, MPA_RTR_SEND)),
		htobe16(mpa->ord | bit_if(rtr_types & 1 << RDMAP_WRITE, MPA_RTR_WRITE) |
			bit_if(rtr_types & 1 << RDMAP_READ, MPA_RTR_READ)),
	};
}

static void decode_limits(struct mpa_params *mpa, const struct mpa_limits *limits)
{
	uint16_t ird = be16toh(limits->ird), ord = be16toh(limits->ord);

	if (mpa->datagram) {
		mpa->port = ird;
		return;
	}
	mpa->ird = ird & MPA_LIMIT;
	mpa->ord = ord & MPA_LIMIT;
	mpa->peer_to_peer = ird & MPA_PEER_TO_PEER;
	mpa->rtr_types = bit_if(ird & MPA_RTR_SEND, 1 << RDMAP_SEND) |
			 bit_if(ord & MPA_RTR_WRITE, 1 << RDMAP_WRITE) |
			 bit_if(ord & MPA_RTR_READ, 1 << RDMAP_READ);
}

bool tcp_queue_mpa(struct tcp_conn *conn, const struct mpa_params *mpa,
		   const struct adapl_private_data *data)
{
	struct mpa_limits limits = encode_limits(mpa);
	char bytes[MAX_MPA_FRAME], *end = bytes + sizeof(struct mpa_header);
	struct mpa_header *header = (struct mpa_header *)bytes;

	if (mpa->enhanced)
		end = mempcpy(end, &limits, sizeof(limits));
	if (data && mpa->reject)
		end = adapl_mark_rejection(end);
	if (data && data->size)
		end = mempcpy(end, data->bytes, data->size);
	memcpy(header->key, keys[mpa->datagram][mpa->reply], sizeof(header->key));
	header->flags = bit_if(mpa->crc, MPA_CRC) | bit_if(mpa->reject, MPA_REJECT) |
			bit_if(mpa->enhanced, MPA_ENHANCED);
	header->revision = mpa->revision;
	header->length = htobe16(end - bytes - sizeof(*header));
	return tcp_queue(conn, bytes, end - bytes);
}

static int malformed(struct tcp_conn *conn, const char *cause)
{
	/* Anybody can reach a listener, and should not be able to fill its log. */
	if (!soft_explain(&conn->soft, "the peer %s", cause))
		adapl_log(conn->dev->ia, ADAPL_LOG_CM, "%s port %u %s",
			  adapl_addr_text(&conn->soft.base.remote).text,
			  tcp_port_of(conn->dev, conn->soft.base.remote_port), cause);
	return EPROTO;
}

static int decode_header(struct tcp_conn *conn, const struct mpa_header *header, bool reply,
			 struct mpa_params *mpa)
{
	*mpa = (struct mpa_params){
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
	if (!mpa->datagram && memcmp(header->key, keys[false][reply], sizeof(header->key)) != 0)
		return malformed(conn, "does not speak iWARP");
	if (header->revision < 1 || header->revision > 2)
		return malformed(conn, "speaks a revision of MPA other than 1 and 2");
	if (be16toh(header->length) > MPA_MAX_PRIVATE_DATA ||
	    be16toh(header->length) < bit_if(mpa->enhanced, sizeof(struct mpa_limits)) ||
	    (mpa->datagram && !mpa->enhanced))
		return malformed(conn, "sent private data of an impossible length");
	return 0;
}

int tcp_read_mpa(struct tcp_conn *conn, bool reply, struct mpa_params *mpa,
		 struct adapl_private_data *data)
{
	ssize_t got = tcp_read(conn, conn->dev->security ? TCP_FIRST_READ_SIZE : MAX_MPA_FRAME);
	const struct mpa_header *header = (const struct mpa_header *)conn->in.bytes;
	const struct mpa_limits *limits;
	uint32_t length;
	int err;

	if (got <= 0)
		return got ? (int)-got : ECONNRESET;
	if (tcp_buffered(&conn->in) < sizeof(*header))
		return EAGAIN;
	err = decode_header(conn, header, reply, mpa);
	if (err)
		return err;
	length = be16toh(header->length);
	if (tcp_buffered(&conn->in) < sizeof(*header) + length)
		return EAGAIN;
	limits = (const struct mpa_limits *)(header + 1);
	*data = (struct adapl_private_data){ limits, length };
	if (mpa->enhanced) {
		decode_limits(mpa, limits);
		*data = (struct adapl_private_data){ limits + 1, length - sizeof(*limits) };
	}
	tcp_consume(&conn->in, sizeof(*header) + length);
	if (mpa->markers && !mpa->reject &&
	    !soft_explain(&conn->soft, "the peer asks for MPA markers; this provider sends none"))
		adapl_log_limited(
			conn->dev->ia, ADAPL_LOG_WARN,
			"refusing %s, which asks for MPA markers; this provider sends none",
			adapl_addr_text(&conn->soft.base.remote).text);
	return 0;
}
