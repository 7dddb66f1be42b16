/* SPDX-License-Identifier: BSD-2-Clause */
/* Opens the adapter for a request, reports why that failed, and implements DAT_FALLBACK. */
#include <stdlib.h>
#include <string.h>

#include "dat/registry.h"

struct outcome {
	DAT_RETURN ret;
	/* The adapter does not exist here, as opposed to being broken or out of resources. */
	bool absent;
	/* Empty if a provider was found, since providers log their own errors. */
	struct datr_text failure;
};

/* A request that was redirected to the fallback. That lasts until the process exits. */
struct diversion {
	struct diversion *next;
	DAT_PROVIDER_INFO request;
};

static struct diversion *diversions;

static const char *fallback_name(void)
{
	const char *name = secure_getenv("DAT_FALLBACK");

	return name && *name ? name : NULL;
}

const DAT_EXT_ENTRY *datr_fallback_entry(void)
{
	const char *name = fallback_name();

	return name ? datr_entry_named(name) : NULL;
}

bool datr_make_request(DAT_PROVIDER_INFO *request, const char *name, DAT_UINT32 major,
		       DAT_UINT32 minor, DAT_BOOLEAN thread_safe)
{
	if (!name || strnlen(name, DAT_NAME_MAX_LENGTH) == DAT_NAME_MAX_LENGTH)
		return false;
	*request = (DAT_PROVIDER_INFO){
		.dapl_version_major = major,
		.dapl_version_minor = minor,
		.is_thread_safe = thread_safe ? DAT_TRUE : DAT_FALSE,
	};
	memcpy(request->ia_name, name, strlen(name));
	return true;
}

/* Some OFA providers return DAT_INTERNAL_ERROR when the named device does not exist. */
static bool lacks_device(const struct datr_provider *provider, DAT_RETURN ret)
{
	return DAT_GET_TYPE(ret) == DAT_INVALID_ADDRESS ||
	       (DAT_GET_TYPE(ret) == DAT_INTERNAL_ERROR && provider->entry &&
		datr_is_ofa_library(provider->entry->library));
}

static bool needs_rdma(const DAT_EXT_ENTRY *entry)
{
	return entry &&
	       (datr_is_ofa_library(entry->library) || datr_is_verbs_library(entry->library));
}

/*
 * Stock files have dozens of entries for RDMA devices, and OFA's providers print a line for each.
 * So on a host that has none, only the first of those providers is allowed to print it.
 */
static void open_provider(struct datr_opener *opener, struct datr_provider *provider,
			  struct outcome *outcome)
{
	static _Atomic(const DAT_EXT_ENTRY *) first_absent;
	const DAT_EXT_ENTRY *first = first_absent;
	bool no_device = needs_rdma(provider->entry) && !datr_has_rdma_device();
	bool skips = no_device && (opener->is_trial || (first && first != provider->entry));

	outcome->failure.text[0] = '\0';
	outcome->ret = skips ? datr_error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE) :
			       opener->open(opener, provider);
	outcome->absent = lacks_device(provider, outcome->ret);
	if (no_device && !skips && outcome->absent)
		first_absent = provider->entry;
	if (outcome->ret)
		datr_provider_put(provider);
}

static void attempt(struct datr_opener *opener, const DAT_PROVIDER_INFO *request,
		    struct outcome *outcome)
{
	struct datr_provider *provider;

	outcome->ret = datr_provider_get(request, &provider, &outcome->failure);
	outcome->absent = DAT_GET_TYPE(outcome->ret) == DAT_PROVIDER_NOT_FOUND;
	if (!outcome->ret)
		open_provider(opener, provider, outcome);
	datr_log(DATR_LOG_CONSUMER, "%s: open as u%u.%u %sthreadsafe: %s", request->ia_name,
		 request->dapl_version_major, request->dapl_version_minor,
		 request->is_thread_safe ? "" : "non", datr_return_text(outcome->ret).text);
}

static void report_unknown(const char *name, const char *failure)
{
	datr_log(DATR_LOG_ERROR,
		 "cannot open %s: %s; add the entry that `datinfo --generate %s` prints%s", name,
		 failure, name, fallback_name() ? "" : ", or set DAT_FALLBACK=auto");
}

