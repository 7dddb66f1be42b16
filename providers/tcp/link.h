/* SPDX-License-Identifier: BSD-2-Clause */
/* The iWARP link. Other links may use this table, and nothing else of it. */
#ifndef TCP_LINK_H
#define TCP_LINK_H

#include <anydapl/link.h>

extern const struct soft_link tcp_link;

#endif
