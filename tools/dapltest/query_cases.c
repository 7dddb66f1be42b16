/* SPDX-License-Identifier: BSD-2-Clause */
/* The function test's cases on queries. */
#include <string.h>

#include "tools/dapltest/function.h"
#include "tools/dapltest/wait.h"

static bool create_cr_evd(struct dt_fixture *fixture, DAT_EVD_HANDLE *evd)
{
	return dt_create_evd(&fixture->scope, DT_SPARE_EVENTS, DAT_EVD_CR_FLAG, DAT_HANDLE_NULL,
			     evd);
}

/* The service point becomes the scope's latest object. */
static bool create_point(struct dt_fixture *fixture, DAT_EP_HANDLE ep, DAT_EVD_HANDLE *evd,
			 DAT_CONN_QUAL *qualifier)
{
	return create_cr_evd(fixture, evd) && dt_listen(&fixture->scope, *evd, ep, qualifier);
}

static bool query_ia(struct dt_fixture *fixture)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_PROVIDER_ATTR provider = { 0 };
	DAT_IA_ATTR attr;

	return dt_call(fixture->status, dat_ia_query, fixture->adapter.ia, &async_evd,
		       DAT_IA_FIELD_ALL, &attr, DAT_PROVIDER_FIELD_ALL, &provider) &&
	       dt_holds(fixture, async_evd != DAT_HANDLE_NULL) &&
	       dt_holds(fixture, attr.ia_address_ptr != NULL) &&
	       dt_holds(fixture, attr.max_eps > 0) &&
	       dt_holds(fixture, provider.dapl_version_major == DAT_VERSION_MAJOR);
}

static bool query_cno(struct dt_fixture *fixture)
{
	DAT_CNO_PARAM param;
	DAT_CNO_HANDLE cno;

	return dt_create_cno(&fixture->scope, &cno) &&
	       dt_call(fixture->status, dat_cno_query, cno, DAT_CNO_FIELD_ALL, &param) &&
	       dt_holds(fixture, param.ia_handle == fixture->adapter.ia);
}

static bool query_evd(struct dt_fixture *fixture)
{
	DAT_EVD_PARAM param;
	DAT_EVD_HANDLE evd;

	return create_cr_evd(fixture, &evd) &&
	       dt_call(fixture->status, dat_evd_query, evd, DAT_EVD_FIELD_ALL, &param) &&
	       dt_holds(fixture, param.ia_handle == fixture->adapter.ia) &&
	       dt_holds(fixture, param.evd_qlen >= DT_SPARE_EVENTS) &&
	       dt_holds(fixture, param.evd_flags == DAT_EVD_CR_FLAG);
}

static bool query_psp(struct dt_fixture *fixture)
{
	DAT_CONN_QUAL qualifier;
	DAT_PSP_PARAM param;
	DAT_EVD_HANDLE evd;

	return create_point(fixture, DAT_HANDLE_NULL, &evd, &qualifier) &&
	       dt_call(fixture->status, dat_psp_query, dt_latest(&fixture->scope),
		       DAT_PSP_FIELD_ALL, &param) &&
	       dt_holds(fixture, param.conn_qual == qualifier) &&
	       dt_holds(fixture, param.evd_handle == evd);
}

static bool query_rsp(struct dt_fixture *fixture)
{
	DAT_CONN_QUAL qualifier;
	DAT_RSP_PARAM param;
	struct dt_evds evds;
	DAT_EVD_HANDLE evd;
	DAT_EP_HANDLE ep;

	return dt_fixture_ep(fixture, &evds, &ep) && create_point(fixture, ep, &evd, &qualifier) &&
	       dt_call(fixture->status, dat_rsp_query, dt_latest(&fixture->scope),
		       DAT_RSP_FIELD_ALL, &param) &&
	       dt_holds(fixture, param.conn_qual == qualifier) &&
	       dt_holds(fixture, param.ep_handle == ep);
}

