/* SPDX-License-Identifier: BSD-2-Clause */
/* Frames: making them, gathering them into one system call, and checking those that arrive. */
#include <errno.h>
#include <isa-l/crc.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "providers/tcp/tcp.h"

enum {
	/* A shorter payload costs less to copy than to hand to the kernel as a piece of its own. */
	MIN_REFERENCE = 2048,
	/* The same under TLS, where each piece takes records of its own. */
	MIN_TLS_REFERENCE = 16 << 10,
	ANY_LENGTH = UINT8_MAX,
};

static const struct {
	uint8_t queue;
	uint8_t length; /* of the payload; a message with a set length has one segment */
} formats[RDMAP_OPCODES] = {
	[RDMAP_WRITE] = { RDMAP_TAGGED, ANY_LENGTH },
	[RDMAP_READ] = { RDMAP_REQUESTS, sizeof(struct rdmap_read) },
	[RDMAP_READ_RESPONSE] = { RDMAP_TAGGED, ANY_LENGTH },
	[RDMAP_SEND] = { RDMAP_SENDS, ANY_LENGTH },
	[RDMAP_SEND_INVALIDATE] = { RDMAP_SENDS, ANY_LENGTH },
	[RDMAP_SEND_SOLICITED] = { RDMAP_SENDS, ANY_LENGTH },
	[RDMAP_SEND_SOLICITED_INVALIDATE] = { RDMAP_SENDS, ANY_LENGTH },
	[RDMAP_TERMINATE] = { RDMAP_TERMINATES, ANY_LENGTH },
	[RDMAP_IMMEDIATE] = { RDMAP_SENDS, sizeof(tcp_be64) },
	[RDMAP_IMMEDIATE_SOLICITED] = { RDMAP_SENDS, sizeof(tcp_be64) },
	[RDMAP_ATOMIC] = { RDMAP_REQUESTS, sizeof(struct rdmap_atomic) },
	[RDMAP_ATOMIC_RESPONSE] = { RDMAP_ATOMIC_RESPONSES, sizeof(struct rdmap_atomic_response) },
};

/* It starts from all ones, and is inverted at the end. */
static uint32_t add_crc(uint32_t crc, const void *bytes, size_t length)
{
	return crc32_iscsi((unsigned char *)bytes, (int)length, crc);
}

struct ddp_header tcp_header(const struct tcp_conn *conn, enum rdmap_opcode opcode)
{
	struct ddp_header header = { .ddp = DDP_VERSION | DDP_LAST,
				     .rdmap = RDMAP_VERSION | opcode };
	enum rdmap_queue queue = formats[opcode].queue;

	if (queue == RDMAP_TAGGED) {
		header.ddp |= DDP_TAGGED;
		header.stag = htobe32(TCP_SINK_STAG);
	} else {
		header.queue = htobe32(queue);
		header.msn = htobe32(conn->msn_out[queue]);
	}
	return header;
}

/* Makes the next `length` bytes of the batch's own space part of it. */
static char *extend(struct tcp_batch *batch, uint32_t length)
{
	struct iovec *last = &batch->pieces[batch->count ? batch->count - 1 : 0];
	char *space = batch->copies + batch->copied;

	if (batch->count && (char *)last->iov_base + last->iov_len == space)
		last->iov_len += length;
	else
		batch->pieces[batch->count++] = (struct iovec){ space, length };
	batch->copied += length;
	return space;
}

static uint32_t refer(struct tcp_conn *conn, struct soft_cursor from, uint32_t length, uint32_t crc)
{
	struct tcp_batch *batch = conn->context->batch;
	struct iovec *pieces = batch->pieces + batch->count;
	unsigned int count = soft_to_iovec(from, length, pieces);

	for (unsigned int i = 0; conn->crc && i < count; i++)
		crc = add_crc(crc, pieces[i].iov_base, pieces[i].iov_len);
	batch->count += count;
	return crc;
}

