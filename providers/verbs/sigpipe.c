/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Soft-iWARP writes to its socket in the caller's thread, without MSG_NOSIGNAL, so a peer that has
 * just left would kill the process. Calls that may transmit go between these two.
 */
#include <signal.h>

#include "providers/verbs/verbs.h"

static sigset_t only_sigpipe(void)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGPIPE);
	return set;
}

bool vrb_sigpipe_off(const struct vrb_device *dev)
{
	sigset_t set = only_sigpipe(), before;

	return dev->driver->raises_sigpipe && !pthread_sigmask(SIG_BLOCK, &set, &before) &&
	       !sigismember(&before, SIGPIPE);
}

void vrb_sigpipe_restore(bool was_on)
{
	const struct timespec at_once = { 0 };
	sigset_t set = only_sigpipe();

	if (!was_on)
		return;
	sigtimedwait(&set, NULL, &at_once);
	pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}
