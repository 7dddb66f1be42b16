/* SPDX-License-Identifier: BSD-2-Clause */
/* The attributes of endpoints and of shared receive queues. */
#include "dat/v1/layer.h"

static const DAT_EP_ATTR *new_attr(DAT_EP_ATTR *attr, const DAT1_EP_ATTR *old)
{
	if (!old)
		return NULL;
	DAT1_COPY_EP_ATTR(attr, old);
	attr->max_message_size = dat1_clamp(old->max_message_size);
	attr->max_rdma_size = dat1_clamp(old->max_rdma_size);
	return attr;
}

/* Version 2.0 inserted the mask bit for `comm` before these. */
static DAT_EP_PARAM_MASK new_mask(DAT1_EP_PARAM_MASK old)
{
	const DAT1_EP_PARAM_MASK moved =
		2 * DAT1_EP_FIELD_SRQ_HANDLE - DAT1_EP_FIELD_LOCAL_IA_ADDRESS_PTR;

	return (old & ~moved) | (old & moved) << 1;
}

DAT1_RETURN dat1_ep_create(DAT1_IA_HANDLE ia, DAT1_PZ_HANDLE pz, DAT1_EVD_HANDLE recv_evd,
			   DAT1_EVD_HANDLE request_evd, DAT1_EVD_HANDLE connect_evd,
			   const DAT1_EP_ATTR *attr, DAT1_EP_HANDLE *ep)
{
	DAT_EP_ATTR room;

	return dat1_old_result(dat2.ep_create(ia, pz, recv_evd, request_evd, connect_evd,
					      new_attr(&room, attr), ep));
}
DAT1_PUBLISH(ep_create);

DAT1_RETURN dat1_ep_create_with_srq(DAT1_IA_HANDLE ia, DAT1_PZ_HANDLE pz, DAT1_EVD_HANDLE recv_evd,
				    DAT1_EVD_HANDLE request_evd, DAT1_EVD_HANDLE connect_evd,
				    DAT1_SRQ_HANDLE srq, const DAT1_EP_ATTR *attr,
				    DAT1_EP_HANDLE *ep)
{
	DAT_EP_ATTR room;

	return dat1_old_result(dat2.ep_create_with_srq(ia, pz, recv_evd, request_evd, connect_evd,
						       srq, new_attr(&room, attr), ep));
}
DAT1_PUBLISH(ep_create_with_srq);

DAT1_RETURN dat1_ep_query(DAT1_EP_HANDLE ep, DAT1_EP_PARAM_MASK mask, DAT1_EP_PARAM *param)
{
	DAT_EP_PARAM seen = { 0 };
	DAT_RETURN ret = dat2.ep_query(ep, new_mask(mask), param ? &seen : NULL);

	if (ret || !param)
		return dat1_old_result(ret);
	DAT1_COPY(param, &seen, ia_handle, ep_state);
	DAT1_COPY(param, &seen, local_ia_address_ptr, srq_handle);
	DAT1_COPY_EP_ATTR(&param->ep_attr, &seen.ep_attr);
	param->ep_attr.max_message_size = seen.ep_attr.max_message_size;
	param->ep_attr.max_rdma_size = seen.ep_attr.max_rdma_size;
	return DAT1_SUCCESS;
}
DAT1_PUBLISH(ep_query);

DAT1_RETURN dat1_ep_modify(DAT1_EP_HANDLE ep, DAT1_EP_PARAM_MASK mask, const DAT1_EP_PARAM *param)
{
	DAT_EP_PARAM wanted = { 0 };

	if (param) {
		DAT1_COPY(&wanted, param, ia_handle, ep_state);
		DAT1_COPY(&wanted, param, local_ia_address_ptr, srq_handle);
		new_attr(&wanted.ep_attr, &param->ep_attr);
	}
	return dat1_old_result(dat2.ep_modify(ep, new_mask(mask), param ? &wanted : NULL));
}
DAT1_PUBLISH(ep_modify);

DAT1_RETURN dat1_srq_query(DAT1_SRQ_HANDLE srq, DAT1_SRQ_PARAM_MASK mask, DAT1_SRQ_PARAM *param)
{
	DAT_SRQ_PARAM seen = { 0 };
	DAT_RETURN ret = dat2.srq_query(srq, (DAT_SRQ_PARAM_MASK)mask, param ? &seen : NULL);

	if (ret || !param)
		return dat1_old_result(ret);
	DAT1_COPY(param, &seen, ia_handle, outstanding_dto_count);
	param->srq_state = seen.srq_state == DAT_SRQ_STATE_OPERATIONAL ?
				   DAT1_SRQ_STATE_OPERATIONAL :
				   DAT1_SRQ_STATE_ERROR;
	return DAT1_SUCCESS;
}
DAT1_PUBLISH(srq_query);
