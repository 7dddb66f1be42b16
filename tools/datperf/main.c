/* SPDX-License-Identifier: BSD-2-Clause */
/* datperf's three ways to run: as a server, as its client, or as both in two processes. */
#include <err.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "tools/common/server.h"
#include "tools/datperf/batch.h"
#include "tools/datperf/report.h"

static struct perf_end end;

/* Comes before the adapter is opened, so that its threads inherit the affinity. */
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

static void measure(const struct perf_options *options, struct tool_location *server)
{
	perf_connect(&end, &options->setup, (struct sockaddr *)&server->address, server->qualifier);
	perf_measure(&end, options);
	perf_stop_server(&end);
	perf_close(&end);
}

static void run_server(const struct perf_options *options)
{
	pin(options, 0);
	perf_open(&end, options);
	perf_listen(&end, options->qualifier);
	printf("Waiting for a client at %s, qualifier %" PRIu64 "\n",
	       tool_host(end.ia_attr.ia_address_ptr).text, options->qualifier);
	fflush(stdout);
	serve(options->accept_timeout_ns);
}

static void run_client(const struct perf_options *options)
{
	struct tool_location server = { .qualifier = options->qualifier };
	int error;

	pin(options, 0);
	perf_open(&end, options);
	error = tool_resolve(options->host, end.ia_attr.ia_address_ptr, &server.address);
	if (error)
		errx(EXIT_FAILURE, "cannot resolve '%s': %s", options->host, gai_strerror(error));
	measure(options, &server);
}

static void run_child(const struct perf_options *options)
{
	struct tool_location location;

	pin(options, 1);
	perf_open(&end, options);
	location = tool_location(end.ia_attr.ia_address_ptr, perf_listen(&end, 0));
	tool_announce_server(&location);
	serve(options->timeout_ns);
}

static void check_child(const char *fault)
{
	if (fault)
		errx(EXIT_FAILURE, "%s", fault);
}

static void run_parent(const struct perf_options *options)
{
	struct tool_location server;

	pin(options, 0);
	check_child(tool_await_server(options->timeout_ns, &server));
	perf_open(&end, options);
	measure(options, &server);
	check_child(tool_reap_server(options->timeout_ns));
}

int main(int argc, char **argv)
{
	struct perf_options options;

	perf_parse_options(argc, argv, &options);
	if (options.server)
		run_server(&options);
	else if (options.host)
		run_client(&options);
	else if (tool_fork_server())
		run_child(&options);
	else
		run_parent(&options);
	return EXIT_SUCCESS;
}
