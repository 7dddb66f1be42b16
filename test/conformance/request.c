/* SPDX-License-Identifier: BSD-2-Clause */
/* Fixtures that post any kind of request, and say which kinds a provider has. */
#define FIXTURE_SOURCE
#include <stdlib.h>

#include "test/conformance/fixture.h"

const char *kind_name(enum kind kind)
{
	static const char *const name[NUM_KINDS] = {
		"send",		 "RDMA write",	     "RDMA read", "write with immediate data",
		"fetch and add", "compare and swap",
	};

	return name[kind];
}

int immed_size(const struct side *s)
{
	const char *size = attribute(s, DAT_ATTR_IMMED_DATA_SIZE);

	if (size)
		return (int)strtol(size, NULL, 10);
	return has(s, DAT_IB_ATTR_IMMED_DATA) ? 4 : 0;
}

bool supports(const struct side *s, enum kind kind)
{
	switch (kind) {
	case READ:
		return s->attr.max_rdma_read_per_ep_out > 0;
	case WRITE_IMMED:
		return immed_size(s) > 0;
	case FETCH_ADD:
		return has(s, DAT_IB_ATTR_FETCH_AND_ADD);
	case CMP_SWAP:
		return has(s, DAT_IB_ATTR_CMP_AND_SWAP);
	default:
		return true;
	}
}

void need_kind(const struct side *s, enum kind kind)
{
	if (!supports(s, kind))
		skip("the provider reports no %s", kind_name(kind));
}

size_t size_limit(const struct side *s, size_t wanted)
{
	return MIN(wanted, MIN(s->attr.max_message_size, s->attr.max_rdma_size));
}

DAT_RETURN post(DAT_EP_HANDLE ep, enum kind kind, DAT_COUNT segments, DAT_LMR_TRIPLET *iov,
		DAT_RMR_TRIPLET target, uint64_t id, DAT_COMPLETION_FLAGS flags)
{
	switch (kind) {
	case SEND:
		return dat_ep_post_send(ep, segments, iov, cookie(id), flags);
	case WRITE:
		return dat_ep_post_rdma_write(ep, segments, iov, cookie(id), &target, flags);
	case READ:
		return dat_ep_post_rdma_read(ep, segments, iov, cookie(id), &target, flags);
	case WRITE_IMMED:
		return dat_ib_post_rdma_write_immed(ep, segments, iov, cookie(id), &target, id,
						    flags);
	case FETCH_ADD:
		return dat_ib_post_fetch_and_add(ep, id, iov, cookie(id), &target, flags);
	default:
		return dat_ib_post_cmp_and_swap(ep, 0, id, iov, cookie(id), &target, flags);
	}
}

DAT_RETURN post_one(DAT_EP_HANDLE ep, enum kind kind, DAT_LMR_TRIPLET segment,
		    DAT_RMR_TRIPLET target, uint64_t id)
{
	return post(ep, kind, 1, &segment, target, id, DAT_COMPLETION_DEFAULT_FLAG);
}

void stall_requests(const struct side *s, struct buf mine, struct buf theirs)
{
	need(s, DAT_ATTR_SEND_WAITS);
	need_kind(s, READ);
	OK(post_send(s->ep, local(mine, 0, 8), 0));
	OK(post_read(s->ep, local(mine, 8, 8), remote(theirs, 8, 8), 1));
}

void expect_working(const struct side *a, const struct side *b)
{
	const uint64_t id = UINT32_MAX;
	struct buf from = filled_buf(a, 100, id), into = new_buf(b, 100);

	OK(post_recv(b->ep, whole(into), id));
	OK(post_send(a->ep, whole(from), id));
	expect_done(b->recv_evd, id, from.size);
	expect_done(a->request_evd, id, from.size);
	expect_filled(into.bytes, into.size, id);
	OK(dat_lmr_free(from.lmr));
	OK(dat_lmr_free(into.lmr));
}
