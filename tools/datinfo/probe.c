/* SPDX-License-Identifier: BSD-2-Clause */
/* Tries one entry: whether it opens, and if not, why not and what to change. */
#include <stdlib.h>
#include <sys/wait.h>

#include "tools/datinfo/datinfo.h"

static const struct outcome {
	DAT_RETURN_TYPE type;
	const char *status, *advice;
} outcomes[] = {
	{ DAT_INVALID_ADDRESS, INFO_NO_DEVICE,
	  "put a device or interface of this machine in field 7 (see datinfo --generate), or set DAT_FALLBACK=auto" },
	{ DAT_PROVIDER_NOT_FOUND, INFO_NOT_LOADED,
	  "install the provider, or put one that is installed in field 5 (see datinfo --generate)" },
	{ DAT_INVALID_PARAMETER, INFO_BAD_PARAMETERS,
	  "correct field 7, or the variable that is named; datinfo --verbose lists the parameters" },
	{ DAT_PRIVILEGES_VIOLATION, INFO_FAILS,
	  "give this user access to the device, whose files are in /dev/infiniband" },
	{ DAT_INSUFFICIENT_RESOURCES, INFO_FAILS,
	  "raise the limit on open files, locked memory or processes (see ulimit -a)" },
	{ DAT_SUCCESS, INFO_FAILS, "run the program with DAPL_DBG_TYPE=0xff for more" },
};

static const char replace_it[] =
	"remove the entry, since a program that tries it meets the same, or put another library in field 5";

static void note_failure(json_object *findings, DAT_RETURN ret)
{
	const struct outcome *outcome = outcomes;
	const char *type, *subtype;

	while (outcome->type && outcome->type != DAT_GET_TYPE(ret))
		outcome++;
	dat_strerror(ret, &type, &subtype);
	info_set(findings, "status", outcome->status);
	info_set(findings, "error", type);
	info_set(findings, "advice", outcome->advice);
}

static json_object *describe_param(const DAT_EXT_PARAM *param)
{
	json_object *object = json_object_new_object();

	info_set(object, "key", param->key);
	info_set(object, "default", param->default_value);
	info_set(object, "choices", param->choices);
	info_set(object, "help", param->help);
	return object;
}

static DAT_RETURN find_params(json_object *findings, const DAT_EXT_ENTRY *entry)
{
	DAT_EXT_PARAM *params;
	json_object *list;
	DAT_COUNT count;
	DAT_RETURN ret = dat_ext_entry_params(entry, 0, &count, NULL);

	if (ret)
		return DAT_GET_TYPE(ret) == DAT_NOT_IMPLEMENTED ? DAT_SUCCESS : ret;
	params = calloc(count + 1, sizeof(*params));
	if (!params)
		return DAT_CLASS_ERROR | DAT_INSUFFICIENT_RESOURCES;
	ret = dat_ext_entry_params(entry, count, &count, params);
	list = info_add_array(findings, "accepted_parameters");
	for (DAT_COUNT i = 0; !ret && i < count; i++)
		json_object_array_add(list, describe_param(&params[i]));
	free(params);
	return ret;
}

static DAT_RETURN open_and_close(json_object *findings, const DAT_EXT_ENTRY *entry)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_PROVIDER_ATTR provider_attr = { 0 };
	DAT_IA_ATTR ia_attr = { 0 };
	DAT_IA_HANDLE ia;
	DAT_RETURN ret = dat_ext_entry_open(entry, 8, &async_evd, &ia);

	if (ret)
		return ret;
	ret = dat_ia_query(ia, NULL, DAT_IA_FIELD_ALL, &ia_attr, DAT_PROVIDER_FIELD_ALL,
			   &provider_attr);
	if (ret)
		return ret;
	json_object_object_add(findings, "adapter", info_describe(&ia_attr, &provider_attr));
	info_publish(findings);
	return dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG);
}

