/* SPDX-License-Identifier: BSD-2-Clause */
/* devinfo DEVICE: what a device reports, and how much inline data it grants. */
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include <infiniband/verbs.h>

#define SHOW(attr, field) printf("%-24s%llu\n", #field, (unsigned long long)(attr).field)
#define SHOW_HEX(attr, field) printf("%-24s%#llx\n", #field, (unsigned long long)(attr).field)

static void show_device(const struct ibv_device_attr *attr)
{
	printf("%-24s%s\n", "fw_ver", attr->fw_ver);
	SHOW_HEX(*attr, vendor_id);
	SHOW_HEX(*attr, vendor_part_id);
	SHOW_HEX(*attr, hw_ver);
	SHOW_HEX(*attr, device_cap_flags);
	SHOW_HEX(*attr, max_mr_size);
	SHOW(*attr, max_qp);
	SHOW(*attr, max_qp_wr);
	SHOW(*attr, max_sge);
	SHOW(*attr, max_sge_rd);
	SHOW(*attr, max_cq);
	SHOW(*attr, max_cqe);
	SHOW(*attr, max_mr);
	SHOW(*attr, max_pd);
	SHOW(*attr, max_mw);
	SHOW(*attr, max_ah);
	SHOW(*attr, max_qp_rd_atom);
	SHOW(*attr, max_qp_init_rd_atom);
	SHOW(*attr, atomic_cap);
	SHOW(*attr, max_srq);
	SHOW(*attr, max_srq_wr);
	SHOW(*attr, max_srq_sge);
	SHOW(*attr, local_ca_ack_delay);
}

static void show_port(struct ibv_context *context, unsigned int port)
{
	struct ibv_port_attr attr;

	errno = ibv_query_port(context, port, &attr);
	if (errno)
		err(1, "cannot query port %u", port);
	printf("\nport %u: %s, %s\n", port, ibv_port_state_str(attr.state),
	       attr.link_layer == IBV_LINK_LAYER_ETHERNET ? "Ethernet" : "InfiniBand");
	printf("%-24s%u\n", "active_mtu", 128U << attr.active_mtu);
	SHOW(attr, max_msg_sz);
	SHOW(attr, lid);
	SHOW(attr, gid_tbl_len);
	SHOW(attr, pkey_tbl_len);
	SHOW_HEX(attr, port_cap_flags);
	SHOW_HEX(attr, flags);
}

/* No query tells this. */
static void show_inline_sizes(struct ibv_context *context)
{
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_cq *cq = ibv_create_cq(context, 2, NULL, NULL, 0);

	if (!pd || !cq)
		err(1, "cannot create a protection domain and a completion queue");
	putchar('\n');
	for (uint32_t size = 32; size <= 1024; size *= 2) {
		struct ibv_qp_init_attr init = {
			.send_cq = cq,
			.recv_cq = cq,
			.cap = { 1, 1, 1, 1, size },
			.qp_type = IBV_QPT_RC,
		};
		struct ibv_qp *qp;

		errno = 0;
		qp = ibv_create_qp(pd, &init);
		if (qp) {
			printf("%u inline bytes: %u granted\n", size, init.cap.max_inline_data);
			ibv_destroy_qp(qp);
		} else {
			printf("%u inline bytes: refused, errno %d\n", size, errno);
		}
	}
	ibv_destroy_cq(cq);
	ibv_dealloc_pd(pd);
}

int main(int argc, char **argv)
{
	struct ibv_device **devices, **device;
	struct ibv_device_attr attr;
	struct ibv_context *context;

	if (argc != 2)
		errx(2, "usage: devinfo DEVICE");
	devices = device = ibv_get_device_list(NULL);
	if (!devices)
		err(1, "cannot list the RDMA devices");
	while (*device && strcmp((*device)->name, argv[1]) != 0)
		device++;
	if (!*device)
		errx(1, "there is no RDMA device \"%s\"", argv[1]);
	context = ibv_open_device(*device);
	if (!context || (errno = ibv_query_device(context, &attr)))
		err(1, "cannot query %s", argv[1]);
	printf("%-24s%s\n", "node_type", ibv_node_type_str((*device)->node_type));
	show_device(&attr);
	for (unsigned int port = 1; port <= attr.phys_port_cnt; port++)
		show_port(context, port);
	show_inline_sizes(context);
	ibv_close_device(context);
	ibv_free_device_list(devices);
	return 0;
}
