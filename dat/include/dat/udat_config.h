/* SPDX-License-Identifier: BSD-2-Clause */
/* The version of the interface, and what a program asks of its provider. */
#ifndef DAT_1_UDAT_CONFIG_H
#define DAT_1_UDAT_CONFIG_H

#ifdef DAT_VERSION_MAJOR
#error "one source file cannot use the headers of both DAT 1.2 and DAT 2.0"
#endif
#define DAT_VERSION_MAJOR 1
#define DAT_VERSION_MINOR 2

/* Define this as DAT_TRUE, before any DAT header, to open only thread-safe adapters. */
#ifndef DAT_THREADSAFE
#define DAT_THREADSAFE DAT_FALSE
#endif

#endif