/* A missing library is reported only for the first entry that names it. */
static DAT_RETURN report(const DAT_PROVIDER_INFO *request, const struct outcome *outcome)
{
	DAT_RETURN_SUBTYPE subtype = DAT_GET_SUBTYPE(outcome->ret);

	if (!outcome->failure.text[0])
		return outcome->ret;
	if (subtype == DAT_NAME_NOT_REGISTERED)
		report_unknown(request->ia_name, outcome->failure.text);
	else if (subtype != DAT_LIBRARY_NOT_LOADED ||
		 datr_is_first_with(request->ia_name, datr_last_failure(&outcome->failure)))
		datr_log(DATR_LOG_ERROR, "cannot open %s: %s", request->ia_name,
			 outcome->failure.text);
	return outcome->ret;
}

enum datr_presence datr_try_open(struct datr_opener *opener, const DAT_PROVIDER_INFO *request)
{
	struct outcome outcome;

	opener->is_trial = true;
	attempt(opener, request, &outcome);
	if (!outcome.ret)
		return DATR_OPENS;
	return outcome.absent ? DATR_ABSENT : DATR_FAILS;
}

DAT_RETURN datr_open_exactly(struct datr_opener *opener, const DAT_PROVIDER_INFO *request)
{
	struct outcome outcome;

	attempt(opener, request, &outcome);
	return report(request, &outcome);
}

DAT_RETURN datr_open_entry(struct datr_opener *opener, const DAT_EXT_ENTRY *entry)
{
	struct datr_provider *provider;
	struct outcome outcome;
	DAT_RETURN ret = datr_provider_get_entry(entry, &provider);

	if (ret)
		return ret;
	open_provider(opener, provider, &outcome);
	return outcome.absent ? datr_error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE) :
				outcome.ret;
}

/* Returns whether `request` was redirected before. With `divert`, also marks it as redirected. */
static bool was_diverted(const DAT_PROVIDER_INFO *request, bool divert)
{
	struct diversion **link = &diversions;
	bool found;

	datr_lock();
	while (*link && !datr_same_info(&(*link)->request, request))
		link = &(*link)->next;
	found = *link;
	if (!found && divert) {
		*link = malloc(sizeof(**link));
		if (*link)
			**link = (struct diversion){ .request = *request };
	}
	datr_unlock();
	return found;
}

/* Returns false if there is nothing else to try. */
static bool find_fallback(const DAT_PROVIDER_INFO *request, DAT_PROVIDER_INFO *fallback)
{
	const char *name = fallback_name();

	if (!name || !strcmp(name, request->ia_name))
		return false;
	if (datr_make_request(fallback, name, request->dapl_version_major,
			      request->dapl_version_minor, request->is_thread_safe))
		return true;
	datr_log(DATR_LOG_ERROR, "DAT_FALLBACK is longer than an adapter's name can be");
	return false;
}

static const DAT_EXT_ENTRY *entry_named(const char *name)
{
	const DAT_EXT_CONF *conf;

	return dat_ext_conf(&conf) ? NULL : datr_entry_named(name);
}

DAT_RETURN datr_open(struct datr_opener *opener, const DAT_PROVIDER_INFO *request)
{
	struct outcome first, second;
	DAT_PROVIDER_INFO fallback;

	if (!find_fallback(request, &fallback))
		return datr_open_exactly(opener, request);
	if (was_diverted(request, false)) {
		opener->replaced = entry_named(request->ia_name);
		return datr_open_exactly(opener, &fallback);
	}
	attempt(opener, request, &first);
	if (!first.absent)
		return first.ret;

	opener->replaced = entry_named(request->ia_name);
	attempt(opener, &fallback, &second);
	if (second.ret) {
		report(request, &first);
		datr_log(DATR_LOG_ERROR, "cannot use DAT_FALLBACK=%s in place of %s: %s",
			 fallback.ia_name, request->ia_name,
			 second.failure.text[0] ? second.failure.text :
						  datr_return_text(second.ret).text);
		return first.ret;
	}
	if (!was_diverted(request, true))
		datr_log(DATR_LOG_ERROR, "using DAT_FALLBACK=%s in place of %s: %s",
			 fallback.ia_name, request->ia_name,
			 first.failure.text[0] ? first.failure.text : "it has no device here");
	return DAT_SUCCESS;
}
