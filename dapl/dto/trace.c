/* SPDX-License-Identifier: BSD-2-Clause */
/* What the traces say of a refused post and a failed transfer. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "dapl/dto/trace.h"

static const char *const operations[] = {
	[ADAPL_OP_SEND] = "send",
	[ADAPL_OP_SEND_INVALIDATE] = "send with invalidate",
	[ADAPL_OP_SEND_DATAGRAM] = "datagram",
	[ADAPL_OP_WRITE] = "RDMA write",
	[ADAPL_OP_WRITE_IMMED] = "RDMA write with immediate",
	[ADAPL_OP_READ] = "RDMA read",
	[ADAPL_OP_FETCH_ADD] = "fetch and add",
	[ADAPL_OP_CMP_SWAP] = "compare and swap",
	[ADAPL_OP_BIND] = "bind",
	[ADAPL_OP_RECV] = "receive",
};

static const char *explain(DAT_DTO_COMPLETION_STATUS status)
{
#define STATUS(name, meaning) \
	case name:            \
		return #name ", " meaning
	switch (status) {
		STATUS(DAT_DTO_ERR_LOCAL_LENGTH, "the message is longer than its buffer");
		STATUS(DAT_DTO_ERR_LOCAL_EP, "the endpoint could not carry it out");
		STATUS(DAT_DTO_ERR_LOCAL_PROTECTION, "its memory is gone, or lacks the right");
		STATUS(DAT_DTO_ERR_BAD_RESPONSE, "the peer's answer made no sense");
		STATUS(DAT_DTO_ERR_REMOTE_ACCESS, "the key does not allow that range or access");
		STATUS(DAT_DTO_ERR_REMOTE_RESPONDER, "the peer could not take it");
		STATUS(DAT_DTO_ERR_TRANSPORT, "the peer stopped answering");
		STATUS(DAT_DTO_ERR_RECEIVER_NOT_READY, "the peer posted no receive in time");
		STATUS(DAT_DTO_ERR_PARTIAL_PACKET, "only part of it arrived");
		STATUS(DAT_RMR_OPERATION_FAILED, "the RMR could not be bound");
		STATUS(DAT_DTO_ERR_LOCAL_MM_ERROR, "a key could not be changed");
	default:
		return "an unknown status";
	}
#undef STATUS
}

DAT_RETURN adapl_refuse_post(const struct adapl_ia *ia, enum adapl_op op, DAT_RETURN ret,
			     const char *format, ...)
{
	char cause[256];
	va_list args;

	/* Programs retry a full queue in a loop, so skip the formatting. */
	if (!adapl_log_wanted(ADAPL_LOG_DTO_ERROR))
		return ret;
	va_start(args, format);
	(void)vsnprintf(cause, sizeof(cause), format, args);
	va_end(args);
	adapl_log(ia, ADAPL_LOG_DTO_ERROR, "cannot post %s: %s, %s", operations[op],
		  adapl_return_name(ret), cause);
	return ret;
}

/* The adapter may be closed, but the handle still points to its dat.conf entry. */
DAT_RETURN adapl_refuse_handle(DAT_HANDLE handle, enum adapl_op op, DAT_RETURN_SUBTYPE subtype)
{
	const struct adapl_object *obj = handle;
	char line[256];

	if (!adapl_log_wanted(ADAPL_LOG_DTO_ERROR))
		return adapl_bad_handle(subtype);
	(void)snprintf(
		line, sizeof(line),
		"cannot post %s: DAT_INVALID_HANDLE, %p is freed, of another kind, or from before a fork",
		operations[op], handle);
	adapl_log_emit((const struct adapl_instance *)obj->provider, ADAPL_LOG_DTO_ERROR, line);
	return adapl_bad_handle(subtype);
}

void adapl_trace_segment(const struct adapl_ia *ia, const DAT_LMR_TRIPLET *segment,
			 const char *fault)
{
	adapl_log(ia, ADAPL_LOG_DTO_ERROR, "cannot post %u bytes at %#" PRIx64 " with key %#x: %s",
		  segment->segment_length, (uint64_t)segment->virtual_address, segment->lmr_context,
		  fault);
}

void adapl_trace_failure(const struct adapl_ep *ep, const struct adapl_work *work,
			 DAT_DTO_COMPLETION_STATUS status)
{
	const struct adapl_wr *wr = &work->wr;
	char target[64] = "";

	if (adapl_op_has(wr->op, ADAPL_OP_IS_RDMA))
		(void)snprintf(target, sizeof(target), " at %#" PRIx64 " with key %#x",
			       wr->remote_addr, wr->rkey);
	adapl_log(ep->obj.ia, ADAPL_LOG_DTO_ERROR,
		  "endpoint %p: %s of %u bytes%s, cookie %#" PRIx64 ": %s", (const void *)ep,
		  operations[wr->op], wr->length, target, (uint64_t)work->cookie.as_64,
		  explain(status));
}
