/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * datcost ADAPTER...: posts small transfers and takes their completions, for callgrind to count.
 * Each call of sample() is one count. It pauses before it looks for completions, so
 * that it need look only once. The order of the samples goes to the standard output.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <dat2/dat_anydapl.h>

#define CHECK(call) ((call) == DAT_SUCCESS ? (void)0 : errx(EXIT_FAILURE, "%s failed", #call))

enum {
	SAMPLES = 8,
	BURST = 8,
	PAUSE_US = 20000,
	TIMEOUT_US = 60000000,
	MAX_LOOKS = TIMEOUT_US / PAUSE_US,
};

struct link {
	DAT_EP_HANDLE active, passive;
	DAT_EVD_HANDLE requests, receives;
	DAT_LMR_TRIPLET from, to;
	DAT_RMR_TRIPLET remote;
};

static uint64_t memory[2];

static void take(DAT_EVD_HANDLE evd, int count)
{
	DAT_EVENT event;

	for (int looks = 0; count;) {
		if (dat_evd_dequeue(evd, &event) == DAT_SUCCESS) {
			if (event.event_data.dto_completion_event_data.status != DAT_DTO_SUCCESS)
				errx(EXIT_FAILURE, "a transfer failed");
			count--;
		} else if (++looks == MAX_LOOKS || usleep(PAUSE_US)) {
			errx(EXIT_FAILURE, "no completion");
		}
	}
}

static const DAT_DTO_COOKIE cookie;

static void round_send(struct link *link, int count)
{
	for (int i = 0; i < count; i++) {
		CHECK(dat_ep_post_recv(link->passive, 1, &link->to, cookie, 0));
		CHECK(dat_ep_post_send(link->active, 1, &link->from, cookie, 0));
	}
	usleep(PAUSE_US);
	take(link->requests, count);
	take(link->receives, count);
}

static void round_write(struct link *link, int count)
{
	for (int i = 0; i < count; i++)
		CHECK(dat_ep_post_rdma_write(link->active, 1, &link->from, cookie, &link->remote,
					     0));
	usleep(PAUSE_US);
	take(link->requests, count);
}

static void round_read(struct link *link, int count)
{
	for (int i = 0; i < count; i++)
		CHECK(dat_ep_post_rdma_read(link->active, 1, &link->from, cookie, &link->remote,
					    0));
	usleep(PAUSE_US);
	take(link->requests, count);
}

static DAT_EVENT await(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number)
{
	DAT_EVENT event;
	DAT_COUNT more;

	CHECK(dat_evd_wait(evd, TIMEOUT_US, 1, &event, &more));
	if (event.event_number != number)
		errx(EXIT_FAILURE, "event %#x, not %#x", event.event_number, number);
	return event;
}

static void register_memory(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, struct link *link)
{
	DAT_LMR_CONTEXT lkey;
	DAT_RMR_CONTEXT rkey;
	DAT_LMR_HANDLE lmr;

	CHECK(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){ .for_va = memory },
			     sizeof(memory), pz, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &lmr, &lkey,
			     &rkey, NULL, NULL));
	link->from = (DAT_LMR_TRIPLET){ (uintptr_t)&memory[0], sizeof(*memory), lkey };
	link->to = (DAT_LMR_TRIPLET){ (uintptr_t)&memory[1], sizeof(*memory), lkey };
	link->remote = (DAT_RMR_TRIPLET){ (uintptr_t)&memory[1], sizeof(*memory), rkey };
}

static void connect_to_itself(DAT_IA_HANDLE ia, struct link *link)
{
	DAT_EVD_HANDLE arrivals, connections;
	DAT_CONN_QUAL qual = 5000;
	DAT_PSP_HANDLE psp;
	DAT_PZ_HANDLE pz;
	DAT_IA_ATTR attr;
	DAT_EVENT event;

	CHECK(dat_ia_query(ia, NULL, DAT_IA_FIELD_ALL, &attr, 0, NULL));
	CHECK(dat_pz_create(ia, &pz));
	register_memory(ia, pz, link);
	CHECK(dat_evd_create(ia, 8, NULL, DAT_EVD_CR_FLAG, &arrivals));
	CHECK(dat_evd_create(ia, 8, NULL, DAT_EVD_CONNECTION_FLAG, &connections));
	CHECK(dat_evd_create(ia, 64, NULL, DAT_EVD_DTO_FLAG, &link->requests));
	CHECK(dat_evd_create(ia, 64, NULL, DAT_EVD_DTO_FLAG, &link->receives));
	CHECK(dat_ep_create(ia, pz, link->receives, link->requests, connections, NULL,
			    &link->active));
	CHECK(dat_ep_create(ia, pz, link->receives, link->requests, connections, NULL,
			    &link->passive));
	CHECK(dat_psp_create(ia, qual, arrivals, DAT_PSP_CONSUMER_FLAG, &psp));
	CHECK(dat_ep_connect(link->active, attr.ia_address_ptr, qual, TIMEOUT_US, 0, NULL,
			     DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
	event = await(arrivals, DAT_CONNECTION_REQUEST_EVENT);
	CHECK(dat_cr_accept(event.event_data.cr_arrival_event_data.cr_handle, link->passive, 0,
			    NULL));
	await(connections, DAT_CONNECTION_EVENT_ESTABLISHED);
	await(connections, DAT_CONNECTION_EVENT_ESTABLISHED);
}

struct kind {
	const char *name;
	void (*round)(struct link *link, int count);
	int count;
};

static void sample(const struct kind *kind, struct link *link)
{
	kind->round(link, kind->count);
	/* No tail call, or callgrind would not see this function end. */
	__asm__ volatile("" ::: "memory");
}

int main(int argc, char **argv)
{
	static const struct kind kinds[] = {
		{ "send", round_send, 1 },   { "send", round_send, BURST },
		{ "write", round_write, 1 }, { "write", round_write, BURST },
		{ "read", round_read, 1 },   { "read", round_read, BURST },
	};
	/* Callgrind finds it by name, so it must be neither inlined nor cloned. */
	void (*volatile call)(const struct kind *, struct link *) = sample;

	for (int arg = 1; arg < argc; arg++) {
		DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
		struct link link;
		DAT_IA_HANDLE ia;

		CHECK(dat_ia_open(argv[arg], 8, &async, &ia));
		connect_to_itself(ia, &link);
		for (size_t kind = 0; kind < sizeof(kinds) / sizeof(*kinds); kind++) {
			for (int i = 0; i < SAMPLES; i++) {
				call(&kinds[kind], &link);
				printf("%s %d %s\n", argv[arg], kinds[kind].count,
				       kinds[kind].name);
			}
		}
		CHECK(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
	}
	return 0;
}
