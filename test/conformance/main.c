/* SPDX-License-Identifier: BSD-2-Clause */
/* datconform: chooses the cases, runs them on one adapter and reports in TAP. */
#include <err.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "test/conformance/runner.h"

enum {
	EXIT_ERROR = 2,
	MAX_TIMEOUT_S = 3600,
};

char *adapter_name;
DAT_TIMEOUT max_wait = 10 * 1000000;

static struct test *tests;
static size_t num_tests;

static const char usage[] =
	"usage: datconform [-l] [-k FILE] [-t SECONDS] ADAPTER [PATTERN...]\n"
	"Checks a DAT 2.0 adapter. A PATTERN is a topic, a case or a shell wildcard.\n"
	"  -l          list the cases and run none\n"
	"  -k FILE     known faults, a `PATTERN reason` a line: their failures become TODOs\n"
	"  -t SECONDS  time allowed for an event (10); a case gets six times as long\n";

void add_test(struct test test)
{
	static const char *const suffix[] = { "", "/threads", "/processes" };
	const char *topic = basename(test.file);

	tests = reallocarray(tests, num_tests + 1, sizeof(*tests));
	if (!tests || asprintf(&test.name, "%.*s.%s%s", (int)strcspn(topic, "."), topic,
			       test.function, suffix[test.layout]) < 0)
		err(EXIT_ERROR, "cannot list the cases");
	tests[num_tests++] = test;
}

static int source_order(const void *left, const void *right)
{
	const struct test *a = left, *b = right;
	int order = strcmp(a->file, b->file);

	if (order)
		return order;
	return a->line != b->line ? a->line - b->line : (int)a->layout - (int)b->layout;
}

static bool matches(const char *pattern, const struct test *test)
{
	size_t length = strlen(pattern);

	if (!strncmp(pattern, test->name, length) && strchr("./", test->name[length]))
		return true;
	return !fnmatch(pattern, test->name, 0);
}

static bool matches_a_case(const char *pattern)
{
	for (size_t i = 0; i < num_tests; i++)
		if (matches(pattern, &tests[i]))
			return true;
	return false;
}

static bool is_chosen(const struct test *test, char *const *patterns)
{
	for (char *const *pattern = patterns; *pattern; pattern++)
		if (matches(*pattern, test))
			return true;
	return !*patterns;
}

static void add_known_fault(char *line, const char *path, int number)
{
	char *rest;
	const char *pattern = strtok_r(line, " \t\r\n", &rest);
	const char *reason;

	if (!pattern || *pattern == '#')
		return;
	reason = strtok_r(rest + strspn(rest, " \t"), "\r\n", &rest);
	if (!matches_a_case(pattern))
		errx(EXIT_ERROR, "%s:%d: no case matches '%s'", path, number, pattern);
	if (!reason)
		errx(EXIT_ERROR, "%s:%d: '%s' needs a reason", path, number, pattern);
	for (size_t i = 0; i < num_tests; i++) {
		if (tests[i].known_fault || !matches(pattern, &tests[i]))
			continue;
		tests[i].known_fault = strdup(reason);
		if (!tests[i].known_fault)
			err(EXIT_ERROR, "%s", path);
	}
}

static void read_known_faults(const char *path)
{
	static const char byte_order_mark[] = "\xef\xbb\xbf";
	FILE *file = fopen(path, "r");
	char *line = NULL;
	size_t size = 0;

	if (!file)
		err(EXIT_ERROR, "%s", path);
	for (int number = 1; getline(&line, &size, file) >= 0; number++)
		add_known_fault(strncmp(line, byte_order_mark, 3) ? line : line + 3, path, number);
	if (ferror(file))
		err(EXIT_ERROR, "%s", path);
	free(line);
	fclose(file);
}

static DAT_TIMEOUT parse_timeout(const char *text)
{
	char *end;
	long seconds = strtol(text, &end, 10);

	if (*end || seconds < 1 || seconds > MAX_TIMEOUT_S)
		errx(EXIT_ERROR, "-t takes 1 to %d seconds, not '%s'", MAX_TIMEOUT_S, text);
	return (DAT_TIMEOUT)seconds * 1000000;
}

