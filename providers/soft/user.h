/* SPDX-License-Identifier: BSD-2-Clause */
/* Whether a user id in a Unix socket's credentials is ours. */
#ifndef SOFT_USER_H
#define SOFT_USER_H

#include <stdbool.h>
#include <sys/types.h>

/*
 * To be called as an adapter opens. The answer holds until it closes, since a process with threads
 * cannot change its user namespace. Fails only for lack of memory or descriptors.
 */
int soft_read_user_namespace(void);
/* Whether `uid` may stand for any user that the namespace does not map. */
bool soft_uid_is_ambiguous(uid_t uid);

static inline bool soft_is_same_user(uid_t peer, uid_t own)
{
	return peer == own && !soft_uid_is_ambiguous(peer);
}

#endif
