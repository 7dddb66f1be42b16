/* SPDX-License-Identifier: BSD-2-Clause */
/* Requests on their way into the socket, and their completion. */
#include <sys/param.h>

#include "providers/tcp/tcp.h"

enum {
	/* What one connection gets before the others, and the consumer, have their turn. */
	MAX_BATCHES = 4,
	/* More posts than this on one connection, without a poll, are a stream. */
	BURST = 8,
	/* It goes on after as many polls as this. */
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
	uint32_t offset = conn->request_offset, length = MIN(wr->length - offset, room);

	header.stag = wr->op == ADAPL_OP_SEND ? 0 : htobe32(wr->rkey);
	/* An empty write must not pass for an acknowledgement. */
	if (header.ddp & DDP_TAGGED)
		header.to = wr->length ? htobe64(wr->remote_addr + offset) : 0;
	else
		header.offset = htobe32(offset);
	if (offset + length < wr->length)
		header.ddp &= ~DDP_LAST;
	tcp_frame_segment(conn, header, (struct soft_cursor){ wr->sge, offset }, length, true);
	conn->request_offset = header.ddp & DDP_LAST ? 0 : offset + length;
	if (!conn->request_offset && wr->op == ADAPL_OP_WRITE_IMMED)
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
	if (conn->request_offset)
		return;
	tcp_await_delivery(conn, wr);
	soft_sent(&conn->soft, SOFT_SENT);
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
			  adapl_addr_text(&conn->soft.conn.remote).text);
		soft_fail(&conn->soft, wr, DAT_DTO_ERR_REMOTE_RESPONDER);
	}
	return conn->soft.reads < MAX(conn->soft.qp->reads_out, 1) &&
	       tcp_reads_out(conn) < conn->ord;
}

/* An acknowledgement goes ahead of any other message, for it may be what the peer waits for. */
static void begin_message(struct tcp_conn *conn)
{
	if (tcp_has_new_ack(conn))
		tcp_frame_ack(conn);
}

static bool begin_request(struct tcp_conn *conn, struct adapl_wr *wr)
{
	/* What is signaled must not complete only after a long message behind it. */
	if (wr->length > MAX_HELD_LENGTH)
		tcp_frame_query(conn);
	if ((soft_has_response(wr) && !has_read_slot(conn, wr)) || !tcp_take_credit(conn, wr))
		return false;
	begin_message(conn);
	return true;
}

/* Returns false if no request can go on. */
static bool frame_request(struct tcp_conn *conn)
{
	struct adapl_wr *wr = soft_next_request(&conn->soft);

	if (!wr || !conn->may_send || (!conn->request_offset && !begin_request(conn, wr)))
		return false;
	if (!soft_has_response(wr)) {
		frame_data(conn, wr);
		return true;
	}
	wr->scratch[TCP_MSN] = conn->msn_out[RDMAP_REQUESTS];
	wr->scratch[TCP_END] = conn->delivery.framed;
	if (wr->op == ADAPL_OP_READ)
		frame_read(conn, wr);
	else
		frame_atomic(conn, wr);
	soft_sent(&conn->soft, SOFT_AWAITING_RESPONSE);
	return true;
}

static bool has_room(const struct tcp_batch *batch)
{
	return batch->length < TCP_BATCH_BYTES &&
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
		conn->request_offset = 0;
	if (conn->request_offset || conn->response_offset || !conn->may_send)
		return;
	if (conn->acks.urgent || conn->delivery.want == TCP_WANT_CREDIT)
		begin_message(conn);
	conn->acks.urgent = false;
	tcp_frame_query(conn);
}

/* No message starts before the last has ended. Returns false if a response has lost its key. */
static bool fill_batch(struct tcp_conn *conn)
{
	while (has_room(conn->dev->batch) && !tcp_buffered(&conn->out)) {
		bool responds = conn->response_offset ||
				(conn->num_debts && conn->response_next && !conn->request_offset);

		if (!responds && frame_request(conn)) {
			conn->response_next = true;
			continue;
		}
		if (!conn->num_debts || conn->request_offset)
			break;
		if (!conn->response_offset)
			begin_message(conn);
		if (!tcp_frame_response(conn))
			return false;
		conn->response_next = false;
	}
	end_batch(conn);
	return true;
}

