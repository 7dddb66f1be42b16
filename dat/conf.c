/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds and reads dat.conf, and lists its adapters. */
#include <errno.h>
#include <pthread.h>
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
		entries = datr_parse(path, text, size);
	free(text);
	return error;
}

/* A file that exists ends the search even if it is unusable: the next may mean other devices. */
static bool read_file(const char *path, bool required)
{
	FILE *file = fopen(path, "re");
	int error = errno;

	if (file) {
		datr_log(DATR_LOG_GENERAL, "reading %s", path);
		error = read_stream(path, file);
		fclose(file);
	} else if (!required && (error == ENOENT || error == ENOTDIR)) {
		return false;
	}
	if (error)
		datr_log(DATR_LOG_ERROR, "%s: %s", path, strerror(error));
	return true;
}

static void read_first_file(void)
{
	const char *override = secure_getenv("DAT_OVERRIDE");

	if (override && *override) {
		read_file(override, true);
		return;
	}
	if (read_file(DATR_SYSCONFDIR "/dat.conf", false) || read_file("/etc/dat.conf", false) ||
	    read_file("/etc/rdma/dat.conf", false))
		return;
	datr_log(DATR_LOG_GENERAL, "no dat.conf; using the default entries");
	entries = datr_parse("default dat.conf", DATR_DEFAULT_CONF, strlen(DATR_DEFAULT_CONF));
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

static void add_implicit(void)
{
	struct datr_entry *next = datr_parse("implicit", implicit_conf, strlen(implicit_conf));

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
}

static void read_entries(void)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	read_first_file();
	mark_listed();
	add_implicit();
	pthread_setcancelstate(cancel_state, NULL);
}

const struct datr_entry *datr_entries(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, read_entries);
	return entries;
}

/* A short list is filled and succeeds: programs pass room for as many as they care to try. */
DAT_RETURN dat_registry_list_providers(DAT_COUNT capacity, DAT_COUNT *count,
				       DAT_PROVIDER_INFO **list)
{
	const struct datr_entry *entry;
	DAT_COUNT filled = 0;

	if (!count)
		return datr_error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
	*count = 0;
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
