/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Remote endpoints, and sending to them. One that has stopped or died holds only its share of the
 * fabric's queue and of the send buffers, and the pool of those grows when it is empty.
 */
#include <stdlib.h>

#include "providers/ofi/fab.h"

enum {
	/*
	 * Addresses are kept for a while after their last connection. Removing one closes what the
	 * fabric has to that peer, and could lose the first packets of its next connection.
	 */
	MAX_IDLE_PEERS = 32,
	/* An injected packet has no completion, so only an answer shows that it has left. */
	MAX_INJECTED = 16,
};

static const uint64_t linger_time = 1000 * ADAPL_MS;

static struct fab_peer *peer_at(struct adapl_list *node)
{
	return adapl_container_of(node, struct fab_peer, node);
}

static struct fab_peer *find_peer(struct adapl_list *list, const uint8_t *address)
{
	adapl_list_for_each(node, list)
		if (!memcmp(peer_at(node)->address, address, FAB_MAX_ADDRESS))
			return peer_at(node);
	return NULL;
}

/* rxd keeps an address's sequence numbers until the endpoint closes, even once it is removed. */
static bool never_forgets(const struct fab_endpoint *endpoint)
{
	return fab_has_layer(endpoint->domain->info, "ofi_rxd");
}

/* An address that has sends outstanding must stay. */
static void evict_peers(struct fab_endpoint *endpoint)
{
	if (never_forgets(endpoint))
		return;
	adapl_list_for_each(node, &endpoint->idle_peers) {
		struct fab_peer *peer = peer_at(node);

		if (endpoint->num_idle_peers <= MAX_IDLE_PEERS)
			return;
		/* libfabric 2.6 crashes on removing an shm address of this process. */
		if (peer->held || fab_shm_is_local(endpoint, peer->address))
			continue;
		fi_av_remove(endpoint->av, &peer->addr, 1, 0);
		adapl_list_del(node);
		endpoint->num_idle_peers--;
		adapl_free(peer);
	}
}

static int add_peer(struct fab_endpoint *endpoint, const struct fab_hello *hello,
		    struct fab_peer **out)
{
	/* A fabric may need some for each peer, and would only ask for another try without them. */
	int ret = adapl_need_descriptors(endpoint->domain->ia);
	struct fab_peer *peer;

	if (ret)
		return ret;
	if (fab_shm_is_local(endpoint, hello->address) && !fab_shm_pair(endpoint, hello->address))
		return ECONNRESET;
	peer = calloc(1, sizeof(*peer));
	if (!peer)
		return ENOMEM;
	evict_peers(endpoint);
	ret = fi_av_insert(endpoint->av, hello->address, 1, &peer->addr, 0, NULL);
	if (ret != 1) {
		adapl_free(peer);
		return fab_failed(endpoint->domain, "add the peer's address on the fabric",
				  ret ? ret : FI_EADDRNOTAVAIL);
	}
	peer->endpoint = endpoint;
	memcpy(peer->address, hello->address, FAB_MAX_ADDRESS);
	memcpy(peer->instance, hello->instance, FAB_INSTANCE_SIZE);
	adapl_list_init(&peer->congested_node);
	adapl_list_init(&peer->conns);
	adapl_list_init(&peer->blocked);
	adapl_list_init(&peer->backlog);
	adapl_list_add(&endpoint->peers, &peer->node);
	*out = peer;
	return 0;
}

int fab_attach_peer(struct fab_conn *conn)
{
	struct fab_endpoint *endpoint = conn->set->endpoint;
	struct fab_peer *idle = find_peer(&endpoint->idle_peers, conn->remote.address);
	struct fab_peer *peer = idle ? idle : find_peer(&endpoint->peers, conn->remote.address);
	int cancel, err = 0;

	if (peer && memcmp(peer->instance, conn->remote.instance, FAB_INSTANCE_SIZE) != 0 &&
	    never_forgets(endpoint)) {
		adapl_log_limited(endpoint->domain->ia, ADAPL_LOG_ERROR,
				  "the peer at %s has a past peer's address on the fabric, which "
				  "libfabric's ofi_rxd cannot use again; reopen either adapter",
				  adapl_addr_text(&conn->channel.conn.base.remote).text);
		return EADDRINUSE;
	}
	if (idle) {
		adapl_list_del(&peer->node);
		endpoint->num_idle_peers--;
		adapl_list_add(&endpoint->peers, &peer->node);
	} else if (!peer) {
		if (!fab_begin_call(endpoint, &cancel))
			return ESHUTDOWN;
		err = add_peer(endpoint, &conn->remote, &peer);
		fab_end_call(endpoint, cancel);
	}
	if (err)
		return err;
	adapl_list_add(&peer->conns, &conn->peer_node);
	conn->peer = peer;
	return 0;
}

void fab_detach_peer(struct fab_conn *conn)
{
	struct fab_peer *peer = conn->peer;

	adapl_list_del(&conn->peer_node);
	adapl_list_del(&conn->blocked_node);
	conn->peer = NULL;
	if (!conn->peer_gone && !conn->channel.has_close)
		peer->linger_until = adapl_now() + linger_time;
	if (!adapl_list_empty(&peer->conns))
		return;
	adapl_list_del(&peer->node);
	adapl_list_add(&peer->endpoint->idle_peers, &peer->node);
	peer->endpoint->num_idle_peers++;
}

void fab_free_peers(struct fab_endpoint *endpoint)
{
	adapl_assert(adapl_list_empty(&endpoint->peers));
	adapl_list_for_each(node, &endpoint->idle_peers)
		adapl_free(peer_at(node));
}

