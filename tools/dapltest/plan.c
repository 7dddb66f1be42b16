/* SPDX-License-Identifier: BSD-2-Clause */
/* The rules for a plan, whether it comes from the command line or from a client. */
#include <stdio.h>

#include "tools/dapltest/plan.h"

const char *const dt_test_names[DT_TESTS] = { "server",	     "quit",  "transaction",
					      "performance", "limit", "function" };
const char *const dt_transfer_names[DT_TRANSFERS] = { "SR", "RR", "RW" };

static const char *op_fault(const struct dt_op *op)
{
	if (op->transfer >= DT_TRANSFERS || op->flags & ~(uint32_t)(DT_BY_SERVER | DT_REAP_LATE) ||
	    !op->segments || op->segments > DT_MAX_SEGMENTS)
		return "an operation is malformed";
	if ((uint64_t)op->segment_size * op->segments > DT_MAX_BYTES)
		return "an operation may move at most 1 GiB";
	if (op->flags & DT_REAP_LATE && op->transfer != DT_SEND)
		return "-f may follow only an SR operation";
	return NULL;
}

static bool sends(const struct dt_plan *plan, uint32_t who)
{
	for (uint32_t i = 0; i < plan->num_ops; i++)
		if (plan->ops[i].transfer == DT_SEND && (plan->ops[i].flags & DT_BY_SERVER) == who)
			return true;
	return false;
}

static const char *transaction_fault(const struct dt_plan *plan)
{
	if ((uint64_t)plan->threads * plan->endpoints > DT_MAX_ENDPOINTS)
		return "threads times endpoints may be at most 16384";
	if (!(plan->flags & DT_VALIDATE) && !(sends(plan, 0) && sends(plan, DT_BY_SERVER)))
		return "without -V, the client and the server each need an SR operation";
	return NULL;
}

static const char *performance_fault(const struct dt_plan *plan)
{
	if (plan->num_ops != 1 || plan->ops[0].transfer == DT_SEND || plan->ops[0].flags)
		return "a performance test takes one operation, RR or RW";
	if (plan->threads != 1 || plan->endpoints != 1 || plan->flags & DT_VALIDATE ||
	    !plan->pipeline || plan->pipeline > DT_MAX_PIPELINE)
		return "the performance test is malformed";
	return NULL;
}

const char *dt_plan_fault(const struct dt_plan *plan)
{
	if (plan->test == DT_QUIT)
		return NULL;
	if ((plan->test != DT_TRANSACTION && plan->test != DT_PERFORMANCE) || !plan->threads ||
	    plan->threads > DT_MAX_THREADS || !plan->endpoints || !plan->iterations ||
	    plan->num_ops > DT_MAX_OPS)
		return "the test is malformed";
	if (!plan->num_ops)
		return "name at least one operation; try --help";
	for (uint32_t i = 0; i < plan->num_ops; i++)
		if (op_fault(&plan->ops[i]))
			return op_fault(&plan->ops[i]);
	return plan->test == DT_TRANSACTION ? transaction_fault(plan) : performance_fault(plan);
}

/*
 * The first message tells the server that the client's transfers are over. The second tells the
 * client the same, and that the server is ready for more. The third says that the client is too.
 */
void dt_plan_complete(struct dt_plan *plan)
{
	static const uint32_t flags[DT_SYNC_OPS] = { 0, DT_BY_SERVER | DT_CHECKPOINT,
						     DT_CHECKPOINT };

	if (!(plan->flags & DT_VALIDATE))
		return;
	for (int i = 0; i < DT_SYNC_OPS; i++)
		plan->ops[plan->num_ops++] = (struct dt_op){ DT_SEND, DT_SYNC | flags[i], 0, 1 };
}

struct dt_op_name dt_op_name(const struct dt_op *op)
{
	struct dt_op_name name;

	snprintf(name.text, sizeof(name.text), "%s %s %u %u%s",
		 op->flags & DT_BY_SERVER ? "server" : "client", dt_transfer_names[op->transfer],
		 op->segment_size, op->segments, op->flags & DT_REAP_LATE ? " -f" : "");
	return name;
}
