/* SPDX-License-Identifier: BSD-2-Clause */
/* What one endpoint on the fabric does with many peers, and with stopped and dead ones. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/conformance/fixture.h"

enum {
	/* Beyond a channel's window, and a socket's buffers. */
	BULK = 8 << 20,
	STOPPED_PEERS = 6,
	/* More than an endpoint keeps the addresses of. */
	MANY_PEERS = 40,
};

struct offer {
	struct contact contact;
	DAT_RMR_TRIPLET memory;
};

struct child {
	pid_t pid;
	struct offer offer;
	DAT_EP_HANDLE ep;
};

static void serve(int link)
{
	struct side *s = open_side();
	struct offer offer = { .contact.qual = listen_on(s) };

	memcpy(&offer.contact.address, s->attr.ia_address_ptr, sizeof(struct sockaddr_in));
	offer.memory = whole_remote(new_buf(s, BULK));
	EQ(write(link, &offer, sizeof(offer)), sizeof(offer));
	OK(dat_cr_accept(expect_request(s->cr_evd), s->ep, 0, NULL));
	for (;;)
		pause();
}

/* They fork while this process has no adapter, and so no threads. */
static struct side *start_children(struct side *first, struct child *children, int count)
{
	struct side *s;

	close_side(first);
	for (struct child *child = children; child < children + count; child++) {
		int link[2];

		EQ(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, link), 0);
		child->pid = fork_child();
		if (!child->pid)
			serve(link[1]);
		close(link[1]);
		EQ(read(link[0], &child->offer, sizeof(child->offer)), sizeof(child->offer));
		close(link[0]);
	}
	s = open_side();
	for (struct child *child = children; child < children + count; child++) {
		child->ep = new_ep(s);
		OK(connect_to(child->ep, child->offer.contact, 0, NULL));
		expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, child->ep);
	}
	return s;
}

static void write_to(const struct side *s, const struct child *child, struct buf from)
{
	OK(post_write(child->ep, whole(from), child->offer.memory, 1));
	expect_done(s->request_evd, 1, from.size);
}

/* It is asleep by then: libfabric's shm has a lock that a stopped process could hold. */
static void stop_amid_a_write(const struct side *s, const struct child *child, struct buf from)
{
	write_to(s, child, from);
	for (int i = 0; i < 5; i++)
		pause_a_moment();
	EQ(kill(child->pid, SIGSTOP), 0);
	EQ(waitpid(child->pid, NULL, WUNTRACED), child->pid);
	OK(post_write(child->ep, whole(from), child->offer.memory, 2));
}

static void kill_child(const struct child *child)
{
	EQ(kill(child->pid, SIGKILL), 0);
	EQ(waitpid(child->pid, NULL, 0), child->pid);
}

CASE(stopped_and_dead_peers_hold_up_no_other)
{
	struct child children[1 + STOPPED_PEERS];
	struct buf from;

	s = start_children(s, children, COUNT(children));
	from = filled_buf(s, BULK, 1);
	for (size_t i = 1; i < COUNT(children); i++)
		stop_amid_a_write(s, &children[i], from);
	write_to(s, &children[0], from);

	EQ(kill(children[1].pid, SIGCONT), 0);
	expect_done(s->request_evd, 2, BULK);
	for (size_t i = 2; i < COUNT(children); i++) {
		kill_child(&children[i]);
		expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_BROKEN, children[i].ep);
		expect_status(s->request_evd, 2, DAT_DTO_ERR_FLUSHED);
	}
	for (size_t i = 0; i < 2; i++) {
		write_to(s, &children[i], from);
		kill_child(&children[i]);
	}
}

static void visit(struct side *s, struct side *peer)
{
	connect_sides(peer, s);
	expect_working(peer, s);
	OK(dat_ep_disconnect(peer->ep, DAT_CLOSE_GRACEFUL_FLAG));
	expect_connection(peer->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED, peer->ep);
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED, s->ep);
	renew_ep(s);
}

/* The first one's address has been removed when it comes again, except on shm. */
CASE(addresses_of_past_peers_are_removed)
{
	struct side *first = open_side();

	visit(s, first);
	for (int i = 0; i < MANY_PEERS; i++) {
		struct side *peer = open_side();

		trying("peer %d", i);
		still_going();
		visit(s, peer);
		close_side(peer);
	}
	renew_ep(first);
	visit(s, first);
}

/* On shm, peers in one process write through each other's mappings. */
CASE(peer_in_this_process_closes_amid_a_write)
{
	struct buf from = filled_buf(s, BULK, 1);

	for (int i = 0; i < 12; i++) {
		struct side *peer = connected_peer(s);

		OK(post_write(s->ep, whole(from), whole_remote(new_buf(peer, BULK)), 1));
		close_side(peer);
		expect_ending(s->conn_evd, s->ep);
		expect_event(s->request_evd, DAT_DTO_COMPLETION_EVENT);
		renew_ep(s);
	}
}

/* One end waits, and the other makes no call. */
PROCESS_PAIR(idle_adapter_costs_under_one_percent)
{
	const DAT_TIMEOUT second = 1000000;
	const char *full_size = getenv("FULL_SIZE");
	struct waiter *waiter = NULL;

	join(s);
	sync_by_send(s);
	if (s->active)
		waiter = wait_on_evd(s->recv_evd, 1);
	usleep(second / 4);
	BETWEEN(full_size && *full_size ? mean_load(second) : median_load(second), 0, 9);
	if (waiter) {
		OK(dat_evd_set_unwaitable(s->recv_evd));
		FAILS(wait_result(waiter), DAT_INVALID_STATE);
		OK(dat_evd_clear_unwaitable(s->recv_evd));
	}
	barrier(s);
	sync_by_send(s);
}

static void *poll_for_ever(void *evd)
{
	uint64_t deadline = now() + max_wait;
	DAT_EVENT event;

	while (now() < deadline)
		dat_evd_dequeue(evd, &event);
	return NULL;
}

/* libfabric's destructor unloads its providers meanwhile. */
PROCESS_PAIR(exit_while_a_thread_polls)
{
	join(s);
	if (!s->active) {
		start_thread(poll_for_ever, s->recv_evd);
		pause_a_moment();
		exit(EXIT_SUCCESS);
	}
	expect_ending(s->conn_evd, s->ep);
}
