/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory that the provider allocates so that peers can map it, and pointers into theirs. */
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "dapl/ep.h"

struct allocation {
	struct adapl_list node;
	void *addr;
	size_t length;
	bool shared; /* the transport's; otherwise ordinary memory */
};

static bool allocate(struct adapl_ia *ia, struct allocation *mem)
{
	mem->shared = ia->ops->alloc_mem && !ia->ops->alloc_mem(ia->dev, mem->length, &mem->addr);
	if (!mem->shared)
		mem->addr = mmap(NULL, mem->length, PROT_READ | PROT_WRITE,
				 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return mem->addr != MAP_FAILED;
}

static void release(struct adapl_ia *ia, struct allocation *mem)
{
	if (mem->shared)
		ia->ops->free_mem(ia->dev, mem->addr, mem->length);
	else
		munmap(mem->addr, mem->length);
	ia->counters[DCNT_IA_MEM_FREE]++;
	adapl_list_del(&mem->node);
	free(mem);
}

DAT_RETURN adapl_mem_alloc(DAT_IA_HANDLE handle, DAT_VLEN length, DAT_PVOID *addr)
{
	struct adapl_ia *ia = adapl_begin(handle, ADAPL_IA);
	size_t page = sysconf(_SC_PAGESIZE);
	struct allocation *mem;

	if (!ia)
		return adapl_bad_handle(DAT_INVALID_HANDLE_IA);
	if (!length || !addr)
		return adapl_end(ia, adapl_bad_arg(length ? 3 : 2));
	mem = length <= PTRDIFF_MAX ? malloc(sizeof(*mem)) : NULL;
	if (mem)
		mem->length = (length + page - 1) / page * page;
	if (!mem || !allocate(ia, mem)) {
		free(mem);
		return adapl_end(ia, adapl_lacking(DAT_RESOURCE_MEMORY));
	}
	adapl_list_add(&ia->allocations, &mem->node);
	ia->counters[DCNT_IA_MEM_ALLOC]++;
	ia->counters[DCNT_IA_MEM_ALLOC_DATA] += length;
	*addr = mem->addr;
	return adapl_end(ia, DAT_SUCCESS);
}

static bool is_registered(struct adapl_ia *ia, const struct allocation *mem)
{
	uint64_t start = (uintptr_t)mem->addr;

	adapl_list_for_each(node, &ia->objects[ADAPL_LMR]) {
		const struct adapl_lmr *lmr = adapl_container_of(node, struct adapl_lmr, obj.node);

		if (lmr->addr - start < mem->length || start - lmr->addr < lmr->length)
			return true;
	}
	return false;
}

DAT_RETURN adapl_mem_free(DAT_IA_HANDLE handle, DAT_PVOID addr)
{
	struct adapl_ia *ia = adapl_begin(handle, ADAPL_IA);

	if (!ia)
		return adapl_bad_handle(DAT_INVALID_HANDLE_IA);
	adapl_list_for_each(node, &ia->allocations) {
		struct allocation *mem = adapl_container_of(node, struct allocation, node);

		if (mem->addr != addr)
			continue;
		if (is_registered(ia, mem))
			return adapl_end(ia, adapl_bad_state(DAT_INVALID_STATE_LMR_IN_USE));
		release(ia, mem);
		return adapl_end(ia, DAT_SUCCESS);
	}
	return adapl_end(ia, adapl_bad_arg(2));
}

void adapl_mem_free_all(struct adapl_ia *ia)
{
	adapl_list_for_each(node, &ia->allocations)
		release(ia, adapl_container_of(node, struct allocation, node));
}

DAT_RETURN adapl_direct_pointer(DAT_EP_HANDLE handle, const DAT_RMR_TRIPLET *remote,
				DAT_MEM_PRIV_FLAGS access, DAT_PVOID *pointer)
{
	const unsigned int rights = DAT_MEM_PRIV_REMOTE_READ_FLAG | DAT_MEM_PRIV_REMOTE_WRITE_FLAG;
	struct adapl_ep *ep = adapl_begin(handle, ADAPL_EP);
	struct adapl_ia *ia;
	int err = EOPNOTSUPP;

	if (!ep)
		return adapl_bad_handle(DAT_INVALID_HANDLE_EP);
	ia = ep->obj.ia;
	if (!remote || !remote->segment_length)
		return adapl_end(ia, adapl_bad_arg(2));
	if (!access || access & ~rights)
		return adapl_end(ia, adapl_bad_arg(3));
	if (!pointer)
		return adapl_end(ia, adapl_bad_arg(4));
	if (!ep->sender)
		return adapl_end(ia, adapl_ep_refuse(ep));
	if (ia->ops->direct_pointer)
		err = ia->ops->direct_pointer(ep->sender, remote, access, pointer);
	return adapl_end(ia, adapl_from_errno(err, DAT_RESOURCE_MEMORY));
}
