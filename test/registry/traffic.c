/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * traffic ADAPTER PEER-ADAPTER refused|carried|unclosed|mapped: makes posts that are refused, or
 * known transfers, to test the traces. It prints nothing itself.
 */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <dat2/dat_anydapl.h>

#define TIMEOUT_US 60000000
#define SMALL 8
#define LARGE (1 << 20)

struct end {
	DAT_IA_HANDLE ia;
	DAT_IA_ATTR attr;
	DAT_PZ_HANDLE pz;
	DAT_EVD_HANDLE evd;
	DAT_EP_HANDLE ep;
	DAT_LMR_HANDLE lmr;
	DAT_LMR_TRIPLET local;
	DAT_RMR_TRIPLET remote;
};

static const DAT_DTO_COOKIE cookie;
static struct end client, server;

static void must(DAT_RETURN ret)
{
	if (ret)
		abort();
}

static void refused(DAT_RETURN ret, DAT_RETURN_TYPE type)
{
	must(DAT_GET_TYPE(ret) != type);
}

static DAT_EVENT_DATA await(const struct end *end, DAT_EVENT_NUMBER number)
{
	DAT_EVENT event;
	DAT_COUNT more;

	must(dat_evd_wait(end->evd, TIMEOUT_US, 1, &event, &more));
	must(event.event_number != number);
	return event.event_data;
}

static void complete(const struct end *end)
{
	must(await(end, DAT_DTO_COMPLETION_EVENT).dto_completion_event_data.status);
}

static void open_end(struct end *end, char *name, char *memory)
{
	const DAT_EP_ATTR attr = {
		.service_type = DAT_SERVICE_TYPE_RC,
		.max_message_size = LARGE,
		.max_rdma_size = LARGE,
		.max_recv_dtos = 2,
		.max_request_dtos = 2,
		.max_recv_iov = 1,
		.max_request_iov = 1,
		.max_rdma_read_in = 1,
		.max_rdma_read_out = 1,
	};
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_PVOID address = memory;

	must(dat_ia_open(name, 8, &async_evd, &end->ia));
	must(dat_ia_query(end->ia, NULL, DAT_IA_FIELD_ALL, &end->attr, 0, NULL));
	must(dat_pz_create(end->ia, &end->pz));
	must(dat_evd_create(end->ia, 16, DAT_HANDLE_NULL,
			    DAT_EVD_DTO_FLAG | DAT_EVD_CONNECTION_FLAG | DAT_EVD_CR_FLAG,
			    &end->evd));
	must(dat_ep_create(end->ia, end->pz, end->evd, end->evd, end->evd, &attr, &end->ep));
	if (!address)
		must(dat_ext_mem_alloc(end->ia, LARGE, &address));
	end->local = (DAT_LMR_TRIPLET){ (uintptr_t)address, LARGE, 0 };
	end->remote = (DAT_RMR_TRIPLET){ (uintptr_t)address, LARGE, 0 };
	must(dat_lmr_create(end->ia, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){ address },
			    LARGE, end->pz, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &end->lmr,
			    &end->local.lmr_context, &end->remote.rmr_context, NULL, NULL));
}

