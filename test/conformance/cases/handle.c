/* SPDX-License-Identifier: BSD-2-Clause */
/* What all handles share: a type, a context, and being refused when stale or misplaced. */
#include "test/conformance/fixture.h"

struct object {
	const char *name;
	DAT_HANDLE_TYPE type;
	DAT_HANDLE handle;
	DAT_RETURN (*release)(DAT_HANDLE handle);
	int subtype;
};

struct objects {
	struct object of[10];
	size_t count;
};

static DAT_RETURN reject(DAT_HANDLE cr)
{
	return dat_cr_reject(cr, 0, NULL);
}

/* One object of each kind but the IA, with no references between them. */
static struct objects one_of_each(struct side *s)
{
	DAT_SRQ_ATTR srq_attr = { .max_recv_dtos = 4, .max_recv_iov = 1 };
	DAT_HANDLE cr = request_from(s->ep, s), pz, cno, rsp, srq = NULL;

	OK(dat_pz_create(s->ia, &pz));
	cno = new_cno(s);
	OK(dat_rsp_create(s->ia, unused_qual(s), new_ep(s), s->cr_evd, &rsp));
	if (s->provider.srq_supported)
		OK(dat_srq_create(s->ia, s->pz, &srq_attr, &srq));
	return (struct objects){
		.of = {
			{ "CR", DAT_HANDLE_TYPE_CR, cr, reject, DAT_INVALID_HANDLE_CR },
			{ "PZ", DAT_HANDLE_TYPE_PZ, pz, dat_pz_free, DAT_INVALID_HANDLE_PZ },
			{ "CNO", DAT_HANDLE_TYPE_CNO, cno, dat_cno_free, DAT_INVALID_HANDLE_CNO },
			{ "PSP", DAT_HANDLE_TYPE_PSP, s->psp, dat_psp_free, DAT_INVALID_HANDLE_PSP },
			{ "RSP", DAT_HANDLE_TYPE_RSP, rsp, dat_rsp_free, DAT_INVALID_HANDLE_RSP },
			{ "EP", DAT_HANDLE_TYPE_EP, new_ep(s), dat_ep_free, DAT_INVALID_HANDLE_EP },
			{ "LMR", DAT_HANDLE_TYPE_LMR, new_buf(s, 8).lmr, dat_lmr_free,
			  DAT_INVALID_HANDLE_LMR },
			{ "EVD", DAT_HANDLE_TYPE_EVD, new_evd(s, 1, DAT_EVD_SOFTWARE_FLAG),
			  dat_evd_free, ANY_SUBTYPE },
			{ "SRQ", DAT_HANDLE_TYPE_SRQ, srq, dat_srq_free, DAT_INVALID_HANDLE_SRQ },
		},
		.count = srq ? 9 : 8,
	};
}

