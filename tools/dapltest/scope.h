/* SPDX-License-Identifier: BSD-2-Clause */
/* A scope owns DAT objects, and frees them in reverse order. Every free is part of the test. */
#ifndef DAPLTEST_SCOPE_H
#define DAPLTEST_SCOPE_H

#include "tools/dapltest/options.h"
#include "tools/dapltest/status.h"

struct dt_adapter {
	DAT_IA_HANDLE ia;
	DAT_IA_ATTR attr;
	DAT_QOS qos;
	bool needs_sync;
};

struct dt_scope {
	const struct dt_adapter *adapter;
	struct dt_status *status;
	DAT_PZ_HANDLE pz; /* the latest, which new objects join */
	struct dt_object *objects;
};

struct dt_memory {
	uint8_t *start;
	DAT_LMR_HANDLE lmr;
	DAT_LMR_CONTEXT lmr_context;
	DAT_RMR_CONTEXT rmr_context;
};

struct dt_evds {
	DAT_EVD_HANDLE recv, request, connection;
};

enum {
	DT_QUALIFIER_TRIES = 3000,
	DT_SPARE_EVENTS = 8,
};

/* Makes `adapter` the scope's. */
bool dt_open(struct dt_scope *scope, const struct dt_options *options, struct dt_adapter *adapter);
bool dt_create_pz(struct dt_scope *scope);
bool dt_create_cno(struct dt_scope *scope, DAT_CNO_HANDLE *cno);
bool dt_create_evd(struct dt_scope *scope, uint32_t length, DAT_EVD_FLAGS flags, DAT_CNO_HANDLE cno,
		   DAT_EVD_HANDLE *evd);
/* With room for all that so many endpoints can post. Only the two for transfers feed the CNO. */
bool dt_create_evds(struct dt_scope *scope, const DAT_EP_ATTR *attr, uint32_t endpoints,
		    DAT_CNO_HANDLE cno, struct dt_evds *evds);
bool dt_create_ep(struct dt_scope *scope, const struct dt_evds *evds, const DAT_EP_ATTR *attr,
		  DAT_EP_HANDLE *ep);
/* Zeroed, untouched and open to every access. */
bool dt_create_memory(struct dt_scope *scope, size_t size, struct dt_memory *memory);
/* A PSP on `*qualifier`, or if that is 0 on one that the adapter chooses. */
bool dt_listen_on(struct dt_scope *scope, DAT_EVD_HANDLE evd, DAT_CONN_QUAL *qualifier);
/* A PSP, or an RSP for `ep`, on a qualifier that the adapter chooses, which firewalls pass. */
bool dt_listen(struct dt_scope *scope, DAT_EVD_HANDLE evd, DAT_EP_HANDLE ep,
	       DAT_CONN_QUAL *qualifier);
/* Takes ownership of the object that `call` made, if it succeeded. */
bool dt_keep(struct dt_scope *scope, const char *call, DAT_RETURN ret, DAT_HANDLE_TYPE type,
	     const DAT_HANDLE *handle);

/* The object that the scope got last. */
DAT_HANDLE dt_latest(const struct dt_scope *scope);
/* Frees one object early, or tries to: a refusal is no failure. Memory stays mapped. */
DAT_RETURN dt_free(struct dt_scope *scope, DAT_HANDLE handle);
/* For use after an abrupt close, which has destroyed every object. */
void dt_forget_all(struct dt_scope *scope);
bool dt_close(struct dt_scope *scope);

/* What an endpoint needs to post so many operations of one small segment. */
DAT_EP_ATTR dt_ep_attr(const struct dt_scope *scope, uint32_t requests, uint32_t receives);

static inline DAT_LMR_TRIPLET dt_segment(const struct dt_memory *memory, size_t offset,
					 uint32_t size)
{
	return (DAT_LMR_TRIPLET){ (uintptr_t)memory->start + offset, size, memory->lmr_context };
}

static inline uint32_t dt_min(uint32_t a, uint32_t b)
{
	return a < b ? a : b;
}

static inline uint32_t dt_max(uint32_t a, uint32_t b)
{
	return a > b ? a : b;
}

#endif
