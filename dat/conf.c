/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds and reads dat.conf, and lists its adapters. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "dat/defaults.h"
#include "dat/registry.h"

#define FILE_LIMIT ((size_t)256 * 1024)

/* These open by name, unlisted, unless the file has an entry of that name. */
static const char implicit_conf[] =
	"shm u2.0 nonthreadsafe default libdaplshm.so.2 anydapl.0.1 \"\"\n"
	"tcp u2.0 nonthreadsafe default libdapltcp.so.2 anydapl.0.1 \"\"\n"
	"auto u2.0 nonthreadsafe default libdaplauto.so.2 anydapl.0.1 \"\"\n";

static struct datr_entry *entries;

bool datr_same_info(const DAT_PROVIDER_INFO *a, const DAT_PROVIDER_INFO *b)
{
	return !strncmp(a->ia_name, b->ia_name, sizeof(a->ia_name)) &&
	       a->dapl_version_major == b->dapl_version_major &&
	       a->dapl_version_minor == b->dapl_version_minor &&
	       !a->is_thread_safe == !b->is_thread_safe;
}

/* Returns an errno value. It never asks for the size, so that a pipe serves too. */
static int read_stream(const char *path, FILE *file)
{
	char *text = malloc(FILE_LIMIT + 1);
	size_t size;
	int error;

	if (!text)
		return ENOMEM;
	size = fread(text, 1, FILE_LIMIT + 1, file);
	error = ferror(file) ? errno : 0;
	if (size > FILE_LIMIT)
		datr_log(DATR_LOG_ERROR, "%s: not read, as it is larger than %zu KiB", path,
			 FILE_LIMIT / 1024);
	else if (!error)
		error = datr_parse(path, text, size, &entries);
	free(text);
	return error;
}

static bool is_shortage(int error)
{
	return error == ENOMEM || error == EMFILE || error == ENFILE;
}

/* Returns an errno value, and ENOENT without a message for an optional file that is absent. */
static int read_file(const char *path, bool required)
{
	FILE *file = fopen(path, "re");
	int error = errno;

	if (file) {
		datr_log(DATR_LOG_GENERAL, "reading %s", path);
		error = read_stream(path, file);
		fclose(file);
	} else if (!required && (error == ENOENT || error == ENOTDIR)) {
		return ENOENT;
	}
	if (error)
		datr_log(DATR_LOG_ERROR, "%s: %s", path, strerror(error));
	return error;
}

/* A file that exists ends the search even if it is unusable: the next may mean other devices. */
static int read_first_file(void)
{
	const char *override = secure_getenv("DAT_OVERRIDE");
	int error;

	if (override && *override)
		return read_file(override, true);
	error = read_file(DATR_SYSCONFDIR "/dat.conf", false);
	if (error == ENOENT)
		error = read_file("/etc/dat.conf", false);
	if (error == ENOENT)
		error = read_file("/etc/rdma/dat.conf", false);
	if (error != ENOENT)
		return error;
	datr_log(DATR_LOG_GENERAL, "no dat.conf; using the default entries");
	return datr_parse("default dat.conf", DATR_DEFAULT_CONF, strlen(DATR_DEFAULT_CONF),
			  &entries);
}

/* The entries of a fallback chain are listed as one. */
static void mark_listed(void)
{
	for (struct datr_entry *entry = entries; entry; entry = entry->next) {
		const struct datr_entry *first = entries;

		while (!datr_same_info(&first->info, &entry->info))
			first = first->next;
		entry->listed = first == entry;
		datr_log(DATR_LOG_CONF, "%s: u%u.%u, library %s, parameters \"%s\"",
			 entry->info.ia_name, entry->info.dapl_version_major,
			 entry->info.dapl_version_minor, entry->library, entry->instance_data);
	}
}

static int add_implicit(void)
{
	struct datr_entry *next;
	int error = datr_parse("implicit", implicit_conf, strlen(implicit_conf), &next);

	while (next) {
		struct datr_entry *entry = next, **link = &entries;

		next = entry->next;
		entry->next = NULL;
		while (*link && strcmp((*link)->info.ia_name, entry->info.ia_name) != 0)
			link = &(*link)->next;
		if (*link)
			free(entry);
		else
			*link = entry;
	}
	return error;
}

/* All of them or none: a name whose entry was lost could open another adapter than was meant. */
static DAT_RETURN read_entries(void)
{
	int error;

	/* A thread of this process's parent may have been part of the way through. */
	entries = NULL;
	error = read_first_file();
	if (!is_shortage(error)) {
		mark_listed();
		error = add_implicit();
	}
	if (!error)
		return DAT_SUCCESS;
	while (entries) {
		struct datr_entry *entry = entries;

		entries = entry->next;
		free(entry);
	}
	return datr_error(DAT_INSUFFICIENT_RESOURCES,
			  error == ENOMEM ? DAT_RESOURCE_MEMORY : DAT_RESOURCE_DEVICE);
}

DAT_RETURN datr_read_entries(void)
{
	static atomic_bool done;
	DAT_RETURN ret;

	if (done)
		return DAT_SUCCESS;
	datr_lock_loading();
	ret = done ? DAT_SUCCESS : read_entries();
	done = !ret;
	datr_unlock_loading();
	return ret;
}

const struct datr_entry *datr_entries(void)
{
	return datr_read_entries() ? NULL : entries;
}

/* A short list is filled and succeeds: programs pass room for as many as they care to try. */
DAT_RETURN dat_registry_list_providers(DAT_COUNT capacity, DAT_COUNT *count,
				       DAT_PROVIDER_INFO **list)
{
	const struct datr_entry *entry;
	DAT_COUNT filled = 0;
	DAT_RETURN ret;

	if (!count)
		return datr_error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
	*count = 0;
	ret = datr_read_entries();
	if (ret)
		return ret;
	for (entry = datr_entries(); entry; entry = entry->next)
		*count += entry->listed;
	if (capacity <= 0)
		return datr_error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG1);
	if (!list)
		return datr_error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);

	for (entry = datr_entries(); entry && filled < capacity; entry = entry->next) {
		if (!entry->listed)
			continue;
		if (!list[filled])
			return datr_error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
		*list[filled++] = entry->info;
	}
	*count = filled;
	return DAT_SUCCESS;
}