CASE(type)
{
	struct objects all = one_of_each(s);
	DAT_HANDLE_TYPE type;

	OK(dat_get_handle_type(s->ia, &type));
	EQ(type, DAT_HANDLE_TYPE_IA);
	for (size_t i = 0; i < all.count; i++) {
		trying("%s", all.of[i].name);
		OK(dat_get_handle_type(all.of[i].handle, &type));
		EQ(type, all.of[i].type);
	}
	FAILS_WITH(dat_get_handle_type(s->pz, NULL), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
	FAILS(dat_get_handle_type(NULL, &type), DAT_INVALID_HANDLE);
}

CASE(consumer_context)
{
	struct objects all = one_of_each(s);
	DAT_CONTEXT context;

	all.of[all.count++] = (struct object){ .name = "IA", .handle = s->ia };
	for (size_t i = 0; i < all.count; i++) {
		trying("%s", all.of[i].name);
		OK(dat_get_consumer_context(all.of[i].handle, &context));
		EQ(context.as_ptr, NULL);
		OK(dat_set_consumer_context(all.of[i].handle, cookie(UINT64_MAX - i)));
	}
	for (size_t i = 0; i < all.count; i++) {
		trying("%s", all.of[i].name);
		OK(dat_get_consumer_context(all.of[i].handle, &context));
		EQ(context.as_64, UINT64_MAX - i);
	}
	FAILS_WITH(dat_get_consumer_context(s->pz, NULL), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
}

CASE(context_is_not_inherited)
{
	DAT_CONTEXT context;

	OK(dat_set_consumer_context(s->ep, cookie(1)));
	renew_ep(s);
	OK(dat_get_consumer_context(s->ep, &context));
	EQ(context.as_ptr, NULL);
}

CASE(null)
{
	struct objects all = one_of_each(s);

	for (size_t i = 0; i < all.count; i++) {
		trying("%s", all.of[i].name);
		FAILS_WITH(all.of[i].release(NULL), DAT_INVALID_HANDLE, all.of[i].subtype);
	}
}

CASE(freed)
{
	struct objects all = one_of_each(s);
	DAT_HANDLE_TYPE type;

	for (struct object *object = all.of; object < all.of + all.count; object++) {
		trying("%s", object->name);
		OK(object->release(object->handle));
		FAILS_WITH(object->release(object->handle), DAT_INVALID_HANDLE, object->subtype);
		FAILS(dat_get_handle_type(object->handle, &type), DAT_INVALID_HANDLE);
		FAILS(dat_set_consumer_context(object->handle, cookie(1)), DAT_INVALID_HANDLE);
	}
}

CASE(freed_by_closing_the_adapter)
{
	struct side *other = open_side();
	struct objects all = one_of_each(other);

	close_side(other);
	for (size_t i = 0; i < all.count; i++) {
		trying("%s", all.of[i].name);
		FAILS(all.of[i].release(all.of[i].handle), DAT_INVALID_HANDLE);
	}
}

CASE(wrong_kind)
{
	struct objects all = one_of_each(s);

	for (struct object *want = all.of; want < all.of + all.count; want++) {
		for (struct object *given = all.of; given < all.of + all.count; given++) {
			trying("%s as %s", given->name, want->name);
			if (given != want)
				FAILS_WITH(want->release(given->handle), DAT_INVALID_HANDLE,
					   want->subtype);
		}
	}
}

CASE(adapter_as_another_kind)
{
	DAT_HANDLE made;

	FAILS(dat_evd_create(s->ia, 8, s->ia, DAT_EVD_DTO_FLAG, &made), DAT_INVALID_HANDLE);
	FAILS(dat_ep_create(s->ia, s->ia, NULL, NULL, NULL, NULL, &made), DAT_INVALID_HANDLE);
	FAILS(dat_ep_create(s->ia, s->pz, s->ia, NULL, NULL, NULL, &made), DAT_INVALID_HANDLE);
	FAILS(dat_psp_create(s->ia, unused_qual(s), s->ia, DAT_PSP_CONSUMER_FLAG, &made),
	      DAT_INVALID_HANDLE);
	FAILS(dat_pz_create(s->pz, &made), DAT_INVALID_HANDLE);
	FAILS(dat_evd_free(s->ia), DAT_INVALID_HANDLE);
}

CASE(freed_as_an_argument)
{
	DAT_EVD_HANDLE evd = new_evd(s, 8, DAT_EVD_DTO_FLAG);
	DAT_HANDLE pz, made;

	OK(dat_pz_create(s->ia, &pz));
	OK(dat_pz_free(pz));
	OK(dat_evd_free(evd));
	FAILS_WITH(dat_ep_create(s->ia, pz, NULL, NULL, NULL, NULL, &made), DAT_INVALID_HANDLE,
		   DAT_INVALID_HANDLE_PZ);
	FAILS_WITH(dat_ep_create(s->ia, s->pz, evd, NULL, NULL, NULL, &made), DAT_INVALID_HANDLE,
		   DAT_INVALID_HANDLE_EVD_RECV);
}
