/* SPDX-License-Identifier: BSD-2-Clause */
/* The clock, sleeping, eventfds and threads. */
#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <anydapl/services.h>

void adapl_short_sleep(void)
{
	static const struct timespec pause = { .tv_nsec = 20000 };

	syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &pause, NULL);
}

uint64_t adapl_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000 * ADAPL_MS + (uint64_t)now.tv_nsec;
}

void adapl_eventfd_raise(int fd)
{
	static const uint64_t one = 1;

	syscall(SYS_write, fd, &one, sizeof(one));
}

void adapl_eventfd_clear(int fd)
{
	uint64_t count;

	syscall(SYS_read, fd, &count, sizeof(count));
}

int adapl_sleep_on(int fd, int wake_fd, const struct timespec *timeout, bool *readable)
{
	struct pollfd fds[] = { { fd, POLLIN, 0 }, { wake_fd, POLLIN, 0 } };
	int err;

	/* ppoll() is a cancellation point, and also waits for a cancellation that is on its way. */
	pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, NULL);
	err = ppoll(fds, 2, timeout, NULL) < 0 && errno == EINTR ? EINTR : 0;
	if (fds[1].revents)
		adapl_eventfd_clear(wake_fd);
	if (readable)
		*readable = fds[0].revents;
	return err;
}

int adapl_start_thread(pthread_t *thread, void *(*body)(void *), void *argument)
{
	sigset_t all, saved;
	int err;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	err = pthread_create(thread, NULL, body, argument);
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	return err;
}
