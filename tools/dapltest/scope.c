/* SPDX-License-Identifier: BSD-2-Clause */
/* Creates DAT objects, and remembers them so that they can be freed. */
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tools/common/names.h"
#include "tools/dapltest/scope.h"

struct dt_object {
	struct dt_object *next;
	DAT_HANDLE_TYPE type;
	DAT_HANDLE handle; /* NULL once freed */
	void *mapping;	   /* of an LMR */
	size_t size;
};

static DAT_RETURN close_ia(DAT_IA_HANDLE ia)
{
	return dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG);
}

static const struct {
	const char *name;
	DAT_RETURN (*call)(DAT_HANDLE handle);
} destructors[] = {
	[DAT_HANDLE_TYPE_CNO] = { "dat_cno_free", dat_cno_free },
	[DAT_HANDLE_TYPE_EP] = { "dat_ep_free", dat_ep_free },
	[DAT_HANDLE_TYPE_EVD] = { "dat_evd_free", dat_evd_free },
	[DAT_HANDLE_TYPE_IA] = { "dat_ia_close", close_ia },
	[DAT_HANDLE_TYPE_LMR] = { "dat_lmr_free", dat_lmr_free },
	[DAT_HANDLE_TYPE_PSP] = { "dat_psp_free", dat_psp_free },
	[DAT_HANDLE_TYPE_PZ] = { "dat_pz_free", dat_pz_free },
	[DAT_HANDLE_TYPE_RMR] = { "dat_rmr_free", dat_rmr_free },
	[DAT_HANDLE_TYPE_RSP] = { "dat_rsp_free", dat_rsp_free },
};

bool dt_keep(struct dt_scope *scope, const char *call, DAT_RETURN ret, DAT_HANDLE_TYPE type,
	     const DAT_HANDLE *handle)
{
	struct dt_object *object;

	if (!dt_check(scope->status, call, ret))
		return false;
	object = dt_calloc(1, sizeof(*object));
	*object = (struct dt_object){ .next = scope->objects, .type = type, .handle = *handle };
	scope->objects = object;
	return true;
}

static DAT_QOS choose_qos(const struct dt_options *options, DAT_QOS supported)
{
	static atomic_flag warned = ATOMIC_FLAG_INIT;

	if (!(options->qos & ~supported))
		return options->qos;
	if (!atomic_flag_test_and_set(&warned))
		warnx("adapter %s lacks the quality of service that -R asks for; using BE",
		      options->adapter);
	return DAT_QOS_BEST_EFFORT;
}

bool dt_open(struct dt_scope *scope, const struct dt_options *options, struct dt_adapter *adapter)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_PROVIDER_ATTR provider = { 0 };
	DAT_RETURN ret = dat_ia_open(options->adapter, DT_SPARE_EVENTS, &async_evd, &adapter->ia);

	if (ret != DAT_SUCCESS)
		return dt_fail(scope->status, "cannot open adapter %s: %s", options->adapter,
			       tool_status_name(ret).text);
	dt_keep(scope, "dat_ia_open", ret, DAT_HANDLE_TYPE_IA, &adapter->ia);
	scope->adapter = adapter;
	if (!dt_call(scope->status, dat_ia_query, adapter->ia, NULL, DAT_IA_FIELD_ALL,
		     &adapter->attr, DAT_PROVIDER_FIELD_ALL, &provider))
		return false;
	adapter->needs_sync = provider.lmr_sync_req;
	adapter->qos = choose_qos(options, provider.dat_qos_supported);
	return true;
}

bool dt_create_pz(struct dt_scope *scope)
{
	return dt_keep(scope, "dat_pz_create", dat_pz_create(scope->adapter->ia, &scope->pz),
		       DAT_HANDLE_TYPE_PZ, &scope->pz);
}

bool dt_create_cno(struct dt_scope *scope, DAT_CNO_HANDLE *cno)
{
	return dt_keep(scope, "dat_cno_create",
		       dat_cno_create(scope->adapter->ia, DAT_OS_WAIT_PROXY_AGENT_NULL, cno),
		       DAT_HANDLE_TYPE_CNO, cno);
}

bool dt_create_evd(struct dt_scope *scope, uint32_t length, DAT_EVD_FLAGS flags, DAT_CNO_HANDLE cno,
		   DAT_EVD_HANDLE *evd)
{
	return dt_keep(scope, "dat_evd_create",
		       dat_evd_create(scope->adapter->ia, (DAT_COUNT)length, cno, flags, evd),
		       DAT_HANDLE_TYPE_EVD, evd);
}

bool dt_create_evds(struct dt_scope *scope, const DAT_EP_ATTR *attr, uint32_t endpoints,
		    DAT_CNO_HANDLE cno, struct dt_evds *evds)
{
	return dt_create_evd(scope, endpoints * (uint32_t)attr->max_recv_dtos, DAT_EVD_DTO_FLAG,
			     cno, &evds->recv) &&
	       dt_create_evd(scope, endpoints * (uint32_t)attr->max_request_dtos, DAT_EVD_DTO_FLAG,
			     cno, &evds->request) &&
	       dt_create_evd(scope, endpoints + DT_SPARE_EVENTS, DAT_EVD_CONNECTION_FLAG,
			     DAT_HANDLE_NULL, &evds->connection);
}

