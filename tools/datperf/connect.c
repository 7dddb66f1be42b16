/* SPDX-License-Identifier: BSD-2-Clause */
/* Connects the two ends, with a handshake in the connection's private data. */
#include <endian.h>
#include <err.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "tools/datperf/end.h"

/* Raise it with any change to the handshake, the memory's layout or the exchange in batch.c. */
enum {
	PROTOCOL_VERSION = 3
};
enum {
	BACKLOG = 8
};

static const char magic[8] = "datperf";

enum handshake_flags {
	CREDITS = 1 << 0,
	ADAPTER_MEMORY = 1 << 1,
	SEND_WAITS = 1 << 2,
	HAS_READ = 1 << 3,
	HAS_IMMED = 1 << 4,
	IDLE_CONNECTION = 1 << 5,
	OVER_LIMIT = 1 << 6, /* in a refusal, whose `memory` is then the server's limit */
	PASSIVE = 1 << 7,
};

/* Big-endian. Every version starts with the first two fields, and most refusals end there. */
struct handshake {
	char magic[sizeof(magic)];
	uint32_t version;
	uint16_t flags;
	uint16_t wait;
	uint32_t max_size;
	uint32_t window;
	uint32_t idle;
	uint32_t context;
	uint64_t memory;
};

#define PREAMBLE_SIZE ((DAT_COUNT)offsetof(struct handshake, flags))

static struct handshake make_handshake(const struct perf_end *end, uint32_t flags)
{
	struct handshake handshake = {
		.version = htobe32(PROTOCOL_VERSION),
		.flags = htobe16(flags | (end->setup.credits ? CREDITS : 0) |
				 (end->setup.passive ? PASSIVE : 0) |
				 (end->setup.adapter_memory ? ADAPTER_MEMORY : 0) |
				 (end->features.send_waits ? SEND_WAITS : 0) |
				 (end->features.read ? HAS_READ : 0) |
				 (end->features.immed ? HAS_IMMED : 0)),
		.wait = htobe16(end->setup.wait),
		.max_size = htobe32(end->setup.max_size),
		.window = htobe32(end->setup.window),
		.idle = htobe32(end->setup.idle),
		.context = htobe32(end->rmr_context),
		.memory = htobe64((uintptr_t)end->memory),
	};

	memcpy(handshake.magic, magic, sizeof(magic));
	return handshake;
}

/* Warns unless the peer is datperf of this version. Missing fields read as zero. */
static bool read_handshake(const struct perf_end *end, const void *data, DAT_COUNT size,
			   struct handshake *handshake)
{
	*handshake = (struct handshake){ 0 };
	if (size >= PREAMBLE_SIZE)
		memcpy(handshake, data,
		       (size_t)size < sizeof(*handshake) ? (size_t)size : sizeof(*handshake));
	if (memcmp(handshake->magic, magic, sizeof(magic)) != 0) {
		warnx("the %s is not datperf", end->peer);
		return false;
	}
	if (be32toh(handshake->version) != PROTOCOL_VERSION) {
		warnx("the %s speaks protocol version %u, and this end version %d", end->peer,
		      be32toh(handshake->version), PROTOCOL_VERSION);
		return false;
	}
	return true;
}

static void apply_handshake(struct perf_end *end, const struct handshake *handshake)
{
	uint32_t flags = be16toh(handshake->flags);

	end->features.send_waits &= !!(flags & SEND_WAITS);
	end->features.read &= !!(flags & HAS_READ);
	end->features.immed &= !!(flags & HAS_IMMED);
	end->peer_context = be32toh(handshake->context);
	end->peer_memory = be64toh(handshake->memory);
}

static struct perf_setup requested_setup(const struct handshake *handshake)
{
	struct perf_setup setup = {
		.max_size = be32toh(handshake->max_size),
		.window = be32toh(handshake->window),
		.idle = be32toh(handshake->idle),
		.wait = be16toh(handshake->wait),
		.credits = be16toh(handshake->flags) & CREDITS,
		.passive = be16toh(handshake->flags) & PASSIVE,
		.adapter_memory = be16toh(handshake->flags) & ADAPTER_MEMORY,
	};

