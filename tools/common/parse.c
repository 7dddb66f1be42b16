/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads numbers, times and names from a command line. */
#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/common/clock.h"
#include "tools/common/parse.h"

const char *tool_scan_number(const char *text, uint64_t *value)
{
	char *end;

	errno = 0;
	*value = strtoull(text, &end, 10);
	return isdigit((unsigned char)*text) && !errno ? end : NULL;
}

bool tool_scan_size(const char *text, uint64_t *size)
{
	static const char units[] = "KMG";
	const char *rest = tool_scan_number(text, size);
	const char *unit = rest && *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
	long shift = unit ? 10 * (unit - units + 1) : 0;

	if (!rest || rest[unit ? 1 : 0] || *size > UINT64_MAX >> shift)
		return false;
	*size <<= shift;
	return true;
}

uint64_t tool_parse_number(const char *what, const char *text, uint64_t min, uint64_t max)
{
	uint64_t value;
	const char *rest = tool_scan_number(text, &value);

	if (!rest || *rest || value < min || value > max)
		errx(EXIT_USAGE, "%s: '%s' is not a whole number from %" PRIu64 " to %" PRIu64,
		     what, text, min, max);
	return value;
}

/* The limit of an hour fits in a DAT_TIMEOUT. */
uint64_t tool_parse_seconds(const char *what, const char *text, double min)
{
	char *end;
	double seconds = strtod(text, &end);

	if (*end || !(seconds >= min && seconds <= 3600))
		errx(EXIT_USAGE, "%s: '%s' is not a number of seconds from %g to 3600", what, text,
		     min);
	return (uint64_t)(seconds * NS_PER_S);
}

unsigned int tool_parse_name(const char *what, const char *text, const char *const *names,
			     unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		if (!strcmp(text, names[i]))
			return i;
	fprintf(stderr, "%s: %s: '%s' is not one of", program_invocation_short_name, what, text);
	for (unsigned int i = 0; i < count; i++)
		fprintf(stderr, " %s%s", names[i], i + 1 < count ? "," : "\n");
	exit(EXIT_USAGE);
}
