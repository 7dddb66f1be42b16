/* SPDX-License-Identifier: BSD-2-Clause */
/* The Terminate message, which tells the peer why a connection broke. */
#include <stdio.h>

#include "providers/tcp/tcp.h"

enum {
	/* The first byte of an error: its layer and type. */
	PROTECTION = TERMINATE_STAG >> 8,
	TAGGED = TERMINATE_TAGGED_STAG >> 8,
	/* Linux's siw exchanges the two digits. */
	SIW_PROTECTION = PROTECTION << 4,
};

/* For each of the engine's faults, in an untagged frame and in a tagged one. */
static const enum rdmap_error fault_errors[SOFT_FAULTS][2] = {
	[SOFT_FAULT_KEY] = { TERMINATE_STAG, TERMINATE_TAGGED_STAG },
	[SOFT_FAULT_DOMAIN] = { TERMINATE_STREAM, TERMINATE_TAGGED_STREAM },
	[SOFT_FAULT_RIGHTS] = { TERMINATE_RIGHTS, TERMINATE_TAGGED_STAG },
	[SOFT_FAULT_WRAP] = { TERMINATE_WRAP, TERMINATE_TAGGED_WRAP },
	[SOFT_FAULT_BOUNDS] = { TERMINATE_BOUNDS, TERMINATE_TAGGED_BOUNDS },
	[SOFT_FAULT_INVALIDATE] = { TERMINATE_INVALIDATE },
	[SOFT_FAULT_TOO_LONG] = { TERMINATE_TOO_LONG },
	[SOFT_FAULT_RECV_FREED] = { TERMINATE_NO_BUFFER },
	[SOFT_FAULT_MISALIGNED] = { TERMINATE_FATAL },
};

bool tcp_fail(struct tcp_conn *conn, enum rdmap_error error, const struct ddp_header *bad_header,
	      const char *cause)
{
	conn->terminate = (struct tcp_terminate){ error, bad_header };
	soft_break(&conn->soft, cause);
	conn->terminate = (struct tcp_terminate){ 0 };
	return false;
}

bool tcp_refuse_frame(struct tcp_conn *conn, enum soft_fault fault,
		      const struct ddp_header *bad_header)
{
	conn->terminate.bad_header = bad_header;
	soft_refuse(&conn->soft, fault);
	conn->terminate.bad_header = NULL;
	return false;
}

static enum rdmap_error error_of(const struct tcp_conn *conn)
{
	const struct ddp_header *header = conn->terminate.bad_header;

	if (!conn->soft.fault)
		return conn->terminate.error;
	return fault_errors[conn->soft.fault][header && header->ddp & DDP_TAGGED];
}

void tcp_send_terminate(struct tcp_conn *conn)
{
	const struct tcp_terminate *terminate = &conn->terminate;
	struct TCP_WIRE {
		struct rdmap_terminate terminate;
		struct tcp_response quotation;
	} message = { .terminate.error = htobe16(error_of(conn)) };
	uint32_t quoted = 0, flags = 0;

	if (conn->terminated)
		return;
	if (terminate->bad_header) {
		flags = TERMINATE_HAS_LENGTH | TERMINATE_HAS_HEADER;
		quoted = ddp_header_size(terminate->bad_header);
		if (error_of(conn) >> 8 == PROTECTION &&
		    ddp_opcode(terminate->bad_header) == RDMAP_READ) {
			flags |= TERMINATE_HAS_READ;
			quoted += sizeof(struct rdmap_read);
		}
		memcpy(&message.quotation, terminate->bad_header, quoted);
	}
	message.terminate.flags = htobe16(flags);
	tcp_frame_message(conn, RDMAP_TERMINATE, &message, sizeof(message.terminate) + quoted);
	tcp_send_batch(conn);
}

/* Whether the frame with that header was part of `wr`. */
static bool belongs_to(const struct tcp_conn *conn, const struct ddp_header *header,
		       struct adapl_wr *wr)
{
	if (soft_state(wr) >= SOFT_DONE || (soft_state(wr) == SOFT_QUEUED && !conn->soft.offset))
		return false;
	if (header->ddp & DDP_TAGGED)
		return ddp_opcode(header) == RDMAP_WRITE && adapl_op_has(wr->op, ADAPL_OP_WRITES) &&
		       be32toh(header->stag) == wr->rkey &&
		       be64toh(header->to) - wr->remote_addr < wr->length;
	return wr->op != ADAPL_OP_WRITE && be32toh(header->msn) == wr->scratch[TCP_MSN] &&
	       be32toh(header->queue) ==
		       (adapl_op_has(wr->op, ADAPL_OP_HAS_RESPONSE) ? RDMAP_REQUESTS : RDMAP_SENDS);
}

static bool needs_no_response(struct adapl_wr *wr)
{
	return soft_state(wr) == SOFT_SENT || soft_state(wr) == SOFT_DONE;
}

/*
 * Peers differ in where they put the flags that announce a header, so the length is used instead.
 */
static void fail_quoted_request(struct tcp_conn *conn, const struct tcp_frame *frame,
				unsigned int kind)
{
	const size_t start = sizeof(struct rdmap_terminate);
	const struct ddp_header *header = (const struct ddp_header *)(frame->payload + start);
	bool denied = kind == PROTECTION || kind == TAGGED || kind == SIW_PROTECTION;
	struct adapl_wr *wr = conn->soft.qp->sq.head;

	if (frame->length < start + DDP_TAGGED_SIZE ||
	    frame->length < start + ddp_header_size(header))
		return;
	/* Our own provider may have buffered what is before it, and has acknowledged the rest. */
	while (wr && !belongs_to(conn, header, wr))
		wr = conn->peer == TCP_PEER_FOREIGN && needs_no_response(wr) ? wr->next : NULL;
	if (!wr)
		return;
	soft_remote_error(&conn->soft, wr,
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
		fail_quoted_request(conn, frame, error >> 8);
	(void)snprintf(cause, sizeof(cause),
		       "the peer ended it, as %s (Terminate: layer %x, type %x, code %02x)",
		       meaning(error), error >> 12, error >> 8 & 0xf, error & 0xff);
	soft_break(&conn->soft, cause);
}