/*
 * Runs in the child. The libraries' messages there are used as the reason, so only errors are
 * enabled.
 */
static void try_entry(const void *entry)
{
	json_object *findings = json_object_new_object();
	DAT_RETURN ret;

	unsetenv("DAT_DBG_TYPE");
	unsetenv("DAT_DBG_DEST");
	unsetenv("DAPL_DBG_TYPE");
	unsetenv("DAPL_DBG_DEST");
	ret = find_params(findings, entry);
	info_publish(findings);
	if (!ret)
		ret = open_and_close(findings, entry);
	if (ret)
		note_failure(findings, ret);
	else
		info_set(findings, "status", INFO_OPENS);
	info_publish(findings);
}

/* Takes ownership of `reason`. */
static void conclude(json_object *result, const char *status, char *reason, const char *advice)
{
	info_set(result, "status", status);
	info_set(result, "reason", reason);
	info_set(result, "advice", advice);
	free(reason);
}

/* The report names the adapter already. */
static const char *without_prefix(const char *message, const char *name)
{
	static const char *const starts[] = { "anydapl: ", "libdat2: cannot open " };

	for (size_t i = 0; i < sizeof(starts) / sizeof(*starts); i++) {
		char *prefix = info_format("%s%s: ", starts[i], name);

		if (!strncmp(message, prefix, strlen(prefix)))
			message += strlen(prefix);
		free(prefix);
	}
	return message;
}

/* The first message is the cause, and any others are its effects. */
static void take_reason(json_object *result, json_object *messages)
{
	const char *first = json_object_get_string(json_object_array_get_idx(messages, 0));

	info_set(result, "reason",
		 first ? without_prefix(first, info_get(result, "name")) :
			 info_get(result, "error"));
}

static void run(json_object *result, const DAT_EXT_ENTRY *entry, unsigned int seconds)
{
	struct info_child child = info_run(try_entry, entry, seconds);

	json_object_object_foreach(child.findings, key, value)
		json_object_object_add(result, key, json_object_get(value));
	json_object_put(child.findings);
	json_object_object_add(result, "messages", child.messages);
	if (child.timed_out)
		conclude(
			result, INFO_HANGS,
			info_format("the provider gave no answer within %u s", seconds),
			"if field 7 names a host, give its address; or raise --timeout, or remove the entry");
	else if (WIFSIGNALED(child.status))
		conclude(result, INFO_CRASHES,
			 info_format("the provider died of signal %d (%s)", WTERMSIG(child.status),
				     strsignal(WTERMSIG(child.status))),
			 replace_it);
	else if (!info_get(result, "status"))
		conclude(result, INFO_CRASHES,
			 info_format("the provider ended the process, with status %d",
				     WEXITSTATUS(child.status)),
			 replace_it);
	else if (!info_is(result, "status", INFO_OPENS))
		take_reason(result, child.messages);
}

void info_probe(json_object *result, const DAT_EXT_ENTRY *entry, unsigned int seconds)
{
	static const char *const members[] = {
		"status", "reason", "advice", "error", "accepted_parameters", "adapter"
	};

	for (size_t i = 0; i < sizeof(members) / sizeof(*members); i++)
		info_set(result, members[i], NULL);
	info_add_array(result, "messages");
	if (entry->use == DAT_EXT_ENTRY_NONDEFAULT)
		conclude(result, INFO_PASSED_OVER, info_format("field 4 is nondefault"),
			 "make that default, if programs are to open it");
	else if (entry->use == DAT_EXT_ENTRY_KERNEL)
		conclude(result, INFO_PASSED_OVER, info_format("it is for the kernel"),
			 "start field 2 with u, if programs are to open it");
	else if (entry->use == DAT_EXT_ENTRY_HIDDEN)
		conclude(result, INFO_PASSED_OVER,
			 info_format("an earlier file has an entry of that name"),
			 "change or remove that one, or name this file in DAT_OVERRIDE");
	else
		run(result, entry, seconds);
}
