/* SPDX-License-Identifier: BSD-2-Clause */
/* Fixtures for the one-sided library's cases. */
#define FIXTURE_SOURCE
#include <dlfcn.h>

#include "test/rma/support.h"

struct adapter_faults faults;

struct end pair_up(const struct side *s, size_t size)
{
	struct end end = { .mine = new_memory(size) };
	DAT_CONN_QUAL mine = 0, theirs;
	DAT_VLEN length;

	RMA(dat_rma_open(adapter_name, &end.rma));
	RMA(dat_rma_expose(end.rma, TAG, end.mine, size));
	if (!s->active)
		RMA(dat_rma_listen(end.rma, &mine));
	exchange(s, &mine, &theirs, sizeof(mine));
	if (s->active)
		RMA(dat_rma_connect(end.rma, NULL, theirs, max_wait, &end.peer));
	else
		RMA(dat_rma_accept(end.rma, max_wait, &end.peer));
	RMA(dat_rma_find(end.peer, TAG, max_wait, &end.theirs, &length));
	EQ(length, size);
	barrier(s);
	return end;
}

void flush(const struct end *end)
{
	DAT_RMA_REQUEST request;

	RMA(dat_rma_fence(end->peer, &request));
	RMA(dat_rma_wait(&request, max_wait));
}

void expect_notification(DAT_RMA_PEER *peer, uint32_t value)
{
	DAT_UINT32 seen;

	RMA(dat_rma_wait_notify(peer, max_wait, &seen));
	EQ(seen, value);
}

void expect_cause(const char *text)
{
	if (!strstr(dat_rma_error(), text))
		fail("expected a cause with '%s', seen '%s'", text, dat_rma_error());
}

void part(const struct side *s, const struct end *end)
{
	barrier(s);
	RMA(dat_rma_close(end->rma));
}

/* The remaining functions wrap the registry's calls. */

static bool is_large(DAT_VLEN length)
{
	return faults.limits_regions && length > 256 * KIB;
}

DAT_RETURN dat_lmr_create(DAT_IA_HANDLE ia, DAT_MEM_TYPE mem_type, DAT_REGION_DESCRIPTION region,
			  DAT_VLEN length, DAT_PZ_HANDLE pz, DAT_MEM_PRIV_FLAGS privileges,
			  DAT_VA_TYPE va_type, DAT_LMR_HANDLE *lmr, DAT_LMR_CONTEXT *lmr_context,
			  DAT_RMR_CONTEXT *rmr_context, DAT_VLEN *registered_size,
			  DAT_VADDR *registered_address)
{
	__typeof__(dat_lmr_create) *real = dlsym(RTLD_NEXT, __func__);

	if (is_large(length) && !faults.large_regions) {
		faults.refusals++;
		return DAT_CLASS_ERROR | DAT_INSUFFICIENT_RESOURCES | DAT_RESOURCE_MEMORY_REGION;
	}
	faults.large_regions -= is_large(length);
	faults.rights = privileges;
	return real(ia, mem_type, region, length, pz, privileges, va_type, lmr, lmr_context,
		    rmr_context, registered_size, registered_address);
}

DAT_RETURN dat_lmr_free(DAT_LMR_HANDLE lmr)
{
	__typeof__(dat_lmr_free) *real = dlsym(RTLD_NEXT, __func__);
	DAT_LMR_PARAM param;

	OK(dat_lmr_query(lmr, DAT_LMR_FIELD_ALL, &param));
	faults.large_regions += is_large(param.length);
	return real(lmr);
}

DAT_RETURN dat_ia_query(DAT_IA_HANDLE ia, DAT_EVD_HANDLE *async_evd, DAT_IA_ATTR_MASK ia_mask,
			DAT_IA_ATTR *ia_attr, DAT_PROVIDER_ATTR_MASK provider_mask,
			DAT_PROVIDER_ATTR *provider_attr)
{
	__typeof__(dat_ia_query) *real = dlsym(RTLD_NEXT, __func__);
	DAT_RETURN ret = real(ia, async_evd, ia_mask, ia_attr, provider_mask, provider_attr);

	if (faults.is_plain) {
		ia_attr->extension_supported = DAT_EXTENSION_NONE;
		provider_attr->num_provider_specific_attr = 0;
	}
	return ret;
}

DAT_RETURN dat_ep_post_rdma_read(DAT_EP_HANDLE ep, DAT_COUNT num_segments,
				 DAT_LMR_TRIPLET *local_iov, DAT_DTO_COOKIE cookie,
				 const DAT_RMR_TRIPLET *remote, DAT_COMPLETION_FLAGS flags)
{
	__typeof__(dat_ep_post_rdma_read) *real = dlsym(RTLD_NEXT, __func__);

	faults.reads++;
	return real(ep, num_segments, local_iov, cookie, remote, flags);
}

DAT_RETURN dat_evd_dequeue(DAT_EVD_HANDLE evd, DAT_EVENT *event)
{
	static __typeof__(dat_evd_dequeue) *real;

	if (!real)
		real = dlsym(RTLD_NEXT, __func__);
	return faults.is_slow ? DAT_QUEUE_EMPTY : real(evd, event);
}
