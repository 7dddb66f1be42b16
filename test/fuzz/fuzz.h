/* SPDX-License-Identifier: BSD-2-Clause */
/* What every fuzz target has: libFuzzer's entry points, and a way to report a finding. */
#ifndef FUZZ_H
#define FUZZ_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
/* For libFuzzer, and for functions that stand in for the C library's. */
#define VISIBLE __attribute__((visibility("default")))
#define REQUIRE(condition) ((condition) ? (void)0 : finding(__FILE__, __LINE__, #condition))

VISIBLE int LLVMFuzzerInitialize(int *argc, char ***argv);
VISIBLE int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

__attribute__((noreturn)) static inline void finding(const char *file, int line, const char *text)
{
	dprintf(STDERR_FILENO, "%s:%d: not true: %s\n", file, line, text);
	abort();
}

#endif
