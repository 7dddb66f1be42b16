/* SPDX-License-Identifier: BSD-2-Clause */
/* Opens an adapter, and decides from its attributes how to use it. */
#include <stdlib.h>

#include "dat/rma/rma.h"

enum {
	ASYNC_EVENTS = 8,
	CONNECTION_EVENTS = 4096,
	READS = 16,
	/* Bounds what is pinned for one request, and how long one post can take. */
	MAX_PIECE = 4 << 20,
	/* Up to here a copy costs less than pinning the memory. */
	MAX_COPIED_IF_PINNING = 32 << 10,
};

static bool attr_is(const DAT_PROVIDER_ATTR *provider, const char *name, const char *value)
{
	const char *seen = dat_ext_provider_attr(provider, name);

	return seen && !strcmp(seen, value);
}

static DAT_RETURN apply_attributes(DAT_RMA *rma, const DAT_IA_ATTR *attr,
				   const DAT_PROVIDER_ATTR *provider)
{
	/*
	 * OFA's providers leave rdma_write_for_rdma_read_req unset. Those without the extension are
	 * iWARP.
	 */
	bool may_be_iwarp = !dat_ext_provider_attr(provider, DAT_ATTR_PASSIVE_SENDS_FIRST) &&
			    attr->extension_supported != DAT_EXTENSION_IB;

	if (!attr->max_rdma_read_per_ep_out || !attr->max_rdma_read_per_ep_in)
		return rma_error(DAT_MODEL_NOT_SUPPORTED, "the adapter has no RDMA read");
	if (provider->lmr_sync_req)
		return rma_error(DAT_MODEL_NOT_SUPPORTED,
				 "the adapter needs a call at the target of each RDMA transfer");
	if (attr->max_dto_per_ep < RMA_RECEIVES || attr->max_rdma_size < RMA_BOUNCE_SIZE)
		return rma_error(DAT_MODEL_NOT_SUPPORTED,
				 "the adapter must queue %d transfers of %d bytes, and does not",
				 RMA_RECEIVES, RMA_BOUNCE_SIZE);

	rma->address = attr->ia_address_ptr;
	rma->max_piece = MIN(attr->max_rdma_size, MAX_PIECE);
	rma->max_copied = attr_is(provider, DAT_ATTR_REGISTRATION_PINS, "FALSE") ?
				  RMA_BOUNCE_SIZE :
				  MAX_COPIED_IF_PINNING;
	rma->sink_rights = DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG;
	if (provider->rdma_write_for_rdma_read_req || may_be_iwarp)
		rma->sink_rights |= DAT_MEM_PRIV_REMOTE_WRITE_FLAG;
	rma->native_immediate = attr->extension_supported == DAT_EXTENSION_IB &&
				attr_is(provider, DAT_IB_ATTR_IMMED_DATA, "TRUE");
	rma->emulated_immediate = attr_is(provider, DAT_ATTR_IMMED_DATA_MODE, "emulated");
	rma->delivery_complete = attr_is(provider, DAT_ATTR_DELIVERY_COMPLETE, "TRUE");
	rma->ep_attr = (DAT_EP_ATTR){
		.service_type = DAT_SERVICE_TYPE_RC,
		.max_message_size = sizeof(uint32_t),
		.max_rdma_size = rma->max_piece,
		.max_recv_dtos = RMA_RECEIVES,
		.max_request_dtos = RMA_DEPTH,
		.max_recv_iov = 1,
		.max_request_iov = 1,
		.max_rdma_read_in = MIN(READS, attr->max_rdma_read_per_ep_in),
		.max_rdma_read_out = MIN(READS, attr->max_rdma_read_per_ep_out),
		.max_rdma_read_iov = 1,
		.max_rdma_write_iov = 1,
	};
	return DAT_SUCCESS;
}

/* All peers share one EVD, so that a wait for any of them progresses every queue. */
static DAT_RETURN create_resources(DAT_RMA *rma, DAT_COUNT max_events)
{
	DAT_COUNT events = MIN(max_events, RMA_MAX_EVENTS);
	DAT_RETURN ret = dat_pz_create(rma->ia, &rma->pz);

	rma->room_for_peers = events / (RMA_DEPTH + RMA_RECEIVES);
	if (!ret)
		ret = dat_evd_create(rma->ia, events, NULL, DAT_EVD_DTO_FLAG, &rma->transfer_evd);
	if (!ret)
		ret = dat_evd_create(rma->ia, MIN(max_events, CONNECTION_EVENTS), NULL,
				     DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG,
				     &rma->connection_evd);
	if (!ret)
		ret = rma_register(rma, rma->directory, sizeof(rma->directory),
				   DAT_MEM_PRIV_READ_FLAG, &rma->directory_region);
	return rma_check(ret, "set up the adapter");
}

static DAT_RETURN set_up(DAT_RMA *rma)
{
	DAT_PROVIDER_ATTR provider = { 0 };
	DAT_IA_ATTR attr = { 0 };
	DAT_RETURN ret = dat_ia_query(rma->ia, NULL, DAT_IA_FIELD_ALL, &attr,
				      DAT_PROVIDER_FIELD_ALL, &provider);

	if (ret)
		return rma_check(ret, "query the adapter");
	ret = apply_attributes(rma, &attr, &provider);
	return ret ? ret : create_resources(rma, attr.max_evd_qlen);
}

DAT_RETURN dat_rma_open(const char *adapter, DAT_RMA **rma)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_RETURN ret;
	DAT_RMA *made;

	if (!adapter || !rma)
		return rma_null_argument(adapter ? 2 : 1);
	made = calloc(1, sizeof(*made));
	if (!made)
		return rma_no_memory();
	TAILQ_INIT(&made->peers);
	TAILQ_INIT(&made->retired);
	made->recent = made->exposed;

	ret = dat_ia_open((DAT_NAME_PTR)adapter, ASYNC_EVENTS, &async_evd, &made->ia);
	if (ret) {
		free(made);
		return rma_error(ret, "cannot open %.256s: %s", adapter, rma_result_name(ret));
	}
	ret = set_up(made);
	if (ret)
		dat_rma_close(made);
	else
		*rma = made;
	return ret;
}

DAT_RETURN dat_rma_close(DAT_RMA *rma)
{
	DAT_RMA_PEER *next;
	DAT_RETURN ret;

	if (!rma)
		return DAT_SUCCESS;
	if (rma->psp)
		dat_psp_free(rma->psp);
	rma->psp = DAT_HANDLE_NULL;
	for (DAT_RMA_PEER *peer = TAILQ_FIRST(&rma->peers); peer; peer = next) {
		next = TAILQ_NEXT(peer, link);
		rma_peer_release(peer);
	}
	/* If this fails, the provider may still use the memory. */
	ret = dat_ia_close(rma->ia, DAT_CLOSE_ABRUPT_FLAG);
	if (ret)
		return rma_check(ret, "close the adapter");
	for (DAT_RMA_PEER *peer = TAILQ_FIRST(&rma->retired); peer; peer = next) {
		next = TAILQ_NEXT(peer, link);
		rma_peer_free(peer);
	}
	free(rma);
	return DAT_SUCCESS;
}

const DAT_SOCK_ADDR *dat_rma_address(const DAT_RMA *rma)
{
	return rma ? rma->address : NULL;
}
