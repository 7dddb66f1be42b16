/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The active end is held in the middle of a write, at a chosen place, while the passive one revokes
 * its access. That must wait for as long as a byte can still be written, and no longer.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "providers/shm/guard.h"
#include "test/conformance/window.h"
#include "test/shm/support.h"

enum {
	/* Whole pages, and too short to go by reference. */
	SIZE = 64 << 10,
	SECOND = 1000000,
};

enum way {
	FREE_LMR,
	FREE_RMR,
	UNBIND,
	DISCONNECT,
	FREE_EP,
	WAYS
};

struct grant {
	struct side *s;
	enum way way;
	struct buf memory, window;
	DAT_RMR_HANDLE rmr;
	atomic_bool taken_back;
};

/* Connects, and gives the active end a `window` on the passive one's `memory`. */
static void grant_access(struct grant *grant, struct side *s, enum way way, bool allocated)
{
	struct buf mine = allocated ? shareable_buf(s, SIZE) : new_buf(s, SIZE);

	memset(mine.bytes, BLANK, SIZE);
	*grant = (struct grant){ .s = s, .way = way, .memory = mine };
	renew_ep(s);
	join(s);
	if (way == FREE_RMR || way == UNBIND) {
		grant->rmr = new_rmr(s, DAT_RMR_SCOPE_ANY);
		mine = bind_window(s, grant->rmr, grant->memory, REMOTE_RIGHTS);
	}
	/* The write would go through the ring to an end that seems to poll. */
	pause_a_moment();
	grant->window = exchange_buf(s, mine);
}

static void *revoke_access(void *argument)
{
	struct grant *grant = argument;
	struct side *s = grant->s;

	if (grant->way == FREE_LMR) {
		OK(dat_lmr_free(grant->memory.lmr));
	} else if (grant->way == FREE_RMR) {
		OK(dat_rmr_free(grant->rmr));
	} else if (grant->way == UNBIND) {
		bind_window(s, grant->rmr, part_of(grant->memory, 0, 0), DAT_MEM_PRIV_NONE_FLAG);
	} else if (grant->way == DISCONNECT) {
		OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
	} else {
		renew_ep(s);
	}
	memset(grant->memory.bytes, BLANK, SIZE);
	grant->taken_back = true;
	return NULL;
}

static void expect_nothing_lands(struct grant *grant)
{
	struct side *s = grant->s;
	DAT_EVENT event;

	barrier(s);
	if (!s->active)
		expect_blank(grant->memory.bytes, SIZE);
	renew_ep(s);
	while (dat_evd_dequeue(s->conn_evd, &event) == DAT_SUCCESS ||
	       dat_evd_dequeue(s->request_evd, &event) == DAT_SUCCESS)
		continue;
	barrier(s);
}

/* A write whose source faults, and sleeps until the fault is resolved. */
struct faulting_write {
	const struct grant *grant;
	struct buf source;
	int faults;
	pthread_t thread;
};

static void *post_faulting(void *argument)
{
	const struct faulting_write *write = argument;

	OK(post_write(write->grant->s->ep, whole(write->source), whole_remote(write->grant->window),
		      1));
	return NULL;
}

static void start_faulting_write(struct faulting_write *write, const struct grant *grant,
				 bool in_kernel)
{
	void *source = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct uffdio_register range = { .range = { (uintptr_t)source, SIZE },
					 .mode = UFFDIO_REGISTER_MODE_MISSING };
	/* UFFD_USER_MODE_ONLY, which needs no privilege. */
	int flags = O_NONBLOCK | (in_kernel ? 0 : 1);

	CHECK(source != MAP_FAILED);
	write->grant = grant;
	write->source = register_memory(grant->s, source, SIZE, all_rights(grant->s));
	write->faults = (int)syscall(SYS_userfaultfd, flags);
	if (write->faults < 0)
		skip("no userfaultfd: %s", strerror(errno));
	EQ(ioctl(write->faults, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }), 0);
	EQ(ioctl(write->faults, UFFDIO_REGISTER, &range), 0);
	write->thread = start_thread(post_faulting, write);
	EQ(poll(&(struct pollfd){ write->faults, POLLIN, 0 }, 1, max_wait / 1000), 1);
}

/* The source then reads as zeros, which are not BLANK. */
static void finish_faulting_write(const struct faulting_write *write)
{
	close(write->faults);
	EQ(pthread_join(write->thread, NULL), 0);
}

