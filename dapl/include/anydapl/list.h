/* SPDX-License-Identifier: BSD-2-Clause */
/* Intrusive circular lists. A node that is on no list points to itself. */
#ifndef ADAPL_LIST_H
#define ADAPL_LIST_H

#include <stdbool.h>
#include <stddef.h>

#define adapl_container_of(ptr, type, member) ((type *)((char *)(ptr)-offsetof(type, member)))

/* The body may remove `node`, and no other. */
#define adapl_list_for_each(node, head)                                              \
	for (struct adapl_list * (node) = (head)->next, *node##_next = (node)->next; \
	     (node) != (head); (node) = node##_next, node##_next = (node)->next)

struct adapl_list {
	struct adapl_list *next, *prev;
};

static inline void adapl_list_init(struct adapl_list *node)
{
	node->next = node;
	node->prev = node;
}

static inline bool adapl_list_empty(const struct adapl_list *head)
{
	return head->next == head;
}

static inline bool adapl_list_linked(const struct adapl_list *node)
{
	return node->next != node;
}

/* Puts `node` before `at`: at the end of the list, if `at` is its head. */
static inline void adapl_list_add(struct adapl_list *at, struct adapl_list *node)
{
	node->next = at;
	node->prev = at->prev;
	at->prev->next = node;
	at->prev = node;
}

static inline void adapl_list_del(struct adapl_list *node)
{
	node->prev->next = node->next;
	node->next->prev = node->prev;
	adapl_list_init(node);
}

#endif
