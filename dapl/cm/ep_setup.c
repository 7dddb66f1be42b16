/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint's attributes, zone and EVDs, at its creation and in dat_ep_modify(). */
#include <sys/param.h>

#include "dapl/cm/calls.h"
#include "dapl/cm/cm.h"

enum {
	DEFAULT_DEPTH = 64,
	DEFAULT_SEGMENTS = 4,
	DEFAULT_READS = 4,
	ANY_REQUEST_FLAGS = DAT_COMPLETION_SUPPRESS_FLAG | DAT_COMPLETION_SOLICITED_WAIT_FLAG |
			    DAT_COMPLETION_BARRIER_FENCE_FLAG | DAT_COMPLETION_EVD_THRESHOLD_FLAG |
			    DAT_COMPLETION_LMR_INVALIDATE_FENCE_FLAG,
	ALL_FLAGS = ANY_REQUEST_FLAGS | DAT_COMPLETION_UNSIGNALLED_FLAG,
};

struct parts {
	struct adapl_pz *pz;
	struct adapl_evd *recv_evd, *request_evd, *conn_evd;
};

static DAT_EP_ATTR default_attr(const struct adapl_caps *caps)
{
	DAT_COUNT depth = MIN(DEFAULT_DEPTH, adapl_max_dtos(caps));
	DAT_COUNT segments = MIN(DEFAULT_SEGMENTS, caps->max_sge);

	return (DAT_EP_ATTR){
		.service_type = DAT_SERVICE_TYPE_RC,
		.max_message_size = caps->max_message,
		.max_rdma_size = caps->max_message,
		.recv_completion_flags = DAT_COMPLETION_EVD_THRESHOLD_FLAG,
		.request_completion_flags = DAT_COMPLETION_EVD_THRESHOLD_FLAG,
		.max_recv_dtos = depth,
		.max_request_dtos = depth,
		.max_recv_iov = segments,
		.max_request_iov = segments,
		.max_rdma_read_in = MIN(DEFAULT_READS, caps->max_reads_in),
		.max_rdma_read_out = MIN(DEFAULT_READS, caps->max_reads_out),
		.srq_soft_hw = DAT_HW_DEFAULT,
		.max_rdma_read_iov = MIN(DEFAULT_SEGMENTS, caps->max_read_sge),
		.max_rdma_write_iov = segments,
	};
}

static bool is_datagram(const DAT_EP_ATTR *attr)
{
	return (int)attr->service_type == (int)DAT_IB_SERVICE_TYPE_UD;
}

/* A negative count is above any limit here. */
static bool within_limits(const struct adapl_caps *caps, const DAT_EP_ATTR *attr, bool own_receives)
{
	if (own_receives && ((uint32_t)attr->max_recv_dtos > adapl_max_dtos(caps) ||
			     (uint32_t)attr->max_recv_iov > caps->max_sge))
		return false;
	return (uint32_t)attr->max_request_dtos <= adapl_max_dtos(caps) &&
	       (uint32_t)attr->max_request_iov <= caps->max_sge &&
	       (uint32_t)attr->max_rdma_read_iov <= caps->max_sge &&
	       (uint32_t)attr->max_rdma_write_iov <= caps->max_sge &&
	       (uint32_t)attr->max_rdma_read_in <= caps->max_reads_in &&
	       (uint32_t)attr->max_rdma_read_out <= caps->max_reads_out &&
	       attr->max_message_size <= caps->max_message &&
	       attr->max_rdma_size <= caps->max_message;
}

static DAT_RETURN check_attr(const struct adapl_caps *caps, const struct adapl_ep *ep,
			     const DAT_EP_ATTR *attr, unsigned int position)
{
	if (attr->service_type != DAT_SERVICE_TYPE_RC && !is_datagram(attr))
		return adapl_bad_arg(position);
	if (!within_limits(caps, attr, !ep->shared) ||
	    (attr->recv_completion_flags | attr->request_completion_flags) & ~ALL_FLAGS)
		return adapl_bad_arg(position);
	if (attr->qos != DAT_QOS_BEST_EFFORT || (is_datagram(attr) && !caps->datagrams))
		return adapl_unsupported();
	if (ep->recvs && (attr->recv_completion_flags != ep->attr.recv_completion_flags ||
			  attr->service_type != ep->attr.service_type ||
			  ep->recvs > (uint32_t)attr->max_recv_dtos))
		return adapl_ep_refuse(ep);
	for (const struct adapl_wr *wr = ep->qp.rq.head; wr; wr = wr->next)
		if (wr->num_sge > MAX(attr->max_recv_iov, 1))
			return adapl_ep_refuse(ep);
	return DAT_SUCCESS;
}

