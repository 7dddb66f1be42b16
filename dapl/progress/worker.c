/* SPDX-License-Identifier: BSD-2-Clause */
/* Starting workers, choosing one for new endpoints, and merging two. */
#include "dapl/object/work.h"
#include "dapl/progress/progress.h"

unsigned int adapl_worker_index(const struct adapl_worker *worker)
{
	return worker->index;
}

/* Initialises the next worker, without counting it in `num_workers`. */
static struct adapl_worker *new_worker(struct adapl_ia *ia)
{
	const size_t kept = offsetof(struct adapl_worker, free_work);
	struct adapl_worker **slot = &ia->workers[ia->num_workers], *worker;

	if (!*slot)
		*slot = adapl_alloc_aligned(sizeof(**slot));
	worker = *slot;
	if (!worker)
		return NULL;
	memset((char *)worker + kept, 0, sizeof(*worker) - kept);
	worker->ia = ia;
	worker->root = worker;
	worker->lmrs = ia->lmrs.table;
	worker->post = ia->ops->post;
	worker->post_recv = ia->ops->post_recv;
	worker->inject_send = ia->ops->inject_send;
	worker->inject_write = ia->ops->inject_write;
	adapl_progress_init(&worker->progress);
	return worker;
}

static bool poll_nothing(struct adapl_pollset *set)
{
	(void)set;
	return false;
}

int adapl_base_worker_init(struct adapl_ia *ia)
{
	struct adapl_worker *base = new_worker(ia);

	if (!base)
		return ENOMEM;
	base->poll = poll_nothing;
	/* The base worker has no thread, so it stays in polling mode. */
	base->progress.polled = true;
	ia->num_workers++;
	return 0;
}

static int start(struct adapl_worker *worker)
{
	struct adapl_ia *ia = worker->ia;
	int err = adapl_loop_init(&worker->loop, ia, worker);

	if (err)
		return err;
	err = ia->ops->open_pollset(ia->dev, worker, &worker->pollset);
	if (err)
		goto destroy_loop;
	worker->pollset->worker = worker;
	err = adapl_loop_start(&worker->loop, adapl_serve);
	if (!err) {
		adapl_preempt_caller(worker);
		return 0;
	}
	ia->ops->close_pollset(worker->pollset);
destroy_loop:
	adapl_loop_destroy(&worker->loop);
	return err;
}

int adapl_worker_start(struct adapl_ia *ia)
{
	struct adapl_worker *worker = new_worker(ia);
	int err;

	if (!worker)
		return ENOMEM;
	worker->index = ia->num_workers - 1;
	worker->max_message = ia->dev->caps.max_message;
	worker->poll = ia->ops->poll;
	adapl_worker_lock(worker);
	err = start(worker);
	if (!err)
		ia->num_workers++;
	adapl_worker_unlock(worker);
	return err;
}

/* If no new worker can be started, the least used one is shared. */
struct adapl_worker *adapl_worker_choose(struct adapl_ia *ia)
{
	struct adapl_worker *least = ia->workers[1]->root;

	for (unsigned int i = 2; i < ia->num_workers; i++)
		if (ia->workers[i]->root->objects < least->objects)
			least = ia->workers[i]->root;
	if (least->objects && ia->num_workers <= ADAPL_MAX_WORKERS && !adapl_worker_start(ia))
		return ia->workers[ia->num_workers - 1];
	return least;
}

static bool poll_merged(struct adapl_pollset *set)
{
	struct adapl_worker *root = set->worker;
	bool worked = root->ia->ops->poll(set);

	for (struct adapl_worker *merged = root->next_merged; merged; merged = merged->next_merged)
		worked |= adapl_poll(merged);
	return worked;
}

static void move_objects(struct adapl_worker *from, struct adapl_worker *to)
{
	static const enum adapl_kind kinds[] = { ADAPL_EP, ADAPL_PEER, ADAPL_SRQ, ADAPL_EVD,
						 ADAPL_CNO };

	for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++) {
		adapl_list_for_each(node, &from->ia->objects[kinds[i]]) {
			struct adapl_object *obj =
				adapl_container_of(node, struct adapl_object, node);

			if (obj->worker == from)
				adapl_object_move(obj, to);
		}
	}
}

/* Connections stay in their poll sets, since a queue pair cannot change its completion queue. */
struct adapl_worker *adapl_worker_merge(struct adapl_worker *a, struct adapl_worker *b)
{
	struct adapl_worker *root = a->objects >= b->objects ? a : b, *other = root == a ? b : a;
	struct adapl_worker **end = &root->next_merged;

	if (a == b)
		return a;
	adapl_assert(!a->depth && !b->depth);
	adapl_worker_acquire(root);
	adapl_worker_acquire(other);
	/* A waiter that sleeps has to register its interest in the other's completions. */
	adapl_poll_again(root);
	adapl_poll_again(other);
	move_objects(other, root);
	adapl_work_free_pool(other);
	while (*end)
		end = &(*end)->next_merged;
	*end = other;
	for (struct adapl_worker *merged = other; merged; merged = merged->next_merged)
		merged->root = root;
	other->poll = root->ia->ops->poll;
	root->poll = poll_merged;
	adapl_worker_release(other);
	adapl_worker_release(root);
	return root;
}

static bool has_waiters(struct adapl_worker *worker)
{
	bool any;

	adapl_worker_lock(worker);
	any = !adapl_list_empty(&worker->progress.waiters);
	adapl_worker_unlock(worker);
	return any;
}

void adapl_stop_threads(struct adapl_ia *ia)
{
	/* Every waiter has been released, but may not have run yet. */
	for (unsigned int i = 0; i < ia->num_workers; i++) {
		while (has_waiters(ia->workers[i])) {
			adapl_ia_unlock(ia);
			adapl_short_sleep();
			adapl_ia_lock(ia);
		}
	}
	/* Any of them may be in a program's free(), which can call DAT. */
	adapl_ia_unlock(ia);
	for (unsigned int i = 1; i < ia->num_workers; i++)
		adapl_loop_stop(&ia->workers[i]->loop);
	adapl_loop_stop(&ia->loop);
	adapl_ia_lock(ia);
}

void adapl_workers_destroy(struct adapl_ia *ia)
{
	while (ia->num_workers > 1) {
		struct adapl_worker *worker = ia->workers[--ia->num_workers];

		adapl_worker_lock(worker);
		ia->ops->close_pollset(worker->pollset);
		adapl_loop_destroy(&worker->loop);
		adapl_work_free_pool(worker);
		adapl_worker_unlock(worker);
	}
}
