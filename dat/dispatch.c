/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls that go straight to a provider. Each checks its handles and ends in a jump. */
#include "dat/registry.h"

/* Calls `slot` in the table of the object's provider, and returns the result. */
#define DISPATCH(object, subtype, slot, ...)                                            \
	do {                                                                            \
		DAT_HANDLE self = (object);                                             \
		const DAT_PROVIDER *table = self ? DAT_HANDLE_TO_PROVIDER(self) : NULL; \
                                                                                        \
		if (__builtin_expect(!table, 0))                                        \
			return datr_error(DAT_INVALID_HANDLE, subtype);                 \
		if (__builtin_expect(!table->slot, 0))                                  \
			return datr_error(DAT_NOT_IMPLEMENTED, DAT_NO_SUBTYPE);         \
		return table->slot(self, ##__VA_ARGS__);                                \
	} while (0)

/* Checks a call's other handles, which providers dereference. NULL is left to the provider. */
#define REFUSE_NUMBER(handle, subtype)                                  \
	do {                                                            \
		if ((handle) && datr_is_number(handle))                 \
			return datr_error(DAT_INVALID_HANDLE, subtype); \
	} while (0)

/* DAT has no subtype for an invalid EVD in general. Existing programs expect this one. */
#define INVALID_HANDLE_EVD DAT_INVALID_HANDLE_EVD_REQUEST

DAT_RETURN dat_ia_query(DAT_IA_HANDLE ia, DAT_EVD_HANDLE *async_evd, DAT_IA_ATTR_MASK ia_mask,
			DAT_IA_ATTR *ia_attr, DAT_PROVIDER_ATTR_MASK provider_mask,
			DAT_PROVIDER_ATTR *provider_attr)
{
	DISPATCH(datr_ia(ia), DAT_INVALID_HANDLE_IA, ia_query_func, async_evd, ia_mask, ia_attr,
		 provider_mask, provider_attr);
}

DAT_RETURN dat_set_consumer_context(DAT_HANDLE handle, DAT_CONTEXT context)
{
	DISPATCH(datr_ia_or_object(handle), DAT_INVALID_HANDLE1, set_consumer_context_func,
		 context);
}

DAT_RETURN dat_get_consumer_context(DAT_HANDLE handle, DAT_CONTEXT *context)
{
	DISPATCH(datr_ia_or_object(handle), DAT_INVALID_HANDLE1, get_consumer_context_func,
		 context);
}

DAT_RETURN dat_get_handle_type(DAT_HANDLE handle, DAT_HANDLE_TYPE *type)
{
	DISPATCH(datr_ia_or_object(handle), DAT_INVALID_HANDLE1, get_handle_type_func, type);
}

DAT_RETURN dat_pz_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE *pz)
{
	DISPATCH(datr_ia(ia), DAT_INVALID_HANDLE_IA, pz_create_func, pz);
}

DAT_RETURN dat_pz_query(DAT_PZ_HANDLE pz, DAT_PZ_PARAM_MASK mask, DAT_PZ_PARAM *param)
{
	DISPATCH(datr_object(pz), DAT_INVALID_HANDLE_PZ, pz_query_func, mask, param);
}

DAT_RETURN dat_pz_free(DAT_PZ_HANDLE pz)
{
	DISPATCH(datr_object(pz), DAT_INVALID_HANDLE_PZ, pz_free_func);
}

DAT_RETURN dat_lmr_create(DAT_IA_HANDLE ia, DAT_MEM_TYPE mem_type, DAT_REGION_DESCRIPTION region,
			  DAT_VLEN length, DAT_PZ_HANDLE pz, DAT_MEM_PRIV_FLAGS privileges,
			  DAT_VA_TYPE va_type, DAT_LMR_HANDLE *lmr, DAT_LMR_CONTEXT *lmr_context,
			  DAT_RMR_CONTEXT *rmr_context, DAT_VLEN *registered_size,
			  DAT_VADDR *registered_address)
{
	if (!datr_ia(ia))
		return datr_error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA);
	if (mem_type == DAT_MEM_TYPE_LMR)
		REFUSE_NUMBER(region.for_lmr_handle, DAT_INVALID_HANDLE_LMR);
	REFUSE_NUMBER(pz, DAT_INVALID_HANDLE_PZ);
	DISPATCH(datr_ia(ia), DAT_INVALID_HANDLE_IA, lmr_create_func, mem_type, region, length, pz,
		 privileges, va_type, lmr, lmr_context, rmr_context, registered_size,
		 registered_address);
}