/* The adapter connects to itself. */
static bool query_cr(struct dt_fixture *fixture)
{
	struct dt_waiter waiter = { fixture->status, "adapter", fixture->options->timeout_ns, false,
				    DAT_HANDLE_NULL };
	char sent[] = "a request to itself";
	DAT_CONN_QUAL qualifier;
	struct dt_evds evds;
	DAT_CR_PARAM param;
	DAT_EVD_HANDLE evd;
	DAT_EP_HANDLE ep;
	DAT_CR_HANDLE cr;
	DAT_EVENT event;
	bool right;

	if (!dt_fixture_ep(fixture, &evds, &ep) ||
	    !create_point(fixture, DAT_HANDLE_NULL, &evd, &qualifier) ||
	    !dt_call(fixture->status, dat_ep_connect, ep, fixture->adapter.attr.ia_address_ptr,
		     qualifier, DAT_TIMEOUT_INFINITE, sizeof(sent), sent, fixture->adapter.qos,
		     DAT_CONNECT_DEFAULT_FLAG) ||
	    !dt_wait(&waiter, evd, "connection request", &event))
		return false;
	cr = event.event_data.cr_arrival_event_data.cr_handle;
	right = dt_call(fixture->status, dat_cr_query, cr, DAT_CR_FIELD_ALL, &param) &&
		dt_holds(fixture, param.private_data_size >= (DAT_COUNT)sizeof(sent)) &&
		dt_holds(fixture, memcmp(param.private_data, sent, sizeof(sent)) == 0);
	return dt_call(fixture->status, dat_cr_reject, cr, 0, NULL) && right &&
	       dt_wait(&waiter, evds.connection, "rejection", &event) &&
	       dt_holds(fixture, event.event_number == DAT_CONNECTION_EVENT_PEER_REJECTED);
}

static bool query_ep(struct dt_fixture *fixture)
{
	struct dt_evds evds;
	DAT_EP_PARAM param;
	DAT_EP_HANDLE ep;

	return dt_fixture_ep(fixture, &evds, &ep) &&
	       dt_call(fixture->status, dat_ep_query, ep, DAT_EP_FIELD_ALL, &param) &&
	       dt_holds(fixture, param.ep_state == DAT_EP_STATE_UNCONNECTED) &&
	       dt_holds(fixture, param.pz_handle == fixture->scope.pz) &&
	       dt_holds(fixture, param.recv_evd_handle == evds.recv);
}

static bool query_pz(struct dt_fixture *fixture)
{
	DAT_PZ_PARAM param;

	return dt_call(fixture->status, dat_pz_query, fixture->scope.pz, DAT_PZ_FIELD_ALL,
		       &param) &&
	       dt_holds(fixture, param.ia_handle == fixture->adapter.ia);
}

static bool query_lmr(struct dt_fixture *fixture)
{
	struct dt_memory memory;
	DAT_LMR_PARAM param;

	return dt_create_memory(&fixture->scope, DT_FIXTURE_BYTES, &memory) &&
	       dt_call(fixture->status, dat_lmr_query, memory.lmr, DAT_LMR_FIELD_ALL, &param) &&
	       dt_holds(fixture, param.length == DT_FIXTURE_BYTES) &&
	       dt_holds(fixture, param.lmr_context == memory.lmr_context);
}

static bool query_rmr(struct dt_fixture *fixture)
{
	DAT_RMR_PARAM param;
	DAT_RMR_HANDLE rmr;

	if (!fixture->adapter.attr.max_rmrs) {
		*fixture->skip = "the adapter has no RMRs";
		return true;
	}
	return dt_keep(&fixture->scope, "dat_rmr_create", dat_rmr_create(fixture->scope.pz, &rmr),
		       DAT_HANDLE_TYPE_RMR, &rmr) &&
	       dt_call(fixture->status, dat_rmr_query, rmr, DAT_RMR_FIELD_ALL, &param) &&
	       dt_holds(fixture, param.pz_handle == fixture->scope.pz);
}

