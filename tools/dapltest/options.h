/* SPDX-License-Identifier: BSD-2-Clause */
/* dapltest's command line, once read. */
#ifndef DAPLTEST_OPTIONS_H
#define DAPLTEST_OPTIONS_H

#include <dat2/udat.h>

#include "tools/dapltest/plan.h"

enum dt_format {
	DT_TEXT,
	DT_TAP,
	DT_JSON
};

struct dt_options {
	char *adapter;
	const char *host;
	bool local;
	DAT_CONN_QUAL qualifier;
	DAT_QOS qos;
	uint64_t timeout_ns;
	uint64_t max_memory; /* 0: the default */
	enum dt_format format;
	unsigned int debug;

	/* Limit and function tests take their counts from it too. */
	struct dt_plan plan;
	uint32_t maximum;
	int feature;
	uint32_t chosen; /* a bit for each limit or case; none means all */
};

/* These exit with status 2 on bad input. The first also exits after --help. */
void dt_parse_options(int argc, char **argv, struct dt_options *options);
/* Returns a new argv, good until exit: `program`, the words of the file, then those of `rest`. */
char **dt_read_script(const char *path, char *program, char **rest, int *argc);

static inline bool dt_chosen(const struct dt_options *options, unsigned int index)
{
	return !options->chosen || options->chosen & 1U << index;
}

#endif
