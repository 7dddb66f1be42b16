/* SPDX-License-Identifier: BSD-2-Clause */
/* Listing, opening, querying and closing adapters. */
#include <stdlib.h>

#include <dat2/dat_anydapl.h>

#include "dat/v1/layer.h"

enum {
	OLD_MAJOR = 1,
	OLD_MINOR = 2,
};

/* What the registry lists. */
struct entries {
	DAT_COUNT count;
	DAT_PROVIDER_INFO info[];
};

static struct entries *read_entries(void)
{
	struct entries *entries;
	DAT_PROVIDER_INFO **list;
	DAT_COUNT count = 0;

	dat2.registry_list_providers(0, &count, NULL);
	entries = calloc(1, sizeof(*entries) + count * sizeof(*entries->info));
	if (!entries || !count)
		return entries;
	list = calloc(count, sizeof(DAT_PROVIDER_INFO *));
	for (DAT_COUNT i = 0; list && i < count; i++)
		list[i] = &entries->info[i];
	if (!list || dat2.registry_list_providers(count, &entries->count, list)) {
		free(entries);
		entries = NULL;
	}
	free(list);
	return entries;
}

static bool has_entry(const DAT_EXT_CONF *conf, const char *name, DAT_UINT32 major)
{
	for (const DAT_EXT_ENTRY *entry = conf->entries; entry; entry = entry->next)
		if ((entry->use == DAT_EXT_ENTRY_LISTED || entry->use == DAT_EXT_ENTRY_UNLISTED) &&
		    entry->info.dapl_version_major == major && !strcmp(entry->info.ia_name, name))
			return true;
	return false;
}

/* Entries that differ only in version are one adapter here. */
static void merge_versions(struct entries *entries)
{
	DAT_COUNT kept = 0;

	for (DAT_COUNT i = 0; i < entries->count; i++) {
		const DAT_PROVIDER_INFO *entry = &entries->info[i], *first = entries->info;

		if (entry->dapl_version_major != OLD_MAJOR &&
		    entry->dapl_version_major != DAT_VERSION_MAJOR)
			continue;
		while (first < entries->info + kept &&
		       (first->is_thread_safe != entry->is_thread_safe ||
			strcmp(first->ia_name, entry->ia_name) != 0))
			first++;
		if (first == entries->info + kept)
			entries->info[kept++] = *entry;
	}
	entries->count = kept;
}

static DAT1_RETURN fill_list(const struct entries *entries, DAT1_COUNT capacity, DAT1_COUNT *count,
			     DAT1_PROVIDER_INFO **list)
{
	DAT_COUNT i;

	*count = entries->count;
	if (capacity <= 0)
		return dat1_error(DAT1_INVALID_PARAMETER, DAT1_INVALID_ARG1);
	if (!list)
		return dat1_error(DAT1_INVALID_PARAMETER, DAT1_INVALID_ARG3);
	for (i = 0; i < entries->count && i < capacity; i++) {
		if (!list[i])
			return dat1_error(DAT1_INVALID_PARAMETER, DAT1_INVALID_ARG3);
		DAT1_COPY(list[i], &entries->info[i], ia_name, is_thread_safe);
		list[i]->dapl_version_major = OLD_MAJOR;
		list[i]->dapl_version_minor = OLD_MINOR;
	}
	*count = i;
	return DAT1_SUCCESS;
}

DAT1_RETURN dat1_registry_list_providers(DAT1_COUNT capacity, DAT1_COUNT *count,
					 DAT1_PROVIDER_INFO **list)
{
	struct entries *entries;
	DAT1_RETURN ret;

	if (!count)
		return dat1_error(DAT1_INVALID_PARAMETER, DAT1_INVALID_ARG2);
	entries = read_entries();
	if (!entries)
		return dat1_no_memory();
	merge_versions(entries);
	ret = fill_list(entries, capacity, count, list);
	free(entries);
	return ret;
}
DAT1_PUBLISH(registry_list_providers);

/* The registry serves 2.0 from an entry of either version, but then prefers that of 2.0. */
static DAT1_RETURN open_entry(DAT_NAME_PTR name, DAT_COUNT qlen, DAT_EVD_HANDLE *async_evd,
			      DAT_IA_HANDLE *ia, DAT_BOOLEAN thread_safe)
{
	DAT_RETURN ret = DAT_PROVIDER_NOT_FOUND;
	const DAT_EXT_CONF *conf;

	if (name && !dat_ext_conf(&conf) && has_entry(conf, name, OLD_MAJOR) &&
	    has_entry(conf, name, DAT_VERSION_MAJOR))
		ret = dat2.ia_openv(name, qlen, async_evd, ia, OLD_MAJOR, 0, thread_safe);
	if (DAT_GET_TYPE(ret) == DAT_PROVIDER_NOT_FOUND)
		ret = dat2.ia_openv(name, qlen, async_evd, ia, DAT_VERSION_MAJOR, 0, thread_safe);
	return dat1_old_result(ret);
}

