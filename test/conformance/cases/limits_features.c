/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What dat_ia_query() advertises works, and what it does not is refused. The assume* topics test
 * the guarantees that provider-specific attributes report.
 */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "test/conformance/fixture.h"

#define WORKS_IF(advertised, call) FAILS(call, (advertised) ? DAT_SUCCESS : DAT_MODEL_NOT_SUPPORTED)

static DAT_RETURN make_lmr(const struct side *s, DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION region,
			   DAT_VA_TYPE va_type, struct buf *buf)
{
	return dat_lmr_create(s->ia, type, region, buf->size, s->pz, DAT_MEM_PRIV_ALL_FLAG, va_type,
			      &buf->lmr, &buf->lmr_context, &buf->rmr_context, NULL, NULL);
}

static void expect_writable(const struct side *s, const struct side *peer, struct buf target,
			    uint64_t seed)
{
	OK(post_write(s->ep, whole(filled_buf(s, target.size, seed)), whole_remote(target), seed));
	expect_done(s->request_evd, seed, target.size);
	expect_working(s, peer);
	expect_filled(target.bytes, target.size, seed);
}

CASE(lmr_mem_types_supported)
{
	struct side *peer = connected_peer(s);
	void *page = mmap(NULL, 64, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct buf buf = register_memory(peer, page, 64, DAT_MEM_PRIV_ALL_FLAG);
	char id[DAT_LMR_COOKIE_SIZE] = "limits";
	const DAT_REGION_DESCRIPTION region[] = {
		[DAT_MEM_TYPE_VIRTUAL].for_va = page,
		[DAT_MEM_TYPE_LMR].for_lmr_handle = buf.lmr,
		[DAT_MEM_TYPE_SHARED_VIRTUAL].for_shared_memory = { page, &id },
	};

	for (DAT_MEM_TYPE type = 0; type < COUNT(region); type++) {
		bool advertised = (s->provider.lmr_mem_types_supported & type) == type;

		trying("type %d", type);
		WORKS_IF(advertised, make_lmr(peer, type, region[type], DAT_VA_TYPE_VA, &buf));
		if (advertised)
			expect_writable(s, peer, buf, type);
	}
}

CASE(zb_supported)
{
	struct buf buf = { .bytes = new_memory(64), .size = 64 };

	WORKS_IF(s->attr.zb_supported,
		 make_lmr(s, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){ .for_va = buf.bytes },
			  DAT_VA_TYPE_ZB, &buf));
}

CASE(iov_ownership_on_return)
{
	struct side *peer = open_side();
	struct buf from = filled_buf(s, size_limit(s, 300 * KIB), 1);
	struct buf into = new_buf(peer, from.size);
	DAT_LMR_TRIPLET iov[] = { local(into, 0, 10), local(into, 10, into.size - 10) };

	need_segments(s, COUNT(iov));
	if (s->provider.iov_ownership_on_return != DAT_IOV_CONSUMER)
		skip("the provider keeps the vector");
	OK(dat_ep_post_recv(peer->ep, 2, iov, cookie(1), DAT_COMPLETION_DEFAULT_FLAG));
	iov[0] = local(from, 0, 20);
	iov[1] = local(from, 20, from.size - 20);
	connect_sides(s, peer);
	OK(dat_ep_post_send(s->ep, 2, iov, cookie(1), DAT_COMPLETION_DEFAULT_FLAG));
	explicit_bzero(iov, sizeof(iov));
	expect_done(peer->recv_evd, 1, from.size);
	expect_filled(into.bytes, into.size, 1);
}

static void try_path(struct side *s, bool advertised, DAT_QOS qos, DAT_CONNECT_FLAGS flags)
{
	struct side *peer = open_side();

	trying("QoS %#x and flags %#x", qos, flags);
	renew_ep(s);
	WORKS_IF(advertised, dat_ep_connect(s->ep, peer->attr.ia_address_ptr, listen_on(peer),
					    max_wait, 0, NULL, qos, flags));
	if (!advertised)
		return;
	OK(dat_cr_accept(expect_request(peer->cr_evd), peer->ep, 0, NULL));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, s->ep);
	expect_working(s, peer);
}

CASE(dat_qos_supported)
{
	for (DAT_QOS qos = DAT_QOS_HIGH_THROUGHPUT; qos <= DAT_QOS_PREMIUM; qos <<= 1)
		try_path(s, s->provider.dat_qos_supported & qos, qos, DAT_CONNECT_DEFAULT_FLAG);
}

