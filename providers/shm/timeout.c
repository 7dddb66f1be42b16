/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The poll time-out. Nobody is woken for a target in polling mode, and it does not say when it
 * stops. So an initiator whose requests make no progress looks at the target's count of polls, and
 * wakes the target's thread if that count does not change.
 */
#include "providers/shm/ring.h"
#include "providers/shm/thread.h"

/* Nanoseconds. */
enum {
	/* Without progress, before an initiator that is polling looks at the count. */
	PROGRESS_TIMEOUT = 16000,
	/* For which the count must stay unchanged. */
	SAMPLE_TIME = 2000,
};

/* Each request that is polled for saves its initiator a system call. */
enum {
	BREAK_EVEN = 128
};

/* The second of two polls began after our first sample, and so has seen our requests. */
static bool has_stopped_polling(const struct shm_doorbells *doorbells)
{
	uint32_t first = atomic_load_explicit(&doorbells->polls, memory_order_relaxed), last;
	uint64_t deadline = adapl_now() + SAMPLE_TIME;

	do {
		adapl_cpu_relax();
		last = atomic_load_explicit(&doorbells->polls, memory_order_relaxed);
	} while (last - first < 2 * SHM_POLL_STEP && adapl_now() < deadline);
	return last - first < 2 * SHM_POLL_STEP && last % SHM_POLL_STEP == 0;
}

/* Returns whether the target is still polling. An untrusted one does not show its count. */
static bool check_target(struct shm_conn *conn)
{
	if (conn->peer && !shm_target_polls(conn))
		return false;
	if (conn->peer && !has_stopped_polling(conn->remote_doorbells))
		return true;
	/* The doorbell orders it before shm_take_timeout(). */
	atomic_store_explicit(&conn->local->timed_out, true, memory_order_relaxed);
	shm_wake_thread(conn);
	return false;
}

static struct shm_conn *first_waiting(struct shm_pollset *set)
{
	return adapl_container_of(set->waiting.next, struct shm_conn, waiting_node);
}

/* Checks one connection for each call, round robin. */
void shm_check_next_target(struct shm_pollset *set)
{
	struct shm_conn *conn = first_waiting(set);
	uint64_t now;

	adapl_list_del(&conn->waiting_node);
	if (!conn->soft.qp->sq.head)
		return;
	now = adapl_now();
	if (!conn->waiting_since) {
		conn->waiting_since = now;
	} else if (now - conn->waiting_since >= PROGRESS_TIMEOUT) {
		if (!check_target(conn))
			return;
		conn->waiting_since = now;
	}
	adapl_list_add(&set->waiting, &conn->waiting_node);
}

void shm_check_targets(struct shm_pollset *set)
{
	while (!adapl_list_empty(&set->waiting)) {
		struct shm_conn *conn = first_waiting(set);

		adapl_list_del(&conn->waiting_node);
		if (conn->soft.qp->sq.head)
			check_target(conn);
	}
}

static bool caller_polls_target(const struct shm_conn *conn)
{
	const struct shm_device *dev = shm_dev(conn);

	return conn->peer && conn->pid == dev->pid &&
	       atomic_load_explicit(&conn->remote_doorbells->poller, memory_order_relaxed) ==
		       shm_thread_id(dev);
}

/* A thread that runs both ends cannot poll the target before its post returns. */
void shm_check_after_post(struct shm_conn *conn)
{
	struct shm_pollset *set = shm_set(conn);

	if (set->sleeper == ADAPL_WAKE_WAITER || !caller_polls_target(conn))
		shm_check_targets(set);
}

/* A consumer that is polling after all has taken the requests by now. */
void shm_take_timeout(struct shm_conn *conn)
{
	if (conn->remote->timed_out && atomic_exchange(&conn->remote->timed_out, false) &&
	    shm_peek(&conn->in[SHM_REQUESTS]) && !conn->soft.starved)
		adapl_poll_timed_out(soft_worker(&conn->soft), BREAK_EVEN);
}
