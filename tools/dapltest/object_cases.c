/* SPDX-License-Identifier: BSD-2-Clause */
/* The function test's cases on making, freeing and waiting. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tools/dapltest/function.h"
#include "tools/dapltest/wait.h"

static bool frees(struct dt_fixture *fixture, const char *call, DAT_HANDLE handle)
{
	return dt_check(fixture->status, call, dt_free(&fixture->scope, handle));
}

static bool pz_frees(struct dt_fixture *fixture)
{
	return frees(fixture, "dat_pz_free", fixture->scope.pz);
}

static bool ia_closes(struct dt_fixture *fixture)
{
	return pz_frees(fixture) && frees(fixture, "dat_ia_close", fixture->adapter.ia);
}

static bool ia_unknown(struct dt_fixture *fixture)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia;
	DAT_RETURN ret;
	char name[64];

	if (getenv("DAT_FALLBACK")) {
		*fixture->skip = "DAT_FALLBACK is set";
		return true;
	}
	snprintf(name, sizeof(name), "no-such-adapter-%d", getpid());
	ret = dat_ia_open(name, DT_SPARE_EVENTS, &async_evd, &ia);
	if (ret == DAT_SUCCESS)
		dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG);
	return dt_expect(fixture, "dat_ia_open", ret, DAT_PROVIDER_NOT_FOUND);
}

static bool ia_null(struct dt_fixture *fixture)
{
	return dt_refused(fixture, DAT_INVALID_HANDLE, dat_ia_close, DAT_HANDLE_NULL,
			  DAT_CLOSE_ABRUPT_FLAG);
}

static bool ia_in_use(struct dt_fixture *fixture)
{
	struct dt_scope *scope = &fixture->scope;
	struct dt_evds evds;
	DAT_EP_HANDLE ep;
	DAT_RETURN ret;

	if (!dt_fixture_ep(fixture, &evds, &ep))
		return false;
	ret = dat_ia_close(fixture->adapter.ia, DAT_CLOSE_GRACEFUL_FLAG);
	if (dt_expect(fixture, "a graceful dat_ia_close", ret, DAT_INVALID_STATE))
		ret = dat_ia_close(fixture->adapter.ia, DAT_CLOSE_ABRUPT_FLAG);
	if (ret == DAT_SUCCESS)
		dt_forget_all(scope);
	return dt_check(fixture->status, "an abrupt dat_ia_close", ret);
}

const struct dt_case dt_hwconn_cases[] = {
	{ "the adapter opens and closes", ia_closes },
	{ "an unknown adapter does not open", ia_unknown },
	{ "a null handle does not close", ia_null },
	{ "an adapter with an endpoint closes only abruptly", ia_in_use },
	{ 0 },
};

/* As many as -v asks for, each with a receive if there is memory. The scope frees them. */
static bool create_endpoints(struct dt_fixture *fixture, const struct dt_memory *memory)
{
	uint32_t count = fixture->options->plan.endpoints;
	DAT_EP_ATTR attr = dt_ep_attr(&fixture->scope, 1, 1);
	struct dt_evds evds;

	if (!dt_create_evds(&fixture->scope, &attr, count, DAT_HANDLE_NULL, &evds))
		return false;
	for (uint32_t i = 0; i < count; i++) {
		DAT_LMR_TRIPLET segment;
		DAT_EP_HANDLE ep;

		if (!dt_create_ep(&fixture->scope, &evds, &attr, &ep))
			return false;
		if (!memory)
			continue;
		segment = dt_segment(memory, 0, DT_FIXTURE_BYTES);
		if (!dt_call(fixture->status, dat_ep_post_recv, ep, 1, &segment,
			     (DAT_DTO_COOKIE){ 0 }, DAT_COMPLETION_DEFAULT_FLAG))
			return false;
	}
	return true;
}

static bool ep_plain(struct dt_fixture *fixture)
{
	return create_endpoints(fixture, NULL);
}

static bool ep_freed_pz(struct dt_fixture *fixture)
{
	DAT_EP_ATTR attr = dt_ep_attr(&fixture->scope, 1, 1);
	struct dt_evds evds;
	DAT_EP_HANDLE ep;

	return dt_create_evds(&fixture->scope, &attr, 1, DAT_HANDLE_NULL, &evds) &&
	       pz_frees(fixture) &&
	       dt_refused(fixture, DAT_INVALID_HANDLE, dat_ep_create, fixture->adapter.ia,
			  fixture->scope.pz, evds.recv, evds.request, evds.connection, &attr, &ep);
}

static bool ep_posted(struct dt_fixture *fixture)
{
	struct dt_memory memory;

	return dt_create_memory(&fixture->scope, DT_FIXTURE_BYTES, &memory) &&
	       create_endpoints(fixture, &memory);
}

