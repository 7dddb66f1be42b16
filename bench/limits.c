/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The lowest latency and the highest bandwidth between two processes that use no library.
 *
 *	limits CPU CPU [NAME...]
 *
 * Prints "name microseconds" a line: half a round trip for a latency, else the time of one copy.
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <linux/futex.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "bench/util.h"

enum {
	KIB = 1 << 10,
	MIB = 1 << 20,
	PAGE = 4096,
	TIME_LIMIT_S = 60
};

static struct {
	struct {
		_Alignas(128) atomic_uint word;
		pid_t pid;
	} side[2];
	_Alignas(PAGE) char buffer[MIB];
} * shared;

/* Private, and at the same address in both sides. */
static _Alignas(PAGE) char source[MIB], target[MIB];

static int me, sock; /* side 0 starts each exchange and times it */
static pid_t peer;

static void check(bool ok, const char *what)
{
	if (!ok)
		err(EXIT_FAILURE, "%s", what);
}

static void push(void *to, void *from, size_t size)
{
	struct iovec local = { from, size }, remote = { to, size };

	check(process_vm_writev(peer, &local, 1, &remote, 1, 0) == (ssize_t)size,
	      "process_vm_writev");
}

static void pull(void *to, void *from, size_t size)
{
	struct iovec local = { to, size }, remote = { from, size };

	check(process_vm_readv(peer, &local, 1, &remote, 1, 0) == (ssize_t)size,
	      "process_vm_readv");
}

static void line_ping(unsigned int round)
{
	atomic_store_explicit(&shared->side[!me].word, round, memory_order_release);
}

static void line_wait(unsigned int round)
{
	while (atomic_load_explicit(&shared->side[me].word, memory_order_acquire) != round)
		;
}

static void cma_ping(unsigned int round)
{
	push(target, &round, sizeof(round));
}

static void cma_wait(unsigned int round)
{
	while (*(volatile unsigned int *)target != round)
		;
}

static void futex_ping(unsigned int round)
{
	line_ping(round);
	syscall(SYS_futex, &shared->side[!me].word, FUTEX_WAKE, 1, NULL, NULL, 0);
}

/* With a timeout, since datperf's waits have one and arming the timer takes time. */
static void futex_wait(unsigned int round)
{
	const struct timespec timeout = { .tv_sec = 10 };
	atomic_uint *word = &shared->side[me].word;

	while (atomic_load(word) != round)
		syscall(SYS_futex, word, FUTEX_WAIT, round - 1, &timeout, NULL, 0);
}

static void tcp_ping(unsigned int round)
{
	check(send(sock, &round, sizeof(round), 0) == sizeof(round), "send");
}

static void tcp_spin(unsigned int round)
{
	while (recv(sock, &round, sizeof(round), MSG_DONTWAIT) < 0)
		check(errno == EAGAIN, "recv");
}

static void tcp_wait(unsigned int round)
{
	check(recv(sock, &round, sizeof(round), MSG_WAITALL) == sizeof(round), "recv");
}

static void memcpy_copy(size_t size)
{
	if (!me)
		memcpy(shared->buffer, source, size);
}

static void cma_copy(size_t size)
{
	if (!me)
		push(target, source, size);
}

/* The sender pushes one half while the receiver pulls the other. */
static void cma_split_copy(size_t size)
{
	if (me)
		pull(target + size / 2, source + size / 2, size / 2);
	else
		push(target, source, size / 2);
}

static void tcp_copy(size_t size)
{
	ssize_t moved = me ? recv(sock, target, size, MSG_WAITALL) : send(sock, source, size, 0);

	check(moved == (ssize_t)size, "tcp");
}

