/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The incoming stream, cut into frames. A request that finds no receive is buffered, and so is each
 * one after it, while responses go on being taken.
 */
#include <errno.h>

#include "providers/tcp/tcp.h"

enum {
	LAST_READS = 8,
};

/* With its CRC, even an empty tagged frame is as long as the copy. */
static inline void parse_frame(struct tcp_frame *frame, char *bytes)
{
	const struct ddp_header *header = (const struct ddp_header *)bytes;
	uint32_t size = ddp_header_size(header);

	frame->length = sizeof(header->length) + be16toh(header->length) - size;
	frame->payload = bytes + size;
	frame->header = *header;
}

static void buffer_unexpected(struct tcp_conn *conn, const char *bytes, uint32_t size)
{
	conn->acks.urgent |= !conn->blocked;
	conn->blocked = true;
	/* No receive can be posted between a hang-up and the end. */
	if (conn->hung_up)
		return;
	if (tcp_append(&conn->unexpected, bytes, size))
		conn->dev->unexpected += size;
	else
		tcp_fail(conn, TERMINATE_NO_BUFFER, (const struct ddp_header *)bytes,
			 "there is no memory for a message that waits for its receive");
}

static bool is_ack(const struct tcp_conn *conn, const struct tcp_frame *frame)
{
	return conn->peer != TCP_PEER_FOREIGN && ddp_opcode(&frame->header) == RDMAP_WRITE &&
	       !frame->length && be64toh(frame->header.to) >> 32 == TCP_ACK_MAGIC;
}

/* Only an adapter gains from frames that fit a TCP segment. */
static void identify_peer(struct tcp_conn *conn, const struct tcp_frame *first)
{
	conn->peer = is_ack(conn, first) ? TCP_PEER_ANYDAPL : TCP_PEER_FOREIGN;
	if (conn->peer == TCP_PEER_ANYDAPL)
		conn->max_ulpdu = MPA_MAX_ULPDU;
}

/* Returns whether the frame was there only to open the stream. An empty Write or Read can run. */
static bool take_first_frame(struct tcp_conn *conn, const struct tcp_frame *frame)
{
	conn->may_send = true;
	if (conn->phase == TCP_UP)
		return false;
	tcp_start(conn, (struct adapl_private_data){ 0 });
	if (conn->phase != TCP_UP)
		return true;
	if (conn->mpa.rtr_types != 1 << RDMAP_SEND || ddp_opcode(&frame->header) != RDMAP_SEND ||
	    frame->length || !(frame->header.ddp & DDP_LAST))
		return false;
	conn->msn_in[RDMAP_SENDS] += tcp_in_sequence(conn, frame, 0);
	return true;
}

/* A request completes before the receive of the answer to it, as on hardware. */
static void take_ack(struct tcp_conn *conn, const struct tcp_frame *frame)
{
	tcp_take_ack(conn, frame);
	tcp_retire(conn);
}

static void take_frame(struct tcp_conn *conn, char *bytes, uint32_t size)
{
	enum rdmap_opcode opcode = ddp_opcode((const struct ddp_header *)bytes);
	struct tcp_frame frame;

	parse_frame(&frame, bytes);
	if (adapl_unlikely(conn->peer == TCP_PEER_UNKNOWN))
		identify_peer(conn, &frame);
	if (adapl_unlikely(opcode == RDMAP_TERMINATE))
		tcp_take_terminate(conn, &frame);
	else if (adapl_unlikely(!conn->may_send) && take_first_frame(conn, &frame))
		return;
	else if (is_ack(conn, &frame))
		take_ack(conn, &frame);
	else if (opcode == RDMAP_READ_RESPONSE || opcode == RDMAP_ATOMIC_RESPONSE)
		tcp_take_response_frame(conn, &frame);
	else if (conn->blocked || (!tcp_take_request_frame(conn, &frame) && conn->phase == TCP_UP))
		buffer_unexpected(conn, bytes, size);
}

/* The size of the first frame, if all of it is there. */
static uint32_t whole_frame(const struct tcp_buffer *buffer)
{
	uint32_t size;

	if (tcp_buffered(buffer) < sizeof(tcp_be16))
		return 0;
	size = mpa_frame_size(*(const tcp_be16 *)(buffer->bytes + buffer->start));
	return size <= tcp_buffered(buffer) ? size : 0;
}

static void take_whole_frames(struct tcp_conn *conn)
{
	uint32_t size;

	while (conn->phase != TCP_CLOSED && !conn->soft.broken && (size = whole_frame(&conn->in))) {
		char *bytes = conn->in.bytes + conn->in.start;

		if (tcp_check_frame(conn, bytes))
			take_frame(conn, bytes, size);
		tcp_consume(&conn->in, size);
	}
}

/* Requests call for responses. Responses complete requests, and let those behind them start. */
static void finish_input(struct tcp_conn *conn)
{
	if (conn->phase != TCP_UP)
		return;
	if (tcp_buffered(&conn->out))
		tcp_retire(conn);
	else if (conn->num_responses)
		tcp_send_empty_responses(conn);
	else if (conn->soft.qp->sq.head || conn->acks.urgent)
		tcp_transmit(conn);
	tcp_update_events(conn);
}