/* `meanwhile` runs at both ends once the writer is asleep in its system call. */
static void sleep_in_the_call(struct side *s, enum way way, uint64_t time,
			      void (*meanwhile)(struct side *s))
{
	struct faulting_write write = { .faults = -1 };
	struct grant grant;

	trying("way %d", way);
	grant_access(&grant, s, way, false);
	if (s->active)
		start_faulting_write(&write, &grant, true);
	barrier(s);
	if (meanwhile)
		meanwhile(s);
	barrier(s);
	if (s->active) {
		usleep(time);
		barrier(s);
		barrier(s);
		finish_faulting_write(&write);
	} else {
		pthread_t thread = start_thread(revoke_access, &grant);

		barrier(s);
		CHECK(!grant.taken_back);
		barrier(s);
		EQ(pthread_join(thread, NULL), 0);
	}
	expect_nothing_lands(&grant);
}

PROCESS_PAIR(every_way_waits_for_a_call_that_sleeps)
{
	need_attach(s);
	for (enum way way = 0; way < WAYS; way++)
		sleep_in_the_call(s, way, SECOND / 3, NULL);
}

PROCESS_PAIR(wait_has_no_time_limit)
{
	need_attach(s);
	sleep_in_the_call(s, FREE_LMR, 10 * SECOND + SECOND / 2, NULL);
	expect_logged("has been writing our memory for 10 s; still waiting");
}

/* Imitates a program that closes descriptors which are not its own. */
static void shut_the_connection(struct side *s)
{
	unsigned int found = 0;

	for (int fd = 0; s->active && fd < 100; fd++) {
		int type;

		if (!getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){ sizeof(type) }) &&
		    type == SOCK_SEQPACKET)
			found += !shutdown(fd, SHUT_RDWR);
	}
	EQ(found, s->active);
}

PROCESS_PAIR(hang_up_does_not_end_the_wait)
{
	need_attach(s);
	sleep_in_the_call(s, FREE_LMR, SECOND / 3, shut_the_connection);
}

static void hide_proc(struct side *s)
{
	if (s->active)
		return;
	if (unshare(CLONE_NEWNS))
		skip("no mount namespace: %s", strerror(errno));
	EQ(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), 0);
	EQ(mount("tmpfs", "/proc", "tmpfs", 0, NULL), 0);
}

PROCESS_PAIR(unreadable_proc_does_not_end_the_wait)
{
	need_attach(s);
	sleep_in_the_call(s, FREE_LMR, SECOND / 3, hide_proc);
	if (!s->active)
		EQ(umount("/proc"), 0);
}

/* Its stores start again from the check of their grant, so they need not be waited for. */
static void sleep_amid_stores(struct side *s, enum way way)
{
	struct faulting_write write = { .faults = -1 };
	struct grant grant;

	if (!shm_can_guard())
		skip("no plain stores are made here");
	trying("way %d", way);
	grant_access(&grant, s, way, true);
	if (s->active)
		start_faulting_write(&write, &grant, false);
	barrier(s);
	if (!s->active)
		revoke_access(&grant);
	barrier(s);
	if (s->active)
		finish_faulting_write(&write);
	expect_nothing_lands(&grant);
}

PROCESS_PAIR(no_way_waits_for_stores_that_sleep)
{
	for (enum way way = 0; way < WAYS; way++)
		sleep_amid_stores(s, way);
}

/* Then /proc shows the writer's state, but neither its system call nor its wait channel. */
PROCESS_PAIR(nor_for_those_of_a_writer_that_cannot_be_traced)
{
	drop_capabilities();
	if (s->active)
		EQ(prctl(PR_SET_DUMPABLE, 0), 0);
	sleep_amid_stores(s, FREE_LMR);
	EQ(prctl(PR_SET_DUMPABLE, 1), 0);
}

static void sleep_amid_stores_once(struct side *s)
{
	sleep_amid_stores(s, FREE_LMR);
}

PROCESS_PAIR(nor_for_those_from_another_pid_namespace)
{
	in_pid_namespace(s, sleep_amid_stores_once);
}

/* `hold` runs after the writer's last check, and before its system call. */
static void start_held_write(struct grant *grant, struct side *s, void (*hold)(void))
{
	need_attach(s);
	grant_access(grant, s, FREE_LMR, false);
	if (!s->active)
		return;
	fill(grant->memory.bytes, SIZE, 1);
	before_push = hold;
	OK(post_write(s->ep, whole(grant->memory), whole_remote(grant->window), 1));
	EQ(attach_calls, 1);
}

static struct side *writer;

