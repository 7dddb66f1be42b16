/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening and closing an interface adapter. */
#include <stdio.h>

#include "dapl/provider/provider.h"
#include "dapl/provider/calls.h"
#include "dapl/cm/cm.h"

static void init(struct adapl_ia *ia, struct adapl_instance *instance)
{
	ia->instance = instance;
	ia->ops = &instance->transport;
	for (size_t kind = 0; kind < ADAPL_KINDS; kind++)
		adapl_list_init(&ia->objects[kind]);
	adapl_wq_init(&ia->deferred);
	pthread_mutex_init(&ia->deferred_mutex, NULL);
	pthread_mutex_init(&ia->rmr_mutex, NULL);
	pthread_mutex_init(&ia->summary.mutex, NULL);
	pthread_mutex_init(&ia->log_limit.mutex, NULL);
	pthread_mutex_init(&ia->failure.log_limit.mutex, NULL);
}

static void unlock_and_free(struct adapl_ia *ia)
{
	if (ia->num_workers)
		adapl_work_free_pool(adapl_base_worker(ia));
	adapl_keymap_destroy(&ia->lmrs);
	adapl_keymap_destroy(&ia->rmrs);
	adapl_keymap_destroy(&ia->binds);
	adapl_keymap_destroy(&ia->sps);
	adapl_config_free(ia);
	adapl_ia_unlock(ia);
	adapl_reclaim();
	adapl_fork_forget(ia);
	adapl_object_recycle(&ia->obj, ADAPL_IA);
}

/* Logs the adapter's address and parameters. */
static void trace_open(const struct adapl_ia *ia)
{
	const struct adapl_caps *caps = &ia->dev->caps;
	char values[512] = "";

	for (size_t i = 0; ia->ops->params[i].key; i++) {
		size_t used = strlen(values);

		(void)snprintf(values + used, sizeof(values) - used, "%s%s=%s", i ? " " : "; ",
			       ia->ops->params[i].key, ia->config.value[i]);
	}
	adapl_log(ia, ADAPL_LOG_UTIL, "opened %s at %s, with %s immediate data of %u bytes%s",
		  ia->ops->name, adapl_addr_text(&ia->dev->addr).text,
		  caps->immed_size ? "native" : "emulated", adapl_immed_size(caps), values);
}

static void stop(struct adapl_ia *ia)
{
	adapl_stop_threads(ia);
	adapl_workers_destroy(ia);
	ia->ops->close(ia->dev);
	ia->dev = NULL;
	adapl_loop_destroy(&ia->loop);
}

/* The threads start last, so that the transport can set itself up single-threaded. */
static int start(struct adapl_ia *ia, const char *replaced)
{
	int err = adapl_config_parse(ia, replaced);

	if (err)
		return err;
	if (adapl_keymap_init(&ia->lmrs) || adapl_keymap_init(&ia->rmrs) ||
	    adapl_keymap_init(&ia->binds) || adapl_keymap_init(&ia->sps) ||
	    adapl_base_worker_init(ia))
		return ENOMEM;
	err = adapl_loop_init(&ia->loop, ia, NULL);
	if (err)
		return err;
	err = ia->ops->open(ia, &ia->config, &ia->dev);
	if (err == EINVAL)
		adapl_config_log_overrides(ia);
	if (err) {
		ia->dev = NULL;
		adapl_loop_destroy(&ia->loop);
		return err;
	}
	ia->dev->ia = ia;
	adapl_check_caps(ia);
	adapl_base_worker(ia)->max_message = ia->dev->caps.max_message;
	adapl_ia_describe(ia);
	trace_open(ia);
	err = adapl_loop_start(&ia->loop, adapl_deferred_deliver);
	if (!err)
		err = adapl_worker_start(ia);
	if (err)
		stop(ia);
	return err;
}

