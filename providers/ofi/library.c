/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Loading libfabric, and its error codes. It is not linked in, because what it and its own
 * libraries do to a process as they start can be prevented only through the environment.
 */
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "providers/ofi/fab.h"

struct fab_library fab_lib;

/* The process in which it started, or 0 before that. */
static pid_t starter;
/* For that, and for changes to the environment. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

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
	if (atexit(fab_stop_calls))
		return ENOMEM;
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
	int err;

	pthread_mutex_lock(&mutex);
	err = starter ? 0 : load(ia);
	pthread_mutex_unlock(&mutex);
	return err;
}

/* These keep the devices that they opened as they started, which the kernel denies to a child. */
int fab_check_process(const struct fab_domain *domain)
{
	const struct fi_info *info = domain->info;

	if (starter == getpid() || !(fab_has_layer(info, "verbs") || fab_has_layer(info, "efa")))
		return 0;
	adapl_log(domain->ia, ADAPL_LOG_ERROR,
		  "libfabric's %s provider does not work in a process that was forked after "
		  "libfabric started; fork first",
		  info->fabric_attr->prov_name);
	return ENODEV;
}

/* A provider that is a library of its own is in a directory of that name. */
static bool is_of_libfabric(const struct sigaction *action)
{
	Dl_info object;
	void *code;

	memcpy(&code, &action->sa_handler, sizeof(code));
	return dladdr(code, &object) && strstr(object.dli_fname, "/libfabric");
}

/*
 * Without a shared receive queue, rxm posts a receive to a freed queue pair if a message is waiting
 * as a connection closes. iWARP cannot have one: it needs rxm's credits, which that turns off.
 */
static bool needs_shared_receives(const struct fi_info *info)
{
	return fab_has_layer(info, "verbs") && fab_has_layer(info, "ofi_rxm") &&
	       !fab_is_iwarp(info);
}

static int create_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep)
{
	int ret;

	if (!needs_shared_receives(info))
		return fi_endpoint(domain, info, ep, NULL);
	pthread_mutex_lock(&mutex);
	ret = -fab_override_environment();
	if (!ret) {
		ret = fi_endpoint(domain, info, ep, NULL);
		fab_restore_environment();
	}
	pthread_mutex_unlock(&mutex);
	return ret;
}

/*
 * The shm provider, which efa uses too, takes over SIGINT, SIGTERM, SIGSEGV and SIGBUS to remove
 * its files, whether or not the program goes on. No variable prevents that.
 */
int fab_create_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep)
{
	struct sigaction before[SIGSYS + 1], after;
	int ret;

	for (int number = 1; number <= SIGSYS; number++)
		sigaction(number, NULL, &before[number]);
	ret = create_endpoint(domain, info, ep);
	for (int number = 1; number <= SIGSYS; number++)
		if (!sigaction(number, NULL, &after) &&
		    after.sa_handler != before[number].sa_handler && is_of_libfabric(&after))
			sigaction(number, &before[number], NULL);
	return ret;
}

int fab_failed(const struct fab_domain *domain, const char *what, ssize_t ret)
{
	int err = (int)labs(ret);

	adapl_log(domain->ia, ADAPL_LOG_ERROR, "cannot %s: %s", what, fab_lib.strerror(err));
	return err < FI_ERRNO_OFFSET ? err : EIO;
}
