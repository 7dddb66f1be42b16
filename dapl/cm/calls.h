/* SPDX-License-Identifier: BSD-2-Clause */
/* The DAT calls of this folder. A query fills in everything, whatever its mask. */
#ifndef ADAPL_CM_CALLS_H
#define ADAPL_CM_CALLS_H

#include <anydapl/transport.h>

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

/* cr.c */
DAT_RETURN adapl_cr_query(DAT_CR_HANDLE handle, DAT_CR_PARAM_MASK mask, DAT_CR_PARAM *param);
DAT_RETURN adapl_cr_accept(DAT_CR_HANDLE handle, DAT_EP_HANDLE ep_handle, DAT_COUNT size,
			   DAT_PVOID bytes);
DAT_RETURN adapl_cr_reject(DAT_CR_HANDLE handle, DAT_COUNT size, DAT_PVOID bytes);
DAT_RETURN adapl_cr_handoff(DAT_CR_HANDLE handle, DAT_CONN_QUAL qual);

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

#endif
