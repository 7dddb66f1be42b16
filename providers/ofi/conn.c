/* SPDX-License-Identifier: BSD-2-Clause */
/* A connection from its start to its end, and what the core hears of it. */
#include <errno.h>
#include <stdlib.h>

#include "providers/ofi/fab.h"

/* How long a failure waits for the hang-up that explains it, and a hang-up for the last results. */
static const uint64_t grace = 100 * ADAPL_MS;

static void grace_expired(struct adapl_timer *timer)
{
	struct fab_conn *conn = adapl_container_of(timer, struct fab_conn, grace);

	fab_read_events(conn->dev, conn->dev->eq);
	fab_drain_cq(conn->cq);
	fab_end(conn, conn->hung_up && !conn->notes ? ADAPL_END_DISCONNECTED : ADAPL_END_BROKEN);
	fab_settle_soon(conn->dev);
}

struct fab_conn *fab_new_conn(struct fab_device *dev, enum fab_state state)
{
	struct fab_conn *conn = calloc(1, sizeof(*conn));

	if (!conn)
		return NULL;
	if (dev->notes) {
		conn->notes = calloc(1, sizeof(*conn->notes));
		if (!conn->notes) {
			adapl_free(conn);
			return NULL;
		}
		conn->notes->conn = conn;
	}
	conn->dev = dev;
	conn->state = state;
	adapl_timer_init(&conn->grace, grace_expired);
	adapl_list_init(&conn->stirred_node);
	adapl_list_init(&conn->accepting_node);
	adapl_list_init(&conn->pd_node);
	adapl_list_init(&conn->starved_node);
	return conn;
}

void fab_free_conn(struct adapl_conn *base)
{
	adapl_free(fab_conn(base)->notes);
	adapl_free(fab_conn(base));
}

void fab_stir(struct fab_conn *conn)
{
	if (!adapl_list_linked(&conn->stirred_node))
		adapl_list_add(&conn->dev->stirred, &conn->stirred_node);
}

void fab_end(struct fab_conn *conn, enum adapl_end_reason why)
{
	if (!conn->ended)
		conn->ending = why;
	conn->ended = true;
	fab_stir(conn);
}

void fab_settle_soon(struct fab_device *dev)
{
	if (!adapl_list_empty(&dev->stirred))
		adapl_poll_again(dev->base.ia);
}

static struct adapl_private_data data_of(const struct fab_conn *conn)
{
	return (struct adapl_private_data){ conn->data, conn->data_size };
}

/* The fabric may accept an initiator that has left, so a note must come from it first. */
static void establish(struct fab_conn *conn)
{
	union adapl_addr own;
	size_t size = sizeof(own);

	if (conn->state == FAB_ESTABLISHED || !conn->connected ||
	    (conn->state == FAB_ACCEPTING && conn->notes && !conn->notes->heard))
		return;
	adapl_list_del(&conn->accepting_node);
	if (conn->state == FAB_CONNECTING && conn->ep && !fi_getname(&conn->ep->fid, &own, &size))
		conn->base.local_port = fab_import_address(&conn->base.local, &own, size);
	conn->state = FAB_ESTABLISHED;
	adapl_conn_established(&conn->base, data_of(conn));
	conn->data_size = 0;
}

/* A peer that made several connections and then ended one expects them reported in that order. */
static void establish_accepted(struct fab_device *dev)
{
	if (adapl_list_empty(&dev->accepting))
		return;
	fab_read_events(dev, dev->eq);
	fab_drain_all(dev);
	adapl_list_for_each(node, &dev->accepting)
		establish(adapl_container_of(node, struct fab_conn, accepting_node));
}

/* The fabric hangs up on a transfer that meets a dead key, but its owner has told us first. */
static void blame_request(struct fab_conn *conn)
{
	struct adapl_wr *wr = conn->qp->sq.head;
	const struct fab_known_key *known;

	if (!wr || wr == conn->next_request || wr->op == ADAPL_OP_SEND || !wr->length)
		return;
	known = &conn->notes->known[wr->rkey % FAB_KNOWN_KEYS];
	if (known->key == wr->rkey && !known->valid)
		conn->request_fault = DAT_DTO_ERR_REMOTE_ACCESS;
}

/* Decides what a hang-up or a flushed operation means, or waits for more to go by. */
static void judge(struct fab_conn *conn)
{
	if (conn->hung_up && (conn->notes || conn->state != FAB_ESTABLISHED)) {
		if (conn->state == FAB_ESTABLISHED)
			blame_request(conn);
		fab_end(conn, ADAPL_END_BROKEN);
	} else if (conn->hung_up && (conn->stopped || !fab_pending(&conn->tx))) {
		fab_end(conn, ADAPL_END_DISCONNECTED);
	} else if (!adapl_list_linked(&conn->grace.node)) {
		adapl_timer_start(conn->dev->base.ia, &conn->grace, grace);
	}
}

