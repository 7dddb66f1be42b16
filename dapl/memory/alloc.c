/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory that the provider allocates so that peers can map it. */
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "dapl/memory/memory.h"

struct allocation {
	struct adapl_span span;
	uint64_t number; /* how many the adapter had made before it */
	int lmrs;
	bool shared; /* the transport's; otherwise ordinary memory */
};

static struct allocation *find(const struct adapl_ia *ia, uintptr_t addr, size_t length)
{
	struct adapl_span *span = adapl_span_find(&ia->allocations, (void *)addr, length);

	return span ? adapl_container_of(span, struct allocation, span) : NULL;
}

static void unmap(struct adapl_ia *ia, const struct allocation *mem)
{
	if (mem->shared)
		ia->ops->free_mem(ia->dev, mem->span.addr, mem->span.length);
	else
		munmap(mem->span.addr, mem->span.length);
}

static bool allocate(struct adapl_ia *ia, struct allocation *mem)
{
	struct adapl_span *span = &mem->span;

	mem->shared = ia->ops->alloc_mem && !ia->ops->alloc_mem(ia->dev, span->length, &span->addr);
	if (!mem->shared)
		span->addr = mmap(NULL, span->length, PROT_READ | PROT_WRITE,
				  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (span->addr == MAP_FAILED)
		return false;
	if (adapl_span_add(&ia->allocations, span))
		return true;
	unmap(ia, mem);
	return false;
}

static void release(struct adapl_ia *ia, struct allocation *mem)
{
	unmap(ia, mem);
	ia->counters[DCNT_IA_MEM_FREE]++;
	adapl_span_remove(&ia->allocations, &mem->span);
	adapl_free(mem);
}

DAT_RETURN adapl_mem_alloc(DAT_IA_HANDLE handle, DAT_VLEN length, DAT_PVOID *addr)
{
	struct adapl_ia *ia = adapl_ia_enter_nocancel(handle, ADAPL_IA);
	size_t page = sysconf(_SC_PAGESIZE);
	struct allocation *mem;

	if (!ia)
		return adapl_bad_handle(DAT_INVALID_HANDLE_IA);
	if (!length || !addr)
		return adapl_ia_leave_nocancel(ia, adapl_bad_arg(length ? 3 : 2));
	mem = length <= PTRDIFF_MAX ? malloc(sizeof(*mem)) : NULL;
	if (mem)
		*mem = (struct allocation){ .span.length = (length + page - 1) / page * page };
	if (!mem || !allocate(ia, mem)) {
		adapl_free(mem);
		return adapl_ia_leave_nocancel(ia, adapl_no_resource(DAT_RESOURCE_MEMORY));
	}
	mem->number = ia->allocations_made++;
	ia->counters[DCNT_IA_MEM_ALLOC]++;
	ia->counters[DCNT_IA_MEM_ALLOC_DATA] += length;
	*addr = mem->span.addr;
	return adapl_ia_leave_nocancel(ia, DAT_SUCCESS);
}

bool adapl_mem_contains(const struct adapl_ia *ia, uint64_t addr, uint64_t length)
{
	const struct allocation *mem = find(ia, addr, 1);

	return mem && adapl_covers((uintptr_t)mem->span.addr, mem->span.length, addr, length);
}

static struct allocation *find_lowest(const struct adapl_ia *ia, uintptr_t addr, size_t length)
{
	struct allocation *lowest = NULL, *mem;

	while ((mem = find(ia, addr, length))) {
		lowest = mem;
		length = MAX((uintptr_t)mem->span.addr, addr) - addr;
	}
	return lowest;
}

void adapl_mem_hold(const struct adapl_lmr *lmr, int change)
{
	struct allocation *mem;

	for (uint64_t done = 0; done < lmr->length;) {
		mem = find_lowest(lmr->obj.ia, lmr->addr + done, lmr->length - done);
		if (!mem)
			return;
		if (mem->number < lmr->allocations_before)
			mem->lmrs += change;
		done = (uintptr_t)mem->span.addr + mem->span.length - lmr->addr;
	}
}

DAT_RETURN adapl_mem_free(DAT_IA_HANDLE handle, DAT_PVOID addr)
{
	struct adapl_ia *ia = adapl_ia_enter_nocancel(handle, ADAPL_IA);
	struct allocation *mem;

	if (!ia)
		return adapl_bad_handle(DAT_INVALID_HANDLE_IA);
	mem = find(ia, (uintptr_t)addr, 1);
	if (!mem || mem->span.addr != addr)
		return adapl_ia_leave_nocancel(ia, adapl_bad_arg(2));
	if (mem->lmrs)
		return adapl_ia_leave_nocancel(ia, adapl_bad_state(DAT_INVALID_STATE_LMR_IN_USE));
	release(ia, mem);
	return adapl_ia_leave_nocancel(ia, DAT_SUCCESS);
}

void adapl_mem_free_all(struct adapl_ia *ia)
{
	struct allocation *mem;

	while ((mem = find(ia, 0, SIZE_MAX)))
		release(ia, mem);
}