const struct dt_case dt_endpoint_cases[] = {
	{ "an endpoint is made and freed", ep_plain },
	{ "a freed PZ takes no endpoint", ep_freed_pz },
	{ "an endpoint with a receive posted is freed", ep_posted },
	{ 0 },
};

static bool pz_stays(struct dt_fixture *fixture)
{
	return dt_expect(fixture, "dat_pz_free", dt_free(&fixture->scope, fixture->scope.pz),
			 DAT_INVALID_STATE);
}

static bool pz_with_ep(struct dt_fixture *fixture)
{
	return create_endpoints(fixture, NULL) && pz_stays(fixture);
}

static bool pz_with_lmr(struct dt_fixture *fixture)
{
	struct dt_memory memory;

	return dt_create_memory(&fixture->scope, DT_FIXTURE_BYTES, &memory) && pz_stays(fixture);
}

const struct dt_case dt_pz_cases[] = {
	{ "a PZ is made and freed", pz_frees },
	{ "a PZ with an endpoint is not freed", pz_with_ep },
	{ "a PZ with an LMR is not freed", pz_with_lmr },
	{ 0 },
};

static DAT_RETURN register_and_free(struct dt_fixture *fixture, void *start, DAT_VLEN length,
				    DAT_PZ_HANDLE pz)
{
	DAT_REGION_DESCRIPTION region = { .for_va = start };
	DAT_LMR_CONTEXT context;
	DAT_LMR_HANDLE lmr;
	DAT_RETURN ret = dat_lmr_create(fixture->adapter.ia, DAT_MEM_TYPE_VIRTUAL, region, length,
					pz, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &lmr, &context,
					NULL, NULL, NULL);

	if (ret == DAT_SUCCESS)
		dt_call(fixture->status, dat_lmr_free, lmr);
	return ret;
}

static bool lmr_plain(struct dt_fixture *fixture)
{
	struct dt_memory memory;

	return dt_create_memory(&fixture->scope, DT_FIXTURE_BYTES, &memory);
}

static bool lmr_again(struct dt_fixture *fixture)
{
	struct dt_memory memory;

	return dt_create_memory(&fixture->scope, DT_FIXTURE_BYTES, &memory) &&
	       frees(fixture, "dat_lmr_free", memory.lmr) &&
	       dt_check(fixture->status, "dat_lmr_create",
			register_and_free(fixture, memory.start, DT_FIXTURE_BYTES,
					  fixture->scope.pz));
}

static bool lmr_empty(struct dt_fixture *fixture)
{
	return dt_expect(fixture, "dat_lmr_create",
			 register_and_free(fixture, NULL, 0, fixture->scope.pz), DAT_LENGTH_ERROR);
}

static bool lmr_null_pz(struct dt_fixture *fixture)
{
	char bytes[DT_FIXTURE_BYTES];

	return dt_expect(fixture, "dat_lmr_create",
			 register_and_free(fixture, bytes, sizeof(bytes), DAT_HANDLE_NULL),
			 DAT_INVALID_HANDLE);
}

static bool lmr_null(struct dt_fixture *fixture)
{
	return dt_refused(fixture, DAT_INVALID_HANDLE, dat_lmr_free, DAT_HANDLE_NULL);
}

const struct dt_case dt_mem_cases[] = {
	{ "memory is registered and freed", lmr_plain },
	{ "the same memory is registered again", lmr_again },
	{ "no memory is not registered", lmr_empty },
	{ "memory is not registered without a PZ", lmr_null_pz },
	{ "a null LMR is not freed", lmr_null },
	{ 0 },
};

static bool expires(struct dt_fixture *fixture, DAT_TIMEOUT timeout)
{
	uint64_t start, waited, wanted = (uint64_t)timeout * NS_PER_US;
	DAT_EVD_HANDLE evd;
	DAT_EVENT event;
	DAT_COUNT more;

	if (!dt_create_evd(&fixture->scope, DT_SPARE_EVENTS, DAT_EVD_CR_FLAG, DAT_HANDLE_NULL,
			   &evd))
		return false;
	start = tool_now();
	if (!dt_refused(fixture, DAT_TIMEOUT_EXPIRED, dat_evd_wait, evd, timeout, 1, &event, &more))
		return false;
	waited = tool_now() - start;
	return (waited >= wanted && waited - wanted < fixture->options->timeout_ns) ||
	       dt_fail(fixture->status, "a wait of %u us took %.0f us", timeout,
		       (double)waited / NS_PER_US);
}

static bool wait_timed(struct dt_fixture *fixture)
{
	return expires(fixture, DT_SLICE_NS / NS_PER_US);
}

static bool wait_zero(struct dt_fixture *fixture)
{
	return expires(fixture, 0);
}

const struct dt_case dt_connmgt_cases[] = {
	{ "a wait lasts for its timeout", wait_timed },
	{ "a wait with a timeout of 0 returns", wait_zero },
	{ 0 },
};
