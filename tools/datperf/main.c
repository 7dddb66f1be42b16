/* SPDX-License-Identifier: BSD-2-Clause */
/* datperf's three ways to run: as a server, as its client, or as both in two processes. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <netdb.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/datperf/batch.h"
#include "tools/datperf/report.h"

/* Where a server listens. */
struct location {
	struct sockaddr_storage address;
	DAT_CONN_QUAL qualifier;
};

static struct perf_end end;

/* A forked server writes its location to a pipe, and holds the pipe open until it exits. */
static pid_t child;
static int child_pipe;

/* Comes before the adapter is opened, so that its threads and memory follow. */
static void pin(const struct perf_options *options, unsigned int which)
{
	cpu_set_t set;

	if (!options->num_cpus)
		return;
	CPU_ZERO(&set);
	CPU_SET(options->cpus[which], &set);
	if (sched_setaffinity(0, sizeof(set), &set))
		err(EXIT_FAILURE, "cannot run on CPU %d", options->cpus[which]);
}

static void serve(uint64_t accept_timeout_ns)
{
	perf_accept(&end, accept_timeout_ns);
	perf_serve(&end);
	perf_close(&end);
}

static void measure(const struct perf_options *options, struct location *server)
{
	perf_connect(&end, &options->setup, (struct sockaddr *)&server->address, server->qualifier);
	perf_measure(&end, options);
	perf_dismiss_server(&end);
	perf_close(&end);
}

static void run_server(const struct perf_options *options)
{
	char host[NI_MAXHOST] = "?";

	pin(options, 0);
	perf_open(&end, options);
	perf_listen(&end, options->qualifier);
	getnameinfo(end.ia_attr.ia_address_ptr, sizeof(struct sockaddr_in6), host, sizeof(host),
		    NULL, 0, NI_NUMERICHOST);
	printf("Waiting for a client at %s, qualifier %" PRIu64 "\n", host, options->qualifier);
	fflush(stdout);
	serve(options->accept_timeout_ns);
}

static void run_client(const struct perf_options *options)
{
	struct location server = { .qualifier = options->qualifier };
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM }, *found;
	int error;

	pin(options, 0);
	perf_open(&end, options);
	hints.ai_family = end.ia_attr.ia_address_ptr->sa_family;
	error = getaddrinfo(options->host, NULL, &hints, &found);
	if (error)
		errx(EXIT_FAILURE, "cannot resolve '%s': %s", options->host, gai_strerror(error));
	memcpy(&server.address, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	measure(options, &server);
}

static _Noreturn void run_child(const struct perf_options *options, int pipe)
{
	struct location location = { 0 };
	const struct sockaddr *address;

	pin(options, 1);
	perf_open(&end, options);
	location.qualifier = perf_listen(&end, 0);
	address = end.ia_attr.ia_address_ptr;
	memcpy(&location.address, address,
	       address->sa_family == AF_INET ? sizeof(struct sockaddr_in) :
					       sizeof(struct sockaddr_in6));
	if (write(pipe, &location, sizeof(location)) != sizeof(location))
		err(EXIT_FAILURE, "cannot reach the client");
	serve(options->timeout_ns);
	exit(EXIT_SUCCESS);
}

/* Whether the child wrote or exited in time. */
static bool child_stirs(uint64_t timeout_ns)
{
	struct pollfd pipe = { .fd = child_pipe, .events = POLLIN };

	return poll(&pipe, 1, (int)(timeout_ns / (NS_PER_S / 1000))) > 0;
}

/* Returns the exit status that the child's fate calls for. If it exited, it has said why. */
static int reap_child(uint64_t timeout_ns)
{
	bool exited = child_stirs(timeout_ns);
	pid_t pid = child;
	int status;

	child = 0;
	if (!exited)
		kill(pid, SIGKILL);
	if (waitpid(pid, &status, 0) < 0) {
		warn("waitpid");
		return EXIT_FAILURE;
	}
	if (exited && WIFSIGNALED(status))
		warnx("the server was ended by a signal: %s", strsignal(WTERMSIG(status)));
	return status ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* When the client fails, a server that is failing too gets a moment to give its reason. */
static void abandon_child(void)
{
	if (child)
		reap_child(NS_PER_S / 5);
}

static int run_both(const struct perf_options *options)
{
	struct location server;
	int fds[2];

	signal(SIGCHLD, SIG_DFL); /* if it came ignored, the child's status would be lost */
	if (pipe2(fds, O_CLOEXEC))
		err(EXIT_FAILURE, "pipe");
	child = fork();
	if (child < 0)
		err(EXIT_FAILURE, "fork");
	close(fds[child ? 1 : 0]);
	if (!child)
		run_child(options, fds[1]);
	child_pipe = fds[0];
	atexit(abandon_child);

	pin(options, 0);
	if (!child_stirs(options->timeout_ns))
		errx(EXIT_FAILURE, "the server did not start in time");
	if (read(child_pipe, &server, sizeof(server)) != sizeof(server))
		return EXIT_FAILURE;
	perf_open(&end, options);
	measure(options, &server);
	if (!child_stirs(options->timeout_ns))
		errx(EXIT_FAILURE, "the server did not exit in time");
	return reap_child(0);
}

int main(int argc, char **argv)
{
	struct perf_options options;

	perf_parse_options(argc, argv, &options);
	if (options.server)
		run_server(&options);
	else if (options.host)
		run_client(&options);
	else
		return run_both(&options);
	return EXIT_SUCCESS;
}
