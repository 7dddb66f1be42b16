/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How a case is declared, and how it passes, fails or skips. To add a topic, write cases/TOPIC.c,
 * include fixture.h and list the file in Makefile.include; its cases are named TOPIC.NAME.
 *
 * Every case has its own process. A failed check ends it, so nothing needs unwinding.
 */
#ifndef CONFORM_HARNESS_H
#define CONFORM_HARNESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <dat2/dat_anydapl.h>

struct side;

enum layout {
	ALONE,
	TWO_THREADS,
	TWO_PROCESSES,
};

struct test {
	const char *file;
	int line;
	const char *function;
	enum layout layout;
	void (*body)(struct side *s);
	char *name;
	char *known_fault;
};

void add_test(struct test test);

#define REGISTER(fn, how)                                               \
	__attribute__((constructor)) static void add_##fn##_##how(void) \
	{                                                               \
		add_test((struct test){ .file = __FILE__,               \
					.line = __LINE__,               \
					.function = #fn,                \
					.layout = (how),                \
					.body = case_##fn });           \
	}
#define BODY(fn) static void case_##fn(__attribute__((unused)) struct side *s)

/* One thread, which gets `s` from open_side() and may open more. */
#define CASE(fn)  \
	BODY(fn); \
	REGISTER(fn, ALONE) BODY(fn)
/*
 * Both ends run the body at once, each with its own `s`, and `s->active` tells them apart. This
 * makes two cases, NAME/threads and NAME/processes.
 */
#define PAIR(fn)  \
	BODY(fn); \
	REGISTER(fn, TWO_THREADS) REGISTER(fn, TWO_PROCESSES) BODY(fn)
/* As PAIR, for what makes sense only between processes. */
#define PROCESS_PAIR(fn) \
	BODY(fn);        \
	REGISTER(fn, TWO_PROCESSES) BODY(fn)

extern char *adapter_name;
/* How long to wait for something that must happen, in microseconds. */
extern DAT_TIMEOUT max_wait;
/* Optional. Each process of a case calls it first. */
extern void (*prepare_process)(bool active);

/*
 * Failures, crashes and hangs are reported at the last line marked. The fixtures leave the mark
 * alone, so that it stays on the line of the case that called them.
 */
void mark_line(const char *file, int line);
#ifdef FIXTURE_SOURCE
#define AT(call) (call)
#else
#define AT(call) (mark_line(__FILE__, __LINE__), (call))
#endif

/* Says what a loop is working on; printed only if the case fails. */
__attribute__((format(printf, 1, 2))) void trying(const char *format, ...);
__attribute__((format(printf, 1, 2), noreturn)) void fail(const char *format, ...);
/* Only for a feature that the provider's attributes say is absent. */
__attribute__((format(printf, 1, 2), noreturn)) void skip(const char *format, ...);
/* Restarts the watchdog, in a case that is meant to be long. */
void still_going(void);
/* Kills this process, as a crash would. The other process decides the case's result. */
__attribute__((noreturn)) void die(void);

enum {
	ANY_SUBTYPE = -1
};
void check_return(const char *call, DAT_RETURN seen, DAT_RETURN_TYPE type, int subtype);
void check_range(const char *what, int64_t seen, int64_t least, int64_t most);
void check_equal(const char *what, uint64_t seen, uint64_t expected);
void check_named(const char *what, int seen, int expected, const char *(*name)(int));
void check_text(const char *what, const char *seen, const char *expected);

#define FAIL(...) AT(fail(__VA_ARGS__))
#define CHECK(condition) AT((condition) ? (void)0 : fail("not true: %s", #condition))
#define OK(call) AT(check_return(#call, (call), DAT_SUCCESS, ANY_SUBTYPE))
#define FAILS(call, type) AT(check_return(#call, (call), (type), ANY_SUBTYPE))
#define FAILS_WITH(call, type, subtype) AT(check_return(#call, (call), (type), (subtype)))
/* For integers, handles and pointers. */
#define EQ(seen, expected) AT(check_equal(#seen, (uint64_t)(seen), (uint64_t)(expected)))
#define BETWEEN(seen, least, most) \
	AT(check_range(#seen, (int64_t)(seen), (int64_t)(least), (int64_t)(most)))
#define AT_LEAST(seen, least) BETWEEN(seen, least, INT64_MAX)
/* `name` is one of the functions below. */
#define EQ_NAMED(seen, expected, name) AT(check_named(#seen, (int)(seen), (int)(expected), (name)))
#define EQ_TEXT(seen, expected) AT(check_text(#seen, (seen), (expected)))

const char *event_name(int number);
const char *status_name(int status);
const char *state_name(int state);
const char *operation_name(int operation);

#endif
