/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Memory windows: type 1 for a protection domain, type 2 for one connection.
 *
 * A type 2 window can be bound only while it is invalid, only its own queue pair can invalidate it,
 * and the peer may do so at any moment. So each such bind takes a new hardware window and retires
 * the last, which is right whatever state that is in. A bind in a backlog has reserved its window's
 * next key, so the bind after it takes a new window too. So does one that could overtake the last,
 * because that is still posted on another queue pair.
 *
 * Any worker may bind a window, so all of this is under the device's `window_lock`.
 */
#include <errno.h>
#include <stdlib.h>

#include "providers/verbs/verbs.h"

struct window {
	struct ibv_mw *ibv;
	struct vrb_pd *pd;
	struct vrb_mw *owner; /* NULL once it is retired */
	unsigned int binds;   /* posted; freeing the window under one would break the connection */
	uint32_t qpn;	      /* of the last bind */
	bool key_reserved;    /* its next key, by a bind that is in a backlog */
	struct adapl_list node; /* of type 2: among its queue pair's windows */
	struct adapl_list open_node;
};

struct vrb_mw {
	struct adapl_mw base;
	enum ibv_mw_type type;
	struct window *window;
	struct adapl_list open; /* that one, and those retired with a bind still posted */
};

static struct vrb_mw *vrb_mw(struct adapl_mw *mw)
{
	return adapl_container_of(mw, struct vrb_mw, base);
}

static int new_window(struct vrb_mw *mw)
{
	struct window *window = calloc(1, sizeof(*window));

	if (!window)
		return ENOMEM;
	errno = 0;
	window->ibv = ibv_alloc_mw(vrb_pd(mw->base.pd)->ibv, mw->type);
	if (!window->ibv) {
		int err = vrb_errno();

		adapl_free(window);
		return vrb_failed(vrb_device(mw->base.pd->dev), "allocate a memory window", err);
	}
	window->pd = vrb_get_pd(mw->base.pd);
	window->owner = mw;
	adapl_list_init(&window->node);
	adapl_list_add(&mw->open, &window->open_node);
	mw->window = window;
	return 0;
}

static void close_window(struct window *window)
{
	int cancel = adapl_cancel_off();

	vrb_check_destroy(vrb_device(window->pd->base.dev), "free a memory window",
			  ibv_dealloc_mw(window->ibv));
	adapl_list_del(&window->open_node);
	window->ibv = NULL;
	vrb_free_pd(&window->pd->base);
	adapl_cancel_restore(cancel);
}

static void retire(struct window *window)
{
	if (window->owner)
		window->owner->window = NULL;
	window->owner = NULL;
	if (window->binds)
		return;
	if (window->ibv)
		close_window(window);
	adapl_list_del(&window->node);
	adapl_free(window);
}

int vrb_alloc_mw(struct adapl_pd *pd, bool for_conn, struct adapl_mw **out)
{
	struct vrb_mw *mw = calloc(1, sizeof(*mw));
	int err;

	if (!mw)
		return ENOMEM;
	mw->base.pd = pd;
	mw->type = for_conn ? IBV_MW_TYPE_2 : IBV_MW_TYPE_1;
	adapl_list_init(&mw->open);
	err = new_window(mw);
	if (err) {
		adapl_free(mw);
		return err;
	}
	*out = &mw->base;
	return 0;
}

void vrb_free_mw(struct adapl_mw *base)
{
	pthread_mutex_t *lock = &vrb_device(base->pd->dev)->window_lock;
	struct vrb_mw *mw = vrb_mw(base);

	pthread_mutex_lock(lock);
	/* Deregistering fails while a window is bound, so free even those with a bind posted. */
	adapl_list_for_each(node, &mw->open)
		close_window(adapl_container_of(node, struct window, open_node));
	if (mw->window)
		retire(mw->window);
	pthread_mutex_unlock(lock);
	adapl_free(mw);
}

/* A bind keeps its window, or NULL, in its scratch space. */
static void set_window(struct adapl_wr *wr, struct window *window)
{
	uintptr_t address = (uintptr_t)window;

	memcpy(wr->scratch, &address, sizeof(address));
}

static struct window *window_of(const struct adapl_wr *wr)
{
	uintptr_t address;

	memcpy(&address, wr->scratch, sizeof(address));
	return (struct window *)address;
}

