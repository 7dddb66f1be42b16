/* SPDX-License-Identifier: BSD-2-Clause */
/* What built transports and links rely on. Any change needs a new ADAPL_TRANSPORT_ABI. */
#include <anydapl/socket.h>
#include <anydapl/soft/channel.h>
#include <anydapl/soft/datagram.h>
#include <anydapl/soft/timeout.h>

#define SIZE(type, size) _Static_assert(sizeof(struct type) == (size), "size of " #type)
#define OFFSET(type, member, offset) \
	_Static_assert(offsetof(struct type, member) == (offset), "place of " #member)

_Static_assert(ADAPL_TRANSPORT_ABI == 2, "these are the figures of interface 2");

#ifdef __LP64__
SIZE(adapl_acceptor, 168);
SIZE(adapl_ah, 4);
SIZE(adapl_caps, 136);
SIZE(adapl_client, 40);
SIZE(adapl_conn, 104);
SIZE(adapl_device, 256);
SIZE(adapl_listener, 16);
SIZE(adapl_mr, 8);
SIZE(adapl_mw, 8);
SIZE(adapl_param, 32);
SIZE(adapl_pd, 8);
SIZE(adapl_pollset, 24);
SIZE(adapl_srq, 16);
SIZE(adapl_timer, 32);
SIZE(adapl_watch, 40);
SIZE(soft_channel, 488);
SIZE(soft_channel_ops, 64);
SIZE(soft_conn, 272);
SIZE(soft_conn_ops, 96);
SIZE(soft_domain, 160);
SIZE(soft_fragment, 72);
SIZE(soft_key, 48);
SIZE(soft_link, 184);
SIZE(soft_poll_timer, 56);
SIZE(soft_pollset, 72);
SIZE(soft_port, 80);
SIZE(soft_port_ops, 24);
SIZE(soft_tx_ops, 40);

OFFSET(adapl_caps, private_data_exact, 70);
OFFSET(adapl_caps, delivery_complete, 72);
OFFSET(adapl_config, value, 16);
OFFSET(adapl_config, context, 152);
OFFSET(adapl_conn, remote_port, 80);
OFFSET(adapl_device, port_offset, 188);
OFFSET(adapl_qp, pollset, 96);
OFFSET(adapl_transport, disconnect, 224);
OFFSET(adapl_transport, forked, 328);
OFFSET(adapl_wr, compare, 56);
OFFSET(soft_conn, next, 184);
OFFSET(soft_device, keys, 264);
#endif
