/* SPDX-License-Identifier: BSD-2-Clause */
/* One end of one client's test: its control connection, its threads and their endpoints. */
#ifndef DAPLTEST_SESSION_H
#define DAPLTEST_SESSION_H

#include <pthread.h>

#include "tools/common/budget.h"
#include "tools/dapltest/control.h"
#include "tools/dapltest/report.h"

struct dt_endpoint {
	DAT_EP_HANDLE ep;
	uint32_t number; /* within the session */
	struct dt_memory memory;
	DAT_VADDR peer_address;
	DAT_RMR_CONTEXT peer_context;
	uint64_t received;
};

struct dt_worker {
	struct dt_session *session;
	struct dt_endpoint *endpoints;
	struct dt_waiter waiter;
	struct dt_evds evds;
	pthread_t thread;
	uint32_t unreaped;
	struct dt_totals totals;
	_Atomic uint64_t progress; /* iterations done; read only for display */
	uint64_t finish_ns;
};

/* Totals of the calls that were timed. */
struct dt_sample {
	uint64_t ns, calls;
};

struct dt_timing {
	struct dt_sample posts, reaps; /* in the stream */
	uint64_t stream_ns, cpu_ns;
	uint64_t total_ns, min_ns, max_ns; /* of single operations */
};

struct dt_session {
	bool is_server;
	struct dt_status *status;
	struct tool_reservation *reservation; /* the server's */
	struct dt_scope scope;
	struct dt_control control;
	struct dt_plan plan;
	uint32_t reads;

	/* Every endpoint, at both ends, has a buffer for each operation at the same offset. */
	size_t offsets[DT_MAX_OPS + DT_SYNC_OPS];
	uint64_t endpoint_size; /* of those buffers together */
	uint32_t receives;	/* in one iteration */
	struct dt_endpoint *endpoints;
	struct dt_worker *workers;
	uint32_t started, joined;
	pthread_mutex_t lock;
	pthread_cond_t finishing;
	uint32_t finished; /* under the lock */

	uint64_t start_ns;
	struct dt_totals peer_totals;
	struct dt_timing timing;
};

/* session.c. Each runs a whole test, and leaves its outcome in `status`. */
void dt_run_client(const struct dt_adapter *adapter, const struct dt_options *options,
		   struct tool_location *server, struct dt_status *status,
		   struct dt_result *result);

struct dt_service {
	const struct dt_adapter *adapter;
	uint64_t timeout_ns;
	atomic_bool quitting;
};

/* Returns the test that the client asked for, or DT_TESTS. */
enum dt_test dt_serve(struct dt_service *service, const struct dt_request *request,
		      struct tool_reservation *reservation, struct dt_status *status);

/* endpoints.c. The first completes the plan and checks it against the adapter. */
bool dt_lay_out(struct dt_session *session);
uint64_t dt_memory_needed(const struct dt_session *session);
bool dt_create_endpoints(struct dt_session *session);
bool dt_connect_endpoints(struct dt_session *session, const struct tool_location *server);
bool dt_accept_endpoints(struct dt_session *session);
bool dt_disconnect_endpoints(struct dt_session *session);

/* buffer.c. `index` is an operation's; the cookie of its completion is dt_cookie(). */
bool dt_post(struct dt_session *session, const struct dt_endpoint *endpoint, uint32_t index);
bool dt_fill(struct dt_session *session, const struct dt_endpoint *endpoint, uint32_t index,
	     uint32_t iteration);
bool dt_verify(struct dt_session *session, const struct dt_endpoint *endpoint, uint32_t index,
	       uint32_t iteration);

/* transaction.c and performance.c: what a thread does, and what the client then reports. */
bool dt_run_transactions(struct dt_worker *worker);
void dt_transaction_figures(const struct dt_session *session, struct dt_result *result);
bool dt_run_performance(struct dt_worker *worker);
void dt_performance_figures(const struct dt_session *session, struct dt_result *result);

static inline uint32_t dt_num_endpoints(const struct dt_session *session)
{
	return session->plan.threads * session->plan.endpoints;
}

static inline bool dt_initiates(const struct dt_session *session, const struct dt_op *op)
{
	return session->is_server == !!(op->flags & DT_BY_SERVER);
}

static inline bool dt_receives(const struct dt_session *session, const struct dt_op *op)
{
	return op->transfer == DT_SEND && !dt_initiates(session, op);
}

/* Whether the operation's data starts at this end. */
static inline bool dt_is_source(const struct dt_session *session, const struct dt_op *op)
{
	return dt_initiates(session, op) != (op->transfer == DT_READ);
}

static inline DAT_DTO_COOKIE dt_cookie(uint32_t endpoint, uint32_t index)
{
	return (DAT_DTO_COOKIE){ .as_64 = (uint64_t)endpoint << 32 | index };
}

static inline void dt_add_totals(struct dt_totals *sum, const struct dt_totals *totals)
{
	sum->requests += totals->requests;
	for (int i = 0; i < DT_TRANSFERS; i++)
		sum->bytes[i] += totals->bytes[i];
}

/* The totals of the threads at this end, once they have ended. */
static inline struct dt_totals dt_own_totals(const struct dt_session *session)
{
	struct dt_totals sum = { 0 };

	for (uint32_t i = 0; i < session->joined; i++)
		dt_add_totals(&sum, &session->workers[i].totals);
	return sum;
}

#endif
