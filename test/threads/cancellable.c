/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Preloaded under ThreadSanitizer, which stops seeing a thread's atomics and locks for good if the
 * thread is cancelled inside one of its wrappers. This call goes straight to the C library. That
 * hides nothing: a waiter's ordering comes from the adapter's lock, and not from what wakes it.
 */
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <poll.h>
#include <signal.h>

static __typeof__(ppoll) *real_ppoll;

__attribute__((constructor)) static void find_real(void)
{
	void *libc = dlopen(LIBC_SO, RTLD_NOW);

	real_ppoll = dlsym(libc, "ppoll");
}

#pragma GCC visibility push(default)

int ppoll(struct pollfd *fds, nfds_t nfds, const struct timespec *timeout, const sigset_t *ss)
{
	return real_ppoll(fds, nfds, timeout, ss);
}
