/* SPDX-License-Identifier: BSD-2-Clause */
/* Prints results as text, TAP or JSON, and progress and traces beside them. */
#include <ctype.h>
#include <err.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/common/clock.h"
#include "tools/common/output.h"
#include "tools/dapltest/report.h"

unsigned int dt_debug;

static enum dt_format style;
static json_object *json;
static unsigned int results, failures;
static bool shows_progress, progress_visible;
static uint64_t progress_ns;

void dt_add_count(struct dt_result *result, const char *key, uint64_t count)
{
	result->figures[result->num_figures++] =
		(struct dt_figure){ .key = key, .is_count = true, .count = count };
}

void dt_add_figure(struct dt_result *result, const char *key, double value)
{
	result->figures[result->num_figures++] = (struct dt_figure){ .key = key, .value = value };
}

double dt_figure(const struct dt_result *result, const char *key)
{
	for (unsigned int i = 0; i < result->num_figures; i++) {
		const struct dt_figure *figure = &result->figures[i];

		if (!strcmp(figure->key, key))
			return figure->is_count ? (double)figure->count : figure->value;
	}
	abort();
}

void dt_progress(const char *label, uint64_t done, uint64_t total)
{
	if (!shows_progress || tool_now() - progress_ns < NS_PER_S / 10)
		return;
	fprintf(stderr, "\r%s: %" PRIu64 " of %" PRIu64 " (%" PRIu64 "%%)\033[K", label, done,
		total, 100 * done / total);
	progress_ns = tool_now();
	progress_visible = true;
}

static void erase_progress(void)
{
	if (progress_visible)
		fputs("\r\033[K", stderr);
	progress_visible = false;
}

void dt_print_trace(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	flockfile(stderr);
	vwarnx(format, args);
	funlockfile(stderr);
	va_end(args);
}

void dt_report_begin(const struct dt_options *options)
{
	style = options->format;
	shows_progress = isatty(STDERR_FILENO) && !dt_debug;
	progress_ns = tool_now();
	if (style != DT_JSON)
		return;
	json = tool_json_object();
	tool_json_text(json, "version", PACKAGE_VERSION);
	tool_json_text(json, "test", dt_test_names[options->plan.test]);
	if (options->adapter)
		tool_json_text(json, "adapter", options->adapter);
	if (options->host)
		tool_json_text(json, "host", options->host);
	tool_json_add(json, "results", json_object_new_array());
	tool_json_require_utf8(json);
}

/* A user's text must not start a line of its own, where it could pass for a result. */
static void print_line(FILE *file, const char *indent, const char *text)
{
	fputs(indent, file);
	for (; *text; text++)
		putc(iscntrl((unsigned char)*text) ? '?' : *text, file);
	putc('\n', file);
}

void dt_log(const char *format, ...)
{
	va_list args;
	char *line;

	va_start(args, format);
	if (vasprintf(&line, format, args) < 0)
		errx(EXIT_FAILURE, "out of memory");
	va_end(args);
	print_line(style == DT_JSON ? stderr : stdout, style == DT_TAP ? "# " : "", line);
	free(line);
	tool_flush();
}

void dt_print_text(const char *format, ...)
{
	va_list args;

	if (style != DT_TEXT)
		return;
	erase_progress();
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	putchar('\n');
	tool_flush();
}

static void print_result(const struct dt_result *result, const char *reason)
{
	const char *indent = style == DT_TAP ? "#   " : "    ";

	if (style == DT_TAP)
		printf("%sok %u - ", reason ? "not " : "", results);
	else
		fputs(reason ? "FAIL " : result->skip ? "SKIP " : "PASS ", stdout);
	printf("%s%s%s", result->name, result->detail ? ": " : "",
	       result->detail ? result->detail : "");
	if (result->skip && !reason)
		printf("%s %s", style == DT_TAP ? " # SKIP" : ";", result->skip);
	putchar('\n');
	if (reason && style == DT_TAP)
		print_line(stdout, indent, reason);
	for (unsigned int i = 0; i < result->num_figures; i++) {
		const struct dt_figure *figure = &result->figures[i];

		if (figure->is_count)
			printf("%s%-21s %" PRIu64 "\n", indent, figure->key, figure->count);
		else
			printf("%s%-21s %.*f\n", indent, figure->key, figure->value < 1 ? 6 : 2,
			       figure->value);
	}
	tool_flush();
}

static void add_result(const struct dt_result *result, const char *reason)
{
	json_object *entry = tool_json_entry(json, "results");

	tool_json_text(entry, "name", result->name);
	if (result->detail)
		tool_json_text(entry, "detail", result->detail);
	tool_json_text(entry, "status", reason ? "fail" : result->skip ? "skip" : "pass");
	if (reason || result->skip)
		tool_json_text(entry, "reason", reason ? reason : result->skip);
	for (unsigned int i = 0; i < result->num_figures; i++) {
		const struct dt_figure *figure = &result->figures[i];

		if (figure->is_count)
			tool_json_count(entry, figure->key, figure->count);
		else
			tool_json_figure(entry, figure->key, figure->value);
	}
}

void dt_report(const struct dt_result *result, struct dt_status *status)
{
	const char *reason = status->reason;

	erase_progress();
	results++;
	failures += !!reason;
	if (json)
		add_result(result, reason);
	else
		print_result(result, reason);
	if (reason)
		warnx("%s: %s", result->name, reason);
	dt_clear(status);
}

int dt_report_end(void)
{
	if (json) {
		tool_json_add(json, "passed", json_object_new_boolean(!failures));
		tool_json_finish(json);
	} else if (style == DT_TAP) {
		printf("1..%u\n", results);
		tool_flush();
	}
	return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
