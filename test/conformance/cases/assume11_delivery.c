/* SPDX-License-Identifier: BSD-2-Clause */
/* Programs written for InfiniBand assume that a request that has succeeded has been delivered. */
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "test/conformance/fixture.h"

/* What the target is doing when a request arrives. */
enum activity {
	POLLS,
	SLEEPS,
	WAITS,
	HAS_JUST_POLLED,
	NUM_ACTIVITIES
};

static const char *const activity_names[NUM_ACTIVITIES] = { "polls", "sleeps", "waits",
							    "has just polled" };

/* Sizes on both sides of each threshold at which a provider changes its transfer method. */
static const size_t sizes[] = {
	1,     8,	 9,	 16,	17,	     48,	  49,	 2047,
	2048,  8192,	 8193,	 16391, 16392,	     32767,	  32768, 64 * KIB,
	98303, 96 * KIB, 600000, MIB,	2 * MIB + 9, 4 * MIB + 9,
};

static bool is_at_barrier(const struct side *s)
{
	return poll(&(struct pollfd){ .fd = s->link, .events = POLLIN }, 1, 0) == 1;
}

/* What the target does between two barriers. `idle` is a DTO EVD that gets no completion. */
static void be_target(const struct side *s, enum activity activity, DAT_EVD_HANDLE idle)
{
	uint64_t deadline = now() + max_wait;
	DAT_EVENT event;

	for (int i = 0; i < 200 && (activity == POLLS || activity == HAS_JUST_POLLED); i++)
		expect_empty(idle);
	barrier(s);
	while ((activity == POLLS || activity == WAITS) && !is_at_barrier(s)) {
		CHECK(now() < deadline);
		if (activity == POLLS)
			expect_empty(idle);
		else
			FAILS(dat_evd_wait(idle, 1000, 1, &event, NULL), DAT_TIMEOUT_EXPIRED);
	}
	barrier(s);
}

/* Whether the other end is a thread, whose memory can be checked at once. */
static bool shares_memory(const struct side *s)
{
	static atomic_int ends;

	ends++;
	barrier(s);
	return ends == 2;
}

/* Most of the bytes go in a suppressed write, and the request that completes is an empty `last`. */
static void post_in_two(const struct side *s, struct buf mine, struct buf theirs, size_t size,
			enum kind last)
{
	OK(write_flagged(s->ep, local(mine, 0, size), whole_remote(theirs), 0,
			 DAT_COMPLETION_SUPPRESS_FLAG));
	OK(post(s->ep, last, 0, NULL, whole_remote(theirs), 1, DAT_COMPLETION_DEFAULT_FLAG));
}

static void is_in_place(struct side *s, enum kind kind, bool in_two)
{
	struct buf buf = new_buf(s, size_limit(s, sizes[COUNT(sizes) - 1]));
	struct buf theirs = exchange_buf(s, buf);
	DAT_EVD_HANDLE idle = new_evd(s, 1, DAT_EVD_DTO_FLAG);
	bool near = shares_memory(s), receives = !s->active && kind != WRITE;
	struct buf inbox = new_buf(s, 8);
	DAT_EP_HANDLE their_ep;

	need(s, DAT_ATTR_DELIVERY_COMPLETE);
	need_kind(s, kind);
	join(s);
	exchange(s, &s->ep, &their_ep, sizeof(their_ep));
	for (size_t i = 0; i < NUM_ACTIVITIES * COUNT(sizes); i++) {
		size_t size = size_limit(s, sizes[i / NUM_ACTIVITIES]);

		trying("%zu bytes to a target that %s", size, activity_names[i % NUM_ACTIVITIES]);
		if (receives)
			OK(post_recv(s->ep, whole(inbox), i));
		if (!s->active) {
			be_target(s, i % NUM_ACTIVITIES, idle);
			/* Check the tail first, since it is placed last. */
			EQ(buf.bytes[size - 1], i % 64 + 0x80);
			expect_filled(buf.bytes, size - 1, i);
			if (receives)
				expect_completion(s->recv_evd, i);
			continue;
		}
		fill(buf.bytes, size - 1, i);
		buf.bytes[size - 1] = i % 64 + 0x80;
		barrier(s);
		if (in_two)
			post_in_two(s, buf, theirs, size, kind);
		else
			OK(post_one(s->ep, kind, local(buf, 0, size), whole_remote(theirs), 1));
		expect_status(s->request_evd, 1, DAT_DTO_SUCCESS);
		if (near) {
			tsan_synchronize(their_ep);
			EQ(theirs.bytes[size - 1], buf.bytes[size - 1]);
		}
		barrier(s);
	}
}

