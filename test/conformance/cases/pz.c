/* SPDX-License-Identifier: BSD-2-Clause */
/* Protection zones. */
#include "test/conformance/fixture.h"

CASE(create_query_free)
{
	DAT_PZ_HANDLE pz;
	DAT_PZ_PARAM param;

	OK(dat_pz_create(s->ia, &pz));
	CHECK(pz != s->pz);
	OK(dat_pz_query(pz, DAT_PZ_FIELD_ALL, &param));
	EQ(param.ia_handle, s->ia);
	OK(dat_pz_free(pz));
}

CASE(null_outputs)
{
	FAILS_WITH(dat_pz_create(s->ia, NULL), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
	FAILS_WITH(dat_pz_query(s->pz, DAT_PZ_FIELD_ALL, NULL), DAT_INVALID_PARAMETER,
		   DAT_INVALID_ARG3);
}

CASE(held_by_an_endpoint)
{
	FAILS_WITH(dat_pz_free(s->pz), DAT_INVALID_STATE, DAT_INVALID_STATE_PZ_IN_USE);
	OK(dat_ep_free(s->ep));
	OK(dat_pz_free(s->pz));
}

CASE(held_by_an_lmr)
{
	struct buf buf = new_buf(s, 64);

	OK(dat_ep_free(s->ep));
	FAILS_WITH(dat_pz_free(s->pz), DAT_INVALID_STATE, DAT_INVALID_STATE_PZ_IN_USE);
	OK(dat_lmr_free(buf.lmr));
	OK(dat_pz_free(s->pz));
}

CASE(many)
{
	DAT_PZ_HANDLE pz[200];
	int count = MIN((int)COUNT(pz), s->attr.max_pzs - 1);

	for (int i = 0; i < count; i++)
		OK(dat_pz_create(s->ia, &pz[i]));
	for (int i = 0; i < count; i++)
		OK(dat_pz_free(pz[i]));
}
