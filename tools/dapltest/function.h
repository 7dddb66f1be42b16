/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The function test: small cases that each try one call, with good or bad arguments, with no
 * server.
 */
#ifndef DAPLTEST_FUNCTION_H
#define DAPLTEST_FUNCTION_H

#include "tools/dapltest/scope.h"

enum {
	DT_FEATURES = 6,
	DT_FIXTURE_BYTES = 4096,
};

/* What a case starts with: an open adapter and a PZ. It need free nothing. */
struct dt_fixture {
	const struct dt_options *options;
	struct dt_status *status;
	struct dt_scope scope;
	struct dt_adapter adapter;
	_Atomic(const char *) *skip;
};

struct dt_case {
	const char *claim;
	bool (*run)(struct dt_fixture *fixture);
};

extern const char *const dt_feature_names[DT_FEATURES];
/* Each ends with an empty case. The order gives the numbers on the command line. */
extern const struct dt_case dt_hwconn_cases[], dt_endpoint_cases[], dt_pz_cases[], dt_mem_cases[],
	dt_connmgt_cases[], dt_queryinfo_cases[];

unsigned int dt_count_cases(int feature);
void dt_run_cases(const struct dt_options *options);

/* For the cases. An endpoint with its own EVDs. */
bool dt_fixture_ep(struct dt_fixture *fixture, struct dt_evds *evds, DAT_EP_HANDLE *ep);
/* Fails unless the call's result is of the type wanted. */
bool dt_expect(struct dt_fixture *fixture, const char *call, DAT_RETURN ret,
	       DAT_RETURN_TYPE wanted);

#define dt_refused(fixture, wanted, function, ...) \
	dt_expect(fixture, #function, function(__VA_ARGS__), wanted)
#define dt_holds(fixture, condition) \
	((condition) || dt_fail((fixture)->status, "it is not so that %s", #condition))

#endif
