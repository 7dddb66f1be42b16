/* SPDX-License-Identifier: BSD-2-Clause */
/* The life of a connection: its socket, its segment, and how it starts and ends. */
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "providers/shm/ring.h"
#include "providers/soft/user.h"

enum {
	DOORBELL_BATCH = 32,
};

static const uint32_t socket_events = EPOLLIN | EPOLLRDHUP;
static const uint64_t shortage_pause = 20 * ADAPL_MS;
static const struct soft_link shm_link = { shm_post, shm_post_recv };
static const struct adapl_private_data no_data;

static int assign_index(struct shm_device *dev, struct shm_conn *conn)
{
	uint32_t index = dev->lowest_free;

	while (index < dev->conns_size && dev->conns[index])
		index++;
	if (index == dev->conns_size) {
		uint32_t size = MAX(64, 2 * index);
		struct shm_conn **conns = size <= SHM_MAX_CONNS ?
						  adapl_grow(dev->conns, index * sizeof(void *),
							     size * sizeof(void *)) :
						  NULL;

		if (!conns)
			return ENOMEM;
		memset(conns + index, 0, (size - index) * sizeof(void *));
		dev->conns = conns;
		dev->conns_size = size;
	}
	dev->conns[index] = conn;
	dev->lowest_free = index + 1;
	conn->index = index;
	return 0;
}

static void release_index(struct shm_device *dev, const struct shm_conn *conn)
{
	dev->conns[conn->index] = NULL;
	dev->lowest_free = MIN(dev->lowest_free, conn->index);
}

static bool take_credit(struct shm_control *control)
{
	uint32_t credits = control->accept_credits;

	while (credits &&
	       !atomic_compare_exchange_weak(&control->accept_credits, &credits, credits - 1))
		continue;
	return credits;
}

/* Whether one was taken is not known, and so one that a dying peer took is made up for too. */
static void add_credit(struct shm_control *control)
{
	uint32_t credits = control->accept_credits;

	while (credits < SHM_ACCEPT_CREDITS &&
	       !atomic_compare_exchange_weak(&control->accept_credits, &credits, credits + 1))
		continue;
}

static void start(struct shm_conn *conn, struct adapl_private_data data)
{
	if (conn->phase == SHM_CONNECTING)
		add_credit(shm_dev(conn)->control);
	/* A listener may have read the greeting before `reread` expired. */
	adapl_watch_modify(shm_ia(conn), &conn->watch, socket_events);
	conn->phase = SHM_CONNECTED;
	conn->up = true;
	atomic_store_explicit(&conn->own->credits, shm_credits(conn), memory_order_relaxed);
	adapl_conn_established(&conn->soft.conn, data);
	/* The peer may have rung before there was a connection to ring for. */
	shm_rearm(conn);
	if (shm_peek(&conn->in[SHM_REQUESTS]))
		shm_poll_again(conn);
}

static int resolve(struct shm_conn *conn, struct adapl_private_data data)
{
	struct adapl_ah *ah = NULL;
	struct shm_name name;

	if (!shm_port_name(shm_dev(conn), conn->remote_qpn, &name))
		ah = soft_create_ah(conn->remote_qpn, (struct sockaddr *)&name.un, name.size);
	if (!ah)
		return ENOMEM;
	adapl_conn_resolved(&conn->soft.conn, ah, data);
	return 0;
}

static void take_answer(struct shm_conn *conn)
{
	struct adapl_conn *base = &conn->soft.conn;
	struct adapl_private_data data;
	struct shm_message msg;
	int err = shm_read_handshake(conn, &msg);
	bool accepted;

	if (err == EAGAIN)
		return;
	if (err) {
		adapl_conn_ended(base, ADAPL_END_REFUSED, no_data);
		return;
	}
	shm_resume_next(conn);
	data = (struct adapl_private_data){ msg.handshake.data, msg.handshake.data_size };
	accepted = msg.handshake.type == SHM_ACCEPT && shm_apply_handshake(conn, &msg);
	shm_message_release(conn, &msg);
	if (msg.handshake.type == SHM_REJECT)
		adapl_conn_ended(base, ADAPL_END_REJECTED, data);
	else if (accepted && !conn->datagram)
		start(conn, data);
	else if (!accepted || resolve(conn, data))
		adapl_conn_ended(base, ADAPL_END_REFUSED, no_data);
}

