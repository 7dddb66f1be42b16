/* SPDX-License-Identifier: BSD-2-Clause */
/* Registering and freeing memory. */
#include "test/conformance/fixture.h"

static DAT_RETURN try_register(const struct side *s, DAT_PZ_HANDLE pz, DAT_MEM_TYPE type,
			       DAT_REGION_DESCRIPTION region, size_t size, struct buf *buf)
{
	return dat_lmr_create(s->ia, type, region, size, pz, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA,
			      &buf->lmr, &buf->lmr_context, &buf->rmr_context, NULL, NULL);
}

CASE(create_and_query)
{
	DAT_REGION_DESCRIPTION region = { .for_va = (uint8_t *)new_memory(6000) + 3 };
	uintptr_t start = (uintptr_t)region.for_va;
	DAT_LMR_PARAM param;
	DAT_VADDR address;
	DAT_VLEN size;
	struct buf buf;

	OK(dat_lmr_create(s->ia, DAT_MEM_TYPE_VIRTUAL, region, 5000, s->pz, DAT_MEM_PRIV_ALL_FLAG,
			  DAT_VA_TYPE_VA, &buf.lmr, &buf.lmr_context, &buf.rmr_context, &size,
			  &address));
	CHECK(address <= start && address + size >= start + 5000);
	OK(dat_lmr_query(buf.lmr, DAT_LMR_FIELD_ALL, &param));
	EQ(param.ia_handle, s->ia);
	EQ(param.mem_type, DAT_MEM_TYPE_VIRTUAL);
	EQ(param.region_desc.for_va, start);
	EQ(param.length, 5000);
	EQ(param.pz_handle, s->pz);
	EQ(param.mem_priv, DAT_MEM_PRIV_ALL_FLAG);
	EQ(param.va_type, DAT_VA_TYPE_VA);
	EQ(param.lmr_context, buf.lmr_context);
	EQ(param.rmr_context, buf.rmr_context);
	EQ(param.registered_size, size);
	EQ(param.registered_address, address);
	FAILS_WITH(dat_lmr_query(buf.lmr, DAT_LMR_FIELD_ALL, NULL), DAT_INVALID_PARAMETER,
		   DAT_INVALID_ARG3);
	OK(dat_lmr_free(buf.lmr));
}

CASE(only_the_handle_is_a_required_output)
{
	DAT_REGION_DESCRIPTION region = { .for_va = new_memory(64) };
	DAT_LMR_HANDLE lmr;

	OK(dat_lmr_create(s->ia, DAT_MEM_TYPE_VIRTUAL, region, 64, s->pz, DAT_MEM_PRIV_ALL_FLAG,
			  DAT_VA_TYPE_VA, &lmr, NULL, NULL, NULL, NULL));
	FAILS(dat_lmr_create(s->ia, DAT_MEM_TYPE_VIRTUAL, region, 64, s->pz, DAT_MEM_PRIV_ALL_FLAG,
			     DAT_VA_TYPE_VA, NULL, NULL, NULL, NULL, NULL),
	      DAT_INVALID_PARAMETER);
}

CASE(remote_context_needs_a_remote_right)
{
	const DAT_MEM_PRIV_FLAGS local_only =
		DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG;

	EQ(register_memory(s, new_memory(64), 64, local_only).rmr_context, 0);
	CHECK(register_memory(s, new_memory(64), 64, DAT_MEM_PRIV_READ_FLAG).rmr_context);
}

CASE(refuses_bad_arguments)
{
	DAT_REGION_DESCRIPTION region = { .for_va = new_memory(64) }, nothing = { .for_va = NULL };
	struct buf buf;

	FAILS(try_register(s, s->pz, DAT_MEM_TYPE_VIRTUAL, nothing, 0, &buf), DAT_LENGTH_ERROR);
	FAILS_WITH(try_register(s, NULL, DAT_MEM_TYPE_VIRTUAL, region, 64, &buf),
		   DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_PZ);
	FAILS_WITH(try_register(s, s->ep, DAT_MEM_TYPE_VIRTUAL, region, 64, &buf),
		   DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_PZ);
}

static void expect_receives_into(struct side *s, struct buf into)
{
	struct side *peer = open_side();

	connect_sides(peer, s);
	OK(post_recv(s->ep, whole(into), 1));
	OK(post_send(peer->ep, whole(filled_buf(peer, into.size, 1)), 1));
	expect_done(s->recv_evd, 1, into.size);
	expect_filled(into.bytes, into.size, 1);
}

CASE(from_another_lmr)
{
	struct buf first = new_buf(s, 500), second = first;
	DAT_REGION_DESCRIPTION region = { .for_lmr_handle = first.lmr };
	DAT_RETURN result = try_register(s, s->pz, DAT_MEM_TYPE_LMR, region, 1, &second);

	if (!(s->provider.lmr_mem_types_supported & DAT_MEM_TYPE_LMR)) {
		FAILS(result, DAT_MODEL_NOT_SUPPORTED);
		return;
	}
	OK(result);
	region.for_lmr_handle = s->pz;
	FAILS(try_register(s, s->pz, DAT_MEM_TYPE_LMR, region, 1, &first), DAT_INVALID_HANDLE);
	expect_receives_into(s, second);
}

CASE(shared_virtual)
{
	char id[DAT_LMR_COOKIE_SIZE] = "binary\0cookie";
	struct buf buf = { .bytes = new_memory(500), .size = 500 };
	DAT_REGION_DESCRIPTION region = { .for_shared_memory = { buf.bytes, &id } };
	DAT_RETURN result =
		try_register(s, s->pz, DAT_MEM_TYPE_SHARED_VIRTUAL, region, buf.size, &buf);

	if (!(s->provider.lmr_mem_types_supported & DAT_MEM_TYPE_SHARED_VIRTUAL)) {
		FAILS(result, DAT_MODEL_NOT_SUPPORTED);
		return;
	}
	OK(result);
	expect_receives_into(s, buf);
}

CASE(contexts_are_distinct)
{
	struct buf buf[300] = { 0 };
	void *memory = new_memory(64);
	int count = MIN((int)COUNT(buf), s->attr.max_lmrs - 1);

	for (int i = 0; i < count; i++) {
		buf[i] = register_memory(s, memory, 64, DAT_MEM_PRIV_ALL_FLAG);
		for (int j = 0; j < i; j++)
			CHECK(buf[i].lmr_context != buf[j].lmr_context &&
			      buf[i].rmr_context != buf[j].rmr_context);
	}
	for (int i = 0; i < count - 1; i++)
		OK(dat_lmr_free(buf[i].lmr));
	expect_receives_into(s, buf[count - 1]);
}

CASE(posted_receives_do_not_hold_it)
{
	struct buf buf = new_buf(s, 64);

	OK(post_recv(s->ep, whole(buf), 1));
	connected_peer(s);
	OK(dat_lmr_free(buf.lmr));
	OK(dat_ep_free(s->ep));
}

CASE(sync_calls_succeed)
{
	DAT_LMR_TRIPLET segment = whole(new_buf(s, 64));

	OK(dat_lmr_sync_rdma_read(s->ia, &segment, 1));
	OK(dat_lmr_sync_rdma_write(s->ia, &segment, 1));
}
