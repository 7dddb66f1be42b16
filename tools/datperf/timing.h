/* SPDX-License-Identifier: BSD-2-Clause */
/* The clock, and a histogram of the times read from it. */
#ifndef DATPERF_TIMING_H
#define DATPERF_TIMING_H

#include "tools/datperf/datperf.h"

struct perf_clock {
	uint64_t resolution_ns; /* the smallest step seen between two readings */
	double cost_ns;		/* of one reading */
};

struct perf_clock perf_measure_clock(void);

/* Each doubling has 1,024 buckets: exact below 2,048 ns, and within 0.1% from there on. */
enum {
	PERF_BUCKET_BITS = 10,
	PERF_BUCKETS = (65 - PERF_BUCKET_BITS) << PERF_BUCKET_BITS
};

struct perf_histogram {
	uint64_t count[PERF_BUCKETS];
};

static inline void perf_record(struct perf_histogram *histogram, uint64_t ns)
{
	int shift = 63 - PERF_BUCKET_BITS - __builtin_clzll(ns | 1U << PERF_BUCKET_BITS);

	histogram->count[((uint64_t)shift << PERF_BUCKET_BITS) + (ns >> shift)]++;
}

/* The least time that `percent` of those recorded do not exceed. */
uint64_t perf_percentile(const struct perf_histogram *histogram, unsigned int percent);

#endif
