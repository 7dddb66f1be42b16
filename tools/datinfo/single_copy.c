/* SPDX-License-Identifier: BSD-2-Clause */
/* Tries whether this user's processes may copy to and from each other's memory. */
#include <errno.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/datinfo/datinfo.h"

/*
 * Returns an errno value. Yama treats a child's access to its parent like an unrelated process's.
 */
static int copy_from_a_child(void)
{
	static char byte;
	struct iovec range = { &byte, 1 };
	pid_t parent = getpid(), pid = fork();
	int status;

	if (!pid)
		_exit(process_vm_readv(parent, &range, 1, &range, 1, 0) < 0 ||
				      process_vm_writev(parent, &range, 1, &range, 1, 0) < 0 ?
			      errno :
			      0);
	if (pid < 0 || waitpid(pid, &status, 0) < 0)
		return errno;
	/* A seccomp filter may kill instead of refusing. */
	return WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
}

/* The shm provider tells from /proc whether a peer has stopped in the middle of a copy. */
static bool has_own_proc(void)
{
	char *self = realpath("/proc/self", NULL), *own = info_format("/proc/%d", getpid());
	bool same = self && !strcmp(self, own);

	free(self);
	free(own);
	return same;
}

static void answer(bool available, const char *reason, const char *advice)
{
	json_object *findings = json_object_new_object();

	info_set_flag(findings, "available", available);
	info_set(findings, "reason", reason);
	info_set(findings, "advice", advice);
	info_publish(findings);
}

static void try_copying(const void *unused)
{
	int error;

	(void)unused;
	answer(false, "the trial did not finish", NULL);
	error = copy_from_a_child();
	if (!has_own_proc())
		answer(false, "/proc is missing, or belongs to another PID namespace",
		       "mount one for this namespace");
	else if (!error)
		answer(true, NULL, NULL);
	else if (!prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0) && !copy_from_a_child())
		answer(false, "Yama lets a process reach only its descendants",
		       "add ptracer=any to field 7, or set kernel.yama.ptrace_scope to 0");
	else
		answer(false,
		       info_format("the kernel refuses cross-memory attach: %s", strerror(error)),
		       "allow process_vm_readv and process_vm_writev; a container may need CAP_SYS_PTRACE");
}

json_object *info_single_copy(unsigned int seconds)
{
	struct info_child child = info_run(try_copying, NULL, seconds);

	json_object_put(child.messages);
	return child.findings;
}
