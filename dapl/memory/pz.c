/* SPDX-License-Identifier: BSD-2-Clause */
/* Protection zones. */
#include "dapl/memory/calls.h"
#include "dapl/memory/memory.h"

DAT_RETURN adapl_pz_create(DAT_IA_HANDLE handle, DAT_PZ_HANDLE *out)
{
	struct adapl_ia *ia = adapl_ia_enter_nocancel(handle, ADAPL_IA);
	struct adapl_pz *pz;
	int err;

	if (!ia)
		return adapl_bad_handle(DAT_INVALID_HANDLE_IA);
	if (!out)
		return adapl_ia_leave_nocancel(ia, adapl_bad_arg(2));
	if (ia->count[ADAPL_PZ] >= ia->dev->caps.max_pds)
		return adapl_ia_leave_nocancel(ia,
					       adapl_no_resource(DAT_RESOURCE_PROTECTION_DOMAIN));
	pz = adapl_object_alloc(ADAPL_PZ, sizeof(*pz));
	if (!pz)
		return adapl_ia_leave_nocancel(ia, adapl_no_resource(DAT_RESOURCE_MEMORY));
	err = ia->ops->alloc_pd(ia->dev, &pz->pd);
	if (err) {
		adapl_object_recycle(&pz->obj, ADAPL_PZ);
		return adapl_ia_leave_nocancel(
			ia, adapl_from_errno(err, DAT_RESOURCE_PROTECTION_DOMAIN));
	}
	pz->pd->dev = ia->dev;
	adapl_object_add(ia, &pz->obj, ADAPL_PZ);
	ia->counters[DCNT_IA_PZ_CREATE]++;
	*out = pz;
	return adapl_ia_leave_nocancel(ia, DAT_SUCCESS);
}

void adapl_pz_destroy(struct adapl_object *obj)
{
	obj->ia->ops->free_pd(((struct adapl_pz *)obj)->pd);
	obj->ia->counters[DCNT_IA_PZ_FREE]++;
	adapl_object_free(obj);
}

DAT_RETURN adapl_pz_free(DAT_PZ_HANDLE handle)
{
	struct adapl_pz *pz = adapl_ia_enter_nocancel(handle, ADAPL_PZ);
	struct adapl_ia *ia;

	if (!pz)
		return adapl_bad_handle(DAT_INVALID_HANDLE_PZ);
	ia = pz->obj.ia;
	if (pz->users)
		return adapl_ia_leave_nocancel(ia, adapl_bad_state(DAT_INVALID_STATE_PZ_IN_USE));
	adapl_pz_destroy(&pz->obj);
	return adapl_ia_leave_nocancel(ia, DAT_SUCCESS);
}

DAT_RETURN adapl_pz_query(DAT_PZ_HANDLE handle, DAT_PZ_PARAM_MASK mask, DAT_PZ_PARAM *param)
{
	struct adapl_pz *pz = adapl_ia_enter_nocancel(handle, ADAPL_PZ);

	(void)mask;
	if (!pz)
		return adapl_bad_handle(DAT_INVALID_HANDLE_PZ);
	if (!param)
		return adapl_ia_leave_nocancel(pz->obj.ia, adapl_bad_arg(3));
	param->ia_handle = adapl_ia_handle(pz->obj.ia);
	return adapl_ia_leave_nocancel(pz->obj.ia, DAT_SUCCESS);
}
