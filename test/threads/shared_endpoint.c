/* SPDX-License-Identifier: BSD-2-Clause */
/* Many threads on one adapter, EVD and endpoint, also while those are freed. */
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "test/conformance/fixture.h"

enum {
	THREADS = 6,
	EACH = 100,
	TOTAL = THREADS * EACH,
	FORKS = 10,
	ROUNDS = 8,
};

/* A sanitizer's allocator may be locked in a child, if any thread allocated during the fork. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED true
#else
#define SANITIZED false
#endif

struct shared {
	struct side *s;
	struct buf buf, theirs;
	pthread_t threads[THREADS];
	atomic_uint started, posted, taken;
	atomic_bool stop;
	atomic_uchar completions[TOTAL];
};

static struct shared *new_shared(struct side *s, size_t size)
{
	struct shared *shared = memset(new_memory(sizeof(*shared)), 0, sizeof(*shared));

	shared->s = s;
	shared->buf = new_buf(s, size);
	return shared;
}

static void start_threads(struct shared *shared, void *(*work)(void *))
{
	for (size_t i = 0; i < THREADS; i++)
		shared->threads[i] = start_thread(work, shared);
}

static void join_threads(struct shared *shared)
{
	for (size_t i = 0; i < THREADS; i++)
		EQ(pthread_join(shared->threads[i], NULL), 0);
}

static uint64_t *word(const struct shared *shared, size_t index)
{
	return (uint64_t *)shared->buf.bytes + index;
}

static DAT_LMR_TRIPLET segment(const struct shared *shared, size_t index)
{
	return local(shared->buf, index * sizeof(uint64_t), sizeof(uint64_t));
}

/* Waits if `turn` is odd. While one thread waits, the others get DAT_INVALID_STATE. */
static bool take(struct shared *shared, DAT_EVD_HANDLE evd, unsigned int turn, bool must_succeed)
{
	DAT_EVENT event;
	DAT_COUNT more;
	DAT_RETURN ret =
		turn % 2 ? dat_evd_wait(evd, 100, 1, &event, &more) : dat_evd_dequeue(evd, &event);

	if (DAT_GET_TYPE(ret) == DAT_QUEUE_EMPTY || DAT_GET_TYPE(ret) == DAT_TIMEOUT_EXPIRED ||
	    DAT_GET_TYPE(ret) == DAT_INVALID_STATE) {
		sched_yield();
		return false;
	}
	OK(ret);
	if (must_succeed)
		EQ_NAMED(DTO(event).status, DAT_DTO_SUCCESS, status_name);
	BETWEEN(DTO(event).user_cookie.as_64, 0, TOTAL - 1);
	EQ(shared->completions[DTO(event).user_cookie.as_64]++, 0);
	shared->taken++;
	return true;
}

static void *post_and_take(void *argument)
{
	struct shared *shared = argument;
	const struct side *s = shared->s;
	DAT_EVD_HANDLE evd = s->active ? s->request_evd : s->recv_evd;
	unsigned int first = shared->started++ * EACH;

	for (unsigned int id = first; id < first + EACH; id++) {
		*word(shared, id) = id;
		OK((s->active ? post_send : post_recv)(s->ep, segment(shared, id), id));
		take(shared, evd, id, true);
	}
	for (unsigned int turn = 0; shared->taken < TOTAL; turn++)
		take(shared, evd, turn, true);
	return NULL;
}

/* Each receiver's own posts were in order, so they show each sender's messages in order. */
static void expect_every_message(const struct shared *shared)
{
	bool seen[TOTAL] = { false };

	for (size_t receiver = 0; receiver < THREADS; receiver++) {
		uint64_t next[THREADS] = { 0 };

		for (size_t i = receiver * EACH; i < (receiver + 1) * EACH; i++) {
			uint64_t id = *word(shared, i);

			CHECK(id < TOTAL && !seen[id] && id >= next[id / EACH]);
			seen[id] = true;
			next[id / EACH] = id + 1;
		}
	}
}

PAIR(all_post_on_one_endpoint_and_take_from_one_evd)
{
	struct shared *shared = new_shared(s, TOTAL * sizeof(uint64_t));

	need(s, DAT_ATTR_SEND_WAITS);
	EQ(set_depth(s, TOTAL), TOTAL);
	join(s);
	start_threads(shared, post_and_take);
	join_threads(shared);
	if (!s->active)
		expect_every_message(shared);
}

static void *post_every_kind(void *argument)
{
	struct shared *shared = argument;
	const struct side *s = shared->s;
	unsigned int first = shared->started++ * EACH;

	for (unsigned int id = first; id < first + EACH; id++) {
		enum kind kind = id % NUM_KINDS;

		OK(post_one(s->ep, supports(s, kind) ? kind : WRITE, segment(shared, id),
			    remote(shared->theirs, id * sizeof(uint64_t), sizeof(uint64_t)), id));
		shared->posted++;
		take(shared, s->request_evd, id, false);
	}
	return NULL;
}

