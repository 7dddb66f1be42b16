/* SPDX-License-Identifier: BSD-2-Clause */
/* dapltest: chooses the adapter, and runs the test that the command line names. */
#include <stdio.h>
#include <stdlib.h>

#include "tools/dapltest/function.h"
#include "tools/dapltest/limit.h"
#include "tools/dapltest/ofa_lines.h"
#include "tools/dapltest/server.h"
#include "tools/dapltest/session.h"

static bool opens(char *name)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia;

	return dat_ia_open(name, DT_SPARE_EVENTS, &async_evd, &ia) == DAT_SUCCESS &&
	       dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG) == DAT_SUCCESS;
}

/* The first in dat.conf that opens, or NULL. */
static char *default_adapter(void)
{
	static DAT_PROVIDER_INFO chosen;
	DAT_PROVIDER_INFO *entries, **list;
	DAT_COUNT count = 0;

	dat_registry_list_providers(0, &count, NULL);
	entries = dt_calloc((size_t)count + 1, sizeof(*entries));
	list = dt_calloc((size_t)count + 1, sizeof(DAT_PROVIDER_INFO *));
	for (DAT_COUNT i = 0; i < count; i++)
		list[i] = &entries[i];
	if (dat_registry_list_providers(count, &count, list) == DAT_SUCCESS)
		for (DAT_COUNT i = 0; i < count && !*chosen.ia_name; i++)
			if (opens(entries[i].ia_name))
				chosen = entries[i];
	free(list);
	free(entries);
	return *chosen.ia_name ? chosen.ia_name : NULL;
}

static bool check_child(struct dt_status *status, const char *fault)
{
	return !fault || dt_fail(status, "%s", fault);
}

static bool find_server(const struct dt_options *options, const struct dt_scope *scope,
			struct tool_location *server)
{
	int error;

	if (options->local)
		return check_child(scope->status, tool_await_server(options->timeout_ns, server));
	error = tool_resolve(options->host, scope->adapter->attr.ia_address_ptr, &server->address);
	return !error || dt_fail(scope->status, "cannot resolve '%s': %s", options->host,
				 gai_strerror(error));
}

static void run_client(const struct dt_options *options)
{
	struct dt_result result = { .name = dt_test_names[options->plan.test] };
	struct tool_location server = { .qualifier = options->qualifier };
	struct dt_status status = { 0 };
	struct dt_scope scope = { .status = &status };
	struct dt_adapter adapter;

	if (options->plan.test == DT_PERFORMANCE)
		result.detail = dt_transfer_names[options->plan.ops[0].transfer];
	if (dt_open(&scope, options, &adapter) && find_server(options, &scope, &server))
		dt_run_client(&adapter, options, &server, &status, &result);
	dt_close(&scope);
	if (options->local && !status.reason)
		check_child(&status, tool_reap_server(options->timeout_ns));
	dt_report(&result, &status);
	dt_ofa_client_exits();
}

static void report_no_adapter(const struct dt_options *options)
{
	struct dt_status status = { 0 };

	dt_record(&status, "no adapter in dat.conf opens; name one with -D, such as -D shm");
	dt_report(&(struct dt_result){ .name = dt_test_names[options->plan.test] }, &status);
	if (options->plan.test == DT_SERVER)
		dt_ofa_server_exits("");
	else if (options->plan.test != DT_LIMIT && options->plan.test != DT_FUNCTION)
		dt_ofa_client_exits();
}

int main(int argc, char **argv)
{
	struct dt_options options;

	dt_parse_options(argc, argv, &options);
	dt_debug = options.debug;
	tool_raise_descriptor_limit();
	if (!options.adapter)
		options.adapter = default_adapter();
	if (options.adapter && options.local && tool_fork_server())
		return dt_run_local_server(&options);

	dt_catch_signals();
	dt_report_begin(&options);
	if (!options.adapter)
		report_no_adapter(&options);
	else if (options.plan.test == DT_SERVER)
		dt_run_server(&options);
	else if (options.plan.test == DT_LIMIT)
		dt_run_limits(&options);
	else if (options.plan.test == DT_FUNCTION)
		dt_run_cases(&options);
	else
		run_client(&options);
	return dt_report_end();
}
