/* SPDX-License-Identifier: BSD-2-Clause */
/* The list of adapters. Programs open every one in it, and use all that open. */
#include <stdlib.h>

#include "dat/registry.h"

/* The caller's array. */
struct output {
	DAT_PROVIDER_INFO **list;
	DAT_COUNT capacity, count;
	bool has_gap;
};

static void put(struct output *output, const DAT_EXT_ENTRY *entry)
{
	if (output->count < output->capacity) {
		if (output->list[output->count])
			*output->list[output->count] = entry->info;
		else
			output->has_gap = true;
	}
	output->count++;
}

/* Whether each listed entry is present. Entries are probed only once, so that two calls agree. */
static const enum datr_presence *probe_entries(const DAT_EXT_CONF *conf)
{
	static _Atomic(enum datr_presence *) known;
	enum datr_presence *found, *earlier = atomic_load(&known);
	const DAT_EXT_ENTRY *entry;
	size_t count = 0;

	if (earlier)
		return earlier;
	for (entry = conf->entries; entry; entry = entry->next)
		count++;
	found = calloc(count + 1, sizeof(*found));
	if (!found)
		return NULL;
	for (entry = conf->entries, count = 0; entry; entry = entry->next, count++)
		if (entry->use == DAT_EXT_ENTRY_LISTED)
			found[count] = datr_try_entry(entry);
	if (atomic_compare_exchange_strong(&known, &earlier, found))
		return found;
	free(found);
	return earlier;
}

/* Absent entries are not listed, since each would only be another name for the fallback. */
static bool put_present(struct output *output, const DAT_EXT_CONF *conf,
			const DAT_EXT_ENTRY *fallback)
{
	const enum datr_presence *presence = probe_entries(conf);
	static atomic_flag reported = ATOMIC_FLAG_INIT;
	bool needs_fallback = true;

	if (!presence)
		return false;
	for (const DAT_EXT_ENTRY *entry = conf->entries; entry; entry = entry->next, presence++) {
		if (entry->use != DAT_EXT_ENTRY_LISTED || *presence == DATR_ABSENT)
			continue;
		put(output, entry);
		if (*presence == DATR_OPENS || entry == fallback)
			needs_fallback = false;
	}
	if (!needs_fallback)
		return true;
	put(output, fallback);
	if (!atomic_flag_test_and_set(&reported))
		datr_log(DATR_LOG_ERROR, "using DAT_FALLBACK=%s, as no adapter of %s opens here",
			 fallback->info.ia_name, conf->path ? conf->path : "the default entries");
	return true;
}

static DAT_RETURN put_all(struct output *output)
{
	const DAT_EXT_ENTRY *fallback;
	const DAT_EXT_CONF *conf;
	DAT_RETURN ret = dat_ext_conf(&conf);

	if (ret)
		return ret;
	fallback = datr_fallback_entry();
	if (fallback)
		return put_present(output, conf, fallback) ?
			       DAT_SUCCESS :
			       datr_error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY);
	for (const DAT_EXT_ENTRY *entry = conf->entries; entry; entry = entry->next)
		if (entry->use == DAT_EXT_ENTRY_LISTED)
			put(output, entry);
	return DAT_SUCCESS;
}

/*
 * If the caller's array is too short, fill it and succeed: programs size it for the adapters that
 * they will try.
 */
DAT_RETURN dat_registry_list_providers(DAT_COUNT capacity, DAT_COUNT *count,
				       DAT_PROVIDER_INFO **list)
{
	struct output output = { .list = list, .capacity = list ? capacity : 0 };
	DAT_RETURN ret;

	if (!count)
		return datr_error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
	ret = put_all(&output);
	*count = output.count;
	if (ret)
		return ret;
	if (capacity <= 0)
		return datr_error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG1);
	if (!list || output.has_gap)
		return datr_error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
	if (*count > capacity)
		*count = capacity;
	return DAT_SUCCESS;
}
