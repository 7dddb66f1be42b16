/* SPDX-License-Identifier: BSD-2-Clause */
/* One attempt at a connection, from either side: its retries, its time limit and its end. */
#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>

#include "dapl/cm/cm.h"

/*
 * Servers often announce themselves before they listen, and their clients never retry. The pause
 * doubles from the first of these to the last.
 */
static const uint64_t first_pause = ADAPL_MS, last_pause = 256 * ADAPL_MS;

static const struct {
	DAT_EVENT_NUMBER number;
	const char *text;
} endings[] = {
	[ADAPL_END_DISCONNECTED] = { DAT_CONNECTION_EVENT_DISCONNECTED, "disconnected" },
	[ADAPL_END_BROKEN] = { DAT_CONNECTION_EVENT_BROKEN, "broken" },
	[ADAPL_END_REJECTED] = { DAT_CONNECTION_EVENT_PEER_REJECTED, "rejected by the peer" },
	[ADAPL_END_REFUSED] = { DAT_CONNECTION_EVENT_NON_PEER_REJECTED, "refused" },
	[ADAPL_END_NO_LISTENER] = { DAT_CONNECTION_EVENT_NON_PEER_REJECTED, "nobody listens" },
	[ADAPL_END_BUSY] = { DAT_CONNECTION_EVENT_TIMED_OUT, "the listener stayed busy" },
	[ADAPL_END_UNREACHABLE] = { DAT_CONNECTION_EVENT_UNREACHABLE, "unreachable" },
	[ADAPL_END_TIMED_OUT] = { DAT_CONNECTION_EVENT_TIMED_OUT, "timed out" },
};

DAT_RETURN adapl_private_data_check(const struct adapl_ia *ia, DAT_COUNT size, const void *bytes,
				    unsigned int size_arg, struct adapl_private_data *data)
{
	if ((uint32_t)size > ia->dev->caps.max_private_data)
		return adapl_bad_arg(size_arg);
	if (size && !bytes)
		return adapl_bad_arg(size_arg + 1);
	*data = (struct adapl_private_data){ size ? bytes : "", size };
	return DAT_SUCCESS;
}

void adapl_cm_trace(const struct adapl_cm *cm, const char *what)
{
	adapl_log(cm->ep->obj.ia, ADAPL_LOG_CM, "endpoint %p, peer %s qualifier %" PRIu64 ": %s",
		  (void *)cm->ep, adapl_addr_text(&cm->remote).text, (uint64_t)cm->remote_port,
		  what);
}

static void keep_data(struct adapl_cm *cm, struct adapl_private_data data)
{
	cm->data_size = MIN(data.size, sizeof(cm->data));
	if (cm->data_size)
		memmove(cm->data, data.bytes, cm->data_size);
}

struct adapl_work *adapl_cm_event(struct adapl_cm *cm, DAT_EVENT_NUMBER number)
{
	struct adapl_work *work = adapl_wq_pop(&cm->events);

	work->event.event_number = number;
	work->event.event_data.connect_event_data = (DAT_CONNECTION_EVENT_DATA){
		.ep_handle = cm->ep,
		.private_data_size = (DAT_COUNT)cm->data_size,
		.private_data = cm->data_size ? cm->data : NULL,
	};
	return work;
}

DAT_RETURN adapl_cm_reserve(struct adapl_cm *cm)
{
	/* One for the beginning and one for the end. */
	while (cm->events.count < 2) {
		struct adapl_work *work = adapl_event_new(0);

		if (!work)
			return adapl_no_resource(DAT_RESOURCE_MEMORY);
		adapl_wq_push(&cm->events, work);
	}
	return DAT_SUCCESS;
}

static bool is_own(const struct adapl_cm *cm)
{
	return cm == &cm->ep->cm;
}

