/* SPDX-License-Identifier: BSD-2-Clause */
/* The active end is stopped, as by a debugger or a batch system, and the passive one goes on. */
#include <signal.h>
#include <unistd.h>

#include "test/conformance/window.h"
#include "test/shm/support.h"

enum {
	PROMPTLY = 5000000
};

static uint64_t hash64(uint64_t number)
{
	return (number + 1) * 0x9e3779b97f4a7c15 >> 33;
}

/* The writer is stopped throughout, so a call that waits for it takes too long. */
static void revoke_access(struct side *s, struct buf target, bool disconnect, pid_t writer)
{
	uint64_t start = now();

	if (disconnect)
		OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
	else
		OK(dat_lmr_free(target.lmr));
	BETWEEN(now() - start, 0, PROMPTLY);
	memset(target.bytes, BLANK, target.size);
	EQ(kill(writer, SIGCONT), 0);
}

static void expect_untouched(struct side *s, struct buf target)
{
	expect_ending(s->conn_evd, s->ep);
	barrier(s);
	if (!s->active)
		expect_blank(target.bytes, target.size);
}

static void stop_after_the_check(struct side *s, bool disconnect)
{
	struct buf mine = s->active ? filled_buf(s, MIB, 1) : new_buf(s, MIB), theirs;
	pid_t other = exchange_pid(s);

	need_attach(s);
	join(s);
	theirs = exchange_buf(s, mine);
	if (s->active) {
		before_push = stop_self;
		OK(post_write(s->ep, whole(mine), whole_remote(theirs), 1));
		expect_status(s->request_evd, 1,
			      disconnect ? DAT_DTO_ERR_FLUSHED : DAT_DTO_ERR_REMOTE_ACCESS);
		EQ(attach_calls, 1);
	} else {
		await_stop(other);
		revoke_access(s, mine, disconnect, other);
	}
	expect_untouched(s, mine);
}

PROCESS_PAIR(checked_write_misses_a_freed_region)
{
	stop_after_the_check(s, false);
}

PROCESS_PAIR(checked_write_misses_a_closed_connection)
{
	stop_after_the_check(s, true);
}

/* Polling makes the writer use the ring, and share its large copies. */
static void pass_time(struct side *s, uint64_t time, bool polls)
{
	uint64_t until = now() + time;

	if (!polls)
		usleep(time);
	while (now() < until)
		expect_empty(s->recv_evd);
}

static void stop_anywhere(struct side *s, uint8_t *memory)
{
	static const size_t sizes[] = { 8, 3, 200, 20 * KIB, 100 * KIB, MIB, MIB - 1 };
	struct buf from = filled_buf(s, MIB, 1);
	pid_t other = exchange_pid(s);

	for (unsigned int round = 0; round < 120; round++) {
		struct buf target =
			register_memory(s, memory, sizes[round % COUNT(sizes)], all_rights(s));
		struct buf theirs = exchange_buf(s, target);

		trying("round %u", round);
		renew_ep(s);
		join(s);
		if (s->active) {
			keep_writing(s, from, theirs);
		} else {
			await_byte(memory, *from.bytes);
			pass_time(s, hash64(round) % 1000, round % 2);
			stop_process(other);
			revoke_access(s, target, round % 3 == 0, other);
		}
		expect_untouched(s, target);
	}
}

PROCESS_PAIR(no_byte_lands_wherever_the_writer_stops)
{
	stop_anywhere(s, new_memory(MIB));
}

PROCESS_PAIR(no_plain_store_lands_wherever_the_writer_stops)
{
	stop_anywhere(s, shareable_buf(s, MIB).bytes);
}

/* The window's key is reused while the writer is stopped, now for another range. */
PROCESS_PAIR(no_plain_store_lands_under_a_reused_key)
{
	const unsigned int tags = 1U << (32 - SOFT_INDEX_BITS);
	struct buf memory = shareable_buf(s, 2 * MIB), from = filled_buf(s, MIB, 1);
	DAT_RMR_HANDLE rmr = new_rmr(s, DAT_RMR_SCOPE_ANY);
	pid_t other = exchange_pid(s);

	for (unsigned int round = 0; round < 5; round++) {
		struct buf target, theirs;

		trying("round %u", round);
		renew_ep(s);
		join(s);
		target = bind_window(s, rmr, part_of(memory, 0, MIB), REMOTE_RIGHTS);
		theirs = exchange_buf(s, target);
		if (s->active) {
			keep_writing(s, from, theirs);
		} else {
			await_byte(target.bytes, *from.bytes);
			stop_process(other);
			for (unsigned int i = 0; i < tags; i++)
				bind_window(s, rmr, part_of(memory, MIB, MIB), REMOTE_RIGHTS);
			memset(target.bytes, BLANK, target.size);
			EQ(kill(other, SIGCONT), 0);
		}
		expect_untouched(s, target);
	}
}

/* Enough to fill the ring and the bulk space, and to leave transfers by reference hanging. */
static size_t backlog_size(uint64_t id)
{
	return id % 8 == 7 ? MIB : 20 * KIB;
}

static void work_elsewhere(const struct side *s)
{
	struct side *peer = open_side(), own = *s;
	struct buf from = filled_buf(s, MIB, 2), into = new_buf(peer, MIB);

	own.recv_evd = new_evd(s, 8, DAT_EVD_DTO_FLAG);
	own.request_evd = new_evd(s, 8, DAT_EVD_DTO_FLAG);
	own.ep = new_ep(&own);
	connect_sides(peer, &own);
	for (int i = 0; i < 100; i++) {
		expect_working(&own, peer);
		expect_working(peer, &own);
	}
	OK(post_recv(peer->ep, whole(into), 1));
	OK(post_send(own.ep, whole(from), 1));
	expect_done(peer->recv_evd, 1, MIB);
	expect_filled(into.bytes, MIB, 2);
}

PROCESS_PAIR(holds_up_no_other_connection)
{
	const uint64_t count = 64;
	struct buf from = filled_buf(s, MIB, 1), into = new_buf(s, MIB);
	pid_t other = exchange_pid(s);

	join(s);
	for (uint64_t id = 0; id < count; id++)
		OK(post_recv(s->ep, whole(into), id));
	barrier(s);
	if (!s->active) {
		expect_done(s->recv_evd, 0, backlog_size(0));
		stop_process(other);
	}
	for (uint64_t id = 0; id < count; id++)
		OK(post_send(s->ep, local(from, 0, backlog_size(id)), id));
	if (!s->active) {
		work_elsewhere(s);
		EQ(kill(other, SIGCONT), 0);
	}
	for (uint64_t id = 0; id < count; id++) {
		expect_done(s->request_evd, id, backlog_size(id));
		if (id || s->active)
			expect_done(s->recv_evd, id, backlog_size(id));
	}
	expect_filled(into.bytes, MIB, 1);
	barrier(s);
}
