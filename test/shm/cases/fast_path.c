/* SPDX-License-Identifier: BSD-2-Clause */
/* What must need no system call, and what cost.test counts the instructions of. */
#include <sys/syscall.h>

#include "providers/shm/guard.h"
#include "test/shm/support.h"

enum {
	STEADY_ROUNDS = 2000,
	/* Three times as many as are polled directly. */
	CONNECTIONS = 24,
};

static atomic_uint calls, eventfd_writes;
static atomic_int last_call;
static struct side *peer;
static struct buf mine, theirs;

static void count_call(const struct seccomp_data *call)
{
	last_call = call->nr;
	calls++;
	eventfd_writes += call->nr == SYS_write;
}

/* Reaching the steady state takes system calls, and does again after each preemption. */
static void expect_steady(void (*round)(struct side *s, uint64_t number), struct side *s)
{
	uint64_t deadline = now() + max_wait, number = 0;
	unsigned int before;

	do {
		if (now() > deadline)
			FAIL("%u system calls in %llu rounds, most recently number %d", calls,
			     (unsigned long long)number, last_call);
		before = calls;
		for (int i = 0; i < STEADY_ROUNDS; i++)
			round(s, number++);
	} while (calls != before);
	/* Check that the watcher sees this thread's calls. */
	pause_a_moment();
	CHECK(calls != before);
}

static void poll_done(DAT_EVD_HANDLE evd, uint64_t id)
{
	DAT_EVENT event = poll_event(evd);

	EQ_NAMED(DTO(event).status, DAT_DTO_SUCCESS, status_name);
	EQ(DTO(event).user_cookie.as_64, id);
}

static void pass(struct side *from, struct buf source, struct side *to, struct buf sink,
		 uint64_t number, size_t size)
{
	memcpy(source.bytes, &number, sizeof(number));
	OK(post_recv(to->ep, whole(sink), number));
	OK(post_send(from->ep, local(source, 0, size), number));
	poll_done(to->recv_evd, number);
	poll_done(from->request_evd, number);
	expect_same(sink.bytes, source.bytes, size);
}

static void ping_pong(struct side *s, uint64_t number)
{
	size_t size = number % 2 ? 8 : KIB;

	pass(s, mine, peer, theirs, number, size);
	pass(peer, theirs, s, mine, number, size);
}

static void keep_ping_pong(struct side *s)
{
	expect_steady(ping_pong, s);
}

/* One thread runs both ends, so that it needs only one processor. */
CASE(polled_ping_pong)
{
	peer = connected_peer(s);
	mine = filled_buf(s, KIB, 1);
	theirs = new_buf(peer, KIB);
	watch_calls(keep_ping_pong, s, count_call);
}

static void pass_unpolled(struct side *from, struct buf source, struct side *to, struct buf sink,
			  uint8_t number)
{
	source.bytes[0] = number;
	OK(post_recv(to->ep, whole(sink), number));
	OK(post_send(from->ep, local(source, 0, 1), number));
	await_byte(sink.bytes, number);
	poll_done(to->recv_evd, number);
	poll_done(from->request_evd, number);
}

/* Senders place their own messages for as long as the target spins, and no longer. */
CASE(polled_ping_pong_after_spinning)
{
	peer = connected_peer(s);
	mine = filled_buf(s, KIB, 1);
	theirs = new_buf(peer, KIB);
	for (uint8_t number = 0; number < 20; number += 2) {
		pass_unpolled(s, mine, peer, theirs, number);
		pass_unpolled(peer, theirs, s, mine, number + 1);
	}
	watch_calls(keep_ping_pong, s, count_call);
}

static void polled_write(struct side *s, uint64_t number)
{
	for (int i = 0; i < 16; i++)
		expect_empty(peer->recv_evd);
	OK(post_write(s->ep, whole(mine), whole_remote(theirs), number));
	expect_empty(peer->recv_evd);
	poll_done(s->request_evd, number);
}

static void write_around_timeout(struct side *s)
{
	uint64_t deadline = now() + max_wait;

	/* A long preemption ends polling mode too. */
	do {
		CHECK(now() < deadline);
		for (int i = 0; i < STEADY_ROUNDS; i++)
			polled_write(s, i);
		attach_calls = 0;
		eventfd_writes = 0;
		OK(post_write(s->ep, whole(mine), whole_remote(theirs), 0));
		poll_done(s->request_evd, 0);
		for (int i = 0; i < 10; i++)
			polled_write(s, i);
	} while (attach_calls || eventfd_writes);
}

