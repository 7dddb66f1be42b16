/* SPDX-License-Identifier: BSD-2-Clause */
/* The one message that each end sends over the socket, with the files that it shares. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "providers/shm/discard.h"
#include "providers/shm/proc.h"

union control {
	struct cmsghdr header;
	char space[CMSG_SPACE(3 * sizeof(int))];
};

static int send_message(const struct shm_conn *conn, struct shm_message *msg)
{
	struct iovec iov = { &msg->handshake, sizeof(msg->handshake) };
	struct msghdr message = { .msg_iov = &iov, .msg_iovlen = 1 };
	size_t size = msg->num_fds * sizeof(int);
	union control control = { .space = { 0 } };

	if (size) {
		control.header.cmsg_len = CMSG_LEN(size);
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), msg->fds, size);
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(size);
	}
	if (sendmsg(conn->watch.fd, &message, MSG_NOSIGNAL) >= 0)
		return 0;
	if (errno == ETOOMANYREFS)
		adapl_log(shm_ia(conn), ADAPL_LOG_CM,
			  "waiting: this user has too many descriptors in flight; see ulimit -n");
	return errno;
}

int shm_send_handshake(struct shm_conn *conn, enum shm_handshake_type type, int segment_fd,
		       struct adapl_private_data data)
{
	const struct shm_device *dev = shm_dev(conn);
	struct shm_message msg;
	struct shm_handshake *handshake = &msg.handshake;
	int tasks_fd, err;

	memset(&msg, 0, sizeof(msg));
	handshake->magic = SHM_MAGIC;
	handshake->version = SHM_VERSION;
	handshake->word_size = sizeof(void *);
	handshake->type = type;
	handshake->flags = (conn->datagram ? SHM_DATAGRAM : 0) | (dev->barrier ? SHM_BARRIER : 0) |
			   (dev->single_copy && conn->pid ? SHM_SINGLE_COPY : 0);
	handshake->pid = dev->pid;
	handshake->pid_seen = conn->pid;
	handshake->thread = adapl_thread_id(shm_ia(conn));
	handshake->worker = conn->indexed ? adapl_worker_index(soft_worker(&conn->soft)) : 0;
	handshake->index = conn->index;
	handshake->identity = conn->soft.self;
	handshake->port = conn->soft.base.local_port;
	handshake->from = conn->soft.base.local;
	handshake->to = conn->soft.base.remote;
	handshake->data_size = data.size;
	if (data.size)
		memcpy(handshake->data, data.bytes, data.size);
	if (type != SHM_REQUEST && type != SHM_ACCEPT)
		return send_message(conn, &msg);
	if (conn->datagram) {
		handshake->qpn = soft_port_for(&conn->soft)->qpn;
		return send_message(conn, &msg);
	}
	if (segment_fd >= 0)
		msg.fds[msg.num_fds++] = segment_fd;
	if (!conn->trusted)
		return send_message(conn, &msg);
	err = shm_open_tasks(conn, &tasks_fd);
	if (err)
		return err;
	msg.fds[msg.num_fds++] = dev->control_fd;
	if (tasks_fd >= 0)
		msg.fds[msg.num_fds++] = tasks_fd;
	err = send_message(conn, &msg);
	if (tasks_fd >= 0)
		close(tasks_fd);
	return err;
}

void shm_message_release(const struct shm_conn *conn, struct shm_message *msg)
{
	while (msg->num_fds) {
		int fd = msg->fds[--msg->num_fds];

		if (fd < 0)
			continue;
		/* Only memory has seals, and closing that cannot block. */
		if (conn->trusted || fcntl(fd, F_GET_SEALS) >= 0)
			close(fd);
		else
			shm_discard(fd);
	}
}

static bool is_inet(const union adapl_addr *addr)
{
	return addr->sa.sa_family == AF_INET || addr->sa.sa_family == AF_INET6;
}

static void report_version(struct shm_conn *conn, const struct shm_handshake *handshake)
{
	char cause[160];

	(void)snprintf(
		cause, sizeof(cause),
		"process %d speaks version %u of the shm protocol with %u-bit words, and we speak version %d with %zu-bit words",
		conn->pid, handshake->version, handshake->word_size * 8U, SHM_VERSION,
		sizeof(void *) * 8);
	if (!soft_explain(&conn->soft, "%s", cause))
		adapl_log_limited(shm_ia(conn), ADAPL_LOG_ERROR, "%s", cause);
}

