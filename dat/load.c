/* SPDX-License-Identifier: BSD-2-Clause */
/* Loads a provider's library. */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "dat/registry.h"

#define VERBS_STEM "libdaplverbs"
#define VERBS_LIBRARY VERBS_STEM ".so.2"
#define IN_ITS_PLACE "; in its place, "

/* OFA's providers, which sites' files name. Our verbs provider takes the same parameters. */
static const struct ofa_library {
	const char *stem;
	bool needs_no_address; /* it connects without librdmacm, so its port may have no IP address
				*/
} ofa_libraries[] = {
	{ "libdaplcma", false }, { "libdaplofa", false }, { "libdaplscm", true },
	{ "libdaploscm", true }, { "libdaplucm", true },  { "libdaploucm", true },
	{ "libdaplomcm", true },
};

/* Matches the library's name in any directory, with any version suffix or none. */
static bool has_stem(const char *path, const char *stem)
{
	const char *name = basename(path), *version;
	size_t length = strlen(stem);

	if (strncmp(name, stem, length) != 0 || strncmp(name + length, ".so", 3) != 0)
		return false;
	version = name + length + 3;
	return !*version || (*version == '.' && !version[strspn(version, ".0123456789")]);
}

static const struct ofa_library *find_ofa_library(const char *path)
{
	for (size_t i = 0; i < sizeof(ofa_libraries) / sizeof(*ofa_libraries); i++)
		if (has_stem(path, ofa_libraries[i].stem))
			return &ofa_libraries[i];
	return NULL;
}

bool datr_is_ofa_library(const char *path)
{
	return find_ofa_library(path);
}

bool datr_is_verbs_library(const char *path)
{
	return has_stem(path, VERBS_STEM);
}

/* Does not use sysfs: a container sees the host's devices there, which libibverbs then skips. */
bool datr_has_rdma_device(void)
{
	DIR *devices = opendir("/dev/infiniband");
	const struct dirent *device;
	bool found = false;

	if (!devices)
		return errno != ENOENT;
	while (!found && (device = readdir(devices)))
		found = !strncmp(device->d_name, "uverbs", strlen("uverbs"));
	closedir(devices);
	return found;
}

const char *datr_last_failure(const struct datr_text *failure)
{
	const char *last = strstr(failure->text, IN_ITS_PLACE);

	return last ? last + strlen(IN_ITS_PLACE) : failure->text;
}

/* Providers call the registry without linking to it, but it may have been opened RTLD_LOCAL. */
static void make_registry_global(void)
{
	Dl_info self;
	void *handle;

	if (!dladdr(ofa_libraries, &self))
		return;
	handle = dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
	if (handle)
		dlclose(handle);
}

static void trace_loaded(const char *path, const struct datr_library *library,
			 const struct datr_text *failure)
{
	Dl_info found;

	if (dladdr(library->init, &found))
		datr_log(DATR_LOG_LOADING, "loaded %s from %s%s%s", path, found.dli_fname,
			 *failure->text ? ", in place of " : "", failure->text);
}

/*
 * A provider is never unloaded. After its last adapter closes, threads that the close woke may
 * still be running its code.
 */
static bool open_library(const char *path, struct datr_library *library, struct datr_text *failure)
{
	void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	size_t used = strlen(failure->text);

	library->init = handle ? dlsym(handle, DAT_PROVIDER_INIT_FUNC_STR) : NULL;
	if (library->init) {
		library->fini = dlsym(handle, DAT_PROVIDER_FINI_FUNC_STR);
		library->params = dlsym(handle, DAT_PROVIDER_PARAMS_FUNC_STR);
		library->uses_core = dlsym(handle, "adapl_register_sized");
		library->open_instead = dlsym(handle, "adapl_ia_open_instead");
		trace_loaded(path, library, failure);
		return true;
	}
	snprintf(failure->text + used, sizeof(failure->text) - used, "%s%s",
		 used ? IN_ITS_PLACE : "", dlerror());
	if (handle)
		dlclose(handle);
	return false;
}

/* Our core has a DAT 2.0 provider table whatever the entry says. Other 1.2 providers do not. */
static bool open_named(const DAT_EXT_ENTRY *entry, struct datr_library *library,
		       struct datr_text *failure)
{
	if (!open_library(entry->library, library, failure))
		return false;
	if (entry->info.dapl_version_major != 1 || library->uses_core)
		return true;
	snprintf(failure->text, sizeof(failure->text),
		 "%s is another vendor's DAT 1.2 provider, which this registry cannot call; "
		 "name a 2.0 provider in its place",
		 entry->library);
	return false;
}

static bool sets_cm(const char *parameters)
{
	for (const char *at = parameters; (at = strstr(at, "cm=")); at++)
		if (at == parameters || at[-1] == ' ' || at[-1] == '\t')
			return true;
	return false;
}

bool datr_load(const DAT_EXT_ENTRY *entry, struct datr_library *library, struct datr_text *failure)
{
	const struct ofa_library *ofa = find_ofa_library(entry->library);

	failure->text[0] = '\0';
	library->added_parameters = "";
	make_registry_global();
	if (open_named(entry, library, failure))
		return true;
	if (ofa && ofa->needs_no_address && !sets_cm(entry->parameters))
		library->added_parameters = " cm=socket";
	return ofa && open_library(VERBS_LIBRARY, library, failure);
}