/* With no room left to buffer it, the rest of a Send that has no receive stays in the socket. */
static void block_early(struct tcp_conn *conn)
{
	const struct ddp_header *header = (const void *)(conn->in.bytes + conn->in.start);

	if (conn->phase != TCP_UP || conn->blocked || tcp_buffered(&conn->in) < sizeof(*header) ||
	    ddp_opcode(header) < RDMAP_SEND || ddp_opcode(header) >= RDMAP_TERMINATE)
		return;
	conn->blocked = !soft_find_recv(&conn->soft);
	conn->acks.urgent |= conn->blocked;
}

void tcp_take_frames(struct tcp_conn *conn)
{
	take_whole_frames(conn);
	if (adapl_unlikely(tcp_is_over_budget(conn->dev)))
		block_early(conn);
	if (conn->phase == TCP_UP)
		tcp_take_kernel_acks(conn);
	finish_input(conn);
}

static const char *cause_of(int err)
{
	if (err == EBADMSG)
		return "a TLS record was altered on its way, to us or to the peer";
	return err == ETIMEDOUT ? "the peer has stopped answering" : strerror(err);
}

/* iWARP has no message for a disconnect: it is the end of the stream, between two frames. */
static void end_of_stream(struct tcp_conn *conn, int err)
{
	/* EPIPE: the peer had closed in good order before it reset the stream. */
	if (!err || err == EPIPE)
		err = conn->error == EPIPE ? 0 : conn->error;
	conn->send_closed = true;
	if (conn->phase == TCP_AWAITING_RTR || (!err && !tcp_buffered(&conn->in))) {
		conn->send_closed = err;
		soft_peer_closed(&conn->soft, ADAPL_END_DISCONNECTED);
	} else if (err && err != ECONNRESET) {
		soft_break(&conn->soft, cause_of(err));
	} else {
		adapl_log(conn->dev->ia, ADAPL_LOG_CM, "%s has gone without disconnecting",
			  adapl_addr_text(&conn->soft.base.remote).text);
		soft_end(&conn->soft, ADAPL_END_BROKEN);
	}
}

/* What may have to be buffered is taken in small reads, when there is no room for it. */
static uint32_t next_read_size(const struct tcp_conn *conn)
{
	if (adapl_unlikely(tcp_is_over_budget(conn->dev)) && !conn->soft.qp->rq.head &&
	    !conn->request.open)
		return TCP_FIRST_READ_SIZE;
	return conn->read_size;
}

/* Returns the bytes read, or an errno value negated. */
static ssize_t read_socket(struct tcp_conn *conn)
{
	ssize_t length;

	if (conn->long_reads)
		tcp_stop_timeout(conn);
	length = tcp_read(conn, next_read_size(conn));
	conn->long_reads = length >= TCP_LONG_CALL;
	if (conn->long_reads)
		tcp_stop_timeout(conn);
	if (length == (ssize_t)conn->read_size && conn->read_size < TCP_BATCH_BYTES)
		conn->read_size *= 4;
	return length;
}

bool tcp_receive(struct tcp_conn *conn)
{
	ssize_t length = read_socket(conn);

	if (length == -EAGAIN)
		return false;
	if (adapl_unlikely(length <= 0)) {
		end_of_stream(conn, (int)-length);
		return true;
	}
	tcp_take_frames(conn);
	return true;
}

void tcp_receive_rtr(struct tcp_conn *conn)
{
	adapl_worker_lock(soft_worker(&conn->soft));
	tcp_receive(conn);
	adapl_worker_unlock(soft_worker(&conn->soft));
}

/* A Terminate that came with the acknowledgement is read first. */
void tcp_take_error(struct tcp_conn *conn)
{
	if (!tcp_clear_ack_reports(conn->watch.fd) && conn->delivery.by_read)
		tcp_hang_up(conn);
	else if (tcp_is_stalled(conn) || !tcp_receive(conn))
		tcp_take_frames(conn);
}

void tcp_take_last_responses(struct tcp_conn *conn)
{
	conn->hung_up = conn->blocked = true;
	for (int i = 0; i < LAST_READS && conn->soft.qp->sq.head && !conn->soft.broken; i++) {
		if (read_socket(conn) <= 0)
			break;
		take_whole_frames(conn);
	}
}

void tcp_hang_up(struct tcp_conn *conn)
{
	conn->hung_up = true;
	while (conn->phase == TCP_UP)
		if (!tcp_receive(conn))
			end_of_stream(conn, ECONNRESET);
}

void tcp_post_recv(struct soft_conn *soft)
{
	struct tcp_conn *conn = tcp_conn_of(soft);
	struct tcp_buffer *unexpected = &conn->unexpected;
	uint32_t size;

	if (adapl_likely(!conn->blocked))
		return;
	while (conn->phase == TCP_UP && (size = whole_frame(unexpected))) {
		struct tcp_frame frame;

		parse_frame(&frame, unexpected->bytes + unexpected->start);
		if (!tcp_take_request_frame(conn, &frame))
			break;
		if (conn->phase != TCP_UP)
			return;
		tcp_consume(unexpected, size);
		conn->dev->unexpected -= size;
	}
	conn->blocked = tcp_buffered(unexpected);
	if (unexpected->size > TCP_IDLE_SPACE)
		tcp_shrink(unexpected);
	conn->acks.urgent |= conn->blocked;
	finish_input(conn);
}
