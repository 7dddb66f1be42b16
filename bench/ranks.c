/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Collective operations of 8 bytes among fully connected processes that share two CPUs.
 *
 * allreduce	Recursive doubling. The ranks poll and never yield, as MPI libraries do.
 *		Prints the elapsed microseconds for each allreduce.
 * alltoall	Each rank sends to every other and waits in dat_evd_wait().
 *		Prints the CPU microseconds for each message, over all ranks.
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "bench/end.h"

enum {
	MAX_RANKS = 128,
};

static const char usage[] = "usage: ranks CPU CPU ADAPTER allreduce|alltoall RANKS MILLISECONDS";

/* Both fields are summed over the ranks. Rank 0 sets `stop` in the last operation. */
struct value {
	uint32_t data, stop;
};

/* A peer can be one operation ahead, so operations alternate between two sets of buffers. */
static struct peer {
	struct bench_end end;
	struct {
		struct value in[BENCH_RECEIVES], out[BENCH_RECEIVES];
	} buffers;
} peers[MAX_RANKS];

static struct {
	pthread_barrier_t barrier;
	DAT_CONN_QUAL qualifiers[MAX_RANKS];
	double cpu_us[MAX_RANKS], elapsed_us, operations;
} * shared;

static unsigned int rank, ranks, operation;
static bool all_to_all;

static DAT_LMR_TRIPLET segment(const struct peer *peer, const struct value *value)
{
	return (DAT_LMR_TRIPLET){ (uintptr_t)value, sizeof(*value), peer->end.local.lmr_context };
}

static void post_recv(struct peer *peer, unsigned int slot)
{
	DAT_LMR_TRIPLET in = segment(peer, &peer->buffers.in[slot]);

	bench_post_recv(&peer->end, &in);
}

static void send_value(struct peer *peer, struct value value)
{
	struct value *buffer = &peer->buffers.out[operation % BENCH_RECEIVES];
	DAT_LMR_TRIPLET out = segment(peer, buffer);

	*buffer = value;
	bench_send(&peer->end, &out);
}

static void add_received(struct peer *peer, struct value *sum)
{
	unsigned int slot = operation % BENCH_RECEIVES;

	bench_recv(&peer->end);
	sum->data += peer->buffers.in[slot].data;
	sum->stop += peer->buffers.in[slot].stop;
	post_recv(peer, slot);
}

static void allreduce(struct value *value)
{
	for (unsigned int bit = 1; bit < ranks; bit *= 2) {
		send_value(&peers[rank ^ bit], *value);
		add_received(&peers[rank ^ bit], value);
	}
}

static void alltoall(struct value *value)
{
	for (unsigned int i = 1; i < ranks; i++)
		send_value(&peers[(rank + i) % ranks], *value);
	for (unsigned int i = 1; i < ranks; i++)
		add_received(&peers[(rank + ranks - i) % ranks], value);
}

/* Returns the number of operations. */
static unsigned int run_for(double us)
{
	unsigned int first = operation;
	double deadline = bench_now() + us;
	struct value value;

	do {
		value = (struct value){ rank + operation, !rank && bench_now() > deadline };
		(all_to_all ? alltoall : allreduce)(&value);
		if (value.data != ranks * (ranks - 1) / 2 + ranks * operation)
			errx(1, "rank %u has the wrong sum", rank);
		operation++;
	} while (!value.stop);
	return operation - first;
}

static void create_peer(struct peer *peer, const struct bench_adapter *adapter, DAT_EVD_HANDLE evd)
{
	peer->end = bench_create_end(adapter, evd, &peer->buffers, sizeof(peer->buffers));
	peer->end.blocking = all_to_all;
	for (unsigned int slot = 0; slot < BENCH_RECEIVES; slot++)
		post_recv(peer, slot);
}

/* One rank connects at a time, so the others know whose request they accept. */
static void connect_all(char *name)
{
	struct bench_adapter adapter = bench_open(name);
	DAT_EVD_HANDLE evd = bench_create_evd(&adapter, (int)ranks);

	for (unsigned int i = 0; i < ranks; i++)
		if (i != rank)
			create_peer(&peers[i], &adapter, evd);
	shared->qualifiers[rank] = bench_listen(&adapter);
	for (unsigned int active = 1; active < ranks; active++) {
		pthread_barrier_wait(&shared->barrier);
		if (rank < active) {
			bench_accept(&adapter, &peers[active].end);
			bench_await_connection(&adapter);
		}
		for (unsigned int i = 0; rank == active && i < rank; i++) {
			bench_connect(&adapter, &peers[i].end, shared->qualifiers[i]);
			bench_await_connection(&adapter);
		}
	}
	pthread_barrier_wait(&shared->barrier);
}

static double cpu_us(void)
{
	struct timespec time;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
	return (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
}

static _Noreturn void run_rank(char *adapter, double us)
{
	double began, cpu_before, operations;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	connect_all(adapter);
	run_for(us / 10);
	cpu_before = cpu_us();
	began = bench_now();
	operations = run_for(us);
	if (!rank) {
		shared->elapsed_us = bench_now() - began;
		shared->operations = operations;
	}
	shared->cpu_us[rank] = cpu_us() - cpu_before;
	pthread_barrier_wait(&shared->barrier);
	_exit(0);
}

/* If one rank fails, this process exits, which kills the others. */
static void run_ranks(char *adapter, double us)
{
	pthread_barrierattr_t attr;
	int status;

	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	if (shared == MAP_FAILED)
		err(1, "mmap");
	pthread_barrierattr_init(&attr);
	pthread_barrierattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(&shared->barrier, &attr, ranks);
	for (rank = 0; rank < ranks; rank++) {
		pid_t pid = fork();

		if (pid < 0)
			err(1, "fork");
		if (!pid)
			run_rank(adapter, us);
	}
	while (wait(&status) > 0) {
		if (WIFSIGNALED(status))
			warnx("a rank ended: %s", strsignal(WTERMSIG(status)));
		if (status)
			exit(1);
	}
}

int main(int argc, char **argv)
{
	double cpu_each = 0;

	if (argc != 7 || (strcmp(argv[4], "allreduce") != 0 && strcmp(argv[4], "alltoall") != 0))
		errx(2, "%s", usage);
	all_to_all = !strcmp(argv[4], "alltoall");
	ranks = (unsigned int)bench_number(argv[5], 2, MAX_RANKS);
	if (!all_to_all && ranks & (ranks - 1))
		errx(2, "the ranks of an allreduce must be a power of two");
	bench_pin((int[]){ bench_cpu(argv[1]), bench_cpu(argv[2]) }, 2);
	run_ranks(argv[3], 1e3 * (double)bench_number(argv[6], 1, 60000));

	for (unsigned int i = 0; i < ranks; i++)
		cpu_each += shared->cpu_us[i] / (ranks * (ranks - 1));
	printf("%s %.4f\n", argv[4],
	       (all_to_all ? cpu_each : shared->elapsed_us) / shared->operations);
	return 0;
}
