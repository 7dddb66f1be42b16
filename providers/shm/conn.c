/* SPDX-License-Identifier: BSD-2-Clause */
/* The life of a connection: its socket, its segment, and how it starts and ends. */
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#include <unistd.h>

#include "providers/shm/ring.h"
#include "providers/shm/user.h"

enum {
	DOORBELL_BATCH = 32,
};

static const uint32_t socket_events = EPOLLIN | EPOLLRDHUP;
static const uint64_t shortage_pause = 20 * ADAPL_MS;
static const struct soft_conn_ops conn_ops;

static bool take_credit(struct shm_control *control)
{
	uint32_t credits = control->accept_credits;

	while (credits &&
	       !atomic_compare_exchange_weak(&control->accept_credits, &credits, credits - 1))
		continue;
	return credits;
}

/* Always adds one, up to the limit, since a peer may have taken a credit and died. */
static void add_credit(struct shm_control *control)
{
	uint32_t credits = control->accept_credits;

	while (credits < SHM_ACCEPT_CREDITS &&
	       !atomic_compare_exchange_weak(&control->accept_credits, &credits, credits + 1))
		continue;
}

/* Moves the connection to its worker, and reports it established. */
static int start(struct shm_conn *conn, struct adapl_private_data data)
{
	struct adapl_worker *worker = soft_worker(&conn->soft);
	int err;

	adapl_worker_lock(worker);
	err = adapl_watch_move(conn->soft.set->loop, &conn->watch, socket_events);
	if (err) {
		adapl_worker_unlock(worker);
		return err;
	}
	if (conn->phase == SHM_CONNECTING)
		add_credit(shm_dev(conn)->control);
	/* A listener may have read the handshake before `reread` expired. */
	adapl_timer_stop(&conn->reread);
	conn->phase = SHM_CONNECTED;
	conn->mappings = conn->peer ? &conn->peer->mappings[adapl_worker_index(worker)] : NULL;
	atomic_store_explicit(&conn->local->credits, soft_credits(&conn->soft),
			      memory_order_relaxed);
	soft_established(&conn->soft, data);
	/* The peer may have rung the doorbell before the connection was up. */
	shm_rearm(conn);
	if (shm_peek(&conn->in[SHM_REQUESTS]))
		shm_poll_again(conn);
	adapl_worker_unlock(worker);
	return 0;
}

static int resolve(struct shm_conn *conn, struct adapl_private_data data)
{
	struct adapl_ah *ah = NULL;
	struct shm_name name;

	if (!shm_port_name(shm_dev(conn), conn->remote_qpn, &name))
		ah = soft_create_ah(&conn->soft, conn->remote_qpn, (struct sockaddr *)&name.un,
				    name.size, NULL);
	if (!ah)
		return ENOMEM;
	soft_resolved(&conn->soft, ah, data);
	return 0;
}

static void take_answer(struct shm_conn *conn)
{
	struct adapl_private_data data;
	struct shm_message msg;
	int err = shm_read_handshake(conn, &msg);
	bool accepted;

	if (err == EAGAIN)
		return;
	if (err) {
		soft_end(&conn->soft, ADAPL_END_REFUSED);
		return;
	}
	shm_resume_next(conn);
	data = (struct adapl_private_data){ msg.handshake.data, msg.handshake.data_size };
	accepted = msg.handshake.type == SHM_ACCEPT && shm_apply_handshake(conn, &msg);
	shm_message_release(conn, &msg);
	if (msg.handshake.type == SHM_REJECT)
		soft_rejected(&conn->soft, data);
	else if (!accepted || (conn->datagram ? resolve : start)(conn, data))
		soft_end(&conn->soft, ADAPL_END_REFUSED);
}

static void hang_up(struct shm_conn *conn)
{
	uint32_t closed = conn->remote->closed;

	if (closed == SHM_OPEN)
		adapl_log(shm_ia(conn), ADAPL_LOG_CM, "process %d has gone without disconnecting",
			  conn->pid);
	soft_peer_closed(&conn->soft,
			 closed == SHM_DISCONNECTED ? ADAPL_END_DISCONNECTED : ADAPL_END_BROKEN);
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
	shm_start_publishing(conn);
	shm_poll_again(conn);
	shm_take_timeout(conn);
}

