/* SPDX-License-Identifier: BSD-2-Clause */
/* A thread that is blocked inside one call must not hold up traffic that does not need it. */
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "test/conformance/group.h"

enum {
	STOPS = 200
};

/* How many descriptors of this process refer to the same file as `fd`, which is one of them. */
static size_t times_open(int fd)
{
	struct stat wanted, seen;
	size_t count = 0;
	glob_t found;

	EQ(fstat(fd, &wanted), 0);
	EQ(glob("/proc/self/fd/*", 0, NULL, &found), 0);
	for (size_t i = 0; i < found.gl_pathc; i++)
		count += !stat(found.gl_pathv[i], &seen) && seen.st_dev == wanted.st_dev &&
			 seen.st_ino == wanted.st_ino;
	globfree(&found);
	return count;
}

static void *create_psp(void *argument)
{
	const struct side *s = argument;
	DAT_PSP_HANDLE psp;

	OK(dat_psp_create(s->ia, s->qual + 1, s->cr_evd, DAT_PSP_CONSUMER_FLAG, &psp));
	return NULL;
}

/* shm has its directory open only while it waits for the lock or holds it. It waits for 1 s. */
CASE(traffic_goes_on_while_psp_create_waits_for_the_directory_lock)
{
	const char *directory = getenv("SOCKET_DIR");
	uint64_t deadline = now() + max_wait;
	struct flow *flow;
	pthread_t thread;
	int fd;

	if (!directory)
		skip("SOCKET_DIR does not name the adapter's dir=");
	flow = new_flow(new_group(s), open_side());
	fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	EQ(flock(fd, LOCK_EX), 0);
	EQ(times_open(fd), 1);
	thread = start_thread(create_psp, s);
	for (; times_open(fd) < 2; usleep(100))
		CHECK(now() < deadline);
	expect_progress(flow);
	trying("to finish before dat_psp_create() gives up on the lock");
	EQ(times_open(fd), 2);
	EQ(close(fd), 0);
	EQ(pthread_join(thread, NULL), 0);
}

/* The signal handler has the second end. */
static int control[2];

/* Says that the thread has stopped, and blocks until it may go on. */
static void stop_thread(int signal)
{
	char byte = (char)signal;

	if (write(control[1], &byte, 1) != 1 || read(control[1], &byte, 1) != 1)
		_exit(EXIT_FAILURE);
}

static void *dequeue_repeatedly(void *argument)
{
	struct flow *flow = argument;
	DAT_EVENT event;

	for (; !flow->stop; flow->rounds++)
		EQ(DAT_GET_TYPE(dat_evd_dequeue(flow->own->recv_evd, &event)), DAT_QUEUE_EMPTY);
	return NULL;
}

/* The thread does little but dequeue, so many of the signals arrive inside that call. */
CASE(a_thread_stopped_in_a_dequeue_holds_up_no_other_group)
{
	const struct sigaction action = { .sa_handler = stop_thread };
	struct side *peer = open_side();
	struct flow *stopped = new_flow(new_group(s), peer), *other = new_flow(new_group(s), peer);
	char byte;

	EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, control), 0);
	EQ(sigaction(SIGUSR1, &action, NULL), 0);
	stopped->thread = start_thread(dequeue_repeatedly, stopped);
	for (int i = 0; i < STOPS; i++) {
		trying("stop %d", i);
		await_traffic(stopped);
		EQ(pthread_kill(stopped->thread, SIGUSR1), 0);
		EQ(read(control[0], &byte, 1), 1);
		expect_progress(other);
		EQ(write(control[0], &byte, 1), 1);
	}
	stop_traffic(stopped);
	expect_progress(stopped);
}
