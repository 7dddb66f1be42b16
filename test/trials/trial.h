/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What trials need beside the conformance suite's fixtures: size, random numbers, processes and
 * resource usage.
 */
#ifndef TRIALS_TRIAL_H
#define TRIALS_TRIAL_H

#include "test/conformance/fixture.h"

enum {
	SECOND = 1000000
};

/* trial.c */

/* Whether TRIAL_SIZE is "full". */
bool full_size(void);
unsigned int trial_size(unsigned int brief, unsigned int full);
/* A hash: the same input always gives the same pseudo-random output. */
uint64_t hash64(uint64_t number);
/* The next pseudo-random number of the sequence that TRIAL_SEED selects. */
uint64_t draw(void);
uint64_t draw_below(uint64_t limit);
/* From 1 to `most`, with every order of magnitude as likely as the next. */
uint64_t spread(uint64_t chance, uint64_t most);
/* As fork_child(). The child has a sequence of its own, and its failures name `role`. */
pid_t spawn(const char *role);
/* Zeroed memory that later children share. */
void *shared_memory(size_t size);
/* Has the kernel send this process a signal after so many microseconds, wherever it then is. */
void signal_self(int signal, uint64_t delay);
/* A line of the trial's results. */
__attribute__((format(printf, 1, 2))) void report(const char *format, ...);
/* Removes the expected warnings from the case's log. */
void forget_messages(void);
/* Raises the limit on descriptors, or skips. */
void need_descriptors(unsigned int count);

/* usage.c */

struct usage {
	long descriptors, threads;
	long shared_mappings;
	long pss; /* bytes, without mapped programs and libraries */
};

struct usage usage(void);
/* Descriptors, threads and shared mappings soon are no more than `before`. */
void expect_nothing_left(struct usage before);
/* If it may, gives this thread and its children an empty /dev/shm, which is also their TMPDIR. */
bool watch_files(void);
void expect_no_files(void);
/* A sanitizer's allocator and shadow memory would be measured with the provider. */
bool memory_is_measurable(void);
bool uses_tls(const struct side *s);

#ifndef FIXTURE_SOURCE
#define expect_nothing_left(...) AT(expect_nothing_left(__VA_ARGS__))
#endif

#endif