DAT_RETURN dat_lmr_query(DAT_LMR_HANDLE lmr, DAT_LMR_PARAM_MASK mask, DAT_LMR_PARAM *param)
{
	DISPATCH(datr_object(lmr), DAT_INVALID_HANDLE_LMR, lmr_query_func, mask, param);
}

DAT_RETURN dat_lmr_free(DAT_LMR_HANDLE lmr)
{
	DISPATCH(datr_object(lmr), DAT_INVALID_HANDLE_LMR, lmr_free_func);
}

DAT_RETURN dat_lmr_sync_rdma_read(DAT_IA_HANDLE ia, const DAT_LMR_TRIPLET *segments,
				  DAT_VLEN num_segments)
{
	DISPATCH(datr_ia(ia), DAT_INVALID_HANDLE_IA, lmr_sync_rdma_read_func, segments,
		 num_segments);
}

DAT_RETURN dat_lmr_sync_rdma_write(DAT_IA_HANDLE ia, const DAT_LMR_TRIPLET *segments,
				   DAT_VLEN num_segments)
{
	DISPATCH(datr_ia(ia), DAT_INVALID_HANDLE_IA, lmr_sync_rdma_write_func, segments,
		 num_segments);
}

DAT_RETURN dat_rmr_create(DAT_PZ_HANDLE pz, DAT_RMR_HANDLE *rmr)
{
	DISPATCH(datr_object(pz), DAT_INVALID_HANDLE_PZ, rmr_create_func, rmr);
}

DAT_RETURN dat_rmr_create_for_ep(DAT_PZ_HANDLE pz, DAT_RMR_HANDLE *rmr)
{
	DISPATCH(datr_object(pz), DAT_INVALID_HANDLE_PZ, rmr_create_for_ep_func, rmr);
}

DAT_RETURN dat_rmr_query(DAT_RMR_HANDLE rmr, DAT_RMR_PARAM_MASK mask, DAT_RMR_PARAM *param)
{
	DISPATCH(datr_object(rmr), DAT_INVALID_HANDLE_RMR, rmr_query_func, mask, param);
}

DAT_RETURN dat_rmr_bind(DAT_RMR_HANDLE rmr, DAT_LMR_HANDLE lmr, const DAT_LMR_TRIPLET *range,
			DAT_MEM_PRIV_FLAGS privileges, DAT_VA_TYPE va_type, DAT_EP_HANDLE ep,
			DAT_RMR_COOKIE cookie, DAT_COMPLETION_FLAGS flags,
			DAT_RMR_CONTEXT *rmr_context)
{
	if (!datr_object(rmr))
		return datr_error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_RMR);
	REFUSE_NUMBER(lmr, DAT_INVALID_HANDLE_LMR);
	REFUSE_NUMBER(ep, DAT_INVALID_HANDLE_EP);
	DISPATCH(datr_object(rmr), DAT_INVALID_HANDLE_RMR, rmr_bind_func, lmr, range, privileges,
		 va_type, ep, cookie, flags, rmr_context);
}

DAT_RETURN dat_rmr_free(DAT_RMR_HANDLE rmr)
{
	DISPATCH(datr_object(rmr), DAT_INVALID_HANDLE_RMR, rmr_free_func);
}

DAT_RETURN dat_evd_create(DAT_IA_HANDLE ia, DAT_COUNT min_qlen, DAT_CNO_HANDLE cno,
			  DAT_EVD_FLAGS flags, DAT_EVD_HANDLE *evd)
{
	if (!datr_ia(ia))
		return datr_error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA);
	REFUSE_NUMBER(cno, DAT_INVALID_HANDLE_CNO);
	DISPATCH(datr_ia(ia), DAT_INVALID_HANDLE_IA, evd_create_func, min_qlen, cno, flags, evd);
}

