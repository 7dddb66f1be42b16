/* SPDX-License-Identifier: BSD-2-Clause */
/* What dat_ia_query() reports. */
#include <stdio.h>
#include <sys/param.h>

#include "dapl/provider/provider.h"
#include "dapl/provider/calls.h"

static void add(struct adapl_ia *ia, const char *name, const char *value)
{
	if (ia->num_attrs < ADAPL_MAX_ATTRS)
		ia->attrs[ia->num_attrs++] = (DAT_NAMED_ATTR){ name, value };
}

static bool has(const struct adapl_ia *ia, const char *name)
{
	for (unsigned int i = 0; i < ia->num_attrs; i++)
		if (!strcmp(ia->attrs[i].name, name))
			return true;
	return false;
}

static void add_flag(struct adapl_ia *ia, const char *name, bool value)
{
	add(ia, name, value ? "TRUE" : "FALSE");
}

void adapl_ia_describe(struct adapl_ia *ia)
{
	const struct adapl_device *dev = ia->dev;
	const struct adapl_caps *caps = &dev->caps;

	(void)snprintf(ia->mtu_text, sizeof(ia->mtu_text), "%u", caps->mtu);
	(void)snprintf(ia->immed_text, sizeof(ia->immed_text), "%u", adapl_immed_size(caps));
	for (unsigned int i = 0; i < dev->num_attrs; i++)
		add(ia, dev->attrs[i].name, dev->attrs[i].value);
	add(ia, "DAT_IB_PROVIDER_NAME", ia->ops->name);
	add(ia, "DAT_IB_CONNECTIVITY_MODE", "DIRECT");
	add(ia, "DAT_IB_TRANSPORT_MTU", ia->mtu_text);
	add_flag(ia, "DAT_IB_RDMA_READ", caps->max_reads_out);
	add_flag(ia, "DAT_EXTENSION_INTERFACE", true);
	add_flag(ia, DAT_IB_ATTR_FETCH_AND_ADD, caps->atomics);
	add_flag(ia, DAT_IB_ATTR_CMP_AND_SWAP, caps->atomics);
	add_flag(ia, DAT_IB_ATTR_IMMED_DATA, caps->immed_size);
	/* Programs treat this attribute as true whenever it is present. */
	if (caps->datagrams)
		add_flag(ia, DAT_IB_ATTR_UD, true);
	add_flag(ia, DAT_IB_ATTR_COUNTERS, true);
	add(ia, DAT_ATTR_IMMED_DATA_SIZE, ia->immed_text);
	add(ia, DAT_ATTR_IMMED_DATA_MODE, caps->immed_size ? "native" : "emulated");
	if (!has(ia, DAT_ATTR_SECURITY))
		add(ia, DAT_ATTR_SECURITY, "none");
	add_flag(ia, DAT_ATTR_SEND_WAITS, caps->send_waits);
	add_flag(ia, DAT_ATTR_DELIVERY_COMPLETE, caps->delivery_complete);
	add_flag(ia, DAT_ATTR_PASSIVE_SENDS_FIRST, caps->passive_sends_first);
	add_flag(ia, DAT_ATTR_TAIL_LAST, caps->tail_last);
	add_flag(ia, DAT_ATTR_PRIVATE_DATA_EXACT, caps->private_data_exact);
	add_flag(ia, DAT_ATTR_REGISTRATION_PINS, caps->pins);
	add_flag(ia, DAT_ATTR_DIRECT_POINTER, ia->ops->direct_pointer);
}

static DAT_COUNT count(uint64_t value)
{
	return (DAT_COUNT)MIN(value, INT32_MAX);
}

static void describe_adapter(struct adapl_ia *ia, DAT_IA_ATTR *attr)
{
	const struct adapl_caps *caps = &ia->dev->caps;

	*attr = (DAT_IA_ATTR){
		.vendor_name = PACKAGE_NAME,
		.hardware_version_major = ia->dev->hardware_version,
		.ia_address_ptr = &ia->dev->addr.sa,
		.max_eps = count(caps->max_conns),
		.max_dto_per_ep = count(adapl_max_dtos(caps)),
		.max_rdma_read_per_ep_in = count(caps->max_reads_in),
		.max_rdma_read_per_ep_out = count(caps->max_reads_out),
		.max_evds = ADAPL_MAX_EVDS,
		.max_evd_qlen = ADAPL_MAX_EVD_QLEN,
		.max_iov_segments_per_dto = count(caps->max_sge),
		.max_lmrs = count(caps->max_mrs),
		.max_lmr_block_size = UINT32_MAX,
		.max_lmr_virtual_address = UINTPTR_MAX,
		.max_pzs = count(caps->max_pds),
		.max_message_size = caps->max_message,
		.max_rdma_size = caps->max_message,
		.max_rmrs = count(caps->max_mws),
		.max_rmr_target_address = UINTPTR_MAX,
		.max_srqs = count(caps->max_srqs),
		.max_ep_per_srq = caps->max_srqs ? count(caps->max_conns) : 0,
		.max_recv_per_srq = count(caps->max_srq_depth),
		.max_iov_segments_per_rdma_read = count(caps->max_read_sge),
		.max_iov_segments_per_rdma_write = count(caps->max_sge),
		.max_rdma_read_in = count((uint64_t)caps->max_reads_in * caps->max_conns),
		.max_rdma_read_out = count((uint64_t)caps->max_reads_out * caps->max_conns),
		.max_rdma_read_per_ep_in_guaranteed = DAT_TRUE,
		.max_rdma_read_per_ep_out_guaranteed = DAT_TRUE,
		/* Old programs take the IB extension to mean native immediate data. */
		.extension_supported = caps->immed_size ? DAT_EXTENSION_IB : DAT_EXTENSION_NONE,
		.extension_version = caps->immed_size ? DAT_IB_EXTENSION_VERSION : 0,
	};
	memcpy(attr->adapter_name, ia->instance->info.ia_name, sizeof(attr->adapter_name));
}