/*
 * Nothing may follow a request. But the event may be for the request, which a listener has since
 * read.
 */
static void check_initiator(struct shm_conn *conn)
{
	char byte;

	if (recv(conn->watch.fd, &byte, 1, MSG_PEEK) < 0 && errno == EAGAIN)
		return;
	if (conn->phase == SHM_ACCEPTING)
		soft_end(&conn->soft, ADAPL_END_BROKEN);
	else
		soft_abandon(&conn->soft);
}

static void ready(struct adapl_watch *watch, uint32_t events)
{
	struct shm_conn *conn = adapl_container_of(watch, struct shm_conn, watch);

	if (conn->phase == SHM_CONNECTING)
		take_answer(conn);
	else if (conn->phase == SHM_AWAITING_REQUEST)
		shm_take_request(conn);
	else if (conn->phase == SHM_REQUESTED || conn->phase == SHM_ACCEPTING)
		check_initiator(conn);
	else if (events & ~EPOLLIN)
		hang_up(conn);
	else
		take_doorbells(conn);
}

static void end_after_doorbell_failure(struct adapl_timer *timer)
{
	struct shm_conn *conn = adapl_container_of(timer, struct shm_conn, doorbell_failure);

	soft_end(&conn->soft, ADAPL_END_BROKEN);
}

static int identify(struct shm_conn *conn)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	if (getsockopt(conn->watch.fd, SOL_SOCKET, SO_PEERCRED, &peer, &size))
		return errno;
	conn->pid = peer.pid;
	conn->trusted = shm_is_same_user(peer.uid, geteuid());
	if (conn->trusted || shm_dev(conn)->any_user)
		return 0;
	if (!shm_can_verify_peers(shm_dev(conn)))
		return ECONNABORTED;
	adapl_log(shm_ia(conn), shm_dev(conn)->shares_adapter ? ADAPL_LOG_CM : ADAPL_LOG_WARN,
		  "refusing process %d, whose user is %u; users=any at both ends would admit it",
		  peer.pid, peer.uid);
	return ECONNABORTED;
}

static void reread(struct adapl_timer *timer)
{
	struct shm_conn *conn = adapl_container_of(timer, struct shm_conn, reread);

	adapl_watch_modify(&conn->watch, socket_events);
}

void shm_conn_read_later(struct shm_conn *conn)
{
	if (!conn->warned)
		adapl_log(shm_ia(conn), ADAPL_LOG_WARN,
			  "waiting for a descriptor for the memory of process %d; see ulimit -n",
			  conn->pid);
	conn->warned = true;
	adapl_watch_modify(&conn->watch, 0);
	adapl_timer_start(adapl_ia_loop(shm_ia(conn)), &conn->reread, shortage_pause);
}

int shm_conn_create(struct shm_device *dev, struct adapl_qp *qp, struct shm_conn **out)
{
	struct shm_conn *conn = adapl_alloc_aligned(sizeof(*conn));

	if (!conn)
		return ENOMEM;
	soft_conn_init(&conn->soft, &dev->domain, &conn_ops, qp);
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
		err = adapl_watch_add(adapl_ia_loop(shm_ia(conn)), &conn->watch, socket_events);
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
	conn->local = &segment->sides[side];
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
	atomic_store(&conn->local->doorbell, SHM_ARMED);
}

/* EAGAIN: it has to wait for the peer to read earlier ones, or for descriptors. */
static int send_accept(struct shm_conn *conn, struct adapl_private_data data)
{
	int err;

	if (conn->peer && !take_credit(conn->peer->control))
		return EAGAIN;
	/* Before the answer, so that the peer's first sends complete at once. */
	if (conn->local) {
		adapl_worker_lock(soft_worker(&conn->soft));
		atomic_store_explicit(&conn->local->credits, soft_credits(&conn->soft),
				      memory_order_relaxed);
		adapl_worker_unlock(soft_worker(&conn->soft));
	}
	err = shm_send_handshake(conn, SHM_ACCEPT, -1, data);
	if (err && conn->peer)
		add_credit(conn->peer->control);
	if (err == ETOOMANYREFS || err == EMFILE || err == ENFILE)
		return EAGAIN;
	shm_end_deferral(conn);
	return err ? err : (conn->datagram ? resolve : start)(conn, adapl_no_data);
}

