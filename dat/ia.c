/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening and closing adapters, and asking whether two are related. */
#include <string.h>

#include "dat/registry.h"

/* The arguments of an open. */
struct opening {
	struct datr_opener opener;
	DAT_COUNT async_evd_qlen;
	DAT_EVD_HANDLE *async_evd;
	DAT_IA_HANDLE *ia;
};

static DAT_RETURN open_ia(struct datr_opener *opener, struct datr_provider *provider)
{
	const struct opening *opening = (struct opening *)opener;
	const DAT_PROVIDER *table = provider->table;
	/*
	 * A provider with several tables of the same name tells them apart by the name's address.
	 */
	DAT_NAME_PTR name = (DAT_NAME_PTR)table->device_name;
	DAT_EVD_HANDLE async_evd = *opening->async_evd;
	DAT_IA_HANDLE object, handle;
	DAT_RETURN ret;

	if (!table->ia_open_func || !table->ia_close_func)
		return datr_error(DAT_NOT_IMPLEMENTED, DAT_NO_SUBTYPE);
	if (opener->replaced && provider->library.open_instead)
		ret = provider->library.open_instead(name, opening->async_evd_qlen, &async_evd,
						     &object, opener->replaced->parameters);
	else
		ret = table->ia_open_func(name, opening->async_evd_qlen, &async_evd, &object);
	if (ret)
		return ret;
	handle = datr_handle_add(object, provider);
	if (!handle) {
		table->ia_close_func(object, DAT_CLOSE_ABRUPT_FLAG);
		return datr_error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_DEVICE);
	}
	*opening->async_evd = async_evd;
	*opening->ia = handle;
	return DAT_SUCCESS;
}

static DAT_RETURN check_outputs(const DAT_EVD_HANDLE *async_evd, const DAT_IA_HANDLE *ia)
{
	if (!ia)
		return datr_error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA);
	if (!async_evd)
		return datr_error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
	if (*async_evd && *async_evd != DAT_EVD_ASYNC_EXISTS && datr_is_number(*async_evd))
		return datr_error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_EVD_ASYNC);
	return DAT_SUCCESS;
}

DAT_RETURN dat_ia_openv(DAT_NAME_PTR name, DAT_COUNT async_evd_qlen, DAT_EVD_HANDLE *async_evd,
			DAT_IA_HANDLE *ia, DAT_UINT32 major, DAT_UINT32 minor,
			DAT_BOOLEAN thread_safe)
{
	struct opening opening = { { .open = open_ia }, async_evd_qlen, async_evd, ia };
	DAT_RETURN ret = check_outputs(async_evd, ia);
	DAT_PROVIDER_INFO request;

	if (!datr_make_request(&request, name, major, minor, thread_safe))
		return datr_error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG1);
	return ret ? ret : datr_open(&opening.opener, &request);
}

DAT_RETURN dat_ext_entry_open(const DAT_EXT_ENTRY *entry, DAT_COUNT async_evd_qlen,
			      DAT_EVD_HANDLE *async_evd, DAT_IA_HANDLE *ia)
{
	struct opening opening = { { .open = open_ia }, async_evd_qlen, async_evd, ia };
	DAT_RETURN ret = check_outputs(async_evd, ia);

	return ret ? ret : datr_open_entry(&opening.opener, entry);
}

DAT_RETURN dat_ia_close(DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags)
{
	struct datr_provider *provider = datr_handle_begin_close(ia);
	DAT_RETURN ret;

	if (!provider)
		return datr_error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA);
	ret = provider->table->ia_close_func(datr_ia(ia), flags);
	datr_log(DATR_LOG_CONSUMER, "%s: close: %s", provider->info.ia_name,
		 datr_return_text(ret).text);
	datr_handle_end_close(ia, !ret);
	if (!ret)
		datr_provider_put(provider);
	return ret;
}

enum datr_presence datr_try_entry(const DAT_EXT_ENTRY *entry)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
	struct opening opening = { { .open = open_ia }, 1, &async_evd, &ia };
	enum datr_presence presence = datr_try_open(&opening.opener, &entry->info);

	if (presence == DATR_OPENS)
		dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG);
	return presence;
}

/*
 * Only an open adapter can answer, so this opens one. An adapter that exists but does not open,
 * such as the failed half of a pair, gives no answer.
 */
static DAT_RETURN ask_related(DAT_NAME_PTR name, DAT_NAME_PTR other, DAT_HA_RELATIONSHIP *answer)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia, object;
	struct opening opening = { { .open = open_ia }, 1, &async_evd, &ia };
	DAT_PROVIDER_INFO request;
	DAT_BOOLEAN related;
	DAT_RETURN ret;

	*answer = DAT_HA_UNKNOWN;
	datr_make_request(&request, name, DAT_VERSION_MAJOR, DAT_VERSION_MINOR, DAT_FALSE);
	ret = datr_open_exactly(&opening.opener, &request);
	if (ret)
		return DAT_GET_TYPE(ret) == DAT_PROVIDER_NOT_FOUND ? ret : DAT_SUCCESS;
	object = datr_ia(ia);
	if (object && DAT_HANDLE_TO_PROVIDER(object)->ia_ha_related_func &&
	    DAT_IA_HA_RELATED(object, other, &related) == DAT_SUCCESS)
		*answer = related ? DAT_HA_TRUE : DAT_HA_FALSE;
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
