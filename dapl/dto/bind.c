/* SPDX-License-Identifier: BSD-2-Clause */
/* Posting the bind of an RMR, and reads into one. */
#include "dapl/dto/post.h"
#include "dapl/dto/calls.h"

/* The RMR that has this key, or will have it after a pending bind. */
static const struct adapl_rmr *find_eventual(const struct adapl_ia *ia, DAT_RMR_CONTEXT context)
{
	struct adapl_key *key = adapl_key_find(&ia->binds.table, context);

	return key ? adapl_container_of(key, struct adapl_work, pending.key)->rmr :
		     adapl_rmr_find(ia, context);
}

static const struct adapl_wr *last_bind(const struct adapl_rmr *rmr, const struct adapl_ep *ep)
{
	for (struct adapl_list *node = rmr->binds.prev; node != &rmr->binds; node = node->prev)
		if (adapl_bind_of(node)->ep == ep)
			return &adapl_bind_of(node)->wr;
	return NULL;
}

/* What `context` will allow when a request posted now on `ep` runs. Queued binds come first. */
static DAT_MEM_PRIV_FLAGS eventual_binding(const struct adapl_ep *ep, DAT_RMR_CONTEXT context,
					   DAT_LMR_TRIPLET *range)
{
	const struct adapl_rmr *rmr = find_eventual(ep->obj.ia, context);
	const struct adapl_wr *bind = rmr ? last_bind(rmr, ep) : NULL;

	if (bind && bind->num_sge && bind->rkey == context) {
		*range = bind->sge[0];
		return bind->bind.access;
	}
	if (bind || !rmr || rmr->key.value != context ||
	    (rmr->scope == DAT_RMR_SCOPE_EP && rmr->binder != ep))
		return DAT_MEM_PRIV_NONE_FLAG;
	*range = rmr->range;
	return rmr->privileges;
}

DAT_RETURN adapl_rmr_sink(const struct adapl_ep *ep, const DAT_RMR_TRIPLET *local,
			  DAT_LMR_TRIPLET *sink)
{
	DAT_MEM_PRIV_FLAGS privileges;
	DAT_LMR_TRIPLET range = { 0 };

	pthread_mutex_lock(&ep->obj.ia->rmr_mutex);
	privileges = eventual_binding(ep, local->rmr_context, &range);
	pthread_mutex_unlock(&ep->obj.ia->rmr_mutex);
	*sink = (DAT_LMR_TRIPLET){ local->virtual_address, local->segment_length,
				   range.lmr_context };
	if (!local->segment_length)
		return DAT_SUCCESS;
	if (!(privileges & DAT_MEM_PRIV_REMOTE_WRITE_FLAG))
		return adapl_refuse_post(
			ep->obj.ia, ADAPL_OP_READ,
			adapl_error(DAT_PRIVILEGES_VIOLATION, DAT_PRIVILEGES_WRITE),
			"key %#x is of no RMR that this endpoint may write", local->rmr_context);
	if (!adapl_covers(range.virtual_address, range.segment_length, local->virtual_address,
			  local->segment_length))
		return adapl_refuse_post(ep->obj.ia, ADAPL_OP_READ, adapl_bad_arg(2),
					 "it reaches outside its RMR");
	return DAT_SUCCESS;
}

static DAT_RETURN refuse_bind(const struct adapl_rmr *rmr, DAT_RETURN ret, const char *cause)
{
	return adapl_refuse_post(rmr->obj.ia, ADAPL_OP_BIND, ret, "%s", cause);
}

static DAT_RETURN check_binding(const struct adapl_rmr *rmr, const struct adapl_lmr *lmr,
				const DAT_LMR_TRIPLET *range, DAT_MEM_PRIV_FLAGS privileges)
{
	const unsigned int writes = DAT_MEM_PRIV_REMOTE_WRITE_FLAG | DAT_IB_MEM_PRIV_REMOTE_ATOMIC;
	const uint64_t max_window = rmr->obj.ia->dev->caps.max_window;

	if (!lmr)
		return refuse_bind(rmr, adapl_bad_handle(DAT_INVALID_HANDLE_LMR),
				   "the LMR is freed, or is another adapter's");
	if (lmr->pz != rmr->pz)
		return refuse_bind(rmr, adapl_error(DAT_PROTECTION_VIOLATION, DAT_NO_SUBTYPE),
				   "the LMR is in another PZ than the RMR");
	if (range->lmr_context != lmr->key.value ||
	    !adapl_covers(lmr->addr, lmr->length, range->virtual_address, range->segment_length))
		return refuse_bind(rmr, adapl_bad_arg(3),
				   "the range has another key than the LMR, or reaches outside it");
	if (max_window && range->segment_length > max_window)
		return refuse_bind(rmr, adapl_error(DAT_LENGTH_ERROR, DAT_NO_SUBTYPE),
				   "the range is longer than the device can bind");
	if (privileges & ~(DAT_MEM_PRIV_ALL_FLAG | writes))
		return refuse_bind(rmr, adapl_bad_arg(4), "the privileges have an unknown bit");
	if (privileges & DAT_MEM_PRIV_REMOTE_READ_FLAG &&
	    !(lmr->privileges & DAT_MEM_PRIV_LOCAL_READ_FLAG))
		return refuse_bind(rmr,
				   adapl_error(DAT_PRIVILEGES_VIOLATION, DAT_PRIVILEGES_RDMA_READ),
				   "the LMR may not be read");
	if (privileges & writes && !(lmr->privileges & DAT_MEM_PRIV_LOCAL_WRITE_FLAG))
		return refuse_bind(rmr,
				   adapl_error(DAT_PRIVILEGES_VIOLATION, DAT_PRIVILEGES_RDMA_WRITE),
				   "the LMR may not be written");
	return DAT_SUCCESS;
}

