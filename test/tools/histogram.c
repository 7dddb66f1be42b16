/* SPDX-License-Identifier: BSD-2-Clause */
/* datperf's percentiles, from times whose answers are known. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "tools/datperf/timing.h"

static struct perf_histogram histogram;

static int clear(void **state)
{
	(void)state;
	memset(&histogram, 0, sizeof(histogram));
	return 0;
}

static void short_times_are_exact(void **state)
{
	(void)state;
	for (uint64_t ns = 2000; ns > 0; ns--)
		perf_record(&histogram, ns);
	assert_int_equal(perf_percentile(&histogram, 50), 1000);
	assert_int_equal(perf_percentile(&histogram, 99), 1980);
}

static void p99_ignores_one_in_a_hundred(void **state)
{
	(void)state;
	for (int i = 0; i < 99; i++)
		perf_record(&histogram, 0);
	perf_record(&histogram, 4096);
	assert_int_equal(perf_percentile(&histogram, 99), 0);
	perf_record(&histogram, 4096);
	assert_int_equal(perf_percentile(&histogram, 99), 4096);
	assert_int_equal(perf_percentile(&histogram, 50), 0);
}

static void any_time_is_within_a_thousandth(void **state)
{
	for (int bit = 0; bit < 64; bit++) {
		const uint64_t low = UINT64_C(1) << bit;
		const uint64_t times[] = { low, low + low / 3, low + (low - 1) };

		for (int i = 0; i < 3; i++) {
			uint64_t median;

			clear(state);
			perf_record(&histogram, times[i]);
			median = perf_percentile(&histogram, 50);
			assert_true(median >= times[i] - times[i] / 1000 && median <= times[i]);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(short_times_are_exact, clear),
		cmocka_unit_test_setup(p99_ignores_one_in_a_hundred, clear),
		cmocka_unit_test(any_time_is_within_a_thousandth),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