DAT_RETURN dat_evd_query(DAT_EVD_HANDLE evd, DAT_EVD_PARAM_MASK mask, DAT_EVD_PARAM *param)
{
	DISPATCH(datr_object(evd), INVALID_HANDLE_EVD, evd_query_func, mask, param);
}

DAT_RETURN dat_evd_resize(DAT_EVD_HANDLE evd, DAT_COUNT min_qlen)
{
	DISPATCH(datr_object(evd), INVALID_HANDLE_EVD, evd_resize_func, min_qlen);
}

DAT_RETURN dat_evd_post_se(DAT_EVD_HANDLE evd, const DAT_EVENT *event)
{
	DISPATCH(datr_object(evd), INVALID_HANDLE_EVD, evd_post_se_func, event);
}

DAT_RETURN dat_evd_dequeue(DAT_EVD_HANDLE evd, DAT_EVENT *event)
{
	DISPATCH(datr_object(evd), INVALID_HANDLE_EVD, evd_dequeue_func, event);
}

DAT_RETURN dat_evd_wait(DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout, DAT_COUNT threshold,
			DAT_EVENT *event, DAT_COUNT *remaining)
{
	DISPATCH(datr_object(evd), INVALID_HANDLE_EVD, evd_wait_func, timeout, threshold, event,
		 remaining);
}

DAT_RETURN dat_evd_set_unwaitable(DAT_EVD_HANDLE evd)
{
	DISPATCH(datr_object(evd), INVALID_HANDLE_EVD, evd_set_unwaitable_func);
}

DAT_RETURN dat_evd_clear_unwaitable(DAT_EVD_HANDLE evd)
{
	DISPATCH(datr_object(evd), INVALID_HANDLE_EVD, evd_clear_unwaitable_func);
}

DAT_RETURN dat_evd_modify_cno(DAT_EVD_HANDLE evd, DAT_CNO_HANDLE cno)
{
	if (!datr_object(evd))
		return datr_error(DAT_INVALID_HANDLE, INVALID_HANDLE_EVD);
	REFUSE_NUMBER(cno, DAT_INVALID_HANDLE_CNO);
	DISPATCH(datr_object(evd), INVALID_HANDLE_EVD, evd_modify_cno_func, cno);
}

DAT_RETURN dat_evd_enable(DAT_EVD_HANDLE evd)
{
	DISPATCH(datr_object(evd), INVALID_HANDLE_EVD, evd_enable_func);
}

DAT_RETURN dat_evd_disable(DAT_EVD_HANDLE evd)
{
	DISPATCH(datr_object(evd), INVALID_HANDLE_EVD, evd_disable_func);
}

DAT_RETURN dat_evd_free(DAT_EVD_HANDLE evd)
{
	DISPATCH(datr_object(evd), INVALID_HANDLE_EVD, evd_free_func);
}

DAT_RETURN dat_cno_create(DAT_IA_HANDLE ia, DAT_OS_WAIT_PROXY_AGENT agent, DAT_CNO_HANDLE *cno)
{
	DISPATCH(datr_ia(ia), DAT_INVALID_HANDLE_IA, cno_create_func, agent, cno);
}

DAT_RETURN dat_cno_fd_create(DAT_IA_HANDLE ia, DAT_FD *fd, DAT_CNO_HANDLE *cno)
{
	DISPATCH(datr_ia(ia), DAT_INVALID_HANDLE_IA, cno_fd_create_func, fd, cno);
}

DAT_RETURN dat_cno_modify_agent(DAT_CNO_HANDLE cno, DAT_OS_WAIT_PROXY_AGENT agent)
{
	DISPATCH(datr_object(cno), DAT_INVALID_HANDLE_CNO, cno_modify_agent_func, agent);
}

DAT_RETURN dat_cno_query(DAT_CNO_HANDLE cno, DAT_CNO_PARAM_MASK mask, DAT_CNO_PARAM *param)
{
	DISPATCH(datr_object(cno), DAT_INVALID_HANDLE_CNO, cno_query_func, mask, param);
}

