/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The incoming stream, cut into frames. A request that finds no receive is parked, and so is each
 * one after it, while responses go on being taken.
 */
#include <errno.h>

#include "providers/tcp/tcp.h"

static void park(struct tcp_conn *conn, const char *bytes, uint32_t size)
{
	/* No receive can be posted between a hang-up and the end. */
	if (!conn->hung_up && !tcp_append(&conn->parked, bytes, size))
		tcp_fail(conn, TERMINATE_NO_BUFFER, (const struct ddp_header *)bytes,
			 "there is no memory for a message that waits for its receive");
	conn->blocked = true;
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
	if (conn->greeting.starts != 1 << RDMAP_SEND || ddp_opcode(&frame->header) != RDMAP_SEND ||
	    frame->length || !(frame->header.ddp & DDP_LAST))
		return false;
	conn->msn_in[RDMAP_SENDS] += tcp_in_sequence(conn, frame, 0);
	return true;
}

static void take_frame(struct tcp_conn *conn, char *bytes, uint32_t size)
{
	struct tcp_frame frame = tcp_parse_frame(bytes);
	enum rdmap_opcode opcode = ddp_opcode(&frame.header);

	if (adapl_unlikely(opcode == RDMAP_TERMINATE))
		tcp_take_terminate(conn, &frame);
	else if (adapl_unlikely(!conn->may_send) && take_first_frame(conn, &frame))
		return;
	else if (opcode == RDMAP_READ_RESPONSE || opcode == RDMAP_ATOMIC_RESPONSE)
		tcp_take_response_frame(conn, &frame);
	else if (conn->blocked || (!tcp_take_request_frame(conn, &frame) && conn->phase == TCP_UP))
		park(conn, bytes, size);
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

void tcp_take_frames(struct tcp_conn *conn)
{
	uint32_t size;

	while (conn->phase != TCP_CLOSED && (size = whole_frame(&conn->in))) {
		char *bytes = conn->in.bytes + conn->in.start;

		if (tcp_check_frame(conn, bytes))
			take_frame(conn, bytes, size);
		tcp_consume(&conn->in, size);
	}
	/* Responses complete requests, and let those behind them start. */
	if (conn->phase == TCP_UP && conn->soft.qp->sq.head && !tcp_buffered(&conn->out))
		tcp_transmit(conn);
	else if (conn->phase == TCP_UP)
		tcp_retire(conn);
	tcp_mind(conn);
}

/* iWARP has no message for a disconnect: it is the end of the stream, between two frames. */
static void end_of_stream(struct tcp_conn *conn, int err)
{
	/* EPIPE: the peer had closed in good order before it reset the stream. */
	if (!err || err == EPIPE)
		err = conn->error == EPIPE ? 0 : conn->error;
	conn->mute = true;
	if (conn->phase == TCP_STARTING || (!err && !tcp_buffered(&conn->in))) {
		conn->mute = err;
		tcp_end(conn, ADAPL_END_DISCONNECTED);
	} else if (err && err != ECONNRESET) {
		soft_break(&conn->soft, DAT_DTO_SUCCESS,
			   err == ETIMEDOUT ? "the peer has stopped answering" : strerror(err));
	} else {
		adapl_log(conn->dev->ia, ADAPL_LOG_CM, "%s has gone without disconnecting",
			  adapl_addr_text(&conn->soft.conn.remote).text);
		tcp_end(conn, ADAPL_END_BROKEN);
	}
}

/*
 * A peer that made many connections and then ended one is reported in that order: programs count
 * their ESTABLISHED events before they expect any other.
 */
static void establish_others(struct tcp_device *dev)
{
	adapl_list_for_each(node, &dev->starting) {
		struct tcp_conn *conn = adapl_container_of(node, struct tcp_conn, node);
		ssize_t length = tcp_fill(&conn->in, conn->watch.fd, conn->appetite);

		if (length > 0)
			tcp_take_frames(conn);
		else if (length != -EAGAIN)
			end_of_stream(conn, (int)-length);
	}
}

bool tcp_receive(struct tcp_conn *conn)
{
	ssize_t length = tcp_fill(&conn->in, conn->watch.fd, conn->appetite);

	if (length == -EAGAIN)
		return false;
	if (adapl_unlikely(length <= 0)) {
		if (conn->phase == TCP_UP)
			establish_others(conn->dev);
		end_of_stream(conn, (int)-length);
		return true;
	}
	if (length == (ssize_t)conn->appetite && conn->appetite < TCP_BATCH_BYTES)
		conn->appetite *= 4;
	tcp_take_frames(conn);
	return true;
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
	struct tcp_conn *conn = tcp_conn_of(&soft->conn);
	struct tcp_buffer *parked = &conn->parked;
	uint32_t size;

	if (adapl_likely(!conn->blocked))
		return;
	while (conn->phase == TCP_UP && (size = whole_frame(parked))) {
		struct tcp_frame frame = tcp_parse_frame(parked->bytes + parked->start);

		if (!tcp_take_request_frame(conn, &frame))
			break;
		tcp_consume(parked, size);
	}
	conn->blocked = tcp_buffered(parked);
	if (!conn->blocked && parked->size > TCP_BATCH_BYTES)
		tcp_release(parked);
	tcp_mind(conn);
}
