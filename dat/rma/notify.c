/* SPDX-License-Identifier: BSD-2-Clause */
/* Receiving notifications and credits. A receive is posted again at once, and its value kept. */
#include <endian.h>
#include <stdlib.h>

#include "dat/rma/rma.h"

void rma_post_receives(DAT_RMA_PEER *peer)
{
	while (!peer->failure && peer->receives_posted - peer->receives_completed < RMA_RECEIVES) {
		uint32_t *buffer = &peer->buffers->inbox[peer->receives_posted % RMA_RECEIVES];
		DAT_LMR_TRIPLET into = { (uintptr_t)buffer, sizeof(*buffer),
					 peer->buffers_region.local.key };
		DAT_RETURN ret =
			dat_ep_post_recv(peer->ep, 1, &into, rma_cookie(peer, RMA_COOKIE_RECEIVE),
					 DAT_COMPLETION_DEFAULT_FLAG);

		if (ret)
			rma_peer_fail(peer, DAT_ABORT, "cannot post a receive: %s",
				      rma_result_name(ret));
		else
			peer->receives_posted++;
	}
}

static void keep(DAT_RMA_PEER *peer, DAT_UINT32 value)
{
	struct rma_notification *notification;

	if (peer->num_notifications == RMA_MAX_KEPT + RMA_CREDITS) {
		rma_peer_fail(peer, DAT_ABORT, "the peer sent a notification without a credit");
		return;
	}
	notification = malloc(sizeof(*notification));
	if (!notification) {
		rma_peer_fail(peer, DAT_INSUFFICIENT_RESOURCES | DAT_RESOURCE_MEMORY,
			      "out of memory for a notification");
		return;
	}
	notification->value = value;
	STAILQ_INSERT_TAIL(&peer->notifications, notification, link);
	peer->credits_to_return += ++peer->num_notifications <= RMA_MAX_KEPT;
}

/* OFA's providers do not set `operation`, which dat_ext_immed_data() needs for a message. */
void rma_received(DAT_RMA_PEER *peer, const DAT_EVENT *event)
{
	const DAT_DTO_COMPLETION_EVENT_DATA *dto = &event->event_data.dto_completion_event_data;
	const uint32_t message = peer->buffers->inbox[peer->receives_completed++ % RMA_RECEIVES];
	DAT_UINT64 value;

	if (dto->status != DAT_DTO_SUCCESS)
		return;
	if (!dat_ext_immed_data(event, &message, &value))
		keep(peer, value);
	else if (dto->transfered_length == sizeof(message))
		keep(peer, be32toh(message));
	else if (!dto->transfered_length)
		peer->credits += RMA_CREDIT_BATCH;
	else
		rma_peer_fail(peer, DAT_ABORT, "the peer sent a message outside the protocol");
	peer->ready = true;
	rma_post_receives(peer);
}

static bool take(DAT_RMA_PEER *peer, DAT_UINT32 *value)
{
	struct rma_notification *notification = STAILQ_FIRST(&peer->notifications);

	if (!notification)
		return false;
	STAILQ_REMOVE_HEAD(&peer->notifications, link);
	*value = notification->value;
	free(notification);
	if (peer->num_notifications-- > RMA_MAX_KEPT) {
		peer->credits_to_return++;
		rma_post_queued(peer);
	}
	return true;
}

DAT_RETURN dat_rma_wait_notify(DAT_RMA_PEER *peer, DAT_TIMEOUT timeout, DAT_UINT32 *value)
{
	struct rma_deadline deadline = { .timeout = timeout };
	DAT_RETURN ret = DAT_SUCCESS;

	if (!peer || !value)
		return rma_null_argument(peer ? 3 : 1);
	while (!ret && !take(peer, value)) {
		if (peer->failure) {
			/*
			 * Completions from before the disconnect may not have been processed yet.
			 */
			rma_poll(peer->rma);
			return take(peer, value) ? DAT_SUCCESS : rma_peer_error(peer);
		}
		ret = rma_advance(peer->rma, &deadline, "a notification");
	}
	return ret;
}

static DAT_RMA_PEER *peer_with_notification(const DAT_RMA *rma)
{
	DAT_RMA_PEER *peer;

	TAILQ_FOREACH(peer, &rma->peers, link)
	if (peer->claimed &&
	    (!STAILQ_EMPTY(&peer->notifications) || (peer->failure && !peer->loss_reported)))
		break;
	return peer;
}

DAT_RETURN dat_rma_wait_notify_any(DAT_RMA *rma, DAT_TIMEOUT timeout, DAT_RMA_PEER **peer,
				   DAT_UINT32 *value)
{
	struct rma_deadline deadline = { .timeout = timeout };
	DAT_RETURN ret;

	if (!rma)
		return rma_null_argument(1);
	if (!peer || !value)
		return rma_null_argument(peer ? 4 : 3);
	while (!(*peer = peer_with_notification(rma))) {
		ret = rma_advance(rma, &deadline, "a notification");
		if (ret)
			return ret;
	}
	/* Move it to the tail, so that a busy peer does not starve the others. */
	TAILQ_REMOVE(&rma->peers, *peer, link);
	TAILQ_INSERT_TAIL(&rma->peers, *peer, link);
	ret = dat_rma_wait_notify(*peer, 0, value);
	(*peer)->loss_reported = ret != DAT_SUCCESS;
	return ret;
}