DAT_EP_ATTR dt_ep_attr(const struct dt_scope *scope, uint32_t requests, uint32_t receives)
{
	return (DAT_EP_ATTR){
		.service_type = DAT_SERVICE_TYPE_RC,
		.max_message_size = 4096,
		.max_rdma_size = 4096,
		.qos = scope->adapter->qos,
		.max_recv_dtos = (DAT_COUNT)receives,
		.max_request_dtos = (DAT_COUNT)requests,
		.max_recv_iov = 1,
		.max_request_iov = 1,
		.max_rdma_read_iov = 1,
		.max_rdma_write_iov = 1,
	};
}

bool dt_create_ep(struct dt_scope *scope, const struct dt_evds *evds, const DAT_EP_ATTR *attr,
		  DAT_EP_HANDLE *ep)
{
	return dt_keep(scope, "dat_ep_create",
		       dat_ep_create(scope->adapter->ia, scope->pz, evds->recv, evds->request,
				     evds->connection, attr, ep),
		       DAT_HANDLE_TYPE_EP, ep);
}

bool dt_create_memory(struct dt_scope *scope, size_t size, struct dt_memory *memory)
{
	DAT_REGION_DESCRIPTION region = { .for_va = mmap(NULL, size, PROT_READ | PROT_WRITE,
							 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) };
	DAT_RETURN ret;

	if (region.for_va == MAP_FAILED)
		return dt_fail(scope->status, "cannot map %zu bytes: %s", size, strerror(errno));
	ret = dat_lmr_create(scope->adapter->ia, DAT_MEM_TYPE_VIRTUAL, region, size, scope->pz,
			     DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &memory->lmr,
			     &memory->lmr_context, &memory->rmr_context, NULL, NULL);
	if (!dt_keep(scope, "dat_lmr_create", ret, DAT_HANDLE_TYPE_LMR, &memory->lmr)) {
		munmap(region.for_va, size);
		return false;
	}
	scope->objects->mapping = memory->start = region.for_va;
	scope->objects->size = size;
	return true;
}

bool dt_listen_on(struct dt_scope *scope, DAT_EVD_HANDLE evd, DAT_CONN_QUAL *qualifier)
{
	DAT_IA_HANDLE ia = scope->adapter->ia;
	DAT_PSP_HANDLE psp;
	DAT_RETURN ret;

	if (!*qualifier)
		return dt_keep(scope, "dat_psp_create_any",
			       dat_psp_create_any(ia, qualifier, evd, DAT_PSP_CONSUMER_FLAG, &psp),
			       DAT_HANDLE_TYPE_PSP, &psp);
	ret = dat_psp_create(ia, *qualifier, evd, DAT_PSP_CONSUMER_FLAG, &psp);
	if (ret != DAT_SUCCESS)
		return dt_fail(scope->status, "cannot listen on qualifier %" PRIu64 ": %s",
			       *qualifier, tool_status_name(ret).text);
	return dt_keep(scope, "dat_psp_create", ret, DAT_HANDLE_TYPE_PSP, &psp);
}

/* DAT generates no qualifier for an RSP, so it takes one that a PSP has just released. */
static bool reserve(struct dt_scope *scope, DAT_EVD_HANDLE evd, DAT_EP_HANDLE ep,
		    DAT_CONN_QUAL *qualifier)
{
	unsigned int tries = 0;
	DAT_RSP_HANDLE rsp;
	DAT_RETURN ret;

	do {
		*qualifier = 0;
		if (!dt_listen_on(scope, evd, qualifier) ||
		    !dt_check(scope->status, "dat_psp_free", dt_free(scope, dt_latest(scope))))
			return false;
		ret = dat_rsp_create(scope->adapter->ia, *qualifier, ep, evd, &rsp);
	} while (DAT_GET_TYPE(ret) == DAT_CONN_QUAL_IN_USE && ++tries < DT_QUALIFIER_TRIES);
	return dt_keep(scope, "dat_rsp_create", ret, DAT_HANDLE_TYPE_RSP, &rsp);
}

bool dt_listen(struct dt_scope *scope, DAT_EVD_HANDLE evd, DAT_EP_HANDLE ep,
	       DAT_CONN_QUAL *qualifier)
{
	*qualifier = 0;
	return ep ? reserve(scope, evd, ep, qualifier) : dt_listen_on(scope, evd, qualifier);
}

DAT_HANDLE dt_latest(const struct dt_scope *scope)
{
	return scope->objects->handle;
}

static struct dt_object *find(const struct dt_scope *scope, DAT_HANDLE handle)
{
	struct dt_object *object = scope->objects;

	while (object->handle != handle)
		object = object->next;
	return object;
}

DAT_RETURN dt_free(struct dt_scope *scope, DAT_HANDLE handle)
{
	struct dt_object *object = find(scope, handle);
	DAT_RETURN ret = destructors[object->type].call(handle);

	if (ret == DAT_SUCCESS)
		object->handle = DAT_HANDLE_NULL;
	return ret;
}

void dt_forget_all(struct dt_scope *scope)
{
	for (struct dt_object *object = scope->objects; object; object = object->next)
		object->handle = DAT_HANDLE_NULL;
}

static bool destroy(struct dt_status *status, const struct dt_object *object)
{
	if (object->handle && !dt_check(status, destructors[object->type].name,
					destructors[object->type].call(object->handle))) {
		if (object->type == DAT_HANDLE_TYPE_IA)
			dat_ia_close(object->handle, DAT_CLOSE_ABRUPT_FLAG);
		return false;
	}
	if (object->mapping)
		munmap(object->mapping, object->size);
	return true;
}

bool dt_close(struct dt_scope *scope)
{
	bool clean = true;

	while (scope->objects) {
		struct dt_object *object = scope->objects;

		scope->objects = object->next;
		clean &= destroy(scope->status, object);
		free(object);
	}
	return clean;
}
