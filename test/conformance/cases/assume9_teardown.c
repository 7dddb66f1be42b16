/* SPDX-License-Identifier: BSD-2-Clause */
/* Programs written for hardware cancel waiting threads, and tear down in any order. */
#include <stdlib.h>

#include "test/conformance/fixture.h"

static void cancel(struct waiter *waiter)
{
	EQ(pthread_cancel(waiter->thread), 0);
	wait_result(waiter);
	CHECK(!waiter->returned);
}

PAIR(cancelled_waiters_leave_the_evds_usable)
{
	join(s);
	for (int round = 0; round < 2; round++) {
		struct waiter *waiter[] = { wait_on_evd(s->recv_evd, 1),
					    wait_on_evd(s->request_evd, 1) };

		cancel(waiter[round]);
		cancel(waiter[!round]);
		sync_by_send(s);
	}
	/* The first waiter may have been progressing the adapter for the second. */
	if (s->active) {
		barrier(s);
		OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
	} else {
		struct waiter *first = wait_on_evd(s->recv_evd, 1);
		struct waiter *second = wait_on_evd(s->conn_evd, 1);

		cancel(first);
		barrier(s);
		OK(wait_result(second));
	}
}

PAIR(data_moves_after_a_waiter_is_cancelled)
{
	struct buf buf = new_buf(s, 1);

	if (!s->active)
		OK(post_recv(s->ep, whole(buf), 1));
	join(s);
	cancel(wait_on_evd(s->recv_evd, 1));
	barrier(s);
	if (s->active) {
		*buf.bytes = 1;
		OK(post_send(s->ep, whole(buf), 1));
	}
	await_byte(buf.bytes, 1);
}

static void *wait_for_ever(void *evd)
{
	DAT_EVENT event;
	DAT_COUNT more;

	FAIL("the wait returned %#x", dat_evd_wait(evd, DAT_TIMEOUT_INFINITE, 1, &event, &more));
}

/* The cancellation comes before the wait, while it spins, or once it sleeps. */
CASE(cancelled_at_any_moment)
{
	struct side *bare = open_bare();

	for (uint64_t delay = 0; delay < 400; delay += 10) {
		DAT_EVD_HANDLE evd = new_evd(bare, 4, DAT_EVD_DTO_FLAG);
		pthread_t thread = start_thread(wait_for_ever, evd);

		for (uint64_t end = now() + delay; now() < end;)
			continue;
		EQ(pthread_cancel(thread), 0);
		EQ(pthread_join(thread, NULL), 0);
		expect_empty(evd);
		OK(dat_evd_free(evd));
	}
	OK(dat_ia_close(bare->ia, DAT_CLOSE_GRACEFUL_FLAG));
	bare->ia = NULL;
}

struct part {
	DAT_RETURN (*release)(DAT_HANDLE handle);
	DAT_HANDLE handle;
	bool can_be_held;
};

/* Frees `count` of the parts at random. One that is still in use may refuse. */
static void free_some(struct part *parts, size_t total, size_t count, unsigned int seed)
{
	for (int attempt = 0; count; attempt++) {
		struct part *part = &parts[rand_r(&seed) % total];
		DAT_RETURN result;

		CHECK(attempt < 10000);
		if (!part->handle)
			continue;
		result = part->release(part->handle);
		if (part->can_be_held && DAT_GET_TYPE(result) == DAT_INVALID_STATE)
			continue;
		OK(result);
		part->handle = NULL;
		count--;
	}
}

/* Both ends at once, with work in flight. Every other round ends early, in an abrupt close. */
static void tear_down(struct side *s, unsigned int round)
{
	struct buf buf = new_buf(s, size_limit(s, 100 * KIB)), theirs = exchange_buf(s, buf);
	struct part parts[] = {
		{ dat_ep_free, s->ep, false },	     { dat_lmr_free, buf.lmr, false },
		{ dat_psp_free, s->psp, false },     { dat_pz_free, s->pz, true },
		{ dat_evd_free, s->cr_evd, true },   { dat_evd_free, s->conn_evd, true },
		{ dat_evd_free, s->recv_evd, true }, { dat_evd_free, s->request_evd, true },
	};

	trying("round %u", round);
	join_both_ways(s);
	for (uint64_t i = 0; i < 6; i++)
		OK(post_recv(s->ep, whole(buf), i));
	barrier(s);
	for (uint64_t i = 0; i < 6; i++)
		OK(post_one(s->ep, supports(s, i % 3) ? i % 3 : WRITE, whole(buf),
			    whole_remote(theirs), i));
	free_some(parts, COUNT(parts), round % 2 ? round / 2 % COUNT(parts) : COUNT(parts),
		  2 * round + s->active);
	OK(dat_ia_close(s->ia, round % 2 ? DAT_CLOSE_ABRUPT_FLAG : DAT_CLOSE_GRACEFUL_FLAG));
	s->ia = NULL;
}

PAIR(in_any_order)
{
	for (unsigned int round = 0; round < 16; round++) {
		struct side *fresh = open_side();

		fresh->active = s->active;
		fresh->link = s->link;
		listen_on(fresh);
		tear_down(fresh, round);
	}
}

PROCESS_PAIR(exit_with_everything_open)
{
	OK(post_recv(s->ep, whole(new_buf(s, 8)), 1));
	join(s);
	if (!s->active) {
		wait_on_evd(s->recv_evd, 1);
		exit(EXIT_SUCCESS);
	}
	expect_ending(s->conn_evd, s->ep);
	expect_flushed(s->recv_evd, 1);
}
