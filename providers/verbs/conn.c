/* SPDX-License-Identifier: BSD-2-Clause */
/* Connection set-up and teardown that is common to the connection managers. */
#include <stdlib.h>

#include "providers/verbs/verbs.h"

enum {
	/* How long requests may still be answered after the peer has disconnected. */
	GRACE_STEP_MS = 2,
	GRACE_STEPS = 50,
};

static void check_disconnect(struct adapl_timer *timer);

struct vrb_conn *vrb_new_conn(struct vrb_device *dev, enum vrb_state state)
{
	struct vrb_conn *conn = calloc(1, sizeof(*conn));

	if (!conn)
		return NULL;
	conn->dev = dev;
	conn->state = state;
	adapl_list_init(&conn->node);
	adapl_list_init(&conn->async_node);
	adapl_timer_init(&conn->grace, check_disconnect);
	adapl_list_init(&conn->qp.windows);
	vrb_siw_init(conn);
	return conn;
}

void vrb_save_data(struct vrb_conn *conn, struct adapl_private_data data)
{
	conn->data_size = data.size;
	if (data.size)
		memcpy(conn->data, data.bytes, data.size);
}

/* An exchange of datagram addresses has no queue pair, and follows its endpoint's worker. */
struct adapl_worker *vrb_lock(const struct vrb_conn *conn)
{
	struct adapl_worker *worker;

	vrb_assert_adapter_locked(conn->dev);
	if (!conn->set && !conn->queues)
		return NULL;
	worker = conn->set ? conn->set->base.worker : conn->queues->pollset->worker;
	adapl_worker_lock(worker);
	return worker;
}

void vrb_unlock(struct adapl_worker *worker)
{
	if (worker)
		adapl_worker_unlock(worker);
}

void vrb_set_state(struct vrb_conn *conn, enum vrb_state state)
{
	struct adapl_worker *worker = vrb_lock(conn);

	adapl_assert(conn->state < state && state < VRB_ESTABLISHED);
	conn->state = state;
	vrb_unlock(worker);
}

/* The worker may have ended the connection again by the time that this returns. */
void vrb_established(struct vrb_conn *conn, struct adapl_private_data data)
{
	struct adapl_worker *worker = vrb_lock(conn);

	adapl_assert(conn->state == VRB_CONNECTING || conn->state == VRB_ACCEPTING);
	conn->siw.awaits_request =
		conn->dev->driver->misses_first_bytes && conn->state == VRB_CONNECTING;
	conn->state = VRB_ESTABLISHED;
	adapl_conn_established(&conn->base, data);
	vrb_replay_early(conn);
	vrb_start_watchdog(conn->set);
	if (conn->broken)
		vrb_break(conn);
	vrb_report_failures(conn->set);
	vrb_unlock(worker);
}

void vrb_resolved(struct vrb_conn *conn, struct adapl_ah *ah, struct adapl_private_data data)
{
	struct adapl_worker *worker = vrb_lock(conn);

	adapl_conn_resolved(&conn->base, ah, data);
	vrb_unlock(worker);
}

static void end_attempt(struct vrb_conn *conn, enum adapl_end_reason why,
			struct adapl_private_data data)
{
	struct adapl_worker *worker = vrb_lock(conn);

	adapl_conn_ended(&conn->base, why, data);
	vrb_unlock(worker);
}

void vrb_rejected(struct vrb_conn *conn, struct adapl_private_data data)
{
	end_attempt(conn, ADAPL_END_REJECTED, data);
}

void vrb_end_attempt(struct vrb_conn *conn, enum adapl_end_reason why)
{
	end_attempt(conn, why, adapl_no_data);
}

/* For an attempt that failed with `err`. */
enum adapl_end_reason vrb_end_reason(const struct vrb_conn *conn, int err)
{
	switch (err) {
	case ECONNREFUSED:
		return ADAPL_END_NO_LISTENER;
	case ETIMEDOUT:
		/* There it is the wait for the peer's consumer that runs out. */
		return conn->dev->iwarp ? ADAPL_END_TIMED_OUT : ADAPL_END_UNREACHABLE;
	case EHOSTUNREACH:
	case ENETUNREACH:
	case ENETDOWN:
		return ADAPL_END_UNREACHABLE;
	default:
		return ADAPL_END_REFUSED;
	}
}

void vrb_end(struct vrb_conn *conn, enum adapl_end_reason why)
{
	vrb_assert_worker_locked(conn->set);
	adapl_conn_ended(&conn->base, why, adapl_no_data);
}

