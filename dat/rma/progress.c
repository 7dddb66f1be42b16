/* SPDX-License-Identifier: BSD-2-Clause */
/* Handling events, and waiting for requests. */
#include <time.h>

#include "dat/rma/rma.h"

/* Microseconds to wait on one EVD before polling the other. */
enum {
	TRANSFER_SLICE = 100000,
	CONNECTION_SLICE = 5000,
};

enum {
	/* Steady traffic must not keep a new peer waiting. */
	WAITS_PER_LOOK = 256,
};

DAT_TIMEOUT rma_remaining(struct rma_deadline *deadline)
{
	struct timespec clock;
	uint64_t now;

	if (!deadline->timeout || deadline->timeout == DAT_TIMEOUT_INFINITE)
		return deadline->timeout;
	clock_gettime(CLOCK_MONOTONIC, &clock);
	now = clock.tv_sec * UINT64_C(1000000) + clock.tv_nsec / 1000;
	if (!deadline->end)
		deadline->end = now + deadline->timeout;
	return now < deadline->end ? deadline->end - now : 0;
}

static void transfer_failed(DAT_RMA_PEER *peer, DAT_DTO_COMPLETION_STATUS status)
{
	if (status == DAT_DTO_ERR_FLUSHED)
		rma_peer_fail(peer, DAT_ABORT, "the connection has ended");
	else if (status == DAT_DTO_ERR_REMOTE_ACCESS)
		rma_peer_fail(peer, DAT_PRIVILEGES_VIOLATION,
			      "the peer has withdrawn a buffer that a transfer named");
	else
		rma_peer_fail(peer, DAT_ABORT,
			      "the connection has ended: a transfer failed with status %d", status);
}

static inline void transfer_event(const DAT_EVENT *event)
{
	const DAT_DTO_COMPLETION_EVENT_DATA *dto = &event->event_data.dto_completion_event_data;
	uintptr_t cookie = dto->user_cookie.as_64;
	DAT_RMA_PEER *peer = (DAT_RMA_PEER *)(cookie & ~(uintptr_t)RMA_COOKIE_RECEIVE);
	bool succeeded = dto->status == DAT_DTO_SUCCESS;

	if (!peer->ep)
		return;
	if (!succeeded)
		transfer_failed(peer, dto->status);
	if (cookie & RMA_COOKIE_RECEIVE) {
		rma_received(peer, event);
	} else {
		unsigned int index = peer->completed++ % RMA_DEPTH;
		const struct rma_slot *slot = &peer->slots[index];

		if (slot->temporary || slot->get)
			rma_finish_slot(peer, index, succeeded);
		/*
		 * Completions are in order and none succeeds after a failure, so a count is enough.
		 */
		if (succeeded)
			for (int i = 0; i < RMA_NUM_SEQUENCES; i++)
				peer->done[i] += slot->ends[i];
	}
	if (!STAILQ_EMPTY(&peer->queue) || !STAILQ_EMPTY(&peer->late) ||
	    peer->credits_to_return >= RMA_CREDIT_BATCH)
		rma_post_queued(peer);
}

static bool poll_transfers(DAT_RMA *rma)
{
	DAT_EVENT event;
	int count = 0;

	for (; count < RMA_MAX_EVENTS && !dat_evd_dequeue(rma->transfer_evd, &event); count++)
		transfer_event(&event);
	return count;
}

static void poll_connections(DAT_RMA *rma)
{
	DAT_EVENT event;

	for (int i = 0; i < RMA_MAX_EVENTS && !dat_evd_dequeue(rma->connection_evd, &event); i++)
		rma_connection_event(rma, &event);
}

void rma_poll(DAT_RMA *rma)
{
	poll_transfers(rma);
	poll_connections(rma);
}

/* At the deadline, handle the queued events once more and then fail. */
static DAT_RETURN expire(DAT_RMA *rma, struct rma_deadline *deadline, const char *what)
{
	if (!deadline->passed) {
		deadline->passed = true;
		rma_poll(rma);
		return DAT_SUCCESS;
	}
	return what ? rma_error(DAT_TIMEOUT_EXPIRED, "timed out waiting for %s", what) :
		      DAT_CLASS_ERROR | DAT_TIMEOUT_EXPIRED;
}

static DAT_RETURN check_wait(DAT_RETURN ret)
{
	if (DAT_GET_TYPE(ret) == DAT_TIMEOUT_EXPIRED || DAT_GET_TYPE(ret) == DAT_INTERRUPTED_CALL)
		return DAT_SUCCESS;
	return rma_check(ret, "wait for an event");
}

