/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * DAT 2.0 on top of libdat.so.1, so that the conformance suite's objects run through the layer as
 * they are. A case that needs more than 1.2 can express is skipped.
 */
#define FIXTURE_SOURCE
#include <dlfcn.h>
#include <err.h>

#include "dat/v1/convert.h"
#include "dat/unwound.h"
#include "test/conformance/fixture.h"

static struct {
#define DAT_SYMBOL(name) __typeof__(dat1_##name) *name /* NOLINT(bugprone-macro-parentheses) */
#include <dat/dat_symbols.h>
} dat1;

__attribute__((constructor)) static void find_calls(void)
{
	void *library = dlopen("libdat.so.1", RTLD_NOW);

	if (!library)
		errx(2, "%s", dlerror());
#define DAT_SYMBOL(name) dat1.name = dlsym(library, "dat_" #name)
#include <dat/dat_symbols.h>
}

#define PLAIN(name, parameters, arguments)                        \
	DAT_RETURN dat_##name parameters                          \
	{                                                         \
		__typeof__(dat_##name) *call = (void *)dat1.name; \
                                                                  \
		return dat1_new_result(call arguments);           \
	}
#include "dat/v1/plain.h"

/* Converts into `room`, or passes a null pointer on. */
#define OR_NULL(pointer, room) ((pointer) ? &(room) : NULL)

static void need_only_old(bool expressible, const char *what)
{
	if (!expressible)
		skip("DAT 1.2 has no %s", what);
}

/* Undoes the renumbering of arguments that follow one which 1.2 lacks. */
static DAT_RETURN with_argument(DAT_RETURN ret, unsigned int position)
{
	DAT_UINT32 subtype = DAT_GET_SUBTYPE(ret);

	return ret + (subtype + 1 >= DAT_INVALID_ARG1 + position && subtype < DAT_INVALID_ARG10);
}

DAT_RETURN dat_strerror(DAT_RETURN status, const char **type_name, const char **subtype_name)
{
	return dat1_new_result(dat1.strerror(dat1_old_result(status), type_name, subtype_name));
}

DAT_RETURN dat_registry_list_providers(DAT_COUNT capacity, DAT_COUNT *count,
				       DAT_PROVIDER_INFO **list)
{
	DAT_RETURN ret = dat1_new_result(
		dat1.registry_list_providers(capacity, count, (DAT1_PROVIDER_INFO **)list));

	for (DAT_COUNT i = 0; !ret && i < *count; i++) {
		list[i]->dapl_version_major += 1;
		list[i]->dapl_version_minor -= 2;
	}
	return ret;
}

DAT_RETURN dat_ia_openv(DAT_NAME_PTR name, DAT_COUNT async_evd_qlen, DAT_EVD_HANDLE *async_evd,
			DAT_IA_HANDLE *ia, DAT_UINT32 major, DAT_UINT32 minor,
			DAT_BOOLEAN thread_safe)
{
	return dat1_new_result(dat1.ia_openv(name, async_evd_qlen, async_evd, ia, major - 1,
					     minor + 2, (DAT1_BOOLEAN)thread_safe));
}

DAT_RETURN dat_ia_close(DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags)
{
	return dat1_new_result(dat1.ia_close(ia, (DAT1_CLOSE_FLAGS)flags));
}

static void new_ia_attr(DAT_IA_ATTR *attr, const DAT1_IA_ATTR *old)
{
	*attr = (DAT_IA_ATTR){ .max_lmr_block_size = old->max_lmr_block_size,
			       .max_message_size = old->max_message_size,
			       .max_rdma_size = old->max_rdma_size,
			       .max_rmrs = old->max_rmrs,
			       .num_transport_attr = old->num_transport_attr };
	DAT1_COPY(attr, old, adapter_name, max_lmrs);
	DAT1_COPY(attr, old, max_lmr_virtual_address, max_pzs);
	DAT1_COPY(attr, old, max_rmr_target_address, max_rdma_read_per_ep_out_guaranteed);
	DAT1_COPY(attr, old, transport_attr, vendor_attr);
}

/* Only attributes that promise no extension are passed on. */
static void new_provider_attr(DAT_PROVIDER_ATTR *attr, const DAT1_PROVIDER_ATTR *old)
{
	static const char *const kept[] = {
		DAT_ATTR_SEND_WAITS,	     DAT_ATTR_PASSIVE_SENDS_FIRST, DAT_ATTR_TAIL_LAST,
		DAT_ATTR_PRIVATE_DATA_EXACT, DAT_ATTR_REGISTRATION_PINS,   "DAT_IB_RDMA_READ",
		DAT_ATTR_DELIVERY_COMPLETE,
	};
	DAT_NAMED_ATTR *list = new_memory(COUNT(kept) * sizeof(*list));

	memset(attr, 0, sizeof(*attr));
	DAT1_COPY(attr, old, provider_name, rdma_write_for_rdma_read_req);
	attr->dapl_version_major += 1;
	attr->dapl_version_minor -= 2;
	attr->pz_support = old->pz_support == DAT1_PZ_UNIQUE ? DAT_PZ_UNIQUE : DAT_PZ_SHAREABLE;
	attr->rmr_scope_supported = DAT_RMR_SCOPE_PZ;
	attr->provider_specific_attr = list;
	for (DAT_COUNT i = 0; i < old->num_provider_specific_attr; i++)
		for (size_t j = 0; j < COUNT(kept); j++)
			if (!strcmp(old->provider_specific_attr[i].name, kept[j]))
				list[attr->num_provider_specific_attr++] =
					(DAT_NAMED_ATTR){ kept[j],
							  old->provider_specific_attr[i].value };
}

DAT_RETURN dat_ia_query(DAT_IA_HANDLE ia, DAT_EVD_HANDLE *async_evd, DAT_IA_ATTR_MASK ia_mask,
			DAT_IA_ATTR *ia_attr, DAT_PROVIDER_ATTR_MASK provider_mask,
			DAT_PROVIDER_ATTR *provider_attr)
{
	DAT1_PROVIDER_ATTR provider;
	DAT1_IA_ATTR adapter;
	DAT1_RETURN ret = dat1.ia_query(ia, async_evd, ia_mask, OR_NULL(ia_attr, adapter),
					provider_mask, OR_NULL(provider_attr, provider));

	if (!ret && ia_mask && ia_attr)
		new_ia_attr(ia_attr, &adapter);
	if (!ret && provider_mask && provider_attr)
		new_provider_attr(provider_attr, &provider);
	return dat1_new_result(ret);
}

static const DAT1_EP_ATTR *old_ep_attr(DAT1_EP_ATTR *old, const DAT_EP_ATTR *attr)
{
	if (!attr)
		return NULL;
	DAT1_COPY_EP_ATTR(old, attr);
	old->max_message_size = attr->max_message_size;
	old->max_rdma_size = attr->max_rdma_size;
	return old;
}

static DAT1_EP_PARAM_MASK old_mask(DAT_EP_PARAM_MASK mask)
{
	return (mask & ~UINT64_C(0xffc)) | (mask & 0xff8) >> 1;
}

DAT_RETURN dat_ep_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
			 DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd,
			 const DAT_EP_ATTR *attr, DAT_EP_HANDLE *ep)
{
	DAT1_EP_ATTR old;

	return dat1_new_result(dat1.ep_create(ia, pz, recv_evd, request_evd, connect_evd,
					      old_ep_attr(&old, attr), ep));
}

