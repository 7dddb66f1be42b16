/* SPDX-License-Identifier: BSD-2-Clause */
/* Requests on their way into the socket. */
#include <sys/param.h>

#include "providers/tcp/tcp.h"

enum {
	/* The budget of one call of tcp_transmit(). */
	MAX_BATCHES = 4,
	/* More posts than this on one connection, without a poll, are a stream. */
	BURST = 8,
	/* A stream continues across at most this many polls. */
	MAX_GAP = 2,
	MAX_HELD = 64,
	MAX_HELD_LENGTH = 8192,
};

static enum rdmap_opcode opcode_of(const struct adapl_wr *wr)
{
	bool solicited = wr->flags & ADAPL_WR_SOLICITED;

	if (wr->op == ADAPL_OP_SEND)
		return solicited ? RDMAP_SEND_SOLICITED : RDMAP_SEND;
	if (wr->op == ADAPL_OP_SEND_INVALIDATE)
		return solicited ? RDMAP_SEND_SOLICITED_INVALIDATE : RDMAP_SEND_INVALIDATE;
	return RDMAP_WRITE;
}

static void frame_segment(struct tcp_conn *conn, const struct adapl_wr *wr)
{
	struct ddp_header header = tcp_header(conn, opcode_of(wr));
	uint32_t room = conn->max_ulpdu + sizeof(header.length) - ddp_header_size(&header);
	uint32_t offset = conn->soft.offset, length = MIN(wr->length - offset, room);

	header.stag = wr->op == ADAPL_OP_SEND ? 0 : htobe32(wr->rkey);
	/* An empty write must not pass for an acknowledgement. */
	if (header.ddp & DDP_TAGGED)
		header.to = wr->length ? htobe64(wr->remote_addr + offset) : 0;
	else
		header.offset = htobe32(offset);
	if (offset + length < wr->length)
		header.ddp &= ~DDP_LAST;
	tcp_frame_segment(conn, header, (struct soft_cursor){ wr->sge, offset }, length, true);
	conn->soft.offset = header.ddp & DDP_LAST ? 0 : offset + length;
	if (!conn->soft.offset && wr->op == ADAPL_OP_WRITE_IMMED)
		tcp_frame_message(conn,
				  wr->flags & ADAPL_WR_SOLICITED ? RDMAP_IMMEDIATE_SOLICITED :
								   RDMAP_IMMEDIATE,
				  &(uint64_t){ htobe64(wr->value) }, sizeof(uint64_t));
}

static void frame_data(struct tcp_conn *conn, struct adapl_wr *wr)
{
	uint32_t start = conn->framed;

	wr->scratch[TCP_MSN] = conn->msn_out[RDMAP_SENDS];
	if (opcode_of(wr) == RDMAP_SEND && wr->num_sge == 1 && wr->length <= TCP_SHORT)
		tcp_frame_short_send(conn, soft_pointer(wr->sge->virtual_address), wr->length);
	else
		frame_segment(conn, wr);
	conn->delivery.framed += conn->framed - start;
	if (conn->soft.offset)
		return;
	tcp_await_delivery(conn, wr);
	soft_sent(&conn->soft, SOFT_SENT, conn->delivery.framed);
}

static void frame_read(struct tcp_conn *conn, const struct adapl_wr *wr)
{
	const struct rdmap_read read = {
		.sink_stag = htobe32(TCP_SINK_STAG),
		.length = htobe32(wr->length),
		.stag = htobe32(wr->rkey),
		.to = htobe64(wr->remote_addr),
	};

	tcp_frame_message(conn, RDMAP_READ, &read, sizeof(read));
}