static bool is_finished(const struct tcp_conn *conn, struct adapl_wr *wr)
{
	if (*soft_state(wr) != SOFT_SENT)
		return *soft_state(wr) == SOFT_DONE;
	return tcp_is_delivered(conn, wr->scratch[TCP_END]);
}

bool tcp_retire(struct tcp_conn *conn)
{
	struct adapl_qp *qp = conn->soft.qp;
	struct adapl_wr *wr = qp->sq.head, *last = NULL;

	for (; wr && is_finished(conn, wr); wr = wr->next)
		last = wr;
	if (last) {
		conn->retire_poll = conn->dev->polls;
		adapl_complete(qp, last, DAT_DTO_SUCCESS);
	}
	if (!wr || *soft_state(wr) < SOFT_FAILED)
		return last;
	soft_retire_failed(&conn->soft);
	return true;
}

/* Returns whether it got anywhere. */
static bool transmit_batch(struct tcp_conn *conn)
{
	uint32_t framed = conn->framed;
	bool allowed = conn->send_closed || tcp_buffered(&conn->out) || fill_batch(conn), retired;

	if (conn->dev->batch->length)
		tcp_send_batch(conn);
	retired = tcp_retire(conn);
	if (!allowed && conn->phase == TCP_UP)
		tcp_refuse_read(conn, &conn->debts[conn->first_debt]);
	return retired || conn->framed != framed;
}

bool tcp_transmit(struct tcp_conn *conn)
{
	uint32_t sent = conn->sent;
	bool worked = false, more = true;

	conn->num_held = 0;
	adapl_list_del(&conn->held_node);
	tcp_send_queued(conn);
	/* A bind starts only when everything before it has completed. */
	for (int i = 0; more && i < MAX_BATCHES; i++) {
		more = transmit_batch(conn);
		if (conn->phase != TCP_UP)
			return true;
		worked |= more;
		more = more && (conn->soft.next || conn->num_debts || conn->delivery.want);
	}
	conn->unfinished = more;
	if (conn->sent != sent) {
		tcp_expect_acknowledgement(conn);
		if (!conn->acks.corking && !conn->long_reads)
			tcp_restart_timeout_early(conn->dev);
	}
	tcp_update_events(conn);
	return worked || conn->sent != sent;
}

/* A poller's stream is gathered until its next poll. The wait for a completion does not end it. */
static bool is_in_stream(struct tcp_conn *conn)
{
	unsigned int polls = conn->dev->polls;

	if (polls != conn->burst_poll) {
		conn->streaming = conn->burst > BURST && MIN(polls - conn->burst_poll,
							     polls - conn->retire_poll) <= MAX_GAP;
		conn->burst_poll = polls;
		conn->burst = 0;
	}
	return conn->dev->soft->dev.polled && (++conn->burst > BURST || conn->streaming);
}

void tcp_post(struct soft_conn *soft, struct adapl_wr *wr)
{
	struct tcp_conn *conn = tcp_conn_of(&soft->conn);
	struct tcp_device *dev = conn->dev;

	soft_enqueue(soft, wr);
	if (conn->acks.sent_at)
		tcp_take_answer(conn);
	/* The socket is full, and will say when it has room. */
	if (tcp_buffered(&conn->out)) {
		tcp_update_events(conn);
	} else if (!is_in_stream(conn) || wr->length > MAX_HELD_LENGTH ||
		   conn->num_held == MAX_HELD) {
		tcp_transmit(conn);
	} else if (!conn->num_held++) {
		adapl_list_add(&dev->held, &conn->held_node);
		adapl_poll_again(dev->ia);
	}
}

void tcp_signal(struct adapl_conn *base)
{
	struct tcp_conn *conn = tcp_conn_of(base);

	tcp_want_ack(conn);
	tcp_transmit(conn);
}