CASE(supports_multipath)
{
	try_path(s, true, DAT_QOS_BEST_EFFORT, DAT_CONNECT_MULTIPATH_REQUESTED_FLAG);
	try_path(s, s->provider.supports_multipath, DAT_QOS_BEST_EFFORT,
		 DAT_CONNECT_MULTIPATH_REQUIRED_FLAG);
}

/* flags.c tests what each flag does. */
CASE(completion_flags_supported)
{
	DAT_COMPLETION_FLAGS flags = s->provider.completion_flags_supported;
	struct side *peer;
	struct buf from = filled_buf(s, 8, 1), into;

	s->ep_attr.request_completion_flags = flags & DAT_COMPLETION_UNSIGNALLED_FLAG;
	renew_ep(s);
	peer = connected_peer(s);
	into = new_buf(peer, 8);
	for (unsigned int flag = 1; flag <= flags; flag <<= 1) {
		/* The threshold flag is an endpoint attribute, not a flag of a post. */
		if (!(flags & flag) || flag == DAT_COMPLETION_EVD_THRESHOLD_FLAG)
			continue;
		trying("flag %#x", flag);
		OK(post_recv(peer->ep, whole(into), flag));
		OK(send_flagged(s->ep, whole(from), flag, flag));
		expect_done(peer->recv_evd, flag, 8);
		if (flag != DAT_COMPLETION_SUPPRESS_FLAG)
			EQ(DTO(poll_event(s->request_evd)).user_cookie.as_64, flag);
	}
	expect_working(s, peer);
}

CASE(ep_creator)
{
	const DAT_EP_CREATOR_FOR_PSP refuses[] = {
		[DAT_PSP_CONSUMER_FLAG] = DAT_PSP_CREATES_EP_ALWAYS,
		[DAT_PSP_PROVIDER_FLAG] = DAT_PSP_CREATES_EP_NEVER,
	};

	for (DAT_PSP_FLAGS flag = 0; flag < COUNT(refuses); flag++) {
		bool advertised = s->provider.ep_creator != refuses[flag];
		DAT_CR_PARAM param;
		DAT_CR_HANDLE cr;

		WORKS_IF(advertised, dat_psp_create_any(s->ia, &s->qual, s->cr_evd, flag, &s->psp));
		if (!advertised)
			continue;
		cr = request_from(new_ep(s), s);
		OK(dat_cr_query(cr, DAT_CR_FIELD_ALL, &param));
		EQ(param.local_ep_handle != NULL, flag == DAT_PSP_PROVIDER_FLAG);
		OK(dat_cr_reject(cr, 0, NULL));
	}
}

CASE(pz_support)
{
	struct side *other = open_side();
	DAT_EP_HANDLE ep;

	FAILS(dat_ep_create(s->ia, other->pz, NULL, NULL, NULL, NULL, &ep),
	      s->provider.pz_support == DAT_PZ_UNIQUE ? DAT_INVALID_HANDLE : DAT_SUCCESS);
}

static DAT_EVENT expect_bind(const struct side *s, DAT_RMR_HANDLE rmr, struct buf *buf)
{
	DAT_LMR_TRIPLET range = whole(*buf);

	OK(dat_rmr_bind(rmr, buf->lmr, &range, DAT_MEM_PRIV_REMOTE_WRITE_FLAG, DAT_VA_TYPE_VA,
			s->ep, cookie(1), DAT_COMPLETION_DEFAULT_FLAG, &buf->rmr_context));
	return expect_event(s->request_evd, DAT_RMR_BIND_COMPLETION_EVENT);
}

CASE(rmr_scope_supported)
{
	DAT_RMR_SCOPE supported = s->provider.rmr_scope_supported;
	struct side *peer = connected_peer(s);

	if (!s->attr.max_rmrs)
		skip("max_rmrs is 0");
	expect_working(s, peer);
	for (DAT_RMR_SCOPE scope = DAT_RMR_SCOPE_EP; scope < DAT_RMR_SCOPE_ANY; scope++) {
		bool advertised = supported == scope || supported == DAT_RMR_SCOPE_ANY;
		struct buf buf = new_buf(peer, 64);
		DAT_RMR_HANDLE rmr;

		trying("scope %d", scope);
		WORKS_IF(advertised, scope == DAT_RMR_SCOPE_EP ?
					     dat_rmr_create_for_ep(peer->pz, &rmr) :
					     dat_rmr_create(peer->pz, &rmr));
		if (!advertised)
			continue;
		expect_bind(peer, rmr, &buf);
		expect_writable(s, peer, buf, scope);
	}
}