/* Takes in what was complete when the connection ended, at either end. */
static void settle(struct shm_conn *conn)
{
	if (conn->ending)
		return;
	conn->ending = true;
	if (!conn->soft.broken)
		shm_take_requests(conn);
	if (conn->up)
		shm_settle_requests(conn);
}

static void hang_up(struct shm_conn *conn)
{
	uint32_t closed = conn->remote->closed;

	conn->hung_up = true;
	if (closed == SHM_OPEN)
		adapl_log(shm_ia(conn), ADAPL_LOG_CM, "process %d has gone without disconnecting",
			  conn->pid);
	settle(conn);
	adapl_conn_ended(&conn->soft.conn,
			 closed == SHM_DISCONNECTED ? ADAPL_END_DISCONNECTED : ADAPL_END_BROKEN,
			 no_data);
}

static void take_doorbells(struct shm_conn *conn)
{
	/* Without a buffer, qemu-user's recvmsg() reads nothing. */
	struct iovec iov = { &(char){ 0 }, 1 };
	struct msghdr message = { .msg_iov = &iov, .msg_iovlen = 1 };

	for (int i = 0; i < DOORBELL_BATCH && shm_receive(conn, &message) >= 0; i++) {
		if (message.msg_flags & MSG_CTRUNC) {
			shm_protocol_error(conn);
			return;
		}
	}
	shm_poll_again(conn);
	shm_take_timeout(conn);
}

/* Nothing follows a request. But the listener may have taken that since the thread was told. */
static void mind_presented(struct shm_conn *conn)
{
	char byte;

	if (recv(conn->watch.fd, &byte, 1, MSG_PEEK) < 0 && errno == EAGAIN)
		return;
	if (conn->phase == SHM_ACCEPTING)
		adapl_conn_ended(&conn->soft.conn, ADAPL_END_BROKEN, no_data);
	else
		shm_disconnect(&conn->soft.conn);
}

static void ready(struct adapl_watch *watch, uint32_t events)
{
	struct shm_conn *conn = adapl_container_of(watch, struct shm_conn, watch);

	if (conn->phase == SHM_CONNECTING)
		take_answer(conn);
	else if (conn->phase == SHM_AWAITING_REQUEST)
		shm_take_request(conn);
	else if (conn->phase == SHM_REQUESTED || conn->phase == SHM_ACCEPTING)
		mind_presented(conn);
	else if (events & ~EPOLLIN)
		hang_up(conn);
	else
		take_doorbells(conn);
}

static void end_after_doorbell_failure(struct adapl_timer *timer)
{
	struct shm_conn *conn = adapl_container_of(timer, struct shm_conn, doorbell_failure);

	adapl_conn_ended(&conn->soft.conn, ADAPL_END_BROKEN, no_data);
}

static int identify(struct shm_conn *conn)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	if (getsockopt(conn->watch.fd, SOL_SOCKET, SO_PEERCRED, &peer, &size))
		return errno;
	conn->pid = peer.pid;
	conn->trusted = soft_is_same_user(peer.uid, geteuid());
	if (conn->trusted || shm_dev(conn)->any_user)
		return 0;
	if (!shm_can_verify_peers(shm_dev(conn)))
		return ECONNABORTED;
	adapl_log(shm_ia(conn), shm_dev(conn)->has_fallback ? ADAPL_LOG_CM : ADAPL_LOG_WARN,
		  "refusing process %d, whose user is %u; users=any at both ends would admit it",
		  peer.pid, peer.uid);
	return ECONNABORTED;
}