static void set_phase(struct adapl_cm *cm, enum adapl_cm_phase phase)
{
	struct adapl_ia *ia = cm->ep->obj.ia;

	adapl_assert(adapl_worker_is_locked(cm->ep->obj.worker));
	adapl_assert(cm->phase == ADAPL_CM_UP || adapl_ia_is_locked(ia));
	if (cm->phase == ADAPL_CM_PENDING)
		ia->num_pending--;
	if (phase == ADAPL_CM_PENDING)
		ia->num_pending++;
	cm->phase = phase;
}

static void attach(struct adapl_cm *cm, struct adapl_conn *conn)
{
	conn->cm = cm;
	cm->conn = conn;
	set_phase(cm, ADAPL_CM_PENDING);
}

void adapl_qp_attach(struct adapl_qp *qp, struct adapl_conn *conn)
{
	adapl_assert(adapl_worker_is_locked(qp->pollset->worker));
	adapl_ep_of(qp)->conn = conn;
}

void adapl_cm_stop(struct adapl_cm *cm)
{
	bool attached = cm->phase == ADAPL_CM_PENDING || cm->phase == ADAPL_CM_UP;
	bool was_up = cm->phase == ADAPL_CM_UP;
	int cancel_state;

	set_phase(cm, ADAPL_CM_IDLE);
	adapl_timer_stop(was_up ? &cm->ep->end_timer : &cm->timer);
	if (!attached)
		return;
	if (is_own(cm))
		cm->ep->sender = cm->ep->conn = NULL;
	/* A post or a poll can get here. */
	cancel_state = adapl_cancel_off();
	cm->ep->obj.ia->ops->disconnect(cm->conn);
	adapl_cancel_restore(cancel_state);
	if (was_up)
		adapl_summary_end(cm->ep);
}

static void free_conn(struct adapl_cm *cm)
{
	if (cm->conn)
		cm->ep->obj.ia->ops->free_conn(cm->conn);
	cm->conn = NULL;
}

void adapl_cm_clear(struct adapl_cm *cm)
{
	adapl_assert(cm->phase == ADAPL_CM_IDLE);
	free_conn(cm);
	while (cm->events.head)
		adapl_work_free(adapl_wq_pop(&cm->events));
}

void adapl_cm_end(struct adapl_cm *cm, DAT_EVENT_NUMBER number, struct adapl_private_data data)
{
	bool was_up = cm->phase == ADAPL_CM_UP;

	if (was_up)
		cm->conn->faulted = number == DAT_CONNECTION_EVENT_BROKEN;
	keep_data(cm, data);
	adapl_cm_stop(cm);
	if (is_own(cm))
		adapl_ep_ended(cm->ep, number, was_up);
	else
		adapl_peer_report(cm, NULL, number);
}

static void end(struct adapl_cm *cm, enum adapl_end_reason why, struct adapl_private_data data)
{
	DAT_EVENT_NUMBER number = endings[why].number;

	adapl_cm_trace(cm, endings[why].text);
	/* Rejections are not logged: MPI libraries resolve simultaneous connects with them. */
	if (!cm->passive && cm->phase != ADAPL_CM_UP && why != ADAPL_END_REJECTED)
		adapl_failure_log(cm, ADAPL_LOG_WARN, endings[why].text);
	if (cm->phase == ADAPL_CM_PENDING && cm->passive)
		number = DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR;
	else if (cm->phase == ADAPL_CM_PENDING &&
		 (why == ADAPL_END_DISCONNECTED || why == ADAPL_END_BROKEN))
		number = DAT_CONNECTION_EVENT_NON_PEER_REJECTED;
	adapl_cm_end(cm, number, data);
}

void adapl_cm_end_now(struct adapl_timer *timer)
{
	struct adapl_ep *ep = adapl_container_of(timer, struct adapl_ep, end_timer);

	end(&ep->cm, ep->end_reason, adapl_no_data);
}

/*
 * A transport's own time limit is not the consumer's. So an ending that would be reported as
 * TIMED_OUT leads to another attempt, or if there is no time for one, waits for the deadline.
 */