	if (!setup.max_size || setup.max_size > PERF_MAX_SIZE || !setup.window ||
	    setup.window > PERF_MAX_WINDOW || setup.idle > PERF_MAX_IDLE)
		errx(EXIT_FAILURE, "the client's size, window or connection count is out of range");
	if (setup.wait >= PERF_WAITS)
		errx(EXIT_FAILURE, "the client asked for an unknown wait mode");
	return setup;
}

/* Returns false once `deadline` has passed. */
static bool wait_until(DAT_EVD_HANDLE evd, uint64_t deadline, DAT_EVENT *event)
{
	for (uint64_t now = tool_now(); now < deadline; now = tool_now()) {
		DAT_COUNT more;
		DAT_RETURN ret = dat_evd_wait(evd, (DAT_TIMEOUT)((deadline - now) / NS_PER_US), 1,
					      event, &more);

		if (ret == DAT_SUCCESS)
			return true;
		if (DAT_GET_TYPE(ret) != DAT_TIMEOUT_EXPIRED &&
		    DAT_GET_TYPE(ret) != DAT_INTERRUPTED_CALL)
			perf_dat_failed("dat_evd_wait", ret);
	}
	return false;
}

static DAT_EVENT connection_event(const struct perf_end *end)
{
	DAT_EVENT event;

	if (!wait_until(end->conn_evd, tool_now() + end->timeout_ns, &event))
		perf_timed_out(end);
	return event;
}

DAT_CONN_QUAL perf_listen(struct perf_end *end, DAT_CONN_QUAL qualifier)
{
	end->peer = "client";
	perf_check("dat_evd_create", dat_evd_create(end->ia, BACKLOG, DAT_HANDLE_NULL,
						    DAT_EVD_CR_FLAG, &end->cr_evd));
	if (qualifier)
		perf_check("dat_psp_create", dat_psp_create(end->ia, qualifier, end->cr_evd,
							    DAT_PSP_CONSUMER_FLAG, &end->psp));
	else
		perf_check("dat_psp_create_any",
			   dat_psp_create_any(end->ia, &qualifier, end->cr_evd,
					      DAT_PSP_CONSUMER_FLAG, &end->psp));
	return qualifier;
}

/* Refuses the request if its client needs more memory than the server allows. */
static bool reserve_memory(struct perf_end *end, DAT_CR_HANDLE cr,
			   const struct handshake *handshake)
{
	struct tool_reservation reservation = { .budget = &end->budget };
	struct handshake refusal = make_handshake(end, OVER_LIMIT);
	struct perf_setup setup = requested_setup(handshake);
	struct tool_shortage shortage;

	if (tool_reserve(&reservation, perf_memory_needed(&setup), &shortage))
		return true;
	warnx("refused a client: %s", tool_describe_shortage(&shortage).text);
	refusal.memory = htobe64(shortage.limit);
	perf_check("dat_cr_reject", dat_cr_reject(cr, sizeof(refusal), &refusal));
	return false;
}

/* Refuses requests until one comes of the kind wanted: IDLE_CONNECTION or 0. */
static DAT_CR_HANDLE next_request(struct perf_end *end, uint32_t kind, uint64_t timeout_ns,
				  struct handshake *handshake)
{
	struct handshake refusal = make_handshake(end, 0);
	uint64_t deadline = tool_now() + timeout_ns;
	DAT_EVENT event;

	while (wait_until(end->cr_evd, deadline, &event)) {
		DAT_CR_HANDLE cr = event.event_data.cr_arrival_event_data.cr_handle;
		DAT_CR_PARAM param;

		perf_check("dat_cr_query", dat_cr_query(cr, DAT_CR_FIELD_ALL, &param));
		if (!read_handshake(end, param.private_data, param.private_data_size, handshake) ||
		    (be16toh(handshake->flags) & IDLE_CONNECTION) != kind)
			perf_check("dat_cr_reject", dat_cr_reject(cr, PREAMBLE_SIZE, &refusal));
		else if (kind == IDLE_CONNECTION || reserve_memory(end, cr, handshake))
			return cr;
	}
	errx(EXIT_FAILURE, "no client connected in %g s", (double)timeout_ns / NS_PER_S);
}

