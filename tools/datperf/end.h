/* SPDX-License-Identifier: BSD-2-Clause */
/* One end of a measurement: its adapter, its memory and its connection to the other end. */
#ifndef DATPERF_END_H
#define DATPERF_END_H

#include <sys/socket.h>

#include "tools/common/budget.h"
#include "tools/datperf/datperf.h"

enum {
	/* The largest control message. */
	PERF_CONTROL_SIZE = 64,
	/* Where in the control page the client tells a passive server that a batch has ended. */
	PERF_DONE_OFFSET = 2048,
};

/* What an adapter offers. Once connected, what both offer. */
struct perf_features {
	bool send_waits;
	bool read;
	bool immed;
};

/*
 * Each end has one registered region, laid out alike: a page for outgoing control messages, then
 * these buffers. Every transfer uses the start of the same two.
 */
enum perf_buffer {
	PERF_SOURCE, /* of sends, of writes and of the peer's reads */
	PERF_RECV,   /* of every receive */
	PERF_TARGET, /* of reads and of the peer's writes */
	PERF_BUFFERS
};

struct perf_end {
	DAT_EP_HANDLE ep;
	DAT_EVD_HANDLE recv_evd, request_evd, conn_evd;
	struct perf_setup setup;
	struct perf_features features;
	DAT_LMR_TRIPLET recv_segment;
	/* Requests are numbered from 1. Only number `next_signal` asks for a completion. */
	uint64_t posted, completed, next_signal;

	uint8_t *memory;
	DAT_LMR_CONTEXT lmr_context;
	DAT_RMR_CONTEXT rmr_context;
	DAT_VADDR peer_memory;
	DAT_RMR_CONTEXT peer_context;

	const char *peer; /* "client" or "server", for messages */
	uint64_t timeout_ns;
	const char *immed_mode;
	DAT_IA_HANDLE ia;
	DAT_IA_ATTR ia_attr;
	DAT_PZ_HANDLE pz;
	DAT_PZ_HANDLE idle_pz;	   /* has no memory, so that an idle connection can carry no data */
	struct tool_budget budget; /* a server's */
	DAT_EVD_HANDLE cr_evd;
	DAT_PSP_HANDLE psp;
};

/* end.c. Like everything that takes an end, these exit with a message when they fail. */
void perf_open(struct perf_end *end, const struct perf_options *options);
/* The bytes that an end needs for `setup`, with its idle connections. */
uint64_t perf_memory_needed(const struct perf_setup *setup);
/* Makes the memory, the EVDs and the endpoint that `setup` needs, and posts the receives. */
void perf_create_resources(struct perf_end *end, const struct perf_setup *setup);
DAT_EP_HANDLE perf_create_idle_ep(const struct perf_end *end);
void perf_close(struct perf_end *end);
_Noreturn void perf_timed_out(const struct perf_end *end);
_Noreturn void perf_peer_lost(const struct perf_end *end);

/* connect.c. A qualifier of 0 lets the adapter choose; perf_listen() returns the one in use. */
DAT_CONN_QUAL perf_listen(struct perf_end *end, DAT_CONN_QUAL qualifier);
void perf_accept(struct perf_end *end, uint64_t timeout_ns);
void perf_connect(struct perf_end *end, const struct perf_setup *setup, struct sockaddr *address,
		  DAT_CONN_QUAL qualifier);
void perf_await_disconnection(struct perf_end *end);

/* Posted receives: one window for the peer, and one whose credit is in flight. */
static inline uint32_t perf_recv_depth(const struct perf_setup *setup)
{
	return 2 * setup->window;
}

static inline size_t perf_offset(const struct perf_end *end, enum perf_buffer buffer)
{
	const size_t page = 4096; /* on any machine, since the peer computes it too */

	return page + buffer * ((end->setup.max_size + page - 1) / page * page);
}

static inline uint8_t *perf_buffer(const struct perf_end *end, enum perf_buffer buffer)
{
	return end->memory + perf_offset(end, buffer);
}

static inline DAT_LMR_TRIPLET perf_segment(const struct perf_end *end, const void *start,
					   uint32_t size)
{
	return (DAT_LMR_TRIPLET){ (uintptr_t)start, size, end->lmr_context };
}

static inline void perf_post_recv(struct perf_end *end)
{
	perf_check("dat_ep_post_recv",
		   dat_ep_post_recv(end->ep, 1, &end->recv_segment, (DAT_DTO_COOKIE){ 0 },
				    DAT_COMPLETION_DEFAULT_FLAG));
}

#endif