bool fab_is_lingering(const struct fab_endpoint *endpoint)
{
	uint64_t now = adapl_now();

	adapl_list_for_each(node, &endpoint->idle_peers)
		if (peer_at(node)->held && now < peer_at(node)->linger_until)
			return true;
	return false;
}

/* Injected packets of any connection may have been lost too. */
static void fail_peer(struct fab_peer *peer, const char *cause)
{
	adapl_list_for_each(node, &peer->conns)
		fab_fail(adapl_container_of(node, struct fab_conn, peer_node), cause);
}

/* The first to be resumed may take every buffer, so the last time's first goes last. */
static void resume_blocked(struct fab_peer *peer)
{
	struct adapl_list *first = peer->blocked.next;

	adapl_list_del(first);
	adapl_list_add(&peer->blocked, first);
	adapl_list_for_each(node, &peer->blocked) {
		adapl_list_del(node);
		soft_channel_resume(
			&adapl_container_of(node, struct fab_conn, blocked_node)->channel);
	}
}

void fab_complete_send(struct fab_buffer *buffer, int err)
{
	struct fab_peer *peer = buffer->peer;

	adapl_assert(peer && peer->held);
	buffer->peer = NULL;
	adapl_list_add(peer->endpoint->free_sends.next, &buffer->node);
	peer->held--;
	if (adapl_unlikely(err))
		fail_peer(peer, fab_lib.strerror(err));
	if (!adapl_list_empty(&peer->blocked) && peer->held <= peer->endpoint->domain->share / 2)
		resume_blocked(peer);
}

/* False: the fabric has no room, or is still connecting. */
static bool transmit(struct fab_buffer *buffer)
{
	struct fab_peer *peer = buffer->peer;
	struct fab_endpoint *endpoint = peer->endpoint;
	bool inject = buffer->length <= endpoint->inject_size && !buffer->needs_completion &&
		      peer->injected < MAX_INJECTED;
	ssize_t ret = inject ? fi_inject(endpoint->ep, buffer->bytes, buffer->length, peer->addr) :
			       fi_send(endpoint->ep, buffer->bytes, buffer->length, buffer->desc,
				       peer->addr, &buffer->context);

	if (ret == -FI_EAGAIN)
		return false;
	adapl_list_del(&buffer->node);
	peer->reached |= !ret;
	peer->injected += inject;
	if (inject || ret)
		fab_complete_send(buffer, (int)-ret);
	return true;
}

static void add_to_backlog(struct fab_peer *peer, struct fab_buffer *buffer)
{
	if (adapl_list_empty(&peer->backlog)) {
		adapl_list_add(&peer->endpoint->congested, &peer->congested_node);
		peer->congested_at = adapl_now();
	}
	adapl_list_add(&peer->backlog, &buffer->node);
}

static void fill(struct fab_buffer *buffer, const struct fab_conn *conn, const struct iovec *iov,
		 unsigned int count)
{
	uint8_t *end = mempcpy(buffer->bytes, &conn->remote.header, sizeof(conn->remote.header));

	for (unsigned int i = 0; i < count; i++)
		end = mempcpy(end, iov[i].iov_base, iov[i].iov_len);
	buffer->length = end - buffer->bytes;
	adapl_assert(buffer->length <= conn->peer->endpoint->domain->buffer_size);
	/* An adapter that is closing waits for it. */
	buffer->needs_completion = conn->channel.conn.ending;
	buffer->peer = conn->peer;
	conn->peer->held++;
}

bool fab_send(struct soft_channel *channel, const struct iovec *iov, unsigned int count)
{
	struct fab_conn *conn = fab_conn_of(channel);
	struct fab_peer *peer = conn->peer;
	struct fab_buffer *buffer;
	int cancel;

	if (adapl_unlikely(!peer || conn->peer_gone || conn->failure))
		return true;
	if (adapl_unlikely(peer->held >= peer->endpoint->domain->share) && !channel->conn.ending) {
		if (!adapl_list_linked(&conn->blocked_node))
			adapl_list_add(&peer->blocked, &conn->blocked_node);
		return false;
	}
	if (!fab_begin_call(peer->endpoint, &cancel))
		return false;
	buffer = fab_get_send_buffer(peer->endpoint);
	if (adapl_likely(buffer)) {
		fill(buffer, conn, iov, count);
		if (!adapl_list_empty(&peer->backlog) || !transmit(buffer))
			add_to_backlog(peer, buffer);
		fab_start_send_timers(conn->set);
	} else {
		fab_fail(conn, "there is no memory for a send buffer");
	}
	fab_end_call(peer->endpoint, cancel);
	return true;
}

/* Some fabrics ask for another try for ever, both for a peer that has gone and with no route. */
static bool has_timed_out(struct fab_peer *peer, uint64_t now)
{
	if (adapl_list_empty(&peer->conns))
		return now >= peer->linger_until;
	if (peer->reached || now - peer->congested_at < peer->endpoint->domain->timeout)
		return false;
	fail_peer(peer, "the fabric does not reach the peer");
	return true;
}

bool fab_retry_sends(struct fab_endpoint *endpoint)
{
	uint64_t now = adapl_now();
	bool worked = false;

	adapl_list_for_each(node, &endpoint->congested) {
		struct fab_peer *peer = adapl_container_of(node, struct fab_peer, congested_node);
		bool discard = has_timed_out(peer, now);

		adapl_list_for_each(entry, &peer->backlog) {
			struct fab_buffer *buffer =
				adapl_container_of(entry, struct fab_buffer, node);

			if (discard) {
				adapl_list_del(entry);
				fab_complete_send(buffer, 0);
			} else if (!transmit(buffer)) {
				break;
			}
			worked = true;
		}
		if (adapl_list_empty(&peer->backlog))
			adapl_list_del(node);
	}
	return worked;
}
