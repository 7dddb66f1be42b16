/* SPDX-License-Identifier: BSD-2-Clause */
/* No wake-up is lost, however the receiver changes between polling, waiting and doing neither. */
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "test/shm/support.h"

enum {
	THREADS = 3,
	/* Together three times as many as the provider polls directly. */
	CONNECTIONS = 8,
	ROUNDS = 1200,
	ROUNDS_PER_PHASE = 24,
	LONG_MESSAGE = 100 << 10, /* it goes by reference */
};

enum wait_mode {
	POLLS,
	WAITS,
	SLEEPS_BRIEFLY,
	WATCHES_MEMORY,
	WAIT_MODES
};

struct thread_ctx {
	struct side side;
	unsigned int number;
	DAT_EP_HANDLE eps[CONNECTIONS];
	struct buf in[CONNECTIONS], out;
};

static pthread_barrier_t round_barrier;

static unsigned int hash64(uint64_t number)
{
	number = (number + 1) * 0x9e3779b97f4a7c15;
	return (number ^ number >> 31) * 0xbf58476d1ce4e5b9 >> 40;
}

/*
 * In every other phase all threads of an end wait in the same way, so that none hides another's
 * lost wake-up.
 */
static enum wait_mode wait_mode_of(const struct thread_ctx *ctx, unsigned int round)
{
	unsigned int phase = round / ROUNDS_PER_PHASE;
	unsigned int own = phase % 2 ? round * THREADS + ctx->number : 0;

	return hash64((uint64_t)own << 32 | phase << 1 | ctx->side.active) % WAIT_MODES;
}

static void take_messages(struct thread_ctx *ctx, unsigned int round, size_t size, uint8_t mark)
{
	enum wait_mode wait_mode = wait_mode_of(ctx, round);
	DAT_EVD_HANDLE evd = ctx->side.recv_evd;
	uint64_t start = now();

	trying("round %u in wait mode %d", round, wait_mode);
	if (wait_mode == SLEEPS_BRIEFLY)
		usleep(hash64(round) % 64 ? hash64(round) % 200 : 6000);
	for (int i = 0; i < CONNECTIONS && wait_mode == WATCHES_MEMORY; i++)
		await_byte(ctx->in[i].bytes + size - 1, mark);
	for (int i = 0; i < CONNECTIONS; i++) {
		DAT_EVENT event = wait_mode == POLLS ? poll_event(evd) : next_event(evd);

		EQ_NAMED(DTO(event).status, DAT_DTO_SUCCESS, status_name);
		EQ(DTO(event).transfered_length, size);
		EQ(ctx->in[DTO(event).user_cookie.as_64].bytes[size - 1], mark);
	}
	/* A waiter that nobody woke would still find the message when its time was up. */
	BETWEEN(now() - start, 0, max_wait - 1);
}

static void send_messages(struct thread_ctx *ctx, size_t size, uint8_t mark)
{
	ctx->out.bytes[size - 1] = mark;
	for (int i = 0; i < CONNECTIONS; i++)
		OK(send_flagged(ctx->eps[i], local(ctx->out, 0, size), 0,
				DAT_COMPLETION_SUPPRESS_FLAG));
}

static void *run_thread(void *argument)
{
	struct thread_ctx *ctx = argument;

	for (unsigned int round = 0; round < ROUNDS; round++) {
		size_t size = hash64(round) % 16 ? 8 : LONG_MESSAGE;
		uint8_t mark = 0x80 | round;

		for (int i = 0; i < CONNECTIONS; i++) {
			ctx->in[i].bytes[size - 1] = 0;
			OK(post_recv(ctx->eps[i], whole(ctx->in[i]), i));
		}
		if (ctx->side.active)
			send_messages(ctx, size, mark);
		take_messages(ctx, round, size, mark);
		if (!ctx->side.active)
			send_messages(ctx, size, mark);
		pthread_barrier_wait(&round_barrier);
	}
	return NULL;
}

PROCESS_PAIR(many_connections_and_wait_modes)
{
	struct thread_ctx *contexts = new_memory(THREADS * sizeof(*contexts));
	pthread_t threads[THREADS];

	listen_on(s);
	for (unsigned int i = 0; i < THREADS; i++) {
		struct thread_ctx *ctx = &contexts[i];

		memcpy(&ctx->side, s, sizeof(*s));
		ctx->number = i;
		ctx->out = new_buf(s, LONG_MESSAGE);
		ctx->side.recv_evd = new_evd(s, CONNECTIONS, DAT_EVD_DTO_FLAG);
		for (int j = 0; j < CONNECTIONS; j++) {
			ctx->in[j] = new_buf(s, LONG_MESSAGE);
			ctx->eps[j] = new_ep(&ctx->side);
			join_ep(s, ctx->eps[j]);
		}
	}
	EQ(pthread_barrier_init(&round_barrier, NULL, THREADS), 0);
	for (int i = 0; i < THREADS; i++)
		threads[i] = start_thread(run_thread, &contexts[i]);
	for (int i = 0; i < THREADS; i++)
		EQ(pthread_join(threads[i], NULL), 0);
	barrier(s);
	expect_empty(s->request_evd);
}

