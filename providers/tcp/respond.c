/* SPDX-License-Identifier: BSD-2-Clause */
/* Serving the peer's reads and atomics. Their responses are queued in order, up to the IRD. */
#include <sys/param.h>

#include "providers/tcp/tcp.h"

static DAT_RMR_TRIPLET source_of(const struct rdmap_read *read)
{
	return (DAT_RMR_TRIPLET){ be64toh(read->to), be32toh(read->length), be32toh(read->stag) };
}

static bool has_ird_room(struct tcp_conn *conn, const struct tcp_frame *frame)
{
	if (!tcp_in_sequence(conn, frame, 0))
		return false;
	return conn->num_responses < conn->ird ||
	       tcp_fail(conn, TERMINATE_FATAL, &frame->header,
			"the peer has more reads outstanding than was agreed");
}

/*
 * It is sent at once, so that the requests behind it overtake it only if the socket is full. An
 * empty one has nothing to be overtaken, and waits for the end of the input.
 */
static bool queue_response(struct tcp_conn *conn, const struct tcp_response *response)
{
	conn->responses[(conn->first_response + conn->num_responses++) % conn->ird] = *response;
	if (ddp_opcode(&response->header) == RDMAP_READ && !response->read.length)
		return true;
	adapl_count_rdma(soft_worker(&conn->soft));
	if (!tcp_buffered(&conn->out))
		tcp_transmit(conn);
	return conn->phase == TCP_UP;
}

bool tcp_take_read(struct tcp_conn *conn, const struct tcp_frame *frame)
{
	const struct tcp_response response = { frame->header,
					       .read = *(const struct rdmap_read *)frame->payload };
	enum soft_fault fault;

	if (!has_ird_room(conn, frame))
		return false;
	if (conn->peer == TCP_PEER_ANYDAPL && be64toh(response.read.sink_to) == TCP_CREDIT_TO &&
	    !soft_find_recv(&conn->soft))
		return false;
	fault = soft_check_key(&conn->soft, source_of(&response.read),
			       DAT_MEM_PRIV_REMOTE_READ_FLAG);
	/* It is checked again as each frame is made. */
	soft_release_key(&conn->soft);
	return fault ? tcp_refuse_frame(conn, fault, &response.header) :
		       queue_response(conn, &response);
}

bool tcp_take_atomic(struct tcp_conn *conn, const struct tcp_frame *frame)
{
	const struct rdmap_atomic *atomic = (const struct rdmap_atomic *)frame->payload;
	uint32_t operation = be32toh(atomic->operation) & RDMAP_ATOMIC_MASK;
	const struct soft_fragment fragment = {
		.op = operation == RDMAP_FETCH_ADD ? ADAPL_OP_FETCH_ADD : ADAPL_OP_CMP_SWAP,
		.total = sizeof(uint64_t),
		.key = be32toh(atomic->stag),
		.addr = be64toh(atomic->to),
		.value = be64toh(atomic->value),
		.compare = be64toh(atomic->compare),
		.carry_mask = be64toh(atomic->mask),
		.keep_mask = ~be64toh(atomic->mask),
		.ignore_mask = ~be64toh(atomic->compare_mask),
	};
	uint64_t old;
	bool done;

	if (!has_ird_room(conn, frame))
		return false;
	if (operation != RDMAP_FETCH_ADD && operation != RDMAP_CMP_SWAP)
		return tcp_fail(conn, TERMINATE_OPCODE, &frame->header,
				"the peer sent an unknown atomic");
	conn->terminate.bad_header = &frame->header;
	done = soft_do_atomic(&conn->soft, &fragment, &old);
	conn->terminate.bad_header = NULL;
	return done && queue_response(conn, &(struct tcp_response){
						    frame->header,
						    .atomic = { atomic->id, htobe64(old) } });
}

static bool frame_read_response(struct tcp_conn *conn, const struct rdmap_read *read)
{
	struct ddp_header header = tcp_header(conn, RDMAP_READ_RESPONSE);
	DAT_RMR_TRIPLET source = source_of(read);
	const DAT_LMR_TRIPLET whole = { source.virtual_address, source.segment_length, 0 };
	uint32_t room = conn->max_ulpdu + sizeof(header.length) - DDP_TAGGED_SIZE;
	uint32_t offset = conn->soft.response_offset,
		 length = MIN(whole.segment_length - offset, room);

	conn->response_fault = soft_check_key(&conn->soft, source, DAT_MEM_PRIV_REMOTE_READ_FLAG);
	if (conn->response_fault)
		return false;
	header.stag = read->sink_stag;
	header.to = htobe64(be64toh(read->sink_to) + offset);
	if (offset + length < whole.segment_length)
		header.ddp &= ~DDP_LAST;
	/* Its owner may change the memory after the CRC is taken, or unbind the window over it. */
	tcp_frame_segment(conn, header, (struct soft_cursor){ &whole, offset }, length,
			  !conn->crc && !soft_holds_window(&conn->soft));
	soft_release_key(&conn->soft);
	conn->soft.response_offset = header.ddp & DDP_LAST ? 0 : offset + length;
	return true;
}

bool tcp_frame_response(struct tcp_conn *conn)
{
	const struct tcp_response *response = &conn->responses[conn->first_response];

	if (ddp_opcode(&response->header) == RDMAP_ATOMIC)
		tcp_frame_message(conn, RDMAP_ATOMIC_RESPONSE, &response->atomic,
				  sizeof(response->atomic));
	else if (!frame_read_response(conn, &response->read))
		return false;
	if (!conn->soft.response_offset) {
		conn->first_response = (conn->first_response + 1) % conn->ird;
		conn->num_responses--;
	}
	return true;
}
