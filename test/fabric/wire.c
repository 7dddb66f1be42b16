/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Moving messages. A channel is a socket that carries one endpoint's messages to another, and
 * acknowledgements back. Its buffer stands for the peer's: when that is full, sends stay pending.
 * The receiver reorders the messages that it has read whole.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "test/fabric/sim.h"

enum {
	MAX_PAYLOAD = 65536,
	MAX_UNEXPECTED = 64,
	MAX_EVENTS = 64,
};

/* Starts every packet. An acknowledgement is a header alone. */
struct sim_header {
	uint64_t length; /* of the whole message */
	uint64_t serial; /* to acknowledge, or 0 */
};

struct sim_message {
	TAILQ_ENTRY(sim_message) link;
	struct sim_channel *channel; /* NULL once that has closed */
	struct sim_header header;
	size_t done;
	char data[];
};

struct sim_channel {
	LIST_ENTRY(sim_channel) link;
	struct sim_ep *ep;
	int fd; /* -1 once the peer has gone */
	bool blocked;
	/* At the sender: */
	uint64_t peer;
	bool forgotten;
	struct sim_ops unsent;
	struct sim_ops unacknowledged;
	/* At the receiver, where `peer` is 0: */
	struct sim_message *partial;
	struct sim_messages to_acknowledge;
};

static struct sockaddr_un socket_name(uint64_t id)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };

	snprintf(name.sun_path + 1, sizeof(name.sun_path) - 1, "fi_sim.%016" PRIx64, id);
	return name;
}

