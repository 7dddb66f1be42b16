/* SPDX-License-Identifier: BSD-2-Clause */
/* Cross-memory attach: copying straight from or to the peer's memory. */
#include <errno.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "providers/shm/push.h"

bool shm_has_hung_up(const struct shm_conn *conn)
{
	struct pollfd hangup = { .fd = conn->watch.fd, .events = POLLRDHUP };

	/* poll() is a cancellation point. */
	return syscall(SYS_ppoll, &hangup, 1, &(struct timespec){ 0 }, NULL, 0) > 0;
}

/*
 * A dead peer's thread id may be given to another process. Its socket closes, but this thread may
 * get here before the worker's thread has seen that, so it checks once in each clock tick.
 */
static bool is_alive(struct shm_conn *conn)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	if (now.tv_nsec == conn->seen_alive.tv_nsec && now.tv_sec == conn->seen_alive.tv_sec)
		return true;
	if (shm_has_hung_up(conn))
		return false;
	conn->seen_alive = now;
	return true;
}

/* Anything but a bad address turns that direction off, and leaves the bytes to the ring. */
static ssize_t outcome(struct shm_conn *conn, ssize_t copied, bool *allowed)
{
	if (copied >= 0 || errno == EFAULT)
		return copied;
	adapl_log(shm_ia(conn), ADAPL_LOG_UTIL, "no single copy with process %d: %s", conn->pid,
		  strerror(errno));
	*allowed = false;
	return 0;
}

ssize_t shm_attach_read(struct shm_conn *conn, const struct iovec *local, unsigned int count,
			uint64_t from, uint32_t length)
{
	struct iovec remote = { soft_pointer(from), length };
	ssize_t copied = 0;

	if (is_alive(conn))
		copied = outcome(conn,
				 process_vm_readv(conn->remote_thread, local, count, &remote, 1, 0),
				 &conn->can_pull);
	else
		conn->can_pull = false;
	if (!conn->can_pull)
		atomic_store_explicit(&conn->local->cannot_pull, true, memory_order_relaxed);
	/* The caller then checks that the peer's key was still valid. */
	atomic_thread_fence(memory_order_acquire);
	return copied;
}

ssize_t shm_attach_push(struct shm_conn *conn, const struct iovec *local, unsigned int count,
			uint64_t to, uint32_t length, bool last)
{
	uint32_t tail = last && length > SOFT_TAIL ? SOFT_TAIL : 0;
	uint32_t body = length - tail;
	struct iovec *remote = conn->local->push_iov;
	ssize_t copied = 0;

	if (!is_alive(conn)) {
		conn->can_push = false;
		return 0;
	}
	/*
	 * Pairs with cancel(): the peer sees that our last push has ended, or we see `cancelling`.
	 */
	atomic_thread_fence(memory_order_seq_cst);
	if (conn->local->cancelling || !shm_may_push(conn))
		return 0;
	/* The kernel copies each piece in turn, which puts the tail last. */
	remote[0] = (struct iovec){ soft_pointer(to), body };
	remote[1] = (struct iovec){ soft_pointer(to + body), tail };
	shm_push_begin(conn, SHM_PUSH_BY_CALL);
	if (shm_still_granted(conn))
		copied = outcome(conn,
				 process_vm_writev(conn->remote_thread, local, count, remote,
						   tail ? 2 : 1, 0),
				 &conn->can_push);
	return copied;
}

ssize_t shm_attach_write(struct shm_conn *conn, const struct iovec *local, unsigned int count,
			 uint64_t to, uint32_t length, bool last)
{
	ssize_t copied = shm_attach_push(conn, local, count, to, length, last);

	shm_push_end(conn);
	return copied;
}