static void retry_or_end(struct adapl_cm *cm, enum adapl_end_reason why,
			 struct adapl_private_data data)
{
	uint64_t now = adapl_now(), left = MAX(cm->deadline, now) - now;
	uint64_t pause = MIN(cm->backoff, last_pause);
	bool goes_on = endings[why].number == DAT_CONNECTION_EVENT_TIMED_OUT ||
		       (why == ADAPL_END_NO_LISTENER && cm->backoff <= last_pause && pause < left);

	if (!goes_on || cm->passive || cm->phase == ADAPL_CM_UP) {
		end(cm, why, data);
		return;
	}
	adapl_cm_stop(cm);
	if (pause < left) {
		set_phase(cm, ADAPL_CM_RETRYING);
		cm->backoff = 2 * pause;
	} else {
		set_phase(cm, ADAPL_CM_EXPIRING);
		cm->timer_reason = why;
	}
	adapl_timer_start(&cm->ep->obj.ia->loop, &cm->timer, MIN(pause, left));
}

/* Returns 0, or an error that no connection event can report. */
static int take_outcome(struct adapl_cm *cm, int err, struct adapl_conn *conn)
{
	struct adapl_ia *ia = cm->ep->obj.ia;

	if (!err) {
		uint64_t now = adapl_now();

		attach(cm, conn);
		ia->counters[DCNT_IA_CM_REQ_TX]++;
		if (cm->deadline != ADAPL_NEVER)
			adapl_timer_start(&ia->loop, &cm->timer, MAX(cm->deadline, now) - now);
	} else if (err == ECONNREFUSED) {
		retry_or_end(cm, ADAPL_END_NO_LISTENER, adapl_no_data);
	} else if (err == EAGAIN) {
		retry_or_end(cm, ADAPL_END_BUSY, adapl_no_data);
	} else if (err == ECONNABORTED) {
		end(cm, ADAPL_END_REFUSED, adapl_no_data);
	} else if (err == EHOSTUNREACH) {
		end(cm, ADAPL_END_UNREACHABLE, adapl_no_data);
	} else {
		adapl_failure_log(cm, ADAPL_LOG_ERROR, strerror(err));
		return err;
	}
	return 0;
}

static int try_connect(struct adapl_cm *cm)
{
	struct adapl_private_data data = { cm->data, cm->data_size };
	struct adapl_worker *worker = cm->ep->obj.worker;
	struct adapl_conn *conn = NULL;
	int err;

	adapl_assert(!worker->depth);
	free_conn(cm);
	adapl_failure_begin(cm);
	err = worker->ia->ops->connect(&cm->ep->qp, &cm->remote, cm->remote_port, data, &conn);
	adapl_failure_end(worker->ia, err);
	adapl_worker_lock(worker);
	err = take_outcome(cm, err, conn);
	adapl_worker_unlock(worker);
	return err;
}

static void expired(struct adapl_timer *timer)
{
	struct adapl_cm *cm = adapl_container_of(timer, struct adapl_cm, timer);
	struct adapl_worker *worker = cm->ep->obj.worker;
	bool retries = cm->phase == ADAPL_CM_RETRYING;

	worker->ia->counters[DCNT_IA_CM_ERR_REQ_RETRY] += retries;
	if (retries && !try_connect(cm))
		return;
	adapl_worker_lock(worker);
	if (retries)
		adapl_cm_end(cm, DAT_CONNECTION_EVENT_NON_PEER_REJECTED, adapl_no_data);
	else
		end(cm, cm->timer_reason, adapl_no_data);
	adapl_worker_unlock(worker);
}

void adapl_cm_init(struct adapl_cm *cm, struct adapl_ep *ep)
{
	const union adapl_addr *own = &ep->obj.ia->dev->addr;

	cm->ep = ep;
	cm->local = *own;
	cm->remote = (union adapl_addr){ .in6.sin6_family = own->sa.sa_family };
	cm->local_port = cm->remote_port = 0;
	adapl_timer_init(&cm->timer, expired);
	adapl_wq_init(&cm->events);
}

