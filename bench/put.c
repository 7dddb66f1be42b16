/* SPDX-License-Identifier: BSD-2-Clause */
/* The time of a put on shm through libdatrma, or of the same RDMA write made directly. */
#include <err.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <dat2/dat_rma.h>

#define DAT(call) ((call) ? errx(1, "%s failed", #call) : (void)0)
#define RMA(call) ((call) ? errx(1, "%s", dat_rma_error()) : (void)0)

enum {
	SIZE = 4096,
	MAX_WINDOW = 32,
	PATIENCE = 60000000,
};

static const char usage[] = "usage: put CPU CPU rma|dat waiting|absent WINDOW COUNT";

static _Alignas(SIZE) char buffer[SIZE];
/* A socket to the other process. */
static int other;

/* The way through libdatrma. */

static DAT_RMA_PEER *peer;
static DAT_VADDR remote_address;

static void tell(const void *what, size_t size)
{
	if (write(other, what, size) != (ssize_t)size)
		err(1, "cannot reach the other process");
}

static void hear(void *what, size_t size)
{
	if (read(other, what, size) != (ssize_t)size)
		errx(1, "the other process has gone");
}

static void rma_join(bool is_target)
{
	DAT_CONN_QUAL qualifier = 0;
	DAT_RMA *rma;

	RMA(dat_rma_open("shm", &rma));
	RMA(dat_rma_expose(rma, 0, buffer, SIZE));
	if (is_target) {
		RMA(dat_rma_listen(rma, &qualifier));
		tell(&qualifier, sizeof(qualifier));
		RMA(dat_rma_accept(rma, PATIENCE, &peer));
	} else {
		hear(&qualifier, sizeof(qualifier));
		RMA(dat_rma_connect(rma, NULL, qualifier, PATIENCE, &peer));
		RMA(dat_rma_find(peer, 0, PATIENCE, &remote_address, NULL));
	}
}

static void rma_batch(long window)
{
	DAT_RMA_REQUEST requests[MAX_WINDOW];

	for (long i = 0; i < window; i++)
		RMA(dat_rma_put(peer, buffer, SIZE, remote_address, &requests[i]));
	for (long i = 0; i < window; i++)
		RMA(dat_rma_wait(&requests[i], DAT_TIMEOUT_INFINITE));
}

static void rma_await_end(void)
{
	DAT_UINT32 value;

	dat_rma_wait_notify(peer, PATIENCE, &value);
}

/* The direct way. */

static DAT_EVD_HANDLE transfers;
static DAT_EP_HANDLE ep;
static DAT_LMR_TRIPLET local = { .segment_length = SIZE };
static DAT_RMR_TRIPLET remote = { .segment_length = SIZE };

static DAT_EVENT next_event(DAT_EVD_HANDLE evd)
{
	DAT_EVENT event;

	DAT(dat_evd_wait(evd, PATIENCE, 1, &event, NULL));
	return event;
}

