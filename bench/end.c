/* SPDX-License-Identifier: BSD-2-Clause */
/* Creating and connecting endpoints, and sending between them. */
#include "bench/end.h"

enum {
	SETUP_EVENTS = 256,
	SIGNAL_PERIOD = BENCH_MAX_WINDOW / 2,
};

struct bench_adapter bench_open(char *name)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	struct bench_adapter adapter;
	DAT_IA_ATTR attr;

	DAT(dat_ia_open(name, 8, &async_evd, &adapter.ia));
	DAT(dat_ia_query(adapter.ia, NULL, DAT_IA_FIELD_ALL, &attr, 0, NULL));
	DAT(dat_pz_create(adapter.ia, &adapter.pz));
	DAT(dat_evd_create(adapter.ia, SETUP_EVENTS, NULL, DAT_EVD_CR_FLAG, &adapter.requests));
	DAT(dat_evd_create(adapter.ia, SETUP_EVENTS, NULL, DAT_EVD_CONNECTION_FLAG,
			   &adapter.connections));
	adapter.address = attr.ia_address_ptr;
	return adapter;
}

DAT_EVD_HANDLE bench_create_evd(const struct bench_adapter *adapter, int endpoints)
{
	DAT_EVD_HANDLE evd;

	DAT(dat_evd_create(adapter->ia, endpoints * BENCH_EVENTS, NULL, DAT_EVD_DTO_FLAG, &evd));
	return evd;
}

struct bench_end bench_create_end(const struct bench_adapter *adapter, DAT_EVD_HANDLE transfers,
				  void *buffer, size_t size)
{
	const DAT_REGION_DESCRIPTION region = { .for_va = buffer };
	struct bench_end end = { .transfers = transfers };
	DAT_EP_ATTR limits = { .max_recv_dtos = BENCH_RECEIVES,
			       .max_request_dtos = BENCH_MAX_WINDOW,
			       .max_recv_iov = 1,
			       .max_request_iov = 1 };
	DAT_LMR_HANDLE lmr;

	DAT(dat_ep_create(adapter->ia, adapter->pz, transfers, transfers, adapter->connections,
			  &limits, &end.ep));
	DAT(dat_lmr_create(adapter->ia, DAT_MEM_TYPE_VIRTUAL, region, size, adapter->pz,
			   DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &lmr, &end.local.lmr_context,
			   &end.remote.rmr_context, NULL, NULL));
	end.local.virtual_address = end.remote.virtual_address = (uintptr_t)buffer;
	end.local.segment_length = end.remote.segment_length = size;
	return end;
}

DAT_EVENT bench_next_event(DAT_EVD_HANDLE evd)
{
	DAT_EVENT event;

	DAT(dat_evd_wait(evd, BENCH_TIMEOUT, 1, &event, NULL));
	return event;
}

DAT_CONN_QUAL bench_listen(const struct bench_adapter *adapter)
{
	DAT_CONN_QUAL qualifier;
	DAT_PSP_HANDLE psp;

	DAT(dat_psp_create_any(adapter->ia, &qualifier, adapter->requests, DAT_PSP_CONSUMER_FLAG,
			       &psp));
	return qualifier;
}

void bench_connect(const struct bench_adapter *adapter, const struct bench_end *end,
		   DAT_CONN_QUAL qualifier)
{
	DAT(dat_ep_connect(end->ep, adapter->address, qualifier, BENCH_TIMEOUT, 0, NULL,
			   DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
}

void bench_accept(const struct bench_adapter *adapter, const struct bench_end *end)
{
	DAT_EVENT event = bench_next_event(adapter->requests);

	DAT(dat_cr_accept(event.event_data.cr_arrival_event_data.cr_handle, end->ep, 0, NULL));
}

void bench_await_connection(const struct bench_adapter *adapter)
{
	if (bench_next_event(adapter->connections).event_number != DAT_CONNECTION_EVENT_ESTABLISHED)
		errx(1, "cannot connect");
}

static void poll_event(DAT_EVD_HANDLE evd, DAT_EVENT *event)
{
	double deadline = 0;

	for (unsigned int polls = 1; dat_evd_dequeue(evd, event); polls++) {
		if (polls % 65536)
			continue;
		if (!deadline)
			deadline = bench_now() + BENCH_TIMEOUT;
		else if (bench_now() > deadline)
			errx(1, "timed out waiting for a completion");
	}
}

/* The completion may be another endpoint's. Its cookie points to the count that it raises. */
static void take_completion(const struct bench_end *end)
{
	DAT_EVENT event;
	const DAT_DTO_COMPLETION_EVENT_DATA *dto = &event.event_data.dto_completion_event_data;
	uint64_t *count;

	if (end->blocking)
		event = bench_next_event(end->transfers);
	else
		poll_event(end->transfers, &event);
	if (dto->status != DAT_DTO_SUCCESS)
		errx(1, "a transfer failed");
	count = dto->user_cookie.as_ptr;
	++*count;
}

void bench_post_recv(struct bench_end *end, DAT_LMR_TRIPLET *destination)
{
	DAT(dat_ep_post_recv(end->ep, 1, destination, (DAT_DTO_COOKIE){ .as_ptr = &end->received },
			     DAT_COMPLETION_DEFAULT_FLAG));
}

void bench_send(struct bench_end *end, DAT_LMR_TRIPLET *source)
{
	DAT_COMPLETION_FLAGS flags = DAT_COMPLETION_SUPPRESS_FLAG;

	while (end->sent - end->completed * SIGNAL_PERIOD == BENCH_MAX_WINDOW)
		take_completion(end);
	if (++end->sent % SIGNAL_PERIOD == 0)
		flags = DAT_COMPLETION_DEFAULT_FLAG;
	DAT(dat_ep_post_send(end->ep, 1, source, (DAT_DTO_COOKIE){ .as_ptr = &end->completed },
			     flags));
}

void bench_recv(struct bench_end *end)
{
	while (end->received == end->consumed)
		take_completion(end);
	end->consumed++;
}
