/* SPDX-License-Identifier: BSD-2-Clause */
/* What the device can do, in the core's terms and as named attributes. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "providers/verbs/verbs.h"

enum {
	/* The private data that a connection request has left for its user; see rdma_connect(3). */
	IB_PRIVATE_DATA = 56,
	/* It is counted in one byte, with four for a rejection's header and four for MPA's. */
	IWARP_PRIVATE_DATA = 244,
	/* To librdmacm, 255 reads means "as many as there can be". */
	MAX_READS = 254,
};

static void set_limits(struct vrb_device *dev, const struct ibv_port_attr *port)
{
	const struct ibv_device_attr *limits = &dev->limits;
	struct adapl_caps *caps = &dev->base.caps;

	caps->max_conns = limits->max_qp;
	/* librdmacm keeps one for itself. */
	caps->max_pds = limits->max_pd - 1;
	caps->max_mrs = limits->max_mr;
	caps->max_srqs = limits->max_srq;
	/* mlx4 has windows, but reports no number. They share a table with regions. */
	if (limits->device_cap_flags & IBV_DEVICE_MEM_WINDOW)
		caps->max_mws = limits->max_mw ? limits->max_mw : limits->max_mr;
	caps->max_window = dev->driver->max_window;
	caps->max_depth = ADAPL_MAX_DEPTH;
	caps->max_srq_depth = limits->max_srq ? ADAPL_MAX_DEPTH : 0;
	caps->max_sge = vrb_min(limits->max_sge, ADAPL_MAX_SGE);
	if (limits->max_srq)
		caps->max_sge = vrb_min(caps->max_sge, limits->max_srq_sge);
	caps->max_read_sge = vrb_min(caps->max_sge, vrb_max(limits->max_sge_rd, 1));
	caps->max_reads_in = vrb_min(limits->max_qp_rd_atom, MAX_READS);
	caps->max_reads_out = vrb_min(limits->max_qp_init_rd_atom, MAX_READS);
	/* Drivers add up segments in an int, and mana reports no limit. */
	caps->max_message = port->max_msg_sz ? vrb_min(port->max_msg_sz, INT32_MAX) : INT32_MAX;
	if (dev->cm == &vrb_scm)
		caps->max_private_data = VRB_SCM_MAX_DATA;
	else
		caps->max_private_data = dev->iwarp ? IWARP_PRIVATE_DATA : IB_PRIVATE_DATA;
	caps->mtu = vrb_mtu_bytes(port->active_mtu);
}

static void set_features(struct vrb_device *dev)
{
	struct adapl_caps *caps = &dev->base.caps;

	caps->immed_size = dev->iwarp ? 0 : sizeof(uint32_t);
	caps->atomics = dev->limits.atomic_cap != IBV_ATOMIC_NONE;
	caps->datagrams = !dev->iwarp && dev->limits.max_ah;
	caps->offload = true;
	caps->pins = true;
	caps->srq_same_pd = dev->driver->srq_same_pd;
	caps->read_sink_is_remote = dev->iwarp && !dev->driver->local_read_sink;
	caps->send_waits = !dev->iwarp && dev->settings.rnr_retry == VRB_RETRY_FOREVER;
	/* InfiniBand completes a request on its acknowledgement, and iWARP once TCP has it. */
	caps->delivery_complete = !dev->iwarp;
	caps->passive_sends_first = !dev->iwarp;
	caps->private_data_exact = dev->iwarp || dev->cm == &vrb_scm;
	/* Verbs has no flag for a solicited receive, and no rule on the order of placement. */
	caps->solicited = false;
	caps->tail_last = false;
}

__attribute__((format(printf, 3, 4))) static void add_attr(struct vrb_device *dev, const char *name,
							   const char *format, ...)
{
	unsigned int i = dev->base.num_attrs++;
	va_list args;

	va_start(args, format);
	vsnprintf(dev->attr_text[i], sizeof(dev->attr_text[i]), format, args);
	va_end(args);
	dev->attrs[i] = (DAT_NAMED_ATTR){ name, dev->attr_text[i] };
}

static void add_attrs(struct vrb_device *dev, const union ibv_gid *gid)
{
	uint16_t guid[4], group[8];

	memcpy(guid, &dev->limits.node_guid, sizeof(guid));
	memcpy(group, gid, sizeof(group));
	dev->base.attrs = dev->attrs;
	add_attr(dev, "DAT_IB_DEVICE_NAME", "%s", dev->context->device->name);
	add_attr(dev, "DAT_IB_PORT_NUMBER", "%u", dev->port);
	add_attr(dev, "DAT_IB_PORT_STATUS", "ACTIVE");
	add_attr(dev, "DAT_IB_NODE_GUID", "%04x:%04x:%04x:%04x", ntohs(guid[0]), ntohs(guid[1]),
		 ntohs(guid[2]), ntohs(guid[3]));
	add_attr(dev, "DAT_IB_GID", "%04x:%04x:%04x:%04x:%04x:%04x:%04x:%04x", ntohs(group[0]),
		 ntohs(group[1]), ntohs(group[2]), ntohs(group[3]), ntohs(group[4]),
		 ntohs(group[5]), ntohs(group[6]), ntohs(group[7]));
	add_attr(dev, "DAT_VERBS_FABRIC", "%s",
		 dev->iwarp ? "iWARP" :
		 dev->roce  ? "RoCE" :
			      "InfiniBand");
	add_attr(dev, "DAT_VERBS_CM", "%s", dev->cm->name);
}

/* For librdmacm on RoCE the address is the GID; otherwise it is the port's first. */
static int query_gid(const struct vrb_device *dev, union ibv_gid *gid)
{
	const union adapl_addr *addr = &dev->base.addr;

	if (!dev->roce || dev->cm == &vrb_scm) {
		errno = 0;
		return ibv_query_gid(dev->context, dev->port, 0, gid) ? vrb_errno() : 0;
	}
	if (addr->sa.sa_family == AF_INET6) {
		memcpy(gid->raw, &addr->in6.sin6_addr, sizeof(gid->raw));
	} else {
		*gid = (union ibv_gid){ .raw = { [10] = 0xff, [11] = 0xff } };
		memcpy(&gid->raw[12], &addr->in.sin_addr, sizeof(addr->in.sin_addr));
	}
	return 0;
}

int vrb_describe(struct vrb_device *dev)
{
	struct ibv_port_attr port;
	union ibv_gid gid;
	int err = ibv_query_port(dev->context, dev->port, &port);

	if (err)
		return vrb_failed(dev, "query the port", err);
	dev->grh_required = dev->roce || port.flags & IBV_QPF_GRH_REQUIRED;
	dev->driver = vrb_driver_of(dev->limits.vendor_id);
	dev->invalidated_flag = IBV_WC_WITH_INV | dev->driver->invalidated_flag;
	err = query_gid(dev, &gid);
	if (err)
		return vrb_failed(dev, "query the port's GID", err);
	dev->base.hardware_version = dev->limits.hw_ver;
	set_limits(dev, &port);
	vrb_read_settings(dev);
	set_features(dev);
	add_attrs(dev, &gid);
	return vrb_probe(dev);
}
