/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Connecting and accepting peers. Every wait handles connection requests, so no order of connects
 * and accepts can deadlock.
 */
#include <endian.h>
#include <inttypes.h>
#include <netdb.h>

#include "dat/rma/rma.h"

enum {
	RETRY_PAUSE = 50000,
};

static struct rma_hello own_hello(const DAT_RMA *rma)
{
	return (struct rma_hello){
		.magic = RMA_MAGIC,
		.version = htobe16(RMA_VERSION),
		.flags = htobe16((rma->native_immediate ? RMA_TAKES_IMMEDIATE : 0) |
				 (rma->delivery_complete ? RMA_DELIVERY_COMPLETE : 0)),
		.directory = htobe64(rma->directory_region.local.address),
		.key = htobe32(rma->directory_region.remote_key),
	};
}

/*
 * Returns the hello's version, or 0 if the data is not a hello. Some transports pad private data.
 */
static unsigned int read_hello(struct rma_hello *hello, const void *data, DAT_COUNT size)
{
	*hello = (struct rma_hello){ 0 };
	if (size > 0 && data)
		memcpy(hello, data, MIN((size_t)size, sizeof(*hello)));
	if (memcmp(hello->magic, RMA_MAGIC, sizeof(hello->magic)) != 0 ||
	    (be16toh(hello->version) == RMA_VERSION && (size_t)size < sizeof(*hello)))
		return 0;
	return be16toh(hello->version);
}

static void apply_hello(DAT_RMA_PEER *peer, const struct rma_hello *hello)
{
	peer->directory = (struct rma_range){ be64toh(hello->directory), sizeof(peer->entries),
					      be32toh(hello->key) };
	peer->takes_immediate = be16toh(hello->flags) & RMA_TAKES_IMMEDIATE;
	/* Both ends must have it: an iWARP adapter may be unable to acknowledge tcp's writes. */
	peer->delivery_complete =
		peer->rma->delivery_complete && be16toh(hello->flags) & RMA_DELIVERY_COMPLETE;
	peer->credits = peer->passive ? RMA_CREDITS - RMA_CREDIT_BATCH : RMA_CREDITS;
	peer->credits_to_return = peer->passive ? 0 : RMA_CREDIT_BATCH;
	rma_post_receives(peer);
}

static bool admit(DAT_RMA *rma, DAT_CR_HANDLE cr)
{
	struct rma_hello theirs, ours = own_hello(rma);
	DAT_CR_PARAM request;
	DAT_RMA_PEER *peer;

	if (!rma->psp || dat_cr_query(cr, DAT_CR_FIELD_ALL, &request) ||
	    read_hello(&theirs, request.private_data, request.private_data_size) != RMA_VERSION ||
	    rma_peer_create(rma, &peer))
		return false;
	peer->passive = true;
	apply_hello(peer, &theirs);
	peer->connecting = !peer->failure && !dat_cr_accept(cr, peer->ep, sizeof(ours), &ours);
	if (peer->connecting)
		return true;
	rma_peer_release(peer);
	return false;
}

static void handle_request(DAT_RMA *rma, DAT_CR_HANDLE cr)
{
	struct rma_hello refusal = { .magic = RMA_MAGIC, .version = htobe16(RMA_VERSION) };

	if (!admit(rma, cr))
		dat_cr_reject(cr, sizeof(refusal), &refusal);
}

static void handle_reply(DAT_RMA_PEER *peer, const DAT_CONNECTION_EVENT_DATA *data, bool accepted)
{
	struct rma_hello hello;
	unsigned int version = read_hello(&hello, data->private_data, data->private_data_size);

	if (!version && accepted) {
		rma_peer_fail(peer, DAT_MODEL_NOT_SUPPORTED,
			      "the listener does not use this library");
	} else if (!version) {
		/* OFA's providers report this where nobody listens. */
		peer->no_listener = true;
		rma_peer_fail(peer, DAT_TIMEOUT_EXPIRED, "refused");
	} else if (version != RMA_VERSION) {
		rma_peer_fail(peer, DAT_MODEL_NOT_SUPPORTED,
			      "the listener speaks version %u of the protocol, not %d", version,
			      RMA_VERSION);
	} else if (!accepted) {
		rma_peer_fail(peer, DAT_INSUFFICIENT_RESOURCES,
			      "the listener can take no more peers");
	} else if (!peer->failure) {
		peer->ready = true;
		apply_hello(peer, &hello);
	}
}

static void handle_connection_event(DAT_RMA_PEER *peer, const DAT_EVENT *event)
{
	const DAT_CONNECTION_EVENT_DATA *data = &event->event_data.connect_event_data;

	peer->ended |= event->event_number != DAT_CONNECTION_EVENT_ESTABLISHED;
	switch (event->event_number) {
	case DAT_CONNECTION_EVENT_ESTABLISHED:
		peer->established = true;
		if (!peer->passive)
			handle_reply(peer, data, true);
		peer->depth = peer->failure ? 0 : RMA_DEPTH;
		rma_post_queued(peer);
		break;
	case DAT_CONNECTION_EVENT_PEER_REJECTED:
	case DAT_CONNECTION_EVENT_NON_PEER_REJECTED:
		handle_reply(peer, data, false);
		break;
	case DAT_CONNECTION_EVENT_TIMED_OUT:
		rma_peer_fail(peer, DAT_TIMEOUT_EXPIRED, "timed out");
		break;
	case DAT_CONNECTION_EVENT_UNREACHABLE:
		rma_peer_fail(peer, DAT_INVALID_ADDRESS | DAT_INVALID_ADDRESS_UNREACHABLE,
			      "the host is unreachable");
		break;
	default:
		rma_peer_fail(peer, DAT_ABORT, "the connection has ended");
	}
}

