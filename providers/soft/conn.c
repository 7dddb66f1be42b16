/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Connection set-up and teardown. A connection ends by stop, drain and close, and the core then
 * flushes the requests and receives that are left.
 */
#include <stdarg.h>
#include <stdio.h>

#include <anydapl/soft/outer.h>

#include "providers/soft/engine.h"

static const struct {
	DAT_DTO_COMPLETION_STATUS status;
	const char *cause;
} faults[SOFT_FAULTS] = {
	[SOFT_FAULT_KEY] = { DAT_DTO_ERR_REMOTE_ACCESS, "the peer used a key that is not valid" },
	[SOFT_FAULT_DOMAIN] = { DAT_DTO_ERR_REMOTE_ACCESS,
				"the peer used a key of another protection zone or endpoint" },
	[SOFT_FAULT_RIGHTS] = { DAT_DTO_ERR_REMOTE_ACCESS,
				"the peer used a key that does not allow that access" },
	[SOFT_FAULT_WRAP] = { DAT_DTO_ERR_REMOTE_ACCESS,
			      "the peer named a range that wraps around" },
	[SOFT_FAULT_BOUNDS] = { DAT_DTO_ERR_REMOTE_ACCESS,
				"the peer named a range outside the region of its key" },
	[SOFT_FAULT_INVALIDATE] = { DAT_DTO_ERR_REMOTE_ACCESS,
				    "the peer tried to invalidate a key that is no bound RMR's" },
	[SOFT_FAULT_TOO_LONG] = { DAT_DTO_ERR_REMOTE_RESPONDER,
				  "a message is longer than its receive" },
	[SOFT_FAULT_RECV_FREED] = { DAT_DTO_ERR_REMOTE_RESPONDER,
				    "a receive's memory was freed before its message came" },
	[SOFT_FAULT_MISALIGNED] = { DAT_DTO_ERR_REMOTE_RESPONDER,
				    "the peer sent a misaligned atomic" },
	[SOFT_FAULT_SOURCE_FREED] = { DAT_DTO_ERR_LOCAL_PROTECTION,
				      "memory was freed while a transfer was using it" },
};

DAT_DTO_COMPLETION_STATUS soft_fault_status(uint32_t fault)
{
	return fault < SOFT_FAULTS ? faults[fault].status : DAT_DTO_SUCCESS;
}

static void attach(struct soft_conn *conn, struct adapl_qp *qp)
{
	conn->qp = qp;
	conn->set = conn->domain->sets[adapl_worker_index(qp->pollset->worker)];
	conn->self.pd = soft_pd_id(qp->pd);
	conn->recv_pd = qp->srq ? soft_pd_id(qp->srq->pd) : conn->self.pd;
}

void soft_conn_init(struct soft_conn *conn, struct soft_domain *domain,
		    const struct soft_conn_ops *ops, struct adapl_qp *qp)
{
	adapl_assert(adapl_ia_is_locked(domain->dev->base.ia));
	conn->ops = ops;
	conn->domain = domain;
	conn->dev = domain->dev;
	conn->keys = domain->dev->keys;
	conn->self.conn = soft_new_id(soft_engine_of(&domain->dev->base));
	conn->ord = UINT32_MAX;
	adapl_list_init(&conn->starved_node);
	if (qp)
		attach(conn, qp);
}

static const char other_provider[] = "the peer's adapter is of another provider, such as ofi";

/* Whether a peer's outer link sent it, and this adapter has none. */
static bool is_for_outer_link(const struct soft_conn *conn, struct adapl_private_data data)
{
	return !conn->domain->outer && data.size >= strlen(SOFT_OUTER_MAGIC) &&
	       !memcmp(data.bytes, SOFT_OUTER_MAGIC, strlen(SOFT_OUTER_MAGIC));
}

bool soft_request(struct adapl_listener *listener, struct soft_conn *conn, bool datagram,
		  struct adapl_private_data data)
{
	if (conn->domain->outer && !datagram)
		return conn->domain->outer_ops->request(listener, conn, data);
	if (is_for_outer_link(conn, data)) {
		adapl_log_limited(soft_ia(conn), ADAPL_LOG_WARN, "refused a connection from %s: %s",
				  adapl_addr_text(&conn->base.remote).text, other_provider);
		conn->ops->reject(conn, adapl_no_data);
		return false;
	}
	return adapl_conn_request(listener, &conn->base, datagram, data);
}

int soft_accept(struct adapl_conn *base, struct adapl_qp *qp, struct adapl_private_data data)
{
	struct soft_conn *conn = soft_conn_of(base);

	if (conn->closed)
		return ECONNRESET;
	attach(conn, qp);
	return conn->ops->accept(conn, data);
}

void soft_reject(struct adapl_conn *base, struct adapl_private_data data)
{
	struct soft_conn *conn = soft_conn_of(base);

	if (!conn->closed)
		conn->ops->reject(conn, data);
}

void soft_established(struct soft_conn *conn, struct adapl_private_data data)
{
	adapl_assert(!conn->established && !conn->closed);
	conn->established = conn->up = true;
	conn->set->num_conns++;
	if (conn->outer)
		conn->domain->outer_ops->established(conn->outer, data);
	else
		adapl_conn_established(&conn->base, data);
}

