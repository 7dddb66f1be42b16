/* SPDX-License-Identifier: BSD-2-Clause */
/* Accepts clients, and bounds what those that send no request can hold, and for how long. */
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/epoll.h>

#include <anydapl/socket.h>

enum {
	ACCEPT_BATCH = 16,
	/* A request may bring this many descriptors, which older clients must leave room for. */
	SPARE_DESCRIPTORS = 3,
};

static const uint64_t shortage_pause = 20 * ADAPL_MS;

static struct adapl_client *oldest(const struct adapl_acceptor *acceptor)
{
	return adapl_container_of(acceptor->pending.next, struct adapl_client, node);
}

void adapl_client_done(struct adapl_client *client)
{
	adapl_list_del(&client->node);
	client->acceptor->num_pending--;
}

static void drop(struct adapl_client *client)
{
	adapl_client_done(client);
	client->acceptor->ops->destroy(client);
}

/* An authenticated client gets its whole time limit, since a busy host can take seconds. */
static bool may_drop(const struct adapl_client *client)
{
	return !client->authenticated || client->due <= adapl_now();
}

/*
 * Reads first, since the request may have arrived meanwhile. Returns whether the client is no
 * longer pending.
 */
static bool read_or_drop(struct adapl_client *client, const char *cause)
{
	struct adapl_acceptor *acceptor = client->acceptor;
	unsigned int before = acceptor->num_pending;

	acceptor->ops->read(client);
	if (acceptor->num_pending < before)
		return true;
	if (!may_drop(client))
		return false;
	adapl_log(acceptor->ia, ADAPL_LOG_CM, "dropping a client that has sent no request: %s",
		  cause);
	drop(client);
	return true;
}

static struct adapl_client *oldest_to_drop(const struct adapl_acceptor *acceptor)
{
	for (struct adapl_list *node = acceptor->pending.next; node != &acceptor->pending;
	     node = node->next) {
		struct adapl_client *client = adapl_container_of(node, struct adapl_client, node);

		if (may_drop(client))
			return client;
	}
	return NULL;
}

static bool make_room(struct adapl_acceptor *acceptor, const char *cause)
{
	struct adapl_client *client;

	while ((client = oldest_to_drop(acceptor)))
		if (read_or_drop(client, cause))
			return true;
	return false;
}

static void expire(struct adapl_timer *timer)
{
	struct adapl_acceptor *acceptor = adapl_container_of(timer, struct adapl_acceptor, expiry);
	uint64_t now = adapl_now();

	while (acceptor->num_pending && oldest(acceptor)->due <= now)
		read_or_drop(oldest(acceptor), "its time is up");
	if (acceptor->num_pending)
		adapl_timer_start(acceptor->watch.loop, timer, oldest(acceptor)->due - now);
}

static void admit(struct adapl_acceptor *acceptor, int fd)
{
	struct adapl_client *client = acceptor->ops->admit(acceptor, fd);

	if (!client)
		return;
	while (acceptor->num_pending &&
	       !adapl_has_spare_descriptors(acceptor->ia, SPARE_DESCRIPTORS))
		if (!make_room(acceptor, "descriptors are short"))
			break;
	client->acceptor = acceptor;
	client->due = adapl_now() + acceptor->request_time;
	adapl_list_add(&acceptor->pending, &client->node);
	acceptor->num_pending++;
	acceptor->ops->read(client);
	if (acceptor->num_pending > ADAPL_MAX_PENDING)
		make_room(acceptor, "there are too many");
	if (acceptor->num_pending && !adapl_list_linked(&acceptor->expiry.node))
		adapl_timer_start(acceptor->watch.loop, &acceptor->expiry, acceptor->request_time);
}

static void resume(struct adapl_timer *timer)
{
	struct adapl_acceptor *acceptor = adapl_container_of(timer, struct adapl_acceptor, resume);

	adapl_watch_modify(&acceptor->watch, EPOLLIN);
}

/* The socket stays readable, so without a pause the thread would spin. */
static void pause_accepting(struct adapl_acceptor *acceptor)
{
	adapl_watch_modify(&acceptor->watch, 0);
	adapl_timer_start(acceptor->watch.loop, &acceptor->resume, shortage_pause);
}

static void pause_for_shortage(struct adapl_acceptor *acceptor, const char *cause)
{
	if (!acceptor->warned)
		adapl_log(acceptor->ia, ADAPL_LOG_WARN, "connection requests have to wait: %s",
			  cause);
	acceptor->warned = true;
	pause_accepting(acceptor);
}

/*
 * Only the first accept4() is sure to have a client waiting, so only its failure shows a shortage.
 */
static void ready(struct adapl_watch *watch, uint32_t events)
{
	struct adapl_acceptor *acceptor = adapl_container_of(watch, struct adapl_acceptor, watch);
	const char *cause = acceptor->ops->must_pause ? acceptor->ops->must_pause() : NULL;

	(void)events;
	if (cause) {
		pause_for_shortage(acceptor, cause);
		return;
	}
	for (int i = 0; i < ACCEPT_BATCH; i++) {
		int fd, err;

		if (acceptor->num_pending >= ADAPL_MAX_PENDING && !oldest_to_drop(acceptor)) {
			pause_accepting(acceptor);
			return;
		}
		fd = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
		if (fd >= 0) {
			acceptor->warned = false;
			admit(acceptor, fd);
			continue;
		}
		err = errno;
		if (!i && err != EAGAIN && err != ECONNABORTED &&
		    !make_room(acceptor, strerror(err)))
			pause_for_shortage(acceptor, strerror(err));
		return;
	}
}

int adapl_acceptor_start(struct adapl_acceptor *acceptor, struct adapl_ia *ia,
			 const struct adapl_acceptor_ops *ops, int fd, uint64_t request_time)
{
	acceptor->ops = ops;
	acceptor->ia = ia;
	acceptor->request_time = request_time;
	acceptor->watch = (struct adapl_watch){ .fd = fd, .ready = ready };
	adapl_list_init(&acceptor->pending);
	adapl_timer_init(&acceptor->resume, resume);
	adapl_timer_init(&acceptor->expiry, expire);
	return listen(fd, INT_MAX) ? errno :
				     adapl_watch_add(adapl_ia_loop(ia), &acceptor->watch, EPOLLIN);
}

void adapl_acceptor_stop(struct adapl_acceptor *acceptor)
{
	while (acceptor->num_pending)
		drop(oldest(acceptor));
	adapl_timer_stop(&acceptor->resume);
	adapl_timer_stop(&acceptor->expiry);
	adapl_watch_remove(&acceptor->watch);
}