DAT_RETURN dat_cno_wait(DAT_CNO_HANDLE cno, DAT_TIMEOUT timeout, DAT_EVD_HANDLE *evd)
{
	DISPATCH(datr_object(cno), DAT_INVALID_HANDLE_CNO, cno_wait_func, timeout, evd);
}

DAT_RETURN dat_cno_trigger(DAT_CNO_HANDLE cno, DAT_EVD_HANDLE *evd)
{
	DISPATCH(datr_object(cno), DAT_INVALID_HANDLE_CNO, cno_trigger_func, evd);
}

DAT_RETURN dat_cno_free(DAT_CNO_HANDLE cno)
{
	DISPATCH(datr_object(cno), DAT_INVALID_HANDLE_CNO, cno_free_func);
}

DAT_RETURN dat_ep_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
			 DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd,
			 const DAT_EP_ATTR *attr, DAT_EP_HANDLE *ep)
{
	if (!datr_ia(ia))
		return datr_error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA);
	REFUSE_NUMBER(pz, DAT_INVALID_HANDLE_PZ);
	REFUSE_NUMBER(recv_evd, DAT_INVALID_HANDLE_EVD_RECV);
	REFUSE_NUMBER(request_evd, DAT_INVALID_HANDLE_EVD_REQUEST);
	REFUSE_NUMBER(connect_evd, DAT_INVALID_HANDLE_EVD_CONN);
	DISPATCH(datr_ia(ia), DAT_INVALID_HANDLE_IA, ep_create_func, pz, recv_evd, request_evd,
		 connect_evd, attr, ep);
}

DAT_RETURN dat_ep_create_with_srq(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
				  DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd,
				  DAT_SRQ_HANDLE srq, const DAT_EP_ATTR *attr, DAT_EP_HANDLE *ep)
{
	if (!datr_ia(ia))
		return datr_error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA);
	REFUSE_NUMBER(pz, DAT_INVALID_HANDLE_PZ);
	REFUSE_NUMBER(recv_evd, DAT_INVALID_HANDLE_EVD_RECV);
	REFUSE_NUMBER(request_evd, DAT_INVALID_HANDLE_EVD_REQUEST);
	REFUSE_NUMBER(connect_evd, DAT_INVALID_HANDLE_EVD_CONN);
	REFUSE_NUMBER(srq, DAT_INVALID_HANDLE_SRQ);
	DISPATCH(datr_ia(ia), DAT_INVALID_HANDLE_IA, ep_create_with_srq_func, pz, recv_evd,
		 request_evd, connect_evd, srq, attr, ep);
}

DAT_RETURN dat_ep_query(DAT_EP_HANDLE ep, DAT_EP_PARAM_MASK mask, DAT_EP_PARAM *param)
{
	DISPATCH(datr_object(ep), DAT_INVALID_HANDLE_EP, ep_query_func, mask, param);
}

DAT_RETURN dat_ep_modify(DAT_EP_HANDLE ep, DAT_EP_PARAM_MASK mask, const DAT_EP_PARAM *param)
{
	DISPATCH(datr_object(ep), DAT_INVALID_HANDLE_EP, ep_modify_func, mask, param);
}

DAT_RETURN dat_ep_get_status(DAT_EP_HANDLE ep, DAT_EP_STATE *state, DAT_BOOLEAN *recv_idle,
			     DAT_BOOLEAN *request_idle)
{
	DISPATCH(datr_object(ep), DAT_INVALID_HANDLE_EP, ep_get_status_func, state, recv_idle,
		 request_idle);
}

DAT_RETURN dat_ep_recv_query(DAT_EP_HANDLE ep, DAT_COUNT *num_buffers, DAT_COUNT *span)
{
	DISPATCH(datr_object(ep), DAT_INVALID_HANDLE_EP, ep_recv_query_func, num_buffers, span);
}

