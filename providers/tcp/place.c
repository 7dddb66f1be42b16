/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Placing what arrives. A message does not state its length, and its last segment may be short or
 * empty, so the end of every other segment is kept back until it is known not to be the tail.
 */
#include <sys/param.h>

#include "providers/tcp/tcp.h"

/* Bytes that are ready to be placed, and their offset in the message. */
struct run {
	const char *bytes;
	uint32_t offset, length;
	uint32_t kept; /* those that follow them, and are not ready */
};

static bool is_last(const struct tcp_frame *frame)
{
	return frame->header.ddp & DDP_LAST;
}

/* What was kept goes before the payload, over the frame's own header. */
static struct run next_run(const struct tcp_rx_message *flow, const struct tcp_frame *frame)
{
	uint32_t length = flow->kept + frame->length;
	uint32_t kept = is_last(frame) ? 0 : MIN(length, SOFT_TAIL);

	if (flow->kept)
		memcpy(frame->payload - flow->kept, flow->tail, flow->kept);
	return (struct run){ frame->payload - flow->kept, flow->length - flow->kept, length - kept,
			     kept };
}

static void advance(struct tcp_rx_message *flow, const struct tcp_frame *frame,
		    const struct run *run)
{
	flow->open = !is_last(frame);
	flow->opcode = ddp_opcode(&frame->header);
	flow->length = flow->open ? flow->length + frame->length : 0;
	flow->kept = run->kept;
	if (run->kept)
		memcpy(flow->tail, run->bytes + run->length, run->kept);
}

/* If the engine refuses the fragment, the Terminate quotes the frame. */
static bool deliver(struct tcp_conn *conn, const struct tcp_frame *frame,
		    const struct soft_fragment *fragment, const void *data)
{
	bool delivered;

	conn->terminate.bad_header = &frame->header;
	delivered = soft_deliver(&conn->soft, fragment, data);
	conn->terminate.bad_header = NULL;
	return delivered;
}

/* The STag and the offset of an empty segment mean nothing. */
static bool check_write(struct tcp_conn *conn, const struct tcp_frame *frame)
{
	struct tcp_rx_message *flow = &conn->request;
	uint32_t stag = be32toh(frame->header.stag);
	uint64_t to = be64toh(frame->header.to);

	if (!frame->length)
		return true;
	if (!flow->length) {
		flow->stag = stag;
		flow->to = to;
	}
	if (stag != flow->stag)
		return tcp_fail(conn, TERMINATE_TAGGED_STAG, &frame->header,
				"the peer changed keys within a write");
	if (to != flow->to + flow->length || flow->length + frame->length < flow->length)
		return tcp_fail(conn, TERMINATE_TAGGED_BOUNDS, &frame->header,
				"the peer sent part of a write out of order");
	return true;
}

static bool take_write(struct tcp_conn *conn, const struct tcp_frame *frame)
{
	struct tcp_rx_message *flow = &conn->request;
	struct soft_fragment fragment;
	struct run run;

	if (!check_write(conn, frame))
		return false;
	run = next_run(flow, frame);
	fragment = (struct soft_fragment){
		.op = ADAPL_OP_WRITE,
		.total = run.length + run.kept,
		.length = run.length,
		.key = flow->stag,
		.addr = flow->to + run.offset,
	};
	if (!deliver(conn, frame, &fragment, run.bytes))
		return false;
	conn->written = run.offset + run.length;
	advance(flow, frame, &run);
	return true;
}

static bool take_send(struct tcp_conn *conn, const struct tcp_frame *frame)
{
	enum rdmap_opcode opcode = ddp_opcode(&frame->header);
	bool invalidates =
		opcode == RDMAP_SEND_INVALIDATE || opcode == RDMAP_SEND_SOLICITED_INVALIDATE;
	struct soft_fragment fragment;
	struct run run;

	if (!tcp_in_sequence(conn, frame, conn->request.length))
		return false;
	if (adapl_likely(is_last(frame) && !conn->request.open && !invalidates) &&
	    soft_deliver_fast(&conn->soft, frame->payload, frame->length,
			      opcode == RDMAP_SEND_SOLICITED))
		return true;
	if (!soft_find_recv(&conn->soft))
		return false;
	run = next_run(&conn->request, frame);
	fragment = (struct soft_fragment){
		.op = invalidates ? ADAPL_OP_SEND_INVALIDATE : ADAPL_OP_SEND,
		.solicited = opcode >= RDMAP_SEND_SOLICITED,
		.total = run.offset + run.length + run.kept,
		.offset = run.offset,
		.length = run.length,
		.key = be32toh(frame->header.stag),
	};
	/* An empty first segment would be taken for a whole message. */
	if ((fragment.total || is_last(frame)) && !deliver(conn, frame, &fragment, run.bytes))
		return false;
	advance(&conn->request, frame, &run);
	return true;
}

