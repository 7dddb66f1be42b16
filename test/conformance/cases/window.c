/* SPDX-License-Identifier: BSD-2-Clause */
/* What a peer can and cannot do through an RMR. The passive end's window is the one in use. */
#include "test/conformance/window.h"

/* The window starts as the middle third of `buf`, with both remote rights. */
struct trial {
	struct side *s;
	DAT_RMR_HANDLE rmr;
	struct buf buf, view, theirs;
	size_t size;
};

static void move_window(struct trial *t, size_t third, DAT_MEM_PRIV_FLAGS rights)
{
	barrier(t->s);
	t->view = bind_window(t->s, t->rmr, part_of(t->buf, third * t->size, t->size), rights);
	t->theirs = exchange_buf(t->s, t->view);
}

/* Writes the whole window, reads it back and blanks it again. */
static void use_window(const struct trial *t)
{
	const struct side *s = t->s;

	if (s->active) {
		fill(t->buf.bytes, t->size, 1);
		OK(post_write(s->ep, local(t->buf, 0, t->size), whole_remote(t->theirs), 1));
		expect_done(s->request_evd, 1, t->size);
		OK(post_read(s->ep, local(t->buf, t->size, t->size), whole_remote(t->theirs), 2));
		expect_done(s->request_evd, 2, t->size);
		expect_filled(t->buf.bytes + t->size, t->size, 1);
		memset(t->buf.bytes, BLANK, t->buf.size);
	}
	barrier(s);
	if (!s->active) {
		expect_filled(t->view.bytes, t->size, 1);
		memset(t->view.bytes, BLANK, t->size);
	}
	barrier(s);
}

static void run_trial(struct side *s, DAT_RMR_SCOPE scope, size_t size,
		      void (*body)(struct trial *t))
{
	struct trial t = { s, new_rmr(s, scope), private_buf(s, 3 * size), .size = size };

	trying("%zu bytes of %s memory, scope %s", size, s->allocates ? "allocated" : "heap",
	       scope == DAT_RMR_SCOPE_EP ? "EP" : "PZ");
	join_both_ways(s);
	move_window(&t, 1, REMOTE_RIGHTS);
	/* Use the key first, so that anything that the initiator caches about it becomes stale. */
	use_window(&t);
	body(&t);
	expect_blank(t.buf.bytes, t.buf.size);
	if (t.rmr)
		OK(dat_rmr_free(t.rmr));
	OK(dat_lmr_free(t.buf.lmr));
}

/* Small and large transfers, to heap and to allocated memory, may each take a path of their own. */
static void run_in_scope(struct side *s, DAT_RMR_SCOPE scope, void (*body)(struct trial *t))
{
	need_kind(s, READ);
	for (int allocates = 0; allocates <= can_allocate(s); allocates++) {
		s->allocates = allocates;
		run_trial(s, scope, 40, body);
		run_trial(s, scope, size_limit(s, 128 * KIB), body);
	}
}

/* `body` must end the connection, and leave the memory blank. */
static void run(struct side *s, void (*body)(struct trial *t))
{
	OK(dat_rmr_free(new_rmr(s, DAT_RMR_SCOPE_ANY)));
	for (DAT_RMR_SCOPE scope = DAT_RMR_SCOPE_EP; scope <= DAT_RMR_SCOPE_PZ; scope++)
		if (has_scope(s, scope))
			run_in_scope(s, scope, body);
}

static void write_before(struct trial *t)
{
	DAT_RMR_TRIPLET target = whole_remote(t->theirs);

	target.virtual_address--;
	expect_denied(t->s, WRITE, target);
}

PAIR(write_cannot_start_before_it)
{
	run(s, write_before);
}

static void write_past(struct trial *t)
{
	expect_denied(t->s, WRITE, remote(t->theirs, 1, t->size));
	/* A write that starts inside the window may be placed up to the window's end. */
	memset(t->view.bytes, BLANK, t->size);
}