/* One EVD takes an event of every stream. */
CASE(evd_stream_merging_supported)
{
	const DAT_EVD_FLAGS all =
		(DAT_EVD_DEFAULT_FLAG & ~DAT_EVD_ASYNC_FLAG) | DAT_EVD_SOFTWARE_FLAG;
	struct side *peer = open_side();
	struct buf buf = new_buf(s, 8);
	DAT_RMR_HANDLE rmr;

	need_merged(s, all);
	s->cr_evd = s->conn_evd = s->recv_evd = s->request_evd = new_evd(s, 8, all);
	renew_ep(s);
	connect_sides(peer, s);
	expect_working(peer, s);
	expect_working(s, peer);
	OK(post_software(s->cr_evd, s));
	expect_software(s->cr_evd, s);
	if (s->attr.max_rmrs) {
		OK(dat_rmr_create(s->pz, &rmr));
		expect_bind(s, rmr, &buf);
	}
}

CASE(rdma_write_for_rdma_read_req)
{
	struct buf source = filled_buf(connected_peer(s), 64, 1);
	DAT_MEM_PRIV_FLAGS rights = s->provider.rdma_write_for_rdma_read_req ?
					    DAT_MEM_PRIV_WRITE_FLAG :
					    DAT_MEM_PRIV_LOCAL_WRITE_FLAG;
	struct buf sink = register_memory(s, new_memory(64), 64, rights);

	need_kind(s, READ);
	OK(post_read(s->ep, whole(sink), whole_remote(source), 1));
	expect_done(s->request_evd, 1, 64);
	expect_filled(sink.bytes, 64, 1);
}

/* Gives `s->ep` an SRQ that holds `count` receives, of `pz`, and connects a peer to it. */
static DAT_SRQ_HANDLE share_receives(struct side *s, struct side *peer, DAT_PZ_HANDLE pz, int count)
{
	DAT_SRQ_ATTR attr = { .max_recv_dtos = count, .max_recv_iov = 1 };
	DAT_PZ_HANDLE own = s->pz;
	DAT_LMR_TRIPLET segment;
	DAT_SRQ_HANDLE srq;

	if (!s->provider.srq_supported)
		skip("srq_supported is false");
	s->pz = pz;
	segment = whole(new_buf(s, 8));
	s->pz = own;
	OK(dat_srq_create(s->ia, pz, &attr, &srq));
	for (int i = 0; i < count; i++)
		OK(dat_srq_post_recv(srq, 1, &segment, cookie(0)));
	OK(dat_ep_create_with_srq(s->ia, s->pz, s->recv_evd, s->request_evd, s->conn_evd, srq,
				  &s->ep_attr, &s->ep));
	connect_sides(peer, s);
	return srq;
}

static void take_shared(const struct side *s, const struct side *peer)
{
	OK(post_send(peer->ep, whole(new_buf(peer, 8)), 0));
	expect_done(s->recv_evd, 0, 8);
}

CASE(srq_ep_pz_difference_supported)
{
	struct side *peer = open_side();
	DAT_PZ_HANDLE pz;

	if (!s->provider.srq_ep_pz_difference_supported)
		skip("srq_ep_pz_difference_supported is false");
	OK(dat_pz_create(s->ia, &pz));
	share_receives(s, peer, pz, 1);
	take_shared(s, peer);
}

/* These attributes have a hexadecimal digit for each feature. */
CASE(srq_info_supported)
{
	struct side *peer = open_side();
	DAT_SRQ_HANDLE srq = share_receives(s, peer, s->pz, 3);
	DAT_COUNT promised = s->provider.srq_info_supported;
	DAT_SRQ_PARAM param;

	take_shared(s, peer);
	OK(dat_srq_query(srq, DAT_SRQ_FIELD_ALL, &param));
	EQ(param.available_dto_count, promised & 0x01 ? 2 : DAT_VALUE_UNKNOWN);
	EQ(param.outstanding_dto_count, promised & 0x10 ? 2 : DAT_VALUE_UNKNOWN);
}

CASE(ep_recv_info_supported)
{
	DAT_COUNT promised = s->provider.ep_recv_info_supported, held, span;

	for (int i = 0; i < 3; i++)
		OK(post_recv(s->ep, whole(new_buf(s, 8)), i));
	WORKS_IF(promised, dat_ep_recv_query(s->ep, &held, &span));
	if (!promised)
		return;
	EQ(held, promised & 0x01 ? 3 : DAT_VALUE_UNKNOWN);
	EQ(span, promised & 0x10 ? 3 : DAT_VALUE_UNKNOWN);
}

