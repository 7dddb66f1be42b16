/* SPDX-License-Identifier: BSD-2-Clause */
/* Creates, connects and disconnects the endpoints that carry a test's data. */
#include <inttypes.h>
#include <sys/param.h>
#include <unistd.h>

#include "tools/dapltest/session.h"

enum {
	BUFFER_ALIGNMENT = 64,
	MAX_READS = 16,
};

static bool within(struct dt_session *session, const struct dt_op *op, const char *unit,
		   uint32_t wanted, uint32_t limit)
{
	return wanted <= limit || dt_fail(session->status, "%s: the adapter's limit is %u %s",
					  dt_op_name(op).text, limit, unit);
}

static bool fits_adapter(struct dt_session *session, const struct dt_op *op)
{
	const DAT_IA_ATTR *attr = &session->scope.adapter->attr;
	const DAT_COUNT segments[DT_TRANSFERS] = {
		[DT_SEND] = attr->max_iov_segments_per_dto,
		[DT_READ] = attr->max_iov_segments_per_rdma_read,
		[DT_WRITE] = attr->max_iov_segments_per_rdma_write,
	};

	if (op->transfer == DT_READ && !session->reads)
		return dt_fail(session->status, "an adapter lacks RDMA read");
	if (op->transfer != DT_SEND && !dt_initiates(session, op))
		return true;
	return within(session, op, "segments", op->segments, (uint32_t)segments[op->transfer]) &&
	       within(session, op, "bytes", dt_op_bytes(op),
		      op->transfer == DT_SEND ? attr->max_message_size : attr->max_rdma_size);
}

bool dt_lay_out(struct dt_session *session)
{
	const DAT_IA_ATTR *limits = &session->scope.adapter->attr;
	struct dt_plan *plan = &session->plan;
	uint64_t size = 0;

	dt_plan_complete(plan);
	plan->pipeline =
		dt_min(dt_min(plan->pipeline, plan->iterations),
		       dt_min((uint32_t)limits->max_dto_per_ep, (uint32_t)limits->max_evd_qlen));
	for (uint32_t i = 0; i < plan->num_ops; i++) {
		const struct dt_op *op = &plan->ops[i];

		dt_trace(1, "operation %u: %s%s", i + 1, dt_op_name(op).text,
			 op->flags & DT_SYNC ? ", for validation" : "");
		if (!fits_adapter(session, op))
			return false;
		session->offsets[i] = size;
		size += (dt_op_bytes(op) / BUFFER_ALIGNMENT + 1ULL) * BUFFER_ALIGNMENT;
		session->receives += dt_receives(session, op);
	}
	session->endpoint_size = size;
	return size <= SIZE_MAX ||
	       dt_fail(session->status, "the buffers do not fit the address space");
}

static void widen(DAT_COUNT *count, uint32_t least)
{
	*count = (DAT_COUNT)dt_max((uint32_t)*count, least);
}

static DAT_EP_ATTR ep_attr(const struct dt_session *session)
{
	const struct dt_plan *plan = &session->plan;
	bool streams = plan->test == DT_PERFORMANCE && !session->is_server;
	DAT_EP_ATTR attr = dt_ep_attr(&session->scope, streams ? plan->pipeline : plan->num_ops,
				      session->receives + 1);

	attr.max_rdma_read_in = (DAT_COUNT)dt_min(session->reads, MAX_READS);
	attr.max_rdma_read_out = attr.max_rdma_read_in;
	for (const struct dt_op *op = plan->ops; op < plan->ops + plan->num_ops; op++) {
		DAT_SEG_LENGTH *size =
			op->transfer == DT_SEND ? &attr.max_message_size : &attr.max_rdma_size;

		if (dt_receives(session, op))
			widen(&attr.max_recv_iov, op->segments);
		else if (dt_initiates(session, op))
			widen(&attr.max_request_iov, op->segments);
		else
			continue;
		*size = dt_max(*size, dt_op_bytes(op));
		if (op->transfer == DT_READ)
			widen(&attr.max_rdma_read_iov, op->segments);
		if (op->transfer == DT_WRITE)
			widen(&attr.max_rdma_write_iov, op->segments);
	}
	return attr;
}

