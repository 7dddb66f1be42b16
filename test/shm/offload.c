/* SPDX-License-Identifier: BSD-2-Clause */
/* Which way a stream of writes takes, on a simulated clock. Times are in nanoseconds. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "providers/shm/offload.h"

enum {
	WRITES = 200000,
	PUSH = 2000,
	RING = 500,
	WAKE_UP = 20000,
	TIME_SLICE = 3000000,
};

static struct shm_offload offload;
static uint64_t clock_now;
static uint32_t position;

uint64_t adapl_now(void)
{
	return clock_now;
}

static int reset(void **state)
{
	(void)state;
	offload = (struct shm_offload){ 0 };
	clock_now = ADAPL_MS;
	position = 0;
	return 0;
}

/* One write, which takes `by_ring` if it goes through the ring. */
static void write_once(uint64_t by_ring)
{
	uint64_t began;

	if (offload.active && shm_keep_offloading(&offload, position)) {
		position++;
		clock_now += by_ring;
		return;
	}
	began = shm_time_push(&offload);
	clock_now += PUSH;
	if (began)
		shm_consider_offload(&offload, began, position);
}

/* Returns the mean time of a write. */
static uint64_t stream(uint64_t by_ring)
{
	uint64_t start = clock_now;

	for (int i = 0; i < WRITES; i++)
		write_once(by_ring);
	return (clock_now - start) / WRITES;
}

static void a_stream_takes_the_ring(void **state)
{
	(void)state;
	assert_in_range(stream(RING), RING, RING + RING / 20);
}

static void writes_between_other_work_are_all_pushed(void **state)
{
	(void)state;
	for (int i = 0; i < WRITES; i++) {
		write_once(RING);
		clock_now += PUSH;
	}
	assert_int_equal(position, 0);
}

static void a_wake_up_for_each_write_costs_little(void **state)
{
	(void)state;
	assert_in_range(stream(WAKE_UP), PUSH, PUSH + PUSH / 20);
}

/* The thread runs for one time slice, and then the target's program for the next. */
static void a_busy_target_keeps_its_processor(void **state)
{
	uint64_t start = clock_now;

	(void)state;
	for (int i = 0; i < 10 * WRITES; i++)
		write_once((position + 1) % (TIME_SLICE / RING) ? RING : TIME_SLICE);
	assert_in_range((uint64_t)position * RING, 1, (clock_now - start) / 20);
}

static void a_long_pause_is_soon_forgotten(void **state)
{
	(void)state;
	stream(RING);
	clock_now += 60000 * ADAPL_MS;
	stream(RING);
	assert_int_equal(stream(RING), RING);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(a_stream_takes_the_ring, reset),
		cmocka_unit_test_setup(writes_between_other_work_are_all_pushed, reset),
		cmocka_unit_test_setup(a_wake_up_for_each_write_costs_little, reset),
		cmocka_unit_test_setup(a_busy_target_keeps_its_processor, reset),
		cmocka_unit_test_setup(a_long_pause_is_soon_forgotten, reset),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
