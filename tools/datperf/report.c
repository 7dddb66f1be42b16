/* SPDX-License-Identifier: BSD-2-Clause */
/* Prints results: a table a line at a time, or one JSON object at the end. */
#include <err.h>
#include <inttypes.h>
#include <json-c/json.h>
#include <stdio.h>
#include <stdlib.h>

#include "tools/datperf/report.h"
#include "tools/datperf/timing.h"

static void flush(void)
{
	if (fflush(stdout) || ferror(stdout))
		err(EXIT_FAILURE, "cannot write the results");
}

static const char *wait_name(const struct perf_setup *setup)
{
	return setup->blocking ? "blocking" : "polling";
}

static const char *memory_name(const struct perf_setup *setup)
{
	return setup->adapter_memory ? "adapter" : "heap";
}

static void table_begin(const struct perf_options *options, const struct perf_end *end,
			const struct perf_clock *clock)
{
	const struct perf_setup *setup = &options->setup;

	printf("Adapter %s, server %s: %s, %s memory, window %u", options->adapter,
	       options->host ? options->host : "on this machine", wait_name(setup),
	       memory_name(setup), setup->window);
	if (setup->idle)
		printf(", %u idle connections", setup->idle);
	printf("\nImmediate data: %s\n", end->immed_mode);
	printf("Clock: resolution %" PRIu64 " ns, %.0f ns a reading\n", clock->resolution_ns,
	       clock->cost_ns);
	printf("Latency is half a round trip, or a whole read\n\n");
	printf("%-5s %10s %11s %11s %11s %12s %10s\n", "op", "bytes", "median us", "p99 us",
	       "mean us", "messages/s", "MB/s");
}

static void table_result(const struct perf_result *result)
{
	printf("%-5s %10u", perf_op_names[result->op], result->size);
	if (result->latency.iterations)
		printf(" %11.3f %11.3f %11.3f", result->latency.median_us, result->latency.p99_us,
		       result->latency.mean_us);
	else
		printf(" %11s %11s %11s", "-", "-", "-");
	if (result->stream.iterations)
		printf(" %12.0f %10.1f\n", result->stream.messages_per_s,
		       result->stream.messages_per_s * result->size / 1e6);
	else
		printf(" %12s %10s\n", "-", "-");
}

static json_object *add(json_object *object, const char *key, json_object *value)
{
	if (!value || json_object_object_add(object, key, value))
		errx(EXIT_FAILURE, "out of memory");
	return value;
}

static void add_text(json_object *object, const char *key, const char *text)
{
	add(object, key, json_object_new_string(text));
}

static void add_count(json_object *object, const char *key, uint64_t count)
{
	add(object, key, json_object_new_int64((int64_t)count));
}

static void add_figure(json_object *object, const char *key, double figure)
{
	char text[32];

	snprintf(text, sizeof(text), "%.6g", figure);
	add(object, key, json_object_new_double_s(figure, text));
}

/* Appends an object for `op` to the array `key` of the report. */
static json_object *add_entry(struct perf_report *report, const char *key, enum perf_op op)
{
	json_object *entry = json_object_new_object();

	if (!entry || json_object_array_add(json_object_object_get(report->json, key), entry))
		errx(EXIT_FAILURE, "out of memory");
	add_text(entry, "op", perf_op_names[op]);
	return entry;
}

/* json-c copies a string's bytes as they are, but JSON is UTF-8. */
static void require_utf8(json_object *json)
{
	json_tokener *tokener = json_tokener_new();

	if (!tokener)
		errx(EXIT_FAILURE, "out of memory");
	json_tokener_set_flags(tokener, JSON_TOKENER_VALIDATE_UTF8);
	json_object_put(json_tokener_parse_ex(tokener, json_object_to_json_string(json), -1));
	if (json_tokener_get_error(tokener) != json_tokener_success)
		errx(EXIT_FAILURE, "JSON cannot hold an adapter or host name that is not UTF-8");
	json_tokener_free(tokener);
}

static json_object *json_begin(const struct perf_options *options, const struct perf_end *end,
			       const struct perf_clock *clock)
{
	json_object *json = json_object_new_object();

	if (!json)
		errx(EXIT_FAILURE, "out of memory");
	add_text(json, "version", PACKAGE_VERSION);
	add_text(json, "adapter", options->adapter);
	if (options->host)
		add_text(json, "host", options->host);
	add_text(json, "wait", wait_name(&options->setup));
	add_text(json, "memory", memory_name(&options->setup));
	add_count(json, "window", options->setup.window);
	add_count(json, "idle_connections", options->setup.idle);
	add_text(json, "immediate_data", end->immed_mode);
	add_count(json, "clock_resolution_ns", clock->resolution_ns);
	add_figure(json, "clock_cost_ns", clock->cost_ns);
	add(json, "results", json_object_new_array());
	add(json, "skipped", json_object_new_array());
	require_utf8(json);
	return json;
}

static void json_result(struct perf_report *report, const struct perf_result *result)
{
	json_object *entry = add_entry(report, "results", result->op);

	add_count(entry, "size", result->size);
	if (result->latency.iterations) {
		json_object *latency = add(entry, "latency", json_object_new_object());

		add_count(latency, "iterations", result->latency.iterations);
		add_figure(latency, "median_us", result->latency.median_us);
		add_figure(latency, "p99_us", result->latency.p99_us);
		add_figure(latency, "mean_us", result->latency.mean_us);
	}
	if (result->stream.iterations) {
		json_object *stream = add(entry, "stream", json_object_new_object());

		add_count(stream, "iterations", result->stream.iterations);
		add_figure(stream, "messages_per_s", result->stream.messages_per_s);
		add_figure(stream, "bytes_per_s", result->stream.messages_per_s * result->size);
	}
}

void perf_report_begin(struct perf_report *report, const struct perf_options *options,
		       const struct perf_end *end)
{
	struct perf_clock clock = perf_measure_clock();

	report->json = options->json ? json_begin(options, end, &clock) : NULL;
	if (!report->json)
		table_begin(options, end, &clock);
	flush();
}

void perf_report_result(struct perf_report *report, const struct perf_result *result)
{
	if (report->json)
		json_result(report, result);
	else
		table_result(result);
	flush();
}

void perf_report_skip(struct perf_report *report, enum perf_op op, const char *reason)
{
	if (report->json)
		add_text(add_entry(report, "skipped", op), "reason", reason);
	else
		printf("%-5s skipped: %s\n", perf_op_names[op], reason);
	flush();
}

void perf_report_end(struct perf_report *report)
{
	const int style =
		JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
	const char *text;

	if (!report->json)
		return;
	text = json_object_to_json_string_ext(report->json, style);
	if (!text)
		errx(EXIT_FAILURE, "out of memory");
	puts(text);
	flush();
	json_object_put(report->json);
}
