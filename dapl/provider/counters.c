/* SPDX-License-Identifier: BSD-2-Clause */
/* Reading and printing the counters of an IA, an endpoint or an EVD. */
#include <inttypes.h>
#include <stdio.h>

#include "dapl/provider/calls.h"
#include "dapl/dto/ep.h"

#define NAME(counter) [counter] = #counter

/* The others count InfiniBand's own messages and link errors, and stay at zero. */
static const char *const ia_names[DCNT_IA_ALL_COUNTERS] = {
	NAME(DCNT_IA_PZ_CREATE),	NAME(DCNT_IA_PZ_FREE),
	NAME(DCNT_IA_LMR_CREATE),	NAME(DCNT_IA_LMR_FREE),
	NAME(DCNT_IA_RMR_CREATE),	NAME(DCNT_IA_RMR_FREE),
	NAME(DCNT_IA_PSP_CREATE),	NAME(DCNT_IA_PSP_CREATE_ANY),
	NAME(DCNT_IA_PSP_FREE),		NAME(DCNT_IA_RSP_CREATE),
	NAME(DCNT_IA_RSP_FREE),		NAME(DCNT_IA_EVD_CREATE),
	NAME(DCNT_IA_EVD_FREE),		NAME(DCNT_IA_EP_CREATE),
	NAME(DCNT_IA_EP_FREE),		NAME(DCNT_IA_SRQ_CREATE),
	NAME(DCNT_IA_SRQ_FREE),		NAME(DCNT_IA_SP_CR),
	NAME(DCNT_IA_SP_CR_ACCEPTED),	NAME(DCNT_IA_SP_CR_REJECTED),
	NAME(DCNT_IA_MEM_ALLOC),	NAME(DCNT_IA_MEM_ALLOC_DATA),
	NAME(DCNT_IA_MEM_FREE),		NAME(DCNT_IA_ASYNC_ERROR),
	NAME(DCNT_IA_ASYNC_CQ_ERROR),	NAME(DCNT_IA_CM_LISTEN),
	NAME(DCNT_IA_CM_REQ_TX),	NAME(DCNT_IA_CM_REQ_RX),
	NAME(DCNT_IA_CM_REP_TX),	NAME(DCNT_IA_CM_REP_RX),
	NAME(DCNT_IA_CM_USER_REJ_TX),	NAME(DCNT_IA_CM_USER_REJ_RX),
	NAME(DCNT_IA_CM_ACTIVE_EST),	NAME(DCNT_IA_CM_PASSIVE_EST),
	NAME(DCNT_IA_CM_AH_REQ_TX),	NAME(DCNT_IA_CM_AH_RESOLVED),
	NAME(DCNT_IA_CM_DREQ_TX),	NAME(DCNT_IA_CM_DREQ_RX),
	NAME(DCNT_IA_CM_ERR),		NAME(DCNT_IA_CM_ERR_REQ_FULLQ),
	NAME(DCNT_IA_CM_ERR_REQ_RETRY), NAME(DCNT_IA_CM_ERR_REFUSED),
	NAME(DCNT_IA_CM_ERR_TIMEOUT),	NAME(DCNT_IA_CM_ERR_REJ_TX),
};

static const char *const ep_names[DCNT_EP_ALL_COUNTERS] = {
	NAME(DCNT_EP_CONNECT),	      NAME(DCNT_EP_DISCONNECT),
	NAME(DCNT_EP_POST_SEND),      NAME(DCNT_EP_POST_SEND_DATA),
	NAME(DCNT_EP_POST_SEND_UD),   NAME(DCNT_EP_POST_SEND_UD_DATA),
	NAME(DCNT_EP_POST_RECV),      NAME(DCNT_EP_POST_RECV_DATA),
	NAME(DCNT_EP_POST_WRITE),     NAME(DCNT_EP_POST_WRITE_DATA),
	NAME(DCNT_EP_POST_WRITE_IMM), NAME(DCNT_EP_POST_WRITE_IMM_DATA),
	NAME(DCNT_EP_POST_READ),      NAME(DCNT_EP_POST_READ_DATA),
	NAME(DCNT_EP_POST_CMP_SWAP),  NAME(DCNT_EP_POST_FETCH_ADD),
	NAME(DCNT_EP_RECV),	      NAME(DCNT_EP_RECV_DATA),
	NAME(DCNT_EP_RECV_UD),	      NAME(DCNT_EP_RECV_UD_DATA),
	NAME(DCNT_EP_RECV_IMM),	      NAME(DCNT_EP_RECV_IMM_DATA),
	NAME(DCNT_EP_RECV_RDMA_IMM),  NAME(DCNT_EP_RECV_RDMA_IMM_DATA),
};

