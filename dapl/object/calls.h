/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls that the registry dispatches to. A query fills in everything, whatever its mask. */
#ifndef ADAPL_CALLS_H
#define ADAPL_CALLS_H

#include <stdarg.h>

#include <anydapl/transport.h>

/* calls.c */
extern const DAT_PROVIDER adapl_calls;

/* cno.c */
DAT_RETURN adapl_cno_create(DAT_IA_HANDLE handle, DAT_OS_WAIT_PROXY_AGENT agent,
			    DAT_CNO_HANDLE *out);
DAT_RETURN adapl_cno_fd_create(DAT_IA_HANDLE handle, DAT_FD *fd, DAT_CNO_HANDLE *out);
DAT_RETURN adapl_cno_free(DAT_CNO_HANDLE handle);
DAT_RETURN adapl_cno_modify_agent(DAT_CNO_HANDLE handle, DAT_OS_WAIT_PROXY_AGENT agent);
DAT_RETURN adapl_cno_query(DAT_CNO_HANDLE handle, DAT_CNO_PARAM_MASK mask, DAT_CNO_PARAM *param);
DAT_RETURN adapl_cno_trigger(DAT_CNO_HANDLE handle, DAT_EVD_HANDLE *evd);
DAT_RETURN adapl_cno_wait(DAT_CNO_HANDLE handle, DAT_TIMEOUT timeout, DAT_EVD_HANDLE *evd);

/* connect.c */
DAT_RETURN adapl_ep_connect(DAT_EP_HANDLE handle, DAT_IA_ADDRESS_PTR addr, DAT_CONN_QUAL qual,
			    DAT_TIMEOUT timeout, DAT_COUNT size, DAT_PVOID bytes, DAT_QOS qos,
			    DAT_CONNECT_FLAGS flags);
DAT_RETURN adapl_ep_dup_connect(DAT_EP_HANDLE handle, DAT_EP_HANDLE model_handle,
				DAT_TIMEOUT timeout, DAT_COUNT size, DAT_PVOID bytes, DAT_QOS qos);
DAT_RETURN adapl_ep_common_connect(DAT_EP_HANDLE handle, DAT_IA_ADDRESS_PTR addr,
				   DAT_TIMEOUT timeout, DAT_COUNT size, DAT_PVOID bytes);
DAT_RETURN adapl_ep_disconnect(DAT_EP_HANDLE handle, DAT_CLOSE_FLAGS flags);
DAT_RETURN adapl_ep_reset(DAT_EP_HANDLE handle);

/* counters.c */
DAT_RETURN adapl_counters_query(DAT_HANDLE handle, int id, DAT_UINT64 *out, bool reset);
DAT_RETURN adapl_counters_print(DAT_HANDLE handle, int id, bool reset);
DAT_RETURN adapl_counters_switch(DAT_IA_HANDLE handle, DAT_IA_COUNTER_TYPE type);

/* cr.c */
DAT_RETURN adapl_cr_query(DAT_CR_HANDLE handle, DAT_CR_PARAM_MASK mask, DAT_CR_PARAM *param);
DAT_RETURN adapl_cr_accept(DAT_CR_HANDLE handle, DAT_EP_HANDLE ep_handle, DAT_COUNT size,
			   DAT_PVOID bytes);
DAT_RETURN adapl_cr_reject(DAT_CR_HANDLE handle, DAT_COUNT size, DAT_PVOID bytes);
DAT_RETURN adapl_cr_handoff(DAT_CR_HANDLE handle, DAT_CONN_QUAL qual);

/* dequeue.c */
DAT_RETURN adapl_evd_dequeue(DAT_EVD_HANDLE handle, DAT_EVENT *event);
DAT_RETURN adapl_evd_wait(DAT_EVD_HANDLE handle, DAT_TIMEOUT timeout, DAT_COUNT threshold,
			  DAT_EVENT *event, DAT_COUNT *nmore);

/* ep.c */
DAT_RETURN adapl_ep_create(DAT_IA_HANDLE handle, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
			   DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE conn_evd,
			   const DAT_EP_ATTR *attr, DAT_EP_HANDLE *out);
DAT_RETURN adapl_ep_create_with_srq(DAT_IA_HANDLE handle, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
				    DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE conn_evd,
				    DAT_SRQ_HANDLE srq, const DAT_EP_ATTR *attr,
				    DAT_EP_HANDLE *out);