static void put_parts(const struct parts *parts)
{
	if (parts->pz)
		parts->pz->users--;
	adapl_evd_put(parts->recv_evd);
	adapl_evd_put(parts->request_evd);
	adapl_evd_put(parts->conn_evd);
}

static DAT_RETURN get_parts(struct adapl_ia *ia, const struct adapl_ep_setup *setup, bool datagram,
			    struct parts *parts)
{
	DAT_RETURN_SUBTYPE bad;

	*parts = (struct parts){
		.pz = adapl_lookup(ia, setup->pz, ADAPL_PZ),
		.recv_evd = adapl_evd_get(ia, setup->recv_evd, DAT_EVD_DTO_FLAG),
		.request_evd = adapl_evd_get(ia, setup->request_evd,
					     DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG),
		.conn_evd = adapl_evd_get_any(setup->conn_evd, DAT_EVD_CONNECTION_FLAG),
	};
	if (parts->pz)
		parts->pz->users++;
	if (!parts->pz && (setup->pz || datagram))
		bad = DAT_INVALID_HANDLE_PZ;
	else if (parts->recv_evd != setup->recv_evd)
		bad = DAT_INVALID_HANDLE_EVD_RECV;
	else if (parts->request_evd != setup->request_evd)
		bad = DAT_INVALID_HANDLE_EVD_REQUEST;
	else if (parts->conn_evd != setup->conn_evd)
		bad = DAT_INVALID_HANDLE_EVD_CONN;
	else
		return DAT_SUCCESS;
	put_parts(parts);
	return adapl_bad_handle(bad);
}

/* Tells its EVDs of streams that do not always notify; `change` is 1 or -1. */
static void count_streams(struct adapl_ep *ep, int change)
{
	if (ep->recv_evd && ep->attr.recv_completion_flags & DAT_COMPLETION_SOLICITED_WAIT_FLAG)
		ep->recv_evd->solicited += change;
	if (ep->recv_evd && ep->attr.recv_completion_flags & DAT_COMPLETION_UNSIGNALLED_FLAG)
		ep->recv_evd->unsignalled += change;
	if (ep->request_evd && ep->attr.request_completion_flags & DAT_COMPLETION_UNSIGNALLED_FLAG)
		ep->request_evd->unsignalled += change;
}

static void replace_parts(struct adapl_ep *ep, const struct parts *parts, const DAT_EP_ATTR *attr)
{
	const struct parts old = { ep->pz, ep->recv_evd, ep->request_evd, ep->conn_evd };

	if (old.recv_evd != parts->recv_evd || old.request_evd != parts->request_evd)
		adapl_ep_purge(ep);
	count_streams(ep, -1);
	ep->pz = parts->pz;
	ep->recv_evd = parts->recv_evd;
	ep->request_evd = parts->request_evd;
	ep->conn_evd = parts->conn_evd;
	ep->attr = *attr;
	count_streams(ep, 1);
	put_parts(&old);
}

static void size_queues(const struct adapl_caps *caps, struct adapl_qp *qp, const DAT_EP_ATTR *attr)
{
	DAT_COUNT rdma_segments = MAX(attr->max_rdma_read_iov, attr->max_rdma_write_iov);

	/* An emulated immediate is two requests. */
	qp->sq_depth = attr->max_request_dtos * (caps->immed_size ? 1 : 2);
	qp->sq_sge = MAX(MAX(attr->max_request_iov, 1), rdma_segments);
	qp->rq_depth = qp->srq ? 0 : attr->max_recv_dtos;
	qp->rq_sge = qp->srq ? 0 : MAX(attr->max_recv_iov, 1);
	qp->reads_in = attr->max_rdma_read_in;
	qp->reads_out = attr->max_rdma_read_out;
}

static void close_port(struct adapl_ia *ia, struct adapl_conn *port)
{
	if (!port)
		return;
	ia->ops->disconnect(port);
	ia->ops->free_conn(port);
}

/* Merges `root` with the worker of `obj`, unless that is the base worker. Either may be NULL. */
static struct adapl_worker *join(struct adapl_worker *root, const struct adapl_object *obj)
{
	if (!obj || !obj->worker->pollset)
		return root;
	return root ? adapl_worker_merge(root, obj->worker) : obj->worker;
}

