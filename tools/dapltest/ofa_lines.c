/* SPDX-License-Identifier: BSD-2-Clause */
/* Scripts match these lines by their words and columns, so those must not change. */
#include <inttypes.h>

#include "tools/dapltest/ofa_lines.h"

void dt_ofa_ready(const char *adapter)
{
	dt_log("Dapltest: Service Point Ready - %s", adapter);
}

void dt_ofa_served(enum dt_test test)
{
	if (test == DT_TRANSACTION)
		dt_log("Server: Transaction Test Finished for this client");
	if (test == DT_PERFORMANCE)
		dt_log("Server: Finished performance test.  Exiting.");
}

void dt_ofa_server_exits(const char *adapter)
{
	dt_log("DT_cs_Server (%s):  Exiting.", adapter);
}

/* Here an MB is 1,000,000 bytes. */
static void print_total(const struct dt_result *result, const char *label, const char *key)
{
	double megabytes = dt_figure(result, key) / 1e6;

	dt_print_text("Total %-11s: %10.2f MB - %10.2f MB/Sec", label, megabytes,
		      megabytes / dt_figure(result, "seconds"));
}

void dt_ofa_transactions(const struct dt_result *result)
{
	dt_print_text("----- Stats ---- : %.0f threads, %.0f EPs", dt_figure(result, "threads"),
		      dt_figure(result, "endpoints_per_thread"));
	dt_print_text("Total WQE        : %10.2f WQE/Sec", dt_figure(result, "operations_per_s"));
	dt_print_text("Total Time       : %10.2f sec", dt_figure(result, "seconds"));
	print_total(result, "Send", "bytes_sent");
	print_total(result, "Recv", "bytes_received");
	print_total(result, "RDMA Read", "bytes_read");
	print_total(result, "RDMA Write", "bytes_written");
}

static double mean_us(const struct dt_sample *sample)
{
	return (double)sample->ns / (double)sample->calls / NS_PER_US;
}

/* And here it is 1,048,576. */
void dt_ofa_performance(const struct dt_session *session, const struct dt_result *result)
{
	const struct dt_plan *plan = &session->plan;
	double rate = dt_figure(result, "operations_per_s"), cpu = dt_figure(result, "cpu_percent");
	double megabytes = (double)dt_op_bytes(plan->ops) / (1 << 20);

	dt_print_text("------------------------- Statistics -------------------------");
	dt_print_text("    Total Time           : %.2f sec", dt_figure(result, "seconds"));
	dt_print_text("    Total Data Exchanged : %.2f MB", megabytes * plan->iterations);
	dt_print_text("    CPU Utilization      : %.2f", cpu);
	dt_print_text("    Operation Throughput : %.2f ops/sec", rate);
	dt_print_text("    Bandwidth            : %.2f MB/sec", megabytes * rate);
	dt_print_text("Latency");
	dt_print_text("    Arithmetic mean      : %.2f us", dt_figure(result, "latency_mean_us"));
	dt_print_text("    maximum              : %.2f us", dt_figure(result, "latency_max_us"));
	dt_print_text("    minimum              : %.2f us", dt_figure(result, "latency_min_us"));
	dt_print_text("NOTE: 1 MB = 1024 KB = 1048576 B");
	dt_print_text("raw: %s, %u, %u, %u, %u, %.2f, %.2f, %.2f, %.2f, %.2f, %.2f ",
		      dt_transfer_names[plan->ops[0].transfer], plan->iterations,
		      plan->ops[0].segment_size, plan->ops[0].segments, plan->pipeline, cpu, rate,
		      megabytes * rate, dt_figure(result, "latency_mean_us"),
		      mean_us(&session->timing.posts), mean_us(&session->timing.reaps));
}

void dt_ofa_client_exits(void)
{
	dt_print_text("DT_cs_Client: ========== End of Work -- Client Exiting");
}

void dt_ofa_limit(enum dt_limit limit, uint64_t value, bool was_refused)
{
	static const char *const counted[DT_LIMITS] = {
		"IAs opened",	"PZs created",	"CNOs created",
		"EVDs created", "EPs created",	"RSPs created",
		"PSPs created", "LMRs created", "recv buffers posted per EP",
	};

	if (limit != DT_LIMIT_SIZE_LMR)
		dt_print_text("LimitTest: %s: %" PRIu64, counted[limit], value);
	else if (was_refused)
		dt_print_text("LimitTest: Largest LMR was 0x%" PRIx64 " bytes", value);
	else
		dt_print_text("LimitTest: LMR of 0x%" PRIx64 " bytes OK - stopping now.", value);
}

void dt_ofa_case(bool failed, bool skipped)
{
	dt_print_text("Result: %s", failed ? "FAIL" : skipped ? "UNSUPP" : "PASS");
}
