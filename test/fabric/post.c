/* SPDX-License-Identifier: BSD-2-Clause */
/* Posting sends and receives, and what the caller must leave alone until they complete. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "test/fabric/sim.h"

#define KNOWN_FLAGS                                                                        \
	(FI_COMPLETION | FI_MORE | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | \
	 FI_DELIVERY_COMPLETE)

/* Differs between operations, so that one context given to two of them is noticed. */
static struct fi_context2 context_pattern(const struct sim_op *op)
{
	struct fi_context2 pattern;

	for (size_t i = 0; i < sizeof(pattern.internal) / sizeof(*pattern.internal); i++)
		pattern.internal[i] = (void *)(uintptr_t)~op->serial;
	return pattern;
}

void sim_op_free(struct sim_op *op)
{
	struct fi_context2 pattern = context_pattern(op);

	if (op->context_size && memcmp(op->context, &pattern, op->context_size) != 0)
		sim_violation("a context was changed or reused before its completion was read");
	if (op->callers_iov &&
	    memcmp(op->callers_iov, op->iov, op->iov_count * sizeof(*op->iov)) != 0)
		sim_violation("FI_ASYNC_IOV: an iovec was changed before its completion was read");
	for (size_t i = 0; i < op->iov_count; i++)
		if (op->regions[i])
			op->regions[i]->operations--;
	op->queue->used--;
	free(op);
}

void sim_ops_free(struct sim_ops *ops)
{
	struct sim_op *next;

	for (struct sim_op *op = TAILQ_FIRST(ops); op; op = next) {
		next = TAILQ_NEXT(op, link);
		sim_op_free(op);
	}
	TAILQ_INIT(ops);
}

/* Describes the next `length` bytes of the buffers, and returns the number of segments. */
size_t sim_op_slice(const struct sim_op *op, size_t length, struct iovec *slice)
{
	size_t skip = op->done, count = 0;

	for (size_t i = 0; i < op->iov_count && length; i++) {
		if (skip >= op->iov[i].iov_len) {
			skip -= op->iov[i].iov_len;
			continue;
		}
		slice[count].iov_base = (char *)op->iov[i].iov_base + skip;
		slice[count].iov_len = MIN(op->iov[i].iov_len - skip, length);
		length -= slice[count++].iov_len;
		skip = 0;
	}
	return count;
}

/* Returns the length of the buffers. */
static size_t check_post(const struct sim_ep *ep, const struct sim_queue *queue,
			 const struct fi_msg *msg, uint64_t flags)
{
	size_t length = 0;

	if (!ep->enabled)
		sim_violation("an operation is posted before fi_enable");
	if (flags & ~KNOWN_FLAGS)
		sim_violation("flags %#" PRIx64 " were not granted",
			      (uint64_t)(flags & ~KNOWN_FLAGS));
	if (msg->iov_count > queue->iov_limit)
		sim_violation("%zu segments exceed iov_limit", msg->iov_count);
	if (ep->prefix_size && (!msg->iov_count || msg->msg_iov->iov_len < ep->prefix_size))
		sim_violation("FI_MSG_PREFIX: the first segment has no room for the prefix");
	if (flags & FI_COMPLETION && ep->mode & (FI_CONTEXT | FI_CONTEXT2) && !msg->context)
		sim_violation("an operation has no context");
	for (size_t i = 0; i < msg->iov_count; i++)
		length += msg->msg_iov[i].iov_len;
	if (queue == &ep->tx && length - ep->prefix_size > sim_profile->max_msg_size)
		sim_violation("%zu bytes exceed max_msg_size", length);
	if (flags & FI_INJECT && length - ep->prefix_size > sim_profile->inject_size)
		sim_violation("%zu bytes exceed inject_size", length);
	return length;
}

static bool refuses(struct sim_ep *ep, const struct sim_queue *queue)
{
	bool sending = queue == &ep->tx;

	if (queue->used >= queue->size || (sending && ep->stalled))
		return true;
	if (sim_random(ep->domain, 16))
		return false;
	if (sending && !sim_profile->auto_progress)
		ep->stalled = true;
	sim_set_due(ep);
	return true;
}

static void copy_buffers(struct sim_op *op, const struct fi_msg *msg)
{
	char *end = op->injected;

	for (size_t i = 0; i < msg->iov_count; i++)
		if (msg->msg_iov[i].iov_len)
			end = mempcpy(end, msg->msg_iov[i].iov_base, msg->msg_iov[i].iov_len);
	op->iov[0] = (struct iovec){ op->injected, op->length };
	op->iov_count = 1;
}

static void hold_buffers(struct sim_op *op, const struct fi_msg *msg)
{
	op->iov_count = msg->iov_count;
	for (size_t i = 0; i < msg->iov_count; i++) {
		op->iov[i] = msg->msg_iov[i];
		op->regions[i] = sim_mr_check(op, &op->iov[i], msg->desc ? msg->desc[i] : NULL);
		if (op->regions[i])
			op->regions[i]->operations++;
	}
	if (op->iov_count && op->ep->prefix_size)
		memset(op->iov[0].iov_base, 0xa5, op->ep->prefix_size);
}

