/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A loop's timers, in a radix heap. A timer's bucket is the highest bit in which its time
 * differs from `base`, so starting and stopping cost the same however many there are. When the
 * lowest bucket falls due, its timers are spread over the buckets below it.
 */
#include "dapl/progress/loop.h"

static struct adapl_timer *timer_of(struct adapl_list *node)
{
	return adapl_container_of(node, struct adapl_timer, node);
}

void adapl_timers_init(struct adapl_timers *timers)
{
	for (size_t i = 0; i < ADAPL_TIMER_BUCKETS; i++)
		adapl_list_init(&timers->buckets[i].timers);
}

void adapl_timer_init(struct adapl_timer *timer, void (*expired)(struct adapl_timer *))
{
	timer->expired = expired;
	adapl_list_init(&timer->node);
}

static void insert(struct adapl_timers *timers, struct adapl_timer *timer)
{
	int index = 63 - __builtin_clzll((timer->due ^ timers->base) | 1);
	struct adapl_timer_bucket *bucket = &timers->buckets[index];

	adapl_list_del(&timer->node);
	if (adapl_list_empty(&bucket->timers) || timer->due < bucket->earliest)
		bucket->earliest = timer->due;
	adapl_list_add(&bucket->timers, &timer->node);
	timers->used |= UINT64_C(1) << index;
}

static void start(struct adapl_loop *loop, struct adapl_timer *timer, uint64_t due)
{
	adapl_assert(adapl_loop_is_locked(loop));
	timer->due = due;
	insert(&loop->timers, timer);
	if (due < loop->wakes_at)
		adapl_loop_wake(loop);
}

void adapl_timer_start(struct adapl_loop *loop, struct adapl_timer *timer, uint64_t delay)
{
	start(loop, timer, adapl_now() + delay);
}

void adapl_timer_start_roughly(struct adapl_loop *loop, struct adapl_timer *timer, uint64_t delay)
{
	uint64_t due = adapl_now() + delay;

	start(loop, timer, due - due % (delay / 16 + 1));
}

void adapl_timer_stop(struct adapl_timer *timer)
{
	adapl_list_del(&timer->node);
}

static struct adapl_timer_bucket *lowest_bucket(struct adapl_timers *timers)
{
	for (; timers->used; timers->used &= timers->used - 1) {
		struct adapl_timer_bucket *bucket = &timers->buckets[__builtin_ctzll(timers->used)];

		if (!adapl_list_empty(&bucket->timers))
			return bucket;
	}
	return NULL;
}

uint64_t adapl_timers_next(struct adapl_timers *timers)
{
	const struct adapl_timer_bucket *bucket = lowest_bucket(timers);

	return bucket ? bucket->earliest : ADAPL_NEVER;
}

void adapl_timers_run(struct adapl_timers *timers)
{
	struct adapl_timer_bucket *bucket;
	uint64_t now = adapl_now();

	while ((bucket = lowest_bucket(timers)) && bucket->earliest < now) {
		struct adapl_timer *timer = timer_of(bucket->timers.next);

		if (bucket == timers->buckets) {
			adapl_list_del(&timer->node);
			timer->expired(timer);
			continue;
		}
		timers->base = bucket->earliest;
		adapl_list_for_each(node, &bucket->timers)
			insert(timers, timer_of(node));
	}
}
