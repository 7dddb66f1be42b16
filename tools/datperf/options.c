/* SPDX-License-Identifier: BSD-2-Clause */
/* datperf's command line. */
#include <err.h>
#include <getopt.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/common/budget.h"
#include "tools/common/parse.h"
#include "tools/datperf/datperf.h"

const char *const perf_op_names[PERF_OPS] = { "send", "write", "read", "immed" };
const char *const perf_wait_names[PERF_WAITS] = { "polling", "blocking", "spinning",
						  "alternating" };
static const char *const test_names[PERF_TESTS] = { "latency", "stream" };
static const char *const memory_names[] = { "heap", "adapter" };

static const char usage[] =
	"usage: datperf [OPTION...] ADAPTER           run both ends on this machine\n"
	"       datperf [OPTION...] --server ADAPTER  serve one client\n"
	"       datperf [OPTION...] ADAPTER HOST      measure against the server on HOST\n"
	"\n"
	"What to measure (the client chooses for both ends):\n"
	"  -o, --ops LIST          of send, write, read, immed (all)\n"
	"  -t, --tests LIST        of latency, stream (both)\n"
	"  -s, --sizes LIST        bytes, K, M or G; MIN:MAX doubles (8,64,512,4K,64K,1M)\n"
	"  -d, --duration SECONDS  for each test at each size (0.05)\n"
	"  -n, --iterations N      a count instead of a duration\n"
	"  -w, --window N          requests in flight (32)\n"
	"  -W, --wait MODE         polling, blocking, spinning (on the buffer), or\n"
	"                          alternating between spinning and polling (polling)\n"
	"  -b, --blocking          the same as --wait blocking\n"
	"  -C, --credits           the server returns a credit for each window of messages\n"
	"  -p, --passive           the server sleeps during reads and streams of writes\n"
	"  -m, --memory KIND       heap, or adapter for dat_ext_mem_alloc() (heap)\n"
	"  -i, --idle N            hold N more connections open, unused (0)\n"
	"  -j, --json              print JSON instead of a table\n"
	"\n"
	"For either end:\n"
	"  -c, --cpus CPU[,CPU]    pin this end, or the client and the server\n"
	"  -q, --qualifier N       where a separate server listens (18520)\n"
	"  -T, --timeout SECONDS   time out on a silent peer (10)\n"
	"  -A, --accept-timeout SECONDS\n"
	"                          how long a server waits for its client (600)\n"
	"  -M, --max-memory SIZE   the most that a server gives its client\n"
	"                          (a quarter of the memory)\n"
	"  -h, --help\n"
	"  -V, --version\n";

static const char short_options[] = "o:t:s:d:n:w:W:bCpm:i:jSc:q:T:A:M:hV";
static const char client_options[] = "otsdnwWbCpmij";
static const struct option long_options[] = {
	{ "ops", required_argument, NULL, 'o' },
	{ "tests", required_argument, NULL, 't' },
	{ "sizes", required_argument, NULL, 's' },
	{ "duration", required_argument, NULL, 'd' },
	{ "iterations", required_argument, NULL, 'n' },
	{ "window", required_argument, NULL, 'w' },
	{ "wait", required_argument, NULL, 'W' },
	{ "blocking", no_argument, NULL, 'b' },
	{ "credits", no_argument, NULL, 'C' },
	{ "passive", no_argument, NULL, 'p' },
	{ "memory", required_argument, NULL, 'm' },
	{ "idle", required_argument, NULL, 'i' },
	{ "json", no_argument, NULL, 'j' },
	{ "server", no_argument, NULL, 'S' },
	{ "cpus", required_argument, NULL, 'c' },
	{ "qualifier", required_argument, NULL, 'q' },
	{ "timeout", required_argument, NULL, 'T' },
	{ "accept-timeout", required_argument, NULL, 'A' },
	{ "max-memory", required_argument, NULL, 'M' },
	{ "help", no_argument, NULL, 'h' },
	{ "version", no_argument, NULL, 'V' },
	{ 0 },
};

static unsigned int parse_set(const char *option, char *list, const char *const *names,
			      unsigned int count)
{
	unsigned int set = 0;

	while (list)
		set |= 1U << tool_parse_name(option, strsep(&list, ","), names, count);
	return set;
}

static uint32_t parse_size(const char *text)
{
	uint64_t size;

	if (!tool_scan_size(text, &size) || !size || size > PERF_MAX_SIZE)
		errx(EXIT_USAGE, "--sizes: '%s' is not a size from 1 to 1G", text);
	return (uint32_t)size;
}

static void parse_sizes(struct perf_options *options, char *list)
{
	options->num_sizes = 0;
	options->setup.max_size = 0;
	while (list) {
		char *range = strsep(&list, ",");
		const char *first = strsep(&range, ":");
		uint32_t min = parse_size(first);
		uint32_t max = range ? parse_size(range) : min;

		if (min > max)
			errx(EXIT_USAGE, "--sizes: '%s:%s' runs backwards", first, range);
		for (uint32_t size = min; size <= max; size *= 2) {
			if (options->num_sizes == PERF_MAX_SIZES)
				errx(EXIT_USAGE, "--sizes: more than %d sizes", PERF_MAX_SIZES);
			options->sizes[options->num_sizes++] = size;
			if (size > options->setup.max_size)
				options->setup.max_size = size;
		}
	}
}

