/* SPDX-License-Identifier: BSD-2-Clause */
/* Measures the clock, and reads percentiles from a histogram. */
#include "tools/datperf/timing.h"

/* The best of several rounds, so that losing the CPU in one does not count. */
struct perf_clock perf_measure_clock(void)
{
	enum {
		ROUNDS = 10,
		MIN_READINGS = 1000
	};
	struct perf_clock clock = { UINT64_MAX, NS_PER_S };

	for (int round = 0; round < ROUNDS; round++) {
		uint64_t start = tool_now(), last = start, readings;
		double cost;

		for (readings = 0; readings < MIN_READINGS || last == start; readings++) {
			uint64_t now = tool_now();

			if (now != last && now - last < clock.resolution_ns)
				clock.resolution_ns = now - last;
			last = now;
		}
		cost = (double)(last - start) / (double)readings;
		if (cost < clock.cost_ns)
			clock.cost_ns = cost;
	}
	return clock;
}

static uint64_t bucket_start(uint64_t bucket)
{
	uint64_t doublings = bucket >> PERF_BUCKET_BITS;
	uint64_t shift = doublings ? doublings - 1 : 0;

	return (bucket - (shift << PERF_BUCKET_BITS)) << shift;
}

uint64_t perf_percentile(const struct perf_histogram *histogram, unsigned int percent)
{
	uint64_t total = 0, bucket = 0;

	for (int i = 0; i < PERF_BUCKETS; i++)
		total += histogram->count[i];
	for (uint64_t seen = histogram->count[0]; seen * 100 < total * percent;)
		seen += histogram->count[++bucket];
	return bucket_start(bucket);
}