static int new_socket(void)
{
	return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static struct sim_channel *new_channel(struct sim_ep *ep, uint64_t peer)
{
	struct sim_channel *channel = calloc(1, sizeof(*channel));

	if (!channel)
		return NULL;
	channel->ep = ep;
	channel->fd = -1;
	channel->peer = peer;
	TAILQ_INIT(&channel->unsent);
	TAILQ_INIT(&channel->unacknowledged);
	TAILQ_INIT(&channel->to_acknowledge);
	LIST_INSERT_HEAD(&ep->channels, channel, link);
	return channel;
}

static int watch(struct sim_channel *channel, int operation)
{
	struct epoll_event event = {
		.events = channel->blocked ? EPOLLIN | EPOLLOUT : EPOLLIN,
		.data.ptr = channel,
	};

	return epoll_ctl(channel->ep->epoll_fd, operation, channel->fd, &event);
}

static void set_blocked(struct sim_channel *channel, bool blocked)
{
	if (channel->blocked == blocked)
		return;
	channel->blocked = blocked;
	watch(channel, EPOLL_CTL_MOD);
}

static void close_socket(struct sim_channel *channel)
{
	if (channel->fd < 0)
		return;
	epoll_ctl(channel->ep->epoll_fd, EPOLL_CTL_DEL, channel->fd, NULL);
	close(channel->fd);
	channel->fd = -1;
}

static void free_messages(struct sim_messages *messages)
{
	struct sim_message *next;

	for (struct sim_message *message = TAILQ_FIRST(messages); message; message = next) {
		next = TAILQ_NEXT(message, link);
		free(message);
	}
	TAILQ_INIT(messages);
}

static void free_channel(struct sim_channel *channel)
{
	for (struct sim_message *message = TAILQ_FIRST(&channel->ep->arrived); message;
	     message = TAILQ_NEXT(message, link))
		if (message->channel == channel)
			message->channel = NULL;
	close_socket(channel);
	sim_ops_free(&channel->unsent);
	sim_ops_free(&channel->unacknowledged);
	free_messages(&channel->to_acknowledge);
	free(channel->partial);
	LIST_REMOVE(channel, link);
	free(channel);
}

/* The socket reports a reset once, ahead of the packets that are still to be read. */
static ssize_t read_header(const struct sim_channel *channel, struct sim_header *header, int flags)
{
	ssize_t size = recv(channel->fd, header, sizeof(*header), flags);

	if (size < 0 && errno == ECONNRESET)
		size = recv(channel->fd, header, sizeof(*header), flags);
	return size;
}

/* The sender */

static void fail_sends(struct sim_channel *channel)
{
	struct sim_op *op;

	if (!sim_profile->dead_peer_error)
		return;
	TAILQ_CONCAT(&channel->unsent, &channel->unacknowledged, link);
	while ((op = TAILQ_FIRST(&channel->unsent))) {
		TAILQ_REMOVE(&channel->unsent, op, link);
		sim_complete(op, sim_profile->dead_peer_error);
	}
}

/* The buffers are read only now, so a caller that has reused them sends the wrong bytes. */
static void transmit(struct sim_channel *channel)
{
	struct sim_op *op;

	if (channel->fd < 0) {
		fail_sends(channel);
		return;
	}
	while ((op = TAILQ_FIRST(&channel->unsent))) {
		struct sim_header header = { .length = op->length - op->ep->prefix_size };
		struct iovec iov[1 + SIM_MAX_IOV] = { { &header, sizeof(header) } };
		struct msghdr packet = { .msg_iov = iov };
		size_t size = MIN(op->length - op->done, MAX_PAYLOAD);

		if (header.length > sim_profile->eager_size || op->flags & FI_DELIVERY_COMPLETE)
			header.serial = op->serial;
		packet.msg_iovlen = 1 + sim_op_slice(op, size, iov + 1);
		if (sendmsg(channel->fd, &packet, MSG_NOSIGNAL) < 0) {
			if (errno == EFAULT)
				sim_violation("the buffer of a pending send is not mapped");
			break;
		}
		op->done += size;
		if (op->done < op->length)
			continue;
		TAILQ_REMOVE(&channel->unsent, op, link);
		if (header.serial)
			TAILQ_INSERT_TAIL(&channel->unacknowledged, op, link);
		else
			sim_complete(op, 0);
	}
	set_blocked(channel, op);
}

static void read_acknowledgements(struct sim_channel *channel)
{
	struct sim_header header;
	ssize_t size;

	while ((size = read_header(channel, &header, 0)) > 0) {
		struct sim_op *op = TAILQ_FIRST(&channel->unacknowledged);

		while (op && op->serial != header.serial)
			op = TAILQ_NEXT(op, link);
		if (op) {
			TAILQ_REMOVE(&channel->unacknowledged, op, link);
			sim_complete(op, 0);
		}
	}
	if (!size)
		close_socket(channel);
}

static struct sim_channel *find_channel(struct sim_ep *ep, uint64_t peer)
{
	struct sim_channel *channel;

	LIST_FOREACH(channel, &ep->channels, link)
		if (channel->peer == peer)
			break;
	return channel;
}

/* A peer that is not there is no error yet. */
static int connect_channel(struct sim_channel *channel)
{
	struct sockaddr_un name = socket_name(channel->peer);
	int error;

	channel->fd = new_socket();
	if (channel->fd >= 0 && !connect(channel->fd, (struct sockaddr *)&name, sizeof(name)) &&
	    !watch(channel, EPOLL_CTL_ADD))
		return 0;
	error = errno;
	close_socket(channel);
	return error == ECONNREFUSED ? 0 : -error;
}

int sim_wire_send(struct sim_op *op, uint64_t id)
{
	struct sim_ep *ep = op->ep;
	struct sim_channel *channel = find_channel(ep, id);

	if (!channel) {
		int error;

		channel = new_channel(ep, id);
		if (!channel)
			return -FI_ENOMEM;
		error = connect_channel(channel);
		if (error) {
			free_channel(channel);
			return error;
		}
	}
	channel->forgotten = false;
	TAILQ_INSERT_TAIL(&channel->unsent, op, link);
	if (sim_profile->auto_progress || sim_random(ep->domain, 4))
		transmit(channel);
	else
		sim_set_due(ep);
	return 0;
}

static bool awaits_completion(const struct sim_ops *ops)
{
	for (struct sim_op *op = TAILQ_FIRST(ops); op; op = TAILQ_NEXT(op, link))
		if (op->flags & FI_COMPLETION)
			return true;
	return false;
}

/* fi_av(3) leaves a removal under pending sends undefined. Injected ones are still carried. */
void sim_wire_forget(struct sim_ep *ep, uint64_t id)
{
	struct sim_channel *channel = find_channel(ep, id);

	if (!channel)
		return;
	if (awaits_completion(&channel->unsent) || awaits_completion(&channel->unacknowledged))
		sim_violation("fi_av_remove of an address with pending sends");
	channel->forgotten = true;
	sim_set_due(ep);
}

/* The receiver */

static void accept_channel(struct sim_ep *ep)
{
	struct sim_channel *channel = new_channel(ep, 0);

	if (!channel)
		return;
	channel->fd = accept4(ep->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	if (channel->fd < 0 || watch(channel, EPOLL_CTL_ADD))
		free_channel(channel);
}

/* Returns whether there may be more to read. */
static bool read_packet(struct sim_channel *channel)
{
	struct sim_message *message = channel->partial;
	struct sim_header header;
	struct iovec iov[2] = { { &header, sizeof(header) } };
	struct msghdr packet = { .msg_iov = iov, .msg_iovlen = 2 };
	ssize_t size = read_header(channel, &header, MSG_PEEK);

	if (!size)
		close_socket(channel);
	if (size <= 0)
		return false;
	if (!message) {
		message = malloc(sizeof(*message) + header.length);
		if (!message)
			return false;
		*message = (struct sim_message){ .channel = channel, .header = header };
		channel->partial = message;
	}
	iov[1] = (struct iovec){ message->data + message->done, header.length - message->done };
	size = recvmsg(channel->fd, &packet, 0);
	if (size <= 0)
		return false;
	message->done += size - sizeof(header);
	if (message->done == header.length) {
		channel->partial = NULL;
		TAILQ_INSERT_TAIL(&channel->ep->arrived, message, link);
		channel->ep->arrived_count++;
	}
	return true;
}

static void acknowledge(struct sim_channel *channel)
{
	struct sim_message *message, *next;

	for (message = TAILQ_FIRST(&channel->to_acknowledge); message; message = next) {
		next = TAILQ_NEXT(message, link);
		if (send(channel->fd, &message->header, sizeof(message->header), MSG_NOSIGNAL) < 0)
			break;
		TAILQ_REMOVE(&channel->to_acknowledge, message, link);
		free(message);
	}
	set_blocked(channel, message);
}

static void place(struct sim_op *op, const struct sim_message *message)
{
	struct iovec iov[SIM_MAX_IOV];
	size_t count = sim_op_slice(op, message->header.length, iov), placed = 0;

	for (size_t i = 0; i < count; i++) {
		memcpy(iov[i].iov_base, message->data + placed, iov[i].iov_len);
		placed += iov[i].iov_len;
	}
	op->done += placed;
	op->overflow = message->header.length - placed;
	sim_complete(op, op->overflow ? FI_ETRUNC : 0);
}

/* Sometimes stops early, so that a message may be overtaken by one that is yet to arrive. */
static void match(struct sim_ep *ep)
{
	while (ep->arrived_count && !TAILQ_EMPTY(&ep->receives)) {
		struct sim_message *message = TAILQ_FIRST(&ep->arrived);
		struct sim_op *op = TAILQ_FIRST(&ep->receives);
		size_t window = ep->ordered ? 1 : MIN(ep->arrived_count, SIM_WINDOW);

		if (!sim_random(ep->domain, 4)) {
			sim_set_due(ep);
			return;
		}
		for (size_t n = sim_random(ep->domain, window); n; n--)
			message = TAILQ_NEXT(message, link);
		TAILQ_REMOVE(&ep->arrived, message, link);
		ep->arrived_count--;
		TAILQ_REMOVE(&ep->receives, op, link);
		place(op, message);
		if (message->header.serial && message->channel)
			TAILQ_INSERT_TAIL(&message->channel->to_acknowledge, message, link);
		else
			free(message);
	}
}

/* Both */

static void read_channel(struct sim_channel *channel)
{
	if (channel->peer) {
		read_acknowledgements(channel);
		return;
	}
	while (channel->ep->arrived_count < MAX_UNEXPECTED && read_packet(channel))
		;
}

/* Returns whether the channel is still needed. */
static bool write_channel(struct sim_channel *channel)
{
	if (channel->peer) {
		transmit(channel);
		return !channel->forgotten || (channel->fd >= 0 && !TAILQ_EMPTY(&channel->unsent));
	}
	if (channel->fd >= 0)
		acknowledge(channel);
	return channel->fd >= 0;
}

void sim_wire_progress(struct sim_ep *ep)
{
	struct epoll_event events[MAX_EVENTS];
	int count = epoll_wait(ep->epoll_fd, events, MAX_EVENTS, 0);
	int first = count > 1 ? (int)sim_random(ep->domain, count) : 0;
	struct sim_channel *next;

	if (count <= 0 && !ep->due)
		return;
	ep->due = ep->stalled = false;
	/* Starts at random, so that one busy channel does not starve the others. */
	for (int i = 0; i < count; i++) {
		struct sim_channel *channel = events[(first + i) % count].data.ptr;

		if (channel)
			read_channel(channel);
		else
			accept_channel(ep);
	}
	match(ep);
	for (struct sim_channel *channel = LIST_FIRST(&ep->channels); channel; channel = next) {
		next = LIST_NEXT(channel, link);
		if (!write_channel(channel))
			free_channel(channel);
	}
}

int sim_wire_open(struct sim_ep *ep)
{
	struct epoll_event event = { .events = EPOLLIN };
	struct sockaddr_un name;

	ep->listener = -1;
	ep->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (ep->epoll_fd < 0 || getrandom(&ep->id, sizeof(ep->id), 0) < 0)
		return -errno;
	/* Never 0, and with a zero byte for a caller that takes addresses for strings. */
	ep->id = (ep->id | 1) & ~UINT64_C(0xff00);
	name = socket_name(ep->id);
	ep->listener = new_socket();
	if (ep->listener < 0 || bind(ep->listener, (struct sockaddr *)&name, sizeof(name)) ||
	    listen(ep->listener, SOMAXCONN) ||
	    epoll_ctl(ep->epoll_fd, EPOLL_CTL_ADD, ep->listener, &event))
		return -errno;
	return 0;
}

void sim_wire_close(struct sim_ep *ep)
{
	struct sim_channel *next;

	for (struct sim_channel *channel = LIST_FIRST(&ep->channels); channel; channel = next) {
		next = LIST_NEXT(channel, link);
		free_channel(channel);
	}
	free_messages(&ep->arrived);
	if (ep->listener >= 0)
		close(ep->listener);
	if (ep->epoll_fd >= 0)
		close(ep->epoll_fd);
}