/* Checks that a message is delivered although `to` makes no call. */
static void expect_delivery_without_calls(struct side *from, struct side *to)
{
	struct buf source = filled_buf(from, 8, 1), sink = new_buf(to, 8);

	OK(post_recv(to->ep, whole(sink), 1));
	pause_a_moment();
	OK(post_send(from->ep, whole(source), 1));
	await_same(sink.bytes, source.bytes, 8);
}

static struct waiter *_Atomic overtaker;

/* An agent runs on the adapter's thread, between two passes of its loop. */
static void start_waiting(DAT_PVOID evd, DAT_EVD_HANDLE trigger)
{
	(void)trigger;
	overtaker = wait_on_evd(evd, 1);
}

CASE(waiter_takes_over_from_the_busy_thread)
{
	DAT_EVD_HANDLE idle = new_evd(s, 1, DAT_EVD_DTO_FLAG | DAT_EVD_SOFTWARE_FLAG);
	struct side *peer = connected_peer(s);
	uint64_t deadline = now() + max_wait;
	DAT_CNO_HANDLE cno;
	DAT_EVENT event;

	/*
	 * After a spin that found nothing, the next waiter sleeps at once and is not counted as a
	 * poller.
	 */
	FAILS(dat_evd_wait(idle, MOMENT, 1, &event, NULL), DAT_TIMEOUT_EXPIRED);
	OK(dat_cno_create(s->ia, (DAT_OS_WAIT_PROXY_AGENT){ idle, start_waiting }, &cno));
	OK(dat_evd_modify_cno(s->recv_evd, cno));
	expect_delivery_without_calls(peer, s);
	while (!overtaker && now() < deadline)
		usleep(1000);
	CHECK(overtaker);
	expect_still_waiting(overtaker);
	OK(post_software(idle, NULL));
	OK(wait_result(overtaker));
	expect_delivery_without_calls(peer, s);
}

/* The next connection gets the same doorbell bit in the control page. */
CASE(peer_dies_halfway_through_ringing)
{
	struct mock mock = mock_connect(s, geteuid());
	struct side *peer = open_side();
	uint32_t index = mock.answer.index;

	CHECK(mock.control);
	pause_a_moment();
	mock.control->workers[mock.answer.worker].rung[index / 64] |= UINT64_C(1) << index % 64;
	mock_close(mock);
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_BROKEN, s->ep);
	OK(dat_ep_reset(s->ep));
	connect_sides(peer, s);
	expect_delivery_without_calls(peer, s);
}

/* It sets the bit of the connection that has replaced its own, and can wake nobody. */
CASE(former_peer_rings_late)
{
	struct mock mock = mock_connect(s, geteuid());
	struct side *peer = open_side();
	uint32_t index = mock.answer.index;

	CHECK(mock.control);
	renew_ep(s);
	connect_sides(peer, s);
	pause_a_moment();
	mock.control->workers[mock.answer.worker].rung[index / 64] |= UINT64_C(1) << index % 64;
	mock.control->workers[mock.answer.worker].summary |= 1U << index / 64 % SHM_GROUPS;
	mock_close(mock);
	expect_delivery_without_calls(peer, s);
}

static void *wait_for_ever(void *evd)
{
	DAT_EVENT event;

	dat_evd_wait(evd, DAT_TIMEOUT_INFINITE, 1, &event, NULL);
	return NULL;
}

/* The reads need nothing of the peer, so for many seconds every poll finds work. */
CASE(busy_waiter_can_be_cancelled)
{
	DAT_COUNT depth = set_depth(s, 50000);
	struct side *peer = connected_peer(s);
	struct buf mine = new_buf(s, 8 * MIB), theirs = shareable_buf(peer, 8 * MIB);
	DAT_BOOLEAN idle;
	pthread_t thread;
	void *result;

	/* The reads are blocked behind this send until it has a receive. */
	OK(post_send(s->ep, local(mine, 0, 8), 0));
	for (DAT_COUNT id = 1; id < depth; id++)
		OK(post_read(s->ep, whole(mine), whole_remote(theirs), id));
	OK(post_recv(peer->ep, whole(theirs), 0));
	expect_done(s->request_evd, 0, 8);
	thread = start_thread(wait_for_ever, s->recv_evd);
	pause_a_moment();
	EQ(pthread_cancel(thread), 0);
	EQ(pthread_join(thread, &result), 0);
	EQ(result, PTHREAD_CANCELED);
	OK(dat_ep_get_status(s->ep, NULL, NULL, &idle));
	CHECK(!idle);
}

/* The receiver makes no call, so only a doorbell could get the message to it. */
CASE(doorbell_that_cannot_be_sent)
{
	struct side *peer = connected_peer(s);

	OK(post_recv(peer->ep, whole(new_buf(peer, 8)), 1));
	/* A thread that is still running would find the message by itself. */
	await_idle_adapters();
	refuse_call(SYS_sendto, ENOBUFS);
	OK(post_send(s->ep, whole(filled_buf(s, 8, 1)), 1));
	expect_logged("cannot wake process %d", getpid());
	expect_event(s->conn_evd, DAT_CONNECTION_EVENT_BROKEN);
	expect_done(peer->recv_evd, 1, 8);
}
