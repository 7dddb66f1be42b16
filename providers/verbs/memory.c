/* SPDX-License-Identifier: BSD-2-Clause */
/* Protection domains and memory regions. */
#include <errno.h>
#include <linux/membarrier.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "providers/verbs/verbs.h"

int vrb_alloc_pd(struct adapl_device *base, struct adapl_pd **out)
{
	struct vrb_device *dev = vrb_device(base);
	struct vrb_pd *pd = malloc(sizeof(*pd));

	if (!pd)
		return ENOMEM;
	errno = 0;
	*pd = (struct vrb_pd){ .base.dev = base, .ibv = ibv_alloc_pd(dev->context), .refs = 1 };
	if (!pd->ibv) {
		int err = vrb_errno();

		adapl_free(pd);
		return vrb_failed(dev, "allocate a protection domain", err);
	}
	*out = &pd->base;
	return 0;
}

struct vrb_pd *vrb_get_pd(struct adapl_pd *base)
{
	vrb_pd(base)->refs++;
	return vrb_pd(base);
}

void vrb_free_pd(struct adapl_pd *base)
{
	struct vrb_pd *pd = vrb_pd(base);

	if (--pd->refs)
		return;
	vrb_check_destroy(vrb_device(base->dev), "free a protection domain",
			  ibv_dealloc_pd(pd->ibv));
	adapl_free(pd);
}

unsigned int vrb_remote_access(const struct vrb_device *dev, DAT_MEM_PRIV_FLAGS access)
{
	unsigned int flags = 0;

	if (access & DAT_MEM_PRIV_REMOTE_READ_FLAG)
		flags |= IBV_ACCESS_REMOTE_READ;
	if (access & DAT_MEM_PRIV_REMOTE_WRITE_FLAG)
		flags |= IBV_ACCESS_REMOTE_WRITE;
	if ((access & DAT_IB_MEM_PRIV_REMOTE_ATOMIC) && dev->base.caps.atomics)
		flags |= IBV_ACCESS_REMOTE_ATOMIC;
	return flags;
}

static struct ibv_mr *register_range(struct adapl_pd *pd, void *addr, size_t length,
				     DAT_MEM_PRIV_FLAGS access)
{
	struct vrb_device *dev = vrb_device(pd->dev);
	unsigned int flags = vrb_remote_access(dev, access);

	/* Verbs requires local write access for remote writes and atomics. */
	if ((access & DAT_MEM_PRIV_LOCAL_WRITE_FLAG) || (flags & ~IBV_ACCESS_REMOTE_READ))
		flags |= IBV_ACCESS_LOCAL_WRITE;
	if (dev->base.caps.max_mws) {
		struct ibv_mr *mr =
			ibv_reg_mr(vrb_pd(pd)->ibv, addr, length, flags | IBV_ACCESS_MW_BIND);

		/* With IBV_ACCESS_MW_BIND the kernel pins for writing, which needs that right. */
		if (mr || errno != EFAULT || (flags & IBV_ACCESS_LOCAL_WRITE))
			return mr;
	}
	return ibv_reg_mr(vrb_pd(pd)->ibv, addr, length, flags);
}

int vrb_reg_mr(struct adapl_pd *pd, void *addr, size_t length, DAT_MEM_PRIV_FLAGS access,
	       struct adapl_mr **out)
{
	struct vrb_mr *mr = malloc(sizeof(*mr));

	if (!mr)
		return ENOMEM;
	errno = 0;
	mr->ibv = register_range(pd, addr, length, access);
	if (!mr->ibv) {
		int err = vrb_errno();
		char what[64];

		adapl_free(mr);
		snprintf(what, sizeof(what), "register %zu bytes", length);
		return vrb_pin_failed(vrb_device(pd->dev), what, err);
	}
	mr->base = (struct adapl_mr){ .lkey = mr->ibv->lkey, .rkey = mr->ibv->rkey };
	mr->remote_write = access & DAT_MEM_PRIV_REMOTE_WRITE_FLAG;
	*out = &mr->base;
	return 0;
}

/*
 * Soft-iWARP finishes a copy whose key it has checked, even if the region has gone since. It cannot
 * be preempted meanwhile, so the copy is over once every processor has passed this barrier.
 */
static void wait_for_writes(struct vrb_device *dev)
{
	if (syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0))
		vrb_log(dev, WARN, "cannot wait for writes to freed memory: %s", strerror(errno));
}

void vrb_dereg_mr(struct adapl_pd *pd, struct adapl_mr *base)
{
	struct vrb_device *dev = vrb_device(pd->dev);
	struct vrb_mr *mr = vrb_mr(base);

	vrb_check_destroy(dev, "deregister memory", ibv_dereg_mr(mr->ibv));
	if (dev->driver->late_writes && mr->remote_write && vrb_pd(pd)->queue_pairs)
		wait_for_writes(dev);
	adapl_free(mr);
}