PAIR(write_cannot_pass_its_end)
{
	run(s, write_past);
}

static void read_past(struct trial *t)
{
	expect_denied(t->s, READ, remote(t->theirs, t->size, t->size));
}

PAIR(read_cannot_pass_its_end)
{
	run(s, read_past);
}

static void write_read_only(struct trial *t)
{
	move_window(t, 1, DAT_MEM_PRIV_REMOTE_READ_FLAG);
	expect_denied(t->s, WRITE, whole_remote(t->theirs));
}

PAIR(write_needs_the_right)
{
	run(s, write_read_only);
}

static void read_write_only(struct trial *t)
{
	move_window(t, 1, DAT_MEM_PRIV_REMOTE_WRITE_FLAG);
	expect_denied(t->s, READ, whole_remote(t->theirs));
}

PAIR(read_needs_the_right)
{
	run(s, read_write_only);
}

static void add_with_and_without(struct trial *t)
{
	const uint64_t blank = BLANK * UINT64_C(0x0101010101010101);
	uint64_t *word = (uint64_t *)t->view.bytes;

	move_window(t, 1, REMOTE_RIGHTS | DAT_IB_MEM_PRIV_REMOTE_ATOMIC);
	if (t->s->active) {
		*word = 0;
		OK(post_one(t->s->ep, FETCH_ADD, local(t->view, 0, 8), remote(t->theirs, 0, 8), 5));
		expect_done(t->s->request_evd, 5, 8);
	}
	barrier(t->s);
	EQ(*word, t->s->active ? blank : blank + 5);
	*word = blank;
	move_window(t, 1, REMOTE_RIGHTS);
	expect_denied(t->s, FETCH_ADD, remote(t->theirs, 0, 8));
}

PAIR(atomic_needs_the_right)
{
	need_kind(s, FETCH_ADD);
	run(s, add_with_and_without);
}

static void rebind(struct trial *t)
{
	struct buf old = t->theirs;

	move_window(t, 2, REMOTE_RIGHTS);
	use_window(t);
	old.bytes = t->theirs.bytes;
	expect_denied(t->s, WRITE, whole_remote(old));
}

PAIR(rebinding_kills_the_old_key)
{
	run(s, rebind);
}

static void unbind(struct trial *t)
{
	bind_window(t->s, t->rmr, part_of(t->buf, 0, 0), DAT_MEM_PRIV_NONE_FLAG);
	expect_denied(t->s, WRITE, whole_remote(t->theirs));
}

PAIR(unbinding_kills_the_key)
{
	run(s, unbind);
}

static void free_rmr(struct trial *t)
{
	OK(dat_rmr_free(t->rmr));
	t->rmr = NULL;
	expect_denied(t->s, READ, whole_remote(t->theirs));
}

PAIR(freeing_kills_the_key)
{
	run(s, free_rmr);
}

