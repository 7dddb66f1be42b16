/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs a job that may crash, hang or print, in a process of its own. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/datinfo/datinfo.h"

enum {
	FINDINGS_SIZE = 1 << 20,
	OUTPUT_SIZE = 8192,
};

static char *shared_findings;

void info_publish(json_object *findings)
{
	snprintf(shared_findings, FINDINGS_SIZE, "%s", json_object_to_json_string(findings));
}

static json_object *read_lines(int fd)
{
	json_object *lines = json_object_new_array();
	char text[OUTPUT_SIZE + 1] = "", *rest;

	if (read(fd, text, OUTPUT_SIZE) < 0 && errno != EAGAIN)
		err(EXIT_FAILURE, "cannot read a child's output");
	for (char *line = strtok_r(text, "\r\n", &rest); line; line = strtok_r(NULL, "\r\n", &rest))
		json_object_array_add(lines, info_string(line + strspn(line, " \t")));
	return lines;
}

static void become_child(int output)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	dup2(output, STDOUT_FILENO);
	dup2(output, STDERR_FILENO);
	setvbuf(stdout, NULL, _IONBF, 0);
}

/* SIGCHLD is blocked. A pending one from an earlier child only restarts the timeout. */
static bool wait_for(pid_t pid, const sigset_t *sigchld, unsigned int seconds, int *status)
{
	const struct timespec limit = { .tv_sec = seconds };

	while (!waitpid(pid, status, WNOHANG))
		if (sigtimedwait(sigchld, NULL, &limit) < 0 && errno == EAGAIN)
			return false;
	return true;
}

struct info_child info_run(void (*job)(const void *argument), const void *argument,
			   unsigned int seconds)
{
	struct info_child child = { 0 };
	int output[2];
	sigset_t sigchld, before;
	pid_t pid;

	/* Writes fail once it is full, so that a child which never stops printing costs nothing. */
	if (pipe2(output, O_NONBLOCK))
		err(EXIT_FAILURE, "cannot create a pipe");
	shared_findings = mmap(NULL, FINDINGS_SIZE, PROT_READ | PROT_WRITE,
			       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (shared_findings == MAP_FAILED)
		err(EXIT_FAILURE, "cannot map memory");
	/* If SIGCHLD is inherited as ignored, children leave no status. */
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&sigchld);
	sigaddset(&sigchld, SIGCHLD);
	sigprocmask(SIG_BLOCK, &sigchld, &before);
	fflush(stdout);
	pid = fork();
	if (pid < 0)
		err(EXIT_FAILURE, "cannot start a process");
	if (!pid) {
		sigprocmask(SIG_SETMASK, &before, NULL);
		become_child(output[1]);
		job(argument);
		_exit(EXIT_SUCCESS);
	}
	child.timed_out = !wait_for(pid, &sigchld, seconds, &child.status);
	if (child.timed_out) {
		kill(pid, SIGKILL);
		/* A child that is stuck in a driver cannot even be killed. */
		wait_for(pid, &sigchld, 1, &child.status);
	}
	sigprocmask(SIG_SETMASK, &before, NULL);

	shared_findings[FINDINGS_SIZE - 1] = '\0';
	child.findings = json_tokener_parse(shared_findings);
	if (!child.findings)
		child.findings = json_object_new_object();
	child.messages = read_lines(output[0]);
	munmap(shared_findings, FINDINGS_SIZE);
	close(output[0]);
	close(output[1]);
	return child;
}
