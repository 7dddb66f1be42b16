/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs the cases of a feature, each in as many threads and as many times as asked. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "tools/common/names.h"
#include "tools/dapltest/function.h"
#include "tools/dapltest/ofa_lines.h"
#include "tools/dapltest/report.h"

const char *const dt_feature_names[DT_FEATURES] = { "hwconn", "endpoint", "pz",
						    "mem",    "connmgt",  "queryinfo" };
static const struct dt_case *const features[DT_FEATURES] = {
	dt_hwconn_cases, dt_endpoint_cases, dt_pz_cases,
	dt_mem_cases,	 dt_connmgt_cases,  dt_queryinfo_cases,
};

struct run {
	const struct dt_options *options;
	const struct dt_case *what;
	const char *name;
	struct dt_status status;
	_Atomic(const char *) skip;
};

unsigned int dt_count_cases(int feature)
{
	unsigned int count = 0;

	while (features[feature][count].run)
		count++;
	return count;
}

bool dt_fixture_ep(struct dt_fixture *fixture, struct dt_evds *evds, DAT_EP_HANDLE *ep)
{
	DAT_EP_ATTR attr = dt_ep_attr(&fixture->scope, 1, 1);

	return dt_create_evds(&fixture->scope, &attr, 1, DAT_HANDLE_NULL, evds) &&
	       dt_create_ep(&fixture->scope, evds, &attr, ep);
}

bool dt_expect(struct dt_fixture *fixture, const char *call, DAT_RETURN ret, DAT_RETURN_TYPE wanted)
{
	return DAT_GET_TYPE(ret) == (DAT_RETURN)wanted ||
	       dt_fail(fixture->status, "%s gave %s, not %s", call, tool_status_name(ret).text,
		       tool_status_name(wanted).text);
}

static void repeat(struct run *run, bool is_main)
{
	uint32_t iterations = run->options->plan.iterations;

	for (uint32_t i = 0; i < iterations && !dt_failed(&run->status); i++) {
		struct dt_fixture fixture = {
			.options = run->options,
			.status = &run->status,
			.scope.status = &run->status,
			.skip = &run->skip,
		};

		if (is_main)
			dt_progress(run->name, i, iterations);
		dt_trace(1, "%s: iteration %u", run->name, i + 1);
		if (dt_open(&fixture.scope, run->options, &fixture.adapter) &&
		    dt_create_pz(&fixture.scope))
			run->what->run(&fixture);
		dt_close(&fixture.scope);
	}
}

static void *repeat_in_thread(void *run)
{
	repeat(run, false);
	return NULL;
}

static void run_case(const struct dt_options *options, unsigned int number)
{
	pthread_t threads[DT_MAX_THREADS];
	uint32_t started = 0;
	char name[32];
	struct run run = {
		.options = options,
		.what = &features[options->feature][number],
		.name = name,
	};

	snprintf(name, sizeof(name), "%s case%u", dt_feature_names[options->feature], number);
	for (; started + 1 < options->plan.threads; started++) {
		int error = pthread_create(&threads[started], NULL, repeat_in_thread, &run);

		if (error) {
			dt_record(&run.status, "cannot start a thread: %s", strerror(error));
			break;
		}
	}
	repeat(&run, true);
	while (started)
		pthread_join(threads[--started], NULL);
	dt_ofa_case(run.status.reason, run.skip);
	dt_report(&(struct dt_result){ .name = name, .detail = run.what->claim, .skip = run.skip },
		  &run.status);
}

void dt_run_cases(const struct dt_options *options)
{
	for (unsigned int i = 0; i < dt_count_cases(options->feature); i++)
		if (dt_chosen(options, i))
			run_case(options, i);
}