DAT1_RETURN dat1_ia_openv(DAT1_NAME_PTR name, DAT1_COUNT async_evd_qlen, DAT1_EVD_HANDLE *async_evd,
			  DAT1_IA_HANDLE *ia, DAT1_UINT32 major, DAT1_UINT32 minor,
			  DAT1_BOOLEAN thread_safe)
{
	DAT1_RETURN ret;

	if (major != OLD_MAJOR)
		return dat1_error(DAT1_PROVIDER_NOT_FOUND, DAT1_MAJOR_NOT_FOUND);
	if (minor > OLD_MINOR)
		return dat1_error(DAT1_PROVIDER_NOT_FOUND, DAT1_MINOR_NOT_FOUND);
	ret = open_entry(name, async_evd_qlen, async_evd, ia, (DAT_BOOLEAN)thread_safe);
	if (ret || dat1_regions_open(*ia))
		return ret;
	dat2.ia_close(*ia, DAT_CLOSE_ABRUPT_FLAG);
	return dat1_no_memory();
}
DAT1_PUBLISH(ia_openv);

DAT1_RETURN dat1_ia_close(DAT1_IA_HANDLE ia, DAT1_CLOSE_FLAGS flags)
{
	DAT_RETURN ret = dat2.ia_close(ia, (DAT_CLOSE_FLAGS)flags);

	if (!ret)
		dat1_regions_close(ia);
	return dat1_old_result(ret);
}
DAT1_PUBLISH(ia_close);

static void old_ia_attr(DAT1_IA_ATTR *old, const DAT_IA_ATTR *attr)
{
	DAT1_COPY(old, attr, adapter_name, max_lmrs);
	old->max_lmr_block_size = attr->max_lmr_block_size;
	DAT1_COPY(old, attr, max_lmr_virtual_address, max_pzs);
	old->max_message_size = attr->max_message_size;
	old->max_rdma_size = attr->max_rdma_size;
	old->max_rmrs = attr->max_rmrs;
	DAT1_COPY(old, attr, max_rmr_target_address, max_rdma_read_per_ep_out_guaranteed);
	old->num_transport_attr = attr->num_transport_attr;
	DAT1_COPY(old, attr, transport_attr, vendor_attr);
}

static void old_provider_attr(DAT1_PROVIDER_ATTR *old, const DAT_PROVIDER_ATTR *attr)
{
	DAT1_COPY(old, attr, provider_name, rdma_write_for_rdma_read_req);
	old->dapl_version_major = OLD_MAJOR;
	old->dapl_version_minor = OLD_MINOR;
	old->completion_flags_supported &= ~DAT_COMPLETION_LMR_INVALIDATE_FENCE_FLAG;
	old->pz_support = attr->pz_support == DAT_PZ_UNIQUE ? DAT1_PZ_UNIQUE : DAT1_PZ_SHAREABLE;
	old->num_provider_specific_attr = attr->num_provider_specific_attr;
	old->provider_specific_attr = (DAT1_NAMED_ATTR *)attr->provider_specific_attr;
}

DAT1_RETURN dat1_ia_query(DAT1_IA_HANDLE ia, DAT1_EVD_HANDLE *async_evd, DAT1_IA_ATTR_MASK ia_mask,
			  DAT1_IA_ATTR *ia_attr, DAT1_PROVIDER_ATTR_MASK provider_mask,
			  DAT1_PROVIDER_ATTR *provider_attr)
{
	DAT_PROVIDER_ATTR provider = { 0 };
	DAT_IA_ATTR adapter = { 0 };
	DAT_RETURN ret = dat2.ia_query(
		ia, async_evd, ia_mask ? DAT_IA_FIELD_ALL : 0, ia_attr ? &adapter : NULL,
		provider_mask ? DAT_PROVIDER_FIELD_ALL : 0, provider_attr ? &provider : NULL);

	if (!ret && ia_mask && ia_attr)
		old_ia_attr(ia_attr, &adapter);
	if (!ret && provider_mask && provider_attr)
		old_provider_attr(provider_attr, &provider);
	return dat1_old_result(ret);
}
DAT1_PUBLISH(ia_query);