DAT_RETURN rma_advance(DAT_RMA *rma, struct rma_deadline *deadline, const char *what)
{
	DAT_TIMEOUT remaining = rma_remaining(deadline);
	DAT_EVENT event;
	DAT_COUNT more;
	DAT_RETURN ret;

	if (!remaining)
		return expire(rma, deadline, what);
	ret = dat_evd_wait(rma->transfer_evd, MIN(remaining, TRANSFER_SLICE), 1, &event, &more);
	if (!ret)
		transfer_event(&event);
	if (ret || ++rma->waits % WAITS_PER_LOOK == 0)
		poll_connections(rma);
	return ret ? check_wait(ret) : DAT_SUCCESS;
}

DAT_RETURN rma_advance_connections(DAT_RMA *rma, struct rma_deadline *deadline, const char *what)
{
	DAT_TIMEOUT remaining = rma_remaining(deadline);
	DAT_EVENT event;
	DAT_COUNT more;
	DAT_RETURN ret;

	if (!remaining)
		return expire(rma, deadline, what);
	remaining = poll_transfers(rma) ? 0 : MIN(remaining, CONNECTION_SLICE);
	ret = dat_evd_wait(rma->connection_evd, remaining, 1, &event, &more);
	if (!ret)
		rma_connection_event(rma, &event);
	return check_wait(ret);
}

void rma_pause(DAT_RMA *rma, DAT_TIMEOUT length, struct rma_deadline *deadline)
{
	DAT_TIMEOUT remaining = rma_remaining(deadline);
	struct rma_deadline pause = { .timeout = MIN(length, remaining) };

	while (!rma_advance_connections(rma, &pause, NULL))
		continue;
}

static inline bool is_done(const DAT_RMA_REQUEST *request)
{
	const DAT_RMA_PEER *peer = request->peer;

	return !peer || (peer->done[RMA_TRANSFERS] >= request->sequence[RMA_TRANSFERS] &&
			 peer->done[RMA_NOTIFICATIONS] >= request->sequence[RMA_NOTIFICATIONS]);
}

/* A failure is reported only when the provider no longer uses the program's memory. */
static bool is_lost(const DAT_RMA_PEER *peer)
{
	return peer->failure && peer->posted == peer->completed;
}

static __attribute__((noinline)) DAT_RETURN await_slowly(const DAT_RMA_REQUEST *request,
							 struct rma_deadline *deadline)
{
	DAT_RETURN ret = DAT_SUCCESS;

	while (!ret && !is_done(request))
		ret = is_lost(request->peer) ?
			      rma_peer_error(request->peer) :
			      rma_advance(request->peer->rma, deadline, "a request");
	return ret;
}

/* A put has often completed by the time of its wait, which then costs one dequeue. */
static inline DAT_RETURN await(const DAT_RMA_REQUEST *request, struct rma_deadline *deadline)
{
	DAT_EVENT event;

	if (is_done(request))
		return DAT_SUCCESS;
	if (!dat_evd_dequeue(request->peer->rma->transfer_evd, &event)) {
		transfer_event(&event);
		if (is_done(request))
			return DAT_SUCCESS;
	}
	return await_slowly(request, deadline);
}

DAT_RETURN rma_await(const DAT_RMA_REQUEST *request, struct rma_deadline *deadline)
{
	return await(request, deadline);
}

DAT_RETURN dat_rma_wait(const DAT_RMA_REQUEST *request, DAT_TIMEOUT timeout)
{
	struct rma_deadline deadline = { .timeout = timeout };

	return request ? await(request, &deadline) : rma_null_argument(1);
}

DAT_RETURN dat_rma_wait_all(const DAT_RMA_REQUEST *requests, size_t count, DAT_TIMEOUT timeout)
{
	struct rma_deadline deadline = { .timeout = timeout };
	const DAT_RMA_PEER *lost = NULL;

	if (count && !requests)
		return rma_null_argument(1);
	for (size_t i = 0; i < count; i++) {
		DAT_RETURN ret = await(&requests[i], &deadline);

		if (ret && !is_lost(requests[i].peer))
			return ret;
		if (ret && !lost)
			lost = requests[i].peer;
	}
	return lost ? rma_peer_error(lost) : DAT_SUCCESS;
}

DAT_RETURN dat_rma_test(const DAT_RMA_REQUEST *request, DAT_BOOLEAN *done)
{
	if (!request || !done)
		return rma_null_argument(request ? 2 : 1);
	if (!is_done(request))
		rma_poll(request->peer->rma);
	*done = is_done(request) || is_lost(request->peer) ? DAT_TRUE : DAT_FALSE;
	return *done && !is_done(request) ? rma_peer_error(request->peer) : DAT_SUCCESS;
}
