/* SPDX-License-Identifier: BSD-2-Clause */
/* Fixtures that make groups of endpoints on one adapter, and send traffic through them. */
#define FIXTURE_SOURCE
#include <unistd.h>

#include "test/conformance/group.h"

enum {
	EVD_LENGTH = 32,
	DEPTH = 8,
	SIZE = 200,
};

struct side *empty_group(struct side *s)
{
	struct side *group = new_memory(sizeof(*group));

	listen_on(s);
	memcpy(group, s, sizeof(*s));
	group->ep_attr.max_recv_dtos = MIN(DEPTH, s->attr.max_dto_per_ep);
	group->ep_attr.max_request_dtos = group->ep_attr.max_recv_dtos;
	group->recv_evd = new_evd(s, EVD_LENGTH, DAT_EVD_DTO_FLAG);
	group->request_evd = new_evd(s, EVD_LENGTH, DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG);
	group->ep = NULL;
	return group;
}

struct side *new_group(struct side *s)
{
	struct side *group = empty_group(s);

	group->ep = new_ep(group);
	return group;
}

struct flow *new_flow(struct side *own, struct side *peer)
{
	struct flow *flow = new_memory(sizeof(*flow));

	*flow = (struct flow){
		.own = own,
		.peer = new_group(peer),
		.inbox = new_buf(own, SIZE),
		.outbox = new_buf(peer, SIZE),
		.own_data = new_buf(own, 2 * (size_t)SIZE),
		.peer_data = new_buf(peer, 2 * (size_t)SIZE),
	};
	connect_sides(flow->peer, own);
	return flow;
}

void post_message(struct flow *flow)
{
	uint64_t id = ++flow->messages;

	fill(flow->outbox.bytes, SIZE, id);
	OK(post_recv(flow->own->ep, whole(flow->inbox), id));
	OK(post_send(flow->peer->ep, whole(flow->outbox), id));
}

void expect_message(struct flow *flow, DAT_EVENT received)
{
	EQ_NAMED(received.event_number, DAT_DTO_COMPLETION_EVENT, event_name);
	EQ_NAMED(DTO(received).status, DAT_DTO_SUCCESS, status_name);
	EQ(DTO(received).ep_handle, flow->own->ep);
	EQ(DTO(received).user_cookie.as_64, flow->messages);
	expect_filled(flow->inbox.bytes, SIZE, flow->messages);
	expect_done(flow->peer->request_evd, flow->messages, SIZE);
}

void expect_progress(struct flow *flow)
{
	post_message(flow);
	expect_message(flow, poll_event(flow->own->recv_evd));
	post_message(flow);
	expect_message(flow, next_event(flow->own->recv_evd));
	post_message(flow);
	await_same(flow->inbox.bytes, flow->outbox.bytes, SIZE);
	expect_message(flow, next_event(flow->own->recv_evd));
}

/* The first half of each buffer is the source, and the second the target. */
static void write_once(const struct side *from, struct buf source, struct buf target,
		       unsigned int round)
{
	DAT_EVENT event;

	OK(post_write(from->ep, local(source, 0, SIZE), remote(target, SIZE, SIZE), round));
	event = round % 4 ? next_event(from->request_evd) : poll_event(from->request_evd);
	EQ_NAMED(DTO(event).status, DAT_DTO_SUCCESS, status_name);
	EQ(DTO(event).ep_handle, from->ep);
	EQ(DTO(event).user_cookie.as_64, round);
}

static void *run_traffic(void *argument)
{
	struct flow *flow = argument;

	/* On iWARP the side that connected must send first. */
	for (; !flow->stop; flow->rounds++) {
		write_once(flow->peer, flow->peer_data, flow->own_data, flow->rounds);
		write_once(flow->own, flow->own_data, flow->peer_data, flow->rounds);
	}
	return NULL;
}

void start_traffic(struct flow *flow)
{
	flow->stop = false;
	flow->thread = start_thread(run_traffic, flow);
	await_traffic(flow);
}

void await_traffic(struct flow *flow)
{
	uint64_t deadline = now() + max_wait;

	for (unsigned int before = flow->rounds; flow->rounds - before < 2; usleep(100))
		if (now() > deadline)
			fail("the traffic of a group has stopped");
}

void stop_traffic(struct flow *flow)
{
	await_traffic(flow);
	flow->stop = true;
	EQ(pthread_join(flow->thread, NULL), 0);
}