CASE(srq_watermarks_supported)
{
	struct side *peer = open_side();
	DAT_SRQ_HANDLE srq = share_receives(s, peer, s->pz, 3);
	DAT_COUNT promised = s->provider.srq_watermarks_supported;

	WORKS_IF(promised & 0x001, dat_srq_set_lw(srq, 3));
	take_shared(s, peer);
	if (promised & 0x001)
		EQ(ASYNC(next_event(s->async_evd)).reason, DAT_SRQ_LOW_WATERMARK_EVENT);
	WORKS_IF(promised & 0x010, dat_ep_set_watermark(s->ep, 0, DAT_WATERMARK_INFINITE));
	take_shared(s, peer);
	if (promised & 0x010)
		EQ(ASYNC(next_event(s->async_evd)).reason, DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT);
	WORKS_IF(promised & 0x100, dat_ep_set_watermark(s->ep, DAT_WATERMARK_INFINITE, 0));
	OK(post_send(peer->ep, whole(new_buf(peer, 8)), 0));
	if (promised & 0x100)
		expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_BROKEN, s->ep);
}

/* Reads, immediate data and the atomics, which each have an attribute. */
CASE(kinds_of_request)
{
	struct side *peer = connected_peer(s);
	struct buf mine = new_buf(s, 8), theirs = new_buf(peer, 16);

	EQ(has(s, "DAT_IB_RDMA_READ"), supports(s, READ));
	OK(post_recv(peer->ep, local(theirs, 8, 8), 0));
	for (enum kind kind = READ; kind < NUM_KINDS; kind++) {
		trying("%s", kind_name(kind));
		WORKS_IF(supports(s, kind),
			 post_one(s->ep, kind, whole(mine), remote(theirs, 0, 8), kind));
		if (supports(s, kind))
			expect_done(s->request_evd, kind, 8);
	}
}

CASE(datagrams)
{
	DAT_EP_HANDLE ep;

	s->ep_attr.service_type = (DAT_SERVICE_TYPE)DAT_IB_SERVICE_TYPE_UD;
	WORKS_IF(has(s, DAT_IB_ATTR_UD), dat_ep_create(s->ia, s->pz, s->recv_evd, s->request_evd,
						       s->conn_evd, &s->ep_attr, &ep));
	/* Programs take the attribute's presence to mean TRUE. */
	EQ(attribute(s, DAT_IB_ATTR_UD) != NULL, has(s, DAT_IB_ATTR_UD));
}

CASE(counters)
{
	DAT_UINT64 values[DCNT_EP_ALL_COUNTERS];

	need(s, DAT_IB_ATTR_COUNTERS);
	expect_working(s, connected_peer(s));
	OK(dat_ib_query_counters(s->ep, DCNT_EP_ALL_COUNTERS, values, 0));
	EQ(values[DCNT_EP_POST_SEND], 1);
}

CASE(direct_pointer)
{
	bool advertised = has(s, DAT_ATTR_DIRECT_POINTER);
	struct side *peer = connected_peer(s);
	DAT_RMR_TRIPLET target;
	void *memory, *pointer;

	if (!attribute(s, DAT_ATTR_DIRECT_POINTER))
		skip("%s is not reported", DAT_ATTR_DIRECT_POINTER);
	OK(dat_ext_mem_alloc(peer->ia, 64, &memory));
	target = whole_remote(register_memory(peer, memory, 64, DAT_MEM_PRIV_ALL_FLAG));
	WORKS_IF(advertised,
		 dat_ext_direct_pointer(s->ep, &target, DAT_MEM_PRIV_REMOTE_WRITE_FLAG, &pointer));
	if (!advertised)
		return;
	fill(pointer, 64, 1);
	expect_filled(memory, 64, 1);
}

CASE(registration_pins)
{
	void *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	unsigned char resident;

	if (!attribute(s, DAT_ATTR_REGISTRATION_PINS))
		skip("%s is not reported", DAT_ATTR_REGISTRATION_PINS);
	register_memory(s, page, 1, DAT_MEM_PRIV_ALL_FLAG);
	EQ(mincore(page, 1, &resident), 0);
	EQ(resident & 1, has(s, DAT_ATTR_REGISTRATION_PINS));
}
