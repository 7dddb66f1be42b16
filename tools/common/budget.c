/* SPDX-License-Identifier: BSD-2-Clause */
/* Shares a server's memory limit among its clients. */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "tools/common/budget.h"
#include "tools/common/memory.h"
#include "tools/common/parse.h"

enum {
	MIB = 1 << 20,
	MIN_LIMIT_MIB = 4,
	CLEAN_UP_SECONDS = 5,
};

uint64_t tool_parse_memory_limit(const char *text)
{
	uint64_t limit;

	if (!tool_scan_size(text, &limit) || limit / MIB < MIN_LIMIT_MIB)
		errx(EXIT_USAGE, "--max-memory: '%s' is not a size of at least %dM", text,
		     MIN_LIMIT_MIB);
	return limit;
}

void tool_budget_init(struct tool_budget *budget, uint64_t limit)
{
	pthread_condattr_t attr;

	*budget = (struct tool_budget){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.limit = limit ? limit : tool_usable_memory() / 4,
	};
	pthread_condattr_init(&attr);
	pthread_condattr_setclock(&attr, CLOCK_MONOTONIC);
	pthread_cond_init(&budget->released, &attr);
	pthread_condattr_destroy(&attr);
}

bool tool_reserve(struct tool_reservation *reservation, uint64_t bytes,
		  struct tool_shortage *shortage)
{
	struct tool_budget *budget = reservation->budget;
	struct timespec deadline;
	bool fits;

	clock_gettime(CLOCK_MONOTONIC, &deadline);
	deadline.tv_sec += CLEAN_UP_SECONDS;
	pthread_mutex_lock(&budget->lock);
	while (bytes > budget->limit - budget->used &&
	       bytes <= budget->limit - budget->used + budget->ending)
		if (pthread_cond_timedwait(&budget->released, &budget->lock, &deadline))
			break;
	fits = bytes <= budget->limit - budget->used;
	if (fits) {
		budget->used += bytes;
		reservation->bytes += bytes;
	} else {
		*shortage = (struct tool_shortage){
			.needed = reservation->bytes + bytes,
			.others = budget->used - reservation->bytes,
			.limit = budget->limit,
		};
	}
	pthread_mutex_unlock(&budget->lock);
	return fits;
}

void tool_mark_ending(struct tool_reservation *reservation)
{
	struct tool_budget *budget = reservation->budget;

	if (reservation->ending)
		return;
	reservation->ending = true;
	pthread_mutex_lock(&budget->lock);
	budget->ending += reservation->bytes;
	pthread_mutex_unlock(&budget->lock);
}

void tool_release(struct tool_reservation *reservation)
{
	struct tool_budget *budget = reservation->budget;

	pthread_mutex_lock(&budget->lock);
	budget->used -= reservation->bytes;
	if (reservation->ending)
		budget->ending -= reservation->bytes;
	pthread_cond_broadcast(&budget->released);
	pthread_mutex_unlock(&budget->lock);
	*reservation = (struct tool_reservation){ .budget = budget };
}

static uint64_t mib_rounded_up(uint64_t bytes)
{
	return bytes / MIB + !!(bytes % MIB);
}

struct tool_shortage_text tool_describe_shortage(const struct tool_shortage *shortage)
{
	struct tool_shortage_text description;
	char others[64] = "";

	if (shortage->others)
		snprintf(others, sizeof(others), ", other clients hold %" PRIu64 " MiB",
			 mib_rounded_up(shortage->others));
	snprintf(description.text, sizeof(description.text),
		 "the client needs %" PRIu64 " MiB%s, and the server's limit is %" PRIu64
		 " MiB; raise its --max-memory",
		 mib_rounded_up(shortage->needed), others, shortage->limit / MIB);
	return description;
}
