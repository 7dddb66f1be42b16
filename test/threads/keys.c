/* SPDX-License-Identifier: BSD-2-Clause */
/* LMRs and RMRs belong to the adapter, so every group of endpoints must see a change at once. */
#include "test/conformance/group.h"
#include "test/conformance/window.h"

enum {
	GROUPS = 3,
	LMRS = 1000,
	WRITES_IN_FLIGHT = 4,
	BINDS = 200,
};

/* So many are registered at a time that the provider's tables grow. */
CASE(lmrs_come_and_go_during_posts)
{
	struct buf *bufs = new_memory(LMRS * sizeof(*bufs));
	struct side *peer = open_side();
	uint8_t *memory = new_memory(LMRS);
	struct flow *flow[GROUPS];

	for (size_t i = 0; i < GROUPS; i++)
		flow[i] = new_flow(new_group(s), peer);
	for (size_t i = 0; i < GROUPS; i++)
		start_traffic(flow[i]);
	for (size_t round = 0; round < 4; round++) {
		for (size_t i = 0; i < LMRS; i++) {
			bufs[i] = register_memory(s, memory + i, 1, all_rights(s));
			if (i % 128 == 0)
				await_traffic(flow[round % GROUPS]);
		}
		for (size_t i = 0; i < LMRS; i++)
			OK(dat_lmr_free(bufs[i].lmr));
	}
	for (size_t i = 0; i < GROUPS; i++) {
		stop_traffic(flow[i]);
		expect_progress(flow[i]);
	}
	expect_blank(memory, LMRS);
}

enum revocation {
	LMR_FREE,
	UNBIND,
	RMR_FREE,
	INVALIDATE
};

/* Writes until one fails. The invalidation leaves on `binder` when the target is ready for it. */
static void write_until_denied(const struct side *writer, const struct side *binder,
			       struct buf source, struct buf target, bool invalidates)
{
	uint64_t deadline = now() + max_wait;

	for (uint64_t id = 0;; id++) {
		CHECK(now() < deadline);
		OK(post_write(writer->ep, whole(source), whole_remote(target), id));
		if (invalidates && id == (uint64_t)2 * WRITES_IN_FLIGHT)
			OK(dat_ep_post_send_with_invalidate(binder->ep, 0, NULL, cookie(0), 0,
							    DAT_TRUE, target.rmr_context));
		if (id >= WRITES_IN_FLIGHT &&
		    DTO(expect_completion(writer->request_evd, id - WRITES_IN_FLIGHT)).status)
			break;
	}
	if (invalidates)
		expect_done(binder->request_evd, 0, 0);
}

static void revoke_key(const struct side *binder, DAT_RMR_HANDLE rmr, struct buf target,
		       enum revocation how)
{
	switch (how) {
	case LMR_FREE:
		OK(dat_lmr_free(target.lmr));
		break;
	case UNBIND:
		bind_window(binder, rmr, part_of(target, 0, 0), DAT_MEM_PRIV_NONE_FLAG);
		break;
	case RMR_FREE:
		OK(dat_rmr_free(rmr));
		break;
	case INVALIDATE:
		EQ(DTO(expect_done(binder->recv_evd, 0, 0)).rmr_context, target.rmr_context);
		break;
	}
}

/* The passive end overwrites its memory as soon as the key is gone, and no write may undo that. */
static void revoke_during_writes(struct side *s, struct side *binder, size_t size,
				 enum revocation how)
{
	DAT_RMR_HANDLE rmr = new_rmr(s, DAT_RMR_SCOPE_PZ);
	struct buf buf = how == LMR_FREE ? new_buf(s, size) : private_buf(s, size), theirs;
	struct side *writer = new_group(s);

	join(writer);
	if (s->active)
		memset(buf.bytes, 1, size);
	else if (how != LMR_FREE)
		buf = bind_window(binder, rmr, buf, REMOTE_RIGHTS);
	if (!s->active && how == INVALIDATE)
		OK(dat_ep_post_recv(binder->ep, 0, NULL, cookie(0), 0));
	theirs = exchange_buf(writer, buf);
	if (s->active) {
		write_until_denied(writer, binder, buf, theirs, how == INVALIDATE);
	} else {
		await_byte(buf.bytes + size - 1, 1);
		revoke_key(binder, rmr, buf, how);
		memset(buf.bytes, BLANK, size);
	}
	expect_ending(s->conn_evd, writer->ep);
	barrier(s);
	if (!s->active)
		expect_blank(buf.bytes, size);
}

