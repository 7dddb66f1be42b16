/* SPDX-License-Identifier: BSD-2-Clause */
/* The report on a dat.conf, and whether that file passes a check. */
#include <err.h>
#include <stdlib.h>
#include <unistd.h>

#include "tools/datinfo/datinfo.h"

const DAT_EXT_CONF *info_read_conf(void)
{
	const DAT_EXT_CONF *conf;

	setenv("DAT_DBG_TYPE", "0", 1);
	if (dat_ext_conf(&conf))
		errx(EXIT_FAILURE, "no memory or descriptor to read dat.conf with");
	return conf;
}

static void set_line(json_object *object, const char *key, DAT_UINT32 line)
{
	json_object_object_add(object, key, line ? json_object_new_int64(line) : NULL);
}

static json_object *describe_fault(const DAT_EXT_FAULT *fault)
{
	json_object *object = json_object_new_object();

	info_set(object, "file", fault->path);
	set_line(object, "line", fault->line);
	info_set(object, "cause", fault->cause);
	return object;
}

static json_object *describe_entry(const DAT_EXT_ENTRY *entry)
{
	json_object *object = json_object_new_object();
	char *api = info_format("%c%u.%u", entry->use == DAT_EXT_ENTRY_KERNEL ? 'k' : 'u',
				entry->info.dapl_version_major, entry->info.dapl_version_minor);

	info_set(object, "name", entry->info.ia_name);
	info_set(object, "file", entry->path);
	set_line(object, "line", entry->line);
	info_set_flag(object, "listed", entry->use == DAT_EXT_ENTRY_LISTED);
	info_set_flag(object, "implicit", entry->use == DAT_EXT_ENTRY_IMPLICIT);
	info_set(object, "api", api);
	info_set_flag(object, "thread_safe", entry->info.is_thread_safe);
	info_set(object, "library", entry->library);
	info_set(object, "provider_version", entry->provider_version);
	info_set(object, "parameters", entry->parameters);
	info_set(object, "hidden_by", NULL);
	free(api);
	return object;
}

static bool is_same_adapter(json_object *a, json_object *b)
{
	return info_is(a, "name", info_get(b, "name")) && info_is(a, "api", info_get(b, "api")) &&
	       info_is(a, "thread_safe", info_get(b, "thread_safe"));
}

/* Of the entries for one adapter, programs get the first that loads, whether or not it opens. */
static json_object *effective_entry(json_object *entries, json_object *entry)
{
	for (size_t i = 0; i < info_length(entries); i++) {
		json_object *other = json_object_array_get_idx(entries, i);

		if (is_same_adapter(entry, other) && !info_is(other, "status", INFO_NOT_LOADED) &&
		    !info_is(other, "status", INFO_PASSED_OVER))
			return other;
	}
	return NULL;
}

static bool is_wanted(const DAT_EXT_ENTRY *entry, char *const *names, bool with_implicit)
{
	if (!*names)
		return with_implicit || entry->use != DAT_EXT_ENTRY_IMPLICIT;
	while (*names && strcmp(*names, entry->info.ia_name) != 0)
		names++;
	return *names;
}

/* The variables that override field 7 of every entry. */
static void add_overrides(json_object *overrides)
{
	for (char **entry = environ; *entry; entry++) {
		char *name = info_format("%.*s", (int)strcspn(*entry, "="), *entry);
		const char *value = getenv(name);

		if (value && *value &&
		    (!strncmp(name, "ANYDAPL_", strlen("ANYDAPL_")) ||
		     !strcmp(name, "DAPL_SCM_NETDEV")))
			info_set(overrides, name, value);
		free(name);
	}
}

json_object *info_survey(char *const *names, bool with_implicit, unsigned int seconds)
{
	json_object *report = json_object_new_object(), *files, *faults, *entries;
	const DAT_EXT_CONF *conf = info_read_conf();
	const char *fallback = getenv("DAT_FALLBACK");

	info_set(report, "file", conf->path);
	files = info_add_array(report, "files");
	for (const char *const *path = conf->paths; *path; path++)
		json_object_array_add(files, info_string(*path));
	info_set(report, "fallback", fallback && *fallback ? fallback : NULL);
	add_overrides(info_add_object(report, "environment"));
	faults = info_add_array(report, "faults");
	for (const DAT_EXT_FAULT *fault = conf->faults; fault; fault = fault->next)
		json_object_array_add(faults, describe_fault(fault));
	entries = info_add_array(report, "entries");
	for (const DAT_EXT_ENTRY *entry = conf->entries; entry; entry = entry->next) {
		json_object *result;

		if (!is_wanted(entry, names, with_implicit))
			continue;
		result = describe_entry(entry);
		if (entry->use == DAT_EXT_ENTRY_SPARE)
			json_object_object_add(result, "hidden_by",
					       json_object_get(json_object_object_get(
						       effective_entry(entries, result), "line")));
		info_probe(result, entry, seconds);
		json_object_array_add(entries, result);
	}
	return report;
}

static bool serves(json_object *entry)
{
	return info_is(entry, "status", INFO_OPENS) && !info_get(entry, "hidden_by");
}

bool info_name_opens(json_object *report, const char *name)
{
	json_object *entries = json_object_object_get(report, "entries");
	json_object *wanted = info_string(name);
	bool opens = false;

	for (size_t i = 0; i < info_length(entries); i++) {
		json_object *entry = json_object_array_get_idx(entries, i);

		opens |= serves(entry) && info_is(entry, "name", json_object_get_string(wanted));
	}
	json_object_put(wanted);
	return opens;
}

/* One file often serves several kinds of machine, and may name a second library for that reason. */
static bool may_suit_another_machine(json_object *entries, json_object *entry)
{
	return info_is(entry, "status", INFO_OPENS) || info_is(entry, "status", INFO_NO_DEVICE) ||
	       (info_is(entry, "status", INFO_NOT_LOADED) && effective_entry(entries, entry));
}

const char *info_check(json_object *report, bool strict)
{
	json_object *entries = json_object_object_get(report, "entries");
	bool any = false, all = true;

	if (info_length(json_object_object_get(report, "faults")))
		return "not all of it can be read";
	for (size_t i = 0; i < info_length(entries); i++) {
		json_object *entry = json_object_array_get_idx(entries, i);

		if (info_is(entry, "status", INFO_PASSED_OVER))
			continue;
		if (!may_suit_another_machine(entries, entry))
			return "an entry is broken";
		any |= serves(entry);
		all &= serves(entry);
	}
	if (!any)
		return "no entry opens on this machine";
	return strict && !all ? "an entry is of no use on this machine" : NULL;
}
