/* SPDX-License-Identifier: BSD-2-Clause */
/* The version of the interface, and what a program asks of its provider. */
#ifndef _UDAT_CONFIG_H_
#define _UDAT_CONFIG_H_

#define DAT_VERSION_MAJOR 2
#define DAT_VERSION_MINOR 0

/* Define this as DAT_TRUE, before any DAT header, to open only thread-safe adapters. */
#ifndef DAT_THREADSAFE
#define DAT_THREADSAFE DAT_FALSE
#endif

/* Always on, so there is one layout of every structure. */
#ifndef DAT_EXTENSIONS
#define DAT_EXTENSIONS 1
#endif

#endif
