/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Opens an adapter, has another thread change the environment while libfabric starts, and prints
 * the result. With no adapter it only makes the change, which must print the same.
 */
#include <err.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <dat2/udat.h>

enum {
	/* Enough that the C library has to move its array. */
	ADDED = 200,
	TRIES = 3,
};

static const char *change;
static bool has_changed;

static char *look_up(const char *name)
{
	size_t length = strlen(name);

	for (char **entry = environ; entry && *entry; entry++)
		if (!strncmp(*entry, name, length) && (*entry)[length] == '=')
			return *entry + length + 1;
	return NULL;
}

static void *make_change(void *unused)
{
	char name[32];

	if (!strcmp(change, "add")) {
		for (int i = 0; i < ADDED; i++) {
			snprintf(name, sizeof(name), "ADDED_%d", i);
			setenv(name, "new", 1);
		}
	} else if (!strcmp(change, "replace")) {
		setenv("OLD", "new", 1);
	} else if (!strcmp(change, "remove")) {
		unsetenv("OLD");
	} else if (!strcmp(change, "settings")) {
		setenv("IPATH_NO_BACKTRACE", "1", 1);
		unsetenv("FI_MR_CACHE_MAX_COUNT");
	} else if (!strcmp(change, "clear")) {
		clearenv();
	}
	return unused;
}

static void expect(const char *name, const char *value)
{
	const char *seen = look_up(name);

	if (!seen || strcmp(seen, value) != 0)
		errx(EXIT_FAILURE, "libfabric sees %s=%s", name, seen ? seen : "(unset)");
}

/* libfabric reads FI_PROVIDER as it starts, after the settings. */
__attribute__((visibility("default"))) char *getenv(const char *name)
{
	char *value = look_up(name);
	pthread_t thread;

	if (has_changed || strcmp(name, "FI_PROVIDER") != 0)
		return value;
	has_changed = true;
	expect("IPATH_NO_BACKTRACE", "1");
	expect("FI_MR_CACHE_MAX_COUNT", "0");
	expect("FI_MR_CACHE_MONITOR", "disabled");
	if (pthread_create(&thread, NULL, make_change, NULL) || pthread_join(thread, NULL))
		errx(EXIT_FAILURE, "no thread");
	return value;
}

static bool opens(char *adapter)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia;

	return !dat_ia_open(adapter, 1, &async_evd, &ia) &&
	       !dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG);
}

int main(int argc, char **argv)
{
	int opened = 0;

	if (argc != 2 && argc != 3)
		errx(EXIT_FAILURE, "usage: environment CHANGE [ADAPTER]");
	/* This also puts the array on the heap, where a later setenv() frees it. */
	setenv("OLD", "old", 1);
	setenv("FI_MR_CACHE_MAX_COUNT", "7", 1);
	change = argv[1];
	if (argc == 2)
		make_change(NULL);
	for (int i = 0; argc == 3 && i < TRIES; i++)
		opened += opens(argv[2]);
	for (char **entry = environ; entry && *entry; entry++)
		puts(*entry);
	fflush(stdout);
	fprintf(stderr, "%d opened, %s\n", opened, has_changed ? "changed" : "unchanged");
	return EXIT_SUCCESS;
}
