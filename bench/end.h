/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint with one registered buffer. A function that fails exits with a message. */
#ifndef BENCH_END_H
#define BENCH_END_H

#include <err.h>
#include <stdbool.h>

#include <dat2/udat.h>

#include "bench/util.h"

#define DAT(call) ((call) ? errx(1, "%s failed", #call) : (void)0)

enum {
	BENCH_MAX_WINDOW = 32,
	BENCH_RECEIVES = 2,
	/* The most completions that one endpoint can have on its EVD. */
	BENCH_EVENTS = BENCH_MAX_WINDOW + BENCH_RECEIVES,
	BENCH_TIMEOUT = 60000000,
};

struct bench_adapter {
	DAT_IA_HANDLE ia;
	DAT_PZ_HANDLE pz;
	DAT_IA_ADDRESS_PTR address;
	DAT_EVD_HANDLE requests, connections;
};

struct bench_end {
	DAT_EVD_HANDLE transfers;
	DAT_EP_HANDLE ep;
	DAT_LMR_TRIPLET local;
	DAT_RMR_TRIPLET remote;
	bool blocking; /* bench_send() and bench_recv() wait instead of polling */
	/* Counts for bench_send() and bench_recv(). */
	uint64_t sent, completed, received, consumed;
};

struct bench_adapter bench_open(char *name);
/* A DTO EVD for that many endpoints. */
DAT_EVD_HANDLE bench_create_evd(const struct bench_adapter *adapter, int endpoints);
/* `remote` describes the end's own buffer, until the caller replaces it with the peer's. */
struct bench_end bench_create_end(const struct bench_adapter *adapter, DAT_EVD_HANDLE transfers,
				  void *buffer, size_t size);

DAT_CONN_QUAL bench_listen(const struct bench_adapter *adapter);
/* Connects to the adapter's own address. bench_await_connection() follows each of these two. */
void bench_connect(const struct bench_adapter *adapter, const struct bench_end *end,
		   DAT_CONN_QUAL qualifier);
void bench_accept(const struct bench_adapter *adapter, const struct bench_end *end);
void bench_await_connection(const struct bench_adapter *adapter);
DAT_EVENT bench_next_event(DAT_EVD_HANDLE evd);

/* Posts a receive. The end must not move afterwards. */
void bench_post_recv(struct bench_end *end, DAT_LMR_TRIPLET *destination);
/* Posts a send. Two in each window are signaled. */
void bench_send(struct bench_end *end, DAT_LMR_TRIPLET *source);
/* Takes completions until the end has a message. The caller reposts. */
void bench_recv(struct bench_end *end);

static inline void bench_reap(const struct bench_end *end)
{
	DAT_EVENT event;

	if (dat_evd_dequeue(end->transfers, &event))
		DAT(dat_evd_wait(end->transfers, DAT_TIMEOUT_INFINITE, 1, &event, NULL));
	if (event.event_data.dto_completion_event_data.status != DAT_DTO_SUCCESS)
		errx(1, "a transfer failed");
}

#endif
