/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How a peer finds out that there is work. A few busy connections are in the poll set: polled
 * directly, with nothing for the sender to do. On the others the sender rings a doorbell: it sets a
 * bit in the receiver's control page, and wakes the sleeper named there.
 */
#include <errno.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "providers/shm/ring.h"
#include "providers/shm/thread.h"

enum {
	/* Leaving the poll set costs a barrier, so joining takes this many polls with work. */
	BUSY_POLLS = 8,
	/* Failed attempts to join a full poll set, before it is checked for idle members. */
	MAX_MISSES = 1024,
	/* For a kernel that is short of memory. */
	DOORBELL_TRIES = 100,
	POLLS_PER_CHECK = 16,
};

/* Sequentially consistent, as `sleeper` is. Pairs with shm_arm() and poll_doorbells(). */
static void mark(struct shm_doorbells *doorbells, uint32_t index)
{
	atomic_fetch_or(&doorbells->rung[index / 64], UINT64_C(1) << index % 64);
	atomic_fetch_or(&doorbells->summary, 1U << index / 64 % SHM_GROUPS);
}

static void wake_waiter(struct shm_doorbells *doorbells)
{
	syscall(SYS_futex, &doorbells->summary, FUTEX_WAKE, 1, NULL, NULL, 0);
}

/* Nobody would ring again, so a doorbell that cannot be sent breaks the connection. */
void shm_wake_thread(struct shm_conn *conn)
{
	for (int tries = 0; tries < DOORBELL_TRIES; tries++) {
		/* send() is a cancellation point. A full socket holds a byte already. */
		if (syscall(SYS_sendto, conn->watch.fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL, NULL,
			    0) > 0 ||
		    errno == EAGAIN || errno == EPIPE || errno == ECONNRESET)
			return;
		adapl_short_sleep();
	}
	adapl_log(shm_ia(conn), ADAPL_LOG_WARN,
		  "cannot wake process %d, so the connection ends: %s", conn->pid, strerror(errno));
	/*
	 * Not by shutting the socket down: each end would assume that the other is dead, and not
	 * writing.
	 */
	adapl_timer_start(conn->soft.set->loop, &conn->doorbell_failure, 0);
}

/* Only the first to ring since the peer last polled this connection has to wake it. */
static bool first_to_ring(struct shm_conn *conn)
{
	uint32_t armed = SHM_ARMED;

	/* Pairs with the fence in shm_rearm(). */
	atomic_thread_fence(memory_order_seq_cst);
	return atomic_compare_exchange_strong(&conn->remote->doorbell, &armed, SHM_RUNG);
}

void shm_ring_doorbell(struct shm_conn *conn)
{
	struct shm_doorbells *doorbells = conn->remote_doorbells;
	uint32_t sleeper = ADAPL_WAKE_THREAD;

	if (doorbells) {
		mark(doorbells, conn->remote_index);
		if (atomic_load(&doorbells->sleeper) == ADAPL_WAKE_NOBODY)
			return;
	}
	if (!first_to_ring(conn))
		return;
	if (doorbells) {
		/*
		 * The peer may have consumed the first mark, and only a poll re-arms its doorbell.
		 */
		mark(doorbells, conn->remote_index);
		sleeper = atomic_load(&doorbells->sleeper);
	}
	if (sleeper == ADAPL_WAKE_WAITER)
		wake_waiter(doorbells);
	else if (sleeper == ADAPL_WAKE_THREAD)
		shm_wake_thread(conn);
}

void shm_notify_placed(struct shm_conn *conn)
{
	struct shm_doorbells *doorbells = conn->remote_doorbells;
	uint32_t index = conn->remote_index;

	/* Pairs with poll_doorbells(): we see that the mark is gone, or its poll sees the slot. */
	atomic_thread_fence(memory_order_seq_cst);
	if (!(atomic_load(&doorbells->rung[index / 64]) >> index % 64 & 1))
		mark(doorbells, index);
	/* Pairs with shm_arm(): its poll sees the mark, or we see that it no longer defers. */
	if (!shm_target_defers(conn))
		shm_notify(conn);
}

void shm_rearm(struct shm_conn *conn)
{
	if (conn->polled || atomic_load(&conn->local->doorbell) == SHM_ARMED)
		return;
	atomic_store_explicit(&conn->local->doorbell, SHM_ARMED, memory_order_relaxed);
	/*
	 * Pairs with the fence in first_to_ring(): the peer rings again, or our poll sees its work.
	 */
	atomic_thread_fence(memory_order_seq_cst);
}

