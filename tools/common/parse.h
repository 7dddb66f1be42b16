/* SPDX-License-Identifier: BSD-2-Clause */
/* Values on a command line. A bad one ends the program, with a message that starts with `what`. */
#ifndef TOOL_PARSE_H
#define TOOL_PARSE_H

#include <stdbool.h>
#include <stdint.h>

enum {
	EXIT_USAGE = 2
};

/* Reads the digits that start `text`, and returns what follows them, or NULL. */
const char *tool_scan_number(const char *text, uint64_t *value);
/* Whether all of `text` is a number of bytes, or of K, M or G in powers of 1024. */
bool tool_scan_size(const char *text, uint64_t *size);
uint64_t tool_parse_number(const char *what, const char *text, uint64_t min, uint64_t max);
/* Returns nanoseconds. */
uint64_t tool_parse_seconds(const char *what, const char *text, double min);
/* Returns an index into `names`. */
unsigned int tool_parse_name(const char *what, const char *text, const char *const *names,
			     unsigned int count);

#endif