MEMORY_PAIR(write_is_in_place)
{
	is_in_place(s, WRITE, false);
}

MEMORY_PAIR(immed_write_is_in_place)
{
	is_in_place(s, WRITE_IMMED, false);
}

PAIR(write_covers_earlier_writes)
{
	is_in_place(s, WRITE, true);
}

PAIR(send_covers_earlier_writes)
{
	is_in_place(s, SEND, true);
}

PAIR(write_covers_earlier_sends)
{
	struct buf buf = new_buf(s, size_limit(s, 64 * KIB)), flag = new_buf(s, 8);
	struct buf their_flag = exchange_buf(s, flag);
	DAT_EVD_HANDLE idle = new_evd(s, 1, DAT_EVD_DTO_FLAG);

	need(s, DAT_ATTR_DELIVERY_COMPLETE);
	join(s);
	for (size_t i = 0; i < (size_t)2 * NUM_ACTIVITIES; i++) {
		size_t size = i < NUM_ACTIVITIES ? 8 : buf.size;

		trying("%zu bytes to a target that %s", size, activity_names[i % NUM_ACTIVITIES]);
		if (!s->active) {
			OK(post_recv(s->ep, whole(buf), i));
			be_target(s, i % NUM_ACTIVITIES, idle);
			expect_filled(buf.bytes, size, i);
			expect_done(s->recv_evd, i, size);
			continue;
		}
		fill(buf.bytes, size, i);
		barrier(s);
		OK(send_flagged(s->ep, local(buf, 0, size), 0, DAT_COMPLETION_SUPPRESS_FLAG));
		OK(post_write(s->ep, whole(flag), whole_remote(their_flag), 1));
		expect_done(s->request_evd, 1, flag.size);
		barrier(s);
	}
}

/* MPI libraries write on one endpoint and report it on another, and the target frees the LMR. */
PAIR(target_may_free_the_region_when_told)
{
	DAT_EP_HANDLE data = s->ep, control = new_ep(s);

	need(s, DAT_ATTR_DELIVERY_COMPLETE);
	join(s);
	join_ep(s, control);
	for (size_t i = 0; i < COUNT(sizes); i++) {
		size_t size = size_limit(s, sizes[i]);
		struct buf buf = s->active ? filled_buf(s, size, i) : new_buf(s, size), theirs;

		trying("%zu bytes", size);
		if (!s->active)
			OK(dat_ep_post_recv(control, 0, NULL, cookie(i), 0));
		theirs = exchange_buf(s, buf);
		if (s->active) {
			OK(post_write(data, whole(buf), whole_remote(theirs), i));
			expect_done(s->request_evd, i, size);
			OK(dat_ep_post_send(control, 0, NULL, cookie(i), 0));
		}
		EQ_NAMED(DTO(poll_event(s->active ? s->request_evd : s->recv_evd)).status,
			 DAT_DTO_SUCCESS, status_name);
		OK(dat_lmr_free(buf.lmr));
		expect_filled(buf.bytes, size, i);
	}
	sync_by_send(s);
}

PAIR(send_without_a_receive_is_flushed)
{
	static const size_t lengths[] = { 0, 48, 49, 16392, 96 * KIB, MIB };
	struct buf buf = new_buf(s, size_limit(s, MIB));

	need(s, DAT_ATTR_DELIVERY_COMPLETE);
	need(s, DAT_ATTR_SEND_WAITS);
	for (size_t i = 0; i < 2 * COUNT(lengths); i++) {
		DAT_LMR_TRIPLET message = local(buf, 0, size_limit(s, lengths[i / 2]));
		bool disconnects = s->active == i % 2;

		trying("%zu bytes", lengths[i / 2]);
		s->ep = new_ep(s);
		if (!s->active)
			OK(post_recv(s->ep, whole(buf), 0));
		join(s);
		for (uint64_t id = 0; s->active && id < 2; id++)
			OK(post_send(s->ep, message, id));
		expect_done(s->active ? s->request_evd : s->recv_evd, 0, message.segment_length);
		expect_stays_empty(s->request_evd);
		barrier(s);
		if (disconnects)
			OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
		expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED, s->ep);
		if (s->active)
			expect_status(s->request_evd, 1, DAT_DTO_ERR_FLUSHED);
	}
}

