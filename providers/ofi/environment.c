/* SPDX-License-Identifier: BSD-2-Clause */
/* The variables that libfabric sees while it starts, and while it creates some endpoints. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "providers/ofi/fab.h"

static struct setting {
	const char *name;
	char *entry;
	bool is_default; /* the program's own value stands */
	char *replaced;	 /* the program's own entry, if it had one */
} settings[] = {
	/* libinfinipath would take over SIGSEGV, SIGINT, SIGTERM and others, and exit from them. */
	{ "IPATH_NO_BACKTRACE", (char[]){ "IPATH_NO_BACKTRACE=1" }, false, NULL },
	/* The cache patches the C library's memory calls. */
	{ "FI_MR_CACHE_MAX_COUNT", (char[]){ "FI_MR_CACHE_MAX_COUNT=0" }, false, NULL },
	{ "FI_MR_CACHE_MONITOR", (char[]){ "FI_MR_CACHE_MONITOR=disabled" }, false, NULL },
	/* It listens on every address, and a close waits for ever if "localhost" is unknown. */
	{ "FI_VERBS_DGRAM_USE_NAME_SERVER", (char[]){ "FI_VERBS_DGRAM_USE_NAME_SERVER=0" }, false,
	  NULL },
	/* Over tcp, rxm would fill 4,096 buffers of 16 KiB for each endpoint. */
	{ "FI_OFI_RXM_MSG_RX_SIZE", (char[]){ "FI_OFI_RXM_MSG_RX_SIZE=128" }, true, NULL },
	/* rxm asks verbs for 256 completions for each. Soft-RoCE's queues hold only 32,767. */
	{ "FI_UNIVERSE_SIZE", (char[]){ "FI_UNIVERSE_SIZE=120" }, true, NULL },
	/* See needs_shared_receives(). rxm reads it for each endpoint. */
	{ "FI_OFI_RXM_USE_SRX", (char[]){ "FI_OFI_RXM_USE_SRX=1" }, true, NULL },
};

enum {
	NUM_SETTINGS = sizeof(settings) / sizeof(settings[0])
};

/* Where the variable is in `list`, or else the NULL at its end. */
static char **find(char **list, const char *name)
{
	size_t length = strlen(name);

	while (*list && (strncmp(*list, name, length) != 0 || (*list)[length] != '='))
		list++;
	return list;
}

/* They go into a copy, because setenv() could free the array under a thread that is in getenv(). */
int fab_override_environment(void)
{
	/* Never freed. If it is still the environment at another try, it still has room. */
	static char **copy;
	char **own = environ;

	if (!copy || copy != own) {
		size_t count = 0;

		while (own && own[count])
			count++;
		copy = calloc(count + NUM_SETTINGS + 1, sizeof(*copy));
		if (!copy)
			return ENOMEM;
		for (size_t i = 0; i < count; i++)
			copy[i] = own[i];
	}
	for (size_t i = 0; i < NUM_SETTINGS; i++) {
		char **slot = find(copy, settings[i].name);

		settings[i].replaced = *slot;
		if (!*slot || !settings[i].is_default)
			*slot = settings[i].entry;
	}
	/* Pairs with the dependent loads of a thread that is in getenv(). */
	__atomic_store_n(&environ, copy, __ATOMIC_RELEASE);
	return 0;
}

/*
 * Anything may have called setenv() meanwhile, which frees earlier arrays, so only the current one
 * can be used. Removing or replacing an entry frees nothing.
 */
void fab_restore_environment(void)
{
	for (const struct setting *s = settings; s < settings + NUM_SETTINGS; s++) {
		if (getenv(s->name) != strchr(s->entry, '=') + 1)
			continue;
		if (s->replaced)
			putenv(s->replaced);
		else
			unsetenv(s->name);
	}
}
