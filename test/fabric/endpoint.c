/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening, binding, enabling and closing endpoints. */
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include "test/fabric/sim.h"

static struct sim_ep *ep_of(struct fid *fid)
{
	return adapl_container_of(fid, struct sim_ep, fid.fid);
}

static void bind_queue(struct sim_queue *queue, struct sim_cq *cq, uint64_t flags)
{
	if (!(flags & queue->direction))
		return;
	if (queue->cq)
		sim_violation("an endpoint has two completion queues for one direction");
	queue->cq = cq;
	queue->selective = flags & FI_SELECTIVE_COMPLETION;
	cq->queues++;
}

static int ep_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct sim_ep *ep = ep_of(fid);
	int result = 0;

	if (ep->enabled)
		sim_violation("fi_ep_bind after fi_enable");
	sim_lock(ep->domain);
	if (other->fclass == FI_CLASS_AV && !ep->av) {
		ep->av = adapl_container_of(other, struct sim_av, fid.fid);
		ep->av->endpoints++;
	} else if (other->fclass == FI_CLASS_CQ) {
		bind_queue(&ep->tx, adapl_container_of(other, struct sim_cq, fid.fid), flags);
		bind_queue(&ep->rx, adapl_container_of(other, struct sim_cq, fid.fid), flags);
	} else {
		result = -FI_EINVAL;
	}
	sim_unlock(ep->domain);
	return result;
}

static bool watch(struct sim_cq *cq, struct sim_ep *ep)
{
	struct epoll_event event = { .events = EPOLLIN };

	if (sim_profile->wait == SIM_WAIT_PROGRESS_ONLY)
		return true;
	return !epoll_ctl(cq->epoll_fd, EPOLL_CTL_ADD, ep->epoll_fd, &event) || errno == EEXIST;
}

static int ep_control(struct fid *fid, int command, void *argument)
{
	struct sim_ep *ep = ep_of(fid);

	(void)argument;
	if (command != FI_ENABLE)
		return -FI_ENOSYS;
	if (!ep->av || !ep->tx.cq || !ep->rx.cq)
		sim_violation("fi_enable without an address vector and completion queues");
	if (ep->av->domain != ep->domain || ep->tx.cq->domain != ep->domain ||
	    ep->rx.cq->domain != ep->domain)
		sim_violation("an endpoint is bound to an object of another domain");
	if (!watch(ep->tx.cq, ep) || !watch(ep->rx.cq, ep))
		return -errno;
	sim_lock(ep->domain);
	ep->enabled = true;
	sim_unlock(ep->domain);
	return 0;
}

static void unbind_queue(struct sim_ep *ep, struct sim_queue *queue)
{
	if (!queue->cq)
		return;
	epoll_ctl(queue->cq->epoll_fd, EPOLL_CTL_DEL, ep->epoll_fd, NULL);
	sim_cq_discard(queue);
	queue->cq->queues--;
}

static int ep_close(struct fid *fid)
{
	struct sim_ep *ep = ep_of(fid);

	sim_lock(ep->domain);
	if (ep->regions)
		sim_violation("FI_MR_ENDPOINT: an endpoint is closed before its regions");
	unbind_queue(ep, &ep->tx);
	unbind_queue(ep, &ep->rx);
	sim_wire_close(ep);
	sim_ops_free(&ep->receives);
	if (ep->av)
		ep->av->endpoints--;
	LIST_REMOVE(ep, link);
	ep->domain->objects--;
	sim_unlock(ep->domain);
	free(ep);
	return 0;
}

/* No fabric promises to cancel a send that has started. */
static ssize_t ep_cancel(struct fid *fid, void *context)
{
	struct sim_ep *ep = ep_of(fid);
	struct sim_op *op;
	ssize_t result = -FI_ENOENT;

	if (sim_profile->no_cancel)
		return -FI_ENOSYS;
	sim_enter(ep->domain);
	op = TAILQ_FIRST(&ep->receives);
	while (op && op->context != context)
		op = TAILQ_NEXT(op, link);
	if (op) {
		TAILQ_REMOVE(&ep->receives, op, link);
		sim_complete(op, FI_ECANCELED);
		result = 0;
	}
	sim_leave(ep->domain);
	return result;
}

static int ep_getopt(struct fid *fid, int level, int name, void *value, size_t *length)
{
	(void)fid;
	(void)level;
	(void)name;
	(void)value;
	(void)length;
	return -FI_ENOPROTOOPT;
}

static int ep_setopt(struct fid *fid, int level, int name, const void *value, size_t length)
{
	(void)fid;
	(void)level;
	(void)name;
	(void)value;
	(void)length;
	return -FI_ENOPROTOOPT;
}

static int ep_getname(struct fid *fid, void *address, size_t *length)
{
	if (!ep_of(fid)->enabled)
		sim_violation("fi_getname before fi_enable");
	return sim_write_address(ep_of(fid)->id, address, length);
}

static struct fi_ops ep_fid_ops = {
	.size = sizeof(ep_fid_ops),
	.close = ep_close,
	.bind = ep_bind,
	.control = ep_control,
};

static struct fi_ops_ep ep_ops = {
	.size = sizeof(ep_ops),
	.cancel = ep_cancel,
	.getopt = ep_getopt,
	.setopt = ep_setopt,
};

static struct fi_ops_cm cm_ops = {
	.size = sizeof(cm_ops),
	.getname = ep_getname,
};

int sim_ep_open(struct fid_domain *fid, struct fi_info *info, struct fid_ep **result, void *context)
{
	const char *mismatch = sim_mismatch(info);
	struct sim_ep *ep;
	int error;

	if (mismatch)
		sim_violation("fi_endpoint is given %s that the fabric lacks", mismatch);
	ep = calloc(1, sizeof(*ep));
	if (!ep)
		return -FI_ENOMEM;
	ep->fid.fid = (struct fid){ FI_CLASS_EP, context, &ep_fid_ops };
	ep->fid.ops = &ep_ops;
	ep->fid.cm = &cm_ops;
	ep->fid.msg = &sim_msg_ops;
	ep->domain = adapl_container_of(fid, struct sim_domain, fid);
	ep->mode = info->mode;
	ep->prefix_size = info->mode & FI_MSG_PREFIX ? sim_profile->prefix_size : 0;
	ep->ordered = info->tx_attr->msg_order & info->rx_attr->msg_order & FI_ORDER_SAS;
	ep->tx = (struct sim_queue){
		.direction = FI_SEND,
		.op_flags = info->tx_attr->op_flags,
		.size = info->tx_attr->size,
		.iov_limit = info->tx_attr->iov_limit,
	};
	ep->rx = (struct sim_queue){
		.direction = FI_RECV,
		.op_flags = info->rx_attr->op_flags,
		.size = info->rx_attr->size,
		.iov_limit = info->rx_attr->iov_limit,
	};
	TAILQ_INIT(&ep->receives);
	TAILQ_INIT(&ep->arrived);
	error = sim_wire_open(ep);
	if (error) {
		sim_wire_close(ep);
		free(ep);
		return error;
	}
	sim_lock(ep->domain);
	LIST_INSERT_HEAD(&ep->domain->endpoints, ep, link);
	ep->domain->objects++;
	sim_unlock(ep->domain);
	*result = &ep->fid;
	return 0;
}