DAT_RETURN dat_ep_create_with_srq(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
				  DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd,
				  DAT_SRQ_HANDLE srq, const DAT_EP_ATTR *attr, DAT_EP_HANDLE *ep)
{
	DAT1_EP_ATTR old;

	return dat1_new_result(dat1.ep_create_with_srq(ia, pz, recv_evd, request_evd, connect_evd,
						       srq, old_ep_attr(&old, attr), ep));
}

DAT_RETURN dat_ep_query(DAT_EP_HANDLE ep, DAT_EP_PARAM_MASK mask, DAT_EP_PARAM *param)
{
	DAT1_EP_PARAM old;
	DAT1_RETURN ret = dat1.ep_query(ep, old_mask(mask), OR_NULL(param, old));

	if (ret || !param)
		return dat1_new_result(ret);
	*param = (DAT_EP_PARAM){ .ep_attr = { .max_message_size = old.ep_attr.max_message_size,
					      .max_rdma_size = old.ep_attr.max_rdma_size } };
	DAT1_COPY(param, &old, ia_handle, ep_state);
	DAT1_COPY(param, &old, local_ia_address_ptr, srq_handle);
	DAT1_COPY_EP_ATTR(&param->ep_attr, &old.ep_attr);
	return DAT_SUCCESS;
}

