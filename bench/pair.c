/* SPDX-License-Identifier: BSD-2-Clause */
/* Starting and connecting the two processes of a benchmark. */
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench/pair.h"

/* A socket to the other process. */
static int other;
static pid_t initiator;

bool bench_fork(char *const cpus[2])
{
	const int cpu[2] = { bench_cpu(cpus[0]), bench_cpu(cpus[1]) };
	int sockets[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) || (initiator = fork()) < 0)
		err(1, "cannot start the initiator");
	other = sockets[!initiator];
	close(sockets[!!initiator]);
	bench_pin(&cpu[!!initiator], 1);
	return initiator;
}

int bench_wait(void)
{
	int status;

	return waitpid(initiator, &status, 0) < 0 || status;
}

void bench_oob_send(const void *message, size_t size)
{
	if (write(other, message, size) != (ssize_t)size)
		err(1, "cannot reach the other process");
}

void bench_oob_recv(void *message, size_t size)
{
	if (read(other, message, size) != (ssize_t)size)
		errx(1, "the other process has exited");
}

struct bench_end bench_join(char *name, bool is_target, void *buffer, size_t size)
{
	struct bench_adapter adapter = bench_open(name);
	struct bench_end end =
		bench_create_end(&adapter, bench_create_evd(&adapter, 1), buffer, size);
	DAT_CONN_QUAL qualifier;

	if (is_target) {
		DAT(dat_ep_post_recv(end.ep, 0, NULL, (DAT_DTO_COOKIE){ 0 },
				     DAT_COMPLETION_DEFAULT_FLAG));
		qualifier = bench_listen(&adapter);
		bench_oob_send(&qualifier, sizeof(qualifier));
		bench_oob_send(&end.remote, sizeof(end.remote));
		bench_accept(&adapter, &end);
	} else {
		bench_oob_recv(&qualifier, sizeof(qualifier));
		bench_oob_recv(&end.remote, sizeof(end.remote));
		bench_connect(&adapter, &end, qualifier);
	}
	bench_await_connection(&adapter);
	return end;
}
