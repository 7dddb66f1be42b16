/* SPDX-License-Identifier: BSD-2-Clause */
/* dat_extension_op(): unpacking each extension's arguments. */
#include "dapl/provider/calls.h"
#include "dapl/cm/cm.h"
#include "dapl/dto/post.h"

static DAT_RETURN atomic(DAT_HANDLE handle, enum adapl_op op, va_list args)
{
	uint64_t compare = op == ADAPL_OP_CMP_SWAP ? va_arg(args, DAT_UINT64) : 0;
	uint64_t value = va_arg(args, DAT_UINT64);
	DAT_LMR_TRIPLET *local = va_arg(args, DAT_LMR_TRIPLET *);
	DAT_DTO_COOKIE cookie = va_arg(args, DAT_DTO_COOKIE);
	const DAT_RMR_TRIPLET *remote = va_arg(args, const DAT_RMR_TRIPLET *);

	return adapl_post_atomic(handle, op, compare, value, local, cookie, remote,
				 va_arg(args, DAT_COMPLETION_FLAGS));
}

static DAT_RETURN write_immed(DAT_HANDLE handle, bool wide, va_list args)
{
	DAT_COUNT count = va_arg(args, DAT_COUNT);
	DAT_LMR_TRIPLET *iov = va_arg(args, DAT_LMR_TRIPLET *);
	DAT_DTO_COOKIE cookie = va_arg(args, DAT_DTO_COOKIE);
	const DAT_RMR_TRIPLET *remote = va_arg(args, const DAT_RMR_TRIPLET *);
	uint64_t value = wide ? va_arg(args, DAT_UINT64) : va_arg(args, DAT_UINT32);

	return adapl_post_write_immed(handle, count, iov, cookie, remote, value,
				      va_arg(args, DAT_COMPLETION_FLAGS));
}

static DAT_RETURN send_datagram(DAT_HANDLE handle, va_list args)
{
	DAT_COUNT count = va_arg(args, DAT_COUNT);
	DAT_LMR_TRIPLET *iov = va_arg(args, DAT_LMR_TRIPLET *);
	const DAT_IB_ADDR_HANDLE *address = va_arg(args, const DAT_IB_ADDR_HANDLE *);
	DAT_DTO_COOKIE cookie = va_arg(args, DAT_DTO_COOKIE);

	return adapl_post_datagram(handle, count, iov, address, cookie,
				   va_arg(args, DAT_COMPLETION_FLAGS));
}

static DAT_RETURN query_counters(DAT_HANDLE handle, va_list args)
{
	int id = va_arg(args, int);
	DAT_UINT64 *out = va_arg(args, DAT_UINT64 *);

	return adapl_counters_query(handle, id, out, va_arg(args, int));
}

static DAT_RETURN print_counters(DAT_HANDLE handle, va_list args)
{
	int id = va_arg(args, int);

	return adapl_counters_print(handle, id, va_arg(args, int));
}

static DAT_RETURN open_query(char *name, va_list args)
{
	DAT_IA_HANDLE *out = va_arg(args, DAT_IA_HANDLE *);
	DAT_IA_ATTR_MASK ia_mask = va_arg(args, DAT_IA_ATTR_MASK);
	DAT_IA_ATTR *ia_attr = va_arg(args, DAT_IA_ATTR *);
	DAT_PROVIDER_ATTR_MASK provider_mask = va_arg(args, DAT_PROVIDER_ATTR_MASK);
	DAT_PROVIDER_ATTR *provider_attr = va_arg(args, DAT_PROVIDER_ATTR *);
	DAT_EVD_HANDLE no_evd = DAT_EVD_ASYNC_EXISTS;
	DAT_RETURN ret = adapl_ia_open(name, 0, &no_evd, out);

	if (ret)
		return ret;
	ret = adapl_ia_query(*out, NULL, ia_mask, ia_attr, provider_mask, provider_attr);
	if (ret)
		adapl_ia_close(*out, DAT_CLOSE_ABRUPT_FLAG);
	return ret;
}

static DAT_RETURN mem_alloc(DAT_HANDLE handle, va_list args)
{
	DAT_VLEN length = va_arg(args, DAT_VLEN);

	return adapl_mem_alloc(handle, length, va_arg(args, DAT_PVOID *));
}

static DAT_RETURN direct_pointer(DAT_HANDLE handle, va_list args)
{
	const DAT_RMR_TRIPLET *remote = va_arg(args, const DAT_RMR_TRIPLET *);
	DAT_MEM_PRIV_FLAGS access = va_arg(args, DAT_MEM_PRIV_FLAGS);

	return adapl_direct_pointer(handle, remote, access, va_arg(args, DAT_PVOID *));
}

DAT_RETURN adapl_extension_op(DAT_HANDLE handle, DAT_EXTENDED_OP op, va_list args)
{
	switch (op) {
	case DAT_IB_FETCH_AND_ADD_OP:
		return atomic(handle, ADAPL_OP_FETCH_ADD, args);
	case DAT_IB_CMP_AND_SWAP_OP:
		return atomic(handle, ADAPL_OP_CMP_SWAP, args);
	case DAT_IB_RDMA_WRITE_IMMED_OP:
	case DAT_EXT_RDMA_WRITE_IMMED_OP:
		return write_immed(handle, op == DAT_EXT_RDMA_WRITE_IMMED_OP, args);
	case DAT_IB_UD_SEND_OP:
		return send_datagram(handle, args);
	case DAT_IB_UD_CM_FREE_OP:
		return adapl_peer_free_cm(handle, va_arg(args, DAT_CONTEXT));
	case DAT_IB_UD_AH_FREE_OP:
		return adapl_peer_free_ah(handle, va_arg(args, const DAT_IB_ADDR_HANDLE *));
	case DAT_IB_QUERY_COUNTERS_OP:
		return query_counters(handle, args);
	case DAT_IB_PRINT_COUNTERS_OP:
		return print_counters(handle, args);
	case DAT_IB_START_COUNTERS_OP:
	case DAT_IB_STOP_COUNTERS_OP:
		return adapl_counters_switch(handle, va_arg(args, DAT_IA_COUNTER_TYPE));
	case DAT_IB_OPEN_QUERY_OP:
		return open_query(handle, args);
	case DAT_IB_CLOSE_QUERY_OP:
		return adapl_ia_close(handle, DAT_CLOSE_ABRUPT_FLAG);
	case DAT_EXT_MEM_ALLOC_OP:
		return mem_alloc(handle, args);
	case DAT_EXT_MEM_FREE_OP:
		return adapl_mem_free(handle, va_arg(args, DAT_PVOID));
	case DAT_EXT_DIRECT_POINTER_OP:
		return direct_pointer(handle, args);
	default:
		return adapl_error(DAT_NOT_IMPLEMENTED, DAT_NO_SUBTYPE);
	}
}
