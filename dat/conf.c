/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds and reads the files named dat.conf, and decides what each entry is for. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "dat/defaults.h"
#include "dat/registry.h"

#define FILE_LIMIT ((size_t)256 * 1024)

static const char *const search_path[] = {
	DATR_SYSCONFDIR "/dat.conf",
	"/etc/dat.conf",
	"/etc/rdma/dat.conf",
};

#define MAX_FILES (sizeof(search_path) / sizeof(*search_path))

/* These open by name, unlisted, unless a file has an entry of that name. */
static const char implicit_conf[] =
	"shm u2.0 nonthreadsafe default libdaplshm.so.2 anydapl.0.1 \"\"\n"
	"tcp u2.0 nonthreadsafe default libdapltcp.so.2 anydapl.0.1 \"\"\n"
	"auto u2.0 nonthreadsafe default libdaplauto.so.2 anydapl.0.1 \"\"\n";

static DAT_EXT_CONF conf;
static const char *paths[MAX_FILES + 1];

/* The files that have been read. Several paths may lead to the same file. */
struct files {
	struct stat status[MAX_FILES];
	size_t count;
};

bool datr_same_info(const DAT_PROVIDER_INFO *a, const DAT_PROVIDER_INFO *b)
{
	return !strncmp(a->ia_name, b->ia_name, sizeof(a->ia_name)) &&
	       a->dapl_version_major == b->dapl_version_major &&
	       a->dapl_version_minor == b->dapl_version_minor &&
	       !a->is_thread_safe == !b->is_thread_safe;
}

const DAT_EXT_ENTRY *datr_entry_named(const char *name)
{
	const DAT_EXT_ENTRY *entry = conf.entries;

	while (entry && (datr_is_passed_over(entry) || strcmp(entry->info.ia_name, name) != 0))
		entry = entry->next;
	return entry;
}

/* A nondefault entry counts too: its author wants that name not to open. */
static bool has_name(const char *name)
{
	const DAT_EXT_ENTRY *entry = conf.entries;

	while (entry &&
	       (entry->use == DAT_EXT_ENTRY_KERNEL || strcmp(entry->info.ia_name, name) != 0))
		entry = entry->next;
	return entry;
}

static void append(DAT_EXT_ENTRY *entries)
{
	DAT_EXT_ENTRY **link = &conf.entries;

	while (*link)
		link = &(*link)->next;
	*link = entries;
}

/* Returns an errno value. Does not ask for the file's size, so that pipes work too. */
static int read_stream(DAT_EXT_CONF *part, FILE *file)
{
	char *text = malloc(FILE_LIMIT + 1);
	size_t size;
	int error;

	if (!text)
		return ENOMEM;
	size = fread(text, 1, FILE_LIMIT + 1, file);
	error = ferror(file) ? errno : 0;
	if (size > FILE_LIMIT)
		error = datr_add_fault(part, 0, "not read, as it is larger than 256 KiB");
	else if (!error)
		error = datr_parse(part, text, size);
	free(text);
	return error;
}

static bool is_shortage(int error)
{
	return error == ENOMEM || error == EMFILE || error == ENFILE;
}

/* Records the file's identity, and returns whether it was already read by another path. */
static bool is_repeat(struct files *files, FILE *file)
{
	struct stat *status = &files->status[files->count];

	if (fstat(fileno(file), status))
		return false;
	for (const struct stat *other = files->status; other < status; other++)
		if (other->st_dev == status->st_dev && other->st_ino == status->st_ino)
			return true;
	return false;
}

/* A later file only supplies names that the earlier ones lack, and adds none to the list. */
static void merge(struct files *files, const DAT_EXT_CONF *part)
{
	for (DAT_EXT_ENTRY *entry = part->entries; entry && files->count; entry = entry->next)
		if (!datr_is_passed_over(entry))
			entry->use = has_name(entry->info.ia_name) ? DAT_EXT_ENTRY_HIDDEN :
								     DAT_EXT_ENTRY_UNLISTED;
	append(part->entries);
	conf.faults = part->faults;
	paths[files->count++] = part->path;
	conf.path = paths[0];
}

