/* SPDX-License-Identifier: BSD-2-Clause */
/* The cache of the calling thread's id. */
#include <sys/syscall.h>
#include <unistd.h>

#include "providers/shm/thread.h"

_Thread_local struct shm_thread shm_self __attribute__((tls_model("initial-exec")));

void shm_identify_thread(pid_t process)
{
	shm_self = (struct shm_thread){ process, (pid_t)syscall(SYS_gettid) };
}
