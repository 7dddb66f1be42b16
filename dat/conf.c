/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds and reads dat.conf, and lists its adapters. */
#include <errno.h>
#include <limits.h>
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

static DAT_EXT_CONF conf;

bool datr_same_info(const DAT_PROVIDER_INFO *a, const DAT_PROVIDER_INFO *b)
{
	return !strncmp(a->ia_name, b->ia_name, sizeof(a->ia_name)) &&
	       a->dapl_version_major == b->dapl_version_major &&
	       a->dapl_version_minor == b->dapl_version_minor &&
	       !a->is_thread_safe == !b->is_thread_safe;
}

/* Returns an errno value. It never asks for the size, so that a pipe serves too. */
static int read_stream(FILE *file)
{
	char *text = malloc(FILE_LIMIT + 1);
	size_t size;
	int error;

	if (!text)
		return ENOMEM;
	size = fread(text, 1, FILE_LIMIT + 1, file);
	error = ferror(file) ? errno : 0;
	if (size > FILE_LIMIT)
		error = datr_add_fault(&conf, 0, "not read, as it is larger than 256 KiB");
	else if (!error)
		error = datr_parse(&conf, text, size);
	free(text);
	return error;
}

static bool is_shortage(int error)
{
	return error == ENOMEM || error == EMFILE || error == ENFILE;
}

/* Returns the errno value of a shortage, ENOENT for an optional file that is absent, or 0. */
static int read_file(const char *path, bool required)
{
	static char own_path[PATH_MAX];
	FILE *file = fopen(path, "re");
	int error = errno;

	if (!file && !required && (error == ENOENT || error == ENOTDIR)) {
		datr_log(DATR_LOG_GENERAL, "there is no %s", path);
		return ENOENT;
	}
	snprintf(own_path, sizeof(own_path), "%s", path);
	conf.path = own_path;
	if (file) {
		datr_log(DATR_LOG_GENERAL, "reading %s", path);
		error = read_stream(file);
		fclose(file);
	}
	if (!is_shortage(error))
		return error ? datr_add_fault(&conf, 0, strerror(error)) : 0;
	datr_log_fault(path, 0, strerror(error));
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
	return datr_parse(&conf, DATR_DEFAULT_CONF, strlen(DATR_DEFAULT_CONF));
}

/* Entries that differ only in their library or parameters are listed as one. */
static void mark_spares(void)
{
	for (DAT_EXT_ENTRY *entry = conf.entries; entry; entry = entry->next) {
		const DAT_EXT_ENTRY *first = conf.entries;

		if (datr_is_passed_over(entry)) {
			datr_log(DATR_LOG_CONF, "%s: passed over, as %s", entry->info.ia_name,
				 entry->use == DAT_EXT_ENTRY_KERNEL ? "a kernel entry" :
								      "nondefault");
			continue;
		}
		while (datr_is_passed_over(first) || !datr_same_info(&first->info, &entry->info))
			first = first->next;
		if (first != entry)
			entry->use = DAT_EXT_ENTRY_SPARE;
		datr_log(DATR_LOG_CONF, "%s: u%u.%u, library %s, parameters \"%s\"",
			 entry->info.ia_name, entry->info.dapl_version_major,
			 entry->info.dapl_version_minor, entry->library, entry->parameters);
	}
}

static int add_implicit(void)
{
	DAT_EXT_CONF implicit = { 0 };
	int error = datr_parse(&implicit, implicit_conf, strlen(implicit_conf));

	while (implicit.entries) {
		DAT_EXT_ENTRY *entry = implicit.entries, **link = &conf.entries;

		implicit.entries = entry->next;
		entry->next = NULL;
		entry->use = DAT_EXT_ENTRY_IMPLICIT;
		while (*link && (datr_is_passed_over(*link) ||
				 strcmp((*link)->info.ia_name, entry->info.ia_name) != 0))
			link = &(*link)->next;
		if (*link)
			free(entry);
		else
			*link = entry;
	}
	return error;
}

static void discard(void)
{
	while (conf.entries) {
		DAT_EXT_ENTRY *entry = conf.entries;

		conf.entries = entry->next;
		free(entry);
	}
	while (conf.faults) {
		DAT_EXT_FAULT *fault = conf.faults;

		conf.faults = fault->next;
		free(fault);
	}
}

/* All of them or none: a name whose entry was lost could open another adapter than was meant. */
static DAT_RETURN read_entries(void)
{
	int error;

	/* A thread of this process's parent may have been part of the way through. */
	conf = (DAT_EXT_CONF){ 0 };
	error = read_first_file();
	if (!error) {
		mark_spares();
		error = add_implicit();
	}
	if (!error)
		return DAT_SUCCESS;
	discard();
	return datr_error(DAT_INSUFFICIENT_RESOURCES,
			  error == ENOMEM ? DAT_RESOURCE_MEMORY : DAT_RESOURCE_DEVICE);
}

DAT_RETURN dat_ext_conf(const DAT_EXT_CONF **found)
{
	static atomic_bool done;
	DAT_RETURN ret;

	if (!found)
		return datr_error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG1);
	*found = &conf;
	if (done)
		return DAT_SUCCESS;
	datr_lock_loading();
	ret = done ? DAT_SUCCESS : read_entries();
	done = !ret;
	datr_unlock_loading();
	return ret;
}

/* A short list is filled and succeeds: programs pass room for as many as they care to try. */
DAT_RETURN dat_registry_list_providers(DAT_COUNT capacity, DAT_COUNT *count,
				       DAT_PROVIDER_INFO **list)
{
	const DAT_EXT_ENTRY *entry;
	const DAT_EXT_CONF *found;
	DAT_COUNT filled = 0;
	DAT_RETURN ret;

	if (!count)
		return datr_error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
	*count = 0;
	ret = dat_ext_conf(&found);
	if (ret)
		return ret;
	for (entry = found->entries; entry; entry = entry->next)
		*count += entry->use == DAT_EXT_ENTRY_LISTED;
	if (capacity <= 0)
		return datr_error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG1);
	if (!list)
		return datr_error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);

	for (entry = found->entries; entry && filled < capacity; entry = entry->next) {
		if (entry->use != DAT_EXT_ENTRY_LISTED)
			continue;
		if (!list[filled])
			return datr_error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
		*list[filled++] = entry->info;
	}
	*count = filled;
	return DAT_SUCCESS;
}
