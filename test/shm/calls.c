/* SPDX-License-Identifier: BSD-2-Clause */
/* Fixtures that count the provider's system calls, and refuse some. */
#define FIXTURE_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "test/shm/support.h"

atomic_size_t attach_calls, attached_bytes, refuse_after_calls;
void (*_Atomic before_push)(void), (*_Atomic after_push)(void);

static void run_hook(void (*_Atomic *hook)(void))
{
	void (*function)(void) = atomic_exchange(hook, NULL);

	if (function)
		function();
}

static ssize_t count_attach(ssize_t copied)
{
	if (++attach_calls == refuse_after_calls)
		refuse_attach();
	attached_bytes += MAX(copied, 0);
	return copied;
}

/* These two take the place of the C library's, whose parameters have reserved names. */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
ADAPL_API ssize_t process_vm_readv(pid_t pid, const struct iovec *mine, unsigned long num_mine,
				   const struct iovec *theirs, unsigned long num_theirs,
				   unsigned long flags)
{
	return count_attach(
		syscall(SYS_process_vm_readv, pid, mine, num_mine, theirs, num_theirs, flags));
}

ADAPL_API ssize_t process_vm_writev(pid_t pid, const struct iovec *mine, unsigned long num_mine,
				    const struct iovec *theirs, unsigned long num_theirs,
				    unsigned long flags)
{
	ssize_t copied;

	run_hook(&before_push);
	copied = syscall(SYS_process_vm_writev, pid, mine, num_mine, theirs, num_theirs, flags);
	run_hook(&after_push);
	return count_attach(copied);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

void stop_self(void)
{
	raise(SIGSTOP);
}

void need_attach(const struct side *s)
{
	/* Both ends are forks of the runner, so this has the same address in both. */
	static char byte;
	struct iovec iov = { &byte, sizeof(byte) };

	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
	if (syscall(SYS_process_vm_readv, exchange_pid(s), &iov, 1UL, &iov, 1UL, 0UL) < 0)
		skip("no cross-memory attach: %s", strerror(errno));
	barrier(s);
}

static int install(struct sock_filter *filter, unsigned short length, unsigned int flags)
{
	struct sock_fprog program = { length, filter };
	long result;

	EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
	result = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
	if (result < 0)
		skip("no seccomp filter: %s", strerror(errno));
	return (int)result;
}

void refuse_call(unsigned int number, int error)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
	};

	EQ(install(filter, COUNT(filter), SECCOMP_FILTER_FLAG_TSYNC), 0);
}

void refuse_attach(void)
{
	refuse_call(SYS_process_vm_readv, EPERM);
	refuse_call(SYS_process_vm_writev, EPERM);
}

/* The fixtures also call send(), but without MSG_DONTWAIT. */
void refuse_doorbells(void)
{
	const unsigned int low_half = BYTE_ORDER == BIG_ENDIAN ? sizeof(uint32_t) : 0;
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_sendto, 0, 2),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
			 offsetof(struct seccomp_data, args[3]) + low_half),
		BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, MSG_DONTWAIT, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOBUFS),
	};

	EQ(install(filter, COUNT(filter), SECCOMP_FILTER_FLAG_TSYNC), 0);
}

#ifdef SECCOMP_USER_NOTIF_FLAG_CONTINUE

struct watched {
	void (*body)(struct side *s);
	struct side *side;
	atomic_int listener;
};

static void *run_watched(void *argument)
{
	struct sock_filter report_all = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF);
	struct watched *watched = argument;

	watched->listener = install(&report_all, 1, SECCOMP_FILTER_FLAG_NEW_LISTENER);
	watched->body(watched->side);
	return NULL;
}

static void pass_call(int listener, void (*see)(const struct seccomp_data *call))
{
	struct seccomp_notif_resp response = { .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE };
	struct seccomp_notif call = { 0 };

	if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call))
		return;
	see(&call.data);
	response.id = call.id;
	if (ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response) && errno == EINVAL)
		skip("this kernel cannot resume a call that seccomp has reported");
}

void watch_calls(void (*body)(struct side *s), struct side *s,
		 void (*see)(const struct seccomp_data *call))
{
	struct watched watched = { body, s, -1 };
	pthread_t thread = start_thread(run_watched, &watched);
	struct pollfd ready = { .events = POLLIN };

	/*
	 * The filter hangs up when its last thread has gone; the case's watchdog bounds the
	 * wait.
	 */
	while (!(ready.revents & POLLHUP)) {
		ready.fd = watched.listener;
		if (poll(&ready, 1, 1) > 0 && ready.revents & POLLIN)
			pass_call(ready.fd, see);
	}
	EQ(pthread_join(thread, NULL), 0);
	close(ready.fd);
}

#else

void watch_calls(void (*body)(struct side *s), struct side *s,
		 void (*see)(const struct seccomp_data *call))
{
	(void)body, (void)s, (void)see;
	skip("watching system calls needs the headers of Linux 5.5");
}

#endif
