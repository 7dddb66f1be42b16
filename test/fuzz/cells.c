/* SPDX-License-Identifier: BSD-2-Clause */
/* Guarded memory. ASan sees the library's loads and stores, and a pattern shows the kernel's. */
#include <sanitizer/asan_interface.h>
#include <string.h>
#include <sys/param.h>

#include "test/fuzz/cells.h"

enum {
	GAP = 64,
	PATTERN = 0xc5,
	MAX_CELLS = 1024,
};

_Alignas(4096) uint8_t arena[ARENA_SIZE];
static struct cell cells[MAX_CELLS];
static size_t num_cells, used;

/* A gap lies on each side. */
struct cell *cell_new(size_t size, enum cell_state state)
{
	size_t span = GAP + roundup(size, GAP) + GAP;
	uint8_t *start = arena + used;

	if (num_cells == MAX_CELLS || span > ARENA_SIZE - used)
		return NULL;
	used += span;
	memset(start, PATTERN, span);
	ASAN_POISON_MEMORY_REGION(start, span);
	if (state != CLOSED)
		ASAN_UNPOISON_MEMORY_REGION(start + GAP, size);
	if (state == WRITABLE)
		memset(start + GAP, 0, size);
	cells[num_cells] = (struct cell){ start + GAP, size, state };
	return &cells[num_cells++];
}

void cell_close(struct cell *cell)
{
	if (cell->state == WRITABLE)
		memset(cell->bytes, PATTERN, cell->size);
	cell->state = CLOSED;
	ASAN_POISON_MEMORY_REGION(cell->bytes, cell->size);
}

void cells_check(void)
{
	while (num_cells)
		cell_close(&cells[--num_cells]);
	ASAN_UNPOISON_MEMORY_REGION(arena, used);
	REQUIRE(!used || (*arena == PATTERN && !memcmp(arena, arena + 1, used - 1)));
	used = 0;
}
