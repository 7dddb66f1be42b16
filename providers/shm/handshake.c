/* SPDX-License-Identifier: BSD-2-Clause */
/* The one message that each end sends over the socket, with the files that it shares. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "dapl/progress/discard.h"
#include "providers/shm/proc.h"

union control {
	struct cmsghdr header;
	char space[CMSG_SPACE(3 * sizeof(int))];
};

static int send_letter(const struct shm_conn *conn, struct shm_letter *letter)
{
	struct iovec iov = { &letter->greeting, sizeof(letter->greeting) };
	struct msghdr message = { .msg_iov = &iov, .msg_iovlen = 1 };
	size_t size = letter->num_fds * sizeof(int);
	union control control = { .space = { 0 } };

	if (size) {
		control.header.cmsg_len = CMSG_LEN(size);
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), letter->fds, size);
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

int shm_greet(struct shm_conn *conn, enum shm_greeting_type type, int segment_fd,
	      struct adapl_private_data data)
{
	const struct shm_device *dev = shm_dev(conn);
	struct shm_letter letter;
	struct shm_greeting *greeting = &letter.greeting;
	int tasks_fd, err;

	memset(&letter, 0, sizeof(letter));
	greeting->magic = SHM_MAGIC;
	greeting->version = SHM_VERSION;
	greeting->word_size = sizeof(void *);
	greeting->type = type;
	greeting->flags = (conn->datagram ? SHM_DATAGRAM : 0) | (dev->barrier ? SHM_BARRIER : 0) |
			  (dev->single_copy && conn->pid ? SHM_SINGLE_COPY : 0);
	greeting->pid = dev->pid;
	greeting->pid_seen = conn->pid;
	greeting->thread = adapl_thread_id(shm_ia(conn));
	greeting->index = conn->index;
	greeting->identity = conn->soft.self;
	greeting->port = conn->soft.conn.local_port;
	greeting->from = conn->soft.conn.local;
	greeting->to = conn->soft.conn.remote;
	greeting->data_size = data.size;
	if (data.size)
		memcpy(greeting->data, data.bytes, data.size);
	if (type > SHM_ACCEPT)
		return send_letter(conn, &letter);
	if (conn->datagram) {
		greeting->qpn = soft_datagram_qpn(conn->soft.qp->datagram);
		return send_letter(conn, &letter);
	}
	if (segment_fd >= 0)
		letter.fds[letter.num_fds++] = segment_fd;
	if (!conn->trusted)
		return send_letter(conn, &letter);
	err = shm_open_tasks(conn, &tasks_fd);
	if (err)
		return err;
	letter.fds[letter.num_fds++] = dev->board_fd;
	if (tasks_fd >= 0)
		letter.fds[letter.num_fds++] = tasks_fd;
	err = send_letter(conn, &letter);
	if (tasks_fd >= 0)
		close(tasks_fd);
	return err;
}

void shm_letter_discard(const struct shm_conn *conn, struct shm_letter *letter)
{
	while (letter->num_fds) {
		int fd = letter->fds[--letter->num_fds];

		if (fd < 0)
			continue;
		/* Only memory has seals, and closing that cannot block. */
		if (conn->trusted || fcntl(fd, F_GET_SEALS) >= 0)
			close(fd);
		else
			adapl_discard(fd);
	}
}

static bool is_inet(const union adapl_addr *addr)
{
	return addr->sa.sa_family == AF_INET || addr->sa.sa_family == AF_INET6;
}

static void report_version(struct shm_conn *conn, const struct shm_greeting *greeting)
{
	char cause[160];

	(void)snprintf(
		cause, sizeof(cause),
		"process %d speaks version %u of the shm protocol with %u-bit words, and we speak version %d with %zu-bit words",
		conn->pid, greeting->version, greeting->word_size * 8U, SHM_VERSION,
		sizeof(void *) * 8);
	if (!adapl_conn_explain(&conn->soft.conn, "%s", cause))
		adapl_log_limited(shm_ia(conn), ADAPL_LOG_ERROR, "%s", cause);
}

