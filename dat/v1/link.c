/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds libdat2's calls, which differ from this library's only in their symbol version. */
#include <dlfcn.h>

#include "dat/v1/layer.h"

struct dat2_calls dat2;

/* Refers to a symbol that 1.2 lacks, so that the linker records the dependency on libdat2. */
__attribute__((used)) static __typeof__(dat_extension_op) *const anchor = dat_extension_op;

__attribute__((constructor)) static void find_calls(void)
{
#define DAT_SYMBOL(name) dat2.name = dlvsym(RTLD_DEFAULT, "dat_" #name, "DAT_2.0")
#include <dat/dat_symbols.h>
}