/* Puts the endpoint's DTO EVDs and SRQ on one worker, and returns that. */
static struct adapl_worker *choose_worker(struct adapl_ia *ia, struct adapl_ep *ep,
					  const struct parts *parts)
{
	struct adapl_shared_rq *shared = ep->shared;
	struct adapl_worker *root = join(NULL, (struct adapl_object *)parts->recv_evd);

	root = join(root, (struct adapl_object *)parts->request_evd);
	root = join(root, (struct adapl_object *)shared);
	/* An endpoint with no EVD needs no worker of its own. */
	if (!root && !parts->recv_evd && !parts->request_evd && !shared)
		return ia->workers[1]->root;
	if (!root)
		root = adapl_worker_choose(ia);
	if (parts->recv_evd)
		adapl_evd_move(parts->recv_evd, root);
	if (parts->request_evd)
		adapl_evd_move(parts->request_evd, root);
	if (shared && !shared->srq->pollset) {
		adapl_worker_lock(root);
		adapl_worker_lock(adapl_base_worker(ia));
		adapl_object_move(&shared->obj, root);
		shared->srq->pollset = root->pollset;
		adapl_worker_unlock(adapl_base_worker(ia));
		adapl_worker_unlock(root);
	}
	return root;
}

/* A datagram endpoint has a port from the start, and gets another when it is modified. */
static DAT_RETURN renew_queues(struct adapl_worker *root, struct adapl_ep *ep, struct adapl_pz *pz,
			       const DAT_EP_ATTR *attr)
{
	const struct adapl_qp old = ep->qp;
	struct adapl_ia *ia = root->ia;
	struct adapl_conn *port = NULL;
	int err;

	ep->qp.pd = pz ? pz->pd : NULL;
	ep->qp.pollset = ep->qp.srq ? ep->qp.srq->pollset : root->pollset;
	size_queues(&ia->dev->caps, &ep->qp, attr);
	err = is_datagram(attr) ? ia->ops->open_datagram(&ep->qp, &port) : 0;
	if (err) {
		ep->qp = old;
		return adapl_from_errno(err, DAT_RESOURCE_TEP);
	}
	close_port(ia, old.datagram);
	if (port)
		port->cm = &ep->cm;
	ep->qp.datagram = port;
	ep->conn = port;
	return DAT_SUCCESS;
}

static DAT_RETURN check_setup(struct adapl_ep *ep, const struct parts *parts,
			      const DAT_EP_ATTR *attr, unsigned int position)
{
	const struct adapl_caps *caps = &ep->obj.ia->dev->caps;
	DAT_RETURN ret;

	adapl_worker_lock(ep->obj.worker);
	ret = check_attr(caps, ep, attr, position);
	adapl_worker_unlock(ep->obj.worker);
	if (!ret && ep->shared && parts->pz && parts->pz != ep->shared->pz && caps->srq_same_pd)
		return adapl_unsupported();
	return ret;
}

static void apply(struct adapl_ep *ep, const struct parts *parts, DAT_EP_ATTR attr)
{
	/* No transport takes named attributes, and these point into the consumer's memory. */
	attr.ep_transport_specific_count = attr.ep_provider_specific_count = 0;
	attr.ep_transport_specific = attr.ep_provider_specific = NULL;
	replace_parts(ep, parts, &attr);
	ep->request_flags = ANY_REQUEST_FLAGS | attr.request_completion_flags;
	ep->recv_flags = DAT_COMPLETION_EVD_THRESHOLD_FLAG | DAT_COMPLETION_SOLICITED_WAIT_FLAG |
			 (attr.recv_completion_flags & DAT_COMPLETION_UNSIGNALLED_FLAG);
	/* Zero is what a program that knows nothing of watermarks leaves there. */
	adapl_watermarks_set(ep, attr.srq_soft_hw ? attr.srq_soft_hw : DAT_HW_DEFAULT,
			     (DAT_COUNT)ep->hard_watermark);
}

static DAT_RETURN reconfigure(struct adapl_ia *ia, struct adapl_ep *ep, const struct parts *parts,
			      const DAT_EP_ATTR *attr, unsigned int position)
{
	struct adapl_worker *root = choose_worker(ia, ep, parts);
	/* A new endpoint is on the base worker, where nobody else can see it. */
	struct adapl_worker *old = ep->obj.worker->pollset ? ep->obj.worker : root;
	DAT_RETURN ret;

	adapl_worker_lock(old);
	adapl_worker_lock(root);
	if (!ep->obj.worker->pollset)
		adapl_object_move(&ep->obj, root);
	/* Another thread may have posted a receive since the first check. */
	ret = check_attr(&ia->dev->caps, ep, attr, position);
	if (!ret)
		ret = renew_queues(root, ep, parts->pz, attr);
	if (!ret) {
		apply(ep, parts, *attr);
		adapl_object_move(&ep->obj, root);
	}
	adapl_worker_unlock(root);
	adapl_worker_unlock(old);
	return ret;
}

DAT_RETURN adapl_ep_configure(struct adapl_ia *ia, struct adapl_ep *ep,
			      const struct adapl_ep_setup *setup)
{
	const DAT_EP_ATTR attr = setup->attr ? *setup->attr : default_attr(&ia->dev->caps);
	struct parts parts;
	DAT_RETURN ret = get_parts(ia, setup, is_datagram(&attr), &parts);

	if (ret)
		return ret;
	ret = check_setup(ep, &parts, &attr, setup->attr_arg);
	if (!ret)
		ret = reconfigure(ia, ep, &parts, &attr, setup->attr_arg);
	if (ret)
		put_parts(&parts);
	return ret;
}

