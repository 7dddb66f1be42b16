/* SPDX-License-Identifier: BSD-2-Clause */
/* Sending and receiving unreliable datagrams. Within a host, one that has a receive arrives. */
#include <unistd.h>

#include <sys/resource.h>

#include "test/conformance/datagram.h"
#include "test/conformance/srq.h"

struct route {
	struct side *peer;
	DAT_IB_ADDR_HANDLE to;
};

static struct route new_route(struct side *s)
{
	struct side *peer = use_datagrams(open_side());

	return (struct route){ peer, resolve_sides(use_datagrams(s), peer).active.remote_ah };
}

static void expect_datagram(const struct side *s, bool sent, uint64_t id, size_t length)
{
	DAT_EVENT event = expect_done(sent ? s->request_evd : s->recv_evd, id, length);

	EQ_NAMED(event.event_number, DAT_IB_DTO_EVENT, event_name);
	EQ_NAMED(DTO(event).operation, sent ? DAT_IB_DTO_SEND_UD : DAT_IB_DTO_RECV_UD,
		 operation_name);
	EQ(DTO(event).ep_handle, s->ep);
	EQ(extension_data(event).type, sent ? DAT_IB_UD_SEND : DAT_IB_UD_RECV);
	EQ(extension_data(event).status, DAT_OP_SUCCESS);
}

PAIR(sizes_up_to_the_mtu_land_after_the_header)
{
	DAT_IB_ADDR_HANDLE to = resolve_pair(use_datagrams(s));
	const size_t mtu = datagram_limit(s), sizes[] = { 0, 1, 8, 61, 255, mtu - 1, mtu };
	struct buf from = new_buf(s, mtu), into = new_buf(s, GRH + mtu);
	DAT_LMR_TRIPLET room = whole(into);

	for (size_t i = 0; i < COUNT(sizes); i++) {
		trying("%zu bytes", sizes[i]);
		memset(into.bytes, BLANK, into.size);
		fill(from.bytes, sizes[i], 2 * i + s->active);
		OK(dat_ib_post_recv_ud(s->ep, 1, &room, cookie(i), DAT_COMPLETION_DEFAULT_FLAG));
		barrier(s);
		OK(post_datagram(s, local(from, 0, sizes[i]), to, i));
		expect_datagram(s, true, i, sizes[i]);
		expect_datagram(s, false, i, GRH + sizes[i]);
		expect_filled(into.bytes + GRH, sizes[i], 2 * i + !s->active);
		expect_blank(into.bytes + GRH + sizes[i], mtu - sizes[i]);
	}
}

CASE(gathers_and_scatters)
{
	struct route route = new_route(s);
	struct buf from = filled_buf(s, 100, 1), header = new_buf(route.peer, GRH);
	struct buf into = new_buf(route.peer, 100);
	DAT_LMR_TRIPLET out[] = { local(from, 0, 33), local(from, 33, 67) };
	DAT_LMR_TRIPLET in[] = { whole(header), whole(into) };

	OK(dat_ep_post_recv(route.peer->ep, 2, in, cookie(1), DAT_COMPLETION_DEFAULT_FLAG));
	OK(dat_ib_post_send_ud(s->ep, 2, out, &route.to, cookie(1), DAT_COMPLETION_SUPPRESS_FLAG));
	expect_datagram(route.peer, false, 1, GRH + 100);
	expect_filled(into.bytes, 100, 1);
	expect_delivery(s, route.to, route.peer);
}

PAIR(burst_fills_receives_posted_before_connecting)
{
	const size_t size = 64, room = GRH + size, depth = set_depth(use_datagrams(s), 32);
	struct buf buf = new_buf(s, depth * room);
	DAT_IB_ADDR_HANDLE to;

	for (size_t i = 0; !s->active && i < depth; i++)
		OK(post_recv(s->ep, local(buf, i * room, room), i));
	to = resolve_pair(s);
	for (size_t i = 0; s->active && i < depth; i++) {
		fill(buf.bytes + i * room + GRH, size, i);
		OK(post_datagram(s, local(buf, i * room + GRH, size), to, i));
	}
	for (size_t i = 0; i < depth; i++) {
		expect_datagram(s, s->active, i, s->active ? size : room);
		expect_filled(buf.bytes + i * room + GRH, size, i);
	}
}

