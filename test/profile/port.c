/* SPDX-License-Identifier: BSD-2-Clause */
/* The port and the paths from it. As an InfiniBand port, it is the only one in its subnet. */
#include <errno.h>

#include "test/profile/layer.h"

int profile_query_port(struct ibv_context *ibv, uint8_t port, struct ibv_port_attr *attr,
		       size_t size)
{
	struct profile_context *context = profile_lock(ibv);
	int err = context->query_port(ibv, port, attr, size);

	profile_unlock(context);
	if (profile->no_max_msg_sz)
		attr->max_msg_sz = 0;
	if (profile_control.no_ip) {
		attr->link_layer = IBV_LINK_LAYER_INFINIBAND;
		attr->lid = PROFILE_LID;
		attr->flags &= ~IBV_QPF_GRH_REQUIRED;
	}
	return err;
}

/* Soft-RoCE needs a GID where InfiniBand needs a LID. */
int profile_route(struct ibv_context *ibv, struct ibv_ah_attr *attr)
{
	if (!profile_control.no_ip)
		return 0;
	if (attr->dlid != PROFILE_LID)
		return EINVAL;
	if (attr->is_global)
		return 0;
	attr->is_global = 1;
	attr->grh = (struct ibv_global_route){ .hop_limit = 1 };
	return ibv_query_gid(ibv, attr->port_num, 0, &attr->grh.dgid) ? EINVAL : 0;
}

PROFILE_EXPORT struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct ibv_ah_attr path = *attr;
	int err = profile->no_datagrams ? EOPNOTSUPP : profile_route(pd->context, &path);

	if (!err)
		return profile_real.ibv_create_ah(pd, &path);
	errno = err;
	return NULL;
}

/* k:core/cma.c cma_acquire_dev_by_src_ip(), for an address that no RDMA device has. */
PROFILE_EXPORT int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *addr)
{
	if (!profile_control.no_ip && !profile->no_connections)
		return profile_real.rdma_bind_addr(id, addr);
	errno = ENODEV;
	return -1;
}
