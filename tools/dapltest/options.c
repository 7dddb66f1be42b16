/* SPDX-License-Identifier: BSD-2-Clause */
/* dapltest's command line. What a letter means depends on the test, so -T comes before most. */
#include <ctype.h>
#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/common/budget.h"
#include "tools/common/clock.h"
#include "tools/common/parse.h"
#include "tools/dapltest/function.h"
#include "tools/dapltest/limit.h"
#include "tools/dapltest/options.h"

static const char usage[] =
	"usage: dapltest [-T S] [COMMON...]             serve clients\n"
	"       dapltest -T Q [COMMON...] -s HOST       ask the server to exit\n"
	"       dapltest -T T [COMMON...] SERVER [-t THREADS] [-w ENDPOINTS] [-i ITERATIONS]\n"
	"                [-V] [-P] [-Q] [-r] {client|server SR|RR|RW [SIZE [SEGMENTS]] [-f]}...\n"
	"       dapltest -T P [COMMON...] SERVER [-m b|p] [-i ITERATIONS] [-p PIPELINE]\n"
	"                RR|RW [SIZE [SEGMENTS]]\n"
	"       dapltest -T L [COMMON...] [-w WIDTH] [-m MAXIMUM] [limit_NAME...]\n"
	"       dapltest -T F [COMMON...] -f FEATURE [-i ITERATIONS] [-t THREADS]\n"
	"                [-v ENDPOINTS] [caseN...]\n"
	"       dapltest -f SCRIPT [ARGUMENT...]        take the arguments from a file\n"
	"\n"
	"SERVER is -s HOST, or --local to start one on this machine.\n"
	"\n"
	"COMMON:\n"
	"  -D ADAPTER         (the first in dat.conf that opens)\n"
	"  -n QUALIFIER       where the server listens (62000)\n"
	"  -R BE|HT|LL|EC|PM  quality of service (BE)\n"
	"  -d                 trace on standard error; twice, each transfer\n"
	"  --timeout SECONDS  give up on a silent peer (30)\n"
	"  --max-memory SIZE  for all of a server's clients (a quarter of the memory)\n"
	"  --tap, --json      instead of text\n"
	"  --help, --version\n"
	"\n"
	"Transactions: SR sends, RR reads, RW writes (4096 bytes, 1 segment).\n"
	"  -V  check the data     -P  poll     -Q  wait on a CNO     -r  connect through RSPs\n"
	"  -f  reap this send after the next receive\n"
	"\n"
	"Limits:   ia pz cno evd ep rsp psp lmr rpost size_lmr\n"
	"Features: hwconn endpoint pz mem connmgt queryinfo\n";

enum {
	OPERAND = 1,
	OPT_HELP = 256,
	OPT_JSON,
	OPT_LOCAL,
	OPT_MAX_MEMORY,
	OPT_TAP,
	OPT_TIMEOUT,
	OPT_VERSION,
};

static const struct option long_options[] = {
	{ "help", no_argument, NULL, OPT_HELP },
	{ "json", no_argument, NULL, OPT_JSON },
	{ "local", no_argument, NULL, OPT_LOCAL },
	{ "max-memory", required_argument, NULL, OPT_MAX_MEMORY },
	{ "tap", no_argument, NULL, OPT_TAP },
	{ "timeout", required_argument, NULL, OPT_TIMEOUT },
	{ "version", no_argument, NULL, OPT_VERSION },
	{ 0 },
};

/* The leading dash keeps operands in their place, which -f needs. */
#define COMMON "-:T:D:n:R:dh"
static const char before_test[] = COMMON "f:";
static const char *const short_options[DT_TESTS] = {
	[DT_SERVER] = COMMON,
	[DT_QUIT] = COMMON "s:",
	[DT_TRANSACTION] = COMMON "s:t:w:i:VPQrf",
	[DT_PERFORMANCE] = COMMON "s:m:i:p:",
	[DT_LIMIT] = COMMON "w:m:",
	[DT_FUNCTION] = COMMON "s:f:i:t:v:",
};
static const char *const test_letters[DT_TESTS] = { "S", "Q", "T", "P", "L", "F" };

enum {
	DEFAULT_PIPELINE = 64
};

struct parser {
	struct dt_options *options;
	bool test_given;
	/* What the last operation can take next. */
	enum {
		NOTHING,
		TRANSFER,
		SIZE,
		SEGMENTS
	} next;
};

static uint32_t parse_count(const char *what, const char *text, uint32_t max)
{
	return (uint32_t)tool_parse_number(what, text, 1, max);
}

static struct dt_op *last_op(const struct parser *parser)
{
	return &parser->options->plan.ops[parser->options->plan.num_ops - 1];
}

static void begin_op(struct parser *parser, const char *who)
{
	static const char *const ends[] = { "client", "server" };
	struct dt_plan *plan = &parser->options->plan;

	if (plan->num_ops == DT_MAX_OPS)
		errx(EXIT_USAGE, "more than %d operations", DT_MAX_OPS);
	plan->ops[plan->num_ops++] = (struct dt_op){
		.flags = tool_parse_name("an operation's start", who, ends, 2) ? DT_BY_SERVER : 0,
		.segment_size = 4096,
		.segments = 1,
	};
	parser->next = TRANSFER;
}