static void *accept_at_low_priority(void *argument)
{
	const struct side *s = argument;
	DAT_CR_HANDLE cr = expect_datagram_request(s);

	/* On Linux this is of the calling thread alone. */
	EQ(setpriority(PRIO_PROCESS, 0, 19), 0);
	OK(dat_cr_accept(cr, s->ep, 0, NULL));
	return NULL;
}

/* On one processor, the answer's arrival preempts the thread that is still in dat_cr_accept(). */
CASE(first_datagram_overtakes_the_accept)
{
	struct side *active, *passive;
	struct buf from, into;

	use_one_processor();
	active = use_datagrams(open_side());
	passive = use_datagrams(open_side());
	from = filled_buf(active, 8, 1);
	into = new_buf(passive, GRH + 8);
	for (uint64_t id = 0; id < 4; id++) {
		DAT_IB_ADDR_HANDLE to;
		pthread_t thread;

		OK(post_recv(passive->ep, whole(into), id));
		OK(start_connect(active->ep, passive, listen_on(passive)));
		thread = start_thread(accept_at_low_priority, passive);
		to = extension_data(expect_resolved(active, DAT_IB_UD_REMOTE_AH)).remote_ah;
		OK(post_datagram(active, whole(from), to, id));
		expect_done(passive->recv_evd, id, into.size);
		EQ(pthread_join(thread, NULL), 0);
		expect_resolved(passive, DAT_IB_UD_PASSIVE_REMOTE_AH);
	}
}

CASE(one_endpoint_talks_to_many)
{
	struct side *peer[3];
	struct resolution got[COUNT(peer)];

	use_datagrams(s);
	for (size_t i = 0; i < COUNT(peer); i++) {
		peer[i] = use_datagrams(open_side());
		got[i] = resolve_sides(s, peer[i]);
	}
	for (size_t i = 0; i < COUNT(peer); i++) {
		expect_delivery(s, got[i].active.remote_ah, peer[i]);
		expect_delivery(peer[i], got[i].passive.remote_ah, s);
	}
}

CASE(wakes_a_sleeping_receiver)
{
	struct route route = new_route(s);
	struct waiter *waiter;

	OK(post_recv(route.peer->ep, whole(new_buf(route.peer, GRH + 8)), 1));
	waiter = wait_on_evd(route.peer->recv_evd, 1);
	OK(post_datagram(s, whole(new_buf(s, 8)), route.to, 1));
	OK(wait_result(waiter));
	EQ(DTO(waiter->event).transfered_length, GRH + 8);
}

/* Nothing reports a dropped datagram, so each round waits longer for it to arrive. */
CASE(is_dropped_if_no_receive_is_posted)
{
	struct route route = new_route(s);
	struct buf from = new_buf(s, 16), into = new_buf(route.peer, GRH + 16);

	for (DAT_TIMEOUT pause = MOMENT;; pause *= 2) {
		CHECK(pause < max_wait / 2);
		OK(post_datagram(s, local(from, 0, 8), route.to, 1));
		expect_datagram(s, true, 1, 8);
		usleep(pause);
		OK(post_recv(route.peer->ep, whole(into), 1));
		OK(post_recv(route.peer->ep, whole(into), 2));
		OK(post_datagram(s, whole(from), route.to, 2));
		expect_datagram(s, true, 2, 16);
		if (DTO(expect_completion(route.peer->recv_evd, 1)).transfered_length == into.size)
			break;
		expect_datagram(route.peer, false, 2, into.size);
	}
}

CASE(sender_never_learns_that_the_peer_has_gone)
{
	struct route gone = new_route(s);
	struct side *peer = use_datagrams(open_side());
	struct buf from = new_buf(s, 8);

	close_side(gone.peer);
	for (uint64_t i = 0; i < 3; i++) {
		OK(post_datagram(s, whole(from), gone.to, i));
		expect_datagram(s, true, i, 8);
	}
	expect_delivery(s, resolve_sides(s, peer).active.remote_ah, peer);
}

CASE(does_not_overrun_a_short_receive)
{
	struct route route = new_route(s);
	struct buf into = new_buf(route.peer, GRH + 100);

	OK(post_recv(route.peer->ep, local(into, 0, GRH + 99), 1));
	OK(post_datagram(s, whole(filled_buf(s, 100, 1)), route.to, 1));
	expect_datagram(s, true, 1, 100);
	expect_status(route.peer->recv_evd, 1, DAT_DTO_ERR_LOCAL_LENGTH);
	expect_blank(into.bytes + GRH + 99, 1);
}