static int check(struct shm_conn *conn, const struct shm_handshake *handshake, size_t size)
{
	if (size < offsetof(struct shm_handshake, type) || handshake->magic != SHM_MAGIC)
		return EPROTO;
	if (handshake->version != SHM_VERSION || handshake->word_size != sizeof(void *)) {
		report_version(conn, handshake);
		return EPROTO;
	}
	if (size != sizeof(*handshake) || handshake->data_size > sizeof(handshake->data) ||
	    handshake->worker >= ADAPL_MAX_WORKERS || handshake->index >= SHM_MAX_CONNS)
		return EPROTO;
	if (handshake->type == SHM_REQUEST &&
	    (!is_inet(&handshake->from) || !is_inet(&handshake->to)))
		return EPROTO;
	return 0;
}

/* After MSG_CTRUNC. A peer may also have sent too many, or one that a security module withholds. */
static bool lacks_descriptors(const struct shm_conn *conn, const struct shm_message *msg)
{
	unsigned int needed = conn->phase == SHM_AWAITING_REQUEST ? 2 : 1;

	return (conn->trusted && msg->num_fds < needed) ||
	       !adapl_has_spare_descriptors(shm_ia(conn), 1);
}

int shm_read_handshake(struct shm_conn *conn, struct shm_message *msg)
{
	struct iovec iov = { &msg->handshake, sizeof(msg->handshake) };
	union control control;
	struct msghdr message = {
		.msg_iov = &iov,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = CMSG_LEN(sizeof(msg->fds)),
	};
	ssize_t size = shm_receive(conn, &message);
	const struct cmsghdr *rights;
	bool truncated;
	int err;

	if (size < 0)
		return errno;
	msg->num_fds = 0;
	rights = CMSG_FIRSTHDR(&message);
	if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS) {
		msg->num_fds = (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int);
		memcpy(msg->fds, CMSG_DATA(rights), msg->num_fds * sizeof(int));
	}
	truncated = message.msg_flags & MSG_CTRUNC;
	err = size ? check(conn, &msg->handshake, size) : ECONNRESET;
	if (!err && truncated && lacks_descriptors(conn, msg) && !shm_has_hung_up(conn)) {
		shm_conn_read_later(conn);
		err = EAGAIN;
	} else if (!err && truncated && conn->trusted) {
		shm_drop_message(conn);
	} else if (!err && truncated) {
		err = EPROTO;
	}
	if (err)
		shm_message_release(conn, msg);
	return err;
}

bool shm_apply_handshake(struct shm_conn *conn, struct shm_message *msg)
{
	const struct shm_handshake *handshake = &msg->handshake;
	unsigned int control = handshake->type == SHM_REQUEST;
	struct shm_device *dev = shm_dev(conn);
	bool same_numbers = handshake->pid == conn->pid && handshake->pid_seen == dev->pid;

	conn->remote_thread = handshake->thread;
	conn->remote_index = handshake->index;
	conn->remote_identity = handshake->identity;
	conn->remote_qpn = handshake->qpn;
	conn->must_fence = !dev->barrier || !(handshake->flags & SHM_BARRIER);
	if (conn->trusted && conn->local && msg->num_fds > control) {
		conn->peer = shm_peer_get(dev, msg->fds[control]);
		if (!conn->peer)
			return false;
		shm_find_threads(conn, same_numbers,
				 msg->num_fds > control + 1 ? &msg->fds[control + 1] :
							      &(int){ -1 });
		conn->remote_doorbells = &conn->peer->control->workers[handshake->worker];
		conn->peer_may_write = conn->peer->visible;
		conn->local->allows_push = conn->peer->visible;
	}
	conn->single_copy = conn->trusted && dev->single_copy &&
			    handshake->flags & SHM_SINGLE_COPY && same_numbers;
	conn->can_push = conn->can_pull = conn->single_copy && conn->peer;
	if (conn->local && !conn->can_pull)
		atomic_store_explicit(&conn->local->cannot_pull, true, memory_order_relaxed);
	return true;
}