static void hold_context(struct sim_op *op)
{
	struct fi_context2 pattern = context_pattern(op);

	if (!(op->flags & FI_COMPLETION) || !(op->ep->mode & (FI_CONTEXT | FI_CONTEXT2)))
		return;
	op->context_size = op->ep->mode & FI_CONTEXT2 ? sizeof(pattern) : sizeof(struct fi_context);
	memcpy(op->context, &pattern, op->context_size);
}

static ssize_t post_locked(struct sim_ep *ep, struct sim_queue *queue, const struct fi_msg *msg,
			   uint64_t flags, bool vectored)
{
	size_t length = check_post(ep, queue, msg, flags);
	uint64_t peer = queue == &ep->tx ? sim_av_id(ep->av, msg->addr) : 0;
	struct sim_op *op;
	int error;

	if (refuses(ep, queue))
		return -FI_EAGAIN;
	op = calloc(1, sizeof(*op) + (flags & FI_INJECT ? length : 0));
	if (!op)
		return -FI_ENOMEM;
	op->ep = ep;
	op->queue = queue;
	op->serial = ++ep->domain->serial;
	op->flags = flags;
	op->context = msg->context;
	op->length = length;
	op->done = ep->prefix_size;
	queue->used++;
	if (flags & FI_INJECT)
		copy_buffers(op, msg);
	else
		hold_buffers(op, msg);
	if (vectored && ep->mode & FI_ASYNC_IOV && !(flags & FI_INJECT))
		op->callers_iov = msg->msg_iov;
	hold_context(op);

	if (queue == &ep->rx) {
		TAILQ_INSERT_TAIL(&ep->receives, op, link);
		if (ep->arrived_count)
			sim_set_due(ep);
		return 0;
	}
	error = sim_wire_send(op, peer);
	if (error)
		sim_op_free(op);
	return error;
}

static ssize_t post(struct sim_ep *ep, struct sim_queue *queue, const struct fi_msg *msg,
		    uint64_t flags, bool vectored)
{
	ssize_t result;

	sim_enter(ep->domain);
	result = post_locked(ep, queue, msg, flags, vectored);
	sim_leave(ep->domain);
	return result;
}

static struct sim_ep *ep_of(struct fid_ep *fid)
{
	return adapl_container_of(fid, struct sim_ep, fid);
}

static uint64_t with_completion(const struct sim_queue *queue, uint64_t flags)
{
	return queue->selective ? flags : flags | FI_COMPLETION;
}

static ssize_t ep_recvmsg(struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags)
{
	struct sim_ep *ep = ep_of(fid);

	return post(ep, &ep->rx, msg, with_completion(&ep->rx, flags), true);
}

static ssize_t ep_recvv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			fi_addr_t source, void *context)
{
	struct fi_msg msg = { iov, desc, count, source, context, 0 };

	return ep_recvmsg(fid, &msg, ep_of(fid)->rx.op_flags);
}

static ssize_t ep_recv(struct fid_ep *fid, void *buffer, size_t length, void *desc,
		       fi_addr_t source, void *context)
{
	struct sim_ep *ep = ep_of(fid);
	struct iovec iov = { buffer, length };
	struct fi_msg msg = { &iov, &desc, 1, source, context, 0 };

	return post(ep, &ep->rx, &msg, with_completion(&ep->rx, ep->rx.op_flags), false);
}

static ssize_t ep_sendmsg(struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags)
{
	struct sim_ep *ep = ep_of(fid);

	return post(ep, &ep->tx, msg, with_completion(&ep->tx, flags), true);
}

static ssize_t ep_sendv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			fi_addr_t destination, void *context)
{
	struct fi_msg msg = { iov, desc, count, destination, context, 0 };

	return ep_sendmsg(fid, &msg, ep_of(fid)->tx.op_flags);
}

static ssize_t ep_send(struct fid_ep *fid, const void *buffer, size_t length, void *desc,
		       fi_addr_t destination, void *context)
{
	struct sim_ep *ep = ep_of(fid);
	struct iovec iov = { (void *)buffer, length };
	struct fi_msg msg = { &iov, &desc, 1, destination, context, 0 };

	return post(ep, &ep->tx, &msg, with_completion(&ep->tx, ep->tx.op_flags), false);
}

static ssize_t ep_inject(struct fid_ep *fid, const void *buffer, size_t length,
			 fi_addr_t destination)
{
	struct sim_ep *ep = ep_of(fid);
	struct iovec iov = { (void *)buffer, length };
	struct fi_msg msg = { &iov, NULL, 1, destination, NULL, 0 };

	return post(ep, &ep->tx, &msg, FI_INJECT, false);
}

struct fi_ops_msg sim_msg_ops = {
	.size = sizeof(sim_msg_ops),
	.recv = ep_recv,
	.recvv = ep_recvv,
	.recvmsg = ep_recvmsg,
	.send = ep_send,
	.sendv = ep_sendv,
	.sendmsg = ep_sendmsg,
	.inject = ep_inject,
};
