/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Datagram endpoints' ports, on Unix sockets. Any user can send descriptors to one; see discard.h.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "providers/shm/discard.h"
#include "providers/shm/shm.h"
#include "providers/shm/user.h"

enum {
	PORT_TRIES = 100,
	/* 0 and 1 are management ports on InfiniBand, and programs know that. */
	MIN_QPN = 2,
	MAX_QPN = 0xffffff,
};

static const uint64_t discard_pause = 20 * ADAPL_MS;

struct port {
	struct soft_port soft;
	struct shm_name name;
	bool checks_user;
	/* Reading stops meanwhile, or one thread would consume what the other has peeked at. */
	bool discarding;
	pthread_t discarder;
	struct adapl_timer resume;
};

union credentials {
	struct cmsghdr header;
	char space[CMSG_SPACE(sizeof(struct ucred))];
};

static struct port *port_of(struct soft_port *soft)
{
	return adapl_container_of(soft, struct port, soft);
}

static bool is_from_other_user(struct msghdr *message)
{
	const struct cmsghdr *control = CMSG_FIRSTHDR(message);
	struct ucred sender;

	if (!control || control->cmsg_type != SCM_CREDENTIALS)
		return false;
	memcpy(&sender, CMSG_DATA(control), sizeof(sender));
	return !shm_is_same_user(sender.uid, getuid());
}

/* As the port's `receive`. A datagram that brings descriptors stays, with MSG_CTRUNC. */
static ssize_t take(const struct port *port, struct msghdr *message)
{
	union credentials control;
	/* With no room for more than credentials, no descriptor can be forced on us. */
	struct msghdr peek = {
		.msg_iov = message->msg_iov,
		.msg_iovlen = message->msg_iovlen,
		.msg_control = port->checks_user ? &control : NULL,
		.msg_controllen = port->checks_user ? sizeof(control) : 0,
	};
	ssize_t size = recvmsg(port->soft.watch.fd, &peek, MSG_DONTWAIT | MSG_PEEK);

	message->msg_flags = peek.msg_flags;
	if (size < 0 || peek.msg_flags & MSG_CTRUNC)
		return size;
	recv(port->soft.watch.fd, NULL, 0, MSG_DONTWAIT);
	return is_from_other_user(&peek) ? 0 : size;
}

static void resume(struct adapl_timer *timer)
{
	struct port *port = adapl_container_of(timer, struct port, resume);

	port->discarding = port->discarding && pthread_tryjoin_np(port->discarder, NULL);
	if (port->discarding)
		adapl_timer_start(port->soft.watch.loop, timer, discard_pause);
	else
		adapl_watch_modify(&port->soft.watch, EPOLLIN);
}

/* If it cannot start, the datagram is found again after the pause. */
static void discard_next(struct port *port)
{
	int copy = fcntl(port->soft.watch.fd, F_DUPFD_CLOEXEC, 0);

	port->discarding = copy >= 0 && !shm_start_discard(copy, &port->discarder);
	if (copy >= 0 && !port->discarding)
		close(copy);
	adapl_watch_modify(&port->soft.watch, 0);
	adapl_timer_start(port->soft.watch.loop, &port->resume, discard_pause);
}

static ssize_t receive(struct soft_port *soft, struct msghdr *message)
{
	ssize_t size = take(port_of(soft), message);

	if (size < 0 || !(message->msg_flags & MSG_CTRUNC))
		return size;
	discard_next(port_of(soft));
	return -1;
}

/* The shutdown refuses new datagrams, so the queue runs out. */
static bool may_hold_descriptors(const struct port *port)
{
	/* Without a buffer, qemu-user's recvmsg() succeeds on an empty queue. */
	struct iovec iov = { &(char){ 0 }, 1 };
	struct msghdr message = { .msg_iov = &iov, .msg_iovlen = 1 };

	shutdown(port->soft.watch.fd, SHUT_RD);
	while (!port->discarding && take(port, &message) >= 0)
		if (message.msg_flags & MSG_CTRUNC)
			return true;
	return port->discarding;
}

static void close_port(struct soft_port *soft)
{
	struct port *port = port_of(soft);

	shm_unbind(&port->name);
	adapl_timer_stop(&port->resume);
	if (port->discarding)
		pthread_detach(port->discarder);
	if (may_hold_descriptors(port))
		shm_discard(soft->watch.fd);
	else
		close(soft->watch.fd);
	adapl_free(port);
}

static const struct soft_port_ops port_ops = { .receive = receive, .close = close_port };

static int bind_port(struct shm_device *dev, struct port *port, uint32_t qpn)
{
	int err = shm_port_name(dev, qpn, &port->name);
	int fd = err ? -err : shm_bind(dev, SOCK_DGRAM, &port->name);

	port->soft = (struct soft_port){ &port_ops, &dev->domain, qpn, .watch.fd = fd };
	return fd < 0 ? -fd : 0;
}

int shm_open_port(struct soft_domain *domain, uint32_t qpn, struct soft_port **out)
{
	struct shm_device *dev = shm_device_of(domain);
	struct port *port = calloc(1, sizeof(*port));
	int err = port ? EADDRINUSE : ENOMEM;

	for (int i = 0; i < (qpn ? 1 : PORT_TRIES) && err == EADDRINUSE; i++)
		err = bind_port(dev, port, qpn ? qpn : MIN_QPN + adapl_now() % (MAX_QPN - MIN_QPN));
	if (!port || err) {
		adapl_free(port);
		return err;
	}
	adapl_timer_init(&port->resume, resume);
	if (!dev->any_user &&
	    setsockopt(port->soft.watch.fd, SOL_SOCKET, SO_PASSCRED, &(int){ 1 }, sizeof(int))) {
		err = errno;
		close_port(&port->soft);
		return err;
	}
	port->checks_user = !dev->any_user;
	*out = &port->soft;
	return 0;
}