static const char *const evd_names[DCNT_EVD_ALL_COUNTERS] = {
	NAME(DCNT_EVD_WAIT),	      NAME(DCNT_EVD_WAIT_BLOCKED),
	NAME(DCNT_EVD_WAIT_NOTIFY),   NAME(DCNT_EVD_DEQUEUE),
	NAME(DCNT_EVD_DEQUEUE_FOUND), NAME(DCNT_EVD_DEQUEUE_NOT_FOUND),
	NAME(DCNT_EVD_DEQUEUE_POLL),  NAME(DCNT_EVD_DEQUEUE_POLL_FOUND),
	NAME(DCNT_EVD_CONN_CALLBACK), NAME(DCNT_EVD_DTO_CALLBACK),
};

struct counters {
	DAT_UINT64 *values; /* NULL for an adapter's, which are atomic */
	const char *const *names;
	int count;
};

static struct counters counters_of(struct adapl_object *obj)
{
	struct adapl_evd *evd = (struct adapl_evd *)obj;

	switch (atomic_load(&obj->kind)) {
	case ADAPL_IA:
		return (struct counters){ NULL, ia_names, DCNT_IA_ALL_COUNTERS };
	case ADAPL_EP:
		return (struct counters){ ((struct adapl_ep *)obj)->counters, ep_names,
					  DCNT_EP_ALL_COUNTERS };
	case ADAPL_EVD:
		return (struct counters){ evd->counters, evd_names, DCNT_EVD_ALL_COUNTERS };
	default:
		return (struct counters){ 0 };
	}
}

/* Reads counter `id`, and resets it if asked. */
static DAT_UINT64 take(struct adapl_object *obj, DAT_UINT64 *values, int id, bool reset)
{
	DAT_UINT64 value;

	if (!values)
		return reset ? atomic_exchange(&obj->ia->counters[id], 0) : obj->ia->counters[id];
	value = values[id];
	if (reset && obj->kind == ADAPL_EP)
		adapl_summary_keep((struct adapl_ep *)obj, id);
	if (reset)
		values[id] = 0;
	return value;
}

/* Copies counter `id`, or all, to the same places in `out`. */
static DAT_RETURN collect(DAT_HANDLE handle, int id, DAT_UINT64 *out, bool reset,
			  struct counters *set)
{
	enum adapl_kind kind = adapl_kind_of(handle);
	struct adapl_worker *worker =
		!handle || kind == ADAPL_FREE ? NULL : adapl_worker_enter(handle, kind);

	if (!worker)
		return adapl_bad_handle(DAT_INVALID_HANDLE1);
	*set = counters_of(handle);
	if (!set->count)
		return adapl_worker_leave(worker, adapl_bad_handle(DAT_INVALID_HANDLE1));
	if (id < 0 || id > set->count)
		return adapl_worker_leave(worker, adapl_bad_arg(2));
	if (!out)
		return adapl_worker_leave(worker, adapl_bad_arg(3));
	for (int i = 0; i < set->count; i++)
		if (i == id || id == set->count)
			out[i] = take(handle, set->values, i, reset);
	return adapl_worker_leave(worker, DAT_SUCCESS);
}

DAT_RETURN adapl_counters_query(DAT_HANDLE handle, int id, DAT_UINT64 *out, bool reset)
{
	struct counters set;

	return collect(handle, id, out, reset, &set);
}

DAT_RETURN adapl_counters_print(DAT_HANDLE handle, int id, bool reset)
{
	DAT_UINT64 values[DCNT_IA_ALL_COUNTERS];
	struct counters set = { 0 };
	DAT_RETURN ret = collect(handle, id, values, reset, &set);

	for (int i = 0; !ret && i < set.count; i++)
		if (set.names[i] && (i == id || id == set.count))
			printf("%s = %" PRIu64 "\n", set.names[i], (uint64_t)values[i]);
	return ret;
}

/* Counting never stops, so starting and stopping only check their arguments. */
DAT_RETURN adapl_counters_switch(DAT_IA_HANDLE handle, DAT_IA_COUNTER_TYPE type)
{
	struct adapl_ia *ia = adapl_ia_enter_nocancel(handle, ADAPL_IA);

	if (!ia)
		return adapl_bad_handle(DAT_INVALID_HANDLE_IA);
	if (type == DCNT_IA_LNK || type == DCNT_IA_DIAG)
		return adapl_ia_leave_nocancel(ia, adapl_unsupported());
	return adapl_ia_leave_nocancel(ia, type == DCNT_IA_CM ? DAT_SUCCESS : adapl_bad_arg(2));
}