static DAT_RETURN attach_async_evd(struct adapl_ia *ia, DAT_COUNT qlen, DAT_EVD_HANDLE given)
{
	DAT_RETURN ret;

	if (given == DAT_EVD_ASYNC_EXISTS)
		return DAT_SUCCESS;
	if (given) {
		ia->async_evd = adapl_evd_get_any(given, DAT_EVD_ASYNC_FLAG);
		return ia->async_evd ? DAT_SUCCESS : adapl_bad_handle(DAT_INVALID_HANDLE_EVD_ASYNC);
	}
	ret = adapl_evd_new(ia, qlen, DAT_EVD_ASYNC_FLAG, &ia->async_evd);
	if (ret)
		return ret;
	ia->async_evd->refs++;
	ia->owns_async_evd = true;
	return DAT_SUCCESS;
}

static DAT_RETURN open_error(int err)
{
	if (err == ELIBACC)
		return adapl_error(DAT_PROVIDER_NOT_FOUND, DAT_LIBRARY_NOT_LOADED);
	if (err == ENODEV || err == ENETDOWN || err == EADDRNOTAVAIL)
		return adapl_error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE);
	return adapl_from_errno(err, err == ENOMEM ? DAT_RESOURCE_MEMORY : DAT_RESOURCE_DEVICE);
}

static DAT_RETURN open_adapter(struct adapl_instance *instance, DAT_COUNT qlen,
			       DAT_EVD_HANDLE *async_evd, DAT_IA_HANDLE *out, const char *replaced)
{
	struct adapl_ia *ia = adapl_object_alloc(ADAPL_IA, sizeof(*ia));
	DAT_RETURN ret;
	int err;

	if (!ia)
		return adapl_no_resource(DAT_RESOURCE_MEMORY);
	/* Reused memory keeps its mutex, which a stale handle may be using. */
	if (!ia->obj.ia)
		pthread_mutex_init(&ia->mutex, NULL);
	if (adapl_fork_track(ia)) {
		adapl_object_recycle(&ia->obj, ADAPL_IA);
		return adapl_no_resource(DAT_RESOURCE_MEMORY);
	}
	adapl_ia_lock(ia);
	init(ia, instance);
	err = start(ia, replaced);
	if (err) {
		unlock_and_free(ia);
		return open_error(err);
	}
	adapl_object_add(ia, &ia->obj, ADAPL_IA);
	ret = attach_async_evd(ia, qlen, *async_evd);
	adapl_ia_unlock(ia);
	if (ret) {
		adapl_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG);
		return ret;
	}
	if (ia->owns_async_evd)
		*async_evd = ia->async_evd;
	*out = ia;
	return DAT_SUCCESS;
}

DAT_RETURN adapl_ia_open_instead(DAT_NAME_PTR name, DAT_COUNT qlen, DAT_EVD_HANDLE *async_evd,
				 DAT_IA_HANDLE *out, const char *replaced)
{
	struct adapl_instance *instance = adapl_instance_find(name);
	int cancel_state;
	DAT_RETURN ret;

	if (!instance)
		return adapl_error(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED);
	if (!async_evd || !out)
		return adapl_bad_arg(async_evd ? 4 : 3);
	cancel_state = adapl_cancel_off();
	ret = open_adapter(instance, qlen, async_evd, out, replaced);
	adapl_cancel_restore(cancel_state);
	return ret;
}

DAT_RETURN adapl_ia_open(DAT_NAME_PTR name, DAT_COUNT qlen, DAT_EVD_HANDLE *async_evd,
			 DAT_IA_HANDLE *out)
{
	return adapl_ia_open_instead(name, qlen, async_evd, out, NULL);
}

/* Requests, and the endpoints made for them, are not the consumer's to free. */
static bool in_use(struct adapl_ia *ia)
{
	uint32_t ours = ia->owns_async_evd, all = 0;

	adapl_list_for_each(node, &ia->objects[ADAPL_CR]) {
		const struct adapl_ep *ep = adapl_container_of(node, struct adapl_cr, obj.node)->ep;

		ours += ep && ep->state == DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING;
	}
	for (size_t kind = ADAPL_PSP; kind < ADAPL_IA; kind++)
		all += ia->count[kind];
	return all > ours || ia->allocations.root;
}

