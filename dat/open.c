/* SPDX-License-Identifier: BSD-2-Clause */
/* From a request to an open adapter: saying why there is none, and DAT_FALLBACK. */
#include <stdlib.h>
#include <string.h>

#include "dat/registry.h"

struct outcome {
	DAT_RETURN ret;
	/* There is no such adapter here, as against one that is broken or short of something. */
	bool absent;
	/* Empty if a provider was found, since that gives its own reasons. */
	struct datr_text failure;
};

/* A request that has gone to the fallback, and will for the rest of the process's life. */
struct diversion {
	struct diversion *next;
	DAT_PROVIDER_INFO request;
};

static struct diversion *diversions;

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

/* Those of OFA's providers that look for a device by name call its absence an internal error. */
static bool lacks_device(const struct datr_provider *provider, DAT_RETURN ret)
{
	return DAT_GET_TYPE(ret) == DAT_INVALID_ADDRESS ||
	       (DAT_GET_TYPE(ret) == DAT_INTERNAL_ERROR && provider->entry &&
		datr_is_ofa_library(provider->entry->library));
}

static void open_provider(struct datr_opener *opener, struct datr_provider *provider,
			  struct outcome *outcome)
{
	outcome->failure.text[0] = '\0';
	outcome->ret = opener->open(opener, provider);
	outcome->absent = lacks_device(provider, outcome->ret);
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

static DAT_RETURN report(const DAT_PROVIDER_INFO *request, const struct outcome *outcome)
{
	if (outcome->failure.text[0])
		datr_log(DATR_LOG_ERROR, "cannot open %s: %s", request->ia_name,
			 outcome->failure.text);
	return outcome->ret;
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

/* Says whether `request` was diverted before. With `divert`, it is from now on. */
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
	const char *name = secure_getenv("DAT_FALLBACK");

	if (!name || !*name || !strcmp(name, request->ia_name))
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

	if (dat_ext_conf(&conf))
		return NULL;
	for (const DAT_EXT_ENTRY *entry = conf->entries; entry; entry = entry->next)
		if (!datr_is_passed_over(entry) && !strcmp(entry->info.ia_name, name))
			return entry;
	return NULL;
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
