/* SPDX-License-Identifier: BSD-2-Clause */
/* How much memory this process may use. */
#ifndef TOOL_MEMORY_H
#define TOOL_MEMORY_H

#include <stdint.h>

/* The machine's, in bytes, or the lowest limit of its control groups if that is less. */
uint64_t tool_usable_memory(void);

#endif
