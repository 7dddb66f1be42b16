/* SPDX-License-Identifier: BSD-2-Clause */
/* Causes common failures on one adapter, to test the traces. It prints nothing itself. */
#include <stdint.h>
#include <stdlib.h>

#include <dat2/udat.h>

#define TIMEOUT_US 60000000
#define QUALIFIER 20001

static DAT_IA_HANDLE ia;
static DAT_PZ_HANDLE pz;
static DAT_EVD_HANDLE evd;
static DAT_IA_ATTR attr;

static void must(DAT_RETURN ret)
{
	if (ret)
		abort();
}

/* Skips any other events. */
static DAT_EVENT_DATA await(DAT_EVENT_NUMBER number)
{
	DAT_EVENT event;
	DAT_COUNT more;

	do
		must(dat_evd_wait(evd, TIMEOUT_US, 1, &event, &more));
	while (event.event_number != number);
	return event.event_data;
}

static DAT_EP_HANDLE new_endpoint(void)
{
	DAT_EP_HANDLE ep;

	must(dat_ep_create(ia, pz, evd, evd, evd, NULL, &ep));
	return ep;
}

static DAT_EP_HANDLE connect_to(DAT_CONN_QUAL qualifier)
{
	DAT_EP_HANDLE ep = new_endpoint();

	must(dat_ep_connect(ep, attr.ia_address_ptr, qualifier, TIMEOUT_US, 0, NULL,
			    DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
	return ep;
}

static DAT_CR_HANDLE next_request(void)
{
	return await(DAT_CONNECTION_REQUEST_EVENT).cr_arrival_event_data.cr_handle;
}

static DAT_EP_HANDLE connect_pair(DAT_EP_HANDLE server)
{
	DAT_EP_HANDLE client = connect_to(QUALIFIER);

	must(dat_cr_accept(next_request(), server, 0, NULL));
	await(DAT_CONNECTION_EVENT_ESTABLISHED);
	await(DAT_CONNECTION_EVENT_ESTABLISHED);
	return client;
}

static DAT_RETURN register_bytes(DAT_LMR_TRIPLET *segment, DAT_SEG_LENGTH length)
{
	static char buffer[64];
	DAT_LMR_HANDLE lmr;

	*segment = (DAT_LMR_TRIPLET){ (uintptr_t)buffer, length, 0 };
	return dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){ buffer }, length,
			      pz, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &lmr,
			      &segment->lmr_context, NULL, NULL, NULL);
}

static void fail_to_connect(void)
{
	DAT_PSP_HANDLE psp;

	connect_to(QUALIFIER);
	await(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	must(dat_psp_create(ia, QUALIFIER, evd, DAT_PSP_CONSUMER_FLAG, &psp));
	must(!dat_psp_create(ia, QUALIFIER, evd, DAT_PSP_CONSUMER_FLAG, &psp));
	connect_to(QUALIFIER);
	must(dat_cr_reject(next_request(), 0, NULL));
	await(DAT_CONNECTION_EVENT_PEER_REJECTED);
}

static void fail_to_transfer(void)
{
	const DAT_RMR_TRIPLET nowhere = { 0x1000, 64, 0xbad };
	DAT_EP_HANDLE server = new_endpoint();
	DAT_LMR_TRIPLET large, small;

	must(!register_bytes(&small, 0));
	must(register_bytes(&small, 8));
	must(register_bytes(&large, 64));
	must(!dat_ep_post_recv(server, 1,
			       &(DAT_LMR_TRIPLET){ small.virtual_address, 9, small.lmr_context },
			       (DAT_DTO_COOKIE){ 0 }, 0));
	must(dat_ep_post_recv(server, 1, &small, (DAT_DTO_COOKIE){ .as_64 = 0x11 }, 0));
	must(dat_ep_post_send(connect_pair(server), 1, &large, (DAT_DTO_COOKIE){ 0 }, 0));
	await(DAT_CONNECTION_EVENT_BROKEN);
	must(dat_ep_post_rdma_read(connect_pair(new_endpoint()), 1, &large,
				   (DAT_DTO_COOKIE){ .as_64 = 0x22 }, &nowhere, 0));
	while (await(DAT_DTO_COMPLETION_EVENT).dto_completion_event_data.user_cookie.as_64 != 0x22)
		;
	must(dat_ep_disconnect(connect_pair(new_endpoint()), DAT_CLOSE_ABRUPT_FLAG));
}

int main(int argc, char **argv)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;

	if (argc != 2 || dat_ia_open(argv[1], 8, &async_evd, &ia))
		return EXIT_FAILURE;
	must(dat_ia_query(ia, NULL, DAT_IA_FIELD_ALL, &attr, 0, NULL));
	must(dat_pz_create(ia, &pz));
	must(dat_evd_create(ia, 64, DAT_HANDLE_NULL,
			    DAT_EVD_DTO_FLAG | DAT_EVD_CONNECTION_FLAG | DAT_EVD_CR_FLAG, &evd));
	fail_to_connect();
	fail_to_transfer();
	must(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
	return EXIT_SUCCESS;
}