DAT_RETURN adapl_ep_free(DAT_EP_HANDLE handle);
DAT_RETURN adapl_ep_query(DAT_EP_HANDLE handle, DAT_EP_PARAM_MASK mask, DAT_EP_PARAM *param);
DAT_RETURN adapl_ep_get_status(DAT_EP_HANDLE handle, DAT_EP_STATE *state, DAT_BOOLEAN *recv_idle,
			       DAT_BOOLEAN *request_idle);

/* ep_setup.c */
DAT_RETURN adapl_ep_modify(DAT_EP_HANDLE handle, DAT_EP_PARAM_MASK mask, const DAT_EP_PARAM *param);

/* evd.c */
DAT_RETURN adapl_evd_create(DAT_IA_HANDLE handle, DAT_COUNT qlen, DAT_CNO_HANDLE cno_handle,
			    DAT_EVD_FLAGS flags, DAT_EVD_HANDLE *out);
DAT_RETURN adapl_evd_free(DAT_EVD_HANDLE handle);
DAT_RETURN adapl_evd_query(DAT_EVD_HANDLE handle, DAT_EVD_PARAM_MASK mask, DAT_EVD_PARAM *param);
DAT_RETURN adapl_evd_resize(DAT_EVD_HANDLE handle, DAT_COUNT qlen);
DAT_RETURN adapl_evd_modify_cno(DAT_EVD_HANDLE handle, DAT_CNO_HANDLE cno_handle);
DAT_RETURN adapl_evd_enable(DAT_EVD_HANDLE handle);
DAT_RETURN adapl_evd_disable(DAT_EVD_HANDLE handle);
DAT_RETURN adapl_evd_set_unwaitable(DAT_EVD_HANDLE handle);
DAT_RETURN adapl_evd_clear_unwaitable(DAT_EVD_HANDLE handle);

/* event.c */
DAT_RETURN adapl_evd_post_se(DAT_EVD_HANDLE handle, const DAT_EVENT *event);

/* extension.c */
DAT_RETURN adapl_extension_op(DAT_HANDLE handle, DAT_EXTENDED_OP op, va_list args);

/* ia.c */
DAT_RETURN adapl_ia_open(DAT_NAME_PTR name, DAT_COUNT qlen, DAT_EVD_HANDLE *async_evd,
			 DAT_IA_HANDLE *out);
DAT_RETURN adapl_ia_close(DAT_IA_HANDLE handle, DAT_CLOSE_FLAGS flags);
DAT_RETURN adapl_ia_ha_related(DAT_IA_HANDLE handle, DAT_NAME_PTR name, DAT_BOOLEAN *related);

/* ia_query.c */
DAT_RETURN adapl_ia_query(DAT_IA_HANDLE handle, DAT_EVD_HANDLE *async_evd, DAT_IA_ATTR_MASK ia_mask,
			  DAT_IA_ATTR *ia_attr, DAT_PROVIDER_ATTR_MASK provider_mask,
			  DAT_PROVIDER_ATTR *provider_attr);

/* lmr.c */
DAT_RETURN adapl_lmr_create(DAT_IA_HANDLE handle, DAT_MEM_TYPE type,
			    DAT_REGION_DESCRIPTION description, DAT_VLEN length,
			    DAT_PZ_HANDLE pz_handle, DAT_MEM_PRIV_FLAGS privileges,
			    DAT_VA_TYPE va_type, DAT_LMR_HANDLE *out, DAT_LMR_CONTEXT *lmr_context,
			    DAT_RMR_CONTEXT *rmr_context, DAT_VLEN *registered_length,
			    DAT_VADDR *registered_address);
DAT_RETURN adapl_lmr_free(DAT_LMR_HANDLE handle);
DAT_RETURN adapl_lmr_query(DAT_LMR_HANDLE handle, DAT_LMR_PARAM_MASK mask, DAT_LMR_PARAM *param);
DAT_RETURN adapl_lmr_sync(DAT_IA_HANDLE handle, const DAT_LMR_TRIPLET *segments, DAT_VLEN count);

