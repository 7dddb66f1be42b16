/* SPDX-License-Identifier: BSD-2-Clause */
/* The checks, and how a case says where and why it ended. */
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <unistd.h>

#include "test/conformance/runner.h"

static _Thread_local struct place own_place = { .role = "" };
static _Thread_local struct place *shared_place;

static struct place *here(void)
{
	return shared_place ? shared_place : &own_place;
}

void take_place(bool active, const char *role)
{
	shared_place = &progress->place[active];
	shared_place->role = role;
}

void print_place(int fd, const struct place *place, const char *message)
{
	dprintf(fd, "%s:%d: %s%s%s%s%s\n", place->file ? basename(place->file) : "?", place->line,
		place->role ? place->role : "", message, *place->trying ? " (trying " : "",
		place->trying, *place->trying ? ")" : "");
}

void mark_line(const char *file, int line)
{
	here()->file = file;
	here()->line = line;
}

void trying(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(here()->trying, sizeof(here()->trying), format, args);
	va_end(args);
}

void fail(const char *format, ...)
{
	char message[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	fflush(stdout);
	print_place(STDERR_FILENO, here(), message);
	_exit(FAILED);
}

void skip(const char *format, ...)
{
	char reason[sizeof(*progress->skip_reason)] = "";
	va_list args;

	va_start(args, format);
	vsnprintf(reason, sizeof(reason), format, args);
	va_end(args);
	memcpy(progress->skip_reason[here() == &progress->place[true]], reason, sizeof(reason));
	_exit(SKIPPED);
}

void die(void)
{
	here()->dying = true;
	raise(SIGKILL);
	_exit(FAILED);
}

static void name_return(char *text, size_t size, DAT_RETURN value)
{
	const char *type, *subtype;

	if (dat_strerror(value, &type, &subtype) != DAT_SUCCESS)
		snprintf(text, size, "%#x", value);
	else if (DAT_GET_SUBTYPE(value))
		snprintf(text, size, "%s/%s", type, subtype);
	else
		snprintf(text, size, "%s", type);
}

void check_return(const char *call, DAT_RETURN seen, DAT_RETURN_TYPE type, int subtype)
{
	DAT_RETURN expected = type | (subtype == ANY_SUBTYPE ? 0 : (DAT_RETURN)subtype);
	char expected_name[128], seen_name[128];

	if (seen == expected || (type != DAT_SUCCESS && DAT_GET_TYPE(seen) == type &&
				 (subtype == ANY_SUBTYPE || (int)DAT_GET_SUBTYPE(seen) == subtype)))
		return;
	name_return(expected_name, sizeof(expected_name), expected);
	name_return(seen_name, sizeof(seen_name), seen);
	fail("%s: expected %s, seen %s", call, expected_name, seen_name);
}

void check_range(const char *what, int64_t seen, int64_t least, int64_t most)
{
	if (seen < least)
		fail("%s: expected at least %" PRId64 ", seen %" PRId64, what, least, seen);
	if (seen > most)
		fail("%s: expected at most %" PRId64 ", seen %" PRId64, what, most, seen);
}

void check_equal(const char *what, uint64_t seen, uint64_t expected)
{
	if (seen != expected)
		fail("%s: expected %" PRIu64 " (%#" PRIx64 "), seen %" PRIu64 " (%#" PRIx64 ")",
		     what, expected, expected, seen, seen);
}

void check_named(const char *what, int seen, int expected, const char *(*name)(int))
{
	if (seen != expected)
		fail("%s: expected %s, seen %s (%#x)", what, name(expected), name(seen), seen);
}

void check_text(const char *what, const char *seen, const char *expected)
{
	if (!seen || strcmp(seen, expected) != 0)
		fail("%s: expected '%s', seen '%s'", what, expected, seen ? seen : "(null)");
}
