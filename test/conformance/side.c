/* SPDX-License-Identifier: BSD-2-Clause */
/* Fixtures that open adapters, make endpoints and connect them. */
#define FIXTURE_SOURCE
#include <stdlib.h>
#include <unistd.h>

#include "test/conformance/fixture.h"
#include "test/conformance/runner.h"

enum {
	DEPTH = 64,
	EVD_LENGTH = 256,
	SEGMENTS = 4,
	READS = 4,
};

/* A block that lasts until the case ends. */
struct kept {
	struct kept *next;
	void *memory;
	struct side *side;
};

static struct kept *_Atomic kept;

static struct kept *keep(size_t size)
{
	struct kept *item = calloc(1, sizeof(*item));

	if (!item)
		fail("out of memory");
	item->memory = malloc(MAX(size, 1));
	if (!item->memory)
		fail("cannot allocate %zu bytes", size);
	item->next = atomic_exchange(&kept, item);
	return item;
}

void *new_memory(size_t size)
{
	return memset(keep(size)->memory, BLANK, size);
}

void release_fixtures(void)
{
	struct kept *next;

	trying("to close the adapters");
	for (struct kept *item = kept; item; item = item->next)
		if (item->side && item->side->ia)
			close_side(item->side);
	for (struct kept *item = kept; item; item = next) {
		next = item->next;
		free(item->memory);
		free(item);
	}
	kept = NULL;
}

struct side *open_bare(void)
{
	struct kept *item = keep(sizeof(struct side));
	struct side *s = memset(item->memory, 0, sizeof(*s));

	item->side = s;
	OK(dat_ia_open(adapter_name, EVD_LENGTH, &s->async_evd, &s->ia));
	OK(dat_ia_query(s->ia, NULL, DAT_IA_FIELD_ALL, &s->attr, DAT_PROVIDER_FIELD_ALL,
			&s->provider));
	s->ep_attr = (DAT_EP_ATTR){
		.service_type = DAT_SERVICE_TYPE_RC,
		.max_message_size = s->attr.max_message_size,
		.max_rdma_size = s->attr.max_rdma_size,
		.max_recv_dtos = MIN(DEPTH, s->attr.max_dto_per_ep),
		.max_request_dtos = MIN(DEPTH, s->attr.max_dto_per_ep),
		.max_recv_iov = MIN(SEGMENTS, s->attr.max_iov_segments_per_dto),
		.max_request_iov = MIN(SEGMENTS, s->attr.max_iov_segments_per_dto),
		.max_rdma_read_in = MIN(READS, s->attr.max_rdma_read_per_ep_in),
		.max_rdma_read_out = MIN(READS, s->attr.max_rdma_read_per_ep_out),
		.max_rdma_read_iov = MIN(SEGMENTS, s->attr.max_iov_segments_per_rdma_read),
		.max_rdma_write_iov = MIN(SEGMENTS, s->attr.max_iov_segments_per_rdma_write),
	};
	return s;
}

struct side *open_side(void)
{
	struct side *s = open_bare();

	OK(dat_pz_create(s->ia, &s->pz));
	s->cr_evd = new_evd(s, EVD_LENGTH, DAT_EVD_CR_FLAG);
	s->conn_evd = new_evd(s, EVD_LENGTH, DAT_EVD_CONNECTION_FLAG);
	s->recv_evd = new_evd(s, EVD_LENGTH, DAT_EVD_DTO_FLAG);
	s->request_evd = new_evd(s, EVD_LENGTH, DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG);
	s->ep = new_ep(s);
	return s;
}

void close_side(struct side *s)
{
	OK(dat_ia_close(s->ia, DAT_CLOSE_ABRUPT_FLAG));
	s->ia = NULL;
}

const char *attribute(const struct side *s, const char *name)
{
	return dat_ext_provider_attr(&s->provider, name);
}

bool has(const struct side *s, const char *name)
{
	const char *value = attribute(s, name);

	return value && !strcmp(value, "TRUE");
}

void need(const struct side *s, const char *name)
{
	if (!has(s, name))
		skip("%s is not TRUE", name);
}

void need_segments(const struct side *s, DAT_COUNT count)
{
	if (s->attr.max_iov_segments_per_dto < count)
		skip("max_iov_segments_per_dto is too low");
}

void need_no_pinning(const struct side *s)
{
	const char *pins = attribute(s, "DAT_REGISTRATION_PINS");

	if (!pins || strcmp(pins, "FALSE") != 0)
		skip("DAT_REGISTRATION_PINS is not FALSE");
}