/* Its receive reports the length of the write that came just before it. */
static bool take_immediate(struct tcp_conn *conn, const struct tcp_frame *frame)
{
	const struct soft_fragment fragment = {
		.op = ADAPL_OP_WRITE_IMMED,
		.solicited = ddp_opcode(&frame->header) == RDMAP_IMMEDIATE_SOLICITED,
		.total = conn->written,
		.offset = conn->written,
		.value = be64toh(*(const tcp_be64 *)frame->payload),
	};

	return tcp_in_sequence(conn, frame, 0) && soft_deliver(&conn->soft, &fragment, NULL);
}

/* A peer whose message has failed halfway still asks what became of those before it. */
static bool is_empty_read(const struct tcp_frame *frame)
{
	return ddp_opcode(&frame->header) == RDMAP_READ &&
	       !((const struct rdmap_read *)frame->payload)->length;
}

bool tcp_take_request_frame(struct tcp_conn *conn, const struct tcp_frame *frame)
{
	enum rdmap_opcode opcode = ddp_opcode(&frame->header);
	bool taken;

	if (conn->request.open && opcode != conn->request.opcode && !is_empty_read(frame))
		return tcp_fail(conn, TERMINATE_OPCODE, &frame->header,
				"the peer began a message within another");
	if (opcode == RDMAP_WRITE)
		taken = take_write(conn, frame);
	else if (opcode == RDMAP_READ)
		taken = tcp_take_read(conn, frame);
	else if (opcode == RDMAP_ATOMIC)
		taken = tcp_take_atomic(conn, frame);
	else if (opcode >= RDMAP_IMMEDIATE)
		taken = take_immediate(conn, frame);
	else
		taken = take_send(conn, frame);
	if (!taken)
		return false;
	if (opcode != RDMAP_READ && opcode != RDMAP_ATOMIC)
		conn->acks.placed += mpa_frame_size(frame->header.length);
	if (opcode != RDMAP_WRITE && is_last(frame)) {
		conn->msn_in[be32toh(frame->header.queue)]++;
		conn->written = 0;
	}
	return true;
}

static bool check_read_response(struct tcp_conn *conn, const struct tcp_frame *frame,
				uint32_t wanted)
{
	uint32_t offset = conn->response.length;

	if (frame->length && be32toh(frame->header.stag) != TCP_SINK_STAG)
		return tcp_fail(conn, TERMINATE_TAGGED_STAG, &frame->header,
				"the peer answered a read under the wrong key");
	if ((frame->length && be64toh(frame->header.to) != offset) ||
	    frame->length > wanted - offset || (is_last(frame) && frame->length != wanted - offset))
		return tcp_fail(conn, TERMINATE_TAGGED_BOUNDS, &frame->header,
				"the peer answered a read with the wrong range");
	return true;
}

static void take_read_response(struct tcp_conn *conn, struct adapl_wr *wr,
			       const struct tcp_frame *frame)
{
	struct run run;

	if (!check_read_response(conn, frame, wr->length))
		return;
	run = next_run(&conn->response, frame);
	if (run.length || is_last(frame))
		soft_take_response(&conn->soft, run.bytes, run.length);
	advance(&conn->response, frame, &run);
}

static void take_atomic_response(struct tcp_conn *conn, struct adapl_wr *wr,
				 const struct tcp_frame *frame)
{
	const struct rdmap_atomic_response *response = (const void *)frame->payload;
	uint64_t value = be64toh(response->value);

	if (!tcp_in_sequence(conn, frame, 0))
		return;
	if (be32toh(response->id) != wr->scratch[TCP_MSN]) {
		tcp_fail(conn, TERMINATE_OTHER, &frame->header,
			 "the peer answered the wrong atomic");
		return;
	}
	conn->msn_in[RDMAP_ATOMIC_RESPONSES]++;
	soft_take_response(&conn->soft, &value, sizeof(value));
}

void tcp_take_response_frame(struct tcp_conn *conn, const struct tcp_frame *frame)
{
	bool answers_read = ddp_opcode(&frame->header) == RDMAP_READ_RESPONSE;
	struct adapl_wr *wr;

	if (tcp_awaits_empty_response(conn) && answers_read) {
		if (check_read_response(conn, frame, 0) && is_last(frame))
			tcp_take_empty_response(conn);
		return;
	}
	wr = tcp_awaits_empty_response(conn) ? NULL : soft_oldest_read(&conn->soft);
	conn->delivery.next_response += is_last(frame) && tcp_reads_out(conn);
	/* An earlier request has failed, and its completion will end the connection. */
	if (!wr && conn->soft.halted)
		return;
	if (wr)
		tcp_delivered(conn, wr->scratch[SOFT_END]);
	if (!wr || answers_read != (wr->op == ADAPL_OP_READ))
		tcp_fail(conn, answers_read ? TERMINATE_TAGGED_STAG : TERMINATE_OPCODE,
			 &frame->header, "the peer answered a request that was not made");
	else if (answers_read)
		take_read_response(conn, wr, frame);
	else
		take_atomic_response(conn, wr, frame);
}