/* For a connection manager's `disconnect`, once it has told the peer. */
void vrb_stop(struct vrb_conn *conn)
{
	bool established = conn->state == VRB_ESTABLISHED;

	adapl_assert(conn->state != VRB_CLOSED);
	if (!established)
		vrb_assert_adapter_locked(conn->dev);
	conn->state = VRB_CLOSED;
	if (!conn->qp.ibv)
		return;
	vrb_assert_worker_locked(conn->set);
	adapl_timer_stop(&conn->grace);
	adapl_timer_stop(&conn->siw.timer);
	adapl_list_del(&conn->node);
	conn->qp.rq_stopped |= !established;
	conn->qp.live &= established;
	vrb_replay_early(conn);
	vrb_qp_stop(conn);
	conn->qp.sq_stopped = conn->qp.rq_stopped = true;
}

void vrb_disconnect(struct adapl_conn *base)
{
	struct vrb_conn *conn = vrb_conn(base);
	int cancel = adapl_cancel_off();

	conn->dev->cm->disconnect(conn);
	conn->queues = NULL;
	adapl_cancel_restore(cancel);
}

void vrb_free_conn(struct adapl_conn *base)
{
	struct vrb_conn *conn = vrb_conn(base);

	vrb_assert_adapter_locked(conn->dev);
	adapl_assert(conn->state == VRB_CLOSED);
	if (conn->lingers)
		conn->dev->cm->adopt(conn);
	else
		adapl_free(conn);
}

void vrb_discard(struct vrb_conn *conn)
{
	struct adapl_worker *worker = vrb_lock(conn);

	if (conn->queues && !conn->datagram)
		adapl_qp_attach(conn->queues, NULL);
	vrb_disconnect(&conn->base);
	vrb_unlock(worker);
	vrb_free_conn(&conn->base);
}

int vrb_connect(struct adapl_qp *queues, const union adapl_addr *addr, DAT_CONN_QUAL qual,
		struct adapl_private_data data, struct adapl_conn **out)
{
	struct vrb_device *dev = vrb_device(queues->pd->dev);
	struct vrb_conn *conn = vrb_new_conn(dev, VRB_RESOLVING);
	int err;

	if (!conn)
		return ENOMEM;
	conn->queues = queues;
	conn->datagram = queues->datagram;
	conn->base.local = dev->base.addr;
	/* No RDMA device has a loopback address, and no listener is bound to one. */
	conn->base.remote = adapl_addr_is_loopback(addr) ? dev->base.addr : *addr;
	conn->base.remote_port = qual;
	vrb_save_data(conn, data);
	err = conn->datagram ? 0 : vrb_qp_create(conn, IBV_QPT_RC);
	if (!err)
		err = dev->cm->connect(conn);
	if (err) {
		vrb_discard(conn);
		return err;
	}
	*out = &conn->base;
	return 0;
}

int vrb_accept(struct adapl_conn *base, struct adapl_qp *queues, struct adapl_private_data data)
{
	struct vrb_conn *conn = vrb_conn(base);
	int err;

	if (conn->peer_left)
		return ECONNRESET;
	conn->queues = queues;
	err = conn->datagram ? 0 : vrb_qp_create(conn, IBV_QPT_RC);
	return err ? err : conn->dev->cm->accept(conn, data);
}

/*
 * A peer disconnects in the same way after an error, so check the queue pair for one. Its last ACKs
 * and NAKs are not ordered with the disconnect, so they get a grace period.
 */
static void check_disconnect(struct adapl_timer *timer)
{
	struct vrb_conn *conn = adapl_container_of(timer, struct vrb_conn, grace);
	struct vrb_device *dev = conn->dev;
	bool broken = !dev->iwarp && vrb_qp_in_error(conn);

	if (conn->peer_left && dev->driver->fails_at_close && !vrb_siw_closed(conn)) {
		adapl_timer_start(vrb_worker_loop(conn->set), timer, GRACE_STEP_MS * ADAPL_MS);
		return;
	}
	vrb_reap(conn);
	vrb_poll_async(conn);
	/* Only vrb_post_failed() gets here while the peer is still connected. */
	if (!conn->peer_left)
		vrb_failed(dev, "post a work request", conn->qp.post_error);
	if (broken || !conn->peer_left || conn->broken)
		vrb_end(conn, ADAPL_END_BROKEN);
	else if (dev->iwarp || conn->queues->sq.count <= conn->qp.unsignaled || conn->tries-- <= 0)
		vrb_end(conn, ADAPL_END_DISCONNECTED);
	else
		adapl_timer_start(vrb_worker_loop(conn->set), timer, GRACE_STEP_MS * ADAPL_MS);
}

void vrb_peer_disconnected(struct vrb_conn *conn)
{
	vrb_assert_worker_locked(conn->set);
	adapl_assert(conn->state == VRB_ESTABLISHED);
	conn->peer_left = true;
	conn->tries = GRACE_STEPS;
	check_disconnect(&conn->grace);
	vrb_report_failures(conn->set);
}
