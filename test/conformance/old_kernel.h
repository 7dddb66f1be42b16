/* SPDX-License-Identifier: BSD-2-Clause */
/* A fixture that makes the kernel look older. */
#ifndef CONFORM_OLD_KERNEL_H
#define CONFORM_OLD_KERNEL_H

/* From now on this thread's PROCMAP_QUERY fails as it does before Linux 6.11. It may skip. */
void refuse_procmap_query(void);

#endif