void tcp_frame_segment(struct tcp_conn *conn, struct ddp_header header, struct soft_cursor from,
		       uint32_t length, bool by_reference)
{
	struct tcp_batch *batch = conn->context->batch;
	uint32_t size = ddp_header_size(&header), padding = -length % 4, crc = UINT32_MAX;
	bool copies = length < (conn->tls ? MIN_TLS_REFERENCE : MIN_REFERENCE) || !by_reference;
	char *next = extend(batch, size + (copies ? length : 0)), *unsummed = next;

	header.length = htobe16(size - sizeof(header.length) + length);
	/* The batch has room for the excess of a tagged one. */
	memcpy(next, &header, sizeof(header));
	if (copies) {
		soft_gather(next + size, from, length);
	} else {
		crc = refer(conn, from, length, conn->crc ? add_crc(crc, next, size) : 0);
		unsummed = next + size;
	}
	next = extend(batch, padding + sizeof(tcp_le32));
	*(tcp_le32 *)next = 0;
	next += padding;
	*(tcp_le32 *)next = conn->crc ? htole32(~add_crc(crc, unsummed, next - unsummed)) : 0;

	batch->length += mpa_frame_size(header.length);
	conn->framed += mpa_frame_size(header.length);
	if ((header.ddp & (DDP_TAGGED | DDP_LAST)) == DDP_LAST)
		conn->msn_out[be32toh(header.queue)]++;
}

/* Each field is stored once, in place: a copy of the header would wait for those stores. */
void tcp_frame_short_send(struct tcp_conn *conn, const void *payload, uint32_t length)
{
	uint32_t size = mpa_frame_size(htobe16(DDP_UNTAGGED_SIZE - sizeof(tcp_be16) + length));
	struct tcp_batch *batch = conn->context->batch;
	char *bytes = extend(batch, size), *crc = bytes + size - sizeof(tcp_le32);
	struct ddp_header *header = (struct ddp_header *)bytes;

	/* The padding lies in the word before the CRC. */
	*(tcp_le32 *)(crc - sizeof(tcp_le32)) = 0;
	header->length = htobe16(DDP_UNTAGGED_SIZE - sizeof(header->length) + length);
	header->ddp = DDP_VERSION | DDP_LAST;
	header->rdmap = RDMAP_VERSION | RDMAP_SEND;
	header->stag = header->offset = 0;
	header->queue = htobe32(RDMAP_SENDS);
	header->msn = htobe32(conn->msn_out[RDMAP_SENDS]++);
	soft_copy_short(bytes + DDP_UNTAGGED_SIZE, payload, length);
	*(tcp_le32 *)crc = conn->crc ? htole32(~add_crc(UINT32_MAX, bytes, crc - bytes)) : 0;
	batch->length += size;
	conn->framed += size;
}

void tcp_frame_message(struct tcp_conn *conn, enum rdmap_opcode opcode, const void *payload,
		       uint32_t length)
{
	const DAT_LMR_TRIPLET whole = { (uintptr_t)payload, length, 0 };

	tcp_frame_segment(conn, tcp_header(conn, opcode), (struct soft_cursor){ &whole, 0 }, length,
			  false);
}

/* Earlier input may explain the failure, so the receive path ends the connection. */
static void stop_sending(struct tcp_conn *conn, int err)
{
	conn->send_closed = true;
	conn->error = err;
	shutdown(conn->watch.fd, SHUT_RD);
}

static int send_flags(const struct tcp_conn *conn)
{
	return conn->acks.corking ? MSG_MORE : 0;
}

void tcp_send_queued(struct tcp_conn *conn)
{
	ssize_t sent =
		conn->send_closed ? 0 : tcp_drain(&conn->out, conn->watch.fd, send_flags(conn));

	if (sent < 0)
		stop_sending(conn, (int)-sent);
	else
		conn->sent += sent;
}

/* send() and sendmsg() are cancellation points. */
static size_t send_pieces(struct tcp_conn *conn, struct tcp_batch *batch)
{
	struct msghdr message = { .msg_iov = batch->pieces, .msg_iovlen = batch->count };
	int flags = MSG_NOSIGNAL | send_flags(conn);
	long sent = batch->count == 1 ? syscall(SYS_sendto, conn->watch.fd, batch->copies,
						(size_t)batch->length, flags, NULL, 0) :
					syscall(SYS_sendmsg, conn->watch.fd, &message, flags);

	if (adapl_unlikely(sent < 0 && errno != EAGAIN))
		stop_sending(conn, errno);
	return MAX(sent, 0);
}

