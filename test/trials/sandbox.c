/* SPDX-License-Identifier: BSD-2-Clause */
/* Linked with the conformance suite, it confines each case's processes as TRIAL_SANDBOX says. */
#define FIXTURE_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/shm/support.h"
#include "test/trials/trial.h"

static void must(int result, const char *what)
{
	if (result < 0)
		skip("cannot %s: %s", what, strerror(errno));
}

static void refuse_to_the_active(bool active)
{
	if (active)
		refuse_attach();
}

static void refuse_to_the_passive(bool active)
{
	refuse_to_the_active(!active);
}

static void refuse_to_both(bool active)
{
	(void)active;
	refuse_attach();
}

/* A long transfer takes several calls, so this often falls within one. */
static void refuse_midway(bool active)
{
	refuse_after_calls = 1 + hash64(draw() + active) % 3;
}

static void write_setting(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY);

	must(fd, "set up a user namespace");
	must((int)write(fd, text, strlen(text)), "set up a user namespace");
	close(fd);
}

/* The ids stay as they are. With its own namespace a process may mount, and loses other rights. */
static void enter_user_namespace(void)
{
	char users[64], groups[64];

	snprintf(users, sizeof(users), "%u %u 1", geteuid(), geteuid());
	snprintf(groups, sizeof(groups), "%u %u 1", getegid(), getegid());
	must(unshare(CLONE_NEWUSER), "make a user namespace");
	write_setting("/proc/self/setgroups", "deny");
	write_setting("/proc/self/uid_map", users);
	write_setting("/proc/self/gid_map", groups);
}

static void enter_mount_namespace(void)
{
	if (unshare(CLONE_NEWNS)) {
		enter_user_namespace();
		must(unshare(CLONE_NEWNS), "make a mount namespace");
	}
	must(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), "make the mounts private");
}

/*
 * Only the child returns. The parent ends in the same way as the child. As PID 1 it cannot raise a
 * fatal signal, so it exits with 128 plus the signal's number.
 */
static void go_on_in_a_child(void)
{
	pid_t child = fork_child();
	int status;

	if (!child)
		return;
	EQ(waitpid(child, &status, 0), child);
	if (WIFSIGNALED(status) && getpid() == 1)
		_exit(128 + WTERMSIG(status));
	if (WIFSIGNALED(status) || (WEXITSTATUS(status) > 128 && getpid() != 1))
		raise(WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status) - 128);
	_exit(WEXITSTATUS(status));
}

/* Both ends come to have the same process id, as in two containers. */
static void enter_pid_namespace(void)
{
	enter_mount_namespace();
	must(unshare(CLONE_NEWPID), "make a PID namespace");
	go_on_in_a_child();
	must(mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL), "mount /proc");
	go_on_in_a_child();
}

static void separate_pids(bool active)
{
	(void)active;
	enter_pid_namespace();
}

/* The other end can see this one, and cannot be seen by it. */
static void nest_pids(bool active)
{
	if (active)
		enter_pid_namespace();
}

static void separate_users(bool active)
{
	(void)active;
	enter_user_namespace();
}

static void separate_mounts(bool active)
{
	(void)active;
	enter_mount_namespace();
	must(mount("tmpfs", "/dev/shm", "tmpfs", 0, NULL), "mount /dev/shm");
}

static void hide_dev_shm(bool active)
{
	(void)active;
	enter_mount_namespace();
	must(mount("tmpfs", "/dev", "tmpfs", 0, NULL), "hide /dev");
}

/* The limit does not bind a process that has CAP_IPC_LOCK. */
static void lock_nothing(bool active)
{
	(void)active;
	drop_capabilities();
	must(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 0 }), "limit locked memory");
}

static void confine_fully(bool active)
{
	enter_user_namespace();
	enter_pid_namespace();
	hide_dev_shm(active);
	lock_nothing(active);
	refuse_attach();
}

static void refuse_memfd(bool active)
{
	refuse_call(SYS_memfd_create, active ? EPERM : ENOSYS);
}

static void refuse_memfd_to_the_active(bool active)
{
	if (active)
		refuse_memfd(active);
}

static void refuse_memfd_to_the_passive(bool active)
{
	if (!active)
		refuse_memfd(active);
}

static const struct sandbox {
	const char *name;
	void (*enter)(bool active);
} sandboxes[] = {
	{ "seccomp-active", refuse_to_the_active },
	{ "seccomp-passive", refuse_to_the_passive },
	{ "seccomp-both", refuse_to_both },
	{ "seccomp-midway", refuse_midway },
	{ "pid-namespaces", separate_pids },
	{ "nested-pid-namespace", nest_pids },
	{ "user-namespaces", separate_users },
	{ "mount-namespaces", separate_mounts },
	{ "no-dev-shm", hide_dev_shm },
	{ "no-locked-memory", lock_nothing },
	{ "everything", confine_fully },
};

/* shm cannot open in these, so they are not listed. */
static const struct sandbox auto_sandboxes[] = {
	{ "no-memfd", refuse_memfd },
	{ "no-memfd-active", refuse_memfd_to_the_active },
	{ "no-memfd-passive", refuse_memfd_to_the_passive },
};

/* If no sandbox is named, lists them. */
__attribute__((constructor)) static void choose_sandbox(void)
{
	const char *name = getenv("TRIAL_SANDBOX");

	for (size_t i = 0; i < COUNT(sandboxes); i++) {
		if (!name)
			puts(sandboxes[i].name);
		else if (!strcmp(name, sandboxes[i].name))
			prepare_process = sandboxes[i].enter;
	}
	if (!name)
		exit(EXIT_SUCCESS);
	for (size_t i = 0; i < COUNT(auto_sandboxes); i++)
		if (!strcmp(name, auto_sandboxes[i].name))
			prepare_process = auto_sandboxes[i].enter;
	if (!prepare_process)
		errx(2, "no sandbox is called '%s'; without TRIAL_SANDBOX they are listed", name);
}
