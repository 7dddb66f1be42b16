/* SPDX-License-Identifier: BSD-2-Clause */
/* The measure of the heap that the tests for leaks rely on. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "test/heap.h"

static void a_block_counts_until_it_is_freed(void **state)
{
	const size_t before = heap_in_use();

	(void)state;
	for (size_t size = 1; size <= 2 * (size_t)TCACHE_MAX_SIZE; size++) {
		void *volatile block = malloc(size);
		size_t with_block = heap_in_use();

		free(block);
		assert_true(with_block >= before + size);
		assert_int_equal(heap_in_use(), before);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(a_block_counts_until_it_is_freed) };

	/* cmocka 1.1.5 writes its own skips as "not ok". */
	if (!heap_in_use()) {
		puts("1..0 # SKIP a sanitizer's allocator leaves the statistics at zero");
		return 0;
	}
	return cmocka_run_group_tests(tests, NULL, NULL);
}
