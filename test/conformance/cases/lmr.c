/* SPDX-License-Identifier: BSD-2-Clause */
/* Registering and freeing memory. */
#include "test/conformance/fixture.h"

static DAT_RETURN try_register(const struct side *s, DAT_PZ_HANDLE pz, DAT_MEM_TYPE type,
			       DAT_REGION_DESCRIPTION region, size_t size, struct buf *buf)
{
	return dat_lmr_create(s->ia, type, region, size, pz, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA,
			      &buf->lmr, &buf->lmr_context, &buf->rmr_context, NULL, NULL);
}

static void need_type(const struct side *s, DAT_MEM_TYPE type)
{
	if (!(s->provider.lmr_mem_types_supported & type))
		skip("lmr_mem_types_supported lacks %#x", type);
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

CASE(copy_has_its_own_pz_and_rights_and_outlives_the_original)
{
	DAT_PZ_HANDLE own = s->pz;
	DAT_REGION_DESCRIPTION region;
	struct buf first, second;
	DAT_LMR_PARAM param;

	need_type(s, DAT_MEM_TYPE_LMR);
	OK(dat_pz_create(s->ia, &s->pz));
	first = second = register_memory(s, new_memory(500), 500, DAT_MEM_PRIV_LOCAL_READ_FLAG);
	region.for_lmr_handle = first.lmr;
	OK(try_register(s, own, DAT_MEM_TYPE_LMR, region, 0, &second));
	OK(dat_lmr_query(second.lmr, DAT_LMR_FIELD_ALL, &param));
	EQ(param.mem_type, DAT_MEM_TYPE_LMR);
	EQ(param.region_desc.for_lmr_handle, first.lmr);
	EQ(param.pz_handle, own);
	CHECK(param.registered_address <= (uintptr_t)first.bytes);
	AT_LEAST(param.registered_address + param.registered_size, first.bytes + first.size);
	OK(dat_lmr_free(first.lmr));
	FAILS_WITH(try_register(s, own, DAT_MEM_TYPE_LMR, region, 0, &first), DAT_INVALID_HANDLE,
		   DAT_INVALID_HANDLE_LMR);
	expect_receives_into(s, second);
}

CASE(shared_cookie_is_required_and_kept_whole)
{
	char id[DAT_LMR_COOKIE_SIZE], given[DAT_LMR_COOKIE_SIZE];
	struct buf buf = { .bytes = new_memory(64) };
	DAT_REGION_DESCRIPTION region = { .for_shared_memory = { buf.bytes, NULL } };
	DAT_LMR_PARAM param;

	need_type(s, DAT_MEM_TYPE_SHARED_VIRTUAL);
	FAILS(try_register(s, s->pz, DAT_MEM_TYPE_SHARED_VIRTUAL, region, 64, &buf),
	      DAT_INVALID_PARAMETER);
	fill(id, sizeof(id), 1);
	id[3] = 0;
	memcpy(given, id, sizeof(id));
	region.for_shared_memory.shared_memory_id = &given;
	OK(try_register(s, s->pz, DAT_MEM_TYPE_SHARED_VIRTUAL, region, 64, &buf));
	explicit_bzero(given, sizeof(given));
	OK(dat_lmr_query(buf.lmr, DAT_LMR_FIELD_ALL, &param));
	EQ(param.mem_type, DAT_MEM_TYPE_SHARED_VIRTUAL);
	EQ(param.region_desc.for_shared_memory.virtual_address, buf.bytes);
	expect_same(param.region_desc.for_shared_memory.shared_memory_id, id, sizeof(id));
}

CASE(unknown_type_is_not_supported)
{
	DAT_REGION_DESCRIPTION region = { .for_va = new_memory(64) };
	struct buf buf;

	FAILS(try_register(s, s->pz, (DAT_MEM_TYPE)0x40, region, 64, &buf),
	      DAT_MODEL_NOT_SUPPORTED);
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

static void check_sync(const struct side *s,
		       DAT_RETURN (*sync)(DAT_IA_HANDLE, const DAT_LMR_TRIPLET *, DAT_VLEN))
{
	struct buf first = filled_buf(s, 64, 1), second = new_buf(s, 64);
	DAT_LMR_TRIPLET good[] = { local(first, 3, 9), whole(second) };
	DAT_LMR_TRIPLET outside[] = { whole(first), local(second, MIB, 8) };

	OK(sync(s->ia, good, 2));
	OK(sync(s->ia, NULL, 0));
	FAILS_WITH(sync(s->pz, good, 2), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA);
	FAILS(sync(s->ia, NULL, 1), DAT_INVALID_PARAMETER);
	FAILS(sync(s->ia, outside, 2), DAT_INVALID_PARAMETER);
	OK(dat_lmr_free(second.lmr));
	FAILS(sync(s->ia, good, 2), DAT_INVALID_PARAMETER);
	expect_filled(first.bytes, first.size, 1);
}

CASE(sync_calls_check_every_segment)
{
	check_sync(s, dat_lmr_sync_rdma_read);
	check_sync(s, dat_lmr_sync_rdma_write);
}
