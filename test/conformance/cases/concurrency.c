/* SPDX-License-Identifier: BSD-2-Clause */
/* Threads that share an adapter, each with objects of its own. */
#include "test/conformance/fixture.h"

enum {
	THREADS = 4
};

static void in_threads(void *(*work)(void *), struct side *sides[THREADS])
{
	pthread_t thread[THREADS];

	for (size_t i = 0; i < THREADS; i++)
		thread[i] = start_thread(work, sides[i]);
	for (size_t i = 0; i < THREADS; i++)
		pthread_join(thread[i], NULL);
}

/* The same adapter and PZ, with a new endpoint on new EVDs. */
static struct side *share_adapter(const struct side *s)
{
	struct side *own = memcpy(new_memory(sizeof(*s)), s, sizeof(*s));

	own->recv_evd = new_evd(s, 8, DAT_EVD_DTO_FLAG);
	own->request_evd = new_evd(s, 8, DAT_EVD_DTO_FLAG);
	own->ep = new_ep(own);
	OK(dat_ep_post_recv(own->ep, 0, NULL, cookie(0), DAT_COMPLETION_DEFAULT_FLAG));
	return own;
}

static void *take_turns(void *argument)
{
	struct side *s = argument;

	for (uint64_t turn = 0; turn < 200; turn++) {
		if (s->active == !(turn % 2)) {
			OK(dat_ep_post_send(s->ep, 0, NULL, cookie(turn),
					    DAT_COMPLETION_DEFAULT_FLAG));
			expect_done(s->request_evd, turn, 0);
		} else {
			expect_done(s->recv_evd, 0, 0);
			OK(dat_ep_post_recv(s->ep, 0, NULL, cookie(0),
					    DAT_COMPLETION_DEFAULT_FLAG));
		}
	}
	return NULL;
}

PAIR(each_thread_gets_its_own_completions)
{
	struct side *sides[THREADS];

	for (size_t i = 0; i < THREADS; i++) {
		sides[i] = share_adapter(s);
		join_ep(s, sides[i]->ep);
	}
	in_threads(take_turns, sides);
}

static void *make_and_free(void *argument)
{
	struct side *s = argument;

	for (int round = 0; round < 50; round++) {
		DAT_EVD_HANDLE evd = new_evd(s, 8, DAT_EVD_SOFTWARE_FLAG);
		DAT_EP_HANDLE ep = new_ep(s);
		struct buf buf = new_buf(s, 64);

		OK(post_recv(ep, whole(buf), 0));
		OK(post_software(evd, buf.bytes));
		expect_software(evd, buf.bytes);
		OK(dat_ep_free(ep));
		OK(dat_lmr_free(buf.lmr));
		OK(dat_evd_free(evd));
	}
	return NULL;
}

CASE(objects_are_made_and_freed_at_once)
{
	in_threads(make_and_free, (struct side *[]){ s, s, s, s });
	OK(dat_ep_free(s->ep));
	OK(dat_pz_free(s->pz));
}

static void *open_and_use(void *unused)
{
	for (int round = 0; round < 3; round++) {
		struct side *a = open_side(), *b = connected_peer(a);

		expect_working(a, b);
		close_side(a);
		close_side(b);
	}
	return unused;
}

CASE(adapters_are_opened_and_closed_at_once)
{
	close_side(s);
	in_threads(open_and_use, (struct side *[THREADS]){ NULL });
}
