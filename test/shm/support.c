/* SPDX-License-Identifier: BSD-2-Clause */
/* Fixtures for adapters with parameters, their messages, other processes and checked transfers. */
#define FIXTURE_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <glob.h>
#include <linux/capability.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/shm/support.h"

struct side *open_named(const struct side *s, const char *name)
{
	char *usual = adapter_name;
	struct side *named;

	adapter_name = (char *)name;
	named = open_side();
	adapter_name = usual;
	named->active = s->active;
	named->link = s->link;
	return named;
}

DAT_RETURN try_open(const char *name)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia;
	DAT_RETURN result = dat_ia_open((char *)name, 1, &async_evd, &ia);

	if (result == DAT_SUCCESS)
		OK(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG));
	return result;
}

/* The runner gives a case a file for its standard error, which can be read back. */
void expect_logged(const char *format, ...)
{
	uint64_t deadline = now() + max_wait;
	char text[512], log[16384];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	do {
		ssize_t size = pread(STDERR_FILENO, log, sizeof(log), 0);

		CHECK(size >= 0);
		if (memmem(log, size, text, strlen(text)))
			return;
		usleep(1000);
	} while (now() < deadline);
	fail("expected the message '%s'", text);
}

void leave_network(void)
{
	if (unshare(CLONE_NEWNET))
		skip("no network namespace: %s", strerror(errno));
}

void connect_briefly(const struct side *s, const char *address, DAT_CONN_QUAL qual)
{
	struct sockaddr_in to = { .sin_family = AF_INET };

	EQ(inet_pton(AF_INET, address, &to.sin_addr), 1);
	OK(dat_ep_connect(s->ep, (DAT_IA_ADDRESS_PTR)&to, qual, MOMENT, 0, NULL,
			  DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
}

size_t find_mappings(const char *text, void **start)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	size_t count = 0;
	char line[512];

	CHECK(maps);
	while (fgets(line, sizeof(line), maps)) {
		if (!strstr(line, text))
			continue;
		count++;
		if (start)
			*start = (void *)strtoul(line, NULL, 16);
	}
	fclose(maps);
	return count;
}

size_t resident_bulk(void)
{
	size_t page = sysconf(_SC_PAGESIZE), size = SHM_SEGMENT_SIZE - SHM_PAGE_ALIGN, total = 0;
	unsigned char resident[SHM_SEGMENT_SIZE / 4096];
	void *segment = NULL;

	EQ(find_mappings("memfd:anydapl-connection", &segment), 1);
	EQ(mincore((char *)segment + SHM_PAGE_ALIGN, size, resident), 0);
	for (size_t i = 0; i < size / page; i++)
		total += resident[i] & 1 ? page : 0;
	return total;
}

void await_bulk_release(void)
{
	uint64_t deadline = now() + max_wait;

	while (resident_bulk() && now() < deadline)
		pause_a_moment();
	EQ(resident_bulk(), 0);
}

pid_t exchange_pid(const struct side *s)
{
	pid_t mine = getpid(), theirs;

	exchange(s, &mine, &theirs, sizeof(mine));
	return theirs;
}

static bool is_stopped(const char *stat_path)
{
	FILE *file = fopen(stat_path, "r");
	const char *state;
	char line[128];

	CHECK(file);
	state = fgets(line, sizeof(line), file) ? strrchr(line, ')') : NULL;
	fclose(file);
	return state && !strncmp(state, ") T", 3);
}

void await_stop(pid_t pid)
{
	uint64_t deadline = now() + max_wait;
	char pattern[64];
	glob_t threads;

	snprintf(pattern, sizeof(pattern), "/proc/%d/task/*/stat", pid);
	EQ(glob(pattern, 0, NULL, &threads), 0);
	for (size_t i = 0; i < threads.gl_pathc; i++) {
		while (!is_stopped(threads.gl_pathv[i])) {
			if (now() > deadline)
				fail("process %d did not stop", pid);
			usleep(100);
		}
	}
	globfree(&threads);
}

void stop_process(pid_t pid)
{
	EQ(kill(pid, SIGSTOP), 0);
	await_stop(pid);
}

void drop_capabilities(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

	if (syscall(SYS_capset, &header, none))
		skip("cannot drop capabilities: %s", strerror(errno));
}

struct rlimit limit_free_descriptors(int count)
{
	int lowest_free = dup(STDERR_FILENO);
	struct rlimit usual;

	close(lowest_free);
	EQ(getrlimit(RLIMIT_NOFILE, &usual), 0);
	EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ lowest_free + count, usual.rlim_max }), 0);
	return usual;
}

