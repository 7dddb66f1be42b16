/* SPDX-License-Identifier: BSD-2-Clause */
/* What proc(5) says of a peer's threads. */
#ifndef SHM_PROC_H
#define SHM_PROC_H

#include "providers/shm/shm.h"

int shm_proc_init(struct shm_device *dev);
void shm_proc_destroy(struct shm_device *dev);
/* Opens the directory of our threads if the peer may need it, and else gives -1. */
int shm_open_tasks(const struct shm_conn *conn, int *fd);
/* Sets the peer's `visible`. If that takes the directory that it sent, `*tasks_fd` becomes -1. */
void shm_find_threads(const struct shm_conn *conn, bool same_numbers, int *tasks_fd);

/* The rest are for a visible peer. */

struct shm_thread_stat {
	char state;  /* proc(5)'s letter, or 0 if it cannot be read */
	bool killed; /* it has yet to act on a SIGKILL, or on another thread's exit or exec */
};

struct shm_thread_stat shm_thread_stat(const struct shm_conn *conn, pid_t thread);
/* True also if that cannot be told. The two below are then false. */
bool shm_thread_exists(const struct shm_conn *conn, pid_t thread);
/* Whether it has left its processor to sleep or stop. `call` is its system call, or -1. */
bool shm_thread_blocked_in(const struct shm_conn *conn, pid_t thread, long *call);
/* Whether a freezer holds it on its way out of the kernel. */
bool shm_thread_is_frozen(const struct shm_conn *conn, pid_t thread);

#endif