DAT_RETURN dat_ep_modify(DAT_EP_HANDLE ep, DAT_EP_PARAM_MASK mask, const DAT_EP_PARAM *param)
{
	DAT1_EP_PARAM old;

	need_only_old(mask == DAT_EP_FIELD_ALL || !(mask & DAT_EP_FIELD_COMM), "DAT_COMM");
	if (param) {
		DAT1_COPY(&old, param, ia_handle, ep_state);
		DAT1_COPY(&old, param, local_ia_address_ptr, srq_handle);
		old_ep_attr(&old.ep_attr, &param->ep_attr);
	}
	return dat1_new_result(dat1.ep_modify(ep, old_mask(mask), OR_NULL(param, old)));
}

DAT_RETURN dat_srq_query(DAT_SRQ_HANDLE srq, DAT_SRQ_PARAM_MASK mask, DAT_SRQ_PARAM *param)
{
	DAT1_RETURN ret = dat1.srq_query(srq, (DAT1_SRQ_PARAM_MASK)mask, (DAT1_SRQ_PARAM *)param);

	if (!ret)
		param->srq_state = (int)param->srq_state == DAT1_SRQ_STATE_OPERATIONAL ?
					   DAT_SRQ_STATE_OPERATIONAL :
					   DAT_SRQ_STATE_ERROR;
	return dat1_new_result(ret);
}

DAT_RETURN dat_cr_reject(DAT_CR_HANDLE cr, DAT_COUNT private_data_size, DAT_PVOID private_data)
{
	(void)private_data;
	need_only_old(!private_data_size, "private data in a rejection");
	return dat1_new_result(dat1.cr_reject(cr));
}

DAT_RETURN dat_cno_query(DAT_CNO_HANDLE cno, DAT_CNO_PARAM_MASK mask, DAT_CNO_PARAM *param)
{
	DAT1_CNO_PARAM old;
	DAT1_RETURN ret = dat1.cno_query(cno, mask ? DAT1_CNO_FIELD_ALL : 0, OR_NULL(param, old));

	if (!ret && param)
		*param = (DAT_CNO_PARAM){
			.ia_handle = old.ia_handle,
			.proxy_type = old.agent.proxy_agent_func ? DAT_PROXY_TYPE_AGENT :
								   DAT_PROXY_TYPE_NONE,
			.proxy.agent = { old.agent.instance_data, old.agent.proxy_agent_func },
		};
	return dat1_new_result(ret);
}

/* A 1.2 completion does not name its operation, so a case that looks there fails. */
static DAT_RETURN new_event(DAT1_RETURN ret, DAT_EVENT *event, const DAT1_EVENT *old)
{
	if (ret || !event)
		return dat1_new_result(ret);
	*event = (DAT_EVENT){ .event_number = (DAT_EVENT_NUMBER)old->event_number,
			      .evd_handle = old->evd_handle };
	memcpy(&event->event_data, &old->event_data, sizeof(old->event_data));
	if (old->event_number == DAT1_DTO_COMPLETION_EVENT) {
		CHECK(DTO(*old).transfered_length <= UINT32_MAX);
		DTO(*event).transfered_length = DTO(*old).transfered_length;
		DTO(*event).operation = DAT_DTO_EXTENSION_BASE;
	}
	return DAT_SUCCESS;
}

DAT_RETURN dat_evd_dequeue(DAT_EVD_HANDLE evd, DAT_EVENT *event)
{
	DAT1_EVENT old;

	return new_event(dat1.evd_dequeue(evd, OR_NULL(event, old)), event, &old);
}

struct taken {
	DAT1_EVENT old;
	DAT_EVENT *event;
};

static void pass_on_taken(void *argument)
{
	const struct taken *taken = argument;

	forget_unwound_frames();
	if (taken->old.evd_handle)
		new_event(DAT1_SUCCESS, taken->event, &taken->old);
}

/* A thread that is cancelled leaves whatever the layer has stored, as a 1.2 program would see. */
DAT_RETURN dat_evd_wait(DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout, DAT_COUNT threshold,
			DAT_EVENT *event, DAT_COUNT *remaining)
{
	struct taken taken = { .event = event };
	DAT_RETURN ret;

	pthread_cleanup_push(pass_on_taken, &taken);
	ret = new_event(
		dat1.evd_wait(evd, timeout, threshold, OR_NULL(event, taken.old), remaining), event,
		&taken.old);
	pthread_cleanup_pop(0);
	return ret;
}

