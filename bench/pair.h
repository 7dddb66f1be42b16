/* SPDX-License-Identifier: BSD-2-Clause */
/* Two processes, an initiator and its target, for the benchmarks that need no more than RDMA. */
#ifndef BENCH_PAIR_H
#define BENCH_PAIR_H

#include "bench/end.h"

/* Forks, and pins the initiator and the target to those two CPUs. Returns true in the target. */
bool bench_fork(char *const cpus[2]);
/* In the target: waits for the initiator to exit, and returns an exit status. */
int bench_wait(void);
/* Out-of-band messages, through a socket between the two. */
void bench_oob_send(const void *message, size_t size);
void bench_oob_recv(void *message, size_t size);

/* Connects them, each with that buffer. The target has one receive posted. */
struct bench_end bench_join(char *name, bool is_target, void *buffer, size_t size);

#endif
