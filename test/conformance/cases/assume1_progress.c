/* SPDX-License-Identifier: BSD-2-Clause */
/* Programs written for hardware assume that data moves while neither side calls the library. */
#include <sched.h>

#include "test/conformance/fixture.h"

/* The sender's only call is the post; the target makes none until the bytes are there. */
static void lands_without_calls(struct side *s, enum kind kind, bool polled)
{
	static const size_t sizes[] = { 1, 64, 5000, 2 * MIB, 8 };
	struct buf buf = new_buf(s, size_limit(s, 2 * MIB)), theirs = exchange_buf(s, buf);
	uint8_t *expected = new_memory(buf.size);

	join(s);
	for (uint64_t i = 0; i < COUNT(sizes); i++) {
		size_t size = size_limit(s, sizes[i]);
		DAT_LMR_TRIPLET segment = local(buf, 0, size);

		trying("%zu bytes", size);
		memset(buf.bytes, BLANK, size);
		fill(s->active ? buf.bytes : expected, size, i);
		if (!s->active && kind == SEND)
			OK(post_recv(s->ep, segment, i));
		for (int poll = 0; polled && poll < 100; poll++)
			expect_empty(s->recv_evd);
		barrier(s);
		if (s->active)
			OK(post(s->ep, kind, 1, &segment, whole_remote(theirs), i,
				DAT_COMPLETION_SUPPRESS_FLAG));
		else
			await_same(buf.bytes, expected, size);
		barrier(s);
		if (!s->active && kind == SEND)
			expect_done(s->recv_evd, i, size);
	}
}

PAIR(write_lands)
{
	lands_without_calls(s, WRITE, false);
}

PAIR(send_lands)
{
	lands_without_calls(s, SEND, false);
}

PAIR(write_lands_just_after_polling)
{
	lands_without_calls(s, WRITE, true);
}

PAIR(send_lands_just_after_polling)
{
	lands_without_calls(s, SEND, true);
}

PAIR(read_lands)
{
	size_t size = size_limit(s, 2 * MIB);
	struct buf sink = new_buf(s, size), source = filled_buf(s, size, 1);
	struct buf theirs = exchange_buf(s, source);

	need_kind(s, READ);
	join(s);
	if (s->active) {
		OK(post_read(s->ep, whole(sink), whole_remote(theirs), 1));
		await_same(sink.bytes, source.bytes, size);
	}
}

PAIR(atomic_lands)
{
	struct buf buf = new_buf(s, 8), theirs = exchange_buf(s, buf);
	uint64_t old = 40, sum = 42;

	need_kind(s, FETCH_ADD);
	if (!s->active)
		memcpy(buf.bytes, &old, sizeof(old));
	join(s);
	if (s->active)
		OK(post_one(s->ep, FETCH_ADD, whole(buf), whole_remote(theirs), sum - old));
	await_same(buf.bytes, s->active ? &old : &sum, sizeof(old));
}

/* Far more than any buffer between the two, so the posts cannot finish the job themselves. */
PAIR(backlog_drains)
{
	size_t size = 8 * KIB, count = set_depth(s, 500);
	struct buf source = filled_buf(s, count * size, 1), target = new_buf(s, count * size);
	struct buf theirs = exchange_buf(s, target);

	for (size_t i = 0; !s->active && i < count; i += 2)
		OK(post_recv(s->ep, local(target, i * size, size), i));
	join(s);
	for (size_t i = 0; s->active && i < count; i++) {
		DAT_LMR_TRIPLET segment = local(source, i * size, size);

		OK(post(s->ep, i % 2 ? WRITE : SEND, 1, &segment, remote(theirs, i * size, size), i,
			DAT_COMPLETION_SUPPRESS_FLAG));
	}
	if (!s->active)
		await_same(target.bytes, source.bytes, target.size);
}

/* Each side reaps a completion of its own now and then, and otherwise only watches memory. */
PAIR(ping_pong_on_memory)
{
	enum {
		MARKS = 100
	};
	struct buf in = new_buf(s, 1), out = new_buf(s, MARKS), theirs = exchange_buf(s, in);
	int interval = set_depth(s, 16);

	for (size_t i = 0; i < MARKS; i++)
		out.bytes[i] = 0x80 + i;
	join(s);
	for (int round = 0; round < 300; round++) {
		bool reap = round % interval == interval - 1;
		size_t i = round % MARKS;

		if (!s->active)
			await_byte(in.bytes, out.bytes[i]);
		OK(write_flagged(s->ep, local(out, i, 1), whole_remote(theirs), round,
				 reap ? DAT_COMPLETION_DEFAULT_FLAG :
					DAT_COMPLETION_SUPPRESS_FLAG));
		if (reap)
			expect_done(s->request_evd, round, 1);
		if (s->active)
			await_byte(in.bytes, out.bytes[i]);
	}
}

/*
 * Sets a real-time priority and pins to one CPU, as `chrt -f` and `taskset` do. Skips if not
 * permitted.
 */
static void take_a_processor(int priority)
{
	use_one_processor();
	if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ priority }))
		skip("this user may not have real-time priority %d", priority);
}

/* Unlike await_byte(), it never yields. */
SPINS_ON_MEMORY static void spin_on_byte(const volatile uint8_t *byte, uint8_t value)
{
	for (uint64_t deadline = now() + max_wait; *byte != value;)
		CHECK(now() < deadline);
}

static void lands_in_a_real_time_target(struct side *s, int priority)
{
	struct side *own = s;
	struct buf buf, theirs;

	if (!s->active) {
		take_a_processor(priority);
		own = open_side();
		own->link = s->link;
	}
	buf = new_buf(own, 8);
	theirs = exchange_buf(own, buf);
	join(own);
	for (enum kind kind = SEND; kind <= WRITE; kind++) {
		uint8_t mark = 0x80 + kind;

		trying("a %s", kind_name(kind));
		if (s->active)
			memset(buf.bytes, mark, buf.size);
		else if (kind == SEND)
			OK(post_recv(own->ep, whole(buf), 0));
		for (int poll = 0; poll < 1000; poll++)
			expect_empty(own->request_evd);
		barrier(own);
		if (s->active) {
			OK(post_one(own->ep, kind, whole(buf), whole_remote(theirs), 1));
			expect_done(own->request_evd, 1, buf.size);
		} else {
			spin_on_byte(buf.bytes + buf.size - 1, mark);
		}
		barrier(own);
	}
}

PROCESS_PAIR(lands_in_a_pinned_real_time_target)
{
	lands_in_a_real_time_target(s, sched_get_priority_min(SCHED_FIFO));
}

/* No thread can have a higher priority than this target. */
PROCESS_PAIR(lands_in_a_pinned_target_of_top_priority)
{
	cpu_set_t allowed;

	EQ(sched_getaffinity(0, sizeof(allowed), &allowed), 0);
	if (CPU_COUNT(&allowed) < 2)
		skip("there is only one processor");
	lands_in_a_real_time_target(s, sched_get_priority_max(SCHED_FIFO));
}
