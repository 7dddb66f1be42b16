/* SPDX-License-Identifier: BSD-2-Clause */
/* The performance test: the client times an RDMA operation, in a pipeline and then singly. */
#include "tools/dapltest/ofa_lines.h"

enum {
	/*
	 * Reading the clock costs as much as a small write. A prime, so that samples do not line up
	 * with queue depths.
	 */
	SAMPLE_STEP = 61,
};

static uint64_t cpu_time(void)
{
	struct timespec used;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
	return (uint64_t)used.tv_sec * NS_PER_S + (uint64_t)used.tv_nsec;
}

static bool reap(struct dt_worker *worker)
{
	DAT_DTO_COMPLETION_EVENT_DATA completion;

	return dt_wait_transfer(&worker->waiter, worker->evds.request, "acknowledgement",
				&completion);
}

/*
 * On an iWARP device a write completes before it arrives, but a read cannot pass it. This one
 * fetches the spare byte that follows every buffer.
 */
static bool await_arrival(struct dt_worker *worker)
{
	const struct dt_endpoint *endpoint = worker->endpoints;
	const struct dt_op *op = worker->session->plan.ops;
	DAT_LMR_TRIPLET local = dt_segment(&endpoint->memory, dt_op_bytes(op), 1);
	DAT_RMR_TRIPLET remote = { endpoint->peer_address + dt_op_bytes(op), 1,
				   endpoint->peer_context };

	return op->transfer == DT_READ ||
	       (dt_call(worker->waiter.status, dat_ep_post_rdma_read, endpoint->ep, 1, &local,
			(DAT_DTO_COOKIE){ 0 }, &remote, DAT_COMPLETION_DEFAULT_FLAG) &&
		reap(worker));
}

/* Adds the time since `*mark`, and advances the mark. */
static void add_sample(struct dt_sample *sample, uint32_t calls, uint64_t *mark)
{
	uint64_t now = tool_now();

	sample->ns += now - *mark;
	sample->calls += calls;
	*mark = now;
}

static bool stream(struct dt_worker *worker)
{
	struct dt_session *session = worker->session;
	uint64_t start_cpu = cpu_time(), start = tool_now();
	uint32_t posted = 0;

	for (uint32_t done = 0; done < session->plan.iterations; done++) {
		bool timed = done % SAMPLE_STEP == 0;
		uint64_t mark = timed ? tool_now() : 0;
		uint32_t before = posted;

		for (; posted < session->plan.iterations && posted - done < session->plan.pipeline;
		     posted++)
			if (!dt_post(session, worker->endpoints, 0))
				return false;
		if (timed)
			add_sample(&session->timing.posts, posted - before, &mark);
		if (!reap(worker))
			return false;
		if (timed)
			add_sample(&session->timing.reaps, 1, &mark);
		atomic_store_explicit(&worker->progress, done, memory_order_relaxed);
	}
	if (!await_arrival(worker))
		return false;
	session->timing.stream_ns = tool_now() - start;
	session->timing.cpu_ns = cpu_time() - start_cpu;
	return true;
}

static bool time_singly(struct dt_worker *worker)
{
	struct dt_session *session = worker->session;
	struct dt_timing *timing = &session->timing;
	uint64_t iterations = session->plan.iterations;

	timing->min_ns = UINT64_MAX;
	for (uint64_t done = 0; done < iterations; done++) {
		uint64_t start = tool_now(), ns;

		if (!dt_post(session, worker->endpoints, 0) || !reap(worker))
			return false;
		ns = tool_now() - start;
		timing->total_ns += ns;
		timing->min_ns = ns < timing->min_ns ? ns : timing->min_ns;
		timing->max_ns = ns > timing->max_ns ? ns : timing->max_ns;
		atomic_store_explicit(&worker->progress, iterations + done, memory_order_relaxed);
	}
	return await_arrival(worker);
}

bool dt_run_performance(struct dt_worker *worker)
{
	return stream(worker) && time_singly(worker);
}

void dt_performance_figures(const struct dt_session *session, struct dt_result *result)
{
	const struct dt_timing *timing = &session->timing;
	const struct dt_plan *plan = &session->plan;
	double ns = timing->stream_ns ? (double)timing->stream_ns : 1;
	double rate = plan->iterations / ns * NS_PER_S;

	dt_add_count(result, "segment_size", plan->ops[0].segment_size);
	dt_add_count(result, "segments", plan->ops[0].segments);
	dt_add_count(result, "iterations", plan->iterations);
	dt_add_count(result, "pipeline", plan->pipeline);
	dt_add_figure(result, "seconds", ns / NS_PER_S);
	dt_add_figure(result, "operations_per_s", rate);
	dt_add_figure(result, "MB_per_s", rate * dt_op_bytes(plan->ops) / 1e6);
	dt_add_figure(result, "cpu_percent", 100 * (double)timing->cpu_ns / ns);
	dt_add_figure(result, "latency_mean_us",
		      (double)timing->total_ns / plan->iterations / NS_PER_US);
	dt_add_figure(result, "latency_min_us", (double)timing->min_ns / NS_PER_US);
	dt_add_figure(result, "latency_max_us", (double)timing->max_ns / NS_PER_US);
	dt_ofa_performance(session, result);
}
