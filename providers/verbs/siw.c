/* SPDX-License-Identifier: BSD-2-Clause */
/* Work-arounds for Soft-iWARP's two races: one as a connection begins, and one as it ends. */
#include "providers/verbs/verbs.h"

enum {
	/* The intervals double, so the last empty write follows the first request by 12.7 s. */
	FIRST_INTERVAL_MS = 100,
	EMPTY_WRITES = 7,
	/* How long the error state may follow the report of a peer's close. */
	CLOSE_LIMIT_MS = 500,
	/* The default of net.ipv4.tcp_wmem: what can succeed without the peer having read it. */
	SOCKET_BUFFER = 4 << 20,
};

static void start_interval(struct vrb_conn *conn)
{
	adapl_timer_start(vrb_worker_loop(conn->set), &conn->siw.timer,
			  FIRST_INTERVAL_MS * ADAPL_MS << conn->siw.empty_writes);
}

/*
 * siw_accept() sends the MPA reply before it sets the socket's callback, and what arrives in
 * between is read only when more follows. The passive side may not send first, so the initiator
 * sends more until it receives something. An empty read would show when to stop, but the peer
 * answers one wrongly if it is sending.
 */
static void send_empty_write(struct adapl_timer *timer)
{
	struct vrb_conn *conn = adapl_container_of(timer, struct vrb_conn, siw.timer);
	int cancel = adapl_cancel_off();
	bool sigpipe = vrb_sigpipe_off(conn->dev);

	vrb_reap(conn);
	if (!conn->qp.peer_responded && !conn->peer_left) {
		/* It fails with -1 if only the doorbell did. */
		if (!conn->siw.write_posted)
			conn->siw.write_posted = vrb_post_empty_write(conn, VRB_ID_SIGNAL, 0) <= 0;
		if (++conn->siw.empty_writes < EMPTY_WRITES)
			start_interval(conn);
	}
	vrb_sigpipe_restore(sigpipe);
	adapl_cancel_restore(cancel);
}

void vrb_siw_init(struct vrb_conn *conn)
{
	adapl_timer_init(&conn->siw.timer, send_empty_write);
}

void vrb_siw_first_request(struct vrb_conn *conn)
{
	conn->siw.awaits_request = false;
	start_interval(conn);
}

/*
 * siw_qp_sq_proc_tx() looks for the peer's close after each segment, even the last. So a peer that
 * closes on receiving a message fails that same message, just as a bad key would. Such failures are
 * kept until vrb_siw_closed() can tell the two apart.
 */
bool vrb_siw_defer_completion(struct vrb_conn *conn, const struct ibv_wc *wc)
{
	if (!conn->dev->driver->fails_at_close || wc->status != IBV_WC_LOC_QP_OP_ERR)
		return false;
	conn->siw.failed = conn->siw.fatal_event_due = true;
	conn->siw.failure = *wc;
	return true;
}

bool vrb_siw_defer_event(struct vrb_conn *conn, enum ibv_event_type type)
{
	if (!conn->dev->driver->fails_at_close || conn->state != VRB_ESTABLISHED)
		return false;
	/* A read response has no completion. */
	if (type == IBV_EVENT_QP_REQ_ERR) {
		conn->siw.failed = true;
		return true;
	}
	vrb_reap(conn);
	if (type != IBV_EVENT_QP_FATAL || !conn->siw.fatal_event_due)
		return false;
	conn->siw.fatal_event_due = false;
	return true;
}

/* Success on iWARP says only that TCP took the message, and TCP takes it from a closed peer too. */
static enum ibv_wc_status status_at_close(const struct ibv_wc *wc)
{
	const struct adapl_wr *wr = (const struct adapl_wr *)(uintptr_t)wc->wr_id;

	if (wc->wr_id <= VRB_ID_DRAIN || wr->op == ADAPL_OP_READ || wr->length > SOCKET_BUFFER)
		return IBV_WC_WR_FLUSH_ERR;
	return IBV_WC_SUCCESS;
}

/*
 * Once a disconnect is reported: whether the driver has finished with the connection. A peer's
 * close leads to the error state, when no segment is being sent. A failure here leaves it in RTS.
 */
bool vrb_siw_closed(struct vrb_conn *conn)
{
	struct vrb_siw_conn *siw = &conn->siw;
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	if (ibv_query_qp(conn->qp.ibv, &attr, IBV_QP_STATE, &init))
		attr.qp_state = IBV_QPS_UNKNOWN;
	vrb_reap(conn);
	vrb_poll_async(conn);
	if (!siw->close_deadline)
		siw->close_deadline = adapl_now() + CLOSE_LIMIT_MS * ADAPL_MS;
	if (attr.qp_state == IBV_QPS_RTS && adapl_now() < siw->close_deadline)
		return false;
	if (siw->failure.wr_id) {
		if (attr.qp_state == IBV_QPS_ERR)
			siw->failure.status = status_at_close(&siw->failure);
		vrb_complete_in_order(conn, &siw->failure);
	}
	if (siw->failed && attr.qp_state != IBV_QPS_ERR)
		vrb_break(conn);
	return true;
}
