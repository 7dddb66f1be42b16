/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The target's acknowledgements. Where the consumer usually answers a message at once, the response
 * to an empty Read is corked so that the two share a segment. It waits in the kernel, which sends
 * it even if the process exits.
 */
#include "providers/tcp/tcp.h"

void tcp_frame_ack(struct tcp_conn *conn)
{
	struct ddp_header header = tcp_header(conn, RDMAP_WRITE);
	struct tcp_acks *acks = &conn->acks;

	acks->reported_placed = acks->placed;
	acks->reported_credit = tcp_credit(conn);
	header.stag = htobe32(acks->reported_credit);
	header.to = htobe64((uint64_t)TCP_ACK_MAGIC << 32 | acks->placed);
	tcp_frame_segment(conn, header, (struct soft_cursor){ 0 }, 0, false);
}

void tcp_send_empty_responses(struct tcp_conn *conn)
{
	struct tcp_pollset *set = tcp_set(conn);
	struct tcp_acks *acks = &conn->acks;
	bool corks;

	soft_delay_input(&acks->delay, adapl_now());
	corks = soft_delay_expects_answer(&acks->delay) && adapl_is_polled(set->soft.base.worker) &&
		!conn->soft.next && !conn->delivery.want;
	acks->corking = corks;
	tcp_transmit(conn);
	acks->corking = false;
	soft_delay_restart(&acks->delay);
	adapl_list_del(&acks->corked_node);
	if (corks && conn->phase == TCP_UP)
		adapl_list_add(&set->corked, &acks->corked_node);
}

void tcp_uncork_late(struct tcp_pollset *set, uint64_t now)
{
	adapl_list_for_each(node, &set->corked) {
		struct tcp_conn *conn = adapl_container_of(node, struct tcp_conn, acks.corked_node);

		if (adapl_is_polled(set->soft.base.worker) &&
		    !soft_delay_expired(&conn->acks.delay, now))
			break;
		adapl_list_del(node);
		tcp_uncork(conn->watch.fd);
	}
}