static void accept_ep(const struct perf_end *end, DAT_CR_HANDLE cr, DAT_EP_HANDLE ep)
{
	struct handshake answer = make_handshake(end, 0);

	perf_check("dat_cr_accept", dat_cr_accept(cr, ep, sizeof(answer), &answer));
	if (connection_event(end).event_number != DAT_CONNECTION_EVENT_ESTABLISHED)
		perf_peer_lost(end);
}

void perf_accept(struct perf_end *end, uint64_t timeout_ns)
{
	struct handshake handshake;
	DAT_CR_HANDLE cr = next_request(end, 0, timeout_ns, &handshake);
	struct perf_setup setup = requested_setup(&handshake);

	perf_create_resources(end, &setup);
	apply_handshake(end, &handshake);
	accept_ep(end, cr, end->ep);
	for (uint32_t i = 0; i < setup.idle; i++) {
		cr = next_request(end, IDLE_CONNECTION, end->timeout_ns, &handshake);
		accept_ep(end, cr, perf_create_idle_ep(end));
	}
	perf_check("dat_psp_free", dat_psp_free(end->psp));
}

static const char *connect_failure(DAT_EVENT_NUMBER event)
{
	switch (event) {
	case DAT_CONNECTION_EVENT_PEER_REJECTED:
		return "the server has another client";
	case DAT_CONNECTION_EVENT_NON_PEER_REJECTED:
		return "no server took the request";
	case DAT_CONNECTION_EVENT_UNREACHABLE:
		return "the host is unreachable";
	case DAT_CONNECTION_EVENT_TIMED_OUT:
		return "the server did not answer in time";
	default:
		return "lost the connection to the server";
	}
}

static _Noreturn void over_limit(const struct perf_end *end, const struct handshake *refusal)
{
	struct tool_shortage shortage = { .needed = perf_memory_needed(&end->setup),
					  .limit = be64toh(refusal->memory) };

	errx(EXIT_FAILURE, "refused by the server: %s", tool_describe_shortage(&shortage).text);
}

static struct handshake connect_ep(const struct perf_end *end, DAT_EP_HANDLE ep,
				   struct sockaddr *address, DAT_CONN_QUAL qualifier)
{
	struct handshake handshake = make_handshake(end, ep == end->ep ? 0 : IDLE_CONNECTION);
	const DAT_CONNECTION_EVENT_DATA *data;
	DAT_EVENT event;

	perf_check("dat_ep_connect",
		   dat_ep_connect(ep, address, qualifier, DAT_TIMEOUT_INFINITE, sizeof(handshake),
				  &handshake, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
	event = connection_event(end);
	data = &event.event_data.connect_event_data;
	if ((event.event_number == DAT_CONNECTION_EVENT_ESTABLISHED ||
	     event.event_number == DAT_CONNECTION_EVENT_PEER_REJECTED) &&
	    !read_handshake(end, data->private_data, data->private_data_size, &handshake))
		exit(EXIT_FAILURE);
	if (be16toh(handshake.flags) & OVER_LIMIT)
		over_limit(end, &handshake);
	if (event.event_number != DAT_CONNECTION_EVENT_ESTABLISHED)
		errx(EXIT_FAILURE, "cannot connect to qualifier %" PRIu64 ": %s", qualifier,
		     connect_failure(event.event_number));
	return handshake;
}

void perf_connect(struct perf_end *end, const struct perf_setup *setup, struct sockaddr *address,
		  DAT_CONN_QUAL qualifier)
{
	struct handshake answer;

	end->peer = "server";
	perf_create_resources(end, setup);
	answer = connect_ep(end, end->ep, address, qualifier);
	apply_handshake(end, &answer);
	for (uint32_t i = 0; i < setup->idle; i++)
		connect_ep(end, perf_create_idle_ep(end), address, qualifier);
}

void perf_await_disconnection(struct perf_end *end)
{
	DAT_EVENT event;

	do
		event = connection_event(end);
	while (event.event_data.connect_event_data.ep_handle != end->ep);
	if (event.event_number != DAT_CONNECTION_EVENT_DISCONNECTED)
		perf_peer_lost(end);
}
