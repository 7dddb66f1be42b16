/* SPDX-License-Identifier: BSD-2-Clause */
/* The registered providers: choosing one for a request, starting it and stopping it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "dat/registry.h"

#define OWN_PROVIDER_ID "anydapl."

/* How well an adapter matches a request, from worst to best. */
enum fit {
	WRONG_NAME,
	WRONG_MAJOR,
	WRONG_MINOR,
	WRONG_THREAD_SAFETY,
	COMPATIBLE,
	EXACT
};

struct search {
	const DAT_EXT_CONF *conf;
	const DAT_PROVIDER_INFO *request;
	enum fit best;
	DAT_PROVIDER_INFO nearest;
	/* Why the first matching entry did not start. */
	struct datr_text *failure;
};

static struct datr_provider *providers;

static struct datr_provider **find(const DAT_PROVIDER_INFO *info)
{
	struct datr_provider **link = &providers;

	while (*link && !datr_same_info(&(*link)->info, info))
		link = &(*link)->next;
	return link;
}

static DAT_RETURN check_registration(const DAT_PROVIDER *table, const DAT_PROVIDER_INFO *info)
{
	if (!table)
		return datr_error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG1);
	if (!info || !memchr(info->ia_name, '\0', sizeof(info->ia_name)))
		return datr_error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
	return DAT_SUCCESS;
}

DAT_RETURN dat_registry_add_provider(const DAT_PROVIDER *provider, const DAT_PROVIDER_INFO *info)
{
	DAT_RETURN ret = check_registration(provider, info);
	struct datr_provider *added, **link;

	if (ret)
		return ret;
	added = calloc(1, sizeof(*added));
	if (!added)
		return datr_error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY);
	added->info = *info;
	added->table = provider;

	datr_lock();
	link = find(info);
	if (*link) {
		ret = datr_error(DAT_PROVIDER_ALREADY_REGISTERED, DAT_NO_SUBTYPE);
		free(added);
	} else {
		*link = added;
	}
	datr_unlock();
	datr_log(DATR_LOG_PROVIDER, "%s: add provider: %s", info->ia_name,
		 datr_return_text(ret).text);
	return ret;
}

static DAT_RETURN remove_provider(const DAT_PROVIDER *table, const DAT_PROVIDER_INFO *info)
{
	struct datr_provider **link, *provider;
	DAT_RETURN ret = DAT_SUCCESS;

	datr_lock();
	link = find(info);
	provider = *link;
	if (!provider || provider->table != table) {
		ret = datr_error(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED);
	} else if (provider->users) {
		ret = datr_error(DAT_PROVIDER_IN_USE, DAT_NO_SUBTYPE);
	} else {
		*link = provider->next;
		free(provider);
	}
	datr_unlock();
	return ret;
}

DAT_RETURN dat_registry_remove_provider(const DAT_PROVIDER *provider, const DAT_PROVIDER_INFO *info)
{
	DAT_RETURN ret = check_registration(provider, info);

	if (ret)
		return ret;
	ret = remove_provider(provider, info);
	datr_log(DATR_LOG_PROVIDER, "%s: remove provider: %s", info->ia_name,
		 datr_return_text(ret).text);
	return ret;
}

static enum fit fit_of(const DAT_PROVIDER_INFO *offer, const DAT_PROVIDER_INFO *request)
{
	if (strcmp(offer->ia_name, request->ia_name) != 0)
		return WRONG_NAME;
	if (offer->dapl_version_major != request->dapl_version_major)
		return WRONG_MAJOR;
	if (offer->dapl_version_minor < request->dapl_version_minor)
		return WRONG_MINOR;
	if (request->is_thread_safe && !offer->is_thread_safe)
		return WRONG_THREAD_SAFETY;
	return datr_same_info(offer, request) ? EXACT : COMPATIBLE;
}

static enum fit consider(struct search *search, const DAT_PROVIDER_INFO *offer)
{
	enum fit fit = fit_of(offer, search->request);

	if (fit > search->best) {
		search->best = fit;
		search->nearest = *offer;
	}
	return fit;
}

/* Takes a reference to the provider registered as `info`, if there is one. */
static struct datr_provider *use(const DAT_PROVIDER_INFO *info)
{
	struct datr_provider *provider;

