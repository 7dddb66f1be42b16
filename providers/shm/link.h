/* SPDX-License-Identifier: BSD-2-Clause */
/* The shared-memory link. Other links may use this table, and nothing else of it. */
#ifndef SHM_LINK_H
#define SHM_LINK_H

#include <anydapl/link.h>

extern const struct soft_link shm_link;

#endif
