/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The microseconds that a cache line takes from one CPU to another, as a median of short batches.
 * It takes a few milliseconds, so that it can run before and after each measurement.
 */
#include <err.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>

#include "bench/util.h"

enum {
	BATCHES = 31,
	ROUNDS = 100,
	/* Reached only when the two threads do not run at the same time. */
	TIME_LIMIT_US = 100000,
};

static _Alignas(128) atomic_uint ping;
static _Alignas(128) atomic_uint pong;
static _Alignas(128) double deadline;

/* Pairs with the other thread's store. No data is published, so both are relaxed. */
static bool await(atomic_uint *word, unsigned int round)
{
	for (unsigned int spins = 1; atomic_load_explicit(word, memory_order_relaxed) != round;
	     spins++)
		if (spins % 65536 == 0 && bench_now() > deadline)
			return false;
	return true;
}

static void *echo(void *unused)
{
	for (unsigned int round = 1; round <= BATCHES * ROUNDS && await(&ping, round); round++)
		atomic_store_explicit(&pong, round, memory_order_relaxed);
	return unused;
}

static double measure(void)
{
	double times[BATCHES];
	unsigned int round = 0;

	for (int batch = 0; batch < BATCHES; batch++) {
		double began = bench_now();

		for (int i = 0; i < ROUNDS; i++) {
			atomic_store_explicit(&ping, ++round, memory_order_relaxed);
			if (!await(&pong, round))
				return TIME_LIMIT_US;
		}
		times[batch] = (bench_now() - began) / ROUNDS / 2;
	}
	return bench_median(times, BATCHES);
}

int main(int argc, char **argv)
{
	pthread_t thread;
	int cpus[2];

	if (argc != 3)
		errx(2, "usage: distance CPU CPU");
	cpus[0] = bench_cpu(argv[1]);
	cpus[1] = bench_cpu(argv[2]);
	deadline = bench_now() + TIME_LIMIT_US;
	bench_pin(&cpus[1], 1);
	if (pthread_create(&thread, NULL, echo, NULL))
		errx(1, "cannot start a thread");
	bench_pin(&cpus[0], 1);
	printf("distance %.4f\n", measure());
	pthread_join(thread, NULL);
	return 0;
}
