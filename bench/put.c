/* SPDX-License-Identifier: BSD-2-Clause */
/* The time of a put on shm through libdatrma, or of the same RDMA write made directly. */
#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include <dat2/dat_rma.h>

#include "bench/pair.h"

#define RMA(call) ((call) ? errx(1, "%s", dat_rma_error()) : (void)0)

enum {
	SIZE = 4096,
};

static const char usage[] = "usage: put CPU CPU rma|dat waiting|absent WINDOW COUNT";

static _Alignas(SIZE) char buffer[SIZE];

/* Through libdatrma. */

static DAT_RMA_PEER *peer;
static DAT_VADDR remote_address;

static void rma_join(bool is_target)
{
	DAT_CONN_QUAL qualifier = 0;
	DAT_RMA *rma;

	RMA(dat_rma_open("shm", &rma));
	RMA(dat_rma_expose(rma, 0, buffer, SIZE));
	if (is_target) {
		RMA(dat_rma_listen(rma, &qualifier));
		bench_oob_send(&qualifier, sizeof(qualifier));
		RMA(dat_rma_accept(rma, BENCH_TIMEOUT, &peer));
	} else {
		bench_oob_recv(&qualifier, sizeof(qualifier));
		RMA(dat_rma_connect(rma, NULL, qualifier, BENCH_TIMEOUT, &peer));
		RMA(dat_rma_find(peer, 0, BENCH_TIMEOUT, &remote_address, NULL));
	}
}

static void rma_batch(long window)
{
	DAT_RMA_REQUEST requests[BENCH_MAX_WINDOW];

	for (long i = 0; i < window; i++)
		RMA(dat_rma_put(peer, buffer, SIZE, remote_address, &requests[i]));
	for (long i = 0; i < window; i++)
		RMA(dat_rma_wait(&requests[i], DAT_TIMEOUT_INFINITE));
}

static void rma_await_end(void)
{
	DAT_UINT32 value;

	dat_rma_wait_notify(peer, BENCH_TIMEOUT, &value);
}

/* With DAT calls. */

static struct bench_end end;

static void dat_join(bool is_target)
{
	end = bench_join((char *)"shm", is_target, buffer, SIZE);
}

static void dat_batch(long window)
{
	for (long i = 0; i < window; i++)
		DAT(dat_ep_post_rdma_write(end.ep, 1, &end.local, (DAT_DTO_COOKIE){ 0 },
					   &end.remote, DAT_COMPLETION_DEFAULT_FLAG));
	for (long i = 0; i < window; i++)
		bench_reap(&end);
}

static void dat_await_end(void)
{
	bench_next_event(end.transfers);
}

static const struct api {
	const char *name;
	void (*join)(bool is_target);
	void (*batch)(long window);
	/* Returns when the initiator has exited. */
	void (*await_end)(void);
} apis[] = {
	{ "rma", rma_join, rma_batch, rma_await_end },
	{ "dat", dat_join, dat_batch, dat_await_end },
};

/* Returns the microseconds for each put. Not inlined, for callgrind's --toggle-collect='timed*'. */
static __attribute__((noinline)) double timed(const struct api *api, long window, long count)
{
	double began = bench_now();
	long made = 0;

	for (; made < count; made += window)
		api->batch(window);
	return (bench_now() - began) / (double)made;
}

int main(int argc, char **argv)
{
	const struct api *api = &apis[argc > 3 && !strcmp(argv[3], apis[1].name)];
	long window, count;
	bool is_target;
	char byte;

	if (argc != 7 || strcmp(argv[3], api->name) != 0 ||
	    (strcmp(argv[4], "waiting") != 0 && strcmp(argv[4], "absent") != 0))
		errx(2, "%s", usage);
	window = bench_number(argv[5], 1, BENCH_MAX_WINDOW);
	count = bench_number(argv[6], 1, 100000000);
	is_target = bench_fork(argv + 1);
	api->join(is_target);
	if (!is_target) {
		bench_oob_recv(&byte, 1);
		for (long made = 0; made < count / 10; made += window)
			api->batch(window);
		printf("%s %.5f\n", api->name, timed(api, window, count));
		return 0;
	}
	bench_oob_send("", 1);
	if (!strcmp(argv[4], "waiting"))
		api->await_end();
	return bench_wait();
}
