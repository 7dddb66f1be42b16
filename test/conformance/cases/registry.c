/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls that name an adapter without holding it open, and those meant for providers. */
#include <dat2/dat_registry.h>

#include "test/conformance/fixture.h"

static char nowhere[] = "no such adapter";

static DAT_RETURN open_query(char *name, struct side *into)
{
	return dat_ib_open_query(name, &into->ia, DAT_IA_FIELD_ALL, &into->attr,
				 DAT_PROVIDER_FIELD_ALL, &into->provider);
}

CASE(open_query_reports_what_an_open_adapter_does)
{
	struct side seen = { 0 };

	need(s, "DAT_EXTENSION_INTERFACE");
	OK(open_query(adapter_name, &seen));
	EQ_TEXT(seen.attr.adapter_name, s->attr.adapter_name);
	EQ_TEXT(seen.provider.provider_name, s->provider.provider_name);
	EQ(seen.attr.max_dto_per_ep, s->attr.max_dto_per_ep);
	EQ(seen.attr.extension_supported, s->attr.extension_supported);
	expect_same(seen.attr.ia_address_ptr, s->attr.ia_address_ptr, sizeof(DAT_SOCK_ADDR));
	EQ(seen.provider.num_provider_specific_attr, s->provider.num_provider_specific_attr);
	for (DAT_COUNT i = 0; i < s->provider.num_provider_specific_attr; i++) {
		const DAT_NAMED_ATTR *own = &s->provider.provider_specific_attr[i];

		EQ_TEXT(dat_ext_provider_attr(&seen.provider, own->name), own->value);
	}
	EQ(dat_ext_provider_attr(&seen.provider, "NO_SUCH_ATTRIBUTE"), NULL);
	OK(dat_ib_close_query(seen.ia));
	FAILS(dat_ib_close_query(seen.ia), DAT_INVALID_HANDLE);
	expect_working(s, connected_peer(s));
}

CASE(open_query_needs_no_open_adapter_and_outlives_one)
{
	struct side first = { 0 }, second = { 0 };

	need(s, "DAT_EXTENSION_INTERFACE");
	close_side(s);
	OK(open_query(adapter_name, &first));
	OK(open_query(adapter_name, &second));
	close_side(open_side());
	OK(dat_ib_close_query(first.ia));
	CHECK(has(&second, "DAT_EXTENSION_INTERFACE"));
	OK(dat_ib_close_query(second.ia));
}

CASE(open_query_refuses_bad_arguments)
{
	struct side seen = { 0 };

	need(s, "DAT_EXTENSION_INTERFACE");
	FAILS(open_query(nowhere, &seen), DAT_PROVIDER_NOT_FOUND);
	FAILS(open_query(NULL, &seen), DAT_INVALID_PARAMETER);
	FAILS(dat_ib_open_query(adapter_name, NULL, 0, NULL, 0, NULL), DAT_INVALID_PARAMETER);
	FAILS(dat_ib_open_query(adapter_name, &seen.ia, DAT_IA_FIELD_ALL, NULL, 0, NULL),
	      DAT_INVALID_PARAMETER);
	FAILS(dat_ib_close_query(NULL), DAT_INVALID_HANDLE);
	FAILS(dat_ib_close_query(s->ia), DAT_INVALID_HANDLE);
}

CASE(adapter_is_no_partner_of_itself)
{
	DAT_HA_RELATIONSHIP related = DAT_HA_CONFLICTING;

	OK(dat_registry_providers_related(adapter_name, adapter_name, &related));
	EQ(related, DAT_HA_FALSE);
	close_side(s);
	related = DAT_HA_CONFLICTING;
	OK(dat_registry_providers_related(adapter_name, adapter_name, &related));
	EQ(related, DAT_HA_FALSE);
}

