/* SPDX-License-Identifier: BSD-2-Clause */
/* The DAT calls of this folder. A query fills in everything, whatever its mask. */
#ifndef ADAPL_MEMORY_CALLS_H
#define ADAPL_MEMORY_CALLS_H

#include <anydapl/transport.h>

/* lmr.c */
DAT_RETURN adapl_lmr_create(DAT_IA_HANDLE handle, DAT_MEM_TYPE type,
			    DAT_REGION_DESCRIPTION description, DAT_VLEN length,
			    DAT_PZ_HANDLE pz_handle, DAT_MEM_PRIV_FLAGS privileges,
			    DAT_VA_TYPE va_type, DAT_LMR_HANDLE *out, DAT_LMR_CONTEXT *lmr_context,
			    DAT_RMR_CONTEXT *rmr_context, DAT_VLEN *registered_length,
			    DAT_VADDR *registered_address);
DAT_RETURN adapl_lmr_free(DAT_LMR_HANDLE handle);
DAT_RETURN adapl_lmr_query(DAT_LMR_HANDLE handle, DAT_LMR_PARAM_MASK mask, DAT_LMR_PARAM *param);
DAT_RETURN adapl_lmr_sync(DAT_IA_HANDLE handle, const DAT_LMR_TRIPLET *segments, DAT_VLEN count);

/* pz.c */
DAT_RETURN adapl_pz_create(DAT_IA_HANDLE handle, DAT_PZ_HANDLE *out);
DAT_RETURN adapl_pz_free(DAT_PZ_HANDLE handle);
DAT_RETURN adapl_pz_query(DAT_PZ_HANDLE handle, DAT_PZ_PARAM_MASK mask, DAT_PZ_PARAM *param);

/* rmr.c */
DAT_RETURN adapl_rmr_create(DAT_PZ_HANDLE handle, DAT_RMR_HANDLE *out);
DAT_RETURN adapl_rmr_create_for_ep(DAT_PZ_HANDLE handle, DAT_RMR_HANDLE *out);
DAT_RETURN adapl_rmr_free(DAT_RMR_HANDLE handle);
DAT_RETURN adapl_rmr_query(DAT_RMR_HANDLE handle, DAT_RMR_PARAM_MASK mask, DAT_RMR_PARAM *param);

#endif
