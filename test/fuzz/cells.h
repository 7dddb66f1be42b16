/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory that notices any access outside the cells that are open. */
#ifndef FUZZ_CELLS_H
#define FUZZ_CELLS_H

#include <stdbool.h>

#include "test/fuzz/fuzz.h"

enum {
	ARENA_SIZE = 2 << 20
};

enum cell_state {
	CLOSED,
	READABLE,
	WRITABLE,
};

struct cell {
	uint8_t *bytes;
	size_t size;
	enum cell_state state;
};

extern uint8_t arena[ARENA_SIZE];

/* NULL if the arena is full. */
struct cell *cell_new(size_t size, enum cell_state state);
void cell_close(struct cell *cell);
/* Checks that nothing was written that should not have been, and forgets every cell. */
void cells_check(void);

#endif
