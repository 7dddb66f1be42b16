/* SPDX-License-Identifier: BSD-2-Clause */
/* Making the libraries' allocations and system calls fail, one at a time. */
#ifndef INJECT_H
#define INJECT_H

#include <stdatomic.h>

#include "test/conformance/fixture.h"

enum {
	MAX_SITES = 512
};

/* A place where a library calls the C library. */
struct site {
	const void *address;
	const char *function;
	unsigned int calls;
	bool polls; /* how often it is reached depends on timing */
	bool keeps; /* what it allocates stays after the last close, by design */
};

/* Shared with the process of each trial. */
struct plan {
	bool counting; /* count the calls, and fail none */
	struct site sites[MAX_SITES];
	unsigned int num_sites;
	const void *target_site;
	atomic_int calls_to_skip;
	atomic_bool injected;
};

extern struct plan *plan;

/* calls.c */
/* The wrapper for that function of the C library, or NULL. */
void (*wrapper_for(const char *name))(void);
/* After the last close: the libraries hold no mapping, and only the memory that they keep. */
void expect_all_returned(void);

/* rebind.c */
/* Redirects the calls of our loaded libraries to the wrappers. */
void rebind_libraries(void);

/* main.c */
/*
 * Call it when something has failed. That is allowed once, if the failure was injected, and
 * injection then stops.
 */
void expect_injected(const char *what);
bool failure_was_injected(void);
/* For a connect: a listener that has no descriptor leaves its clients waiting. */
DAT_TIMEOUT connect_timeout(void);

/* lifecycle.c */
/* Uses two adapters from open to close. Whatever fails is tried again, and must then work. */
void run_life_cycle(char *active, char *passive);

#endif