static void reread(struct adapl_timer *timer)
{
	struct shm_conn *conn = adapl_container_of(timer, struct shm_conn, reread);

	adapl_watch_modify(shm_ia(conn), &conn->watch, socket_events);
}

void shm_conn_read_later(struct shm_conn *conn)
{
	if (!conn->warned)
		adapl_log(shm_ia(conn), ADAPL_LOG_WARN,
			  "waiting for a descriptor for the memory of process %d; see ulimit -n",
			  conn->pid);
	conn->warned = true;
	adapl_watch_modify(shm_ia(conn), &conn->watch, 0);
	adapl_timer_start(shm_ia(conn), &conn->reread, shortage_pause);
}

int shm_conn_create(struct shm_device *dev, struct shm_conn **out)
{
	struct shm_conn *conn = calloc(1, sizeof(*conn));

	if (!conn || assign_index(dev, conn)) {
		adapl_free(conn);
		return ENOMEM;
	}
	soft_conn_init(&conn->soft, &dev->soft, &shm_link);
	adapl_list_init(&conn->node);
	adapl_list_init(&conn->waiting_node);
	adapl_timer_init(&conn->doorbell_failure, end_after_doorbell_failure);
	adapl_timer_init(&conn->reread, reread);
	shm_deferral_init(&conn->deferral);
	conn->watch = (struct adapl_watch){ .fd = -1, .ready = ready };
	*out = conn;
	return 0;
}

int shm_conn_set_socket(struct shm_conn *conn, int fd)
{
	int err;

	conn->watch.fd = fd;
	err = identify(conn);
	if (!err)
		err = adapl_watch_add(shm_ia(conn), &conn->watch, socket_events);
	if (err) {
		shm_close_socket(fd);
		conn->watch.fd = -1;
	}
	return err;
}

void shm_conn_map(struct shm_conn *conn, struct shm_segment *segment, unsigned int side)
{
	char(*bulk)[SHM_RINGS][SHM_BULK_SIZE] = (void *)((char *)segment + SHM_PAGE_ALIGN);

	conn->segment = segment;
	conn->own = &segment->sides[side];
	conn->remote = &segment->sides[!side];
	for (enum shm_ring_id id = 0; id < SHM_RINGS; id++) {
		bool requests = id == SHM_REQUESTS;
		uint32_t size = requests ? SHM_REQUEST_SLOTS : SHM_RESPONSE_SLOTS;

		conn->out[id] = (struct shm_writer){
			.slots = requests ? segment->requests[side] : segment->responses[side],
			.size = size,
			.bulk = bulk[side][id],
			.peer_taken = &conn->remote->taken[id],
			.bulk_before = requests ? conn->request_bulk : conn->response_bulk,
		};
		conn->in[id] = (struct shm_reader){
			.slots = requests ? segment->requests[!side] : segment->responses[!side],
			.size = size,
			.bulk = bulk[!side][id],
		};
	}
	/* The reader touches its ring first, which puts it on the reader's NUMA node. */
	memset(segment->requests[!side], 0, sizeof(segment->requests[0]));
	atomic_store(&conn->own->doorbell, SHM_ARMED);
}

/* EAGAIN: it has to wait for the peer to read earlier ones, or for descriptors. */
static int send_accept(struct shm_conn *conn, struct adapl_private_data data)
{
	int err;

	if (conn->peer && !take_credit(conn->peer->control))
		return EAGAIN;
	/* Before the answer, so that the peer's first sends complete at once. */
	if (conn->own)
		atomic_store_explicit(&conn->own->credits, shm_credits(conn), memory_order_relaxed);
	err = shm_send_handshake(conn, SHM_ACCEPT, -1, data);
	if (err && conn->peer)
		add_credit(conn->peer->control);
	if (err == ETOOMANYREFS || err == EMFILE || err == ENFILE)
		return EAGAIN;
	shm_end_deferral(conn);
	if (err || conn->datagram)
		return err ? err : resolve(conn, no_data);
	start(conn, no_data);
	return 0;
}

