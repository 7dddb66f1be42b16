/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Making sure that no byte lands after a key is withdrawn or a connection closed, although the
 * peer checks the key and writes our memory by itself.
 *
 * The writer announces its push and only then checks; we withdraw and only then look for a push.
 * If there is one we wait for it to end, with no time limit. A stopped writer may never end it, so
 * the system call takes its ranges from the segment, where we zero their lengths: a thread that is
 * outside the call will copy nothing when it gets there. Plain stores check again by themselves
 * once their thread has left its processor (guard.h). test/model/revoke.pml is a model of all this.
 */
#include <sys/syscall.h>
#include <unistd.h>

#include "providers/shm/proc.h"
#include "providers/shm/push.h"

enum {
	SPINS = 1000,
	/* See has_left_stores(). */
	ASLEEP_CHECKS = 200,
	/* A wait that lasts this many checks goes on at a lower rate. */
	QUICK_CHECKS = 1000,
};

static const struct timespec slow_pause = { .tv_nsec = 1000000 };
static const uint64_t warning_delay = 10000 * ADAPL_MS;

static void cancel(struct shm_side *remote, uint64_t push)
{
	/* While this is set the writer starts no other call, whose ranges we would spoil. */
	atomic_store(&remote->cancelling, true);
	if (atomic_load(&remote->push) == push) {
		/* The tail first, so that it never lands without its body. */
		__atomic_store_n(&remote->push_iov[1].iov_len, 0, __ATOMIC_SEQ_CST);
		__atomic_store_n(&remote->push_iov[0].iov_len, 0, __ATOMIC_SEQ_CST);
	}
	atomic_store(&remote->cancelling, false);
}

/*
 * A hang-up alone is no proof, since the program may have closed the socket. The adapter's thread
 * ends with an exit or an exec, after which the writer's id may be another thread's.
 */
static bool has_exited(const struct shm_conn *conn, pid_t thread, struct shm_thread_stat stat)
{
	bool adapter_lives = shm_thread_exists(conn, conn->remote_thread);

	if (stat.state == 'Z' || stat.state == 'X')
		return true;
	if (!adapter_lives && shm_has_hung_up(conn) && !shm_thread_stat(conn, thread).killed)
		return true;
	/* A directory that shows no thread at all may have been hidden from us. */
	return (adapter_lives || conn->peer->tasks_fd < 0) && !shm_thread_exists(conn, thread);
}

/* Sleep is no proof: a page fault in mid-copy can last for any time. Signals wait for the end. */
static bool is_outside_call(const struct shm_conn *conn, pid_t thread, char state)
{
	long call;

	if (state == 'T' || state == 't')
		return true;
	return (shm_thread_blocked_in(conn, thread, &call) && call != SYS_process_vm_writev) ||
	       shm_thread_is_frozen(conn, thread);
}

/*
 * A thread shows as asleep or stopped just before it leaves its processor, and only leaving
 * restarts its sequence. If we may not ask the kernel, ASLEEP_CHECKS such samples in a row count as
 * proof. The barrier between two samples returns only when the processors have run, which a
 * hypervisor may delay.
 */
static bool has_left_stores(const struct shm_conn *conn, pid_t thread, char state,
			    unsigned int *asleep)
{
	long call;

	if (!state || state == 'R') {
		*asleep = 0;
		return false;
	}
	if (shm_thread_blocked_in(conn, thread, &call) || ++*asleep == ASLEEP_CHECKS)
		return true;
	shm_fence_senders(shm_dev(conn));
	return false;
}

static void wait_for_push(struct shm_conn *conn, uint64_t push)
{
	pid_t thread = (pid_t)(push & (SHM_PUSH_BY_CALL - 1));
	uint64_t warning_due = adapl_now() + warning_delay;
	unsigned int asleep = 0;

	for (uint64_t checks = 0; atomic_load(&conn->remote->push) == push; checks++) {
		struct shm_thread_stat stat = shm_thread_stat(conn, thread);

		if (has_exited(conn, thread, stat) ||
		    (push & SHM_PUSH_BY_CALL ? is_outside_call(conn, thread, stat.state) :
					       has_left_stores(conn, thread, stat.state, &asleep)))
			return;
		if (adapl_now() > warning_due) {
			adapl_log(shm_ia(conn), ADAPL_LOG_WARN,
				  "process %d has been writing our memory for 10 s; still waiting",
				  conn->pid);
			warning_due = ADAPL_NEVER;
		}
		if (checks < QUICK_CHECKS)
			adapl_short_sleep();
		else
			nanosleep(&slow_pause, NULL);
	}
}

/* Waits for the peer's write through `key`, or through any key if that is 0. */
static void stop_push(struct shm_conn *conn, uint32_t key)
{
	uint64_t push = atomic_load(&conn->remote->push);
	int cancel_state;

	if (!push || (key && conn->remote->push_key != key))
		return;
	for (int i = 0; i < SPINS; i++) {
		if (atomic_load(&conn->remote->push) != push)
			return;
		adapl_cpu_relax();
	}
	pthread_mutex_lock(&shm_dev(conn)->revoke_mutex);
	cancel(conn->remote, push);
	pthread_mutex_unlock(&shm_dev(conn)->revoke_mutex);
	cancel_state = adapl_cancel_off();
	wait_for_push(conn, push);
	adapl_cancel_restore(cancel_state);
}

void shm_stop_push(struct shm_conn *conn)
{
	if (conn->peer_may_write)
		stop_push(conn, 0);
}

/*
 * Clears a word of `pushers`, but for the connections that are in a write, and returns those. A
 * writer that finds its bit cleared sets it before it checks its key, so idle peers cost nothing.
 */
static uint64_t find_pushers(struct shm_pollset *set, uint32_t word)
{
	pthread_mutex_t *mutex = &shm_device_of(set->soft.domain)->revoke_mutex;
	_Atomic uint64_t *pushers = &set->doorbells->pushers[word];
	uint64_t writing = 0;

	pthread_mutex_lock(mutex);
	for (uint64_t bits = *pushers ? atomic_exchange(pushers, 0) : 0; bits; bits &= bits - 1) {
		const struct shm_conn *conn = set->conns[word * 64 + __builtin_ctzll(bits)];

		if (conn && conn->peer_may_write && conn->remote->push)
			writing |= bits & -bits;
	}
	if (writing)
		atomic_fetch_or(pushers, writing);
	pthread_mutex_unlock(mutex);
	return writing;
}

/* One that has left the table meanwhile has waited for its own peer. */
static void revoke_on(struct shm_pollset *set, uint32_t key)
{
	for (uint32_t word = 0; word * 64 < set->conns_end; word++) {
		for (uint64_t bits = find_pushers(set, word); bits; bits &= bits - 1) {
			struct shm_conn *conn = set->conns[word * 64 + __builtin_ctzll(bits)];

			if (conn && conn->peer_may_write)
				stop_push(conn, key);
		}
	}
}

void shm_revoke(struct soft_domain *domain, uint32_t key)
{
	struct soft_pollset *set;

	for (size_t i = 0; i < ADAPL_MAX_WORKERS && (set = domain->sets[i]); i++)
		revoke_on(shm_pollset_of(&set->base), key);
}
