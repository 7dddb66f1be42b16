/* SPDX-License-Identifier: BSD-2-Clause */
/* The clock, arguments and CPU affinity. */
#include <err.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>

#include "bench/util.h"

double bench_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

long bench_number(const char *text, long least, long most)
{
	char *end;
	long value = strtol(text, &end, 10);

	if (end == text || *end || value < least || value > most)
		errx(2, "'%s' is not a number from %ld to %ld", text, least, most);
	return value;
}

int bench_cpu(const char *text)
{
	return (int)bench_number(text, 0, CPU_SETSIZE - 1);
}

void bench_pin(const int *cpus, int count)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	for (int i = 0; i < count; i++)
		CPU_SET(cpus[i], &set);
	if (sched_setaffinity(0, sizeof(set), &set))
		err(1, "cannot run on CPU %d", cpus[0]);
}

static int by_value(const void *left, const void *right)
{
	const double *a = left, *b = right;

	return (*a > *b) - (*a < *b);
}

double bench_median(double *values, size_t count)
{
	qsort(values, count, sizeof(*values), by_value);
	return values[count / 2];
}
