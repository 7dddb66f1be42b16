/* SPDX-License-Identifier: BSD-2-Clause */
/* Measures and compares costs. */
#define FIXTURE_SOURCE

#include "test/trials/costs.h"

enum {
	/*
	 * A cost that grew with the size would rise tenfold. Cache effects stay below this factor.
	 */
	FLAT = 3,
};

void start_clock(struct costs *costs)
{
	costs->since = cpu_time();
}

void charge(struct costs *costs, const char *what, uint64_t times)
{
	costs->what[costs->count] = what;
	costs->each[costs->count++] = (double)(cpu_time() - costs->since) / (double)times;
	still_going();
	start_clock(costs);
}

/* The least of a few runs, since other work on the machine can only add to a cost. */
void compare(struct side *s, const char *who, unsigned int size,
	     struct costs (*measure)(struct side *s, unsigned int size))
{
	struct costs best[2] = { 0 };

	for (unsigned int run = 0; run < 2 * trial_size(1, 3); run++) {
		struct costs costs = measure(s, run % 2 ? size : size / 10);

		for (int i = 0; run > 1 && i < costs.count; i++)
			costs.each[i] = MIN(costs.each[i], best[run % 2].each[i]);
		best[run % 2] = costs;
	}
	for (int i = 0; i < best[0].count; i++)
		report("%s, %s: %.2f us among %u, %.2f us among %u", who, best[0].what[i],
		       best[0].each[i], size / 10, best[1].each[i], size);
	for (int i = 0; full_size() && i < best[0].count; i++)
		if (best[1].each[i] > FLAT * best[0].each[i])
			FAIL("the cost of %s is not flat", best[0].what[i]);
}

double idle_load(uint64_t time)
{
	return full_size() ? mean_load(time) : median_load(time);
}
