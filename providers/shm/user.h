/* SPDX-License-Identifier: BSD-2-Clause */
/* Whether a user id in a Unix socket's credentials is ours. */
#ifndef SHM_USER_H
#define SHM_USER_H

#include <stdbool.h>
#include <sys/types.h>

/*
 * To be called as an adapter opens. The answer holds until it closes, since a process with threads
 * cannot change its user namespace. Fails only for lack of memory or descriptors.
 */
int shm_read_user_namespace(void);
/* Whether `uid` may stand for any user that the namespace does not map. */
bool shm_uid_is_ambiguous(uid_t uid);

static inline bool shm_is_same_user(uid_t peer, uid_t local)
{
	return peer == local && !shm_uid_is_ambiguous(peer);
}

#endif
