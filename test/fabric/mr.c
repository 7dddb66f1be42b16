/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory regions, and the descriptors that operations carry. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "test/fabric/sim.h"

struct sim_mr *sim_mr_check(const struct sim_op *op, const struct iovec *iov, void *desc)
{
	struct sim_domain *domain = op->ep->domain;
	uintptr_t start = (uintptr_t)iov->iov_base;
	struct sim_mr *mr;

	if (!desc) {
		if (domain->mr_mode & FI_MR_LOCAL && iov->iov_len)
			sim_violation("FI_MR_LOCAL: a buffer has no descriptor");
		return NULL;
	}
	LIST_FOREACH(mr, &domain->regions, link)
		if (mr == desc)
			break;
	if (!mr)
		sim_violation("a descriptor is of no open region of the domain");
	if (start < mr->start || start + iov->iov_len > mr->start + mr->length)
		sim_violation("a buffer lies outside its region");
	if (!(mr->access & op->queue->direction))
		sim_violation("a region lacks FI_SEND or FI_RECV access");
	if (domain->mr_mode & FI_MR_ENDPOINT && (mr->ep != op->ep || !mr->enabled))
		sim_violation("FI_MR_ENDPOINT: a region is not bound to the endpoint and enabled");
	return mr;
}

static int mr_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct sim_mr *mr = adapl_container_of(fid, struct sim_mr, fid.fid);

	if (!(mr->domain->mr_mode & FI_MR_ENDPOINT))
		return -FI_ENOSYS;
	if (other->fclass != FI_CLASS_EP || mr->ep || flags)
		sim_violation(
			"FI_MR_ENDPOINT: a region is bound once, to an endpoint, with no flags");
	sim_lock(mr->domain);
	mr->ep = adapl_container_of(other, struct sim_ep, fid.fid);
	if (!mr->ep->enabled)
		sim_violation("FI_MR_ENDPOINT: a region is bound before its endpoint is enabled");
	mr->ep->regions++;
	sim_unlock(mr->domain);
	return 0;
}

static int mr_control(struct fid *fid, int command, void *argument)
{
	struct sim_mr *mr = adapl_container_of(fid, struct sim_mr, fid.fid);

	(void)argument;
	if (command != FI_ENABLE || !(mr->domain->mr_mode & FI_MR_ENDPOINT))
		return -FI_ENOSYS;
	if (!mr->ep)
		sim_violation("FI_MR_ENDPOINT: a region is enabled before it is bound");
	mr->enabled = true;
	return 0;
}

static int mr_close(struct fid *fid)
{
	struct sim_mr *mr = adapl_container_of(fid, struct sim_mr, fid.fid);

	sim_lock(mr->domain);
	if (mr->operations)
		sim_violation("a region is closed under %u operations", mr->operations);
	if (mr->ep)
		mr->ep->regions--;
	LIST_REMOVE(mr, link);
	mr->domain->objects--;
	sim_unlock(mr->domain);
	free(mr);
	return 0;
}

static struct fi_ops mr_fid_ops = {
	.size = sizeof(mr_fid_ops),
	.close = mr_close,
	.bind = mr_bind,
	.control = mr_control,
};

static bool is_mapped(uintptr_t start, size_t length)
{
	size_t lead = start % sysconf(_SC_PAGESIZE);

	return !msync((void *)(start - lead), lead + length, MS_ASYNC);
}

static bool key_in_use(const struct sim_domain *domain, uint64_t key)
{
	const struct sim_mr *mr;

	LIST_FOREACH(mr, &domain->regions, link)
		if (mr->fid.key == key)
			return true;
	return false;
}

static int mr_reg(struct fid *fid, const void *buffer, size_t length, uint64_t access,
		  uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **result,
		  void *context)
{
	struct sim_domain *domain = adapl_container_of(fid, struct sim_domain, fid.fid);
	struct sim_mr *mr;
	bool taken;

	(void)offset;
	(void)flags;
	if (domain->mr_mode & FI_MR_ALLOCATED && !is_mapped((uintptr_t)buffer, length))
		sim_violation("FI_MR_ALLOCATED: a region is not all mapped");
	mr = calloc(1, sizeof(*mr));
	if (!mr)
		return -FI_ENOMEM;
	mr->fid.fid = (struct fid){ FI_CLASS_MR, context, &mr_fid_ops };
	mr->fid.mem_desc = mr;
	mr->domain = domain;
	mr->start = (uintptr_t)buffer;
	mr->length = length;
	mr->access = access;

	sim_lock(domain);
	mr->fid.key = domain->mr_mode & FI_MR_PROV_KEY ? ~++domain->serial : key;
	taken = key_in_use(domain, mr->fid.key);
	if (!taken) {
		LIST_INSERT_HEAD(&domain->regions, mr, link);
		domain->objects++;
	}
	sim_unlock(domain);
	if (taken) {
		free(mr);
		return -FI_ENOKEY;
	}
	*result = &mr->fid;
	return 0;
}

static int mr_regv(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access,
		   uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **result,
		   void *context)
{
	if (count != 1)
		sim_violation("a region of %zu segments exceeds mr_iov_limit", count);
	return mr_reg(fid, iov->iov_base, iov->iov_len, access, offset, key, flags, result,
		      context);
}

static int mr_regattr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
		      struct fid_mr **result)
{
	return mr_regv(fid, attr->mr_iov, attr->iov_count, attr->access, attr->offset,
		       attr->requested_key, flags, result, attr->context);
}

struct fi_ops_mr sim_mr_ops = {
	.size = sizeof(sim_mr_ops),
	.reg = mr_reg,
	.regv = mr_regv,
	.regattr = mr_regattr,
};
