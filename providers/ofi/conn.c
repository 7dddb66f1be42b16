/* SPDX-License-Identifier: BSD-2-Clause */
/* Connections: the handshake in the inner connection's private data, and their end. */
#include <stdlib.h>

#include "providers/ofi/fab.h"

/* How long the peer's last packet may come after the inner connection's end. */
static const uint64_t last_packet_time = 2000 * ADAPL_MS;

/* The link's private data, and then the consumer's. */
struct joined {
	uint8_t bytes[ADAPL_MAX_PRIVATE_DATA];
};

static struct adapl_private_data join(struct joined *to, const void *own, uint32_t size,
				      struct adapl_private_data data)
{
	adapl_assert(size + data.size <= ADAPL_MAX_PRIVATE_DATA);
	memcpy(to->bytes, own, size);
	if (data.size)
		memcpy(to->bytes + size, data.bytes, data.size);
	return (struct adapl_private_data){ to->bytes, size + data.size };
}

static struct adapl_private_data with_hello(struct joined *to, const struct fab_conn *conn,
					    struct adapl_private_data data)
{
	struct fab_hello hello = conn->set->endpoint->hello;

	hello.header = conn->header;
	return join(to, &hello, sizeof(hello), data);
}

static struct fab_conn *conn_of(struct soft_conn *outer)
{
	return fab_conn_of(soft_channel_of(outer));
}

static struct fab_domain *domain_of(const struct fab_conn *conn)
{
	return fab_domain_of(conn->channel.conn.domain);
}

static void copy_addresses(struct fab_conn *conn)
{
	struct adapl_conn *to = &conn->channel.conn.base, *from = &conn->inner->base;

	to->local = from->local;
	to->remote = from->remote;
	to->local_port = from->local_port;
	to->remote_port = from->remote_port;
}

/* From here on packets can come. It needs both locks. */
static int add_to_endpoint(struct fab_conn *conn)
{
	struct fab_pollset *set = fab_pollset_of(&conn->channel.conn.set->base);
	int err = fab_start_pollset(set);

	if (!err)
		err = fab_table_add(&set->endpoint->conns, &conn->header);
	if (!err)
		conn->set = set;
	return err;
}

static int attach_peer(struct fab_conn *conn)
{
	conn->channel.mtu = MIN(conn->channel.mtu, le32toh(conn->remote.mtu));
	return fab_attach_peer(conn);
}

static int accept_conn(struct soft_channel *channel, struct adapl_private_data data)
{
	struct fab_conn *conn = fab_conn_of(channel);
	struct adapl_worker *worker = soft_worker(&channel->conn);
	struct joined joined;
	int err;

	adapl_worker_lock(worker);
	err = add_to_endpoint(conn);
	if (!err)
		err = attach_peer(conn);
	adapl_worker_unlock(worker);
	return err ? err :
		     soft_inner_accept(conn->inner, &channel->conn, &conn->inner_qp,
				       with_hello(&joined, conn, data));
}

static void reject_conn(struct soft_channel *channel, struct adapl_private_data data)
{
	const struct fab_rejection rejection = fab_rejection(true);
	struct soft_conn *inner = fab_conn_of(channel)->inner;
	struct joined joined;

	soft_inner_reject(inner, join(&joined, &rejection, sizeof(rejection), data));
}

/* The inner connection always ends in order, so that the peer waits for the last packet. */
static void close_conn(struct soft_channel *channel)
{
	struct fab_conn *conn = fab_conn_of(channel);

	adapl_timer_stop(&conn->end_timer);
	if (conn->inner)
		soft_inner_disconnect(conn->inner);
	if (conn->peer)
		fab_detach_peer(conn);
	if (conn->set)
		fab_table_remove(&conn->set->endpoint->conns, &conn->header);
	conn->set = NULL;
}

static void free_conn(struct soft_channel *channel)
{
	struct fab_conn *conn = fab_conn_of(channel);

	if (conn->inner)
		soft_conn_destroy(conn->inner);
	adapl_free(conn);
}

static const struct soft_channel_ops channel_ops = {
	.send = fab_send,
	.close = close_conn,
	.free = free_conn,
	.accept = accept_conn,
	.reject = reject_conn,
};

/* What has arrived may end the connection first, and with a better reason. */
static void end_timer_expired(struct adapl_timer *timer)
{
	struct fab_conn *conn = adapl_container_of(timer, struct fab_conn, end_timer);
	struct soft_conn *outer = &conn->channel.conn;

	fab_drain(conn->set);
	if (outer->ending)
		return;
	if (conn->peer_disconnected)
		soft_peer_closed(outer, ADAPL_END_DISCONNECTED);
	else if (conn->peer_gone)
		soft_channel_hang_up(&conn->channel);
	else
		soft_break(outer, conn->failure);
}

/* A peer that has disconnected and exited also makes sends fail, and that is no fault. */
void fab_fail(struct fab_conn *conn, const char *cause)
{
	if (conn->failure || conn->peer_gone)
		return;
	conn->failure = cause;
	if (conn->channel.conn.up)
		adapl_timer_start(conn->set->base.loop, &conn->end_timer, last_packet_time);
}

