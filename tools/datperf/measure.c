/* SPDX-License-Identifier: BSD-2-Clause */
/* Chooses the client's batches, and computes results from their times. */
#include <string.h>

#include "tools/datperf/batch.h"
#include "tools/datperf/report.h"

/* Transfers, and the time that they took. */
struct total {
	uint64_t count, ns;
};

static struct perf_histogram trips;

/*
 * Runs batches until `goal` is met in count or in time. Each is sized by the rate of the one
 * before, and kept short, because a server that takes no part in it would otherwise time out.
 */
static struct total run_until(struct perf_end *end, struct perf_batch *batch, struct total goal,
			      struct total *previous)
{
	const uint64_t max_growth = 16;
	uint64_t longest_ns = end->timeout_ns / 50;
	struct total done = { 0 };

	while (done.count < goal.count && done.ns < goal.ns) {
		/* 5% more, or the last batches would become ever smaller. */
		double ns = (double)(goal.ns - done.ns) + (double)goal.ns / 20;
		double fit;
		uint64_t count = goal.count - done.count;

		if (ns > (double)longest_ns)
			ns = (double)longest_ns;
		fit = ns * (double)previous->count / (double)(previous->ns + 1) + 1;
		if ((double)count > fit)
			count = (uint64_t)fit;
		if (count > previous->count * max_growth)
			count = previous->count * max_growth;
		batch->count = count < UINT32_MAX ? (uint32_t)count : UINT32_MAX;

		*previous = (struct total){ batch->count, perf_run_batch(end, batch, &trips) };
		done.count += previous->count;
		done.ns += previous->ns;
	}
	return done;
}

/* Checks the data, warms up for a tenth of the run, then measures. */
static struct total run_test(struct perf_end *end, const struct perf_options *options,
			     struct perf_batch batch)
{
	static uint32_t seed;
	struct total goal = { UINT64_MAX, options->duration_ns }, previous;

	if (options->iterations)
		goal = (struct total){ options->iterations, UINT64_MAX };

	batch.count = 2;
	batch.seed = ++seed;
	previous = (struct total){ batch.count, perf_run_batch(end, &batch, &trips) };
	batch.seed = 0;

	run_until(end, &batch, (struct total){ goal.count / 10, goal.ns / 10 }, &previous);
	memset(&trips, 0, sizeof(trips));
	return run_until(end, &batch, goal, &previous);
}

static struct perf_result measure(struct perf_end *end, const struct perf_options *options,
				  enum perf_op op, uint32_t size)
{
	struct perf_result result = { .op = op, .size = size };
	struct perf_batch batch = { .op = op, .size = size };
	struct total total;

	if (options->tests & 1U << PERF_LATENCY) {
		double us_per_ns = (op == PERF_READ ? 1.0 : 0.5) / NS_PER_US;

		batch.test = PERF_LATENCY;
		total = run_test(end, options, batch);
		result.latency.iterations = total.count;
		result.latency.median_us = (double)perf_percentile(&trips, 50) * us_per_ns;
		result.latency.p99_us = (double)perf_percentile(&trips, 99) * us_per_ns;
		result.latency.mean_us = (double)total.ns / (double)total.count * us_per_ns;
	}
	if (options->tests & 1U << PERF_STREAM) {
		batch.test = PERF_STREAM;
		total = run_test(end, options, batch);
		result.stream.iterations = total.count;
		/* A coarse clock may not have moved at all. */
		result.stream.messages_per_s =
			(double)total.count * NS_PER_S / (double)(total.ns ? total.ns : 1);
	}
	return result;
}

static const char *skip_reason(const struct perf_features *features, enum perf_op op)
{
	if (op == PERF_READ && !features->read)
		return "an adapter has no RDMA read";
	if (op == PERF_IMMED && !features->immed)
		return "an adapter has no immediate data";
	return NULL;
}

void perf_measure(struct perf_end *end, const struct perf_options *options)
{
	static struct perf_report report; /* still reachable at an early exit */

	perf_report_begin(&report, options, end);
	for (enum perf_op op = 0; op < PERF_OPS; op++) {
		const char *reason = skip_reason(&end->features, op);

		if (!(options->ops & 1U << op))
			continue;
		if (reason) {
			perf_report_skip(&report, op, reason);
			continue;
		}
		for (unsigned int i = 0; i < options->num_sizes; i++) {
			struct perf_result result = measure(end, options, op, options->sizes[i]);

			perf_report_result(&report, &result);
		}
	}
	perf_report_end(&report);
}