void need_merged(const struct side *s, DAT_EVD_FLAGS streams)
{
	static const DAT_EVD_FLAGS row[] = {
		DAT_EVD_SOFTWARE_FLAG,	 DAT_EVD_CR_FLAG,	DAT_EVD_DTO_FLAG,
		DAT_EVD_CONNECTION_FLAG, DAT_EVD_RMR_BIND_FLAG, DAT_EVD_ASYNC_FLAG,
	};

	for (size_t i = 0; i < COUNT(row); i++)
		for (size_t j = 0; j < COUNT(row); j++)
			if (i != j && (streams & row[i]) && (streams & row[j]) &&
			    !s->provider.evd_stream_merging_supported[i][j])
				skip("evd_stream_merging_supported[%zu][%zu] is false", i, j);
}

DAT_EVD_HANDLE new_evd(const struct side *s, DAT_COUNT length, DAT_EVD_FLAGS flags)
{
	DAT_EVD_HANDLE evd;

	OK(dat_evd_create(s->ia, MIN(length, s->attr.max_evd_qlen), NULL, flags, &evd));
	return evd;
}

DAT_CNO_HANDLE new_cno(const struct side *s)
{
	DAT_CNO_HANDLE cno;

	OK(dat_cno_create(s->ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
	return cno;
}

DAT_COUNT evd_length(DAT_EVD_HANDLE evd)
{
	DAT_EVD_PARAM param;

	OK(dat_evd_query(evd, DAT_EVD_FIELD_ALL, &param));
	return param.evd_qlen;
}

DAT_EP_HANDLE new_ep(const struct side *s)
{
	DAT_EP_HANDLE ep;

	OK(dat_ep_create(s->ia, s->pz, s->recv_evd, s->request_evd, s->conn_evd, &s->ep_attr, &ep));
	return ep;
}

void renew_ep(struct side *s)
{
	OK(dat_ep_free(s->ep));
	s->ep = new_ep(s);
}

DAT_COUNT set_depth(struct side *s, DAT_COUNT depth)
{
	depth = MIN(depth, MIN(s->attr.max_dto_per_ep, s->attr.max_evd_qlen));
	s->ep_attr.max_recv_dtos = depth;
	s->ep_attr.max_request_dtos = depth;
	s->recv_evd = new_evd(s, depth, DAT_EVD_DTO_FLAG);
	s->request_evd = new_evd(s, depth, DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG);
	renew_ep(s);
	return depth;
}

DAT_EP_STATE ep_state(DAT_EP_HANDLE ep)
{
	DAT_EP_STATE state;

	OK(dat_ep_get_status(ep, &state, NULL, NULL));
	return state;
}

DAT_CONN_QUAL listen_on(struct side *s)
{
	if (!s->psp)
		OK(dat_psp_create_any(s->ia, &s->qual, s->cr_evd, DAT_PSP_CONSUMER_FLAG, &s->psp));
	return s->qual;
}

/* These lie below the ephemeral ports, where providers tend to pick their own. */
DAT_CONN_QUAL unused_qual(const struct side *s)
{
	static atomic_uint calls;
	DAT_EVD_HANDLE evd = new_evd(s, 1, DAT_EVD_CR_FLAG);

	for (int attempt = 0; attempt < 100; attempt++) {
		DAT_CONN_QUAL qual = 2000 + ((DAT_CONN_QUAL)getpid() * 7 + calls++) % 30000;
		DAT_PSP_HANDLE psp;
		DAT_RETURN result = dat_psp_create(s->ia, qual, evd, DAT_PSP_CONSUMER_FLAG, &psp);

		if (DAT_GET_TYPE(result) == DAT_CONN_QUAL_IN_USE)
			continue;
		check_return("dat_psp_create", result, DAT_SUCCESS, ANY_SUBTYPE);
		OK(dat_psp_free(psp));
		OK(dat_evd_free(evd));
		return qual;
	}
	fail("100 qualifiers in a row are in use");
}

DAT_RETURN start_connect(DAT_EP_HANDLE ep, const struct side *to, DAT_CONN_QUAL qual)
{
	return dat_ep_connect(ep, to->attr.ia_address_ptr, qual, DAT_TIMEOUT_INFINITE, 0, NULL,
			      DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
}

DAT_CR_HANDLE request_from(DAT_EP_HANDLE ep, struct side *to)
{
	OK(start_connect(ep, to, listen_on(to)));
	return expect_request(to->cr_evd);
}

void connect_eps(struct side *a, DAT_EP_HANDLE a_ep, struct side *b, DAT_EP_HANDLE b_ep)
{
	OK(dat_cr_accept(request_from(a_ep, b), b_ep, 0, NULL));
	expect_connection(a->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, a_ep);
	expect_connection(b->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, b_ep);
}

void connect_sides(struct side *a, struct side *b)
{
	connect_eps(a, a->ep, b, b->ep);
}

struct side *connected_peer(struct side *s)
{
	struct side *peer = open_side();

	connect_sides(s, peer);
	return peer;
}
