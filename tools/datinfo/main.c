/* SPDX-License-Identifier: BSD-2-Clause */
/* datinfo's command line, and its exit status. */
#include <ctype.h>
#include <err.h>
#include <getopt.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

#include "tools/common/output.h"
#include "tools/common/parse.h"
#include "tools/datinfo/datinfo.h"

enum {
	DEFAULT_TIMEOUT = 10,
	MAX_TIMEOUT = 3600,
};

struct options {
	const char *check;
	bool generate, json, strict, verbose;
	unsigned int timeout;
	char *const *names;
};

static const char usage[] =
	"usage: datinfo [-jv] [-t SECONDS] [ADAPTER...]\n"
	"       datinfo [-jsv] [-t SECONDS] --check FILE\n"
	"       datinfo [-j] [-t SECONDS] --generate [NAME...]\n"
	"\n"
	"Shows which dat.conf is in use, and whether each of its adapters opens.\n"
	"Given names, it shows those adapters' limits, attributes and parameters.\n"
	"\n"
	"  -c, --check FILE       fail if FILE has a bad line or a broken entry, or none that opens\n"
	"  -s, --strict           fail also if an entry has no device here, or is never used\n"
	"  -g, --generate         print a dat.conf for this machine's devices and interfaces,\n"
	"                         or entries that give its best adapter these names\n"
	"  -j, --json             print everything, as JSON\n"
	"  -v, --verbose          show limits, attributes and parameters of every adapter\n"
	"  -t, --timeout SECONDS  how long one adapter may take (default 10)\n"
	"  -h, --help             print this help\n"
	"  -V, --version          print the version\n";

static unsigned int parse_timeout(const char *text)
{
	unsigned long seconds = strtoul(text, NULL, 10);

	if (text[strspn(text, "0123456789")] || !seconds || seconds > MAX_TIMEOUT)
		errx(EXIT_USAGE, "--timeout takes whole seconds from 1 to %d, not '%s'",
		     MAX_TIMEOUT, text);
	return seconds;
}

static void take_option(struct options *options, int option)
{
	switch (option) {
	case 'c':
		if (options->check || !*optarg)
			errx(EXIT_USAGE, "--check takes the name of one file");
		options->check = optarg;
		break;
	case 'g':
		options->generate = true;
		break;
	case 'j':
		options->json = true;
		break;
	case 's':
		options->strict = true;
		break;
	case 't':
		options->timeout = parse_timeout(optarg);
		break;
	case 'v':
		options->verbose = true;
		break;
	case 'h':
		fputs(usage, stdout);
		exit(EXIT_SUCCESS);
	case 'V':
		puts("datinfo (" PACKAGE_NAME ") " PACKAGE_VERSION);
		exit(EXIT_SUCCESS);
	default:
		errx(EXIT_USAGE, "see datinfo --help");
	}
}

static void check_name(const char *name)
{
	if (!*name || strlen(name) >= DAT_NAME_MAX_LENGTH)
		errx(EXIT_USAGE, "an adapter's name has 1 to %d bytes", DAT_NAME_MAX_LENGTH - 1);
	for (const char *c = name; *c; c++)
		if (iscntrl((unsigned char)*c))
			errx(EXIT_USAGE, "an adapter's name holds no control character");
}

static struct options parse_options(int argc, char **argv)
{
	static const struct option known[] = {
		{ "check", required_argument, NULL, 'c' },
		{ "generate", no_argument, NULL, 'g' },
		{ "help", no_argument, NULL, 'h' },
		{ "json", no_argument, NULL, 'j' },
		{ "strict", no_argument, NULL, 's' },
		{ "timeout", required_argument, NULL, 't' },
		{ "verbose", no_argument, NULL, 'v' },
		{ "version", no_argument, NULL, 'V' },
		{ 0 },
	};
	struct options options = { .timeout = DEFAULT_TIMEOUT };
	int option;

	while ((option = getopt_long(argc, argv, "c:ghjst:vV", known, NULL)) != -1)
		take_option(&options, option);
	options.names = argv + optind;
	if (options.check && (options.generate || *options.names))
		errx(EXIT_USAGE, "--check takes neither --generate nor names of adapters");
	for (char *const *name = options.names; options.generate && *name; name++)
		check_name(*name);
	if (options.strict && !options.check)
		errx(EXIT_USAGE, "--strict needs --check");
	return options;
}

static void print(json_object *report, const struct options *options)
{
	if (options->json)
		tool_json_print(report);
	else
		info_print(report, options->verbose || *options->names);
	fflush(stdout);
}

static bool check(const struct options *options)
{
	const char *problem;
	json_object *report;

	setenv("DAT_OVERRIDE", strcmp(options->check, "-") != 0 ? options->check : "/dev/stdin", 1);
	report = info_survey(options->names, false, options->timeout);
	problem = info_check(report, options->strict);
	info_set_flag(report, "passed", !problem);
	print(report, options);
	if (problem)
		warnx("%s: %s", options->check, problem);
	json_object_put(report);
	return !problem;
}

static bool has_entry(const char *name)
{
	const DAT_EXT_ENTRY *entry = info_read_conf()->entries;

	while (entry && strcmp(entry->info.ia_name, name) != 0)
		entry = entry->next;
	return entry;
}

static bool show(const struct options *options)
{
	json_object *report = info_survey(options->names, true, options->timeout);
	bool good = true;

	json_object_object_add(report, "single_copy", info_single_copy(options->timeout));
	print(report, options);
	for (char *const *name = options->names; *name; name++) {
		if (info_name_opens(report, *name))
			continue;
		good = false;
		if (has_entry(*name))
			warnx("%s does not open", *name);
		else
			warnx("no entry is named %s; add the one that `datinfo --generate %s` prints, or set DAT_FALLBACK=auto",
			      *name, *name);
	}
	json_object_put(report);
	return good;
}

int main(int argc, char **argv)
{
	const struct options options = parse_options(argc, argv);
	bool good;

	/* dat.conf and JSON are in UTF-8, whatever the user's locale. */
	setlocale(LC_CTYPE, "C.UTF-8");
	if (options.generate)
		good = info_generate(options.names, options.json, options.timeout);
	else
		good = options.check ? check(&options) : show(&options);
	if (fflush(stdout) || ferror(stdout))
		errx(EXIT_FAILURE, "cannot write to standard output");
	return good ? EXIT_SUCCESS : EXIT_FAILURE;
}