void shm_poll_again(struct shm_conn *conn)
{
	if (!conn->polled)
		mark(shm_set(conn)->doorbells, conn->index);
	adapl_poll_again(soft_worker(&conn->soft));
}

/*
 * If a seccomp filter has since forbidden the call, a short sleep lets all stores become visible.
 */
void shm_fence_senders(const struct shm_device *dev)
{
	if (dev->barrier && syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0))
		adapl_short_sleep();
}

static void empty_poll_set(struct shm_pollset *set)
{
	for (unsigned int i = 0; i < set->num_polled; i++)
		atomic_store(&set->polled[i]->local->doorbell, SHM_ARMED);
	shm_fence_senders(shm_device_of(set->soft.domain));
	while (set->num_polled) {
		struct shm_conn *conn = set->polled[--set->num_polled];

		conn->polled = false;
		conn->busy_polls = 0;
		mark(set->doorbells, conn->index);
	}
	set->misses = 0;
}

/* While all its members are busy, other busy ones would gain nothing by taking their places. */
static bool has_idle_member(struct shm_pollset *set)
{
	bool found = false;

	for (unsigned int i = 0; i < set->num_polled; i++) {
		struct shm_conn *conn = set->polled[i];
		uint32_t traffic =
			conn->in[SHM_REQUESTS].position + conn->out[SHM_REQUESTS].position;

		found |= traffic == conn->traffic;
		conn->traffic = traffic;
	}
	return found;
}

void shm_poll_set_add(struct shm_conn *conn)
{
	struct shm_pollset *set = shm_set(conn);

	if (conn->polled || !conn->soft.up || set->sleeper != ADAPL_WAKE_NOBODY)
		return;
	if (set->num_polled == SHM_POLL_SET_SIZE) {
		if (++set->misses % MAX_MISSES || !has_idle_member(set))
			return;
		empty_poll_set(set);
	}
	set->polled[set->num_polled++] = conn;
	conn->polled = true;
	conn->publishes = false;
	atomic_store_explicit(&conn->local->doorbell, SHM_POLLED, memory_order_relaxed);
}

void shm_poll_set_remove(struct shm_conn *conn)
{
	struct shm_pollset *set = shm_set(conn);

	for (unsigned int i = 0; i < set->num_polled; i++)
		if (set->polled[i] == conn)
			set->polled[i] = set->polled[--set->num_polled];
	conn->polled = false;
}

/* Polls a connection's requests and completions once. Returns whether there was work. */
static bool poll_conn(struct shm_conn *conn)
{
	bool worked = shm_peek(&conn->in[SHM_REQUESTS]) && shm_take_requests(conn);

	if (conn->soft.up && conn->soft.qp->sq.head)
		worked |= shm_advance(conn);
	return worked;
}

/* Outside the poll set, a connection that waits for the peer to take slots asks for a doorbell. */
void shm_update_stalled(struct shm_conn *conn)
{
	while (conn->soft.up && !conn->polled) {
		bool stalled = conn->soft.qp->sq.head || conn->responding;

		if (stalled == conn->stalled)
			return;
		conn->stalled = stalled;
		atomic_store_explicit(&conn->local->stalled, stalled, memory_order_relaxed);
		if (!stalled)
			return;
		/*
		 * Pairs with the fence in publish_taken(): the peer sees the flag, or we see its
		 * count.
		 */
		atomic_thread_fence(memory_order_seq_cst);
		poll_conn(conn);
	}
}

static bool poll_rung(struct shm_pollset *set, uint32_t index)
{
	struct shm_conn *conn = set->conns[index];
	bool worked;

	if (!conn || !conn->soft.up)
		return false;
	shm_rearm(conn);
	worked = poll_conn(conn);
	if (conn->busy_epoch != set->epoch)
		conn->busy_polls = 0;
	conn->busy_epoch = set->epoch;
	if (worked && ++conn->busy_polls >= BUSY_POLLS)
		shm_poll_set_add(conn);
	shm_update_stalled(conn);
	return worked;
}

/* It may say no where a bit of the summary stands for several words. */
static bool is_only_mark(const struct shm_pollset *set, uint32_t index)
{
	const struct shm_doorbells *doorbells = set->doorbells;

	return set->conns_end <= 64 * SHM_GROUPS &&
	       doorbells->summary % SHM_WOKEN == 1U << index / 64 &&
	       doorbells->rung[index / 64] == UINT64_C(1) << index % 64;
}