DAT_RETURN dat_ep_set_watermark(DAT_EP_HANDLE ep, DAT_COUNT soft_limit, DAT_COUNT hard_limit)
{
	DISPATCH(datr_object(ep), DAT_INVALID_HANDLE_EP, ep_set_watermark_func, soft_limit,
		 hard_limit);
}

DAT_RETURN dat_ep_reset(DAT_EP_HANDLE ep)
{
	DISPATCH(datr_object(ep), DAT_INVALID_HANDLE_EP, ep_reset_func);
}

DAT_RETURN dat_ep_free(DAT_EP_HANDLE ep)
{
	DISPATCH(datr_object(ep), DAT_INVALID_HANDLE_EP, ep_free_func);
}

DAT_RETURN dat_ep_connect(DAT_EP_HANDLE ep, DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL qualifier,
			  DAT_TIMEOUT timeout, DAT_COUNT private_data_size, DAT_PVOID private_data,
			  DAT_QOS qos, DAT_CONNECT_FLAGS flags)
{
	DISPATCH(datr_object(ep), DAT_INVALID_HANDLE_EP, ep_connect_func, address, qualifier,
		 timeout, private_data_size, private_data, qos, flags);
}

DAT_RETURN dat_ep_dup_connect(DAT_EP_HANDLE ep, DAT_EP_HANDLE connected_ep, DAT_TIMEOUT timeout,
			      DAT_COUNT private_data_size, DAT_PVOID private_data, DAT_QOS qos)
{
	if (!datr_object(ep))
		return datr_error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_EP);
	REFUSE_NUMBER(connected_ep, DAT_INVALID_HANDLE_EP);
	DISPATCH(datr_object(ep), DAT_INVALID_HANDLE_EP, ep_dup_connect_func, connected_ep, timeout,
		 private_data_size, private_data, qos);
}

DAT_RETURN dat_ep_common_connect(DAT_EP_HANDLE ep, DAT_IA_ADDRESS_PTR address, DAT_TIMEOUT timeout,
				 DAT_COUNT private_data_size, DAT_PVOID private_data)
{
	DISPATCH(datr_object(ep), DAT_INVALID_HANDLE_EP, ep_common_connect_func, address, timeout,
		 private_data_size, private_data);
}

DAT_RETURN dat_ep_disconnect(DAT_EP_HANDLE ep, DAT_CLOSE_FLAGS flags)
{
	DISPATCH(datr_object(ep), DAT_INVALID_HANDLE_EP, ep_disconnect_func, flags);
}

DAT_RETURN dat_ep_post_send(DAT_EP_HANDLE ep, DAT_COUNT num_segments, DAT_LMR_TRIPLET *local_iov,
			    DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	DISPATCH(datr_object(ep), DAT_INVALID_HANDLE_EP, ep_post_send_func, num_segments, local_iov,
		 cookie, flags);
}

DAT_RETURN dat_ep_post_send_with_invalidate(DAT_EP_HANDLE ep, DAT_COUNT num_segments,
					    DAT_LMR_TRIPLET *local_iov, DAT_DTO_COOKIE cookie,
					    DAT_COMPLETION_FLAGS flags, DAT_BOOLEAN invalidate,
					    DAT_RMR_CONTEXT rmr_context)
{
	DISPATCH(datr_object(ep), DAT_INVALID_HANDLE_EP, ep_post_send_with_invalidate_func,
		 num_segments, local_iov, cookie, flags, invalidate, rmr_context);
}

DAT_RETURN dat_ep_post_recv(DAT_EP_HANDLE ep, DAT_COUNT num_segments, DAT_LMR_TRIPLET *local_iov,
			    DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	DISPATCH(datr_object(ep), DAT_INVALID_HANDLE_EP, ep_post_recv_func, num_segments, local_iov,
		 cookie, flags);
}

DAT_RETURN dat_ep_post_rdma_write(DAT_EP_HANDLE ep, DAT_COUNT num_segments,
				  DAT_LMR_TRIPLET *local_iov, DAT_DTO_COOKIE cookie,
				  const DAT_RMR_TRIPLET *remote, DAT_COMPLETION_FLAGS flags)
{
	DISPATCH(datr_object(ep), DAT_INVALID_HANDLE_EP, ep_post_rdma_write_func, num_segments,
		 local_iov, cookie, remote, flags);
}

