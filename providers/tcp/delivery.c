/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Tracking delivery at the initiator. It requests an acknowledgement with an empty Read, whose
 * response follows the placement of everything before it. For a peer that cannot take such a Read,
 * TCP's acknowledgement is used instead. Our own provider also sends unsolicited acknowledgements
 * (ack.c).
 */
#include "providers/tcp/tcp.h"

enum {
	/* A request's headers, and those of the empty Read that may follow it. */
	REQUEST_OVERHEAD = 128,
	/* No request starts beyond this, so that the longest cannot make sequence numbers wrap. */
	MAX_UNDELIVERED = 1 << 30,
};

/*
 * Unsignaled requests are queried after this delay, so that a later disconnect does not flush them.
 * TCP's acknowledgements are checked too, since the kernel's report of them can be missing.
 */
static const uint64_t check_delay = 10 * ADAPL_MS;

static void check_later(struct tcp_conn *conn)
{
	if (!adapl_list_linked(&conn->delivery.timer.node))
		adapl_timer_start_roughly(conn->context->loop, &conn->delivery.timer, check_delay);
}

static void check(struct adapl_timer *timer)
{
	struct tcp_conn *conn = adapl_container_of(timer, struct tcp_conn, delivery.timer);

	tcp_take_kernel_acks(conn);
	if (!conn->delivery.by_read && conn->delivery.num_queries)
		check_later(conn);
	tcp_signal(&conn->soft);
}

void tcp_delivery_init(struct tcp_conn *conn)
{
	conn->delivery.next_response = 1;
	adapl_timer_init(&conn->delivery.timer, check);
}

/* Soft-iWARP can answer an empty Read with stale data. Its handshake offers no such Read. */
void tcp_choose_acknowledgement(struct tcp_conn *conn, const struct mpa_params *theirs)
{
	/* An IRD that the consumers have agreed on has no extra slots. */
	if (theirs->ird == MPA_LIMIT)
		conn->ord = MAX(conn->soft.qp->reads_out, 1);
	conn->delivery.by_read =
		conn->ord && (!theirs->enhanced || theirs->rtr_types & 1 << RDMAP_READ);
	if (!conn->delivery.by_read)
		conn->peer = TCP_PEER_FOREIGN;
}

void tcp_delivered(struct tcp_conn *conn, uint32_t sequence)
{
	struct tcp_delivery *delivery = &conn->delivery;

	if (soft_is_delivered(tcp_sequence(&conn->soft), sequence))
		return;
	delivery->delivered = sequence;
	if (soft_is_delivered(tcp_sequence(&conn->soft), delivery->asked))
		delivery->asked = sequence;
	if (delivery->asked == delivery->framed)
		delivery->num_unasked = 0;
	delivery->uncredited = MIN(delivery->uncredited, delivery->framed - sequence);
}

unsigned int tcp_reads_out(const struct tcp_conn *conn)
{
	return conn->msn_out[RDMAP_REQUESTS] - conn->delivery.next_response;
}

static void record_query(struct tcp_delivery *delivery, uint32_t mark)
{
	delivery->queries[(delivery->first_query + delivery->num_queries++) % TCP_MAX_QUERIES] =
		(struct tcp_query){ mark, delivery->framed };
	delivery->asked = delivery->framed;
	delivery->num_unasked = 0;
	delivery->want = TCP_WANT_NOTHING;
}

static void answer_query(struct tcp_conn *conn)
{
	struct tcp_delivery *delivery = &conn->delivery;

	tcp_delivered(conn, delivery->queries[delivery->first_query].sequence);
	delivery->first_query = (delivery->first_query + 1) % TCP_MAX_QUERIES;
	delivery->num_queries--;
}

void tcp_frame_empty_read(struct tcp_conn *conn)
{
	bool credit = conn->delivery.want == TCP_WANT_CREDIT;
	const struct rdmap_read read = { .sink_stag = htobe32(TCP_SINK_STAG),
					 .sink_to = credit ? htobe64(TCP_CREDIT_TO) : 0,
					 .stag = htobe32(TCP_SINK_STAG) };

	record_query(&conn->delivery, conn->msn_out[RDMAP_REQUESTS]);
	tcp_frame_message(conn, RDMAP_READ, &read, sizeof(read));
}

