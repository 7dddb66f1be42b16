/* SPDX-License-Identifier: BSD-2-Clause */
/* Programs written for hardware assume that a send waits for a late receive, holding up little
 * else. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "test/conformance/fixture.h"

struct held {
	struct buf message, other, their_other;
};

/*
 * Connects a new `s->ep`, and leaves a send of the active side (cookie 1) with no receive to go
 * to.
 */
static struct held hold_a_send(struct side *s, size_t size)
{
	struct held h = { new_buf(s, size_limit(s, size)), .other = new_buf(s, 100) };

	need(s, DAT_ATTR_SEND_WAITS);
	trying("%zu bytes", h.message.size);
	if (s->active) {
		fill(h.message.bytes, h.message.size, 1);
		fill(h.other.bytes, h.other.size, 2);
	}
	h.their_other = exchange_buf(s, h.other);
	s->ep = new_ep(s);
	join_both_ways(s);
	if (s->active)
		OK(post_send(s->ep, whole(h.message), 1));
	barrier(s);
	return h;
}

static void release(const struct side *s, const struct held *h)
{
	barrier(s);
	if (!s->active)
		OK(post_recv(s->ep, whole(h->message), 1));
	expect_done(s->active ? s->request_evd : s->recv_evd, 1, h->message.size);
	expect_filled(h->message.bytes, h->message.size, 1);
}

/* A small message may sit in a buffer on the way; a large one cannot. */
static const size_t sizes[] = { 16, 2 * MIB, 20 * MIB };

MEMORY_PAIR(later_requests_wait_behind_it)
{
	for (size_t i = 0; i < COUNT(sizes); i++) {
		struct held h = hold_a_send(s, sizes[i]);

		if (s->active)
			OK(post_write(s->ep, whole(h.other), whole_remote(h.their_other), 2));
		barrier(s);
		expect_stays_empty(s->conn_evd);
		if (!s->active) {
			expect_empty(s->recv_evd);
			expect_blank(h.other.bytes, h.other.size);
		}
		release(s, &h);
		if (s->active)
			expect_done(s->request_evd, 2, h.other.size);
		sync_by_send(s);
		expect_filled(h.other.bytes, h.other.size, 2);
	}
}

PAIR(read_responses_do_not_wait)
{
	need_kind(s, READ);
	for (size_t i = 0; i < COUNT(sizes); i++) {
		struct held h = hold_a_send(s, sizes[i]);

		if (!s->active) {
			OK(post_read(s->ep, whole(h.other), whole_remote(h.their_other), 2));
			expect_done(s->request_evd, 2, h.other.size);
			expect_filled(h.other.bytes, h.other.size, 2);
		}
		release(s, &h);
	}
}

PAIR(the_other_direction_does_not_wait)
{
	for (size_t i = 0; i < COUNT(sizes); i++) {
		struct held h = hold_a_send(s, sizes[i]);

		if (s->active)
			OK(post_recv(s->ep, whole(h.other), 2));
		else
			OK(post_send(s->ep, whole(h.other), 2));
		expect_done(s->active ? s->recv_evd : s->request_evd, 2, h.other.size);
		release(s, &h);
	}
}

PAIR(other_endpoints_do_not_wait)
{
	for (size_t i = 0; i < COUNT(sizes); i++) {
		struct held h = hold_a_send(s, sizes[i]);
		DAT_EVD_HANDLE evd = new_evd(s, 4, DAT_EVD_DTO_FLAG);
		DAT_EP_HANDLE ep;

		OK(dat_ep_create(s->ia, s->pz, evd, evd, s->conn_evd, &s->ep_attr, &ep));
		if (!s->active)
			OK(post_recv(ep, whole(h.other), 2));
		join_ep(s, ep);
		if (s->active)
			OK(post_send(ep, whole(h.other), 2));
		expect_done(evd, 2, h.other.size);
		expect_filled(h.other.bytes, h.other.size, 2);
		release(s, &h);
	}
}

PAIR(a_disconnect_does_not_wait)
{
	for (size_t i = 0; i < 2 * COUNT(sizes); i++) {
		hold_a_send(s, sizes[i / 2]);
		if (s->active == i % 2)
			OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
		expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED, s->ep);
		if (s->active)
			expect_status(s->request_evd, 1, DAT_DTO_ERR_FLUSHED);
		expect_empty(s->recv_evd);
	}
}

/* Only one receive is ever posted, and only after the one before it has completed. */
PAIR(sends_outrun_receives)
{
	const size_t room = 3000;
	size_t count = set_depth(s, 150);
	struct buf buf = new_buf(s, count * room);

	need(s, DAT_ATTR_SEND_WAITS);
	join(s);
	for (size_t i = 0; s->active && i < count; i++) {
		fill(buf.bytes + i * room, room, i);
		OK(post_send(s->ep, local(buf, i * room, i * 997 % room), i));
	}
	for (size_t i = 0; i < count; i++) {
		if (!s->active)
			OK(post_recv(s->ep, local(buf, i * room, room), i));
		expect_done(s->active ? s->request_evd : s->recv_evd, i, i * 997 % room);
		expect_filled(buf.bytes + i * room, i * 997 % room, i);
	}
}

static size_t resident_bytes(void)
{
	FILE *file = fopen("/proc/self/statm", "r");
	char line[128];

	if (!file)
		skip("there is no /proc");
	CHECK(fgets(line, sizeof(line), file));
	fclose(file);
	return strtoul(strchr(line, ' '), NULL, 10) * sysconf(_SC_PAGESIZE);
}

/* Each connection tries to send 4 MiB. */
PROCESS_PAIR(waiting_sends_cost_the_receiver_little)
{
	enum {
		CONNECTIONS = 8,
		SENDS = 16
	};
	struct buf buf = filled_buf(s, size_limit(s, 256 * KIB), s->active);
	DAT_EP_HANDLE eps[CONNECTIONS];
	size_t before;

	need(s, DAT_ATTR_SEND_WAITS);
	set_depth(s, CONNECTIONS * SENDS);
	for (int i = 0; i < CONNECTIONS; i++)
		join_ep(s, eps[i] = new_ep(s));
	before = resident_bytes();
	barrier(s);
	for (int i = 0; s->active && i < CONNECTIONS * SENDS; i++)
		OK(post_send(eps[i % CONNECTIONS], whole(buf), 0));
	barrier(s);
	usleep(5 * MOMENT);
	if (!s->active)
		BETWEEN(resident_bytes(), 0, before + CONNECTIONS * MIB);
	for (int i = 0; i < CONNECTIONS * SENDS; i++) {
		if (!s->active)
			OK(post_recv(eps[i % CONNECTIONS], whole(buf), 0));
		expect_done(s->active ? s->request_evd : s->recv_evd, 0, buf.size);
	}
	expect_filled(buf.bytes, buf.size, true);
}

PAIR(passive_side_sends_first)
{
	struct buf buf = s->active ? new_buf(s, 100) : filled_buf(s, 100, 1);
	struct contact peer = exchange_contact(s, listen_on(s));

	need(s, DAT_ATTR_PASSIVE_SENDS_FIRST);
	if (s->active) {
		OK(post_recv(s->ep, whole(buf), 1));
		OK(connect_to(s->ep, peer, 0, NULL));
	} else {
		OK(dat_cr_accept(expect_request(s->cr_evd), s->ep, 0, NULL));
		expect_event(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
		OK(post_send(s->ep, whole(buf), 1));
	}
	expect_done(s->active ? s->recv_evd : s->request_evd, 1, buf.size);
	expect_filled(buf.bytes, buf.size, 1);
}
