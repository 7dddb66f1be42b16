/* SPDX-License-Identifier: BSD-2-Clause */
/* Registering a transport, and opening and closing its adapters. */
#ifndef ADAPL_PROVIDER_H
#define ADAPL_PROVIDER_H

#include "dapl/object/ia.h"

/* calls.c */
extern const DAT_PROVIDER adapl_calls;

/* ia_query.c */
void adapl_ia_describe(struct adapl_ia *ia);

/* transport.c */
/* Copies a table of `size` bytes, or says why the entry `name` cannot use it. */
bool adapl_adopt_ops(struct adapl_transport *ops, const struct adapl_transport *transport,
		     size_t size, const char *name);
/* Clears the capabilities whose operations are missing, and says so. */
void adapl_check_caps(struct adapl_ia *ia);

/* provider.c */
struct adapl_instance *adapl_instance_find(const char *name);

/* config.c */
/* `replaced` is field 7 of the entry that this adapter is the DAT_FALLBACK for, or NULL. */
int adapl_config_parse(struct adapl_ia *ia, const char *replaced);
void adapl_config_free(struct adapl_ia *ia);
/* For an open that has refused a parameter: names the variables that may have set it. */
void adapl_config_log_overrides(const struct adapl_ia *ia);

/* fork.c */
int adapl_fork_track(struct adapl_ia *ia);
/*
 * Visits each open adapter with all its locks held. One that stays locked is skipped, since exit()
 * can be called from a signal handler.
 */
void adapl_try_each_open(void (*visit)(struct adapl_ia *ia));
void adapl_fork_forget(struct adapl_ia *ia);

#endif