void rma_connection_event(DAT_RMA *rma, const DAT_EVENT *event)
{
	DAT_RMA_PEER *peer;

	if (event->event_number == DAT_CONNECTION_REQUEST_EVENT) {
		handle_request(rma, event->event_data.cr_arrival_event_data.cr_handle);
		return;
	}
	TAILQ_FOREACH(peer, &rma->peers, link)
	if (peer->ep == event->event_data.connect_event_data.ep_handle)
		handle_connection_event(peer, event);
}

DAT_RETURN dat_rma_listen(DAT_RMA *rma, DAT_CONN_QUAL *qualifier)
{
	DAT_PSP_HANDLE psp;
	DAT_RETURN ret;

	if (!rma || !qualifier)
		return rma_null_argument(rma ? 2 : 1);
	if (rma->psp)
		return rma_error(DAT_INVALID_STATE, "listening already");
	if (*qualifier)
		ret = dat_psp_create(rma->ia, *qualifier, rma->connection_evd,
				     DAT_PSP_CONSUMER_FLAG, &psp);
	else
		ret = dat_psp_create_any(rma->ia, qualifier, rma->connection_evd,
					 DAT_PSP_CONSUMER_FLAG, &psp);
	if (ret)
		return rma_error(ret, "cannot listen on %" PRIu64 ": %s", *qualifier,
				 rma_result_name(ret));
	rma->psp = psp;
	return DAT_SUCCESS;
}

/* The oldest peer that waits to be accepted. Peers that failed while connecting are dropped. */
static DAT_RMA_PEER *next_arrival(DAT_RMA *rma)
{
	DAT_RMA_PEER *next;

	for (DAT_RMA_PEER *peer = TAILQ_FIRST(&rma->peers); peer; peer = next) {
		next = TAILQ_NEXT(peer, link);
		if (peer->claimed || !peer->passive)
			continue;
		if (peer->established && peer->ready)
			return peer;
		if (peer->ended && peer->receives_posted == peer->receives_completed)
			rma_peer_release(peer);
	}
	return NULL;
}

DAT_RETURN dat_rma_accept(DAT_RMA *rma, DAT_TIMEOUT timeout, DAT_RMA_PEER **peer)
{
	struct rma_deadline deadline = { .timeout = timeout };
	DAT_RMA_PEER *arrival;

	if (!rma || !peer)
		return rma_null_argument(rma ? 3 : 1);
	if (!rma->psp)
		return rma_error(DAT_INVALID_STATE, "cannot accept before dat_rma_listen()");
	while (!(arrival = next_arrival(rma))) {
		DAT_RETURN ret = rma_advance_connections(rma, &deadline, "a peer to connect");

		if (ret)
			return ret;
	}
	arrival->claimed = true;
	*peer = arrival;
	return DAT_SUCCESS;
}

/* Takes an address of the adapter's own family, if the host has one. */
static DAT_RETURN resolve(const DAT_RMA *rma, const char *host, struct sockaddr_storage *address)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	struct addrinfo *all, *best;
	int error = getaddrinfo(host, NULL, &hints, &all);

	if (error)
		return rma_error(DAT_INVALID_ADDRESS, "cannot resolve %.256s: %s", host,
				 gai_strerror(error));
	best = all;
	while (best->ai_next && best->ai_family != rma->address->sa_family)
		best = best->ai_next;
	memcpy(address, best->ai_addr, best->ai_addrlen);
	freeaddrinfo(all);
	return DAT_SUCCESS;
}

/* One connection attempt. Afterwards the peer is either ready or failed. */
static void attempt(DAT_RMA_PEER *peer, DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL qualifier,
		    struct rma_deadline *deadline)
{
	struct rma_hello hello = own_hello(peer->rma);
	DAT_RETURN ret =
		dat_ep_connect(peer->ep, address, qualifier, DAT_TIMEOUT_INFINITE, sizeof(hello),
			       &hello, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);

	peer->connecting = !ret;
	if (ret)
		rma_peer_fail(peer, ret, "%s", rma_result_name(ret));
	while (!peer->ready && !peer->failure) {
		ret = rma_advance_connections(peer->rma, deadline, NULL);
		if (ret)
			rma_peer_fail(peer, ret, "%s",
				      DAT_GET_TYPE(ret) == DAT_TIMEOUT_EXPIRED ?
					      "timed out" :
					      rma_result_name(ret));
	}
}

DAT_RETURN dat_rma_connect(DAT_RMA *rma, const char *host, DAT_CONN_QUAL qualifier,
			   DAT_TIMEOUT timeout, DAT_RMA_PEER **peer)
{
	struct rma_deadline deadline = { .timeout = timeout };
	struct sockaddr_storage address;
	DAT_RMA_PEER *made;
	bool again = true;
	DAT_RETURN ret;

	if (!rma || !peer)
		return rma_null_argument(rma ? 5 : 1);
	ret = host ? resolve(rma, host, &address) : DAT_SUCCESS;
	if (ret)
		return ret;
	while (again) {
		ret = rma_peer_create(rma, &made);
		if (ret)
			return ret;
		attempt(made, host ? (DAT_IA_ADDRESS_PTR)&address : rma->address, qualifier,
			&deadline);
		if (made->ready) {
			made->claimed = true;
			*peer = made;
			return DAT_SUCCESS;
		}
		ret = rma_error(made->failure,
				"cannot connect to %.256s, qualifier %" PRIu64 ": %s",
				host ? host : "this host", qualifier, made->cause);
		again = made->no_listener;
		rma_peer_release(made);
		if (again)
			rma_pause(rma, RETRY_PAUSE, &deadline);
		again = again && rma_remaining(&deadline);
	}
	return ret;
}
