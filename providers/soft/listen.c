/* SPDX-License-Identifier: BSD-2-Clause */
/* Accepts clients, and bounds what those that say nothing can hold, and for how long. */
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/epoll.h>

#include "dapl/progress/discard.h"
#include "providers/soft/listen.h"

enum {
	ACCEPT_BATCH = 16,
	/* A request may bring this many descriptors, which older clients must leave room for. */
	SPARE_DESCRIPTORS = 3,
};

static const uint64_t shortage_pause = 20 * ADAPL_MS;

static struct soft_client *oldest(const struct soft_listener *listener)
{
	return adapl_container_of(listener->silent.next, struct soft_client, node);
}

void soft_client_heard(struct soft_client *client)
{
	adapl_list_del(&client->node);
	client->listener->num_silent--;
}

static void drop(struct soft_client *client)
{
	soft_client_heard(client);
	client->listener->ops->destroy(client);
}

/* One that has shown the key keeps all of its time, since a busy host can take seconds. */
static bool is_dispensable(const struct soft_client *client)
{
	return !client->has_key || client->due <= adapl_now();
}

/* Its request may have come while we were busy, or stopped. Returns whether it has left. */
static bool dismiss(struct soft_client *client, const char *cause)
{
	struct soft_listener *listener = client->listener;
	unsigned int before = listener->num_silent;

	listener->ops->hear(client);
	if (listener->num_silent < before)
		return true;
	if (!is_dispensable(client))
		return false;
	adapl_log(listener->ia, ADAPL_LOG_CM, "dropping a client that has sent no request: %s",
		  cause);
	drop(client);
	return true;
}

static struct soft_client *oldest_dispensable(const struct soft_listener *listener)
{
	for (struct adapl_list *node = listener->silent.next; node != &listener->silent;
	     node = node->next) {
		struct soft_client *client = adapl_container_of(node, struct soft_client, node);

		if (is_dispensable(client))
			return client;
	}
	return NULL;
}

static bool make_room(struct soft_listener *listener, const char *cause)
{
	struct soft_client *client;

	while ((client = oldest_dispensable(listener)))
		if (dismiss(client, cause))
			return true;
	return false;
}

static void expire(struct adapl_timer *timer)
{
	struct soft_listener *listener = adapl_container_of(timer, struct soft_listener, expiry);
	uint64_t now = adapl_now();

	while (listener->num_silent && oldest(listener)->due <= now)
		dismiss(oldest(listener), "its time is up");
	if (listener->num_silent)
		adapl_timer_start(listener->ia, timer, oldest(listener)->due - now);
}

static void admit(struct soft_listener *listener, int fd)
{
	struct soft_client *client = listener->ops->admit(listener, fd);

	if (!client)
		return;
	while (listener->num_silent &&
	       !adapl_has_spare_descriptors(listener->ia, SPARE_DESCRIPTORS))
		if (!make_room(listener, "descriptors are short"))
			break;
	client->listener = listener;
	client->due = adapl_now() + listener->request_time;
	adapl_list_add(&listener->silent, &client->node);
	listener->num_silent++;
	listener->ops->hear(client);
	if (listener->num_silent > SOFT_MAX_PENDING)
		make_room(listener, "there are too many");
	if (listener->num_silent && !adapl_list_linked(&listener->expiry.node))
		adapl_timer_start(listener->ia, &listener->expiry, listener->request_time);
}

static void resume(struct adapl_timer *timer)
{
	struct soft_listener *listener = adapl_container_of(timer, struct soft_listener, resume);

	adapl_watch_modify(listener->ia, &listener->watch, EPOLLIN);
}

/* The socket stays readable, so without a pause the thread would spin. */
static void pause_accepting(struct soft_listener *listener)
{
	adapl_watch_modify(listener->ia, &listener->watch, 0);
	adapl_timer_start(listener->ia, &listener->resume, shortage_pause);
}

static void pause_for_shortage(struct soft_listener *listener, const char *cause)
{
	if (!listener->complained)
		adapl_log(listener->ia, ADAPL_LOG_WARN, "connection requests have to wait: %s",
			  cause);
	listener->complained = true;
	pause_accepting(listener);
}

/* Only the first try is sure to have a client waiting; the others can lack a descriptor anyway. */
static void ready(struct adapl_watch *watch, uint32_t events)
{
	struct soft_listener *listener = adapl_container_of(watch, struct soft_listener, watch);

	(void)events;
	if (listener->ops->takes_descriptors && adapl_discards_are_stuck()) {
		pause_for_shortage(listener, "another user has sent descriptors that do not close");
		return;
	}
	for (int i = 0; i < ACCEPT_BATCH; i++) {
		int fd, err;

		if (listener->num_silent >= SOFT_MAX_PENDING && !oldest_dispensable(listener)) {
			pause_accepting(listener);
			return;
		}
		fd = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
		if (fd >= 0) {
			listener->complained = false;
			admit(listener, fd);
			continue;
		}
		err = errno;
		if (!i && err != EAGAIN && err != ECONNABORTED &&
		    !make_room(listener, strerror(err)))
			pause_for_shortage(listener, strerror(err));
		return;
	}
}

int soft_listener_start(struct soft_listener *listener, struct adapl_ia *ia,
			const struct soft_listener_ops *ops, int fd, uint64_t request_time)
{
	listener->ops = ops;
	listener->ia = ia;
	listener->request_time = request_time;
	listener->watch = (struct adapl_watch){ .fd = fd, .ready = ready };
	adapl_list_init(&listener->silent);
	adapl_timer_init(&listener->resume, resume);
	adapl_timer_init(&listener->expiry, expire);
	return listen(fd, INT_MAX) ? errno : adapl_watch_add(ia, &listener->watch, EPOLLIN);
}

void soft_listener_stop(struct soft_listener *listener)
{
	while (listener->num_silent)
		drop(oldest(listener));
	adapl_timer_stop(&listener->resume);
	adapl_timer_stop(&listener->expiry);
	adapl_watch_remove(listener->ia, &listener->watch);
}
