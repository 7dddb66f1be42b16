/* SPDX-License-Identifier: BSD-2-Clause */
/* The clock, arguments and CPU affinity. A function that fails exits with a message. */
#ifndef BENCH_UTIL_H
#define BENCH_UTIL_H

#include <stddef.h>

/* Microseconds on the monotonic clock. */
double bench_now(void);
long bench_number(const char *text, long least, long most);
int bench_cpu(const char *text);
/* Restricts the calling thread, and any that it starts, to these CPUs. */
void bench_pin(const int *cpus, int count);
/* Sorts the values. */
double bench_median(double *values, size_t count);

#endif
