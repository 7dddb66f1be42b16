/* SPDX-License-Identifier: BSD-2-Clause */
/* Creates and frees a peer's endpoint and resources. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "dat/rma/rma.h"

enum {
	/* Microseconds for a provider to report the end of a connection, and to flush it. */
	ENDING_TIME = 2000000,
};

DAT_RETURN rma_peer_create(DAT_RMA *rma, DAT_RMA_PEER **peer)
{
	DAT_RMA_PEER *made;
	DAT_RETURN ret;

	if (!rma->room_for_peers)
		return rma_error(DAT_INSUFFICIENT_RESOURCES | DAT_RESOURCE_TEVD,
				 "the adapter's event queue has no room for another peer");
	made = calloc(1, sizeof(*made));
	if (!made)
		return rma_no_memory();
	made->rma = rma;
	STAILQ_INIT(&made->queue);
	STAILQ_INIT(&made->late);
	STAILQ_INIT(&made->notifications);
	TAILQ_INSERT_TAIL(&rma->peers, made, link);
	rma->room_for_peers--;

	ret = posix_memalign((void **)&made->buffers, DAT_OPTIMAL_ALIGNMENT,
			     sizeof(*made->buffers)) ?
		      DAT_INSUFFICIENT_RESOURCES | DAT_RESOURCE_MEMORY :
		      rma_register(rma, made->buffers, sizeof(*made->buffers), rma->sink_rights,
				   &made->buffers_region);
	if (!ret)
		ret = dat_ep_create(rma->ia, rma->pz, rma->transfer_evd, rma->transfer_evd,
				    rma->connection_evd, &rma->ep_attr, &made->ep);
	if (ret)
		rma_peer_release(made);
	else
		*peer = made;
	return rma_check(ret, "make an endpoint");
}

void rma_peer_fail(DAT_RMA_PEER *peer, DAT_RETURN ret, const char *format, ...)
{
	va_list args;

	if (peer->failure)
		return;
	peer->failure = DAT_CLASS_ERROR | ret;
	peer->depth = 0;
	va_start(args, format);
	vsnprintf(peer->cause, sizeof(peer->cause), format, args);
	va_end(args);
	if (peer->connecting && dat_ep_disconnect(peer->ep, DAT_CLOSE_ABRUPT_FLAG))
		peer->ended = true;
}

static bool is_flushed(const DAT_RMA_PEER *peer)
{
	return peer->posted == peer->completed && peer->receives_posted == peer->receives_completed;
}

static void await_ending(DAT_RMA_PEER *peer)
{
	struct rma_deadline deadline = { .timeout = ENDING_TIME };

	while (!peer->ended && !rma_advance_connections(peer->rma, &deadline, NULL))
		continue;
	while (!is_flushed(peer) && !rma_advance(peer->rma, &deadline, NULL))
		continue;
}

void rma_peer_release(DAT_RMA_PEER *peer)
{
	DAT_RMA *rma = peer->rma;

	rma_peer_fail(peer, DAT_ABORT, "disconnected");
	if (peer->connecting)
		await_ending(peer);
	if (peer->ep)
		dat_ep_free(peer->ep);
	peer->ep = DAT_HANDLE_NULL;
	for (unsigned int i = peer->completed; i != peer->posted; i++)
		rma_finish_slot(peer, i % RMA_DEPTH, false);
	if (peer->buffers_region.lmr)
		dat_lmr_free(peer->buffers_region.lmr);
	TAILQ_REMOVE(&rma->peers, peer, link);
	rma->room_for_peers++;
	if (is_flushed(peer))
		rma_peer_free(peer);
	else
		TAILQ_INSERT_TAIL(&rma->retired, peer, link);
}

void rma_peer_free(DAT_RMA_PEER *peer)
{
	struct rma_notification *notification;
	struct rma_transfer *transfer;

	STAILQ_CONCAT(&peer->queue, &peer->late);
	while ((transfer = STAILQ_FIRST(&peer->queue))) {
		STAILQ_REMOVE_HEAD(&peer->queue, link);
		free(transfer);
	}
	while ((notification = STAILQ_FIRST(&peer->notifications))) {
		STAILQ_REMOVE_HEAD(&peer->notifications, link);
		free(notification);
	}
	free(peer->buffers);
	free(peer);
}

DAT_RETURN dat_rma_disconnect(DAT_RMA_PEER *peer, DAT_TIMEOUT timeout)
{
	struct rma_deadline deadline = { .timeout = timeout };
	DAT_RMA_REQUEST everything;
	DAT_RETURN ret;

	if (!peer)
		return rma_null_argument(1);
	everything = (DAT_RMA_REQUEST){
		peer, { peer->started[RMA_TRANSFERS], peer->started[RMA_NOTIFICATIONS] }
	};
	ret = rma_await(&everything, &deadline);
	/* The peer's accept does not return until it has the first credits. */
	while (!ret && peer->posted != peer->completed && !rma_advance(peer->rma, &deadline, NULL))
		continue;
	rma_peer_release(peer);
	return ret;
}
