/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Making sure that no byte lands after a key is withdrawn or a connection closed, although the
 * peer checks the key and writes our memory by itself.
 *
 * The writer announces its push and only then checks; we withdraw and only then look for a push.
 * If there is one we wait for it to end. A stopped writer may never end it, so the system call
 * takes its ranges from the segment, where we zero their lengths: a thread that is stopped is not
 * inside the call, and will copy nothing when it gets there. Plain stores check again by
 * themselves (guard.h). test/model/revoke.pml is a model of all this.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "providers/shm/push.h"

enum {
	SPINS = 1000
};

/* A copy that sleeps on a page fault looks like a frozen thread, but not for this long. */
static const uint64_t sleep_limit = 200 * ADAPL_MS;
static const uint64_t wait_limit = 10000 * ADAPL_MS;

_Thread_local struct shm_thread shm_self __attribute__((tls_model("initial-exec")));

void shm_identify_thread(pid_t process)
{
	shm_self = (struct shm_thread){ process, gettid() };
}

static void cancel(struct shm_side *far, uint64_t push)
{
	/* While this is set the writer starts no other call, whose ranges we would spoil. */
	atomic_store(&far->cancelling, true);
	if (atomic_load(&far->push) == push) {
		/* The tail first, so that it never lands without its body. */
		__atomic_store_n(&far->push_iov[1].iov_len, 0, __ATOMIC_SEQ_CST);
		__atomic_store_n(&far->push_iov[0].iov_len, 0, __ATOMIC_SEQ_CST);
	}
	atomic_store(&far->cancelling, false);
}

/* Leaves `text` empty if the file cannot be read. */
static void read_proc(pid_t process, uint32_t thread, const char *name, char *text, size_t room)
{
	char path[64];
	ssize_t size;
	int fd;

	(void)snprintf(path, sizeof(path), "/proc/%d/task/%" PRIu32 "/%s", process, thread, name);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	size = fd < 0 ? 0 : read(fd, text, room - 1);
	text[size < 0 ? 0 : size] = '\0';
	if (fd >= 0)
		close(fd);
}

/* The letter that proc(5) gives for a thread's state, or '?'. */
static char thread_state(pid_t process, uint32_t thread)
{
	char stat[128];
	const char *end;

	read_proc(process, thread, "stat", stat, sizeof(stat));
	end = strrchr(stat, ')');
	if (!end || strlen(end) < 3)
		return '?';
	return end[2];
}

/* A thread shows as stopped just before it leaves its processor, and only leaving restarts it. */
static bool is_switched_out(pid_t process, uint32_t thread)
{
	char channel[2];

	read_proc(process, thread, "wchan", channel, sizeof(channel));
	return *channel && *channel != '0';
}

static void wait_out(struct shm_conn *conn, uint64_t push)
{
	uint64_t start = adapl_now(), last_awake = start;

	while (atomic_load(&conn->far->push) == push && !shm_has_hung_up(conn)) {
		char state = thread_state(conn->pid, (uint32_t)push);
		uint64_t now = adapl_now();
		bool stopped = state == 'T' || state == 't';

		/* Plain stores that take this long have been interrupted, whatever the state. */
		if (state != 'S' && !stopped && conn->single_copy)
			last_awake = now;
		if (state == 'Z' || state == 'X' || now - last_awake > sleep_limit ||
		    (stopped && is_switched_out(conn->pid, (uint32_t)push)))
			return;
		if (now - start > wait_limit) {
			adapl_log(
				shm_ia(conn), ADAPL_LOG_WARN,
				"process %d has been writing our memory for 10 s; no longer waiting",
				conn->pid);
			return;
		}
		adapl_nap();
	}
}

void shm_stop_push(struct shm_conn *conn, uint32_t key)
{
	uint64_t push = conn->trusted ? atomic_load(&conn->far->push) : 0;
	int cancel_state;

	if (!push || (key && conn->far->push_key != key))
		return;
	for (int i = 0; i < SPINS; i++) {
		if (atomic_load(&conn->far->push) != push)
			return;
		adapl_cpu_relax();
	}
	cancel(conn->far, push);
	cancel_state = adapl_cancel_off();
	wait_out(conn, push);
	adapl_cancel_restore(cancel_state);
}

/* Returns whether that connection is still in a write. */
static bool stop_pusher(struct shm_device *dev, uint32_t index, uint32_t key)
{
	struct shm_conn *conn = dev->conns[index];

	if (!conn || !conn->far)
		return false;
	shm_stop_push(conn, key);
	return conn->far->push;
}

/* A writer that finds its bit cleared sets it before it checks, so quiet peers cost nothing. */
void shm_revoke(struct soft_device *soft, uint32_t key)
{
	struct shm_device *dev = shm_device_of(&soft->dev);

	for (uint32_t word = 0; word < dev->conns_size / 64; word++) {
		_Atomic uint64_t *pushers = &dev->board->pushers[word];

		for (uint64_t bits = *pushers ? atomic_exchange(pushers, 0) : 0; bits;
		     bits &= bits - 1)
			if (stop_pusher(dev, word * 64 + __builtin_ctzll(bits), key))
				atomic_fetch_or(pushers, bits & -bits);
	}
}