static int choose_window(const struct vrb_conn *conn, struct adapl_wr *wr)
{
	struct vrb_mw *mw = vrb_mw(wr->bind.mw);
	struct window *last = mw->window;

	set_window(wr, NULL);
	wr->rkey = 0;
	/* Freeing is the one way to unbind that every driver has. */
	if (!wr->num_sge) {
		if (last)
			retire(last);
		return 0;
	}
	/* The new window comes first, so that it cannot have the last one's key. */
	if (!last || last->key_reserved || adapl_list_linked(&last->node) ||
	    (last->binds && last->qpn != conn->qpn)) {
		int err = new_window(mw);

		if (err)
			return err;
	}
	if (last && last != mw->window) {
		last->owner = NULL;
		retire(last);
	}
	/* Every driver's ibv_bind_mw() chooses this key too. */
	wr->rkey = ibv_inc_rkey(mw->window->ibv->rkey);
	mw->window->key_reserved = true;
	mw->window->binds++;
	mw->window->qpn = conn->qpn;
	set_window(wr, mw->window);
	return 0;
}

/* Chooses the window, and so the key, which the consumer gets before the device gets the bind. */
int vrb_prepare_bind(struct vrb_conn *conn, struct adapl_wr *wr)
{
	int err;

	pthread_mutex_lock(&conn->dev->window_lock);
	err = choose_window(conn, wr);
	pthread_mutex_unlock(&conn->dev->window_lock);
	return err;
}

static int bind_type_2(struct vrb_conn *conn, struct window *window, const struct ibv_mw_bind *bind,
		       uint32_t rkey)
{
	struct ibv_send_wr *bad, send = {
		.wr_id = bind->wr_id,
		.opcode = IBV_WR_BIND_MW,
		.send_flags = bind->send_flags,
		.bind_mw = { .mw = window->ibv, .rkey = rkey, .bind_info = bind->bind_info },
	};
	int err = ibv_post_send(conn->qp.ibv, &send, &bad);

	window->ibv->rkey = rkey;
	adapl_list_add(&conn->qp.windows, &window->node);
	return err;
}

static int bind_window(struct vrb_conn *conn, struct adapl_wr *wr, struct window *window,
		       unsigned int flags)
{
	struct ibv_mw_bind bind = {
		.wr_id = (uintptr_t)wr,
		.send_flags = flags,
		.bind_info = { .mr = vrb_mr(wr->bind.mr)->ibv,
			       .addr = wr->sge->virtual_address,
			       .length = wr->sge->segment_length,
			       .mw_access_flags = vrb_remote_access(conn->dev, wr->bind.access) },
	};

	window->key_reserved = false;
	return window->ibv->type == IBV_MW_TYPE_1 ? ibv_bind_mw(conn->qp.ibv, window->ibv, &bind) :
						    bind_type_2(conn, window, &bind, wr->rkey);
}

int vrb_post_bind(struct vrb_conn *conn, struct adapl_wr *wr)
{
	unsigned int flags = wr->flags & ADAPL_WR_FENCE ? IBV_SEND_FENCE : 0;
	struct window *window = window_of(wr);
	int err;

	pthread_mutex_lock(&conn->dev->window_lock);
	/* An unbind, or a bind whose RMR was freed while it was in the backlog. */
	if (!window || !window->ibv)
		err = vrb_post_empty_write(conn, (uintptr_t)wr, flags);
	else
		err = bind_window(conn, wr, window, flags | IBV_SEND_SIGNALED);
	pthread_mutex_unlock(&conn->dev->window_lock);
	return err;
}

/* After a bind that failed, neither the window's key nor what it still exposes is known. */
void vrb_bind_done(struct vrb_conn *conn, struct adapl_wr *wr, bool bound)
{
	struct window *window = window_of(wr);

	if (!window)
		return;
	set_window(wr, NULL);
	pthread_mutex_lock(&conn->dev->window_lock);
	adapl_assert(window->binds);
	window->binds--;
	if (!bound || !window->owner)
		retire(window);
	pthread_mutex_unlock(&conn->dev->window_lock);
}

/* A queue pair cannot be destroyed while a window is bound to it. */
void vrb_release_windows(struct vrb_conn *conn)
{
	for (struct adapl_wr *wr = conn->queues->sq.head; wr; wr = wr->next)
		if (wr->op == ADAPL_OP_BIND)
			vrb_bind_done(conn, wr, false);
	pthread_mutex_lock(&conn->dev->window_lock);
	adapl_list_for_each(node, &conn->qp.windows)
		retire(adapl_container_of(node, struct window, node));
	adapl_assert(adapl_list_empty(&conn->qp.windows));
	pthread_mutex_unlock(&conn->dev->window_lock);
}
