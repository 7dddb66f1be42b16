/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the parts of the DAT 1.2 layer share. Here DAT1_ and dat1_ mark the names of version 1.2,
 * and DAT_ and dat_ those of 2.0.
 */
#ifndef DAT1_LAYER_H
#define DAT1_LAYER_H

#include <stdbool.h>

#include "dat/v1/convert.h"

/* Pointers to libdat2's calls. If called by name, they would resolve to this library's own. */
struct dat2_calls {
#define DAT_SYMBOL(name) __typeof__(dat_##name) *name /* NOLINT(bugprone-macro-parentheses) */
#include <dat/dat_symbols.h>
};

extern struct dat2_calls dat2 __attribute__((visibility("hidden")));

#define DAT1_PUBLISH_AS(function, name) __asm__(".symver " #function ", dat_" #name "@@DAT_1.2")
#define DAT1_PUBLISH(name) DAT1_PUBLISH_AS(dat1_##name, name)

static inline DAT1_RETURN dat1_error(DAT1_RETURN_TYPE type, DAT1_RETURN_SUBTYPE subtype)
{
	return DAT1_CLASS_ERROR | type | subtype;
}

static inline DAT1_RETURN dat1_no_memory(void)
{
	return dat1_error(DAT1_INSUFFICIENT_RESOURCES, DAT1_RESOURCE_MEMORY);
}

/* Clamps a size that is only an upper bound. */
static inline DAT_SEG_LENGTH dat1_clamp(DAT1_VLEN length)
{
	return length > UINT32_MAX ? UINT32_MAX : (DAT_SEG_LENGTH)length;
}

static inline DAT_LMR_TRIPLET dat1_new_segment(const DAT1_LMR_TRIPLET *old)
{
	return (DAT_LMR_TRIPLET){ old->virtual_address, dat1_clamp(old->segment_length),
				  old->lmr_context };
}

static inline DAT_CONTEXT dat1_new_cookie(DAT1_CONTEXT old)
{
	return (DAT_CONTEXT){ .as_64 = old.as_64 };
}

/* regions.c. The two that return bool fail for lack of memory. */
bool dat1_regions_open(DAT_IA_HANDLE ia);
void dat1_regions_close(DAT_IA_HANDLE ia);
bool dat1_region_add(DAT_IA_HANDLE ia, DAT_LMR_CONTEXT context, DAT_LMR_HANDLE lmr);
void dat1_region_remove(DAT_IA_HANDLE ia, DAT_LMR_CONTEXT context);
DAT_LMR_HANDLE dat1_region_find(DAT_IA_HANDLE ia, DAT_LMR_CONTEXT context);

#endif