static bool resume_accept(struct shm_conn *conn, struct adapl_private_data data)
{
	int err = send_accept(conn, data);

	if (err && err != EAGAIN)
		soft_end(&conn->soft, ADAPL_END_BROKEN);
	return err != EAGAIN;
}

static int accept_conn(struct soft_conn *soft, struct adapl_private_data data)
{
	struct shm_conn *conn = shm_conn_of(soft);
	int err = shm_assign_index(conn);

	if (err)
		return err;
	conn->phase = SHM_ACCEPTING;
	err = conn->peer && shm_must_queue(conn) ? EAGAIN : send_accept(conn, data);
	if (err != EAGAIN)
		return err;
	shm_defer(conn, data, resume_accept);
	return 0;
}

static void reject_conn(struct soft_conn *soft, struct adapl_private_data data)
{
	shm_send_handshake(shm_conn_of(soft), SHM_REJECT, -1, data);
}

static void publish_outcome(struct shm_conn *conn)
{
	conn->local->taken[SHM_REQUESTS] = conn->in[SHM_REQUESTS].position;
	conn->local->fault = conn->soft.fault;
}

static void stop(struct soft_conn *soft)
{
	struct shm_conn *conn = shm_conn_of(soft);

	if (!conn->segment)
		return;
	publish_outcome(conn);
	/* Pairs with shm_push_begin(), and with a pull's check that the source was still valid. */
	atomic_store(&conn->local->closed, SHM_BROKEN);
	/*
	 * We take the peer's last request, or it sees that we have closed. A doorbell implies a
	 * fence.
	 */
	if (conn->polled && !soft->peer_closed)
		shm_fence_senders(shm_dev(conn));
	shm_stop_push(conn);
}

/* The peer's sends may have completed already, so its requests are taken too. */
static void drain(struct soft_conn *soft)
{
	struct shm_conn *conn = shm_conn_of(soft);
	uint32_t fault;

	if (!soft->broken)
		shm_take_requests(conn);
	if (!soft->up || soft->failed)
		return;
	fault = shm_remote_closed(conn) ? conn->remote->fault : SOFT_FAULT_NONE;
	shm_take_responses(conn);
	if (!soft->up)
		return;
	shm_refresh(conn, &conn->out[SHM_REQUESTS]);
	soft_remote_fault(soft, fault);
}

/* All of the outcome is in the segment before the socket closes, which is what the peer acts on. */
static void close_conn(struct soft_conn *soft)
{
	struct shm_conn *conn = shm_conn_of(soft);

	if (conn->phase == SHM_CONNECTING)
		add_credit(shm_dev(conn)->control);
	if (conn->segment)
		publish_outcome(conn);
	if (conn->segment && !soft_is_broken(soft))
		conn->local->closed = SHM_DISCONNECTED;
	if (conn->polled)
		shm_poll_set_remove(conn);
	if (conn->soft.established && shm_set(conn)->placer == conn)
		shm_set(conn)->placer = NULL;
	if (conn->indexed)
		shm_release_index(conn);
	adapl_list_del(&conn->node);
	adapl_list_del(&conn->waiting_node);
	adapl_timer_stop(&conn->doorbell_failure);
	adapl_timer_stop(&conn->reread);
	shm_end_deferral(conn);
	if (conn->watch.fd < 0)
		return;
	adapl_watch_remove(&conn->watch);
	shm_close_socket(conn->watch.fd);
}

static void free_conn(struct soft_conn *soft)
{
	struct shm_conn *conn = shm_conn_of(soft);

	/* Waits for any shm_revoke() that found the connection before it left the table. */
	soft_lock_windows(soft->dev);
	soft_unlock_windows(soft->dev);
	if (conn->segment)
		munmap(conn->segment, SHM_SEGMENT_SIZE);
	shm_peer_put(conn->peer);
	adapl_free(conn);
}

static const struct soft_conn_ops conn_ops = {
	.accept = accept_conn,
	.reject = reject_conn,
	.post = shm_post,
	.post_recv = shm_post_recv,
	.tx = &shm_tx,
	.stop = stop,
	.drain = drain,
	.close = close_conn,
	.free = free_conn,
	.direct_pointer = shm_direct_pointer,
	.query_traffic = shm_query_traffic,
};
