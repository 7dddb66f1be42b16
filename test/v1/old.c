/* SPDX-License-Identifier: BSD-2-Clause */
/* A DAT 1.2 program, in C89 that is also C++. It checks what 2.0 cannot express. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <dat/udat.h>

/* Portable programs fill in what their version lacks. */
typedef DAT_VLEN DAT_SEG_LENGTH;
enum {
	DAT_VA_TYPE_VA,
	DAT_DTO_SEND,
	DAT_EXTENSION_NONE,
	DAT_INVALID_HANDLE_CSP
};

#define CHECK(condition) check((condition) != 0, #condition, __LINE__)
#define OK(call) CHECK((call) == DAT_SUCCESS)
#define FAILS(call, type, subtype) CHECK((call) == (DAT_CLASS_ERROR | (type) | (subtype)))
#define HUGE_LENGTH (((DAT_VLEN)1 << 32) + 8)
#define NO_FLAGS DAT_COMPLETION_DEFAULT_FLAG

static DAT_IA_HANDLE ia;
static DAT_IA_ATTR attr;
static DAT_PZ_HANDLE pz;
static DAT_EVD_HANDLE evd[2];
static DAT_EP_HANDLE ep[2];
static DAT_DTO_COOKIE cookie;
static DAT_LMR_CONTEXT key;
static DAT_RMR_CONTEXT remote_key;
static char memory[64] = "from the past";

static void check(int passed, const char *what, int line)
{
	if (passed)
		return;
	fprintf(stderr, "line %d: not true: %s\n", line, what);
	exit(1);
}

static void check_layouts(void)
{
	CHECK(DAT_VERSION_MAJOR == 1 && DAT_VERSION_MINOR == 2);
	CHECK(sizeof(DAT_LMR_TRIPLET) == 24 && offsetof(DAT_LMR_TRIPLET, pad) == 4);
	CHECK(offsetof(DAT_LMR_TRIPLET, virtual_address) == 8);
	CHECK(sizeof(DAT_RMR_TRIPLET) == 24 && offsetof(DAT_RMR_TRIPLET, target_address) == 8);
	CHECK(sizeof(void *) != 8 || sizeof(DAT_EVENT) == 48);
	CHECK(DAT_IA_FIELD_ALL == 2 * DAT_IA_FIELD_IA_VENDOR_ATTR - 1 &&
	      DAT_IA_FIELD_ALL >> 32 == 7);
	CHECK(DAT_PROVIDER_FIELD_ALL == 0x3FFFFFF &&
	      DAT_PROVIDER_FIELD_PROVIDER_SPECIFIC_ATTR == 0x2000000);
	CHECK(DAT_EP_FIELD_ALL == 0x7FFFF7FF && DAT_EP_FIELD_SRQ_HANDLE == 0x400);
	CHECK(DAT_LMR_FIELD_ALL == 0x3FF && DAT_LMR_FIELD_LMR_CONTEXT == 0x40);
	CHECK(DAT_RMR_FIELD_ALL == 0x1F && DAT_CNO_FIELD_AGENT == 2 && DAT_CNO_FIELD_ALL == 3);
	CHECK(DAT_SRQ_STATE_OPERATIONAL == 0 && DAT_PZ_SHAREABLE == 2);
}

static DAT_EVENT_DATA expect(DAT_EVD_HANDLE from, DAT_EVENT_NUMBER number)
{
	DAT_EVENT event;
	DAT_COUNT more;

	OK(dat_evd_wait(from, 30000000, 1, &event, &more));
	CHECK(event.event_number == number && event.evd_handle == from);
	return event.event_data;
}

static void expect_done(int side, DAT_VLEN length)
{
	DAT_DTO_COMPLETION_EVENT_DATA dto =
		expect(evd[side], DAT_DTO_COMPLETION_EVENT).dto_completion_event_data;

	CHECK(dto.ep_handle == ep[side] && dto.user_cookie.as_ptr == memory);
	CHECK(dto.status == DAT_DTO_SUCCESS && dto.transfered_length == length);
}

