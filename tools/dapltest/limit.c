/* SPDX-License-Identifier: BSD-2-Clause */
/* Makes objects of one kind until the adapter refuses, or until there are enough. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/dapltest/limit.h"
#include "tools/dapltest/ofa_lines.h"
#include "tools/dapltest/report.h"
#include "tools/dapltest/scope.h"

enum {
	PAGE = 4096,
	DOUBLINGS = 19, /* from a page to 1 GiB */
};

const char *const dt_limit_names[DT_LIMITS] = {
	"limit_ia",  "limit_pz",  "limit_cno", "limit_evd",   "limit_ep",
	"limit_rsp", "limit_psp", "limit_lmr", "limit_rpost", "limit_size_lmr",
};

/* One open of the adapter, with all that the objects under test depend on. -w makes several. */
struct set {
	struct dt_scope scope;
	struct dt_adapter adapter;
	DAT_CNO_HANDLE cno;
	struct dt_evds evds;
	DAT_EVD_HANDLE cr_evd;
	DAT_EP_HANDLE ep;
	struct dt_memory memory;
};

struct trial {
	const struct dt_options *options;
	enum dt_limit limit;
	struct dt_status status;
	DAT_CONN_QUAL qualifier; /* the last that was tried */
	struct set *sets;
	uint64_t made;
};

static bool create_set(struct trial *trial, struct set *set)
{
	struct dt_scope *scope = &set->scope;
	const DAT_IA_ATTR *limits = &set->adapter.attr;
	uint32_t receives = 1;
	DAT_EP_ATTR attr;

	scope->status = &trial->status;
	if (trial->limit == DT_LIMIT_IA)
		return true;
	if (!dt_open(scope, trial->options, &set->adapter))
		return false;
	if (trial->limit == DT_LIMIT_RPOST)
		receives = dt_min(trial->options->maximum, dt_min((uint32_t)limits->max_dto_per_ep,
								  (uint32_t)limits->max_evd_qlen));
	attr = dt_ep_attr(scope, 1, receives);
	return dt_create_pz(scope) && dt_create_cno(scope, &set->cno) &&
	       dt_create_evds(scope, &attr, 1, set->cno, &set->evds) &&
	       dt_create_evd(scope, DT_SPARE_EVENTS, DAT_EVD_CR_FLAG, set->cno, &set->cr_evd) &&
	       dt_create_memory(scope, PAGE, &set->memory) &&
	       dt_create_ep(scope, &set->evds, &attr, &set->ep);
}

static bool post_receive(struct set *set)
{
	DAT_LMR_TRIPLET page = dt_segment(&set->memory, 0, PAGE);

	return dt_call(set->scope.status, dat_ep_post_recv, set->ep, 1, &page,
		       (DAT_DTO_COOKIE){ 0 }, DAT_COMPLETION_DEFAULT_FLAG);
}

/* Each region is freed before the next is registered, since an adapter may pin it. */
static bool register_once(struct trial *trial, const struct set *set, size_t size)
{
	struct dt_scope scope = { &set->adapter, set->scope.status, set->scope.pz, NULL };
	struct dt_memory memory;

	if (!dt_create_memory(&scope, size, &memory))
		return false;
	scope.status = &trial->status;
	return dt_close(&scope);
}

/* A PSP, or an RSP for `ep`. Generated qualifiers would run out before the adapter does. */
static bool listen_on_next(struct trial *trial, struct set *set, DAT_EP_HANDLE ep)
{
	DAT_IA_HANDLE ia = set->scope.adapter->ia;
	unsigned int tries = 0;
	DAT_HANDLE point;
	DAT_RETURN ret;

	do {
		DAT_CONN_QUAL qualifier = ++trial->qualifier;

		ret = ep ? dat_rsp_create(ia, qualifier, ep, set->cr_evd, &point) :
			   dat_psp_create(ia, qualifier, set->cr_evd, DAT_PSP_CONSUMER_FLAG,
					  &point);
	} while (DAT_GET_TYPE(ret) == DAT_CONN_QUAL_IN_USE && ++tries < DT_QUALIFIER_TRIES);
	return dt_keep(&set->scope, ep ? "dat_rsp_create" : "dat_psp_create", ret,
		       ep ? DAT_HANDLE_TYPE_RSP : DAT_HANDLE_TYPE_PSP, &point);
}