static bool resume_accept(struct shm_conn *conn, struct adapl_private_data data)
{
	int err = send_accept(conn, data);

	if (err && err != EAGAIN)
		adapl_conn_ended(&conn->soft.conn, ADAPL_END_BROKEN, no_data);
	return err != EAGAIN;
}

int shm_accept(struct adapl_conn *base, struct adapl_qp *qp, struct adapl_private_data data)
{
	struct shm_conn *conn = shm_conn_of(base);
	int err;

	if (conn->phase == SHM_CLOSED)
		return ECONNRESET;
	soft_conn_attach(&conn->soft, qp);
	conn->phase = SHM_ACCEPTING;
	err = conn->peer && shm_must_queue(conn) ? EAGAIN : send_accept(conn, data);
	if (err != EAGAIN)
		return err;
	shm_defer(conn, data, resume_accept);
	return 0;
}

void shm_reject(struct adapl_conn *base, struct adapl_private_data data)
{
	if (shm_conn_of(base)->phase != SHM_CLOSED)
		shm_send_handshake(shm_conn_of(base), SHM_REJECT, -1, data);
}

static void publish_outcome(struct shm_conn *conn)
{
	conn->own->taken[SHM_REQUESTS] = conn->in[SHM_REQUESTS].position;
	conn->own->remote_status = conn->soft.remote_status;
}

/* All of it is in the segment before the socket closes, which is what the peer acts on. */
static void close_segment(struct shm_conn *conn)
{
	struct shm_side *own = conn->own;

	publish_outcome(conn);
	/* Pairs with shm_push_begin(), and with a pull's check that our memory was ours to give. */
	atomic_store(&own->closed, SHM_BROKEN);
	/* We take its last request, or it sees that we have closed. One that rings has fenced. */
	if (conn->polled && !conn->hung_up)
		shm_fence_senders(shm_dev(conn));
	shm_stop_push(conn, 0);
	if (conn->up)
		settle(conn);
	publish_outcome(conn);
	if (!conn->soft.broken && !conn->soft.conn.faulted)
		own->closed = SHM_DISCONNECTED;
}

void shm_disconnect(struct adapl_conn *base)
{
	struct shm_conn *conn;
	struct shm_name name;

	if (soft_is_datagram(base)) {
		if (!shm_port_name(shm_device_of(&soft_conn_of(base)->dev->dev),
				   soft_datagram_qpn(base), &name))
			shm_unbind(&name);
		soft_datagram_disconnect(base);
		return;
	}
	conn = shm_conn_of(base);
	if (conn->phase == SHM_CLOSED)
		return;
	if (conn->phase == SHM_CONNECTING)
		add_credit(shm_dev(conn)->control);
	conn->phase = SHM_CLOSED;
	if (conn->segment)
		close_segment(conn);
	conn->up = false;
	soft_conn_detach(&conn->soft);
	shm_poll_set_remove(conn);
	release_index(shm_dev(conn), conn);
	adapl_list_del(&conn->node);
	adapl_list_del(&conn->waiting_node);
	adapl_timer_stop(&conn->doorbell_failure);
	adapl_timer_stop(&conn->reread);
	shm_end_deferral(conn);
	if (conn->watch.fd < 0)
		return;
	adapl_watch_remove(shm_ia(conn), &conn->watch);
	shm_close_socket(conn->watch.fd);
	conn->watch.fd = -1;
}

void shm_free_conn(struct adapl_conn *base)
{
	struct shm_conn *conn;

	if (soft_is_datagram(base)) {
		soft_datagram_free(base);
		return;
	}
	conn = shm_conn_of(base);
	if (conn->segment)
		munmap(conn->segment, SHM_SEGMENT_SIZE);
	shm_peer_put(conn->peer);
	adapl_free(conn);
}

void shm_conn_destroy(struct shm_conn *conn)
{
	shm_disconnect(&conn->soft.conn);
	shm_free_conn(&conn->soft.conn);
}