static void report_ending(struct fab_conn *conn)
{
	if (conn->connect_error == EPROTO)
		adapl_conn_explain(
			&conn->base,
			"the peer does not answer in version %d of the ofi provider's protocol",
			FAB_VERSION);
	else if (conn->connect_error)
		adapl_conn_explain(&conn->base, "%s", fab_lib.strerror(conn->connect_error));
	adapl_conn_ended(&conn->base, conn->ending, data_of(conn));
}

static void advance(struct fab_conn *conn)
{
	/* What came before the hang-up goes first. */
	if (conn->hung_up && !conn->ended)
		fab_drain_cq(conn->cq);
	establish(conn);
	if (conn->state == FAB_ESTABLISHED) {
		fab_retire(conn);
		fab_post_receives(conn);
		fab_transmit(conn);
	}
	if (!conn->ended && (conn->hung_up || conn->stopped))
		judge(conn);
	if (conn->ended && conn->state == FAB_ESTABLISHED)
		establish_accepted(conn->dev);
	if (conn->ended)
		report_ending(conn);
}

/* A connection that is stirred again meanwhile waits for the next call. */
bool fab_settle(struct fab_device *dev)
{
	struct adapl_list *end = &dev->stirred_end;

	if (adapl_list_empty(&dev->stirred))
		return false;
	adapl_list_add(&dev->stirred, end);
	while (dev->stirred.next != end) {
		struct fab_conn *conn =
			adapl_container_of(dev->stirred.next, struct fab_conn, stirred_node);

		adapl_list_del(&conn->stirred_node);
		if (conn->state == FAB_ARRIVED)
			fab_report_request(conn);
		else
			advance(conn);
	}
	adapl_list_del(end);
	return true;
}

static int request(struct fab_conn *conn, struct adapl_qp *qp, struct adapl_private_data data)
{
	const union adapl_addr *own = &conn->dev->base.addr;
	union adapl_addr to = conn->base.remote;
	uint8_t greeting[FAB_MAX_GREETING];
	struct fi_info *info;
	int err;

	adapl_addr_set_port(&to, adapl_port_of(conn->base.remote_port, IPPORT_RESERVED));
	/* For the other family of addresses, routing picks the source. */
	info = fab_info_for(conn->dev, own->sa.sa_family == to.sa.sa_family ? own : NULL, &to);
	if (!info)
		return ENOMEM;
	err = fab_open_endpoint(conn, qp, info);
	if (!err)
		err = fab_errno(fi_connect(conn->ep, &to, greeting,
					   fab_write_greeting(conn, FAB_WILLING, data, greeting)));
	if (!err)
		fab_remember_socket(conn, adapl_addr_port(&to));
	fab_lib.freeinfo(info);
	return err;
}

int fab_connect(struct adapl_qp *qp, const union adapl_addr *addr, DAT_CONN_QUAL qual,
		struct adapl_private_data data, struct adapl_conn **out)
{
	struct fab_device *dev = fab_device(qp->pd->dev);
	struct fab_conn *conn = fab_new_conn(dev, FAB_CONNECTING);
	bool this_host = adapl_addr_is_loopback(addr) && !adapl_addr_is_loopback(&dev->base.addr);
	int err;

	if (!conn)
		return ENOMEM;
	conn->base.local = dev->base.addr;
	conn->base.remote = this_host ? dev->base.addr : *addr;
	conn->base.remote_port = qual;
	err = request(conn, qp, data);
	if (!err) {
		/* A provider with manual progress may have more to do at once. */
		dev->events_due = true;
		adapl_poll_again(dev->base.ia);
		*out = &conn->base;
		return 0;
	}
	fab_disconnect(&conn->base);
	fab_free_conn(&conn->base);
	adapl_connect_explain(qp, "%s", strerror(err));
	return fab_ending_of(err) == ADAPL_END_UNREACHABLE ? EHOSTUNREACH : err;
}

static void complete_what_finished(struct fab_conn *conn)
{
	struct adapl_wr *oldest = conn->qp->sq.head;

	fab_retire(conn);
	if (conn->request_fault && oldest && oldest == conn->qp->sq.head)
		adapl_complete(conn->qp, oldest, conn->request_fault);
	if (conn->recv_fault && conn->qp->rq.head)
		adapl_received(conn->qp, conn->recv_fault, 0, 0, 0);
}

void fab_disconnect(struct adapl_conn *base)
{
	struct fab_conn *conn = fab_conn(base);
	bool established = conn->state == FAB_ESTABLISHED;

	conn->state = FAB_CLOSED;
	fab_refuse(conn, FAB_REFUSED, (struct adapl_private_data){ 0 });
	fab_shut_endpoint(conn);
	if (established)
		complete_what_finished(conn);
	for (const struct adapl_wr *wr = conn->next_request; wr; wr = wr->next)
		if (wr->op == ADAPL_OP_BIND)
			fab_abandon_bind(conn, wr);
	fab_release_endpoint(conn);
	adapl_timer_stop(&conn->grace);
	adapl_list_del(&conn->stirred_node);
	adapl_list_del(&conn->accepting_node);
	adapl_list_del(&conn->starved_node);
	fab_settle_soon(conn->dev);
}