static bool make_one(struct trial *trial, struct set *set)
{
	struct dt_scope *scope = &set->scope;
	struct dt_memory memory;
	DAT_HANDLE handle;
	DAT_EP_ATTR attr;

	switch (trial->limit) {
	case DT_LIMIT_IA:
		return dt_open(scope, trial->options, &set->adapter);
	case DT_LIMIT_PZ:
		return dt_create_pz(scope);
	case DT_LIMIT_CNO:
		return dt_create_cno(scope, &handle);
	case DT_LIMIT_EVD:
		return dt_create_evd(scope, DT_SPARE_EVENTS, DAT_EVD_DTO_FLAG, set->cno, &handle);
	case DT_LIMIT_EP:
	case DT_LIMIT_RSP:
		attr = dt_ep_attr(scope, 1, 1);
		return dt_create_ep(scope, &set->evds, &attr, &handle) &&
		       (trial->limit == DT_LIMIT_EP || listen_on_next(trial, set, handle));
	case DT_LIMIT_PSP:
		return listen_on_next(trial, set, DAT_HANDLE_NULL);
	case DT_LIMIT_LMR:
		return dt_create_memory(scope, PAGE, &memory);
	case DT_LIMIT_RPOST:
		return post_receive(set);
	default:
		return register_once(trial, set, (size_t)PAGE << trial->made);
	}
}

/* The sets are used in turn. The test expects a refusal, so that has a separate status. */
static void exhaust(struct trial *trial, struct dt_status *refusal)
{
	uint32_t width = trial->options->plan.endpoints;
	uint64_t goal = trial->options->maximum;

	if (trial->limit == DT_LIMIT_RPOST)
		goal *= width;
	if (trial->limit == DT_LIMIT_SIZE_LMR && goal > DOUBLINGS)
		goal = DOUBLINGS;
	for (; trial->made < goal && !dt_failed(&trial->status); trial->made++) {
		struct set *set = &trial->sets[trial->made % width];
		bool made;

		dt_progress(dt_limit_names[trial->limit], trial->made, goal);
		set->scope.status = refusal;
		made = make_one(trial, set);
		set->scope.status = &trial->status;
		if (!made)
			break;
	}
	if (!trial->made && refusal->reason)
		dt_record(&trial->status, "%s", refusal->reason);
}

static void add_figure(const struct trial *trial, struct dt_result *result)
{
	if (trial->limit == DT_LIMIT_SIZE_LMR)
		dt_add_count(result, "bytes", (uint64_t)PAGE << (trial->made - 1));
	else if (trial->limit == DT_LIMIT_RPOST)
		dt_add_count(result, "count", trial->made / trial->options->plan.endpoints);
	else
		dt_add_count(result, "count", trial->made);
}

static void run_limit(const struct dt_options *options, enum dt_limit limit)
{
	uint32_t width = options->plan.endpoints, created = 0;
	struct dt_result result = { .name = dt_limit_names[limit] };
	struct dt_status refusal = { 0 };
	struct trial trial = {
		.options = options,
		.limit = limit,
		.qualifier = options->qualifier,
		.sets = dt_calloc(width, sizeof(struct set)),
	};
	char detail[256];

	dt_trace(1, "%s: opening %u sets of objects", result.name, width);
	while (created < width && create_set(&trial, &trial.sets[created]))
		created++;
	if (created && created == width)
		exhaust(&trial, &refusal);
	for (uint32_t i = 0; i < width; i++)
		dt_close(&trial.sets[i].scope);
	if (trial.made)
		add_figure(&trial, &result);
	if (trial.made && refusal.reason) {
		/* The call's result, without any name from the user. */
		snprintf(detail, sizeof(detail), "ended by %s", strrchr(refusal.reason, ':') + 2);
		result.detail = detail;
	}
	if (trial.made)
		dt_ofa_limit(limit, result.figures[0].count, refusal.reason);
	dt_report(&result, &trial.status);
	dt_clear(&refusal);
	free(trial.sets);
}

void dt_run_limits(const struct dt_options *options)
{
	for (enum dt_limit limit = 0; limit < DT_LIMITS; limit++)
		if (dt_chosen(options, limit))
			run_limit(options, limit);
}