static void destroy_objects(struct adapl_ia *ia)
{
	static void (*const destroy[ADAPL_IA])(struct adapl_object *) = {
		[ADAPL_CR] = adapl_cr_destroy,	 [ADAPL_PSP] = adapl_sp_destroy,
		[ADAPL_RSP] = adapl_sp_destroy,	 [ADAPL_CSP] = adapl_sp_destroy,
		[ADAPL_EP] = adapl_ep_destroy,	 [ADAPL_PEER] = adapl_peer_destroy,
		[ADAPL_SRQ] = adapl_srq_destroy, [ADAPL_RMR] = adapl_rmr_destroy,
		[ADAPL_LMR] = adapl_lmr_destroy, [ADAPL_PZ] = adapl_pz_destroy,
		[ADAPL_EVD] = adapl_evd_destroy, [ADAPL_CNO] = adapl_cno_destroy,
	};

	adapl_lock_all_workers(ia);
	adapl_evd_put(ia->async_evd);
	ia->async_evd = NULL;
	adapl_unlock_all_workers(ia);
	for (size_t kind = ADAPL_CR; kind < ADAPL_IA; kind++) {
		adapl_list_for_each(node, &ia->objects[kind])
			destroy[kind](adapl_container_of(node, struct adapl_object, node));
	}
	adapl_mem_free_all(ia);
}

DAT_RETURN adapl_ia_close(DAT_IA_HANDLE handle, DAT_CLOSE_FLAGS flags)
{
	struct adapl_ia *ia = adapl_ia_enter_nocancel(handle, ADAPL_IA);
	int cancel_state;

	if (!ia)
		return adapl_bad_handle(DAT_INVALID_HANDLE_IA);
	if (flags != DAT_CLOSE_ABRUPT_FLAG && flags != DAT_CLOSE_GRACEFUL_FLAG)
		return adapl_ia_leave_nocancel(ia, adapl_bad_arg(2));
	/* A proxy agent runs on the thread that closing has to wait for. */
	if ((flags == DAT_CLOSE_GRACEFUL_FLAG && in_use(ia)) ||
	    pthread_equal(pthread_self(), ia->loop.thread))
		return adapl_ia_leave_nocancel(ia, adapl_bad_state(DAT_INVALID_STATE_IA_IN_USE));

	cancel_state = ia->cancel_state;
	adapl_object_remove(&ia->obj);
	destroy_objects(ia);
	adapl_summary_print(ia);
	stop(ia);
	unlock_and_free(ia);
	adapl_cancel_restore(cancel_state);
	return DAT_SUCCESS;
}

/* No provider of ours fails over to another adapter. */
DAT_RETURN adapl_ia_ha_related(DAT_IA_HANDLE handle, DAT_NAME_PTR name, DAT_BOOLEAN *related)
{
	struct adapl_ia *ia = adapl_ia_enter_nocancel(handle, ADAPL_IA);

	if (!ia)
		return adapl_bad_handle(DAT_INVALID_HANDLE_IA);
	if (!name || !related)
		return adapl_ia_leave_nocancel(ia, adapl_bad_arg(name ? 3 : 2));
	*related = DAT_FALSE;
	return adapl_ia_leave_nocancel(ia, DAT_SUCCESS);
}

static void print_unclosed(struct adapl_ia *ia)
{
	adapl_summary_add_open(ia);
	adapl_summary_print(ia);
}

/* Many programs never close their adapters. Open MPI tries, with objects still in use. */
__attribute__((destructor)) static void print_at_exit(void)
{
	if (adapl_log_wanted(ADAPL_LOG_SUMMARY))
		adapl_try_each_open(print_unclosed);
}
