/* SPDX-License-Identifier: BSD-2-Clause */
/* Soft-RoCE's `srq_same_pd` cannot be hidden from the provider, so the program is told of it. */
#include <dlfcn.h>

#include <dat2/udat.h>

#include "test/profile/layer.h"

PROFILE_EXPORT DAT_RETURN dat_ia_query(DAT_IA_HANDLE ia, DAT_EVD_HANDLE *async_evd,
				       DAT_IA_ATTR_MASK ia_mask, DAT_IA_ATTR *ia_attr,
				       DAT_PROVIDER_ATTR_MASK provider_mask,
				       DAT_PROVIDER_ATTR *provider_attr)
{
	__typeof__(dat_ia_query) *real;
	DAT_RETURN result;

	*(void **)&real = dlsym(RTLD_NEXT, "dat_ia_query");
	result = real(ia, async_evd, ia_mask, ia_attr, provider_mask, provider_attr);
	if (result == DAT_SUCCESS && provider_mask && provider_attr && !profile->iwarp)
		provider_attr->srq_ep_pz_difference_supported = DAT_FALSE;
	return result;
}
