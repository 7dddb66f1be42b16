/* SPDX-License-Identifier: BSD-2-Clause */
/* Polling a worker's endpoint, and waking for its work. */
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "providers/ofi/fab.h"

enum {
	BATCH = 16,
	DRAIN_BATCHES = 256,
	/* A batch of these can outlast the poll time-out. */
	LONG_PACKET = 2048,
};

/*
 * Of the timer, in nanoseconds. The longest is for an adapter with one endpoint. A wake-up can cost
 * over 100 us in a busy virtual machine, and an idle adapter must take under 1% of a core.
 */
enum {
	MIN_PERIOD = 50000,
	MAX_PERIOD = 25000000,
};

static const uint64_t trim_period = 250 * ADAPL_MS;

static void complete(struct fab_endpoint *endpoint, void *context, size_t length, int err)
{
	struct fab_buffer *buffer = adapl_container_of(context, struct fab_buffer, context);
	struct fab_header *header;
	struct fab_conn *conn;

	if (!buffer->is_receive) {
		fab_complete_send(buffer, err);
		return;
	}
	/* The next poll posts it, so that the consumer can answer first. */
	adapl_list_add(&endpoint->unposted, &buffer->node);
	header = err ? NULL : fab_table_find(&endpoint->conns, buffer->bytes, length);
	if (!header)
		return;
	conn = adapl_container_of(header, struct fab_conn, header);
	if (conn->peer)
		conn->peer->injected = 0;
	if (length >= LONG_PACKET)
		soft_poll_timer_restart_early(&conn->set->poll_timer);
	soft_channel_input(&conn->channel, buffer->bytes + sizeof(*header),
			   length - sizeof(*header));
}

/* An injected packet has no context. Its peer has gone, which the inner connection shows. */
static ADAPL_COLD bool take_error(struct fab_endpoint *endpoint)
{
	struct fi_cq_err_entry entry = { 0 };

	if (fi_cq_readerr(endpoint->cq, &entry, 0) <= 0)
		return false;
	adapl_log(endpoint->domain->ia, ADAPL_LOG_CM, "a packet has failed on the fabric: %s",
		  fab_lib.strerror(abs(entry.err)));
	if (entry.op_context)
		complete(endpoint, entry.op_context, 0, entry.err ? abs(entry.err) : FI_EOTHER);
	return true;
}

static bool poll_endpoint(struct fab_endpoint *endpoint)
{
	struct fi_cq_msg_entry entries[BATCH];
	ssize_t count;
	bool worked;
	int cancel;

	if (!fab_begin_call(endpoint, &cancel))
		return false;
	fab_post_receives(endpoint);
	count = fi_cq_read(endpoint->cq, entries, BATCH);
	for (ssize_t i = 0; i < count; i++)
		complete(endpoint, entries[i].op_context, entries[i].len, 0);
	worked = count > 0 || (count == -FI_EAVAIL && take_error(endpoint));
	if (adapl_unlikely(!adapl_list_empty(&endpoint->congested)))
		worked |= fab_retry_sends(endpoint);
	fab_end_call(endpoint, cancel);
	return worked;
}

/* psm3's descriptor does not wake for arrivals, rxd retransmits only when polled, shm has none. */
static bool needs_timer(const struct fab_pollset *set)
{
	const struct fab_endpoint *endpoint = set->endpoint;

	return !endpoint->domain->wakes || endpoint->wait_fd < 0 ||
	       !adapl_list_empty(&endpoint->congested);
}

static void start_timer(struct fab_pollset *set, uint64_t period)
{
	set->period = period;
	adapl_timer_start(set->base.loop, &set->timer, period);
}

/* Follows a send or an arrival, after which more is likely. */
static void poll_soon(struct fab_pollset *set)
{
	if (set->armed != ADAPL_WAKE_NOBODY && set->period != MIN_PERIOD && needs_timer(set))
		start_timer(set, MIN_PERIOD);
}

static void trim_later(struct fab_pollset *set)
{
	if (adapl_unlikely(fab_has_grown(set->endpoint)) &&
	    !adapl_list_linked(&set->trim_timer.node))
		adapl_timer_start(set->base.loop, &set->trim_timer, trim_period);
}

static void trim(struct adapl_timer *timer)
{
	struct fab_pollset *set = adapl_container_of(timer, struct fab_pollset, trim_timer);
	int cancel;

	if (!fab_begin_call(set->endpoint, &cancel))
		return;
	fab_trim_buffers(set->endpoint);
	fab_end_call(set->endpoint, cancel);
	trim_later(set);
}

void fab_start_send_timers(struct fab_pollset *set)
{
	soft_poll_timer_restart_early(&set->poll_timer);
	poll_soon(set);
	trim_later(set);
}

/* It waits an eighth of the time for which it has been idle, so that two such ends speed up. */
static void timer_expired(struct adapl_timer *timer)
{
	struct fab_pollset *set = adapl_container_of(timer, struct fab_pollset, timer);
	uint64_t longest = (uint64_t)MAX_PERIOD * set->endpoint->domain->num_endpoints;
	uint64_t period = MIN(set->period + set->period / 8, longest);

	set->period = 0;
	if (set->armed == ADAPL_WAKE_NOBODY)
		return;
	/* During an exit only that thread can poll, so it is woken in case it waits. */
	if ((poll_endpoint(set->endpoint) | soft_channel_progress(&set->base, false)) ||
	    fab_is_exiting()) {
		adapl_poll_again(set->base.base.worker);
		period = MIN_PERIOD;
	}
	if (needs_timer(set) && !set->period)
		start_timer(set, period);
}

