/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Loading libfabric, and its error codes. It is not linked in, because what it and its own
 * libraries do to a process as they start can be prevented only through the environment.
 */
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "providers/ofi/fab.h"

struct fab_library fab_lib;

/* The process in which it started, or 0 before that. */
static pid_t starter;

static int start(struct adapl_ia *ia)
{
	void *library = dlopen("libfabric.so.1", RTLD_NOW);
	struct fi_info *providers;

	if (!library || !(fab_lib.getinfo = dlsym(library, "fi_getinfo")) ||
	    !(fab_lib.dupinfo = dlsym(library, "fi_dupinfo")) ||
	    !(fab_lib.freeinfo = dlsym(library, "fi_freeinfo")) ||
	    !(fab_lib.fabric = dlsym(library, "fi_fabric")) ||
	    !(fab_lib.strerror = dlsym(library, "fi_strerror"))) {
		adapl_log(ia, ADAPL_LOG_ERROR, "cannot load libfabric: %s", dlerror());
		return ELIBACC;
	}
	/* The first call reads the settings. */
	if (!fab_lib.getinfo(FAB_API_VERSION, NULL, NULL, FI_PROV_ATTR_ONLY, NULL, &providers))
		fab_lib.freeinfo(providers);
	starter = getpid();
	return 0;
}

static int load(struct adapl_ia *ia)
{
	int err = fab_override_environment();

	if (err)
		return err;
	err = start(ia);
	fab_restore_environment();
	return err;
}

int fab_load(struct adapl_ia *ia)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	int err;

	pthread_mutex_lock(&mutex);
	err = starter ? 0 : load(ia);
	pthread_mutex_unlock(&mutex);
	return err;
}

/* It keeps the devices that it opened as it started, and the kernel ignores a child's posts. */
int fab_check_process(const struct fab_device *dev)
{
	if (starter == getpid() || strcmp(dev->info->fabric_attr->prov_name, "verbs") != 0)
		return 0;
	fab_log(dev, ERROR,
		"libfabric's verbs provider does not work in a process that was forked after "
		"libfabric started; fork first, or use libdaplverbs.so.2");
	return ENODEV;
}

int fab_errno(ssize_t ret)
{
	return labs(ret) < FI_ERRNO_OFFSET ? (int)labs(ret) : EIO;
}

int fab_failed(const struct fab_device *dev, const char *what, ssize_t ret)
{
	fab_log(dev, ERROR, "cannot %s: %s", what, fab_lib.strerror((int)labs(ret)));
	return fab_errno(ret);
}
