/* SPDX-License-Identifier: BSD-2-Clause */
/* Data transfers, whose segments have another layout and shorter lengths in 2.0. */
#include <stdlib.h>

#include "dat/v1/layer.h"

enum {
	USUAL_SEGMENTS = 32,
	MAX_SEGMENTS = 65536,
};

enum use {
	/* Every byte moves, so a length that does not fit is an error. */
	SOURCE,
	/* The length can be clamped, since no transfer could fill the part that is cut off. */
	SINK,
};

struct segments {
	DAT_LMR_TRIPLET *iov;
	DAT_LMR_TRIPLET room[USUAL_SEGMENTS];
};

static inline DAT1_RETURN release(struct segments *segments, DAT_RETURN ret)
{
	if (segments->iov != segments->room)
		free(segments->iov);
	return dat1_old_result(ret);
}

/* The caller must call release() whatever the result. A NULL list is left to the provider. */
static inline DAT_RETURN convert(struct segments *segments, DAT1_COUNT count,
				 const DAT1_LMR_TRIPLET *old, enum use use)
{
	segments->iov = old ? segments->room : NULL;
	if (!old)
		return DAT_SUCCESS;
	if (count > MAX_SEGMENTS)
		return DAT_CLASS_ERROR | DAT_INVALID_PARAMETER | DAT_INVALID_ARG2;
	if (count > USUAL_SEGMENTS)
		segments->iov = malloc(count * sizeof(*segments->iov));
	if (!segments->iov)
		return DAT_CLASS_ERROR | DAT_INSUFFICIENT_RESOURCES | DAT_RESOURCE_MEMORY;
	for (DAT1_COUNT i = 0; i < count; i++) {
		if (use == SOURCE && old[i].segment_length > UINT32_MAX)
			return DAT_CLASS_ERROR | DAT_LENGTH_ERROR;
		segments->iov[i] = dat1_new_segment(&old[i]);
	}
	return DAT_SUCCESS;
}

static const DAT_RMR_TRIPLET *new_remote(DAT_RMR_TRIPLET *remote, const DAT1_RMR_TRIPLET *old)
{
	if (!old)
		return NULL;
	*remote = (DAT_RMR_TRIPLET){ old->target_address, dat1_clamp(old->segment_length),
				     old->rmr_context };
	return remote;
}

DAT1_RETURN dat1_ep_post_send(DAT1_EP_HANDLE ep, DAT1_COUNT num_segments,
			      DAT1_LMR_TRIPLET *local_iov, DAT1_DTO_COOKIE cookie,
			      DAT1_COMPLETION_FLAGS flags)
{
	struct segments local;
	DAT_RETURN ret = convert(&local, num_segments, local_iov, SOURCE);

	if (!ret)
		ret = dat2.ep_post_send(ep, num_segments, local.iov, dat1_new_cookie(cookie),
					(DAT_COMPLETION_FLAGS)flags);
	return release(&local, ret);
}
DAT1_PUBLISH(ep_post_send);

DAT1_RETURN dat1_ep_post_recv(DAT1_EP_HANDLE ep, DAT1_COUNT num_segments,
			      DAT1_LMR_TRIPLET *local_iov, DAT1_DTO_COOKIE cookie,
			      DAT1_COMPLETION_FLAGS flags)
{
	struct segments local;
	DAT_RETURN ret = convert(&local, num_segments, local_iov, SINK);

	if (!ret)
		ret = dat2.ep_post_recv(ep, num_segments, local.iov, dat1_new_cookie(cookie),
					(DAT_COMPLETION_FLAGS)flags);
	return release(&local, ret);
}
DAT1_PUBLISH(ep_post_recv);

DAT1_RETURN dat1_srq_post_recv(DAT1_SRQ_HANDLE srq, DAT1_COUNT num_segments,
			       DAT1_LMR_TRIPLET *local_iov, DAT1_DTO_COOKIE cookie)
{
	struct segments local;
	DAT_RETURN ret = convert(&local, num_segments, local_iov, SINK);

	if (!ret)
		ret = dat2.srq_post_recv(srq, num_segments, local.iov, dat1_new_cookie(cookie));
	return release(&local, ret);
}
DAT1_PUBLISH(srq_post_recv);

DAT1_RETURN dat1_ep_post_rdma_write(DAT1_EP_HANDLE ep, DAT1_COUNT num_segments,
				    DAT1_LMR_TRIPLET *local_iov, DAT1_DTO_COOKIE cookie,
				    const DAT1_RMR_TRIPLET *remote, DAT1_COMPLETION_FLAGS flags)
{
	struct segments local;
	DAT_RMR_TRIPLET room;
	DAT_RETURN ret = convert(&local, num_segments, local_iov, SOURCE);

	if (!ret)
		ret = dat2.ep_post_rdma_write(ep, num_segments, local.iov, dat1_new_cookie(cookie),
					      new_remote(&room, remote),
					      (DAT_COMPLETION_FLAGS)flags);
	return release(&local, ret);
}
DAT1_PUBLISH(ep_post_rdma_write);

DAT1_RETURN dat1_ep_post_rdma_read(DAT1_EP_HANDLE ep, DAT1_COUNT num_segments,
				   DAT1_LMR_TRIPLET *local_iov, DAT1_DTO_COOKIE cookie,
				   const DAT1_RMR_TRIPLET *remote, DAT1_COMPLETION_FLAGS flags)
{
	struct segments local;
	DAT_RMR_TRIPLET room;
	DAT_RETURN ret = convert(&local, num_segments, local_iov, SINK);

	if (!ret && remote && remote->segment_length > UINT32_MAX)
		ret = DAT_CLASS_ERROR | DAT_LENGTH_ERROR;
	if (!ret)
		ret = dat2.ep_post_rdma_read(ep, num_segments, local.iov, dat1_new_cookie(cookie),
					     new_remote(&room, remote),
					     (DAT_COMPLETION_FLAGS)flags);
	return release(&local, ret);
}
DAT1_PUBLISH(ep_post_rdma_read);