	datr_lock();
	provider = *find(info);
	if (provider)
		provider->users++;
	datr_unlock();
	return provider;
}

static void initialize(const struct datr_library *library, const DAT_PROVIDER_INFO *info,
		       const char *parameters)
{
	char *joined;

	if (!*library->added_parameters) {
		library->init(info, parameters);
	} else if (asprintf(&joined, "%s%s", parameters, library->added_parameters) >= 0) {
		/* Only our own provider gets added parameters, and it copies them. */
		library->init(info, joined);
		free(joined);
	}
}

static struct datr_provider *start(const DAT_EXT_ENTRY *entry, const DAT_PROVIDER_INFO *info,
				   struct datr_text *first_failure)
{
	struct datr_provider *provider;
	struct datr_library library;
	struct datr_text failure;

	if (datr_load(entry, &library, &failure)) {
		initialize(&library, info, entry->parameters);
		provider = use(info);
		if (provider) {
			provider->entry = entry;
			provider->library = library;
			return provider;
		}
		snprintf(failure.text, sizeof(failure.text),
			 "%s did not register the adapter, given \"%s\"", entry->library,
			 entry->parameters);
	}
	datr_log(DATR_LOG_LOADING, "%s: %s", info->ia_name, failure.text);
	if (!first_failure->text[0])
		*first_failure = failure;
	return NULL;
}

/* Our own providers are thread-safe whatever their entry says. */
static bool is_own(const DAT_EXT_ENTRY *entry)
{
	return !strncmp(entry->provider_version, OWN_PROVIDER_ID, strlen(OWN_PROVIDER_ID));
}

/*
 * A 1.x entry also matches a request for 2.0, at a lower rank than 2.0 entries. In that case
 * `offer` is changed.
 */
static bool fits(struct search *search, DAT_PROVIDER_INFO *offer, enum fit wanted)
{
	enum fit fit = consider(search, offer);

	if (fit != WRONG_MAJOR || offer->dapl_version_major != 1)
		return fit == wanted;
	offer->dapl_version_major = DAT_VERSION_MAJOR;
	offer->dapl_version_minor = DAT_VERSION_MINOR;
	if (fit_of(offer, search->request) >= COMPATIBLE)
		return wanted == COMPATIBLE;
	consider(search, offer);
	return false;
}

static struct datr_provider *search_entries(struct search *search, enum fit wanted)
{
	for (const DAT_EXT_ENTRY *entry = search->conf->entries; entry; entry = entry->next) {
		DAT_PROVIDER_INFO info = entry->info;
		struct datr_provider *provider;

		if (is_own(entry) && search->request->is_thread_safe)
			info.is_thread_safe = DAT_TRUE;
		if (datr_is_passed_over(entry) || !fits(search, &info, wanted))
			continue;
		provider = use(&info);
		if (!provider)
			provider = start(entry, &info, search->failure);
		if (provider)
			return provider;
	}
	return NULL;
}

/* A program may register a provider of its own, with no entry. */
static struct datr_provider *search_registered(struct search *search, enum fit wanted)
{
	struct datr_provider *provider;

	datr_lock();
	provider = providers;
	while (provider && consider(search, &provider->info) != wanted)
		provider = provider->next;
	if (provider)
		provider->users++;
	datr_unlock();
	return provider;
}

static void explain_name(const char *const *paths, struct datr_text *failure)
{
	snprintf(failure->text, sizeof(failure->text), "%s has no usable entry of that name",
		 *paths);
	while (*++paths) {
		size_t used = strlen(failure->text);

		snprintf(failure->text + used, sizeof(failure->text) - used, ", nor has %s",
			 *paths);
	}
}

/* Describes why no entry matched. */
static void explain(const struct search *search)
{
	const DAT_PROVIDER_INFO *request = search->request, *nearest = &search->nearest;
	const char *const *paths = search->conf->paths;
	char *text = search->failure->text;
	size_t size = sizeof(search->failure->text);

	if (search->best == WRONG_NAME && *paths)
		explain_name(paths, search->failure);
	else if (search->best == WRONG_NAME)
		snprintf(text, size, "there is no dat.conf, and no default entry has that name");
	else if (search->best == WRONG_THREAD_SAFETY)
		snprintf(text, size,
			 "its entry is nonthreadsafe, and the program asks for threadsafe");
	else
		snprintf(text, size, "its entry is for DAT %u.%u, and the program asks for %u.%u",
			 nearest->dapl_version_major, nearest->dapl_version_minor,
			 request->dapl_version_major, request->dapl_version_minor);
}

