/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs one case in processes of its own, so that a crash or a hang costs only that case. */
#define FIXTURE_SOURCE
#include <err.h>
#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/conformance/fixture.h"
#include "test/conformance/runner.h"

enum {
	WATCHDOG_FACTOR = 6
};

struct progress *progress;
void (*prepare_process)(bool active);

struct run {
	const struct test *test;
	int log;
	/* Both are indexed by `active`. A process that has been reaped has the id 0. */
	int link[2];
	pid_t pid[2];
};

static void run_end(const struct run *run, bool active)
{
	const struct test *test = run->test;
	struct side *s;
	char byte;

	take_place(active, test->layout == ALONE ? "" : active ? "active: " : "passive: ");
	mark_line(test->file, test->line);
	s = open_side();
	s->active = active;
	s->link = run->link[active];
	test->body(s);

	/* Neither end closes its adapter while the other still checks something. */
	trying("to finish");
	shutdown(s->link, SHUT_WR);
	if (test->layout != ALONE && read(s->link, &byte, 1) > 0)
		fail("the other side is still waiting at a barrier");
}

static void *run_passive_thread(void *run)
{
	run_end(run, false);
	return NULL;
}

static void run_process(struct run *run, bool active)
{
	pthread_t passive;

	if (run->test->layout == TWO_THREADS) {
		passive = start_thread(run_passive_thread, run);
		run_end(run, true);
		pthread_join(passive, NULL);
	} else {
		close(run->link[!active]);
		run_end(run, active);
	}
	release_fixtures();
}

static void start_process(struct run *run, bool active)
{
	sigset_t none;

	run->pid[active] = fork();
	if (run->pid[active] < 0)
		err(2, "fork");
	if (run->pid[active])
		return;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	dup2(run->log, STDOUT_FILENO);
	dup2(run->log, STDERR_FILENO);
	if (prepare_process)
		prepare_process(active);
	run_process(run, active);
	/* Not _exit(): destructors and the leak checker are part of the test. */
	exit(PASSED);
}

static enum case_result check_result(const struct run *run, bool active, int status)
{
	const struct place *place = &progress->place[active];
	char message[128];

	if (WIFEXITED(status)) {
		if (WEXITSTATUS(status) == PASSED || WEXITSTATUS(status) == SKIPPED)
			return WEXITSTATUS(status);
		if (WEXITSTATUS(status) == FAILED)
			return FAILED;
		snprintf(message, sizeof(message), "exited with status %d", WEXITSTATUS(status));
	} else {
		if (place->dying && WTERMSIG(status) == SIGKILL)
			return PASSED;
		snprintf(message, sizeof(message), "killed: %s", strsignal(WTERMSIG(status)));
	}
	print_place(run->log, place, message);
	if (run->test->layout == TWO_THREADS)
		print_place(run->log, &progress->place[false], message);
	return FAILED;
}

/* Reaps one process and says which, or returns -1 at the deadline. */
static int reap(struct run *run, uint64_t deadline, int *status)
{
	const struct timespec tick = { .tv_nsec = 100000000 };
	sigset_t child;

	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	do {
		for (int i = 0; i < 2; i++) {
			if (run->pid[i] && waitpid(run->pid[i], status, WNOHANG) > 0) {
				run->pid[i] = 0;
				return i;
			}
		}
		sigtimedwait(&child, NULL, &tick);
	} while (now() < deadline);
	return -1;
}

void still_going(void)
{
	progress->watched_since = now();
}

static uint64_t watchdog_due(void)
{
	return progress->watched_since + (uint64_t)WATCHDOG_FACTOR * max_wait;
}

/* This tells a hang in a driver from one in the library. A thread that is running shows 0. */
static void print_wait_channels(int log, pid_t pid)
{
	char pattern[64];
	glob_t paths;

	snprintf(pattern, sizeof(pattern), "/proc/%d/task/*/wchan", pid);
	if (glob(pattern, 0, NULL, &paths))
		return;
	dprintf(log, "the threads of process %d wait in:", pid);
	for (size_t i = 0; i < paths.gl_pathc; i++) {
		FILE *file = fopen(paths.gl_pathv[i], "re");
		char symbol[64];

		if (!file)
			continue;
		if (fgets(symbol, sizeof(symbol), file))
			dprintf(log, " %s", symbol);
		fclose(file);
	}
	dprintf(log, "\n");
	globfree(&paths);
}

static void report_hang(const struct run *run)
{
	for (int i = 0; i < 2; i++) {
		if (progress->place[i].file)
			print_place(run->log, &progress->place[i], "out of time");
		if (run->pid[i])
			print_wait_channels(run->log, run->pid[i]);
	}
}

static enum case_result watch(struct run *run)
{
	enum case_result case_result = PASSED;
	int status;

	still_going();
	while (case_result == PASSED && (run->pid[0] || run->pid[1])) {
		int which = reap(run, watchdog_due(), &status);

		if (which < 0 && now() < watchdog_due())
			continue;
		if (which < 0) {
			report_hang(run);
			return FAILED;
		}
		case_result = check_result(run, which, status);
		if (case_result == PASSED)
			shutdown(run->link[which], SHUT_WR);
	}
	return case_result;
}

/* A process that is stuck in a driver cannot die; it is left behind. */
static void kill_the_rest(struct run *run)
{
	int status;

	for (int i = 0; i < 2; i++)
		if (run->pid[i])
			kill(run->pid[i], SIGKILL);
	while ((run->pid[0] || run->pid[1]) && reap(run, now() + max_wait, &status) >= 0)
		continue;
}

const char *skip_reason(void)
{
	return progress->skip_reason[*progress->skip_reason[true] != '\0'];
}

enum case_result run_isolated(const struct test *test, int log)
{
	struct run run = { .test = test, .log = log };
	enum case_result case_result;
	sigset_t child;

	if (progress)
		munmap(progress, sizeof(*progress));
	progress = mmap(NULL, sizeof(*progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
			-1, 0);
	if (progress == MAP_FAILED || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, run.link))
		err(2, "cannot prepare a case");
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	sigprocmask(SIG_BLOCK, &child, NULL);
	fflush(stdout);

	start_process(&run, true);
	if (test->layout == TWO_PROCESSES)
		start_process(&run, false);
	/*
	 * The socket pair stays open here, so that one end's skip or failure does not fail the
	 * other too.
	 */
	case_result = watch(&run);
	kill_the_rest(&run);
	close(run.link[0]);
	close(run.link[1]);
	return case_result;
}
