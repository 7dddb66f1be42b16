/* SPDX-License-Identifier: BSD-2-Clause */
/* Brings a provider's library into the process. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "dat/registry.h"

#define VERBS_LIBRARY "libdaplverbs.so.2"

/* Sites' files name these, and our verbs provider takes the same parameters. */
static const char *const ofa_libraries[] = {
	"libdaplofa.so.2",  "libdaploscm.so.2", "libdaploucm.so.2",
	"libdaplomcm.so.2", "libdaplcma.so.1",	"libdaplscm.so.1",
};

bool datr_is_ofa_library(const char *path)
{
	for (size_t i = 0; i < sizeof(ofa_libraries) / sizeof(*ofa_libraries); i++)
		if (!strcmp(basename(path), ofa_libraries[i]))
			return true;
	return false;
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
 * A provider stays mapped for good. When its last adapter closes, threads that the close woke may
 * still be on their way out of its code.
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
		 used ? "; in its place, " : "", dlerror());
	if (handle)
		dlclose(handle);
	return false;
}

bool datr_load(const char *path, struct datr_library *library, struct datr_text *failure)
{
	failure->text[0] = '\0';
	make_registry_global();
	return open_library(path, library, failure) ||
	       (datr_is_ofa_library(path) && open_library(VERBS_LIBRARY, library, failure));
}
