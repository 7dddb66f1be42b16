/* SPDX-License-Identifier: BSD-2-Clause */
/* Ranges of memory that do not overlap, in a tree by address. */
#ifndef ADAPL_SPAN_H
#define ADAPL_SPAN_H

#include <search.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct adapl_span {
	void *addr;
	size_t length;
};

/* Empty when zeroed. */
struct adapl_spans {
	void *root;
};

/* Spans that overlap are equal. */
static inline int adapl_span_order(const void *left, const void *right)
{
	const struct adapl_span *a = left, *b = right;
	uintptr_t first = (uintptr_t)a->addr, second = (uintptr_t)b->addr;

	if (first < second)
		return second - first < a->length ? 0 : -1;
	return first - second < b->length ? 0 : 1;
}

/* Returns false if there is no memory. */
static inline bool adapl_span_add(struct adapl_spans *spans, struct adapl_span *span)
{
	return tsearch(span, &spans->root, adapl_span_order);
}

static inline void adapl_span_remove(struct adapl_spans *spans, struct adapl_span *span)
{
	tdelete(span, &spans->root, adapl_span_order);
}

/* Any one that overlaps the range, or NULL. */
static inline struct adapl_span *adapl_span_find(const struct adapl_spans *spans, void *addr,
						 size_t length)
{
	const struct adapl_span range = { addr, length };
	struct adapl_span **found = length ? tfind(&range, &spans->root, adapl_span_order) : NULL;

	return found ? *found : NULL;
}

#endif
