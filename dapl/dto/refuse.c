/* SPDX-License-Identifier: BSD-2-Clause */
/* The reasons for refusing a post that several calls share. */
#include "dapl/dto/post.h"

DAT_RETURN adapl_ep_refuse(const struct adapl_ep *ep)
{
	static const DAT_RETURN_SUBTYPE subtypes[] = {
		[DAT_EP_STATE_UNCONNECTED] = DAT_INVALID_STATE_EP_UNCONNECTED,
		[DAT_EP_STATE_RESERVED] = DAT_INVALID_STATE_EP_RESERVED,
		[DAT_EP_STATE_PASSIVE_CONNECTION_PENDING] = DAT_INVALID_STATE_EP_PASSCONNPENDING,
		[DAT_EP_STATE_ACTIVE_CONNECTION_PENDING] = DAT_INVALID_STATE_EP_ACTCONNPENDING,
		[DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING] = DAT_INVALID_STATE_EP_TENTCONNPENDING,
		[DAT_EP_STATE_CONNECTED] = DAT_INVALID_STATE_EP_CONNECTED,
		[DAT_EP_STATE_DISCONNECT_PENDING] = DAT_INVALID_STATE_EP_DISCPENDING,
		[DAT_EP_STATE_DISCONNECTED] = DAT_INVALID_STATE_EP_DISCONNECTED,
		[DAT_EP_STATE_COMPLETION_PENDING] = DAT_INVALID_STATE_EP_COMPLPENDING,
	};

	return adapl_bad_state(subtypes[ep->state]);
}

DAT_RETURN adapl_refuse_flags(const struct adapl_ep *ep, enum adapl_op op,
			      DAT_COMPLETION_FLAGS flags, unsigned int position)
{
	bool receives = op == ADAPL_OP_RECV;

	return adapl_refuse_post(
		ep->obj.ia, op, adapl_bad_arg(position),
		"the flags are %#x, and endpoint %p takes only %#x; see its %s_completion_flags",
		flags, (const void *)ep, receives ? ep->recv_flags : ep->request_flags,
		receives ? "recv" : "request");
}

DAT_RETURN adapl_refuse_count(const struct adapl_ia *ia, enum adapl_op op, DAT_COUNT count)
{
	const char *limit = op == ADAPL_OP_RECV ? "max_recv_iov" : "max_request_iov";

	if (op == ADAPL_OP_READ && (uint32_t)count > ia->dev->caps.max_read_sge)
		limit = "max_iov_segments_per_rdma_read";
	return adapl_refuse_post(ia, op, adapl_bad_arg(2), "%d segments are not within %s", count,
				 limit);
}

DAT_RETURN adapl_refuse_lengths(struct adapl_worker *worker, struct adapl_work *work,
				const DAT_RMR_TRIPLET *remote)
{
	DAT_RETURN ret = adapl_refuse_post(
		worker->ia, work->wr.op, adapl_error(DAT_LENGTH_ERROR, DAT_NO_SUBTYPE),
		"its local segments have %u bytes, and the remote one %u", work->length,
		remote->segment_length);

	adapl_work_put(worker, work);
	return ret;
}

DAT_RETURN adapl_refuse_null(const struct adapl_ia *ia, enum adapl_op op, unsigned int position)
{
	return adapl_refuse_post(ia, op, adapl_bad_arg(position), "argument %u is NULL", position);
}

DAT_RETURN adapl_refuse_for_memory(const struct adapl_ia *ia, enum adapl_op op)
{
	return adapl_refuse_post(ia, op, adapl_no_resource(DAT_RESOURCE_MEMORY),
				 "there is no memory");
}

DAT_RETURN adapl_refuse_state(const struct adapl_ep *ep, enum adapl_op op)
{
	DAT_RETURN ret = adapl_ep_refuse(ep);
	const char *type, *state = "";

	dat_strerror(ret, &type, &state);
	return adapl_refuse_post(ep->obj.ia, op, ret, "endpoint %p is not connected: %s",
				 (const void *)ep, state);
}

DAT_RETURN adapl_refuse_recv(const struct adapl_ep *ep)
{
	if (ep->shared)
		return adapl_refuse_post(
			ep->obj.ia, ADAPL_OP_RECV, adapl_bad_state(DAT_INVALID_STATE_SRQ_IN_USE),
			"endpoint %p takes its receives from an SRQ", (const void *)ep);
	return adapl_refuse_post(
		ep->obj.ia, ADAPL_OP_RECV, adapl_no_resource(DAT_RESOURCE_TEP),
		"endpoint %p is at its max_recv_dtos of %u: %u are posted, and %u completions are not yet dequeued",
		(const void *)ep, ep->qp.rq_depth, ep->qp.rq.count, ep->recvs - ep->qp.rq.count);
}