DAT_RETURN adapl_cm_connect(struct adapl_cm *cm, const union adapl_addr *addr, DAT_CONN_QUAL qual,
			    DAT_TIMEOUT timeout, struct adapl_private_data data)
{
	cm->passive = false;
	cm->timer_reason = ADAPL_END_TIMED_OUT;
	cm->backoff = first_pause;
	cm->deadline = timeout == DAT_TIMEOUT_INFINITE ? ADAPL_NEVER :
							 adapl_now() + (uint64_t)timeout * 1000;
	cm->remote = *addr;
	cm->remote_port = qual;
	adapl_cm_trace(cm, "connecting");
	keep_data(cm, data);
	return adapl_from_errno(try_connect(cm), DAT_RESOURCE_TEP);
}

void adapl_cm_accept(struct adapl_cm *cm, struct adapl_conn *conn, struct adapl_private_data data)
{
	struct adapl_worker *worker = cm->ep->obj.worker;
	struct adapl_ia *ia = worker->ia;

	adapl_assert(!worker->depth);
	cm->passive = true;
	cm->local = conn->local;
	cm->local_port = conn->local_port;
	cm->remote = conn->remote;
	cm->remote_port = conn->remote_port;
	adapl_cm_trace(cm, "accepting");
	adapl_worker_lock(worker);
	attach(cm, conn);
	adapl_worker_unlock(worker);
	ia->counters[DCNT_IA_CM_REP_TX]++;
	if (!ia->ops->accept(conn, &cm->ep->qp, data))
		return;
	adapl_worker_lock(worker);
	adapl_conn_ended(conn, ADAPL_END_BROKEN, adapl_no_data);
	adapl_worker_unlock(worker);
}

static void succeed(struct adapl_cm *cm, struct adapl_private_data data)
{
	_Atomic DAT_UINT64 *counters = cm->ep->obj.ia->counters;

	adapl_timer_stop(&cm->timer);
	adapl_cm_trace(cm, "established");
	counters[cm->passive ? DCNT_IA_CM_PASSIVE_EST : DCNT_IA_CM_ACTIVE_EST]++;
	if (cm->passive)
		return;
	counters[DCNT_IA_CM_REP_RX]++;
	cm->local = cm->conn->local;
	cm->local_port = cm->conn->local_port;
	keep_data(cm, data);
}

void adapl_conn_established(struct adapl_conn *conn, struct adapl_private_data data)
{
	struct adapl_cm *cm = conn->cm;
	struct adapl_ia *ia = cm->ep->obj.ia;

	cm->data_size = 0;
	succeed(cm, data);
	/* Other workers must see it as pending until its event is posted: see report_end(). */
	ia->num_pending++;
	set_phase(cm, ADAPL_CM_UP);
	cm->ep->conn = conn;
	adapl_summary_begin(cm->ep);
	adapl_ep_established(cm->ep);
	ia->num_pending--;
}

void adapl_conn_resolved(struct adapl_conn *conn, struct adapl_ah *ah,
			 struct adapl_private_data data)
{
	struct adapl_cm *cm = conn->cm;

	succeed(cm, data);
	adapl_cm_stop(cm);
	adapl_peer_report(cm, ah, DAT_CONNECTION_EVENT_ESTABLISHED);
}

void adapl_conn_ended(struct adapl_conn *conn, enum adapl_end_reason why,
		      struct adapl_private_data data)
{
	struct adapl_cm *cm = conn->cm;

	if (!cm || cm->conn != conn || (cm->phase != ADAPL_CM_PENDING && cm->phase != ADAPL_CM_UP))
		return;
	if (why == ADAPL_END_DISCONNECTED)
		cm->ep->obj.ia->counters[DCNT_IA_CM_DREQ_RX]++;
	retry_or_end(cm, why, data);
}
