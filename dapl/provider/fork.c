/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * fork(). The child has no adapter threads, and must not keep the parent's connections open, so
 * there the inherited descriptors are closed and the inherited handles become invalid. An adapter
 * is tracked while it opens and closes too, or a child could inherit a lock of librdmacm's, held.
 */
#include <unistd.h>

#include "dapl/progress/discard.h"
#include "dapl/object/ia.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct adapl_list adapters = { &adapters, &adapters };

static struct adapl_ia *adapter_of(struct adapl_list *node)
{
	return adapl_container_of(node, struct adapl_ia, open_node);
}

static void prepare(void)
{
	pthread_mutex_lock(&mutex);
	adapl_list_for_each(node, &adapters)
		adapl_lock(adapter_of(node));
	adapl_pools_lock();
}

static void in_parent(void)
{
	adapl_pools_unlock();
	adapl_list_for_each(node, &adapters)
		adapl_unlock(adapter_of(node));
	pthread_mutex_unlock(&mutex);
}

static void abandon(struct adapl_ia *ia)
{
	ia->lock.forked = true;
	if (!ia->dev)
		return;
	if (ia->ops->forked)
		ia->ops->forked(ia->dev);
	adapl_list_for_each(node, &ia->loop.watches)
		close(adapl_container_of(node, struct adapl_watch, node)->fd);
	close(ia->loop.epoll_fd);
}

static void in_child(void)
{
	/* Kept on a list, so that leak checkers do not blame the child for them. */
	static struct adapl_list abandoned = { &abandoned, &abandoned };
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	adapl_pools_unlock();
	adapl_forget_discards();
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

void adapl_try_each_open(void (*visit)(struct adapl_ia *ia))
{
	if (pthread_mutex_trylock(&mutex))
		return;
	adapl_list_for_each(node, &adapters) {
		struct adapl_ia *ia = adapter_of(node);
		uint64_t deadline = adapl_now() + 1000 * ADAPL_MS;
		bool locked;

		while (!(locked = adapl_try_lock(ia)) && adapl_now() < deadline)
			adapl_short_sleep();
		if (locked && ia->obj.kind == ADAPL_IA)
			visit(ia);
		if (locked)
			adapl_unlock(ia);
	}
	pthread_mutex_unlock(&mutex);
}

void adapl_fork_forget(struct adapl_ia *ia)
{
	pthread_mutex_lock(&mutex);
	adapl_list_del(&ia->open_node);
	pthread_mutex_unlock(&mutex);
}
