/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Sockets that another user may have sent descriptors to. Reading or closing one would drop those,
 * which can block, and so must not happen under a lock; see providers/shm/discard.h.
 */
#include <errno.h>
#include <unistd.h>

#include "providers/shm/discard.h"
#include "providers/shm/shm.h"
#include "providers/shm/user.h"

void shm_drop_message(const struct shm_conn *conn)
{
	if (recv(conn->watch.fd, NULL, 0, 0) < 0 && errno == ECONNRESET)
		recv(conn->watch.fd, NULL, 0, 0);
}

/* Reading would also lose the descriptors for which this process has no room. */
ssize_t shm_receive(const struct shm_conn *conn, struct msghdr *message)
{
	bool peeks = !conn->trusted || message->msg_control;
	int flags = MSG_CMSG_CLOEXEC | MSG_TRUNC | (peeks ? MSG_PEEK : 0);
	ssize_t size = recvmsg(conn->watch.fd, message, flags);

	/* A peer that closed with input unread is reported first. What it sent is still there. */
	if (size < 0 && errno == ECONNRESET)
		size = recvmsg(conn->watch.fd, message, flags);
	/* The peek has given us references of our own, so this drops no last one. */
	if (size >= 0 && peeks && !(message->msg_flags & MSG_CTRUNC))
		shm_drop_message(conn);
	return size;
}

void shm_close_socket(int fd)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	/* A child that has not reached its exec yet holds the socket too. */
	shutdown(fd, SHUT_RDWR);
	if (!getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) &&
	    shm_is_same_user(peer.uid, geteuid()))
		close(fd);
	else
		shm_discard(fd);
}

/* The shutdown refuses new clients, so the queue runs out. */
void shm_close_listening_socket(int fd)
{
	int client;

	shutdown(fd, SHUT_RD);
	while ((client = accept4(fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)) >= 0) {
		shm_close_socket(client);
		if (shm_discards_are_stuck())
			break;
	}
	/* One thread takes all that are left. It is awaited, so that the name is free on return. */
	if (client < 0 && errno == EAGAIN)
		close(fd);
	else
		shm_discard_within(fd, 1);
}
