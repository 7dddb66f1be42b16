/* SPDX-License-Identifier: BSD-2-Clause */
/* Local and remote memory regions. */
#include "dat/v1/layer.h"

/* Renumbers the DAT_INVALID_ARGn of a result, where 2.0 has an extra argument at `position`. */
static DAT_RETURN skip_argument(DAT_RETURN ret, unsigned int position)
{
	DAT_UINT32 subtype = DAT_GET_SUBTYPE(ret);

	return ret - (subtype >= DAT_INVALID_ARG1 + position && subtype <= DAT_INVALID_ARG10);
}

DAT1_RETURN dat1_lmr_create(DAT1_IA_HANDLE ia, DAT1_MEM_TYPE mem_type,
			    DAT1_REGION_DESCRIPTION region, DAT1_VLEN length, DAT1_PZ_HANDLE pz,
			    DAT1_MEM_PRIV_FLAGS privileges, DAT1_LMR_HANDLE *lmr,
			    DAT1_LMR_CONTEXT *lmr_context, DAT1_RMR_CONTEXT *rmr_context,
			    DAT1_VLEN *registered_size, DAT1_VADDR *registered_address)
{
	DAT_REGION_DESCRIPTION description;
	DAT_LMR_CONTEXT context;
	DAT_RETURN ret;

	DAT1_COPY(&description, &region, for_shared_memory, for_shared_memory);
	ret = dat2.lmr_create(ia, (DAT_MEM_TYPE)mem_type, description, length, pz,
			      (DAT_MEM_PRIV_FLAGS)privileges, DAT_VA_TYPE_VA, lmr, &context,
			      rmr_context, registered_size, registered_address);
	if (ret)
		return dat1_old_result(skip_argument(ret, 7));
	if (!dat1_region_add(ia, context, *lmr)) {
		dat2.lmr_free(*lmr);
		return dat1_no_memory();
	}
	if (lmr_context)
		*lmr_context = context;
	return DAT1_SUCCESS;
}
DAT1_PUBLISH(lmr_create);

DAT1_RETURN dat1_lmr_free(DAT1_LMR_HANDLE lmr)
{
	DAT_LMR_PARAM seen;
	DAT_RETURN ret = dat2.lmr_query(lmr, DAT_LMR_FIELD_ALL, &seen);

	if (!ret)
		ret = dat2.lmr_free(lmr);
	if (!ret)
		dat1_region_remove(seen.ia_handle, seen.lmr_context);
	return dat1_old_result(ret);
}
DAT1_PUBLISH(lmr_free);

DAT1_RETURN dat1_lmr_query(DAT1_LMR_HANDLE lmr, DAT1_LMR_PARAM_MASK mask, DAT1_LMR_PARAM *param)
{
	DAT_LMR_PARAM seen = { 0 };
	DAT_RETURN ret = dat2.lmr_query(lmr, mask ? DAT_LMR_FIELD_ALL : 0, param ? &seen : NULL);

	if (ret || !param)
		return dat1_old_result(ret);
	DAT1_COPY(param, &seen, ia_handle, mem_priv);
	DAT1_COPY(param, &seen, lmr_context, rmr_context);
	DAT1_COPY(param, &seen, registered_size, registered_address);
	return DAT1_SUCCESS;
}
DAT1_PUBLISH(lmr_query);

typedef DAT_RETURN sync_call(DAT_IA_HANDLE ia, const DAT_LMR_TRIPLET *segments, DAT_VLEN count);

static DAT1_RETURN sync_in_pieces(sync_call *call, DAT_IA_HANDLE ia,
				  const DAT1_LMR_TRIPLET *segments, DAT1_VLEN count)
{
	DAT_RETURN ret = call(ia, NULL, segments ? 0 : count);

	for (DAT1_VLEN i = 0; !ret && segments && i < count; i++) {
		DAT1_LMR_TRIPLET rest = segments[i];

		while (!ret && rest.segment_length) {
			DAT_LMR_TRIPLET piece = dat1_new_segment(&rest);

			ret = call(ia, &piece, 1);
			rest.virtual_address += piece.segment_length;
			rest.segment_length -= piece.segment_length;
		}
	}
	return dat1_old_result(ret);
}

DAT1_RETURN dat1_lmr_sync_rdma_read(DAT1_IA_HANDLE ia, const DAT1_LMR_TRIPLET *segments,
				    DAT1_VLEN num_segments)
{
	return sync_in_pieces(dat2.lmr_sync_rdma_read, ia, segments, num_segments);
}
DAT1_PUBLISH(lmr_sync_rdma_read);

DAT1_RETURN dat1_lmr_sync_rdma_write(DAT1_IA_HANDLE ia, const DAT1_LMR_TRIPLET *segments,
				     DAT1_VLEN num_segments)
{
	return sync_in_pieces(dat2.lmr_sync_rdma_write, ia, segments, num_segments);
}
DAT1_PUBLISH(lmr_sync_rdma_write);

DAT1_RETURN dat1_rmr_query(DAT1_RMR_HANDLE rmr, DAT1_RMR_PARAM_MASK mask, DAT1_RMR_PARAM *param)
{
	DAT_RMR_PARAM seen = { 0 };
	DAT_RETURN ret = dat2.rmr_query(rmr, (DAT_RMR_PARAM_MASK)mask, param ? &seen : NULL);

	if (ret || !param)
		return dat1_old_result(ret);
	DAT1_COPY(param, &seen, ia_handle, pz_handle);
	param->lmr_triplet = (DAT1_LMR_TRIPLET){
		.lmr_context = seen.lmr_triplet.lmr_context,
		.virtual_address = seen.lmr_triplet.virtual_address,
		.segment_length = seen.lmr_triplet.segment_length,
	};
	DAT1_COPY(param, &seen, mem_priv, rmr_context);
	return DAT1_SUCCESS;
}
DAT1_PUBLISH(rmr_query);

DAT1_RETURN dat1_rmr_bind(DAT1_RMR_HANDLE rmr, const DAT1_LMR_TRIPLET *range,
			  DAT1_MEM_PRIV_FLAGS privileges, DAT1_EP_HANDLE ep, DAT1_RMR_COOKIE cookie,
			  DAT1_COMPLETION_FLAGS flags, DAT1_RMR_CONTEXT *rmr_context)
{
	DAT_LMR_TRIPLET segment;
	DAT_RMR_PARAM seen;
	DAT_LMR_HANDLE lmr;
	DAT_RETURN ret = dat2.rmr_query(rmr, DAT_RMR_FIELD_IA_HANDLE, &seen);

	if (ret)
		return dat1_old_result(ret);
	if (!range || range->segment_length > UINT32_MAX)
		return dat1_error(DAT1_INVALID_PARAMETER, DAT1_INVALID_ARG2);
	lmr = dat1_region_find(seen.ia_handle, range->lmr_context);
	if (!lmr && range->segment_length)
		return dat1_error(DAT1_INVALID_PARAMETER, DAT1_INVALID_ARG2);
	segment = dat1_new_segment(range);
	ret = dat2.rmr_bind(rmr, lmr, &segment, (DAT_MEM_PRIV_FLAGS)privileges, DAT_VA_TYPE_VA, ep,
			    dat1_new_cookie(cookie), (DAT_COMPLETION_FLAGS)flags, rmr_context);
	return dat1_old_result(skip_argument(skip_argument(ret, 5), 2));
}
DAT1_PUBLISH(rmr_bind);
