/* SPDX-License-Identifier: BSD-2-Clause */
/* Two processes, an initiator and its target, for the benchmarks that need no more than RDMA. */
#ifndef BENCH_PAIR_H
#define BENCH_PAIR_H

#include <err.h>
#include <stdbool.h>

#include <dat2/udat.h>

#define DAT(call) ((call) ? errx(1, "%s failed", #call) : (void)0)

enum {
	BENCH_MAX_WINDOW = 32,
	BENCH_TIMEOUT = 60000000,
};

struct bench_end {
	DAT_EVD_HANDLE transfers;
	DAT_EP_HANDLE ep;
	DAT_LMR_TRIPLET local;
	DAT_RMR_TRIPLET remote;
};

/* Microseconds on the monotonic clock. */
double bench_now(void);
long bench_number(const char *text, long least, long most);

/* Forks, and pins the initiator and the target to those two CPUs. Returns true in the target. */
bool bench_fork(char *const cpus[2]);
/* The target's: awaits the initiator, and returns an exit status. */
int bench_wait(void);
/* Through a socket between the two. */
void bench_tell(const void *what, size_t size);
void bench_hear(void *what, size_t size);

/* Connects them, each with that buffer. The target has one receive posted. */
struct bench_end bench_join(char *adapter, bool is_target, void *buffer, size_t size);
DAT_EVENT bench_next_event(DAT_EVD_HANDLE evd);

static inline void bench_reap(const struct bench_end *end)
{
	DAT_EVENT event;

	if (dat_evd_dequeue(end->transfers, &event))
		DAT(dat_evd_wait(end->transfers, DAT_TIMEOUT_INFINITE, 1, &event, NULL));
	if (event.event_data.dto_completion_event_data.status != DAT_DTO_SUCCESS)
		errx(1, "a transfer failed");
}

#endif
