/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Preloaded under ThreadSanitizer, which stops seeing a thread's atomics and locks for good if the
 * thread is cancelled inside one of its wrappers. These calls go straight to the C library. That
 * hides nothing: a waiter's ordering comes from the adapter's lock, and not from what wakes it.
 */
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <poll.h>
#include <semaphore.h>

static __typeof__(ppoll) *real_ppoll;
static __typeof__(sem_wait) *real_sem_wait;
static __typeof__(sem_clockwait) *real_sem_clockwait;

__attribute__((constructor)) static void find_real(void)
{
	void *libc = dlopen(LIBC_SO, RTLD_NOW);

	real_ppoll = dlsym(libc, "ppoll");
	real_sem_wait = dlsym(libc, "sem_wait");
	real_sem_clockwait = dlsym(libc, "sem_clockwait");
}

#pragma GCC visibility push(default)

int ppoll(struct pollfd *fds, nfds_t nfds, const struct timespec *timeout, const sigset_t *ss)
{
	return real_ppoll(fds, nfds, timeout, ss);
}

int sem_wait(sem_t *sem)
{
	return real_sem_wait(sem);
}

int sem_clockwait(sem_t *sem, clockid_t clock, const struct timespec *abstime)
{
	return real_sem_clockwait(sem, clock, abstime);
}