static struct fab_conn *new_conn(struct fab_domain *domain, struct adapl_qp *qp)
{
	struct fab_conn *conn = calloc(1, sizeof(*conn));

	if (!conn)
		return NULL;
	soft_channel_init(&conn->channel, &domain->base, &channel_ops, qp,
			  le32toh(domain->hello.mtu), FAB_WINDOW);
	adapl_list_init(&conn->blocked_node);
	adapl_timer_init(&conn->end_timer, end_timer_expired);
	return conn;
}

int fab_connect(struct soft_domain *base, struct adapl_qp *qp, const union adapl_addr *addr,
		DAT_CONN_QUAL qual, struct adapl_private_data data, struct soft_conn **out)
{
	struct soft_domain *tcp = fab_domain_of(base)->tcp;
	struct soft_conn *inner;
	struct fab_conn *conn;
	struct joined joined;
	int err;

	if (qp->datagram)
		return tcp->link->connect(tcp, qp, addr, qual, data, out);
	conn = new_conn(fab_domain_of(base), qp);
	if (!conn)
		return ENOMEM;
	adapl_worker_lock(qp->pollset->worker);
	err = add_to_endpoint(conn);
	adapl_worker_unlock(qp->pollset->worker);
	if (!err)
		err = tcp->link->connect(tcp, qp, addr, qual, with_hello(&joined, conn, data),
					 &inner);
	if (err) {
		adapl_worker_lock(qp->pollset->worker);
		soft_conn_destroy(&conn->channel.conn);
		adapl_worker_unlock(qp->pollset->worker);
		return err;
	}
	conn->inner = inner;
	soft_inner_attach(inner, &conn->channel.conn, &conn->inner_qp);
	copy_addresses(conn);
	*out = &conn->channel.conn;
	return 0;
}

/* The peer gets this end's hello, from which it can tell the same. */
static void refuse(struct fab_domain *domain, struct soft_conn *inner, const char *why)
{
	const struct fab_rejection rejection = fab_rejection(false);
	const struct adapl_private_data hello = { &domain->hello, sizeof(domain->hello) };
	struct joined joined;

	adapl_log_limited(domain->ia, ADAPL_LOG_WARN, "refused a connection from %s: %s",
			  adapl_addr_text(&inner->base.remote).text, why);
	soft_inner_reject(inner, join(&joined, &rejection, sizeof(rejection), hello));
}

static bool take_request(struct adapl_listener *listener, struct soft_conn *inner,
			 struct adapl_private_data data)
{
	struct fab_domain *domain = fab_domain_of(inner->domain->outer);
	struct fab_conn *conn = new_conn(domain, NULL);
	struct fab_mismatch why;

	if (!conn)
		return false;
	conn->inner = inner;
	copy_addresses(conn);
	if (!fab_parse_hello(&data, &domain->hello, &conn->remote, &why))
		refuse(domain, inner, why.text);
	else if (soft_request(listener, &conn->channel.conn, false, data))
		return true;
	/* The tcp link frees its own. */
	conn->inner = NULL;
	soft_conn_destroy(&conn->channel.conn);
	return false;
}

static void fail_connect(struct soft_conn *outer, const char *why)
{
	soft_explain(outer, "%s", why);
	soft_end(outer, ADAPL_END_REFUSED);
}

static void inner_established(struct soft_conn *outer, struct adapl_private_data data)
{
	struct fab_conn *conn = conn_of(outer);
	struct fab_mismatch why;

	copy_addresses(conn);
	/* The passive end has had its peer since it accepted. */
	if (!conn->peer && !fab_parse_hello(&data, &domain_of(conn)->hello, &conn->remote, &why)) {
		fail_connect(outer, why.text);
	} else if (!conn->peer && attach_peer(conn)) {
		fail_connect(outer, "the fabric does not take the peer's address");
	} else {
		/* A failure since the accept was of other connections' packets. */
		conn->failure = NULL;
		soft_channel_start(&conn->channel, data);
	}
}

static void inner_ended(struct soft_conn *outer, enum adapl_end_reason reason,
			struct adapl_private_data data)
{
	struct fab_conn *conn = conn_of(outer);
	struct fab_mismatch why;

	conn->peer_gone = true;
	conn->peer_disconnected = reason == ADAPL_END_DISCONNECTED;
	if (outer->established)
		adapl_timer_start(conn->set->base.loop, &conn->end_timer,
				  conn->peer_disconnected ? last_packet_time : 0);
	else if (reason != ADAPL_END_REJECTED)
		soft_end(outer, reason);
	else if (fab_parse_rejection(&data, &domain_of(conn)->hello, &why))
		soft_rejected(outer, data);
	else
		fail_connect(outer, why.text);
}

const struct soft_outer_ops fab_outer_ops = {
	.request = take_request,
	.established = inner_established,
	.ended = inner_ended,
};