uint64_t dt_memory_needed(const struct dt_session *session)
{
	DAT_EP_ATTR attr = ep_attr(session);
	uint64_t endpoint =
		roundup(session->endpoint_size, (uint64_t)getpagesize()) + TOOL_CONNECTION_COST +
		tool_queue_cost((uint64_t)attr.max_request_dtos, (uint64_t)attr.max_request_iov) +
		tool_queue_cost((uint64_t)attr.max_recv_dtos, (uint64_t)attr.max_recv_iov);

	return endpoint * dt_num_endpoints(session) +
	       (uint64_t)session->plan.threads * TOOL_THREAD_COST;
}

/*
 * The client opens each connection with an empty message, since on iWARP the initiator must send
 * first.
 */
static bool post_opening(struct dt_session *session, const struct dt_endpoint *endpoint)
{
	DAT_DTO_COOKIE none = { 0 };

	if (session->is_server)
		return dt_call(session->status, dat_ep_post_recv, endpoint->ep, 0, NULL, none,
			       DAT_COMPLETION_DEFAULT_FLAG);
	return dt_call(session->status, dat_ep_post_send, endpoint->ep, 0, NULL, none,
		       DAT_COMPLETION_DEFAULT_FLAG);
}

/* A sink starts with the pattern of the iteration before the first, so that every byte is wrong. */
static bool prepare(struct dt_session *session, const struct dt_endpoint *endpoint)
{
	if (session->is_server && !post_opening(session, endpoint))
		return false;
	for (uint32_t i = 0; i < session->plan.num_ops; i++) {
		const struct dt_op *op = &session->plan.ops[i];

		if (!dt_fill(session, endpoint, i, dt_is_source(session, op) ? 0 : UINT32_MAX) ||
		    (dt_receives(session, op) && !dt_post(session, endpoint, i)))
			return false;
	}
	return true;
}

static bool create_worker(struct dt_session *session, uint32_t number, const DAT_EP_ATTR *attr)
{
	const struct dt_plan *plan = &session->plan;
	struct dt_worker *worker = &session->workers[number];
	struct dt_scope *scope = &session->scope;

	worker->session = session;
	worker->endpoints = &session->endpoints[(size_t)number * plan->endpoints];
	worker->waiter = session->control.waiter;
	worker->waiter.poll = plan->flags & DT_POLL;
	if ((plan->flags & DT_USE_CNO && !dt_create_cno(scope, &worker->waiter.cno)) ||
	    !dt_create_evds(scope, attr, plan->endpoints, worker->waiter.cno, &worker->evds))
		return false;
	for (uint32_t i = 0; i < plan->endpoints; i++) {
		struct dt_endpoint *endpoint = &worker->endpoints[i];

		endpoint->number = number * plan->endpoints + i;
		if (dt_failed(session->status) ||
		    !dt_create_memory(scope, session->endpoint_size, &endpoint->memory) ||
		    !dt_create_ep(scope, &worker->evds, attr, &endpoint->ep) ||
		    !prepare(session, endpoint))
			return false;
	}
	return true;
}

bool dt_create_endpoints(struct dt_session *session)
{
	const struct dt_plan *plan = &session->plan;
	DAT_EP_ATTR attr = ep_attr(session);

	session->endpoints = dt_calloc(dt_num_endpoints(session), sizeof(*session->endpoints));
	session->workers = dt_calloc(plan->threads, sizeof(*session->workers));
	for (uint32_t i = 0; i < plan->threads; i++)
		if (!create_worker(session, i, &attr))
			return false;
	return true;
}

static struct dt_worker *worker_of(const struct dt_session *session, uint32_t endpoint)
{
	return &session->workers[endpoint / session->plan.endpoints];
}

static struct dt_handshake handshake_of(const struct dt_endpoint *endpoint, uint32_t token)
{
	return (struct dt_handshake){
		.purpose = DT_FOR_DATA,
		.token = token,
		.context = endpoint->memory.rmr_context,
		.address = (uintptr_t)endpoint->memory.start,
	};
}

static bool finish_handshake(struct dt_session *session, struct dt_endpoint *endpoint,
			     const struct dt_handshake *peer)
{
	const struct dt_worker *worker = worker_of(session, endpoint->number);
	DAT_DTO_COMPLETION_EVENT_DATA completion;

	endpoint->peer_context = peer->context;
	endpoint->peer_address = peer->address;
	if (session->is_server)
		return dt_wait_transfer(&worker->waiter, worker->evds.recv, "first message",
					&completion);
	return post_opening(session, endpoint) &&
	       dt_wait_transfer(&worker->waiter, worker->evds.request, "acknowledgement",
				&completion);
}