void adapl_ep_unconfigure(struct adapl_ia *ia, struct adapl_ep *ep)
{
	const DAT_EP_ATTR attr = ep->attr;

	replace_parts(ep, &(struct parts){ 0 }, &attr);
	close_port(ia, ep->qp.datagram);
}

static void merge_attr(DAT_EP_ATTR *attr, const DAT_EP_ATTR *from, DAT_EP_PARAM_MASK mask)
{
	/* The mask has one bit for each field, in order, and these fields are all of one size. */
	_Static_assert(offsetof(DAT_EP_ATTR, max_rdma_write_iov) == 14 * sizeof(DAT_COUNT) &&
			       DAT_EP_FIELD_EP_ATTR_MAX_RDMA_WRITE_IOV ==
				       DAT_EP_FIELD_EP_ATTR_SERVICE_TYPE << 14,
		       "DAT_EP_ATTR follows its mask");

	for (size_t i = 0; i <= 14; i++)
		if (mask & DAT_EP_FIELD_EP_ATTR_SERVICE_TYPE << i)
			memcpy((char *)attr + i * sizeof(DAT_COUNT),
			       (const char *)from + i * sizeof(DAT_COUNT), sizeof(DAT_COUNT));
}

static DAT_RETURN check_modify(const struct adapl_ep *ep, DAT_EP_PARAM_MASK mask,
			       const DAT_EP_PARAM *param)
{
	const DAT_EP_PARAM_MASK modifiable =
		DAT_EP_FIELD_COMM | DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_RECV_EVD_HANDLE |
		DAT_EP_FIELD_REQUEST_EVD_HANDLE | DAT_EP_FIELD_CONNECT_EVD_HANDLE |
		DAT_EP_FIELD_EP_ATTR_ALL;

	if (mask & ~modifiable)
		return adapl_bad_arg(2);
	if (!param)
		return adapl_bad_arg(3);
	if (!adapl_list_empty(&ep->peers))
		return adapl_ep_refuse(ep);
	if (ep->state == DAT_EP_STATE_UNCONNECTED ||
	    ep->state == DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING)
		return DAT_SUCCESS;
	if (!(mask & DAT_EP_FIELD_PZ_HANDLE) &&
	    (ep->state == DAT_EP_STATE_RESERVED ||
	     ep->state == DAT_EP_STATE_PASSIVE_CONNECTION_PENDING))
		return DAT_SUCCESS;
	return adapl_ep_refuse(ep);
}

static DAT_RETURN modify(struct adapl_ep *ep, DAT_EP_PARAM_MASK mask, const DAT_EP_PARAM *param)
{
	DAT_EP_ATTR attr;
	struct adapl_ep_setup setup = { ep->pz,	      ep->recv_evd, ep->request_evd,
					ep->conn_evd, &attr,	    3 };
	DAT_RETURN ret;

	adapl_worker_lock(ep->obj.worker);
	attr = ep->attr;
	ret = check_modify(ep, mask, param);
	adapl_worker_unlock(ep->obj.worker);
	if (!ret && mask & DAT_EP_FIELD_COMM)
		ret = adapl_comm_check(&param->comm, NULL);
	if (ret)
		return ret;
	if (mask & DAT_EP_FIELD_PZ_HANDLE)
		setup.pz = param->pz_handle;
	if (mask & DAT_EP_FIELD_RECV_EVD_HANDLE)
		setup.recv_evd = param->recv_evd_handle;
	if (mask & DAT_EP_FIELD_REQUEST_EVD_HANDLE)
		setup.request_evd = param->request_evd_handle;
	if (mask & DAT_EP_FIELD_CONNECT_EVD_HANDLE)
		setup.conn_evd = param->connect_evd_handle;
	merge_attr(&attr, &param->ep_attr, mask);
	ret = adapl_ep_configure(ep->obj.ia, ep, &setup);
	if (!ret && mask & DAT_EP_FIELD_COMM)
		ep->comm = param->comm;
	return ret;
}

DAT_RETURN adapl_ep_modify(DAT_EP_HANDLE handle, DAT_EP_PARAM_MASK mask, const DAT_EP_PARAM *param)
{
	struct adapl_ep *ep = adapl_ia_enter_nocancel(handle, ADAPL_EP);

	if (!ep)
		return adapl_bad_handle(DAT_INVALID_HANDLE_EP);
	return adapl_ia_leave_nocancel(ep->obj.ia, modify(ep, mask, param));
}
