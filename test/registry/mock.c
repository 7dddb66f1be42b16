/* SPDX-License-Identifier: BSD-2-Clause */
/* The mock provider that mock.h describes. */
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include <dat2/dat_ib_extensions.h>

#include "test/registry/mock.h"

struct adapter {
	DAT_PROVIDER table;
	DAT_PROVIDER_INFO info;
	DAT_NAMED_ATTR parameters;
	struct adapter *next;
	char text[];
};

struct ia {
	struct adapter *adapter;
};

struct mock_state mock;
static struct adapter *adapters;

static bool is(const struct adapter *adapter, const char *parameters)
{
	return !strcmp(adapter->text, parameters);
}

/* Like anydapl's core, this identifies an adapter by the address of its name. */
static DAT_RETURN ia_open(DAT_NAME_PTR name, DAT_COUNT qlen, DAT_EVD_HANDLE *evd,
			  DAT_IA_HANDLE *out)
{
	struct adapter *adapter = (struct adapter *)(name - offsetof(struct adapter, info.ia_name));
	struct ia *ia;

	(void)qlen;
	(void)evd;
	if (adapter->table.device_name != name)
		abort();
	if (is(adapter, "nodevice"))
		return DAT_CLASS_ERROR | DAT_INVALID_ADDRESS;
	if (is(adapter, "internal"))
		return DAT_CLASS_ERROR | DAT_INTERNAL_ERROR;
	ia = is(adapter, "noopen") ? NULL : malloc(sizeof(*ia));
	if (!ia)
		return DAT_CLASS_ERROR | DAT_INSUFFICIENT_RESOURCES | DAT_RESOURCE_TEVD;
	ia->adapter = adapter;
	mock.open_ias++;
	*out = ia;
	return DAT_SUCCESS;
}

/* A graceful close always fails, as if objects were left. */
static DAT_RETURN ia_close(DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags)
{
	if (flags == DAT_CLOSE_GRACEFUL_FLAG)
		return DAT_CLASS_ERROR | DAT_INVALID_STATE | DAT_INVALID_STATE_IA_IN_USE;
	if (mock.in_close)
		mock.in_close(ia);
	mock.open_ias--;
	free(ia);
	return DAT_SUCCESS;
}

static DAT_RETURN ia_query(DAT_IA_HANDLE ia, DAT_EVD_HANDLE *evd, DAT_IA_ATTR_MASK ia_mask,
			   DAT_IA_ATTR *ia_attr, DAT_PROVIDER_ATTR_MASK mask,
			   DAT_PROVIDER_ATTR *attr)
{
	struct adapter *adapter = ((struct ia *)ia)->adapter;

	(void)evd;
	if (ia_mask)
		ia_attr->extension_supported = DAT_EXTENSION_NONE;
	if (mask) {
		attr->dapl_version_major = adapter->info.dapl_version_major;
		attr->dapl_version_minor = adapter->info.dapl_version_minor;
		attr->is_thread_safe = adapter->info.is_thread_safe;
		attr->num_provider_specific_attr = 1;
		attr->provider_specific_attr = &adapter->parameters;
	}
	return DAT_SUCCESS;
}

static DAT_RETURN ia_ha_related(DAT_IA_HANDLE ia, DAT_NAME_PTR other, DAT_BOOLEAN *related)
{
	const char *partner = strchr(((struct ia *)ia)->adapter->text, '=');

	*related = partner && !strcmp(partner + 1, other) ? DAT_TRUE : DAT_FALSE;
	return DAT_SUCCESS;
}

static DAT_RETURN open_query(DAT_NAME_PTR name, va_list args)
{
	DAT_IA_HANDLE *ia = va_arg(args, DAT_IA_HANDLE *);
	DAT_IA_ATTR_MASK ia_mask = va_arg(args, DAT_IA_ATTR_MASK);
	DAT_IA_ATTR *ia_attr = va_arg(args, DAT_IA_ATTR *);
	DAT_PROVIDER_ATTR_MASK mask = va_arg(args, DAT_PROVIDER_ATTR_MASK);
	DAT_PROVIDER_ATTR *attr = va_arg(args, DAT_PROVIDER_ATTR *);
	DAT_RETURN ret = ia_open(name, 0, NULL, ia);

	return ret ? ret : ia_query(*ia, NULL, ia_mask, ia_attr, mask, attr);
}

static DAT_RETURN extension_op(DAT_HANDLE handle, DAT_EXTENDED_OP op, va_list args)
{
	DAT_UINT64 value;

	if (op == DAT_IB_OPEN_QUERY_OP)
		return open_query(handle, args);
	if (op == DAT_IB_CLOSE_QUERY_OP)
		return ia_close(handle, DAT_CLOSE_ABRUPT_FLAG);
	if (op != MOCK_ECHO_OP)
		return DAT_CLASS_ERROR | DAT_MODEL_NOT_SUPPORTED;
	value = va_arg(args, DAT_UINT64);
	*va_arg(args, DAT_HANDLE *) = handle;
	*va_arg(args, DAT_UINT64 *) = value;
	return DAT_SUCCESS;
}

void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *instance_data)
{
	size_t size = strlen(instance_data) + 1;
	struct adapter *adapter = calloc(1, sizeof(*adapter) + size);

	if (!adapter)
		return;
	mock.inits++;
	adapter->info = *info;
	adapter->parameters.name = "parameters";
	adapter->parameters.value = memcpy(adapter->text, instance_data, size);
	adapter->table.device_name = adapter->info.ia_name;
	adapter->table.ia_open_func = ia_open;
	adapter->table.ia_close_func = ia_close;
	adapter->table.ia_query_func = ia_query;
	if (!is(adapter, "bare")) {
		adapter->table.ia_ha_related_func = ia_ha_related;
		adapter->table.handle_extendedop_func = extension_op;
	}
	if (is(adapter, "noregister") || dat_registry_add_provider(&adapter->table, info)) {
		free(adapter);
		return;
	}
	adapter->next = adapters;
	adapters = adapter;
	if (mock.in_init)
		mock.in_init();
}

void dat_provider_fini(const DAT_PROVIDER_INFO *info)
{
	mock.finis++;
	for (struct adapter **link = &adapters; *link; link = &(*link)->next) {
		struct adapter *adapter = *link;

		if (!is(adapter, "untidy") &&
		    !dat_registry_remove_provider(&adapter->table, info)) {
			*link = adapter->next;
			free(adapter);
			return;
		}
	}
}
