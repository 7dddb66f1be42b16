/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory regions and their keys. */
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "test/profile/layer.h"

PROFILE_EXPORT struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length,
					       uint64_t iova, unsigned int access)
{
	const size_t most = profile_control.max_pinned;

	return profile_real.ibv_reg_mr_iova2(pd, addr, most && length > most ? most : length, iova,
					     access);
}

#undef ibv_reg_mr
PROFILE_EXPORT struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access);
}

PROFILE_EXPORT int ibv_dereg_mr(struct ibv_mr *mr)
{
	struct profile_context *context = profile_lock(mr->context);
	const uint32_t key = mr->lkey;
	int err = profile_real.ibv_dereg_mr(mr);

	if (!context)
		return err;
	if (!err)
		context->freed_keys[context->num_freed_keys++ % PROFILE_FREED_KEYS] = key;
	/* See `late_writes` in providers/verbs/driver.h. */
	if (profile->iwarp && !LIST_EMPTY(&context->qps))
		syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0);
	profile_unlock(context);
	return err;
}

bool profile_names_freed_key(const struct profile_context *context, const struct ibv_send_wr *wr)
{
	for (int i = 0; i < wr->num_sge; i++)
		for (int j = 0; j < PROFILE_FREED_KEYS; j++)
			if (wr->sg_list[i].length && wr->sg_list[i].lkey == context->freed_keys[j])
				return true;
	return false;
}
