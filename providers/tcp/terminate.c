/* SPDX-License-Identifier: BSD-2-Clause */
/* The Terminate message: telling the peer why a connection broke, and hearing it. */
#include <stdio.h>

#include "providers/tcp/tcp.h"

enum {
	/* The first byte of an error: its layer and type. */
	PROTECTION = TERMINATE_STAG >> 8,
	TAGGED = TERMINATE_TAGGED_STAG >> 8,
	/* Linux's siw exchanges the two digits. */
	SIW_PROTECTION = PROTECTION << 4,
};

struct denial {
	enum rdmap_error error, tagged_error;
	const char *cause;
};

static const struct denial
	bad_key = { TERMINATE_STAG, TERMINATE_TAGGED_STAG,
		    "the peer used a key that is not valid" },
	bad_stream = { TERMINATE_STREAM, TERMINATE_TAGGED_STREAM,
		       "the peer used a key of another protection zone or endpoint" },
	bad_rights = { TERMINATE_RIGHTS, TERMINATE_TAGGED_STAG,
		       "the peer used a key that does not allow that access" },
	bad_wrap = { TERMINATE_WRAP, TERMINATE_TAGGED_WRAP,
		     "the peer named a range that wraps around" },
	bad_bounds = { TERMINATE_BOUNDS, TERMINATE_TAGGED_BOUNDS,
		       "the peer named a range outside the region of its key" };

bool tcp_fail(struct tcp_conn *conn, enum rdmap_error error, const struct ddp_header *bad_header,
	      const char *cause)
{
	conn->verdict = (struct tcp_verdict){ error, bad_header };
	soft_break(&conn->soft, DAT_DTO_SUCCESS, cause);
	conn->verdict = (struct tcp_verdict){ 0 };
	return false;
}

/* A transfer of nothing needs no key. */
bool tcp_allows(const struct tcp_conn *conn, uint32_t access, DAT_RMR_TRIPLET range)
{
	return !range.segment_length ||
	       soft_key_allows(conn->soft.dev->keys, range.rmr_context, conn->soft.self, access,
			       range.virtual_address, range.segment_length, NULL);
}

static const struct denial *explain(const struct soft_conn *conn, uint32_t access,
				    DAT_RMR_TRIPLET range)
{
	const struct soft_key *keys = conn->dev->keys;
	uint32_t key = range.rmr_context;
	uint64_t start = soft_key_entry(keys, key)->addr;

	if (!soft_key_live(keys, key))
		return &bad_key;
	if (!soft_key_allows(keys, key, conn->self, 0, start, 0, NULL))
		return &bad_stream;
	if (!soft_key_allows(keys, key, conn->self, access, start, 0, NULL))
		return &bad_rights;
	return range.virtual_address > UINT64_MAX - range.segment_length ? &bad_wrap : &bad_bounds;
}

bool tcp_deny(struct tcp_conn *conn, uint32_t access, DAT_RMR_TRIPLET range,
	      const struct ddp_header *bad_header)
{
	const struct denial *denial = explain(&conn->soft, access, range);

	return tcp_fail(conn, bad_header->ddp & DDP_TAGGED ? denial->tagged_error : denial->error,
			bad_header, denial->cause);
}

void tcp_send_terminate(struct tcp_conn *conn)
{
	const struct tcp_verdict *verdict = &conn->verdict;
	struct TCP_WIRE {
		struct rdmap_terminate terminate;
		struct tcp_debt quotation;
	} message = { .terminate.error = htobe16(verdict->error) };
	uint32_t quoted = 0, flags = 0;

	if (conn->terminated)
		return;
	if (verdict->bad_header) {
		flags = TERMINATE_HAS_LENGTH | TERMINATE_HAS_HEADER;
		quoted = ddp_header_size(verdict->bad_header);
		if (verdict->error >> 8 == PROTECTION &&
		    ddp_opcode(verdict->bad_header) == RDMAP_READ) {
			flags |= TERMINATE_HAS_READ;
			quoted += sizeof(struct rdmap_read);
		}
		memcpy(&message.quotation, verdict->bad_header, quoted);
	}
	message.terminate.flags = htobe16(flags);
	tcp_frame_message(conn, RDMAP_TERMINATE, &message, sizeof(message.terminate) + quoted);
	tcp_send_batch(conn);
}

