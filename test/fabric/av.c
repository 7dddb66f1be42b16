/* SPDX-License-Identifier: BSD-2-Clause */
/* Address vectors. An address is its endpoint's id, repeated to the fabric's length. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "test/fabric/sim.h"

int sim_write_address(uint64_t id, void *address, size_t *length)
{
	size_t room = *length;

	*length = sim_profile->address_size;
	for (size_t at = 0; at < MIN(room, *length); at += sizeof(id))
		memcpy((char *)address + at, &id, MIN(sizeof(id), room - at));
	return room < *length ? -FI_ETOOSMALL : 0;
}

/* Returns 0 for what is no address. */
static uint64_t read_address(const char *address)
{
	uint64_t id;

	memcpy(&id, address, sizeof(id));
	for (size_t at = sizeof(id); at < sim_profile->address_size; at += sizeof(id))
		if (memcmp(address + at, &id, sizeof(id)) != 0)
			return 0;
	return id;
}

uint64_t sim_av_id(const struct sim_av *av, fi_addr_t address)
{
	if (address - av->first >= av->slots || !av->ids[address - av->first])
		sim_violation("%#" PRIx64 " is not in the address vector", address);
	return av->ids[address - av->first];
}

static size_t find_slot(const struct sim_av *av, uint64_t id)
{
	size_t slot = 0;

	while (slot < av->slots && av->ids[slot] != id)
		slot++;
	return slot;
}

static fi_addr_t insert_one(struct sim_av *av, uint64_t id)
{
	size_t slot = find_slot(av, id);

	if (slot == av->slots || !sim_profile->merges_addresses)
		slot = find_slot(av, 0);
	if (slot == av->slots) {
		uint64_t *ids = reallocarray(av->ids, slot + 1, sizeof(*ids));

		if (!ids)
			return FI_ADDR_NOTAVAIL;
		av->ids = ids;
		av->slots++;
	}
	av->ids[slot] = id;
	return av->first + slot;
}

static int av_insert(struct fid_av *fid, const void *addresses, size_t count, fi_addr_t *results,
		     uint64_t flags, void *context)
{
	struct sim_av *av = adapl_container_of(fid, struct sim_av, fid);
	int inserted = 0;

	(void)context;
	if (flags & ~FI_MORE)
		return -FI_EBADFLAGS;
	sim_lock(av->domain);
	for (size_t i = 0; i < count; i++) {
		uint64_t id = read_address((const char *)addresses + i * sim_profile->address_size);
		fi_addr_t result = id ? insert_one(av, id) : FI_ADDR_NOTAVAIL;

		inserted += result != FI_ADDR_NOTAVAIL;
		if (results)
			results[i] = result;
	}
	sim_unlock(av->domain);
	return inserted;
}

static int av_remove(struct fid_av *fid, fi_addr_t *addresses, size_t count, uint64_t flags)
{
	struct sim_av *av = adapl_container_of(fid, struct sim_av, fid);
	struct sim_ep *ep;

	(void)flags;
	sim_lock(av->domain);
	for (size_t i = 0; i < count; i++) {
		uint64_t id = sim_av_id(av, addresses[i]);

		av->ids[addresses[i] - av->first] = 0;
		if (find_slot(av, id) < av->slots)
			continue;
		LIST_FOREACH(ep, &av->domain->endpoints, link)
			if (ep->av == av)
				sim_wire_forget(ep, id);
	}
	sim_unlock(av->domain);
	return 0;
}

static int av_close(struct fid *fid)
{
	struct sim_av *av = adapl_container_of(fid, struct sim_av, fid.fid);

	if (av->endpoints)
		sim_violation("an address vector is closed before its endpoint");
	sim_count_object(av->domain, -1);
	free(av->ids);
	free(av);
	return 0;
}

static struct fi_ops av_fid_ops = {
	.size = sizeof(av_fid_ops),
	.close = av_close,
	.bind = sim_no_bind,
	.control = sim_no_control,
};

static struct fi_ops_av av_ops = {
	.size = sizeof(av_ops),
	.insert = av_insert,
	.remove = av_remove,
};

int sim_av_open(struct fid_domain *fid, struct fi_av_attr *attr, struct fid_av **result,
		void *context)
{
	struct sim_av *av = calloc(1, sizeof(*av));

	if (!av)
		return -FI_ENOMEM;
	av->fid.fid = (struct fid){ FI_CLASS_AV, context, &av_fid_ops };
	av->fid.ops = &av_ops;
	av->domain = adapl_container_of(fid, struct sim_domain, fid);
	if (attr->type == FI_AV_UNSPEC)
		attr->type = FI_AV_MAP;
	av->first = attr->type == FI_AV_TABLE ? 0 : UINT64_C(0x5100000000000000);
	sim_count_object(av->domain, 1);
	*result = &av->fid;
	return 0;
}