static void parse_cpus(struct perf_options *options, char *list)
{
	for (options->num_cpus = 0; list; options->num_cpus++) {
		if (options->num_cpus == 2)
			errx(EXIT_USAGE, "--cpus: more than two CPUs");
		options->cpus[options->num_cpus] =
			(int)tool_parse_number("--cpus", strsep(&list, ","), 0, CPU_SETSIZE - 1);
	}
}

static void parse_option(struct perf_options *options, const struct option *option, char *arg)
{
	char name[32];

	snprintf(name, sizeof(name), "--%s", option->name);
	switch (option->val) {
	case 'o':
		options->ops = parse_set(name, arg, perf_op_names, PERF_OPS);
		break;
	case 't':
		options->tests = parse_set(name, arg, test_names, PERF_TESTS);
		break;
	case 's':
		parse_sizes(options, arg);
		break;
	case 'd':
		options->duration_ns = tool_parse_seconds(name, arg, 0.001);
		break;
	case 'n':
		options->iterations = tool_parse_number(name, arg, 1, INT64_MAX);
		break;
	case 'w':
		options->setup.window = (uint32_t)tool_parse_number(name, arg, 1, PERF_MAX_WINDOW);
		break;
	case 'W':
		options->setup.wait = tool_parse_name(name, arg, perf_wait_names, PERF_WAITS);
		break;
	case 'b':
		options->setup.wait = PERF_BLOCK;
		break;
	case 'C':
		options->setup.credits = true;
		break;
	case 'p':
		options->setup.passive = true;
		break;
	case 'm':
		options->setup.adapter_memory = tool_parse_name(name, arg, memory_names, 2);
		break;
	case 'i':
		options->setup.idle = (uint32_t)tool_parse_number(name, arg, 0, PERF_MAX_IDLE);
		break;
	case 'j':
		options->json = true;
		break;
	case 'S':
		options->server = true;
		break;
	case 'c':
		parse_cpus(options, arg);
		break;
	case 'q':
		options->qualifier = tool_parse_number(name, arg, 1, UINT64_MAX);
		break;
	case 'T':
		options->timeout_ns = tool_parse_seconds(name, arg, 0.001);
		break;
	case 'A':
		options->accept_timeout_ns = tool_parse_seconds(name, arg, 0.001);
		break;
	case 'M':
		options->max_memory = tool_parse_memory_limit(arg);
		break;
	case 'V':
		puts("datperf (" PACKAGE_NAME ") " PACKAGE_VERSION);
		exit(EXIT_SUCCESS);
	default:
		fputs(usage, stdout);
		exit(EXIT_SUCCESS);
	}
}

static const struct option *find_option(int letter)
{
	for (const struct option *option = long_options; option->name; option++)
		if (option->val == letter)
			return option;
	errx(EXIT_USAGE, "try --help"); /* getopt_long() has printed the error */
}

static void parse_operands(struct perf_options *options, int count, char **operands)
{
	int most = options->server ? 1 : 2;

	if (count < 1)
		errx(EXIT_USAGE, "name an adapter, such as shm; try --help");
	if (count > most)
		errx(EXIT_USAGE, "unexpected argument '%s'", operands[most]);
	options->adapter = operands[0];
	options->host = count > 1 ? operands[1] : NULL;
}

static void check_combination(const struct perf_options *options)
{
	bool both_ends = !options->server && !options->host;

	if (options->iterations && options->duration_ns)
		errx(EXIT_USAGE, "--iterations and --duration exclude each other");
	if (both_ends && options->num_cpus == 1)
		errx(EXIT_USAGE, "--cpus: give two, the client's and the server's");
	if (!both_ends && options->num_cpus == 2)
		errx(EXIT_USAGE, "--cpus: give one, since only one end runs here");
	if (both_ends && options->qualifier)
		errx(EXIT_USAGE, "--qualifier needs --server or a host");
	if (!options->server && options->accept_timeout_ns)
		errx(EXIT_USAGE, "--accept-timeout needs --server");
	if (options->host && options->max_memory)
		errx(EXIT_USAGE, "--max-memory is for the server to choose");
}

void perf_parse_options(int argc, char **argv, struct perf_options *options)
{
	char default_sizes[] = "8,64,512,4K,64K,1M";
	const char *client_option = NULL;
	int letter;

	*options = (struct perf_options){
		.timeout_ns = 10ULL * NS_PER_S,
		.setup.window = 32,
		.ops = (1U << PERF_OPS) - 1,
		.tests = (1U << PERF_TESTS) - 1,
	};
	parse_sizes(options, default_sizes);

	while ((letter = getopt_long(argc, argv, short_options, long_options, NULL)) != -1) {
		const struct option *option = find_option(letter);

		parse_option(options, option, optarg);
		if (strchr(client_options, letter))
			client_option = option->name;
	}
	if (options->server && client_option)
		errx(EXIT_USAGE, "--%s is for the client to choose", client_option);
	parse_operands(options, argc - optind, argv + optind);
	check_combination(options);

	if (!options->duration_ns)
		options->duration_ns = NS_PER_S / 20;
	if (!options->qualifier)
		options->qualifier = 18520;
	if (!options->accept_timeout_ns)
		options->accept_timeout_ns = 600ULL * NS_PER_S;
}