DAT_RETURN dat_evd_post_se(DAT_EVD_HANDLE evd, const DAT_EVENT *event)
{
	DAT1_EVENT old;

	if (event)
		memcpy(&old, event, sizeof(old));
	return dat1_new_result(dat1.evd_post_se(evd, OR_NULL(event, old)));
}

static DAT1_CONTEXT old_cookie(DAT_CONTEXT cookie)
{
	return (DAT1_CONTEXT){ .as_64 = cookie.as_64 };
}

/* Good until the thread's next call. The padding is dirty, as programs leave it. */
static DAT1_LMR_TRIPLET *old_iov(const DAT_LMR_TRIPLET *iov, int64_t count)
{
	static _Thread_local DAT1_LMR_TRIPLET old[1024];

	CHECK(count <= (int64_t)COUNT(old));
	for (int64_t i = 0; iov && i < count; i++)
		old[i] = (DAT1_LMR_TRIPLET){ iov[i].lmr_context, UINT32_MAX, iov[i].virtual_address,
					     iov[i].segment_length };
	return iov ? old : NULL;
}

static const DAT1_RMR_TRIPLET *old_remote(const DAT_RMR_TRIPLET *remote)
{
	static _Thread_local DAT1_RMR_TRIPLET old;

	if (remote)
		old = (DAT1_RMR_TRIPLET){ remote->rmr_context, UINT32_MAX, remote->virtual_address,
					  remote->segment_length };
	return OR_NULL(remote, old);
}

#define MESSAGE(name)                                                                 \
	DAT_RETURN dat_##name(DAT_EP_HANDLE ep, DAT_COUNT num_segments,               \
			      DAT_LMR_TRIPLET *local_iov, DAT_DTO_COOKIE cookie,      \
			      DAT_COMPLETION_FLAGS flags)                             \
	{                                                                             \
		return dat1_new_result(                                               \
			dat1.name(ep, num_segments, old_iov(local_iov, num_segments), \
				  old_cookie(cookie), (DAT1_COMPLETION_FLAGS)flags)); \
	}
#define RDMA(name)                                                                              \
	DAT_RETURN dat_##name(DAT_EP_HANDLE ep, DAT_COUNT num_segments,                         \
			      DAT_LMR_TRIPLET *local_iov, DAT_DTO_COOKIE cookie,                \
			      const DAT_RMR_TRIPLET *remote, DAT_COMPLETION_FLAGS flags)        \
	{                                                                                       \
		return dat1_new_result(dat1.name(                                               \
			ep, num_segments, old_iov(local_iov, num_segments), old_cookie(cookie), \
			old_remote(remote), (DAT1_COMPLETION_FLAGS)flags));                     \
	}
#define SYNC(name)                                                                              \
	DAT_RETURN dat_##name(DAT_IA_HANDLE ia, const DAT_LMR_TRIPLET *segments,                \
			      DAT_VLEN num_segments)                                            \
	{                                                                                       \
		return dat1_new_result(                                                         \
			dat1.name(ia, old_iov(segments, (int64_t)num_segments), num_segments)); \
	}
MESSAGE(ep_post_send)
MESSAGE(ep_post_recv)
RDMA(ep_post_rdma_write)
RDMA(ep_post_rdma_read)
SYNC(lmr_sync_rdma_read)
SYNC(lmr_sync_rdma_write)

DAT_RETURN dat_srq_post_recv(DAT_SRQ_HANDLE srq, DAT_COUNT num_segments, DAT_LMR_TRIPLET *local_iov,
			     DAT_DTO_COOKIE cookie)
{
	return dat1_new_result(dat1.srq_post_recv(
		srq, num_segments, old_iov(local_iov, num_segments), old_cookie(cookie)));
}

