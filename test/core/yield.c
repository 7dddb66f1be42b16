/* SPDX-License-Identifier: BSD-2-Clause */
/* When a busy-poller yields, with a simulated clock and scheduler. Times are in nanoseconds. */
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "dapl/progress/yield.h"

enum {
	POLL = 20,
	EMPTY_YIELD = 500,
	TIME_SLICE = 3000000,
};

static uint64_t clock_now, yield_time, yields;

uint64_t adapl_now(void)
{
	return clock_now;
}

int sched_yield(void)
{
	clock_now += yield_time;
	yields++;
	return 0;
}

static int reset(void **state)
{
	(void)state;
	adapl_busy_poll = (struct adapl_busy_poll){ 0 };
	clock_now = ADAPL_MS;
	yield_time = EMPTY_YIELD;
	yields = 0;
	return 0;
}

static void poll_empty(unsigned int count, uint64_t interval)
{
	while (count--) {
		clock_now += interval;
		adapl_poll_found_nothing();
	}
}

/* Returns how long the thread polled before it yielded. */
static uint64_t poll_until_yield(void)
{
	uint64_t start = clock_now, before = yields;

	while (yields == before && clock_now - start < 10 * ADAPL_MS)
		poll_empty(1, POLL);
	assert_int_equal(yields, before + 1);
	return clock_now - start - yield_time;
}

static void alone_it_yields_once_a_millisecond(void **state)
{
	(void)state;
	for (int i = 0; i < 20; i++)
		poll_until_yield();
	assert_in_range(poll_until_yield(), ADAPL_MS, ADAPL_MS + 2000);
}

static void among_pollers_it_soon_yields_at_once(void **state)
{
	uint64_t polled = ADAPL_MS;

	(void)state;
	for (int i = 0; i < 20; i++) {
		/* Three others poll for as long, and each switch takes 2 microseconds. */
		yield_time = 3 * (polled + 2000);
		polled = poll_until_yield();
	}
	assert_in_range(polled, 0, 4000);
}

static void beside_computing_it_polls_for_an_eighth_of_a_slice(void **state)
{
	(void)state;
	yield_time = TIME_SLICE;
	poll_until_yield();
	assert_in_range(poll_until_yield(), TIME_SLICE / 8, TIME_SLICE / 8 + 2000);
}

static void computing_between_polls_never_yields(void **state)
{
	(void)state;
	poll_empty(100000, 3000);
	for (int bout = 0; bout < 1000; bout++) {
		clock_now += 100000;
		poll_empty(ADAPL_POLLS_PER_CHECK - 1, POLL);
	}
	assert_int_equal(yields, 0);
}

static void finding_work_never_yields(void **state)
{
	(void)state;
	for (int i = 0; i < 10000; i++) {
		poll_empty(2 * ADAPL_POLLS_PER_CHECK - 1, POLL);
		adapl_poll_found_work();
	}
	assert_int_equal(yields, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(alone_it_yields_once_a_millisecond, reset),
		cmocka_unit_test_setup(among_pollers_it_soon_yields_at_once, reset),
		cmocka_unit_test_setup(beside_computing_it_polls_for_an_eighth_of_a_slice, reset),
		cmocka_unit_test_setup(computing_between_polls_never_yields, reset),
		cmocka_unit_test_setup(finding_work_never_yields, reset),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
