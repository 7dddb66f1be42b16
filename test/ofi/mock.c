/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Stands in front of the libfabric that REAL_FABRIC names, and gives its fabrics the memory keys
 * that MOCK_KEYS asks for: raw, wide (64 bits), lying (wide, but said to have 32) or narrow (16).
 * MOCK_ORDERED is the length up to which their writes are in order. MOCK_PROTOCOL, ib or iwarp,
 * has them described as that hardware is, which is enough to open an adapter.
 */
#include <dlfcn.h>
#include <err.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_domain.h>

#define EXPORT __attribute__((visibility("default")))
#define REAL(name) ((__typeof__(name) *)real(#name))

static struct fi_ops_fabric real_fabric_ops, fabric_ops;
static struct fi_ops_mr real_mr_ops, mr_ops;

static void *real(const char *name)
{
	void *library = dlopen(getenv("REAL_FABRIC"), RTLD_NOW);

	if (!library)
		errx(EXIT_FAILURE, "%s", dlerror());
	return dlsym(library, name);
}

static bool keys_are(const char *kind)
{
	const char *wanted = getenv("MOCK_KEYS");

	return wanted && !strcmp(wanted, kind);
}

static void describe_keys(struct fi_domain_attr *domain)
{
	if (keys_are("narrow")) {
		domain->mr_key_size = 2;
	} else if (keys_are("raw")) {
		domain->mr_mode |= FI_MR_RAW;
		domain->mr_key_size = 16;
	} else {
		domain->mr_mode |= FI_MR_PROV_KEY;
		domain->mr_key_size = keys_are("wide") ? 8 : 4;
	}
}

static void describe_hardware(struct fi_info *info, const char *protocol)
{
	info->mode |= FI_RX_CQ_DATA;
	info->domain_attr->mr_mode |= FI_MR_VIRT_ADDR | FI_MR_ALLOCATED;
	info->ep_attr->protocol = strcmp(protocol, "ib") ? FI_PROTO_IWARP : FI_PROTO_RDMA_CM_IB_RC;
}

EXPORT int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
		      const struct fi_info *hints, struct fi_info **info)
{
	int ret = REAL(fi_getinfo)(version, node, service, flags, hints, info);
	const char *ordered = getenv("MOCK_ORDERED"), *protocol = getenv("MOCK_PROTOCOL");

	for (struct fi_info *each = ret || !hints ? NULL : *info; each; each = each->next) {
		describe_keys(each->domain_attr);
		if (ordered)
			each->ep_attr->max_order_waw_size = strtoul(ordered, NULL, 10);
		if (protocol)
			describe_hardware(each, protocol);
	}
	return ret;
}

static int register_memory(struct fid *fid, const void *buf, size_t len, uint64_t access,
			   uint64_t offset, uint64_t requested_key, uint64_t flags,
			   struct fid_mr **mr, void *context)
{
	int ret;

	if (keys_are("narrow") && requested_key > UINT16_MAX)
		return -FI_EKEYREJECTED;
	ret = real_mr_ops.reg(fid, buf, len, access, offset, requested_key, flags, mr, context);
	if (!ret && keys_are("lying"))
		(*mr)->key |= UINT64_C(1) << 32;
	return ret;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
		       void *context)
{
	int ret = real_fabric_ops.domain(fabric, info, domain, context);

	if (ret)
		return ret;
	mr_ops = real_mr_ops = *(*domain)->mr;
	mr_ops.reg = register_memory;
	(*domain)->mr = &mr_ops;
	return 0;
}

/* The real provider would refuse another's protocol. */
static int open_passive_ep(struct fid_fabric *fabric, struct fi_info *info, struct fid_pep **pep,
			   void *context)
{
	struct fi_ep_attr attr = *info->ep_attr;
	struct fi_info real_info = *info;

	attr.protocol = FI_PROTO_UNSPEC;
	real_info.ep_attr = &attr;
	return real_fabric_ops.passive_ep(fabric, &real_info, pep, context);
}

EXPORT int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	int ret = REAL(fi_fabric)(attr, fabric, context);

	if (ret)
		return ret;
	fabric_ops = real_fabric_ops = *(*fabric)->ops;
	fabric_ops.domain = open_domain;
	fabric_ops.passive_ep = open_passive_ep;
	(*fabric)->ops = &fabric_ops;
	return 0;
}

EXPORT struct fi_info *fi_dupinfo(const struct fi_info *info)
{
	return REAL(fi_dupinfo)(info);
}

EXPORT void fi_freeinfo(struct fi_info *info)
{
	REAL(fi_freeinfo)(info);
}

EXPORT const char *fi_strerror(int errnum)
{
	return REAL(fi_strerror)(errnum);
}