/* Polling mode resumes with no back-off, and without waking the worker's thread again. */
CASE(one_timeout_slows_no_later_write)
{
	peer = connected_peer(s);
	mine = filled_buf(s, 8, 1);
	theirs = new_buf(peer, 8);
	watch_calls(write_around_timeout, s, count_call);
}

static void write_after_polling_target(struct side *s)
{
	uint64_t deadline = now() + max_wait;

	/* A long preemption ends the target's polling mode, and so the series. */
	for (int series = 0; series < 4;) {
		CHECK(now() < deadline);
		/* This ends the initiator's. */
		pause_a_moment();
		for (int i = 0; i < STEADY_ROUNDS; i++)
			expect_empty(peer->recv_evd);
		calls = 0;
		OK(post_write(s->ep, whole(mine), whole_remote(theirs), 0));
		series = calls ? 0 : series + 1;
		expect_empty(peer->recv_evd);
		poll_done(s->request_evd, 0);
	}
	expect_same(theirs.bytes, mine.bytes, mine.size);
}

/* A time-out here would send every later write through the kernel. */
CASE(post_does_not_time_out_a_target_that_its_thread_polls)
{
	peer = connected_peer(s);
	mine = filled_buf(s, 8, 1);
	theirs = new_buf(peer, 8);
	watch_calls(write_after_polling_target, s, count_call);
}

static DAT_EP_HANDLE my_eps[CONNECTIONS], their_eps[CONNECTIONS];

static void next_ping_pong(struct side *s, uint64_t number)
{
	s->ep = my_eps[number % CONNECTIONS];
	peer->ep = their_eps[number % CONNECTIONS];
	ping_pong(s, number);
}

static void keep_exchanging(struct side *s)
{
	expect_steady(next_ping_pong, s);
}

/* A change of the connections that are polled directly would cost a membarrier(). */
CASE(exchange_on_many_connections)
{
	peer = connected_peer(s);
	mine = filled_buf(s, KIB, 1);
	theirs = new_buf(peer, KIB);
	for (int i = 0; i < CONNECTIONS; i++) {
		my_eps[i] = new_ep(s);
		their_eps[i] = new_ep(peer);
		connect_eps(s, my_eps[i], peer, their_eps[i]);
	}
	watch_calls(keep_exchanging, s, count_call);
}

static void hundred_messages(struct side *s)
{
	for (uint64_t number = 0; number < 50; number++) {
		pass(s, mine, peer, theirs, number, 8);
		pass(peer, theirs, s, mine, number, 8);
	}
}

CASE(counted_ping_pong)
{
	/* Callgrind finds it by name, so it must be neither inlined nor cloned. */
	void (*volatile sample)(struct side *) = hundred_messages;

	peer = connected_peer(s);
	mine = filled_buf(s, 8, 1);
	theirs = new_buf(peer, 8);
	for (int i = 0; i < 100; i++)
		sample(s);
}

static uint64_t apply(struct side *s, enum kind kind, uint64_t operand)
{
	uint64_t *word = (uint64_t *)mine.bytes;

	*word = operand;
	OK(post_one(s->ep, kind, whole(mine), whole_remote(theirs), operand));
	poll_done(s->request_evd, operand);
	return *word;
}

static void every_rdma(struct side *s, uint64_t number)
{
	apply(s, WRITE, 0);
	EQ(apply(s, CMP_SWAP, number), 0);
	EQ(apply(s, FETCH_ADD, 5), number);
	EQ(apply(s, READ, 0), number + 5);
}

static void keep_rdma(struct side *s)
{
	expect_steady(every_rdma, s);
}

/* The target sleeps, so anything that involved it would have to wake it. */
PROCESS_PAIR(rdma_to_shareable_memory)
{
	if (!shm_can_guard())
		skip("no plain stores are made here");
	join(s);
	mine = s->active ? new_buf(s, 8) : shareable_buf(s, 8);
	theirs = exchange_buf(s, mine);
	if (s->active)
		watch_calls(keep_rdma, s, count_call);
	barrier(s);
	EQ(attach_calls, 0);
}
