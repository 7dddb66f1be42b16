/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening and closing adapters, and asking whether two are related. */
#include <string.h>

#include "dat/registry.h"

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

static DAT_RETURN open_ia(struct datr_provider *provider, DAT_COUNT async_evd_qlen,
			  DAT_EVD_HANDLE *async_evd, DAT_IA_HANDLE *ia)
{
	const DAT_PROVIDER *table = provider->table;
	DAT_EVD_HANDLE given_evd = *async_evd;
	DAT_IA_HANDLE object, handle;
	DAT_RETURN ret;

	if (!table->ia_open_func || !table->ia_close_func)
		return datr_error(DAT_NOT_IMPLEMENTED, DAT_NO_SUBTYPE);
	/* The name's address tells a provider which of its tables of one name is meant. */
	ret = table->ia_open_func((DAT_NAME_PTR)table->device_name, async_evd_qlen, async_evd,
				  &object);
	if (ret)
		return ret;
	handle = datr_handle_add(object, provider);
	if (!handle) {
		table->ia_close_func(object, DAT_CLOSE_ABRUPT_FLAG);
		*async_evd = given_evd;
		return datr_error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_DEVICE);
	}
	*ia = handle;
	return DAT_SUCCESS;
}

DAT_RETURN dat_ia_openv(DAT_NAME_PTR name, DAT_COUNT async_evd_qlen, DAT_EVD_HANDLE *async_evd,
			DAT_IA_HANDLE *ia, DAT_UINT32 major, DAT_UINT32 minor,
			DAT_BOOLEAN thread_safe)
{
	struct datr_provider *provider;
	DAT_PROVIDER_INFO request;
	DAT_RETURN ret;

	if (!datr_make_request(&request, name, major, minor, thread_safe))
		return datr_error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG1);
	if (!ia)
		return datr_error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA);
	if (!async_evd)
		return datr_error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
	if (*async_evd && *async_evd != DAT_EVD_ASYNC_EXISTS && datr_is_number(*async_evd))
		return datr_error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_EVD_ASYNC);

	ret = datr_provider_get(&request, &provider);
	if (!ret) {
		ret = open_ia(provider, async_evd_qlen, async_evd, ia);
		if (ret)
			datr_provider_put(provider);
	}
	datr_log(DATR_LOG_CONSUMER, "%s: open as u%u.%u %sthreadsafe: %#x", name, major, minor,
		 thread_safe ? "" : "non", ret);
	return ret;
}

DAT_RETURN dat_ia_close(DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags)
{
	struct datr_provider *provider = datr_handle_begin_close(ia);
	DAT_RETURN ret;

	if (!provider)
		return datr_error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA);
	ret = provider->table->ia_close_func(datr_ia(ia), flags);
	datr_log(DATR_LOG_CONSUMER, "%s: close: %#x", provider->info.ia_name, ret);
	datr_handle_end_close(ia, !ret);
	if (!ret)
		datr_provider_put(provider);
	return ret;
}

/*
 * Only an open adapter can answer, so this opens one for the question. An adapter that exists but
 * will not open, perhaps the failed half of a pair, has no opinion.
 */
static DAT_RETURN ask_related(DAT_NAME_PTR name, DAT_NAME_PTR other, DAT_HA_RELATIONSHIP *opinion)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia, object;
	DAT_BOOLEAN related;
	DAT_RETURN ret;

	*opinion = DAT_HA_UNKNOWN;
	ret = dat_ia_open(name, 1, &async_evd, &ia);
	if (ret)
		return DAT_GET_TYPE(ret) == DAT_PROVIDER_NOT_FOUND ? ret : DAT_SUCCESS;
	object = datr_ia(ia);
	if (object && DAT_HANDLE_TO_PROVIDER(object)->ia_ha_related_func &&
	    DAT_IA_HA_RELATED(object, other, &related) == DAT_SUCCESS)
		*opinion = related ? DAT_HA_TRUE : DAT_HA_FALSE;
	return dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG);
}

DAT_RETURN dat_registry_providers_related(DAT_NAME_PTR name1, DAT_NAME_PTR name2,
					  DAT_HA_RELATIONSHIP *relationship)
{
	DAT_HA_RELATIONSHIP first, second;
	DAT_RETURN ret;

	if (!name1 || strlen(name1) >= DAT_NAME_MAX_LENGTH)
		return datr_error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG1);
	if (!name2 || strlen(name2) >= DAT_NAME_MAX_LENGTH)
		return datr_error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
	if (!relationship)
		return datr_error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
	ret = ask_related(name1, name2, &first);
	if (ret)
		return ret;
	ret = ask_related(name2, name1, &second);
	if (ret)
		return ret;

	if (first == DAT_HA_UNKNOWN)
		*relationship = second;
	else if (second == DAT_HA_UNKNOWN || second == first)
		*relationship = first;
	else
		*relationship = DAT_HA_CONFLICTING;
	return DAT_SUCCESS;
}
