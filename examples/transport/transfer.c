/* SPDX-License-Identifier: BSD-2-Clause */
/* Sends, writes and reads, piece by piece: first the initiator's side, then the target's. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "unix.h"

static uint32_t piece_at(uint32_t offset, uint32_t total)
{
	return MIN(total - offset, UX_PIECE);
}

static void fail_request(struct ux_conn *conn, DAT_DTO_COMPLETION_STATUS status)
{
	adapl_complete(conn->qp, conn->qp->sq.head, status);
	ux_end(conn, ADAPL_END_BROKEN);
}

static void ask(struct ux_conn *conn)
{
	const struct adapl_wr *wr = conn->qp->sq.head;
	struct ux_header header = { .type = UX_SEND, .offset = conn->offset };
	char payload[UX_PIECE];
	uint32_t length;

	if (!wr || conn->asking)
		return;
	if (!ux_is_registered(conn->qp->pd, wr)) {
		fail_request(conn, DAT_DTO_ERR_LOCAL_PROTECTION);
		return;
	}
	header.total = wr->length;
	header.solicited = !!(wr->flags & ADAPL_WR_SOLICITED);
	if (wr->op != ADAPL_OP_SEND) {
		header.type = wr->op == ADAPL_OP_READ ? UX_READ : UX_WRITE;
		header.key = wr->rkey;
		header.addr = wr->remote_addr;
	}
	length = header.type == UX_READ ? 0 : piece_at(conn->offset, wr->length);
	ux_gather(payload, wr->sge, conn->offset, length);
	conn->asking = true;
	ux_transmit(conn, header, payload, length);
}

void ux_post(struct adapl_conn *base, struct adapl_wr *wr)
{
	(void)wr;
	ask(ux_conn_of(base));
}

void ux_take_answer(struct ux_conn *conn, const struct ux_packet *packet)
{
	struct adapl_wr *wr = conn->qp->sq.head;
	uint32_t length;

	if (!conn->asking) {
		ux_end(conn, ADAPL_END_BROKEN);
		return;
	}
	length = piece_at(conn->offset, wr->length);
	if (packet->header.status) {
		fail_request(conn, packet->header.status);
	} else if (packet->length != (wr->op == ADAPL_OP_READ ? length : 0)) {
		fail_request(conn, DAT_DTO_ERR_BAD_RESPONSE);
	} else if (packet->length && !ux_is_registered(conn->qp->pd, wr)) {
		fail_request(conn, DAT_DTO_ERR_LOCAL_PROTECTION);
	} else {
		ux_scatter(wr->sge, packet->payload, conn->offset, packet->length);
		conn->asking = false;
		conn->offset += length;
		if (conn->offset == wr->length) {
			conn->offset = 0;
			adapl_complete(conn->qp, wr, DAT_DTO_SUCCESS);
		}
		ask(conn);
	}
}

static void answer(struct ux_conn *conn, const char *payload, uint32_t length)
{
	ux_transmit(conn, (struct ux_header){ .type = UX_ANSWER }, payload, length);
}

static void refuse(struct ux_conn *conn, DAT_DTO_COMPLETION_STATUS status, const char *cause)
{
	adapl_log(conn->dev->base.ia, ADAPL_LOG_WARN, "a connection is broken: %s", cause);
	ux_transmit(conn, (struct ux_header){ .type = UX_ANSWER, .status = status }, NULL, 0);
	ux_end(conn, ADAPL_END_BROKEN);
}

static void take_send(struct ux_conn *conn, const struct ux_packet *packet)
{
	const struct ux_header *header = &packet->header;
	const struct adapl_wr *recv = conn->qp->rq.head;

	if (header->total > recv->length) {
		adapl_received(conn->qp, DAT_DTO_ERR_LOCAL_LENGTH, 0, 0, 0);
		refuse(conn, DAT_DTO_ERR_REMOTE_RESPONDER, "a message is longer than its receive");
	} else if (header->total && !ux_is_registered(conn->qp->pd, recv)) {
		adapl_received(conn->qp, DAT_DTO_ERR_LOCAL_PROTECTION, 0, 0, 0);
		refuse(conn, DAT_DTO_ERR_REMOTE_RESPONDER, "a receive's memory has been freed");
	} else {
		ux_scatter(recv->sge, packet->payload, header->offset, packet->length);
		answer(conn, NULL, 0);
		if (header->offset + packet->length == header->total)
			adapl_received(conn->qp, DAT_DTO_SUCCESS, header->total,
				       header->solicited ? ADAPL_RECV_SOLICITED : 0, 0);
	}
}

static void take_rdma(struct ux_conn *conn, const struct ux_packet *packet)
{
	const struct ux_header *header = &packet->header;
	const DAT_LMR_TRIPLET range = { header->addr, header->total, header->key };
	bool reads = header->type == UX_READ;

	if (!ux_allows(conn->qp->pd, &range,
		       reads ? DAT_MEM_PRIV_REMOTE_READ_FLAG : DAT_MEM_PRIV_REMOTE_WRITE_FLAG)) {
		refuse(conn, DAT_DTO_ERR_REMOTE_ACCESS,
		       "the peer's key does not allow its request");
	} else if (reads) {
		answer(conn, (char *)(uintptr_t)(header->addr + header->offset),
		       piece_at(header->offset, header->total));
	} else {
		ux_scatter(&range, packet->payload, header->offset, packet->length);
		answer(conn, NULL, 0);
	}
}

/* Without an answer the peer's later requests wait too, while ours go on. */
static void hold(struct ux_conn *conn, const struct ux_packet *packet)
{
	conn->held = malloc(sizeof(*packet));
	if (conn->held)
		memcpy(conn->held, packet, sizeof(*packet));
	else
		refuse(conn, DAT_DTO_ERR_REMOTE_RESPONDER, "there is no memory for a message");
}

void ux_take_request(struct ux_conn *conn, const struct ux_packet *packet)
{
	const struct ux_header *header = &packet->header;

	if (conn->held || header->offset > header->total ||
	    packet->length > header->total - header->offset)
		refuse(conn, DAT_DTO_ERR_REMOTE_RESPONDER, "the peer broke the protocol");
	else if (header->type != UX_SEND)
		take_rdma(conn, packet);
	else if (conn->qp->rq.head)
		take_send(conn, packet);
	else
		hold(conn, packet);
}

void ux_post_recv(struct adapl_conn *base, struct adapl_wr *wr)
{
	struct ux_conn *conn = ux_conn_of(base);
	struct ux_packet *packet = conn->held;

	(void)wr;
	conn->held = NULL;
	if (packet)
		take_send(conn, packet);
	free(packet);
}