static void parse_op_word(struct parser *parser, const char *word)
{
	if (parser->next != TRANSFER &&
	    (parser->next == NOTHING || !isdigit((unsigned char)*word))) {
		bool named = parser->options->plan.test == DT_TRANSACTION;

		begin_op(parser, named ? word : "client");
		if (named)
			return;
	}
	if (parser->next == TRANSFER) {
		last_op(parser)->transfer =
			tool_parse_name("transfer", word, dt_transfer_names, DT_TRANSFERS);
		parser->next = SIZE;
	} else if (parser->next == SIZE) {
		last_op(parser)->segment_size =
			(uint32_t)tool_parse_number("segment size", word, 0, DT_MAX_BYTES);
		parser->next = SEGMENTS;
	} else {
		last_op(parser)->segments = parse_count("segments", word, DT_MAX_SEGMENTS);
		parser->next = NOTHING;
	}
}

static void parse_operand(struct parser *parser, const char *word)
{
	struct dt_options *options = parser->options;
	uint32_t test = options->plan.test;

	if (test == DT_TRANSACTION || test == DT_PERFORMANCE)
		parse_op_word(parser, word);
	else if (test == DT_LIMIT)
		options->chosen |= 1U << tool_parse_name("limit", word, dt_limit_names, DT_LIMITS);
	else if (test == DT_FUNCTION && !strncmp(word, "case", 4))
		options->chosen |= 1U << tool_parse_number("case", word + 4, 0, 31);
	else
		errx(EXIT_USAGE, "unexpected argument '%s'; try --help", word);
}

static void parse_test(struct parser *parser, const char *letter)
{
	struct dt_plan *plan = &parser->options->plan;

	if (parser->test_given)
		errx(EXIT_USAGE, "-T may be given only once");
	parser->test_given = true;
	plan->test = tool_parse_name("-T", letter, test_letters, DT_TESTS);
	plan->iterations = plan->test == DT_FUNCTION ? 1 : 1000;
}

static void parse_f(struct parser *parser, const char *arg)
{
	struct dt_options *options = parser->options;

	if (options->plan.test == DT_FUNCTION) {
		options->feature = (int)tool_parse_name("-f", arg, dt_feature_names, DT_FEATURES);
		return;
	}
	if (!options->plan.num_ops || parser->next == TRANSFER)
		errx(EXIT_USAGE, "-f may follow only an SR operation");
	last_op(parser)->flags |= DT_REAP_LATE;
	parser->next = NOTHING;
}

static void parse_m(struct dt_options *options, const char *arg)
{
	static const char *const modes[] = { "b", "p" };

	if (options->plan.test == DT_LIMIT)
		options->maximum = parse_count("-m", arg, INT32_MAX);
	else
		options->plan.flags = tool_parse_name("-m", arg, modes, 2) ? DT_POLL : 0;
}

static uint32_t parse_pipeline(const char *arg)
{
	uint64_t length = tool_parse_number("-p", arg, 0, UINT32_MAX);

	if (!length)
		return DEFAULT_PIPELINE;
	return length < DT_MAX_PIPELINE ? (uint32_t)length : DT_MAX_PIPELINE;
}

static DAT_QOS parse_qos(const char *arg)
{
	static const char *const names[] = { "BE", "HT", "LL", "EC", "PM" };
	static const DAT_QOS values[] = { DAT_QOS_BEST_EFFORT, DAT_QOS_HIGH_THROUGHPUT,
					  DAT_QOS_LOW_LATENCY, DAT_QOS_ECONOMY, DAT_QOS_PREMIUM };

	for (size_t i = 0; i < sizeof(names) / sizeof(names[0]); i++)
		if (!strcmp(arg, names[i]))
			return values[i];
	/* OFA's dapltest accepts this, and scripts rely on it. */
	warnx("-R: '%s' is not one of BE, HT, LL, EC, PM; using BE", arg);
	return DAT_QOS_BEST_EFFORT;
}

static void set_format(struct dt_options *options, enum dt_format format)
{
	if (options->format != DT_TEXT && options->format != format)
		errx(EXIT_USAGE, "--tap and --json exclude each other");
	options->format = format;
}

static void parse_plan_option(struct dt_plan *plan, int letter, const char *arg)
{
	switch (letter) {
	case 't':
		plan->threads = parse_count("-t", arg, DT_MAX_THREADS);
		break;
	case 'w':
	case 'v':
		plan->endpoints = parse_count(letter == 'w' ? "-w" : "-v", arg, DT_MAX_ENDPOINTS);
		break;
	case 'i':
		plan->iterations = parse_count("-i", arg, UINT32_MAX);
		break;
	case 'p':
		plan->pipeline = parse_pipeline(arg);
		break;
	case 'V':
		plan->flags |= DT_VALIDATE;
		break;
	case 'P':
		plan->flags |= DT_POLL;
		break;
	case 'Q':
		plan->flags |= DT_USE_CNO;
		break;
	case 'r':
		plan->flags |= DT_USE_RSP;
		break;
	}
}