void tcp_frame_query(struct tcp_conn *conn)
{
	struct tcp_delivery *delivery = &conn->delivery;

	if (delivery->want == TCP_WANT_ACK && delivery->asked == delivery->framed)
		delivery->want = TCP_WANT_NOTHING;
	if (!delivery->want || delivery->num_queries == TCP_MAX_QUERIES)
		return;
	if (!delivery->by_read) {
		check_later(conn);
		tcp_send_batch(conn);
		record_query(delivery, conn->sent + tcp_buffered(&conn->out));
		/* TCP delays its acknowledgement of one segment, but not of a second. */
		tcp_frame_message(conn, RDMAP_WRITE, NULL, 0);
	} else if (tcp_reads_out(conn) < conn->ord) {
		tcp_frame_empty_read(conn);
	}
}

bool tcp_awaits_empty_response(const struct tcp_conn *conn)
{
	const struct tcp_delivery *delivery = &conn->delivery;

	return delivery->by_read && delivery->num_queries &&
	       delivery->queries[delivery->first_query].mark == delivery->next_response;
}

void tcp_take_empty_response(struct tcp_conn *conn)
{
	answer_query(conn);
	conn->delivery.next_response++;
}

void tcp_take_kernel_acks(struct tcp_conn *conn)
{
	struct tcp_delivery *delivery = &conn->delivery;
	uint32_t unacked, end;

	if (delivery->by_read || delivery->delivered == delivery->framed)
		return;
	/* What could not be sent is in neither count. */
	if (conn->error)
		return;
	unacked = tcp_buffered(&conn->out) + tcp_in_flight(conn->watch.fd);
	end = conn->sent + tcp_buffered(&conn->out);
	while (delivery->num_queries &&
	       end - delivery->queries[delivery->first_query].mark >= unacked)
		answer_query(conn);
	if (!unacked)
		tcp_delivered(conn, delivery->framed);
}

void tcp_take_ack(struct tcp_conn *conn, const struct tcp_frame *frame)
{
	soft_take_credits(&conn->soft, be32toh(frame->header.stag) - 1);
	tcp_delivered(conn, (uint32_t)be64toh(frame->header.to));
}

/*
 * The target has to buffer a send that has no receive, and all that follows it, or else stop
 * reading the acknowledgements behind them. So at most SOFT_UNCREDITED_BYTES are sent beyond the
 * credits.
 */
bool tcp_take_credit(struct tcp_conn *conn, const struct adapl_wr *wr)
{
	struct tcp_delivery *delivery = &conn->delivery;
	bool is_send = adapl_op_has(wr->op, ADAPL_OP_SENDS);
	uint32_t cost =
		REQUEST_OVERHEAD + (adapl_op_has(wr->op, ADAPL_OP_HAS_RESPONSE) ? 0 : wr->length);

	if (adapl_unlikely(delivery->framed - delivery->delivered > MAX_UNDELIVERED)) {
		tcp_want_ack(conn);
		return false;
	}
	if (conn->peer == TCP_PEER_FOREIGN || soft_has_credits(&conn->soft, is_send)) {
		delivery->uncredited = 0;
	} else if (delivery->uncredited + cost <= SOFT_UNCREDITED_BYTES) {
		delivery->uncredited += cost;
	} else {
		if (!delivery->out_of_credit && is_send)
			delivery->want = TCP_WANT_CREDIT;
		else
			tcp_want_ack(conn);
		delivery->out_of_credit = true;
		return false;
	}
	if (delivery->want == TCP_WANT_CREDIT)
		delivery->want = TCP_WANT_ACK;
	delivery->out_of_credit = false;
	return true;
}

void tcp_await_delivery(struct tcp_conn *conn, const struct adapl_wr *wr)
{
	struct tcp_delivery *delivery = &conn->delivery;
	/* For emulated immediates, the core has doubled what the consumer asked for. */
	uint32_t depth = conn->soft.qp->sq_depth / (conn->soft.dev->base.caps.immed_size ? 1 : 2);

	/* Unsignaled requests must not fill the queue. */
	if (!(wr->flags & ADAPL_WR_UNSIGNALED) || ++delivery->num_unasked >= depth / 2)
		tcp_want_ack(conn);
	else
		check_later(conn);
}
