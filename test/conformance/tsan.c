/* SPDX-License-Identifier: BSD-2-Clause */
/* What the cases need under ThreadSanitizer. It is linked in, so that a run needs no settings. */
#define FIXTURE_SOURCE
#include <dlfcn.h>
#include <poll.h>

#include "test/conformance/fixture.h"

#ifndef __SANITIZE_THREAD__

void tsan_synchronize(DAT_EP_HANDLE ep)
{
	(void)ep;
}

#else

#include <gnu/lib-names.h>

void tsan_synchronize(DAT_EP_HANDLE ep)
{
	DAT_EP_PARAM param;

	/* This takes the endpoint's lock and moves no data. A stale handle is refused. */
	dat_ep_query(ep, DAT_EP_FIELD_ALL, &param);
}

static __typeof__(ppoll) *libc_ppoll;

__attribute__((constructor)) static void find_libc_ppoll(void)
{
	libc_ppoll = dlsym(dlopen(LIBC_SO, RTLD_NOW), "ppoll");
}

#pragma GCC visibility push(default)

/*
 * ThreadSanitizer ignores all of a thread's later atomics and locks if the thread is cancelled
 * inside one of its interceptors, so this call goes directly to the C library. That hides nothing:
 * a waiter's ordering comes from the library's locks, and not from what wakes it.
 */
int ppoll(struct pollfd *fds, nfds_t nfds, const struct timespec *timeout, const sigset_t *ss)
{
	return libc_ppoll(fds, nfds, timeout, ss);
}

const char *__tsan_default_options(void);

/* A child that opens an adapter starts a thread, which is allowed only on request. */
const char *__tsan_default_options(void)
{
	return "die_after_fork=0 halt_on_error=1 atexit_sleep_ms=0";
}

#endif