static FILE *open_log(void)
{
	int fd = memfd_create("datconform", MFD_CLOEXEC);
	FILE *log = fd < 0 || fcntl(fd, F_SETFL, O_APPEND) ? NULL : fdopen(fd, "r");

	if (!log)
		err(EXIT_ERROR, "cannot make a log");
	return log;
}

static void print_and_close_log(FILE *log)
{
	char *line = NULL;
	size_t size = 0;

	rewind(log);
	while (getline(&line, &size, log) >= 0)
		printf("# %.*s\n", (int)strcspn(line, "\n"), line);
	free(line);
	fclose(log);
}

static void do_nothing(struct side *s)
{
	(void)s;
}

/* Fail once here, instead of in every case. */
static bool adapter_works(void)
{
	const struct test probe = { .file = __FILE__, .line = __LINE__, .body = do_nothing };
	FILE *log = open_log();

	if (run_isolated(&probe, fileno(log)) != FAILED) {
		fclose(log);
		return true;
	}
	print_and_close_log(log);
	printf("Bail out! Cannot open and close the adapter '%s'\n", adapter_name);
	return false;
}

struct totals {
	size_t run, passed, failed, skipped, known;
};

static void run_and_report(const struct test *test, struct totals *totals)
{
	FILE *log = open_log();
	enum case_result case_result = run_isolated(test, fileno(log));

	printf("%sok %zu - %s", case_result == FAILED ? "not " : "", ++totals->run, test->name);
	if (case_result == SKIPPED) {
		printf(" # SKIP %s", skip_reason());
		totals->skipped++;
	} else if (case_result == PASSED) {
		/*
		 * Do not mark it TODO: a device's fault may be intermittent, and a pass must not
		 * fail the run.
		 */
		if (test->known_fault)
			printf("\n# passed, though listed as a known fault");
		totals->passed++;
	} else if (test->known_fault) {
		printf(" # TODO %s", test->known_fault);
		totals->known++;
	} else {
		totals->failed++;
	}
	putchar('\n');
	print_and_close_log(log);
}

static int run_chosen(char *const *patterns)
{
	struct totals totals = { 0 };
	size_t planned = 0;

	if (!adapter_works())
		return EXIT_ERROR;
	for (size_t i = 0; i < num_tests; i++)
		planned += is_chosen(&tests[i], patterns);
	printf("1..%zu\n", planned);
	for (size_t i = 0; i < num_tests; i++)
		if (is_chosen(&tests[i], patterns))
			run_and_report(&tests[i], &totals);
	printf("# %s: %zu passed, %zu failed, %zu skipped, %zu known faults\n", adapter_name,
	       totals.passed, totals.failed, totals.skipped, totals.known);
	return totals.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int list_chosen(char *const *patterns)
{
	for (size_t i = 0; i < num_tests; i++)
		if (is_chosen(&tests[i], patterns))
			puts(tests[i].name);
	return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	bool list = false;
	int option, status;

	qsort(tests, num_tests, sizeof(*tests), source_order);
	while ((option = getopt(argc, argv, "hk:lt:")) != -1) {
		if (option == 'k') {
			read_known_faults(optarg);
		} else if (option == 'l') {
			list = true;
		} else if (option == 't') {
			max_wait = parse_timeout(optarg);
		} else {
			fputs(usage, option == 'h' ? stdout : stderr);
			return option == 'h' ? EXIT_SUCCESS : EXIT_ERROR;
		}
	}
	if (optind < argc) {
		adapter_name = argv[optind++];
	} else if (!list) {
		fputs(usage, stderr);
		return EXIT_ERROR;
	}
	for (int i = optind; i < argc; i++)
		if (!matches_a_case(argv[i]))
			errx(EXIT_ERROR, "no case matches '%s'; -l lists them", argv[i]);

	status = list ? list_chosen(argv + optind) : run_chosen(argv + optind);
	if (fflush(stdout) || ferror(stdout))
		errx(EXIT_ERROR, "cannot write the results");
	return status;
}