static bool poll_doorbells(struct shm_pollset *set)
{
	struct shm_doorbells *doorbells = set->doorbells;
	bool worked = false;
	uint32_t groups;

	/* To clear that mark and set it again would cost each placed send four cache misses. */
	if (set->placer && is_only_mark(set, set->placer->index))
		return poll_rung(set, set->placer->index);
	groups = atomic_fetch_and(&doorbells->summary, SHM_WOKEN) % SHM_WOKEN;
	for (; groups; groups &= groups - 1) {
		for (uint32_t word = __builtin_ctz(groups); word * 64 < set->conns_end;
		     word += SHM_GROUPS) {
			uint64_t bits = doorbells->rung[word] ?
						atomic_exchange(&doorbells->rung[word], 0) :
						0;

			for (; bits; bits &= bits - 1)
				worked |= poll_rung(set, word * 64 + __builtin_ctzll(bits));
		}
	}
	return worked;
}

/* A short payload's lines are then fetched together with its slot, and not after it. */
static inline void await_request(struct shm_conn *conn)
{
	conn->position_when_empty = conn->out[SHM_REQUESTS].position;
	conn->stream.active = false;
	if (conn->next_payload) {
		__builtin_prefetch(conn->next_payload);
		__builtin_prefetch(conn->next_payload + 64);
	}
}

/*
 * A request that follows an empty poll is probably alone, and somebody is waiting for it. Looking
 * for a second would put one more cache miss in its way.
 */
static inline bool poll_direct(struct shm_conn *conn)
{
	const struct shm_slot *slot = shm_peek(&conn->in[SHM_REQUESTS]);
	bool worked = false;

	if (slot)
		worked = conn->was_empty ? shm_take_first(conn, slot) : shm_take_batch(conn, slot);
	else
		await_request(conn);
	conn->was_empty = !slot;
	if (conn->soft.up && conn->soft.qp->sq.head)
		worked |= shm_advance(conn);
	return worked;
}

bool shm_poll(struct adapl_pollset *base)
{
	struct shm_pollset *set = shm_pollset_of(base);
	uint32_t polls = set->polls += SHM_POLL_STEP;
	bool worked;

	/* Only hints, for has_stopped_polling(). */
	atomic_store_explicit(&set->doorbells->polls, polls - 1, memory_order_relaxed);
	worked = adapl_unlikely(set->placer) && shm_await_placed(set);
	for (unsigned int i = 0; i < set->num_polled; i++)
		worked |= poll_direct(set->polled[i]);
	if (adapl_unlikely(atomic_load(&set->doorbells->summary) % SHM_WOKEN))
		worked |= poll_doorbells(set);
	atomic_store_explicit(&set->doorbells->polls, polls, memory_order_relaxed);

	if (adapl_likely(adapl_list_empty(&set->waiting)))
		return worked;
	if (!shm_expects_poll(set))
		shm_check_targets(set);
	else if (polls % (POLLS_PER_CHECK * SHM_POLL_STEP) == 0)
		shm_check_next_target(set);
	return worked;
}

void shm_arm(struct adapl_pollset *base, enum adapl_sleeper whom)
{
	struct shm_pollset *set = shm_pollset_of(base);
	bool polled = adapl_is_polled(base->worker);
	bool defers = whom == ADAPL_WAKE_THREAD && set->publishes &&
		      adapl_defer_completions(base->worker);

	if (whom != ADAPL_WAKE_NOBODY) {
		set->epoch++;
		if (set->num_polled)
			empty_poll_set(set);
	}
	if (whom == ADAPL_WAKE_WAITER && set->doorbells->summary & SHM_WOKEN)
		atomic_fetch_and(&set->doorbells->summary, SHM_WOKEN - 1);
	if (whom != set->sleeper)
		atomic_store(&set->doorbells->sleeper, whom);
	set->sleeper = whom;
	if (polled != (set->doorbells->poller != 0))
		atomic_store_explicit(&set->doorbells->poller,
				      polled ? shm_thread_id(shm_device_of(set->soft.domain)) : 0,
				      memory_order_relaxed);
	if (defers != set->doorbells->defers)
		atomic_store(&set->doorbells->defers, defers);
}

int shm_sleep(struct adapl_pollset *base, const struct timespec *timeout)
{
	long ret = syscall(SYS_futex, &shm_pollset_of(base)->doorbells->summary, FUTEX_WAIT, 0,
			   timeout, NULL, 0);

	return ret && errno == EINTR ? EINTR : 0;
}

void shm_wake(struct adapl_pollset *base)
{
	struct shm_doorbells *doorbells = shm_pollset_of(base)->doorbells;

	atomic_fetch_or(&doorbells->summary, SHM_WOKEN);
	wake_waiter(doorbells);
}