DAT_RETURN dat_lmr_create(DAT_IA_HANDLE ia, DAT_MEM_TYPE mem_type, DAT_REGION_DESCRIPTION region,
			  DAT_VLEN length, DAT_PZ_HANDLE pz, DAT_MEM_PRIV_FLAGS privileges,
			  DAT_VA_TYPE va_type, DAT_LMR_HANDLE *lmr, DAT_LMR_CONTEXT *lmr_context,
			  DAT_RMR_CONTEXT *rmr_context, DAT_VLEN *registered_size,
			  DAT_VADDR *registered_address)
{
	DAT1_REGION_DESCRIPTION old;
	DAT1_RETURN ret;

	need_only_old(va_type == DAT_VA_TYPE_VA, "DAT_VA_TYPE");
	memcpy(&old, &region, sizeof(old));
	ret = dat1.lmr_create(ia, (DAT1_MEM_TYPE)mem_type, old, length, pz,
			      (DAT1_MEM_PRIV_FLAGS)privileges, lmr, lmr_context, rmr_context,
			      registered_size, registered_address);
	return with_argument(dat1_new_result(ret), 7);
}

DAT_RETURN dat_lmr_free(DAT_LMR_HANDLE lmr)
{
	return dat1_new_result(dat1.lmr_free(lmr));
}

DAT_RETURN dat_lmr_query(DAT_LMR_HANDLE lmr, DAT_LMR_PARAM_MASK mask, DAT_LMR_PARAM *param)
{
	DAT1_LMR_PARAM old;
	DAT1_RETURN ret = dat1.lmr_query(lmr, mask ? DAT1_LMR_FIELD_ALL : 0, OR_NULL(param, old));

	if (ret || !param)
		return dat1_new_result(ret);
	param->va_type = DAT_VA_TYPE_VA;
	DAT1_COPY(param, &old, ia_handle, mem_priv);
	DAT1_COPY(param, &old, lmr_context, rmr_context);
	DAT1_COPY(param, &old, registered_size, registered_address);
	return DAT_SUCCESS;
}

DAT_RETURN dat_rmr_query(DAT_RMR_HANDLE rmr, DAT_RMR_PARAM_MASK mask, DAT_RMR_PARAM *param)
{
	DAT1_RMR_PARAM old;
	DAT1_RETURN ret = dat1.rmr_query(rmr, mask & DAT1_RMR_FIELD_ALL, OR_NULL(param, old));

	if (!ret && param)
		*param = (DAT_RMR_PARAM){
			.ia_handle = old.ia_handle,
			.pz_handle = old.pz_handle,
			.lmr_triplet = { old.lmr_triplet.virtual_address,
					 old.lmr_triplet.segment_length,
					 old.lmr_triplet.lmr_context },
			.mem_priv = (DAT_MEM_PRIV_FLAGS)old.mem_priv,
			.rmr_context = old.rmr_context,
			.rmr_scope = DAT_RMR_SCOPE_PZ,
		};
	return dat1_new_result(ret);
}

DAT_RETURN dat_rmr_bind(DAT_RMR_HANDLE rmr, DAT_LMR_HANDLE lmr, const DAT_LMR_TRIPLET *range,
			DAT_MEM_PRIV_FLAGS privileges, DAT_VA_TYPE va_type, DAT_EP_HANDLE ep,
			DAT_RMR_COOKIE cookie, DAT_COMPLETION_FLAGS flags,
			DAT_RMR_CONTEXT *rmr_context)
{
	DAT1_RETURN ret;

	(void)lmr;
	need_only_old(va_type == DAT_VA_TYPE_VA, "DAT_VA_TYPE");
	ret = dat1.rmr_bind(rmr, old_iov(range, 1), (DAT1_MEM_PRIV_FLAGS)privileges, ep,
			    old_cookie(cookie), (DAT1_COMPLETION_FLAGS)flags, rmr_context);
	return with_argument(with_argument(dat1_new_result(ret), 2), 5);
}

/* With asm labels these need not have their real prototypes. */
#define ABSENT(name)                                                                    \
	__attribute__((visibility("default"))) void absent_##name(void) __asm__(#name); \
	void absent_##name(void)                                                        \
	{                                                                               \
		need_only_old(false, #name);                                            \
	}
ABSENT(dat_cno_fd_create)
ABSENT(dat_cno_trigger)
ABSENT(dat_csp_create)
ABSENT(dat_csp_free)
ABSENT(dat_csp_query)
ABSENT(dat_ep_common_connect)
ABSENT(dat_ep_post_rdma_read_to_rmr)
ABSENT(dat_ep_post_send_with_invalidate)
ABSENT(dat_extension_op)
ABSENT(dat_registry_add_provider)
ABSENT(dat_registry_providers_related)
ABSENT(dat_registry_remove_provider)
ABSENT(dat_rmr_create_for_ep)
ABSENT(dats_get_ia_handle)
