/* SPDX-License-Identifier: BSD-2-Clause */
/* All that dapltest prints. Only dt_trace() is for threads other than the main one. */
#ifndef DAPLTEST_REPORT_H
#define DAPLTEST_REPORT_H

#include "tools/dapltest/options.h"
#include "tools/dapltest/status.h"

enum {
	DT_MAX_FIGURES = 12
};

struct dt_figure {
	const char *key;
	bool is_count;
	uint64_t count;
	double value;
};

struct dt_result {
	const char *name;
	const char *detail; /* or NULL */
	const char *skip;   /* why it did not run, or NULL */
	struct dt_figure figures[DT_MAX_FIGURES];
	unsigned int num_figures;
};

void dt_add_count(struct dt_result *result, const char *key, uint64_t count);
void dt_add_figure(struct dt_result *result, const char *key, double value);
/* Returns a figure that one of the two functions above added. */
double dt_figure(const struct dt_result *result, const char *key);

void dt_report_begin(const struct dt_options *options);
/* The result has failed if `status` has, which this clears. */
void dt_report(const struct dt_result *result, struct dt_status *status);
/* A line of the server's log. */
__attribute__((format(printf, 1, 2))) void dt_log(const char *format, ...);
/* A line beside the results, unless they are TAP or JSON. */
__attribute__((format(printf, 1, 2))) void dt_print_text(const char *format, ...);
/* Returns the exit status. */
int dt_report_end(void);

/* Shown only if standard error is a terminal. */
void dt_progress(const char *label, uint64_t done, uint64_t total);

/* How many times -d was given. */
extern unsigned int dt_debug;

#define dt_trace(level, ...) ((level) <= dt_debug ? dt_print_trace(__VA_ARGS__) : (void)0)
__attribute__((format(printf, 1, 2))) void dt_print_trace(const char *format, ...);

#endif