/* Whether the frame with that header was part of `wr`. */
static bool belongs_to(const struct tcp_conn *conn, const struct ddp_header *header,
		       struct adapl_wr *wr)
{
	if (*soft_state(wr) >= SOFT_DONE ||
	    (*soft_state(wr) == SOFT_QUEUED && !conn->request_offset))
		return false;
	if (header->ddp & DDP_TAGGED)
		return ddp_opcode(header) == RDMAP_WRITE &&
		       (wr->op == ADAPL_OP_WRITE || wr->op == ADAPL_OP_WRITE_IMMED) &&
		       be32toh(header->stag) == wr->rkey &&
		       be64toh(header->to) - wr->remote_addr < wr->length;
	return wr->op != ADAPL_OP_WRITE && be32toh(header->msn) == wr->scratch[TCP_MSN] &&
	       be32toh(header->queue) == (soft_has_response(wr) ? RDMAP_REQUESTS : RDMAP_SENDS);
}

static bool needs_no_response(struct adapl_wr *wr)
{
	return *soft_state(wr) == SOFT_SENT || *soft_state(wr) == SOFT_DONE;
}

/* The flags that announce a header are not in the same place from every peer. Its room is. */
static void blame(struct tcp_conn *conn, const struct tcp_frame *frame, unsigned int kind)
{
	const size_t start = sizeof(struct rdmap_terminate);
	const struct ddp_header *header = (const struct ddp_header *)(frame->payload + start);
	bool denied = kind == PROTECTION || kind == TAGGED || kind == SIW_PROTECTION;
	struct adapl_wr *wr = conn->soft.qp->sq.head;

	if (frame->length < start + DDP_TAGGED_SIZE ||
	    frame->length < start + ddp_header_size(header))
		return;
	/* Our own provider may have parked what is before it, and has acknowledged the rest. */
	while (wr && !belongs_to(conn, header, wr))
		wr = conn->peer == TCP_PEER_FOREIGN && needs_no_response(wr) ? wr->next : NULL;
	if (!wr)
		return;
	conn->soft.next = NULL;
	conn->soft.failed = true;
	adapl_complete(conn->soft.qp, wr,
		       denied ? DAT_DTO_ERR_REMOTE_ACCESS : DAT_DTO_ERR_REMOTE_RESPONDER);
}

static const char *meaning(unsigned int error)
{
	if (error >> 8 == PROTECTION || error >> 8 == TAGGED || error >> 8 == SIW_PROTECTION)
		return "its key does not allow a request's range or access";
	switch (error) {
	case TERMINATE_LOCAL:
		return "it had a fault of its own";
	case TERMINATE_OPCODE:
		return "it lacks an operation, such as immediate data or atomics";
	case TERMINATE_NO_BUFFER:
		return "it had no usable receive for a message";
	case TERMINATE_TOO_LONG:
		return "a message was longer than its receive";
	case TERMINATE_CRC:
		return "a frame reached it with a bad CRC";
	default:
		return "it could not take a frame";
	}
}

void tcp_take_terminate(struct tcp_conn *conn, const struct tcp_frame *frame)
{
	const struct rdmap_terminate *terminate = (const struct rdmap_terminate *)frame->payload;
	unsigned int error =
		frame->length < sizeof(*terminate) ? TERMINATE_OTHER : be16toh(terminate->error);
	char cause[160];

	conn->terminated = true;
	if (conn->phase == TCP_UP)
		tcp_retire(conn);
	if (conn->phase == TCP_UP)
		blame(conn, frame, error >> 8);
	(void)snprintf(cause, sizeof(cause),
		       "the peer ended it, as %s (Terminate: layer %x, type %x, code %02x)",
		       meaning(error), error >> 12, error >> 8 & 0xf, error & 0xff);
	soft_break(&conn->soft, DAT_DTO_SUCCESS, cause);
}