DAT_RETURN dat_ep_post_rdma_read(DAT_EP_HANDLE ep, DAT_COUNT num_segments,
				 DAT_LMR_TRIPLET *local_iov, DAT_DTO_COOKIE cookie,
				 const DAT_RMR_TRIPLET *remote, DAT_COMPLETION_FLAGS flags)
{
	DISPATCH(datr_object(ep), DAT_INVALID_HANDLE_EP, ep_post_rdma_read_func, num_segments,
		 local_iov, cookie, remote, flags);
}

DAT_RETURN dat_ep_post_rdma_read_to_rmr(DAT_EP_HANDLE ep, const DAT_RMR_TRIPLET *local,
					DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
					DAT_COMPLETION_FLAGS flags)
{
	DISPATCH(datr_object(ep), DAT_INVALID_HANDLE_EP, ep_post_rdma_read_to_rmr_func, local,
		 cookie, remote, flags);
}

DAT_RETURN dat_psp_create(DAT_IA_HANDLE ia, DAT_CONN_QUAL qualifier, DAT_EVD_HANDLE evd,
			  DAT_PSP_FLAGS flags, DAT_PSP_HANDLE *psp)
{
	if (!datr_ia(ia))
		return datr_error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA);
	REFUSE_NUMBER(evd, DAT_INVALID_HANDLE_EVD_CR);
	DISPATCH(datr_ia(ia), DAT_INVALID_HANDLE_IA, psp_create_func, qualifier, evd, flags, psp);
}

DAT_RETURN dat_psp_create_any(DAT_IA_HANDLE ia, DAT_CONN_QUAL *qualifier, DAT_EVD_HANDLE evd,
			      DAT_PSP_FLAGS flags, DAT_PSP_HANDLE *psp)
{
	if (!datr_ia(ia))
		return datr_error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA);
	REFUSE_NUMBER(evd, DAT_INVALID_HANDLE_EVD_CR);
	DISPATCH(datr_ia(ia), DAT_INVALID_HANDLE_IA, psp_create_any_func, qualifier, evd, flags,
		 psp);
}

DAT_RETURN dat_psp_query(DAT_PSP_HANDLE psp, DAT_PSP_PARAM_MASK mask, DAT_PSP_PARAM *param)
{
	DISPATCH(datr_object(psp), DAT_INVALID_HANDLE_PSP, psp_query_func, mask, param);
}

DAT_RETURN dat_psp_free(DAT_PSP_HANDLE psp)
{
	DISPATCH(datr_object(psp), DAT_INVALID_HANDLE_PSP, psp_free_func);
}

DAT_RETURN dat_rsp_create(DAT_IA_HANDLE ia, DAT_CONN_QUAL qualifier, DAT_EP_HANDLE ep,
			  DAT_EVD_HANDLE evd, DAT_RSP_HANDLE *rsp)
{
	if (!datr_ia(ia))
		return datr_error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA);
	REFUSE_NUMBER(ep, DAT_INVALID_HANDLE_EP);
	REFUSE_NUMBER(evd, DAT_INVALID_HANDLE_EVD_CR);
	DISPATCH(datr_ia(ia), DAT_INVALID_HANDLE_IA, rsp_create_func, qualifier, ep, evd, rsp);
}

DAT_RETURN dat_rsp_query(DAT_RSP_HANDLE rsp, DAT_RSP_PARAM_MASK mask, DAT_RSP_PARAM *param)
{
	DISPATCH(datr_object(rsp), DAT_INVALID_HANDLE_RSP, rsp_query_func, mask, param);
}

DAT_RETURN dat_rsp_free(DAT_RSP_HANDLE rsp)
{
	DISPATCH(datr_object(rsp), DAT_INVALID_HANDLE_RSP, rsp_free_func);
}

