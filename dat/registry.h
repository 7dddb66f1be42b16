/* SPDX-License-Identifier: BSD-2-Clause */
/* What the parts of the registry share. */
#ifndef DAT_REGISTRY_PRIVATE_H
#define DAT_REGISTRY_PRIVATE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include <dat2/dat_anydapl.h>
#include <dat2/dat_registry.h>

static inline DAT_RETURN datr_error(DAT_RETURN_TYPE type, DAT_RETURN_SUBTYPE subtype)
{
	return DAT_CLASS_ERROR | type | subtype;
}

/* log.c */

/* The bits of DAT_DBG_TYPE. */
enum datr_log_type {
	DATR_LOG_ERROR = 0x01,
	DATR_LOG_GENERAL = 0x02,
	DATR_LOG_CONF = 0x04,
	DATR_LOG_LOADING = 0x08,
	DATR_LOG_PROVIDER = 0x10,
	DATR_LOG_CONSUMER = 0x20,
};

void datr_log(enum datr_log_type type, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
void datr_log_fault(const char *path, unsigned int line, const char *cause);
/* False if an adapter of another name has already failed to open for the same cause. */
bool datr_is_first_with(const char *name, const char *cause);

struct datr_text {
	char text[1024];
};

/* The names of a return value's type and subtype. */
struct datr_text datr_return_text(DAT_RETURN ret);

/* lock.c */

/* Protects the registry's tables. No provider is called with it held. */
void datr_lock(void);
void datr_unlock(void);
/* Serializes providers' init and fini calls. Taken before datr_lock(). */
void datr_lock_loading(void);
void datr_unlock_loading(void);

/* parse.c and conf.c */

/* Parses `text` into the entries and errors of an empty `conf`. ENOMEM: some are missing. */
int datr_parse(DAT_EXT_CONF *conf, const char *text, size_t size);
/* Returns ENOMEM or 0. */
int datr_add_fault(DAT_EXT_CONF *conf, unsigned int line, const char *cause);

static inline bool datr_is_passed_over(const DAT_EXT_ENTRY *entry)
{
	return entry->use == DAT_EXT_ENTRY_NONDEFAULT || entry->use == DAT_EXT_ENTRY_KERNEL ||
	       entry->use == DAT_EXT_ENTRY_HIDDEN;
}

bool datr_same_info(const DAT_PROVIDER_INFO *a, const DAT_PROVIDER_INFO *b);
/* Call these two only after dat_ext_conf() has succeeded. */
/* The first usable entry of that name, or NULL. */
const DAT_EXT_ENTRY *datr_entry_named(const char *name);
/* The errors of a later file are reported only when a name is looked up in that file. */
void datr_report_faults_for(const char *name);

/* load.c */

/* Our core's open call, which also takes field 7 of the entry that the fallback replaces. */
typedef DAT_RETURN (*datr_open_instead_func)(DAT_NAME_PTR name, DAT_COUNT async_evd_qlen,
					     DAT_EVD_HANDLE *async_evd, DAT_IA_HANDLE *ia,
					     const char *replaced);

struct datr_library {
	DAT_PROVIDER_INIT_FUNC init;
	DAT_PROVIDER_FINI_FUNC fini;
	DAT_PROVIDER_PARAMS_FUNC params;
	bool uses_core;
	datr_open_instead_func open_instead;
	const char *added_parameters; /* appended to field 7 */
};

/* Loads the entry's library, or our verbs provider in place of one of OFA's that cannot be used. */
bool datr_load(const DAT_EXT_ENTRY *entry, struct datr_library *library, struct datr_text *failure);
bool datr_is_ofa_library(const char *path);
bool datr_is_verbs_library(const char *path);
/* Whether libibverbs, which all of OFA's providers use, could find a device. */
bool datr_has_rdma_device(void);
/* The part of a load failure's text that is about the last library tried. */
const char *datr_last_failure(const struct datr_text *failure);

/* provider.c */

struct datr_provider {
	struct datr_provider *next;
	DAT_PROVIDER_INFO info;
	const DAT_PROVIDER *table;
	/* Both are empty for a provider that the registry did not start. */
	const DAT_EXT_ENTRY *entry;
	struct datr_library library;
	unsigned int users;
};

/*
 * Finds or starts the provider that serves `request`, and holds a reference until the matching put.
 */
DAT_RETURN datr_provider_get(const DAT_PROVIDER_INFO *request, struct datr_provider **provider,
			     struct datr_text *failure);
/* Like datr_provider_get(), for one entry. It logs a failure itself. */
DAT_RETURN datr_provider_get_entry(const DAT_EXT_ENTRY *entry, struct datr_provider **provider);
void datr_provider_put(struct datr_provider *provider);

/* ia.c */

enum datr_presence {
	DATR_ABSENT, /* DAT_FALLBACK would take its place */
	DATR_FAILS,
	DATR_OPENS,
};

/* Opens and closes the adapter that a program gets for a listed entry. */
enum datr_presence datr_try_entry(const DAT_EXT_ENTRY *entry);

/* handle.c */

/* Handles below this are IA numbers. No object has such a low address. */
#define DATR_IA_LIMIT 65536

/* The provider's pointer for each IA number. Hidden, so that a look-up is one load. */
extern _Atomic(DAT_IA_HANDLE) datr_ias[DATR_IA_LIMIT] __attribute__((visibility("hidden")));

static inline bool datr_is_number(DAT_HANDLE handle)
{
	return (uintptr_t)handle < DATR_IA_LIMIT;
}

/* These three give the provider's object, or NULL if the handle is not of their kind. */
static inline DAT_HANDLE datr_ia(DAT_IA_HANDLE handle)
{
	if (!datr_is_number(handle))
		return NULL;
	return atomic_load_explicit(&datr_ias[(uintptr_t)handle], memory_order_acquire);
}

static inline DAT_HANDLE datr_object(DAT_HANDLE handle)
{
	return datr_is_number(handle) ? NULL : handle;
}

static inline DAT_HANDLE datr_ia_or_object(DAT_HANDLE handle)
{
	return datr_is_number(handle) ? datr_ia(handle) : handle;
}

/* Assigns a handle to an open IA. Returns NULL if none is free. */
DAT_IA_HANDLE datr_handle_add(DAT_IA_HANDLE object, struct datr_provider *provider);
/*
 * Claims an IA for closing, which only one caller can. Returns its provider, or NULL for a bad
 * handle.
 */
struct datr_provider *datr_handle_begin_close(DAT_IA_HANDLE handle);
void datr_handle_end_close(DAT_IA_HANDLE handle, bool closed);

/* open.c */

/* A way to open an adapter. Callers embed this in a structure that holds their arguments. */
struct datr_opener {
	/* On success it keeps the reference to `provider`. */
	DAT_RETURN (*open)(struct datr_opener *opener, struct datr_provider *provider);
	/* While DAT_FALLBACK is tried: the entry that was asked for, if there is one. */
	const DAT_EXT_ENTRY *replaced;
	bool is_trial; /* the program has not asked for this adapter */
};

/* Opens the adapter that serves `request`, or else that of DAT_FALLBACK. */
DAT_RETURN datr_open(struct datr_opener *opener, const DAT_PROVIDER_INFO *request);
/* These two never use the fallback. */
DAT_RETURN datr_open_exactly(struct datr_opener *opener, const DAT_PROVIDER_INFO *request);
DAT_RETURN datr_open_entry(struct datr_opener *opener, const DAT_EXT_ENTRY *entry);
/* Never uses the fallback, and does not log a failure. */
enum datr_presence datr_try_open(struct datr_opener *opener, const DAT_PROVIDER_INFO *request);
/* The entry that DAT_FALLBACK names, or NULL. Call it after dat_ext_conf() has succeeded. */
const DAT_EXT_ENTRY *datr_fallback_entry(void);

/* Returns false if `name` is not a valid adapter name. */
bool datr_make_request(DAT_PROVIDER_INFO *request, const char *name, DAT_UINT32 major,
		       DAT_UINT32 minor, DAT_BOOLEAN thread_safe);

#endif
