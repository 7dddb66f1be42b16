/* SPDX-License-Identifier: BSD-2-Clause */
/* Processor time for each of many things, at a tenth of a trial's size and at all of it. */
#ifndef TRIALS_COSTS_H
#define TRIALS_COSTS_H

#include "test/trials/trial.h"

enum {
	MAX_COSTS = 6,
	/* Thousandths of a core. */
	IDLE_LOAD = 10,
};

struct costs {
	int count;
	const char *what[MAX_COSTS];
	double each[MAX_COSTS];
	uint64_t since;
};

void start_clock(struct costs *costs);
/* Charges the time since the last call to that many of `what`. */
void charge(struct costs *costs, const char *what, uint64_t times);
/* Reports both sets of costs as those of `who`. Only a trial of full size checks them. */
void compare(struct side *s, const char *who, unsigned int size,
	     struct costs (*measure)(struct side *s, unsigned int size));
/* mean_load() at full size. Otherwise median_load(), since one stall would sway a short mean. */
double idle_load(uint64_t time);

#endif
