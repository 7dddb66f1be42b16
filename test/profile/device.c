/* SPDX-License-Identifier: BSD-2-Clause */
/* Choosing the profile, opening a device under it, and what the device reports. */
#include <dlfcn.h>
#include <err.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "test/profile/layer.h"

enum {
	MAX_CONTEXTS = 4096,
	EXIT_ERROR = 2,
};

struct profile_control profile_control;
struct profile_calls profile_real;
const struct profile *profile;

/* Read without a lock, which a fork could leave held. */
static struct {
	struct ibv_context *_Atomic ibv;
	struct profile_context *context;
} slots[MAX_CONTEXTS];

static void *real_symbol(const char *name, const char *version)
{
	/* libibverbs is one of the provider's dependencies, so dlsym() searches it too. */
	void *library = dlopen("librdmacm.so.1", RTLD_LAZY);
	void *symbol = library ? dlvsym(library, name, version) : NULL;

	if (!symbol)
		errx(EXIT_ERROR, "%s", dlerror());
	return symbol;
}

__attribute__((constructor)) static void choose_profile(void)
{
	const char *name = getenv("VERBS_PROFILE"), *suffix;

	if (!name)
		errx(EXIT_ERROR, "VERBS_PROFILE is not set");
	suffix = strstr(name, "-no-ip");
	profile_control.no_ip = suffix && !strcmp(suffix, "-no-ip");
	profile =
		profile_named(name, profile_control.no_ip ? (size_t)(suffix - name) : strlen(name));
	if (!profile || (profile_control.no_ip && profile->iwarp))
		errx(EXIT_ERROR, "VERBS_PROFILE: there is no profile \"%s\"", name);
	profile_control.profile = profile;
#define RESOLVE(name, version) *(void **)&profile_real.name = real_symbol(#name, version);
	PROFILE_CALLS(RESOLVE)
	/* Soft-iWARP raises SIGPIPE in a thread that posts. */
	if (profile->iwarp)
		signal(SIGPIPE, SIG_IGN);
}

void profile_fatal(const char *why)
{
	warnx("%s: %s", profile->name, why);
	abort();
}

void *profile_alloc(size_t count, size_t size)
{
	void *memory = calloc(count, size);

	if (!memory)
		profile_fatal("the layer is out of memory");
	return memory;
}

static int slot_of(const struct ibv_context *ibv)
{
	for (int i = 0; i < MAX_CONTEXTS; i++)
		if (slots[i].ibv == ibv)
			return i;
	return -1;
}

struct profile_context *profile_lock(struct ibv_context *ibv)
{
	struct profile_context *context;
	int slot = slot_of(ibv), state;

	if (slot < 0)
		return NULL;
	context = slots[slot].context;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	pthread_mutex_lock(&context->lock);
	context->cancel_state = state;
	/* libibverbs hands this to the kernel with each new queue. */
	ibv->async_fd = context->async_fd;
	return context;
}

void profile_unlock(struct profile_context *context)
{
	int state = context->cancel_state;

	context->ibv->async_fd = context->events_fd;
	pthread_mutex_unlock(&context->lock);
	pthread_setcancelstate(state, NULL);
}

static bool is_profiled(const struct ibv_device *device)
{
	return (device->transport_type == IBV_TRANSPORT_IWARP) == profile->iwarp;
}

PROFILE_EXPORT struct ibv_device **ibv_get_device_list(int *num_devices)
{
	struct ibv_device **list = profile_real.ibv_get_device_list(num_devices);

	for (int i = 0; profile->alone && list && list[i]; i++) {
		if (!is_profiled(list[i]))
			continue;
		list[0] = list[i];
		list[1] = NULL;
		if (num_devices)
			*num_devices = 1;
		break;
	}
	for (struct ibv_device **device = list; list && *device; device++) {
		if (profile->no_connections && is_profiled(*device)) {
			(*device)->node_type = IBV_NODE_UNSPECIFIED;
			(*device)->transport_type = IBV_TRANSPORT_UNSPECIFIED;
		}
	}
	return list;
}

