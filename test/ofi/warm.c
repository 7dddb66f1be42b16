/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Preloaded into the conformance suite. libfabric takes a third of a second to start, and this lets
 * each case's process inherit that from the first. The settings are those that the provider uses.
 * opening.test runs without it, and tests the provider's own start-up.
 */
#include <dlfcn.h>
#include <err.h>
#include <stdlib.h>

#include <rdma/fabric.h>

__attribute__((constructor)) static void warm_up(void)
{
	__typeof__(fi_getinfo) *getinfo;
	static struct fi_info *providers;
	void *library;

	unsetenv("LD_PRELOAD");
	setenv("IPATH_NO_BACKTRACE", "1", 1);
	setenv("FI_MR_CACHE_MAX_COUNT", "0", 1);
	setenv("FI_MR_CACHE_MONITOR", "disabled", 1);
	setenv("FI_OFI_RXM_MSG_RX_SIZE", "128", 0);
	setenv("FI_UNIVERSE_SIZE", "120", 0);
	library = dlopen("libfabric.so.1", RTLD_NOW);
	getinfo = library ? dlsym(library, "fi_getinfo") : NULL;
	if (!getinfo || getinfo(FI_VERSION(1, 17), NULL, NULL, FI_PROV_ATTR_ONLY, NULL, &providers))
		errx(EXIT_FAILURE, "cannot start libfabric");
}
