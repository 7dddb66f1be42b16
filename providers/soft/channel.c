/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A channel as a connection of the engine, and when it acknowledges. That is once for each batch of
 * input. Where the consumer usually answers at once, it is delayed so that the answer can carry it.
 */
#include "providers/soft/packet.h"

static uint32_t unacknowledged(const struct soft_channel *channel)
{
	const struct soft_stream *streams = channel->streams;

	return streams[SOFT_REQUESTS].taken - streams[SOFT_REQUESTS].told +
	       streams[SOFT_RESPONSES].taken - streams[SOFT_RESPONSES].told;
}

static bool awaits_answer(struct soft_channel *channel)
{
	uint64_t now = adapl_now();

	if (channel->has_input)
		soft_delay_input(&channel->delay, now);
	channel->has_input = false;
	return soft_delay_expects_answer(&channel->delay) &&
	       !soft_delay_expired(&channel->delay, now) &&
	       unacknowledged(channel) < channel->window / 4;
}

static void end_after_peer(struct soft_channel *channel)
{
	bool orderly = channel->has_close && !(channel->close_flags & SOFT_PACKET_BROKEN);

	soft_peer_closed(&channel->conn, orderly ? ADAPL_END_DISCONNECTED : ADAPL_END_BROKEN);
}

static bool serve(struct soft_channel *channel, bool may_delay)
{
	struct soft_conn *conn = &channel->conn;
	bool worked = soft_channel_take_held(channel);

	if (conn->up && soft_channel_is_finished(channel)) {
		end_after_peer(channel);
		return true;
	}
	if (conn->up && conn->qp->sq.head)
		worked |= soft_channel_advance(channel);
	if (!conn->up || channel->blocked || !unacknowledged(channel))
		return worked;
	if (may_delay && awaits_answer(channel)) {
		soft_channel_schedule(channel);
		return worked;
	}
	soft_channel_send_ack(channel);
	if (!soft_delay_expects_answer(&channel->delay))
		soft_delay_restart(&channel->delay);
	return worked;
}

bool soft_channel_progress(struct soft_pollset *set, bool may_delay)
{
	struct adapl_list batch;
	bool worked = false;

	if (adapl_list_empty(&set->progress))
		return false;
	/* A channel may put itself back on the list, for the next call. */
	adapl_list_add(&set->progress, &batch);
	adapl_list_del(&set->progress);
	while (!adapl_list_empty(&batch)) {
		struct adapl_list *node = batch.next;

		adapl_list_del(node);
		worked |= serve(adapl_container_of(node, struct soft_channel, progress_node),
				may_delay);
	}
	return worked;
}

void soft_channel_resume(struct soft_channel *channel)
{
	channel->blocked = false;
	soft_channel_schedule(channel);
}

void soft_channel_hang_up(struct soft_channel *channel)
{
	struct soft_conn *conn = &channel->conn;

	if (conn->established && conn->up)
		end_after_peer(channel);
	else if (conn->qp)
		soft_end(conn, ADAPL_END_REFUSED);
	else
		soft_abandon(conn);
}

static void post(struct soft_conn *conn, struct adapl_wr *wr)
{
	struct soft_channel *channel = soft_channel_of(conn);

	(void)wr;
	soft_delay_answer(&channel->delay);
	soft_channel_advance(channel);
}

static void post_recv(struct soft_conn *conn)
{
	if (adapl_likely(!conn->starved))
		return;
	conn->starved = false;
	serve(soft_channel_of(conn), false);
}

static void drain(struct soft_conn *conn)
{
	struct soft_channel *channel = soft_channel_of(conn);

	if (channel->ops->drain && !conn->peer_closed && !conn->broken)
		channel->ops->drain(channel);
	if (conn->up && channel->has_close)
		soft_remote_fault(conn, channel->close_fault);
}

static void close_channel(struct soft_conn *conn)
{
	struct soft_channel *channel = soft_channel_of(conn);

	if (conn->up && !conn->peer_closed)
		soft_channel_send_close(channel);
	adapl_list_del(&channel->progress_node);
	channel->ops->close(channel);
}

static void free_channel(struct soft_conn *conn)
{
	struct soft_channel *channel = soft_channel_of(conn);

	soft_channel_free_held(channel);
	channel->ops->free(channel);
}

static const struct soft_conn_ops conn_ops = {
	.accept = soft_channel_accept,
	.reject = soft_channel_reject,
	.post = post,
	.post_recv = post_recv,
	.tx = &soft_channel_tx,
	.drain = drain,
	.close = close_channel,
	.free = free_channel,
};

void soft_channel_init(struct soft_channel *channel, struct soft_domain *domain,
		       const struct soft_channel_ops *ops, struct adapl_qp *qp, uint32_t mtu,
		       uint32_t window)
{
	soft_conn_init(&channel->conn, domain, &conn_ops, qp);
	channel->ops = ops;
	channel->mtu = mtu;
	channel->window = window;
	for (enum soft_stream_id id = 0; id < SOFT_STREAMS; id++)
		adapl_list_init(&channel->streams[id].held);
	adapl_list_init(&channel->progress_node);
}

void soft_channel_start(struct soft_channel *channel, struct adapl_private_data data)
{
	adapl_assert(channel->mtu >= SOFT_MIN_MTU);
	soft_established(&channel->conn, data);
	/* Packets may have overtaken the end of the handshake. */
	serve(channel, false);
}