/* The rest is copied, so that no memory is used once the lock has been released. */
static void queue_pieces(struct tcp_conn *conn, const struct tcp_batch *batch, size_t sent)
{
	for (unsigned int i = 0; i < batch->count && !conn->send_closed; i++) {
		const struct iovec *piece = &batch->pieces[i];
		size_t taken = MIN(sent, piece->iov_len);

		sent -= taken;
		if (taken < piece->iov_len &&
		    !tcp_queue(conn, (char *)piece->iov_base + taken, piece->iov_len - taken))
			stop_sending(conn, ENOMEM);
	}
}

void tcp_send_batch(struct tcp_conn *conn)
{
	struct tcp_batch *batch = conn->context->batch;
	bool sends = batch->length && !conn->send_closed && !tcp_buffered(&conn->out);
	size_t sent;

	if (batch->length >= TCP_LONG_CALL)
		tcp_stop_timeout(conn);
	if (sends)
		adapl_list_del(&conn->acks.corked_node);
	sent = sends && !conn->tls ? send_pieces(conn, batch) : 0;
	conn->sent += sent;
	queue_pieces(conn, batch, sent);
	if (sends && conn->tls)
		tcp_send_queued(conn);
	batch->count = batch->length = batch->copied = 0;
}

static bool check_header(struct tcp_conn *conn, const struct ddp_header *header, uint32_t length)
{
	enum rdmap_opcode opcode = ddp_opcode(header);
	bool tagged = header->ddp & DDP_TAGGED;

	if ((header->ddp & DDP_VERSION_MASK) != DDP_VERSION)
		return tcp_fail(conn,
				tagged ? TERMINATE_TAGGED_VERSION : TERMINATE_UNTAGGED_VERSION,
				header, "the peer uses an unknown version of DDP");
	if ((header->rdmap & RDMAP_VERSION_MASK) != RDMAP_VERSION)
		return tcp_fail(conn, TERMINATE_RDMAP_VERSION, header,
				"the peer uses an unknown version of RDMAP");
	if (opcode >= RDMAP_OPCODES || tagged != (formats[opcode].queue == RDMAP_TAGGED))
		return tcp_fail(conn, TERMINATE_OPCODE, header,
				"the peer sent an unknown operation");
	if (!tagged && be32toh(header->queue) != formats[opcode].queue)
		return tcp_fail(conn, TERMINATE_QUEUE, header,
				"the peer sent a message to the wrong queue");
	if (formats[opcode].length != ANY_LENGTH &&
	    (length != formats[opcode].length || !(header->ddp & DDP_LAST)))
		return tcp_fail(conn, TERMINATE_OTHER, header,
				"the peer sent a message of the wrong length for its operation");
	return true;
}

bool tcp_check_frame(struct tcp_conn *conn, const char *bytes)
{
	const struct ddp_header *header = (const struct ddp_header *)bytes;
	uint32_t summed = mpa_frame_size(header->length) - sizeof(tcp_le32);
	uint32_t size = sizeof(header->length) + be16toh(header->length);

	if (conn->crc &&
	    ~add_crc(UINT32_MAX, bytes, summed) != le32toh(*(const tcp_le32 *)(bytes + summed)))
		return tcp_fail(conn, TERMINATE_CRC, NULL, "a frame arrived with a bad CRC");
	if (size < ddp_header_size(header))
		return tcp_fail(conn, TERMINATE_OTHER, NULL,
				"the peer sent a frame that is shorter than its header");
	return check_header(conn, header, size - ddp_header_size(header));
}

bool tcp_in_sequence(struct tcp_conn *conn, const struct tcp_frame *frame, uint32_t offset)
{
	const struct ddp_header *header = &frame->header;

	if (be32toh(header->msn) != conn->msn_in[be32toh(header->queue)])
		return tcp_fail(conn, TERMINATE_MSN, header,
				"the peer sent a message out of order");
	if (be32toh(header->offset) != offset)
		return tcp_fail(conn, TERMINATE_OFFSET, header,
				"the peer sent part of a message out of order");
	return true;
}
