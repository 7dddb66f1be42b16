/* SPDX-License-Identifier: BSD-2-Clause */
/* What built transports rely on. A change to any of it needs a new ADAPL_TRANSPORT_ABI. */
#include <anydapl/transport.h>

#define SIZE(type, size) _Static_assert(sizeof(struct type) == (size), "size of " #type)
#define OFFSET(type, member, offset) \
	_Static_assert(offsetof(struct type, member) == (offset), "place of " #member)

_Static_assert(ADAPL_TRANSPORT_ABI == 1, "these are the figures of interface 1");

#ifdef __LP64__
SIZE(adapl_ah, 4);
SIZE(adapl_caps, 136);
SIZE(adapl_conn, 104);
SIZE(adapl_device, 264);
SIZE(adapl_listener, 16);
SIZE(adapl_mr, 8);
SIZE(adapl_mw, 8);
SIZE(adapl_param, 32);
SIZE(adapl_pd, 8);
SIZE(adapl_srq, 8);
SIZE(adapl_timer, 32);
SIZE(adapl_watch, 32);

OFFSET(adapl_caps, private_data_exact, 70);
OFFSET(adapl_caps, delivery_complete, 72);
OFFSET(adapl_config, value, 16);
OFFSET(adapl_config, netdev, 144);
OFFSET(adapl_conn, remote_port, 80);
OFFSET(adapl_device, rdma_ops, 192);
OFFSET(adapl_qp, reads_out, 92);
OFFSET(adapl_transport, inject_write, 280);
OFFSET(adapl_transport, forked, 288);
OFFSET(adapl_transport, port_of, 296);
OFFSET(adapl_transport, query_traffic, 304);
OFFSET(adapl_wr, compare, 56);
#endif