DAT_RETURN datr_provider_get(const DAT_PROVIDER_INFO *request, struct datr_provider **provider,
			     struct datr_text *failure)
{
	static const DAT_RETURN_SUBTYPE subtypes[] = {
		[WRONG_NAME] = DAT_NAME_NOT_REGISTERED,
		[WRONG_MAJOR] = DAT_MAJOR_NOT_FOUND,
		[WRONG_MINOR] = DAT_MINOR_NOT_FOUND,
		[WRONG_THREAD_SAFETY] = DAT_THREAD_SAFETY_NOT_FOUND,
		[COMPATIBLE] = DAT_LIBRARY_NOT_LOADED,
		[EXACT] = DAT_LIBRARY_NOT_LOADED,
	};
	struct search search = { .request = request, .failure = failure };
	DAT_RETURN ret = dat_ext_conf(&search.conf);

	failure->text[0] = '\0';
	*provider = NULL;
	if (ret)
		return ret;
	datr_report_faults_for(request->ia_name);
	datr_lock_loading();
	for (enum fit wanted = EXACT; wanted >= COMPATIBLE && !*provider; wanted--) {
		*provider = search_entries(&search, wanted);
		if (!*provider)
			*provider = search_registered(&search, wanted);
	}
	datr_unlock_loading();

	if (*provider)
		return DAT_SUCCESS;
	if (!failure->text[0])
		explain(&search);
	return datr_error(DAT_PROVIDER_NOT_FOUND, subtypes[search.best]);
}

DAT_RETURN datr_provider_get_entry(const DAT_EXT_ENTRY *entry, struct datr_provider **provider)
{
	struct datr_text failure = { "" };

	if (!entry || datr_is_passed_over(entry))
		return datr_error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG1);
	datr_lock_loading();
	*provider = use(&entry->info);
	if (!*provider)
		*provider = start(entry, &entry->info, &failure);
	datr_unlock_loading();

	if (!*provider) {
		datr_log(DATR_LOG_ERROR, "cannot open %s: %s", entry->info.ia_name, failure.text);
		return datr_error(DAT_PROVIDER_NOT_FOUND, DAT_LIBRARY_NOT_LOADED);
	}
	if ((*provider)->entry == entry)
		return DAT_SUCCESS;
	datr_provider_put(*provider);
	return datr_error(DAT_PROVIDER_IN_USE, DAT_NO_SUBTYPE);
}

void datr_provider_put(struct datr_provider *provider)
{
	/* Once the reference is dropped, `provider` can be freed at any time. */
	const DAT_PROVIDER_INFO info = provider->info;
	const DAT_PROVIDER *table = provider->table;
	DAT_PROVIDER_FINI_FUNC fini;

	datr_lock_loading();
	datr_lock();
	fini = --provider->users ? NULL : provider->library.fini;
	datr_unlock();
	if (fini) {
		fini(&info);
		/*
		 * If dat_provider_fini() did not remove the table, remove it so that it is not used
		 * again.
		 */
		remove_provider(table, &info);
	}
	datr_unlock_loading();
}

DAT_RETURN dat_ext_entry_params(const DAT_EXT_ENTRY *entry, DAT_COUNT capacity, DAT_COUNT *count,
				DAT_EXT_PARAM *params)
{
	struct datr_provider *provider;
	DAT_RETURN ret;

	if (capacity < 0)
		return datr_error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
	if (!count)
		return datr_error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
	if (capacity && !params)
		return datr_error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG4);
	ret = datr_provider_get_entry(entry, &provider);
	if (ret)
		return ret;
	if (provider->library.params)
		ret = provider->library.params(provider->table, capacity, count, params);
	else
		ret = datr_error(DAT_NOT_IMPLEMENTED, DAT_NO_SUBTYPE);
	datr_provider_put(provider);
	return ret;
}