static void open_adapter(void)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_REGION_DESCRIPTION region;
	DAT_LMR_HANDLE lmr;
	char name[] = "shm";

	FAILS(dat_ia_openv(name, 8, &async_evd, &ia, 2, 0, DAT_FALSE), DAT_PROVIDER_NOT_FOUND,
	      DAT_MAJOR_NOT_FOUND);
	FAILS(dat_ia_openv(name, 8, &async_evd, &ia, 1, 3, DAT_FALSE), DAT_PROVIDER_NOT_FOUND,
	      DAT_MINOR_NOT_FOUND);
	OK(dat_ia_open(name, 8, &async_evd, &ia));
	OK(dat_ia_query(ia, NULL, DAT_IA_ALL, &attr, 0, NULL));
	OK(dat_pz_create(ia, &pz));
	region.for_va = memory;
	FAILS(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, region, sizeof(memory), pz,
			     DAT_MEM_PRIV_ALL_FLAG, NULL, NULL, NULL, NULL, NULL),
	      DAT_INVALID_PARAMETER, DAT_INVALID_ARG7);
	OK(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, region, sizeof(memory), pz,
			  DAT_MEM_PRIV_ALL_FLAG, &lmr, &key, &remote_key, NULL, NULL));
	cookie.as_ptr = memory;
}

