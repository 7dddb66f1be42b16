/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Linked into a copy of datperf, between it and the library (ld --wrap), to make the fault that
 * $FAULT names. It reaches the paths that a working adapter and a matching peer never take.
 */
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include <dat2/dat_anydapl.h>

__typeof__(dat_cr_reject) __real_dat_cr_reject, __wrap_dat_cr_reject;
__typeof__(dat_ep_connect) __real_dat_ep_connect, __wrap_dat_ep_connect;
__typeof__(dat_ep_post_rdma_read) __real_dat_ep_post_rdma_read, __wrap_dat_ep_post_rdma_read;
__typeof__(dat_ep_post_rdma_write) __real_dat_ep_post_rdma_write, __wrap_dat_ep_post_rdma_write;
__typeof__(dat_ia_query) __real_dat_ia_query, __wrap_dat_ia_query;

static bool fault(const char *name)
{
	const char *chosen = getenv("FAULT");

	return chosen && !strcmp(chosen, name);
}

/* A handshake starts with 8 bytes of magic and a big-endian version of 4. */
DAT_RETURN __wrap_dat_ep_connect(DAT_EP_HANDLE ep, DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL qual,
				 DAT_TIMEOUT timeout, DAT_COUNT size, const DAT_PVOID data,
				 DAT_QOS qos, DAT_CONNECT_FLAGS flags)
{
	unsigned char *handshake = data;

	if (fault("version"))
		handshake[11] = 99;
	if (fault("foreign"))
		size = 3;
	return __real_dat_ep_connect(ep, address, qual, timeout, size, data, qos, flags);
}

DAT_RETURN __wrap_dat_cr_reject(DAT_CR_HANDLE cr, DAT_COUNT size, const DAT_PVOID data)
{
	unsigned char *handshake = data;

	if (fault("version"))
		handshake[11] = 98;
	return __real_dat_cr_reject(cr, size, data);
}

/* The last byte of a transfer is not sent. */
DAT_RETURN __wrap_dat_ep_post_rdma_write(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET *local,
					 DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
					 DAT_COMPLETION_FLAGS flags)
{
	DAT_LMR_TRIPLET from = *local;

	from.segment_length -= fault("short") && from.segment_length > 1;
	return __real_dat_ep_post_rdma_write(ep, count, &from, cookie, remote, flags);
}

DAT_RETURN __wrap_dat_ep_post_rdma_read(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET *local,
					DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
					DAT_COMPLETION_FLAGS flags)
{
	DAT_RMR_TRIPLET from = *remote;
	DAT_LMR_TRIPLET to = *local;

	from.segment_length -= fault("short");
	to.segment_length = from.segment_length;
	return __real_dat_ep_post_rdma_read(ep, count, &to, cookie, &from, flags);
}

/* A minimal adapter: no immediate data, and no waiting for a late receive. */
DAT_RETURN __wrap_dat_ia_query(DAT_IA_HANDLE ia, DAT_EVD_HANDLE *async_evd,
			       DAT_IA_ATTR_MASK ia_mask, DAT_IA_ATTR *ia_attr,
			       DAT_PROVIDER_ATTR_MASK provider_mask,
			       DAT_PROVIDER_ATTR *provider_attr)
{
	DAT_RETURN ret =
		__real_dat_ia_query(ia, async_evd, ia_mask, ia_attr, provider_mask, provider_attr);

	if (fault("plain"))
		provider_attr->num_provider_specific_attr = 0;
	return ret;
}
