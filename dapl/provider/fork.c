/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * fork(). The child has no adapter threads, and must not keep the parent's connections open, so
 * there the inherited descriptors are closed and the inherited handles become invalid. An adapter
 * is tracked while it opens and closes too, or a child could inherit a lock of librdmacm's, held.
 */
#include <unistd.h>

#include "dapl/provider/provider.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct adapl_list adapters = { &adapters, &adapters };

static struct adapl_ia *adapter_of(struct adapl_list *node)
{
	return adapl_container_of(node, struct adapl_ia, open_node);
}

static void prepare(void)
{
	pthread_mutex_lock(&mutex);
	adapl_list_for_each(node, &adapters) {
		adapl_ia_lock(adapter_of(node));
		adapl_lock_all_workers(adapter_of(node));
	}
	adapl_pools_lock();
}

static void in_parent(void)
{
	adapl_pools_unlock();
	adapl_list_for_each(node, &adapters) {
		adapl_unlock_all_workers(adapter_of(node));
		adapl_ia_unlock(adapter_of(node));
	}
	pthread_mutex_unlock(&mutex);
}

static void close_descriptors(struct adapl_loop *loop)
{
	adapl_list_for_each(node, &loop->watches)
		close(adapl_container_of(node, struct adapl_watch, node)->fd);
	close(loop->epoll_fd);
}

static void abandon(struct adapl_ia *ia)
{
	ia->forked = true;
	for (unsigned int i = 0; i < ia->num_workers; i++)
		ia->workers[i]->root->lock.forked = true;
	if (!ia->dev)
		return;
	if (ia->ops->forked)
		ia->ops->forked(ia->dev);
	for (unsigned int i = 1; i < ia->num_workers; i++)
		close_descriptors(&ia->workers[i]->loop);
	close_descriptors(&ia->loop);
}

static void in_child(void)
{
	/* Kept on a list, so that leak checkers do not report them in the child. */
	static struct adapl_list abandoned = { &abandoned, &abandoned };
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	adapl_pools_unlock();

	adapl_list_for_each(node, &adapters) {
		abandon(adapter_of(node));
		adapl_list_del(node);
		adapl_list_add(&abandoned, node);
	}
	pthread_mutex_unlock(&mutex);
	pthread_setcancelstate(cancel_state, NULL);
}

static int install_error;

static void install(void)
{
	install_error = pthread_atfork(prepare, in_parent, in_child);
}

/* The first try is outside the mutex, which a child would otherwise inherit locked. */
int adapl_fork_track(struct adapl_ia *ia)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	int err;

	pthread_once(&once, install);
	pthread_mutex_lock(&mutex);
	if (install_error)
		install();
	err = install_error;
	if (!err)
		adapl_list_add(&adapters, &ia->open_node);
	pthread_mutex_unlock(&mutex);
	return err;
}

static bool try_worker(struct adapl_worker *worker, uint64_t deadline)
{
	while (worker == worker->root && !adapl_try_lock(&worker->lock)) {
		if (adapl_now() >= deadline)
			return false;
		adapl_short_sleep();
	}
	return true;
}

static void try_visit(struct adapl_ia *ia, void (*visit)(struct adapl_ia *ia))
{
	uint64_t deadline = adapl_now() + 1000 * ADAPL_MS;
	unsigned int unlocked;

	while (pthread_mutex_trylock(&ia->mutex)) {
		if (adapl_now() >= deadline)
			return;
		adapl_short_sleep();
	}
	for (unlocked = ia->num_workers; unlocked; unlocked--)
		if (!try_worker(ia->workers[unlocked - 1], deadline))
			break;
	if (!unlocked && ia->obj.kind == ADAPL_IA)
		visit(ia);
	for (unsigned int i = unlocked; i < ia->num_workers; i++)
		if (ia->workers[i] == ia->workers[i]->root)
			adapl_worker_release(ia->workers[i]);
	pthread_mutex_unlock(&ia->mutex);
}

void adapl_try_each_open(void (*visit)(struct adapl_ia *ia))
{
	if (pthread_mutex_trylock(&mutex))
		return;
	adapl_list_for_each(node, &adapters)
		try_visit(adapter_of(node), visit);
	pthread_mutex_unlock(&mutex);
}

void adapl_fork_forget(struct adapl_ia *ia)
{
	pthread_mutex_lock(&mutex);
	adapl_list_del(&ia->open_node);
	pthread_mutex_unlock(&mutex);
}