PAIR(a_disconnect_during_posts_completes_each_once)
{
	struct shared *shared = new_shared(s, TOTAL * sizeof(uint64_t));

	EQ(set_depth(s, TOTAL), TOTAL);
	shared->theirs = exchange_buf(s, shared->buf);
	for (unsigned int id = 0; !s->active && id < TOTAL; id++)
		OK(post_recv(s->ep, segment(shared, 0), id));
	join(s);
	if (!s->active)
		return;
	start_threads(shared, post_every_kind);
	while (shared->posted < TOTAL / 2)
		sched_yield();
	OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
	join_threads(shared);
	while (take(shared, s->request_evd, 0, false))
		continue;
	EQ(shared->taken, TOTAL);
}

/* The calls may fail, but not crash, hang or race. Returns whether the endpoint still exists. */
static bool use_everything(struct shared *shared)
{
	const struct side *s = shared->s;
	DAT_EP_PARAM param;
	DAT_PZ_HANDLE pz;
	DAT_EVENT event;
	DAT_COUNT more;

	dat_ep_post_rdma_write(s->ep, 0, NULL, cookie(0), &(DAT_RMR_TRIPLET){ 0 }, 0);
	dat_evd_dequeue(s->request_evd, &event);
	dat_evd_wait(s->recv_evd, 50, 1, &event, &more);
	dat_evd_resize(s->request_evd, TOTAL);
	if (!dat_pz_create(s->ia, &pz))
		dat_pz_free(pz);
	shared->posted++;
	sched_yield();
	return DAT_GET_TYPE(dat_ep_query(s->ep, DAT_EP_FIELD_ALL, &param)) != DAT_INVALID_HANDLE;
}

static void *use_while_valid(void *argument)
{
	struct shared *shared = argument;

	shared->started++;
	while (use_everything(shared) && !shared->stop)
		pthread_testcancel();
	return NULL;
}

static struct shared *start_busy_threads(struct side *s)
{
	struct shared *shared = new_shared(s, 1);

	start_threads(shared, use_while_valid);
	while (shared->started < THREADS || shared->posted < 4 * THREADS)
		sched_yield();
	return shared;
}

CASE(the_endpoint_or_the_adapter_is_freed_while_in_use)
{
	for (int round = 0; round < ROUNDS; round++) {
		struct side *peer = open_side();
		struct shared *shared;

		renew_ep(s);
		connect_sides(s, peer);
		shared = start_busy_threads(peer);
		if (round % 2)
			OK(dat_ep_free(peer->ep));
		OK(dat_ia_close(peer->ia, DAT_CLOSE_ABRUPT_FLAG));
		join_threads(shared);
		peer->ia = NULL;
		expect_ending(s->conn_evd, s->ep);
	}
}

CASE(threads_are_cancelled_in_any_call)
{
	struct side *peer = open_side();

	connect_sides(peer, s);
	for (int round = 0; round < ROUNDS; round++) {
		struct shared *shared = start_busy_threads(s);

		for (size_t i = 0; i < THREADS; i++)
			EQ(pthread_cancel(shared->threads[i]), 0);
		join_threads(shared);
	}
	/* No waiter was left on the EVD, and the connection still works. */
	OK(post_recv(s->ep, whole(new_buf(s, 1)), 1));
	OK(post_send(peer->ep, whole(new_buf(peer, 1)), 1));
	expect_done(s->recv_evd, 1, 1);
}

static void *open_and_close(void *argument)
{
	struct shared *shared = argument;

	while (!shared->stop) {
		DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
		DAT_IA_HANDLE ia;

		OK(dat_ia_open(adapter_name, 1, &async_evd, &ia));
		OK(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG));
	}
	return NULL;
}

/* Whatever locks were held, the child finds the old handles invalid and can open an adapter. */
CASE(fork_during_calls)
{
	struct side *peer = connected_peer(s);
	struct shared *shared = start_busy_threads(s);
	pthread_t opener = SANITIZED ? 0 : start_thread(open_and_close, shared);

	for (int round = 0; round < FORKS; round++) {
		pid_t child = fork_child();

		if (!child) {
			struct side *own = open_side();

			FAILS(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG), DAT_INVALID_HANDLE);
			expect_working(own, connected_peer(own));
			_exit(EXIT_SUCCESS);
		}
		expect_child_success(child);
	}
	shared->stop = true;
	join_threads(shared);
	if (!SANITIZED)
		EQ(pthread_join(opener, NULL), 0);
	expect_state(peer->ep, DAT_EP_STATE_CONNECTED);
}
