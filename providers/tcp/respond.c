/* SPDX-License-Identifier: BSD-2-Clause */
/* Serving the peer's reads and atomics. Their responses are owed in order, up to the IRD. */
#include <sys/param.h>

#include "providers/tcp/tcp.h"

static DAT_RMR_TRIPLET source_of(const struct rdmap_read *read)
{
	return (DAT_RMR_TRIPLET){ be64toh(read->to), be32toh(read->length), be32toh(read->stag) };
}

static bool may_owe(struct tcp_conn *conn, const struct tcp_frame *frame)
{
	if (!tcp_in_sequence(conn, frame, 0))
		return false;
	return conn->num_debts < conn->ird ||
	       tcp_fail(conn, TERMINATE_FATAL, &frame->header,
			"the peer has more reads outstanding than was agreed");
}

/*
 * It is sent at once, so that the requests behind it overtake it only if the socket is full. An
 * empty one has nothing to be overtaken, and waits for the end of the input.
 */
static bool owe(struct tcp_conn *conn, const struct tcp_debt *debt)
{
	conn->debts[(conn->first_debt + conn->num_debts++) % conn->ird] = *debt;
	if (ddp_opcode(&debt->header) == RDMAP_READ && !debt->read.length)
		return true;
	conn->soft.dev->dev.rdma_ops++;
	if (!tcp_buffered(&conn->out))
		tcp_transmit(conn);
	return conn->phase == TCP_UP;
}

void tcp_refuse_read(struct tcp_conn *conn, const struct tcp_debt *debt)
{
	tcp_deny(conn, DAT_MEM_PRIV_REMOTE_READ_FLAG, source_of(&debt->read), &debt->header);
}

bool tcp_take_read(struct tcp_conn *conn, const struct tcp_frame *frame)
{
	const struct tcp_debt debt = { frame->header,
				       .read = *(const struct rdmap_read *)frame->payload };

	if (!may_owe(conn, frame))
		return false;
	if (conn->peer == TCP_PEER_ANYDAPL && be64toh(debt.read.sink_to) == TCP_CREDIT_TO &&
	    !soft_find_recv(&conn->soft))
		return false;
	if (tcp_allows(conn, DAT_MEM_PRIV_REMOTE_READ_FLAG, source_of(&debt.read)))
		return owe(conn, &debt);
	tcp_refuse_read(conn, &debt);
	return false;
}

/* A set bit in the mask of an addition drops the carry out of that position. */
static uint64_t combine(const struct rdmap_atomic *atomic, uint64_t old)
{
	uint64_t value = be64toh(atomic->value), mask = be64toh(atomic->mask);

	if ((be32toh(atomic->operation) & RDMAP_ATOMIC_MASK) == RDMAP_FETCH_ADD)
		return ((old & ~mask) + (value & ~mask)) ^ ((old ^ value) & mask);
	if ((old ^ be64toh(atomic->compare)) & be64toh(atomic->compare_mask))
		return old;
	return (old & ~mask) | (value & mask);
}

static uint64_t apply(const struct rdmap_atomic *atomic)
{
	_Atomic uint64_t *word = (_Atomic uint64_t *)soft_pointer(be64toh(atomic->to));
	uint64_t old = atomic_load(word);

	while (!atomic_compare_exchange_weak(word, &old, combine(atomic, old)))
		;
	return old;
}

bool tcp_take_atomic(struct tcp_conn *conn, const struct tcp_frame *frame)
{
	const struct rdmap_atomic *atomic = (const struct rdmap_atomic *)frame->payload;
	const DAT_RMR_TRIPLET word = { be64toh(atomic->to), sizeof(uint64_t),
				       be32toh(atomic->stag) };
	uint32_t operation = be32toh(atomic->operation) & RDMAP_ATOMIC_MASK;

	if (!may_owe(conn, frame))
		return false;
	if (operation != RDMAP_FETCH_ADD && operation != RDMAP_CMP_SWAP)
		return tcp_fail(conn, TERMINATE_OPCODE, &frame->header,
				"the peer sent an unknown atomic");
	if (word.virtual_address % sizeof(uint64_t))
		return tcp_fail(conn, TERMINATE_FATAL, &frame->header,
				"the peer sent a misaligned atomic");
	if (!tcp_allows(conn, DAT_IB_MEM_PRIV_REMOTE_ATOMIC, word))
		return tcp_deny(conn, DAT_IB_MEM_PRIV_REMOTE_ATOMIC, word, &frame->header);
	return owe(conn, &(struct tcp_debt){ frame->header,
					     .atomic = { atomic->id, htobe64(apply(atomic)) } });
}

static bool frame_read_response(struct tcp_conn *conn, const struct rdmap_read *read)
{
	struct ddp_header header = tcp_header(conn, RDMAP_READ_RESPONSE);
	DAT_RMR_TRIPLET source = source_of(read);
	const DAT_LMR_TRIPLET whole = { source.virtual_address, source.segment_length, 0 };
	uint32_t room = conn->max_ulpdu + sizeof(header.length) - DDP_TAGGED_SIZE;
	uint32_t offset = conn->response_offset, length = MIN(whole.segment_length - offset, room);

	if (!tcp_allows(conn, DAT_MEM_PRIV_REMOTE_READ_FLAG, source))
		return false;
	header.stag = read->sink_stag;
	header.to = htobe64(be64toh(read->sink_to) + offset);
	if (offset + length < whole.segment_length)
		header.ddp &= ~DDP_LAST;
	/* The owner of the memory does not know that it is being read. */
	tcp_frame_segment(conn, header, (struct soft_cursor){ &whole, offset }, length, false);
	conn->response_offset = header.ddp & DDP_LAST ? 0 : offset + length;
	return true;
}

bool tcp_frame_response(struct tcp_conn *conn)
{
	const struct tcp_debt *debt = &conn->debts[conn->first_debt];

	if (ddp_opcode(&debt->header) == RDMAP_ATOMIC)
		tcp_frame_message(conn, RDMAP_ATOMIC_RESPONSE, &debt->atomic, sizeof(debt->atomic));
	else if (!frame_read_response(conn, &debt->read))
		return false;
	if (!conn->response_offset) {
		conn->first_debt = (conn->first_debt + 1) % conn->ird;
		conn->num_debts--;
	}
	return true;
}
