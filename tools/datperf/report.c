/* SPDX-License-Identifier: BSD-2-Clause */
/* Prints results: a table a line at a time, or one JSON object at the end. */
#include <inttypes.h>
#include <stdio.h>

#include "tools/common/output.h"
#include "tools/datperf/report.h"
#include "tools/datperf/timing.h"

static const char *memory_name(const struct perf_setup *setup)
{
	return setup->adapter_memory ? "adapter" : "heap";
}

static void table_begin(const struct perf_options *options, const struct perf_end *end,
			const struct perf_clock *clock)
{
	const struct perf_setup *setup = &options->setup;

	printf("Adapter %s, server %s: %s, %s memory, window %u", options->adapter,
	       options->host ? options->host : "on this machine", perf_wait_names[setup->wait],
	       memory_name(setup), setup->window);
	if (setup->idle)
		printf(", %u idle connections", setup->idle);
	if (setup->credits)
		printf(", credits");
	if (setup->passive)
		printf(", passive server");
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

/* Appends an object for `op` to the array `key` of the report. */
static json_object *add_entry(struct perf_report *report, const char *key, enum perf_op op)
{
	json_object *entry = tool_json_entry(report->json, key);

	tool_json_text(entry, "op", perf_op_names[op]);
	return entry;
}

static json_object *json_begin(const struct perf_options *options, const struct perf_end *end,
			       const struct perf_clock *clock)
{
	json_object *json = tool_json_object();

	tool_json_text(json, "version", PACKAGE_VERSION);
	tool_json_text(json, "adapter", options->adapter);
	if (options->host)
		tool_json_text(json, "host", options->host);
	tool_json_text(json, "wait", perf_wait_names[options->setup.wait]);
	tool_json_text(json, "memory", memory_name(&options->setup));
	tool_json_count(json, "window", options->setup.window);
	tool_json_count(json, "idle_connections", options->setup.idle);
	tool_json_add(json, "credits", json_object_new_boolean(options->setup.credits));
	tool_json_add(json, "passive", json_object_new_boolean(options->setup.passive));
	tool_json_text(json, "immediate_data", end->immed_mode);
	tool_json_count(json, "clock_resolution_ns", clock->resolution_ns);
	tool_json_figure(json, "clock_cost_ns", clock->cost_ns);
	tool_json_add(json, "results", json_object_new_array());
	tool_json_add(json, "skipped", json_object_new_array());
	tool_json_require_utf8(json);
	return json;
}

static void json_result(struct perf_report *report, const struct perf_result *result)
{
	json_object *entry = add_entry(report, "results", result->op);

	tool_json_count(entry, "size", result->size);
	if (result->latency.iterations) {
		json_object *latency = tool_json_add(entry, "latency", json_object_new_object());

		tool_json_count(latency, "iterations", result->latency.iterations);
		tool_json_figure(latency, "median_us", result->latency.median_us);
		tool_json_figure(latency, "p99_us", result->latency.p99_us);
		tool_json_figure(latency, "mean_us", result->latency.mean_us);
	}
	if (result->stream.iterations) {
		json_object *stream = tool_json_add(entry, "stream", json_object_new_object());

		tool_json_count(stream, "iterations", result->stream.iterations);
		tool_json_figure(stream, "messages_per_s", result->stream.messages_per_s);
		tool_json_figure(stream, "bytes_per_s",
				 result->stream.messages_per_s * result->size);
	}
}

void perf_report_begin(struct perf_report *report, const struct perf_options *options,
		       const struct perf_end *end)
{
	struct perf_clock clock = perf_measure_clock();

	report->json = options->json ? json_begin(options, end, &clock) : NULL;
	if (!report->json)
		table_begin(options, end, &clock);
	tool_flush();
}

void perf_report_result(struct perf_report *report, const struct perf_result *result)
{
	if (report->json)
		json_result(report, result);
	else
		table_result(result);
	tool_flush();
}

void perf_report_skip(struct perf_report *report, enum perf_op op, const char *reason)
{
	if (report->json)
		tool_json_text(add_entry(report, "skipped", op), "reason", reason);
	else
		printf("%-5s skipped: %s\n", perf_op_names[op], reason);
	tool_flush();
}

void perf_report_end(struct perf_report *report)
{
	if (report->json)
		tool_json_finish(report->json);
}
