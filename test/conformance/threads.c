/* SPDX-License-Identifier: BSD-2-Clause */
/* Fixtures for time, for threads that wait and for child processes. */
#define FIXTURE_SOURCE
#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "test/conformance/fixture.h"

static uint64_t read_clock(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return (uint64_t)time.tv_sec * 1000000 + (uint64_t)time.tv_nsec / 1000;
}

uint64_t now(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

uint64_t cpu_time(void)
{
	return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

double mean_load(uint64_t time)
{
	uint64_t before = cpu_time();

	usleep(time);
	return (double)(cpu_time() - before) * 1000 / (double)time;
}

static int compare_loads(const void *a, const void *b)
{
	const double *first = a, *second = b;

	return (*first > *second) - (*first < *second);
}

double median_load(uint64_t time)
{
	double loads[5];
	const size_t parts = sizeof(loads) / sizeof(*loads);

	for (size_t i = 0; i < parts; i++)
		loads[i] = mean_load(time / parts);
	qsort(loads, parts, sizeof(*loads), compare_loads);
	return loads[parts / 2];
}

void pause_a_moment(void)
{
	usleep(MOMENT);
}

void use_one_processor(void)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	EQ(sched_setaffinity(0, sizeof(one), &one), 0);
}

pthread_t start_thread(void *(*function)(void *), void *argument)
{
	pthread_t thread;

	EQ(pthread_create(&thread, NULL, function, argument), 0);
	return thread;
}

/* The start of its line in proc(5) has the thread's name and state. */
static bool stat_holds(int tid, const char *text)
{
	char path[64], line[128] = "";
	bool holds;
	FILE *file;

	snprintf(path, sizeof(path), "/proc/self/task/%d/stat", tid);
	file = fopen(path, "r");
	if (!file)
		return false;
	holds = fgets(line, sizeof(line), file) && strstr(line, text);
	fclose(file);
	return holds;
}

static bool is_asleep(int tid)
{
	return stat_holds(tid, ") S");
}

void await_idle_adapters(void)
{
	uint64_t deadline = now() + max_wait;
	DIR *threads = opendir("/proc/self/task");

	if (!threads)
		return;
	for (const struct dirent *entry; (entry = readdir(threads));) {
		int tid = (int)strtol(entry->d_name, NULL, 10);

		while (stat_holds(tid, "(anydapl") && stat_holds(tid, ") R") && now() < deadline)
			usleep(100);
	}
	closedir(threads);
}

pid_t fork_child(void)
{
	pid_t child;

	/* A starting thread holds locks of AddressSanitizer's, which a child would inherit. */
	await_idle_adapters();
	child = fork();
	CHECK(child >= 0);
	if (!child)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	return child;
}

void expect_child_success(pid_t child)
{
	int status;

	EQ(waitpid(child, &status, 0), child);
	check_equal("the child's wait status", status, 0);
}

static void *run_waiter(void *argument)
{
	struct waiter *waiter = argument;

	waiter->tid = (pid_t)syscall(SYS_gettid);
	if (waiter->cno)
		waiter->result = dat_cno_wait(waiter->cno, DAT_TIMEOUT_INFINITE, &waiter->evd);
	else
		waiter->result = dat_evd_wait(waiter->evd, DAT_TIMEOUT_INFINITE, waiter->threshold,
					      &waiter->event, &waiter->more);
	waiter->returned = true;
	return NULL;
}

/* A thread sleeps on a contended lock too, but not several times in a row. */
static struct waiter *start_waiter(struct waiter *waiter)
{
	uint64_t deadline = now() + max_wait;

	waiter->thread = start_thread(run_waiter, waiter);
	for (int asleep = 0; asleep < 5; usleep(1000)) {
		if (waiter->returned) {
			check_return("the wait", waiter->result, DAT_SUCCESS, ANY_SUBTYPE);
			fail("a wait returned with nothing to end it");
		}
		if (now() > deadline)
			fail("a waiting thread never went to sleep");
		asleep = is_asleep(waiter->tid) ? asleep + 1 : 0;
	}
	return waiter;
}

struct waiter *wait_on_evd(DAT_EVD_HANDLE evd, DAT_COUNT threshold)
{
	struct waiter *waiter = new_memory(sizeof(*waiter));

	*waiter = (struct waiter){ .evd = evd, .threshold = threshold, .more = -1 };
	return start_waiter(waiter);
}

struct waiter *wait_on_cno(DAT_CNO_HANDLE cno)
{
	struct waiter *waiter = new_memory(sizeof(*waiter));

	/* Not NULL, which is a possible result. */
	*waiter = (struct waiter){ .cno = cno, .evd = waiter };
	return start_waiter(waiter);
}

void expect_still_waiting(struct waiter *waiter)
{
	pause_a_moment();
	if (waiter->returned)
		fail("expected the thread to go on waiting, seen it return %#x", waiter->result);
}

DAT_RETURN wait_result(struct waiter *waiter)
{
	struct timespec deadline;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += max_wait / 1000000;
	if (pthread_timedjoin_np(waiter->thread, NULL, &deadline))
		fail("the waiting thread did not wake");
	return waiter->result;
}