static void lower(int *limit, int to)
{
	if (to && to < *limit)
		*limit = to;
}

static void apply_limits(struct ibv_device_attr *attr)
{
	attr->vendor_id = profile->vendor_id;
	lower(&attr->max_qp_wr, profile->max_qp_wr);
	lower(&attr->max_qp_wr, profile_control.max_depth);
	lower(&attr->max_srq_wr, profile_control.max_depth);
	lower(&attr->max_cqe, profile->max_cqe);
	lower(&attr->max_cqe, profile_control.max_cqe);
	lower(&attr->max_sge, profile->max_sge);
	lower(&attr->max_sge_rd, profile->max_sge);
	lower(&attr->max_srq_sge, profile->max_sge);
	attr->device_cap_flags &= ~(IBV_DEVICE_SRQ_RESIZE | IBV_DEVICE_MEM_WINDOW);
	if (profile->window_flag)
		attr->device_cap_flags |= IBV_DEVICE_MEM_WINDOW;
	else
		attr->device_cap_flags &= ~IBV_DEVICE_MEM_WINDOW_TYPE_2B;
	if (!profile->window_count)
		attr->max_mw = 0;
	else if (!attr->max_mw)
		attr->max_mw = attr->max_mr;
	if (profile->no_srq)
		attr->max_srq = attr->max_srq_wr = attr->max_srq_sge = 0;
	if (profile->no_atomics)
		attr->atomic_cap = IBV_ATOMIC_NONE;
}

PROFILE_EXPORT int ibv_query_device(struct ibv_context *context,
				    struct ibv_device_attr *device_attr)
{
	int slot = slot_of(context);

	if (slot < 0)
		return profile_real.ibv_query_device(context, device_attr);
	*device_attr = slots[slot].context->limits;
	return 0;
}

/* The header's inline functions call through these. */
static void replace_operations(struct profile_context *context)
{
	struct verbs_context *extended = verbs_get_ctx(context->ibv);
	struct ibv_context_ops *ops = &context->ibv->ops;

	context->ops = *ops;
	context->query_port = extended->query_port;
	extended->query_port = profile_query_port;
	ops->poll_cq = profile_poll_cq;
	ops->post_send = profile_post_send;
	ops->post_recv = profile_post_recv;
	ops->post_srq_recv = profile_post_srq_recv;
	ops->bind_mw = profile_bind_mw;
	if (!profile->windows)
		ops->alloc_mw = NULL;
}

static void add_context(struct profile_context *context)
{
	for (int i = 0; i < MAX_CONTEXTS; i++) {
		struct ibv_context *none = NULL;

		if (atomic_compare_exchange_strong(&slots[i].ibv, &none, context->ibv)) {
			slots[i].context = context;
			return;
		}
	}
	profile_fatal("the layer has no room for another context");
}

PROFILE_EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *ibv = profile_real.ibv_open_device(device);
	struct profile_context *context;

	if (!ibv || !is_profiled(device))
		return ibv;
	context = profile_alloc(1, sizeof(*context));
	context->ibv = ibv;
	pthread_mutex_init(&context->lock, NULL);
	if (profile_real.ibv_query_device(ibv, &context->limits))
		profile_fatal("the layer cannot query the device");
	apply_limits(&context->limits);
	replace_operations(context);
	profile_open_events(context);
	add_context(context);
	return ibv;
}

PROFILE_EXPORT int ibv_close_device(struct ibv_context *context)
{
	int slot = slot_of(context);

	if (slot >= 0) {
		struct profile_context *own = slots[slot].context;

		if (own->first_cq)
			profile_real.ibv_destroy_cq(own->first_cq);
		profile_close_events(own);
		free(own);
		slots[slot].ibv = NULL;
	}
	return profile_real.ibv_close_device(context);
}