static void hang_up(const struct side *s, DAT_EP_HANDLE ep)
{
	barrier(s);
	if (s->active)
		OK(dat_ep_disconnect(ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED, ep);
	OK(dat_ep_reset(ep));
}

static void use_from_others(struct trial *t)
{
	DAT_EP_HANDLE binder = t->s->ep;

	t->s->ep = new_ep(t->s);
	join(t->s);
	use_window(t);
	hang_up(t->s, binder);
	OK(dat_ep_free(binder));
	barrier(t->s);
	use_window(t);
	hang_up(t->s, t->s->ep);
}

PAIR(pz_scope_serves_other_connections_and_outlives_its_own)
{
	run_in_scope(s, DAT_RMR_SCOPE_PZ, use_from_others);
}

static void deny_another_connection(struct trial *t)
{
	struct side other = *t->s;

	other.ep = new_ep(&other);
	join(&other);
	expect_denied(&other, WRITE, whole_remote(t->theirs));
	expect_blank(t->buf.bytes, t->buf.size);
	barrier(t->s);
	use_window(t);
	hang_up(t->s, t->s->ep);
}

PAIR(ep_scope_serves_no_other_connection)
{
	run_in_scope(s, DAT_RMR_SCOPE_EP, deny_another_connection);
}

static void deny_the_next_connection(struct trial *t)
{
	hang_up(t->s, t->s->ep);
	join(t->s);
	expect_denied(t->s, WRITE, whole_remote(t->theirs));
}

PAIR(ep_scope_ends_with_its_connection)
{
	run_in_scope(s, DAT_RMR_SCOPE_EP, deny_the_next_connection);
}

static void deny_another_pz(struct trial *t)
{
	struct side other = *t->s;

	OK(dat_pz_create(other.ia, &other.pz));
	other.ep = new_ep(&other);
	join(&other);
	expect_denied(&other, WRITE, whole_remote(t->theirs));
	hang_up(t->s, t->s->ep);
}

PAIR(pz_scope_serves_no_other_pz)
{
	run_in_scope(s, DAT_RMR_SCOPE_PZ, deny_another_pz);
}

/* The owner never sees its binds complete: the send that carries each key waits for it. */
static void pass_keys(struct side *s, DAT_RMR_SCOPE scope)
{
	const size_t size = 24, rounds = 50;
	struct buf buf = private_buf(s, size * rounds), note = new_buf(s, sizeof(DAT_RMR_TRIPLET));
	DAT_RMR_TRIPLET *target = (DAT_RMR_TRIPLET *)note.bytes;
	DAT_RMR_HANDLE rmr = new_rmr(s, scope);

	join_both_ways(s);
	for (size_t round = 0; round < rounds; round++) {
		struct buf view = part_of(buf, round * size, size);

		if (s->active)
			OK(post_recv(s->ep, whole(note), round));
		barrier(s);
		if (s->active) {
			fill(view.bytes, size, round);
			expect_done(s->recv_evd, round, note.size);
			OK(post_write(s->ep, whole(view), *target, round));
		} else {
			OK(post_bind(s->ep, rmr, &view, REMOTE_RIGHTS, round,
				     DAT_COMPLETION_SUPPRESS_FLAG));
			*target = whole_remote(view);
			OK(post_send(s->ep, whole(note), round));
		}
		expect_done(s->request_evd, round, s->active ? size : note.size);
		sync_by_send(s);
		expect_filled(view.bytes, size, round);
	}
}

PAIR(key_can_be_sent_straight_after_the_bind)
{
	pass_keys(s, DAT_RMR_SCOPE_PZ);
}

PAIR(key_for_an_endpoint_can_be_sent_likewise)
{
	pass_keys(s, DAT_RMR_SCOPE_EP);
}

static void unbind_under_fire(struct trial *t)
{
	struct buf source = new_buf(t->s, t->size);
	uint64_t deadline = now() + max_wait;
	const struct side *s = t->s;

	if (s->active) {
		memset(source.bytes, 1, t->size);
		do {
			CHECK(now() < deadline);
			OK(post_write(s->ep, whole(source), whole_remote(t->theirs), 1));
		} while (DTO(expect_completion(s->request_evd, 1)).status == DAT_DTO_SUCCESS);
	} else {
		await_byte(t->view.bytes + t->size - 1, 1);
		OK(post_bind(s->ep, t->rmr, &(struct buf){ .lmr = t->buf.lmr },
			     DAT_MEM_PRIV_NONE_FLAG, 1, DAT_COMPLETION_DEFAULT_FLAG));
		/*
		 * The write that the unbind stops may break the connection first, which flushes the
		 * unbind.
		 */
		expect_event(s->request_evd, DAT_RMR_BIND_COMPLETION_EVENT);
		memset(t->view.bytes, BLANK, t->size);
	}
	expect_ending(s->conn_evd, s->ep);
	barrier(s);
	OK(dat_ep_reset(s->ep));
}

PAIR(no_byte_lands_after_an_unbind)
{
	run(s, unbind_under_fire);
}
