/* SPDX-License-Identifier: BSD-2-Clause */
/* The report as text. */
#include <stdio.h>
#include <stdlib.h>

#include "tools/datinfo/datinfo.h"

static void print_if(const char *label, json_object *object, const char *key)
{
	if (info_get(object, key))
		info_line("    %-9s%s", label, info_get(object, key));
}

static void print_table(const char *title, json_object *table)
{
	info_line("    %s", title);
	json_object_object_foreach(table, key, value)
		info_line("      %-33s %s", key, value ? json_object_get_string(value) : "");
}

static const char *or_else(const char *text, const char *other)
{
	return text ? text : other;
}

static void print_params(json_object *params)
{
	info_line("    parameters%s", !params		   ? ": the provider does not list them" :
				      !info_length(params) ? ": none but the device and its port" :
							     ", with their defaults");
	for (size_t i = 0; i < info_length(params); i++) {
		json_object *param = json_object_array_get_idx(params, i);
		char *setting = info_format("%s=%s", info_get(param, "key"),
					    or_else(info_get(param, "default"), ""));

		info_line("      %-16s %-16s %s", setting, or_else(info_get(param, "choices"), ""),
			  or_else(info_get(param, "help"), ""));
		free(setting);
	}
}

static void print_security(json_object *security)
{
	if (info_is(security, "mode", "none"))
		info_line("    security none: anybody who reaches it can connect");
	if (info_is(security, "mode", "user"))
		info_line("    security user: only this user can connect");
	if (!info_is(security, "mode", "tls"))
		return;
	info_line("    security tls: only holders of the key can connect over the network");
	if (info_get(security, "fingerprint"))
		info_line("    key      %s, fingerprint %s", info_get(security, "key"),
			  info_get(security, "fingerprint"));
	else if (info_get(security, "fault"))
		info_line("    key      %s", info_get(security, "fault"));
	else
		info_line("    key      %s, to be made when first needed",
			  info_get(security, "key"));
}

static void print_summary(json_object *adapter)
{
	json_object *immediate = json_object_object_get(adapter, "immediate_data");

	info_line("    adapter  %s at %s; immediate data: %s bytes, %s",
		  info_get(adapter, "provider"),
		  or_else(info_get(adapter, "address"), "no IP address"),
		  info_get(immediate, "size"), info_get(immediate, "mode"));
	if (info_is(adapter, "host_only", "true"))
		info_line("    note     %s is reachable from this host only",
			  or_else(info_get(adapter, "address"), "it"));
	print_security(json_object_object_get(adapter, "security"));
}

static void print_details(json_object *entry)
{
	json_object *messages = json_object_object_get(entry, "messages");
	json_object *adapter = json_object_object_get(entry, "adapter");

	print_if("error", entry, "error");
	for (size_t i = 0; i < info_length(messages); i++)
		info_line("    message  %s",
			  json_object_get_string(json_object_array_get_idx(messages, i)));
	if (adapter) {
		print_table("limits", json_object_object_get(adapter, "limits"));
		print_table("attributes", json_object_object_get(adapter, "attributes"));
	}
	if (!info_is(entry, "status", INFO_NOT_LOADED) &&
	    !info_is(entry, "status", INFO_PASSED_OVER))
		print_params(json_object_object_get(entry, "accepted_parameters"));
}

static void print_entry(json_object *entry, bool details)
{
	json_object *adapter = json_object_object_get(entry, "adapter");
	const char *line = info_get(entry, "line");

	putchar('\n');
	info_line("%s: %s", info_get(entry, "name"), info_get(entry, "status"));
	info_line("    entry    %s%s%s: %s %sthreadsafe %s \"%s\"",
		  or_else(info_get(entry, "file"), "built in"), line ? ":" : "", or_else(line, ""),
		  info_get(entry, "api"), info_is(entry, "thread_safe", "true") ? "" : "non",
		  info_get(entry, "library"), info_get(entry, "parameters"));
	if (adapter)
		print_summary(adapter);
	if (adapter && line && info_is(entry, "listed", "false") && !info_get(entry, "hidden_by"))
		info_line("    note     it opens by name, and is not in the list of adapters");
	print_if("why", entry, "reason");
	print_if("change", entry, "advice");
	if (info_get(entry, "hidden_by"))
		info_line(
			"    unused   programs get the entry of line %s; rename or remove one of the two",
			info_get(entry, "hidden_by"));
	if (details)
		print_details(entry);
}

static void print_faults(json_object *report)
{
	json_object *faults = json_object_object_get(report, "faults");

	for (size_t i = 0; i < info_length(faults); i++) {
		json_object *fault = json_object_array_get_idx(faults, i);
		const char *line = info_get(fault, "line");

		info_line("%s%s%s: %s", info_get(fault, "file"), line ? ":" : "", or_else(line, ""),
			  info_get(fault, "cause"));
	}
}

void info_print(json_object *report, bool details)
{
	json_object *single_copy = json_object_object_get(report, "single_copy");
	json_object *entries = json_object_object_get(report, "entries");
	json_object *files = json_object_object_get(report, "files");

	info_line("dat.conf: %s",
		  or_else(info_get(report, "file"), "none; using the default entries"));
	for (size_t i = 1; i < info_length(files); i++)
		info_line("then, for other names: %s",
			  json_object_get_string(json_object_array_get_idx(files, i)));
	print_faults(report);
	if (info_get(report, "fallback"))
		info_line("DAT_FALLBACK: %s", info_get(report, "fallback"));
	json_object_object_foreach(json_object_object_get(report, "environment"), name, value)
		info_line("%s: %s", name, json_object_get_string(value));
	if (single_copy) {
		info_line("single copy: %s", info_is(single_copy, "available", "true") ?
						     "available" :
						     "not available, so shm copies twice");
		print_if("why", single_copy, "reason");
		print_if("change", single_copy, "advice");
	}
	for (size_t i = 0; i < info_length(entries); i++)
		print_entry(json_object_array_get_idx(entries, i), details);
}
