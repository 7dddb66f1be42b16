/* SPDX-License-Identifier: BSD-2-Clause */
/* The calling thread's id, without a system call for each use. */
#ifndef SHM_THREAD_H
#define SHM_THREAD_H

#include "providers/shm/shm.h"

/* It names its process, since a forked child inherits the cache. */
struct shm_thread {
	pid_t process, id;
};

extern _Thread_local struct shm_thread shm_self __attribute__((tls_model("initial-exec")));

ADAPL_COLD void shm_identify_thread(pid_t process);

static inline pid_t shm_thread_id(const struct shm_device *dev)
{
	if (adapl_unlikely(shm_self.process != dev->pid))
		shm_identify_thread(dev->pid);
	return shm_self.id;
}

#endif