CASE(refuses_bad_sends)
{
	struct route route = new_route(s);
	struct buf from = new_buf(s, datagram_limit(s) + 1);
	DAT_LMR_TRIPLET segment = local(from, 0, 8);

	FAILS(post_datagram(s, whole(from), route.to, 1), DAT_LENGTH_ERROR);
	FAILS(post_datagram(s, local(from, MIB, 8), route.to, 1), DAT_INVALID_PARAMETER);
	FAILS(post_datagram(s, segment, (DAT_IB_ADDR_HANDLE){ 0 }, 1), DAT_INVALID_PARAMETER);
	FAILS_WITH(dat_ib_post_send_ud(s->ep, 1, &segment, NULL, cookie(1),
				       DAT_COMPLETION_DEFAULT_FLAG),
		   DAT_INVALID_PARAMETER, DAT_INVALID_ARG4);
	expect_delivery(s, route.to, route.peer);
}

CASE(other_requests_are_refused)
{
	struct route route = new_route(s);
	struct buf mine = new_buf(s, 8), theirs = new_buf(route.peer, 8);

	for (enum kind kind = SEND; kind < NUM_KINDS; kind++) {
		trying("%s", kind_name(kind));
		CHECK(post_one(s->ep, kind, whole(mine), whole_remote(theirs), 1) != DAT_SUCCESS);
	}
	expect_delivery(s, route.to, route.peer);
}

CASE(reliable_endpoint_sends_none)
{
	struct side *reliable = open_side(), *peer = connected_peer(reliable);
	struct route route = new_route(s);

	CHECK(post_datagram(reliable, whole(new_buf(reliable, 8)), route.to, 1) != DAT_SUCCESS);
	expect_working(reliable, peer);
}

CASE(handle_may_be_freed_once_the_send_is_posted)
{
	struct route route = new_route(s);
	struct buf into = new_buf(route.peer, GRH + 8);

	OK(post_recv(route.peer->ep, whole(into), 1));
	OK(post_datagram(s, whole(filled_buf(s, 8, 1)), route.to, 1));
	OK(dat_ib_ud_ah_free(s->ep, &route.to));
	expect_datagram(s, true, 1, 8);
	expect_datagram(route.peer, false, 1, into.size);
	expect_filled(into.bytes + GRH, 8, 1);
}

/* Debian's dtestx ends like this. */
CASE(endpoint_may_be_freed_once_the_sends_are_posted)
{
	const size_t burst = 4, room = GRH + 8;
	struct side *peer = use_datagrams(open_side());
	struct buf from = filled_buf(s, 8, 1), into = new_buf(peer, burst * room);

	use_datagrams(s);
	for (int round = 0; round < 16; round++) {
		DAT_IB_ADDR_HANDLE to = resolve_sides(s, peer).active.remote_ah;

		memset(into.bytes, BLANK, into.size);
		for (size_t i = 0; i < burst; i++)
			OK(post_recv(peer->ep, local(into, i * room, room), i));
		for (size_t i = 0; i < burst; i++)
			OK(post_datagram(s, whole(from), to, i));
		OK(dat_ep_free(s->ep));
		s->ep = new_ep(s);
		for (size_t i = 0; i < burst; i++) {
			expect_datagram(peer, false, i, room);
			expect_filled(into.bytes + i * room + GRH, from.size, 1);
		}
	}
}

CASE(lands_in_a_shared_receive_queue)
{
	struct side *peer = use_datagrams(open_side());
	DAT_SRQ_HANDLE srq = new_srq(peer, 4);
	struct buf into = new_buf(peer, GRH + 8);
	DAT_IB_ADDR_HANDLE to;

	peer->ep = attach(peer, srq);
	OK(share(srq, whole(into), 1));
	to = resolve_sides(use_datagrams(s), peer).active.remote_ah;
	OK(post_datagram(s, whole(filled_buf(s, 8, 1)), to, 1));
	EQ(DTO(expect_done(peer->recv_evd, 1, into.size)).ep_handle, peer->ep);
	expect_filled(into.bytes + GRH, 8, 1);
}
