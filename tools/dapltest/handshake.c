/* SPDX-License-Identifier: BSD-2-Clause */
/* Connects, accepts and rejects, and checks that the peer is this program. */
#include <endian.h>
#include <inttypes.h>
#include <string.h>

#include "tools/common/names.h"
#include "tools/dapltest/handshake.h"

#define MAGIC UINT64_C(0x6461706c74657374) /* "dapltest" */

/* Big-endian, and small enough for any adapter. Every version starts with the first two fields. */
struct wire {
	uint64_t magic;
	uint32_t version;
	uint32_t purpose;
	uint32_t reads;
	uint32_t token;
	uint64_t context;
	uint64_t address;
};

static struct wire encode(const struct dt_handshake *handshake)
{
	return (struct wire){
		.magic = htobe64(MAGIC),
		.version = htobe32(DT_PROTOCOL_VERSION),
		.purpose = htobe32(handshake->purpose),
		.reads = htobe32(handshake->reads),
		.token = htobe32(handshake->token),
		.context = htobe64(handshake->context),
		.address = htobe64(handshake->address),
	};
}

/* Hardware pads private data, so its size is not checked exactly. */
static bool decode(struct dt_status *status, const char *peer, const void *data, DAT_COUNT size,
		   struct dt_handshake *handshake)
{
	struct wire wire = { 0 };

	if (data && size > 0)
		memcpy(&wire, data, dt_min((uint32_t)size, sizeof(wire)));
	if (be64toh(wire.magic) != MAGIC)
		return dt_fail(status,
			       "the %s is not " PACKAGE_NAME "'s dapltest; if it is the original, "
			       "from OFA dapl, the two cannot talk: run the same one at both ends",
			       peer);
	if (be32toh(wire.version) != DT_PROTOCOL_VERSION)
		return dt_fail(status, "the %s speaks protocol version %u, and this end version %d",
			       peer, be32toh(wire.version), DT_PROTOCOL_VERSION);
	*handshake = (struct dt_handshake){
		.purpose = be32toh(wire.purpose),
		.reads = be32toh(wire.reads),
		.token = be32toh(wire.token),
		.context = (DAT_RMR_CONTEXT)be64toh(wire.context),
		.address = be64toh(wire.address),
	};
	return true;
}

static const char *connect_failure(DAT_EVENT_NUMBER event, uint32_t purpose)
{
	switch (event) {
	case DAT_CONNECTION_EVENT_PEER_REJECTED:
		if (purpose == DT_BUSY)
			return "the server has no room for another client";
		if (purpose == DT_QUITTING)
			return "the server has been asked to quit";
		return "that qualifier belongs to another client's test";
	case DAT_CONNECTION_EVENT_NON_PEER_REJECTED:
		return "no server took the request";
	case DAT_CONNECTION_EVENT_UNREACHABLE:
		return "the host is unreachable";
	default:
		return tool_event_name(event);
	}
}

bool dt_connect(const struct dt_waiter *waiter, DAT_EP_HANDLE ep, DAT_EVD_HANDLE evd, DAT_QOS qos,
		struct tool_location *server, struct dt_handshake *handshake)
{
	struct sockaddr *address = (struct sockaddr *)&server->address;
	struct wire wire = encode(handshake);
	const DAT_CONNECTION_EVENT_DATA *data;
	DAT_EVENT event;

	if (!dt_call(waiter->status, dat_ep_connect, ep, address, server->qualifier,
		     DAT_TIMEOUT_INFINITE, sizeof(wire), &wire, qos, DAT_CONNECT_DEFAULT_FLAG) ||
	    !dt_wait(waiter, evd, "answer to a connection request", &event))
		return false;
	data = &event.event_data.connect_event_data;
	if ((event.event_number == DAT_CONNECTION_EVENT_ESTABLISHED ||
	     event.event_number == DAT_CONNECTION_EVENT_PEER_REJECTED) &&
	    !decode(waiter->status, "server", data->private_data, data->private_data_size,
		    handshake))
		return false;
	if (handshake->purpose == DT_NO_MEMORY)
		return dt_fail(waiter->status,
			       "other clients have used up the server's limit of %" PRIu64
			       " MiB; raise its --max-memory",
			       handshake->memory_limit >> 20);
	return event.event_number == DAT_CONNECTION_EVENT_ESTABLISHED ||
	       dt_fail(waiter->status, "cannot connect to %s, qualifier %" PRIu64 ": %s",
		       tool_host(address).text, server->qualifier,
		       connect_failure(event.event_number, handshake->purpose));
}

bool dt_read_request(struct dt_status *status, const DAT_EVENT *event, struct dt_request *request)
{
	DAT_CR_PARAM param = { 0 };
	bool known;

	request->host = tool_host(NULL);
	if (event->event_number != DAT_CONNECTION_REQUEST_EVENT)
		return dt_fail(status, "the request is not for a reliable connection");
	request->cr = event->event_data.cr_arrival_event_data.cr_handle;
	known = dt_call(status, dat_cr_query, request->cr, DAT_CR_FIELD_ALL, &param) &&
		decode(status, "client", param.private_data, param.private_data_size,
		       &request->handshake);
	request->host = tool_host(param.remote_ia_address_ptr);
	if (!known)
		dt_refuse(request, DT_UNEXPECTED);
	return known;
}

bool dt_accept(const struct dt_waiter *waiter, const struct dt_request *request, DAT_EP_HANDLE ep,
	       DAT_EVD_HANDLE evd, const struct dt_handshake *handshake)
{
	struct wire wire = encode(handshake);

	if (dt_call(waiter->status, dat_cr_accept, request->cr, ep, sizeof(wire), &wire))
		return dt_wait_connection(waiter, evd, DAT_CONNECTION_EVENT_ESTABLISHED);
	dt_refuse(request, DT_BUSY);
	return false;
}

/* If this fails, the client has gone or will give up. */
static void reject(const struct dt_request *request, const struct dt_handshake *refusal)
{
	struct wire wire = encode(refusal);

	dat_cr_reject(request->cr, sizeof(wire), &wire);
}

void dt_refuse(const struct dt_request *request, enum dt_purpose why)
{
	reject(request, &(struct dt_handshake){ .purpose = why });
}

void dt_refuse_for_memory(const struct dt_request *request, uint64_t limit)
{
	reject(request, &(struct dt_handshake){ .purpose = DT_NO_MEMORY, .memory_limit = limit });
}
