/* SPDX-License-Identifier: BSD-2-Clause */
/* The DAT calls of this folder. A query fills in everything, whatever its mask. */
#ifndef ADAPL_DTO_CALLS_H
#define ADAPL_DTO_CALLS_H

#include <anydapl/transport.h>

/* bind.c */
DAT_RETURN adapl_rmr_bind(DAT_RMR_HANDLE handle, DAT_LMR_HANDLE lmr_handle,
			  const DAT_LMR_TRIPLET *range, DAT_MEM_PRIV_FLAGS privileges,
			  DAT_VA_TYPE va_type, DAT_EP_HANDLE ep_handle, DAT_RMR_COOKIE cookie,
			  DAT_COMPLETION_FLAGS flags, DAT_RMR_CONTEXT *context);

/* inject.c */
DAT_RETURN adapl_ep_inject_send(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *iov,
				DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags);
DAT_RETURN adapl_ep_inject_write(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *iov,
				 DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
				 DAT_COMPLETION_FLAGS flags);

/* post.c */
DAT_RETURN adapl_ep_post_send(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *iov,
			      DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags);
DAT_RETURN adapl_ep_post_send_with_invalidate(DAT_EP_HANDLE handle, DAT_COUNT count,
					      DAT_LMR_TRIPLET *iov, DAT_DTO_COOKIE cookie,
					      DAT_COMPLETION_FLAGS flags, DAT_BOOLEAN invalidate,
					      DAT_RMR_CONTEXT key);
DAT_RETURN adapl_ep_post_recv(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *iov,
			      DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags);

/* rdma.c */
DAT_RETURN adapl_ep_post_rdma_write(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *iov,
				    DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
				    DAT_COMPLETION_FLAGS flags);
DAT_RETURN adapl_ep_post_rdma_read(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *iov,
				   DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
				   DAT_COMPLETION_FLAGS flags);
DAT_RETURN adapl_ep_post_rdma_read_to_rmr(DAT_EP_HANDLE handle, const DAT_RMR_TRIPLET *local,
					  DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
					  DAT_COMPLETION_FLAGS flags);

/* srq.c */
DAT_RETURN adapl_srq_create(DAT_IA_HANDLE handle, DAT_PZ_HANDLE pz_handle, DAT_SRQ_ATTR *attr,
			    DAT_SRQ_HANDLE *out);
DAT_RETURN adapl_srq_free(DAT_SRQ_HANDLE handle);
DAT_RETURN adapl_srq_post_recv(DAT_SRQ_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *iov,
			       DAT_DTO_COOKIE cookie);
DAT_RETURN adapl_srq_query(DAT_SRQ_HANDLE handle, DAT_SRQ_PARAM_MASK mask, DAT_SRQ_PARAM *param);
DAT_RETURN adapl_srq_resize(DAT_SRQ_HANDLE handle, DAT_COUNT depth);
DAT_RETURN adapl_srq_set_lw(DAT_SRQ_HANDLE handle, DAT_COUNT watermark);

/* watermark.c */
DAT_RETURN adapl_ep_set_watermark(DAT_EP_HANDLE handle, DAT_COUNT soft, DAT_COUNT hard);
DAT_RETURN adapl_ep_recv_query(DAT_EP_HANDLE handle, DAT_COUNT *held, DAT_COUNT *span);

#endif
