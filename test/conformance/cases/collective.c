/* SPDX-License-Identifier: BSD-2-Clause */
/* The collectives belong to one vendor's hardware: they are neither offered nor served. */
#include "test/conformance/fixture.h"

#define ABSENT(call) FAILS(call, DAT_NOT_IMPLEMENTED)

CASE(none_is_advertised)
{
	AT_LEAST(s->provider.num_provider_specific_attr, 1);
	for (DAT_COUNT i = 0; i < s->provider.num_provider_specific_attr; i++) {
		trying("%s", s->provider.provider_specific_attr[i].name);
		CHECK(!strstr(s->provider.provider_specific_attr[i].name, "DAT_COLL_"));
	}
}

CASE(no_group_can_be_made)
{
	DAT_IB_COLLECTIVE_MEMBER member = NULL;
	DAT_IB_COLLECTIVE_GROUP layout = { 0 };
	DAT_UINT32 size = 0;

	ABSENT(dat_ib_collective_create_member(s->ia, NULL, &member, &size));
	ABSENT(dat_ib_collective_create_group(&member, 1, 0, 0, &layout, s->conn_evd, s->pz,
					      cookie(1)));
	ABSENT(dat_ib_collective_free_member(s->ia, member));
	CHECK(!member && !size);
	expect_empty(s->conn_evd);
}

/* No group can be created, so the adapter's handle is passed instead. */
CASE(no_operation_is_served)
{
	const DAT_IB_COLLECTIVE_REDUCE_DATA_OP sum = DAT_IB_COLLECTIVE_REDUCE_OP_SUM;
	const DAT_IB_COLLECTIVE_DATA_TYPE type = DAT_IB_COLLECTIVE_TYPE_UINT64;
	DAT_COUNT sizes[] = { 8 }, at[] = { 0 };
	DAT_UINT64 in = 1, out = 0;
	DAT_CONTEXT id = cookie(1);

	ABSENT(dat_ib_collective_set_clock(s->ia, in, id));
	ABSENT(dat_ib_collective_read_clock(s->ia, &out));
	ABSENT(dat_ib_collective_scatter(s->ia, &in, 8, &out, 8, 0, id, 0));
	ABSENT(dat_ib_collective_scatterv(s->ia, &in, sizes, at, &out, 8, 0, id, 0));
	ABSENT(dat_ib_collective_gather(s->ia, &in, 8, &out, 8, 0, id, 0));
	ABSENT(dat_ib_collective_gatherv(s->ia, &in, 8, &out, sizes, at, 0, id, 0));
	ABSENT(dat_ib_collective_allgather(s->ia, &in, 8, &out, 8, id, 0));
	ABSENT(dat_ib_collective_allgatherv(s->ia, &in, 8, &out, sizes, at, id, 0));
	ABSENT(dat_ib_collective_alltoall(s->ia, &in, 8, &out, 8, id, 0));
	ABSENT(dat_ib_collective_alltoallv(s->ia, &in, sizes, at, &out, sizes, at, id, 0));
	ABSENT(dat_ib_collective_reduce(s->ia, &in, 8, &out, 8, sum, type, 0, id, 0));
	ABSENT(dat_ib_collective_allreduce(s->ia, &in, 8, &out, 8, sum, type, id, 0));
	ABSENT(dat_ib_collective_reduce_scatter(s->ia, &in, 8, &out, sizes, sum, type, id, 0));
	ABSENT(dat_ib_collective_scan(s->ia, &in, 8, &out, 8, sum, type, id, 0));
	ABSENT(dat_ib_collective_broadcast(s->ia, &out, 8, 0, id, 0));
	ABSENT(dat_ib_collective_barrier(s->ia, id, 0));
	ABSENT(dat_ib_collective_free_group(s->ia));
	EQ(out, 0);
}

CASE(nor_is_an_unknown_extension)
{
	ABSENT(dat_extension_op(s->ia, 0xfff));
	ABSENT(dat_extension_op(s->ep, 0xfff));
	FAILS_WITH(dat_extension_op(NULL, 0xfff), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE1);
}
