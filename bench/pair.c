/* SPDX-License-Identifier: BSD-2-Clause */
/* Starting and connecting the two processes of a benchmark. */
#include <sched.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "bench/pair.h"

/* A socket to the other process. */
static int other;
static pid_t initiator;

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

static void pin(long cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set))
		err(1, "CPU %ld", cpu);
}

bool bench_fork(char *const cpus[2])
{
	long first = bench_number(cpus[0], 0, CPU_SETSIZE - 1);
	long second = bench_number(cpus[1], 0, CPU_SETSIZE - 1);
	int sockets[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) || (initiator = fork()) < 0)
		err(1, "cannot start the initiator");
	other = sockets[!initiator];
	close(sockets[!!initiator]);
	pin(initiator ? second : first);
	return initiator;
}

int bench_wait(void)
{
	int status;

	return waitpid(initiator, &status, 0) < 0 || status;
}

void bench_tell(const void *what, size_t size)
{
	if (write(other, what, size) != (ssize_t)size)
		err(1, "cannot reach the other process");
}

void bench_hear(void *what, size_t size)
{
	if (read(other, what, size) != (ssize_t)size)
		errx(1, "the other process has gone");
}

DAT_EVENT bench_next_event(DAT_EVD_HANDLE evd)
{
	DAT_EVENT event;

	DAT(dat_evd_wait(evd, BENCH_TIMEOUT, 1, &event, NULL));
	return event;
}

struct bench_end bench_join(char *adapter, bool is_target, void *buffer, size_t size)
{
	const DAT_REGION_DESCRIPTION region = { .for_va = buffer };
	struct bench_end end = { .local.segment_length = size, .remote.segment_length = size };
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL, setup;
	DAT_CONN_QUAL qualifier;
	DAT_IA_HANDLE ia;
	DAT_PZ_HANDLE pz;
	DAT_LMR_HANDLE lmr;
	DAT_PSP_HANDLE psp;
	DAT_IA_ATTR attr;
	DAT_EP_ATTR limits = { .max_recv_dtos = 1,
			       .max_request_dtos = BENCH_MAX_WINDOW,
			       .max_recv_iov = 1,
			       .max_request_iov = 1 };

	DAT(dat_ia_open(adapter, 8, &async_evd, &ia));
	DAT(dat_ia_query(ia, NULL, DAT_IA_FIELD_ALL, &attr, 0, NULL));
	DAT(dat_pz_create(ia, &pz));
	DAT(dat_evd_create(ia, BENCH_MAX_WINDOW + 1, NULL, DAT_EVD_DTO_FLAG, &end.transfers));
	DAT(dat_evd_create(ia, 8, NULL, DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG, &setup));
	DAT(dat_ep_create(ia, pz, end.transfers, end.transfers, setup, &limits, &end.ep));
	DAT(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, region, size, pz, DAT_MEM_PRIV_ALL_FLAG,
			   DAT_VA_TYPE_VA, &lmr, &end.local.lmr_context, &end.remote.rmr_context,
			   NULL, NULL));
	end.local.virtual_address = end.remote.virtual_address = (uintptr_t)buffer;
	if (is_target) {
		DAT(dat_ep_post_recv(end.ep, 0, NULL, (DAT_DTO_COOKIE){ 0 },
				     DAT_COMPLETION_DEFAULT_FLAG));
		DAT(dat_psp_create_any(ia, &qualifier, setup, DAT_PSP_CONSUMER_FLAG, &psp));
		bench_tell(&qualifier, sizeof(qualifier));
		bench_tell(&end.remote, sizeof(end.remote));
		DAT(dat_cr_accept(
			bench_next_event(setup).event_data.cr_arrival_event_data.cr_handle, end.ep,
			0, NULL));
	} else {
		bench_hear(&qualifier, sizeof(qualifier));
		bench_hear(&end.remote, sizeof(end.remote));
		DAT(dat_ep_connect(end.ep, attr.ia_address_ptr, qualifier, BENCH_TIMEOUT, 0, NULL,
				   DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
	}
	if (bench_next_event(setup).event_number != DAT_CONNECTION_EVENT_ESTABLISHED)
		errx(1, "cannot connect");
	return end;
}
