/* SPDX-License-Identifier: BSD-2-Clause */
/* A batch is a number of transfers that the two ends have agreed on. The client times it. */
#ifndef DATPERF_BATCH_H
#define DATPERF_BATCH_H

#include "tools/datperf/end.h"
#include "tools/datperf/timing.h"

struct perf_batch {
	enum perf_op op;
	enum perf_test test;
	uint32_t size;
	uint32_t count;
	/* Unless 0, the batch moves fresh data made from this and checks it: do not time it. */
	uint32_t seed;
};

/* Returns the nanoseconds that the batch took. A latency test adds each round trip to `trips`. */
uint64_t perf_run_batch(struct perf_end *end, const struct perf_batch *batch,
			struct perf_histogram *trips);
/* Tells the server that no more batches follow, and waits for it to disconnect. */
void perf_stop_server(struct perf_end *end);
/* Runs the server's side of every batch, until the client stops it. */
void perf_serve(struct perf_end *end);

#endif
