/* SPDX-License-Identifier: BSD-2-Clause */
/* Endpoints of one adapter that have EVDs of their own, and so are on different workers. */
#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

#include <infiniband/verbs.h>

#include "test/conformance/srq.h"
#include "test/conformance/window.h"

enum {
	WORKERS = 3,
	ROUNDS = 10,
};

static struct ibv_cq *_Atomic last_cq;
static atomic_bool block_next, blocked;

static void await_flag(const atomic_bool *flag, bool value)
{
	uint64_t deadline = now() + max_wait;

	while (*flag != value) {
		if (now() > deadline)
			fail("a thread made no progress during ibv_create_qp()");
		usleep(1000);
	}
}

__attribute__((visibility("default"))) struct ibv_qp *
ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	__typeof__(ibv_create_qp) *real =
		dlsym(dlopen("libibverbs.so.1", RTLD_NOW | RTLD_NOLOAD), "ibv_create_qp");
	__typeof__(ibv_create_qp) *preloaded = dlsym(RTLD_NEXT, "ibv_create_qp");

	last_cq = qp_init_attr->send_cq;
	if (atomic_exchange(&block_next, false)) {
		blocked = true;
		await_flag(&blocked, false);
	}
	return (preloaded ? preloaded : real)(pd, qp_init_attr);
}

/* A side on the adapter and zone of `s`, with its own EVDs and endpoint. */
static struct side *sibling(const struct side *s)
{
	struct side *other = memcpy(new_memory(sizeof(*s)), s, sizeof(*s));

	other->cr_evd = new_evd(s, 8, DAT_EVD_CR_FLAG);
	other->conn_evd = new_evd(s, 8, DAT_EVD_CONNECTION_FLAG);
	other->recv_evd = new_evd(s, 8, DAT_EVD_DTO_FLAG);
	other->request_evd = new_evd(s, 8, DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG);
	other->psp = NULL;
	other->ep = new_ep(other);
	return other;
}

/* The passive side's queue pair is created last. */
static struct ibv_cq *cq_of(struct side *s, struct side *peer)
{
	connect_eps(peer, new_ep(peer), s, new_ep(s));
	return last_cq;
}

CASE(each_has_its_own_completion_queue)
{
	struct side *other = sibling(s), *peer = open_side();
	struct ibv_cq *first = cq_of(s, peer), *second = cq_of(other, peer);

	CHECK(first != second && first->channel != second->channel);
	EQ(cq_of(s, peer), first);
}

static void *connect_another(void *arg)
{
	struct side **sides = arg;

	connect_eps(sides[0], new_ep(sides[0]), sides[1], new_ep(sides[1]));
	return NULL;
}

CASE(transfers_go_on_while_a_queue_pair_is_created)
{
	struct side *peer = connected_peer(s), *sides[] = { s, peer };
	struct buf out = filled_buf(s, 8, 1), in = new_buf(peer, 8);
	pthread_t thread;

	block_next = true;
	thread = start_thread(connect_another, sides);
	await_flag(&blocked, true);
	OK(post_recv(peer->ep, whole(in), 1));
	OK(post_send(s->ep, whole(out), 2));
	expect_done(s->request_evd, 2, out.size);
	expect_done(peer->recv_evd, 1, in.size);
	blocked = false;
	EQ(pthread_join(thread, NULL), 0);
}

struct pair {
	struct side *active, *passive;
	struct buf out, in;
	DAT_SRQ_HANDLE srq;
	DAT_RMR_HANDLE rmr;
};

static struct pair new_pair(const struct side *s)
{
	return (struct pair){ .active = sibling(s),
			      .passive = sibling(s),
			      .out = filled_buf(s, 64, 1),
			      .in = new_buf(s, 64) };
}

static void run_in_parallel(void *(*function)(void *), struct pair pairs[WORKERS])
{
	pthread_t threads[WORKERS];

	for (int i = 0; i < WORKERS; i++)
		threads[i] = start_thread(function, &pairs[i]);
	for (int i = 0; i < WORKERS; i++)
		EQ(pthread_join(threads[i], NULL), 0);
}

static void *reconnect(void *arg)
{
	struct pair *pair = arg;
	struct side *a = pair->active, *b = pair->passive;

	for (int i = 0; i < ROUNDS; i++) {
		b->ep = pair->srq ? attach(b, pair->srq) : new_ep(b);
		OK(pair->srq ? share(pair->srq, whole(pair->in), i) :
			       post_recv(b->ep, whole(pair->in), i));
		connect_sides(a, b);
		OK(post_send(a->ep, whole(pair->out), i));
		expect_done(a->request_evd, i, pair->out.size);
		expect_done(b->recv_evd, i, pair->in.size);
		/* Every other time the two disconnects cross. */
		OK(dat_ep_disconnect(a->ep, DAT_CLOSE_GRACEFUL_FLAG));
		if (i % 2)
			OK(dat_ep_disconnect(b->ep, DAT_CLOSE_ABRUPT_FLAG));
		expect_connection(a->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED, a->ep);
		expect_connection(b->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED, b->ep);
		OK(dat_ep_reset(a->ep));
		OK(dat_ep_free(b->ep));
		still_going();
	}
	return NULL;
}

CASE(all_connect_and_disconnect_at_once)
{
	struct pair pairs[WORKERS];

	for (int i = 0; i < WORKERS; i++)
		pairs[i] = new_pair(s);
	run_in_parallel(reconnect, pairs);
}

/* Each disconnect waits for its own last WQE event, which any thread may read. */
CASE(all_disconnect_from_shared_queues_at_once)
{
	struct pair pairs[WORKERS];

	for (int i = 0; i < WORKERS; i++) {
		pairs[i] = new_pair(s);
		pairs[i].srq = new_srq(s, 4);
	}
	run_in_parallel(reconnect, pairs);
}

static void *rebind(void *arg)
{
	struct pair *pair = arg;

	for (int i = 0; i < 10 * ROUNDS; i++)
		bind_window(pair->passive, pair->rmr, pair->in, REMOTE_RIGHTS);
	return NULL;
}

CASE(all_bind_one_rmr_at_once)
{
	DAT_RMR_HANDLE rmr = new_rmr(s, DAT_RMR_SCOPE_PZ);
	struct pair pairs[WORKERS];
	struct buf view;

	for (int i = 0; i < WORKERS; i++) {
		pairs[i] = new_pair(s);
		pairs[i].rmr = rmr;
		connect_sides(pairs[i].active, pairs[i].passive);
	}
	run_in_parallel(rebind, pairs);

	view = bind_window(pairs[0].passive, rmr, pairs[0].in, REMOTE_RIGHTS);
	OK(post_write(pairs[1].active->ep, whole(pairs[1].out), whole_remote(view), 1));
	expect_done(pairs[1].active->request_evd, 1, view.size);
	expect_filled(view.bytes, view.size, 1);
}
