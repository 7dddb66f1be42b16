/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The transaction test: both ends walk the same list of operations, on every endpoint.
 *
 * Each receive is posted before connecting and again as soon as it completes. Between one send of
 * an operation and the next, its sender waits for a message that the receiver sent after that
 * reposting. So no send ever finds its receive missing.
 */
#include "tools/dapltest/ofa_lines.h"

/* Looks up the operation of a cookie, which is validated since the adapter may be faulty. */
static struct dt_endpoint *reap(struct dt_worker *worker, DAT_EVD_HANDLE evd, const char *what,
				uint32_t *index, uint32_t *length)
{
	const struct dt_plan *plan = &worker->session->plan;
	DAT_DTO_COMPLETION_EVENT_DATA completion;
	uint32_t endpoint;

	if (!dt_wait_transfer(&worker->waiter, evd, what, &completion))
		return NULL;
	endpoint = (uint32_t)(completion.user_cookie.as_64 >> 32) - worker->endpoints->number;
	*index = (uint32_t)completion.user_cookie.as_64;
	*length = completion.transfered_length;
	if (endpoint < plan->endpoints && *index < plan->num_ops)
		return &worker->endpoints[endpoint];
	dt_record(worker->waiter.status, "a completion has a cookie that was never posted");
	return NULL;
}

static bool reap_requests(struct dt_worker *worker)
{
	for (; worker->unreaped; worker->unreaped--) {
		const struct dt_op *op;
		uint32_t index, length;

		if (!reap(worker, worker->evds.request, "acknowledgement", &index, &length))
			return false;
		op = &worker->session->plan.ops[index];
		worker->totals.requests += !(op->flags & DT_SYNC);
		worker->totals.bytes[op->transfer] += dt_op_bytes(op);
	}
	return true;
}

static bool reap_receive(struct dt_worker *worker)
{
	struct dt_session *session = worker->session;
	uint32_t index, length, iteration;
	struct dt_endpoint *endpoint = reap(worker, worker->evds.recv, "data", &index, &length);

	if (!endpoint)
		return false;
	if (length != dt_op_bytes(&session->plan.ops[index]))
		return dt_fail(session->status, "operation %u (%s) delivered %u bytes", index + 1,
			       dt_op_name(&session->plan.ops[index]).text, length);
	iteration = (uint32_t)(endpoint->received++ / session->receives);
	if (session->plan.flags & DT_VALIDATE && !dt_verify(session, endpoint, index, iteration))
		return false;
	return iteration + 1 == session->plan.iterations || dt_post(session, endpoint, index);
}

/* The endpoints share an EVD, and one of them may be several messages ahead of another. */
static bool receive(struct dt_worker *worker, uint64_t count)
{
	for (uint32_t i = 0; i < worker->session->plan.endpoints; i++)
		while (worker->endpoints[i].received < count)
			if (!reap_receive(worker))
				return false;
	return reap_requests(worker);
}

/*
 * No transfer is under way: check the data that RDMA transferred, and fill in the next iteration's
 * data.
 */
static bool checkpoint(struct dt_session *session, const struct dt_endpoint *endpoint,
		       uint32_t iteration)
{
	for (uint32_t i = 0; i < session->plan.num_ops; i++) {
		const struct dt_op *op = &session->plan.ops[i];

		if (dt_is_source(session, op) ?
			    !dt_fill(session, endpoint, i, iteration + 1) :
			    op->transfer != DT_SEND && !dt_verify(session, endpoint, i, iteration))
			return false;
	}
	return true;
}

static bool initiate(struct dt_worker *worker, uint32_t index, uint32_t iteration)
{
	struct dt_session *session = worker->session;
	uint32_t flags = session->plan.ops[index].flags;

	for (uint32_t i = 0; i < session->plan.endpoints; i++, worker->unreaped++)
		if ((flags & DT_CHECKPOINT &&
		     !checkpoint(session, &worker->endpoints[i], iteration)) ||
		    !dt_post(session, &worker->endpoints[i], index))
			return false;
	return flags & DT_REAP_LATE || reap_requests(worker);
}

bool dt_run_transactions(struct dt_worker *worker)
{
	const struct dt_session *session = worker->session;
	const struct dt_plan *plan = &session->plan;
	uint64_t messages = 0;

	for (uint32_t iteration = 0; iteration < plan->iterations; iteration++) {
		for (uint32_t i = 0; i < plan->num_ops; i++) {
			dt_trace(2, "%s: thread %td, iteration %u, operation %u",
				 session->is_server ? "server" : "client",
				 worker - session->workers + 1, iteration + 1, i + 1);
			if (dt_initiates(session, &plan->ops[i]) && !initiate(worker, i, iteration))
				return false;
			if (dt_receives(session, &plan->ops[i]) && !receive(worker, ++messages))
				return false;
		}
		atomic_store_explicit(&worker->progress, iteration + 1, memory_order_relaxed);
	}
	return reap_requests(worker);
}

void dt_transaction_figures(const struct dt_session *session, struct dt_result *result)
{
	struct dt_totals own = dt_own_totals(session), both = session->peer_totals;
	uint64_t finish_ns = session->start_ns + 1;
	double seconds, bytes = 0;

	dt_add_totals(&both, &own);
	for (uint32_t i = 0; i < session->plan.threads; i++)
		if (session->workers[i].finish_ns > finish_ns)
			finish_ns = session->workers[i].finish_ns;
	seconds = (double)(finish_ns - session->start_ns) / NS_PER_S;
	for (int i = 0; i < DT_TRANSFERS; i++)
		bytes += (double)both.bytes[i];

	dt_add_count(result, "threads", session->plan.threads);
	dt_add_count(result, "endpoints_per_thread", session->plan.endpoints);
	dt_add_count(result, "iterations", session->plan.iterations);
	dt_add_count(result, "operations", both.requests);
	dt_add_count(result, "bytes_sent", own.bytes[DT_SEND]);
	dt_add_count(result, "bytes_received", session->peer_totals.bytes[DT_SEND]);
	dt_add_count(result, "bytes_read", both.bytes[DT_READ]);
	dt_add_count(result, "bytes_written", both.bytes[DT_WRITE]);
	dt_add_figure(result, "seconds", seconds);
	dt_add_figure(result, "operations_per_s", (double)both.requests / seconds);
	dt_add_figure(result, "MB_per_s", bytes / seconds / 1e6);
	dt_ofa_transactions(result);
}
