/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Writes into a peer's memory, and tells it where with immediate data. The same calls serve
 * whether the adapter's immediate data is native or emulated. hello.c explains the set-up.
 *
 *	cc immediate.c -o immediate -ldat2 && ./immediate shm
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <dat2/dat_anydapl.h>

#define TIMEOUT_US 10000000
#define CHECK(call) check(#call, call)

enum {
	SLOTS = 8,
	SLOT_SIZE = 32
};

/* One registered region, which holds the memory of both ends. */
static struct {
	char text[SLOT_SIZE];	      /* the writer's */
	char slots[SLOTS][SLOT_SIZE]; /* the target's */
	DAT_UINT32 inbox; /* the target's receive buffer: an emulated value lands here */
} memory = { .text = "Written from afar" };

static DAT_LMR_CONTEXT local_key;
static DAT_RMR_CONTEXT remote_key;

static _Noreturn void fail(const char *why)
{
	fprintf(stderr, "%s\n", why);
	exit(EXIT_FAILURE);
}

static void check(const char *call, DAT_RETURN ret)
{
	const char *type = "unknown error", *subtype = "";

	if (ret != DAT_SUCCESS) {
		dat_strerror(ret, &type, &subtype);
		fprintf(stderr, "%s: %s ", call, type);
		fail(subtype);
	}
}

static DAT_EVD_HANDLE create_evd(DAT_IA_HANDLE ia, DAT_EVD_FLAGS flags)
{
	DAT_EVD_HANDLE evd;

	CHECK(dat_evd_create(ia, 8, DAT_HANDLE_NULL, flags, &evd));
	return evd;
}

static DAT_EVENT next_event(DAT_EVD_HANDLE evd)
{
	DAT_EVENT event;
	DAT_COUNT more;

	CHECK(dat_evd_wait(evd, TIMEOUT_US, 1, &event, &more));
	return event;
}

/* The writer's completions will arrive on `sent`, and the target's on `received`. */
static void connect_pair(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE sent,
			 DAT_EVD_HANDLE received, DAT_EP_HANDLE *writer, DAT_EP_HANDLE *target)
{
	DAT_EVD_HANDLE requests = create_evd(ia, DAT_EVD_CR_FLAG);
	DAT_EVD_HANDLE connections = create_evd(ia, DAT_EVD_CONNECTION_FLAG);
	DAT_CONN_QUAL qualifier;
	DAT_PSP_HANDLE psp;
	DAT_IA_ATTR attr;

	CHECK(dat_ep_create(ia, pz, sent, sent, connections, NULL, writer));
	CHECK(dat_ep_create(ia, pz, received, received, connections, NULL, target));
	CHECK(dat_psp_create_any(ia, &qualifier, requests, DAT_PSP_CONSUMER_FLAG, &psp));
	CHECK(dat_ia_query(ia, NULL, DAT_IA_FIELD_ALL, &attr, 0, NULL));
	CHECK(dat_ep_connect(*writer, attr.ia_address_ptr, qualifier, TIMEOUT_US, 0, NULL,
			     DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
	CHECK(dat_cr_accept(next_event(requests).event_data.cr_arrival_event_data.cr_handle,
			    *target, 0, NULL));
	for (int i = 0; i < 2; i++)
		if (next_event(connections).event_number != DAT_CONNECTION_EVENT_ESTABLISHED)
			fail("cannot connect");
}

/* Every adapter that has immediate data carries at least 4 bytes of it. */
static void require_immediate_data(DAT_IA_HANDLE ia)
{
	DAT_PROVIDER_ATTR attr = { 0 };
	const char *mode, *size;

	CHECK(dat_ia_query(ia, NULL, 0, NULL, DAT_PROVIDER_FIELD_ALL, &attr));
	mode = dat_ext_provider_attr(&attr, DAT_ATTR_IMMED_DATA_MODE);
	size = dat_ext_provider_attr(&attr, DAT_ATTR_IMMED_DATA_SIZE);
	if (!mode || !size || !strcmp(mode, "none"))
		fail("this adapter reports no immediate data");
	printf("immediate data is %s, up to %s bytes\n", mode, size);
}

/* An immediate uses up one receive. To suit either mode, give that room for 4 bytes. */
static void expect_write(DAT_EP_HANDLE target)
{
	DAT_LMR_TRIPLET inbox = { (uintptr_t)&memory.inbox, sizeof(memory.inbox), local_key };

	CHECK(dat_ep_post_recv(target, 1, &inbox, (DAT_DTO_COOKIE){ 0 },
			       DAT_COMPLETION_DEFAULT_FLAG));
}

/* One post and one completion. A remote target would have sent its address and key. */
static void write_slot(DAT_EP_HANDLE writer, DAT_EVD_HANDLE sent, unsigned int slot)
{
	DAT_LMR_TRIPLET from = { (uintptr_t)memory.text, SLOT_SIZE, local_key };
	DAT_RMR_TRIPLET to = { (uintptr_t)memory.slots[slot], SLOT_SIZE, remote_key };

	CHECK(dat_ext_post_rdma_write_immed(writer, 1, &from, (DAT_DTO_COOKIE){ 0 }, &to, slot,
					    DAT_COMPLETION_DEFAULT_FLAG));
	if (next_event(sent).event_data.dto_completion_event_data.status != DAT_DTO_SUCCESS)
		fail("the write failed");
}

/*
 * The written data is in place once the receive completes. An emulated immediate looks like any
 * other message of 4 bytes, so a program that also sends messages gives those another size.
 */
static void read_slot(DAT_EVD_HANDLE received)
{
	DAT_EVENT event = next_event(received);
	DAT_UINT64 slot = SLOTS;

	CHECK(dat_ext_immed_data(&event, &memory.inbox, &slot));
	if (slot >= SLOTS || memcmp(memory.slots[slot], memory.text, SLOT_SIZE) != 0)
		fail("the data is not where the immediate says");
	printf("slot %u holds \"%s\"\n", (unsigned int)slot, memory.slots[slot]);
}

int main(int argc, char **argv)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL, sent, received;
	DAT_REGION_DESCRIPTION region = { .for_va = &memory };
	DAT_EP_HANDLE writer, target;
	DAT_LMR_HANDLE lmr;
	DAT_IA_HANDLE ia;
	DAT_PZ_HANDLE pz;

	if (argc != 2) {
		fprintf(stderr, "usage: immediate ADAPTER\n");
		return 2;
	}
	check(argv[1], dat_ia_open(argv[1], 8, &async_evd, &ia));
	require_immediate_data(ia);
	CHECK(dat_pz_create(ia, &pz));
	CHECK(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, region, sizeof(memory), pz,
			     DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &lmr, &local_key, &remote_key,
			     NULL, NULL));
	sent = create_evd(ia, DAT_EVD_DTO_FLAG);
	received = create_evd(ia, DAT_EVD_DTO_FLAG);
	connect_pair(ia, pz, sent, received, &writer, &target);

	expect_write(target);
	write_slot(writer, sent, 5);
	read_slot(received);

	CHECK(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
	return EXIT_SUCCESS;
}
