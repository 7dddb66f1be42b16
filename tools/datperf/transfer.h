/* SPDX-License-Identifier: BSD-2-Clause */
/* Posting and waiting: the inline steps of the measured loops. Slow paths are in transfer.c. */
#ifndef DATPERF_TRANSFER_H
#define DATPERF_TRANSFER_H

#include "tools/datperf/end.h"

#define PERF_INLINE static inline __attribute__((always_inline))

/* A request that can be posted repeatedly. */
struct perf_request {
	enum perf_op op;
	DAT_LMR_TRIPLET local;
	DAT_RMR_TRIPLET remote;
};

/* What every write with immediate data carries. Its bytes differ, so that a swap shows. */
enum {
	PERF_IMMED_VALUE = 0x01020304
};

/* Called periodically in a long wait. `since` starts as 0. Exits on a timeout or disconnection. */
void perf_still_waiting(const struct perf_end *end, uint64_t *since);
_Noreturn void perf_transfer_failed(const struct perf_end *end, DAT_DTO_COMPLETION_STATUS status);
void perf_block(const struct perf_end *end, DAT_EVD_HANDLE evd, DAT_EVENT *event);

PERF_INLINE void perf_poll(const struct perf_end *end, DAT_EVD_HANDLE evd, DAT_EVENT *event)
{
	uint64_t since = 0;

	for (unsigned int polls = 1;; polls++) {
		DAT_RETURN ret = dat_evd_dequeue(evd, event);

		if (ret == DAT_SUCCESS)
			return;
		if (DAT_GET_TYPE(ret) != DAT_QUEUE_EMPTY)
			perf_dat_failed("dat_evd_dequeue", ret);
		if (polls % 4096 == 0)
			perf_still_waiting(end, &since);
	}
}

/* Spins, without calling the library, until the peer has written `value` to `byte`. */
PERF_INLINE void perf_await_byte(const struct perf_end *end, const uint8_t *byte, uint8_t value)
{
	uint64_t since = 0;

	/* Pairs with the provider's barrier before it stores the tail of a write. */
	for (unsigned int spins = 1; __atomic_load_n(byte, __ATOMIC_ACQUIRE) != value; spins++)
		if (spins % 65536 == 0)
			perf_still_waiting(end, &since);
}

/* The same, but takes completions meanwhile, as the progress loop of an MPI library does. */
PERF_INLINE void perf_poll_byte(struct perf_end *end, const uint8_t *byte, uint8_t value)
{
	uint64_t since = 0;
	DAT_EVENT event;
	const DAT_DTO_COMPLETION_EVENT_DATA *dto = &event.event_data.dto_completion_event_data;

	/* Pairs with the same barrier. */
	for (unsigned int polls = 1; __atomic_load_n(byte, __ATOMIC_ACQUIRE) != value; polls++) {
		if (dat_evd_dequeue(end->request_evd, &event) == DAT_SUCCESS) {
			if (dto->status != DAT_DTO_SUCCESS)
				perf_transfer_failed(end, dto->status);
			end->completed = dto->user_cookie.as_64;
		}
		if (polls % 4096 == 0)
			perf_still_waiting(end, &since);
	}
}

PERF_INLINE const DAT_DTO_COMPLETION_EVENT_DATA *perf_await(const struct perf_end *end,
							    DAT_EVD_HANDLE evd, DAT_EVENT *event)
{
	const DAT_DTO_COMPLETION_EVENT_DATA *dto = &event->event_data.dto_completion_event_data;

	if (end->setup.wait == PERF_BLOCK)
		perf_block(end, evd, event);
	else
		perf_poll(end, evd, event);
	if (dto->status != DAT_DTO_SUCCESS)
		perf_transfer_failed(end, dto->status);
	return dto;
}

/* Takes completions until at most `outstanding` requests are left. */
PERF_INLINE void perf_reap(struct perf_end *end, uint32_t outstanding)
{
	DAT_EVENT event;

	while (end->posted - end->completed > outstanding)
		end->completed = perf_await(end, end->request_evd, &event)->user_cookie.as_64;
}

/* Follows each perf_post(), so that the next need not wait. */
PERF_INLINE void perf_await_slot(struct perf_end *end)
{
	perf_reap(end, end->setup.window - 1);
}

/* Two requests in each window ask for a completion, and so does any that is `signaled`. */
PERF_INLINE void perf_post(struct perf_end *end, struct perf_request *request, bool signaled)
{
	DAT_COMPLETION_FLAGS flags = DAT_COMPLETION_SUPPRESS_FLAG;
	DAT_DTO_COOKIE cookie = { .as_64 = ++end->posted };
	DAT_LMR_TRIPLET *local = &request->local;
	DAT_RMR_TRIPLET *remote = &request->remote;

	if (signaled || end->posted == end->next_signal) {
		flags = DAT_COMPLETION_DEFAULT_FLAG;
		end->next_signal = end->posted + (end->setup.window + 1) / 2;
	}
	if (request->op == PERF_SEND)
		perf_check("dat_ep_post_send", dat_ep_post_send(end->ep, 1, local, cookie, flags));
	else if (request->op == PERF_WRITE)
		perf_check("dat_ep_post_rdma_write",
			   dat_ep_post_rdma_write(end->ep, 1, local, cookie, remote, flags));
	else if (request->op == PERF_READ)
		perf_check("dat_ep_post_rdma_read",
			   dat_ep_post_rdma_read(end->ep, 1, local, cookie, remote, flags));
	else
		perf_check("dat_ib_post_rdma_write_immed",
			   dat_ib_post_rdma_write_immed(end->ep, 1, local, cookie, remote,
							PERF_IMMED_VALUE, flags));
}

#endif
