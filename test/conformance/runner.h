/* SPDX-License-Identifier: BSD-2-Clause */
/* What the parts of the runner share. Cases need none of it. */
#ifndef CONFORM_RUNNER_H
#define CONFORM_RUNNER_H

#include <stdio.h>

#include "test/conformance/harness.h"

enum case_result {
	PASSED = 0,
	FAILED = 1,
	SKIPPED = 77,
};

/*
 * The last line that one thread marked. The runner forked it, so the pointers are valid there too.
 */
struct place {
	const char *role;
	const char *file;
	int line;
	bool dying;
	char trying[128];
};

/* Shared between the runner and the processes of a case, and indexed by `active`. */
struct progress {
	struct place place[2];
	char skip_reason[2][128];
	_Atomic uint64_t watched_since;
};

extern struct progress *progress;

/* Runs `test` under a watchdog. All that it prints, and why it died, goes to `log`. */
enum case_result run_isolated(const struct test *test, int log);
const char *skip_reason(void);

/* Assigns this thread its entry in `progress`. */
void take_place(bool active, const char *role);
void print_place(int fd, const struct place *place, const char *message);

/* Closes the adapters that the case left open, then frees its memory. */
void release_fixtures(void);

#endif