/* `lmr` is NULL for an unbind. */
static DAT_RETURN post_bind(struct adapl_rmr *rmr, struct adapl_lmr *lmr,
			    const DAT_LMR_TRIPLET *range, DAT_MEM_PRIV_FLAGS privileges,
			    struct adapl_post *post, DAT_RMR_CONTEXT *context)
{
	struct adapl_worker *worker = post->ep->obj.worker;
	struct adapl_ia *ia = worker->ia;
	struct adapl_work *work;
	DAT_RETURN ret = adapl_request_prepare(worker, post, &work);

	if (ret)
		return ret;
	if (post->ep->pz != rmr->pz) {
		adapl_work_put(worker, work);
		return refuse_bind(rmr, adapl_error(DAT_PROTECTION_VIOLATION, DAT_NO_SUBTYPE),
				   "the endpoint is in another PZ than the RMR");
	}
	work->rmr = rmr;
	work->lmr = lmr;
	work->wr.rkey = 0;
	work->wr.bind.mw = rmr->mw;
	work->wr.bind.mr = lmr ? lmr->mr : NULL;
	work->wr.bind.access = privileges;
	if (lmr) {
		work->wr.sge[work->wr.num_sge++] = *range;
		lmr->windows++;
	}
	work->pending.key.value = 0;
	work->pending.worker = worker;
	pthread_mutex_lock(&ia->rmr_mutex);
	adapl_list_add(&rmr->binds, &work->pending.node);
	pthread_mutex_unlock(&ia->rmr_mutex);
	adapl_request_submit(worker, work);
	pthread_mutex_lock(&ia->rmr_mutex);
	/* The bind may have completed already, but `work` cannot have been reused yet. */
	if (lmr && work->wr.rkey && rmr->binds.prev == &work->pending.node) {
		work->pending.key.value = work->wr.rkey;
		adapl_keymap_add(&ia->binds, &work->pending.key);
	}
	pthread_mutex_unlock(&ia->rmr_mutex);
	if (context)
		*context = lmr ? work->wr.rkey : 0;
	return DAT_SUCCESS;
}

DAT_RETURN adapl_rmr_bind(DAT_RMR_HANDLE handle, DAT_LMR_HANDLE lmr_handle,
			  const DAT_LMR_TRIPLET *range, DAT_MEM_PRIV_FLAGS privileges,
			  DAT_VA_TYPE va_type, DAT_EP_HANDLE ep_handle, DAT_RMR_COOKIE cookie,
			  DAT_COMPLETION_FLAGS flags, DAT_RMR_CONTEXT *context)
{
	struct adapl_rmr *rmr = adapl_ia_enter_nocancel(handle, ADAPL_RMR);
	struct adapl_post post = {
		.op = ADAPL_OP_BIND,
		.report = ADAPL_REPORT_BIND,
		.cookie = cookie,
		.flags = flags,
		.flags_arg = 8,
	};
	struct adapl_lmr *lmr = NULL;
	DAT_RETURN ret = DAT_SUCCESS;
	struct adapl_ia *ia;

	if (!rmr)
		return adapl_refuse_handle(handle, post.op, DAT_INVALID_HANDLE_RMR);
	ia = rmr->obj.ia;
	post.ep = adapl_lookup(ia, ep_handle, ADAPL_EP);
	if (!post.ep)
		return adapl_ia_leave_nocancel(
			ia, refuse_bind(rmr, adapl_bad_handle(DAT_INVALID_HANDLE_EP),
					"the endpoint is freed, or is another adapter's"));
	if (!range)
		return adapl_ia_leave_nocancel(ia, adapl_refuse_null(ia, post.op, 3));
	if (va_type != DAT_VA_TYPE_VA)
		return adapl_ia_leave_nocancel(
			ia, refuse_bind(rmr,
					va_type == DAT_VA_TYPE_ZB ? adapl_unsupported() :
								    adapl_bad_arg(5),
					"its va_type is not DAT_VA_TYPE_VA"));
	if (range->segment_length) {
		lmr = adapl_lookup(ia, lmr_handle, ADAPL_LMR);
		ret = check_binding(rmr, lmr, range, privileges);
	}
	if (ret)
		return adapl_ia_leave_nocancel(ia, ret);
	adapl_worker_lock(post.ep->obj.worker);
	ret = post_bind(rmr, lmr, range, privileges, &post, context);
	adapl_worker_unlock(post.ep->obj.worker);
	return adapl_ia_leave_nocancel(ia, ret);
}