bool dt_connect_endpoints(struct dt_session *session, const struct tool_location *server)
{
	struct tool_location offered = *server;

	for (uint32_t i = 0; i < dt_num_endpoints(session); i++) {
		struct dt_endpoint *endpoint = &session->endpoints[i];
		struct dt_handshake handshake;
		struct dt_message offer;

		dt_progress("connecting", i, dt_num_endpoints(session));
		if (!dt_control_expect(&session->control, DT_OFFER, &offer))
			return false;
		dt_trace(1, "client: endpoint %u connects to qualifier %" PRIu64, i,
			 offer.qualifier);
		offered.qualifier = offer.qualifier;
		handshake = handshake_of(endpoint, offer.token);
		if (!dt_connect(&session->control.waiter, endpoint->ep,
				worker_of(session, i)->evds.connection, session->scope.adapter->qos,
				&offered, &handshake) ||
		    !finish_handshake(session, endpoint, &handshake))
			return false;
	}
	return true;
}

/* Refuses the request unless it carries the token. */
static bool has_token(const DAT_EVENT *event, uint32_t token, struct dt_request *request)
{
	struct dt_status ignored = { 0 };
	bool known = dt_read_request(&ignored, event, request);

	dt_clear(&ignored);
	if (known && request->handshake.purpose == DT_FOR_DATA && request->handshake.token == token)
		return true;
	if (known)
		dt_refuse(request, DT_UNEXPECTED);
	return false;
}

static bool await_request(struct dt_session *session, DAT_EVD_HANDLE evd, uint32_t token,
			  struct dt_request *request)
{
	const struct dt_waiter *waiter = &session->control.waiter;
	uint64_t deadline = tool_now() + waiter->timeout_ns;
	DAT_EVENT event;

	do {
		if (dt_try_wait(waiter, evd, DT_SLICE_NS, &event) &&
		    has_token(&event, token, request))
			return true;
	} while (dt_control_check(&session->control) && tool_now() < deadline);
	dt_fail_timeout(waiter, "connection request");
	return false;
}

static bool accept_endpoint(struct dt_session *session, struct dt_endpoint *endpoint,
			    DAT_EVD_HANDLE evd, const struct dt_message *offer)
{
	struct dt_handshake handshake = handshake_of(endpoint, offer->token);
	struct dt_request request;

	/* A request to an RSP comes with its endpoint. */
	return dt_control_send(&session->control, offer) &&
	       await_request(session, evd, offer->token, &request) &&
	       dt_accept(&session->control.waiter, &request,
			 session->plan.flags & DT_USE_RSP ? DAT_HANDLE_NULL : endpoint->ep,
			 worker_of(session, endpoint->number)->evds.connection, &handshake) &&
	       finish_handshake(session, endpoint, &request.handshake);
}

/* One PSP serves all of a test's endpoints, or else each has its RSP in turn. */
bool dt_accept_endpoints(struct dt_session *session)
{
	struct dt_message offer = { .type = DT_OFFER, .token = (uint32_t)tool_now() };
	bool reserved = session->plan.flags & DT_USE_RSP;
	struct dt_scope *scope = &session->scope;
	uint32_t count = dt_num_endpoints(session);
	DAT_EVD_HANDLE evd;

	if (!dt_create_evd(scope, DT_SPARE_EVENTS, DAT_EVD_CR_FLAG, DAT_HANDLE_NULL, &evd))
		return false;
	for (uint32_t i = 0; i < count; i++) {
		struct dt_endpoint *endpoint = &session->endpoints[i];

		if ((reserved || !i) &&
		    !dt_listen(scope, evd, reserved ? endpoint->ep : DAT_HANDLE_NULL,
			       &offer.qualifier))
			return false;
		if (!accept_endpoint(session, endpoint, evd, &offer))
			return false;
		if ((reserved || i == count - 1) &&
		    !dt_check(session->status, reserved ? "dat_rsp_free" : "dat_psp_free",
			      dt_free(scope, dt_latest(scope))))
			return false;
	}
	return true;
}

bool dt_disconnect_endpoints(struct dt_session *session)
{
	for (uint32_t i = 0; i < dt_num_endpoints(session) && !session->is_server; i++)
		if (!dt_call(session->status, dat_ep_disconnect, session->endpoints[i].ep,
			     DAT_CLOSE_GRACEFUL_FLAG))
			return false;
	for (uint32_t i = 0; i < dt_num_endpoints(session); i++)
		if (!dt_wait_connection(&session->control.waiter,
					worker_of(session, i)->evds.connection,
					DAT_CONNECTION_EVENT_DISCONNECTED))
			return false;
	return true;
}