/* object.c */
DAT_RETURN adapl_set_consumer_context(DAT_HANDLE handle, DAT_CONTEXT context);
DAT_RETURN adapl_get_consumer_context(DAT_HANDLE handle, DAT_CONTEXT *context);
DAT_RETURN adapl_get_handle_type(DAT_HANDLE handle, DAT_HANDLE_TYPE *type);

/* post.c */
DAT_RETURN adapl_ep_post_send(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *iov,
			      DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags);
DAT_RETURN adapl_ep_post_send_with_invalidate(DAT_EP_HANDLE handle, DAT_COUNT count,
					      DAT_LMR_TRIPLET *iov, DAT_DTO_COOKIE cookie,
					      DAT_COMPLETION_FLAGS flags, DAT_BOOLEAN invalidate,
					      DAT_RMR_CONTEXT key);
DAT_RETURN adapl_ep_post_recv(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *iov,
			      DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags);

/* pz.c */
DAT_RETURN adapl_pz_create(DAT_IA_HANDLE handle, DAT_PZ_HANDLE *out);
DAT_RETURN adapl_pz_free(DAT_PZ_HANDLE handle);
DAT_RETURN adapl_pz_query(DAT_PZ_HANDLE handle, DAT_PZ_PARAM_MASK mask, DAT_PZ_PARAM *param);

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

/* rmr.c */
DAT_RETURN adapl_rmr_create(DAT_PZ_HANDLE handle, DAT_RMR_HANDLE *out);
DAT_RETURN adapl_rmr_create_for_ep(DAT_PZ_HANDLE handle, DAT_RMR_HANDLE *out);
DAT_RETURN adapl_rmr_free(DAT_RMR_HANDLE handle);
DAT_RETURN adapl_rmr_query(DAT_RMR_HANDLE handle, DAT_RMR_PARAM_MASK mask, DAT_RMR_PARAM *param);
DAT_RETURN adapl_rmr_bind(DAT_RMR_HANDLE handle, DAT_LMR_HANDLE lmr_handle,
			  const DAT_LMR_TRIPLET *range, DAT_MEM_PRIV_FLAGS privileges,
			  DAT_VA_TYPE va_type, DAT_EP_HANDLE ep_handle, DAT_RMR_COOKIE cookie,
			  DAT_COMPLETION_FLAGS flags, DAT_RMR_CONTEXT *context);

/* sp.c */
DAT_RETURN adapl_psp_create(DAT_IA_HANDLE handle, DAT_CONN_QUAL qual, DAT_EVD_HANDLE evd,
			    DAT_PSP_FLAGS flags, DAT_PSP_HANDLE *out);
DAT_RETURN adapl_psp_create_any(DAT_IA_HANDLE handle, DAT_CONN_QUAL *qual, DAT_EVD_HANDLE evd,
				DAT_PSP_FLAGS flags, DAT_PSP_HANDLE *out);
DAT_RETURN adapl_psp_query(DAT_PSP_HANDLE handle, DAT_PSP_PARAM_MASK mask, DAT_PSP_PARAM *param);
DAT_RETURN adapl_psp_free(DAT_PSP_HANDLE handle);
DAT_RETURN adapl_rsp_create(DAT_IA_HANDLE handle, DAT_CONN_QUAL qual, DAT_EP_HANDLE ep_handle,
			    DAT_EVD_HANDLE evd, DAT_RSP_HANDLE *out);
DAT_RETURN adapl_rsp_query(DAT_RSP_HANDLE handle, DAT_RSP_PARAM_MASK mask, DAT_RSP_PARAM *param);
DAT_RETURN adapl_rsp_free(DAT_RSP_HANDLE handle);
DAT_RETURN adapl_csp_create(DAT_IA_HANDLE handle, DAT_COMM *comm, DAT_IA_ADDRESS_PTR addr,
			    DAT_EVD_HANDLE evd, DAT_CSP_HANDLE *out);
DAT_RETURN adapl_csp_query(DAT_CSP_HANDLE handle, DAT_CSP_PARAM_MASK mask, DAT_CSP_PARAM *param);
DAT_RETURN adapl_csp_free(DAT_CSP_HANDLE handle);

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

/* shortcut.c */
DAT_RETURN adapl_ep_inject_send(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *iov,
				DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags);
DAT_RETURN adapl_ep_inject_write(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *iov,
				 DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
				 DAT_COMPLETION_FLAGS flags);

#endif
