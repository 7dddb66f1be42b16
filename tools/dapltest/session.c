/* SPDX-License-Identifier: BSD-2-Clause */
/* Takes a test from its plan to its end, as the client or as the server. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "tools/common/memory.h"
#include "tools/dapltest/session.h"

static bool begin(struct dt_session *session, const struct dt_adapter *adapter, uint64_t timeout_ns)
{
	pthread_condattr_t monotonic;

	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&session->finishing, &monotonic);
	pthread_mutex_init(&session->lock, NULL);
	session->scope = (struct dt_scope){ .adapter = adapter, .status = session->status };
	session->control.waiter = (struct dt_waiter){
		.status = session->status,
		.peer = session->is_server ? "client" : "server",
		.timeout_ns = timeout_ns,
	};
	session->reads = dt_min((uint32_t)adapter->attr.max_rdma_read_per_ep_in,
				(uint32_t)adapter->attr.max_rdma_read_per_ep_out);
	return dt_create_pz(&session->scope) &&
	       dt_control_create(&session->control, &session->scope);
}

static bool send_message(struct dt_session *session, enum dt_message_type type)
{
	return dt_control_send(
		&session->control,
		&(struct dt_message){ .type = type, .totals = dt_own_totals(session) });
}

static void *work(void *argument)
{
	struct dt_worker *worker = argument;
	struct dt_session *session = worker->session;

	if (session->plan.test == DT_TRANSACTION)
		dt_run_transactions(worker);
	else if (!session->is_server)
		dt_run_performance(worker);
	worker->finish_ns = tool_now();
	pthread_mutex_lock(&session->lock);
	session->finished++;
	pthread_cond_signal(&session->finishing);
	pthread_mutex_unlock(&session->lock);
	return NULL;
}

static bool start_workers(struct dt_session *session)
{
	dt_trace(1, "%s: starting %u threads", session->is_server ? "server" : "client",
		 session->plan.threads);
	session->start_ns = tool_now();
	for (; session->started < session->plan.threads; session->started++) {
		struct dt_worker *worker = &session->workers[session->started];
		int error = pthread_create(&worker->thread, NULL, work, worker);

		if (error)
			return dt_fail(session->status, "cannot start a thread: %s",
				       strerror(error));
	}
	return true;
}

/* A worker's own waits are bounded. */
static bool join_workers(struct dt_session *session)
{
	while (session->joined < session->started)
		pthread_join(session->workers[session->joined++].thread, NULL);
	return !session->status->reason;
}

/* Whether all workers ended within twice DT_SLICE_NS. */
static bool join_workers_soon(struct dt_session *session)
{
	uint64_t ns = tool_now() + 2ULL * DT_SLICE_NS;
	struct timespec deadline = { (time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S) };
	int error = 0;

	pthread_mutex_lock(&session->lock);
	while (!error && session->finished < session->started)
		error = pthread_cond_timedwait(&session->finishing, &session->lock, &deadline);
	pthread_mutex_unlock(&session->lock);
	if (!error)
		join_workers(session);
	return !error;
}

static void show_progress(const struct dt_session *session)
{
	const struct dt_plan *plan = &session->plan;
	/* The performance test runs its iterations twice. */
	uint64_t rounds = plan->test == DT_PERFORMANCE ? 2 : plan->threads, done = 0;

	for (uint32_t i = 0; i < plan->threads; i++)
		done += session->workers[i].progress;
	dt_progress(dt_test_names[plan->test], done, rounds * plan->iterations);
}

/* The performance test moves the same bytes each time, so one check at the end is enough. */
static bool verify_performance(struct dt_session *session)
{
	return session->plan.test != DT_PERFORMANCE || dt_is_source(session, session->plan.ops) ||
	       dt_verify(session, session->endpoints, 0, 0);
}

static bool run_as_client(struct dt_session *session)
{
	struct dt_control *control = &session->control;
	struct dt_message answer;

	if (!start_workers(session))
		return false;
	while (!join_workers_soon(session)) {
		show_progress(session);
		if (!send_message(session, DT_ALIVE) ||
		    !dt_control_expect(control, DT_ALIVE, &answer))
			return false;
	}
	if (dt_failed(session->status) || !verify_performance(session) ||
	    !send_message(session, DT_DONE) || !dt_control_expect(control, DT_DONE, &answer))
		return false;
	session->peer_totals = answer.totals;
	return true;
}

static bool run_as_server(struct dt_session *session)
{
	struct dt_message message;

	if (!start_workers(session))
		return false;
	while (dt_control_receive(&session->control, &message)) {
		if (message.type == DT_DONE)
			return join_workers(session) && verify_performance(session);
		if (!send_message(session, DT_ALIVE))
			break;
	}
	return false;
}

static bool await_disconnection(struct dt_control *control)
{
	return dt_wait_connection(&control->waiter, control->evds.connection,
				  DAT_CONNECTION_EVENT_DISCONNECTED);
}

