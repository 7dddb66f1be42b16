/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Copying a long piece into bulk space. Where the two ends share a cache, ordinary stores are
 * best. Where they do not, each line has first to be taken from the reader, and stores that bypass
 * the cache are several times quicker. Threads move, so both ways are timed now and then.
 */
#include "providers/shm/ring.h"

#ifdef __x86_64__
#include <x86intrin.h>

enum {
	PIECES_PER_TRIAL = 32
};

static void bypass(char *to, const char *from, uint32_t length)
{
	uint32_t at;

	for (at = 0; at + 64 <= length; at += 64) {
		const __m128i *in = (const __m128i *)(from + at);
		__m128i a = _mm_loadu_si128(in), b = _mm_loadu_si128(in + 1);
		__m128i c = _mm_loadu_si128(in + 2), d = _mm_loadu_si128(in + 3);
		__m128i *out = (__m128i *)(to + at);

		_mm_stream_si128(out, a);
		_mm_stream_si128(out + 1, b);
		_mm_stream_si128(out + 2, c);
		_mm_stream_si128(out + 3, d);
	}
	soft_copy_short(to + at, from + at, length - at);
	/* Such stores would otherwise pass the slot's mark. */
	_mm_sfence();
}

static void copy(char *to, const char *from, uint32_t length, bool bypasses)
{
	if (bypasses)
		bypass(to, from, length);
	else
		memcpy(to, from, length);
}

/* An interrupt or a page fault spoils one trial, so the better of the last two counts. */
static void run_trial(struct shm_copier *copier, char *to, const char *from, uint32_t length,
		      bool bypasses)
{
	uint64_t start = __rdtsc(), cost;

	copy(to, from, length, bypasses);
	_mm_mfence();
	cost = (__rdtsc() - start) * 1024 / length;
	cost = MIN(cost, UINT32_MAX / 4);
	copier->cost[bypasses] = MIN(cost, copier->latest[bypasses]);
	copier->latest[bypasses] = cost;
	/* Bypassing slows the reader, so it begins with a clear gain, and ends with none. */
	if (copier->cost[true] && 2 * copier->cost[false] > 3 * copier->cost[true])
		copier->bypasses = true;
	else if (copier->cost[false] < copier->cost[true])
		copier->bypasses = false;
}

void shm_copy_long(struct shm_copier *copier, char *to, const char *from, uint32_t length)
{
	uint32_t number = ++copier->pieces;

	if (number % PIECES_PER_TRIAL)
		copy(to, from, length, copier->bypasses);
	else
		run_trial(copier, to, from, length, number / PIECES_PER_TRIAL % 2);
}

#else

void shm_copy_long(struct shm_copier *copier, char *to, const char *from, uint32_t length)
{
	(void)copier;
	memcpy(to, from, length);
}

#endif