void soft_resolved(struct soft_conn *conn, struct adapl_ah *ah, struct adapl_private_data data)
{
	adapl_worker_lock(soft_worker(conn));
	adapl_conn_resolved(&conn->base, ah, data);
	adapl_worker_unlock(soft_worker(conn));
}

static void report_end(struct soft_conn *conn, enum adapl_end_reason why,
		       struct adapl_private_data data)
{
	if (!conn->outer) {
		adapl_conn_ended(&conn->base, why, data);
		return;
	}
	soft_disconnect(&conn->base);
	conn->domain->outer_ops->ended(conn->outer, why, data);
}

static void end(struct soft_conn *conn, enum adapl_end_reason why, struct adapl_private_data data)
{
	if (conn->closed || !conn->qp)
		return;
	if (conn->established) {
		report_end(conn, why, data);
		return;
	}
	adapl_worker_lock(soft_worker(conn));
	report_end(conn, why, data);
	adapl_worker_unlock(soft_worker(conn));
}

void soft_rejected(struct soft_conn *conn, struct adapl_private_data data)
{
	if (is_for_outer_link(conn, data)) {
		soft_explain(conn, "%s", other_provider);
		soft_end(conn, ADAPL_END_REFUSED);
	} else {
		end(conn, ADAPL_END_REJECTED, data);
	}
}

void soft_end(struct soft_conn *conn, enum adapl_end_reason why)
{
	end(conn, why, adapl_no_data);
}

bool soft_explain(struct soft_conn *conn, const char *format, ...)
{
	char cause[1024];
	va_list args;

	va_start(args, format);
	(void)vsnprintf(cause, sizeof(cause), format, args);
	va_end(args);
	if (conn->outer)
		conn = conn->outer;
	return !conn->established && adapl_conn_explain(&conn->base, "%s", cause);
}

void soft_break(struct soft_conn *conn, const char *cause)
{
	if (conn->broken)
		return;
	conn->broken = true;
	if (!soft_explain(conn, "%s", cause))
		adapl_log(soft_ia(conn), ADAPL_LOG_WARN, "the connection with %s is broken: %s",
			  adapl_addr_text(&conn->base.remote).text, cause);
	soft_end(conn, ADAPL_END_BROKEN);
}

bool soft_refuse(struct soft_conn *conn, enum soft_fault fault)
{
	if (!conn->broken)
		conn->fault = fault;
	soft_break(conn, faults[fault].cause);
	return false;
}

/* Completes what had really finished when the connection ended, at either end. */
static void drain(struct soft_conn *conn)
{
	if (!conn->up || conn->ending)
		return;
	conn->ending = true;
	conn->ops->drain(conn);
	if (conn->up && !conn->failed)
		soft_retire(conn, conn->ops->tx, true);
}

void soft_peer_closed(struct soft_conn *conn, enum adapl_end_reason why)
{
	conn->peer_closed = true;
	drain(conn);
	soft_end(conn, why);
}

void soft_disconnect(struct adapl_conn *base)
{
	struct soft_conn *conn = soft_conn_of(base);

	if (conn->closed)
		return;
	adapl_assert(conn->up ? adapl_worker_is_locked(soft_worker(conn)) :
				adapl_ia_is_locked(soft_ia(conn)));
	conn->closed = true;
	/* The link may wait for its peer, and other workers must not wait for that. */
	if (conn->up)
		soft_release_key(conn);
	if (conn->ops->stop)
		conn->ops->stop(conn);
	drain(conn);
	conn->ops->close(conn);
	if (conn->up)
		conn->set->num_conns--;
	conn->up = false;
	conn->next = NULL;
	conn->halted = true;
	adapl_list_del(&conn->starved_node);
}

void soft_abandon(struct soft_conn *conn)
{
	adapl_assert(!conn->qp);
	soft_disconnect(&conn->base);
}

void soft_free_conn(struct adapl_conn *base)
{
	adapl_assert(soft_conn_of(base)->closed);
	soft_conn_of(base)->ops->free(soft_conn_of(base));
}

void soft_conn_destroy(struct soft_conn *conn)
{
	soft_disconnect(&conn->base);
	soft_free_conn(&conn->base);
}

void soft_inner_attach(struct soft_conn *inner, struct soft_conn *outer, struct adapl_qp *qp)
{
	adapl_assert(inner->domain->outer == outer->domain);
	qp->pd = outer->qp->pd;
	qp->pollset = outer->qp->pollset;
	inner->outer = outer;
	attach(inner, qp);
}

int soft_inner_accept(struct soft_conn *inner, struct soft_conn *outer, struct adapl_qp *qp,
		      struct adapl_private_data data)
{
	soft_inner_attach(inner, outer, qp);
	return soft_accept(&inner->base, qp, data);
}

void soft_inner_reject(struct soft_conn *inner, struct adapl_private_data data)
{
	soft_reject(&inner->base, data);
}

void soft_inner_disconnect(struct soft_conn *inner)
{
	soft_disconnect(&inner->base);
}
