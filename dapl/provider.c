/* SPDX-License-Identifier: BSD-2-Clause */
/* The table of calls, and the dat.conf entries that it is registered for. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "dapl/calls.h"
#include "dapl/ia.h"

static const DAT_PROVIDER calls = {
	.ia_open_func = adapl_ia_open,
	.ia_query_func = adapl_ia_query,
	.ia_close_func = adapl_ia_close,
	.set_consumer_context_func = adapl_set_consumer_context,
	.get_consumer_context_func = adapl_get_consumer_context,
	.get_handle_type_func = adapl_get_handle_type,
	.cno_create_func = adapl_cno_create,
	.cno_modify_agent_func = adapl_cno_modify_agent,
	.cno_query_func = adapl_cno_query,
	.cno_free_func = adapl_cno_free,
	.cno_wait_func = adapl_cno_wait,
	.cr_query_func = adapl_cr_query,
	.cr_accept_func = adapl_cr_accept,
	.cr_reject_func = adapl_cr_reject,
	.cr_handoff_func = adapl_cr_handoff,
	.evd_create_func = adapl_evd_create,
	.evd_query_func = adapl_evd_query,
	.evd_modify_cno_func = adapl_evd_modify_cno,
	.evd_enable_func = adapl_evd_enable,
	.evd_disable_func = adapl_evd_disable,
	.evd_wait_func = adapl_evd_wait,
	.evd_resize_func = adapl_evd_resize,
	.evd_post_se_func = adapl_evd_post_se,
	.evd_dequeue_func = adapl_evd_dequeue,
	.evd_free_func = adapl_evd_free,
	.ep_create_func = adapl_ep_create,
	.ep_query_func = adapl_ep_query,
	.ep_modify_func = adapl_ep_modify,
	.ep_connect_func = adapl_ep_connect,
	.ep_dup_connect_func = adapl_ep_dup_connect,
	.ep_disconnect_func = adapl_ep_disconnect,
	.ep_post_send_func = adapl_ep_post_send,
	.ep_post_recv_func = adapl_ep_post_recv,
	.ep_post_rdma_read_func = adapl_ep_post_rdma_read,
	.ep_post_rdma_write_func = adapl_ep_post_rdma_write,
	.ep_get_status_func = adapl_ep_get_status,
	.ep_free_func = adapl_ep_free,
	.lmr_create_func = adapl_lmr_create,
	.lmr_query_func = adapl_lmr_query,
	.lmr_free_func = adapl_lmr_free,
	.rmr_create_func = adapl_rmr_create,
	.rmr_query_func = adapl_rmr_query,
	.rmr_bind_func = adapl_rmr_bind,
	.rmr_free_func = adapl_rmr_free,
	.psp_create_func = adapl_psp_create,
	.psp_query_func = adapl_psp_query,
	.psp_free_func = adapl_psp_free,
	.rsp_create_func = adapl_rsp_create,
	.rsp_query_func = adapl_rsp_query,
	.rsp_free_func = adapl_rsp_free,
	.pz_create_func = adapl_pz_create,
	.pz_query_func = adapl_pz_query,
	.pz_free_func = adapl_pz_free,
	.psp_create_any_func = adapl_psp_create_any,
	.ep_reset_func = adapl_ep_reset,
	.evd_set_unwaitable_func = adapl_evd_set_unwaitable,
	.evd_clear_unwaitable_func = adapl_evd_clear_unwaitable,
	.lmr_sync_rdma_read_func = adapl_lmr_sync,
	.lmr_sync_rdma_write_func = adapl_lmr_sync,
	.ep_create_with_srq_func = adapl_ep_create_with_srq,
	.ep_recv_query_func = adapl_ep_recv_query,
	.ep_set_watermark_func = adapl_ep_set_watermark,
	.srq_create_func = adapl_srq_create,
	.srq_free_func = adapl_srq_free,
	.srq_post_recv_func = adapl_srq_post_recv,
	.srq_query_func = adapl_srq_query,
	.srq_resize_func = adapl_srq_resize,
	.srq_set_lw_func = adapl_srq_set_lw,
	.csp_create_func = adapl_csp_create,
	.csp_query_func = adapl_csp_query,
	.csp_free_func = adapl_csp_free,
	.ep_common_connect_func = adapl_ep_common_connect,
	.rmr_create_for_ep_func = adapl_rmr_create_for_ep,
	.ep_post_send_with_invalidate_func = adapl_ep_post_send_with_invalidate,
	.ep_post_rdma_read_to_rmr_func = adapl_ep_post_rdma_read_to_rmr,
	.cno_fd_create_func = adapl_cno_fd_create,
	.cno_trigger_func = adapl_cno_trigger,
	.ia_ha_related_func = adapl_ia_ha_related,
	.handle_extendedop_func = adapl_extension_op,
};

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
	instance->provider = calls;
	instance->provider.device_name = instance->info.ia_name;
	instance->next = instances;
	instances = instance;
	return instance;
}

/* There is no adapter yet to log for. */
static bool adopt(struct adapl_transport *ops, const struct adapl_transport *transport, size_t size,
		  const char *name)
{
	const char *missing;

	if (transport->abi != ADAPL_TRANSPORT_ABI) {
		(void)fprintf(
			stderr,
			"anydapl: %s: the provider is for transport interface %u, the core for %d\n",
			name, transport->abi, ADAPL_TRANSPORT_ABI);
		return false;
	}
	*ops = (struct adapl_transport){ 0 };
	memcpy(ops, transport, MIN(size, sizeof(*ops)));
	missing = adapl_missing_op(ops);
	if (missing)
		(void)fprintf(stderr, "anydapl: %s: the provider's table has no '%s'\n", name,
			      missing);
	return !missing;
}

void adapl_register_sized(const struct adapl_transport *transport, size_t size,
			  const DAT_PROVIDER_INFO *info, const char *instance_data)
{
	struct adapl_instance *instance;
	struct adapl_transport ops;

	if (!adopt(&ops, transport, size, info->ia_name))
		return;
	instance = unused_instance();
	if (!instance)
		return;
	instance->info = *info;
	instance->transport = ops;
	instance->provider.ep_post_send_func =
		ops.send_at_once ? adapl_ep_post_send_at_once : adapl_ep_post_send;
	instance->provider.ep_post_rdma_write_func =
		ops.write_at_once ? adapl_ep_post_rdma_write_at_once : adapl_ep_post_rdma_write;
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
