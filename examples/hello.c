/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Connects two endpoints, sends a message from one to the other and checks it.
 * Both live in this process, to keep it short; two processes would make the same calls.
 *
 *	cc hello.c -o hello -ldat2 && ./hello shm
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <dat2/udat.h>

#define TIMEOUT_US 10000000
#define CHECK(call) check(#call, call)

static void check(const char *call, DAT_RETURN ret)
{
	const char *type = "unknown error", *subtype = "";

	if (ret == DAT_SUCCESS)
		return;
	dat_strerror(ret, &type, &subtype);
	fprintf(stderr, "%s: %s %s\n", call, type, subtype);
	exit(EXIT_FAILURE);
}

/* Waits for the next event, which must be the one expected and must report success. */
static DAT_EVENT_DATA expect(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER expected)
{
	DAT_EVENT event;
	DAT_COUNT more;

	CHECK(dat_evd_wait(evd, TIMEOUT_US, 1, &event, &more));
	if (event.event_number != expected) {
		fprintf(stderr, "expected event %#x, got %#x\n", expected, event.event_number);
		exit(EXIT_FAILURE);
	}
	if (expected == DAT_DTO_COMPLETION_EVENT &&
	    event.event_data.dto_completion_event_data.status != DAT_DTO_SUCCESS) {
		fprintf(stderr, "transfer failed with status %u\n",
			event.event_data.dto_completion_event_data.status);
		exit(EXIT_FAILURE);
	}
	return event.event_data;
}

/* An endpoint, the queues where its events arrive, and registered memory. */
struct end {
	DAT_EP_HANDLE ep;
	DAT_EVD_HANDLE transfers, connections;
	DAT_LMR_TRIPLET segment;
	char buffer[64];
};

static void create_end(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, struct end *end)
{
	DAT_REGION_DESCRIPTION region = { .for_va = end->buffer };
	DAT_LMR_HANDLE lmr;

	CHECK(dat_evd_create(ia, 8, DAT_HANDLE_NULL, DAT_EVD_DTO_FLAG, &end->transfers));
	CHECK(dat_evd_create(ia, 8, DAT_HANDLE_NULL, DAT_EVD_CONNECTION_FLAG, &end->connections));
	CHECK(dat_ep_create(ia, pz, end->transfers, end->transfers, end->connections, NULL,
			    &end->ep));
	CHECK(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, region, sizeof(end->buffer), pz,
			     DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG,
			     DAT_VA_TYPE_VA, &lmr, &end->segment.lmr_context, NULL, NULL, NULL));
	end->segment.virtual_address = (uintptr_t)end->buffer;
	end->segment.segment_length = sizeof(end->buffer);
}

/* A client finds a server by its adapter's address and a qualifier, which is like a port. */
static void connect_ends(DAT_IA_HANDLE ia, struct end *client, struct end *server)
{
	DAT_EVD_HANDLE requests;
	DAT_CONN_QUAL qualifier;
	DAT_PSP_HANDLE psp;
	DAT_CR_HANDLE request;
	DAT_IA_ATTR attr;

	CHECK(dat_ia_query(ia, NULL, DAT_IA_FIELD_ALL, &attr, 0, NULL));
	CHECK(dat_evd_create(ia, 8, DAT_HANDLE_NULL, DAT_EVD_CR_FLAG, &requests));
	CHECK(dat_psp_create_any(ia, &qualifier, requests, DAT_PSP_CONSUMER_FLAG, &psp));

	CHECK(dat_ep_connect(client->ep, attr.ia_address_ptr, qualifier, TIMEOUT_US, 0, NULL,
			     DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));

	request = expect(requests, DAT_CONNECTION_REQUEST_EVENT).cr_arrival_event_data.cr_handle;
	CHECK(dat_cr_accept(request, server->ep, 0, NULL));

	expect(client->connections, DAT_CONNECTION_EVENT_ESTABLISHED);
	expect(server->connections, DAT_CONNECTION_EVENT_ESTABLISHED);
}

int main(int argc, char **argv)
{
	struct end client = { .buffer = "Hello over DAT" }, server = { 0 };
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_DTO_COOKIE cookie = { 0 }; /* comes back in the completion */
	DAT_IA_HANDLE ia;
	DAT_PZ_HANDLE pz;

	if (argc != 2) {
		fprintf(stderr, "usage: hello ADAPTER\n");
		return 2;
	}
	check(argv[1], dat_ia_open(argv[1], 8, &async_evd, &ia));
	CHECK(dat_pz_create(ia, &pz));
	create_end(ia, pz, &client);
	create_end(ia, pz, &server);

	/* On some adapters a message that finds no receive breaks the connection: post it first. */
	CHECK(dat_ep_post_recv(server.ep, 1, &server.segment, cookie, DAT_COMPLETION_DEFAULT_FLAG));
	connect_ends(ia, &client, &server);

	CHECK(dat_ep_post_send(client.ep, 1, &client.segment, cookie, DAT_COMPLETION_DEFAULT_FLAG));
	expect(client.transfers, DAT_DTO_COMPLETION_EVENT);
	expect(server.transfers, DAT_DTO_COMPLETION_EVENT);
	if (memcmp(server.buffer, client.buffer, sizeof(client.buffer)) != 0) {
		fprintf(stderr, "the message changed on its way\n");
		return EXIT_FAILURE;
	}
	printf("received \"%s\"\n", server.buffer);

	/* An abrupt close disconnects, and frees everything that was made on the adapter. */
	CHECK(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
	return EXIT_SUCCESS;
}
