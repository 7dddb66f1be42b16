/* SPDX-License-Identifier: BSD-2-Clause */
/* RDMA writes, reads and atomics, immediate data with its emulation, and direct pointers. */
#include <inttypes.h>

#include "dapl/dto/calls.h"
#include "dapl/dto/post.h"

/* A read moves the remote length, so its sink is cut down to that. */
static void trim(struct adapl_work *work, uint32_t length)
{
	struct adapl_wr *wr = &work->wr;
	uint32_t left = length;

	for (wr->num_sge = 0; left; wr->num_sge++) {
		DAT_LMR_TRIPLET *sge = &wr->sge[wr->num_sge];

		if (sge->segment_length > left)
			sge->segment_length = left;
		left -= sge->segment_length;
	}
	work->length = wr->length = length;
}

ADAPL_INLINE DAT_RETURN prepare(struct adapl_worker *worker, const struct adapl_post *post,
				const DAT_RMR_TRIPLET *remote, unsigned int remote_arg,
				struct adapl_work **out)
{
	DAT_RETURN ret =
		remote ? adapl_request_prepare(worker, post, out) :
			 adapl_as_error(adapl_refuse_null(worker->ia, post->op, remote_arg));
	struct adapl_work *work;

	if (adapl_unlikely(ret))
		return ret;
	work = *out;
	if (adapl_unlikely((post->op == ADAPL_OP_READ && work->length < remote->segment_length) ||
			   (!post->writes && work->length > remote->segment_length)))
		return adapl_as_error(adapl_refuse_lengths(worker, work, remote));
	work->wr.remote_addr = remote->virtual_address;
	work->wr.rkey = remote->rmr_context;
	return DAT_SUCCESS;
}

DAT_RETURN adapl_ep_post_rdma_write(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *iov,
				    DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
				    DAT_COMPLETION_FLAGS flags)
{
	struct adapl_worker *worker = adapl_worker_enter(handle, ADAPL_EP);
	const struct adapl_post post = {
		.ep = handle,
		.op = ADAPL_OP_WRITE,
		.report = ADAPL_REPORT_WRITE,
		.count = count,
		.iov = iov,
		.cookie = cookie,
		.flags = flags,
		.flags_arg = 6,
	};
	struct adapl_work *work;
	DAT_RETURN ret;

	if (adapl_unlikely(!worker))
		return adapl_refuse_handle(handle, post.op, DAT_INVALID_HANDLE_EP);
	ret = prepare(worker, &post, remote, 5, &work);
	if (adapl_unlikely(ret))
		return adapl_worker_leave(worker, ret);
	post.ep->counters[DCNT_EP_POST_WRITE]++;
	post.ep->counters[DCNT_EP_POST_WRITE_DATA] += work->length;
	adapl_request_submit(worker, work);
	return adapl_worker_leave(worker, DAT_SUCCESS);
}

/* The remote triplet is the argument at `position`, and the flags follow it. */
ADAPL_INLINE DAT_RETURN post_read(struct adapl_worker *worker, struct adapl_ep *ep, DAT_COUNT count,
				  const DAT_LMR_TRIPLET *iov, DAT_DTO_COOKIE cookie,
				  const DAT_RMR_TRIPLET *remote, DAT_COMPLETION_FLAGS flags,
				  unsigned int position)
{
	const struct adapl_post post = {
		.ep = ep,
		.op = ADAPL_OP_READ,
		.report = ADAPL_REPORT_READ,
		.count = count,
		.iov = iov,
		.writes = true,
		.cookie = cookie,
		.flags = flags,
		.flags_arg = position + 1,
	};
	struct adapl_work *work;
	DAT_RETURN ret;

	if ((uint32_t)count > worker->ia->dev->caps.max_read_sge)
		return adapl_refuse_count(worker->ia, post.op, count);
	ret = prepare(worker, &post, remote, position, &work);
	if (ret)
		return ret;
	if (adapl_unlikely(work->length != remote->segment_length))
		trim(work, remote->segment_length);
	ep->counters[DCNT_EP_POST_READ]++;
	ep->counters[DCNT_EP_POST_READ_DATA] += work->length;
	adapl_request_submit(worker, work);
	return DAT_SUCCESS;
}