bool fab_poll(struct adapl_pollset *base)
{
	struct fab_pollset *set = fab_pollset_of(base);
	bool worked;

	if (!set->endpoint)
		return false;
	worked = poll_endpoint(set->endpoint);
	worked |= soft_channel_progress(&set->base, adapl_is_polled(base->worker));
	/* The acknowledgement or empty poll that follows work restarts the timer. */
	if (worked)
		poll_soon(set);
	else
		soft_poll_timer_restart(&set->poll_timer, adapl_now());
	return worked;
}

void fab_drain(struct fab_pollset *set)
{
	for (int i = 0; i < DRAIN_BATCHES && poll_endpoint(set->endpoint); i++)
		;
	soft_channel_progress(&set->base, false);
	adapl_poll_again(set->base.base.worker);
}

static bool may_sleep(struct fab_endpoint *endpoint)
{
	struct fid *cq = &endpoint->cq->fid;
	bool idle;
	int cancel;

	if (!fab_begin_call(endpoint, &cancel))
		return true;
	idle = !fab_post_receives(endpoint) &&
	       (endpoint->wait_fd < 0 || fi_trywait(endpoint->fabric, &cq, 1) != -FI_EAGAIN);
	fab_end_call(endpoint, cancel);
	return idle;
}

void fab_arm(struct adapl_pollset *base, enum adapl_sleeper whom)
{
	struct fab_pollset *set = fab_pollset_of(base);

	set->armed = whom;
	if (whom == ADAPL_WAKE_WAITER)
		set->sleep_fd = set->watch.fd;
	if (set->watch.fd >= 0)
		adapl_watch_modify(&set->watch, whom == ADAPL_WAKE_THREAD ? EPOLLIN : 0);
	if (!set->endpoint)
		return;
	soft_poll_timer_restart(&set->poll_timer, adapl_now());
	if (whom == ADAPL_WAKE_NOBODY)
		return;
	if (!set->period && needs_timer(set))
		start_timer(set, MIN_PERIOD);
	if (!may_sleep(set->endpoint))
		adapl_poll_again(base->worker);
}

int fab_sleep(struct adapl_pollset *base, const struct timespec *timeout)
{
	struct fab_pollset *set = fab_pollset_of(base);

	return adapl_sleep_on(set->sleep_fd, set->wake_fd, timeout, NULL);
}

void fab_wake(struct adapl_pollset *base)
{
	adapl_eventfd_raise(fab_pollset_of(base)->wake_fd);
}

int fab_start_pollset(struct fab_pollset *set)
{
	struct fab_domain *domain = fab_domain_of(set->base.domain);
	int err;

	adapl_assert(adapl_ia_is_locked(domain->ia));
	if (set->endpoint)
		return 0;
	err = domain->spare ? 0 : fab_open_endpoint(domain, &domain->spare);
	if (err)
		return err;
	set->watch.fd = domain->spare->wait_fd;
	err = set->watch.fd < 0 ? 0 : adapl_watch_add(set->base.loop, &set->watch, 0);
	if (err) {
		set->watch.fd = -1;
		return err;
	}
	set->endpoint = domain->endpoints[domain->num_endpoints++] = domain->spare;
	domain->spare = NULL;
	/* Whoever is asleep lacks the new descriptor, and arms again on waking. */
	adapl_poll_again(set->base.base.worker);
	return 0;
}

int fab_open_pollset(struct soft_domain *domain, struct adapl_worker *worker,
		     struct soft_pollset **out)
{
	struct fab_pollset *set = calloc(1, sizeof(*set));
	int err;

	if (!set)
		return ENOMEM;
	set->watch = (struct adapl_watch){ .fd = -1 };
	adapl_timer_init(&set->timer, timer_expired);
	adapl_timer_init(&set->trim_timer, trim);
	set->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	err = set->wake_fd < 0 ? errno : soft_poll_timer_open(&set->poll_timer, worker);
	if (err)
		goto free_set;
	err = soft_open_pollset(fab_domain_of(domain)->tcp, worker, &set->tcp);
	if (!err) {
		*out = &set->base;
		return 0;
	}
	soft_poll_timer_close(&set->poll_timer);
free_set:
	if (set->wake_fd >= 0)
		close(set->wake_fd);
	adapl_free(set);
	return err;
}

/* The endpoint stays for fab_linger(). */
void fab_close_pollset(struct soft_pollset *base)
{
	struct fab_pollset *set = fab_pollset_of(&base->base);

	adapl_timer_stop(&set->timer);
	adapl_timer_stop(&set->trim_timer);
	if (set->watch.fd >= 0)
		adapl_watch_remove(&set->watch);
	soft_close_pollset(set->tcp);
	soft_poll_timer_close(&set->poll_timer);
	close(set->wake_fd);
	adapl_free(set);
}

/* All are polled, since one may be another's peer. */
void fab_linger(struct fab_domain *domain)
{
	for (bool waiting = true; waiting;) {
		bool worked = false;

		waiting = false;
		for (unsigned int i = 0; i < domain->num_endpoints; i++) {
			worked |= poll_endpoint(domain->endpoints[i]);
			waiting |= fab_is_lingering(domain->endpoints[i]);
		}
		if (waiting && !worked)
			adapl_short_sleep();
	}
}