static void revoke_at_each_size(struct side *s, enum revocation how)
{
	static const size_t sizes[] = { 8, 5000, 300 * KIB };
	struct side *binder = new_group(s);

	join_both_ways(binder);
	for (size_t i = 0; i < 3 * COUNT(sizes); i++) {
		trying("%zu bytes", sizes[i % COUNT(sizes)]);
		revoke_during_writes(s, binder, sizes[i % COUNT(sizes)], how);
	}
}

MEMORY_PAIR(nothing_lands_after_lmr_free)
{
	revoke_at_each_size(s, LMR_FREE);
}

MEMORY_PAIR(nothing_lands_after_another_group_unbinds)
{
	revoke_at_each_size(s, UNBIND);
}

MEMORY_PAIR(nothing_lands_after_rmr_free)
{
	revoke_at_each_size(s, RMR_FREE);
}

MEMORY_PAIR(nothing_lands_after_another_group_invalidates)
{
	revoke_at_each_size(s, INVALIDATE);
}

/* A write that `flow` carries arrives in the window. */
static void expect_writable(const struct flow *flow, struct buf view, uint64_t seed)
{
	fill(flow->outbox.bytes, view.size, seed);
	tsan_synchronize(flow->own->ep);
	OK(post_write(flow->peer->ep, local(flow->outbox, 0, view.size), whole_remote(view), 0));
	expect_done(flow->peer->request_evd, 0, view.size);
	tsan_synchronize(flow->own->ep);
	expect_filled(view.bytes, view.size, seed);
}

CASE(one_rmr_is_bound_by_each_group_in_turn)
{
	DAT_RMR_HANDLE rmr = new_rmr(s, DAT_RMR_SCOPE_PZ);
	struct side *peer = open_side();
	struct flow *flow[GROUPS];
	struct buf old = { 0 };

	for (size_t i = 0; i < GROUPS; i++)
		flow[i] = new_flow(new_group(s), peer);
	for (size_t i = 0; i < (size_t)4 * GROUPS; i++) {
		struct buf view =
			bind_window(flow[i % GROUPS]->own, rmr, private_buf(s, 64), REMOTE_RIGHTS);

		trying("bind %zu", i);
		CHECK(view.rmr_context != old.rmr_context);
		EQ(query_rmr(rmr).rmr_context, view.rmr_context);
		if (old.lmr)
			OK(dat_lmr_free(old.lmr));
		for (size_t j = 0; j < GROUPS; j++)
			expect_writable(flow[j], view, j);
		old = view;
	}
}

struct binder {
	struct flow *flow;
	DAT_RMR_HANDLE rmr;
	struct buf view;
	pthread_barrier_t *start;
	pthread_t thread;
};

static void *bind_repeatedly(void *argument)
{
	struct binder *binder = argument;

	pthread_barrier_wait(binder->start);
	for (int i = 0; i < BINDS; i++)
		binder->view =
			bind_window(binder->flow->own, binder->rmr, binder->view, REMOTE_RIGHTS);
	return NULL;
}

/* The last bind of one thread is in force, whole, and it alone holds an LMR. */
CASE(one_rmr_is_bound_by_all_groups_at_once)
{
	DAT_RMR_HANDLE rmr = new_rmr(s, DAT_RMR_SCOPE_PZ);
	struct side *peer = open_side();
	struct binder binders[GROUPS];
	pthread_barrier_t start;
	size_t in_force = 0;
	DAT_RMR_PARAM param;

	EQ(pthread_barrier_init(&start, NULL, GROUPS), 0);
	for (size_t i = 0; i < GROUPS; i++) {
		binders[i] = (struct binder){ new_flow(new_group(s), peer), rmr, private_buf(s, 64),
					      .start = &start };
		binders[i].thread = start_thread(bind_repeatedly, &binders[i]);
	}
	for (size_t i = 0; i < GROUPS; i++)
		EQ(pthread_join(binders[i].thread, NULL), 0);
	param = query_rmr(rmr);
	for (size_t i = 0; i < GROUPS; i++) {
		struct buf view = binders[i].view;

		if (param.lmr_triplet.lmr_context != view.lmr_context) {
			OK(dat_lmr_free(view.lmr));
			continue;
		}
		in_force++;
		EQ(param.rmr_context, view.rmr_context);
		FAILS(dat_lmr_free(view.lmr), DAT_INVALID_STATE);
		for (size_t j = 0; j < GROUPS; j++)
			expect_writable(binders[j].flow, view, j);
		OK(dat_rmr_free(rmr));
		OK(dat_lmr_free(view.lmr));
	}
	EQ(in_force, 1);
}