DAT_RETURN adapl_ep_post_rdma_read(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *iov,
				   DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
				   DAT_COMPLETION_FLAGS flags)
{
	struct adapl_worker *worker = adapl_worker_enter(handle, ADAPL_EP);

	if (!worker)
		return adapl_refuse_handle(handle, ADAPL_OP_READ, DAT_INVALID_HANDLE_EP);
	return adapl_worker_leave(worker,
				  post_read(worker, handle, count, iov, cookie, remote, flags, 5));
}

DAT_RETURN adapl_ep_post_rdma_read_to_rmr(DAT_EP_HANDLE handle, const DAT_RMR_TRIPLET *local,
					  DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
					  DAT_COMPLETION_FLAGS flags)
{
	struct adapl_worker *worker = adapl_worker_enter(handle, ADAPL_EP);
	DAT_LMR_TRIPLET sink;
	DAT_RETURN ret;

	if (!worker)
		return adapl_refuse_handle(handle, ADAPL_OP_READ, DAT_INVALID_HANDLE_EP);
	if (!worker->ia->dev->caps.max_mws)
		return adapl_worker_leave(worker, adapl_refuse_post(worker->ia, ADAPL_OP_READ,
								    adapl_unsupported(),
								    "the adapter has no RMRs"));
	ret = local ? adapl_rmr_sink(handle, local, &sink) :
		      adapl_refuse_null(worker->ia, ADAPL_OP_READ, 2);
	return adapl_worker_leave(
		worker, ret ? ret : post_read(worker, handle, 1, &sink, cookie, remote, flags, 4));
}

/* A plain write and then a send of the value. The consumer sees only the send complete. */
static DAT_RETURN emulate_immed(struct adapl_worker *worker, struct adapl_work *write,
				uint32_t value)
{
	struct adapl_work *send = adapl_work_get(worker, 1);
	struct adapl_ep *ep = write->ep;

	if (!send) {
		adapl_work_put(worker, write);
		return adapl_refuse_for_memory(worker->ia, ADAPL_OP_WRITE_IMMED);
	}
	value = htonl(value);
	memcpy(&send->wr.value, &value, sizeof(value));
	send->wr.sge[0] = (DAT_LMR_TRIPLET){ (uintptr_t)&send->wr.value, sizeof(value), 0 };
	send->wr.num_sge = 1;
	send->wr.length = sizeof(value);
	send->wr.op = ADAPL_OP_SEND;
	send->wr.flags = (write->wr.flags & ~ADAPL_WR_FENCE) | ADAPL_WR_INLINE;
	send->report = ADAPL_REPORT_WRITE_IMMED;
	send->status = DAT_DTO_SUCCESS;
	send->length = write->length;
	send->ep = ep;
	send->cookie = write->cookie;

	write->wr.op = ADAPL_OP_WRITE;
	write->wr.flags = (write->wr.flags & ADAPL_WR_FENCE) | ADAPL_WR_UNSIGNALED;
	write->report = ADAPL_REPORT_NOTHING;
	adapl_request_queue(write, &ep->halves);
	if (ep->conn)
		worker->post(ep->conn, &write->wr);
	adapl_request_submit(worker, send);
	return DAT_SUCCESS;
}

DAT_RETURN adapl_post_write_immed(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *iov,
				  DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
				  uint64_t value, DAT_COMPLETION_FLAGS flags)
{
	struct adapl_worker *worker = adapl_worker_enter(handle, ADAPL_EP);
	const struct adapl_post post = {
		.ep = handle,
		.op = ADAPL_OP_WRITE_IMMED,
		.report = ADAPL_REPORT_WRITE_IMMED,
		.count = count,
		.iov = iov,
		.cookie = cookie,
		.flags = flags,
		.flags_arg = 7,
	};
	struct adapl_work *work;
	uint32_t size;
	DAT_RETURN ret;

	if (!worker)
		return adapl_refuse_handle(handle, post.op, DAT_INVALID_HANDLE_EP);
	size = adapl_immed_size(&worker->ia->dev->caps);
	if (size < sizeof(value) && value >> 8 * size)
		return adapl_worker_leave(worker,
					  adapl_refuse_post(worker->ia, post.op, adapl_bad_arg(6),
							    "%#" PRIx64
							    " does not fit the adapter's %u bytes",
							    value, size));
	ret = prepare(worker, &post, remote, 5, &work);
	if (ret)
		return adapl_worker_leave(worker, ret);
	post.ep->counters[DCNT_EP_POST_WRITE_IMM]++;
	post.ep->counters[DCNT_EP_POST_WRITE_IMM_DATA] += work->length;
	if (!worker->ia->dev->caps.immed_size)
		return adapl_worker_leave(worker, emulate_immed(worker, work, value));
	work->wr.value = value;
	adapl_request_submit(worker, work);
	return adapl_worker_leave(worker, DAT_SUCCESS);
}