static bool ia_no_room(struct dt_fixture *fixture)
{
	return dt_refused(fixture, DAT_INVALID_PARAMETER, dat_ia_query, fixture->adapter.ia, NULL,
			  DAT_IA_FIELD_ALL, NULL, DAT_PROVIDER_FIELD_ALL, NULL);
}

static bool ia_bad_handle(struct dt_fixture *fixture)
{
	DAT_IA_ATTR attr;

	return dt_refused(fixture, DAT_INVALID_HANDLE, dat_ia_query, fixture->scope.pz, NULL,
			  DAT_IA_FIELD_ALL, &attr, 0, NULL);
}

static bool cno_no_room(struct dt_fixture *fixture)
{
	DAT_CNO_HANDLE cno;

	return dt_create_cno(&fixture->scope, &cno) &&
	       dt_refused(fixture, DAT_INVALID_PARAMETER, dat_cno_query, cno, DAT_CNO_FIELD_ALL,
			  NULL);
}

static bool cno_bad_handle(struct dt_fixture *fixture)
{
	DAT_CNO_PARAM param;

	return dt_refused(fixture, DAT_INVALID_HANDLE, dat_cno_query, fixture->scope.pz,
			  DAT_CNO_FIELD_ALL, &param);
}

static bool evd_no_room(struct dt_fixture *fixture)
{
	DAT_EVD_HANDLE evd;

	return create_cr_evd(fixture, &evd) &&
	       dt_refused(fixture, DAT_INVALID_PARAMETER, dat_evd_query, evd, DAT_EVD_FIELD_ALL,
			  NULL);
}

static bool evd_bad_handle(struct dt_fixture *fixture)
{
	DAT_EVD_PARAM param;

	return dt_refused(fixture, DAT_INVALID_HANDLE, dat_evd_query, fixture->scope.pz,
			  DAT_EVD_FIELD_ALL, &param);
}

static bool psp_no_room(struct dt_fixture *fixture)
{
	DAT_CONN_QUAL qualifier;
	DAT_EVD_HANDLE evd;

	return create_point(fixture, DAT_HANDLE_NULL, &evd, &qualifier) &&
	       dt_refused(fixture, DAT_INVALID_PARAMETER, dat_psp_query, dt_latest(&fixture->scope),
			  DAT_PSP_FIELD_ALL, NULL);
}

static bool psp_bad_handle(struct dt_fixture *fixture)
{
	DAT_PSP_PARAM param;

	return dt_refused(fixture, DAT_INVALID_HANDLE, dat_psp_query, fixture->scope.pz,
			  DAT_PSP_FIELD_ALL, &param);
}

const struct dt_case dt_queryinfo_cases[] = {
	{ "dat_ia_query describes the adapter", query_ia },
	{ "dat_cno_query describes a CNO", query_cno },
	{ "dat_evd_query describes an EVD", query_evd },
	{ "dat_psp_query describes a PSP", query_psp },
	{ "dat_rsp_query describes an RSP", query_rsp },
	{ "dat_cr_query describes a request", query_cr },
	{ "dat_ep_query describes an endpoint", query_ep },
	{ "dat_pz_query describes a PZ", query_pz },
	{ "dat_lmr_query describes an LMR", query_lmr },
	{ "dat_rmr_query describes an RMR", query_rmr },
	{ "dat_ia_query refuses a null result", ia_no_room },
	{ "dat_ia_query refuses another kind of handle", ia_bad_handle },
	{ "dat_cno_query refuses a null result", cno_no_room },
	{ "dat_cno_query refuses another kind of handle", cno_bad_handle },
	{ "dat_evd_query refuses a null result", evd_no_room },
	{ "dat_evd_query refuses another kind of handle", evd_bad_handle },
	{ "dat_psp_query refuses a null result", psp_no_room },
	{ "dat_psp_query refuses another kind of handle", psp_bad_handle },
	{ 0 },
};
