/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Delayed acknowledgement. Where the consumer usually answers its input at once, an acknowledgement
 * waits a moment, so that the answer can carry it. Times are those of adapl_now().
 */
#ifndef SOFT_DELAY_H
#define SOFT_DELAY_H

#include <anydapl/services.h>

enum {
	/* Nanoseconds after the latest input: an answer is prompt until then, and awaited. */
	SOFT_ACK_DELAY = 10000,
	/* Prompt answers in a row, before acknowledgements are delayed. */
	SOFT_PROMPT_ANSWERS = 4,
};

/* It starts zeroed. */
struct soft_ack_delay {
	uint64_t input_at; /* of the latest input; 0 once a post has followed it */
	unsigned int prompt_answers;
};

static inline bool soft_delay_expired(const struct soft_ack_delay *delay, uint64_t now)
{
	return now - delay->input_at >= SOFT_ACK_DELAY;
}

/* Inputs that follow each other closely, such as a write and its flag, may share an answer. */
static inline void soft_delay_input(struct soft_ack_delay *delay, uint64_t now)
{
	if (delay->input_at && soft_delay_expired(delay, now))
		delay->prompt_answers = 0;
	delay->input_at = now;
}

/* Follows an acknowledgement: the consumer could not answer while that was being sent. */
static inline void soft_delay_restart(struct soft_ack_delay *delay)
{
	if (delay->input_at)
		delay->input_at = adapl_now();
}

/* Precedes the transmission of each post. */
static inline void soft_delay_answer(struct soft_ack_delay *delay)
{
	if (!delay->input_at)
		return;
	if (soft_delay_expired(delay, adapl_now()))
		delay->prompt_answers = 0;
	else if (delay->prompt_answers < SOFT_PROMPT_ANSWERS)
		delay->prompt_answers++;
	delay->input_at = 0;
}

static inline bool soft_delay_expects_answer(const struct soft_ack_delay *delay)
{
	return delay->prompt_answers == SOFT_PROMPT_ANSWERS;
}

#endif
