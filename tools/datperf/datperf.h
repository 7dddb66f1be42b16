/* SPDX-License-Identifier: BSD-2-Clause */
/* What all of datperf shares: the operations and tests, the options, and error handling. */
#ifndef DATPERF_H
#define DATPERF_H

#include <stdbool.h>
#include <stdint.h>

#include <dat2/dat_anydapl.h>

#include "tools/common/clock.h"

enum {
	PERF_MAX_SIZE = 1 << 30,
	PERF_MAX_SIZES = 64,
	PERF_MAX_WINDOW = 16384,
	PERF_MAX_IDLE = 16384,
};

/* The values of these three are part of the protocol. */
enum perf_op {
	PERF_SEND,
	PERF_WRITE,
	PERF_READ,
	PERF_IMMED,
	PERF_OPS
};
enum perf_test {
	PERF_LATENCY,
	PERF_STREAM,
	PERF_TESTS
};
/* How an end learns that a transfer has arrived. */
enum perf_wait {
	PERF_POLL,
	PERF_BLOCK,
	PERF_SPIN,
	PERF_ALTERNATE,
	PERF_WAITS
};

extern const char *const perf_op_names[PERF_OPS];
extern const char *const perf_wait_names[PERF_WAITS];

/* What the client chooses for both ends. */
struct perf_setup {
	uint32_t max_size;
	uint32_t window;
	uint32_t idle;
	enum perf_wait wait;
	bool adapter_memory;
	bool credits;
	bool passive;
};

static inline bool perf_spins(const struct perf_setup *setup)
{
	return setup->wait == PERF_SPIN || setup->wait == PERF_ALTERNATE;
}

struct perf_options {
	char *adapter;
	const char *host; /* NULL unless this is the client of a separate server */
	bool server;
	bool json;
	DAT_CONN_QUAL qualifier;
	int cpus[2];
	unsigned int num_cpus;
	uint64_t timeout_ns, accept_timeout_ns;
	uint64_t max_memory; /* 0: the default */

	struct perf_setup setup;
	unsigned int ops, tests; /* a bit for each */
	uint32_t sizes[PERF_MAX_SIZES];
	unsigned int num_sizes;
	uint64_t iterations; /* 0: as many as fit the duration */
	uint64_t duration_ns;
};

/* Exits after --help, and with status 2 on a bad command line. */
void perf_parse_options(int argc, char **argv, struct perf_options *options);

/* Exits with status 1, naming the call and DAT's reason. */
_Noreturn void perf_dat_failed(const char *call, DAT_RETURN ret);

static inline void perf_check(const char *call, DAT_RETURN ret)
{
	if (ret != DAT_SUCCESS)
		perf_dat_failed(call, ret);
}

#endif
