/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Writes a dat.conf for this machine. Each entry is read back and tried before it is printed.
 *
 * Only the best is listed. Some programs spread their traffic over every adapter in the list, so a
 * second would slow them down, and one that other hosts cannot reach would hang them.
 */
#include <err.h>
#include <stdlib.h>

#include "tools/common/output.h"
#include "tools/datinfo/datinfo.h"

enum rank {
	REACHES_PEERS,
	OTHER_NETWORK, /* a tcp entry on another interface than the one that auto chooses */
	HOST_ONLY,
	DOES_NOT_OPEN,
	NOT_INSTALLED, /* or a fabric that libfabric does not find */
};

struct candidate {
	const DAT_EXT_ENTRY *entry;
	json_object *result;
	enum rank rank;
};

static enum rank rank_of(const struct candidate *candidate, const char *usual_address)
{
	json_object *adapter = json_object_object_get(candidate->result, "adapter");

	if (info_is(candidate->result, "status", INFO_NOT_LOADED))
		return NOT_INSTALLED;
	if (info_is(candidate->result, "status", INFO_NO_DEVICE) &&
	    !strncmp(candidate->entry->info.ia_name, INFO_FABRIC_PREFIX,
		     strlen(INFO_FABRIC_PREFIX)))
		return NOT_INSTALLED;
	if (!info_is(candidate->result, "status", INFO_OPENS))
		return DOES_NOT_OPEN;
	if (info_is(adapter, "host_only", "true"))
		return HOST_ONLY;
	if (usual_address && !strcmp(candidate->entry->library, "libdapltcp.so.2") &&
	    !info_is(adapter, "address", usual_address))
		return OTHER_NETWORK;
	return REACHES_PEERS;
}

static int compare(const void *a, const void *b)
{
	const struct candidate *first = a, *second = b;

	if (first->rank != second->rank)
		return (int)first->rank - (int)second->rank;
	return (int)first->entry->line - (int)second->entry->line;
}

/* Best first. The results are those of the entries, in their order. */
static struct candidate *rank_all(const DAT_EXT_ENTRY *entry, json_object *results)
{
	size_t count = info_length(results);
	struct candidate *candidates = calloc(count, sizeof(*candidates));
	const char *usual_address = NULL;

	if (!candidates)
		err(EXIT_FAILURE, NULL);
	for (size_t i = 0; i < count; i++, entry = entry->next) {
		json_object *result = json_object_array_get_idx(results, i);

		if (info_is(result, "name", "auto"))
			usual_address =
				info_get(json_object_object_get(result, "adapter"), "address");
		candidates[i] = (struct candidate){ .entry = entry, .result = result };
		candidates[i].rank = rank_of(&candidates[i], usual_address);
	}
	qsort(candidates, count, sizeof(*candidates), compare);
	return candidates;
}

/* The findings have only valid UTF-8, so a line is made from the entry itself. */
static void print_entry(const struct candidate *candidate, const char *name, bool listed)
{
	if (candidate->rank == NOT_INSTALLED)
		return;
	if (candidate->rank == DOES_NOT_OPEN) {
		info_line("# Left out: %s", info_get(candidate->result, "reason"));
		fputs("# ", stdout);
	}
	info_put_entry(stdout, name, candidate->entry->library, candidate->entry->parameters,
		       listed);
}

static json_object *describe(const struct candidate *candidate, const char *name, bool listed)
{
	json_object *result = NULL;

	if (json_object_deep_copy(candidate->result, &result, NULL))
		errx(EXIT_FAILURE, "out of memory");
	info_set(result, "name", name);
	info_set(result, "file", NULL);
	info_set(result, "line", NULL);
	info_set_flag(result, "listed", listed);
	return result;
}

/* As text, unless there is an array to add it to. */
static void put(json_object *array, const struct candidate *candidate, const char *name,
		bool is_first)
{
	bool listed = is_first && candidate->rank < DOES_NOT_OPEN;

	if (array)
		json_object_array_add(array, describe(candidate, name, listed));
	else
		print_entry(candidate, name, listed);
}

/* An entry for the best adapter would hide ours of the same name. "tcp" stands for any "tcp-". */
static const struct candidate *choose(const struct candidate *candidates, size_t count,
				      const char *name)
{
	size_t length = strlen(name);

	for (size_t i = 0; i < count; i++) {
		const char *own = candidates[i].entry->info.ia_name;

		if (candidates[i].rank < DOES_NOT_OPEN && !strncmp(own, name, length) &&
		    (!own[length] || own[length] == '-'))
			return &candidates[i];
	}
	return candidates;
}

bool info_generate(char *const *names, bool as_json, unsigned int seconds)
{
	const DAT_EXT_ENTRY *entries = info_read_proposals()->entries;
	json_object *report = info_survey((char *const[]){ NULL }, false, seconds);
	json_object *results = json_object_get(json_object_object_get(report, "entries"));
	json_object *array = as_json ? info_add_array(report, "entries") : NULL;
	struct candidate *candidates = rank_all(entries, results);
	bool any = candidates->rank < DOES_NOT_OPEN;

	if (!as_json && !*names)
		puts("# The adapters of this machine, best first. See dat.conf(5).\n"
		     "# Programs that walk the list get the first; the others open by name.");
	for (size_t i = 0; !*names && i < info_length(results); i++)
		put(array, &candidates[i], candidates[i].entry->info.ia_name, !i);
	for (size_t i = 0; any && names[i]; i++)
		put(array, choose(candidates, info_length(results), names[i]), names[i], !i);
	info_set(report, "file", NULL);
	info_add_array(report, "files");
	if (as_json)
		tool_json_print(report);
	free(candidates);
	json_object_put(results);
	json_object_put(report);
	if (!any)
		warnx("no provider opens on this machine");
	return any;
}