/* Blocks in another system call, as a signal handler might. */
static void block_in_another_call(void)
{
	barrier(writer);
	barrier(writer);
}

PROCESS_PAIR(writer_that_sleeps_outside_the_call_is_not_waited_for)
{
	struct grant grant;

	writer = s;
	start_held_write(&grant, s, block_in_another_call);
	if (!s->active) {
		barrier(s);
		revoke_access(&grant);
		barrier(s);
	}
	expect_nothing_lands(&grant);
}

PROCESS_PAIR(stopped_writer_is_seen_with_no_descriptor_free)
{
	pid_t other = exchange_pid(s);
	struct rlimit usual;
	struct grant grant;

	start_held_write(&grant, s, stop_self);
	if (!s->active) {
		await_stop(other);
		usual = limit_free_descriptors(0);
		revoke_access(&grant);
		EQ(setrlimit(RLIMIT_NOFILE, &usual), 0);
		EQ(kill(other, SIGCONT), 0);
	}
	expect_nothing_lands(&grant);
}

/* Returns whether there is such a file to write. */
static bool write_setting(const char *group, const char *name, int value)
{
	char path[PATH_MAX];
	bool written;
	int fd;

	AT_LEAST(snprintf(path, sizeof(path), "%s/%s", group, name), 1);
	fd = open(path, O_WRONLY);
	written = fd >= 0 && dprintf(fd, "%d", value) > 0;
	close(fd);
	return written;
}

/* The directory of this process's cgroup v2. */
static void find_cgroup(char *path, size_t room)
{
	const char *top = access("/sys/fs/cgroup/unified", F_OK) ? "" : "/unified";
	FILE *groups = fopen("/proc/self/cgroup", "r");
	char line[512] = "";

	while (groups && fgets(line, sizeof(line), groups) && strncmp(line, "0::", 3) != 0)
		continue;
	if (groups)
		fclose(groups);
	if (strncmp(line, "0::", 3) != 0)
		skip("no cgroup v2");
	snprintf(path, room, "/sys/fs/cgroup%s%.*s", top, (int)strcspn(line + 3, "\n"), line + 3);
}

/*
 * A thread that is frozen as it leaves a copy looks as if it slept in it, so this is tried
 * often.
 */
PROCESS_PAIR(frozen_writer_is_not_waited_for)
{
	pid_t other = exchange_pid(s);
	char parent[600], group[700];
	struct grant grant;

	need_attach(s);
	find_cgroup(parent, sizeof(parent));
	snprintf(group, sizeof(group), "%s/anydapl-test-%d", parent, other);
	if (!s->active && (mkdir(group, 0700) || !write_setting(group, "cgroup.freeze", 0) ||
			   !write_setting(group, "cgroup.procs", other))) {
		rmdir(group);
		skip("no cgroup to freeze");
	}
	for (unsigned int round = 0; round < 10; round++) {
		grant_access(&grant, s, FREE_LMR, false);
		if (s->active) {
			keep_writing(s, filled_buf(s, SIZE, 1), grant.window);
		} else {
			await_byte(grant.memory.bytes, *filled_buf(s, 1, 1).bytes);
			CHECK(write_setting(group, "cgroup.freeze", 1));
			pause_a_moment();
			revoke_access(&grant);
			CHECK(write_setting(group, "cgroup.freeze", 0));
		}
		expect_nothing_lands(&grant);
	}
	CHECK(s->active || (write_setting(parent, "cgroup.procs", other) && !rmdir(group)));
	barrier(s);
}

PROCESS_PAIR(dead_writer_is_not_waited_for)
{
	struct grant grant;

	start_held_write(&grant, s, die);
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_BROKEN, s->ep);
	revoke_access(&grant);
}

/* The new program has the writer's thread id, and runs without a pause until it is told to end. */
static void *exec_from_here(void *unused)
{
	execl("/bin/sh", "sh", "-c", "trap 'exit 0' USR1; echo looping; while :; do :; done",
	      (char *)NULL);
	return unused;
}

static void exec_in_another_thread(void)
{
	pthread_join(start_thread(exec_from_here, NULL), NULL);
}

PROCESS_PAIR(writer_that_an_exec_has_replaced_is_not_waited_for)
{
	pid_t other = exchange_pid(s);
	struct grant grant;

	start_held_write(&grant, s, exec_in_another_thread);
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_BROKEN, s->ep);
	revoke_access(&grant);
	expect_logged("looping");
	EQ(kill(other, SIGUSR1), 0);
}
