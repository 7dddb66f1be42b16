/* SPDX-License-Identifier: BSD-2-Clause */
/* DAT's basic types, on Linux. */
#ifndef DAT_1_DAT_PLATFORM_SPECIFIC_H
#define DAT_1_DAT_PLATFORM_SPECIFIC_H

#include <netinet/in.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h> /* programs expect to get it from here */
#include <sys/socket.h>
#include <sys/types.h>

typedef int DAT_COUNT;
typedef uint32_t DAT_UINT32;
typedef uint64_t DAT_UINT64;
typedef unsigned long long DAT_UVERYLONG;
typedef void *DAT_PVOID;
typedef DAT_UINT64 DAT_PADDR;

typedef struct sockaddr DAT_SOCK_ADDR;
typedef struct sockaddr_in6 DAT_SOCK_ADDR6;
#define DAT_AF_INET AF_INET
#define DAT_AF_INET6 AF_INET6

/* A buffer alignment that suits every provider. */
#ifndef DAT_OPTIMAL_ALIGNMENT
#define DAT_OPTIMAL_ALIGNMENT 256
#endif

/* An adapter's handle is a small number. */
#define DAT_IA_HANDLE_TO_UL(ia) ((unsigned long)(ia))
#define DAT_UL_TO_IA_HANDLE(number) ((DAT_IA_HANDLE)(number))

/* Annotations that programs and providers use in their own declarations. */
#define DAT_API
#define DAT_EXPORT extern
#ifndef IN
#define IN
#endif
#ifndef OUT
#define OUT
#endif
#ifndef INOUT
#define INOUT
#endif

#endif
