/* SPDX-License-Identifier: BSD-2-Clause */
/* The results, and printing them. */
#ifndef DATPERF_REPORT_H
#define DATPERF_REPORT_H

#include "tools/datperf/end.h"

/* One operation at one size. A test that did not run has no iterations. */
struct perf_result {
	enum perf_op op;
	uint32_t size;
	struct {
		uint64_t iterations;
		double median_us, p99_us, mean_us;
	} latency;
	struct {
		uint64_t iterations;
		double messages_per_s;
	} stream;
};

struct perf_report {
	struct json_object *json; /* NULL when printing a table */
};

void perf_report_begin(struct perf_report *report, const struct perf_options *options,
		       const struct perf_end *end);
void perf_report_result(struct perf_report *report, const struct perf_result *result);
void perf_report_skip(struct perf_report *report, enum perf_op op, const char *reason);
void perf_report_end(struct perf_report *report);

/* measure.c: runs and reports all that `options` ask for, as the client. */
void perf_measure(struct perf_end *end, const struct perf_options *options);

#endif
