/* SPDX-License-Identifier: BSD-2-Clause */
/* The memory that a server allows all of its clients together. */
#ifndef TOOL_BUDGET_H
#define TOOL_BUDGET_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* DAT cannot say what a provider allocates, so these are upper estimates, in bytes. */
enum {
	/* shm and tcp each buffer about 1 MiB of a connection's data. */
	TOOL_CONNECTION_COST = 1280 << 10,
	/* A connection that has no receive posted and no memory in its PZ. */
	TOOL_IDLE_CONNECTION_COST = 256 << 10,
	/* The stack that a thread touches, and its EVDs. */
	TOOL_THREAD_COST = 256 << 10,
};

/* The cost of the work requests in a queue, and of their completions. */
static inline uint64_t tool_queue_cost(uint64_t depth, uint64_t segments)
{
	return depth * (512 + 32 * segments);
}

struct tool_budget {
	pthread_mutex_t lock;
	pthread_cond_t released;
	uint64_t limit, used;
	uint64_t ending; /* the part of `used` whose clients have finished */
};

/* One client's share. It starts with only `budget` set. */
struct tool_reservation {
	struct tool_budget *budget;
	uint64_t bytes;
	bool ending;
};

/* Why a client does not fit. */
struct tool_shortage {
	uint64_t needed, others, limit;
};

struct tool_shortage_text {
	char text[192];
};

/* Reads the value of --max-memory. A bad one ends the program. */
uint64_t tool_parse_memory_limit(const char *text);
/* A `limit` of 0 means the default. */
void tool_budget_init(struct tool_budget *budget, uint64_t limit);
/* Adds to a share. It waits only for clients that are ending, and only if that would be enough. */
bool tool_reserve(struct tool_reservation *reservation, uint64_t bytes,
		  struct tool_shortage *shortage);
/* Call it before the client can exit, so that the next one is not refused during the clean-up. */
void tool_mark_ending(struct tool_reservation *reservation);
void tool_release(struct tool_reservation *reservation);
struct tool_shortage_text tool_describe_shortage(const struct tool_shortage *shortage);

#endif