static int check(struct shm_conn *conn, const struct shm_greeting *greeting, size_t size)
{
	if (size < offsetof(struct shm_greeting, type) || greeting->magic != SHM_MAGIC)
		return EPROTO;
	if (greeting->version != SHM_VERSION || greeting->word_size != sizeof(void *)) {
		report_version(conn, greeting);
		return EPROTO;
	}
	if (size != sizeof(*greeting) || greeting->data_size > sizeof(greeting->data) ||
	    greeting->index >= SHM_MAX_CONNS)
		return EPROTO;
	if (greeting->type == SHM_REQUEST && (!is_inet(&greeting->from) || !is_inet(&greeting->to)))
		return EPROTO;
	return 0;
}

/* After MSG_CTRUNC. A peer may also have sent too many, or one that a security module withholds. */
static bool lacks_descriptors(const struct shm_conn *conn, const struct shm_letter *letter)
{
	unsigned int needed = conn->phase == SHM_GREETING ? 2 : 1;

	return (conn->trusted && letter->num_fds < needed) ||
	       !adapl_has_spare_descriptors(shm_ia(conn), 1);
}

int shm_read_greeting(struct shm_conn *conn, struct shm_letter *letter)
{
	struct iovec iov = { &letter->greeting, sizeof(letter->greeting) };
	union control control;
	struct msghdr message = {
		.msg_iov = &iov,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = CMSG_LEN(sizeof(letter->fds)),
	};
	ssize_t size = shm_receive(conn, &message);
	const struct cmsghdr *rights;
	bool truncated;
	int err;

	if (size < 0)
		return errno;
	letter->num_fds = 0;
	rights = CMSG_FIRSTHDR(&message);
	if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS) {
		letter->num_fds = (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int);
		memcpy(letter->fds, CMSG_DATA(rights), letter->num_fds * sizeof(int));
	}
	truncated = message.msg_flags & MSG_CTRUNC;
	err = size ? check(conn, &letter->greeting, size) : ECONNRESET;
	if (!err && truncated && lacks_descriptors(conn, letter) && !shm_has_hung_up(conn)) {
		shm_conn_read_later(conn);
		err = EAGAIN;
	} else if (!err && truncated && conn->trusted) {
		shm_drop_message(conn);
	} else if (!err && truncated) {
		err = EPROTO;
	}
	if (err)
		shm_letter_discard(conn, letter);
	return err;
}

bool shm_meet(struct shm_conn *conn, struct shm_letter *letter)
{
	const struct shm_greeting *greeting = &letter->greeting;
	unsigned int board = greeting->type == SHM_REQUEST;
	struct shm_device *dev = shm_dev(conn);
	bool same_numbers = greeting->pid == conn->pid && greeting->pid_seen == dev->pid;

	conn->far_thread = greeting->thread;
	conn->far_index = greeting->index;
	conn->far_identity = greeting->identity;
	conn->far_qpn = greeting->qpn;
	conn->must_fence = !dev->barrier || !(greeting->flags & SHM_BARRIER);
	if (conn->trusted && conn->own && letter->num_fds > board) {
		conn->peer = shm_peer_get(dev, letter->fds[board]);
		if (!conn->peer)
			return false;
		shm_find_threads(conn, same_numbers,
				 letter->num_fds > board + 1 ? &letter->fds[board + 1] :
							       &(int){ -1 });
		atomic_store_explicit(&conn->own->allows_push, conn->peer->visible,
				      memory_order_relaxed);
	}
	conn->single_copy = conn->trusted && dev->single_copy &&
			    greeting->flags & SHM_SINGLE_COPY && same_numbers;
	conn->can_push = conn->can_pull = conn->single_copy && conn->peer;
	if (conn->own && !conn->can_pull)
		atomic_store_explicit(&conn->own->cannot_pull, true, memory_order_relaxed);
	return true;
}