static void connect_ends(void)
{
	DAT_CONN_QUAL qualifier;
	DAT_PSP_HANDLE psp;

	must(dat_psp_create_any(server.ia, &qualifier, server.evd, DAT_PSP_CONSUMER_FLAG, &psp));
	must(dat_ep_connect(client.ep, server.attr.ia_address_ptr, qualifier, TIMEOUT_US, 0, NULL,
			    DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
	must(dat_cr_accept(
		await(&server, DAT_CONNECTION_REQUEST_EVENT).cr_arrival_event_data.cr_handle,
		server.ep, 0, NULL));
	await(&client, DAT_CONNECTION_EVENT_ESTABLISHED);
	await(&server, DAT_CONNECTION_EVENT_ESTABLISHED);
}

static DAT_LMR_TRIPLET *bytes(struct end *end, DAT_SEG_LENGTH length)
{
	end->local.segment_length = length;
	return &end->local;
}

static void send_bytes(DAT_SEG_LENGTH length)
{
	must(dat_ep_post_recv(server.ep, 1, bytes(&server, LARGE), cookie, 0));
	must(dat_ep_post_send(client.ep, 1, bytes(&client, length), cookie, 0));
	complete(&server);
	complete(&client);
}

static void read_all(void)
{
	must(dat_ep_post_rdma_read(client.ep, 1, bytes(&client, LARGE), cookie, &server.remote, 0));
	complete(&client);
}

/* On two connections of one endpoint, and with its counters reset on the way. */
static void carry(void)
{
	DAT_UINT64 counters[DCNT_EP_ALL_COUNTERS];

	connect_ends();
	send_bytes(SMALL);
	send_bytes(LARGE);
	must(dat_ib_query_counters(client.ep, DCNT_EP_ALL_COUNTERS, counters, 1));
	must(dat_ep_post_rdma_write(client.ep, 1, bytes(&client, LARGE), cookie, &server.remote,
				    0));
	complete(&client);
	must(dat_ep_disconnect(client.ep, DAT_CLOSE_ABRUPT_FLAG));
	await(&client, DAT_CONNECTION_EVENT_DISCONNECTED);
	await(&server, DAT_CONNECTION_EVENT_DISCONNECTED);
	must(dat_ep_reset(client.ep));
	must(dat_ep_reset(server.ep));
	connect_ends();
	send_bytes(SMALL);
	read_all();
}

static void refuse_requests(void)
{
	const DAT_RMR_TRIPLET odd = { server.remote.virtual_address + 1, 4, 0 };
	DAT_LMR_TRIPLET *small = bytes(&client, SMALL), two[] = { *small, *small };

	refused(dat_ep_post_send(client.ep, 1, small, cookie, 0), DAT_INVALID_STATE);
	connect_ends();
	refused(dat_ep_post_send(client.ep, 1, small, cookie, DAT_COMPLETION_UNSIGNALLED_FLAG),
		DAT_INVALID_PARAMETER);
	refused(dat_ep_post_send(client.ep, 2, two, cookie, 0), DAT_INVALID_PARAMETER);
	refused(dat_ep_post_send(client.ep, 1, NULL, cookie, 0), DAT_INVALID_PARAMETER);
	refused(dat_ep_post_rdma_read(client.ep, 1, small, cookie, NULL, 0), DAT_INVALID_PARAMETER);
	refused(dat_ep_post_rdma_write(client.ep, 1, small, cookie, &odd, 0), DAT_LENGTH_ERROR);
	refused(dat_ib_post_fetch_and_add(client.ep, 1, small, cookie, &odd, 0),
		DAT_INVALID_PARAMETER);
	refused(dat_ib_post_send_ud(client.ep, 1, small, NULL, cookie, 0), DAT_INVALID_HANDLE);
	refused(dat_ep_post_send(client.pz, 1, small, cookie, 0), DAT_INVALID_HANDLE);
	/* They wait for receives. */
	for (int i = 0; i < 2; i++)
		must(dat_ep_post_send(client.ep, 1, small, cookie, 0));
	refused(dat_ep_post_send(client.ep, 1, small, cookie, 0), DAT_INSUFFICIENT_RESOURCES);
}

static void refuse_others(void)
{
	DAT_LMR_TRIPLET *small = bytes(&client, SMALL), outside = *small;
	DAT_SRQ_ATTR attr = { .max_recv_dtos = 1, .max_recv_iov = 1 };
	DAT_SRQ_HANDLE srq;
	DAT_RMR_HANDLE rmr;

	for (int i = 0; i < 2; i++)
		must(dat_ep_post_recv(client.ep, 1, small, cookie, 0));
	refused(dat_ep_post_recv(client.ep, 1, small, cookie, 0), DAT_INSUFFICIENT_RESOURCES);
	must(dat_srq_create(client.ia, client.pz, &attr, &srq));
	must(dat_srq_post_recv(srq, 1, small, cookie));
	refused(dat_srq_post_recv(srq, 1, small, cookie), DAT_INSUFFICIENT_RESOURCES);
	must(dat_rmr_create(client.pz, &rmr));
	outside.virtual_address += LARGE;
	refused(dat_rmr_bind(rmr, client.lmr, &outside, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA,
			     client.ep, cookie, 0, NULL),
		DAT_INVALID_PARAMETER);
}

int main(int argc, char **argv)
{
	static char memory[2][LARGE];
	int mapped = argc == 4 && !strcmp(argv[3], "mapped");

	if (argc != 4)
		return EXIT_FAILURE;
	open_end(&client, argv[1], memory[0]);
	open_end(&server, argv[2], mapped ? NULL : memory[1]);
	if (mapped) {
		connect_ends();
		read_all();
	} else if (!strcmp(argv[3], "refused")) {
		refuse_requests();
		refuse_others();
	} else {
		carry();
	}
	if (!strcmp(argv[3], "unclosed"))
		return EXIT_SUCCESS;
	must(dat_ia_close(client.ia, DAT_CLOSE_ABRUPT_FLAG));
	must(dat_ia_close(server.ia, DAT_CLOSE_ABRUPT_FLAG));
	return EXIT_SUCCESS;
}
