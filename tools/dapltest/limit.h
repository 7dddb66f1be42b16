/* SPDX-License-Identifier: BSD-2-Clause */
/* The limit test: how many of each object an adapter will make, and whether it frees them all. */
#ifndef DAPLTEST_LIMIT_H
#define DAPLTEST_LIMIT_H

#include "tools/dapltest/options.h"

enum dt_limit {
	DT_LIMIT_IA,
	DT_LIMIT_PZ,
	DT_LIMIT_CNO,
	DT_LIMIT_EVD,
	DT_LIMIT_EP,
	DT_LIMIT_RSP,
	DT_LIMIT_PSP,
	DT_LIMIT_LMR,
	DT_LIMIT_RPOST,
	DT_LIMIT_SIZE_LMR,
	DT_LIMITS
};

extern const char *const dt_limit_names[DT_LIMITS];

void dt_run_limits(const struct dt_options *options);

#endif