/* Any result but success becomes this process's own. */
static void await_result(pid_t child)
{
	int status;

	EQ(waitpid(child, &status, 0), child);
	CHECK(WIFEXITED(status));
	if (WEXITSTATUS(status))
		_exit(WEXITSTATUS(status));
}

void in_pid_namespace(const struct side *s, void (*body)(struct side *s))
{
	pid_t child = fork_child();

	if (child) {
		await_result(child);
		return;
	}
	if (unshare(CLONE_NEWNS | CLONE_NEWPID) ||
	    mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL))
		skip("no PID namespace: %s", strerror(errno));
	child = fork_child();
	if (child)
		await_result(child);
	else if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL))
		skip("cannot mount /proc: %s", strerror(errno));
	else
		body(open_named(s, adapter_name));
	_exit(0);
}

struct buf shareable_buf(const struct side *s, size_t size)
{
	void *bytes;

	OK(dat_ext_mem_alloc(s->ia, size, &bytes));
	return register_memory(s, bytes, size, all_rights(s));
}

/*
 * A target that polls gets a write by reference and shares the copying; one that sleeps does
 * not.
 */
static void await_receive(const struct side *s, bool polls, size_t length)
{
	DAT_EVENT event = polls ? poll_event(s->recv_evd) : next_event(s->recv_evd);

	EQ_NAMED(DTO(event).status, DAT_DTO_SUCCESS, status_name);
	EQ(DTO(event).transfered_length, length);
}

void transfer(const struct side *s, DAT_EP_HANDLE ep, struct buf mine, unsigned int number,
	      size_t size)
{
	static const enum kind kinds[] = { SEND, WRITE, READ };
	static uint64_t seed;
	enum kind kind = kinds[number % COUNT(kinds)];
	bool starts = s->active == number / COUNT(kinds) % 2, gives = starts != (kind == READ);
	bool polls = ++seed / TRANSFERS % 2;
	size_t length = kind == SEND ? size : 0;
	struct buf theirs;

	trying("a %s of %zu bytes by %s end", kind_name(kind), size, starts ? "this" : "the other");
	memset(mine.bytes, BLANK, MIN(mine.size, size + 1));
	if (gives)
		fill(mine.bytes, size, seed);
	if (!starts)
		OK(post_recv(ep, local(mine, 0, length), seed));
	theirs = exchange_buf(s, mine);
	if (!starts) {
		await_receive(s, polls, length);
	} else {
		OK(post_one(ep, kind, local(mine, 0, size), remote(theirs, 0, size), seed));
		EQ_NAMED(DTO(poll_event(s->request_evd)).status, DAT_DTO_SUCCESS, status_name);
	}
	if (starts && kind != SEND) {
		OK(post_send(ep, local(mine, 0, 0), seed));
		expect_done(s->request_evd, seed, 0);
	}
	expect_filled(mine.bytes, size, seed);
	expect_blank(mine.bytes + size, size < mine.size);
}

void transfer_all(const struct side *s)
{
	static const size_t sizes[] = { 100, 40 * KIB + 3, 300 * KIB + 1, MIB, LARGE };
	struct buf mine = new_buf(s, LARGE);

	for (size_t i = 0; i < COUNT(sizes); i++)
		for (unsigned int number = 0; number < TRANSFERS; number++)
			transfer(s, s->ep, mine, number, sizes[i]);
	barrier(s);
}

void keep_writing(const struct side *s, struct buf from, struct buf to)
{
	uint64_t deadline = now() + max_wait;

	do {
		CHECK(now() < deadline);
		OK(post_write(s->ep, local(from, 0, to.size), whole_remote(to), 0));
	} while (DTO(poll_event(s->request_evd)).status == DAT_DTO_SUCCESS);
}

size_t count_files(const char *pattern)
{
	size_t count;
	glob_t found;

	if (glob(pattern, 0, NULL, &found))
		return 0;
	count = found.gl_pathc;
	globfree(&found);
	return count;
}
