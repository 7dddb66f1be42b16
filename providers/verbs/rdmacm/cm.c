/* SPDX-License-Identifier: BSD-2-Clause */
/* The event channel, and the end of connections. */
#include <poll.h>
#include <stdlib.h>

#include "providers/verbs/rdmacm/rdmacm.h"

enum {
	/* How long closing an adapter waits for peers to confirm its disconnects. */
	LINGER_LIMIT_MS = 500,
};

/* The identifier goes first: on iWARP it holds the queue pair. */
static void release(struct vrb_conn *conn)
{
	if (conn->rdmacm.id)
		rdma_destroy_id(conn->rdmacm.id);
	conn->rdmacm.id = NULL;
	vrb_qp_destroy(conn);
}

static void adopt(struct vrb_conn *conn)
{
	adapl_list_add(&conn->dev->rdmacm.lingering, &conn->node);
}

/* For a closed connection, under the adapter's lock. It does nothing unless that lingers. */
void vrb_rdmacm_stop_lingering(struct vrb_conn *conn)
{
	struct adapl_worker *worker;

	if (!conn->lingers)
		return;
	conn->lingers = false;
	/* On iWARP this can wait for the peer. */
	rdma_destroy_id(conn->rdmacm.id);
	conn->rdmacm.id = NULL;
	worker = vrb_lock(conn);
	vrb_qp_destroy(conn);
	vrb_unlock(worker);
	if (adapl_list_linked(&conn->node)) {
		adapl_list_del(&conn->node);
		adapl_free(conn);
	}
}

/*
 * Destroying the identifier refuses a request and withdraws an attempt, but three kinds linger
 * until their next event. On InfiniBand and RoCE, a disconnect is repeated only while its
 * identifier lives. On iWARP an attempt cannot be withdrawn, and destroying it would wait for the
 * peer; and destroying a queue pair that is closing would do so too, or reset the connection.
 */
static void disconnect(struct vrb_conn *conn)
{
	struct vrb_device *dev = conn->dev;
	bool attempting = dev->iwarp && conn->state == VRB_CONNECTING && !conn->peer_left;
	bool sigpipe = vrb_sigpipe_off(dev);
	bool sent = conn->state == VRB_ESTABLISHED && conn->rdmacm.id &&
		    !rdma_disconnect(conn->rdmacm.id);
	bool unconfirmed = sent && !conn->peer_left;

	conn->qp.closing =
		unconfirmed && dev->iwarp && !dev->driver->closes_at_once && !conn->base.faulted;
	vrb_stop(conn);
	if (attempting || conn->qp.closing || (unconfirmed && !dev->iwarp)) {
		if (!dev->iwarp)
			vrb_qp_destroy(conn);
		conn->lingers = true;
	} else {
		release(conn);
	}
	vrb_sigpipe_restore(sigpipe);
}

static void data_arrived(struct vrb_conn *conn)
{
	vrb_assert_adapter_locked(conn->dev);
	rdma_notify(conn->rdmacm.id, IBV_EVENT_COMM_EST);
}

static int open_cm(struct vrb_device *dev)
{
	/* In a port space that DAT does not use, so that it takes up no qualifier. */
	if (rdma_create_id(dev->rdmacm.channel, &dev->rdmacm.removal_id, NULL, RDMA_PS_IB) ||
	    rdma_bind_addr(dev->rdmacm.removal_id, &dev->base.addr.sa))
		return vrb_failed(dev, "bind the adapter's address", errno);
	return vrb_watch(dev, vrb_adapter_loop(dev), &dev->rdmacm.watch, dev->rdmacm.channel->fd,
			 vrb_rdmacm_ready);
}

static void end_lingering(struct vrb_device *dev)
{
	uint64_t now = adapl_now(), deadline = now + LINGER_LIMIT_MS * ADAPL_MS;

	for (; !adapl_list_empty(&dev->rdmacm.lingering) && !dev->gone && now < deadline;
	     now = adapl_now()) {
		struct pollfd events = { .fd = dev->rdmacm.channel->fd, .events = POLLIN };

		if (!vrb_rdmacm_next_event(dev))
			poll(&events, 1, (int)((deadline - now) / ADAPL_MS) + 1);
	}
	adapl_list_for_each(node, &dev->rdmacm.lingering)
		vrb_rdmacm_stop_lingering(adapl_container_of(node, struct vrb_conn, node));
}

static void close_cm(struct vrb_device *dev)
{
	adapl_assert(adapl_list_empty(&dev->rdmacm.lingering));
	vrb_unwatch(&dev->rdmacm.watch);
	if (dev->rdmacm.removal_id)
		rdma_destroy_id(dev->rdmacm.removal_id);
	rdma_destroy_event_channel(dev->rdmacm.channel);
}

const struct vrb_cm vrb_rdmacm = {
	.name = "rdmacm",
	.qkey = RDMA_UDP_QKEY,
	.open = open_cm,
	.close = close_cm,
	.port_of = vrb_rdmacm_port_of,
	.listen = vrb_rdmacm_listen,
	.unlisten = vrb_rdmacm_unlisten,
	.connect = vrb_rdmacm_connect,
	.accept = vrb_rdmacm_accept,
	.reject = vrb_rdmacm_reject,
	.disconnect = disconnect,
	.adopt = adopt,
	.end_lingering = end_lingering,
	.data_arrived = data_arrived,
};