static void frame_atomic(struct tcp_conn *conn, const struct adapl_wr *wr)
{
	bool swaps = wr->op == ADAPL_OP_CMP_SWAP;
	const struct rdmap_atomic atomic = {
		.operation = htobe32(swaps ? RDMAP_CMP_SWAP : RDMAP_FETCH_ADD),
		.id = htobe32(wr->scratch[TCP_MSN]),
		.stag = htobe32(wr->rkey),
		.to = htobe64(wr->remote_addr),
		.value = htobe64(wr->value),
		.mask = swaps ? UINT64_MAX : 0,
		.compare = swaps ? htobe64(wr->compare) : 0,
		.compare_mask = UINT64_MAX,
	};

	tcp_frame_message(conn, RDMAP_ATOMIC, &atomic, sizeof(atomic));
}

static bool has_read_slot(struct tcp_conn *conn, struct adapl_wr *wr)
{
	if (!conn->ord) {
		adapl_log(conn->dev->ia, ADAPL_LOG_WARN,
			  "%s serves no reads or atomics: its IRD is 0",
			  adapl_addr_text(&conn->soft.base.remote).text);
		soft_fail(&conn->soft, wr, DAT_DTO_ERR_REMOTE_RESPONDER);
	}
	return tcp_reads_out(conn) < conn->ord;
}

/* An acknowledgement goes ahead of any other message, for it may be what the peer waits for. */
static void begin_message(struct tcp_conn *conn)
{
	if (tcp_has_new_ack(conn))
		tcp_frame_ack(conn);
}

static bool begin_request(struct tcp_conn *conn, struct adapl_wr *wr)
{
	/* A signaled request must not wait for its completion behind a long message. */
	if (wr->length > MAX_HELD_LENGTH)
		tcp_frame_query(conn);
	if ((adapl_op_has(wr->op, ADAPL_OP_HAS_RESPONSE) && !has_read_slot(conn, wr)) ||
	    !tcp_take_credit(conn, wr))
		return false;
	begin_message(conn);
	return true;
}

/* Returns false if it has to wait. */
static bool frame_request(struct tcp_conn *conn, struct adapl_wr *wr)
{
	if (!conn->may_send || (!conn->soft.offset && !begin_request(conn, wr)))
		return false;
	if (!adapl_op_has(wr->op, ADAPL_OP_HAS_RESPONSE)) {
		frame_data(conn, wr);
		return true;
	}
	wr->scratch[TCP_MSN] = conn->msn_out[RDMAP_REQUESTS];

	if (wr->op == ADAPL_OP_READ)
		frame_read(conn, wr);
	else
		frame_atomic(conn, wr);
	soft_sent(&conn->soft, SOFT_AWAITING_RESPONSE, conn->delivery.framed);
	return true;
}

static bool may_frame(const struct tcp_conn *conn)
{
	const struct tcp_batch *batch = conn->context->batch;

	return !conn->send_closed && !conn->response_fault && !tcp_buffered(&conn->out) &&
	       batch->length < TCP_BATCH_BYTES &&
	       batch->count + ADAPL_MAX_SGE + 2 <= TCP_BATCH_PIECES;
}

static void end_batch(struct tcp_conn *conn)
{
	const struct adapl_wr *next = conn->soft.next;

	/* A bind starts, and a failed request completes, only when all before it have completed. */
	if (conn->soft.halted || (next && next->op == ADAPL_OP_BIND))
		tcp_want_ack(conn);
	/* A message that was halted halfway is never finished. */
	if (conn->soft.halted)
		conn->soft.offset = 0;
	if (conn->soft.offset || conn->soft.response_offset || !conn->may_send)
		return;
	if (conn->acks.urgent || conn->delivery.want == TCP_WANT_CREDIT)
		begin_message(conn);
	conn->acks.urgent = false;
	tcp_frame_query(conn);
}

/* No message starts before the last has ended. Returns false if a response has lost its key. */
static bool frame_response(struct tcp_conn *conn)
{
	if (!conn->soft.response_offset)
		begin_message(conn);
	conn->response_next = false;
	return tcp_frame_response(conn);
}

/* Requests and responses alternate, and no message starts before the last has ended. */
static bool send_request(struct soft_conn *soft, struct adapl_wr *wr)
{
	struct tcp_conn *conn = tcp_conn_of(soft);

	if (!may_frame(conn))
		return false;
	if (soft->response_offset || (conn->num_responses && conn->response_next && !soft->offset))
		return frame_response(conn);
	conn->response_next = true;
	return frame_request(conn, wr);
}