CASE(related_refuses_bad_arguments)
{
	DAT_HA_RELATIONSHIP related;

	FAILS(dat_registry_providers_related(nowhere, adapter_name, &related),
	      DAT_PROVIDER_NOT_FOUND);
	FAILS(dat_registry_providers_related(adapter_name, nowhere, &related),
	      DAT_PROVIDER_NOT_FOUND);
	FAILS_WITH(dat_registry_providers_related(NULL, adapter_name, &related),
		   DAT_INVALID_PARAMETER, DAT_INVALID_ARG1);
	FAILS_WITH(dat_registry_providers_related(adapter_name, NULL, &related),
		   DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
	FAILS_WITH(dat_registry_providers_related(adapter_name, adapter_name, NULL),
		   DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
}

CASE(list_counts_first_and_then_fills)
{
	DAT_PROVIDER_INFO *info, **list;
	DAT_COUNT total = -1, listed = -1;

	FAILS(dat_registry_list_providers(0, &total, NULL), DAT_INVALID_PARAMETER);
	AT_LEAST(total, 0);
	info = new_memory((total + 1) * sizeof(*info));
	list = new_memory((total + 1) * sizeof(DAT_PROVIDER_INFO *));
	for (DAT_COUNT i = 0; i <= total; i++)
		list[i] = &info[i];
	FAILS(dat_registry_list_providers(total + 1, NULL, list), DAT_INVALID_PARAMETER);
	OK(dat_registry_list_providers(total + 1, &listed, list));
	EQ(listed, total);
	for (DAT_COUNT i = 0; i < total; i++)
		BETWEEN(strnlen(info[i].ia_name, DAT_NAME_MAX_LENGTH), 1, DAT_NAME_MAX_LENGTH - 1);
	expect_blank(&info[total], sizeof(*info));
}

CASE(open_needs_the_entrys_major_version)
{
	DAT_EVD_HANDLE evd = NULL;
	DAT_IA_HANDLE ia;

	FAILS(dat_ia_openv(adapter_name, 8, &evd, &ia, DAT_VERSION_MAJOR + 1, 0, DAT_THREADSAFE),
	      DAT_PROVIDER_NOT_FOUND);
	OK(dat_ia_openv(adapter_name, 8, &evd, &ia, DAT_VERSION_MAJOR, 0, DAT_THREADSAFE));
	OK(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG));
}

CASE(adapters_handle_translates_both_ways)
{
	DAT_IA_HANDLE pointer, index;

	OK(dats_get_ia_handle(s->ia, &pointer));
	CHECK(DAT_HANDLE_TO_PROVIDER(pointer) == DAT_HANDLE_TO_PROVIDER(s->pz));
	OK(dats_get_ia_handle(pointer, &index));
	EQ(index, s->ia);
	FAILS_WITH(dats_get_ia_handle(NULL, &index), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA);
	FAILS_WITH(dats_get_ia_handle(s->pz, &index), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA);
}

CASE(provider_is_registered_once_and_stays_while_in_use)
{
	const DAT_PROVIDER *table = DAT_HANDLE_TO_PROVIDER(s->pz);
	DAT_PROVIDER_INFO info = { .dapl_version_major = s->provider.dapl_version_major,
				   .dapl_version_minor = s->provider.dapl_version_minor,
				   .is_thread_safe = s->provider.is_thread_safe };

	snprintf(info.ia_name, sizeof(info.ia_name), "%s", table->device_name);
	FAILS(dat_registry_add_provider(table, &info), DAT_PROVIDER_ALREADY_REGISTERED);
	FAILS(dat_registry_remove_provider(table, &info), DAT_PROVIDER_IN_USE);
	snprintf(info.ia_name, sizeof(info.ia_name), "another name");
	OK(dat_registry_add_provider(table, &info));
	OK(dat_registry_remove_provider(table, &info));
	FAILS(dat_registry_remove_provider(table, &info), DAT_PROVIDER_NOT_FOUND);
}

CASE(results_have_names)
{
	const char *type, *subtype;

	OK(dat_strerror(dat_pz_free(s->pz), &type, &subtype));
	EQ_TEXT(type, "DAT_INVALID_STATE");
	EQ_TEXT(subtype, "DAT_INVALID_STATE_PZ_IN_USE");
	FAILS(dat_strerror(DAT_CLASS_ERROR | 0x0abc0000, &type, &subtype), DAT_INVALID_PARAMETER);
}