/* Either a ping and a wait, or a copy and its size. */
static const struct probe {
	const char *name;
	unsigned int rounds;
	void (*ping)(unsigned int round);
	void (*wait)(unsigned int round);
	void (*copy)(size_t size);
	size_t size;
} probes[] = {
	{ "cacheline_latency", 1000000, .ping = line_ping, .wait = line_wait },
	{ "cma_latency", 100000, .ping = cma_ping, .wait = cma_wait },
	{ "futex_latency", 20000, .ping = futex_ping, .wait = futex_wait },
	{ "tcp_spin_latency", 30000, .ping = tcp_ping, .wait = tcp_spin },
	{ "tcp_block_latency", 20000, .ping = tcp_ping, .wait = tcp_wait },
	{ "memcpy_1m", 10000, .copy = memcpy_copy, .size = MIB },
	{ "cma_4k", 200000, .copy = cma_copy, .size = PAGE },
	{ "cma_64k", 50000, .copy = cma_copy, .size = (size_t)64 * KIB },
	{ "cma_1m", 4000, .copy = cma_copy, .size = MIB },
	{ "cma_split_1m", 4000, .copy = cma_split_copy, .size = MIB },
	{ "tcp_8", 100000, .copy = tcp_copy, .size = 8 },
	{ "tcp_1m", 1000, .copy = tcp_copy, .size = MIB },
};

enum {
	NUM_PROBES = sizeof(probes) / sizeof(*probes)
};

static void barrier(void)
{
	tcp_ping(0);
	tcp_wait(0);
}

static void run_rounds(const struct probe *probe, unsigned int first, unsigned int last)
{
	for (unsigned int round = first; round <= last; round++) {
		if (probe->copy) {
			probe->copy(probe->size);
		} else if (me) {
			probe->wait(round);
			probe->ping(round);
		} else {
			probe->ping(round);
			probe->wait(round);
		}
	}
	barrier();
}

static _Noreturn void run_side(const struct probe *probe, int cpu)
{
	unsigned int warm_up = probe->rounds / 10;
	double start;

	alarm(TIME_LIMIT_S);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_PTRACER, getppid()); /* under Yama, lets the other side attach */
	bench_pin(&cpu, 1);
	check(!setsockopt(sock, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)), "TCP_NODELAY");
	memset(source, 1, sizeof(source));
	memset(target, 0, sizeof(target));
	shared->side[me].pid = getpid();
	atomic_store(&shared->side[me].word, 0);
	barrier();
	peer = shared->side[!me].pid;

	run_rounds(probe, 1, warm_up);
	start = bench_now();
	run_rounds(probe, warm_up + 1, warm_up + probe->rounds);
	if (!me)
		printf("%s %.4f\n", probe->name,
		       (bench_now() - start) / probe->rounds / (probe->copy ? 1 : 2));
	exit(EXIT_SUCCESS);
}

static void loopback_pair(int socks[2])
{
	struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	struct sockaddr *name = (struct sockaddr *)&address;
	socklen_t size = sizeof(address);
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	check(listener >= 0 && !bind(listener, name, size) && !listen(listener, 1) &&
		      !getsockname(listener, name, &size),
	      "cannot listen on loopback");
	socks[0] = socket(AF_INET, SOCK_STREAM, 0);
	check(socks[0] >= 0 && !connect(socks[0], name, size), "cannot connect on loopback");
	socks[1] = accept(listener, NULL, NULL);
	check(socks[1] >= 0, "accept");
	close(listener);
}

/* If one side fails, this process exits, which kills the other side. */
static void run(const struct probe *probe, const int cpus[2])
{
	int socks[2], status;

	loopback_pair(socks);
	for (me = 0; me < 2; me++) {
		pid_t pid = fork();

		check(pid >= 0, "fork");
		sock = socks[me];
		if (!pid)
			run_side(probe, cpus[me]);
		close(sock);
	}
	while (wait(&status) > 0) {
		if (WIFSIGNALED(status))
			warnx("%s: %s", probe->name, strsignal(WTERMSIG(status)));
		if (status)
			exit(EXIT_FAILURE);
	}
}

static const struct probe *find_probe(const char *name)
{
	for (int i = 0; i < NUM_PROBES; i++)
		if (!strcmp(name, probes[i].name))
			return &probes[i];
	errx(2, "no limit is called '%s'", name);
}

int main(int argc, char **argv)
{
	int cpus[2];

	if (argc < 3)
		errx(2, "usage: limits CPU CPU [NAME...]");
	cpus[0] = bench_cpu(argv[1]);
	cpus[1] = bench_cpu(argv[2]);
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	check(shared != MAP_FAILED, "mmap");

	for (int i = 3; i < argc; i++)
		run(find_probe(argv[i]), cpus);
	for (int i = 0; argc == 3 && i < NUM_PROBES; i++)
		run(&probes[i], cpus);
	return EXIT_SUCCESS;
}