DAT_RETURN adapl_post_atomic(DAT_EP_HANDLE handle, enum adapl_op op, uint64_t compare,
			     uint64_t value, DAT_LMR_TRIPLET *local, DAT_DTO_COOKIE cookie,
			     const DAT_RMR_TRIPLET *remote, DAT_COMPLETION_FLAGS flags)
{
	/* A compare-and-swap has one more argument before the triplets. */
	const unsigned int swap = op == ADAPL_OP_CMP_SWAP;
	struct adapl_worker *worker = adapl_worker_enter(handle, ADAPL_EP);
	const struct adapl_post post = {
		.ep = handle,
		.op = op,
		.report = swap ? ADAPL_REPORT_CMP_SWAP : ADAPL_REPORT_FETCH_ADD,
		.count = 1,
		.iov = local,
		.writes = true,
		.cookie = cookie,
		.flags = flags,
		.flags_arg = 6 + swap,
	};
	struct adapl_work *work;
	DAT_RETURN ret;

	if (!worker)
		return adapl_refuse_handle(handle, post.op, DAT_INVALID_HANDLE_EP);
	if (!worker->ia->dev->caps.atomics)
		return adapl_worker_leave(worker,
					  adapl_refuse_post(worker->ia, op, adapl_unsupported(),
							    "the adapter has no atomics"));
	if (!local || !remote)
		return adapl_worker_leave(
			worker, adapl_refuse_null(worker->ia, op, (local ? 5 : 3) + swap));
	if (remote->virtual_address % sizeof(value))
		return adapl_worker_leave(
			worker, adapl_refuse_post(worker->ia, op, adapl_bad_arg(5 + swap),
						  "the remote address is no multiple of 8"));
	if (local->segment_length < sizeof(value) || remote->segment_length < sizeof(value))
		return adapl_worker_leave(
			worker, adapl_refuse_post(worker->ia, op,
						  adapl_error(DAT_LENGTH_ERROR, DAT_NO_SUBTYPE),
						  "a segment is shorter than 8 bytes"));
	ret = prepare(worker, &post, remote, 5 + swap, &work);
	if (ret)
		return adapl_worker_leave(worker, ret);
	trim(work, sizeof(value));
	work->wr.value = value;
	work->wr.compare = compare;
	post.ep->counters[swap ? DCNT_EP_POST_CMP_SWAP : DCNT_EP_POST_FETCH_ADD]++;
	adapl_request_submit(worker, work);
	return adapl_worker_leave(worker, DAT_SUCCESS);
}

DAT_RETURN adapl_direct_pointer(DAT_EP_HANDLE handle, const DAT_RMR_TRIPLET *remote,
				DAT_MEM_PRIV_FLAGS access, DAT_PVOID *pointer)
{
	const unsigned int rights = DAT_MEM_PRIV_REMOTE_READ_FLAG | DAT_MEM_PRIV_REMOTE_WRITE_FLAG;
	struct adapl_worker *worker = adapl_worker_enter(handle, ADAPL_EP);
	struct adapl_ep *ep = handle;
	int err = EOPNOTSUPP;

	if (!worker)
		return adapl_bad_handle(DAT_INVALID_HANDLE_EP);
	if (!remote || !remote->segment_length)
		return adapl_worker_leave(worker, adapl_bad_arg(2));
	if (!access || access & ~rights)
		return adapl_worker_leave(worker, adapl_bad_arg(3));
	if (!pointer)
		return adapl_worker_leave(worker, adapl_bad_arg(4));
	if (!ep->sender)
		return adapl_worker_leave(worker, adapl_ep_refuse(ep));
	if (worker->ia->ops->direct_pointer)
		err = worker->ia->ops->direct_pointer(ep->sender, remote, access, pointer);
	return adapl_worker_leave(worker, adapl_from_errno(err, DAT_RESOURCE_MEMORY));
}
