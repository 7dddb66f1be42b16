/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The time for each 8-byte send of two threads together, on one adapter or on one each. A thread
 * has its own DTO EVD and drives both ends of its own connection, so two CPUs run both at once.
 */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "bench/end.h"

enum {
	THREADS = 2,
	ROUNDS_PER_READING = 16,
};

static const char usage[] = "usage: threads CPU CPU ADAPTER shared|separate MILLISECONDS";

/* A page each, so that the benchmark itself shares no cache line between threads. */
static struct thread {
	_Alignas(4096) struct bench_end ends[2];
	uint64_t buffers[2];
	pthread_t id;
	int cpu;
	double sends_per_us;
} threads[THREADS];

static pthread_barrier_t start;
static double duration_us;

static void connect_ends(struct thread *thread, const struct bench_adapter *adapter)
{
	DAT_EVD_HANDLE evd = bench_create_evd(adapter, 2);

	for (int i = 0; i < 2; i++) {
		thread->ends[i] =
			bench_create_end(adapter, evd, &thread->buffers[i], sizeof(uint64_t));
		bench_post_recv(&thread->ends[i], &thread->ends[i].local);
	}
	bench_connect(adapter, &thread->ends[0], bench_listen(adapter));
	bench_accept(adapter, &thread->ends[1]);
	bench_await_connection(adapter);
	bench_await_connection(adapter);
}

static void transfer(struct bench_end *from, struct bench_end *to)
{
	bench_send(from, &from->local);
	bench_recv(to);
	bench_post_recv(to, &to->local);
}

/* Returns the sends a microsecond. */
static double ping_pong(struct bench_end ends[2], double us)
{
	double began = bench_now(), elapsed, sends = 0;

	do {
		for (int i = 0; i < ROUNDS_PER_READING; i++) {
			transfer(&ends[0], &ends[1]);
			transfer(&ends[1], &ends[0]);
		}
		sends += 2 * ROUNDS_PER_READING;
		elapsed = bench_now() - began;
	} while (elapsed < us);
	return sends / elapsed;
}

static void *run(void *argument)
{
	struct thread *thread = argument;

	bench_pin(&thread->cpu, 1);
	pthread_barrier_wait(&start);
	ping_pong(thread->ends, duration_us / 10);
	thread->sends_per_us = ping_pong(thread->ends, duration_us);
	return NULL;
}

int main(int argc, char **argv)
{
	struct bench_adapter adapters[THREADS];
	double sends_per_us = 0;
	int cpus[THREADS], opened = 0;

	if (argc != 6 || (strcmp(argv[4], "shared") != 0 && strcmp(argv[4], "separate") != 0))
		errx(2, "%s", usage);
	duration_us = 1e3 * (double)bench_number(argv[5], 1, 60000);
	for (int i = 0; i < THREADS; i++)
		threads[i].cpu = cpus[i] = bench_cpu(argv[1 + i]);
	bench_pin(cpus, THREADS);

	for (int i = 0; i < THREADS; i++) {
		if (!i || !strcmp(argv[4], "separate"))
			adapters[opened++] = bench_open(argv[3]);
		connect_ends(&threads[i], &adapters[opened - 1]);
	}
	pthread_barrier_init(&start, NULL, THREADS);
	for (int i = 0; i < THREADS; i++)
		if (pthread_create(&threads[i].id, NULL, run, &threads[i]))
			errx(1, "cannot start a thread");
	for (int i = 0; i < THREADS; i++) {
		pthread_join(threads[i].id, NULL);
		sends_per_us += threads[i].sends_per_us;
	}
	for (int i = 0; i < opened; i++)
		DAT(dat_ia_close(adapters[i].ia, DAT_CLOSE_ABRUPT_FLAG));
	printf("%s %.5f\n", argv[4], 1 / sends_per_us);
	return 0;
}
