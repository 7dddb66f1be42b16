/* SPDX-License-Identifier: BSD-2-Clause */
/* The median time of an 8-byte read or write whose target has just stopped polling. */
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "bench/pair.h"

enum {
	MAX_ROUNDS = 1000,
	POLL_US = 5000,
	/* Long enough that one round's back-off has ended by the next. */
	SLEEP_US = 200000,
};

static const char usage[] = "usage: wake CPU CPU ADAPTER read|write ROUNDS";

static int rounds;

static void run_target(const struct bench_end *end)
{
	DAT_EVENT event;
	char byte;

	for (int i = 0; i < rounds; i++) {
		double until = bench_now() + POLL_US + i * 7;

		while (bench_now() < until)
			dat_evd_dequeue(end->transfers, &event);
		bench_oob_send("", 1);
		if (i < rounds - 1)
			usleep(SLEEP_US);
		bench_oob_recv(&byte, 1);
	}
}

static double median_time(struct bench_end *end, bool reads)
{
	double times[MAX_ROUNDS];
	char byte;

	for (int i = 0; i < rounds; i++) {
		bench_oob_recv(&byte, 1);
		times[i] = -bench_now();
		DAT((reads ? dat_ep_post_rdma_read :
			     dat_ep_post_rdma_write)(end->ep, 1, &end->local, (DAT_DTO_COOKIE){ 0 },
						     &end->remote, DAT_COMPLETION_DEFAULT_FLAG));
		bench_reap(end);
		times[i] += bench_now();
		bench_oob_send("", 1);
	}
	return bench_median(times, (size_t)rounds);
}

int main(int argc, char **argv)
{
	static uint64_t word;
	struct bench_end end;
	bool is_target;

	if (argc != 6 || (strcmp(argv[4], "read") != 0 && strcmp(argv[4], "write") != 0))
		errx(2, "%s", usage);
	rounds = (int)bench_number(argv[5], 1, MAX_ROUNDS);
	is_target = bench_fork(argv + 1);
	end = bench_join(argv[3], is_target, &word, sizeof(word));
	if (is_target) {
		run_target(&end);
		return bench_wait();
	}
	printf("%s %.1f\n", argv[4], median_time(&end, !strcmp(argv[4], "read")));
	return 0;
}
