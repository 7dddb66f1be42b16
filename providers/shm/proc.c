/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What proc(5) says of a peer's threads. A peer in another PID namespace is not in our /proc, or
 * has other numbers there, so it sends a descriptor for its own /proc/self/task.
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "providers/shm/proc.h"

enum {
	/* The numbers of these fields of `stat`. */
	STAT_STATE = 3,
	STAT_PENDING = 31,
};

struct path {
	char text[64];
};

/* 0 if it cannot be told. */
static ino_t pid_namespace_of(pid_t process)
{
	struct stat status;
	struct path path;

	(void)snprintf(path.text, sizeof(path.text), "/proc/%d/ns/pid", process);
	return stat(path.text, &status) ? 0 : status.st_ino;
}

static int open_spare(const struct shm_device *dev)
{
	return fcntl(dev->control_fd, F_DUPFD_CLOEXEC, 0);
}

int shm_proc_init(struct shm_device *dev)
{
	char link[16] = "";

	dev->has_proc = readlink("/proc/self", link, sizeof(link) - 1) > 0 &&
			strtol(link, NULL, 10) == dev->pid;
	dev->pid_namespace = dev->has_proc ? pid_namespace_of(dev->pid) : 0;
	dev->spare_fd = open_spare(dev);
	return dev->spare_fd < 0 && shm_is_shared(dev) ? errno : 0;
}

void shm_proc_destroy(struct shm_device *dev)
{
	if (dev->spare_fd >= 0)
		close(dev->spare_fd);
}

static bool shares_pid_namespace(struct shm_device *dev, pid_t process)
{
	if (!process || !dev->pid_namespace)
		return false;
	if (process != dev->last_same_namespace && pid_namespace_of(process) != dev->pid_namespace)
		return false;
	dev->last_same_namespace = process;
	return true;
}

int shm_open_tasks(const struct shm_conn *conn, int *fd)
{
	*fd = -1;
	if (!shm_dev(conn)->has_proc || shares_pid_namespace(shm_dev(conn), conn->pid))
		return 0;
	*fd = open("/proc/self/task", O_PATH | O_DIRECTORY | O_CLOEXEC);
	return *fd < 0 && errno != ENOENT && errno != EACCES ? errno : 0;
}

/* Relative to the peer's `tasks_fd`, if it has one. */
static struct path path_of(const struct shm_conn *conn, pid_t thread, const char *name)
{
	struct path path;

	if (conn->peer->tasks_fd >= 0)
		(void)snprintf(path.text, sizeof(path.text), "%d/%s", thread, name);
	else
		(void)snprintf(path.text, sizeof(path.text), "/proc/%d/task/%d/%s", conn->pid,
			       thread, name);
	return path;
}

/* Returns 0 or an errno value. */
static int find_thread(const struct shm_conn *conn, pid_t thread)
{
	struct stat status;

	return fstatat(conn->peer->tasks_fd, path_of(conn, thread, "stat").text, &status, 0) ?
		       errno :
		       0;
}

void shm_find_threads(const struct shm_conn *conn, bool same_numbers, int *tasks_fd)
{
	struct shm_peer *peer = conn->peer;

	if (peer->visible)
		return;
	peer->visible =
		same_numbers && shm_dev(conn)->has_proc && !find_thread(conn, conn->remote_thread);
	if (peer->visible || *tasks_fd < 0)
		return;
	peer->tasks_fd = *tasks_fd;
	peer->visible = !find_thread(conn, conn->remote_thread);
	if (peer->visible)
		*tasks_fd = -1;
	else
		peer->tasks_fd = -1;
}

/* Leaves `text` empty if the file cannot be read. */
static void read_file(const struct shm_conn *conn, pid_t thread, const char *name, char *text,
		      size_t room)
{
	const struct path path = path_of(conn, thread, name);
	struct shm_device *dev = shm_dev(conn);
	ssize_t size;
	int fd;

	pthread_mutex_lock(&dev->revoke_mutex);
	fd = openat(conn->peer->tasks_fd, path.text, O_RDONLY | O_CLOEXEC);
	if (fd < 0 && errno == EMFILE && dev->spare_fd >= 0) {
		close(dev->spare_fd);
		dev->spare_fd = -1;
		fd = openat(conn->peer->tasks_fd, path.text, O_RDONLY | O_CLOEXEC);
	}
	size = fd < 0 ? 0 : read(fd, text, room - 1);
	text[size < 0 ? 0 : size] = '\0';
	if (fd >= 0)
		close(fd);
	if (dev->spare_fd < 0)
		dev->spare_fd = open_spare(dev);
	pthread_mutex_unlock(&dev->revoke_mutex);
}

struct shm_thread_stat shm_thread_stat(const struct shm_conn *conn, pid_t thread)
{
	struct shm_thread_stat stat = { 0 };
	const char *space;
	char text[1024];

	read_file(conn, thread, "stat", text, sizeof(text));
	/* The second field is a name in parentheses, which may hold anything. */
	space = strrchr(text, ')');
	for (int field = STAT_STATE; space && (space = strchr(space + 1, ' ')); field++) {
		if (field == STAT_STATE)
			stat.state = space[1];
		else if (field == STAT_PENDING)
			stat.killed = strtoul(space, NULL, 10) >> (SIGKILL - 1) & 1;
	}
	return stat;
}

/* Unlike /proc, a signal finds a thread that `hidepid` or a chroot hides. */
bool shm_thread_exists(const struct shm_conn *conn, pid_t thread)
{
	if (conn->peer->tasks_fd >= 0) {
		int err = find_thread(conn, thread);

		return err != ENOENT && err != ESRCH;
	}
	return !syscall(SYS_tgkill, conn->pid, thread, 0) || errno != ESRCH;
}

/* The kernel gives a number only after wait_task_inactive(), and otherwise says "running". */
bool shm_thread_blocked_in(const struct shm_conn *conn, pid_t thread, long *call)
{
	char text[32], *end;

	read_file(conn, thread, "syscall", text, sizeof(text));
	*call = strtol(text, &end, 10);
	return end != text;
}

static bool starts_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

static bool is_linux_since(long major, long minor)
{
	struct utsname system;
	char *end;
	long running = uname(&system) ? 0 : strtol(system.release, &end, 10);

	return running > major || (running == major && strtol(end + 1, NULL, 10) >= minor);
}

bool shm_thread_is_frozen(const struct shm_conn *conn, pid_t thread)
{
	char channel[32];

	read_file(conn, thread, "wchan", channel, sizeof(channel));
	/* Before 6.1, the freezer of cgroup v1 also held threads there in mid-fault, as on NFS. */
	if (starts_with(channel, "__refrigerator"))
		return is_linux_since(6, 1);
	return starts_with(channel, "do_freezer_trap") || starts_with(channel, "get_signal");
}