static void parse_option(struct parser *parser, int letter, char *arg)
{
	struct dt_options *options = parser->options;

	switch (letter) {
	case OPERAND:
		parse_operand(parser, arg);
		break;
	case 'T':
		parse_test(parser, arg);
		break;
	case 'D':
		options->adapter = arg;
		break;
	case 'n':
		options->qualifier = tool_parse_number("-n", arg, 1, INT64_MAX);
		break;
	case 'R':
		options->qos = parse_qos(arg);
		break;
	case 'd':
		options->debug++;
		break;
	case 's':
		options->host = arg;
		break;
	case 'f':
		parse_f(parser, arg);
		break;
	case 'm':
		parse_m(options, arg);
		break;
	case OPT_LOCAL:
		options->local = true;
		break;
	case OPT_MAX_MEMORY:
		options->max_memory = tool_parse_memory_limit(arg);
		break;
	case OPT_TAP:
	case OPT_JSON:
		set_format(options, letter == OPT_TAP ? DT_TAP : DT_JSON);
		break;
	case OPT_TIMEOUT:
		options->timeout_ns = tool_parse_seconds("--timeout", arg, 1);
		break;
	case OPT_VERSION:
		puts("dapltest (" PACKAGE_NAME ") " PACKAGE_VERSION);
		exit(EXIT_SUCCESS);
	case OPT_HELP:
	case 'h':
		fputs(usage, stdout);
		exit(EXIT_SUCCESS);
	default:
		parse_plan_option(&options->plan, letter, arg);
	}
}

static _Noreturn void refuse_option(const struct parser *parser, int letter, const char *word)
{
	if (letter == ':')
		errx(EXIT_USAGE, "%s needs a value", word);
	if (!optopt || optopt >= OPT_HELP)
		errx(EXIT_USAGE, "unknown option '%s'; try --help", word);
	if (!parser->test_given)
		errx(EXIT_USAGE, "-%c is not an option before -T; try --help", optopt);
	errx(EXIT_USAGE, "-%c is not an option of -T %s; try --help", optopt,
	     test_letters[parser->options->plan.test]);
}

static void check_client(const struct parser *parser)
{
	const struct dt_options *options = parser->options;

	if (parser->next == TRANSFER)
		errx(EXIT_USAGE, "the last operation lacks its SR, RR or RW");
	if (options->host && options->local)
		errx(EXIT_USAGE, "-s and --local exclude each other");
	if (!options->host && !options->local)
		errx(EXIT_USAGE, "name the server with -s%s",
		     options->plan.test == DT_QUIT ? "" : ", or start one with --local");
	if (dt_plan_fault(&options->plan))
		errx(EXIT_USAGE, "%s", dt_plan_fault(&options->plan));
}

static void check_cases(const struct dt_options *options)
{
	unsigned int count;

	if (options->feature < 0)
		errx(EXIT_USAGE, "name a feature with -f; try --help");
	count = dt_count_cases(options->feature);
	if (options->chosen >> count)
		errx(EXIT_USAGE, "%s has case0 to case%u", dt_feature_names[options->feature],
		     count - 1);
}

static void check_combination(const struct parser *parser)
{
	const struct dt_options *options = parser->options;
	uint32_t test = options->plan.test;

	if (options->local && test != DT_TRANSACTION && test != DT_PERFORMANCE)
		errx(EXIT_USAGE, "--local is for -T T and -T P");
	if (options->max_memory && test != DT_SERVER && !options->local)
		errx(EXIT_USAGE, "--max-memory is for -T S and --local");
	if (test == DT_FUNCTION)
		check_cases(options);
	else if (test != DT_SERVER && test != DT_LIMIT)
		check_client(parser);
}

void dt_parse_options(int argc, char **argv, struct dt_options *options)
{
	struct parser parser = { .options = options };

	*options = (struct dt_options){
		.timeout_ns = 30ULL * NS_PER_S,
		.plan = { .threads = 1, .endpoints = 1, .pipeline = DEFAULT_PIPELINE },
		.maximum = 1000,
		.feature = -1,
	};
	for (;;) {
		const char *letters =
			parser.test_given ? short_options[options->plan.test] : before_test;
		int letter = getopt_long(argc, argv, letters, long_options, NULL);

		if (letter == -1)
			break;
		if (letter == '?' || letter == ':')
			refuse_option(&parser, letter, argv[optind - 1]);
		if (letter == 'f' && !parser.test_given) {
			argv = dt_read_script(optarg, argv[0], argv + optind, &argc);
			optind = 0;
		} else {
			parse_option(&parser, letter, optarg);
		}
	}
	while (optind < argc)
		parse_operand(&parser, argv[optind++]);
	check_combination(&parser);
	/* A local server lets the adapter choose. */
	if (!options->qualifier && !options->local)
		options->qualifier = 62000;
}
