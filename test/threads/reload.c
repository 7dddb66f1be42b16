/* SPDX-License-Identifier: BSD-2-Clause */
/* Loads the registry, opens and closes an adapter, and unloads it, 1,000 times, with no leak. */
#include <dlfcn.h>
#include <err.h>
#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

#include <dat2/dat_registry.h>

#include "test/heap.h"

enum {
	CYCLES = 1000,
	/* The pools of stale handles are full by then. */
	WARM_UP = 200,
	/* Less than the smallest block for each cycle. */
	HEAP_SLACK = 8 * (CYCLES - WARM_UP),
	MAX_WAIT_MS = 10000,
};

static void cycle(char *adapter)
{
	void *registry = dlopen("libdat2.so.2", RTLD_NOW | RTLD_LOCAL);
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia;
	DAT_RETURN ret;

	if (!registry)
		errx(EXIT_FAILURE, "%s", dlerror());
	ret = ((DAT_IA_OPENV_FUNC)dlsym(registry, "dat_ia_openv"))(adapter, 8, &async_evd, &ia, 2,
								   0, DAT_TRUE);
	if (!ret)
		ret = ((DAT_IA_CLOSE_FUNC)dlsym(registry, "dat_ia_close"))(ia,
									   DAT_CLOSE_GRACEFUL_FLAG);
	if (ret || dlclose(registry))
		errx(EXIT_FAILURE, "a cycle ended with %#x", ret);
}

static size_t count(const char *pattern)
{
	glob_t found = { 0 };
	size_t paths = glob(pattern, 0, NULL, &found) ? 0 : found.gl_pathc;

	globfree(&found);
	return paths;
}

/* A thread that has been joined is listed for a moment longer. */
static void expect_count(const char *pattern, size_t expected)
{
	for (int ms = 0; count(pattern) > expected; ms++) {
		if (ms == MAX_WAIT_MS)
			errx(EXIT_FAILURE, "%s: %zu, up from %zu", pattern, count(pattern),
			     expected);
		usleep(1000);
	}
}

int main(int argc, char **argv)
{
	static const char *const patterns[] = { "/proc/self/fd/*", "/proc/self/task/*",
						"/proc/self/map_files/*" };
	size_t before[sizeof(patterns) / sizeof(*patterns)], heap;
	const size_t kinds = sizeof(before) / sizeof(*before);

	if (argc != 2)
		errx(2, "usage: reload ADAPTER");
	for (int i = 0; i < WARM_UP; i++)
		cycle(argv[1]);
	for (size_t i = 0; i < kinds; i++)
		before[i] = count(patterns[i]);
	heap = heap_in_use();
	for (int i = WARM_UP; i < CYCLES; i++)
		cycle(argv[1]);
	if (heap_in_use() > heap + HEAP_SLACK)
		errx(EXIT_FAILURE, "the heap grew by %zu bytes", heap_in_use() - heap);
	for (size_t i = 0; i < kinds; i++)
		expect_count(patterns[i], before[i]);
	return EXIT_SUCCESS;
}