static void end(struct dt_session *session)
{
	if (!join_workers(session))
		dt_control_abort(&session->control);
	dt_close(&session->scope);
	free(session->workers);
	free(session->endpoints);
}

static bool reach_server(struct dt_session *session, struct tool_location *server)
{
	struct dt_handshake handshake = { .purpose = DT_FOR_CONTROL, .reads = session->reads };
	struct dt_control *control = &session->control;

	if (!dt_connect(&control->waiter, control->ep, control->evds.connection,
			session->scope.adapter->qos, server, &handshake))
		return false;
	dt_trace(1, "client: connected to the server");
	control->may_send = true;
	session->reads = dt_min(session->reads, handshake.reads);
	return true;
}

static bool fits_client(struct dt_session *session)
{
	uint64_t size = session->endpoint_size * dt_num_endpoints(session);

	return size <= tool_usable_memory() / 4 ||
	       dt_fail(session->status,
		       "the buffers need %" PRIu64
		       " MiB, more than a quarter of the machine's memory",
		       size >> 20);
}

static bool run_plan(struct dt_session *session, const struct tool_location *server)
{
	struct dt_message message = { .type = DT_PLAN, .plan = session->plan };

	if (!dt_control_send(&session->control, &message))
		return false;
	if (session->plan.test == DT_QUIT)
		return dt_control_expect(&session->control, DT_DONE, &message);
	return dt_lay_out(session) && fits_client(session) &&
	       dt_control_expect(&session->control, DT_ADMITTED, &message) &&
	       dt_create_endpoints(session) && dt_connect_endpoints(session, server) &&
	       dt_control_expect(&session->control, DT_READY, &message) && run_as_client(session) &&
	       dt_disconnect_endpoints(session);
}

void dt_run_client(const struct dt_adapter *adapter, const struct dt_options *options,
		   struct tool_location *server, struct dt_status *status, struct dt_result *result)
{
	struct dt_session session = { .status = status, .plan = options->plan };

	if (begin(&session, adapter, options->timeout_ns) && reach_server(&session, server) &&
	    run_plan(&session, server) &&
	    dt_call(status, dat_ep_disconnect, session.control.ep, DAT_CLOSE_GRACEFUL_FLAG) &&
	    await_disconnection(&session.control)) {
		if (session.plan.test == DT_TRANSACTION)
			dt_transaction_figures(&session, result);
		if (session.plan.test == DT_PERFORMANCE)
			dt_performance_figures(&session, result);
	}
	end(&session);
}

static bool admit_client(struct dt_session *session, const struct dt_service *service,
			 const struct dt_request *request)
{
	struct dt_control *control = &session->control;
	struct dt_message message;

	if (!begin(session, service->adapter, service->timeout_ns)) {
		dt_refuse(request, DT_BUSY);
		return false;
	}
	session->reads = dt_min(session->reads, request->handshake.reads);
	if (!dt_accept(
		    &control->waiter, request, control->ep, control->evds.connection,
		    &(struct dt_handshake){ .purpose = DT_FOR_CONTROL, .reads = session->reads }) ||
	    !dt_control_expect(control, DT_PLAN, &message))
		return false;
	if (dt_plan_fault(&message.plan))
		return dt_fail(session->status, "%s", dt_plan_fault(&message.plan));
	session->plan = message.plan;
	dt_trace(1, "server: %s asks for a %s test", request->host.text,
		 dt_test_names[session->plan.test]);
	return true;
}

static bool reserve_memory(struct dt_session *session)
{
	struct tool_shortage shortage;

	return tool_reserve(session->reservation, dt_memory_needed(session), &shortage) ||
	       dt_fail(session->status, "%s", tool_describe_shortage(&shortage).text);
}

static bool serve_plan(struct dt_session *session, struct dt_service *service)
{
	if (session->plan.test == DT_QUIT) {
		service->quitting = true;
		return true;
	}
	return dt_lay_out(session) && reserve_memory(session) &&
	       send_message(session, DT_ADMITTED) && dt_create_endpoints(session) &&
	       dt_accept_endpoints(session) && send_message(session, DT_READY) &&
	       run_as_server(session);
}

enum dt_test dt_serve(struct dt_service *service, const struct dt_request *request,
		      struct tool_reservation *reservation, struct dt_status *status)
{
	struct dt_session session = {
		.is_server = true,
		.status = status,
		.reservation = reservation,
		.plan.test = DT_TESTS,
	};
	bool served = admit_client(&session, service, request) && serve_plan(&session, service);

	tool_mark_ending(reservation);
	if (served && send_message(&session, DT_DONE) &&
	    (session.plan.test == DT_QUIT || dt_disconnect_endpoints(&session)))
		await_disconnection(&session.control);
	end(&session);
	return session.plan.test;
}