static void dat_join(bool is_target)
{
	const DAT_REGION_DESCRIPTION region = { .for_va = buffer };
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL, setup;
	DAT_CONN_QUAL qualifier;
	DAT_IA_HANDLE ia;
	DAT_PZ_HANDLE pz;
	DAT_LMR_HANDLE lmr;
	DAT_PSP_HANDLE psp;
	DAT_IA_ATTR attr;
	DAT_EP_ATTR limits = { .max_recv_dtos = 1,
			       .max_request_dtos = MAX_WINDOW,
			       .max_recv_iov = 1,
			       .max_request_iov = 1 };

	DAT(dat_ia_open((char *)"shm", 8, &async_evd, &ia));
	DAT(dat_ia_query(ia, NULL, DAT_IA_FIELD_ALL, &attr, 0, NULL));
	DAT(dat_pz_create(ia, &pz));
	DAT(dat_evd_create(ia, MAX_WINDOW + 1, NULL, DAT_EVD_DTO_FLAG, &transfers));
	DAT(dat_evd_create(ia, 8, NULL, DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG, &setup));
	DAT(dat_ep_create(ia, pz, transfers, transfers, setup, &limits, &ep));
	DAT(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, region, SIZE, pz, DAT_MEM_PRIV_ALL_FLAG,
			   DAT_VA_TYPE_VA, &lmr, &local.lmr_context, &remote.rmr_context, NULL,
			   NULL));
	local.virtual_address = remote.virtual_address = (uintptr_t)buffer;
	if (is_target) {
		DAT(dat_ep_post_recv(ep, 0, NULL, (DAT_DTO_COOKIE){ 0 },
				     DAT_COMPLETION_DEFAULT_FLAG));
		DAT(dat_psp_create_any(ia, &qualifier, setup, DAT_PSP_CONSUMER_FLAG, &psp));
		tell(&qualifier, sizeof(qualifier));
		tell(&remote, sizeof(remote));
		DAT(dat_cr_accept(next_event(setup).event_data.cr_arrival_event_data.cr_handle, ep,
				  0, NULL));
	} else {
		hear(&qualifier, sizeof(qualifier));
		hear(&remote, sizeof(remote));
		DAT(dat_ep_connect(ep, attr.ia_address_ptr, qualifier, PATIENCE, 0, NULL,
				   DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
	}
	if (next_event(setup).event_number != DAT_CONNECTION_EVENT_ESTABLISHED)
		errx(1, "cannot connect");
}

static void dat_batch(long window)
{
	DAT_EVENT event;

	for (long i = 0; i < window; i++)
		DAT(dat_ep_post_rdma_write(ep, 1, &local, (DAT_DTO_COOKIE){ 0 }, &remote,
					   DAT_COMPLETION_DEFAULT_FLAG));
	for (long i = 0; i < window; i++) {
		if (dat_evd_dequeue(transfers, &event))
			DAT(dat_evd_wait(transfers, DAT_TIMEOUT_INFINITE, 1, &event, NULL));
		if (event.event_data.dto_completion_event_data.status != DAT_DTO_SUCCESS)
			errx(1, "a write failed");
	}
}

static void dat_await_end(void)
{
	next_event(transfers);
}

static const struct way {
	const char *name;
	void (*join)(bool is_target);
	void (*batch)(long window);
	/* Returns when the initiator has exited. */
	void (*await_end)(void);
} ways[] = {
	{ "rma", rma_join, rma_batch, rma_await_end },
	{ "dat", dat_join, dat_batch, dat_await_end },
};

/* Returns the microseconds for each put. Callgrind can count from here: --toggle-collect='timed*'.
 */
static __attribute__((noinline)) double timed(const struct way *way, long window, long count)
{
	struct timespec began, ended;
	long made = 0;

	clock_gettime(CLOCK_MONOTONIC, &began);
	for (; made < count; made += window)
		way->batch(window);
	clock_gettime(CLOCK_MONOTONIC, &ended);
	return ((double)(ended.tv_sec - began.tv_sec) * 1e6 +
		(double)(ended.tv_nsec - began.tv_nsec) / 1e3) /
	       (double)made;
}

static long number(const char *text, long least, long most)
{
	char *end;
	long value = strtol(text, &end, 10);

	if (end == text || *end || value < least || value > most)
		errx(2, "'%s' is not a number from %ld to %ld\n%s", text, least, most, usage);
	return value;
}

static void pin(long cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set))
		err(1, "CPU %ld", cpu);
}

int main(int argc, char **argv)
{
	const struct way *way = &ways[argc > 3 && !strcmp(argv[3], ways[1].name)];
	long cpus[2], window, count;
	int sockets[2], status;
	pid_t initiator;
	char byte;

	if (argc != 7 || strcmp(argv[3], way->name) != 0 ||
	    (strcmp(argv[4], "waiting") != 0 && strcmp(argv[4], "absent") != 0))
		errx(2, "%s", usage);
	for (int i = 0; i < 2; i++)
		cpus[i] = number(argv[1 + i], 0, CPU_SETSIZE - 1);
	window = number(argv[5], 1, MAX_WINDOW);
	count = number(argv[6], 1, 100000000);
	if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) || (initiator = fork()) < 0)
		err(1, "cannot start the initiator");
	other = sockets[!initiator];
	close(sockets[!!initiator]);
	pin(cpus[!!initiator]);
	way->join(initiator != 0);

	if (!initiator) {
		hear(&byte, 1);
		for (long made = 0; made < count / 10; made += window)
			way->batch(window);
		printf("%s %.5f\n", way->name, timed(way, window, count));
		return 0;
	}
	tell("", 1);
	if (!strcmp(argv[4], "waiting"))
		way->await_end();
	return waitpid(initiator, &status, 0) < 0 || status;
}
