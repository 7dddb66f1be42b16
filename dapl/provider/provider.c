/* SPDX-License-Identifier: BSD-2-Clause */
/* The dat.conf entries that the core has registered a transport for. */
#include <stdlib.h>

#include "dapl/provider/provider.h"
#include "dapl/dto/calls.h"

/* The registry's lock orders changes; opening an adapter reads it without one. */
static struct adapl_instance *_Atomic instances;

/* One name may have several entries, which our registry tells apart by the pointer. */
struct adapl_instance *adapl_instance_find(const char *name)
{
	struct adapl_instance *instance;

	for (instance = instances; instance; instance = instance->next)
		if (instance->live && instance->provider.device_name == name)
			return instance;
	for (instance = instances; instance; instance = instance->next)
		if (instance->live && !strcmp(instance->info.ia_name, name))
			return instance;
	return NULL;
}

static struct adapl_instance *unused_instance(void)
{
	struct adapl_instance *instance;

	for (instance = instances; instance; instance = instance->next)
		if (!instance->live)
			return instance;
	instance = calloc(1, sizeof(*instance));
	if (!instance)
		return NULL;
	instance->provider = adapl_calls;
	instance->provider.device_name = instance->info.ia_name;
	instance->next = instances;
	instances = instance;
	return instance;
}

void adapl_register_sized(const struct adapl_transport *transport, size_t size,
			  const DAT_PROVIDER_INFO *info, const char *instance_data)
{
	struct adapl_instance *instance;
	struct adapl_transport ops;

	if (!adapl_adopt_ops(&ops, transport, size, info->ia_name))
		return;
	instance = unused_instance();
	if (!instance)
		return;
	instance->info = *info;
	instance->transport = ops;
	instance->provider.ep_post_send_func =
		ops.inject_send ? adapl_ep_inject_send : adapl_ep_post_send;
	instance->provider.ep_post_rdma_write_func =
		ops.inject_write ? adapl_ep_inject_write : adapl_ep_post_rdma_write;
	instance->params = strdup(instance_data ? instance_data : "");
	instance->live = instance->params &&
			 dat_registry_add_provider(&instance->provider, info) == DAT_SUCCESS;
	if (!instance->live)
		free(instance->params);
}

static bool same_entry(const DAT_PROVIDER_INFO *a, const DAT_PROVIDER_INFO *b)
{
	return !strcmp(a->ia_name, b->ia_name) && a->dapl_version_major == b->dapl_version_major &&
	       a->dapl_version_minor == b->dapl_version_minor &&
	       a->is_thread_safe == b->is_thread_safe;
}

void adapl_unregister(const DAT_PROVIDER_INFO *info)
{
	for (struct adapl_instance *instance = instances; instance; instance = instance->next) {
		if (!instance->live || !same_entry(&instance->info, info))
			continue;
		if (dat_registry_remove_provider(&instance->provider, info) != DAT_SUCCESS)
			continue;
		instance->live = false;
		free(instance->params);
	}
}