static void connect_endpoints(void)
{
	DAT_CONN_QUAL qualifier;
	DAT_PSP_HANDLE psp;
	DAT_EP_PARAM param;
	int i;

	for (i = 0; i < 2; i++) {
		OK(dat_evd_create(ia, 16, NULL,
				  (DAT_EVD_FLAGS)(DAT_EVD_DEFAULT_FLAG & ~DAT_EVD_ASYNC_FLAG),
				  &evd[i]));
		OK(dat_ep_create(ia, pz, evd[i], evd[i], evd[i], NULL, &ep[i]));
	}
	OK(dat_ep_query(ep[0], DAT_EP_FIELD_ALL, &param));
	CHECK(param.pz_handle == pz && param.connect_evd_handle == evd[0]);
	param.ep_attr.max_mtu_size = HUGE_LENGTH;
	CHECK(DAT_GET_TYPE(dat_ep_modify(ep[0], DAT_EP_FIELD_EP_ATTR_MAX_MESSAGE_SIZE, &param)) ==
	      (attr.max_mtu_size < 0xffffffff ? DAT_INVALID_PARAMETER : DAT_SUCCESS));

	OK(dat_psp_create_any(ia, &qualifier, evd[1], DAT_PSP_CONSUMER_FLAG, &psp));
	OK(dat_ep_connect(ep[0], attr.ia_address_ptr, qualifier, DAT_TIMEOUT_INFINITE, 0, NULL,
			  DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
	OK(dat_cr_reject(
		expect(evd[1], DAT_CONNECTION_REQUEST_EVENT).cr_arrival_event_data.cr_handle));
	expect(evd[0], DAT_CONNECTION_EVENT_PEER_REJECTED);
	OK(dat_ep_reset(ep[0]));
	OK(dat_ep_connect(ep[0], attr.ia_address_ptr, qualifier, DAT_TIMEOUT_INFINITE, 0, NULL,
			  DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
	OK(dat_cr_accept(
		expect(evd[1], DAT_CONNECTION_REQUEST_EVENT).cr_arrival_event_data.cr_handle, ep[1],
		0, NULL));
	for (i = 0; i < 2; i++)
		expect(evd[i], DAT_CONNECTION_EVENT_ESTABLISHED);
}

static DAT_LMR_TRIPLET local(int offset, DAT_VLEN length)
{
	DAT_LMR_TRIPLET segment;

	segment.lmr_context = key;
	segment.pad = 0;
	segment.virtual_address = (DAT_VADDR)(uintptr_t)(memory + offset);
	segment.segment_length = length;
	return segment;
}

/* A length of more than 32 bits must never be taken for its low half. */
static void transfer(void)
{
	DAT_LMR_TRIPLET from = local(0, 14), into = local(16, 16), huge = local(0, HUGE_LENGTH);
	DAT_RMR_TRIPLET remote;

	OK(dat_ep_post_recv(ep[1], 1, &into, cookie, NO_FLAGS));
	FAILS(dat_ep_post_send(ep[0], 1, &huge, cookie, NO_FLAGS), DAT_LENGTH_ERROR, 0);
	FAILS(dat_ep_post_send(ep[0], 1 << 30, &from, cookie, NO_FLAGS), DAT_INVALID_PARAMETER,
	      DAT_INVALID_ARG2);
	OK(dat_ep_post_send(ep[0], 1, &from, cookie, NO_FLAGS));
	expect_done(0, 14);
	expect_done(1, 14);
	CHECK(!strcmp(memory + 16, memory));

	remote.rmr_context = remote_key;
	remote.pad = 0;
	remote.target_address = (DAT_VADDR)(uintptr_t)(memory + 32);
	remote.segment_length = HUGE_LENGTH;
	FAILS(dat_ep_post_rdma_read(ep[0], 1, &into, cookie, &remote, NO_FLAGS), DAT_LENGTH_ERROR,
	      0);
	OK(dat_ep_post_rdma_write(ep[0], 1, &from, cookie, &remote, NO_FLAGS));
	expect_done(0, 14);
	remote.segment_length = 14;
	into = local(48, 14);
	OK(dat_ep_post_rdma_read(ep[0], 1, &into, cookie, &remote, NO_FLAGS));
	expect_done(0, 14);
	CHECK(!strcmp(memory + 48, memory));
	FAILS(dat_lmr_sync_rdma_write(ia, &huge, 1), DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
}

static void bind_window(void)
{
	DAT_LMR_TRIPLET range = local(0, HUGE_LENGTH);
	DAT_RMR_CONTEXT context;
	DAT_RMR_PARAM param;
	DAT_RMR_HANDLE rmr;

	OK(dat_rmr_create(pz, &rmr));
	FAILS(dat_rmr_bind(rmr, &range, DAT_MEM_PRIV_ALL_FLAG, ep[0], cookie, NO_FLAGS, &context),
	      DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
	range = local(8, 8);
	FAILS(dat_rmr_bind(rmr, &range, DAT_MEM_PRIV_ALL_FLAG, ep[0], cookie,
			   DAT_COMPLETION_UNSIGNALLED_FLAG, &context),
	      DAT_INVALID_PARAMETER, DAT_INVALID_ARG6);
	range.lmr_context++;
	FAILS(dat_rmr_bind(rmr, &range, DAT_MEM_PRIV_ALL_FLAG, ep[0], cookie, NO_FLAGS, &context),
	      DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
	range.lmr_context--;
	OK(dat_rmr_bind(rmr, &range, DAT_MEM_PRIV_ALL_FLAG, ep[0], cookie, NO_FLAGS, &context));
	CHECK(expect(evd[0], DAT_RMR_BIND_COMPLETION_EVENT).rmr_completion_event_data.status ==
	      DAT_RMR_BIND_SUCCESS);
	OK(dat_rmr_query(rmr, DAT_RMR_FIELD_ALL, &param));
	CHECK(param.rmr_context == context && !memcmp(&param.lmr_triplet, &range, sizeof(range)));
}

int main(void)
{
	check_layouts();
	open_adapter();
	connect_endpoints();
	transfer();
	bind_window();
	FAILS(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG), DAT_INVALID_STATE,
	      DAT_INVALID_STATE_IA_IN_USE);
	OK(dat_ia_close(ia, DAT_CLOSE_DEFAULT));
	return 0;
}