/* Returns an errno value if memory or descriptors ran out, else 0. Keeps a pointer to `path`. */
static int read_file(struct files *files, const char *path, bool required)
{
	DAT_EXT_CONF part = { .path = path };
	FILE *file = fopen(path, "re");
	int error = errno;

	if (!file && !required && (error == ENOENT || error == ENOTDIR)) {
		datr_log(DATR_LOG_GENERAL, "there is no %s", path);
		return 0;
	}
	if (file && is_repeat(files, file)) {
		fclose(file);
		return 0;
	}
	if (file) {
		datr_log(DATR_LOG_GENERAL, "reading %s", path);
		error = read_stream(&part, file);
		fclose(file);
	}
	if (is_shortage(error))
		datr_log_fault(path, 0, strerror(error));
	else if (error)
		error = datr_add_fault(&part, 0, strerror(error));
	merge(files, &part);
	return error;
}

/*
 * A file with an error ends the search: the name on its bad line could mean another device in the
 * next file.
 */
static int read_files(void)
{
	const char *override = secure_getenv("DAT_OVERRIDE");
	static char own_path[PATH_MAX + 1];
	struct files files = { 0 };
	int error = 0;

	if (override && *override) {
		snprintf(own_path, sizeof(own_path), "%s", override);
		return read_file(&files, own_path, true);
	}
	for (size_t i = 0; i < MAX_FILES && !error && !conf.faults; i++)
		error = read_file(&files, search_path[i], false);
	if (files.count)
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
				 entry->use == DAT_EXT_ENTRY_HIDDEN ? "an earlier file has it" :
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

static bool is_listed_verbs(const DAT_EXT_ENTRY *entry)
{
	return entry->use == DAT_EXT_ENTRY_LISTED && datr_is_verbs_library(entry->library);
}

/*
 * The default file serves hosts with and without RDMA devices, and programs warn about each listed
 * adapter that does not open. So verbs is unlisted on a host with no device, unless there is
 * nothing else to list.
 */
static void unlist_verbs(void)
{
	bool has_verbs = false, has_other = false;
	DAT_EXT_ENTRY *entry;

	for (entry = conf.entries; entry; entry = entry->next) {
		has_verbs |= is_listed_verbs(entry);
		has_other |= entry->use == DAT_EXT_ENTRY_LISTED && !is_listed_verbs(entry);
	}
	if (!has_verbs || !has_other || datr_has_rdma_device())
		return;
	for (entry = conf.entries; entry; entry = entry->next) {
		if (!is_listed_verbs(entry))
			continue;
		entry->use = DAT_EXT_ENTRY_UNLISTED;
		datr_log(DATR_LOG_CONF, "%s: not listed, as this host has no RDMA device",
			 entry->info.ia_name);
	}
}

static int add_implicit(void)
{
	DAT_EXT_CONF implicit = { 0 };
	int error = datr_parse(&implicit, implicit_conf, strlen(implicit_conf));

	while (implicit.entries) {
		DAT_EXT_ENTRY *entry = implicit.entries;

		implicit.entries = entry->next;
		entry->next = NULL;
		entry->use = DAT_EXT_ENTRY_IMPLICIT;
		if (datr_entry_named(entry->info.ia_name))
			free(entry);
		else
			append(entry);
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

/* All the errors belong to the last file that was read. */
static void report_faults(void)
{
	static atomic_flag reported = ATOMIC_FLAG_INIT;

	if (atomic_flag_test_and_set(&reported))
		return;
	for (const DAT_EXT_FAULT *fault = conf.faults; fault; fault = fault->next)
		datr_log_fault(fault->path, fault->line, fault->cause);
}

void datr_report_faults_for(const char *name)
{
	const DAT_EXT_ENTRY *entry = conf.faults ? datr_entry_named(name) : NULL;

	if (conf.faults && (!entry || !entry->path || entry->path == conf.faults->path))
		report_faults();
}

/* Reads all entries or none: if one were lost, its name could open the wrong adapter. */
static DAT_RETURN read_entries(void)
{
	int error;

	/* After fork(), a thread of the parent may have left this half filled. */
	memset(paths, 0, sizeof(paths));
	conf = (DAT_EXT_CONF){ .paths = paths };
	error = read_files();
	if (!error) {
		mark_spares();
		unlist_verbs();
		error = add_implicit();
	}
	if (error) {
		discard();
		return datr_error(DAT_INSUFFICIENT_RESOURCES,
				  error == ENOMEM ? DAT_RESOURCE_MEMORY : DAT_RESOURCE_DEVICE);
	}
	if (conf.faults && conf.faults->path == conf.path)
		report_faults();
	return DAT_SUCCESS;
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
