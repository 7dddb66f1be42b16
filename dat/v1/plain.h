/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls whose arguments are alike in 1.2 and 2.0, as PLAIN(name, parameters, arguments). */

/* clang-format off */
PLAIN(cno_create, (DAT_IA_HANDLE ia, DAT_OS_WAIT_PROXY_AGENT agent, DAT_CNO_HANDLE *cno),
      (ia, agent, cno))
PLAIN(cno_free, (DAT_CNO_HANDLE cno), (cno))
PLAIN(cno_modify_agent, (DAT_CNO_HANDLE cno, DAT_OS_WAIT_PROXY_AGENT agent), (cno, agent))
PLAIN(cno_wait, (DAT_CNO_HANDLE cno, DAT_TIMEOUT timeout, DAT_EVD_HANDLE *evd),
      (cno, timeout, evd))
PLAIN(cr_accept,
      (DAT_CR_HANDLE cr, DAT_EP_HANDLE ep, DAT_COUNT private_data_size, DAT_PVOID private_data),
      (cr, ep, private_data_size, private_data))
PLAIN(cr_handoff, (DAT_CR_HANDLE cr, DAT_CONN_QUAL qualifier), (cr, qualifier))
PLAIN(cr_query, (DAT_CR_HANDLE cr, DAT_CR_PARAM_MASK mask, DAT_CR_PARAM *param), (cr, mask, param))
PLAIN(ep_connect,
      (DAT_EP_HANDLE ep, DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL qualifier, DAT_TIMEOUT timeout,
       DAT_COUNT private_data_size, DAT_PVOID private_data, DAT_QOS qos, DAT_CONNECT_FLAGS flags),
      (ep, address, qualifier, timeout, private_data_size, private_data, qos, flags))
PLAIN(ep_disconnect, (DAT_EP_HANDLE ep, DAT_CLOSE_FLAGS flags), (ep, flags))
PLAIN(ep_dup_connect,
      (DAT_EP_HANDLE ep, DAT_EP_HANDLE connected_ep, DAT_TIMEOUT timeout,
       DAT_COUNT private_data_size, DAT_PVOID private_data, DAT_QOS qos),
      (ep, connected_ep, timeout, private_data_size, private_data, qos))
PLAIN(ep_free, (DAT_EP_HANDLE ep), (ep))
PLAIN(ep_get_status,
      (DAT_EP_HANDLE ep, DAT_EP_STATE *state, DAT_BOOLEAN *recv_idle, DAT_BOOLEAN *request_idle),
      (ep, state, recv_idle, request_idle))
PLAIN(ep_recv_query, (DAT_EP_HANDLE ep, DAT_COUNT *num_buffers, DAT_COUNT *span),
      (ep, num_buffers, span))
PLAIN(ep_reset, (DAT_EP_HANDLE ep), (ep))
PLAIN(ep_set_watermark, (DAT_EP_HANDLE ep, DAT_COUNT soft_limit, DAT_COUNT hard_limit),
      (ep, soft_limit, hard_limit))
PLAIN(evd_clear_unwaitable, (DAT_EVD_HANDLE evd), (evd))
PLAIN(evd_create,
      (DAT_IA_HANDLE ia, DAT_COUNT min_qlen, DAT_CNO_HANDLE cno, DAT_EVD_FLAGS flags,
       DAT_EVD_HANDLE *evd),
      (ia, min_qlen, cno, flags, evd))
PLAIN(evd_disable, (DAT_EVD_HANDLE evd), (evd))
PLAIN(evd_enable, (DAT_EVD_HANDLE evd), (evd))
PLAIN(evd_free, (DAT_EVD_HANDLE evd), (evd))
PLAIN(evd_modify_cno, (DAT_EVD_HANDLE evd, DAT_CNO_HANDLE cno), (evd, cno))
PLAIN(evd_query, (DAT_EVD_HANDLE evd, DAT_EVD_PARAM_MASK mask, DAT_EVD_PARAM *param),
      (evd, mask, param))
PLAIN(evd_resize, (DAT_EVD_HANDLE evd, DAT_COUNT min_qlen), (evd, min_qlen))
PLAIN(evd_set_unwaitable, (DAT_EVD_HANDLE evd), (evd))
PLAIN(get_consumer_context, (DAT_HANDLE handle, DAT_CONTEXT *context), (handle, context))
PLAIN(get_handle_type, (DAT_HANDLE handle, DAT_HANDLE_TYPE *type), (handle, type))
PLAIN(psp_create,
      (DAT_IA_HANDLE ia, DAT_CONN_QUAL qualifier, DAT_EVD_HANDLE evd, DAT_PSP_FLAGS flags,
       DAT_PSP_HANDLE *psp),
      (ia, qualifier, evd, flags, psp))
PLAIN(psp_create_any,
      (DAT_IA_HANDLE ia, DAT_CONN_QUAL *qualifier, DAT_EVD_HANDLE evd, DAT_PSP_FLAGS flags,
       DAT_PSP_HANDLE *psp),
      (ia, qualifier, evd, flags, psp))
PLAIN(psp_free, (DAT_PSP_HANDLE psp), (psp))
PLAIN(psp_query, (DAT_PSP_HANDLE psp, DAT_PSP_PARAM_MASK mask, DAT_PSP_PARAM *param),
      (psp, mask, param))
PLAIN(pz_create, (DAT_IA_HANDLE ia, DAT_PZ_HANDLE *pz), (ia, pz))
PLAIN(pz_free, (DAT_PZ_HANDLE pz), (pz))
PLAIN(pz_query, (DAT_PZ_HANDLE pz, DAT_PZ_PARAM_MASK mask, DAT_PZ_PARAM *param), (pz, mask, param))
PLAIN(rmr_create, (DAT_PZ_HANDLE pz, DAT_RMR_HANDLE *rmr), (pz, rmr))
PLAIN(rmr_free, (DAT_RMR_HANDLE rmr), (rmr))
PLAIN(rsp_create,
      (DAT_IA_HANDLE ia, DAT_CONN_QUAL qualifier, DAT_EP_HANDLE ep, DAT_EVD_HANDLE evd,
       DAT_RSP_HANDLE *rsp),
      (ia, qualifier, ep, evd, rsp))
PLAIN(rsp_free, (DAT_RSP_HANDLE rsp), (rsp))
PLAIN(rsp_query, (DAT_RSP_HANDLE rsp, DAT_RSP_PARAM_MASK mask, DAT_RSP_PARAM *param),
      (rsp, mask, param))
PLAIN(set_consumer_context, (DAT_HANDLE handle, DAT_CONTEXT context), (handle, context))
PLAIN(srq_create, (DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_SRQ_ATTR *attr, DAT_SRQ_HANDLE *srq),
      (ia, pz, attr, srq))
PLAIN(srq_free, (DAT_SRQ_HANDLE srq), (srq))
PLAIN(srq_resize, (DAT_SRQ_HANDLE srq, DAT_COUNT max_recv_dtos), (srq, max_recv_dtos))
PLAIN(srq_set_lw, (DAT_SRQ_HANDLE srq, DAT_COUNT low_watermark), (srq, low_watermark))
/* clang-format on */