#define ANY_STREAM                                                         \
	{                                                                  \
		DAT_TRUE, DAT_TRUE, DAT_TRUE, DAT_TRUE, DAT_TRUE, DAT_TRUE \
	}

static void describe_provider(struct adapl_ia *ia, DAT_PROVIDER_ATTR *out)
{
	const DAT_PROVIDER_INFO *info = &ia->instance->info;
	const struct adapl_caps *caps = &ia->dev->caps;
	const DAT_BOOLEAN has_srq = caps->max_srqs ? DAT_TRUE : DAT_FALSE;
	DAT_PROVIDER_ATTR attr = {
		.provider_version_major = ADAPL_VERSION_MAJOR,
		.provider_version_minor = ADAPL_VERSION_MINOR,
		/* A registry may rebuild the entry's key from these three. */
		.dapl_version_major = info->dapl_version_major,
		.dapl_version_minor = info->dapl_version_minor,
		.is_thread_safe = info->is_thread_safe,
		.lmr_mem_types_supported =
			DAT_MEM_TYPE_VIRTUAL | DAT_MEM_TYPE_LMR | DAT_MEM_TYPE_SHARED_VIRTUAL,
		.iov_ownership_on_return = DAT_IOV_CONSUMER,
		.dat_qos_supported = DAT_QOS_BEST_EFFORT,
		.completion_flags_supported =
			DAT_COMPLETION_SUPPRESS_FLAG | DAT_COMPLETION_UNSIGNALLED_FLAG |
			DAT_COMPLETION_BARRIER_FENCE_FLAG | DAT_COMPLETION_EVD_THRESHOLD_FLAG |
			(caps->solicited ? DAT_COMPLETION_SOLICITED_WAIT_FLAG : 0),
		.max_private_data_size = count(caps->max_private_data),
		.ep_creator = DAT_PSP_CREATES_EP_IFASKED,
		.pz_support = DAT_PZ_UNIQUE,
		.optimal_buffer_alignment = 64,
		.evd_stream_merging_supported = { ANY_STREAM, ANY_STREAM, ANY_STREAM, ANY_STREAM,
						  ANY_STREAM, ANY_STREAM },
		.srq_supported = has_srq,
		/* The low mark, the soft and the hard high mark; available and outstanding. */
		.srq_watermarks_supported = has_srq ? 0x111 : 0,
		.srq_info_supported = has_srq ? 0x11 : 0,
		.ep_recv_info_supported = 0x11,
		.srq_ep_pz_difference_supported = caps->srq_same_pd ? DAT_FALSE : has_srq,
		.rdma_write_for_rdma_read_req = caps->read_sink_is_remote ? DAT_TRUE : DAT_FALSE,
		.rmr_scope_supported = caps->pd_windows_only ? DAT_RMR_SCOPE_PZ : DAT_RMR_SCOPE_ANY,
		.num_provider_specific_attr = count(ia->num_attrs),
		.provider_specific_attr = ia->attrs,
	};

	(void)snprintf(attr.provider_name, sizeof(attr.provider_name), "%s %s", PACKAGE_NAME,
		       ia->ops->name);
	/* It has a const member, so it cannot be assigned. */
	memcpy(out, &attr, sizeof(attr));
}

DAT_RETURN adapl_ia_query(DAT_IA_HANDLE handle, DAT_EVD_HANDLE *async_evd, DAT_IA_ATTR_MASK ia_mask,
			  DAT_IA_ATTR *ia_attr, DAT_PROVIDER_ATTR_MASK provider_mask,
			  DAT_PROVIDER_ATTR *provider_attr)
{
	struct adapl_ia *ia = adapl_ia_enter_nocancel(handle, ADAPL_IA);

	if (!ia)
		return adapl_bad_handle(DAT_INVALID_HANDLE_IA);
	if (ia_mask && !ia_attr)
		return adapl_ia_leave_nocancel(ia, adapl_bad_arg(4));
	if (provider_mask && !provider_attr)
		return adapl_ia_leave_nocancel(ia, adapl_bad_arg(6));
	if (async_evd)
		*async_evd = ia->async_evd ? ia->async_evd : DAT_EVD_OUT_OF_SCOPE;
	if (ia_mask)
		describe_adapter(ia, ia_attr);
	if (provider_mask)
		describe_provider(ia, provider_attr);
	return adapl_ia_leave_nocancel(ia, DAT_SUCCESS);
}