/* A suppressed request that was delivered gives no event, whichever end disconnects. */
PAIR(answered_requests_are_not_flushed)
{
	struct buf buf = new_buf(s, 8);

	need(s, DAT_ATTR_DELIVERY_COMPLETE);
	for (int ender = 0; ender < 2; ender++) {
		s->ep = new_ep(s);
		for (uint64_t i = 0; i < 3; i++)
			OK(post_recv(s->ep, whole(buf), i));
		join(s);
		for (uint64_t i = 0; i < 3; i++) {
			if (!s->active)
				expect_done(s->recv_evd, i, buf.size);
			OK(send_flagged(s->ep, whole(buf), i, DAT_COMPLETION_SUPPRESS_FLAG));
			if (s->active)
				expect_done(s->recv_evd, i, buf.size);
		}
		barrier(s);
		if (s->active == ender)
			OK(dat_ep_disconnect(s->ep, DAT_CLOSE_GRACEFUL_FLAG));
		expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED, s->ep);
		expect_empty(s->request_evd);
	}
}

/* The receiver has replied to every message but the last, whose acknowledgement may be delayed. */
PROCESS_PAIR(receiver_may_close_at_once)
{
	const uint64_t rounds = 20;
	struct buf buf = new_buf(s, 8);

	need(s, DAT_ATTR_DELIVERY_COMPLETE);
	for (uint64_t i = 0; i < rounds; i++)
		OK(post_recv(s->ep, whole(buf), i));
	join(s);
	for (uint64_t i = 0; i < rounds; i++) {
		if (!s->active)
			EQ_NAMED(DTO(poll_event(s->recv_evd)).status, DAT_DTO_SUCCESS, status_name);
		if (!s->active && i == rounds - 1)
			break;
		OK(post_send(s->ep, whole(buf), i));
		if (s->active && i < rounds - 1)
			EQ_NAMED(DTO(poll_event(s->recv_evd)).status, DAT_DTO_SUCCESS, status_name);
	}
	if (!s->active) {
		close_side(s);
		return;
	}
	for (uint64_t i = 0; i < rounds; i++)
		expect_done(s->request_evd, i, buf.size);
}

/* What the sender does once its sends have succeeded. */
enum close_mode {
	DISCONNECTS,
	CLOSES,
	EXITS,
	IS_KILLED
};

static void close_by(struct side *s, enum close_mode close_mode)
{
	if (close_mode == EXITS)
		_exit(0);
	if (close_mode == IS_KILLED)
		die();
	if (close_mode == DISCONNECTS)
		OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
	close_side(s);
}

/* Stops this process briefly, as a busy host may. */
static void be_stopped(void)
{
	pid_t self = getpid(), child = fork_child();

	if (!child) {
		kill(self, SIGSTOP);
		usleep(5 * MOMENT);
		kill(self, SIGCONT);
		_exit(0);
	}
	expect_child_success(child);
}

/*
 * The receiver replies to each message, though the sender has gone. It is slow either to post its
 * receives or to run at all.
 */
static void outlive_the_sender(struct side *s, enum close_mode close_mode, bool late)
{
	const size_t size = KIB, count = set_depth(s, 400), ahead = late ? 16 : count;
	struct buf buf = new_buf(s, count * size);

	need(s, DAT_ATTR_DELIVERY_COMPLETE);
	if (late)
		need(s, DAT_ATTR_SEND_WAITS);
	for (size_t i = 0; i < (s->active ? count : ahead); i++)
		OK(post_recv(s->ep, local(buf, i * size, s->active ? 0 : size), i));
	join(s);
	if (s->active) {
		usleep(MOMENT / 2);
		for (size_t i = 0; i < count; i++) {
			fill(buf.bytes + i * size, size, i);
			OK(post_send(s->ep, local(buf, i * size, size), i));
		}
		for (size_t i = 0; i < count; i++)
			expect_done(s->request_evd, i, size);
		close_by(s, close_mode);
		return;
	}
	if (!late)
		be_stopped();
	for (size_t i = 0; i < count; i++) {
		trying("message %zu", i);
		expect_done(s->recv_evd, i, size);
		expect_filled(buf.bytes + i * size, size, i);
		OK(send_flagged(s->ep, local(buf, 0, 0), i, DAT_COMPLETION_SUPPRESS_FLAG));
		if (i + ahead < count) {
			usleep(50);
			OK(post_recv(s->ep, local(buf, (i + ahead) * size, size), i + ahead));
		}
	}
}

#define CLOSE_CASE(name, close_mode)                      \
	PROCESS_PAIR(late_receives_outlive_##name)        \
	{                                                 \
		outlive_the_sender(s, close_mode, true);  \
	}                                                 \
	PROCESS_PAIR(stopped_receiver_outlives_##name)    \
	{                                                 \
		outlive_the_sender(s, close_mode, false); \
	}

CLOSE_CASE(a_disconnect, DISCONNECTS)
CLOSE_CASE(a_close, CLOSES)
CLOSE_CASE(an_exit, EXITS)
CLOSE_CASE(a_kill, IS_KILLED)