static void flush(struct soft_conn *soft)
{
	struct tcp_conn *conn = tcp_conn_of(soft);

	while (conn->num_responses && !soft->offset && may_frame(conn))
		frame_response(conn);
	if (!conn->send_closed && !conn->response_fault &&
	    (conn->context->batch->length || !tcp_buffered(&conn->out)))
		end_batch(conn);
	if (conn->context->batch->length)
		tcp_send_batch(conn);
}

const struct soft_tx_ops tcp_tx = { .send = send_request,
				    .sequence = tcp_sequence,
				    .flush = flush };

bool tcp_retire(struct tcp_conn *conn)
{
	bool retired = soft_retire(&conn->soft, &tcp_tx, false);

	if (retired)
		conn->retire_poll = tcp_set(conn)->polls;
	return retired;
}

/* Returns whether it made progress. */
static bool transmit_batch(struct tcp_conn *conn)
{
	uint32_t framed = conn->framed, queued = conn->soft.qp->sq.count;
	bool retired;

	soft_advance(&conn->soft, &tcp_tx, false);
	retired = conn->soft.qp->sq.count != queued;
	if (retired)
		conn->retire_poll = tcp_set(conn)->polls;
	if (conn->response_fault && conn->phase == TCP_UP)
		tcp_refuse_frame(conn, conn->response_fault,
				 &conn->responses[conn->first_response].header);
	return retired || conn->framed != framed;
}

bool tcp_transmit(struct tcp_conn *conn)
{
	uint32_t sent = conn->sent;
	bool worked = false, more = true;

	conn->num_held = 0;
	adapl_list_del(&conn->held_node);
	tcp_send_queued(conn);
	for (int i = 0; more && i < MAX_BATCHES; i++) {
		more = transmit_batch(conn);
		if (conn->phase != TCP_UP)
			return true;
		worked |= more;
		more = more && (conn->soft.next || conn->num_responses || conn->delivery.want);
	}
	conn->unfinished = more;
	if (conn->sent != sent) {
		tcp_expect_acknowledgement(conn);
		if (!conn->acks.corking && !conn->long_reads)
			soft_poll_timer_restart_early(&tcp_set(conn)->poll_timer);
	}
	tcp_update_events(conn);
	return worked || conn->sent != sent;
}

/*
 * In polling mode, a stream of posts is batched until the next poll. Waiting for a completion does
 * not end the stream.
 */
static bool is_in_stream(struct tcp_conn *conn)
{
	unsigned int polls = tcp_set(conn)->polls;

	if (polls != conn->burst_poll) {
		conn->streaming = conn->burst > BURST && MIN(polls - conn->burst_poll,
							     polls - conn->retire_poll) <= MAX_GAP;
		conn->burst_poll = polls;
		conn->burst = 0;
	}
	return adapl_is_polled(soft_worker(&conn->soft)) &&
	       (++conn->burst > BURST || conn->streaming);
}

void tcp_post(struct soft_conn *soft, struct adapl_wr *wr)
{
	struct tcp_conn *conn = tcp_conn_of(soft);

	soft_delay_answer(&conn->acks.delay);
	/* The socket is full, and will say when it has room. */
	if (tcp_buffered(&conn->out)) {
		tcp_update_events(conn);
	} else if (!is_in_stream(conn) || wr->length > MAX_HELD_LENGTH ||
		   conn->num_held == MAX_HELD) {
		tcp_transmit(conn);
	} else if (!conn->num_held++) {
		adapl_list_add(&tcp_set(conn)->held, &conn->held_node);
		adapl_poll_again(soft_worker(soft));
	}
}

void tcp_signal(struct soft_conn *soft)
{
	struct tcp_conn *conn = tcp_conn_of(soft);

	tcp_want_ack(conn);
	tcp_transmit(conn);
}