DAT_RETURN dat_csp_create(DAT_IA_HANDLE ia, DAT_COMM *comm, DAT_IA_ADDRESS_PTR address,
			  DAT_EVD_HANDLE evd, DAT_CSP_HANDLE *csp)
{
	if (!datr_ia(ia))
		return datr_error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA);
	REFUSE_NUMBER(evd, DAT_INVALID_HANDLE_EVD_CR);
	DISPATCH(datr_ia(ia), DAT_INVALID_HANDLE_IA, csp_create_func, comm, address, evd, csp);
}

DAT_RETURN dat_csp_query(DAT_CSP_HANDLE csp, DAT_CSP_PARAM_MASK mask, DAT_CSP_PARAM *param)
{
	DISPATCH(datr_object(csp), DAT_INVALID_HANDLE_CSP, csp_query_func, mask, param);
}

DAT_RETURN dat_csp_free(DAT_CSP_HANDLE csp)
{
	DISPATCH(datr_object(csp), DAT_INVALID_HANDLE_CSP, csp_free_func);
}

DAT_RETURN dat_cr_query(DAT_CR_HANDLE cr, DAT_CR_PARAM_MASK mask, DAT_CR_PARAM *param)
{
	DISPATCH(datr_object(cr), DAT_INVALID_HANDLE_CR, cr_query_func, mask, param);
}

DAT_RETURN dat_cr_accept(DAT_CR_HANDLE cr, DAT_EP_HANDLE ep, DAT_COUNT private_data_size,
			 DAT_PVOID private_data)
{
	if (!datr_object(cr))
		return datr_error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_CR);
	REFUSE_NUMBER(ep, DAT_INVALID_HANDLE_EP);
	DISPATCH(datr_object(cr), DAT_INVALID_HANDLE_CR, cr_accept_func, ep, private_data_size,
		 private_data);
}

DAT_RETURN dat_cr_reject(DAT_CR_HANDLE cr, DAT_COUNT private_data_size, DAT_PVOID private_data)
{
	DISPATCH(datr_object(cr), DAT_INVALID_HANDLE_CR, cr_reject_func, private_data_size,
		 private_data);
}

DAT_RETURN dat_cr_handoff(DAT_CR_HANDLE cr, DAT_CONN_QUAL qualifier)
{
	DISPATCH(datr_object(cr), DAT_INVALID_HANDLE_CR, cr_handoff_func, qualifier);
}

DAT_RETURN dat_srq_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_SRQ_ATTR *attr,
			  DAT_SRQ_HANDLE *srq)
{
	if (!datr_ia(ia))
		return datr_error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA);
	REFUSE_NUMBER(pz, DAT_INVALID_HANDLE_PZ);
	DISPATCH(datr_ia(ia), DAT_INVALID_HANDLE_IA, srq_create_func, pz, attr, srq);
}

DAT_RETURN dat_srq_query(DAT_SRQ_HANDLE srq, DAT_SRQ_PARAM_MASK mask, DAT_SRQ_PARAM *param)
{
	DISPATCH(datr_object(srq), DAT_INVALID_HANDLE_SRQ, srq_query_func, mask, param);
}

DAT_RETURN dat_srq_resize(DAT_SRQ_HANDLE srq, DAT_COUNT max_recv_dtos)
{
	DISPATCH(datr_object(srq), DAT_INVALID_HANDLE_SRQ, srq_resize_func, max_recv_dtos);
}

DAT_RETURN dat_srq_set_lw(DAT_SRQ_HANDLE srq, DAT_COUNT low_watermark)
{
	DISPATCH(datr_object(srq), DAT_INVALID_HANDLE_SRQ, srq_set_lw_func, low_watermark);
}

DAT_RETURN dat_srq_post_recv(DAT_SRQ_HANDLE srq, DAT_COUNT num_segments, DAT_LMR_TRIPLET *local_iov,
			     DAT_DTO_COOKIE cookie)
{
	DISPATCH(datr_object(srq), DAT_INVALID_HANDLE_SRQ, srq_post_recv_func, num_segments,
		 local_iov, cookie);
}

DAT_RETURN dat_srq_free(DAT_SRQ_HANDLE srq)
{
	DISPATCH(datr_object(srq), DAT_INVALID_HANDLE_SRQ, srq_free_func);
}
